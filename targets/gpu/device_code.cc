// The emitters write short vectors, as they do for a CPU. A GPU thread has scalar registers, so the
// passes here take the vectors apart, except in loads and stores. Little else is needed: the
// emitters hoist their code and narrow their indices, and ptxas optimizes again. LLVM's whole -O2
// pipeline makes the machine code no shorter.
#include "targets/gpu/device_code.h"

#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Scalar.h>
#include <llvm/Transforms/Scalar/Scalarizer.h>

#include "targets/codegen/arithmetic/ptx.h"
#include "targets/codegen/llvm_passes.h"
#include "targets/gpu/kernels/nvptx.h"

namespace hlocc {
namespace {

// Times ten. 7.0 is the first with all the matrix instructions and asynchronous copies.
int OldestIsa(int sm) {
  constexpr std::pair<int, int> kNewer[] = {{86, 71},  {87, 74},  {89, 78},  {90, 78},
                                            {100, 86}, {103, 88}, {110, 90}, {120, 87}};
  for (auto [architecture, isa] : kNewer) {
    if (architecture == sm) return isa;
  }
  return 70;
}

bool HasLongParameterList(const llvm::Function& function) {
  constexpr size_t kMaxParametersBefore81 = 4096 / 8;
  return function.arg_size() > kMaxParametersBefore81;
}

// A call costs a GPU its parameters' trip through memory, and hides them from the scheduler. Only a
// long function, such as one of libdevice's for doubles, is worth that.
void MarkForInlining(llvm::Module& ir) {
  constexpr unsigned kMaxInlinedInstructions = 400;
  for (llvm::Function& function : ir) {
    if (function.isDeclaration() || !function.hasLocalLinkage()) continue;
    const bool is_short = function.getInstructionCount() <= kMaxInlinedInstructions;
    if (!is_short && !function.hasOneUse()) continue;
    function.removeFnAttr(llvm::Attribute::NoInline);
    function.addFnAttr(llvm::Attribute::AlwaysInline);
  }
}

}  // namespace

LlvmTarget DeviceTarget(int sm, const llvm::Module* ir) {
  int isa = OldestIsa(sm);
  if (ir != nullptr && llvm::any_of(*ir, HasLongParameterList)) isa = std::max(isa, 81);
  if (ir != nullptr) isa = std::max(isa, lanes::ptx::NeededIsa(*ir));
  return {llvm::Triple("nvptx64-nvidia-cuda"),
          ArchitectureName(sm, ir != nullptr && IsSpecific(*ir)), Format("+ptx{}", isa)};
}

void OptimizeKernels(llvm::Module& ir, llvm::TargetMachine& machine, FpMode fp) {
  MarkForInlining(ir);
  InlineAndPrune(ir);
  for (llvm::Function& function : ir) {
    if (fp == FpMode::kFast && !function.isDeclaration())
      function.addFnAttr("denormal-fp-math-f32", "preserve-sign,preserve-sign");
  }
  PromoteStackArrays(ir);
  llvm::legacy::PassManager passes;
  passes.add(new llvm::TargetLibraryInfoWrapperPass(ir.getTargetTriple()));
  passes.add(llvm::createTargetTransformInfoWrapperPass(machine.getTargetIRAnalysis()));
  passes.add(llvm::createScalarizerPass());
  passes.add(llvm::createEarlyCSEPass());
  passes.add(llvm::createCFGSimplificationPass());
  passes.add(llvm::createDeadCodeEliminationPass());
  passes.run(ir);
  llvm::for_each(ir, ConvertFieldsInPlace);
  llvm::for_each(ir, KeepSignsOfNans);
}

}  // namespace hlocc
