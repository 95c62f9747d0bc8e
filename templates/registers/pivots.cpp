#include "templates/registers/pivots.h"

#include "templates/pieces/norm.h"

namespace qrjit::templates::registers {
namespace {

Tile leading_flags(const Parameters& parameters, const Value& matrix, const Layout& row) {
  const Pointer flags = parameters.leading.of(matrix, parameters.sizes.n);
  return map(
      [&](const Value& column) {
        return load_if(parameters.leading.is_given() & (column < parameters.sizes.n), flags + column, 1)[0] !=
               0;
      },
      column_index(matrix.kernel(), row));
}

}  // namespace

Pivots::Pivots(const Geometry& geometry, const Parameters& parameters, const Value& matrix,
               const Image& image, const TileVariable& places, Tile inverse_scales)
    : k_(matrix.kernel()),
      geometry_(geometry),
      image_(image),
      places_(places),
      inverse_scales_(std::move(inverse_scales)),
      has_leading_(parameters.leading.is_given()),
      is_leading_(leading_flags(parameters, matrix, inverse_scales_.layout())) {}

Value Pivots::choose(const Value& j, const NumberTile& rest) const { return exchange(j, norm_keys(j, rest)); }

void Pivots::place_remaining_leading() const {
  if (geometry_.steps == geometry_.columns) return;
  k_.if_then(has_leading_, [&] {
    k_.loop(k_.constant(Type::kI32, geometry_.steps), geometry_.columns, 1,
            [&](const Value& j) { exchange(j, Tile::filled(k_, is_leading_.layout(), Type::kI32, 0)); });
  });
}

Tile Pivots::norm_keys(const Value& j, const NumberTile& rest) const {
  const Tile plain = squared_norms(rest);
  const Tile is_small = (plain < Norm::least_plain_sum(geometry_.part)) & (*places_ >= j);
  const TileVariable sums(plain);
  k_.if_then(any_lane(reduce(is_small.entries(), std::bit_or<>())), [&] {
    const Value factor = k_.constant(geometry_.part, Norm::magnification(geometry_.part));
    sums.set(where(is_small, squared_norms(rest.map([&](const Number& x) { return x * factor; })), plain));
  });
  return map(
      [](const Value& sum, const Value& small, const Value& inverse_scale) {
        return Norm{sum, small}.key(inverse_scale);
      },
      *sums, is_small, inverse_scales_);
}

Value Pivots::exchange(const Value& j, const Tile& keys) const {
  const int lanes = geometry_.lanes;
  const Tile places = *places_;
  const Value largest = keys.type() == Type::kI32 ? Value(INT32_MAX) : Value(INT64_MAX);
  const Tile offers = where(places >= j, where(is_leading_, largest, keys), -1);
  const Tile is_best = offers == reduce(offers, kColumns, max);
  const Value lane = k_.thread() % lanes;
  const Value winner = reduce(where(is_best, places * lanes + lane, INT32_MAX), kColumns, min).at(0, 0);
  const Value place = winner / lanes;
  places_.set(where(places == place, j, where(places == j, place, places)));

  sync_warp(k_);
  for (int first = 0; first < geometry_.steps; first += lanes) {
    const Value row = lane + first;
    const Value is_finished = row < min(j, geometry_.steps);
    const Number displaced = image_.load_if(is_finished, row, j);
    image_.store_if(is_finished, row, j, image_.load_if(is_finished, row, place));
    image_.store_if(is_finished, row, place, displaced);
  }
  return winner % lanes;
}

}  // namespace qrjit::templates::registers
