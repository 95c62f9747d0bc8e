#include "codegen/core/generate.h"

#include <llvm/Config/llvm-config.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/InstCombine/InstCombine.h>
#include <llvm/Transforms/Scalar/ADCE.h>
#include <llvm/Transforms/Scalar/EarlyCSE.h>
#include <llvm/Transforms/Scalar/SimplifyCFG.h>
#include <llvm/Transforms/Utils/Mem2Reg.h>

#include <array>
#include <mutex>

#include "codegen/core/error.h"
#include "codegen/core/kernel.h"
#include "codegen/core/trace.h"

namespace qrjit::codegen {
namespace {

void set_up_llvm() {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    // These options belong to our private copy of LLVM.
    const std::array options = {
        "qrjit",
        // Shared addresses take one register, not two.
        "-nvptx-short-ptr",
        // Moving code across blocks is left to ptxas, which knows the register budget.
        "-disable-machine-licm", "-disable-machine-sink", "-disable-lsr",
        // CodeGenPrepare starts a function again after every change, unless it takes it to be huge.
        "-cgpp-huge-func=0",
        // Strength reduction would spend a fifth of the back end's time to prove that the sums it reuses are
        // not poison. A trace has no nsw, nuw or inbounds, so any that a sum has by then were proved.
        "-enable-poison-reuse-guard=0"};
    llvm::cl::ParseCommandLineOptions(options.size(), options.data());
  });
}

std::unique_ptr<llvm::TargetMachine> make_machine(Isa isa) {
  const llvm::Triple triple("nvptx64-nvidia-cuda");
  set_up_llvm();
  std::string problem;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(triple, problem);
  if (target == nullptr) throw InternalError(problem);
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  // PTX 8.1 has everything we emit, and CUDA 12.1 reads it.
  return std::unique_ptr<llvm::TargetMachine>(
      target->createTargetMachine(triple, ptx_target(isa), "+ptx81", options, std::nullopt));
}

// A trace is already inlined and unrolled, so a few scalar passes are all that it needs.
void optimise(llvm::Function& function, llvm::TargetMachine& machine) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager call_graphs;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerFunctionAnalyses(functions);
  builder.crossRegisterProxies(loops, functions, call_graphs, modules);

  llvm::FunctionPassManager passes;
  passes.addPass(llvm::PromotePass());
  passes.addPass(llvm::EarlyCSEPass());
  passes.addPass(llvm::InstCombinePass());
  passes.addPass(llvm::ADCEPass());
  passes.addPass(llvm::SimplifyCFGPass());
  passes.run(function, functions);
}

}  // namespace

std::string generate(const KernelSource& source, Stage stage) {
  const std::unique_ptr<llvm::TargetMachine> machine = make_machine(source.isa);
  Kernel kernel(source);
  llvm::Module& module = kernel.trace().module;
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());
  source.body(kernel);
  kernel.finish();

  llvm::SmallString<0> text;
  llvm::raw_svector_ostream stream(text);
  if (llvm::verifyModule(module, &stream)) {
    throw InternalError(source.name + " is not valid LLVM IR: " + text.str().str());
  }
  optimise(*kernel.trace().function, *machine);

  if (stage == Stage::kLlvm) {
    module.print(stream, nullptr);
  } else {
    llvm::legacy::PassManager emitter;
    if (machine->addPassesToEmitFile(emitter, stream, nullptr, llvm::CodeGenFileType::AssemblyFile)) {
      throw InternalError("LLVM cannot emit PTX");
    }
    emitter.run(module);
  }
  return text.str().str();
}

std::string llvm_version() { return LLVM_VERSION_STRING; }

}  // namespace qrjit::codegen
