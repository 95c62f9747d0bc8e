#pragma once

#include "templates/blocked/sharing.h"

namespace qrjit::templates {

// What one update of a few neighbouring panels, and of some columns, is made of.
struct UpdateScope {
  // A tile of W, which is [split][panel][column][reflector].
  StoredTile w_tile(const Value& split, const Value& panel, const Value& column, int rows) const;

  const Job& job;
  Pointer sums;
  GlobalMatrix matrix;
  Span panels;
  Span columns;
  Value reflectors_end;  // Columns before this are earlier panels.
  Value column_pairs;
};

// A block's part of an update: some chunks of rows, each as high as a panel is wide, and 64 columns for each
// warpgroup. Tiles hold C transposed, since that makes them the tensor cores' left factor.
//
// The panels' T are not merged. With W = C'V, the rows of Y = W T follow panel by panel from
// Y_j = (W_j - sum of Y_i V_i'V_j over i < j) T_j, where j counts in the order in which the panels apply.
class UpdateTask {
 public:
  UpdateTask(const UpdateScope& scope, const Span& chunks, const Value& first_column);

  // Where the j-th panel's tile of V for the i-th chunk lies.
  using Tiles = std::function<Pointer(const Value& i, const Value& j)>;
  Tiles v_tiles(bool forward) const;
  // The same for what multiplies Y_i in Y_j, or for T_j if they are equal.
  Tiles small_tiles() const;
  Ring make_ring(const Value& count, const Ring::Source& source, int spare = 0) const;
  StoredTile as_right_factor(const StoredTile& small) const { return shape.is_forward ? small : small.t(); }

  // The warpgroup's part of C, from a chunk on.
  GlobalMatrix c(const Value& chunk) const;
  // A power of two for each column, which brings it into range.
  Tile scales(bool inverse) const;
  void store_w(const Value& split, const std::vector<TileVariable>& w) const;
  // The sum over all splits, for Y_j.
  Tile load_w(const Value& j) const;
  std::vector<TileVariable> tile_per_panel(const Value& entry) const;

  Kernel& k;
  const Job& job;
  const BlockedShape& shape;
  Layout layout;
  Value panels;  // How many.
  Value chunks;

 private:
  const UpdateScope& scope_;
  Value first_row_;
  Value column_;
};

// W = C'V and C' -= Y V', for each type.
void multiply_floats(const UpdateTask& task, const Value& split);
void subtract_floats(const UpdateTask& task);
void multiply_doubles(const UpdateTask& task, const Value& split);
void subtract_doubles(const UpdateTask& task);

}  // namespace qrjit::templates
