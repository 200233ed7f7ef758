// What `run` and `bench` share: the flags for data, and the steps around running a module.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lib/io/binding.h"
#include "lib/io/compare.h"
#include "tools/hlocc/devices.h"
#include "tools/hlocc/driver.h"

namespace hlocc {

// One module on its way from text to checked results.
struct Trial {
  double argument_and_result_bytes = 0;
  int64_t devices = 1;
  bool has_whole_arrays = false;  // The devices then all give the same results.
  std::vector<ArraySlot> results;
  std::vector<Literal> arguments;                // With several devices, those of each in turn.
  std::optional<std::vector<Literal>> expected;  // From --expect.
  Job<CompileOptions> job;
  std::unique_ptr<Module> reference;  // A copy for the reference target.
  std::optional<uint64_t> seed;       // Of `rng`.
  std::string output;                 // Where the results go, if anywhere.

  // The state of a run.
  size_t infeeds_taken = 0;
  std::vector<NamedArray> outfeed;

  void Rewind() {
    infeeds_taken = 0;
    outfeed.clear();
  }
};

class Runner {
 public:
  enum Flags : uint8_t { kAllFlags, kOnlyInputs };  // The latter has none for saving or expecting.

  explicit Runner(Driver& driver, Flags which = kAllFlags);
  // For data in files that lie beside each module, so that one process can serve many.
  void AddSuffixFlags();
  // After Driver::Start. Opens the data files and loads the libraries, or ends the process.
  void Start();

  Devices& devices() { return devices_; }
  int threads() const { return static_cast<int>(threads_); }
  const Tolerance& tolerance() const { return tolerance_; }
  // Ends the process if `output` is a file that is read.
  void CheckOutput(const std::string& output) const;
  bool has_reference() const { return !reference_.empty(); }
  bool saves_results() const { return !output_.empty(); }
  bool saves_outfeed() const { return !outfeed_.empty(); }
  // What results are checked against, such as "interpreter"; empty if nothing.
  std::string Judges() const;

  // Loads the module and its arguments.
  absl::StatusOr<Trial> Load(const Unit& unit) const;
  // The execution refers to `trial`.
  absl::StatusOr<std::unique_ptr<Execution>> Prepare(
      const std::shared_ptr<const Executable>& executable, Trial& trial) const;
  // What the execution has computed, as the user sees it.
  static absl::StatusOr<Literal> ResultOf(Execution& execution, const Trial& trial);
  absl::Status Save(const Literal& result, const Trial& trial) const;
  // A line for each result that differs from --expect or --reference.
  absl::StatusOr<std::vector<std::string>> Compare(const Literal& result, Trial& trial) const;

 private:
  absl::StatusOr<std::vector<Literal>> ReadArrays(const Module& module,
                                                  std::span<const ArraySlot> slots,
                                                  std::span<const StoredArray> arrays) const;
  absl::StatusOr<std::vector<Literal>> MakeArguments(const Module& module,
                                                     std::span<const ArraySlot> slots,
                                                     std::span<const StoredArray> recorded,
                                                     int64_t devices) const;
  absl::StatusOr<std::vector<Literal>> RunReference(Trial& trial) const;

  Driver& driver_;
  Devices devices_;
  std::vector<std::string> inputs_, expectations_, infeeds_, libraries_;
  std::string output_, outfeed_, reference_;
  std::string input_suffix_, output_suffix_;
  Tolerance tolerance_;
  int64_t threads_;

  std::vector<StoredArray> input_arrays_, expected_arrays_, infeed_arrays_;
  std::unique_ptr<Compiler> reference_compiler_;
};

}  // namespace hlocc
