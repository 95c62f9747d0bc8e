#include "templates/strip/peel.h"

#include "templates/pieces/reflector.h"

namespace qrjit::templates {

PeeledBatch::PeeledBatch(Kernel& k, const StripGeometry& geometry, const ProblemParameters& parameters)
    : parameters_(parameters) {
  if (geometry.peels_apart)
    apart_.emplace(k, "peeled", MatrixShape{parameters.sizes.m, geometry.peeled, geometry.element});
}

void PeeledBatch::append_arguments(std::vector<Argument>& arguments, const StripGeometry& geometry,
                                   int64_t first_matrix) {
  if (!geometry.peels_apart) return;
  MatrixView::append_arguments(arguments, Argument::Kind::kOperand,
                               apart(geometry.rows + geometry.peeled, geometry.peeled), geometry.element,
                               first_matrix);
}

PeeledColumns PeeledBatch::of(const Value& matrix) const {
  if (!apart_) return {parameters_.h.matrix(matrix), parameters_.tau_of(matrix)};
  const MatrixView h = apart_->matrix(matrix);
  return {h, h.at(0, h.shape().columns)};
}

PeeledRows::PeeledRows(const Team& team, const StripGeometry& geometry, const Strip& strip,
                       const PeeledColumns& columns, Direction direction, const std::optional<MatrixView>& a)
    : team_(team),
      geometry_(geometry),
      strip_(strip),
      columns_(columns),
      direction_(direction),
      row_(strip.row_layout().origin(team.lane)[kRows]),
      entries_(a ? load(a->global()
                            .until(kRows, team.k.constant(Type::kI32, geometry.peeled))
                            .from(0, strip.index() * geometry.width + geometry.peeled),
                        strip.row_layout())
                 : Tile::filled(team.k, strip.row_layout(), geometry.element, 0)),
      first_(load_reflection(0)) {}

PeeledRows::Reflection PeeledRows::load_reflection(int turn) const {
  const int peeled = geometry_.peeled;
  const int j = direction_ == Direction::kForward ? turn : peeled - 1 - turn;
  const Value top = unit_lower_run({columns_.h.at(min(row_, peeled - 1), j).load()}, row_ - j)[0];
  const Value tau = (columns_.taus + j).load();
  const MatrixColumn column = columns_.h.without_first(peeled, 0).column(team_.k.constant(Type::kI32, j),
                                                                         strip_.origin_in_tile()[kRows]);
  Values below;
  for (int slot = 0; slot < geometry_.slots; ++slot) {
    const Value tile = where(strip_.tile(slot) < 0, geometry_.sizes.row_tiles, strip_.tile(slot));
    std::ranges::copy(column.load_run(tile * kTileRows), std::back_inserter(below));
  }
  return {
      tau, where(row_ < peeled, top, 0), {quad_layout(geometry_.slots * kTileRows, kGroupColumns), below}};
}

Tile PeeledRows::apply(const ColumnExchange& exchange, Tile top, const TileVariable& rest) const {
  const int peeled = geometry_.peeled;
  for (int turn = 0; turn < peeled; ++turn) {
    const Reflection v = turn == 0 ? first_ : load_reflection(turn);
    const Tile terms = partial_dots(v.below, *rest) + where(speaks_for_the_rows(), v.top * top, 0);
    const int width = terms.size(kColumns);
    const Tile dots = exchange.sums(terms, peeled - turn).slice(kColumns, geometry_.width - width, width);
    const Tile coefficients = -(v.tau * dots);
    top = add_outer(top, row_of({v.top}), coefficients);
    rest.set(add_outer(*rest, v.below, coefficients));
  }
  return top;
}

void PeeledRows::reflect(const ColumnExchange& exchange, const Tile& scales) const {
  const Tile top = apply(exchange, entries_ * scales, strip_.entries());
  store(StoredTile(geometry_.peeled_rows.in(team_.k), kMaxPeeled, geometry_.width),
        top * strip_.inverse_scales(),
        Tile::filled(team_.k, top.layout(), Type::kBool, speaks_for_the_rows() & (row_ < geometry_.peeled)));
}

void PeeledRows::form_first_columns(const ColumnExchange& exchange, const MatrixView& q,
                                    bool positive) const {
  Kernel& k = team_.k;
  const int peeled = geometry_.peeled;
  const Place<Value> origin = strip_.origin_in_tile();
  const Value& column = origin[kColumns];
  const Value one = ((row_ == column) & (column < peeled)).to(geometry_.element);
  const Value diagonal =
      positive ? where(columns_.has_negative_diagonal(min(column, peeled - 1)), -one, one) : one;
  const TileVariable rest(Tile::filled(k, first_.below.layout(), geometry_.element, 0));
  sync_block(k);  // Keeps these sums apart from the strip's.
  const Tile top = apply(exchange, row_of({diagonal}), rest);
  k.if_then(column < peeled, [&] {
    store_if(speaks_for_the_rows() & (row_ < peeled), q.at(row_, column), top.entries());
    const MatrixColumn below = q.without_first(peeled, 0).column(column, origin[kRows]);
    for (int slot = 0; slot < geometry_.slots; ++slot) {
      k.if_then(strip_.tile(slot) >= 0, [&] {
        below.store_run(strip_.tile(slot) * kTileRows,
                        (*rest).slice(kRows, slot * kTileRows, kTileRows).entries());
      });
    }
  });
}

void store_peeled_rows(const Team& team, const StripGeometry& geometry, const Strip& strip,
                       const MatrixView& to, const IsNegated& is_negated) {
  Kernel& k = team.k;
  k.if_then((team.rank == 0) & (team.warp == 0), [&] {
    sync_warp(k);
    const Value lane = pinned(team.lane);
    const Value column = strip.index() * geometry.width + lane;
    k.if_then((lane < geometry.width) & (column + geometry.peeled < to.shape().columns), [&] {
      for (int row = 0; row < geometry.peeled; ++row) {
        const Value x = (geometry.peeled_rows.in(k) + lane + row * geometry.width).load();
        store_streaming(to.at(row, column + geometry.peeled), {where(is_negated(row, column), -x, x)});
      }
    });
  });
}

void store_first_columns(const Team& team, const StripGeometry& geometry, const PeeledColumns& columns,
                         const MatrixView& r, bool positive) {
  Kernel& k = team.k;
  k.loop(team.rank * k.threads() + pinned(k.thread()), r.shape().rows, team.size * k.threads(),
         [&](const Value& row) {
           for (int j = 0; j < geometry.peeled; ++j) {
             const Value upper = min(row, j);
             const Value x = columns.h.at(upper, j).load();
             r.at(row, j).store(
                 where(row > j, 0, positive ? where(columns.has_negative_diagonal(upper), -x, x) : x));
           }
         });
}

}  // namespace qrjit::templates
