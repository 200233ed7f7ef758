// Half and bfloat16 arithmetic and conversions. NVIDIA's headers have a host version of each.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include "harness.h"

constexpr int kCount = 1 << 14, kResults = 22;

struct Data {
  float f[kCount];
  double d[kCount];
  int64_t n[kCount];
  uint16_t a[kCount], b[kCount], out[kCount][kResults];
};

// All NaNs become one.
BOTH uint16_t Bits(__half x) { return __hisnan(x) ? 0x7FFF : __half_raw(x).x; }
BOTH uint16_t Bits(__nv_bfloat16 x) { return __hisnan(x) ? 0x7FFF : __nv_bfloat16_raw(x).x; }

BOTH void Evaluate(const Data& data, int i, uint16_t* out) {
  const float f = data.f[i];
  const __half a = __half_raw{data.a[i]}, b = __half_raw{data.b[i]};
  const __nv_bfloat16 c = __nv_bfloat16_raw{data.a[i]}, d = __nv_bfloat16_raw{data.b[i]};
  for (__half x : {__float2half_rn(f), __float2half_rz(f), __float2half_rd(f), __float2half_ru(f),
                   __double2half(data.d[i]), __ll2half_rd(data.n[i]), __hadd(a, b), __hmul(a, b),
                   __hmax(a, b), __high2half(__hsub2(__half2(a, b), __half2(b, a)))}) {
    *out++ = Bits(x);
  }
  for (__nv_bfloat16 x : {__float2bfloat16_rn(f), __float2bfloat16_rz(f), __float2bfloat16_ru(f),
                          __double2bfloat16(data.d[i]), __ll2bfloat16_rn(data.n[i]), __hadd(c, d),
                          __hmul(c, d), __hmin_nan(c, d)}) {
    *out++ = Bits(x);
  }
  *out++ = __half2short_rz(a);
  *out++ = __hltu(c, d);
  *out++ = __nv_cvt_float_to_fp8(f, __NV_SATFINITE, __NV_E4M3);
  *out++ = __nv_cvt_float_to_fp8(f, __NV_SATFINITE, __NV_E5M2);
}

#ifdef __CUDACC__
KERNEL halves(Data* data) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  Evaluate(*data, i, data->out[i]);
}
#else
int main(int, char** argv) {
  static Data data;
  Load(argv[1]);
  for (int i = 0; i < kCount; ++i) {
    // Few digits, so that there are ties, and for a double a nudge that a float would lose.
    const int range = i % 4 == 0 ? 145 : 30;
    const int exponent = static_cast<int>(Random() % (2 * range)) - range - 12;
    data.f[i] = ldexpf(static_cast<int>(Random() % 16384) - 8192, exponent);
    data.d[i] = data.f[i] * (1 + (i % 3 - 1) * 0x1p-40);
    data.n[i] = static_cast<int64_t>(Random()) >> Random() % 64;
    data.a[i] = Random();
    data.b[i] = i % 2 ? Random() : data.a[i] ^ (Random() & 0x81FF);
  }
  Run("halves", kCount / 256, 256, data);
  for (int i = 0; i < kCount; ++i) {
    uint16_t want[kResults];
    Evaluate(data, i, want);
    for (int j = 0; j < kResults; ++j) {
      EXPECT(data.out[i][j] == want[j], "result %d of %a, %x and %x is %x, not %x\n", j, data.d[i],
             data.a[i], data.b[i], data.out[i][j], want[j]);
    }
  }
}
#endif
