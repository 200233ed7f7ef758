#include "lib/compiler/device.h"

#include "lib/support/containment.h"

namespace hlocc {

Buffer Buffer::View(Shape shape, void* data) {
  // A pointer that owns nothing needs no allocation.
  return Buffer(std::move(shape), MemoryKind::kHost,
                {std::shared_ptr<void>(), static_cast<std::byte*>(data)});
}

Buffer Buffer::View(Shape shape, const void* data) {
  Buffer view = View(std::move(shape), const_cast<void*>(data));
  view.is_read_only_ = true;
  return view;
}

absl::StatusOr<Buffer> Device::Allocate(const Shape& shape) {
  return CatchFailures([&]() -> absl::StatusOr<Buffer> {
    if (!shape.is_array() || std::ranges::any_of(shape.dims(), [](int64_t n) { return n < 0; }))
      return Error("a buffer holds one array of known size, not {}", shape);
    if (!Contains(shape.dims(), 0)) {
      double bytes = ByteWidth(shape.type());
      for (int64_t size : shape.dims()) bytes *= static_cast<double>(size);
      if (bytes >= 0x1p62) return LimitError("{} is too large to allocate", shape);
    }
    Buffer buffer(shape.WithoutLayout(), memory_, nullptr);
    HLOCC_ASSIGN_OR_RETURN(buffer.bytes_, AllocateBytes(shape.byte_size(), kForArray));
    return buffer;
  });
}

absl::StatusOr<Buffer> Device::Upload(const Literal& array) {
  return CatchFailures([&]() -> absl::StatusOr<Buffer> {
    if (array.is_elided()) return Error("an elided {} has no values to upload", array.shape());
    HLOCC_ASSIGN_OR_RETURN(Buffer buffer, Allocate(array.shape()));
    HLOCC_RETURN_IF_ERROR(Copy(Buffer::View(array.shape(), array.data()), buffer));
    return buffer;
  });
}

absl::StatusOr<Literal> Device::Download(const Buffer& buffer) {
  return CatchFailures([&]() -> absl::StatusOr<Literal> {
    Literal array(buffer.shape());
    HLOCC_RETURN_IF_ERROR(Copy(buffer, Buffer::View(array.shape(), array.mutable_data())));
    return array;
  });
}

absl::Status Device::Copy(const Buffer& from, const Buffer& to) {
  return CatchFailures([&] {
    if (from.shape() != to.shape() || !from.shape().is_array())
      return Error("cannot copy {} to {}", from.shape(), to.shape());
    if (to.is_read_only()) return Error("cannot copy to a read-only buffer");
    const bool is_upload = from.memory() == MemoryKind::kHost && to.memory() == memory_;
    if (!is_upload && (from.memory() != memory_ || to.memory() != MemoryKind::kHost))
      return Error("a device copies only between its own memory and the host's");
    const int64_t bytes = from.shape().byte_size();
    if (bytes == 0) return absl::OkStatus();
    if (from.data() == nullptr || to.data() == nullptr) return Error("a buffer to copy is null");
    return is_upload ? CopyFromHost(from.data(), to.data(), bytes)
                     : CopyToHost(from.data(), to.data(), bytes);
  });
}

absl::StatusOr<Device::Lease> Device::LendWorkspace(int64_t scratch_bytes) {
  Lease lease(nullptr, {this});
  {
    const std::lock_guard lock(mutex_);
    if (first_idle_ == nullptr)
      first_idle_ = workspaces_.emplace_back(std::make_unique<Workspace>()).get();
    lease.reset(std::exchange(first_idle_, first_idle_->next_idle));
  }
  CallFrame& frame = lease->frame;
  if (lease->scratch_capacity < scratch_bytes) {
    // The old one goes first, in case there is no room for both.
    frame.scratch.reset();
    lease->scratch_capacity = 0;
    HLOCC_ASSIGN_OR_RETURN(frame.scratch, AllocateBytes(scratch_bytes, kForScratch));
    lease->scratch_capacity = scratch_bytes;
  }
  frame.scratch_bytes = scratch_bytes;
  return lease;
}

void Device::GiveBack::operator()(Workspace* workspace) const {
  const std::lock_guard lock(device->mutex_);
  workspace->next_idle = std::exchange(device->first_idle_, workspace);
}

}  // namespace hlocc
