#include "templates/strip/staging.h"

namespace qrjit::templates {
namespace {

// The warp's first tile, which keeps the matrix's order.
StoredTile staged_tile(const Team& team, const StripGeometry& geometry, Order order) {
  const Pointer start = warp_tiles(team, geometry);
  return order == Order::kRowMajor ? StoredTile(start, kTileRows, geometry.width, Format::kQuads)
                                   : StoredTile(start, geometry.width, kTileRows).t();
}

// Each lane copies `run` neighbouring entries at a time.
void copy_tiles(const Team& team, const StripGeometry& geometry, const MatrixView& view,
                const StripPlace& place, int run) {
  // Pinned, or what follows from it would be kept in registers through the updates.
  const Value lane = pinned(team.lane);
  GlobalMatrix matrix = view.global();
  // So would the multiples of this. In a lone block of eight warps, ptxas spills something else if it is
  // pinned.
  if (geometry.warps < 8 || team.size > 1) matrix.ld = pinned(matrix.ld);
  // The input is read once, so it should not push V out of the L2 cache. That gains up to 4% on an H100. Of
  // larger teams, 8x2048 loses 2% by it and 2x4096 gains nothing.
  std::optional<Value> policy;
  if (geometry.factors && geometry.largest.strips > 1 && team.size == 1) policy = cache_policy(team.k, false);
  team.k.loop(0, geometry.slots, 1, [&](const Value& slot) {
    const Value top = place.tile(team, geometry, team.warp, slot) * kTileRows;
    copy_runs_async(staged_tile(team, geometry, view.shape().order).next(slot),
                    matrix.from(top, place.index * geometry.width), 32, run, lane, policy);
  });
}

}  // namespace

Value StripPlace::tile(const Team& team, const StripGeometry& geometry, const Value& warp,
                       const Value& slot) const {
  const int capacity = geometry.slots * geometry.team_warps();
  const Value unwrapped = diagonal_tile + (team.rank * geometry.warps + warp) +
                          team.k.constant(Type::kI32, slot) * geometry.team_warps();
  return where(unwrapped < capacity, unwrapped, unwrapped - capacity);
}

Pointer warp_tiles(const Team& team, const StripGeometry& geometry) {
  return geometry.tiles.in(team.k) + team.warp * (geometry.slots * geometry.tile_words());
}

void stage_strip(const Team& team, const StripGeometry& geometry, const MatrixView& matrix,
                 const StripPlace& place) {
  const MatrixShape& shape = matrix.shape();
  const int vector = 16 / size_bytes(shape.element);
  const Value line = shape.order == Order::kRowMajor ? shape.columns : shape.rows;
  team.k.if_else(
      matrix.is_aligned(line, vector), [&] { copy_tiles(team, geometry, matrix, place, vector); },
      [&] { copy_tiles(team, geometry, matrix, place, 1); });
  commit_copies(team.k);
}

std::vector<Tile> read_staged_strip(const Team& team, const StripGeometry& geometry, Order order) {
  wait_for_copies(team.k, 0);
  sync_warp(team.k);
  std::vector<Tile> tiles;
  for (int slot = 0; slot < geometry.slots; ++slot)
    tiles.push_back(
        load(staged_tile(team, geometry, order).next(slot), quad_layout(kTileRows, geometry.width)));
  sync_warp(team.k);
  return tiles;
}

}  // namespace qrjit::templates
