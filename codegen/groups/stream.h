#pragma once

#include "codegen/groups/group.h"
#include "codegen/tiles/global_matrix.h"

namespace qrjit::codegen {

// A group's tiles of a matrix, which pass through a few buffers in shared memory so that the next ones are
// fetched while it works on one.
class Stream {
 public:
  // `depth` is the number of buffers, at least 2.
  Stream(const Group& group, Type element, int rows, int columns, int depth);

  // For i from 0 to `count` - 1, runs `body` on the top left tile of source(i), which it may overwrite.
  // `meanwhile` runs while the first tiles are on their way.
  void run(const Value& count, const std::function<GlobalMatrix(const Value& i)>& source,
           const std::function<void(const Value& i, const StoredTile& tile)>& body,
           const Kernel::Body& meanwhile = nullptr) const;

 private:
  const Group& group_;
  int rows_;
  int columns_;
  int depth_;
  Pointer buffers_;
};

// Writes a group's `tile` to a matrix through a buffer with the matrix's order, so that the stores coalesce.
// The group must pass a barrier before the buffer is written again.
void store_through(const Group& group, const GlobalMatrix& to, const StoredTile& buffer, const Tile& tile);

}  // namespace qrjit::codegen
