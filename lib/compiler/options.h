// What a user can choose about a compilation.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hlocc {

class Module;

enum class FpMode : uint8_t {
  kStrict,   // No fused multiply-add outside dot and convolution.
  kDefault,  // IEEE results; multiply-add may fuse and reductions may reassociate.
  kFast,     // Also allows reciprocals, excess precision and flushed denormals.
};

// The machine to generate code for. Empty strings mean the host's triple and its baseline.
struct MachineOptions {
  std::string triple;
  std::string cpu;  // An LLVM processor name, or "native".
  std::string features;
  std::string gpu_arch;   // Such as "sm_90". Empty means sm_80, or the device's own for a run.
  std::string cuda_path;  // The CUDA Toolkit's folder. If empty, it is searched for.

  bool optimize_for_size = false;  // On a CPU, prefers small code to fast code.
};

// Changes to a target's pipelines.
struct PipelineOptions {
  std::optional<std::string> passes;  // Replaces the optimization pipeline; see pipeline.h.
  std::vector<std::string> disabled_passes;
  std::string stop_after;  // A pass, whose first run ends the pipeline.
  bool verify_each = false;
};

// A point in a compilation at which the module can be looked at.
struct Stage {
  enum Kind : uint8_t { kBeforeOptimizations, kAfterPass, kAfterOptimizations };

  Kind kind;
  // Only for kAfterPass:
  std::string_view pass;
  bool changed = false;
  double seconds = 0;
};

// Windows onto a compilation. Either may be empty. They run on the thread that compiles the module.
struct DumpHooks {
  std::function<void(const Module& module, const Stage& stage)> on_hlo;
  // What a back end makes besides HLO, named as in XLA's dumps: "buffer-assignment.txt",
  // "ir-no-opt.ll", "ir-with-opt.ll", "s". A back end makes the text only if this is set.
  std::function<void(std::string_view name, std::string_view text)> on_artifact;
};

struct CompileOptions {
  FpMode fp = FpMode::kDefault;
  MachineOptions machine;
  // Whether arguments and results follow the module's layouts rather than being row-major.
  bool module_entry_layout = false;
  // False skips the optimization pipeline, so that Compile is RunBackend alone.
  bool optimize = true;
  // Makes an executable time each of its kernels; see Execution::Profile.
  bool profile = false;
  PipelineOptions pipeline;
  DumpHooks dump;
  // The address of the C function behind a user's custom call, or null. May be empty.
  std::function<void*(const std::string& target)> find_custom_call;
};

}  // namespace hlocc
