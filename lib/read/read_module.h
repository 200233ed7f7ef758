// Reads a module in any format, which its contents tell: HLO text, StableHLO as text or portable
// bytecode, a file of jax.export, or one of XLA's protos.
#pragma once

#include <memory>
#include <vector>

#include "lib/io/stored_array.h"
#include "lib/stablehlo/import.h"
#include "lib/text/parser.h"

namespace hlocc {

struct ReadOptions {
  ParseOptions hlo;
  stablehlo::ImportOptions stablehlo;
};

struct ModuleFile {
  std::unique_ptr<Module> module;
  std::vector<StoredArray> arguments;  // Those that a snapshot has recorded.
};

// The module still has to be verified.
absl::StatusOr<ModuleFile> ReadModule(std::shared_ptr<const SourceFile> source,
                                      const ReadOptions& options = {});

}  // namespace hlocc
