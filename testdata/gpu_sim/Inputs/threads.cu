// Divergence, calls, local arrays, integer arithmetic, warp-wide instructions and atomics.
#include "harness.h"

constexpr int kBlocks = 3, kThreads = 96, kCount = kBlocks * kThreads;

struct Data {
  uint64_t in[kCount], out[kCount][8];
  unsigned histogram[16], count, last_total, partial[kBlocks];
  int lowest;
  float sum;
};

struct Pair {
  uint64_t value;
  int steps;
};

__attribute__((noinline)) BOTH Pair Collatz(uint64_t n) {
  int steps = 0;
  for (; n > 9; ++steps) n = n % 2 ? 3 * n + 1 : n / 2;
  return {n, steps};
}

BOTH uint64_t Scramble(uint64_t x) {
  short table[13];
  for (int i = 0; i < 13; ++i) table[i] = static_cast<short>(x >> 3 * i);
  for (int round = 0; round < static_cast<int>(x % 7) + 9; ++round) {
    const short entry = table[x % 13];
    switch (x >> 20 & 7) {
      case 0:
        x += Collatz(x % 1000).steps;
        break;
      case 1:
        x ^= static_cast<int64_t>(x) / (entry | 1);
        break;
      case 2:
        x = x << 13 | x >> 51;
        continue;
      case 3:
        x -= static_cast<int>(x) % 77 * static_cast<int64_t>(entry);
        break;
      case 4:
        x += static_cast<unsigned __int128>(x) * x >> 61;
        break;
      case 5:
        x ^= static_cast<signed char>(entry) >> (x & 7);
        break;
      case 6:
        if (entry < -20000) return x;
        break;
      default:
        table[round % 13] = static_cast<short>(Collatz(x >> 50).value);
    }
    x = x * 0x9E3779B97F4A7C15 + round;
  }
  return x;
}

#ifdef __CUDACC__
KERNEL warps(Data* data) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  uint64_t* out = data->out[i];
  const uint64_t x = Scramble(data->in[i]);
  out[0] = x;
  out[1] = __shfl_up_sync(~0u, x, 3, 8);
  out[2] = __shfl_down_sync(~0u, x, 5, 16);
  out[3] = __shfl_sync(~0u, x, x % 64, 4);
  out[4] = __shfl_xor_sync(~0u, x, 21);
  const unsigned odd = __ballot_sync(~0u, x % 2);
  out[5] = odd;
  if (x % 2) out[6] = __reduce_min_sync(odd, static_cast<int>(x));
  out[7] = __match_any_sync(~0u, x % 5);
}

KERNEL atomics(Data* data) {
  __shared__ unsigned bins[16];
  const uint64_t x = data->in[blockIdx.x * blockDim.x + threadIdx.x];
  if (threadIdx.x < 16) bins[threadIdx.x] = 0;
  __syncthreads();
  atomicAdd(&bins[x % 16], 1);
  atomicMin(&data->lowest, static_cast<int>(x));
  atomicAdd(&data->sum, static_cast<float>(x % 100));
  const int odd = __syncthreads_count(x % 2);
  if (threadIdx.x < 16) atomicAdd(&data->histogram[threadIdx.x], bins[threadIdx.x]);
  if (threadIdx.x != 0) return;
  data->partial[blockIdx.x] = odd;
  __threadfence();
  if (atomicInc(&data->count, kBlocks) != kBlocks - 1) return;
  for (unsigned part : data->partial) data->last_total += part;
}
#else
int main(int, char** argv) {
  static Data data, want;
  Load(argv[1]);
  for (uint64_t& x : data.in) x = Random();
  Run("warps", kBlocks, kThreads, data);
  for (int i = 0; i < kCount; ++i) {
    auto of = [&](int thread) { return Scramble(data.in[thread]); };
    uint64_t* out = want.out[i];
    out[0] = of(i);
    out[1] = of(i % 8 >= 3 ? i - 3 : i);
    out[2] = of(i % 16 + 5 < 16 ? i + 5 : i);
    out[3] = of(i / 4 * 4 + of(i) % 4);
    out[4] = of(i ^ 21);
    int lowest = INT32_MAX;
    for (int lane = 0; lane < 32; ++lane) {
      const uint64_t other = of(i / 32 * 32 + lane);
      out[5] |= other % 2 << lane;
      if (other % 2 && static_cast<int>(other) < lowest) lowest = static_cast<int>(other);
      out[7] |= uint64_t{other % 5 == out[0] % 5} << lane;
    }
    out[6] = out[0] % 2 ? lowest : 0;
    for (int j = 0; j < 8; ++j) EXPECT(data.out[i][j] == out[j], "thread %d, result %d\n", i, j);
  }

  Run("atomics", kBlocks, kThreads, data);
  for (uint64_t x : data.in) {
    ++want.histogram[x % 16];
    if (static_cast<int>(x) < want.lowest) want.lowest = static_cast<int>(x);
    want.sum += x % 100;
    want.last_total += x % 2;
  }
  EXPECT(!memcmp(data.histogram, want.histogram, sizeof want.histogram), "\n");
  EXPECT(data.lowest == want.lowest && data.sum == want.sum, "\n");
  EXPECT(data.last_total == want.last_total, "\n");
}
#endif
