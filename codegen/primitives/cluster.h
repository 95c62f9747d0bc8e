#pragma once

#include "codegen/primitives/memory.h"

// Thread block clusters and transaction barriers, from sm_90 on.
namespace qrjit::codegen {

// A barrier for every thread of the cluster, which also orders their memory accesses.
void sync_cluster(Kernel& k);

// An mbarrier in shared memory that counts bytes. A phase ends when one thread has said how many bytes to
// expect, and they have all arrived, in either order.
class ByteBarrier {
 public:
  // `word` points to a 64-bit integer.
  explicit ByteBarrier(const Pointer& word) : word_(word) {}

  // As Mbarrier::initialise().
  void initialise(int count) const;
  void expect(const Value& bytes) const;
  // Waits for the end of the phase whose number has this lowest bit.
  void wait(const Value& parity) const;
  // Stores one, two or four 32-bit integers at `to` in block `rank` of the cluster, and counts them on that
  // block's copy of this barrier (PTX ISA, st.async).
  void send(const Value& rank, const Pointer& to, const Values& values) const;

 private:
  Pointer word_;
};

}  // namespace qrjit::codegen
