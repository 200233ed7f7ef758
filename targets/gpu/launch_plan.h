// What the host does to run a module on a GPU: a tree of launches, copies and control flow, on
// memory that is all placed ahead. docs/gpu.md describes its JSON form.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "targets/gpu/kernels/gpu_kernel_table.h"
#include "targets/host/signature.h"

namespace hlocc {

struct DeviceArray {
  // kCurrent and kNext are the two buffers of an array that alternates in a loop.
  // Only the steps inside a resident kernel have arrays in kShared.
  enum Buffer : uint8_t {
    kArgument,
    kResult,
    kScratch,
    kConstants,
    kCurrent,
    kNext,
    kWorkspace,
    kShared
  };

  Buffer buffer = kScratch;
  int64_t index = 0;  // Of the argument, the result or the alternating array.
  int64_t offset = 0;
  int64_t bytes = 0;

  bool operator==(const DeviceArray&) const = default;
};

// The body of a loop reads kCurrent and writes kNext. They start as `home` and `spare`, and change
// places after each trip. After the last, kCurrent is copied to `home`, unless it is `home`.
struct Alternation {
  int64_t index;
  DeviceArray home;
  DeviceArray spare;
};

struct PlanStep;
using PlanSteps = std::vector<PlanStep>;

struct PlanStep {
  enum Kind : uint8_t {
    kLaunch,  // `arrays` are the pointer parameters.
    kCopy,    // From arrays[0] to arrays[1], unless they are the same memory.
    kLoop,    // inner[0] writes the flag arrays[0], and inner[1] is the body.
    kBranch,  // arrays[0] chooses among `inner`.
    kHost,    // `arrays` are the instruction's operands and then its results.
    kKernel,  // The same for the device, before it has launches. A finished plan has none.
  };

  // Steps that any launcher can run as they are, and of which hlocc's own executor knows more.
  enum Role : uint8_t {
    kOrdinary,
    kRngStream,    // The launch of rng_kernel.h.
    kFirstSlice,   // Of a resident kernel of unknown length (resident_kernel.h),
    kLaterSlices,  // and the loop that follows it.
  };

  Kind kind;
  const Instruction* instruction = nullptr;  // Null for a copy.
  std::vector<DeviceArray> arrays;
  std::vector<PlanSteps> inner;

  Launch launch;
  std::optional<int64_t> trip_count;  // If it is known, the condition is empty.
  std::vector<Alternation> alternations;
  std::vector<DeviceArray> state;  // Of a loop, before and after it.
  int64_t host_call = 0;           // In LaunchPlan::host_calls.
  Role role = kOrdinary;
};

struct LaunchPlan {
  int sm = 0;
  Signature signature;
  PlanSteps steps;  // No array is left in kWorkspace, which is a part of the scratch.
  int64_t scratch_bytes = 0;
  int64_t alternating_arrays = 0;
  std::string constants;
  std::vector<const Instruction*> host_calls;  // One for all that are the same.
};

// Takes a module that has been through the back-end passes, and emits its kernels into `kernels`.
absl::StatusOr<LaunchPlan> BuildLaunchPlan(const Module& module, Signature signature, int sm,
                                           GpuKernelTable& kernels, const DumpHooks& dump);

std::string ToJson(const LaunchPlan& plan);

}  // namespace hlocc
