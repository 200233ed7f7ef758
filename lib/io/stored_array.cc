#include "lib/io/stored_array.h"

#include <bit>
#include <cstring>

namespace hlocc {

static_assert(std::endian::native == std::endian::little, "data files are read in place");

StoredArray UnreadableArray(const absl::Status& reason) {
  return {.read = [reason] { return reason; }, .status = reason};
}

absl::StatusOr<Shape> MakeArrayShape(ElementType type, const Dims& dims) {
  if (std::ssize(dims) > Shape::kMaxRank) {
    return LimitError("the array has {} dimensions; the limit is {}", dims.size(), Shape::kMaxRank);
  }
  double bytes = ByteWidth(type);
  for (int64_t size : dims) {
    bytes *= static_cast<double>(std::max<int64_t>(size, 1));
    if (size < 0 || bytes > 0x1p62) return Error("[{}] is not a valid shape", fmt::join(dims, ","));
  }
  return Shape(type, dims);
}

Literal LiteralOfBytes(const Shape& shape, const Bytes& bytes) {
  HLOCC_CHECK(bytes.size == shape.byte_size());
  if (reinterpret_cast<uintptr_t>(bytes.data.get()) % ByteWidth(shape.type()) == 0) {
    return Literal::Wrap(shape, bytes.data);
  }
  Literal copy(shape);
  std::memcpy(copy.mutable_data(), bytes.data.get(), bytes.size);
  return copy;
}

std::string_view BytesOf(const Literal& array) {
  return {reinterpret_cast<const char*>(array.data()),
          static_cast<size_t>(array.shape().byte_size())};
}

absl::Status Blame(const std::string& origin, const absl::Status& status) {
  return {status.code(), Format("{}: {}", origin, MessageOf(status))};
}

}  // namespace hlocc
