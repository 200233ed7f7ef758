// The four C functions through which a compiled module is used: their code and their header.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "targets/host/processor_check.h"
#include "targets/host/signature.h"

namespace hlocc {

struct CInterface {
  Signature signature;
  int64_t shared_bytes = 0;
  int64_t worker_bytes = 0;

  // The caller's scratch need not be aligned, so it has room to move up to the next boundary.
  static constexpr int64_t kScratchAlignment = 64;
  int64_t ScratchBytes(int workers) const {
    return kScratchAlignment + shared_bytes + workers * worker_bytes;
  }

  // For a function with a weights file, the symbol of the trailer that the file must have.
  std::string weights_trailer;

  // What only the header tells.
  std::string machine;
  std::string stack_note;
  std::vector<std::string> custom_calls;
  std::vector<std::string> libraries;
  bool is_for_gpu = false;
};

// The names of the exported functions are the symbol with each of these. Only a GPU has the last.
inline constexpr const char* kSymbolSuffixes[] = {"", "_call", "_scratch_bytes", "_signature",
                                                  "_release"};

// The program as compiled for one processor.
struct ProgramVersion {
  llvm::Function* entry;  // As CpuProgram has it.
  ProcessorBits required;
};

// The functions run the first version that the processor can.
void EmitCInterface(llvm::Module& module, const CInterface& interface,
                    std::span<const ProgramVersion> versions);

// The other three functions, for a module whose `_call` is already there.
void EmitCInterfaceAround(llvm::Function* call, const CInterface& interface);

std::string GenerateHeader(const CInterface& interface);
// One header with the declarations of several.
std::string JoinHeaders(std::span<const std::string_view> headers);

}  // namespace hlocc
