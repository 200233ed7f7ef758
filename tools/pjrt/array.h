// PJRT's buffer: an array on one device.
//
// An array never changes, so several may share their bytes, as the blocks of one result do. Only
// donation writes, and only to bytes that nothing else refers to.
#pragma once

#include <mutex>

#include "lib/ir/shape.h"
#include "tools/pjrt/client.h"

namespace hlocc::pjrt {

using Bytes = std::shared_ptr<std::byte>;

// Aligned for any vector. Refuses if there is no room.
Bytes AllocateBytes(int64_t count);

// In bytes, for the layout that `shape` has.
Dims StridesOf(const Shape& shape);
bool HasSameLayout(const Shape& a, const Shape& b);
// A copy of an array, in the layout of `to`.
Bytes CopyArray(const Shape& from, const std::byte* bytes, const Shape& to);

// To and from the numbers of PJRT_Buffer_Type.
int32_t TypeNumber(ElementType type);
ElementType TypeOfNumber(int32_t number);

class Array {
 public:
  // `is_borrowed` says that the bytes are someone else's, and so cannot be donated.
  Array(Shape shape, Memory* memory, Bytes bytes, bool is_borrowed = false)
      : shape_(std::move(shape)),
        memory_(memory),
        is_borrowed_(is_borrowed),
        bytes_(std::move(bytes)) {}

  const Shape& shape() const { return shape_; }
  Memory* memory() const { return memory_; }
  bool is_borrowed() const { return is_borrowed_; }

  Bytes bytes() const;  // Refuses if it is deleted.
  bool IsDeleted() const;
  void Delete();
  // Deletes it, unless the caller, such as NumPy, has a pointer to its bytes.
  void Donate();

  // The caller's pointer stays valid until it lets go as often.
  void Hold();
  void LetGo();
  void* Address() const;

 private:
  const Shape shape_;
  Memory* const memory_;
  const bool is_borrowed_;
  mutable std::mutex mutex_;  // Guards the rest.
  Bytes bytes_;
  int holds_ = 0;
  bool is_deleted_ = false;
};

}  // namespace hlocc::pjrt
