// Reads what `jax.export.Exported.serialize` writes: a flatbuffer around portable bytecode.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "lib/ir/shape.h"

namespace hlocc::stablehlo {

// Its `main` takes the number of a platform if there are several, then tokens, and then the
// function's arguments without those that it does not use.
struct JaxExport {
  std::string_view bytecode;
  std::vector<std::string_view> platforms;
  // For each of the function's arguments, its shape if `main` lacks it.
  std::vector<std::optional<Shape>> dropped;
};

// The format has no magic number, so this looks for the version in its place.
bool IsJaxExport(std::string_view file);

// Refuses a file that is damaged.
JaxExport ReadJaxExport(std::string_view file);

}  // namespace hlocc::stablehlo
