#include "templates/registers/growth.h"

namespace qrjit::templates::registers {
namespace {

// Against the heaviest row. The row limit starts at a fall of 64.
constexpr double kLight = 1.0 / 16;
// Fewer normal entries than this are often all light by chance.
constexpr int kTellingEntries = 4;

// Under it, a row seldom misses its limit. That is higher for a larger matrix, where LAPACK is seldom lucky.
// At 8x8 with rows that fall by 1e4, a bound of 12, 16 or 24 retries 18, 10 or 4% of the matrices, and leaves
// 5, 14 or 39% of qr's misses.
double growth_bound(const Geometry& geometry) { return 13 + geometry.steps * geometry.steps / 20.0; }

// Of the thread's own entries.
Value size_of(const NumberTile& tile) { return reduce(largest_parts(tile).entries(), max); }

// A narrow matrix gives several, but none that has a later reflector: a fall there may be the only one.
NumberTile last_rows(const Geometry& geometry, const NumberMatrix& input, const NumberTile& columns) {
  const int count = std::min(ceil_div(kTellingEntries, geometry.columns), geometry.rows - geometry.steps + 1);
  const Value& rows = input.of_parts.size[kRows];
  if (rows.is_literal()) return columns.slice(kRows, geometry.rows - count, count);
  const Value own_rows = input.contiguous_axis() == kRows ? rows / geometry.parts : rows;
  return load(input.from(max(own_rows - count, 0), 0), columns.layout().shortened(kRows, count), 1);
}

}  // namespace

Growth::Growth(const Geometry& geometry, const Image& image, const NumberMatrix& input,
               const NumberTile& columns, const Scales& scales)
    : geometry_(geometry), image_(image), crew_(scales.largest.kernel(), geometry.lanes) {
  const Values sizes = crew_.reduce(
      {size_of(last_rows(geometry, input, columns)), reduce(scales.largest.entries(), max)}, max);
  const Value is_graded = sizes[0] < sizes[1] * kLight;
  any_is_graded_ = any_lane(is_graded);
  // The steps need only these, and ptxas may make them before the branch. It would then keep both copies.
  const NumberTile scaled = columns * scales.factors;
  crew_.kernel().if_then(any_is_graded_, [&] {
    for (int first = 0; first < geometry.rows; first += geometry.lanes) {
      const int count = std::min(geometry.lanes, geometry.rows - first);
      Values rows;
      for (int i = 0; i < count; ++i)
        rows.push_back(size_of(scaled.slice(kRows, first + i, 1) * scales.inverses));
      const Value size = crew_.scattered(rows, max);
      store_if(crew_.is_first(count) & (crew_.own(count) < count), image.weights() + crew_.own(count) + first,
               {where(is_graded & (size > 0), approximate_reciprocal(size), 0)});
    }
  });
}

Value Growth::is_large() const {
  Kernel& k = crew_.kernel();
  const Variable large(k, false);
  k.if_then(any_is_graded_, [&] {
    Values slots;
    for (int first = 0; first < geometry_.steps; first += geometry_.lanes) slots.push_back(of_slot(first));
    large.set(crew_.reduce({reduce(slots, max)}, max)[0] > growth_bound(geometry_));
  });
  return *large;
}

Value Growth::of_slot(int first) const {
  const Value j = min(crew_.lane() + first, geometry_.steps - 1);
  // The largest of `entry(i)` for i from j + `from` to `end`. Lanes differ in j only within the slot.
  const auto largest_beyond = [&](int from, int end, const std::function<Value(int)>& entry) {
    Value largest = crew_.kernel().constant(geometry_.part, 0);
    for (int i = first + from; i < end; ++i) {
      const Value larger = max(largest, entry(i));
      largest = i - from < first + geometry_.lanes - 1 ? where(j <= i - from, larger, largest) : larger;
    }
    return largest;
  };
  const Value tail = largest_beyond(1, geometry_.rows, [&](int i) {
    return largest_part(image_.load(i, j)) * (image_.weights() + i).load();
  });
  const Value row_of_r =
      largest_beyond(0, geometry_.columns, [&](int column) { return largest_part(image_.load(j, column)); });
  return max(tail * largest_part(image_.tail_factor(j)), (image_.weights() + j).load()) * row_of_r;
}

}  // namespace qrjit::templates::registers
