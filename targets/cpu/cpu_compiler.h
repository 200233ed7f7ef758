// The CPU target. A module becomes one object with a C interface, which is either written out or
// loaded into this process.
#pragma once

#include <span>

#include "targets/codegen/llvm_compiler.h"

namespace llvm {
class LLVMContext;
}

namespace hlocc {

class ConstantPool;
struct ProgramIr;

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
  absl::StatusOr<AotResult> GenerateTogether(std::vector<Job<AotOptions>> jobs,
                                             const AotOptions& options,
                                             size_t& culprit) const override;

  absl::StatusOr<int64_t> ScratchBytesOf(const Module& module,
                                         const CompileOptions& options) const override;

 private:
  struct Generated;
  absl::StatusOr<Generated> GenerateForHost(const Module& module, const CompileOptions& options,
                                            ConstantPool& pool) const;
  absl::StatusOr<ProgramIr> BuildIr(std::span<const Version> versions, const AotOptions& options,
                                    ConstantPool& pool, llvm::LLVMContext& context) const;
  absl::StatusOr<AotResult> CompileGroup(const std::vector<ProgramIr*>& group,
                                         const ConstantPool& pool, OutputKind output) const;
};

}  // namespace hlocc
