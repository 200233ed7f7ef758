// Nearly all of a compilation's time is spent here, so only passes that pay for themselves run. The
// emitters' IR is already vectorized, unrolled and in SSA form, and needs no more than tidying.
//
// The passes run under the pass manager that code generation uses. The newer one registers every
// pass and analysis that LLVM has, which costs more than a small module takes to optimize.
#include "targets/codegen/llvm_passes.h"

#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/CodeGen/TargetSubtargetInfo.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/InitializePasses.h>
#include <llvm/PassInfo.h>
#include <llvm/PassRegistry.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/IPO/AlwaysInliner.h>
#include <llvm/Transforms/Scalar.h>

#include <mutex>

#include "targets/codegen/llvm_failures.h"
#include "targets/codegen/nibble_tables.h"
#include "targets/codegen/strength_reduction.h"

namespace hlocc {
namespace {

void RegisterPasses() {
  static std::once_flag once;
  std::call_once(once, [] { llvm::initializeCodeGen(*llvm::PassRegistry::getPassRegistry()); });
}

// The code generator's passes that are left out. Even one that does nothing has to be scheduled,
// and called for each function.
// clang-format off
constexpr llvm::StringLiteral kSkippedPasses[] = {
    // For features that our IR never uses: exceptions, garbage collection, debug information,
    // instrumentation, hardening and matrix tiles.
    "dwarf-eh-prepare", "funclet-layout", "callbrprepare", "indirectbr-expand", "objc-arc-contract",
    "gc-lowering", "shadow-stack-gc-lowering", "fixup-statepoint-caller-saved", "stackmap-liveness",
    "livedebugvalues", "removeredundantdebugvalues", "remove-loads-into-fake-uses",
    "stack-frame-layout", "post-inline-ee-instrument", "fentry-insert", "xray-instrumentation",
    "patchable-function", "machine-sanmd", "pseudo-probe-inserter", "regallocscoringpass",
    "safe-stack", "kcfi", "x86-slh", "x86-lvi-load", "x86-lvi-ret", "x86-seses",
    "x86-return-thunks", "x86-lower-amx-intrinsics", "x86-lower-amx-type", "tilepreconfig",
    "x86-tile-config", "x86-lower-tile-copy", "x86-fast-pre-tile-config", "x86-fast-tile-config",
    // For the idioms of C and of LLVM's own vectorizers.
    "mergeicmps", "expand-memcmp", "replace-with-veclib", "partially-inline-libcalls",
    "interleaved-access", "x86-partial-reduction", "x86-cf-opt", "x86-avoid-sfb", "shrink-wrap",
    "early-tailduplication", "tailduplication",
};

// An x86 core reorders instructions itself, and the emitters' order suits its registers. These take
// a tenth of the time and make kernels no faster. Selects stay branchless, as they were written.
constexpr llvm::StringLiteral kSkippedOnX86[] = {
    "machine-scheduler", "post-RA-sched", "lrshrink", "machine-combiner", "early-ifcvt",
    "consthoist", "machinelicm", "postra-machine-sink", "machine-latecleanup", "detect-dead-lanes",
    "x86-optimize-leas", "x86-fixup-leas", "x86-cmov-conversion",
    // ReduceStrength takes their place.
    "canon-freeze", "loop-reduce"};
// clang-format on

// On a GPU it would load three neighbours as four, past the end of their array.
constexpr llvm::StringLiteral kWidensLoads = "load-store-vectorizer";

constexpr llvm::StringLiteral kLastPass = "Free MachineFunction";

class ShortCodeGenPipeline : public llvm::legacy::PassManager {
 public:
  ShortCodeGenPipeline(const llvm::Triple& triple, Frames* frames)
      : is_x86_(triple.isX86()), frames_(frames) {}

  void add(llvm::Pass* pass) override {
    if (frames_ != nullptr && pass->getPassName() == kLastPass)
      PassManager::add(NewFrameRecorder(*frames_));
    const llvm::PassInfo* info = llvm::Pass::lookupPassInfo(pass->getPassID());
    const llvm::StringRef name = info != nullptr ? info->getPassArgument() : "";
    if (name == kWidensLoads || llvm::is_contained(kSkippedPasses, name) ||
        (is_x86_ && llvm::is_contained(kSkippedOnX86, name))) {
      delete pass;
    } else {
      PassManager::add(pass);
    }
  }

