// Finds a target's compiler and device by name.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "lib/compiler/compiler.h"

namespace hlocc {

std::vector<std::string_view> TargetNames();

// A new compiler, with no hooks set. The error for an unknown name lists the known ones.
absl::StatusOr<std::unique_ptr<Compiler>> CreateCompiler(std::string_view target);

// A new device for that target's executables.
absl::StatusOr<std::unique_ptr<Device>> CreateDevice(std::string_view target,
                                                     const DeviceOptions& options = {});

// Runs only the target-independent pipeline and generates no code, but knows every target's passes
// by name. Its own name is empty.
std::unique_ptr<Compiler> CreateTargetIndependentCompiler();

}  // namespace hlocc
