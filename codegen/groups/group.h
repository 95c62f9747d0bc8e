#pragma once

#include "codegen/core/kernel.h"
#include "codegen/tiles/stored_tile.h"

namespace qrjit::codegen {

// The block's warps, divided into groups of consecutive ones: single warps, warpgroups, or the whole block.
// All groups run the same code, each on its own tiles, unless they are given roles.
class Group {
 public:
  Group(Kernel& k, int warps);
  static Group block(Kernel& k) { return {k, k.warps()}; }

  Kernel& kernel() const { return k_; }
  int warps() const { return warps_; }
  int threads() const { return 32 * warps_; }
  int count() const { return k_.warps() / warps_; }
  // Which of them the thread is in.
  const Value& index() const { return index_; }
  // The thread's number within it.
  Value thread() const { return k_.thread() % threads(); }

  // A barrier for the group alone. Groups of different sizes, other than warps and the block, must not be
  // waiting at the same time.
  void sync() const;
  // Runs `role` in one group only.
  void only(int index, const Kernel::Body& role) const;

  Layout fragments(int rows, int columns) const { return Layout::fragments(rows, columns, warps_); }
  // Shared memory of the group's own.
  Pointer allocate(Type element, int count) const;

  // Combines all groups' tiles, entry by entry in a fixed order, into a tile of the whole block. It has a
  // block barrier, and allocates shared memory.
  Tile reduce(const Tile& tile, const Combine& combine) const;

 private:
  Kernel& k_;
  int warps_;
  Value index_;
};

// A barrier for some roles of a block, which they may reach from different places. A kernel has one at a
// time.
class NamedBarrier {
 public:
  NamedBarrier(Kernel& k, int threads) : k_(k), threads_(threads) {}

  void sync() const;
  // A second barrier, at which some roles only tell the others that they have come. On Hopper they do not
  // wait. They must pass a sync() before they tell again.
  void tell() const;
  void listen() const;

 private:
  Kernel& k_;
  int threads_;
};

}  // namespace qrjit::codegen
