// The reader of .safetensors files.
#include "lib/io/safetensors.h"
#include "tools/fuzzers/arrays.h"

void hlocc::Fuzz(std::string_view input) {
  const Bytes file = CopyToBytes(input);
  if (!LooksLikeSafetensors(file.view())) return;
  const auto arrays = OpenSafetensors(file);
  if (arrays.ok()) std::ranges::for_each(*arrays, CheckArray);
}
