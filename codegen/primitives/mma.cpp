#include "codegen/primitives/mma.h"

#include "codegen/core/arithmetic.h"
#include "codegen/core/kernel.h"

namespace qrjit::codegen {
namespace {

Value pack_halves(const Value& first, const Value& second) {
  return first.kernel().intrinsic("llvm.nvvm.ff2f16x2.rn", {Type::kF16x2}, {second, first})[0];
}

// Veltkamp's split.
Value rounded_off(const Value& x, int bits) {
  const double shifter = 1 << bits;
  return fma(x, -shifter, x * (shifter + 1));
}

Accumulator mma_m16n8(const std::string& variant, const FragmentA& a, const FragmentB& b,
                      const Accumulator& c) {
  const Values d = a[0].kernel().intrinsic("llvm.nvvm.mma.m16n8" + variant, std::vector(4, c[0].type()),
                                           {a[0], a[1], a[2], a[3], b[0], b[1], c[0], c[1], c[2], c[3]});
  return {d[0], d[1], d[2], d[3]};
}

}  // namespace

Accumulator zero_accumulator(Kernel& k, Type type) {
  const Value zero = k.constant(type, 0);
  return {zero, zero, zero, zero};
}

Accumulator mma(const FragmentA& a, const FragmentB& b, const Accumulator& c) {
  return mma_m16n8("k16.row.col.f32.f32", a, b, c);
}

Accumulator mma_wide(const FragmentA& a, const FragmentB& b, const Accumulator& c) {
  Kernel& k = a[0].kernel();
  if (c[0].type() == Type::kF32) {
    const auto bits = [](auto fragment) {
      for (Value& x : fragment) x = x.bits_as(Type::kI32);
      return fragment;
    };
    return mma_m16n8("k8.row.col.tf32", bits(a), bits(b), c);
  }
  if (k.isa() == Isa::kHopper) return mma_m16n8("k8.row.col.f64", a, b, c);
  return mma_shallow({a[2], a[3]}, b[1], mma_shallow({a[0], a[1]}, b[0], c));
}

Accumulator mma_shallow(const std::array<Value, 2>& a, const Value& b, const Accumulator& c) {
  Kernel& k = b.kernel();
  if (k.isa() == Isa::kHopper) {
    const Values d = k.intrinsic("llvm.nvvm.mma.m16n8k4.row.col.f64", std::vector(4, Type::kF64),
                                 {a[0], a[1], b, c[0], c[1], c[2], c[3]});
    return {d[0], d[1], d[2], d[3]};
  }
  Accumulator d;
  for (int top = 0; top < 4; top += 2) {
    const Values pair = k.intrinsic("llvm.nvvm.mma.m8n8k4.row.col.f64", {Type::kF64, Type::kF64},
                                    {a[top / 2], b, c[top], c[top + 1]});
    std::copy(pair.begin(), pair.end(), d.begin() + top);
  }
  return d;
}

std::array<Value, 4> load_blocks(const Pointer& row, bool transpose) {
  const std::string name = "llvm.nvvm.ldmatrix.sync.aligned.m8n8.x4";
  const Values words = row.kernel().intrinsic(name + (transpose ? ".trans.b16" : ".b16"),
                                              std::vector(4, Type::kI32), {row.address()});
  std::array<Value, 4> blocks;
  for (int i = 0; i < 4; ++i) blocks[i] = words[i].bits_as(Type::kF16x2);
  return blocks;
}

// The tensor cores drop the last 13 bits, so adding half of their weight rounds the low part.
Split split_into_tf32(const Value& x) {
  const Value high = rounded_off(x, 13);
  return {high, ((x - high).bits_as(Type::kI32) + 0x1000).bits_as(Type::kF32)};
}

std::array<Value, 3> split_into_thirds(const Value& first, const Value& second) {
  const auto thirds = [](const Value& x) {
    const Value high = rounded_off(x, 16);
    const Value rest = x - high;
    return std::array{high, rest, rest - (rest.bits_as(Type::kI32) & ~0xffff).bits_as(Type::kF32)};
  };
  const std::array both = {thirds(first), thirds(second)};
  std::array<Value, 3> pairs;
  for (size_t i = 0; i < pairs.size(); ++i) {
    pairs[i] =
        first.kernel().intrinsic("llvm.nvvm.prmt", {Type::kI32},
                                 {both[0][i].bits_as(Type::kI32), both[1][i].bits_as(Type::kI32), 0x7632})[0];
  }
  return pairs;
}

Split split_pair(const Value& first, const Value& second) {
  const Value high = pack_halves(first, second);
  return {high, pack_halves(first - high.half(0), second - high.half(1))};
}

}  // namespace qrjit::codegen
