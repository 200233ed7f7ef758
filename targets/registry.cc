#include "targets/registry.h"

#include "passes/pipelines.h"
#include "passes/registry.h"
#include "targets/cpu/cpu_compiler.h"
#include "targets/gpu/gpu_compiler.h"
#include "targets/interpreter/interpreter.h"

namespace hlocc {
namespace {

struct Target {
  std::string_view name;
  std::unique_ptr<Compiler> (*create)();
};

template <typename T, auto... kArguments>
std::unique_ptr<Compiler> Create() {
  return std::make_unique<T>(kArguments...);
}

const std::vector<Target>& Targets() {
  static const auto* const targets =
      new std::vector<Target>{{"cpu", Create<CpuCompiler>},
                              {"gpu", Create<GpuCompiler>},
                              {"gpu-sim", Create<GpuCompiler, /*is_simulated=*/true>},
                              {"interpreter", CreateInterpreter}};
  return *targets;
}

class TargetIndependentCompiler : public Compiler {
 public:
  TargetIndependentCompiler() : passes_(CommonPasses()) {
    for (const Target& target : Targets()) {
      const std::unique_ptr<Compiler> compiler = target.create();
      for (const Pass& pass : compiler->passes()) {
        if (std::ranges::find(passes_, pass.name, &Pass::name) == passes_.end())
          passes_.push_back(pass);
      }
    }
  }

  std::string_view name() const override { return ""; }
  const PassRegistry& passes() const override { return passes_; }

 private:
  void AddOptimizationPasses(Pipeline& pipeline, const CompileOptions&) const override {
    AddTargetIndependentPasses(pipeline);
    // A module that is only printed may hold collectives and elided constants.
    HLOCC_CHECK(
        pipeline.Customize({.disabled_passes = {"expand-collectives", "check-runnable"}}).ok());
  }
  void AddBackendPasses(Pipeline&, const CompileOptions&) const override {}
  absl::StatusOr<std::unique_ptr<Executable>> GenerateExecutable(
      std::unique_ptr<Module>, const CompileOptions&) const override {
    return Error("running a module takes a target");
  }

  PassRegistry passes_;
};

}  // namespace

std::vector<std::string_view> TargetNames() {
  std::vector<std::string_view> names;
  for (const Target& target : Targets()) names.push_back(target.name);
  return names;
}

absl::StatusOr<std::unique_ptr<Compiler>> CreateCompiler(std::string_view target) {
  for (const Target& known : Targets()) {
    if (known.name == target) return known.create();
  }
  return Error("unknown target '{}'; the targets are {}", target, fmt::join(TargetNames(), ", "));
}

std::unique_ptr<Compiler> CreateTargetIndependentCompiler() {
  return std::make_unique<TargetIndependentCompiler>();
}

}  // namespace hlocc
