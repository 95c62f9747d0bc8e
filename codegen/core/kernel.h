#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "codegen/core/generate.h"
#include "codegen/core/value.h"

namespace qrjit::codegen {

struct Trace;

// The kernel being traced. C++ is the metalanguage: a C++ loop unrolls and a C++ `if` specialises, while
// the members below make the device's own branches and loops.
//
//   void scale(Kernel& k) {
//     const Pointer x = pointer_parameter(k, "x", Type::kF32);
//     const Value count = k.parameter("count", Type::kI32);
//     k.loop(k.thread(), count, k.threads(), [&](const Value& i) { (x + i).store((x + i).load() * 2); });
//   }
class Kernel {
 public:
  using Body = std::function<void()>;

  explicit Kernel(const KernelSource& source);
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  ~Kernel();

  Isa isa() const { return source_.isa; }
  int threads() const { return source_.threads; }
  int warps() const { return source_.threads / 32; }
  int smem_bytes() const { return source_.smem_bytes; }

  // Declares the next parameter. Each is passed as 64 bits, whatever its type.
  Value parameter(const std::string& name, Type type);
  Value constant(Type type, const Value& literal);
  // The start of the block's dynamic shared memory.
  Value shared_base();
  // The offset of a piece of it, which lasts until the end of the enclosing SharedScope. Throws Infeasible if
  // it does not fit.
  int allocate_shared(int bytes);

  Value thread();
  Value block();
  Value blocks();

  void if_then(const Value& condition, const Body& then);
  void if_else(const Value& condition, const Body& then, const Body& otherwise);
  // Runs `body` for i = begin, begin + step, ... while i < end. The loop is never unrolled.
  void loop(const Value& begin, const Value& end, const Value& step,
            const std::function<void(const Value&)>& body);
  void while_do(const std::function<Value()>& condition, const Body& body);
  // Runs `body` until it returns false.
  void repeat(const std::function<Value()>& body);

  // For writing primitives: an LLVM intrinsic by name, or PTX for which LLVM has none. `text` names results
  // and then arguments $0, $1, ..., and is taken to read and write memory. The first `in_place` arguments
  // share their registers with as many results.
  Values intrinsic(const std::string& name, const std::vector<Type>& results, const Values& arguments);
  Values assembly(const std::string& text, const std::vector<Type>& results, const Values& arguments,
                  size_t in_place = 0);

  Trace& trace() { return *trace_; }
  // Closes the function. Nothing can be traced afterwards.
  void finish();

 private:
  friend class SharedScope;

  const KernelSource& source_;
  std::unique_ptr<Trace> trace_;
  int smem_bytes_used_ = 0;
};

// Frees the shared memory that was allocated while it lived. A block barrier must separate that memory's last
// use from the next allocation's first.
class SharedScope {
 public:
  explicit SharedScope(Kernel& k) : k_(k), smem_bytes_used_(k.smem_bytes_used_) {}
  // Allocates from `offset_bytes` on, in a kernel that lays out the rest itself.
  SharedScope(Kernel& k, int offset_bytes) : SharedScope(k) { k.smem_bytes_used_ = offset_bytes; }
  SharedScope(const SharedScope&) = delete;
  SharedScope& operator=(const SharedScope&) = delete;
  ~SharedScope() { k_.smem_bytes_used_ = smem_bytes_used_; }

 private:
  Kernel& k_;
  int smem_bytes_used_;
};

}  // namespace qrjit::codegen
