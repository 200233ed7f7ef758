// What the emitters of library calls share: calls of routines, constant tables and plain loops.
#pragma once

#include <absl/functional/function_ref.h>

#include <span>
#include <string_view>

#include "lib/ir/module.h"
#include "targets/codegen/arithmetic/lanes.h"

namespace hlocc {

inline constexpr std::string_view kRoutinePrefix = "hlocc_routine_";
// Ends the name of a routine that comes in versions. Linking puts the bytes of a vector there.
inline constexpr std::string_view kVersionedSuffix = ".versioned";

// Problems [begin, end) of an instruction's LibraryPlan. There is a pointer for each array of the
// operands and of the result; results overlap nothing, but see ReadsBeforeWriting. `scratch` is
// aligned to 64 bytes, or null if the kernel is inline.
struct LibraryCall {
  const lanes::Context& context;
  const Instruction& inst;
  std::span<llvm::Value* const> operands;
  std::span<llvm::Value* const> results;
  lanes::Lanes begin;
  lanes::Lanes end;
  llvm::Value* scratch;
  // If the plan has several steps: the current one, and the memory that its problems share.
  llvm::Value* step = nullptr;
  llvm::Value* shared = nullptr;

  llvm::IRBuilder<>& b() const { return context.b; }
  lanes::Lanes Int(int64_t number) const { return {context, b().getInt64(number)}; }
  llvm::Value* Scratch(int64_t offset) const;
};

// These may add basic blocks.
#define HLOCC_KERNEL(Name, spelling)
#define HLOCC_LIBRARY_KERNEL(Name, spelling, condition) \
  void Emit##Name##Call(const LibraryCall& call);
#include "lib/ir/kernel_kinds.def"

// A pointer or another value, or a number, which is passed as an i64.
class RoutineArgument {
 public:
  RoutineArgument(llvm::Value* value) : value_(value) {}
  RoutineArgument(lanes::Lanes value) : value_(value.value()) {}
  template <std::integral T>
  RoutineArgument(T number) : number_(static_cast<int64_t>(number)) {}

  llvm::Value* Get(llvm::IRBuilder<>& b) const { return value_ ? value_ : b.getInt64(number_); }

 private:
  llvm::Value* value_ = nullptr;
  int64_t number_ = 0;
};

// `name` is without the prefix. A null `result` means void.
llvm::Value* CallRoutine(llvm::IRBuilder<>& b, std::string_view name,
                         const std::vector<RoutineArgument>& arguments,
                         llvm::Type* result = nullptr);

// A new function of the program, for a routine to call. `b` moves to its start.
llvm::Function* StartCallback(llvm::IRBuilder<>& b, std::string_view name, llvm::Type* result,
                              llvm::ArrayRef<llvm::Type*> parameters);

// The address of element `index` of an array whose elements take `bytes`.
llvm::Value* ElementAddress(llvm::Value* array, lanes::Lanes index, int64_t bytes);

// A constant of the module, made from `bytes()` unless one of that name exists.
llvm::Value* ConstantTable(llvm::Module& module, const std::string& name,
                           absl::FunctionRef<std::string()> bytes);

// Runs `body` for begin, begin + step, ... below `end`.
void EmitLoop(lanes::Lanes begin, lanes::Lanes end, int64_t step,
              absl::FunctionRef<void(lanes::Lanes)> body);

}  // namespace hlocc
