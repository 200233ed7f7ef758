// CUDA's math library, which is thousands of instructions that must all be right, against the
// host's.
#include "harness.h"

#define FUNCTIONS(X)                                                                            \
  X(sin)                                                                                        \
  X(cos) X(tan) X(atan) X(exp) X(expm1) X(log) X(log1p) X(tanh) X(erf) X(cbrt) X(asinh) X(sqrt) \
      X(round)
#define BINARY_FUNCTIONS(X) X(pow) X(atan2) X(fmod) X(hypot) X(fmax) X(nextafter)

constexpr int kCount = 512, kFunctions = 20;

template <typename T>
struct Data {
  T x[kCount], y[kCount], out[kCount][kFunctions];
};

template <typename T>
BOTH void Evaluate(T x, T y, T* out) {
#define UNARY(name) *out++ = name(x);
#define BINARY(name) *out++ = name(x, y);
  FUNCTIONS(UNARY) BINARY_FUNCTIONS(BINARY)
}

#ifdef __CUDACC__
KERNEL floats(Data<float>* d) {
  Evaluate(d->x[threadIdx.x], d->y[threadIdx.x], d->out[threadIdx.x]);
}
KERNEL doubles(Data<double>* d) {
  Evaluate(d->x[threadIdx.x], d->y[threadIdx.x], d->out[threadIdx.x]);
}
#else
template <typename T>
void Check(const char* kernel, int digits, int max_exponent) {
#define NAME(name) #name,
  const char* names[] = {FUNCTIONS(NAME) BINARY_FUNCTIONS(NAME)};
  const T special[] = {0, T(-0.0), 1, -1, INFINITY, -INFINITY, NAN, T(ldexp(1, -max_exponent - 9))};
  static Data<T> data;
  for (int i = 0; i < kCount; ++i) {
    auto random = [&] {
      const int range = i % 4 == 0 ? max_exponent : 5;
      return T(ldexp(static_cast<int64_t>(Random()),
                     static_cast<int>(Random() % (2 * range)) - range - 63));
    };
    data.x[i] = i < 64 ? special[i / 8] : random();
    data.y[i] = i < 64 ? special[i % 8] : random();
  }
  Run(kernel, 1, kCount, data);
  for (int i = 0; i < kCount; ++i) {
    long double want[kFunctions];
    Evaluate<long double>(data.x[i], data.y[i], want);
    want[kFunctions - 1] = nextafter(data.x[i], data.y[i]);
    for (int f = 0; f < kFunctions; ++f) {
      // The CUDA C++ Programming Guide allows these at most 4 units in the last place.
      const T got = data.out[i][f], rounded = want[f];
      const long double unit = ldexpl(1, fmax(logb(rounded), 2 - max_exponent) - digits + 1);
      const bool close = isfinite(rounded) ? fabsl(got - want[f]) <= 4 * unit
                                           : got == rounded || (isnan(got) && isnan(rounded));
      EXPECT(close, "%s(%a, %a) is %a, not %La\n", names[f], data.x[i], data.y[i], got, want[f]);
    }
  }
}

int main(int, char** argv) {
  Load(argv[1]);
  Check<float>("floats", 24, 128);
  Check<double>("doubles", 53, 1024);
}
#endif
