#pragma once

#include "codegen/tiles/number_tile.h"

// Tiles of matrices whose sizes, strides and order are known only on the device. A loop hands each thread a
// tile of indices, and a load makes that a tile of entries:
//
//   for_tiles(k, k.thread(), m, k.threads(), [&](const Tile& rows) { x.store(rows, x.load(rows) * factor);
//   });
namespace qrjit::codegen {

// Of a tile that one thread has to itself.
inline Layout own_layout(int rows, int columns = 1) {
  return {{{rows, kRows, 1}, {columns, kColumns, 1}}, {}};
}

// Loops over first, first + step, ... below end. `body` gets a column of several indices, in rising order,
// where it can, so that their loads are in flight together.
void for_tiles(Kernel& k, const Value& first, const Value& end, const Value& step,
               const std::function<void(const Tile& indices)>& body);

// The same for the block and all places of a matrix. Neighbouring threads take neighbours along a row if
// `by_rows`, and otherwise down a column.
void for_places(Kernel& k, const Value& rows, const Value& columns, const Value& by_rows,
                const std::function<void(const Tile& row, const Tile& column)>& body);

// Numbers in either memory, in aligned runs of neighbours. Strides count parts, and nothing checks the edges.
// Conditions and masks make no branch, and what is not loaded is zero.
struct StridedVector {
  // With no gaps.
  static StridedVector shared(Kernel& k, Type part, int parts, int count, int run = 1);

  Pointer address(const Value& i) const;
  Number load(const Value& i) const;
  void store(const Value& i, const Number& x) const { address(i).store(x.parts); }
  Number load_if(const Value& condition, const Value& i) const;
  void store_if(const Value& condition, const Value& i, const Number& x) const;

  NumberTile load(const Tile& indices) const;
  void store(const Tile& indices, const NumberTile& tile, const std::optional<Tile>& mask = {}) const;

  // One access for each of a thread's own column of `runs`, which count whole runs.
  NumberTile load_runs(const Tile& runs) const;
  void store_runs(const Tile& runs, const NumberTile& tile, const std::optional<Value>& condition = {}) const;

  Pointer start;
  Value stride;  // From one run to the next.
  int parts = 1;
  int run = 1;
};

// Each of its columns is such a vector.
struct StridedMatrix {
  StridedVector column(const Value& j) const { return {start + j * column_stride, row_stride, parts, run}; }
  StridedMatrix from_column(const Value& j) const;
  Value is_row_major() const { return column_stride < row_stride; }

  Number load(const Value& i, const Value& j) const { return column(j).load(i); }
  void store(const Value& i, const Value& j, const Number& x) const { column(j).store(i, x); }

  NumberTile load(const Tile& row, const Tile& column, const std::optional<Tile>& mask = {}) const;
  void store(const Tile& row, const Tile& column, const NumberTile& tile,
             const std::optional<Tile>& mask = {}) const;

  Pointer start;
  Value row_stride;
  Value column_stride;
  int parts = 1;
  int run = 1;
};

}  // namespace qrjit::codegen
