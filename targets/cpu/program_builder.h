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
  LlvmTarget target;  // That of the C interface.
  CInterface interface;
  std::vector<DataBlock> data;
  std::vector<Literal> constants;  // They own the bytes of `data`.
};

// Takes the versions in order of preference.
absl::StatusOr<ProgramIr> BuildProgram(std::span<const LoweredModule> versions,
                                       const CompileOptions& options, const std::string& symbol,
                                       llvm::LLVMContext& context);

// The first call of each of the user's functions.
std::vector<const Instruction*> UserCalls(const Module& module);
// The names of those functions, which must be C's and differ from any that `symbol` exports.
absl::StatusOr<std::vector<std::string>> CustomCallSymbols(const Module& module,
                                                           const std::string& symbol);

// What every function of an object gets.
void SetHostAttributes(llvm::Function& function, const LlvmTarget& target);
// Whether one object can hold `data`.
absl::Status CheckConstantBytes(std::span<const DataBlock> data, Location location);

}  // namespace hlocc
