#include "lib/io/bytes.h"

#include <absl/cleanup/cleanup.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "lib/support/characters.h"
#include "lib/support/memory.h"

namespace hlocc {
namespace {

absl::Status CannotRead(const std::string& path) {
  const int error = errno;
  return Error("cannot read '{}': {}{}", path, std::strerror(error),
               error == ENOENT ? LookAlikeHint(path) : "");
}

absl::StatusOr<Bytes> ReadPipe(int descriptor, const std::string& path) {
  // A string that grows holds its old bytes and twice as many at once.
  const int64_t limit = AvailableMemory() / 3;
  const auto text = std::make_shared<std::string>();
  char block[1 << 16];
  while (const ssize_t count = read(descriptor, block, sizeof block)) {
    if (count < 0) return CannotRead(path);
    if (std::ssize(*text) + count > limit) {
      return LimitError("'{}' has more than {}; pass it as a file", path, FormatBytes(limit));
    }
    text->append(block, count);
  }
  return Bytes{{text, reinterpret_cast<std::byte*>(text->data())}, std::ssize(*text)};
}

}  // namespace

Bytes Bytes::Allocate(int64_t size) {
  const std::shared_ptr<std::byte[]> block(new std::byte[size]);
  return {{block, block.get()}, size};
}

absl::StatusOr<Bytes> Bytes::OfFile(const std::string& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return CannotRead(path);
  const absl::Cleanup closer = [&] { close(descriptor); };
  struct stat info;
  if (fstat(descriptor, &info) != 0) return CannotRead(path);
  if (S_ISFIFO(info.st_mode)) return ReadPipe(descriptor, path);
  if (!S_ISREG(info.st_mode)) return Error("cannot read '{}': it is not a file", path);
  const int64_t size = info.st_size;
  if (size == 0) return Allocate(0);
  void* const mapping =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, descriptor, 0);
  if (mapping == MAP_FAILED) return CannotRead(path);
  return Bytes{{static_cast<std::byte*>(mapping), [size](std::byte* p) { munmap(p, size); }}, size};
}

uint64_t ReadLittleEndian(std::string_view bytes) {
  uint64_t value = 0;
  for (size_t i = 0; i < bytes.size(); ++i)
    value |= uint64_t{static_cast<uint8_t>(bytes[i])} << 8 * i;
  return value;
}

std::string ToLittleEndian(uint64_t value, int byte_count) {
  std::string bytes;
  for (int i = 0; i < byte_count; ++i) bytes += static_cast<char>(value >> 8 * i);
  return bytes;
}

}  // namespace hlocc
