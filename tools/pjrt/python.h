// What the plug-in needs Python for. hlocc's Python package supplies it through the C functions in
// python.cc, so the library itself knows nothing of Python's version or its API.
#pragma once

#include <string>

#include "tools/pjrt/ffi.h"

namespace hlocc::pjrt {

// Calls number `index` of JAX's callbacks, or refuses. Unless it `fills_results`, it returns them.
void CallPython(const void* callbacks, int64_t index, bool fills_results,
                const ffi::Buffers& operands, const ffi::Buffers& results);

// The HloModuleProto that jaxlib makes of HLO text.
absl::StatusOr<std::string> ProtoOfText(const std::string& text);

}  // namespace hlocc::pjrt
