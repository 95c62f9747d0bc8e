#include "codegen/core/kernel.h"

#include <llvm/IR/InlineAsm.h>

#include "codegen/core/error.h"
#include "codegen/core/trace.h"

namespace qrjit::codegen {
namespace {

constexpr const char* kSharedMemoryName = "qrjit_smem";

llvm::Type* result_type(Trace& trace, const std::vector<Type>& results) {
  if (results.empty()) return trace.builder.getVoidTy();
  if (results.size() == 1) return trace.lower(results[0]);
  std::vector<llvm::Type*> fields;
  fields.reserve(results.size());
  for (const Type type : results) fields.push_back(trace.lower(type));
  return llvm::StructType::get(trace.context, fields);
}

std::vector<llvm::Value*> lower_all(Trace& trace, const Values& values) {
  std::vector<llvm::Value*> nodes;
  nodes.reserve(values.size());
  for (const Value& value : values) nodes.push_back(trace.lower(value));
  return nodes;
}

Values unpack(Kernel& kernel, llvm::Value* call, const std::vector<Type>& results) {
  if (results.size() == 1) return {Value(&kernel, call, results[0])};
  Values values;
  for (unsigned i = 0; i < results.size(); ++i) {
    values.emplace_back(&kernel, kernel.trace().builder.CreateExtractValue(call, i), results[i]);
  }
  return values;
}

llvm::BasicBlock* new_block(Trace& trace) { return llvm::BasicBlock::Create(trace.context); }

void enter(Trace& trace, llvm::BasicBlock* block) {
  block->insertInto(trace.function);
  trace.builder.SetInsertPoint(block);
}

}  // namespace

Kernel::Kernel(const KernelSource& source) : source_(source), trace_(std::make_unique<Trace>()) {
  trace_->function = llvm::Function::Create(llvm::FunctionType::get(trace_->builder.getVoidTy(), false),
                                            llvm::Function::ExternalLinkage, "", trace_->module);
  enter(*trace_, new_block(*trace_));
}

Kernel::~Kernel() = default;

Value Kernel::parameter(const std::string& name, Type type) {
  llvm::Type* passed = trace_->lower(type == Type::kGlobalAddress ? type : Type::kI64);
  llvm::BasicBlock& entry = trace_->function->getEntryBlock();
  auto* placeholder = new llvm::FreezeInst(llvm::PoisonValue::get(passed), name, entry.begin());
  trace_->parameter_placeholders.push_back(placeholder);
  if (type == Type::kGlobalAddress) return {this, placeholder, type};
  return Value(this, placeholder, Type::kI64).to(type);
}

Value Kernel::constant(Type type, const Value& literal) { return {this, trace_->lower(literal, type), type}; }

Value Kernel::shared_base() {
  llvm::GlobalVariable* memory = trace_->module.getNamedGlobal(kSharedMemoryName);
  if (memory == nullptr) {
    memory = new llvm::GlobalVariable(trace_->module, llvm::ArrayType::get(trace_->builder.getInt8Ty(), 0),
                                      false, llvm::GlobalValue::ExternalLinkage, nullptr, kSharedMemoryName,
                                      nullptr, llvm::GlobalValue::NotThreadLocal, 3);
    memory->setAlignment(llvm::Align(128));
  }
  return {this, memory, Type::kSharedAddress};
}

int Kernel::allocate_shared(int bytes) {
  constexpr int kAlignment = 128;
  const int offset = smem_bytes_used_;
  smem_bytes_used_ += (bytes + kAlignment - 1) / kAlignment * kAlignment;
  if (offset + bytes > smem_bytes()) {
    throw Infeasible(source_.name + " needs more than its " + std::to_string(smem_bytes()) +
                     " bytes of shared memory");
  }
  return offset;
}

Value Kernel::thread() {
  const Value id = intrinsic("llvm.nvvm.read.ptx.sreg.tid.x", {Type::kI32}, {})[0];
  llvm::cast<llvm::CallInst>(id.node())->addRangeRetAttr({llvm::APInt(32, 0), llvm::APInt(32, threads())});
  return id;
}
Value Kernel::block() { return intrinsic("llvm.nvvm.read.ptx.sreg.ctaid.x", {Type::kI32}, {})[0]; }
Value Kernel::blocks() { return intrinsic("llvm.nvvm.read.ptx.sreg.nctaid.x", {Type::kI32}, {})[0]; }

void Kernel::if_then(const Value& condition, const Body& then) {
  if_else(condition, then, [] {});
}

void Kernel::if_else(const Value& condition, const Body& then, const Body& otherwise) {
  if (condition.is_literal()) return std::get<int64_t>(condition.literal()) != 0 ? then() : otherwise();
  llvm::BasicBlock* taken = new_block(*trace_);
  llvm::BasicBlock* not_taken = new_block(*trace_);
  llvm::BasicBlock* after = new_block(*trace_);
  trace_->builder.CreateCondBr(trace_->lower(condition, Type::kBool), taken, not_taken);
  enter(*trace_, taken);
  then();
  trace_->builder.CreateBr(after);
  enter(*trace_, not_taken);
  otherwise();
  trace_->builder.CreateBr(after);
  enter(*trace_, after);
}

void Kernel::loop(const Value& begin, const Value& end, const Value& step,
                  const std::function<void(const Value&)>& body) {
  const Variable index(constant(end.type() == Type::kI64 ? Type::kI64 : begin.type(), begin));
  while_do([&] { return *index < end; },
           [&] {
             body(*index);
             index.set(*index + step);
           });
}

void Kernel::while_do(const std::function<Value()>& condition, const Body& body) {
  if_then(condition(), [&] {
    repeat([&] {
      body();
      return condition();
    });
  });
}

void Kernel::repeat(const std::function<Value()>& body) {
  llvm::BasicBlock* top = new_block(*trace_);
  llvm::BasicBlock* after = new_block(*trace_);
  trace_->builder.CreateBr(top);
  enter(*trace_, top);
  llvm::Value* again = trace_->lower(body(), Type::kBool);
  llvm::LLVMContext& context = trace_->context;
  // Also reaches ptxas, as `.pragma "nounroll"`. Unrolling is the template's decision.
  llvm::MDNode* rolled = llvm::MDNode::getDistinct(
      context,
      {nullptr, llvm::MDNode::get(context, llvm::MDString::get(context, "llvm.loop.unroll.disable"))});
  rolled->replaceOperandWith(0, rolled);
  trace_->builder.CreateCondBr(again, top, after)->setMetadata(llvm::LLVMContext::MD_loop, rolled);
  enter(*trace_, after);
}

Values Kernel::intrinsic(const std::string& name, const std::vector<Type>& results, const Values& arguments) {
  const llvm::Intrinsic::ID id = llvm::Intrinsic::lookupIntrinsicID(name);
  if (id == llvm::Intrinsic::not_intrinsic) throw InternalError("LLVM has no intrinsic " + name);
  llvm::Type* type = result_type(*trace_, results);
  return unpack(*this, trace_->builder.CreateIntrinsic(type, id, lower_all(*trace_, arguments)), results);
}

Values Kernel::assembly(const std::string& text, const std::vector<Type>& results, const Values& arguments,
                        size_t in_place) {
  std::string constraints;
  for (const Type type : results) constraints += {'=', traits(type).register_class, ','};
  std::vector<llvm::Type*> types;
  for (const Value& argument : arguments) {
    constraints += (types.size() < in_place ? std::to_string(types.size())
                                            : std::string(1, traits(argument.type()).register_class)) +
                   ',';
    types.push_back(trace_->lower(argument.type()));
  }
  auto* signature = llvm::FunctionType::get(result_type(*trace_, results), types, false);
  llvm::CallInst* call = trace_->builder.CreateCall(
      llvm::InlineAsm::get(signature, text, constraints + "~{memory}", true), lower_all(*trace_, arguments));
  call->setConvergent();
  return unpack(*this, call, results);
}

void Kernel::finish() {
  trace_->builder.CreateRetVoid();
  std::vector<llvm::Type*> types;
  for (llvm::Instruction* placeholder : trace_->parameter_placeholders)
    types.push_back(placeholder->getType());
  llvm::Function* entry =
      llvm::Function::Create(llvm::FunctionType::get(trace_->builder.getVoidTy(), types, false),
                             llvm::Function::ExternalLinkage, source_.name, trace_->module);
  entry->splice(entry->begin(), trace_->function);
  for (llvm::Argument& argument : entry->args()) {
    llvm::Instruction* placeholder = trace_->parameter_placeholders[argument.getArgNo()];
    argument.takeName(placeholder);
    placeholder->replaceAllUsesWith(&argument);
    placeholder->eraseFromParent();
  }
  trace_->function->eraseFromParent();
  trace_->function = entry;

  entry->setCallingConv(llvm::CallingConv::PTX_Kernel);
  entry->setConvergent();
  entry->setDoesNotThrow();
  entry->addFnAttr("nvvm.maxntid", std::to_string(source_.threads));
  entry->addFnAttr("nvvm.minctasm", std::to_string(source_.blocks_per_sm));
  if (source_.cluster_size > 1) entry->addFnAttr("nvvm.cluster_dim", std::to_string(source_.cluster_size));
}

}  // namespace qrjit::codegen
