// A `wgmma` holds its registers until the wait that covers it. It is computed here as it is issued,
// so a missing wait would go unnoticed, unless the statements that name those registers check.
//
// A `mov` is not an access: compilers put them between `wgmma`s in flight, and ptxas removes them.
// It hands the state of its source on to its result.
#pragma once

#include <span>

#include "targets/gpu/sim/warp.h"

namespace hlocc::sim {

// Marks the statements of a decoded function that must be checked.
void WatchRegisters(Program& program, Function& function, std::span<const RegisterUse> uses);

// Before such a statement runs.
void CheckRegisters(Warp& warp, const RegisterUse& use, Mask mask);

// Checks that a `wgmma` may have its registers, and gives them to it. `lane` is for a fault.
void HoldRegisters(Warp& warp, const GroupProduct& product, int lane);

}  // namespace hlocc::sim
