#include "templates/strip/publish.h"

#include "templates/strip/t_solver.h"

namespace qrjit::templates {
namespace {

// The strip's tile with the diagonal block's R replaced by a unit lower triangle.
TileValues v_tile(const StripGeometry& geometry, const Strip& strip, int slot) {
  TileValues tile = strip.values(slot);
  if (slot >= geometry.diagonal_slots()) return tile;
  const Diagonal diagonal(geometry, strip);
  for (int group = 0; group < geometry.groups(); ++group) {
    for (int row = 0; row < MatrixView::kRun; ++row) {
      tile[group][row] = where(diagonal.has_below(slot, group, row), tile[group][row],
                               diagonal.has(slot, group, row).to(geometry.precision.element()));
    }
  }
  return tile;
}

}  // namespace

void publish_panel(const Team& team, const TransposedProduct& product, const Strip& strip, const Values& taus,
                   const PanelStore& store, Direction direction, const Value& has_t) {
  const StripGeometry& geometry = store.geometry;
  const Precision& precision = geometry.precision;
  Kernel& k = team.k;
  const TSolver solver(team, geometry, taus);
  const Operand<Pointer> v = precision.parts_at(store.v(strip.index()), team.lane, 2 * geometry.groups());
  product.clear();
  for (int slot = 0; slot < geometry.slots; ++slot) {
    k.if_then(strip.tile(slot) >= strip.diagonal_tile(), [&] {
      const TileBlocks tile = encode_tile(precision, v_tile(geometry, strip, slot), precision.v_scale());
      const Value top = strip.tile(slot) * geometry.tile_words();
      for (int block = 0; block < 2 * geometry.groups(); ++block) {
        (v.first + top + block * 32).store(tile.first[block]);
        (v.second + top + block * 32).store(tile.second[block]);
      }
      k.if_then(!has_t, [&] { product.add(tile, tile); });
    });
  }

  k.if_else(
      has_t, [&] { sync_block(k); },
      [&] {
        product.finish([&](const TransposedProduct::Entry& entry) { solver.take(entry); });
        k.if_then(team.rank == 0, [&] {
          solver.write(store.t(strip.index(), direction), direction);
          sync_block(k);
        });
      });
  // The release holds up its warp for a long time, so it falls to the one with the fewest tiles to store.
  if (geometry.tracks_progress())
    k.if_then(k.thread() == k.threads() - 1, [&] { add_release(store.progress, 1); });
  // Only a later kernel reads the second copy.
  if (geometry.t_copies == 2) {
    k.if_then((team.rank == team.size - 1) & !has_t,
              [&] { solver.write(store.t(strip.index(), Direction::kBackward), Direction::kBackward); });
  }
}

// The last block has no rows of the top, unless it is the only one.
void publish_t(const Team& team, const Elimination& elimination, const PanelStore& store,
               const Value& panel) {
  const StripGeometry& geometry = store.geometry;
  const Layout layout = Layout::fragments(16, 16, 1).shortened(kRows, kGroupColumns).t();
  const int pieces = geometry.groups() * geometry.width_tiles();
  team.k.loop(where(team.rank == team.size - 1, team.warp, pieces), pieces, geometry.warps,
              [&](const Value& piece) {
                const Value row = piece % geometry.width_tiles() * kTileRows;
                const Value column = piece / geometry.width_tiles() * kGroupColumns;
                const auto write = [&](Direction direction, const Tile& t) {
                  const Values entries = t.to(Type::kF32).entries();
                  const Operand<Value> top =
                      geometry.precision.encode(entries[0], entries[1], geometry.precision.t_scale());
                  const Operand<Value> bottom =
                      geometry.precision.encode(entries[2], entries[3], geometry.precision.t_scale());
                  (store.t(panel, direction) + (piece * 32 + team.lane) * 4)
                      .store({top.first, bottom.first, top.second, bottom.second});
                };
                write(Direction::kForward, elimination.t(layout, {row, column}));
                if (geometry.t_copies == 2)
                  write(Direction::kBackward, elimination.t(layout.t(), {column, row}).t());
              });
}

}  // namespace qrjit::templates
