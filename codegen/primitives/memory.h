#pragma once

#include <algorithm>
#include <optional>
#include <string>

#include "codegen/core/value.h"

namespace qrjit::codegen {

// An address in global or shared memory, and the type of what lies there. Arithmetic is in elements.
class Pointer {
 public:
  Pointer() = default;
  Pointer(const Value& address, Type element) : address_(address), element_(element) {}

  const Value& address() const { return address_; }
  Type element() const { return element_; }
  Kernel& kernel() const { return address_.kernel(); }
  Pointer as(Type element) const { return {address_, element}; }
  Pointer operator+(const Value& elements) const;

  Value load() const;
  void store(const Value& value) const;
  // Consecutive elements, a power of two of them, aligned to their total size or to 16 bytes.
  Values load(int count) const;
  void store(const Values& values) const;

 private:
  int alignment(int count) const { return std::min(16, count * size_bytes(element_)); }

  Value address_;
  Type element_ = Type::kF32;
};

inline Pointer where(const Value& condition, const Pointer& if_true, const Pointer& if_false) {
  return {where(condition, if_true.address(), if_false.address()), if_true.element()};
}

Pointer pointer_parameter(Kernel& k, const std::string& name, Type element);

// Room for `count` elements in the block's shared memory. See Kernel::allocate_shared().
Pointer allocate_shared(Kernel& k, Type element, int count);

// Loads without making a branch. Where the condition is false, the result is zeros.
Values load_if(const Value& condition, const Pointer& from, int count);
// Stores without making a branch.
void store_if(const Value& condition, const Pointer& to, const Values& values);
// Stores one value, or whole groups of 16 bytes, to global memory. The L2 cache may drop them first.
// The condition makes no branch.
void store_streaming(const Pointer& to, const Values& values, const Value& condition = true);

// Asks for the line of global memory around `address` to be brought to the L2 cache.
void prefetch(const Value& condition, const Pointer& address);

// A piece of a block's shared memory.
struct SharedArray {
  Pointer in(Kernel& k) const;

  int offset_bytes = 0;
  Type element = Type::kF32;
};

// Lays out shared memory on the host, so that a kernel's size is known without tracing it.
class SharedLayout {
 public:
  SharedArray add(Type element, int count);
  int bytes() const { return bytes_; }

 private:
  int bytes_ = 0;
};

// A policy for a copy: whether the L2 cache keeps the source as long as usual, or drops it first.
Value cache_policy(Kernel& k, const Value& keep);

struct CopyOptions {
  int bytes = 16;        // 4, 8 or 16.
  Value enabled = true;  // Otherwise nothing happens. No branch is made, so the copy can be scheduled freely.
  std::optional<Value> has_source;  // Where it is false, zeros are written and nothing is read.
  // From cache_policy(). The destination must then be a pinned() address plus a constant: if a part of it is
  // the same for the whole warp, CUDA 13.0's ptxas may emit an illegal instruction.
  std::optional<Value> policy;
};

// A copy from global to shared memory that runs behind the thread (PTX ISA, cp.async).
void copy_async(const Pointer& to, const Pointer& from, const CopyOptions& options = {});
// Closes a group of this thread's copies; a group may be empty.
void commit_copies(Kernel& k);
// Waits until at most the latest `groups_in_flight` of this thread's groups are unfinished.
void wait_for_copies(Kernel& k, int groups_in_flight);

// Counters in global memory, for blocks that wait on each other. What a block wrote before a barrier and
// add_release() is visible to whoever reads the sum with load_acquire().
Value fetch_add(const Pointer& counter, const Value& amount);
void add_release(const Pointer& counter, const Value& amount);
Value load_acquire(const Pointer& counter);

// Atomic, on a signed 32-bit integer in either memory. They order nothing.
void lower_to(const Value& condition, const Pointer& word, const Value& value);
void raise_to(const Value& condition, const Pointer& word, const Value& value);

// A 32-bit integer and a tag that travel through global memory as one word, so a reader that sees the tag it
// expects has the value too, with no fence. `word` points to 64-bit integers.
struct Tagged {
  Value value;
  Value tag;
};
void store_tagged(const Pointer& word, const Tagged& tagged);
Tagged load_tagged(const Pointer& word);

}  // namespace qrjit::codegen
