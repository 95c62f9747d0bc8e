#include "codegen/primitives/memory.h"

#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/IntrinsicsNVPTX.h>

#include "codegen/core/arithmetic.h"
#include "codegen/core/error.h"
#include "codegen/core/kernel.h"

namespace qrjit::codegen {
namespace {

bool is_pinned_plus_constant(const llvm::Value* address) {
  if (const auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(address))
    return call->getIntrinsicID() == llvm::Intrinsic::nvvm_shfl_sync_idx_i32;
  if (const auto* cast = llvm::dyn_cast<llvm::CastInst>(address))
    return is_pinned_plus_constant(cast->getOperand(0));
  const auto* step = llvm::dyn_cast<llvm::GetElementPtrInst>(address);
  return step != nullptr && step->hasAllConstantIndices() &&
         is_pinned_plus_constant(step->getPointerOperand());
}

// Up to 16 bytes an instruction. Its text may use the condition as $0.
void store_words(const std::string& instruction, const Value& condition, const Pointer& to,
                 const Values& values) {
  const size_t per_access = 16 / size_bytes(values[0].type());
  for (size_t first = 0; first < values.size(); first += per_access) {
    const size_t count = std::min(per_access, values.size() - first);
    Values arguments = {to.kernel().constant(Type::kBool, condition),
                        (to.as(values[0].type()) + static_cast<int>(first)).address()};
    std::string list;
    for (size_t i = 0; i < count; ++i) {
      list += (i == 0 ? "$" : ", $") + std::to_string(arguments.size());
      arguments.push_back(values[first + i].bits_as(integer_like(values[0].type())));
    }
    const std::string bits = ".b" + std::to_string(8 * size_bytes(values[0].type()));
    to.kernel().assembly(
        instruction + (count == 1 ? bits + " [$1], " + list + ";"
                                  : ".v" + std::to_string(count) + bits + " [$1], {" + list + "};"),
        {}, arguments);
  }
}

std::string space_of(const Pointer& pointer) { return traits(pointer.address().type()).name; }

void combine_atomically(const std::string& operation, const Value& condition, const Pointer& word,
                        const Value& value) {
  Kernel& k = word.kernel();
  k.assembly("@$0 red.relaxed.gpu." + space_of(word) + "." + operation + ".s32 [$1], $2;", {},
             {k.constant(Type::kBool, condition), word.address(), value});
}

}  // namespace

Pointer allocate_shared(Kernel& k, Type element, int count) {
  return SharedArray{k.allocate_shared(count * size_bytes(element)), element}.in(k);
}

Pointer pointer_parameter(Kernel& k, const std::string& name, Type element) {
  return {k.parameter(name, Type::kGlobalAddress), element};
}

Pointer SharedArray::in(Kernel& k) const {
  if (offset_bytes > k.smem_bytes()) throw InternalError("a shared array lies outside the kernel's memory");
  return (Pointer(k.shared_base(), Type::kI32) + offset_bytes / 4).as(element);
}

SharedArray SharedLayout::add(Type element, int count) {
  const SharedArray array{bytes_, element};
  bytes_ += (count * size_bytes(element) + 15) / 16 * 16;
  return array;
}

Value cache_policy(Kernel& k, const Value& keep) {
  const auto policy = [&](const std::string& priority) {
    return k.assembly("createpolicy.fractional.L2::" + priority + ".b64 $0;", {Type::kI64}, {})[0];
  };
  return where(keep, policy("evict_normal"), policy("evict_first"));
}

void copy_async(const Pointer& to, const Pointer& from, const CopyOptions& options) {
  Kernel& k = to.kernel();
  if (options.policy && !is_pinned_plus_constant(to.address().node()))
    throw InternalError("a copy with a cache policy must go to a pinned() address plus a constant");
  Values arguments = {to.address(), from.address(), k.constant(Type::kBool, options.enabled)};
  // Only copies of 16 bytes can bypass the L1 cache.
  std::string text = options.bytes == 16 ? "cp.async.cg.shared.global" : "cp.async.ca.shared.global";
  if (options.policy) text += ".L2::cache_hint";
  text += " [$0], [$1], " + std::to_string(options.bytes);
  const auto append = [&](const Value& operand) {
    text += ", $" + std::to_string(arguments.size());
    arguments.push_back(operand);
  };
  if (options.has_source) append(!k.constant(Type::kBool, *options.has_source));
  if (options.policy) append(*options.policy);
  k.assembly("@$2 " + text + ";", {}, arguments);
}

void store_if(const Value& condition, const Pointer& to, const Values& values) {
  store_words("@$0 st." + space_of(to), condition, to, values);
}

Values load_if(const Value& condition, const Pointer& from, int count) {
  std::string text;
  std::string list;
  const std::string bits = ".b" + std::to_string(8 * size_bytes(from.element()));
  for (int i = 0; i < count; ++i) {
    text += "mov" + bits + " $" + std::to_string(i) + ", 0; ";
    list += (i == 0 ? "$" : ", $") + std::to_string(i);
  }
  text += "@$" + std::to_string(count) + " ld." + space_of(from) +
          (count == 1 ? bits + " " + list : ".v" + std::to_string(count) + bits + " {" + list + "}") +
          ", [$" + std::to_string(count + 1) + "];";
  Kernel& k = from.kernel();
  return k.assembly(text, std::vector(count, from.element()),
                    {k.constant(Type::kBool, condition), from.address()});
}

void lower_to(const Value& condition, const Pointer& word, const Value& value) {
  combine_atomically("min", condition, word, value);
}

void raise_to(const Value& condition, const Pointer& word, const Value& value) {
  combine_atomically("max", condition, word, value);
}

void store_streaming(const Pointer& to, const Values& values, const Value& condition) {
  store_words("@$0 st.global.cs", condition, to, values);
}

void prefetch(const Value& condition, const Pointer& address) {
  Kernel& k = address.kernel();
  k.assembly("@$0 prefetch.global.L2 [$1];", {}, {k.constant(Type::kBool, condition), address.address()});
}

void commit_copies(Kernel& k) { k.intrinsic("llvm.nvvm.cp.async.commit.group", {}, {}); }

void wait_for_copies(Kernel& k, int groups_in_flight) {
  k.intrinsic("llvm.nvvm.cp.async.wait.group", {}, {groups_in_flight});
}

Value fetch_add(const Pointer& counter, const Value& amount) {
  return counter.kernel().assembly("atom.relaxed.gpu.global.add.u32 $0, [$1], $2;", {Type::kI32},
                                   {counter.address(), amount})[0];
}

void add_release(const Pointer& counter, const Value& amount) {
  counter.kernel().assembly("red.release.gpu.global.add.u32 [$0], $1;", {}, {counter.address(), amount});
}

Value load_acquire(const Pointer& counter) {
  return counter.kernel().assembly("ld.acquire.gpu.global.u32 $0, [$1];", {Type::kI32},
                                   {counter.address()})[0];
}

void store_tagged(const Pointer& word, const Tagged& tagged) {
  const Value low = tagged.value.to(Type::kI64) & int64_t{0xffffffff};
  word.kernel().assembly("st.relaxed.gpu.global.u64 [$0], $1;", {},
                         {word.address(), (tagged.tag.to(Type::kI64) << 32) | low});
}

Tagged load_tagged(const Pointer& word) {
  const Value both =
      word.kernel().assembly("ld.relaxed.gpu.global.u64 $0, [$1];", {Type::kI64}, {word.address()})[0];
  return {both.to(Type::kI32), (both >> 32).to(Type::kI32)};
}

}  // namespace qrjit::codegen
