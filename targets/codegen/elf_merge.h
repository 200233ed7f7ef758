// Joins ELF objects that hlocc has generated into one relocatable object.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace hlocc {

// Read-only bytes that IR declares as a hidden symbol. They are aligned to kDataAlignment.
struct DataBlock {
  std::string symbol;
  std::string_view bytes;
};

inline constexpr int kDataAlignment = 64;

// Takes one or more little-endian objects for the same machine, no two of which define the
// same global symbol. Hidden symbols become local, so that only the exported ones remain global.
// Unless it `marks_stack`, the result leaves out the note that its stack need not be executable.
std::string MergeElfObjects(std::span<const std::string_view> objects,
                            std::span<const DataBlock> data = {}, bool marks_stack = true);

}  // namespace hlocc
