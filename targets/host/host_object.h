// What holds for every object with the C interface, whichever target's program is inside.
#pragma once

#include <span>
#include <vector>

#include "lib/compiler/compiler.h"
#include "targets/codegen/elf_merge.h"
#include "targets/codegen/llvm_target.h"

namespace hlocc {

// What every function of an object gets.
void SetHostAttributes(llvm::Function& function, const LlvmTarget& target);
// Whether one output can have functions of all these names.
absl::Status CheckDistinctNames(std::span<const std::string> symbols);

// Code reaches its constants by 32-bit offsets.
inline constexpr int64_t kMaxConstantBytes = (int64_t{1} << 31) - (int64_t{1} << 26);
// Whether one object can hold `data`.
absl::Status CheckConstantBytes(std::span<const DataBlock> data);

// Compiler::Link, for such objects.
absl::StatusOr<AotResult> LinkHostObjects(std::vector<AotResult> objects,
                                          const AotOptions& options);

}  // namespace hlocc
