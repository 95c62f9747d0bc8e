#include "codegen/tiles/factor.h"

#include <map>

#include "codegen/core/error.h"
#include "codegen/core/kernel.h"
#include "codegen/primitives/mma.h"
#include "codegen/primitives/warp.h"
#include "codegen/tiles/dot.h"

namespace qrjit::codegen {
namespace {

double scale_in(Format format, double scale) { return format == Format::kHalves ? scale : 1; }

// How many registers of Layout::right_fragments() one instruction fills.
int registers_per_load(const StoredTile& tile) {
  return tile.format() == Format::kHalves ? 4 : tile.contiguous_axis() == kRows ? 2 : 1;
}

}  // namespace

Factor Factor::of(const Tile& tile, Format format, double scale) {
  scale = scale_in(format, scale);
  return {left_factor(scale == 1 ? tile : tile * scale, format), scale};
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

Factor load_left(const StoredFactor& from) {
  const StoredTile& tile = from.tile();
  const Layout layout = Layout::fragments(tile.size(kRows), tile.size(kColumns), 1);
  if (tile.format() != Format::kHalves) return {load(tile, layout), 1};
  const Value lane = lane_index(tile.kernel());
  const Value line =
      lane / 8 % 2 * tile.block_stride(kRows) + lane / 16 * tile.block_stride(kColumns) + lane % 8 * 4;
  Values words;
  for (int i = 0; i < layout.registers(); i += 8) {
    const Pointer start = tile.address({0, 0}, layout.offset(i)) + line;
    const auto high = load_blocks(start, tile.contiguous_axis() == kRows);
    const auto low = load_blocks(start + tile.low_offset(), tile.contiguous_axis() == kRows);
    for (int block = 0; block < 4; ++block) words.insert(words.end(), {high[block], low[block]});
  }
  return {{layout, words}, from.scale()};
}

Factor load_right(const StoredFactor& from) { return RightFactors(from).load(0); }

// Every format repeats after eight lines, and halves after eight entries of a line too.
RightFactors::RightFactors(const StoredFactor& first)
    : first_(first), layout_(Layout::right_fragments(first.tile().size(kRows), first.tile().size(kColumns))) {
  const StoredTile& tile = first.tile();
  const bool in_halves = tile.format() == Format::kHalves;
  std::map<Place<int>, int> known;
  for (int i = 0; i < layout_.registers(); i += registers_per_load(tile)) {
    Place<int> near = layout_.offset(i);
    int elements = 0;
    for (const Axis axis : {kRows, kColumns}) {
      if (axis == tile.contiguous_axis() && !in_halves) continue;
      elements += near[axis] / 8 * tile.block_stride(axis);
      near[axis] %= 8;
    }
    if (known.try_emplace(near, static_cast<int>(addresses_.size())).second) {
      addresses_.push_back(in_halves ? tile.address({0, 0}) + right_halves_offset(tile)
                                     : tile.address(layout_.origin(tile.kernel()), near));
    }
    accesses_.push_back({known[near], elements});
  }
}

void RightFactors::pin() {
  for (Pointer& address : addresses_) address = pinned(address);
}

Factor RightFactors::load(int tiles_on) const {
  const StoredTile& tile = first_.tile();
  Values words;
  for (const Access& access : accesses_) {
    const Pointer from =
        addresses_[access.address] + (access.elements + tiles_on * tile.size(kRows) * tile.size(kColumns));
    Values part;
    if (tile.format() == Format::kHalves) {
      const auto blocks = load_blocks(from, tile.contiguous_axis() == kColumns);
      part = {blocks[0], blocks[2], blocks[1], blocks[3]};
    } else {
      part = registers_per_load(tile) == 2 ? from.load(2) : Values{from.load()};
    }
    words.insert(words.end(), part.begin(), part.end());
  }
  return {{layout_, words}, first_.scale()};
}

}  // namespace qrjit::codegen
