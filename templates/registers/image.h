#pragma once

#include "codegen/tiles/number_tile.h"
#include "templates/pieces/reflector.h"
#include "templates/registers/geometry.h"

namespace qrjit::templates::registers {

// A crew's matrix in shared memory, where H takes shape: each step leaves a row of R and a reflector's tail.
//
// It is column-major. The leading dimension is one short of a multiple of 16 bytes, so every diagonal entry
// is aligned for wide accesses, and the entries of a row lie in different banks. It also has room below each
// column for the zeros that a loop of steps shifts into the registers.
class Image {
 public:
  Image(Kernel& k, const Geometry& geometry);
  // In the memory of all the warp's `earlier` images.
  Image(const Image& earlier, const Geometry& geometry);

  Number load(const Value& row, const Value& column) const { return {at(row, column).load(geometry_.parts)}; }
  // Zero where the condition is false.
  Number load_if(const Value& condition, const Value& row, const Value& column) const;
  void store_if(const Value& condition, const Value& row, const Value& column, const Number& x) const;

  // Column j from the diagonal down: one lane writes it, and every lane reads all of it.
  void store_column_if(const Value& condition, const Value& j, const NumberTile& column) const;
  NumberTile column(const Value& j, int height) const;
  // Such a column `x` for another use. It is read again if the registers cannot hold it beside `tile`.
  NumberTile kept(const NumberTile& x, const Value& j, const Layout& tile) const;

  // If column j has a reflector, writes its notes, and R's diagonal entry times `scale`.
  void finish_column(const Value& j, const ColumnRecord& record, const Value& scale) const;
  // The notes of reflector j. Its tail times the factor is LAPACK's v.
  Number tau(const Value& j) const { return load(j, notes_); }
  Number tail_factor(const Value& j) const { return load(j + geometry_.steps, notes_); }
  // A real number for each row, if the geometry retries. See Growth.
  Pointer weights() const { return at(2 * geometry_.steps, notes_); }

 private:
  Pointer at(const Value& row, const Value& column) const;
  // Divides a column into the widest accesses.
  void in_pieces(int height, const std::function<void(int first, int count)>& access) const;

  const Geometry& geometry_;
  Pointer start_;
  int notes_;  // They follow the last column.
};

}  // namespace qrjit::templates::registers
