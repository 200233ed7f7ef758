// The text of a kernel's plan (lib/ir/kernel_plan.h): `{name=value, flag}`, without the fields that
// have their defaults. A nest is its sizes and then its loops, as in `[8,3,64]{0 step=2, 1*2
// lanes=8}`.
#pragma once

#include <string>

#include "lib/ir/kernel_plan.h"
#include "lib/text/lexer.h"

namespace hlocc {

KernelPlan ParsePlan(Lexer& lexer);
void AppendPlan(std::string& out, const KernelPlan& plan);

}  // namespace hlocc
