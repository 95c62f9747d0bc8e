#pragma once

#include "templates/strip/column_exchange.h"
#include "templates/strip/staging.h"

namespace qrjit::templates {

// `tile` with each group multiplied by its factor.
TileValues times(TileValues tile, const Values& factors);

// A column strip of a matrix, held in a team's registers with each column scaled by a power of two.
//
// Of a tile, lane 4g + t holds rows 4t to 4t + 3 of column g of each group. That is the tensor cores' layout
// for the transposed tile, up to an order of the rows that V shares.
class Strip {
 public:
  Strip(const Team& team, const StripGeometry& geometry, const StripPlace& place);

  // Takes what stage_strip() fetched from a matrix of this order.
  void load(Order order) const;
  void set_to_identity() const;
  // Returns the factors. `other_rows`, if any, has one more entry of each of the thread's columns.
  Values scale(const ColumnExchange& exchange, const Values& other_rows = {}) const;
  void clear(int slot) const;

  const Variable& at(int slot, int group, int row) const;
  TileValues values(int slot) const;
  // What undoes scale(), for the thread's columns.
  Values inverse_scales() const;

  const Value& index() const { return place_.index; }
  const Value& diagonal_tile() const { return place_.diagonal_tile; }
  // The tile in a slot, or -1 if it lies past the matrix's end.
  const Value& tile(int slot) const { return tiles_[slot]; }
  // The same for any of the block's warps.
  Value tile_of(const Value& warp, const Value& slot) const;
  // Within the strip.
  Value column(int group) const;
  // The thread's first row, counted from the top of the diagonal block.
  Value first_row() const;

 private:
  Pointer scales_of_quad() const;

  const Team& team_;
  const StripGeometry& geometry_;
  StripPlace place_;
  Values tiles_;

  std::vector<Variable> entries_;
};

// Where a thread's entries lie in a strip's diagonal block. Each phase makes its own: comparisons that they
// shared would be kept in registers between them.
class Diagonal {
 public:
  Diagonal(const StripGeometry& geometry, const Strip& strip);

  // Meaningful for tiles that did not wrap round.
  Value has_below(int slot, int group, int row) const { return first_ > -offset(slot, group, row); }
  Value has(int slot, int group, int row) const { return first_ == -offset(slot, group, row); }

 private:
  int offset(int slot, int group, int row) const { return slot * slot_rows_ + row - group * kGroupColumns; }

  int slot_rows_;
  Value first_;  // How far the thread's first entry lies below the diagonal.
};

}  // namespace qrjit::templates
