// The functions of CHLO that HLO lacks, as formulas without branches. Operands are f32 or f64, and
// have one shape.
#pragma once

#include "lib/ir/expr.h"

namespace hlocc::stablehlo {

Expr Erfc(Expr x);
Expr ErfInv(Expr x);
Expr BesselI1e(Expr x);
// Hurwitz's: the sum of (q + k)^-x over all k from 0. For f64.
Expr Zeta(Expr x, Expr q);

}  // namespace hlocc::stablehlo
