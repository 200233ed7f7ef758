#include "targets/codegen/llvm_target.h"

#include <llvm/IR/Module.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/SubtargetFeature.h>

#include <mutex>
#include <vector>

#include "lib/support/diagnostic.h"
#include "targets/codegen/llvm_failures.h"

namespace hlocc {
namespace {

#define HLOCC_START_BACK_END(name)    \
  LLVMInitialize##name##TargetInfo(); \
  LLVMInitialize##name##Target();     \
  LLVMInitialize##name##TargetMC();   \
  LLVMInitialize##name##AsmPrinter()

// Null if hlocc has no back end for the triple. LLVM's registry has no lock of its own.
const llvm::Target* FindBackEnd(const llvm::Triple& triple) {
  static std::mutex mutex;
  static std::vector<llvm::Triple::ArchType> started;
  std::lock_guard lock(mutex);
  if (!llvm::is_contained(started, triple.getArch())) {
    switch (triple.getArch()) {
      case llvm::Triple::x86_64:
        HLOCC_START_BACK_END(X86);
        LLVMInitializeX86AsmParser();  // For the inline assembly that asks for CPUID.
        break;
      case llvm::Triple::aarch64:
        HLOCC_START_BACK_END(AArch64);
        break;
      case llvm::Triple::arm:
      case llvm::Triple::thumb:
        HLOCC_START_BACK_END(ARM);
        break;
      case llvm::Triple::riscv32:
      case llvm::Triple::riscv64:
        HLOCC_START_BACK_END(RISCV);
        break;
      case llvm::Triple::wasm32:
        HLOCC_START_BACK_END(WebAssembly);
        break;
      case llvm::Triple::nvptx64:
        HLOCC_START_BACK_END(NVPTX);
        break;
      default:
        return nullptr;
    }
    started.push_back(triple.getArch());
  }
  std::string error;
  return llvm::TargetRegistry::lookupTarget(triple, error);
}

template <typename Row>
const Row* FindRow(llvm::ArrayRef<Row> table, llvm::StringRef name) {
  const Row* row = llvm::lower_bound(table, name);
  return row != table.end() && name == row->Key ? row : nullptr;
}

template <typename Row>
absl::Status CheckName(std::string_view kind, std::string_view name, llvm::ArrayRef<Row> table,
                       const llvm::Triple& triple) {
  if (FindRow(table, name) != nullptr) return absl::OkStatus();
  std::vector<std::string_view> names;
  for (const Row& row : table) names.push_back(row.Key);
  std::string hint = DidYouMean(name, names);
  if (hint.empty()) hint = Format("; the choices are {}", fmt::join(names, ", "));
  return Error("unknown {} '{}' for {}{}", kind, Printable(name), triple.getArchName().str(), hint);
}

}  // namespace

absl::StatusOr<std::unique_ptr<llvm::MCSubtargetInfo>> CheckTarget(const LlvmTarget& target) {
  const llvm::Triple& triple = target.triple;
  const llvm::Target* back_end = FindBackEnd(triple);
  if (back_end == nullptr) return UnsupportedError("no back end for '{}'", Printable(triple.str()));

  // LLVM only warns of a name that it does not know.
  std::unique_ptr<llvm::MCSubtargetInfo> tables(back_end->createMCSubtargetInfo(triple, "", ""));
  HLOCC_RETURN_IF_ERROR(
      CheckName("processor", target.cpu, tables->getAllProcessorDescriptions(), triple));
  const llvm::SubtargetFeatures features(target.features);
  for (std::string_view feature : features.getFeatures()) {
    if (!llvm::SubtargetFeatures::hasFlag(feature)) {
      return Error("the feature '{}' must start with + or -", Printable(feature));
    }
    HLOCC_RETURN_IF_ERROR(
        CheckName("feature", feature.substr(1), tables->getAllProcessorFeatures(), triple));
  }
  return std::unique_ptr<llvm::MCSubtargetInfo>(
      back_end->createMCSubtargetInfo(triple, target.cpu, target.features));
}

bool HasFeature(const llvm::MCSubtargetInfo& processor, llvm::StringRef name) {
  const llvm::SubtargetFeatureKV* row = FindRow(processor.getAllProcessorFeatures(), name);
  return row != nullptr && processor.hasFeature(row->Value);
}

std::unique_ptr<llvm::Module> NewIrModule(const LlvmTarget& target, const std::string& name,
                                          llvm::LLVMContext& context) {
  CatchLlvmErrorsIn(context);
  auto module = std::make_unique<llvm::Module>(name, context);
  module->setTargetTriple(target.triple);
  module->setDataLayout(target.triple.computeDataLayout(target.abi));
  if (!target.has_fpu) module->addModuleFlag(llvm::Module::Error, kNoFpuFlag, 1);
  if (!target.abi.empty()) {
    module->addModuleFlag(llvm::Module::Error, "target-abi",
                          llvm::MDString::get(context, target.abi));
  }
  if (!target.triple.isOSBinFormatELF()) return module;
  // A program keeps its protection of branches and returns only if every object has landing pads,
  // and a note that says so. Processors without the protection skip the pads.
  const bool is_x86 = target.triple.isX86();
  if (!is_x86 && !target.triple.isAArch64()) return module;
  for (const char* flag : {is_x86 ? "cf-protection-branch" : kBranchTargetsFlag,
                           is_x86 ? "cf-protection-return" : "guarded-control-stack"}) {
    module->addModuleFlag(llvm::Module::Min, flag, 1);
  }
  return module;
}

void SetFunctionTarget(llvm::Function& function, const LlvmTarget& target) {
  function.addFnAttr("target-cpu", target.cpu);
  function.addFnAttr("target-features", target.features);
  // Library routines bring these from the C++ compiler. Each mix costs LLVM another subtarget.
  function.removeFnAttr("tune-cpu");
  function.removeFnAttr("min-legal-vector-width");
}

std::unique_ptr<llvm::TargetMachine> NewTargetMachine(const LlvmTarget& target) {
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;  // The HLO says which multiplies fuse.
  options.MCOptions.AsmVerbose = true;
  options.MCOptions.ABIName = target.abi;
  // WebAssembly's code has no addresses; there, PIC means dynamic linking. In firmware it would
  // move each table that holds a pointer out of read-only memory.
  const bool is_static = target.triple.isWasm() || IsFirmware(target.triple);
  // A 64-bit RISC-V board mostly has its memory at 2 GiB, past the reach of the default model.
  std::optional<llvm::CodeModel::Model> reach;
  if (is_static && target.triple.isRISCV64()) reach = llvm::CodeModel::Medium;
  return std::unique_ptr<llvm::TargetMachine>(
      FindBackEnd(target.triple)
          ->createTargetMachine(target.triple, target.cpu, target.features, options,
                                is_static ? llvm::Reloc::Static : llvm::Reloc::PIC_, reach,
                                llvm::CodeGenOptLevel::Less));
}

}  // namespace hlocc
