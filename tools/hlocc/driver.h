// What the subcommands share: the flags that choose a target and its passes, reading the modules,
// dumps, and the exit status.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "lib/compiler/compiler.h"
#include "lib/compiler/dump.h"
#include "lib/read/read_module.h"
#include "tools/hlocc/bound_weights.h"
#include "tools/hlocc/exit.h"
#include "tools/hlocc/flags.h"

namespace hlocc {

// One module's text: a file, or a part of one under --split-input-file.
struct Unit {
  std::string name;
  absl::StatusOr<std::shared_ptr<const SourceFile>> source;
};

// A module for one choice from the lists of --dim.
struct SizedModule {
  std::unique_ptr<Module> module;
  std::vector<std::pair<std::string, int64_t>> sizes;  // Of the lists that it has a use for.
};

// As hlocc spells it; XLA's tools also say "CPU", "Host" and "CUDA".
std::string CanonicalTargetName(std::string name);

class Driver {
 public:
  // With an empty `default_target`, the pipeline is the target-independent one.
  Driver(CommandHelp help, std::string default_target);

  // A command adds its own flags before Start, and may set options there too.
  FlagSet& flags() { return flags_; }
  CompileOptions& options() { return options_; }
  // --triple, --cpu, --features, --gpu-arch and --cuda-path.
  void AddMachineFlags(bool advanced);
  // Lets --dim take a list, for LoadEachSize.
  void AllowSizeLists() { allows_size_lists_ = true; }
  // --bind, --cast-inputs and --allow-unused-weights.
  void AddWeightFlags() { weights_.AddFlags(flags_); }

  // Reads the command line. Ends the process after a mistake, --list-passes or --print-pipeline.
  void Start(Arguments arguments);

  const Compiler& compiler() const { return *compiler_; }
  bool targets_gpu() const { return compiler_->name().starts_with("gpu"); }
  const std::vector<std::string>& files() const { return files_; }
  const BoundWeights& weights() const { return weights_; }
  bool has_seed() const { return seed_ >= 0; }
  uint64_t seed() const { return has_seed() ? seed_ : 0; }

  // The modules' texts in one of files().
  std::vector<Unit> Read(const std::string& file) const;
  // For a command that takes one module. Ends the process if there are more.
  Unit ReadOnlyUnit() const;
  // Parses, verifies, binds weights, and fills elided constants if asked to. For `verbatim`, see
  // ParseOptions.
  absl::StatusOr<std::unique_ptr<Module>> Load(const Unit& unit, bool verify = true,
                                               bool verbatim = false);
  // The same, with the arguments that the file records. `inputs` give the symbolic sizes.
  absl::StatusOr<ModuleFile> LoadFor(const Unit& unit, std::span<const StoredArray> inputs,
                                     bool verify = true, bool verbatim = false);
  // A module for each combination of sizes. The last list changes fastest.
  absl::StatusOr<std::vector<SizedModule>> LoadEachSize(const Unit& unit);
  // After the last module. Ends the process if none took any bound weight, or a list of sizes.
  void FinishLoading();
  // The options for compiling `module`, with its dumps.
  CompileOptions OptionsFor(const Module& module) const;

  // An error, located at the module's largest array, if `bytes` exceed --max-memory.
  absl::Status CheckMemory(std::string_view what, double bytes, const Module& module) const;
  // Ends the process if `output` is one of files(), the weights or `other_inputs`, or an earlier
  // output.
  void CheckOutput(const std::string& output, std::span<const std::string> other_inputs = {});

  // Reports an error, which makes the exit status 1. Returns whether the status is OK.
  bool Check(const absl::Status& status, const Unit* unit = nullptr);
  // The value, or else reports the error and finishes.
  template <typename T>
  T ValueOrExit(absl::StatusOr<T> result, const Unit* unit = nullptr) {
    if (!Check(result.status(), unit)) Finish();
    return *std::move(result);
  }
  // Prints the pass times if asked to, and ends the process: with `status` if there was no error.
  [[noreturn]] void Finish(ExitStatus status = kDone);

 private:
  struct SizeList {
    std::string name;
    Dims sizes;
    bool is_used = false;
  };

  absl::Status SetSizes(const std::string& text);
  void AddCommonFlags();
  void CheckPipelineFlags() const;
  absl::Status FillConstants(Module& module) const;

  FlagSet flags_;
  std::string target_;
  CompileOptions options_;
  stablehlo::ImportOptions import_;
  bool allows_size_lists_ = false;
  std::vector<SizeList> size_lists_;  // Of two or more.
  BoundWeights weights_;
  DumpOptions dump_;
  bool list_passes_ = false;
  bool print_pipeline_ = false;
  bool split_input_ = false;
  bool fill_elided_constants_ = false;
  int verbosity_ = 0;
  int64_t seed_ = -1;
  int64_t replicas_ = 0;  // 0 leaves the count in the module's header.
  int64_t partitions_ = 0;
  std::optional<int64_t> max_memory_;

  std::vector<std::string> files_;
  std::vector<std::string> destinations_;  // Of the outputs.
  std::unique_ptr<Compiler> compiler_;
  std::unique_ptr<Dumper> dumper_;
  bool failed_ = false;
};

}  // namespace hlocc
