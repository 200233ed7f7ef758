// For the commands that run modules in child processes.
#pragma once

#include <string>

#include "lib/support/status.h"

namespace hlocc {

// As InstalledGpuArchitecture, but a child asks: CUDA does not work in the children of a process
// that has used it.
absl::StatusOr<std::string> AskChildForGpuArchitecture();

}  // namespace hlocc
