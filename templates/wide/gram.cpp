// The lower triangle is ten square blocks. A warp takes a band of the columns, and multiplies it by itself
// and by the two before it, going round. That would make the blocks two apart twice, so half of the warps
// leave theirs out: one of the two that share each tensor core. Each warpgroup takes half of a tile's rows.

#include "templates/wide/gram.h"

#include "codegen/tiles/dot.h"

namespace qrjit::templates {
namespace {

constexpr int kWidth = WideGeometry::kWidth;
constexpr int kBand = 16;
constexpr int kBands = kWidth / kBand;
constexpr int kBlockElements = kBand * kBand;
constexpr int kTriangleElements = kBands * (kBands + 1) / 2 * kBlockElements;
constexpr int kRowsAtOnce = kWidth / WideGeometry::kGroups;

// For i >= j.
StoredTile block(const Pointer& triangle, const Value& i, const Value& j) {
  return StoredTile(triangle, kBand, kBand, Format::kSwizzled).next(i * (i + 1) / 2 + j);
}

}  // namespace

// After the triangle comes a number for each column, which is zero if the column is zero below the top.
WideGram::WideGram(const WideWorker& worker)
    : k_(worker.k), worker_(worker), room_(worker.team.allocate(Type::kF64, kTriangleElements + kWidth)) {}

void WideGram::multiply(const Value& begin, const Value& end, const Value& top) const {
  const Group warp(k_, 1);
  const Pointer part = worker_.team.own(room_);
  const Value own = warp.index() % kBands;
  const Value takes_third = own / 2 == worker_.group.index();
  const auto band_at = [&](int distance) { return (own + (kBands - distance)) % kBands; };
  const auto if_taken = [&](int distance, const Kernel::Body& body) {
    k_.if_then(distance < 2 ? Value(true) : takes_third, body);
  };
  std::vector<TileVariable> sums;
  for (int i = 0; i < 3; ++i)
    sums.emplace_back(Tile::filled(k_, warp.fragments(kBand, kBand), Type::kF64, 0));
  const TileVariable is_filled(Tile::filled(k_, warp.fragments(kBand, 8), Type::kBool, false));

  k_.loop(begin, end, 1, [&](const Value& tile) {
    const StoredTile rows = worker_.leaving(where(tile == top, worker_.tiles(), tile))
                                .slice(kRows, worker_.group.index() * kRowsAtOnce, kRowsAtOnce);
    const auto band = [&](int distance) {
      return load(rows.slice(kColumns, band_at(distance) * kBand, kBand).t(),
                  warp.fragments(kBand, kRowsAtOnce));
    };
    const Tile first = band(0);
    for (int row = 0; row < kRowsAtOnce; row += 8)
      is_filled.set(*is_filled | ((first.slice(kColumns, row, 8) != 0) & (tile != top)));
    const Tile a = first.to(Type::kF64);
    for (int distance = 0; distance < 3; ++distance) {
      if_taken(distance, [&] {
        sums[distance].set(
            dot_onto(*sums[distance], a, (distance == 0 ? a : band(distance).to(Type::kF64)).t()));
      });
    }
  });

  for (int distance = 0; distance < 3; ++distance) {
    if_taken(distance, [&] {
      const Value other = band_at(distance);
      k_.if_else(
          distance == 0 ? Value(true) : own > other, [&] { store(block(part, own, other), *sums[distance]); },
          [&] { store(block(part, other, own).t(), *sums[distance]); });
    });
  }
  const Tile filled = reduce((*is_filled).to(Type::kI32), kColumns, std::bit_or<>()).to(Type::kF64);
  scatter(part + kTriangleElements + own * kBand, row_index(k_, filled.layout()), filled);
}

Tile WideGram::total(const Layout& layout) const {
  const Place<Value> origin = layout.origin(k_);
  Values entries;
  for (int i = 0; i < layout.registers(); i += 2) {
    const auto [row, column] = layout.offset(i);
    const Value band = origin[kRows] / kBand + row / kBand;
    const Values pair = block(room_.totals, band, k_.constant(Type::kI32, 0))
                            .next(column / kBand)
                            .address({origin[kRows] % kBand, origin[kColumns]}, {row % kBand, column % kBand})
                            .load(2);
    entries.insert(entries.end(), pair.begin(), pair.end());
  }
  return {layout, entries};
}

Pointer WideGram::square(const Value& column) const {
  return block(room_.totals, column / kBand, column / kBand).address({column % kBand, column % kBand});
}

Value WideGram::is_zero_below(const Value& column) const {
  return (room_.totals + kTriangleElements + column).load() == 0;
}

}  // namespace qrjit::templates
