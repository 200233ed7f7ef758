#include "lib/io/source_array.h"

#include <cstring>

namespace hlocc {

Literal ArrayInSource(const std::shared_ptr<const SourceFile>& source, const Shape& shape,
                      std::string_view bytes) {
  constexpr size_t kChunk = 4 << 20;
  HLOCC_CHECK(std::ssize(bytes) == shape.byte_size());
  const bool is_aligned = reinterpret_cast<uintptr_t>(bytes.data()) % ByteWidth(shape.type()) == 0;
  if (is_aligned && bytes.size() >= kChunk) {
    return Literal::Wrap(shape,
                         {source, reinterpret_cast<std::byte*>(const_cast<char*>(bytes.data()))});
  }
  Literal copy(shape);
  for (size_t done = 0; done < bytes.size(); done += kChunk) {
    const std::string_view chunk = bytes.substr(done, kChunk);
    std::memcpy(copy.mutable_data() + done, chunk.data(), chunk.size());
    source->Evict(chunk);
  }
  return copy;
}

}  // namespace hlocc
