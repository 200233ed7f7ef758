// Finds the functions that a module's code calls.
#pragma once

#include <memory>
#include <string_view>

#include "lib/compiler/options.h"
#include "lib/ir/module.h"
#include "targets/execution/loaded_object.h"

namespace hlocc {

// The address of the user's function behind a custom call.
absl::StatusOr<void*> FindUserFunction(const Instruction& call, const CompileOptions& options);

// Links `object` to the C library, to LAPACK, and to the functions behind the module's custom
// calls.
absl::StatusOr<std::unique_ptr<LoadedObject>> LoadHostCode(std::string_view object,
                                                           const Module& module,
                                                           const CompileOptions& options);

}  // namespace hlocc
