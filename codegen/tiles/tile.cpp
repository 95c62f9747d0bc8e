#include "codegen/tiles/tile.h"

#include <bit>
#include <map>

#include "codegen/core/error.h"
#include "codegen/core/kernel.h"
#include "codegen/primitives/warp.h"

namespace qrjit::codegen {
namespace {

Tile index_along(Kernel& k, const Layout& layout, Axis axis) {
  const Value origin = layout.origin(k)[axis];
  std::map<int, Value> known;
  Values entries;
  for (int i = 0; i < layout.registers(); ++i) {
    const int offset = layout.offset(i)[axis];
    if (!known.contains(offset)) known[offset] = origin + offset;
    entries.push_back(known[offset]);
  }
  return {layout, entries};
}

Value across_lanes(Value x, const Layout& layout, Axis axis, const Combine& combine) {
  int weight = 1;
  for (const Digit& digit : layout.thread_digits()) {
    const int end = weight * digit.size;
    if (digit.axis == axis) {
      if (end > 32 || !std::has_single_bit(static_cast<unsigned>(end)))
        throw InternalError("reduce() needs an axis that lies within a warp");
      for (int mask = weight; mask < end; mask *= 2) x = combine(x, shuffle_xor(x, mask));
    }
    weight = end;
  }
  return x;
}

template <class Entry>
std::vector<Entry> part_of(const std::vector<Entry>& entries, const Layout& whole, const Layout& part,
                           Axis axis, int first) {
  std::vector<Entry> result;
  for (int i = 0; i < part.registers(); ++i) {
    Place<int> place = part.offset(i);
    place[axis] += first;
    result.push_back(entries[whole.find(place)]);
  }
  return result;
}

}  // namespace

Tile::Tile(Layout layout, Values entries) : layout_(std::move(layout)), entries_(std::move(entries)) {
  if (std::ssize(entries_) != layout_.registers()) throw InternalError("a tile does not fill its layout");
}

Tile Tile::filled(Kernel& k, const Layout& layout, Type type, const Value& entry) {
  return {layout, Values(layout.registers(), k.constant(type, entry))};
}

Tile Tile::of(const Layout& layout, const std::function<Value(int, int)>& entry) {
  Values entries;
  for (int i = 0; i < layout.registers(); ++i) entries.push_back(std::apply(entry, layout.offset(i)));
  return {layout, entries};
}

Tile Tile::slice(Axis axis, int first, int size) const {
  const Layout part = layout_.shortened(axis, size);
  return {part, part_of(entries_, layout_, part, axis, first)};
}

Tile Tile::to(Type type) const {
  return map([&](const Value& x) { return x.to(type); }, *this);
}

Tile row_index(Kernel& k, const Layout& layout) { return index_along(k, layout, kRows); }
Tile column_index(Kernel& k, const Layout& layout) { return index_along(k, layout, kColumns); }

Tile broadcast(const Tile& tile, Axis axis, const Layout& layout) {
  return Tile::of(layout,
                  [&](int row, int column) { return axis == kRows ? tile.at(0, column) : tile.at(row, 0); });
}

Tile map_entries(const std::vector<Tile>& tiles, const std::function<Value(const Values&)>& function) {
  const Layout& layout = tiles.at(0).layout();
  for (const Tile& tile : tiles) {
    if (tile.layout() != layout) throw InternalError("an operation on tiles of different layouts");
  }
  std::map<std::vector<const llvm::Value*>, Value> known;
  Values results;
  for (int i = 0; i < layout.registers(); ++i) {
    Values operands;
    std::vector<const llvm::Value*> key;
    for (const Tile& tile : tiles) {
      operands.push_back(tile.entries()[i]);
      key.push_back(operands.back().node());
    }
    if (!known.contains(key)) {
      const Value result = function(operands);
      known[key] = tiles[0].kernel().constant(result.type(), result);
    }
    results.push_back(known[key]);
  }
  return {layout, results};
}

Tile operator-(const Tile& a) {
  return map([](const Value& x) { return -x; }, a);
}

Tile abs(const Tile& a) {
  return map([](const Value& x) { return abs(x); }, a);
}

Tile reduce(const Tile& tile, Axis axis, const Combine& combine) {
  const Layout& layout = tile.layout();
  const auto line_of = [&](int i) { return layout.offset(i)[other(axis)]; };
  std::map<int, Values> lines;
  for (int i = 0; i < layout.registers(); ++i) lines[line_of(i)].push_back(tile.entries()[i]);
  for (auto& [line, entries] : lines)
    entries = {across_lanes(reduce(entries, combine), layout, axis, combine)};
  Values results;
  for (int i = 0; i < layout.registers(); ++i) results.push_back(lines[line_of(i)][0]);
  return {layout, results};
}

TileVariable::TileVariable(const Tile& initial) : layout_(initial.layout()) {
  for (const Value& entry : initial.entries()) entries_.emplace_back(entry);
}

TileVariable::TileVariable(Layout layout, std::vector<Variable> entries)
    : layout_(std::move(layout)), entries_(std::move(entries)) {}

TileVariable TileVariable::slice(Axis axis, int first, int size) const {
  const Layout part = layout_.shortened(axis, size);
  return {part, part_of(entries_, layout_, part, axis, first)};
}

Tile TileVariable::operator*() const {
  Values entries;
  for (const Variable& entry : entries_) entries.push_back(*entry);
  return {layout_, entries};
}

void TileVariable::set(const Tile& tile) const {
  if (tile.layout() != layout_) throw InternalError("a tile is assigned one of another layout");
  for (size_t i = 0; i < entries_.size(); ++i) entries_[i].set(tile.entries()[i]);
}

void with_tile(std::span<const TileVariable> tiles, const Value& index,
               const std::function<void(const TileVariable&)>& body) {
  if (tiles.size() == 1) return body(tiles[0]);
  const int half = static_cast<int>(tiles.size() / 2);
  index.kernel().if_else(
      index < half, [&] { with_tile(tiles.first(half), index, body); },
      [&] { with_tile(tiles.subspan(half), index - half, body); });
}

}  // namespace qrjit::codegen
