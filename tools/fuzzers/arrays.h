// What the fuzzers of the data formats share.
#pragma once

#include <algorithm>
#include <span>

#include "lib/io/npy.h"
#include "tools/fuzzers/fuzzer.h"

namespace hlocc {

// With no bytes after it, so that a read past the end is caught.
inline Bytes CopyToBytes(std::string_view text) {
  const Bytes bytes = Bytes::Allocate(std::ssize(text));
  std::ranges::copy(std::as_bytes(std::span(text)), bytes.data.get());
  return bytes;
}

inline absl::StatusOr<StoredArray> OpenNpyText(std::string_view text) {
  const Bytes file = CopyToBytes(text);
  return OpenNpy(file.view(), file.size, [=] { return file; });
}

// Reads every byte of the array, and takes them through a .npy file.
inline void CheckArray(const StoredArray& array) {
  // A deflated member may be a thousand times its file. The tool reads only what a module takes.
  constexpr int64_t kMaxBytes = 1 << 20;
  if (array.shape.byte_size() > kMaxBytes) return;
  const absl::StatusOr<Literal> value = array.read();
  if (!value.ok()) return;
  HLOCC_CHECK(value->shape() == array.shape);
  const auto saved = OpenNpyText(NpyHeader(array.shape).append(BytesOf(*value)));
  CheckOk(saved.status());
  const absl::StatusOr<Literal> again = saved->read();
  CheckOk(again.status());
  HLOCC_CHECK(again->shape().dims() == array.shape.dims() && BytesOf(*again) == BytesOf(*value));
}

}  // namespace hlocc
