// The state of a running kernel, as instructions see it.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "targets/gpu/sim/error.h"
#include "targets/gpu/sim/memory.h"
#include "targets/gpu/sim/ordering.h"
#include "targets/gpu/sim/program.h"
#include "targets/gpu/sim/simulator.h"
#include "targets/gpu/sim/traffic.h"

namespace hlocc::sim {

using Dim3 = std::array<uint32_t, 3>;

// `for (int lane : LanesOf(mask))`.
struct LanesOf {
  Mask rest;
  LanesOf begin() const { return *this; }
  LanesOf end() const { return {0}; }
  bool operator==(const LanesOf&) const = default;
  int operator*() const { return std::countr_zero(rest); }
  void operator++() { rest &= rest - 1; }
};

// Lanes that poll memory this often while nothing changes let the others have a turn.
inline constexpr int64_t kPollsPerTurn = 64;

// The block that is running. Blocks run one after another.
struct Block {
  const Program& program;
  const Function& kernel;
  DeviceMemory& memory;
  Counters& counters;
  std::span<const uint8_t> parameters;
  Dim3 shape;
  Dim3 index = {};
  std::vector<std::unique_ptr<Buffer>> shared;  // By variable; null if the kernel does not name it.
  Timeline time;
  GlobalTraffic traffic;   // Of the whole launch.
  int64_t idle_polls = 0;  // Strong reads since memory last changed.
  int64_t next_yield = kPollsPerTurn;
  int votes = 0;  // At a barrier: the threads whose predicate holds, and all that came.
  int voters = 0;

  void MemoryChanged() { idle_polls = 0, next_yield = kPollsPerTurn; }
  std::string ThreadName(int thread) const;
};

// A `cp.async` that has not been waited for.
struct Copy {
  Buffer* buffer;
  uint32_t offset;
  uint8_t log_size;
  uint8_t lane;
  uint32_t group;
};

struct Warp {
  Block* block;
  uint32_t* registers;  // Row 0.
  uint8_t* frames;      // The origin of lane 0's.
  size_t frame_stride;
  int first_thread;
  Mask live = 0;  // Lanes that exist and have not exited.

  // Any warp-wide instruction orders the reads before it. Only `bar.warp.sync` orders writes.
  Meetings after_reads, after_writes;
  std::vector<Copy> copies;
  std::array<uint32_t, kLanes> committed_groups = {};

  uint32_t* row(Row row) const { return registers + static_cast<ptrdiff_t>(row) * kLanes; }
  // The lanes in which a predicate holds.
  Mask Where(Row predicate) const;
};

inline constexpr std::array<Mask, kLanes> kLaneBits = [] {
  std::array<Mask, kLanes> bits;
  for (int lane = 0; lane < kLanes; ++lane) bits[lane] = Mask{1} << lane;
  return bits;
}();

inline Mask Warp::Where(Row predicate) const {
  const uint32_t* values = row(predicate);
  Mask mask = 0;
  for (int lane = 0; lane < kLanes; ++lane) mask |= values[lane] & kLaneBits[lane];
  return mask;
}

// Stops the launch. The scheduler adds the kernel, the block and the line.
struct Fault {
  Code code;
  int lane;
  std::string message;
};

template <typename... Args>
[[noreturn, gnu::cold, gnu::noinline]] void Trap(Code code, int lane, std::string_view format,
                                                 Args... args) {
  throw Fault{code, lane, Format(format, args...)};
}

}  // namespace hlocc::sim
