// The readers of portable bytecode and of jax.export's files, and the importer.
#include "lib/stablehlo/bytecode_reader.h"
#include "lib/stablehlo/jax_export.h"
#include "tools/fuzzers/modules.h"

void hlocc::Fuzz(std::string_view input) {
  if (input.starts_with(stablehlo::kBytecodeMagic) || stablehlo::IsJaxExport(input))
    FuzzStableHlo(input);
}
