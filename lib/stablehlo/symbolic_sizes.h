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

// The shapes of `slots`, which are the arguments of `entry`, with no `?`. A size comes from
// `given`, by its own name or as `SLOT.DIMENSION`, or else from the array of `inputs` that binds to
// its slot.
std::vector<Shape> ResolveSizes(const Op& entry, std::span<const ArraySlot> slots,
                                const NamedSizes& given, std::span<const StoredArray> inputs);

}  // namespace hlocc::stablehlo
