// The instructions of a GPU program that run on the host. Each becomes a module of its own, which
// the CPU target compiles, so it reaches the same C functions in the same way.
#pragma once

#include <memory>
#include <string>

#include "targets/codegen/llvm_target.h"
#include "targets/gpu/launch_plan.h"
#include "targets/host/c_interface.h"

namespace hlocc {

struct HostIr {
  std::unique_ptr<llvm::Module> ir;
  LlvmTarget target;  // For whatever is added to `ir`.
  // What the program must be linked with.
  std::vector<std::string> custom_calls;
  std::vector<std::string> libraries;
};

// Exports the C interface of each of the plan's host calls, for each of `machines`, under the name
// that HostCallSymbol gives.
absl::StatusOr<HostIr> BuildHostCalls(const LaunchPlan& plan,
                                      std::span<const MachineOptions> machines, FpMode fp,
                                      llvm::LLVMContext& context);
std::string HostCallSymbol(const LaunchPlan& plan, size_t number);

}  // namespace hlocc
