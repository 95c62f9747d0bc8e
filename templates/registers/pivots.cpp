#include "templates/registers/pivots.h"

namespace qrjit::templates::registers {
namespace {

// If a sum of squares is below the first, magnifying its entries by 2 to the second cannot make it overflow.
// That also lifts the square of the smallest subnormal number into the normal range.
double least_plain_sum(Type type) { return type == Type::kF32 ? 0x1p-80 : 0x1p-700; }
int magnification(Type type) { return type == Type::kF32 ? 100 : 700; }

Tile leading_flags(const Parameters& parameters, const Value& matrix, const Layout& row) {
  const Pointer flags = parameters.leading.of(matrix, parameters.sizes.n);
  return map(
      [&](const Value& column) {
        return load_if(parameters.leading.is_given() & (column < parameters.sizes.n), flags + column, 1)[0] !=
               0;
      },
      column_index(matrix.kernel(), row));
}

// An integer that orders as sum * inverse_scale^2 does, whatever its range: a floating-point number with two
// more bits of exponent, and so two fewer of fraction.
Value key_of(const Value& sum, const Value& inverse_scale, const Value& is_magnified) {
  const Type bits = integer_like(sum.type());
  const Value unmagnified = where(is_magnified, 0, 2 * magnification(sum.type())).to(bits);
  return where(sum == 0, 0,
               (abs(sum).bits_as(bits) >> 2) + (inverse_scale.bits_as(bits) >> 1) +
                   (unmagnified << (traits(sum.type()).fraction_bits - 2)));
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
  const Tile is_small = (plain < least_plain_sum(geometry_.part)) & (*places_ >= j);
  const TileVariable sums(plain);
  k_.if_then(any_lane(reduce(is_small.entries(), std::bit_or<>())), [&] {
    const Value factor = power_of_two(k_.constant(Type::kI32, magnification(geometry_.part)), geometry_.part);
    sums.set(where(is_small, squared_norms(rest.map([&](const Number& x) { return x * factor; })), plain));
  });
  return map(key_of, *sums, inverse_scales_, is_small);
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
