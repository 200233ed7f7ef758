// Target machines that are ready for use.
//
// A machine serves one thread at a time, and setting one up takes about as long as a small kernel
// does to compile. So they are kept and passed on, and the first is made on another core while the
// HLO passes run.
#pragma once

#include <deque>
#include <future>
#include <map>
#include <mutex>

#include "targets/codegen/llvm_target.h"

namespace hlocc {

// Safe to use from several threads.
class MachinePool {
 public:
  ~MachinePool();

  // Starts making a machine for `target` that will compile functions for `function_target`.
  void Prepare(const LlvmTarget& target, const LlvmTarget& function_target);

  // A machine keeps to one level, since LLVM notes in it which instruction selector that needs.
  std::unique_ptr<llvm::TargetMachine> Take(const LlvmTarget& target, bool optimizes);
  void GiveBack(const LlvmTarget& target, std::unique_ptr<llvm::TargetMachine> machine);

 private:
  using Pending = std::future<std::unique_ptr<llvm::TargetMachine>>;

  std::deque<Pending>& IdleFor(const LlvmTarget& target, bool optimizes);

  std::mutex mutex_;
  std::map<std::string, std::deque<Pending>> idle_;
};

}  // namespace hlocc
