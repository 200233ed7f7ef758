// A compiled module as text that XLA can parse, to show it in XLA's tools.
#pragma once

#include <string>

#include "lib/ir/module.h"

namespace hlocc {

// hlocc's own ops become custom calls, plans become each instruction's `backend_config`, and the
// header loses what only hlocc reads.
std::string PrintForXla(const Module& module);

}  // namespace hlocc
