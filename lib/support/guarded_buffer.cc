#include "lib/support/guarded_buffer.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "lib/support/math.h"

namespace hlocc {
namespace {

constexpr const char* kVariable = "HLOCC_GUARD";

}  // namespace

std::optional<GuardSide> RequestedGuard() {
  const char* value = std::getenv(kVariable);
  const std::string_view side = value == nullptr ? "" : value;
  if (side == "after") return GuardSide::kAfter;
  if (side == "before") return GuardSide::kBefore;
  return std::nullopt;
}

void RequestGuard(GuardSide side) {
  setenv(kVariable, side == GuardSide::kAfter ? "after" : "before", /*replace=*/1);
}

absl::StatusOr<GuardedBuffer> GuardedBuffer::Allocate(int64_t size, GuardSide side) {
  const int64_t page = sysconf(_SC_PAGESIZE);
  const int64_t usable = RoundUp(size, page);
  const int64_t mapped = usable + 2 * page;
  const auto fail = [&] {
    return LimitError("cannot allocate {} bytes between guard pages", size);
  };
  void* memory = mmap(nullptr, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return fail();
  const std::shared_ptr<void> owner(memory, [mapped](void* start) { munmap(start, mapped); });
  const std::span<std::byte> pages(static_cast<std::byte*>(memory) + page, usable);
  if (mprotect(pages.data(), usable, PROT_READ | PROT_WRITE) != 0) return fail();
  std::ranges::fill(pages, kPoison);

  const bool after = side == GuardSide::kAfter;
  GuardedBuffer buffer;
  buffer.data_ = {owner, (after ? pages.last(size) : pages.first(size)).data()};
  buffer.pages_ = pages;
  buffer.margin_ = after ? pages.first(usable - size) : pages.last(usable - size);
  return buffer;
}

void GuardedBuffer::MakeReadOnly() const {
  HLOCC_CHECK(mprotect(pages_.data(), pages_.size(), PROT_READ) == 0);
}

bool GuardedBuffer::IsMarginIntact() const {
  return std::ranges::all_of(margin_, [](std::byte byte) { return byte == kPoison; });
}

}  // namespace hlocc
