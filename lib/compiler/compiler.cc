#include "lib/compiler/compiler.h"

#include <absl/container/flat_hash_set.h>

#include <ranges>

#include "lib/compiler/entry_layout.h"
#include "lib/ir/elided.h"
#include "lib/ir/kernel_plan.h"
#include "lib/support/containment.h"
#include "lib/support/log.h"
#include "lib/support/parallel.h"
#include "lib/support/remedy.h"
#include "lib/text/literal_printer.h"

namespace hlocc {
namespace {

void Announce(const Module& module, Stage::Kind kind, const CompileOptions& options) {
  if (options.dump.on_hlo) options.dump.on_hlo(module, {kind});
}

// The instructions that run, and have a plan that someone wrote.
std::vector<const Instruction*> WithBoundPlans(const Module& module) {
  std::vector<const Instruction*> bound;
  for (const Computation* computation : module.Computations()) {
    absl::flat_hash_set<const Instruction*> live = {computation->root()};
    for (const Instruction* inst : computation->instructions() | std::views::reverse) {
      if (!live.contains(inst)) continue;
      live.insert(inst->operands().begin(), inst->operands().end());
      if (PlanOf(*inst).location.known()) bound.push_back(inst);
    }
  }
  return bound;
}

// Without the optimizer, a plan binds. So one that a required pass expands away is refused.
absl::StatusOr<bool> RunKeepingPlans(const Pipeline& pipeline, Module& module,
                                     const CompileOptions& options) {
  if (options.optimize || pipeline.Find("plan-kernels") == nullptr)
    return pipeline.Run(module, options);
  std::vector<std::pair<Location, std::string>> plans;
  for (const Instruction* inst : WithBoundPlans(module))
    plans.emplace_back(PlanOf(*inst).location, inst->name());
  const std::string planned_for = module.header.planned_for;
  HLOCC_ASSIGN_OR_RETURN(const bool changed, pipeline.Run(module, options));
  if (plans.empty() || (!planned_for.empty() && planned_for != module.header.planned_for))
    return changed;
  absl::flat_hash_set<int64_t> kept;
  for (const Instruction* inst : WithBoundPlans(module)) kept.insert(PlanOf(*inst).location.offset);
  for (const auto& [location, name] : plans) {
    if (kept.contains(location.offset)) continue;
    return ErrorAt(location, "'{}' cannot follow this plan: this target runs it as other ops",
                   name);
  }
  return changed;
}

template <typename Options, typename Result>
std::vector<Result> CompileEach(const Compiler& compiler,
                                Result (Compiler::*step)(std::unique_ptr<Module>, const Options&)
                                    const,
                                std::vector<Job<Options>> jobs) {
  std::vector<Result> results(jobs.size());
  ParallelForEach(std::ssize(jobs), [&](int64_t i) {
    results[i] = (compiler.*step)(std::move(jobs[i].module), jobs[i].options);
  });
  return results;
}

}  // namespace

absl::Status CheckNoElidedConstants(const Module& module) {
  const std::vector<Instruction*> elided = ElidedConstants(module);
  if (elided.empty()) return absl::OkStatus();
  HLOCC_RETURN_IF_ERROR(CheckNoBareValue(*elided[0]));
  return WithRemedy(
      Remedy::kFillElidedConstants,
      ErrorAt(elided[0]->location(),
              "the values of the constant '{}' were left out of the text, so it cannot be run\n"
              "To export them from JAX, use jax.jit(f, "
              "keep_unused=True).lower(*args).as_text(\"hlo\");\n"
              "for a dump, add --xla_dump_large_constants to XLA_FLAGS.",
              elided[0]->name()));
}

absl::StatusOr<Pipeline> Compiler::OptimizationPipeline(const CompileOptions& options) const {
  return CatchFailures([&]() -> absl::StatusOr<Pipeline> {
    HLOCC_RETURN_IF_ERROR(CheckOptions(options));
    Pipeline pipeline(passes());
    if (!options.optimize) return pipeline;
    AddOptimizationPasses(pipeline, options);
    HLOCC_RETURN_IF_ERROR(pipeline.Customize(options.pipeline));
    return pipeline;
  });
}

absl::StatusOr<Pipeline> Compiler::BackendPipeline(const CompileOptions& options) const {
  return CatchFailures([&]() -> absl::StatusOr<Pipeline> {
    HLOCC_RETURN_IF_ERROR(CheckOptions(options));
    Pipeline pipeline(passes());
    AddBackendPasses(pipeline, options);
    for (const std::string& disabled : options.pipeline.disabled_passes) {
      if (const Pass* pass = pipeline.Find(disabled); pass != nullptr && pass->need == kRequired) {
        return Error("cannot disable '{}': the {} target needs it to generate code", disabled,
                     name());
      }
    }
    HLOCC_RETURN_IF_ERROR(
        pipeline.Customize({.disabled_passes = options.pipeline.disabled_passes}));
    return pipeline;
  });
}

absl::StatusOr<Pipeline> Compiler::WholePipeline(const CompileOptions& options) const {
  return CatchFailures([&]() -> absl::StatusOr<Pipeline> {
    HLOCC_RETURN_IF_ERROR(BackendPipeline(options).status());
    Pipeline pipeline(passes());
    if (options.optimize) AddOptimizationPasses(pipeline, options);
    AddBackendPasses(pipeline, options);
    HLOCC_RETURN_IF_ERROR(pipeline.Customize(options.pipeline));
    return pipeline;
  });
}

absl::StatusOr<std::unique_ptr<Module>> Compiler::RunHloPasses(
    std::unique_ptr<Module> module, const CompileOptions& options) const {
  return Contain([&]() -> absl::StatusOr<std::unique_ptr<Module>> {
    const Activity activity("optimizing " + module->name());
    HLOCC_ASSIGN_OR_RETURN(const Pipeline pipeline, OptimizationPipeline(options));
    Announce(*module, Stage::kBeforeOptimizations, options);
    HLOCC_RETURN_IF_ERROR(pipeline.Run(*module, options).status());
    return std::move(module);
  });
}

absl::Status Compiler::PrepareForCodeGeneration(Module& module,
                                                const CompileOptions& options) const {
  const Activity activity("lowering " + module.name());
  HLOCC_RETURN_IF_ERROR(CheckNoElidedConstants(module));
  HLOCC_ASSIGN_OR_RETURN(const Pipeline pipeline, BackendPipeline(options));
  HLOCC_RETURN_IF_ERROR(RunKeepingPlans(pipeline, module, options).status());
  Announce(module, Stage::kAfterOptimizations, options);
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Executable>> Compiler::RunBackend(
    std::unique_ptr<Module> module, const CompileOptions& options) const {
  return Contain([&]() -> absl::StatusOr<std::unique_ptr<Executable>> {
    HLOCC_RETURN_IF_ERROR(PrepareForCodeGeneration(*module, options));
    const Activity activity("generating code for " + module->name());
    return GenerateExecutable(std::move(module), options);
  });
}

// This and CompileAheadOfTime look for elided constants before optimizing too, so that whether a
// module is refused does not depend on what the optimizer removes.
absl::StatusOr<std::unique_ptr<Executable>> Compiler::Compile(std::unique_ptr<Module> module,
                                                              const CompileOptions& options) const {
  return Contain([&]() -> absl::StatusOr<std::unique_ptr<Executable>> {
    HLOCC_RETURN_IF_ERROR(CheckNoElidedConstants(*module));
    ExpectCodeGeneration(options.machine);
    HLOCC_ASSIGN_OR_RETURN(module, RunHloPasses(std::move(module), options));
    return RunBackend(std::move(module), options);
  });
}

absl::StatusOr<std::string> Compiler::CompileToImage(std::unique_ptr<Module> module,
                                                     const CompileOptions& options) const {
  return Contain([&]() -> absl::StatusOr<std::string> {
    HLOCC_RETURN_IF_ERROR(CheckNoElidedConstants(*module));
    ExpectCodeGeneration(options.machine);
    HLOCC_ASSIGN_OR_RETURN(module, RunHloPasses(std::move(module), options));
    HLOCC_RETURN_IF_ERROR(PrepareForCodeGeneration(*module, options));
    const Activity activity("generating code for " + module->name());
    return GenerateImage(*module, options);
  });
}

absl::StatusOr<std::string> Compiler::GenerateImage(const Module&, const CompileOptions&) const {
  return UnsupportedError("the {} target cannot save an executable", name());
}

absl::StatusOr<std::unique_ptr<Executable>> Compiler::LoadImage(std::string_view,
                                                                const CompileOptions&) const {
  return UnsupportedError("the {} target cannot load an executable", name());
}

absl::StatusOr<std::vector<Compiler::Version>> Compiler::LowerForEachMachine(
    std::unique_ptr<Module> module, const CompileOptions& options) const {
  return Contain([&]() -> absl::StatusOr<std::vector<Version>> {
    HLOCC_RETURN_IF_ERROR(CheckNoElidedConstants(*module));
    HLOCC_ASSIGN_OR_RETURN(const auto machines, ListMachines(options.machine));
    ExpectCodeGeneration(machines[0]);
    const ModuleHeader::EntryLayout entry_layout = EntryLayoutOf(*module);
    std::vector<Version> versions(machines.size());
    for (size_t i = 1; i < versions.size(); ++i) versions[i].module = module->Clone();
    versions[0].module = std::move(module);
    CompileOptions for_version = options;
    for (size_t i = 0; i < versions.size(); ++i) {
      auto& [copy, machine] = versions[i];
      for_version.machine = machine = machines[i];
      HLOCC_ASSIGN_OR_RETURN(copy, RunHloPasses(std::move(copy), for_version));
      HLOCC_RETURN_IF_ERROR(PrepareForCodeGeneration(*copy, for_version));
      // The passes have applied and dropped the layouts, but the header must tell of them.
      if (options.module_entry_layout) copy->header.entry_layout = entry_layout;
      for_version.dump.on_hlo = nullptr;  // Dumps follow the first version.
    }
    return versions;
  });
}

absl::StatusOr<AotResult> Compiler::CompileAheadOfTime(std::unique_ptr<Module> module,
                                                       const AotOptions& options) const {
  std::vector<Job<AotOptions>> jobs;
  jobs.push_back({std::move(module), options});
  return CompileTogether(std::move(jobs), options);
}

absl::StatusOr<AotResult> Compiler::CompileTogether(std::vector<Job<AotOptions>> jobs,
                                                    const AotOptions& options,
                                                    size_t* culprit) const {
  if (jobs.empty()) return Error("there is no module to compile");
  return Contain([&] {
    for (Job<AotOptions>& job : jobs) job.options.machine = options.machine;
    size_t unwanted = 0;
    return GenerateTogether(std::move(jobs), options, culprit != nullptr ? *culprit : unwanted);
  });
}

absl::StatusOr<AotResult> Compiler::GenerateTogether(std::vector<Job<AotOptions>> jobs,
                                                     const AotOptions& options,
                                                     size_t& culprit) const {
  if (options.write_weights)
    return UnsupportedError("the {} target cannot keep its weights in a file", name());
  std::vector<absl::StatusOr<AotResult>> results(jobs.size());
  ParallelForEach(std::ssize(jobs), [&](int64_t i) {
    results[i] = Contain([&]() -> absl::StatusOr<AotResult> {
      auto& [module, own] = jobs[i];
      own.output = jobs.size() == 1 ? options.output : OutputKind::kObject;
      HLOCC_ASSIGN_OR_RETURN(const auto versions, LowerForEachMachine(std::move(module), own));
      const Activity activity("generating code for " + versions[0].module->name());
      return GenerateAheadOfTime(versions, own);
    });
  });
  std::vector<AotResult> objects;
  for (size_t i = 0; i < results.size(); ++i) {
    if (!results[i].ok()) return culprit = i, results[i].status();
    objects.push_back(*std::move(results[i]));
  }
  if (objects.size() == 1) return std::move(objects[0]);
  return Link(std::move(objects), options);
}

absl::StatusOr<AotResult> Compiler::GenerateAheadOfTime(std::span<const Version>,
                                                        const AotOptions&) const {
  return UnsupportedError("the {} target generates no code to save; it can only run a module",
                          name());
}

absl::StatusOr<AotResult> Compiler::Link(std::vector<AotResult>, const AotOptions&) const {
  return UnsupportedError("the {} target cannot put several modules in one file", name());
}

absl::StatusOr<bool> Compiler::RunAllPasses(Module& module, const CompileOptions& options) const {
  return Contain([&]() -> absl::StatusOr<bool> {
    const Activity activity("optimizing " + module.name());
    HLOCC_ASSIGN_OR_RETURN(const Pipeline pipeline, WholePipeline(options));
    Announce(module, Stage::kBeforeOptimizations, options);
    HLOCC_ASSIGN_OR_RETURN(const bool changed, RunKeepingPlans(pipeline, module, options));
    Announce(module, Stage::kAfterOptimizations, options);
    return changed;
  });
}

absl::StatusOr<int64_t> Compiler::PlanScratchBytes(std::unique_ptr<Module> module,
                                                   const CompileOptions& options) const {
  return Contain([&]() -> absl::StatusOr<int64_t> {
    HLOCC_ASSIGN_OR_RETURN(module, RunHloPasses(std::move(module), options));
    HLOCC_ASSIGN_OR_RETURN(const Pipeline pipeline, BackendPipeline(options));
    HLOCC_RETURN_IF_ERROR(pipeline.Run(*module, options).status());
    for (Instruction* constant : ElidedConstants(*module)) {
      if (constant->shape().byte_size() <= kMaxPlannedConstantBytes)
        constant->Set(attr::kLiteral(Literal(constant->shape())));
    }
    return ScratchBytesOf(*module, options);
  });
}

absl::StatusOr<int64_t> Compiler::ScratchBytesOf(const Module&, const CompileOptions&) const {
  return UnsupportedError("the {} target does not plan its memory ahead", name());
}

std::vector<absl::StatusOr<std::unique_ptr<Module>>> Compiler::RunHloPasses(Group jobs) const {
  return CompileEach(*this, &Compiler::RunHloPasses, std::move(jobs));
}

std::vector<absl::StatusOr<std::unique_ptr<Executable>>> Compiler::RunBackend(Group jobs) const {
  return CompileEach(*this, &Compiler::RunBackend, std::move(jobs));
}

std::vector<absl::StatusOr<std::unique_ptr<Executable>>> Compiler::Compile(Group jobs) const {
  return CompileEach(*this, &Compiler::Compile, std::move(jobs));
}

std::vector<absl::StatusOr<AotResult>> Compiler::CompileAheadOfTime(
    std::vector<Job<AotOptions>> jobs) const {
  return CompileEach(*this, &Compiler::CompileAheadOfTime, std::move(jobs));
}

}  // namespace hlocc
