// The checks and counts that every instruction which touches memory shares: bounds, alignment,
// initialization and races; sectors and bank conflicts.
#pragma once

#include <algorithm>
#include <cstdint>

#include "targets/gpu/sim/decoder.h"
#include "targets/gpu/sim/traffic.h"
#include "targets/gpu/sim/warp.h"

namespace hlocc::sim {

inline constexpr int kMaxAccessSize = 32;

// Takes a state space, and the address in operand `index`. Returns the row that holds its base.
Row DecodeAddress(Decoder& d, int index, Access& access);
// The same where `access` has its space already, for an operand of that kind.
Row DecodeAddressIn(Decoder& d, int index, Access& access, Operand::Kind kind);
void TakeCacheHints(Decoder& d, int policy_index);
// Takes the memory order and scope, emitting the fence that a release has. Returns whether the
// access is strong.
bool TakeMemoryOrder(Decoder& d);
void EmitFence(Decoder& d);

// An allocation or a variable.
struct Region {
  Space space = Space::kGeneric;  // If there is none.
  uint64_t address = 0, size = 0;
  Buffer* buffer = nullptr;  // Null for locals and parameters.
  uint8_t* data = nullptr;
  size_t lane_stride = 0;
};

// The one in whose window a generic address lies.
Region RegionNear(const Warp& warp, uint64_t address);
// For messages: "offset 8 of tile (64 bytes, shared)".
std::string DescribePlace(const Region& region, uint64_t address);

// Whether an access that came earlier here must, on a card, have come before one by this lane.
bool Ordered(const Warp& warp, int lane, Stamp earlier, bool is_read, bool in_shared);
void RecordRead(const Warp& warp, int lane, Cell& cell, bool in_shared);
// The start of the message for an access that is not ordered, up to the name of the later access.
std::string DescribeRace(const Block& block, Stamp earlier, bool is_read);
// The instruction that, for all this warp knows, still reads the 16 bytes around `offset`; or null.
const char* PendingReader(const Warp& warp, const Buffer* buffer, uint32_t offset);

// The part of a warp's access that goes to one region, which is nearly always all of it.
class RegionAccess {
 public:
  enum Kind { kLoad, kStore, kUpdate };
  using Values = uint8_t[kLanes][kMaxAccessSize];

  // Takes those of `lanes` that go where the first does, and traps unless that is in bounds and
  // aligned. Where `used` is given, it has a bit for each byte that a lane really wants.
  RegionAccess(Warp& warp, const Access& access, Row address, Mask lanes, Kind kind,
               const uint32_t* used);

  Mask lanes() const { return lanes_; }
  const Region& region() const { return region_; }
  uint32_t offset(int lane) const { return offsets_[lane]; }
  uint8_t* data(int lane) const {
    return region_.data + offsets_[lane] + lane * region_.lane_stride;
  }

  // Checks and records a read. The caller then takes the bytes.
  void Read();
  // Checks and records a write, and makes it.
  void Write(const Values& values, Stamp flags = 0);
  // Checks and records an atomic update, which the caller then makes.
  void Update(bool is_swap);

 private:
  uint64_t AddressOf(int lane) const;
  void Locate(Mask lanes);
  void ReadPiece(Cell& cell, int lane, int shift);
  Stamp CheckWrite(const Cell& cell, int lane, bool same_value) const;
  void CheckWritable() const;
  bool Initialized(const Cell& cell) const;
  bool Ordered(Stamp earlier, int lane, bool is_read) const {
    return sim::Ordered(warp_, lane, earlier, is_read, shared_);
  }
  // Whatever came before this is ordered before any access of the block.
  Stamp Settled() const {
    return shared_ ? std::max(time_.barrier, time_.published) : time_.published;
  }
  Stamp StampOf(int lane) const { return time_.now + warp_.first_thread + lane; }
  [[noreturn]] void Race(Stamp earlier, int lane, bool is_read) const;
  [[noreturn]] void Refuse(Code code, int lane, std::string_view problem) const;

  Warp& warp_;
  Timeline& time_;
  const Access& access_;
  const uint32_t* const base_;
  const Kind kind_;
  const uint32_t* const used_;
  const int log_size_;
  Region region_;
  bool shared_;
  Mask lanes_;
  Offsets offsets_;
};

// Calls `visit(RegionAccess&)` for each region that the lanes of `mask` go to.
template <typename Visit>
void ForEachRegion(Warp& warp, const Access& access, Row address, Mask mask,
                   RegionAccess::Kind kind, Visit visit, const uint32_t* used = nullptr) {
  while (mask != 0) {
    RegionAccess part(warp, access, address, mask, kind, used);
    mask &= ~part.lanes();
    visit(part);
  }
}

}  // namespace hlocc::sim
