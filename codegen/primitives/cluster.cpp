#include "codegen/primitives/cluster.h"

#include "codegen/core/error.h"
#include "codegen/core/kernel.h"
#include "codegen/primitives/mbarrier.h"

namespace qrjit::codegen {
namespace {

Kernel& with_clusters(Kernel& k) {
  if (!has_clusters(k.isa())) throw InternalError("clusters and transaction barriers need sm_90 or later");
  return k;
}

}  // namespace

void sync_cluster(Kernel& k) {
  with_clusters(k).intrinsic("llvm.nvvm.barrier.cluster.arrive.aligned", {}, {});
  k.intrinsic("llvm.nvvm.barrier.cluster.wait.aligned", {}, {});
}

void ByteBarrier::initialise(int count) const {
  Kernel& k = with_clusters(word_.kernel());
  Mbarrier(word_).initialise(count, 1);
  k.intrinsic("llvm.nvvm.fence.mbarrier_init.release.cluster", {}, {});
}

void ByteBarrier::expect(const Value& bytes) const {
  word_.kernel().intrinsic("llvm.nvvm.mbarrier.arrive.expect.tx.scope.cta.space.cta", {Type::kI64},
                           {word_.address(), bytes});
}

void ByteBarrier::wait(const Value& parity) const {
  Kernel& k = word_.kernel();
  // st.async releases at cluster scope, and an acquire of a narrower scope does not pair with that.
  k.repeat([&] {
    return !k.intrinsic("llvm.nvvm.mbarrier.try.wait.parity.scope.cluster.space.cta", {Type::kBool},
                        {word_.address(), parity})[0];
  });
}

void ByteBarrier::send(const Value& rank, const Pointer& to, const Values& values) const {
  Values arguments = {to.address(), word_.address(), rank};
  std::string list;
  for (const Value& value : values) {
    list += (list.empty() ? "$" : ", $") + std::to_string(arguments.size());
    arguments.push_back(value);
  }
  const bool vector = values.size() > 1;
  word_.kernel().assembly(
      "{ .reg .b32 to, barrier; mapa.shared::cluster.u32 to, $0, $2; mapa.shared::cluster.u32 barrier, $1, "
      "$2; "
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes" +
          (vector ? ".v" + std::to_string(values.size()) : "") + ".b32 [to], " +
          (vector ? "{" + list + "}" : list) + ", [barrier]; }",
      {}, arguments);
}

}  // namespace qrjit::codegen
