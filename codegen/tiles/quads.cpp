#include "codegen/tiles/quads.h"

#include "codegen/core/error.h"
#include "codegen/primitives/warp.h"

namespace qrjit::codegen {
namespace {

// A thread's registers hold one column after the other.
int column_registers(const Tile& tile) {
  if (tile.layout() != quad_layout(tile.size(kRows), tile.size(kColumns)))
    throw InternalError("a tile does not have quad_layout()");
  return tile.size(kRows) / 4;
}

}  // namespace

Layout quad_layout(int rows, int columns) {
  const int run = rows == 4 ? 1 : 4;
  return {{{run, kRows, 1}, {rows / (4 * run), kRows, 16}, {columns / 8, kColumns, 8}},
          {{4, kRows, run}, {8, kColumns, 1}}};
}

Tile row_of(const Values& values) { return {quad_layout(4, 8 * static_cast<int>(values.size())), values}; }

Tile to_fragments(const Tile& tile) {
  return Tile::of(Layout::fragments(tile.size(kColumns), 16, 1),
                  [&](int column, int row) { return tile.at(row / 4 + row % 2, column); });
}

Tile from_fragments(const Tile& fragments) {
  return Tile::of(quad_layout(16, fragments.size(kRows)),
                  [&](int row, int column) { return fragments.at(column, row / 2 * 8 + row % 2); });
}

Tile scale_columns(const Tile& tile, const Tile& row) { return tile * broadcast(row, kRows, tile.layout()); }

Tile fold_columns(const Tile& tile, const std::function<Value(const Values&)>& fold) {
  const int count = column_registers(tile);
  Values results;
  for (auto first = tile.entries().begin(); first != tile.entries().end(); first += count)
    results.push_back(fold({first, first + count}));
  return row_of(results);
}

Tile column_at(const Tile& tile, const Value& j, const Value& quad_lane) {
  const Value source = j * 4 + quad_lane;
  Values entries = tile.entries();
  for (int i = column_registers(tile) - 1; i >= 0; --i) entries[i] = shuffle(entries[i], source);
  return {tile.layout(), entries};
}

Tile partial_dots(const Tile& column, const Tile& tile) {
  const Values& x = column.entries();
  const int count = column_registers(column);
  // Enough independent sums to cover the latency of a multiply-add.
  const int chains = tile.size(kColumns) > 16 && count < 16 ? 1 : tile.size(kColumns) > 8 ? 2 : 4;
  return fold_columns(tile, [&](const Values& y) {
    Values sums(std::min(chains, count));
    for (int i = count - 1; i >= 0; --i) {
      Value& sum = sums[i % chains];
      sum = i + chains >= count ? x[i] * y[i] : fma(x[i], y[i], sum);
    }
    return reduce(sums, std::plus<>());
  });
}

Tile add_outer(const Tile& tile, const Tile& column, const Tile& row) {
  const int count = column_registers(tile);
  Values entries = tile.entries();
  for (int first = 0; first < std::ssize(entries); first += count) {
    for (int i = count - 1; i >= 0; --i)
      entries[first + i] = fma(row.entries().at(first / count), column.entries().at(i), entries[first + i]);
  }
  return {tile.layout(), entries};
}

Tile repeat_row(const Tile& tile, int i) {
  const int run = tile.layout().thread_digits()[0].stride;
  const int lane = i / run % 4;
  const Tile held = Tile::of(tile.layout(), [&](int, int column) { return tile.at(i - lane * run, column); });
  return map([&](const Value& x) { return shuffle(x, lane, 4); }, held);
}

}  // namespace qrjit::codegen
