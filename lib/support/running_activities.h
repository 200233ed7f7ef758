// What hlocc is in the middle of, for the report of a crash. See Activity in log.h.
#pragma once

#include <absl/functional/function_ref.h>

#include <string_view>

namespace hlocc {

// The descriptions of this thread's activities, outermost first. A thread that has none is helping
// another, so it gives those of all. Neither waits nor allocates, so a signal handler may call it.
void VisitRunningActivities(absl::FunctionRef<void(std::string_view)> visit);

}  // namespace hlocc
