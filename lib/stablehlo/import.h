// Reads StableHLO in any of its forms: text, portable bytecode, and the files of jax.export.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "lib/ir/module.h"
#include "lib/stablehlo/symbolic_sizes.h"

namespace hlocc::stablehlo {

struct ImportOptions {
  std::string entry;  // Empty for `main`, or else the only public function.
  NamedSizes sizes;
  std::span<const StoredArray> inputs;  // Their shapes give the sizes that `sizes` does not.
};

bool IsStableHlo(std::string_view contents);

// The module has the entry and what that calls, with no symbolic size.
absl::StatusOr<std::unique_ptr<Module>> Import(std::shared_ptr<const SourceFile> source,
                                               const ImportOptions& options = {});

}  // namespace hlocc::stablehlo
