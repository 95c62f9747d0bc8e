#include "templates/strip/peel.h"

#include "templates/pieces/reflector.h"

namespace qrjit::templates {

PeeledRows::PeeledRows(const Team& team, const StripGeometry& geometry, const Strip& strip,
                       const MatrixView& a, const MatrixView& h, const Pointer& taus)
    : team_(team),
      geometry_(geometry),
      strip_(strip),
      h_(h),
      taus_(taus),
      row_(strip.row_layout().origin(team.lane)[kRows]),
      entries_(load(a.global()
                        .until(kRows, team.k.constant(Type::kI32, geometry.peeled))
                        .from(0, strip.index() * geometry.width + geometry.peeled),
                    strip.row_layout())),
      first_(load_reflection(0)) {}

PeeledRows::Reflection PeeledRows::load_reflection(int j) const {
  const int peeled = geometry_.peeled;
  const Value top = unit_lower_run({h_.at(min(row_, peeled - 1), j).load()}, row_ - j)[0];
  const Value tau = (taus_ + j).load();
  const MatrixColumn column =
      h_.without_first(peeled, 0).column(team_.k.constant(Type::kI32, j), strip_.origin_in_tile()[kRows]);
  Values below;
  for (int slot = 0; slot < geometry_.slots; ++slot) {
    const Value tile = where(strip_.tile(slot) < 0, geometry_.sizes.row_tiles, strip_.tile(slot));
    std::ranges::copy(column.load_run(tile * kTileRows), std::back_inserter(below));
  }
  return {
      tau, where(row_ < peeled, top, 0), {quad_layout(geometry_.slots * kTileRows, kGroupColumns), below}};
}

void PeeledRows::reflect(const ColumnExchange& exchange, const Tile& scales) const {
  const int peeled = geometry_.peeled;
  const Value speaks_for_the_rows = (team_.rank == 0) & (team_.warp == 0);
  const TileVariable& rest = strip_.entries();
  Tile top = entries_ * scales;
  for (int j = 0; j < peeled; ++j) {
    const Reflection v = j == 0 ? first_ : load_reflection(j);
    const Tile dots =
        exchange.sums(partial_dots(v.below, *rest) + where(speaks_for_the_rows, v.top * top, 0), peeled - j);
    const Tile coefficients = -(v.tau * dots);
    top = add_outer(top, row_of({v.top}), coefficients);
    rest.set(add_outer(*rest, v.below, coefficients));
  }
  store(StoredTile(geometry_.peeled_rows.in(team_.k), kMaxPeeled, geometry_.width),
        top * strip_.inverse_scales(),
        Tile::filled(team_.k, top.layout(), Type::kBool, speaks_for_the_rows & (row_ < peeled)));
}

void store_peeled_rows(const Team& team, const StripGeometry& geometry, const Strip& strip,
                       const MatrixView& h) {
  Kernel& k = team.k;
  k.if_then((team.rank == 0) & (team.warp == 0), [&] {
    sync_warp(k);
    const Value lane = pinned(team.lane);
    const Value column = strip.index() * geometry.width + lane + geometry.peeled;
    k.if_then((lane < geometry.width) & (column < h.shape().columns), [&] {
      for (int row = 0; row < geometry.peeled; ++row)
        store_streaming(h.at(row, column),
                        {(geometry.peeled_rows.in(k) + lane + row * geometry.width).load()});
    });
  });
}

}  // namespace qrjit::templates
