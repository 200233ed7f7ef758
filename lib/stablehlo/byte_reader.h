// Reads the numbers and sections of MLIR bytecode, and refuses to read past the end.
#pragma once

#include <bit>
#include <string_view>
#include <utility>

#include "lib/io/bytes.h"
#include "lib/stablehlo/program.h"

namespace hlocc::stablehlo {

class ByteReader {
 public:
  // `bytes` is a part of the program's source.
  ByteReader(const Program& program, std::string_view bytes) : program_(&program), rest_(bytes) {}

  bool AtEnd() const { return rest_.empty(); }
  std::string_view Rest() const { return rest_; }
  Location Here() const { return {program_->LocationOf(rest_).offset, 1}; }

  [[noreturn]] void Damaged(std::string_view how) const {
    Refuse(Here(), "this StableHLO bytecode is damaged: {}", how);
  }

  std::string_view Bytes(uint64_t count) {
    if (count > rest_.size()) Damaged("it ends too soon");
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }
  uint8_t Byte() { return Bytes(1)[0]; }
  std::string_view Blob() { return Bytes(Unsigned()); }

  // The zeros at the bottom of the first byte count the bytes that follow.
  uint64_t Unsigned() {
    const uint8_t first = Byte();
    const int more = std::countr_zero(first);
    if (more == 0) return first >> 1;
    const uint64_t rest = ReadLittleEndian(Bytes(more));
    return more == 8 ? rest : (rest << 8 | first) >> (more + 1);
  }
  int64_t Signed() {
    const uint64_t zigzag = Unsigned();
    return static_cast<int64_t>(zigzag >> 1 ^ -(zigzag & 1));
  }
  std::pair<uint64_t, bool> Flagged() {
    const uint64_t both = Unsigned();
    return {both >> 1, (both & 1) != 0};
  }
  // Of things that each take a byte or more.
  size_t Count() {
    const uint64_t count = Unsigned();
    if (count > rest_.size()) Damaged("a list is longer than its section");
    return count;
  }

  // Its id and its contents.
  std::pair<int, std::string_view> Section() {
    constexpr uint8_t kIsAligned = 0x80, kPadding = 0xCB;
    const uint8_t id = Byte();
    const uint64_t size = Unsigned();
    if ((id & kIsAligned) != 0) {
      Unsigned();
      while (!AtEnd() && static_cast<uint8_t>(rest_[0]) == kPadding) Byte();
    }
    return {id & ~kIsAligned, Bytes(size)};
  }

  template <typename Table>
  auto& In(Table& table, uint64_t index) const {
    if (index >= std::size(table)) Damaged("an index is out of range");
    return table[index];
  }

 private:
  const Program* program_;
  std::string_view rest_;
};

}  // namespace hlocc::stablehlo
