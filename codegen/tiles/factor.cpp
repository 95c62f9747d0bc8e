#include "codegen/tiles/factor.h"

#include "codegen/core/error.h"
#include "codegen/core/kernel.h"
#include "codegen/primitives/mma.h"
#include "codegen/primitives/warp.h"
#include "codegen/tiles/dot.h"

namespace qrjit::codegen {
namespace {

double scale_in(Format format, double scale) { return format == Format::kHalves ? scale : 1; }

// Whether one instruction reads the high halves of 16x16 entries, and the next the low ones. Otherwise one
// reads both of 16x8, and where registers are short ptxas then runs one chain of products after the other.
bool reads_squares(const StoredTile& tile) {
  return tile.format() == Format::kHalves && tile.size(kColumns) % 16 == 0;
}

// Neighbours in a row are not neighbours in the tensor cores' registers. If they were loaded together, ptxas
// would move them into place again for every product.
Tile load_singly(const StoredTile& from, const Layout& layout) {
  const Place<Value> origin = layout.origin(from.kernel());
  return Tile::of(layout, [&](int row, int column) { return from.address(origin, {row, column}).load(); });
}

}  // namespace

Factor Factor::of(const Tile& tile, Format format, double scale) {
  scale = scale_in(format, scale);
  return {left_factor(scale == 1 ? tile : tile * scale, format), scale};
}

Factor abs(const Factor& a) {
  if (a.words.type() != Type::kF16x2) return {map([](const Value& x) { return abs(x); }, a.words), a.scale};
  const auto without_signs = [](const Value& pair) {
    return (pair.bits_as(Type::kI32) & 0x7fff7fff).bits_as(Type::kF16x2);
  };
  return {map(without_signs, a.words), a.scale};
}

Tile dot(const Factor& a, const Factor& b) { return dot(a.words, b.words) * (1 / (a.scale * b.scale)); }

Tile dot_add(const Tile& c, double factor, const Factor& a, const Factor& b) {
  return dot_add(c, factor / (a.scale * b.scale), a.words, b.words);
}

Tile dot_onto(const Tile& c, const Factor& a, const Factor& b) {
  return a.scale * b.scale == 1 ? dot_onto(c, a.words, b.words) : dot_add(c, 1, a, b);
}

StoredFactor::StoredFactor(const StoredTile& tile, double scale)
    : tile_(tile), scale_(scale_in(tile.format(), scale)) {}

void store(const StoredFactor& to, const Factor& factor) {
  const StoredTile& tile = to.tile();
  const Layout& layout = factor.words.layout();
  if (factor.scale != to.scale() || layout.run(tile.contiguous_axis()) != 2)
    throw InternalError("a factor is stored with another scale or order");
  if (tile.format() != Format::kHalves) return store(tile, factor.words);
  // A block of 8x8 has a word for each lane.
  for (int i = 0; i < layout.registers(); i += 2) {
    const Pointer high = tile.address({0, 0}, layout.offset(i)) + lane_index(tile.kernel());
    high.store(factor.words.entries()[i]);
    (high + tile.low_offset()).store(factor.words.entries()[i + 1]);
  }
}

void store(const StoredFactor& to, const Tile& tile) { store(to, to.encode(tile)); }

Value square_offset(const StoredTile& halves) {
  const Value lane = lane_index(halves.kernel());
  return lane / 8 % 2 * halves.block_stride(kRows) + lane / 16 * halves.block_stride(kColumns) + lane % 8 * 4;
}

Factor load_left(const StoredFactor& from) {
  const StoredTile& tile = from.tile();
  const Layout layout = Layout::fragments(tile.size(kRows), tile.size(kColumns), 1);
  if (tile.format() != Format::kHalves) return {load_singly(tile, layout), 1};
  Values words;
  for (int i = 0; i < layout.registers(); i += 8) {
    const Pointer start = tile.address({0, 0}, layout.offset(i)) + square_offset(tile);
    const auto high = load_blocks(start, tile.contiguous_axis() == kRows);
    const auto low = load_blocks(start + tile.low_offset(), tile.contiguous_axis() == kRows);
    for (int block = 0; block < 4; ++block) words.insert(words.end(), {high[block], low[block]});
  }
  return {{layout, words}, from.scale()};
}

Factor load_right(const StoredFactor& from) { return RightFactors(from).load(0); }

RightFactors::RightFactors(const StoredFactor& first)
    : first_(first), layout_(Layout::right_fragments(first.tile().size(kRows), first.tile().size(kColumns))) {
  const StoredTile& tile = first.tile();
  if (tile.format() == Format::kHalves) {
    addresses_[{0, 0}] =
        tile.address({0, 0}) + (reads_squares(tile) ? square_offset(tile) : right_halves_offset(tile));
    return;
  }
  for (int i = 0; i < layout_.registers(); i += tile.contiguous_axis() == kRows ? 2 : 1) {
    const Place<int> place = near(layout_.offset(i));
    if (!addresses_.contains(place)) addresses_[place] = tile.address(layout_.origin(tile.kernel()), place);
  }
}

// Every format repeats after eight lines, and halves after eight entries of a line too.
Place<int> RightFactors::near(Place<int> place) const {
  const StoredTile& tile = first_.tile();
  place[other(tile.contiguous_axis())] %= 8;
  if (tile.format() == Format::kHalves) place[tile.contiguous_axis()] %= 8;
  return place;
}

Pointer RightFactors::address(int tiles_on, const Place<int>& place) const {
  const StoredTile& tile = first_.tile();
  int elements = tiles_on * tile.size(kRows) * tile.size(kColumns);
  for (const Axis axis : {kRows, kColumns})
    elements += (place[axis] - near(place)[axis]) / 8 * tile.block_stride(axis);
  return addresses_.at(near(place)) + elements;
}

void RightFactors::pin() {
  for (auto& [place, address] : addresses_) address = pinned(address);
}

Factor RightFactors::load(int tiles_on) const {
  const StoredTile& tile = first_.tile();
  const bool transposes = tile.contiguous_axis() == kColumns;
  std::map<Place<int>, Value> words;
  const auto read = [&](int row, int column) {
    const Pointer from = address(tiles_on, {row, column});
    if (reads_squares(tile)) {
      for (int part = 0; part < 2; ++part) {
        const auto blocks = load_blocks(from + part * tile.low_offset(), transposes);
        for (int i = 0; i < 4; ++i) words[{row + i % 2 * 8 + part, column + i / 2 * 8}] = blocks[i];
      }
    } else if (tile.format() == Format::kHalves) {
      const auto blocks = load_blocks(from, transposes);
      for (int i = 0; i < 4; ++i) words[{row + i % 2 * 8 + i / 2, column}] = blocks[i];
    } else {
      const Values run = transposes ? Values{from.load()} : from.load(2);
      for (int i = 0; i < std::ssize(run); ++i) words[{row + i, column}] = run[i];
    }
  };
  const Tile all = Tile::of(layout_, [&](int row, int column) {
    if (!words.contains({row, column})) read(row, column);
    return words.at({row, column});
  });
  return {all, first_.scale()};
}

}  // namespace qrjit::codegen