 private:
  bool is_x86_;
  Frames* frames_;
};

void RemoveUnreachable(llvm::Module& module) {
  llvm::SmallPtrSet<const llvm::Value*, 32> reached;
  std::vector<const llvm::User*> pending;
  auto reach_operands = [&](const llvm::User& user) {
    for (const llvm::Value* operand : user.operands()) {
      if (llvm::isa<llvm::Constant>(operand) && !llvm::isa<llvm::ConstantData>(operand) &&
          reached.insert(operand).second) {
        pending.push_back(llvm::cast<llvm::User>(operand));
      }
    }
  };
  for (const llvm::GlobalObject& global : module.global_objects()) {
    if (global.isDeclaration() || global.hasLocalLinkage()) continue;
    reached.insert(&global);
    pending.push_back(&global);
  }
  while (!pending.empty()) {
    const llvm::User* user = pending.back();
    pending.pop_back();
    reach_operands(*user);
    if (const auto* function = llvm::dyn_cast<llvm::Function>(user)) {
      for (const llvm::Instruction& inst : llvm::instructions(function)) reach_operands(inst);
    }
  }

  for (llvm::GlobalObject& global : llvm::make_early_inc_range(module.global_objects())) {
    if (reached.contains(&global)) continue;
    global.replaceAllUsesWith(llvm::PoisonValue::get(global.getType()));  // In other dead code.
    global.eraseFromParent();
  }
}

void KeepError(const llvm::DiagnosticInfo* diagnostic, void* text) {
  if (diagnostic->getSeverity() != llvm::DS_Error) return;
  llvm::raw_string_ostream stream(*static_cast<std::string*>(text));
  llvm::DiagnosticPrinterRawOStream printer(stream);
  diagnostic->print(printer);
}

// LLVM 22's SROA joins the vectors that fill an array where the one with the highest address was
// stored, even if others are computed later. Nothing reads the array before all are stored.
void SinkBelowOperands(llvm::BasicBlock& block) {
  for (llvm::Instruction& inst : llvm::make_early_inc_range(block)) {
    if (llvm::isa<llvm::PHINode>(inst)) continue;
    llvm::Instruction* last = &inst;
    for (llvm::Value* value : inst.operand_values()) {
      auto* operand = llvm::dyn_cast<llvm::Instruction>(value);
      if (operand != nullptr && operand->getParent() == &block && last->comesBefore(operand))
        last = operand;
    }
    if (last != &inst) inst.moveAfter(last);
  }
}

}  // namespace

void InlineAndPrune(llvm::Module& module) {
  RemoveUnreachable(module);
  if (llvm::none_of(module, [](const llvm::Function& function) {
        return function.hasFnAttribute(llvm::Attribute::AlwaysInline);
      })) {
    return;
  }
  RegisterPasses();
  auto passes = std::make_unique<llvm::legacy::PassManager>();
  const LeakOnFailure leak(passes);
  passes->add(llvm::createAlwaysInlinerLegacyPass(/*InsertLifetime=*/false));
  passes->run(module);
  RemoveUnreachable(module);
}

void PromoteStackArrays(llvm::Module& module) {
  RegisterPasses();
  auto passes = std::make_unique<llvm::legacy::PassManager>();
  const LeakOnFailure leak(passes);
  passes->add(llvm::createSROAPass());
  passes->run(module);
  for (llvm::Function& function : module) llvm::for_each(function, SinkBelowOperands);
}

void OptimizeFunctions(llvm::Module& module, llvm::TargetMachine& machine) {
  PromoteStackArrays(module);
  for (llvm::Function& function : module) {
    if (function.isDeclaration() || module.getTargetTriple().isNVPTX()) continue;
    ConvertNibbles(function, module.getTargetTriple().isX86() &&
                                 machine.getSubtargetImpl(function)->checkFeatures("+avx512f"));
  }
  auto passes = std::make_unique<llvm::legacy::PassManager>();
  const LeakOnFailure leak(passes);
  passes->add(new llvm::TargetLibraryInfoWrapperPass(module.getTargetTriple()));
  passes->add(llvm::createTargetTransformInfoWrapperPass(machine.getTargetIRAnalysis()));
  passes->add(
      llvm::createEarlyCSEPass());  // Also simplifies each instruction, and drops dead ones.
  passes->add(llvm::createCFGSimplificationPass());
  passes->add(llvm::createDeadCodeEliminationPass());
  passes->run(module);
  if (module.getTargetTriple().isX86()) llvm::for_each(module, ReduceStrength);
}

absl::StatusOr<std::string> GenerateCode(llvm::Module& module, llvm::TargetMachine& machine,
                                         CodeForm form, Frames* frames) {
  RegisterPasses();
  llvm::SmallString<0> code;
  llvm::raw_svector_ostream stream(code);
  auto passes = std::make_unique<ShortCodeGenPipeline>(module.getTargetTriple(), frames);
  const LeakOnFailure leak(passes);
  passes->add(new llvm::TargetLibraryInfoWrapperPass(module.getTargetTriple()));
  const llvm::CodeGenFileType type = form == CodeForm::kObject
                                         ? llvm::CodeGenFileType::ObjectFile
                                         : llvm::CodeGenFileType::AssemblyFile;
  if (machine.addPassesToEmitFile(*passes, stream, nullptr, type)) {
    return UnsupportedError("LLVM cannot write this kind of file for {}",
                            module.getTargetTriple().str());
  }
  std::string error;
  module.getContext().setDiagnosticHandlerCallBack(KeepError, &error);
  passes->run(module);
  CatchLlvmErrorsIn(module.getContext());
  if (!error.empty()) return UnsupportedError("LLVM could not generate code: {}", error);
  return std::string(code);
}

}  // namespace hlocc
