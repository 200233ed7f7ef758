// `wgmma`: its types and layouts against a product on the host, and each wait and fence left out.
#include <bit>
#include <cstring>
#include <random>

#include "targets/gpu/sim/testing.h"

namespace hlocc::sim {
namespace {

using enum Code;

constexpr int kImage = 32768;  // Bytes: A's half, then B's.

struct Element {
  std::string name;
  int size;
  std::array<uint32_t, 4> bits;  // Of 0, 1, 2 and 3.
  uint32_t sign;                 // Zero for integers.

  uint32_t Encode(int value) const {
    return sign == 0 ? value : bits[std::abs(value)] | (value < 0 ? sign : 0);
  }
};
const Element kHalf = {"f16", 2, {0, 0x3C00, 0x4000, 0x4200}, 0x8000};
const Element kBrain = {"bf16", 2, {0, 0x3F80, 0x4000, 0x4040}, 0x8000};
// With low bits that must be dropped.
const Element kTensorFloat = {"tf32", 4, {0, 0x3F801FFF, 0x40001000, 0x40401FFF}, 0x80000000};
const Element kE4m3 = {"e4m3", 1, {0, 0x38, 0x40, 0x44}, 0x80};
const Element kE5m2 = {"e5m2", 1, {0, 0x3C, 0x40, 0x42}, 0x80};
const Element kS8 = {"s8", 1}, kU8 = {"u8", 1};

// Where a matrix lies, written as a kernel that fills it would: in lines of `line` bytes.
struct Layout {
  int line = 128;
  bool transposed = false;

  // From one block of 8 lines to the next, along k and across it.
  int along() const { return transposed ? 8 * line : 128; }
  int across() const { return transposed ? 16 * line + 1024 : std::max(8 * line, 256); }

  int Offset(int mn, int k, int size) const {
    const int index = (transposed ? k : mn) % 8, byte = (transposed ? mn : k) * size;
    const int block = transposed ? k / 8 * along() + byte / line * across()
                                 : mn / 8 * across() + byte / line * along();
    return block + index * line + (byte % line ^ index * line / 128 * 16);
  }
  uint64_t Descriptor() const {
    const bool swapped = transposed && line > 16;
    const uint64_t leading = swapped ? across() : along(), stride = swapped ? along() : across();
    const uint64_t mode = line == 128 ? 1 : line == 64 ? 2 : line == 32 ? 3 : 0;
    return leading / 16 << 16 | stride / 16 << 32 | mode << 62;
  }
};

// Copies the image to shared memory, and makes %d1 and %d2 descriptors of its halves.
std::string Prologue(uint64_t of_a, uint64_t of_b, std::string_view then) {
  return Format(
      ".shared .align 1024 .b8 image[{0}]; .reg .b32 %a<4>, %s<128>, %u<4>;"
      "mov.u32 %r0, image; mad.lo.u32 %r1, %t, 16, %r0; mad.wide.u32 %d0, %t, 16, %base;"
      "add.u32 %r2, %r0, {0}; COPY: ld.v4.u32 {{%a0, %a1, %a2, %a3}}, [%d0];"
      "st.shared.v4.u32 [%r1], {{%a0, %a1, %a2, %a3}}; add.u32 %r1, %r1, 2048;"
      "add.u64 %d0, %d0, 2048; setp.lt.u32 %p0, %r1, %r2; @%p0 bra COPY;"
      "bfe.u32 %r1, %r0, 4, 14; cvt.u64.u32 %d0, %r1; add.u64 %d1, %d0, {1}; add.u64 %d2, %d0, {2};"
      "{3}\n",
      kImage, of_a, of_b + kImage / 32, then);
}

TestKernel Kernel(const std::string& body, std::vector<uint32_t> contents) {
  return {.body = body, .threads = 128, .specific = true, .contents = std::move(contents)};
}

const std::string kPublish = "fence.proxy.async; bar.sync 0;";
const std::string kFence = "wgmma.fence.sync.aligned;",
                  kCommit = "wgmma.commit_group.sync.aligned;";
std::string Wait(int groups) { return Format("wgmma.wait_group.sync.aligned {};", groups); }

// Computes a * b, then adds it again.
struct Product {
  Element a = kHalf, b = kHalf;
  std::string sum = "f32";
  int n = 72;
  Layout of_a, of_b;
  bool a_in_registers = false, negated = false;
  uint64_t planted = 0;  // Flips bits of B's descriptor.

