#pragma once

#include "codegen/tiles/global_matrix.h"

namespace qrjit::codegen {

// Stores a block's tiles to a column-major matrix whose columns are not aligned.
//
// A store that fills only a part of a sector makes the L2 cache read the rest from memory. So the warps'
// tiles, which should be neighbours, pass through shared memory, and each column of them leaves in streaming
// stores that start on a sector. A tile is 16 rows in quad_layout().
class SectorStore {
 public:
  // `room` holds a tile for each warp, and is read whole. `has_all_columns` promises that `to` is at least
  // `columns` wide.
  SectorStore(const GlobalMatrix& to, int columns, bool has_all_columns, const Pointer& room);

  using Give = std::function<void(const Tile&)>;

  // `top_of` gives the first row of any warp's tile, or the matrix's height if it stores none. `offer` must
  // call `give` in the warps that are `wanted`. It has block barriers, unless no warp is wanted.
  void run(const std::function<Value(const Value& warp)>& top_of,
           const std::function<void(const Value& wanted, const Give& give)>& offer) const;

 private:
  // Columns that are eight apart are aligned alike, so a thread takes the same row of each.
  struct Share {
    Value row;  // Among the block's.
    Pointer from;
    Pointer column_top;
    Value columns_left;
  };

  Pointer in_room(const Value& row, const Value& column) const;
  void send(const Share& share, const Value& row) const;

  Kernel& k_;
  Value rows_;
  int columns_;
  bool has_all_columns_;
  Pointer room_;
  int height_;
  Value thread_;  // Pinned, or what follows from it would be kept in registers through the whole kernel.
  Value eight_columns_;
  Pointer own_;
  std::vector<Share> shares_;
};

}  // namespace qrjit::codegen
