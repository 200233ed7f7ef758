// Numbers and strings in a row, with a checksum, for bytes that only the same build reads back. The
// reader takes them in the order in which they were put.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lib/support/status.h"

namespace hlocc {

class RecordWriter {
 public:
  template <typename... Values>
  void Put(const Values&... values) {
    (PutOne(values), ...);
  }
  std::string Finish() &&;

 private:
  void PutOne(int64_t number);
  void PutOne(std::string_view bytes);
  void PutOne(std::span<const int64_t> numbers);

  std::string bytes_;
};

class RecordReader {
 public:
  // An error if the bytes have changed. They must outlive the reader.
  static absl::StatusOr<RecordReader> Open(std::string_view bytes);

  // These throw if something else comes next.
  int64_t Int();
  std::string_view Bytes();
  std::vector<int64_t> Ints();

 private:
  explicit RecordReader(std::string_view bytes) : rest_(bytes) {}
  std::string_view Take(size_t count);

  std::string_view rest_;
};

}  // namespace hlocc
