// Runs a compiled object in this process.
#pragma once

#include <memory>
#include <string_view>

#include "lib/compiler/executable.h"
#include "lib/compiler/options.h"
#include "targets/host/c_interface.h"

namespace hlocc {

// `object` is the code of `module` for this machine, and exports `interface`.
absl::StatusOr<std::unique_ptr<Executable>> LoadCpuExecutable(std::unique_ptr<Module> module,
                                                              std::string_view object,
                                                              const CInterface& interface,
                                                              const CompileOptions& options,
                                                              Literal weights = {});

}  // namespace hlocc
