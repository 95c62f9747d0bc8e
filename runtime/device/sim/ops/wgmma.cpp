// A warpgroup's matrix product. Its four warps meet at the instruction, and the last to arrive does the work.
#include <charconv>

#include "runtime/device/sim/access.h"
#include "runtime/device/sim/ops/fragments.h"

namespace qrjit::sim {
namespace {

constexpr int kRows = kWarpgroupWarps * kTileRows;
constexpr int kMaxColumns = 256;
constexpr uint32_t kChunkBytes = 16;
constexpr int kChunkHalves = 8;

// The low bits of the mode are N.
enum Mode : uint32_t {
  kColumnsMask = 0x1FF,
  kRegistersA = 1 << 9,
  kNegates = 1 << 10,
  kTransposesA = 1 << 11,
  kTransposesB = 1 << 12,
};

// Where an operand's 16-byte chunks are (PTX ISA, "Matrix Descriptor Format" and "Canonical Layouts"). An
// atom is eight rows of `width_` chunks. Its rows run along k if the operand is K-major, and otherwise along
// m or n.
class Descriptor {
 public:
  explicit Descriptor(uint64_t bits)
      : start_(field(bits)),
        leading_(field(bits >> 16)),
        stride_(field(bits >> 32)),
        width_(bits >> 62 == 0 ? 1 : 16 >> (bits >> 62)) {}

  uint32_t k_major_chunk(uint32_t mn, uint32_t k_chunk) const {
    return in_atom(mn / 8 * stride_ + k_chunk * (width_ == 1 ? leading_ : kChunkBytes), mn % 8);
  }

  uint32_t mn_major_chunk(uint32_t mn_chunk, uint32_t k) const {
    if (width_ == 1) return in_atom(mn_chunk * stride_ + k / 8 * leading_, k % 8);
    return in_atom(mn_chunk / width_ * leading_ + mn_chunk % width_ * kChunkBytes + k / 8 * stride_, k % 8);
  }

 private:
  static uint32_t field(uint64_t bits) { return (bits & 0x3FFF) * kChunkBytes; }

  // The swizzle acts on the finished address: bits 7 and up flip bits 4 and up.
  uint32_t in_atom(uint32_t offset, uint32_t row) const {
    const uint32_t address = start_ + offset + row * width_ * kChunkBytes;
    return address ^ (address >> 7) % width_ * kChunkBytes;
  }

