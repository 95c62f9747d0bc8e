#include "templates/strip/publish.h"

#include "templates/strip/t_solver.h"

namespace qrjit::templates {
namespace {

// A slot's tile of V, with the ones and zeros that H implies.
Tile v_in(const StripGeometry& geometry, const Strip& strip, int slot) {
  const Diagonal diagonal = Diagonal::of(geometry, strip, slot);
  return where(diagonal.below, *strip.slot(slot), diagonal.on.to(geometry.element));
}

// A loop on the device over the warp's tiles of V.
void for_tiles_of_v(const Team& team, const StripGeometry& geometry, const Strip& strip,
                    const std::function<void(const Tile&)>& body) {
  strip.loop_over_slots([&](const Value& slot, const Value& is_in_panel) {
    team.k.if_then(is_in_panel, [&] {
      const TileVariable v(*strip.slot(geometry.slots - 1));
      strip.with_slot(slot, [&](int held) { v.set(v_in(geometry, strip, held)); });
      body(*v);
    });
  });
}

}  // namespace

void publish_panel(const Team& team, const TeamSum& sum, const Strip& strip, const Tile& taus,
                   const PanelStore& store, Direction direction, const Value& has_t) {
  const StripGeometry& geometry = store.geometry;
  Kernel& k = team.k;
  const StoredFactor stored = store.v(strip.index()).t();
  const TileVariable products(
      Tile::filled(k, Layout::fragments(geometry.width, geometry.width, 1), geometry.element, 0));
  const auto add_products = [&](const Factor& v_transposed) {
    products.set(dot_onto(*products, v_transposed, v_transposed.t()));
  };
  for (int slot = 0; slot < geometry.slots; ++slot) {
    k.if_then(strip.is_in_panel(slot), [&] {
      const Factor v_transposed = stored.encode(to_fragments(v_in(geometry, strip, slot)));
      codegen::store(stored.next(strip.tile(slot)), v_transposed);
      if (!geometry.uses_gram) add_products(v_transposed);
    });
  }

  k.if_else(
      has_t, [&] { sync_block(k); },
      [&] {
        // Between the stores, code that is mostly skipped would make them wait for the instruction cache.
        if (geometry.uses_gram)
          for_tiles_of_v(team, geometry, strip,
                         [&](const Tile& v) { add_products(stored.encode(to_fragments(v))); });
        const TSolver solver(team, geometry, taus);
        sum.run(*products,
                [&](const Place<Value>& corner, const Tile& piece) { solver.take(corner, piece); });
        k.if_then(team.rank == 0, [&] {
          solver.write(store, strip.index(), direction);
          sync_block(k);
        });
      });
  // The release holds up its warp for a long time, so it falls to the one with the fewest tiles to store.
  if (geometry.tracks_progress())
    k.if_then(k.thread() == k.threads() - 1, [&] { add_release(store.progress, 1); });
}

// The last block has no rows of the top, unless it is the only one.
void publish_t(const Team& team, const Elimination& elimination, const PanelStore& store,
               const Value& panel) {
  const StripGeometry& geometry = store.geometry;
  const Layout layout = Layout::right_fragments(kTileRows, kGroupColumns);
  const int pieces = geometry.groups() * geometry.width_tiles();
  team.k.loop(
      where(team.rank == team.size - 1, team.warp, pieces), pieces, geometry.warps, [&](const Value& piece) {
        const Value row = piece % geometry.width_tiles() * kTileRows;
        const Value column = piece / geometry.width_tiles() * kGroupColumns;
        const auto write = [&](Direction direction, const Tile& t) {
          codegen::store(
              store.t(panel, direction).slice(kRows, row, kTileRows).slice(kColumns, column, kGroupColumns),
              t.to(Type::kF32));
        };
        write(Direction::kForward, elimination.t(layout, {row, column}));
        if (geometry.t_copies == 2) write(Direction::kBackward, elimination.t(layout.t(), {column, row}).t());
      });
}

}  // namespace qrjit::templates
