#pragma once

#include "templates/blocked/sharing.h"

namespace qrjit::templates {

// Applies a few neighbouring panels of one block to some columns of a matrix: C -= V T' V'C.
//
// The panels' T are not merged. With W = C'V, the rows of Y = W T follow panel by panel from
// Y_j = (W_j - sum of Y_i V_i'V_j over i < j) T_j. A panel gets its V_i'V_j for later by treating the earlier
// panels of its block as more columns of C.
//
// Tiles hold C transposed, 64 columns to a warpgroup, since that makes them the tensor cores' left factor.
// Each column is multiplied by a power of two on the way, to bring it into FP16's range.
class BlockUpdate {
 public:
  // `columns` may start with earlier panels of the block if `panels` is one panel.
  BlockUpdate(const Job& job, const Queue& queue, const GlobalMatrix& matrix, const Span& panels,
              const Span& columns, const Value& has_earlier_panels);

  // Two phases, which make W and publish the products with earlier panels. The second joins the team's
  // asides.
  void multiply() const;
  // One phase, on the columns from `first_column` on.
  void subtract(const Value& first_column) const;

 private:
  // One task's rows, in tiles, and its warpgroup's first column.
  struct Part {
    Span chunks;
    Value column;
  };

  Part part_of(const Value& first_column, const Value& pair, const Value& split, const Value& splits) const;
  void multiply_part(const Part& part, const Value& split) const;
  void add_products(const Ring& ring, const Tile& c, const std::vector<TileVariable>& w) const;
  void add_splits(const Value& splits) const;
  void subtract_part(const Part& part) const;
  void solve(const Ring& ring, const Part& part, const std::vector<TileVariable>& y) const;

  Ring::Shape ring_shape() const;
  // The i-th tile of V that a task needs: those of all the panels for each of its chunks.
  Ring::Source v_tiles(const Part& part, bool forward) const;
  Pointer small_tile(const Value& i) const;
  GlobalMatrix chunk(const Part& part, const Value& i) const;
  void for_chunks(const Part& part, const std::function<void(const Value&, const StoredTile&)>& body,
                  const Kernel::Body& meanwhile = nullptr) const;
  StoredTile w_tile(const Value& split, const Value& panel, const Value& column, int columns) const;
  Tile scales(const Part& part, bool inverse) const;

  Kernel& k_;
  const Job& job_;
  const BlockedShape& shape_;
  const Queue& queue_;
  GlobalMatrix matrix_;
  Span panels_;
  Span columns_;
  Value reflectors_end_;  // Columns before this are earlier panels.
  Layout layout_;
  Value first_row_;
  Value chunks_;
  Value column_pairs_;
};

}  // namespace qrjit::templates
