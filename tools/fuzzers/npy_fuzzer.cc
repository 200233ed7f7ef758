// The reader of .npy files.
#include "tools/fuzzers/arrays.h"

void hlocc::Fuzz(std::string_view input) {
  if (const auto array = OpenNpyText(input); array.ok()) CheckArray(*array);
}
