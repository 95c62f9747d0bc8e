// FP16's error in a row is about 2^-(25 + e) of the norm of the columns' largest entries, where e is
// column_exponent(). Where rows fall in size, the first row's norm bounds each of those entries, and the
// lightest row is the last that is not zero. So two rows settle most matrices. A small matrix that they leave
// in doubt is read whole, and a large one is marked.
//
// Where columns are scaled by their norms, the error is about 2^-(25 + kNormExponent) of the matrix's norm.
// That is far less for a tall matrix, and a third row bounds it well enough. A triangle's last row can be
// light by chance, but no reflector touches it, so there a row further up counts as the lightest.
//
// A block update spoils light rows in any range, if the heavy rows that are left are few and of low rank. It
// does so in LAPACK, but a panel of 64 columns reaches further than LAPACK's 32. So a mark also has a bit
// for each part of the rows, which says whether they fall by a step there.

#include "templates/compose/row_marks.h"

#include <bit>
#include <cmath>

#include "codegen/groups/crew.h"
#include "codegen/primitives/overlap.h"
#include "templates/compose/row_guard.h"
#include "templates/pieces/embedding.h"
#include "templates/pieces/matrix_view.h"
#include "templates/pieces/row_norms.h"
#include "templates/pieces/scaling.h"
#include "templates/size_class.h"

namespace qrjit::templates {
namespace {

using Kind = Argument::Kind;

constexpr int64_t kMaxRowsReadWhole = 1024;
constexpr int64_t kMaxColumnsReadWhole = 4096;
// The third row is this far down.
constexpr int kHeavyShare = 8;
constexpr int kTriangleRows = 32;
// A step matters down to so far below the last pivot.
constexpr int kStepReach = 128;
constexpr int kStepBits = 29;
constexpr int kLightRowsBit = 1 << kStepBits;
constexpr int kFallBit = 2 * kLightRowsBit;

// The last stands for all the rows from there on.
Value step_bit(const Value& row, const Value& reflectors) {
  return row.kernel().constant(Type::kI32, 1) << min(row / ceil_div(reflectors, kStepBits), kStepBits - 1);
}

struct MarkParameters {
  MarkParameters(Signature s, const Problem& problem, int64_t zeroed_bytes)
      : parts(problem.complex ? 2 : 1),
        a(s.matrices("a", value_type(problem.scalar), Kind::kInput, in_parts(problem.a, parts), 0)),
        batch(s.integer("batch", problem.batch, Type::kI64)),
        m(s.integer("m", problem.m)),
        n(s.integer("n", problem.n * parts)),
        safe_exponent(s.integer("safe_exponent",
                                -2 * (column_exponent(largest_of_class(problem).m * parts) + kSafeOctaves))),
        may_read_whole(s.integer(
            "may_read_whole", problem.m <= kMaxRowsReadWhole && problem.n <= kMaxColumnsReadWhole ? 1 : 0)),
        marks(s.pointer("marks", Type::kI32, {Kind::kRowMarks})),
        zeroed(s.pointer("zeroed", Type::kI32, {Kind::kWorkspace})),
        zeroed_words(s.integer("zeroed_words", zeroed_bytes / 4, Type::kI64)) {}

