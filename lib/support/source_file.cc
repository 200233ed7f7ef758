#include "lib/support/source_file.h"

#include <sys/stat.h>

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
    : name_(std::move(name)),
      text_(std::move(text)),
      start_(text_.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0),
      first_line_(first_line) {}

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
