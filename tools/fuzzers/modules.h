// What the targets for the readers of modules check.
#pragma once

#include "lib/ir/verifier.h"
#include "lib/read/read_module.h"
#include "lib/text/printer.h"
#include "lib/text/provenance.h"
#include "tools/fuzzers/fuzzer.h"

namespace hlocc {

// The error can be shown, or else the module verifies, and prints as text that reads back the same.
inline void FuzzModule(std::string_view input, const ReadOptions& options = {}) {
  const auto source = SourceFile::FromText("input", std::string(input));
  const auto file = ReadModule(source, options);
  const absl::Status status = file.ok() ? Verify(*file->module) : file.status();
  if (!status.ok()) {
    HLOCC_CHECK(!absl::IsInternal(status) && !ExplainError(status, source.get()).empty());
    return;
  }
  const std::string text = PrintModule(*file->module);
  const auto again = ParseModule(text);
  CheckOk(again.status());
  CheckOk(Verify(**again));
  HLOCC_CHECK(PrintModule(**again) == text);
}

// With sizes for the symbolic programs among the seeds.
inline void FuzzStableHlo(std::string_view input) {
  FuzzModule(input, {.stablehlo = {.symbolic = {.sizes = {{"b", 3}}}}});
}

}  // namespace hlocc
