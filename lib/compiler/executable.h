// A compiled module, and runs of it.
//
// Execute runs it on a device and buffers that the caller keeps. Prepare and Run are for literals:
// they make a device and buffers of their own, and then make the same call.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "lib/compiler/device.h"
#include "lib/compiler/entry_arrays.h"
#include "lib/ir/module.h"

struct hlocc_collectives;

namespace hlocc {

struct KernelProfile {
  const Instruction* instruction;  // In Executable::module().
  int64_t calls = 0;
  double seconds = 0;  // Of all calls.
};

// Something that a run counted, such as the bytes that a simulated GPU moved.
struct Counter {
  std::string name;
  int64_t value = 0;
};

// What runs have measured. For one run at a time.
class Measurements {
 public:
  void Add(const KernelProfile& kernel);
  // Totals over all runs so far. Empty unless the module was compiled with `profile`.
  const std::vector<KernelProfile>& profile() const { return profile_; }

  std::vector<Counter> counters;  // Those of the last run. Empty for most targets.

 private:
  std::vector<KernelProfile> profile_;
  absl::flat_hash_map<const Instruction*, size_t> rows_;
};

// A Python callback that a run has reached.
struct PythonCall {
  std::string_view backend_config;  // JAX numbers its callbacks here: "{index = 0 : ui64}".
  std::string_view source_line;     // "model.py:12".
  std::vector<Literal> operands;    // Its arrays, which last only as long as the call.
  std::vector<Literal> results;     // The arrays to fill, likewise.
};

// What a run may reach besides its buffers.
struct RunContext {
  // Called for each array of an infeed's or outfeed's data, depth first. Without the callback, a
  // program that reaches such an instruction fails.
  std::function<absl::StatusOr<Literal>(const Shape& array)> infeed;
  std::function<absl::Status(const Literal& array)> outfeed;
  // How this device reaches the others, for a module that has several. See hlocc_runtime.h.
  hlocc_collectives* collectives = nullptr;
  // Makes the numbers that `rng` draws repeatable. Without it, every run draws new ones.
  std::optional<uint64_t> seed;
  Measurements* measurements = nullptr;
  // Stands in for Python. Without it, a program that reaches a Python callback fails.
  std::function<absl::Status(PythonCall& call)> python_callback;
  void* user_data = nullptr;  // Custom calls of compiled code find it in their context.
};

// For Prepare and Run: the size of their device, and then the context of its runs.
struct RunOptions {
  int threads = 1;  // With the calling one.
  decltype(RunContext::infeed) infeed;
  decltype(RunContext::outfeed) outfeed;
  hlocc_collectives* collectives = nullptr;
  std::optional<uint64_t> seed;
  decltype(RunContext::python_callback) python_callback;
};

// An executable bound to arguments, with room for its results. For one thread at a time.
class Execution {
 public:
  virtual ~Execution() = default;

  // Does the whole computation. Never writes to the arguments, so it can be repeated.
  virtual absl::Status Run() = 0;
  // The value of the entry's root in the last run. The next run may overwrite its bytes.
  virtual absl::StatusOr<Literal> Result() = 0;
  // As Measurements has them.
  virtual std::vector<KernelProfile> Profile() const { return {}; }
  virtual std::vector<Counter> Counters() const { return {}; }
};

// Every method may be called from several threads at once.
class Executable {
 public:
  virtual ~Executable() = default;

  // As the back-end passes left it.
  const Module& module() const { return *module_; }
  const EntryArrays& arrays() const { return arrays_; }

  // The memory that a run needs besides its arguments and results; 0 if that is not known ahead.
  virtual int64_t ScratchBytes(int threads) const = 0;

  // Takes a buffer for each of arrays(), and returns when the results are in theirs. A result
  // overlaps nothing, but to donate an argument, pass its buffer as the result that arrays() names.
  // After a failure the results are undefined, and so what was donated is lost.
  absl::Status Execute(Device& device, std::span<const Buffer> arguments,
                       std::span<const Buffer> results, const RunContext& context = {}) const;

  // Takes a literal for each parameter of the entry, and checks their shapes. The executable must
  // outlive the execution.
  absl::StatusOr<std::unique_ptr<Execution>> Prepare(std::vector<Literal> arguments,
                                                     RunOptions options = {}) const;
  // Prepares and runs once.
  absl::StatusOr<Literal> Run(std::vector<Literal> arguments, RunOptions options = {}) const;

 protected:
  Executable(std::unique_ptr<Module> module, MemoryKind memory)
      : module_(std::move(module)), arrays_(*module_), memory_(memory) {}

  virtual absl::StatusOr<std::unique_ptr<Device>> NewDevice(const DeviceOptions& options) const = 0;
  // How much of ScratchBytes the device provides.
  virtual int64_t FrameScratchBytes(int threads) const { return ScratchBytes(threads); }
  // The device is of NewDevice's class, and the frame's arrays have been checked.
  virtual absl::Status Call(Device& device, const CallFrame& frame,
                            const RunContext& context) const = 0;

 private:
  class LiteralExecution;

  // Checks the buffers, and puts them in a frame with scratch.
  absl::StatusOr<Device::Lease> Bind(Device& device, std::span<const Buffer> arguments,
                                     std::span<const Buffer> results) const;
  absl::Status CheckOverlaps(std::span<Device::Extent> extents) const;

  std::unique_ptr<Module> module_;
  EntryArrays arrays_;
  MemoryKind memory_;
};

}  // namespace hlocc
