// Turns a function of one lane's values, such as [](float a, float b) { return a + b; }, into the
// handler of an instruction. The function's signature says how to read and write the rows.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "targets/gpu/sim/warp.h"

// Marks a function that may be called only if HasVectors().
#if defined(__x86_64__)
#define HLOCC_SIM_VECTORS [[gnu::target("avx2,fma"), gnu::flatten]]
#else
#define HLOCC_SIM_VECTORS [[gnu::flatten]]
#endif

namespace hlocc::sim {

inline bool HasVectors() {
#if defined(__x86_64__)
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#else
  return true;
#endif
}

template <typename T>
T GetLane(const uint32_t* row, int lane) {
  if constexpr (sizeof(T) == 8) {
    return std::bit_cast<T>(uint64_t{row[kLanes + lane]} << 32 | row[lane]);
  } else if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<float>(row[lane]);
  } else {
    return static_cast<T>(row[lane]);
  }
}

template <typename T>
void SetLane(uint32_t* row, int lane, T value) {
  if constexpr (sizeof(T) == 8) {
    row[lane] = static_cast<uint32_t>(std::bit_cast<uint64_t>(value));
    row[kLanes + lane] = std::bit_cast<uint64_t>(value) >> 32;
  } else if constexpr (std::is_same_v<T, float>) {
    row[lane] = std::bit_cast<uint32_t>(value);
  } else if constexpr (std::is_same_v<T, bool>) {
    row[lane] = value ? ~0u : 0;
  } else {
    row[lane] = static_cast<uint32_t>(value);
  }
}

// Writes the lanes of `mask`.
inline void SetRow(uint32_t* __restrict row, const uint32_t* __restrict values, Mask mask) {
  if (mask == kAllLanes) {
    std::memcpy(row, values, kLanes * sizeof *row);
    return;
  }
  for (int lane = 0; lane < kLanes; ++lane) {
    const uint32_t keep = mask & kLaneBits[lane] ? 0 : ~0u;
    row[lane] = (row[lane] & keep) | (values[lane] & ~keep);
  }
}

template <typename F, typename Call = decltype(&F::operator())>
struct Lanewise;

template <typename F, typename Result, typename... Args>
struct Lanewise<F, Result (F::*)(Args...) const> {
  static constexpr int kArity = sizeof...(Args);

  // For functions that would not vectorize.
  static void OneByOne(Warp& warp, const Instruction& instruction, Mask mask) {
    [&]<size_t... I>(std::index_sequence<I...>) {
      const uint32_t* sources[] = {warp.row(instruction.rows[I + 1])...};
      uint32_t* result = warp.row(instruction.rows[0]);
      for (int lane : LanesOf{mask}) SetLane(result, lane, F()(GetLane<Args>(sources[I], lane)...));
    }(std::index_sequence_for<Args...>());
  }

  // Computes idle lanes too, so the function must be defined for all values.
  HLOCC_SIM_VECTORS static void AllAtOnce(Warp& warp, const Instruction& instruction, Mask mask) {
    uint32_t values[sizeof(Result) == 8 ? 2 * kLanes : kLanes];
    Compute(warp, instruction, values, std::index_sequence_for<Args...>());
    uint32_t* result = warp.row(instruction.rows[0]);
    SetRow(result, values, mask);
    if constexpr (sizeof(Result) == 8) SetRow(result + kLanes, values + kLanes, mask);
  }

 private:
  template <size_t... I>
  [[gnu::always_inline]] static void Compute(const Warp& warp, const Instruction& instruction,
                                             uint32_t* __restrict values,
                                             std::index_sequence<I...>) {
    const uint32_t* sources[] = {warp.row(instruction.rows[I + 1])...};
    for (int lane = 0; lane < kLanes; ++lane) {
      SetLane(values, lane, F()(GetLane<Args>(sources[I], lane)...));
    }
  }
};

}  // namespace hlocc::sim
