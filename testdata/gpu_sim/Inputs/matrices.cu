// Tensor cores. The kernels that call `mma` only pass registers through. The host fills those by
// the PTX manual's formulas ("Matrix Fragments for mma.m16n8k16" and its neighbours), each written
// out as it stands there, and not by the one rule that the simulator uses.
#include "harness.h"

union Registers {
  uint8_t bytes[16];
  uint32_t r[4];
  double d[2];
};
struct Fragments {
  Registers a, b, c;
};

// For a product from shared memory: c = a * b, all row-major, and a and b of bfloat16.
struct Product {
  alignas(16) uint16_t a[16][32], b[32][8];
  float c[16][8];
};

#ifdef __CUDACC__
#include <cuda_pipeline.h>

#define MMA(name, form, c_and_d, a_registers, b_registers)                                   \
  KERNEL name(Fragments* all) {                                                              \
    Fragments& f = all[threadIdx.x];                                                         \
    asm("mma.sync.aligned." form " " c_and_d "," a_registers "," b_registers "," c_and_d ";" \
        : "+r"(f.c.r[0]), "+r"(f.c.r[1]), "+r"(f.c.r[2]), "+r"(f.c.r[3])                     \
        : "r"(f.a.r[0]), "r"(f.a.r[1]), "r"(f.a.r[2]), "r"(f.a.r[3]), "r"(f.b.r[0]),         \
          "r"(f.b.r[1]));                                                                    \
  }
MMA(f16_k16, "m16n8k16.row.col.f32.f16.f16.f32", "{%0,%1,%2,%3}", "{%4,%5,%6,%7}", "{%8,%9}")
MMA(f16_sums, "m16n8k16.row.col.f16.f16.f16.f16", "{%0,%1}", "{%4,%5,%6,%7}", "{%8,%9}")
MMA(bf16_k16, "m16n8k16.row.col.f32.bf16.bf16.f32", "{%0,%1,%2,%3}", "{%4,%5,%6,%7}", "{%8,%9}")
MMA(f16_k8, "m16n8k8.row.col.f32.f16.f16.f32", "{%0,%1,%2,%3}", "{%4,%5}", "{%8}")
MMA(tf32_k8, "m16n8k8.row.col.f32.tf32.tf32.f32", "{%0,%1,%2,%3}", "{%4,%5,%6,%7}", "{%8,%9}")
MMA(s8_k32, "m16n8k32.row.col.s32.s8.s8.s32", "{%0,%1,%2,%3}", "{%4,%5,%6,%7}", "{%8,%9}")

KERNEL f64_k4(Fragments* all) {
  Fragments& f = all[threadIdx.x];
  asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
      : "+d"(f.c.d[0]), "+d"(f.c.d[1])
      : "d"(f.a.d[0]), "d"(f.b.d[0]));
}

KERNEL product(Product* p) {
  __shared__ alignas(16) uint16_t a[2][16][16], b[2][16][8];
  const int lane = threadIdx.x;
  for (int stage = 0; stage < 2; ++stage) {
    __pipeline_memcpy_async(&a[stage][lane / 2][lane % 2 * 8],
                            &p->a[lane / 2][stage * 16 + lane % 2 * 8], 16);
    __pipeline_memcpy_async(&b[stage][lane / 2][lane % 2 * 4],
                            &p->b[stage * 16 + lane / 2][lane % 2 * 4], 8);
    __pipeline_commit();
  }
  float c[4] = {};
  for (int stage = 0; stage < 2; ++stage) {
    __pipeline_wait_prior(1 - stage);
    __syncwarp();
    uint32_t r[6];
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                 : "l"(&a[stage][lane % 16][lane / 16 * 8])
                 : "memory");
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0,%1}, [%2];"
                 : "=r"(r[4]), "=r"(r[5])
                 : "r"(static_cast<uint32_t>(__cvta_generic_to_shared(b[stage][lane % 16])))
                 : "memory");
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, "
        "{%8,%9}, {%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(r[0]), "r"(r[1]), "r"(r[2]), "r"(r[3]), "r"(r[4]), "r"(r[5]));
  }
  for (int i = 0; i < 4; ++i) p->c[lane / 4 + i / 2 * 8][lane % 4 * 2 + i % 2] = c[i];
}
#else
enum Type { kF16, kBf16, kF32, kF64, kS8, kS32 };

