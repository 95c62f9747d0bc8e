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

// One statement, so that no operand is made between the products: ptxas would serialise them.
void WgmmaSum::add(const std::vector<WgmmaTerm>& terms) {
  if (terms.at(0).a[0].kernel().isa() != Isa::kHopper) throw InternalError("wgmma needs sm_90a");
  const size_t results = columns_ / 2;
  std::string text = "wgmma.fence.sync.aligned;";
  Values arguments = sums_;
  for (const WgmmaTerm& term : terms) {
    const size_t first = results + arguments.size();
    text += "\n\twgmma.mma_async.sync.aligned.m64n" + std::to_string(columns_) + "k16.f32.f16.f16 " +
            operand_list(0, results) + ", " + operand_list(first, 4) + ", $" + std::to_string(first + 4) +
            (arguments.empty() ? ", 0" : ", 1") + ", 1, 1, " + (term.b.by_rows ? "1;" : "0;");
    for (const Value& block : term.a) arguments.push_back(block.bits_as(Type::kI32));
    arguments.push_back(descriptor(term.b));
  }
  emit(text, arguments);
}

Values WgmmaSum::finish(const std::function<void()>& meanwhile) {
  emit("wgmma.commit_group.sync.aligned;", sums_);
  if (meanwhile) meanwhile();
  emit("wgmma.wait_group.sync.aligned 0;", sums_);
  return sums_;
}

// The sums pass through each statement in place, since registers in flight must not be copied.
void WgmmaSum::emit(const std::string& text, const Values& arguments) {
  sums_ =
      arguments.at(0).kernel().assembly(text, std::vector(columns_ / 2, Type::kF32), arguments, sums_.size());
}

}  // namespace qrjit::codegen
