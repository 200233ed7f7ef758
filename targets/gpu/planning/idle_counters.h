// The host counts the trips of a loop whose trip count is known, and never runs its condition. A
// counter that only the condition reads then need not be kept, which saves a launch in each trip.
#pragma once

#include "lib/ir/rewrite.h"

namespace hlocc {

// The elementwise instructions that give an element of the state which nothing else in the body,
// and nothing after the loop, reads. `users` are those around the loop.
std::vector<const Instruction*> IdleCounters(const Instruction& loop, const Users& users);

}  // namespace hlocc
