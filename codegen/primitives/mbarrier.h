#pragma once

#include "codegen/primitives/memory.h"

namespace qrjit::codegen {

// A barrier in shared memory whose phase ends after a set number of arrivals (PTX ISA, mbarrier). Those who
// arrive do not wait, and those who wait need not arrive.
class Mbarrier {
 public:
  // `word` points to a 64-bit integer.
  explicit Mbarrier(const Pointer& word) : word_(word) {}

  // The block's first thread sets up this barrier and the `count` - 1 after it. A barrier that includes every
  // later user must follow.
  void initialise(int count, int arrivals) const;
  void arrive(const Value& condition) const;
  // Arrives once the thread's copy_async() calls so far have finished.
  void arrive_after_copies() const;
  // On Hopper: arrives, and keeps the phase open until the copy engine has brought `bytes` from global memory
  // (PTX ISA, cp.async.bulk). Both addresses and the size are multiples of 16.
  void arrive_with_bulk_copy(const Value& condition, const Pointer& to, const Pointer& from, int bytes) const;
  // Waits for the end of the phase whose number has this lowest bit.
  void wait(const Value& parity) const;

 private:
  Pointer word_;
};

// Orders the accesses to one memory that this thread has made or seen before later bulk copies and wgmma,
// where there are any. The form of the instruction that covers both memories is also a slow fence for the
// whole GPU.
enum class Space { kShared, kGlobal };
void fence_async_proxy(Kernel& k, Space space = Space::kShared);

}  // namespace qrjit::codegen
