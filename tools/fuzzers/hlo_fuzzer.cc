// The parser and the verifier, with their diagnostics and the printer.
#include "lib/ir/verifier.h"
#include "lib/text/parser.h"
#include "lib/text/printer.h"
#include "lib/text/provenance.h"
#include "tools/fuzzers/fuzzer.h"

void hlocc::Fuzz(std::string_view input) {
  const auto source = SourceFile::FromText("input.hlo", std::string(input));
  const auto module = ParseModule(source);
  const absl::Status status = module.ok() ? Verify(**module) : module.status();
  if (!status.ok()) {
    HLOCC_CHECK(!ExplainError(status, source.get()).empty());
    return;
  }
  const std::string text = PrintModule(**module);
  const auto again = ParseModule(text);
  CheckOk(again.status());
  CheckOk(Verify(**again));
  HLOCC_CHECK(PrintModule(**again) == text);
}
