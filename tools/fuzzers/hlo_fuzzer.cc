// The parser and the verifier, with their diagnostics and the printer.
#include "tools/fuzzers/modules.h"

void hlocc::Fuzz(std::string_view input) { FuzzModule(input); }
