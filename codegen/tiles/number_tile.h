#pragma once

#include "codegen/core/number.h"
#include "codegen/tiles/global_matrix.h"

namespace qrjit::codegen {

// A Tile of real or complex Numbers, so that one body serves both.
//
// An operand of one row or one column is repeated along that axis. A thread's entries of it go with those
// that it has of the other operand.
class NumberTile {
 public:
  // `entry` gets each of the thread's offsets from its origin.
  NumberTile(const Layout& layout, const std::function<Number(int row, int column)>& entry);

  // `values` is in the order of values().
  NumberTile(const Layout& layout, const Values& values);
  static NumberTile filled(const Layout& layout, const Number& entry);
  static NumberTile from_real(const Tile& real, int parts);

  const Layout& layout() const { return layout_; }
  int size(Axis axis) const { return layout_.size(axis); }
  int parts() const { return static_cast<int>(entries_[0].parts.size()); }
  const Number& at(int row, int column) const { return entries_[layout_.find({row, column})]; }
  Tile part(int index) const;
  // The parts of all the thread's entries, in the order of its registers.
  Values values() const;
  // Zero, with as many parts as an entry.
  Number zero() const;

  NumberTile slice(Axis axis, int first, int size) const;
  // With `columns` in place of its last ones.
  NumberTile with_last(const NumberTile& columns) const;
  NumberTile map(const std::function<Number(const Number&)>& function) const;
  // `function` also gets the entry of `other` that is in the same place.
  NumberTile map(const std::function<Number(const Number&, const Value&)>& function, const Tile& other) const;

 private:
  Layout layout_;
  std::vector<Number> entries_;
};

// These work entry by entry.
NumberTile operator*(const NumberTile& tile, const Tile& factors);
NumberTile operator*(const NumberTile& tile, const Value& factor);
NumberTile operator*(const NumberTile& tile, const Number& factor);
NumberTile conj_if(const Value& condition, const NumberTile& tile);
NumberTile where(const Tile& condition, const NumberTile& if_true, const NumberTile& if_false);
NumberTile where(const Tile& condition, const NumberTile& if_true, const Number& if_false);
NumberTile where(const Tile& condition, const Number& if_true, const NumberTile& if_false);

// tile + column row.
NumberTile add_product(const NumberTile& tile, const NumberTile& column, const NumberTile& row);
// The same for a thread that has one column.
NumberTile add_product(const NumberTile& tile, const NumberTile& column, const Number& multiple);

// The rest need each column to lie in one thread.

// The row column' tile, where ' conjugates too. It is summed in a fixed order.
NumberTile adjoint_times(const NumberTile& column, const NumberTile& tile);
// The same, summed onto `row`.
NumberTile add_adjoint_times(const NumberTile& row, const NumberTile& column, const NumberTile& tile);
// These give a real row, with an entry for each column.
Tile squared_norms(const NumberTile& tile);
Tile add_squared_norms(const Tile& row, const NumberTile& tile);
Tile largest_parts(const NumberTile& tile);

class NumberTileVariable {
 public:
  explicit NumberTileVariable(const NumberTile& initial);

  NumberTile operator*() const;
  void set(const NumberTile& tile) const;

 private:
  std::vector<TileVariable> parts_;
};

// A caller's matrix of Numbers, whose parts are neighbours in memory.
struct NumberMatrix {
  NumberMatrix from(const Value& row, const Value& column) const;
  Axis contiguous_axis() const { return of_parts.contiguous_axis; }

  // Traces `body` for runs of as many entries as fill 16 bytes, if those divide `length`, and for single
  // entries. The device picks by the matrix's alignment and size.
  void with_widest_runs(int length, const std::function<void(int run)>& body) const;

  GlobalMatrix of_parts;  // The real matrix in the same memory, whose lines are `parts` times as long.
  int parts = 1;
};

// As load_runs() and store_runs().
NumberTile load(const NumberMatrix& from, const Layout& layout, int run);
void store(const NumberMatrix& to, const NumberTile& tile, int run);

}  // namespace qrjit::codegen
