#include "templates/strip/strip.h"

#include "templates/compose/row_guard.h"

namespace qrjit::templates {
namespace {

// For a thread whose first entry lies `depth` and so many `more` rows below the diagonal.
Diagonal diagonal_from(const Layout& layout, const Value& depth, int more) {
  return {Tile::of(layout, [&](int row, int column) { return depth == column - row - more; }),
          Tile::of(layout, [&](int row, int column) { return depth > column - row - more; })};
}

}  // namespace

Strip::Strip(const Team& team, const StripGeometry& geometry, const StripPlace& place)
    : team_(team),
      geometry_(geometry),
      place_(place),
      entries_(Tile::filled(team.k, quad_layout(geometry.slots * kTileRows, geometry.width), geometry.element,
                            0)) {
  for (int slot = 0; slot < geometry.slots; ++slot) tiles_.push_back(tile_of(team.warp, slot));
}

Value Strip::tile_of(const Value& warp, const Value& slot) const {
  const Value tile = place_.tile(team_, geometry_, warp, slot);
  const bool all_in_matrix =
      !geometry_.is_classed && geometry_.slots * geometry_.team_warps() == geometry_.largest.row_tiles;
  return all_in_matrix ? tile : where(tile < geometry_.sizes.row_tiles, tile, -1);
}

void Strip::with_slot(const Value& slot, const std::function<void(int)>& body) const {
  for (int held = 0; held < geometry_.slots; ++held) team_.k.if_then(slot == held, [&] { body(held); });
}

void Strip::loop_over_slots(const std::function<void(const Value&, const Value&)>& body) const {
  team_.k.loop(0, geometry_.slots, 1,
               [&](const Value& slot) { body(slot, tile_of(team_.warp, slot) >= diagonal_tile()); });
}

Place<Value> Strip::origin() const {
  const auto [row, column] = origin_in_tile();
  return {(team_.rank * geometry_.warps + team_.warp) * kTileRows + row, column};
}

GlobalMatrix Strip::part_of(const Pointer& vector, const Value& size, int rows) const {
  return GlobalMatrix{vector, team_.k.constant(Type::kI64, 0), {rows, size}, kColumns}.from(
      0, index() * geometry_.width);
}

// They wait in shared memory, since the updates have no register to spare.
Pointer Strip::own_scales() const {
  return geometry_.inverse_scales.in(team_.k) + (team_.warp * 32 + origin_in_tile()[kColumns] * 4);
}

Tile Strip::inverse_scales() const { return row_of(own_scales().load(geometry_.groups())); }

void Strip::load(Order order) const {
  const std::vector<Tile> tiles = read_staged_strip(team_, geometry_, order);
  for (int i = 0; i < geometry_.slots; ++i) slot(i).set(tiles[i]);
}

void Strip::set_to_identity() const {
  Kernel& k = team_.k;
  const ColumnScale scale = scale_for(k.constant(geometry_.element, 1));
  const auto [row, column] = origin_in_tile();
  for (int i = 0; i < geometry_.slots; ++i) {
    const Value depth = tile(i) * kTileRows + row - (index() * geometry_.width + column);
    slot(i).set(where(diagonal_from(slot(i).layout(), depth, 0).on, scale.factor, 0));
  }
  keep_inverse_scales(Tile::filled(k, row_layout(), geometry_.element, scale.inverse));
}

ColumnScale Strip::scale_for(const Value& largest) const {
  return {largest, column_exponent(geometry_.largest.rows + geometry_.peeled)};
}

void Strip::keep_inverse_scales(const Tile& inverses) const {
  store_if(origin_in_tile()[kRows] == 0, own_scales(), inverses.entries());
  sync_warp(team_.k);
}

Tile Strip::scale(const ColumnExchange& exchange, const std::optional<Tile>& other_rows) const {
  Tile candidates = fold_columns(*entries_, largest_magnitude);
  if (other_rows) candidates = map(max, candidates, abs(*other_rows));
  const Tile largest = exchange.largest(abs(candidates));
  Tile factors = map([&](const Value& x) { return scale_for(x).factor; }, largest);
  const Tile inverses = map([&](const Value& x) { return scale_for(x).inverse; }, largest);
  entries_.set(scale_columns(*entries_, factors));
  keep_inverse_scales(inverses);
  return factors;
}

Diagonal Diagonal::of(const StripGeometry& geometry, const Strip& strip, int slot) {
  const Layout layout = quad_layout(kTileRows, geometry.width);
  Kernel& k = strip.index().kernel();
  if (slot >= geometry.diagonal_slots())
    return {Tile::filled(k, layout, Type::kBool, false), Tile::filled(k, layout, Type::kBool, true)};
  const auto [row, column] = strip.origin();
  return diagonal_from(layout, pinned(row - column), slot * geometry.team_warps() * kTileRows);
}

}  // namespace qrjit::templates
