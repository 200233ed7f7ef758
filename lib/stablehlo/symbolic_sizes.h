// Gives each `?` of the entry's arguments a size.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "lib/io/binding.h"
#include "lib/stablehlo/program.h"

namespace hlocc::stablehlo {

using NamedSizes = std::map<std::string, int64_t, std::less<>>;

// A size comes from `sizes`, by its own name or as `SLOT.DIMENSION`, or else from the array that
// goes to its slot.
struct SizeSources {
  NamedSizes sizes;
  std::span<const StoredArray> inputs;
  // These will become constants, so `inputs` are for the slots that they leave.
  std::span<const StoredArray> bound;
  // If set, this gets every name by which `sizes` could give one.
  std::vector<std::string>* names = nullptr;
};

// The shapes of `slots`, which are the arguments of `entry`, with no `?`.
std::vector<Shape> ResolveSizes(const Op& entry, std::span<const ArraySlot> slots,
                                const SizeSources& sources);

}  // namespace hlocc::stablehlo