  int depth() const { return 32 / a.size; }
  int registers() const { return sum == "f16" ? n / 4 : n / 2; }

  std::string Body() const {
    std::string body = Prologue(of_a.Descriptor(), of_b.Descriptor() ^ planted, kPublish);
    body += Format("mad.wide.u32 %d0, %t, 512, %base; ld.v4.u32 {{%a0, %a1, %a2, %a3}}, [%d0+{}];",
                   kImage);
    std::string sums = "%s0", options = a.sign == 0 ? "" : negated ? ", 1, -1" : ", -1, -1";
    for (int i = 1; i < registers(); ++i) sums += Format(", %s{}", i);
    if (a.size == 2 && !a_in_registers) options += Format(", {:d}", of_a.transposed);
    if (a.size == 2) options += Format(", {:d}", of_b.transposed);
    body += kFence;
    for (int adds : {0, 1}) {
      body += Format("wgmma.mma_async.sync.aligned.m64n{}k{}.{}.{}.{} {{{}}}, {}, %d2, {}{};", n,
                     depth(), sum, a.name, b.name, sums,
                     a_in_registers ? "{%a0, %a1, %a2, %a3}" : "%d1", adds, options);
    }
    body += kCommit + Wait(0);
    for (int i = 0; i < registers(); ++i)
      body += Format("st.u32 [%d0+{}], %s{};", kImage + 4 * i, i);
    return body;
  }

  int Result(const std::vector<uint32_t>& words, int row, int column) const {
    const int thread = row / 16 * 32 + row % 8 * 4 + column % 8 / 2;
    const int index = column / 8 * 4 + row % 16 / 8 * 2 + column % 2;
    const uint32_t* mine = &words[kImage / 4 + 128 * thread];
    if (sum == "s32") return mine[index];
    if (sum == "f32") {
      const float value = std::bit_cast<float>(mine[index]);
      return value == std::trunc(value) ? static_cast<int>(value) : INT32_MAX;
    }
    const uint32_t half = mine[index / 2] >> index % 2 * 16;
    const float size = 0x1p112f * std::bit_cast<float>((half & 0x7FFF) << 13);
    return static_cast<int>(half & 0x8000 ? -size : size);
  }

