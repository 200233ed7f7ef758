// Memory that exposes what sanitizers cannot see: a stray access by generated code.
//
// A buffer lies between two pages that fault. Unless its size is a whole number of pages it can
// touch only one of them, so the margin on its other side holds poison, which is checked
// afterwards.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "lib/support/status.h"

namespace hlocc {

// Where a buffer touches a faulting page.
enum class GuardSide : uint8_t { kAfter, kBefore };

// The side that HLOCC_GUARD names in the environment: `before` or `after`. Tests set it.
std::optional<GuardSide> RequestedGuard();
// Sets HLOCC_GUARD. Not while other threads run.
void RequestGuard(GuardSide side);

// Copies share their bytes.
class GuardedBuffer {
 public:
  // A NaN in most float types, and -1 in signed integers.
  static constexpr std::byte kPoison{0xff};

  // Full of poison, and aligned to every power of two up to a page that divides `size`.
  static absl::StatusOr<GuardedBuffer> Allocate(int64_t size, GuardSide side);

  const std::shared_ptr<std::byte>& data() const { return data_; }

  void MakeReadOnly() const;
  bool IsMarginIntact() const;

 private:
  std::shared_ptr<std::byte> data_;
  std::span<std::byte> pages_;  // The buffer and its margin.
  std::span<std::byte> margin_;
};

}  // namespace hlocc
