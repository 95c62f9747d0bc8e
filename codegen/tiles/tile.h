#pragma once

#include <concepts>
#include <functional>
#include <span>

#include "codegen/core/arithmetic.h"
#include "codegen/tiles/layout.h"

namespace qrjit::codegen {

// A small matrix in the registers of a group of threads. Like a Value, it never changes.
//
// Entries that are the same Value cost one register, and an operation on them is traced once. So there is no
// broadcasting: row_index() and what reduce() returns are whole tiles that happen to repeat.
class Tile {
 public:
  Tile(Layout layout, Values entries);
  static Tile filled(Kernel& k, const Layout& layout, Type type, const Value& entry);
  // `entry` gets each of the thread's offsets from its origin.
  static Tile of(const Layout& layout, const std::function<Value(int row, int column)>& entry);

  const Layout& layout() const { return layout_; }
  const Values& entries() const { return entries_; }
  Type type() const { return entries_[0].type(); }
  Kernel& kernel() const { return entries_[0].kernel(); }
  int size(Axis axis) const { return layout_.size(axis); }
  // The thread's entry at this offset from its origin.
  const Value& at(int row, int column) const { return entries_[layout_.find({row, column})]; }

  // These move no data.
  Tile t() const { return {layout_.t(), entries_}; }
  Tile slice(Axis axis, int first, int size) const;

  Tile to(Type type) const;

 private:
  Layout layout_;
  Values entries_;
};

Tile row_index(Kernel& k, const Layout& layout);
Tile column_index(Kernel& k, const Layout& layout);

// A tile that is the same all along `axis`, in a layout of any size on that axis. Its threads must lie along
// the other axis as the tile's do.
Tile broadcast(const Tile& tile, Axis axis, const Layout& layout);

// Applies `function` to the entries at each place of `tiles`, which have one layout.
Tile map_entries(const std::vector<Tile>& tiles, const std::function<Value(const Values&)>& function);

// The same for a function of as many Values as there are operands. Each is a Tile, or a Value for all places.
template <class Function, class... Operands>
Tile map(const Function& function, const Operands&... operands) {
  std::vector<Tile> tiles;
  const auto collect = [&]<class T>(const T& operand) {
    if constexpr (std::same_as<T, Tile>) tiles.push_back(operand);
  };
  (collect(operands), ...);
  return map_entries(tiles, [&](const Values& entries) {
    size_t next = 0;
    const auto entry = [&]<class T>(const T& operand) -> Value {
      if constexpr (std::same_as<T, Tile>) {
        return entries[next++];
      } else {
        return operand;
      }
    };
    return std::apply(function, std::array<Value, sizeof...(operands)>{entry(operands)...});
  });
}

// For a function that only has effects.
template <class Function, class... Operands>
void for_each(const Function& function, const Operands&... operands) {
  map(
      [&](const auto&... entries) {
        function(entries...);
        return Value(0);
      },
      operands...);
}

template <class... Operands>
concept SomeTile = (std::same_as<Operands, Tile> || ...);

// NOLINTBEGIN(bugprone-macro-parentheses)
#define QRJIT_TILE_OPERATOR(op)                                              \
  template <class A, class B>                                                \
  requires SomeTile<A, B> Tile operator op(const A& a, const B& b) {         \
    return map([](const Value& x, const Value& y) { return x op y; }, a, b); \
  }
// NOLINTEND(bugprone-macro-parentheses)
QRJIT_TILE_OPERATOR(+)
QRJIT_TILE_OPERATOR(-)
QRJIT_TILE_OPERATOR(*)
QRJIT_TILE_OPERATOR(&)
QRJIT_TILE_OPERATOR(|)
QRJIT_TILE_OPERATOR(==)
QRJIT_TILE_OPERATOR(!=)
QRJIT_TILE_OPERATOR(<)
QRJIT_TILE_OPERATOR(<=)
QRJIT_TILE_OPERATOR(>)
QRJIT_TILE_OPERATOR(>=)
#undef QRJIT_TILE_OPERATOR

Tile operator-(const Tile& a);
Tile abs(const Tile& a);

template <class Condition, class A, class B>
requires SomeTile<Condition, A, B> Tile where(const Condition& condition, const A& if_true,
                                              const B& if_false) {
  return map([](const Value& c, const Value& x, const Value& y) { return where(c, x, y); }, condition,
             if_true, if_false);
}

// Combines the entries along `axis`, in a fixed order, and repeats the result along it. That axis must lie
// within a warp; across warps, see Group::reduce().
Tile reduce(const Tile& tile, Axis axis, const Combine& combine);

// A tile that can be assigned to, in branches and loops too.
class TileVariable {
 public:
  explicit TileVariable(const Tile& initial);

  Tile operator*() const;
  void set(const Tile& tile) const;
  const Layout& layout() const { return layout_; }
  // Assigning to it assigns to a part of this one.
  TileVariable slice(Axis axis, int first, int size) const;

 private:
  TileVariable(Layout layout, std::vector<Variable> entries);

  Layout layout_;
  std::vector<Variable> entries_;
};

// Runs `body` on the tile with this index. Registers cannot be indexed, so it branches.
void with_tile(std::span<const TileVariable> tiles, const Value& index,
               const std::function<void(const TileVariable&)>& body);

}  // namespace qrjit::codegen
