// Reads what `jax.export.Exported.serialize` writes: a flatbuffer around portable bytecode.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/ir/shape.h"

namespace hlocc::stablehlo {

// Its `main` takes the number of a platform if there are several, then tokens, and then the
// function's arguments without those that it does not use.
struct JaxExport {
  struct Argument {
    std::optional<Shape> dropped;  // Its shape, if `main` lacks it.
    int64_t parameter = 0;         // Of the Python function.
    std::string path;              // Within that: `['fc'][0]`.
  };

  std::string_view bytecode;
  std::vector<std::string_view> platforms;
  std::vector<Argument> arguments;  // The function's arrays.
};

// The format has no magic number, so this looks for the version in its place.
bool IsJaxExport(std::string_view file);

// Refuses a file that is damaged.
JaxExport ReadJaxExport(std::string_view file);

}  // namespace hlocc::stablehlo
