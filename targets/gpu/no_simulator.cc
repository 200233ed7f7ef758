// Stands in for targets/gpu/sim. Delete this file when hlocc_gpu depends on that library.
#include "targets/gpu/sim/simulator.h"

namespace hlocc::sim {

void* FindDriverFunction(const char*) { return nullptr; }
Counters TakeCounters() { return {}; }
std::string LastFault() { return ""; }

}  // namespace hlocc::sim
