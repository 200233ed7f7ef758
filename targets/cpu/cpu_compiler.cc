#include "targets/cpu/cpu_compiler.h"

#include <llvm/IR/Module.h>

#include "lib/support/build_id.h"
#include "passes/registry.h"
#include "targets/codegen/llvm_failures.h"
#include "targets/codegen/machine_pool.h"
#include "targets/cpu/cpu_executable.h"
#include "targets/cpu/cpu_image.h"
#include "targets/cpu/passes/cpu_pipeline.h"
#include "targets/cpu/planning/scratch_plan.h"
#include "targets/cpu/program_builder.h"
#include "targets/host/c_names.h"
#include "targets/host/host_object.h"
#include "targets/host/stack_note.h"

namespace hlocc {
namespace {

// No custom call can have a name with this prefix.
constexpr char kLoadedSymbol[] = "hlocc_program";

// For a list of processors, those of the most capable.
absl::StatusOr<CpuFeatures> FeaturesOf(const CompileOptions& options) {
  std::vector<MachineOptions> versions = {options.machine};
  if (Contains(options.machine.cpu, ',')) {
    HLOCC_ASSIGN_OR_RETURN(versions, ListVersions(options.machine));
  }
  HLOCC_ASSIGN_OR_RETURN(const CpuMachine machine, ResolveMachine(versions[0], options.fp));
  return machine.features;
}

}  // namespace

struct CpuCompiler::Generated {
  std::string code;
  CInterface interface;
};

const PassRegistry& CpuCompiler::passes() const {
  static const auto* const registry = new PassRegistry(CommonPassesAnd(CpuPasses(FeaturesOf)));
  return *registry;
}

absl::Status CpuCompiler::CheckOptions(const CompileOptions& options) const {
  return FeaturesOf(options).status();
}

void CpuCompiler::AddOptimizationPasses(Pipeline& pipeline, const CompileOptions& options) const {
  AddCpuOptimizationPasses(pipeline, options, FeaturesOf(options).value());
}

void CpuCompiler::AddBackendPasses(Pipeline& pipeline, const CompileOptions& options) const {
  AddCpuBackendPasses(pipeline, options, FeaturesOf(options).value());
}

void CpuCompiler::ExpectCodeGeneration(const MachineOptions& options) const {
  if (const absl::StatusOr<CpuMachine> machine = ResolveMachine(options); machine.ok()) {
    machines().Prepare(ObjectTarget(*machine), machine->target);
  }
}

absl::StatusOr<CpuCompiler::Generated> CpuCompiler::Generate(
    std::span<const LoweredModule> versions, const CompileOptions& options,
    const std::string& symbol, OutputKind output) const {
  auto context = std::make_unique<llvm::LLVMContext>();
  HLOCC_ASSIGN_OR_RETURN(ProgramIr program, BuildProgram(versions, options, symbol, *context));
  const LeakOnFailure leak(context, program.ir);
  Frames frames;
  HLOCC_ASSIGN_OR_RETURN(std::string code,
                         CompileIr(*program.ir, program.data, program.target, output, options.dump,
                                   symbol == kLoadedSymbol ? nullptr : &frames));
  program.interface.stack_note = StackNote(frames, symbol, program.target.triple);
  return Generated{std::move(code), std::move(program.interface)};
}

absl::StatusOr<CpuCompiler::Generated> CpuCompiler::GenerateForHost(
    const Module& module, const CompileOptions& options) const {
  LoweredModule lowered{&module};
  HLOCC_ASSIGN_OR_RETURN(lowered.machine, ResolveMachine(options.machine, options.fp));
  HLOCC_RETURN_IF_ERROR(CheckRunsOnHost(lowered.machine.target.triple));
  return Generate({&lowered, 1}, options, kLoadedSymbol, OutputKind::kObject);
}

absl::StatusOr<std::unique_ptr<Executable>> CpuCompiler::GenerateExecutable(
    std::unique_ptr<Module> module, const CompileOptions& options) const {
  HLOCC_ASSIGN_OR_RETURN(const Generated generated, GenerateForHost(*module, options));
  return LoadCpuExecutable(std::move(module), generated.code, generated.interface, options);
}

absl::StatusOr<std::string> CpuCompiler::GenerateImage(const Module& module,
                                                       const CompileOptions& options) const {
  HLOCC_ASSIGN_OR_RETURN(const Generated generated, GenerateForHost(module, options));
  return WriteCpuImage(Identity(), module, generated.code, generated.interface, options.profile);
}

absl::StatusOr<std::unique_ptr<Executable>> CpuCompiler::LoadImage(
    std::string_view image, const CompileOptions& options) const {
  return LoadCpuImage(Identity(), image, options);
}

std::string CpuCompiler::Identity() const {
  static const auto* const identity = [] {
    const LlvmTarget host = ResolveMachine({}).value_or(CpuMachine()).target;
    return new std::string(Format("build {}, for {} with features {:x}", BuildId(), host.cpu,
                                  std::hash<std::string>()(host.features)));
  }();
  return *identity;
}

absl::StatusOr<int64_t> CpuCompiler::ScratchBytesOf(const Module& module,
                                                    const CompileOptions& options) const {
  HLOCC_ASSIGN_OR_RETURN(const CpuFeatures features, FeaturesOf(options));
  HLOCC_ASSIGN_OR_RETURN(const ProgramPlan program, PlanCpuProgram(module, options.dump, features));
  const ScratchPlan scratch = PlanScratch(program);
  return CInterface{.shared_bytes = scratch.shared_bytes, .worker_bytes = scratch.worker_bytes}
      .ScratchBytes(1);
}

absl::StatusOr<std::vector<MachineOptions>> CpuCompiler::ListMachines(
    const MachineOptions& options) const {
  return ListVersions(options);
}

absl::StatusOr<AotResult> CpuCompiler::GenerateAheadOfTime(std::span<const Version> versions,
                                                           const AotOptions& options) const {
  const std::string symbol =
      options.symbol.empty() ? SafeSymbol(versions[0].module->name()) : options.symbol;
  HLOCC_RETURN_IF_ERROR(CheckSymbol(symbol));
  std::vector<LoweredModule> lowered;
  for (const Version& version : versions) {
    HLOCC_ASSIGN_OR_RETURN(CpuMachine machine, ResolveMachine(version.machine, options.fp));
    lowered.push_back({version.module.get(), std::move(machine)});
  }
  HLOCC_ASSIGN_OR_RETURN(Generated generated, Generate(lowered, options, symbol, options.output));
  std::vector<AotResult> result(1);
  result[0].symbol = symbol;
  result[0].code = std::move(generated.code);
  result[0].header = GenerateHeader(generated.interface);
  result[0].libraries = generated.interface.libraries;
  if (IsText(options.output)) return std::move(result[0]);
  return Link(std::move(result), options);
}

absl::StatusOr<AotResult> CpuCompiler::Link(std::vector<AotResult> objects,
                                            const AotOptions& options) const {
  return LinkHostObjects(std::move(objects), options);
}

}  // namespace hlocc
