// The device's memory. Every allocation and every variable lies alone in a wide window of the
// address space, so that a stray access lands in no other and the nearest one can be named. No
// address is valid on the host.
//
// Beside its bytes a buffer keeps, for each piece, who last wrote and read it (see ordering.h). A
// piece is as large as the smallest access that its page has seen, so vectors cost one check.
#pragma once

#include <bit>
#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "targets/gpu/sim/ordering.h"
#include "targets/gpu/sim/program.h"

namespace hlocc::sim {

// Where the other spaces appear among generic addresses. Global and constant ones are generic.
inline constexpr int kWindowBits = 48;
inline constexpr uint64_t kSharedWindow = uint64_t{1} << kWindowBits;
inline constexpr uint64_t kLocalWindow = uint64_t{2} << kWindowBits;
inline constexpr uint64_t kParamWindow = uint64_t{3} << kWindowBits;
inline constexpr uint64_t kGlobalWindow = uint64_t{4} << kWindowBits;

constexpr uint64_t WindowOf(Space space) {
  if (space == Space::kShared) return kSharedWindow;
  if (space == Space::kLocal) return kLocalWindow;
  return space == Space::kParam ? kParamWindow : 0;
}

// Shared addresses have 32 bits. In its window, dynamic memory starts a little above kSharedOrigin
// and a static variable lies below that, so that those of one kernel also differ in their low 18
// bits, which are all that a matrix descriptor holds.
inline constexpr int kSharedVariableBits = 19;
inline constexpr int kMaxSharedVariables = 1 << (32 - kSharedVariableBits);
inline constexpr uint32_t kSharedOrigin = 1 << 17;

inline constexpr int kLocalVariableBits = 21;
constexpr uint64_t LocalAddress(uint64_t index) {
  return (index << kLocalVariableBits) + (1 << (kLocalVariableBits - 1));
}

// What memory and registers hold before they are written.
inline constexpr uint8_t kPoison = 0xCD;

class Buffer {
 public:
  // The history of the bytes of one access: `count` cells for `1 << shift` bytes each.
  struct Pieces {
    Cell* cells;
    int count;
    int shift;
  };

  Buffer(std::string name, Space space, uint64_t address, uint64_t size);

  const std::string& name() const { return name_; }
  Space space() const { return space_; }
  uint64_t address() const { return address_; }
  uint64_t size() const { return size_; }
  uint8_t* data() { return data_.get(); }

  // `offset` is a multiple of the size, which is `1 << log_size`.
  Pieces PiecesAt(uint64_t offset, int log_size) {
    Page& page = pages_[offset / kPageSize];
    if (page.shift > log_size) [[unlikely]] {
      Refine(offset / kPageSize, log_size);
    }
    return {&page.cells[offset % kPageSize >> page.shift], 1 << (log_size - page.shift),
            page.shift};
  }

  // For the host: bytes that it is about to read, or to write all of.
  const uint8_t* Read(uint64_t offset, uint64_t size);
  uint8_t* Write(uint64_t offset, uint64_t size);
  // Bytes that were never written stay so in the copy.
  void CopyFrom(Buffer& source, uint64_t source_offset, uint64_t offset, uint64_t size);

 private:
  static constexpr uint64_t kPageSize = 4096;
  static constexpr int kWholePage = 12;
  struct Page {
    std::unique_ptr<Cell[]> cells;  // Null while `shift` is kWholePage.
    uint8_t shift = kWholePage;
    bool written = false;  // All of it, if there are no cells. Else the bytes are not even poison.
  };

  uint64_t PageSize(uint64_t index) const { return std::min(kPageSize, size_ - index * kPageSize); }
  void Refine(uint64_t index, int shift);
  void Mark(uint64_t offset, uint64_t size, bool written);
  // Whether the byte at `offset` is written, and how many bytes from there on are known to agree.
  std::pair<bool, uint64_t> StateAt(uint64_t offset) const;

  std::string name_;
  Space space_;
  uint64_t address_, size_;
  std::unique_ptr<uint8_t[]> data_;
  std::vector<Page> pages_;
};

// Global and constant memory.
class DeviceMemory {
 public:
  static constexpr uint64_t kCapacity = uint64_t{4} << 30;

  // Only a module's variables have names.
  Buffer& Allocate(uint64_t size, Space space = Space::kGlobal, std::string name = "");
  void Free(uint64_t address);
  // The buffer in whose window `address` lies, or null.
  Buffer* Near(uint64_t address) const;
  uint64_t available() const { return kCapacity - used_; }

  Stamp clock = kFirstStamp;  // Runs on from launch to launch.

 private:
  static constexpr int kBufferBits = 34;
  std::unordered_map<uint64_t, std::unique_ptr<Buffer>> buffers_;
  uint64_t next_window_ = kGlobalWindow >> kBufferBits;
  uint64_t used_ = 0;
};

}  // namespace hlocc::sim
