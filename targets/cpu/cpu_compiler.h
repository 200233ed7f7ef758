// The CPU target. A module becomes one object with a C interface, which is either written out or
// loaded into this process.
#pragma once

#include <span>

#include "targets/codegen/llvm_compiler.h"

namespace hlocc {

struct LoweredModule;

class CpuCompiler : public LlvmCompiler {
 public:
  std::string_view name() const override { return "cpu"; }
  const PassRegistry& passes() const override;

  absl::StatusOr<AotResult> Link(std::vector<AotResult> objects,
                                 const AotOptions& options) const override;
  absl::StatusOr<std::unique_ptr<Executable>> LoadImage(
      std::string_view image, const CompileOptions& options) const override;
  std::string Identity() const override;

 protected:
  absl::Status CheckOptions(const CompileOptions& options) const override;
  void AddOptimizationPasses(Pipeline& pipeline, const CompileOptions& options) const override;
  void AddBackendPasses(Pipeline& pipeline, const CompileOptions& options) const override;
  void ExpectCodeGeneration(const MachineOptions& options) const override;
  absl::StatusOr<std::unique_ptr<Executable>> GenerateExecutable(
      std::unique_ptr<Module> module, const CompileOptions& options) const override;
  absl::StatusOr<std::string> GenerateImage(const Module& module,
                                            const CompileOptions& options) const override;
  absl::StatusOr<std::vector<MachineOptions>> ListMachines(
      const MachineOptions& options) const override;
  absl::StatusOr<AotResult> GenerateAheadOfTime(std::span<const Version> versions,
                                                const AotOptions& options) const override;

  absl::StatusOr<int64_t> ScratchBytesOf(const Module& module,
                                         const CompileOptions& options) const override;

 private:
  struct Generated;
  absl::StatusOr<Generated> Generate(std::span<const LoweredModule> versions,
                                     const CompileOptions& options, const std::string& symbol,
                                     OutputKind output) const;
  absl::StatusOr<Generated> GenerateForHost(const Module& module,
                                            const CompileOptions& options) const;
};

}  // namespace hlocc
