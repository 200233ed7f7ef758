// The accesses of `wgmma` and of bulk copies. They are not a lane's few bytes but whole tiles, they
// outlast their instruction, and they see ordinary stores only after a `fence.proxy.async`.
#pragma once

#include <cstdint>

#include "targets/gpu/sim/access.h"

namespace hlocc::sim {

// Shared memory is swizzled in chunks of this size.
inline constexpr uint32_t kChunk = 16;

// Where a chunk goes when rows of `width` bytes are swizzled: 32, 64 or 128, or kChunk for none.
template <typename Address>
constexpr Address Swizzled(Address address, uint32_t width) {
  return address ^ (address >> 3 & (width - kChunk));
}

// The keys of agents that have no address.
inline uint64_t ProductsOf(const Warp& warp) { return warp.index() / kGroupWarps; }
inline uint64_t BulkStoresOf(const Warp& warp) { return kLanes + warp.index(); }

// What a warp knows, with its own accesses.
Clock ViewOf(const Warp& warp);

// Reads chunks of one shared variable in an agent's name.
class AsyncReader {
 public:
  // `view` is what all the warps that it reads for know. `lane` is for a fault.
  AsyncReader(Block& block, const Region& region, uint64_t agent_key, const char* instruction,
              Clock view, int lane);

  // Checks and records the read of the chunk at a generic address, and returns its bytes.
  const uint8_t* Read(uint64_t address) {
    const uint64_t offset = address - region_.address;
    if (offset >= region_.size || offset + kChunk > region_.size) {
      Refuse(Code::kIllegalAddress, "out-of-bounds", address);
    }
    const Buffer::Pieces pieces = region_.buffer->PiecesAt(offset, 4);
    for (const Cell& cell : std::span(pieces.cells, pieces.count)) {
      if (cell.writer != visible_) CheckWriter(cell.writer, address);
    }
    times_[offset / kChunk] = block_.time.now;
    return region_.data + offset;
  }

 private:
  void CheckWriter(Stamp writer, uint64_t address);
  [[noreturn]] void Refuse(Code code, std::string_view problem, uint64_t address) const;

  Block& block_;
  const Region region_;
  const char* const instruction_;
  const Clock view_;
  const int lane_;
  Stamp* times_;
  Stamp visible_ = ~kNever;  // The last writer that passed the check.
};

// One lane's access to a run of bytes, which starts at a multiple of kChunk. It is checked and
// recorded as an ordinary one would be.
class BulkAccess {
 public:
  // Traps unless the run is in bounds. `address` is generic.
  BulkAccess(Warp& warp, int lane, uint64_t address, uint32_t size);

  Space space() const { return region_.space; }
  Stamp stamp() const { return warp_.block->time.now + warp_.first_thread + lane_; }

  // A read that counts as no traffic. Returns the stamp of the last write to these bytes.
  Stamp Peek(uint8_t* to);
  void Read(uint8_t* to);
  void Write(const uint8_t* from, Stamp writer);

 private:
  template <typename Visit>
  void ForEachCell(Visit visit);
  void CountTraffic(bool is_store);
  [[noreturn]] void Refuse(Code code, std::string_view problem) const;

  Warp& warp_;
  const int lane_;
  const Region region_;
  const uint64_t offset_;
  const uint32_t size_;
  const int log_piece_;  // Of the pieces that it is checked in.
  const bool shared_;
};

}  // namespace hlocc::sim
