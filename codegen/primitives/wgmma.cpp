#include "codegen/primitives/wgmma.h"

#include "codegen/core/error.h"
#include "codegen/core/kernel.h"

namespace qrjit::codegen {
namespace {

// Shared addresses are below 2^18, so the start fits its field.
Value descriptor(const WgmmaOperand& b) {
  const Value low = (b.start.address().bits_as(Type::kI32) >> 4 & 0x3fff) +
                    (b.offset_bytes / 16 + (b.bytes_down / 16 << 16));
  return low.to(Type::kI64) | (int64_t{b.bytes_across} / 16 << 32);
}

std::string operand_list(size_t first, size_t count) {
  std::string list;
  for (size_t i = first; i < first + count; ++i) list += (i == first ? "{$" : ", $") + std::to_string(i);
  return list + "}";
}

}  // namespace

// One statement, so that nothing comes between the products: ptxas would serialise them.
Values wgmma_sum(const std::vector<WgmmaTerm>& terms, WgmmaType type, int columns,
                 const std::function<void()>& meanwhile) {
  Kernel& k = terms.at(0).a[0].kernel();
  if (k.isa() != Isa::kHopper) throw InternalError("wgmma needs sm_90a");
  const std::vector results(columns / 2, Type::kF32);
  std::string text = "wgmma.fence.sync.aligned;\n";
  Values arguments;
  for (const WgmmaTerm& term : terms) {
    const size_t first = results.size() + arguments.size();
    text += "\twgmma.mma_async.sync.aligned.m64n" + std::to_string(columns) +
            (type == WgmmaType::kF16 ? "k16.f32.f16.f16 " : "k16.f32.bf16.bf16 ") +
            operand_list(0, results.size()) + ", " + operand_list(first, 4) + ", $" +
            std::to_string(first + 4) + (arguments.empty() ? ", 0" : ", 1") + ", 1, 1, " +
            (term.b.by_rows ? "1;\n" : "0;\n");
    for (const Value& block : term.a) arguments.push_back(block.bits_as(Type::kI32));
    arguments.push_back(descriptor(term.b));
  }
  const Values in_flight = k.assembly(text + "\twgmma.commit_group.sync.aligned;", results, arguments);
  if (meanwhile) meanwhile();
  // Registers in flight must not be copied.
  return k.assembly("wgmma.wait_group.sync.aligned 0;", results, in_flight, /*in_place=*/results.size());
}

}  // namespace qrjit::codegen
