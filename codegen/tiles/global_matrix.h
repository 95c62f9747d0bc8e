#pragma once

#include "codegen/core/kernel.h"
#include "codegen/tiles/stored_tile.h"

namespace qrjit::codegen {

// A caller's matrix in global memory, whose size, leading dimension and alignment are known only on the
// device. A tile is moved to or from its top left corner. Entries past its edges read as zero and are not
// written.
struct GlobalMatrix {
  // What is left from this row and column on, which may be nothing.
  GlobalMatrix from(const Value& row, const Value& column) const;
  // Without what lies from `end` on.
  GlobalMatrix until(Axis axis, const Value& end) const;
  GlobalMatrix t() const { return {start, ld, {size[1], size[0]}, other(contiguous_axis)}; }

  // A tile in shared memory that has this matrix's order, as copies need.
  StoredTile buffer_at(const Pointer& memory, int rows, int columns) const;

  Pointer start;
  Value ld;
  Place<Value> size;
  Axis contiguous_axis = kRows;  // So the default is column-major.
};

// One access an entry, so for small jobs.
Tile load(const GlobalMatrix& from, const Layout& layout);
void store(const GlobalMatrix& to, const Tile& tile, const std::optional<Tile>& mask = {});

// One access for each `run` consecutive registers, which hold neighbours in memory. Each run must be aligned
// to its size, and lie wholly inside the matrix or outside it.
Tile load_runs(const GlobalMatrix& from, const Layout& layout, int run);
void store_runs(const GlobalMatrix& to, const Tile& tile, int run);
// With the layout's runs where a thread finds that it can, and otherwise an entry at a time.
void store_widest(const GlobalMatrix& to, const Tile& tile);
// The same accesses as a copy that finishes as copy_async() does. `thread` is the thread's number, which may
// be pinned(), and `policy` is from cache_policy().
void copy_runs_async(const StoredTile& to, const GlobalMatrix& from, int threads, int run,
                     const Value& thread, const std::optional<Value>& policy = {});

// Coalesced copies by `threads` threads, 16 bytes at a time where the device finds that it can. The first
// finishes as copy_async() does.
void copy_async(const StoredTile& to, const GlobalMatrix& from, int threads);
void copy(const GlobalMatrix& to, const StoredTile& from, int threads);

// As that copy_async(), by the whole block, but an entry at a time and in little code. The rows and the
// columns before `first` read as zero too.
void copy_entries_async(const StoredTile& to, const GlobalMatrix& from, const Value& first = 0);

// A tile's place as it moves along a matrix, for a loop that takes it straight to and from the registers.
// Each thread carries its own address, which ptxas would otherwise work out again in every turn.
class Cursor {
 public:
  Cursor(const GlobalMatrix& matrix, const Layout& layout, Axis axis);

  // They have the layout's runs where the device finds that they can, and otherwise go an entry at a time.
  Tile load() const;
  void store(const Tile& tile) const;
  // Of the tile so many further on. Each thread copies its own entries, so it needs no barrier to read them.
  void copy_async(const StoredTile& to, int ahead) const;
  // To the next tile.
  void advance() const;

 private:
  GlobalMatrix mine(int ahead = 0) const;
  void with_widest_runs(const std::function<void(int run)>& body) const;

  GlobalMatrix first_;  // From the thread's first entry on.
  Layout layout_;
  Axis axis_;
  Value has_runs_;
  Variable address_;
  Variable left_;  // Along the axis.
};

// Asks for a tile to be brought to the L2 cache, by the whole block.
void prefetch(const GlobalMatrix& matrix, int rows, int columns);

}  // namespace qrjit::codegen
