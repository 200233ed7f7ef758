#include "targets/execution/guarded_call.h"

#include "lib/support/math.h"
#include "targets/host/c_interface.h"

namespace hlocc {
namespace {

void CopyArray(const Shape& shape, const void* from, void* to) {
  std::copy_n(static_cast<const std::byte*>(from), shape.byte_size(), static_cast<std::byte*>(to));
}

}  // namespace

absl::Status CallBetweenGuards(GuardSide side, const EntryArrays& arrays, const CallFrame& frame,
                               absl::FunctionRef<absl::Status(const CallFrame&)> call) {
  // The scratch is aligned already, so the room to align it lies beyond the guard.
  constexpr int64_t kAlignment = CInterface::kScratchAlignment;
  std::vector<GuardedBuffer> buffers(1);
  HLOCC_ASSIGN_OR_RETURN(
      buffers[0],
      GuardedBuffer::Allocate(RoundUp(frame.scratch_bytes - kAlignment, kAlignment), side));
  CallFrame guarded{.scratch = buffers[0].data(), .scratch_bytes = frame.scratch_bytes};
  const auto allocate = [&](const Shape& shape) -> absl::StatusOr<void*> {
    HLOCC_ASSIGN_OR_RETURN(buffers.emplace_back(),
                           GuardedBuffer::Allocate(shape.byte_size(), side));
    return buffers.back().data().get();
  };
  for (const Shape& shape : arrays.results) {
    HLOCC_ASSIGN_OR_RETURN(guarded.results.emplace_back(), allocate(shape));
  }
  for (size_t i = 0; i < arrays.arguments.size(); ++i) {
    const int heir = side == GuardSide::kAfter ? arrays.donated_to[i] : -1;
    HLOCC_ASSIGN_OR_RETURN(void* const copy,
                           heir >= 0 ? guarded.results[heir] : allocate(arrays.arguments[i]));
    CopyArray(arrays.arguments[i], frame.arguments[i], copy);
    if (heir < 0) buffers.back().MakeReadOnly();
    guarded.arguments.push_back(copy);
  }

  absl::Status status = call(guarded);
  if (!std::ranges::all_of(buffers, &GuardedBuffer::IsMarginIntact))
    HLOCC_FAIL("the compiled code wrote outside its buffers");
  for (size_t i = 0; i < arrays.results.size(); ++i)
    CopyArray(arrays.results[i], guarded.results[i], frame.results[i]);
  return status;
}

}  // namespace hlocc
