// The interface of a target. A target supplies two pipelines and a code generator:
//
//   RunHloPasses   the optimization pipeline
//   RunBackend     the back-end pipeline, then code generation; takes any verified module
//   Compile        one and then the other
//
// The back-end pipeline does only what code generation needs, and changes nothing the second time,
// so a module can be printed after both pipelines, edited, and given to RunBackend. Every method
// may be called from several threads at once.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "lib/compiler/executable.h"
#include "lib/compiler/options.h"
#include "lib/compiler/pipeline.h"

namespace hlocc {

enum class OutputKind : uint8_t {
  kObject,
  kStaticLibrary,
  kSharedLibrary,
  kAssembly,
  kLlvmIr,
  // Only a GPU's kernels, which come with a launch plan rather than a header:
  kPtx,
  kCubin,
  kFatbin,
};

constexpr bool IsText(OutputKind output) {
  return output >= OutputKind::kAssembly && output <= OutputKind::kPtx;
}
constexpr bool IsDeviceCode(OutputKind output) { return output >= OutputKind::kPtx; }

struct AotOptions : CompileOptions {
  // The function's name, and the prefix of every other global symbol. If empty, the module's name.
  std::string symbol;
  OutputKind output = OutputKind::kObject;
  // If set, large constants go to a weights file rather than into the code. This gets the file's
  // bytes, a piece at a time and in order.
  std::function<absl::Status(std::string_view bytes)> write_weights;
};

struct AotResult {
  std::string symbol;
  std::string code;  // The bytes of the output file.
  std::string header;
  std::vector<std::string> libraries;  // What to link besides libc and libm: "lapack".
  // For device code: the launch plan, as JSON, and the bytes of the constants that it refers to.
  std::string launch_plan;
  std::string constants;
};

// One module of a group.
template <typename Options>
struct Job {
  std::unique_ptr<Module> module;
  Options options;
};

// A constant written `{...}` can be optimized around, but not run. The error says what to do.
absl::Status CheckNoElidedConstants(const Module& module);

class Compiler {
 public:
  virtual ~Compiler() = default;

  virtual std::string_view name() const = 0;
  // The target-independent passes and the target's own.
  virtual const PassRegistry& passes() const = 0;

  // The target's pipelines with the changes that `options` ask for.
  absl::StatusOr<Pipeline> OptimizationPipeline(const CompileOptions& options) const;
  absl::StatusOr<Pipeline> BackendPipeline(const CompileOptions& options) const;
  // One followed by the other, customized as a whole: a replacement stands for both.
  absl::StatusOr<Pipeline> WholePipeline(const CompileOptions& options) const;

  absl::StatusOr<std::unique_ptr<Module>> RunHloPasses(std::unique_ptr<Module> module,
                                                       const CompileOptions& options = {}) const;
  absl::StatusOr<std::unique_ptr<Executable>> RunBackend(std::unique_ptr<Module> module,
                                                         const CompileOptions& options = {}) const;
  absl::StatusOr<std::unique_ptr<Executable>> Compile(std::unique_ptr<Module> module,
                                                      const CompileOptions& options = {}) const;
  absl::StatusOr<AotResult> CompileAheadOfTime(std::unique_ptr<Module> module,
                                               const AotOptions& options) const;
  // One output, with one header, that has a function for each of one or more jobs. On a CPU, equal
  // constants are stored once. The machine, the kind of output and the weights file are those of
  // `options`. If an error is one job's, `culprit` gets its index.
  absl::StatusOr<AotResult> CompileTogether(std::vector<Job<AotOptions>> jobs,
                                            const AotOptions& options,
                                            size_t* culprit = nullptr) const;
  // Compile in two steps, with bytes between them that can be kept. Only a compiler with the same
  // Identity loads them. The executable's module then has its large constants elided.
  absl::StatusOr<std::string> CompileToImage(std::unique_ptr<Module> module,
                                             const CompileOptions& options = {}) const;
  virtual absl::StatusOr<std::unique_ptr<Executable>> LoadImage(
      std::string_view image, const CompileOptions& options = {}) const;
  // Differs with the build of hlocc, and with the machine that it runs on.
  virtual std::string Identity() const { return ""; }
  // Makes one object or library, with one header, out of modules that were each compiled to an
  // object for the triple of `options`. They share no constants.
  virtual absl::StatusOr<AotResult> Link(std::vector<AotResult> objects,
                                         const AotOptions& options) const;

