// The reader of StableHLO text, and the importer.
#include "lib/stablehlo/text_reader.h"
#include "tools/fuzzers/modules.h"

void hlocc::Fuzz(std::string_view input) {
  if (stablehlo::IsMlirText(std::string(input))) FuzzStableHlo(input);
}
