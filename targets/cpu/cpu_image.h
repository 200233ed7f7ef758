// An executable as bytes: its object, the sizes of its scratch, and the text of its module.
//
// The format is that of one build. So an image starts with a checksum and the compiler's identity,
// and is refused unless both hold.
#pragma once

#include "targets/cpu/cpu_executable.h"

namespace hlocc {

std::string WriteCpuImage(std::string_view identity, const Module& module, std::string_view object,
                          const CInterface& interface, bool is_profiled);
absl::StatusOr<std::unique_ptr<Executable>> LoadCpuImage(std::string_view identity,
                                                         std::string_view image,
                                                         CompileOptions options);

}  // namespace hlocc
