// Builds all the IR of a module: its program for each processor, and the C interface around them.
#pragma once

#include <memory>
#include <span>

#include "targets/cpu/constant_pool.h"
#include "targets/host/c_interface.h"
#include "targets/host/cpu_machine.h"

namespace hlocc {

// A module as the passes left it for one processor.
struct LoweredModule {
  const Module* module;
  CpuMachine machine;
};

struct ProgramIr {
  std::unique_ptr<llvm::Module> ir;
  LlvmTarget target;  // That of the object as a whole.
  CInterface interface;
};

// Takes the versions in order of preference. The result does not refer to their modules.
absl::StatusOr<ProgramIr> BuildProgram(std::span<const LoweredModule> versions,
                                       const CompileOptions& options, const std::string& symbol,
                                       ConstantPool& pool, llvm::LLVMContext& context);

}  // namespace hlocc
