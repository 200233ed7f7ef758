// Tells one build of hlocc from another.
#pragma once

#include <string>

namespace hlocc {

// The linker's hash, in hexadecimal, of the program or library that this code is in. Empty if it
// was linked without --build-id.
std::string BuildId();

}  // namespace hlocc