// Sets element i to a small whole number.
void Set(Registers& registers, Type type, int i, int value) {
  const float single = value;
  uint32_t bits;
  memcpy(&bits, &single, 4);
  const uint16_t half = type == kBf16 ? bits >> 16
                        : value == 0
                            ? 0
                            : (bits >> 16 & 0x8000) | ((bits >> 13 & 0x3FFFF) - (112 << 10));
  if (type == kF16 || type == kBf16) memcpy(registers.bytes + 2 * i, &half, 2);
  if (type == kF32 || type == kS32) registers.r[i] = type == kF32 ? bits : value;
  if (type == kF64) registers.d[i] = value;
  if (type == kS8) registers.bytes[i] = value;
}

struct Place {
  int row, column;
};
// Of element i in a lane, from the manual's groupID and threadID_in_group.
using Layout = Place (*)(int g, int t, int i);
#define LAYOUT(row, column) [](int g, int t, int i) { return Place{row, column}; }

void Check(const char* kernel, int m, int k, Type factors, Type sums, Layout a_at, Layout b_at) {
  const Layout c_at = LAYOUT(i < 2 ? g : g + 8, t * 2 + (i & 1));
  int a[16][32], b[32][8], c[16][8];
  Fragments fragments[32] = {};
  auto fill = [&](auto& matrix, int count, Layout at, Type type, Registers Fragments::* which) {
    for (int lane = 0; lane < 32; ++lane) {
      for (int i = 0; i < count / 32; ++i) {
        const Place place = at(lane >> 2, lane % 4, i);
        const int value = matrix[place.row][place.column] = static_cast<int>(Random() % 19) - 9;
        Set(fragments[lane].*which, type, i, value);
      }
    }
  };
  fill(a, m * k, a_at, factors, &Fragments::a);
  fill(b, k * 8, b_at, factors, &Fragments::b);
  fill(c, m * 8, c_at, sums, &Fragments::c);
  Run(kernel, 1, 32, fragments);
  for (int lane = 0; lane < 32; ++lane) {
    Registers want = fragments[lane].c;
    for (int i = 0; i < m / 4; ++i) {
      const auto [row, column] = c_at(lane >> 2, lane % 4, i);
      int sum = c[row][column];
      for (int j = 0; j < k; ++j) sum += a[row][j] * b[j][column];
      Set(want, sums, i, sum);
    }
    EXPECT(!memcmp(&want, &fragments[lane].c, sizeof want), "%s, lane %d\n", kernel, lane);
  }
}

void CheckProduct() {
  Product p;
  auto random = [] {
    Registers registers;
    Set(registers, kBf16, 0, static_cast<int>(Random() % 19) - 9);
    return static_cast<uint16_t>(registers.bytes[0] | registers.bytes[1] << 8);
  };
  auto value = [](uint32_t bits) { return __builtin_bit_cast(float, bits << 16); };
  for (int k = 0; k < 32; ++k) {
    for (auto& row : p.a) row[k] = random();
    for (uint16_t& element : p.b[k]) element = random();
  }
  Run("product", 1, 32, p);
  for (int i = 0; i < 16 * 8; ++i) {
    float sum = 0;
    for (int k = 0; k < 32; ++k) sum += value(p.a[i / 8][k]) * value(p.b[k][i % 8]);
    EXPECT(p.c[i / 8][i % 8] == sum, "element %d\n", i);
  }
}

int main(int, char** argv) {
  Load(argv[1]);
  const Layout a16 =
      LAYOUT(i < 2 || (4 <= i && i < 6) ? g : g + 8, t * 2 + (i & 1) + (i < 4 ? 0 : 8));
  const Layout b16 = LAYOUT(t * 2 + (i & 1) + (i < 2 ? 0 : 8), g);
  Check("f16_k16", 16, 16, kF16, kF32, a16, b16);
  Check("f16_sums", 16, 16, kF16, kF16, a16, b16);
  Check("bf16_k16", 16, 16, kBf16, kF32, a16, b16);
  Check("f16_k8", 16, 8, kF16, kF32, LAYOUT(i < 2 ? g : g + 8, t * 2 + (i & 1)),
        LAYOUT(t * 2 + i, g));
  Check("tf32_k8", 16, 8, kF32, kF32, LAYOUT(i == 0 || i == 2 ? g : g + 8, i < 2 ? t : t + 4),
        LAYOUT(i == 0 ? t : t + 4, g));
  Check("s8_k32", 16, 32, kS8, kS32,
        LAYOUT(i < 4 || (8 <= i && i < 12) ? g : g + 8, t * 4 + (i & 3) + (i < 8 ? 0 : 16)),
        LAYOUT(t * 4 + (i & 3) + (i < 4 ? 0 : 16), g));
  Check("f64_k4", 8, 4, kF64, kF64, LAYOUT(g, t), LAYOUT(t, g));
  CheckProduct();
}
#endif