  // How many elements of the result are wrong.
  int Errors() const {
    std::vector<uint32_t> contents(kImage / 4 + 128 * 128);
    std::minstd_rand random;
    auto draw = [&](const Element& element, int offset) {
      const int value = static_cast<int>(random() % 7) + (element.name == "u8" ? 200 : -3);
      const uint32_t bits = element.Encode(value);
      std::memcpy(reinterpret_cast<char*>(contents.data()) + offset, &bits, element.size);
      return value;
    };
    std::vector<int> left, right;
    for (int k = 0; k < depth(); ++k) {
      const int byte = k * a.size;
      for (int m = 0; m < 64; ++m) {
        const int thread = m / 16 * 32 + m % 8 * 4 + byte % 16 / 4,
                  index = byte / 16 * 2 + m % 16 / 8;
        left.push_back(draw(a, a_in_registers ? kImage + 512 * thread + 4 * index + byte % 4
                                              : of_a.Offset(m, k, a.size)));
      }
      for (int i = 0; i < n; ++i) right.push_back(draw(b, kImage / 2 + of_b.Offset(i, k, b.size)));
    }
    const std::vector<uint32_t> words = Kernel(Body(), contents).RunCleanly().words;
    int errors = 0;
    for (int m = 0; m < 64; ++m) {
      for (int i = 0; i < n; ++i) {
        int expected = 0;
        for (int k = 0; k < depth(); ++k) expected += left[k * 64 + m] * right[k * n + i];
        errors += Result(words, m, i) != (negated ? -2 : 2) * expected;
      }
    }
    return errors;
  }
};

TEST_CASE("wgmma multiplies each type") {
  const Product products[] = {{kHalf, kHalf, "f32", 256, {}, {32}},
                              {kHalf, kHalf, "f16", 8},
                              {kBrain, kBrain, "f32", 24},
                              {kTensorFloat, kTensorFloat},
                              {kE4m3, kE5m2, "f32", 16},
                              {kE5m2, kE4m3, "f16", 40},
                              {kS8, kU8, "s32", 24},
                              {kU8, kS8, "s32", 48},
                              {.negated = true}};
  for (Product product : products) {
    for (bool a_in_registers : {false, true}) {
      product.a_in_registers = a_in_registers;
      INFO(product.Body());
      CHECK(product.Errors() == 0);
    }
  }
}

TEST_CASE("wgmma reads each layout") {
  for (int line : {16, 32, 64, 128}) {
    for (bool transposed : {false, true}) {
      INFO(line << " " << transposed);
      CHECK(Product{.of_a = {line, transposed}}.Errors() == 0);
      CHECK(Product{.of_b = {line, transposed}}.Errors() == 0);
    }
  }
}

TEST_CASE("a wrong descriptor or swizzle gives a wrong product") {
  CHECK(Product{.planted = uint64_t{96} << 32}.Errors() > 0);
  CHECK(Product{.of_b = {128, true}, .planted = 64 << 16}.Errors() > 0);
  CHECK(Product{.planted = uint64_t{3} << 62}.Errors() > 0);
  CHECK(Product{.of_b = {32}, .planted = uint64_t{3} << 62}.Errors() > 0);
}

// A kernel in which `body` follows the prologue.
TestKernel After(const std::string& publish, const std::string& body) {
  return Kernel(Prologue(Layout{}.Descriptor(), Layout{}.Descriptor(), publish) + body,
                std::vector<uint32_t>(kImage / 4));
}

std::string Multiply(std::string_view sums = "%s", std::string_view a = "%d1") {
  return Format(
      "wgmma.mma_async.sync.aligned.m64n8k8.f32.tf32.tf32 {{{0}0, {0}1, {0}2, {0}3}}, {1}, %d2, 1, "
      "1, 1;",
      sums, a);
}

TEST_CASE("a wgmma holds its registers until its wait") {
  const std::string start = kFence + Multiply() + kCommit, read = "add.f32 %r0, %s1, %s1;";
  After(kPublish, start + Wait(0) + read).RunCleanly();
  After(kPublish, start + read).Faults(kLaunchFailed, "an accumulator of a wgmma is read before");
  After(kPublish, start + Wait(1) + read).Faults(kLaunchFailed, "is read before");
  After(kPublish, kFence + Multiply() + Wait(0) + read).Faults(kLaunchFailed, "is read before");
  After(kPublish, start + "mov.b32 %s1, 0;").Faults(kLaunchFailed, "is written before");
  After(kPublish, start + Multiply("%u") + kCommit + Wait(1) + read).RunCleanly();
  After(kPublish, start + Multiply("%u", "{%s0, %s1, %s2, %s3}"))
      .Faults(kLaunchFailed, "is read before");

  const std::string from_registers = kFence + Multiply("%s", "{%a0, %a1, %a2, %a3}") + kCommit;
  After(kPublish, from_registers + Wait(0) + "ld.u32 %a2, [%mine];").RunCleanly();
  After(kPublish, from_registers + "ld.u32 %a2, [%mine];").Faults(kLaunchFailed, "an A register");
}

TEST_CASE("a mov hands on an accumulator that is in flight") {
  const std::string start =
      kFence + Multiply() + kCommit +
      "mov.b32 %u0, %s0; mov.b32 %u1, %s1; mov.b32 %u2, %s2; mov.b32 %u3, %s3;";
  const std::string read = "mov.b32 %r1, %u1; st.u32 [%mine], %r1;";
  After(kPublish, start + Multiply("%u") + kCommit + "mov.b32 %s0, %u0;" + Wait(0) + read)
      .RunCleanly();
  After(kPublish, start + read).Faults(kLaunchFailed, "is read before");
}

TEST_CASE("a wgmma needs its fences") {
  const std::string once = kFence + Multiply() + kCommit + Wait(0),
                    scale = "add.f32 %s0, %s0, %s0;";
  After(kPublish, Multiply()).Faults(kLaunchFailed, "a wgmma.fence must come");
  After(kPublish, once + Multiply()).RunCleanly();
  After(kPublish, once + scale + once).RunCleanly();
  After(kPublish, once + scale + Multiply()).Faults(kLaunchFailed, "a wgmma.fence must come");

  After("bar.sync 0; fence.proxy.async.shared::cta;", once).RunCleanly();
  After("bar.sync 0;", once).Faults(kLaunchFailed, "no fence.proxy.async comes between a store");
  After("fence.proxy.async;", once).Faults(kLaunchFailed, "race: nothing orders a write");
}

TEST_CASE("zeros among cp.asyncs need no fence, as in CUTLASS") {
  auto kernel = [](int value) {
    return After(kPublish, Format("setp.eq.u32 %p0, %t, 0; @%p0 mbarrier.init.shared.b64 [tile], 1;"
                                  "@%p0 st.shared.u32 [image], {}; @%p0 "
                                  "cp.async.mbarrier.arrive.shared.b64 [tile]; bar.sync 0;",
                                  value) +
                               kFence + Multiply());
  };
  kernel(0).RunCleanly();
  kernel(1).Faults(kLaunchFailed, "no fence.proxy.async");
}

TEST_CASE("a wgmma reads shared memory until its wait") {
  const std::string start = kFence + Multiply() + kCommit;
  const std::string write = "setp.eq.u32 %p0, %t, 0; @%p0 st.shared.u32 [image+16384], 1;";
  After(kPublish, start + Wait(0) + write).RunCleanly();
  After(kPublish, start + "bar.sync 0;" + write).Faults(kLaunchFailed, "a wgmma may still read");
  After(kPublish, start + Wait(1) + write).Faults(kLaunchFailed, "a wgmma may still read");
}

TEST_CASE("a wgmma checks its descriptors and its threads") {
  const std::string once = kFence + Multiply();
  After(kPublish, "add.u64 %d2, %d2, 1016;" + once)
      .Faults(kIllegalAddress, "out-of-bounds read by a wgmma");
  After(kPublish, "xor.b64 %d2, %d2, 8192;" + once)
      .Faults(kIllegalAddress, "points to no shared variable");
  After(kPublish, "mad.wide.u32 %d2, %t, 1, %d2;" + once)
      .Faults(kLaunchFailed, "different matrix descriptors");
  After(kPublish, "setp.lt.u32 %p0, %t, 96;" + kFence + "@%p0 " + Multiply())
      .Faults(kLaunchFailed, "divergent warp group");
  After(kPublish, "mov.u32 %r0, tile; bfe.u32 %r0, %r0, 4, 14; cvt.u64.u32 %d2, %r0;" + once)
      .Faults(kLaunchFailed, "uninitialized memory in the read by a wgmma at offset 0 of tile");
}

TEST_CASE("wgmma and setmaxnreg need sm_90a") {
  for (const char* body : {"wgmma.fence.sync.aligned;", "setmaxnreg.dec.sync.aligned.u32 40;"}) {
    Kernel(body, {}).RunCleanly();
    TestKernel{body}.Faults(kInvalidPtx, "needs sm_90a, but the module's target is sm_90");
  }
  Kernel("setmaxnreg.inc.sync.aligned.u32 100;", {}).Faults(kInvalidPtx, "cannot have 100");
  Kernel(Product{kS8, kS8, "s32", 40}.Body(), {}).Faults(kInvalidPtx, "unknown instruction");
}

TEST_CASE("stmatrix undoes ldmatrix") {
  for (const char* option : {"", ".trans"}) {
    const auto words = TestKernel{Format(R"(
        mov.u32 %r0, tile; mad.lo.u32 %r0, %t, 16, %r0; add.u32 %r1, %t, 70000;
        stmatrix.sync.aligned.m8n8.x2{0}.shared.b16 [%r0], {{%t, %r1}}; bar.warp.sync -1;
        ldmatrix.sync.aligned.m8n8.x2{0}.shared.b16 {{%r2, %r3}}, [%r0];
        st.u32 [%mine], %r2; st.u32 [%mine+128], %r3;)",
                                         option)}
                           .RunCleanly()
                           .words;
    for (int t = 0; t < 64; ++t) CHECK(words[t] == (t < 32 ? t : t - 32 + 70000));
  }
}

}  // namespace
}  // namespace hlocc::sim
