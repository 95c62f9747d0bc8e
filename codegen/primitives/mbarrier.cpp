#include "codegen/primitives/mbarrier.h"

#include "codegen/core/kernel.h"

namespace qrjit::codegen {

// compute-sanitizer loses track of barriers that the lanes of a warp set up side by side. It also overlooks
// the predicate that ptxas makes of a short branch, so a few barriers take a loop.
void Mbarrier::initialise(int count, int arrivals) const {
  Kernel& k = word_.kernel();
  const auto set_up = [&](const Value& i) {
    k.intrinsic("llvm.nvvm.mbarrier.init.shared", {}, {(word_ + i).address(), arrivals});
  };
  k.if_then(k.thread() == 0, [&] {
    if (count <= 2) return k.loop(0, k.constant(Type::kI32, count), 1, set_up);
    for (int i = 0; i < count; ++i) set_up(i);
  });
}

void Mbarrier::arrive(const Value& condition) const {
  Kernel& k = word_.kernel();
  k.assembly("@$1 mbarrier.arrive.shared.b64 $0, [$2];", {Type::kI64},
             {k.constant(Type::kBool, condition), word_.address()});
}

void Mbarrier::arrive_after_copies() const {
  word_.kernel().assembly("cp.async.mbarrier.arrive.noinc.shared.b64 [$0];", {}, {word_.address()});
}

void Mbarrier::arrive_with_bulk_copy(const Value& condition, const Pointer& to, const Pointer& from,
                                     int bytes) const {
  Kernel& k = word_.kernel();
  k.assembly(
      "@$0 mbarrier.arrive.expect_tx.shared.b64 _, [$1], $4;\n\t"
      "@$0 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [$2], [$3], $4, [$1];",
      {}, {k.constant(Type::kBool, condition), word_.address(), to.address(), from.address(), bytes});
}

void Mbarrier::wait(const Value& parity) const {
  Kernel& k = word_.kernel();
  const std::string kind = k.isa() == Isa::kHopper ? "try_wait" : "test_wait";
  k.repeat([&] {
    return !k.assembly("mbarrier." + kind + ".parity.shared.b64 $0, [$1], $2;", {Type::kBool},
                       {word_.address(), parity})[0];
  });
}

void fence_async_proxy(Kernel& k, Space space) {
  if (k.isa() != Isa::kHopper) return;
  k.assembly(space == Space::kShared ? "fence.proxy.async.shared::cta;" : "fence.proxy.async.global;", {},
             {});
}

}  // namespace qrjit::codegen
