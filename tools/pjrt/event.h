// All work is done before its function returns, so nearly every event is one that has happened. The
// exception is the end of a loan of the caller's memory.
#pragma once

#include <memory>

namespace hlocc::pjrt {

struct Event;

Event* PastEvent();
// The event happens when the last copy of `holder` goes.
Event* EventOfRelease(std::shared_ptr<void>& holder);

}  // namespace hlocc::pjrt
