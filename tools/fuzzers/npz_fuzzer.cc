// The reader of .npz files, with ZIP beneath it.
#include "lib/io/npz.h"
#include "tools/fuzzers/arrays.h"

void hlocc::Fuzz(std::string_view input) {
  const auto arrays = OpenNpz(CopyToBytes(input));
  if (arrays.ok()) std::ranges::for_each(*arrays, CheckArray);
}