  uint32_t start_;
  uint32_t leading_;
  uint32_t stride_;
  uint32_t width_;
};

// The 16 values of k for each of `count` rows of A or columns of B, one after another.
template <auto kToFloat>
void read_operand(Warp& warp, Operand operand, bool transposed, int count, float* values) {
  const uint64_t bits = read_uniform(warp, operand);
  if ((bits >> 49) % 8 != 0) {
    fault(warp, warp.active, FaultKind::kMisuse, "the simulator does not model a descriptor's base offset");
  }
  const Descriptor descriptor(bits);
  for (int chunk = 0; chunk < count * kHalfDepth / kChunkHalves; ++chunk) {
    const int mn = transposed ? chunk / kHalfDepth * kChunkHalves : chunk / 2;
    const int k = transposed ? chunk % kHalfDepth : chunk % 2 * kChunkHalves;
    const uint32_t address = transposed ? descriptor.mn_major_chunk(mn / kChunkHalves, k)
                                        : descriptor.k_major_chunk(mn, k / kChunkHalves);
    const SharedRef ref = locate_shared(warp, {kAllLanes, address, kChunkBytes});
    if (warp.checks) check_async_read(warp, kAllLanes, ref, kChunkBytes, next_wgmma_group(warp));
    const auto* halves = reinterpret_cast<const uint16_t*>(host_pointer(ref));
    std::array<float, kChunkHalves> converted;
#pragma omp simd
    for (int i = 0; i < kChunkHalves; ++i) converted[i] = kToFloat(halves[i]);
    for (int i = 0; i < kChunkHalves; ++i)
      values[mn * kHalfDepth + k + (transposed ? i * kHalfDepth : i)] = converted[i];
  }
}

// The operands are D's registers, A's registers or descriptor, B's descriptor, and whether to add to D.
template <auto kToFloat, auto kMultiplyAdd>
void multiply(Warp& last, std::span<Warp> group, const Instruction& in) {
  const auto columns = static_cast<int>(in.mode & kColumnsMask);
  const Operand* a_operands = in.op + columns / 2;
  const Operand* b_operand = in.op + in.operand_count - 2;
  const bool a_in_registers = (in.mode & kRegistersA) != 0;
  float shared_a[kRows][kHalfDepth];
  float b[kMaxColumns * kHalfDepth];
  if (!a_in_registers)
    read_operand<kToFloat>(last, *a_operands, (in.mode & kTransposesA) != 0, kRows, &shared_a[0][0]);
  read_operand<kToFloat>(last, *b_operand, (in.mode & kTransposesB) != 0, columns, b);
  if ((in.mode & kNegates) != 0) std::transform(b, b + columns * kHalfDepth, b, std::negate<>());

  for (const Warp& warp : group) {
    std::array<TileColumn, kHalfDepth> a;
    if (a_in_registers) {
      a = read_half_a<kToFloat>(warp, a_operands);
    } else {
      for (int row = 0; row < kTileRows; ++row) {
        for (int k = 0; k < kHalfDepth; ++k)
          a[k][row] = shared_a[warp.index % kWarpgroupWarps * kTileRows + row][k];
      }
    }
    std::array<TileColumn, kMaxColumns> storage;
    const std::span<TileColumn> c(storage.data(), columns);
    if (read_predicate(warp, b_operand[1]) != 0) {
      read_accumulators(warp, in.op, c);
    } else {
      std::ranges::fill(c, TileColumn{});
    }
    kMultiplyAdd(a, b, c);
    write_accumulators(warp, in.op, c);
  }
}

template <auto kToFloat, auto kMultiplyAdd>
void run_product(Warp& warp, const Instruction& in) {
  require_whole_warp(warp);
  if (!warp.wgmma_fenced) fault(warp, warp.active, FaultKind::kMisuse, "no wgmma.fence comes before this");
  const size_t first = warp.index - warp.index % kWarpgroupWarps;
  if (first + kWarpgroupWarps > warp.block->warps.size()) {
    fault(warp, warp.active, FaultKind::kMisuse, "the warp is not part of a whole warpgroup");
  }
  if (warp.checks) occupy_wgmma_registers(warp, in, (in.mode & kColumnsMask) / 2);
  uint8_t& arrived = warp.block->warps_at_wgmma[first / kWarpgroupWarps];
  if (++arrived < kWarpgroupWarps) {
    warp.state = Warp::State::kAtBarrier;
    warp.yielded = true;
    return;
  }
  arrived = 0;
  const std::span<Warp> group(&warp.block->warps[first], kWarpgroupWarps);
  for (Warp& member : group) {
    if (member.current != &in)
      fault(warp, warp.active, FaultKind::kMisuse, "its warpgroup is at another wgmma");
    member.state = Warp::State::kReady;
  }
  vectorised<multiply<kToFloat, kMultiplyAdd>>()(warp, group, in);
}

void run_fence(Warp& warp, const Instruction& /*in*/) { warp.wgmma_fenced = true; }
void run_commit(Warp& warp, const Instruction& /*in*/) { ++warp.wgmma_groups; }

void run_wait(Warp& warp, const Instruction& in) {
  if (!warp.checks || warp.wgmma_groups <= in.mode) return;
  warp.knowledge.complete(next_wgmma_group(warp).queue, warp.wgmma_groups - in.mode);
}

Handler decode_product(Decoder& d) {
  const std::string_view shape = d.take_prefixed("m64n");
  uint32_t columns = 0;
  if (shape.ends_with("k16")) std::from_chars(shape.begin() + 4, shape.end(), columns);
  if (columns == 0 || columns % 8 != 0 || columns > kMaxColumns) return nullptr;
  const bool is_bf16 = d.take("bf16");
  if (d.take_type() != kF32 || !d.take(is_bf16 ? "bf16" : "f16") || !(is_bf16 || d.take("f16")))
    return nullptr;
  d.accumulators(kF32, columns / 2);
  const bool a_in_registers = d.peek_argument().terms.size() > 1;
  a_in_registers ? d.sources(kB32, 4) : d.source(kB64);
  d.source(kB64);
  d.source(kPred);
  uint32_t mode = columns | (a_in_registers ? kRegistersA : 0U);
  const uint32_t scale_a = d.immediate();
  if (d.immediate() != scale_a) mode |= kNegates;
  if (!a_in_registers && d.immediate() != 0) mode |= kTransposesA;
  if (d.immediate() != 0) mode |= kTransposesB;
  d.instruction().mode = mode;
  d.instruction().wgmma_role = WgmmaRole::kProduct;
  return is_bf16 ? run_product<bf16_to_float, multiply_add_bf16>
                 : run_product<half_to_float, multiply_add_halves>;
}

}  // namespace

bool decode_wgmma(Decoder& d) {
  if (d.name() != "wgmma") return false;
  Instruction& in = d.instruction();
  d.take_convergence();
  if (d.take("mma_async")) {
    in.run = decode_product(d);
  } else if (d.take("wait_group")) {
    in.mode = d.immediate();
    in.run = run_wait;
  } else {
    in.run = d.require_one_of({"fence", "commit_group"}) == 0 ? run_fence : run_commit;
  }
  return true;
}

}  // namespace qrjit::sim
