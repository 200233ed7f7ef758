// Libraries that are kept as bitcode, and linked into a module only as far as it calls them.
#pragma once

#include <string_view>

#include "lib/support/status.h"

namespace llvm {
class Module;
}

namespace hlocc {

// Gives `module` an internal copy of each function of the library that it declares, and of what
// those need. Reads no other bodies, and forgets the machine that the library was compiled for.
absl::Status LinkBitcodeLibrary(llvm::Module& module, std::string_view bitcode,
                                std::string_view name);

}  // namespace hlocc
