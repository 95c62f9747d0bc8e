#include "codegen/primitives/warp.h"

#include "codegen/core/kernel.h"

namespace qrjit::codegen {
namespace {

constexpr int kAllLanes = -1;

Value shuffle_by(const std::string& mode, const Value& x, const Value& operand, int width) {
  if (size_bytes(x.type()) == 8) {
    const Value bits = x.bits_as(Type::kI64);
    const auto half = [&](const Value& part) {
      return shuffle_by(mode, part.to(Type::kI32), operand, width).to(Type::kI64);
    };
    const Value low = half(bits) & int64_t{0xffffffff};
    return ((half(bits >> 32) << 32) | low).bits_as(x.type());
  }
  const Type moved = x.type() == Type::kF32 ? Type::kF32 : Type::kI32;
  const std::string name = "llvm.nvvm.shfl.sync." + mode + (moved == Type::kF32 ? ".f32" : ".i32");
  const int segment_and_clamp = ((32 - width) << 8) | 31;
  return x.kernel()
      .intrinsic(name, {moved}, {kAllLanes, x.bits_as(moved), operand, segment_and_clamp})[0]
      .bits_as(x.type());
}

}  // namespace

Value lane_index(Kernel& k) { return k.thread() & 31; }
Value warp_index(Kernel& k) { return k.warps() == 1 ? k.constant(Type::kI32, 0) : uniform(k.thread() >> 5); }

Value shuffle(const Value& x, const Value& lane, int width) { return shuffle_by("idx", x, lane, width); }
Value shuffle_xor(const Value& x, int mask) { return shuffle_by("bfly", x, mask, 32); }
Value uniform(const Value& x) { return x.type() == Type::kBool ? any_lane(x) : shuffle(x, 0); }

Value pinned(const Value& x) { return shuffle(x, lane_index(x.kernel())); }
Pointer pinned(const Pointer& shared) { return {pinned(shared.address()), shared.element()}; }

Value any_lane(const Value& condition) {
  return condition.kernel().intrinsic("llvm.nvvm.vote.any.sync", {Type::kBool}, {kAllLanes, condition})[0];
}

Value is_elected_lane(Kernel& k) { return k.assembly("elect.sync _|$0, -1;", {Type::kBool}, {})[0]; }

Value first_lane_with(const Value& condition, int none) {
  Kernel& k = condition.kernel();
  const Value lanes = k.intrinsic("llvm.nvvm.vote.ballot.sync", {Type::kI32}, {kAllLanes, condition})[0];
  return where(lanes == 0, none, k.intrinsic("llvm.ctpop", {Type::kI32}, {(lanes & -lanes) - 1})[0]);
}

void sync_warp(Kernel& k) { k.intrinsic("llvm.nvvm.bar.warp.sync", {}, {kAllLanes}); }

// To ptxas, the barrier's result may differ between lanes.
Value any_in_block(const Value& condition) {
  return uniform(condition.kernel().assembly("bar.red.or.pred $0, 0, $1;", {Type::kBool}, {condition})[0]);
}

void sync_block(Kernel& k) {
  if (k.warps() == 1) return sync_warp(k);
  converge_block(k);
}

void converge_block(Kernel& k) { k.intrinsic("llvm.nvvm.barrier.cta.sync.aligned.all", {}, {0}); }

}  // namespace qrjit::codegen
