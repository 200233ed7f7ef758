#include "targets/registry.h"

#include "lib/support/containment.h"
#include "passes/pipelines.h"
#include "passes/registry.h"
#include "targets/cpu/cpu_compiler.h"
#include "targets/execution/host_device.h"
#include "targets/gpu/gpu_compiler.h"
#include "targets/interpreter/interpreter.h"

namespace hlocc {
namespace {

struct Target {
  std::string_view name;
  std::unique_ptr<Compiler> (*create)();
  absl::StatusOr<std::unique_ptr<Device>> (*create_device)(const DeviceOptions&);
};

template <typename T, auto... kArguments>
std::unique_ptr<Compiler> Create() {
  return std::make_unique<T>(kArguments...);
}

template <bool kIsSimulated>
absl::StatusOr<std::unique_ptr<Device>> CreateGpu(const DeviceOptions&) {
  return CreateGpuDevice(kIsSimulated);
}

constexpr Target kTargets[] = {
    {"cpu", Create<CpuCompiler>, HostDevice::Create},
    {"gpu", Create<GpuCompiler>, CreateGpu</*kIsSimulated=*/false>},
    {"gpu-sim", Create<GpuCompiler, /*is_simulated=*/true>, CreateGpu</*kIsSimulated=*/true>},
    {"interpreter", CreateInterpreter, HostDevice::Create}};

absl::StatusOr<const Target*> FindTarget(std::string_view name) {
  const Target* target = std::ranges::find(kTargets, name, &Target::name);
  if (target != std::end(kTargets)) return target;
  return Error("unknown target '{}'; the targets are {}", name, fmt::join(TargetNames(), ", "));
}

class TargetIndependentCompiler : public Compiler {
 public:
  TargetIndependentCompiler() : passes_(CommonPasses()) {
    for (const Target& target : kTargets) {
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
    pipeline.Add("barrier-removal,tuple-simplifier,dce");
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
  for (const Target& target : kTargets) names.push_back(target.name);
  return names;
}

absl::StatusOr<std::unique_ptr<Compiler>> CreateCompiler(std::string_view target) {
  return CatchFailures([&]() -> absl::StatusOr<std::unique_ptr<Compiler>> {
    HLOCC_ASSIGN_OR_RETURN(const Target* found, FindTarget(target));
    return found->create();
  });
}

absl::StatusOr<std::unique_ptr<Device>> CreateDevice(std::string_view target,
                                                     const DeviceOptions& options) {
  return CatchFailures([&]() -> absl::StatusOr<std::unique_ptr<Device>> {
    HLOCC_ASSIGN_OR_RETURN(const Target* found, FindTarget(target));
    return found->create_device(options);
  });
}

std::unique_ptr<Compiler> CreateTargetIndependentCompiler() {
  return std::make_unique<TargetIndependentCompiler>();
}

}  // namespace hlocc
