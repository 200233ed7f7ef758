// Builds all the IR of a module: its program for each processor, and the C interface around them.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "targets/codegen/elf_merge.h"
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
  std::vector<DataBlock> data;
  std::vector<Literal> constants;  // They own the bytes of `data`.
};

// Takes the versions in order of preference.
absl::StatusOr<ProgramIr> BuildProgram(std::span<const LoweredModule> versions,
                                       const CompileOptions& options, const std::string& symbol,
                                       llvm::LLVMContext& context);

}  // namespace hlocc
