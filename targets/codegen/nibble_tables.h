// Converts 4-bit integers to floats in the lanes of whole words.
#pragma once

namespace llvm {
class Function;
}

namespace hlocc {

// `has_permutes` says that one instruction looks up 16 lanes in a table of 16 floats.
void ConvertNibbles(llvm::Function& function, bool has_permutes);

}  // namespace hlocc