  // Runs WholePipeline and generates no code. Returns whether the module changed.
  absl::StatusOr<bool> RunAllPasses(Module& module, const CompileOptions& options = {}) const;
  // The scratch memory that Compile's result would need on one thread. Allocates none of it, and
  // takes elided constants.
  absl::StatusOr<int64_t> PlanScratchBytes(std::unique_ptr<Module> module,
                                           const CompileOptions& options = {}) const;

  // The first four for a group of modules, in parallel. Result i belongs to job i.
  using Group = std::vector<Job<CompileOptions>>;
  std::vector<absl::StatusOr<std::unique_ptr<Module>>> RunHloPasses(Group jobs) const;
  std::vector<absl::StatusOr<std::unique_ptr<Executable>>> RunBackend(Group jobs) const;
  std::vector<absl::StatusOr<std::unique_ptr<Executable>>> Compile(Group jobs) const;
  std::vector<absl::StatusOr<AotResult>> CompileAheadOfTime(
      std::vector<Job<AotOptions>> jobs) const;

 protected:
  // The two methods that follow see only options that have passed.
  virtual absl::Status CheckOptions(const CompileOptions&) const { return absl::OkStatus(); }
  virtual void AddOptimizationPasses(Pipeline& pipeline, const CompileOptions& options) const = 0;
  virtual void AddBackendPasses(Pipeline& pipeline, const CompileOptions& options) const = 0;

  // Says that code generation will follow the passes, so that it can get ready meanwhile.
  virtual void ExpectCodeGeneration(const MachineOptions&) const {}
  // Takes a module that has been through the back-end pipeline and has no elided constant.
  virtual absl::StatusOr<std::unique_ptr<Executable>> GenerateExecutable(
      std::unique_ptr<Module> module, const CompileOptions& options) const = 0;

  // The same. Unless a target overrides it, an error.
  virtual absl::StatusOr<std::string> GenerateImage(const Module& module,
                                                    const CompileOptions& options) const;

  // A module as both pipelines left it for one machine.
  struct Version {
    std::unique_ptr<Module> module;
    MachineOptions machine;
  };
  // The machines that one output is to have code for, best first. The passes run once for each.
  virtual absl::StatusOr<std::vector<MachineOptions>> ListMachines(
      const MachineOptions& options) const {
    return std::vector{options};
  }
  absl::StatusOr<std::vector<Version>> LowerForEachMachine(std::unique_ptr<Module> module,
                                                           const CompileOptions& options) const;
  // Unless a target overrides it, an error.
  virtual absl::StatusOr<AotResult> GenerateAheadOfTime(std::span<const Version> versions,
                                                        const AotOptions& options) const;
  // Unless a target overrides it, each job is compiled alone and the objects are linked.
  virtual absl::StatusOr<AotResult> GenerateTogether(std::vector<Job<AotOptions>> jobs,
                                                     const AotOptions& options,
                                                     size_t& culprit) const;

  // Takes a module that has been through the back-end pipeline. Only constants larger than this
  // may be elided. Unless a target overrides it, an error.
  static constexpr int64_t kMaxPlannedConstantBytes = 1 << 16;
  virtual absl::StatusOr<int64_t> ScratchBytesOf(const Module& module,
                                                 const CompileOptions& options) const;

 private:
  absl::Status PrepareForCodeGeneration(Module& module, const CompileOptions& options) const;
};

}  // namespace hlocc
