// Reads StableHLO in any of its forms: text, portable bytecode, and the files of jax.export.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "lib/analysis/placement.h"
#include "lib/ir/module.h"
#include "lib/stablehlo/symbolic_sizes.h"

namespace hlocc::stablehlo {

struct ImportOptions {
  std::string entry;  // Empty for `main`, or else the only public function.
  SizeSources symbolic;
};

bool IsStableHlo(std::string_view contents);

// The module has the entry and what that calls, with no symbolic size.
absl::StatusOr<std::unique_ptr<Module>> Import(std::shared_ptr<const SourceFile> source,
                                               const ImportOptions& options = {});

// An argument or a result, as a caller with arrays on several devices sees it.
struct Port {
  Shape shape;  // A token, or the whole array with the layout that the program asks for.
  Placement placement;
  std::string memory_kind;  // Such as "pinned_host". Empty for the device's own.
};

struct PlacedModule {
  std::unique_ptr<Module> module;
  std::vector<Port> arguments;
  std::vector<Port> results;
  int64_t replicas = 1;
  int64_t partitions = 1;
  // Whether each device runs the module, on its own blocks. Otherwise it is run once, on the whole
  // arrays.
  bool takes_blocks = false;
};

// A result that the program does not place is left where its operands were.
absl::StatusOr<PlacedModule> ImportPlaced(std::shared_ptr<const SourceFile> source);

}  // namespace hlocc::stablehlo
