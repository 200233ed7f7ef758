#include "targets/gpu/gpu_compiler.h"

#include <llvm/IR/Module.h>
#include <llvm/Target/TargetMachine.h>

#include "lib/support/log.h"
#include "lib/support/remedy.h"
#include "passes/registry.h"
#include "targets/codegen/arithmetic/ptx.h"
#include "targets/codegen/llvm_failures.h"
#include "targets/codegen/llvm_passes.h"
#include "targets/execution/host_code.h"
#include "targets/gpu/device_code.h"
#include "targets/gpu/gpu_executable.h"
#include "targets/gpu/gpu_object.h"
#include "targets/gpu/passes/gpu_pipeline.h"
#include "targets/gpu/planning/device_program.h"
#include "targets/gpu/read_only.h"
#include "targets/gpu/stream_device.h"
#include "targets/host/c_names.h"
#include "targets/host/cpu_machine.h"
#include "targets/host/custom_calls.h"
#include "targets/host/host_object.h"

namespace hlocc {
namespace {

struct Kernels {
  LaunchPlan plan;
  std::unique_ptr<llvm::Module> ir;
};

absl::StatusOr<Kernels> EmitKernels(const Module& module, const CompileOptions& options,
                                    const std::string& symbol, llvm::LLVMContext& context) {
  HLOCC_ASSIGN_OR_RETURN(const GpuDevice device, FindGpuDevice(options.machine));
  std::unique_ptr<llvm::Module> ir = NewIrModule(DeviceTarget(device.sm), symbol, context);
  lanes::ptx::SetArchitecture(*ir, device.sm);
  GpuKernelTable table(*ir, device, options.fp);
  HLOCC_ASSIGN_OR_RETURN(
      LaunchPlan plan,
      BuildLaunchPlan(module, SignatureOf(module, symbol, options.module_entry_layout), device.sm,
                      table, options.dump));
  return Kernels{std::move(plan), std::move(ir)};
}

bool IsKnownArchitecture(int sm) { return FindGpuDevice({.gpu_arch = Format("sm_{}", sm)}).ok(); }

// Where a cubin only saves time: without one, the driver compiles the PTX when it loads it.
absl::Status AssembleIfPossible(GpuProgram& program, int sm, const MachineOptions& machine) {
  const CudaToolkit toolkit(machine.cuda_path);
  if (const absl::Status found = toolkit.FindProgram("ptxas").status(); !found.ok()) {
    Log(Verbosity::kSteps, "the driver will compile the PTX, since {}", MessageOf(found));
    return absl::OkStatus();
  }
  HLOCC_ASSIGN_OR_RETURN(
      program.cubin, toolkit.Assemble(program.ptx, ArchitectureName(sm, program.plan.is_specific)));
  return absl::OkStatus();
}

absl::StatusOr<std::string> DeviceCodeAs(OutputKind output, const GpuProgram& program,
                                         const MachineOptions& machine) {
  if (output == OutputKind::kPtx) return program.ptx;
  const CudaToolkit toolkit(machine.cuda_path);
  const std::string architecture = ArchitectureName(program.plan.sm, program.plan.is_specific);
  HLOCC_ASSIGN_OR_RETURN(std::string cubin, toolkit.Assemble(program.ptx, architecture));
  return output == OutputKind::kCubin ? cubin : toolkit.Bundle(program.ptx, cubin, architecture);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Device>> CreateGpuDevice(bool is_simulated) {
  HLOCC_ASSIGN_OR_RETURN(
      const CudaDevice* gpu,
      CudaDevice::Get(is_simulated ? CudaDriver::kSimulated : CudaDriver::kInstalled));
  return StreamDevice::Create(*gpu);
}

absl::StatusOr<std::string> InstalledGpuArchitecture() {
  HLOCC_ASSIGN_OR_RETURN(const CudaDevice* device, CudaDevice::Get(CudaDriver::kInstalled));
  for (int sm = device->sm(); sm > 0; --sm) {
    if (IsKnownArchitecture(sm)) return Format("sm_{}", sm);
  }
  return UnsupportedError("this GPU is sm_{}, which is older than any that hlocc compiles for",
                          device->sm());
}

const PassRegistry& GpuCompiler::passes() const {
  static const auto* const registry = new PassRegistry(CommonPassesAnd(GpuPasses()));
  return *registry;
}

absl::Status GpuCompiler::CheckOptions(const CompileOptions& options) const {
  return FindGpuDevice(options.machine).status();
}

void GpuCompiler::AddOptimizationPasses(Pipeline& pipeline, const CompileOptions& options) const {
  AddGpuOptimizationPasses(pipeline, options);
}

void GpuCompiler::AddBackendPasses(Pipeline& pipeline, const CompileOptions& options) const {
  AddGpuBackendPasses(pipeline, options);
}

absl::StatusOr<GpuProgram> GpuCompiler::Generate(const Module& module,
                                                 const CompileOptions& options,
                                                 const std::string& symbol,
                                                 std::string* ir_text) const {
  auto context = std::make_unique<llvm::LLVMContext>();
  HLOCC_ASSIGN_OR_RETURN(Kernels kernels, EmitKernels(module, options, symbol, *context));
  const LeakOnFailure leak(context, kernels.ir);
  const DumpHooks& dump = options.dump;
  if (dump.on_artifact) dump.on_artifact("launch-plan.json", ToJson(kernels.plan));
  llvm::Module& ir = *kernels.ir;
  const int sm = kernels.plan.sm;
  HLOCC_RETURN_IF_ERROR(ShowAndVerify(ir, dump));
  HLOCC_RETURN_IF_ERROR(LinkDeviceMath(ir, sm, CudaToolkit(options.machine.cuda_path)));
  const std::unique_ptr<llvm::TargetMachine> machine = NewTargetMachine(DeviceTarget(sm, &ir));
  OptimizeKernels(ir, *machine, options.fp);
  MarkReadOnlyArrays(ir, kernels.plan);
  for (const ModuleHook& hook : PostOptimizationHooks(dump)) hook(ir);
  if (ir_text != nullptr) llvm::raw_string_ostream(*ir_text) << ir;
  HLOCC_ASSIGN_OR_RETURN(std::string ptx, GenerateCode(ir, *machine, CodeForm::kAssembly));
  if (dump.on_artifact) dump.on_artifact("ptx", ptx);
  return GpuProgram{std::move(kernels.plan), std::move(ptx)};
}

absl::StatusOr<std::unique_ptr<Executable>> GpuCompiler::GenerateExecutable(
    std::unique_ptr<Module> module, const CompileOptions& options) const {
  HLOCC_ASSIGN_OR_RETURN(GpuProgram program, Generate(*module, options, "hlocc_program"));
  program.ptx += CopyKernelPtx();
  HLOCC_ASSIGN_OR_RETURN(
      const CudaDevice* device,
      CudaDevice::Get(is_simulated_ ? CudaDriver::kSimulated : CudaDriver::kInstalled));
  const bool runs = device->sm() == program.plan.sm ||
                    (device->sm() > program.plan.sm && !program.plan.is_specific);
  if (!is_simulated_ && runs && IsKnownArchitecture(device->sm())) {
    HLOCC_RETURN_IF_ERROR(AssembleIfPossible(program, device->sm(), options.machine));
  }
  std::unique_ptr<LoadedObject> host_calls;
  if (!program.plan.host_calls.empty()) {
    auto context = std::make_unique<llvm::LLVMContext>();
    HLOCC_ASSIGN_OR_RETURN(
        HostIr host, BuildHostCalls(program.plan, {&options.machine, 1}, options.fp, *context));
    const LeakOnFailure leak(context, host.ir);
    HLOCC_RETURN_IF_ERROR(CheckRunsOnHost(host.target.triple));
    HLOCC_ASSIGN_OR_RETURN(const std::string object, CompileUnseenIr(*host.ir, {}, host.target));
    HLOCC_ASSIGN_OR_RETURN(host_calls, LoadHostCode(object, *module, options));
  }
  return NewGpuExecutable(std::move(module), std::move(program), std::move(host_calls), *device,
                          options.profile);
}

absl::StatusOr<int64_t> GpuCompiler::ScratchBytesOf(const Module& module,
                                                    const CompileOptions& options) const {
  HLOCC_ASSIGN_OR_RETURN(const DeviceProgram program, PlanDeviceProgram(module, options.dump));
  return CInterface{.shared_bytes = program.scratch_bytes}.ScratchBytes(1);
}

absl::StatusOr<AotResult> GpuCompiler::GenerateObject(const Module& module,
                                                      const GpuProgram& program,
                                                      const AotOptions& options) const {
  HLOCC_RETURN_IF_ERROR(CustomCallSymbols(module, program.plan.signature.symbol).status());
  HLOCC_ASSIGN_OR_RETURN(const auto machines, ListVersions(options.machine));
  auto context = std::make_unique<llvm::LLVMContext>();
  HLOCC_ASSIGN_OR_RETURN(HostIr host, BuildHostCalls(program.plan, machines, options.fp, *context));
  HLOCC_ASSIGN_OR_RETURN(auto object, GpuObject::Build(program, std::move(host)));
  const LeakOnFailure leak(context, object);
  std::vector<AotResult> result(1);
  result[0].symbol = program.plan.signature.symbol;
  result[0].header = GenerateHeader(object->interface());
  result[0].libraries = object->interface().libraries;
  HLOCC_ASSIGN_OR_RETURN(result[0].code,
                         CompileUnseenIr(object->ir(), object->data(), object->target()));
  return Link(std::move(result), options);
}

absl::StatusOr<AotResult> GpuCompiler::GenerateAheadOfTime(std::span<const Version> versions,
                                                           const AotOptions& options) const {
  const Module& module = *versions[0].module;
  AotResult result{options.symbol.empty() ? SafeSymbol(module.name()) : options.symbol};
  HLOCC_RETURN_IF_ERROR(CheckSymbol(result.symbol));
  const OutputKind output = options.output;
  if (output == OutputKind::kAssembly)
    return WithRemedy(Remedy::kEmitPtx, Error("a GPU's assembly is PTX"));
  HLOCC_ASSIGN_OR_RETURN(GpuProgram program,
                         Generate(module, options, result.symbol,
                                  output == OutputKind::kLlvmIr ? &result.code : nullptr));
  if (output == OutputKind::kLlvmIr) return result;
  if (!IsDeviceCode(output)) {
    program.ptx += CopyKernelPtx();
    HLOCC_RETURN_IF_ERROR(AssembleIfPossible(program, program.plan.sm, options.machine));
    return GenerateObject(module, program, options);
  }
  HLOCC_ASSIGN_OR_RETURN(result.code, DeviceCodeAs(output, program, options.machine));
  result.launch_plan = ToJson(program.plan);
  result.constants = std::move(program.plan.constants);
  return result;
}

absl::StatusOr<AotResult> GpuCompiler::Link(std::vector<AotResult> objects,
                                            const AotOptions& options) const {
  return LinkHostObjects(std::move(objects), options);
}

}  // namespace hlocc