  int parts;
  MatrixBatch a;
  Value batch, m, n, safe_exponent, may_read_whole;
  Pointer marks, zeroed;
  Value zeroed_words;
};

// Whether the kTriangleRows that end with `last` have only zeros left of the diagonal.
Value ends_in_triangle(const Crew& crew, const MatrixEntries& a, const Value& last) {
  Kernel& k = crew.kernel();
  const Variable largest(k, 0.0F);
  k.loop(crew.lane(), min(last, a.size[kColumns]), crew.lanes(), [&](const Value& column) {
    Values entries = {*largest};
    for (int i = 0; i < kTriangleRows; ++i)
      entries.push_back(entry_or_zero(a, where(last - i > column, last - i, a.size[kRows]), column));
    largest.set(largest_magnitude(entries));
  });
  return crew.reduce({*largest}, max)[0] == 0;
}

Value squares_of_largest(const Crew& crew, const MatrixEntries& a) {
  // One block reads a matrix at the pace of its loads in flight. Single warps come in larger numbers.
  const int together = crew.lanes() == 32 ? 32 : 64;
  Kernel& k = a.start.kernel();
  const Variable sum(k, 0.0);
  k.loop(crew.lane(), a.size[kColumns], crew.lanes(), [&](const Value& column) {
    const Variable largest(k, 0.0F);
    k.loop(0, a.size[kRows], together, [&](const Value& row) {
      Values entries = {*largest};
      for (int i = 0; i < together; ++i) entries.push_back(entry_or_zero(a, row + i, column));
      largest.set(largest_magnitude(entries));
    });
    sum.set(*sum + square_in_fp64(*largest));
  });
  return crew.reduce({*sum}, std::plus<>())[0];
}

// The bits of a mark, from the squares of the first row and of the lightest.
Value find_steps(const Crew& crew, const MarkParameters& p, const MatrixEntries& a, const Value& first,
                 const Value& lightest) {
  constexpr int kTogether = 2;
  Kernel& k = crew.kernel();
  const Value reflectors = min(p.m, p.n / p.parts);
  const Value end = where(is_step(first, lightest), min(p.m, p.n + kStepReach + 1), 0);
  const Variable above(first);
  const Variable found(k, 0);
  const Variable rises(k, false);
  k.loop(kStepRows, end, kTogether * kStepRows, [&](const Value& row) {
    const Values rows = {row, row + kStepRows};
    const Values squares = row_squares(crew, a, rows);
    for (int i = 0; i < kTogether; ++i) {
      const Value steps = (rows[i] < end) & is_step(*above, max(squares[i], lightest));
      found.set(*found | where(steps, step_bit(rows[i], reflectors), 0));
      rises.set(*rises | is_rise(*above, squares[i]));
      above.set(squares[i]);
    }
  });
  return where(*rises, 0, *found);
}

Value mark_of(const Value& has_light_rows, const Value& steps) {
  return has_light_rows.to(Type::kI32) * kLightRowsBit | steps;
}

Value mark_by_norm(const Crew& crew, const MarkParameters& p, const MatrixEntries& a, bool steps) {
  Kernel& k = crew.kernel();
  const Value heavy = p.m / kHeavyShare;
  const Values rows = row_squares(crew, a, {k.constant(Type::kI32, 0), p.m - 1, heavy});
  const Value squares = max(rows[0], rows[2]) * heavy.to(Type::kF64) + rows[2] * (p.m - heavy).to(Type::kF64);
  const Value least = squares * std::ldexp(1.0, -2 * (kNormExponent + kSafeOctaves));
  const Row last = last_row(crew, a, rows[0], rows[1]);
  const Variable lightest(last.squares);
  k.if_then((last.squares < least) & (last.index >= kTriangleRows), [&] {
    k.if_then(ends_in_triangle(crew, a, last.index),
              [&] { lightest.set(row_squares(crew, a, {last.index - kTriangleRows})[0]); });
  });
  return mark_of(*lightest < least, steps ? find_steps(crew, p, a, rows[0], *lightest) : Value(0));
}

Value mark_by_largest(const Crew& crew, const MarkParameters& p, const MatrixEntries& a, bool steps) {
  Kernel& k = crew.kernel();
  const Values ends = row_squares(crew, a, {k.constant(Type::kI32, 0), p.m - 1});
  const Value lightest = last_row(crew, a, ends[0], ends[1]).squares;
  const Value safe = power_of_two(p.safe_exponent, Type::kF64);
  const Variable is_marked(lightest < safe * ends[0] * p.n.to(Type::kF64));
  k.if_then(*is_marked & (p.may_read_whole != 0),
            [&] { is_marked.set(lightest < safe * squares_of_largest(crew, a)); });
  return mark_of(*is_marked, steps ? find_steps(crew, p, a, ends[0], lightest) : Value(0)) |
         is_step(ends[0], lightest).to(Type::kI32) * kFallBit;
}

Value factor_for_first_row(const Crew& crew, const MatrixEntries& a) {
  Kernel& k = crew.kernel();
  const Variable largest(k, 0.0);
  k.loop(crew.lane(), a.size[kColumns], crew.lanes(), [&](const Value& column) {
    largest.set(max(*largest, abs(entry_or_zero(a, k.constant(Type::kI32, 0), column))));
  });
  return ColumnScale(crew.reduce({*largest}, max)[0], 1).factor;
}

Value mark_for_steps(const Crew& crew, const MarkParameters& p, const MatrixEntries& given) {
  MatrixEntries a = given;
  if (a.start.element() == Type::kF64) a.factor = factor_for_first_row(crew, given);
  const Values ends = row_squares(crew, a, {crew.kernel().constant(Type::kI32, 0), p.m - 1});
  return find_steps(crew, p, a, ends[0], last_row(crew, a, ends[0], ends[1]).squares);
}

void mark_matrices(Kernel& k, const Problem& problem, int crew_warps, Halves halves, bool steps) {
  const MarkParameters p(Signature(k), problem, 0);
  if (has_clusters(k.isa())) {
    release_next_kernel(k);
    wait_for_previous_kernel(k);
  }
  const auto find_mark = [&](const Crew& crew, const MatrixEntries& a) {
    if (halves == Halves::kNone) return mark_for_steps(crew, p, a);
    return (halves == Halves::kByNorm ? mark_by_norm : mark_by_largest)(crew, p, a, steps);
  };
  const Crew crew(k, 32 * crew_warps);
  const Variable any(k, false);
  k.loop((k.block() * crew.count() + crew.index()).to(Type::kI64), p.batch, k.blocks() * crew.count(),
         [&](const Value& matrix) {
           const Value mark = find_mark(crew, {p.a.of(matrix, p.m, p.n), p.parts});
           store_if(crew.lane() == 0, p.marks + matrix + kMarkingBlocks, {mark});
           any.set(*any | needs_twin(mark));
         });
  k.loop(((k.block() * k.threads() + k.thread()) * 4).to(Type::kI64), p.zeroed_words,
         k.blocks() * k.threads() * 4,
         [&](const Value& word) { (p.zeroed + word).store(Values(4, k.constant(Type::kI32, 0))); });
  const Value word = k.block() + k.thread() * k.blocks();
  store_if(word < kMarkingBlocks, p.marks + word, {any_in_block(*any).to(Type::kI32)});
}

}  // namespace

Value needs_twin(const Value& mark) { return (mark & (kFallBit - 1)) != 0; }
Value shows_a_fall(const Value& mark) { return mark >= kFallBit; }

// A step lies somewhere in the kStepRows above the row that shows it.
Value is_near_step(const Value& mark, const Value& first, const Value& end, const Value& reflectors) {
  return (mark & (step_bit(end + (kStepReach + kStepRows), reflectors) * 2 - step_bit(first, reflectors))) !=
         0;
}

void add_marking(const Problem& problem, const Gpu& gpu, Schedule& schedule) {
  // A warp is enough for a narrow matrix.
  const int crew_warps = problem.n <= 128 ? 1 : problem.n <= 512 ? 8 : 16;
  const int crews = crew_warps == 1 ? 16 : 1;
  const Halves halves = schedule.halves;
  const char* test = halves == Halves::kByNorm        ? "_by_norms"
                     : halves != Halves::kNone        ? ""
                     : problem.scalar == Scalar::kF32 ? "_f32"
                                                      : "_f64";
  const bool steps = schedule.shuns_steps;
  Launch marking{
      .kernel = static_cast<int>(schedule.kernels.size()),
      .blocks = static_cast<uint32_t>(std::min<int64_t>(kMarkingBlocks, ceil_div(problem.batch, crews))),
      .overlaps_previous = has_clusters(gpu.isa)};
  [[maybe_unused]] const MarkParameters parameters(Signature(marking.arguments), problem,
                                                   schedule.zeroed_bytes);
  schedule.launches.insert(schedule.launches.begin(), marking);
  schedule.kernels.push_back(
      {.name = std::string(problem.complex ? "mark_complex_rows_" : "mark_rows_") +
               storage_letter(problem.a) + "_l" + std::to_string(32 * crew_warps) + test +
               (steps ? "_steps" : ""),
       .isa = gpu.isa,
       .threads = 32 * crew_warps * crews,
       .smem_bytes = 1024,
       .body = [=](Kernel& k) { mark_matrices(k, problem, crew_warps, halves, steps); }});
}

}  // namespace qrjit::templates
