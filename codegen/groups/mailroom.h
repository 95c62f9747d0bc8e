#pragma once

#include "codegen/groups/group.h"

namespace qrjit::codegen {

// A barrier and reductions through global memory, for a multiple of 8 blocks of a cooperative launch.
class Mailroom {
 public:
  // The counter starts as zero. `boxes` has room for a reduction's data once for each block, and once more.
  Mailroom(int blocks, const Pointer& counter, const Pointer& boxes);

  // It also orders accesses to global memory.
  void sync() const;

  // A position is 16 bytes of the data, and `positions` a multiple of 4. They are dealt to the block's
  // threads in turn. Each gives its `parts` and takes their totals, and a block barrier follows.
  void reduce(Type element, int positions, const std::vector<Values>& parts, const Combine& combine,
              const std::function<void(const Value& position, const Values& total)>& take) const;

 private:
  Kernel& k_;
  int blocks_;
  Pointer counter_;
  Pointer boxes_;
  Variable arrivals_;  // That the last barrier waited for.
};

}  // namespace qrjit::codegen
