#include "templates/pieces/row_norms.h"

#include <cmath>

namespace qrjit::templates {
namespace {

constexpr int kLoadsTogether = 8;
constexpr int kStepOctaves = 5;
constexpr int kRiseOctaves = 3;

}  // namespace

Value square_in_fp64(const Value& x) { return x.to(Type::kF64) * x.to(Type::kF64); }
Value entry_or_zero(const MatrixEntries& a, const Value& row, const Value& column) {
  const Pointer entry = a.contiguous_axis == kColumns
                            ? a.from(row, column).start
                            : a.from(row.to(Type::kI64) * a.parts + column % a.parts, column / a.parts).start;
  const Value x = load_if((row < a.size[kRows]) & (column < a.size[kColumns]), entry, 1)[0];
  return a.factor ? x * *a.factor : x;
}

Values row_squares(const Crew& crew, const MatrixEntries& a, const Values& rows) {
  Kernel& k = a.start.kernel();
  std::vector<Variable> sums;
  for (size_t i = 0; i < rows.size(); ++i) sums.emplace_back(k, 0.0);
  k.loop(crew.lane(), a.size[kColumns], kLoadsTogether * crew.lanes(), [&](const Value& column) {
    Values entries;
    for (size_t i = 0; i < rows.size() * kLoadsTogether; ++i)
      entries.push_back(
          entry_or_zero(a, rows[i % rows.size()], column + static_cast<int>(i / rows.size()) * crew.lanes()));
    for (size_t i = 0; i < entries.size(); ++i)
      sums[i % rows.size()].set(*sums[i % rows.size()] + square_in_fp64(entries[i]));
  });
  Values totals;
  for (const Variable& sum : sums) totals.push_back(crew.reduce({*sum}, std::plus<>())[0]);
  return totals;
}

Row last_row(const Crew& crew, const MatrixEntries& a, const Value& of_first, const Value& of_last) {
  Kernel& k = a.start.kernel();
  const Variable squares(where(of_last == 0, of_first, of_last));
  const Variable above(k, 0);
  const Variable zero(where(of_last == 0, a.size[kRows] - 1, 0));
  k.while_do([&] { return *zero - *above > 1; },
             [&] {
               const Value middle = (*above + *zero) / 2;
               const Value its = row_squares(crew, a, {middle})[0];
               squares.set(where(its == 0, *squares, its));
               above.set(where(its == 0, *above, middle));
               zero.set(where(its == 0, middle, *zero));
             });
  return {where(of_last == 0, *above, a.size[kRows] - 1), *squares};
}

Value is_step(const Value& above, const Value& below) {
  return below < above * std::ldexp(1.0, -2 * kStepOctaves);
}
Value is_rise(const Value& above, const Value& below) {
  return above < below * std::ldexp(1.0, -2 * kRiseOctaves);
}

// Each lane has a row, and stands for the heaviest from there down, so that a row that is light by chance
// hides nothing. A step lies whole between some lane and the next but one.
Value may_have_a_step(const GlobalMatrix& matrix) {
  Kernel& k = matrix.start.kernel();
  const MatrixEntries a = {matrix, 1};
  const Crew warp(k, 32);
  const Values ends = row_squares(warp, a, {k.constant(Type::kI32, 0), a.size[kRows] - 1});
  const Value last = last_row(warp, a, ends[0], ends[1]).index;
  Value heaviest = row_squares(Crew(k, 1), a, {min(warp.lane() * max(last / 31 + 1, kStepRows), last)})[0];
  const auto further = [&](int lanes) { return shuffle(heaviest, min(warp.lane() + lanes, 31), 32); };
  for (int lanes = 1; lanes < 32; lanes *= 2) heaviest = max(heaviest, further(lanes));
  return any_lane(is_step(heaviest, further(2)));
}

}  // namespace qrjit::templates
