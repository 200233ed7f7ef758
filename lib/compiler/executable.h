// A compiled module, and a run of it.
//
// Running has two steps so that it can be timed: Prepare allocates the buffers and starts the
// threads, and Execution::Run only computes.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "lib/ir/module.h"

struct hlocc_collectives;

namespace hlocc {

struct RunOptions {
  int threads = 1;  // With the calling one.
  // Called for each array of an infeed's or outfeed's data, depth first. Without the callback, a
  // program that reaches such an instruction fails.
  std::function<absl::StatusOr<Literal>(const Shape& array)> infeed;
  std::function<absl::Status(const Literal& array)> outfeed;
  // How this device reaches the others, for a module that has several. See hlocc_runtime.h.
  hlocc_collectives* collectives = nullptr;
  // Makes the numbers that `rng` draws repeatable. Without it, every run draws new ones.
  std::optional<uint64_t> seed;
};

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

// An executable bound to arguments, with room for its results. For one thread at a time.
class Execution {
 public:
  virtual ~Execution() = default;

  // Does the whole computation. Never writes to the arguments, so it can be repeated.
  virtual absl::Status Run() = 0;
  // The value of the entry's root in the last run. The next run may overwrite its bytes.
  virtual absl::StatusOr<Literal> Result() = 0;
  // Totals over all runs so far. Empty unless the module was compiled with `profile`.
  virtual std::vector<KernelProfile> Profile() const { return {}; }
  // Those of the last run. Empty for most targets.
  virtual std::vector<Counter> Counters() const { return {}; }
};

class Executable {
 public:
  explicit Executable(std::unique_ptr<Module> module) : module_(std::move(module)) {}
  virtual ~Executable() = default;

  // As the back-end passes left it.
  const Module& module() const { return *module_; }

  // The memory that a run needs besides its arguments and results; 0 if that is not known ahead.
  virtual int64_t ScratchBytes(int threads) const = 0;

  // Takes a literal for each parameter of the entry, and checks their shapes. The executable must
  // outlive the execution.
  absl::StatusOr<std::unique_ptr<Execution>> Prepare(std::vector<Literal> arguments,
                                                     RunOptions options = {}) const;
  // Prepares and runs once.
  absl::StatusOr<Literal> Run(std::vector<Literal> arguments, RunOptions options = {}) const;

 protected:
  // An argument's arrays are aligned only as their element type needs.
  virtual absl::StatusOr<std::unique_ptr<Execution>> NewExecution(std::vector<Literal> arguments,
                                                                  RunOptions options) const = 0;

 private:
  std::unique_ptr<Module> module_;
};

}  // namespace hlocc
