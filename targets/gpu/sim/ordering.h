// Finds races. The simulator runs one warp after another, so a missing barrier often gives the
// right answer here and a wrong one on a card. Instead of trying schedules, it stamps each access
// with its thread and the time, on a clock that ticks at every synchronization. Two accesses, one
// of them a write, race unless something that joins their threads came between their stamps.
//
// What joins warps is followed by vector clocks. Work that goes on behind the threads' backs is
// done at once here, but in the name of an agent with an entry of its own in those clocks: the
// `wgmma`s of a warp group, the bulk stores of a warp, the copies that an mbarrier tracks. Only the
// proper wait advances that entry, and barriers then pass it on like any other.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

#include "targets/gpu/sim/program.h"

namespace hlocc::sim {

// From the low bits up: the thread within its block, flags, the time.
using Stamp = uint64_t;
inline constexpr Stamp kThreadBits = 1023;
inline constexpr Stamp kManyLanes = 1 << 10;  // A read: other lanes of that warp read it too.
inline constexpr Stamp kManyWarps = 1 << 11;  // A read: other warps did.
inline constexpr Stamp kRepeated = 1 << 12;   // A write: several threads wrote the same value.
inline constexpr Stamp kStrong = 1 << 13;     // A write: atomic or volatile.
inline constexpr Stamp kCopied = 1 << 14;     // A write: a `cp.async` that has been waited for.
inline constexpr Stamp kByAgent = 1 << 15;    // With kInFlight: the thread's bits name an agent.
inline constexpr Stamp kTick = 1 << 16;
inline constexpr Stamp kInFlight = Stamp{1} << 63;  // A write: a copy that must be waited for.
inline constexpr Stamp kNever = 0;
inline constexpr Stamp kHostStamp = kTick;
inline constexpr Stamp kFirstStamp = 2 * kTick;

struct Cell {
  Stamp writer;
  Stamp reader;
};

// When the lanes of a warp last met.
class Meetings {
 public:
  void Record(Mask lanes, bool all, Stamp now) {
    if (all) {
      all_ = now;
      return;
    }
    pairs_.resize(kLanes * kLanes);
    for (int a = 0; a < kLanes; ++a) {
      if (!(lanes >> a & 1)) continue;
      for (Mask rest = lanes; rest; rest &= rest - 1) {
        pairs_[a * kLanes + std::countr_zero(rest)] = now;
      }
    }
  }
  Stamp Last(int a, int b) const {
    return pairs_.empty() ? all_ : std::max(all_, pairs_[a * kLanes + b]);
  }

 private:
  Stamp all_ = kNever;
  std::vector<Stamp> pairs_;
};

// For each warp and agent of a block, the time before which its accesses are known to be over.
class Clock {
 public:
  // The entries of a warp. Those of agents follow the last warp's.
  enum Entry {
    kAccesses,
    kReads,   // Its reads, if no more.
    kFenced,  // A `fence.proxy.async` has come after them too.
    kEntriesPerWarp
  };
  static int IndexOf(int warp, Entry entry) { return warp * kEntriesPerWarp + entry; }

  Stamp operator[](size_t index) const { return index < times_.size() ? times_[index] : kNever; }
  Stamp Of(int warp, Entry entry) const { return (*this)[IndexOf(warp, entry)]; }

  void Advance(size_t index, Stamp time) {
    if (index >= times_.size()) times_.resize(index + 1);
    times_[index] = std::max(times_[index], time);
  }
  void Advance(int warp, Entry entry, Stamp time) { Advance(IndexOf(warp, entry), time); }
  // Learns what `other` knows.
  void Join(const Clock& other) {
    if (other.times_.size() > times_.size()) times_.resize(other.times_.size());
    for (size_t i = 0; i < other.times_.size(); ++i)
      times_[i] = std::max(times_[i], other.times_[i]);
  }
  // Forgets what `other` does not know.
  void Meet(const Clock& other) {
    for (size_t i = 0; i < times_.size(); ++i) times_[i] = std::min(times_[i], other[i]);
  }
  void Clear() { times_.clear(); }

 private:
  std::vector<Stamp> times_;
};

// The times of a launch that order accesses of different warps.
struct Timeline {
  Stamp now = kNever;
  Stamp launch_start = kNever;
  Stamp block_start = kNever;
  Stamp barrier = kNever;      // The last of the whole block, or its start.
  Stamp any_barrier = kNever;  // The last of any of its warps, of any kind.
  // Threads may also synchronize through a fence and an atomic flag. Which saw whose flag is not
  // followed: once any has read a flag, all that came before the last fence counts as published.
  Stamp fence = kNever;
  Stamp published = kNever;  // At least the start of the launch.

  Stamp Tick() { return now += kTick; }
};

}  // namespace hlocc::sim
