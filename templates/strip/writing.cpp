#include "templates/strip/writing.h"

#include "codegen/groups/sector_store.h"

namespace qrjit::templates {
namespace {

void store_directly(const Team& team, const StripGeometry& geometry, const Strip& strip,
                    const MatrixView& matrix) {
  const auto [row, column] = strip.origin_in_tile();
  std::vector<MatrixColumn> columns;
  for (int first = 0; first < geometry.width; first += kGroupColumns)
    columns.push_back(matrix.column(strip.index() * geometry.width + (column + first), row));
  for (int slot = 0; slot < geometry.slots; ++slot) {
    team.k.if_then(strip.tile(slot) >= 0, [&] {
      const Tile tile = *strip.slot(slot);
      for (int group = 0; group < geometry.groups(); ++group)
        columns[group].store_run(strip.tile(slot) * kTileRows,
                                 tile.slice(kColumns, group * kGroupColumns, kGroupColumns).entries());
    });
  }
}

// Unrolling the slots would make the 9-slot kernels spill.
void store_by_sectors(const Team& team, const StripGeometry& geometry, const Strip& strip,
                      const MatrixView& matrix) {
  const SectorStore sectors(matrix.global().from(0, strip.index() * geometry.width), geometry.width,
                            is_known_multiple(matrix.shape().columns, geometry.width),
                            geometry.product_partials.in(team.k));
  team.k.loop(0, geometry.slots, 1, [&](const Value& slot) {
    const auto top_of = [&](const Value& warp) {
      const Value tile = strip.tile_of(warp, slot);
      return where(tile >= 0, tile * kTileRows, matrix.shape().rows);
    };
    sectors.run(top_of, [&](const Value& wanted, const SectorStore::Give& give) {
      strip.with_slot(where(wanted, slot, -1), [&](int held) { give(*strip.slot(held)); });
    });
  });
}

}  // namespace

void store_strip(const Team& team, const StripGeometry& geometry, const Strip& strip,
                 const MatrixView& matrix) {
  const MatrixView bounded = matrix.reaching(int64_t{geometry.largest.row_tiles} * kTileRows,
                                             int64_t{geometry.largest.strips} * geometry.width);
  bounded.streaming().with_widest_access([&](const MatrixView& view) {
    const bool scattered = !view.has_wide_access() && view.shape().order == Order::kColumnMajor;
    if (scattered && geometry.publishes()) {
      store_by_sectors(team, geometry, strip, view);
    } else {
      store_directly(team, geometry, strip, view);
    }
  });
}

}  // namespace qrjit::templates
