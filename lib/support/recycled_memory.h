// Memory for arrays that come and go, as the results of a loop of calls do.
//
// The C library gives a large block back to the system when it is freed, and the next one then
// costs a page fault for each page: more than a simple kernel takes to fill it. So the latest large
// blocks are kept for reuse, up to a 32nd of the memory that the process may have, or 1 GiB.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace hlocc {

// Aligned to 64 bytes. Null if there is no room.
std::shared_ptr<std::byte> AllocateRecycled(int64_t bytes);

}  // namespace hlocc
