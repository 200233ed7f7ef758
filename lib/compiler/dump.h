// Shows the stages of compilations through their dump hooks: as files named as XLA names them,
//
//   module_0000.jit_f.before_optimizations.txt
//   module_0000.jit_f.0003.after_algsimp.txt
//   module_0000.jit_f.cpu_after_optimizations.txt
//   module_0000.jit_f.ir-with-opt.ll
//
// as a diff for each pass, and as a table of the time that each pass took.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "lib/compiler/options.h"
#include "lib/ir/module.h"

namespace hlocc {

struct DumpOptions {
  std::string directory;  // Empty for no files.
  // A POSIX extended regular expression. A pass whose name has a match gets a file when it changes
  // the module. It also limits `print_changed`.
  std::string passes;
  bool print_changed = false;  // On standard error.
  bool time_passes = false;
  std::vector<std::string> inputs;  // Files that no dump may replace.
};

class Dumper {
 public:
  // Fails on a bad regular expression.
  static absl::StatusOr<std::unique_ptr<Dumper>> Create(DumpOptions options);
  ~Dumper();

  // Hooks for one compilation of `module`, which gets the next number. `target` may be empty. The
  // dumper must outlive the compilation.
  DumpHooks HooksFor(const Module& module, std::string_view target);

  // The first failure to write a file.
  absl::Status status() const;
  // The passes of all modules so far, slowest first.
  std::string PassTimes() const;

 private:
  struct State;
  class ModuleDumper;
  explicit Dumper(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace hlocc
