#include "lib/support/record.h"

#include <algorithm>

namespace hlocc {
namespace {

int64_t Checksum(std::string_view bytes) {
  return static_cast<int64_t>(std::hash<std::string_view>()(bytes));
}

}  // namespace

void RecordWriter::PutOne(int64_t number) {
  bytes_.append(reinterpret_cast<const char*>(&number), sizeof number);
}

// Padded, so that the bytes are as aligned as the record is.
void RecordWriter::PutOne(std::string_view bytes) {
  PutOne(std::ssize(bytes));
  bytes_.reserve(bytes_.size() + bytes.size() + 1024);
  bytes_.append(bytes).append(-bytes.size() % sizeof(int64_t), '\0');
}

void RecordWriter::PutOne(std::span<const int64_t> numbers) {
  PutOne(std::ssize(numbers));
  for (int64_t number : numbers) PutOne(number);
}

std::string RecordWriter::Finish() && {
  PutOne(Checksum(bytes_));
  return std::move(bytes_);
}

absl::StatusOr<RecordReader> RecordReader::Open(std::string_view bytes) {
  const size_t length = bytes.size() - sizeof(int64_t);
  if (bytes.size() < sizeof(int64_t) ||
      RecordReader(bytes.substr(length)).Int() != Checksum(bytes.substr(0, length))) {
    return Error("these bytes are damaged, or are not hlocc's");
  }
  return RecordReader(bytes.substr(0, length));
}

std::string_view RecordReader::Take(size_t count) {
  HLOCC_CHECK(count <= rest_.size());
  return std::exchange(rest_, rest_.substr(count)).substr(0, count);
}

int64_t RecordReader::Int() {
  int64_t number = 0;
  std::ranges::copy(Take(sizeof number), reinterpret_cast<char*>(&number));
  return number;
}

std::string_view RecordReader::Bytes() {
  const std::string_view bytes = Take(Int());
  Take(-bytes.size() % sizeof(int64_t));
  return bytes;
}

std::vector<int64_t> RecordReader::Ints() {
  std::vector<int64_t> numbers;
  for (int64_t left = Int(); left > 0; --left) numbers.push_back(Int());
  return numbers;
}

}  // namespace hlocc
