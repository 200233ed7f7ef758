// The GPU target. A module becomes kernels in PTX, and a plan by which the host launches them.
#pragma once

#include <span>

#include "targets/codegen/llvm_compiler.h"

namespace hlocc {

struct GpuProgram;

// The hooks see the kernels' IR.
class GpuCompiler : public LlvmCompiler {
 public:
  // A simulated compiler makes the same code, but its executables run on the PTX interpreter.
  explicit GpuCompiler(bool is_simulated = false) : is_simulated_(is_simulated) {}

  std::string_view name() const override { return is_simulated_ ? "gpu-sim" : "gpu"; }
  const PassRegistry& passes() const override;

  absl::StatusOr<AotResult> Link(std::vector<AotResult> objects,
                                 const AotOptions& options) const override;

 protected:
  absl::Status CheckOptions(const CompileOptions& options) const override;
  void AddOptimizationPasses(Pipeline& pipeline, const CompileOptions& options) const override;
  void AddBackendPasses(Pipeline& pipeline, const CompileOptions& options) const override;
  absl::StatusOr<std::unique_ptr<Executable>> GenerateExecutable(
      std::unique_ptr<Module> module, const CompileOptions& options) const override;
  absl::StatusOr<AotResult> GenerateAheadOfTime(std::span<const Version> versions,
                                                const AotOptions& options) const override;
  absl::StatusOr<int64_t> ScratchBytesOf(const Module& module,
                                         const CompileOptions& options) const override;

 private:
  // Has no cubin. If `ir_text` is set, it gets the optimized IR.
  absl::StatusOr<GpuProgram> Generate(const Module& module, const CompileOptions& options,
                                      const std::string& symbol,
                                      std::string* ir_text = nullptr) const;
  absl::StatusOr<AotResult> GenerateObject(const Module& module, const GpuProgram& program,
                                           const AotOptions& options) const;

  bool is_simulated_;
};

// This machine's first GPU, or the simulator's.
absl::StatusOr<std::unique_ptr<Device>> CreateGpuDevice(bool is_simulated);

// What to give as `gpu_arch` to get the best code for this machine's GPU.
absl::StatusOr<std::string> InstalledGpuArchitecture();

}  // namespace hlocc
