#include "templates/registers/factorisation.h"

#include "templates/pieces/scaling.h"

namespace qrjit::templates::registers {
namespace {

// It leaves room below for rows that are 1e30 times smaller.
constexpr int kScaleExponent = 20;

Tile first_places(Kernel& k, const Geometry& geometry, const Layout& row) {
  const int first_side = geometry.slots_for(geometry.columns) * geometry.lanes;
  const Tile index = column_index(k, row);
  const Tile side = index - first_side;
  return where(side < 0, where(index < geometry.columns, index, -1),
               where(side < geometry.sides, side + geometry.columns, -1));
}

}  // namespace

Scales::Scales(const NumberTile& columns)
    : largest(largest_parts(columns)),
      factors(map([](const Value& x) { return ColumnScale(x, kScaleExponent).factor; }, largest)),
      inverses(map([](const Value& x) { return ColumnScale(x, kScaleExponent).inverse; }, largest)) {}

Factorisation::Factorisation(Kernel& k, const Geometry& geometry, const Image& image, const Scales& scales,
                             Tile to_image)
    : k_(k),
      geometry_(geometry),
      image_(image),
      scales_(scales),
      to_image_(std::move(to_image)),
      places_(first_places(k, geometry, to_image_.layout())) {
  for (int slot = 0; slot < geometry.slots_for(geometry.columns); ++slot)
    records_.emplace_back(k, geometry.part);
}

void Factorisation::pivot(const Parameters& parameters, const Value& matrix) {
  pivots_.emplace(geometry_, parameters, matrix, image_, places_, scales_.inverses);
}

NumberTile Factorisation::run(const NumberTile& columns) const {
  NumberTile left = columns * scales_.factors;
  for (int first = 0; first < geometry_.steps; first += geometry_.steps_per_loop) {
    const int width = columns.size(kColumns) - (pivots_ ? 0 : first / geometry_.lanes * geometry_.lanes);
    const NumberTileVariable rest(
        left.slice(kRows, 0, geometry_.height(first)).slice(kColumns, left.size(kColumns) - width, width));
    if (geometry_.is_unrolled() && geometry_.parts == 1 && first == geometry_.rows - 1) {
      // The last real row has nothing below it to reflect.
      const Value place = (*places_).at(0, 0);
      image_.store_column_if(place == first, first, *rest);
      image_.store_if(place > first, first, place, (*rest).at(0, 0));
      break;
    }
    geometry_.for_steps(k_, first, [&](const Value& j) { eliminate(j, rest); });
    left = *rest;
  }
  if (pivots_) pivots_->place_remaining_leading();
  finish_diagonal();
  return left;
}

void Factorisation::eliminate(const Value& j, const NumberTileVariable& rest) const {
  const int lanes = geometry_.lanes;
  const Layout layout = (*rest).layout();
  const int height = layout.size(kRows);
  const int width = layout.size(kColumns);
  const int dropped = to_image_.size(kColumns) - width;
  const Value owner = pivots_ ? pivots_->choose(j, *rest) : j;
  const Tile places = (*places_).slice(kColumns, dropped, width);
  const Tile is_pivot = places == j;
  // Calls `body` with each slot's first column, if the pivot column can be in that slot.
  const auto for_candidates = [&](const std::function<void(int, const ColumnRecord&)>& body) {
    for (int c = 0; c < (pivots_ ? width : lanes); c += lanes) body(c, records_[(dropped + c) / lanes]);
  };

  std::optional<NumberTile> x;
  std::optional<NumberTile> dots;
  std::optional<Reflector> reflector;
  const Variable marker(k_.constant(geometry_.part, 0));
  k_.repeat([&] {
    const NumberTile a = *rest;
    for_candidates([&](int c, const ColumnRecord&) {
      image_.store_column_if(is_pivot.at(0, c), j, a.slice(kColumns, c, lanes));
    });
    sync_warp(k_);
    x = image_.column(j, height);
    dots = adjoint_times(below_top(*x), below_top(a));

    Value own_dot = dots->at(0, 0).real();
    for_candidates([&](int c, const ColumnRecord&) {
      own_dot = where(is_pivot.at(0, c), dots->at(0, c).real(), own_dot);
    });
    const Number& alpha = x->at(0, 0);
    const Value dot = shuffle(geometry_.is_widened ? own_dot : own_dot + *marker, owner, lanes);
    const Value squares = alpha.is_complex() ? fma(alpha.parts[1], alpha.parts[1], dot) : dot;
    reflector.emplace(alpha.real(), squares);

    if (geometry_.is_widened) return Value(false);
    // Squares may have underflowed. Then the step starts again, with the column boosted or its tail marked.
    const Variable again(k_.constant(Type::kBool, false));
    k_.if_then(any_lane(reflector->too_small() | (squares == 0)), [&] {
      const Values column = image_.kept(*x, j, layout).values();
      const Value is_hidden = (squares == 0) & any_nonzero({column.begin() + 1, column.end()});
      marker.set(where(is_hidden, Reflector::tail_marker(geometry_.part), *marker));
      Values boosts(width / lanes, k_.constant(geometry_.part, 1));
      for_candidates([&](int c, const ColumnRecord& record) {
        boosts[c / lanes] = record.note_boost(reflector->too_small() & is_pivot.at(0, c));
      });
      rest.set(a * Tile(places.layout(), boosts));
      again.set(any_lane(reflector->too_small() | is_hidden));
      sync_warp(k_);
    });
    return *again;
  });
  for_candidates([&](int c, const ColumnRecord& record) { record.note(is_pivot.at(0, c), *reflector); });

  const NumberTile a = *rest;
  const Number pivot = reflector->pivot(x->at(0, 0));
  const Number gain = -reflector->gain(x->at(0, 0));
  const NumberTile steps(dots->layout(),
                         [&](int, int c) { return fma(conj(pivot), a.at(0, c), dots->at(0, c)) * gain; });
  const NumberTile below = add_product(below_top(a), below_top(image_.kept(*x, j, layout)), steps);
  rest.set({layout, [&](int i, int c) { return i + 1 < height ? below.at(i, c) : a.zero(); }});
  for (int c = 0; c < width; c += lanes) {
    image_.store_if(places.at(0, c) > j, j, places.at(0, c),
                    fma(steps.at(0, c), pivot, a.at(0, c)) * to_image_.at(0, dropped + c));
  }
}

void Factorisation::finish_diagonal() const {
  sync_warp(k_);
  const Tile places = *places_;
  for (int c = 0; c < geometry_.columns; c += geometry_.lanes) {
    image_.finish_column(places.at(0, c), records_[c / geometry_.lanes], to_image_.at(0, c));
  }
  sync_warp(k_);
}

}  // namespace qrjit::templates::registers
