// A step is one sweep over the tiles and one sum over the team. The sweep applies a reflector, and takes the
// next column's products with all others. They are in FP64, where no square underflows.

#include "templates/wide/column_loop.h"

#include "codegen/groups/team_sum.h"
#include "templates/pieces/elimination.h"
#include "templates/pieces/reflector.h"

namespace qrjit::templates {
namespace {

constexpr int kWidth = WideGeometry::kWidth;

// A thread has four rows of four columns. A warp has whole rows, so it alone reads what it overwrites.
constexpr int kRun = 4;
constexpr int kApart = kWidth / kRun;
Layout tile_layout() {
  return {{{kRun, kRows, 1}, {kRun, kColumns, kApart}},
          {{2, kRows, kRun}, {kApart, kColumns, 1}, {8, kRows, 2 * kRun}}};
}

template <class Weight>
Tile minus_product(const Tile& c, const Tile& v, const Weight& w) {
  return map([](const Value& x, const Value& y, const Value& z) { return fma(-y, z, x); }, c, v, w);
}

// In every column, or in every row.
Tile column_of(const StoredTile& tile, const Value& j) {
  const Value first = tile_layout().origin(tile.kernel())[kRows];
  return Tile::of(tile_layout(), [&](int row, int) { return tile.address({first, j}, {row, 0}).load(); });
}

Tile row_of(const StoredTile& tile, const Value& i) {
  return map(
      [&](const Value& j) {
        return tile.address({i, j}).load();
      },
      column_index(tile.kernel(), tile_layout()));
}

// The reflector of column j, as C -= v w'. With no tail it does nothing.
struct Step {
  Step(const StoredTile& top, const Pointer& dots, const Value& j, const Value& tail_squares) : j(j) {
    const Tile column = column_index(top.kernel(), tile_layout());
    const Reflector h(top.address({j, j}).load().to(Type::kF64), tail_squares);
    const auto weight = [&](const Value& in_top, const Value& dot) {
      return (h.coefficient(in_top.to(Type::kF64), dot) * h.pivot()).to(Type::kF32);
    };
    const Value next = min(j + 1, kWidth - 1);
    const double large = Reflector::boost(Type::kF32);
    reflects = h.reflects();
    beta = h.beta().to(Type::kF32);
    tau = where(reflects, h.pivot() * reciprocal(-h.beta()), 0);
    boost = where(abs(h.pivot()) < 1 / large, top.kernel().constant(Type::kF32, large), 1);
    factor = where(reflects, reciprocal(h.pivot() * boost.to(Type::kF64)), 0).to(Type::kF32);
    next_w = weight(top.address({j, next}).load(), (dots + next).load());
    w = where(column > j, map(weight, row_of(top, j), gather(dots, column)), 0);
  }

  // Returns the products of the next column's tail with the tile's columns. `row` counts from the top's
  // first.
  Tile apply(const StoredTile& tile, const Tile& row) const {
    const Tile old = load(tile, tile_layout());
    const Tile v = where(row > j, column_of(tile, j) * boost * factor, (row == j).to(Type::kF32));
    const Tile next = minus_product(column_of(tile, min(j + 1, kWidth - 1)), v, next_w);
    const Tile is_its = (column_index(tile.kernel(), tile_layout()) == j) & reflects;
    const Tile c = where(is_its & (row >= j), where(row == j, beta, v), minus_product(old, v, *w));
    sync_warp(tile.kernel());
    store(tile, c);
    return where(row > j + 1, next, 0).to(Type::kF64) * c.to(Type::kF64);
  }

  Value j, reflects, beta, tau;
  Value boost, factor;  // They turn the tail into v. Their product can exceed FP32's range.
  Value next_w;
  std::optional<Tile> w;
};

}  // namespace

// The first step only takes products.
void ColumnLoop::run(const Value& begin, const Value& end) const {
  Kernel& k = worker.k;
  const BlockTeam::Room& room = worker.column_room;
  const Value top = k.constant(Type::kI32, worker.tiles());
  k.loop(begin - 1, end, 1, [&](const Value& j) {
    const Step step(worker.leaving(top), room.totals, j, where(j < begin, 0, (room.totals + j).load()));
    store_if((j >= begin) & (k.thread() == 0), taus + j, {step.tau});
    sync_block(k);

    std::vector<Variable> sums;
    for (int i = 0; i < kRun; ++i) sums.emplace_back(k, 0.0);
    k.loop(first_tile - 1, max(first_tile, end_tile), 1, [&](const Value& tile) {
      const Value is_top = tile < first_tile;
      const Tile products = step.apply(worker.leaving(where(is_top, top, tile)),
                                       row_index(k, tile_layout()) + where(is_top, 0, kWidth));
      for (int i = 0; i < kRun; ++i) {
        const Value part = reduce(products.slice(kColumns, i * kApart, kApart).entries(), std::plus<>());
        sums[i].set(where(holds_top | !is_top, *sums[i] + part, 0));
      }
    });
    const Place<Value> origin = tile_layout().origin(k);
    for (int i = 0; i < kRun; ++i)
      (partials + origin[kRows] * kApart + origin[kColumns] + i * kApart).store(*sums[i]);
    sync_block(k);
    // The even rows of partial sums make the first group's part of the room, and the odd ones the second's.
    k.if_then(k.thread() < 2 * kWidth, [&] {
      (room.totals + k.thread())
          .store(combine_vectors(partials + k.thread(), kApart / 2, 2 * kWidth, 1, std::plus<>())[0]);
    });
    worker.team.reduce(room, std::plus<>());
  });
}

}  // namespace qrjit::templates
