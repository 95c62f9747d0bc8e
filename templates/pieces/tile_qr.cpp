// An error in the multiple of v that a step subtracts falls on the pivot's row, which may be smaller than
// that multiple by the root of the tile's height. To keep that row's digits, the multiple is rounded as
// seldom as it can be: v's leading 1 stays out of every sum, and tau is kept as its excess over 1, found from
// v as stored.

#include "templates/pieces/tile_qr.h"

#include "templates/pieces/reflector.h"
#include "templates/pieces/scaling.h"

namespace qrjit::templates {
namespace {

constexpr int kLaneRows = 16;
// Every GPU has room for an image of this size. Only the widest FP64 tiles need more.
constexpr int kImageBytes = 64 * 1024;

StoredTile padded_image(Kernel& k, Type element, int rows, int columns) {
  return StoredTile::shared(k, element, columns, rows + 1, Format::kPlain).slice(kColumns, 0, rows).t();
}

Tile multiply_add(const Tile& a, const Tile& b, const Tile& c) {
  return map([](const Value& x, const Value& y, const Value& z) { return fma(x, y, z); }, a, b, c);
}

}  // namespace

int TileQr::rows(Type element, int width) {
  return kLaneRows * (32 * kLaneRows * width * size_bytes(element) <= kImageBytes ? 32 : 16);
}

TileQr::TileQr(Kernel& k, Type element, int width)
    : k_(k),
      element_(element),
      lanes_(rows(element, width) / kLaneRows),
      crew_columns_(width * lanes_ / k.threads()),
      first_column_(k.thread() / lanes_ * crew_columns_),
      layout_({{kLaneRows, kRows, lanes_}, {crew_columns_, kColumns, 1}}, {{lanes_, kRows, 1}}),
      image_(padded_image(k, element, rows(element, width), width)),
      excesses_(allocate_shared(k, element, width)),
      is_idle_(allocate_shared(k, Type::kI32, width)),
      betas_(allocate_shared(k, element, width)),
      unscales_(allocate_shared(k, element, width)) {}

// No step masks a column. A reflector is zero above its row, so it leaves the R of earlier columns alone, and
// has no product with earlier columns of X.
void TileQr::run(const Task& task) const {
  const StoredTile mine = image_.slice(kColumns, first_column_, crew_columns_);
  const Tile row = row_index(k_, layout_);
  const Tile column = column_index(k_, layout_) + first_column_;
  // Only these rows can be on or above the diagonal.
  const auto head = [&](const auto& tile) {
    return tile.slice(kRows, 0, std::max(lanes_, image_.size(kColumns)));
  };
  const Tile is_below = head(row) > head(column);

  sync_block(k_);
  const TileVariable held(Tile::filled(k_, layout_, element_, 0));
  k_.if_else(
      task.factors,
      [&] {
        held.set(load(mine, layout_));
        scale_columns(held);
      },
      [&] {
        const Tile given = load(head(mine), is_below.layout());
        store(head(mine), where(is_below, given, 0));
        head(held).set(where(is_below, 0, given));
        store_if(k_.thread() < image_.size(kColumns), is_idle_ + k_.thread(), {k_.constant(Type::kI32, 0)});
      });
  sync_block(k_);

  const int warp_columns = crew_columns_ * 32 / lanes_;
  const Value warp_begin = warp_index(k_) * warp_columns;
  k_.loop(0, task.columns, 1, [&](const Value& step) {
    const Value j = where(task.factors, step, task.columns - 1 - step);
    k_.if_then(task.factors, [&] {
      k_.if_then((j & -warp_columns) == warp_begin, [&] { make_reflector(held, j, task.always_reflects); });
      sync_block(k_);
    });
    k_.if_then((j < warp_begin + warp_columns) & (warp_begin < task.columns),
               [&] { held.set(reflected(*held, j)); });
  });
  sync_block(k_);

  k_.if_else(
      task.factors,
      [&] {
        const Tile betas = gather(betas_, map(min, head(column), task.columns - 1));
        store(head(mine),
              where(head(row) == head(column), betas, head(*held)) * gather(unscales_, head(column)),
              head(row) <= head(column));
      },
      [&] { store(mine, *held); });
  sync_block(k_);
}

void TileQr::scale_columns(const TileVariable& held) const {
  const Tile largest = map([&](const Value& key) { return from_size_key(key, element_); },
                           reduce(map(size_key, *held), kRows, max));
  held.set(*held * map([](const Value& x) { return ColumnScale(x, 1).factor; }, largest));
  scatter(unscales_, column_index(k_, layout_) + first_column_,
          map([](const Value& x) { return ColumnScale(x, 1).inverse; }, largest));
}

// What is left of a dependent column may be tiny, and is then scaled again.
void TileQr::make_reflector(const TileVariable& held, const Value& j, const Value& always_reflects) const {
  const Value is_own = (j & -crew_columns_) == first_column_;
  std::vector<TileVariable> columns;
  for (int c = 0; c < crew_columns_; ++c) columns.push_back(held.slice(kColumns, c, 1));
  const TileVariable x(*columns[0]);
  with_tile(columns, j % crew_columns_, [&](const TileVariable& column) { x.set(*column); });
  const Value alpha = row_of(*x, j).at(0, 0);
  x.set(where(row_index(k_, x.layout()) > j % image_.size(kColumns), *x, 0));

  const Variable squares(dots(*x, *x, 0).at(0, 0));
  const Variable factor(k_.constant(element_, 1));
  const Variable inverse(*factor);
  k_.if_then(any_lane(is_own & (*squares < 1 / Reflector::boost(element_))), [&] {
    const Value tail_key = reduce(map(size_key, *x), kRows, max).at(0, 0);
    const ColumnScale scale(from_size_key(max(tail_key, size_key(alpha)), element_), 1);
    const Value marker = where(tail_key != 0, k_.constant(element_, Reflector::tail_marker(element_)), 0);
    x.set(*x * scale.factor);
    squares.set(dots(*x, *x, 0).at(0, 0) + marker);
    factor.set(scale.factor);
    inverse.set(scale.inverse);
  });
  const Reflector reflector(alpha * *factor, *squares);

  const Value& reflects = reflector.reflects();
  const Value inverse_pivot = where(reflects, quick_divide(k_.constant(element_, 1), reflector.pivot()), 0);
  k_.if_then(is_own, [&] {
    store(image_.slice(kColumns, j, 1), *x * inverse_pivot);
    (is_idle_ + j).store((!(reflects | always_reflects)).to(Type::kI32));
    (betas_ + j).store(where(reflects, reflector.beta() * *inverse, where(always_reflects, -alpha, alpha)));
  });
}

// Each warp finds tau for itself, beside its products, where that does not delay the next step.
Tile TileQr::reflected(const Tile& held, const Value& j) const {
  const Tile tail = load(image_.slice(kColumns, j, 1), layout_.shortened(kColumns, 1));
  const Tile v = broadcast(tail, kColumns, layout_);
  const Tile product = dots(v, held, 0) + row_of(held, j);
  const Value excess = where((is_idle_ + j).load() != 0, -1, excesses(tail).at(0, 0));
  store_if((j & -crew_columns_) == first_column_, excesses_ + j, {excess});
  const Tile multiple = -multiply_add(product, Tile::filled(k_, layout_, element_, excess), product);
  // The remainder is j, but lets the compiler drop the test for rows further down.
  const Tile is_pivot = row_index(k_, layout_) == j % image_.size(kColumns);
  return multiply_add(where(is_pivot, 1, v), multiple, held);
}

// tau - 1 = (1 - q) / (1 + q), where q is the sum of a tail's squares.
Tile TileQr::excesses(const Tile& tails) const {
  return map([](const Value& q_less_one) { return quick_divide(-q_less_one, q_less_one + 2); },
             dots(tails, tails, -1));
}

Value TileQr::tau(const Value& j) const {
  const Value excess = (excesses_ + j).load();
  return where(excess == -1, 0, min(max(excess + 1, 1), 2));
}

// Row j, which is less than the width, repeated down the rows.
Tile TileQr::row_of(const Tile& tile, const Value& j) const {
  std::vector<Tile> bands;
  for (int row = 0; row < image_.size(kColumns); row += lanes_)
    bands.push_back(tile.slice(kRows, row, lanes_));
  const auto from_its_lane = [&](const Values& entries) {
    return shuffle(pick(entries, j / lanes_), j % lanes_, lanes_);
  };
  return broadcast(map_entries(bands, from_its_lane), kRows, tile.layout());
}

// Of the columns, repeated down the rows. Each lane adds its share of `addend` before the lanes' sums meet.
Tile TileQr::dots(const Tile& a, const Tile& b, double addend) const {
  const auto band = [&](const Tile& tile, int i) { return tile.slice(kRows, i * lanes_, lanes_); };
  std::vector<Tile> sums;
  for (int i = 0; i < kLaneRows; ++i) {
    if (i % 4 == 0)
      sums.push_back(band(a, i) * band(b, i));
    else
      sums.back() = multiply_add(band(a, i), band(b, i), sums.back());
  }
  const Tile sum = map_entries(sums, [](const Values& entries) { return reduce(entries, std::plus<>()); });
  return broadcast(reduce(addend == 0 ? sum : sum + addend / lanes_, kRows, std::plus<>()), kRows,
                   a.layout());
}

}  // namespace qrjit::templates
