#include "targets/cpu/cpu_compiler.h"

#include <llvm/IR/Module.h>

#include <cstring>

#include "lib/support/build_id.h"
#include "lib/support/log.h"
#include "lib/support/math.h"
#include "lib/support/parallel.h"
#include "lib/support/remedy.h"
#include "passes/registry.h"
#include "targets/codegen/llvm_failures.h"
#include "targets/codegen/machine_pool.h"
#include "targets/cpu/cpu_executable.h"
#include "targets/cpu/cpu_image.h"
#include "targets/cpu/passes/cpu_pipeline.h"
#include "targets/cpu/planning/scratch_plan.h"
#include "targets/cpu/program_groups.h"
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

// At least what a pool would hold of the module.
int64_t ConstantBytes(const Module& module) {
  int64_t bytes = 0;
  for (const Computation* computation : module.Computations()) {
    for (const Instruction* inst : computation->instructions()) {
      if (inst->Is(Opcode::kConstant) && !inst->literal().is_elided())
        bytes += RoundUp(inst->shape().byte_size(), WeightsFile::kAlignment);
    }
  }
  return bytes;
}

// The first jobs, to go through the passes at the same time. Each packs a copy of its weights, so
// one with many goes alone.
std::span<Job<AotOptions>> NextBatch(std::span<Job<AotOptions>> jobs) {
  constexpr int64_t kMaxBytes = int64_t{64} << 20;
  size_t count = 0;
  for (int64_t bytes = 0; count < jobs.size(); ++count) {
    if ((bytes += ConstantBytes(*jobs[count].module)) > kMaxBytes) break;
  }
  return jobs.first(std::max<size_t>(count, 1));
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

absl::StatusOr<CpuCompiler::Generated> CpuCompiler::GenerateForHost(const Module& module,
                                                                    const CompileOptions& options,
                                                                    ConstantPool& pool) const {
  LoweredModule lowered{&module};
  HLOCC_ASSIGN_OR_RETURN(lowered.machine, ResolveMachine(options.machine, options.fp));
  HLOCC_RETURN_IF_ERROR(CheckRunsOnHost(lowered.machine.target.triple));
  auto context = std::make_unique<llvm::LLVMContext>();
  HLOCC_ASSIGN_OR_RETURN(ProgramIr program,
                         BuildProgram({&lowered, 1}, options, kLoadedSymbol, pool, *context));
  const LeakOnFailure leak(context, program.ir);
  HLOCC_RETURN_IF_ERROR(pool.Finish());
  HLOCC_RETURN_IF_ERROR(CheckConstantBytes(pool.data()));
  HLOCC_RETURN_IF_ERROR(PrepareIr(*program.ir, program.target, options.dump));
  HLOCC_ASSIGN_OR_RETURN(std::string code,
                         CompileIr(*program.ir, pool.data(), program.target, OutputKind::kObject));
  return Generated{std::move(code), std::move(program.interface)};
}

absl::StatusOr<std::unique_ptr<Executable>> CpuCompiler::GenerateExecutable(
    std::unique_ptr<Module> module, const CompileOptions& options) const {
  // More constants than an object holds go to a weights file, which stays in memory.
  Literal weights;
  WeightsFile::Writer write;
  if (const int64_t bytes = ConstantBytes(*module); bytes > kMaxConstantBytes) {
    weights = Literal(Shape(ElementType::kU8, {bytes + 2 * WeightsFile::kAlignment}));
    write = [rest = std::span(weights.mutable_data(), weights.shape().byte_size())](
                std::string_view piece) mutable {
      HLOCC_CHECK(piece.size() <= rest.size());
      std::memcpy(rest.data(), piece.data(), piece.size());
      rest = rest.subspan(piece.size());
      return absl::OkStatus();
    };
  }
  ConstantPool pool(kLoadedSymbol, std::move(write));
  HLOCC_ASSIGN_OR_RETURN(const Generated generated, GenerateForHost(*module, options, pool));
  return LoadCpuExecutable(std::move(module), generated.code, generated.interface, options,
                           std::move(weights));
}

absl::StatusOr<std::string> CpuCompiler::GenerateImage(const Module& module,
                                                       const CompileOptions& options) const {
  ConstantPool pool(kLoadedSymbol);
  HLOCC_ASSIGN_OR_RETURN(const Generated generated, GenerateForHost(module, options, pool));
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

absl::StatusOr<ProgramIr> CpuCompiler::BuildIr(std::span<const Version> versions,
                                               const AotOptions& options, ConstantPool& pool,
                                               llvm::LLVMContext& context) const {
  const Activity activity("generating code for " + versions[0].module->name());
  std::vector<LoweredModule> lowered;
  for (const Version& version : versions) {
    HLOCC_ASSIGN_OR_RETURN(CpuMachine machine, ResolveMachine(version.machine, options.fp));
    lowered.push_back({version.module.get(), std::move(machine)});
  }
  HLOCC_ASSIGN_OR_RETURN(ProgramIr program,
                         BuildProgram(lowered, options, options.symbol, pool, context));
  const LeakOnFailure leak(program.ir);
  HLOCC_RETURN_IF_ERROR(PrepareIr(*program.ir, program.target, options.dump));
  return program;
}

absl::StatusOr<AotResult> CpuCompiler::CompileGroup(const ProgramGroup& group,
                                                    const ConstantPool& pool,
                                                    OutputKind output) const {
  const std::vector<DataBlock> data = JoinPrograms(group, pool);
  if (const absl::Status status = CheckConstantBytes(data); !status.ok())
    return WithRemedy(Remedy::kWriteWeightsFile, status);
  const ProgramIr& first = *group[0];
  AotResult result{first.interface.signature.symbol};
  const Activity activity("generating machine code for " + result.symbol);
  Frames frames;
  HLOCC_ASSIGN_OR_RETURN(result.code, CompileIr(*first.ir, data, first.target, output, &frames));
  std::vector<std::string> headers;
  for (ProgramIr* program : group) {
    CInterface& interface = program->interface;
    interface.stack_note = StackNote(frames, interface.signature.symbol, first.target.triple);
    headers.push_back(GenerateHeader(interface));
    for (const std::string& library : interface.libraries) {
      if (!Contains(result.libraries, library)) result.libraries.push_back(library);
    }
  }
  result.header = JoinHeaders(std::vector<std::string_view>(headers.begin(), headers.end()));
  return result;
}

// Each module's constants go to the pool as soon as it has been through the passes, and the module
// is then freed, with its copies of those that the pool already had.
absl::StatusOr<AotResult> CpuCompiler::GenerateTogether(std::vector<Job<AotOptions>> jobs,
                                                        const AotOptions& options,
                                                        size_t& culprit) const {
  std::vector<std::string> symbols;
  for (auto& [module, own] : jobs) {
    if (own.symbol.empty()) own.symbol = SafeSymbol(module->name());
    HLOCC_RETURN_IF_ERROR(CheckSymbol(symbols.emplace_back(own.symbol)));
  }
  HLOCC_RETURN_IF_ERROR(CheckDistinctNames(symbols));

  ConstantPool pool(symbols[0], options.write_weights);
  auto context = std::make_unique<llvm::LLVMContext>();
  auto programs = std::make_unique<std::vector<ProgramIr>>();
  const LeakOnFailure leak(context, programs);
  while (programs->size() < jobs.size()) {
    const std::span batch = NextBatch(std::span(jobs).subspan(programs->size()));
    std::vector<absl::StatusOr<std::vector<Version>>> lowered(batch.size());
    ParallelForEach(std::ssize(batch), [&](int64_t i) {
      lowered[i] = LowerForEachMachine(std::move(batch[i].module), batch[i].options);
    });
    for (size_t i = 0; i < batch.size(); ++i) {
      absl::StatusOr<ProgramIr> program =
          lowered[i].ok() ? BuildIr(*lowered[i], batch[i].options, pool, *context)
                          : lowered[i].status();
      if (pool.file() != nullptr) HLOCC_RETURN_IF_ERROR(pool.file()->status());
      if (!program.ok()) return culprit = programs->size(), program.status();
      programs->push_back(*std::move(program));
    }
  }
  HLOCC_RETURN_IF_ERROR(pool.Finish());

  std::vector<ProgramGroup> groups(1);
  for (ProgramIr& program : *programs) groups[0].push_back(&program);
  if (options.output == OutputKind::kStaticLibrary) groups = GroupByConstants(*programs, pool);
  std::vector<AotResult> objects;
  for (const ProgramGroup& group : groups) {
    HLOCC_ASSIGN_OR_RETURN(objects.emplace_back(), CompileGroup(group, pool, options.output));
  }
  if (IsText(options.output)) return std::move(objects[0]);
  return Link(std::move(objects), options);
}

absl::StatusOr<AotResult> CpuCompiler::Link(std::vector<AotResult> objects,
                                            const AotOptions& options) const {
  return LinkHostObjects(std::move(objects), options);
}

}  // namespace hlocc
