// The contents of an input file, kept so that a diagnostic can show the line it is about.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "lib/support/status.h"

namespace hlocc {

class SourceFile {
 public:
  static constexpr int64_t kMaxBytes = int64_t{16} << 30;

  // Counted from 1. Columns count characters of UTF-8.
  struct Position {
    int64_t line = 1;
    int64_t column = 1;
  };

  // What a reader has learnt of the program that this file was exported from.
  class Origins {
   public:
    virtual ~Origins() = default;
    // Such as "'jit(f)/add' at model.py:12", or "".
    virtual std::string Describe(int64_t offset) const = 0;
  };

  // Reads a file, or standard input for "-". One that is not text is mapped instead. An error's
  // message names the path.
  static absl::StatusOr<std::shared_ptr<const SourceFile>> Load(const std::string& path);
  static std::shared_ptr<const SourceFile> FromText(std::string name, std::string text);
  // A range of `whole` as a file of its own, whose lines keep their numbers.
  static std::shared_ptr<const SourceFile> Part(const SourceFile& whole, int64_t offset,
                                                int64_t length);

  SourceFile(std::string name, std::string text, int64_t first_line = 1);
  SourceFile(std::string name, std::shared_ptr<char> mapping, size_t size);

  const std::string& name() const { return name_; }
  // Without a byte-order mark. A zero byte follows it.
  std::string_view text() const { return text_; }
  // Says that `range` of text() has been copied. If it is mapped, it then takes no memory until it
  // is read again.
  void Evict(std::string_view range) const;

  // A reader of a binary format says so, and places in the file are then shown as offsets.
  void MarkAsBinary() const { is_binary_ = true; }
  bool is_binary() const { return is_binary_; }

  // Takes time linear in `offset`.
  Position PositionOf(int64_t offset) const;
  // The line that holds `offset`, without its line break.
  std::string_view LineAt(int64_t offset) const;

  // Origins follow from the text, so they are a cache: any thread may set them at any time.
  void RememberOrigins(std::shared_ptr<const Origins> origins) const;
  std::string OriginOf(int64_t offset) const;  // "" if none is known.

 private:
  std::string name_;
  std::string read_;
  std::shared_ptr<char> mapping_;
  std::string_view text_;  // In one of those.
  int64_t first_line_ = 1;
  mutable std::atomic<bool> is_binary_ = false;
  mutable std::mutex origins_mutex_;
  mutable std::shared_ptr<const Origins> origins_;
};

// The number of characters in UTF-8 text.
int64_t CountCharacters(std::string_view text);

}  // namespace hlocc
