#pragma once

#include "codegen/tiles/factor.h"

namespace qrjit::codegen {

// A warp's own slots in shared memory, for right factors that it fetches from global memory and may use
// several times. No barrier of the block guards them. Its addresses are pinned(), for loops that are short of
// registers.
//
// Slots are refilled in rounds, first to last. Each slot of a round ends with end_slot(), fetched or not, so
// that wait() can count them.
class Rack {
 public:
  // A tile's sizes are multiples of 16.
  Rack(const StoredFactor& first, int slots);

  // Starts to copy tile `index` to a slot, as it lies. `enabled` makes no branch.
  using Fetch = std::function<void(int slot, const Value& index, const Value& enabled)>;
  // For the tiles from `first` on. `policy` is from cache_policy().
  Fetch source(const StoredFactor& first, const Value& policy) const;
  void end_slot() const;

  void wait(int slot) const;
  Factor load(int slot) const { return upright_.load(slot); }
  // The warp may refill the slot afterwards.
  Factor take_transposed(int slot) const;

 private:
  Kernel& k_;
  int slots_;
  int tile_elements_;
  RightFactors upright_;
  RightFactors transposed_;
  Pointer copy_to_;
};

}  // namespace qrjit::codegen
