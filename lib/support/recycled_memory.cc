#include "lib/support/recycled_memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <list>
#include <mutex>

#include "lib/support/math.h"
#include "lib/support/memory.h"

namespace hlocc {
namespace {

constexpr int64_t kCacheLine = 64;
constexpr int64_t kLarge = 64 << 10;
constexpr int64_t kHugePage = 2 << 20;
constexpr size_t kMaxBlocks = 1024;

class Spares {
 public:
  // Null if there is no room.
  std::byte* Take(int64_t bytes) {
    {
      const std::lock_guard lock(mutex_);
      if (const auto found = std::ranges::find(blocks_, bytes, &Block::bytes);
          found != blocks_.end()) {
        std::byte* const start = found->start;
        blocks_.erase(found);
        total_ -= bytes;
        return start;
      }
    }
    void* start = nullptr;
    if (posix_memalign(&start, bytes >= kHugePage ? kHugePage : kCacheLine, bytes) != 0)
      return nullptr;
    if (bytes >= kHugePage) madvise(start, bytes, MADV_HUGEPAGE);
    return static_cast<std::byte*>(start);
  }

  void Keep(std::byte* start, int64_t bytes) {
    if (bytes > limit_) return std::free(start);
    const std::lock_guard lock(mutex_);
    blocks_.push_front({start, bytes});
    for (total_ += bytes; total_ > limit_ || blocks_.size() > kMaxBlocks; blocks_.pop_back()) {
      total_ -= blocks_.back().bytes;
      std::free(blocks_.back().start);
    }
  }

 private:
  struct Block {
    std::byte* start;
    int64_t bytes;
  };

  const int64_t limit_ = std::min<int64_t>(AvailableMemory() / 32, 1 << 30);
  std::mutex mutex_;         // Guards the rest.
  std::list<Block> blocks_;  // The latest first.
  int64_t total_ = 0;
};

}  // namespace

std::shared_ptr<std::byte> AllocateRecycled(int64_t bytes) {
  if (bytes < kLarge) {
    // One plain allocation, which also holds the count of references.
    const auto block = std::make_shared_for_overwrite<std::byte[]>(bytes + kCacheLine);
    return {block, block.get() + -reinterpret_cast<uintptr_t>(block.get()) % kCacheLine};
  }
  static auto* const spares = new Spares;
  bytes = RoundUp(bytes, kLarge / 16);
  std::byte* const start = spares->Take(bytes);
  if (start == nullptr) return nullptr;
  return {start, [bytes](std::byte* freed) { spares->Keep(freed, bytes); }};
}

}  // namespace hlocc
