#include "lib/support/source_file.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "lib/support/characters.h"

namespace hlocc {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

absl::StatusOr<std::string> ReadAll(std::FILE* file, const std::string& name) {
  const auto too_large = [&] {
    return LimitError("'{}' is larger than the limit of {} GiB", name, SourceFile::kMaxBytes >> 30);
  };
  std::string text;
  struct stat info;
  if (fstat(fileno(file), &info) == 0 && S_ISREG(info.st_mode)) {
    if (info.st_size > SourceFile::kMaxBytes) return too_large();
    text.reserve(info.st_size);
  }
  char block[1 << 16];
  while (const size_t count = std::fread(block, 1, sizeof block, file)) {
    if (text.size() + count > SourceFile::kMaxBytes) return too_large();
    text.append(block, count);
    if (text.front() == 0) break;  // Not text, and perhaps endless, as /dev/zero is.
  }
  if (std::ferror(file) != 0) return Error("cannot read '{}': {}", name, std::strerror(errno));
  return text;
}

// The size of `file` if it is worth mapping, and otherwise 0. Text has no zero byte.
size_t SizeToMap(int file) {
  struct stat info;
  char start[4096];
  const bool maps = fstat(file, &info) == 0 && S_ISREG(info.st_mode) &&
                    info.st_size <= SourceFile::kMaxBytes &&
                    pread(file, start, sizeof start, 0) == sizeof start &&
                    std::memchr(start, 0, sizeof start) != nullptr;
  return maps ? info.st_size : 0;
}

// The file lies over zeros that reach past its end. Null if it cannot be mapped.
std::shared_ptr<char> Map(int file, size_t size) {
  void* const zeros = mmap(nullptr, size + 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (zeros == MAP_FAILED) return nullptr;
  std::shared_ptr<char> mapping(static_cast<char*>(zeros),
                                [size](char* start) { munmap(start, size + 1); });
  const bool mapped = mmap(zeros, size, PROT_READ, MAP_PRIVATE | MAP_FIXED, file, 0) != MAP_FAILED;
  return mapped ? mapping : nullptr;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const SourceFile>> SourceFile::Load(const std::string& path) {
  const bool is_stdin = path == "-";
  std::string name = is_stdin ? "<stdin>" : path;
  std::FILE* file = is_stdin ? stdin : std::fopen(path.c_str(), "rb");
  if (const int error = errno; file == nullptr) {
    return Error("cannot open '{}': {}{}", path, std::strerror(error),
                 error == ENOENT ? LookAlikeHint(path) : "");
  }
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> closer(is_stdin ? nullptr : file, fclose);
  if (const size_t size = is_stdin ? 0 : SizeToMap(fileno(file)); size > 0) {
    if (std::shared_ptr<char> mapping = Map(fileno(file), size))
      return std::make_shared<const SourceFile>(std::move(name), std::move(mapping), size);
  }
  HLOCC_ASSIGN_OR_RETURN(std::string text, ReadAll(file, name));
  return FromText(std::move(name), std::move(text));
}

std::shared_ptr<const SourceFile> SourceFile::FromText(std::string name, std::string text) {
  return std::make_shared<const SourceFile>(std::move(name), std::move(text));
}

std::shared_ptr<const SourceFile> SourceFile::Part(const SourceFile& whole, int64_t offset,
                                                   int64_t length) {
  return std::make_shared<const SourceFile>(whole.name(),
                                            std::string(whole.text().substr(offset, length)),
                                            whole.PositionOf(offset).line);
}

SourceFile::SourceFile(std::string name, std::string text, int64_t first_line)
    : name_(std::move(name)), read_(std::move(text)), text_(read_), first_line_(first_line) {
  if (text_.starts_with(kByteOrderMark)) text_.remove_prefix(kByteOrderMark.size());
}

SourceFile::SourceFile(std::string name, std::shared_ptr<char> mapping, size_t size)
    : name_(std::move(name)), mapping_(std::move(mapping)), text_(mapping_.get(), size) {
  if (text_.starts_with(kByteOrderMark)) text_.remove_prefix(kByteOrderMark.size());
}

void SourceFile::Evict(std::string_view range) const {
  if (mapping_ == nullptr) return;
  const int64_t page = sysconf(_SC_PAGESIZE);
  const int64_t begin = (range.data() - mapping_.get()) / page * page;
  const int64_t end = (range.data() + range.size() - mapping_.get()) / page * page;
  if (begin < end) madvise(mapping_.get() + begin, end - begin, MADV_DONTNEED);
}

SourceFile::Position SourceFile::PositionOf(int64_t offset) const {
  const std::string_view before = text().substr(0, offset);
  return {first_line_ + std::ranges::count(before, '\n'),
          1 + CountCharacters(before.substr(before.rfind('\n') + 1))};
}

std::string_view SourceFile::LineAt(int64_t offset) const {
  std::string_view line = text().substr(text().substr(0, offset).rfind('\n') + 1);
  line = line.substr(0, line.find('\n'));
  if (line.ends_with('\r')) line.remove_suffix(1);
  return line;
}

void SourceFile::RememberOrigins(std::shared_ptr<const Origins> origins) const {
  const std::scoped_lock lock(origins_mutex_);
  origins_ = std::move(origins);
}

std::string SourceFile::OriginOf(int64_t offset) const {
  const std::scoped_lock lock(origins_mutex_);
  return origins_ != nullptr ? origins_->Describe(offset) : "";
}

int64_t CountCharacters(std::string_view text) {
  return std::ranges::count_if(text, [](char c) { return (c & 0xC0) != 0x80; });
}

}  // namespace hlocc
