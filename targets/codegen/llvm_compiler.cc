#include "targets/codegen/llvm_compiler.h"

#include <llvm/IR/Constants.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include "lib/support/parallel.h"
#include "targets/codegen/elf_merge.h"
#include "targets/codegen/llvm_failures.h"
#include "targets/codegen/llvm_passes.h"
#include "targets/codegen/llvm_target.h"
#include "targets/codegen/machine_pool.h"
#include "targets/codegen/module_parts.h"

namespace hlocc {
namespace {

std::string IrText(const llvm::Module& ir) {
  std::string text;
  llvm::raw_string_ostream(text) << ir;
  return text;
}

// Where the object is not ours to write, the data has to go through LLVM after all.
void DefineInIr(llvm::Module& ir, const DataBlock& block) {
  llvm::GlobalVariable* variable = ir.getNamedGlobal(block.symbol);
  if (variable == nullptr) return;
  variable->replaceInitializer(
      llvm::ConstantDataArray::getString(ir.getContext(), block.bytes, /*AddNull=*/false));
  variable->setLinkage(llvm::GlobalValue::InternalLinkage);
  variable->setAlignment(llvm::Align(kDataAlignment));
  variable->setConstant(true);
}

absl::StatusOr<std::string> CompileInParts(llvm::Module& ir, std::span<const DataBlock> data,
                                           const LlvmTarget& target, MachinePool& machines,
                                           Frames* frames) {
  ModuleParts parts(ir);
  std::vector<absl::StatusOr<std::string>> results(parts.count());
  std::vector<Frames> part_frames(parts.count());
  ParallelForEach(parts.count(), [&](int64_t i) {
    std::unique_ptr<llvm::TargetMachine> machine = machines.Take(target, parts.IsOptimized(i));
    const LeakOnFailure leak(machine);
    results[i] = parts.Compile(i, [&](llvm::Module& part) {
      if (parts.IsOptimized(i)) OptimizeFunctions(part, *machine);
      return GenerateCode(part, *machine, CodeForm::kObject, frames ? &part_frames[i] : nullptr);
    });
    machines.GiveBack(target, std::move(machine));
  });
  std::vector<std::string_view> objects;
  for (const absl::StatusOr<std::string>& result : results) {
    if (!result.ok()) return result;
    objects.push_back(*result);
  }
  if (frames != nullptr) {
    for (Frames& part : part_frames) frames->merge(part);
  }
  // Firmware's libraries have no such note, and GNU's linker warns if only some objects do.
  return MergeElfObjects(objects, data, /*marks_stack=*/!IsFirmware(target.triple));
}

absl::StatusOr<std::string> CompileWhole(llvm::Module& ir, std::span<const DataBlock> data,
                                         const LlvmTarget& target, OutputKind output,
                                         Frames* frames) {
  const std::unique_ptr<llvm::TargetMachine> machine = NewTargetMachine(target);
  OptimizeFunctions(ir, *machine);
  for (const DataBlock& block : data) DefineInIr(ir, block);
  if (output == OutputKind::kLlvmIr) return IrText(ir);
  return GenerateCode(ir, *machine,
                      output == OutputKind::kAssembly ? CodeForm::kAssembly : CodeForm::kObject,
                      frames);
}

// The parts are optimized apart, but a hook must see everything at once. No pass looks beyond its
// function, so a copy that is optimized whole has the same code.
absl::Status ShowOptimized(const llvm::Module& ir, const LlvmTarget& target,
                           std::span<const LlvmCompiler::ModuleHook> hooks, const DumpHooks& dump) {
  const std::unique_ptr<llvm::Module> copy = llvm::CloneModule(ir);
  const std::unique_ptr<llvm::TargetMachine> machine = NewTargetMachine(target);
  OptimizeFunctions(*copy, *machine);
  for (const LlvmCompiler::ModuleHook& hook : hooks) hook(*copy);
  if (dump.on_artifact) {
    HLOCC_ASSIGN_OR_RETURN(std::string text, GenerateCode(*copy, *machine, CodeForm::kAssembly));
    dump.on_artifact("s", text);
  }
  return absl::OkStatus();
}

}  // namespace

LlvmCompiler::LlvmCompiler() : machines_(std::make_unique<MachinePool>()) {
  CatchFatalLlvmErrors();
}
LlvmCompiler::~LlvmCompiler() = default;

absl::Status LlvmCompiler::HookSlot::Set(ModuleHook hook) {
  std::lock_guard lock(mutex_);
  if (!hook) return Error("the {} hook cannot be empty", name_);
  if (hook_) return Error("a {} hook is already set", name_);
  hook_ = std::move(hook);
  return absl::OkStatus();
}

absl::Status LlvmCompiler::HookSlot::Remove() {
  std::lock_guard lock(mutex_);
  if (!hook_) return Error("no {} hook is set", name_);
  hook_ = nullptr;
  return absl::OkStatus();
}

std::vector<LlvmCompiler::ModuleHook> LlvmCompiler::HookSlot::Hooks(const DumpHooks& dump,
                                                                    const char* artifact) const {
  std::vector<ModuleHook> hooks;
  if (dump.on_artifact) {
    hooks.push_back(
        [&dump, artifact](const llvm::Module& ir) { dump.on_artifact(artifact, IrText(ir)); });
  }
  std::lock_guard lock(mutex_);
  if (hook_) hooks.push_back(hook_);
  return hooks;
}

absl::Status LlvmCompiler::ShowAndVerify(const llvm::Module& ir, const DumpHooks& dump) const {
  for (const ModuleHook& hook : before_.Hooks(dump, "ir-no-opt.ll")) hook(ir);
  std::string fault;
  if (llvm::raw_string_ostream stream(fault); llvm::verifyModule(ir, &stream)) {
    return InternalError("hlocc emitted invalid LLVM IR\n{}", fault);
  }
  return absl::OkStatus();
}

std::vector<LlvmCompiler::ModuleHook> LlvmCompiler::PostOptimizationHooks(
    const DumpHooks& dump) const {
  return after_.Hooks(dump, "ir-with-opt.ll");
}

absl::StatusOr<std::string> LlvmCompiler::CompileUnseenIr(llvm::Module& ir,
                                                          std::span<const DataBlock> data,
                                                          const LlvmTarget& target) const {
  InlineAndPrune(ir);
  return CompileIr(ir, data, target, OutputKind::kObject);
}

absl::Status LlvmCompiler::PrepareIr(llvm::Module& ir, const LlvmTarget& target,
                                     const DumpHooks& dump) const {
  HLOCC_RETURN_IF_ERROR(ShowAndVerify(ir, dump));
  InlineAndPrune(ir);
  const std::vector<ModuleHook> hooks = PostOptimizationHooks(dump);
  return hooks.empty() ? absl::OkStatus() : ShowOptimized(ir, target, hooks, dump);
}

absl::StatusOr<std::string> LlvmCompiler::CompileIr(llvm::Module& ir,
                                                    std::span<const DataBlock> data,
                                                    const LlvmTarget& target, OutputKind output,
                                                    Frames* frames) const {
  if (IsText(output) || !target.triple.isOSBinFormatELF())
    return CompileWhole(ir, data, target, output, frames);
  return CompileInParts(ir, data, target, *machines_, frames);
}

}  // namespace hlocc
