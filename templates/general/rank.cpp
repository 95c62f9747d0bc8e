// The rank of a pivoted R. A block takes a matrix.
//
// The rank is found as LAPACK's gelsy finds it, by incremental condition estimation (Bischof, SIAM J. Matrix
// Anal. Appl. 11, 1990). For the leading triangle so far, two unit vectors x make |R'x| small and large. With
// one more column (w, g), each becomes the best of the vectors (s x, c), which is a 2x2 singular value
// problem.

#include <bit>
#include <cmath>

#include "templates/compose/sequence.h"
#include "templates/general/passes.h"
#include "templates/general/system_passes.h"

namespace qrjit::templates::general {
namespace {

// Of two numbers whose squares may be out of range.
Value length(const Value& a, const Value& b) {
  const Value larger = max(abs(a), abs(b));
  const Value x = a / larger;
  const Value y = b / larger;
  return where(larger == 0, larger, larger * sqrt(fma(x, x, y * y)));
}

struct Estimate {
  Value value;
  Value s, c;
};

// The largest or the smallest singular value of the rows (old, 0) and (a, g), and its right vector.
Estimate singular_pair(const Value& old, const Value& a, const Value& g, bool largest) {
  const Value scale = max(max(old, a), abs(g));
  const Value x = old / scale;
  const Value y = a / scale;
  const Value z = g / scale;
  const Value top = (length(x + abs(z), y) + length(x - abs(z), y)) * 0.5;

  const Value gap = fma(x - z, x + z, y * y) * 0.5;
  const Value cross = y * z;
  const Value diagonal = abs(gap) + length(gap, cross);
  const Value norm = length(diagonal, cross);
  const Value major = where(norm == 0, 1, diagonal / norm);
  const Value minor = where(norm == 0, 0, cross / norm);
  const Value s = where(gap < 0, minor, major);
  const Value c = where(gap < 0, major, minor);
  if (largest) return {top * scale, s, c};
  return {min(old, abs(g)) * (max(x, abs(z)) / top), -c, s};
}

// One of the two vectors. A thread keeps to its own rows of it.
class Track {
 public:
  Track(Kernel& k, const Crew& block, const Vector& x, const Value& first_value, bool largest)
      : k_(k), block_(block), x_(x), value_(first_value), largest_(largest) {
    k.if_then(k.thread() == 0,
              [&] { x.store(0, Number::from_real(k.constant(first_value.type(), 1), x.parts)); });
  }

  // Takes in R's j-th column, and returns the new estimate.
  Value extend(const Vector& column, const Value& j) const {
    const Value g = column.load(j).real();
    const CarriedSums sums(k_, g.type(), x_.parts, false);
    block_.for_rows(
        0, j, [&](const Tile& rows) { sums.add(adjoint_times(column.load(rows), x_.load(rows)).values()); });
    const Number dot{block_.reduce(*sums, std::plus<>())};

    const Value size = dot.is_complex() ? length(dot.real(), dot.parts[1]) : abs(dot.real());
    const Estimate next = singular_pair(*value_, size, g, largest_);
    const Number factor = where(size == 0, Number::from_real(next.s, x_.parts), conj(dot) / size * next.s);
    block_.for_rows(0, j, [&](const Tile& rows) { x_.store(rows, x_.load(rows) * factor); });
    k_.if_then(k_.thread() == j % k_.threads(), [&] { x_.store(j, Number::from_real(next.c, x_.parts)); });
    value_.set(next.value);
    return next.value;
  }

 private:
  Kernel& k_;
  const Crew& block_;
  Vector x_;
  Variable value_;
  bool largest_;
};

Value find_rank(const Crew& block, const Matrix& r, const Value& order, const Matrix& room,
                const Value& rcond) {
  Kernel& k = block.kernel();
  const Variable rank(k, 0);
  k.if_then(order > 0, [&] {
    const Value first = abs(r.load(0, 0).real());
    const Track small(k, block, room.column(0), first, false);
    const Track large(k, block, room.column(1), first, true);
    const Variable goes_on(first != 0);
    rank.set((*goes_on).to(Type::kI32));
    k.while_do([&] { return *goes_on & (*rank < order); },
               [&] {
                 const Value least = small.extend(r.column(*rank), *rank).to(Type::kF64);
                 const Value most = large.extend(r.column(*rank), *rank).to(Type::kF64);
                 goes_on.set(!((most * rcond > least) | (least == 0)));
                 rank.set(*rank + (*goes_on).to(Type::kI32));
               });
  });
  return *rank;
}

}  // namespace

Schedule rank_schedule(const Problem& problem, const Gpu& gpu) {
  const Element element(problem);
  const int64_t order = std::min(problem.m, problem.n);
  const double usual_rcond =
      std::ldexp(static_cast<double>(std::max(problem.m, problem.n)), -traits(element.part).fraction_bits);
  const auto definition = [=](Signature& signature) {
    return
        [=, triangles = Batch(signature, "r", element, Kind::kInput, packed(problem.m, problem.n)),
         room = Batch(signature, "room", element, Kind::kWorkspace, {Order::kColumnMajor, order, 2 * order}),
         ranks = Batch::integers(signature, "ranks", Kind::kStatus, problem.status_stride),
         size = signature.integer("order", order),
         given = signature.pointer("rcond", Type::kF64, {Kind::kRcond}),
         usual = signature.integer("usual_rcond", std::bit_cast<int64_t>(usual_rcond), Type::kI64)](
            const Crew& block, const Value& matrix) {
          const Matrix r = triangles.of(matrix);
          const Value rcond = given.address().bits_as(Type::kI64).bits_as(Type::kF64);
          const Value rank =
              find_rank(block, r, size, room.of(matrix), where(rcond < 0, usual.bits_as(Type::kF64), rcond));
          store_if(block.lane() == 0, ranks.of(matrix).start, {rank});
        };
  };
  const int threads = order > 512 ? 512 : order > 64 ? 256 : 32;
  Schedule schedule = pass_schedule("rank", problem, gpu, threads, problem.batch, definition);
  schedule.workspace_bytes = problem.batch * 2 * order * element.bytes();
  return schedule;
}

}  // namespace qrjit::templates::general
