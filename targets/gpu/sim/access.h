// The checks and counts that every instruction which touches memory shares: bounds, alignment,
// initialization and races; sectors and bank conflicts.
#pragma once

#include <array>
#include <cstdint>

#include "targets/gpu/sim/decoder.h"
#include "targets/gpu/sim/warp.h"

namespace hlocc::sim {

inline constexpr int kMaxAccessSize = 32;

// Takes a state space, and the address in operand `index`. Returns the row that holds its base.
Row DecodeAddress(Decoder& d, int index, Access& access);
void TakeCacheHints(Decoder& d, int policy_index);
// Takes the memory order and scope, emitting the fence that a release has. Returns whether the
// access is strong.
bool TakeMemoryOrder(Decoder& d);
void EmitFence(Decoder& d);

// One access by the lanes of `mask`.
class WarpAccess {
 public:
  using Values = uint8_t[kLanes][kMaxAccessSize];

  // Finds the bytes, and traps unless they are in bounds and aligned. Only the first `sizes[lane]`
  // of a lane's need exist, if that is given.
  WarpAccess(Warp& warp, const Access& access, Row address, Mask mask, const char* verb,
             const uint32_t* sizes = nullptr);

  uint8_t* data(int lane) const { return data_[lane]; }
  Buffer* buffer(int lane) const { return buffers_[lane]; }  // Null for locals and parameters.
  uint64_t offset(int lane) const { return addresses_[lane] - buffers_[lane]->address(); }

  // Checks and records a read. The caller then takes the bytes.
  void Read();
  // Checks and records a write, and makes it.
  void Write(const Values& values, Stamp flags = 0);
  // Checks and records an atomic update, which the caller then makes.
  void Update(bool is_swap);

 private:
  void Locate(const uint32_t* sizes);
  void Count() const;
  void ReadPiece(Cell& cell, int lane, int shift);
  Stamp CheckWrite(const Cell& cell, int lane, bool same_value) const;
  bool Initialized(const Cell& cell, int lane) const;
  bool Ordered(Stamp earlier, int lane, bool is_read) const;
  void CheckWritable(int lane) const;
  [[noreturn]] void Race(Stamp earlier, int lane, bool is_read) const;
  [[noreturn]] void Refuse(Code code, int lane, std::string_view problem) const;
  Stamp StampOf(int lane) const { return time_.now + warp_.first_thread + lane; }

  Warp& warp_;
  Timeline& time_;
  const Access& access_;
  const char* verb_;
  const int log_size_;
  Mask mask_;
  Mask global_ = 0, shared_ = 0, local_ = 0;
  std::array<uint64_t, kLanes> addresses_;  // Generic.
  std::array<uint8_t*, kLanes> data_;
  std::array<Buffer*, kLanes> buffers_;
  std::array<uint32_t, kLanes> unused_;  // Bytes to leave alone; set only if `partial_`.
  bool partial_ = false;
};

}  // namespace hlocc::sim
