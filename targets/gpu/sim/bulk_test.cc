// Bulk copies: boxes against a copy on the host, and each wait and fence left out.
#include <cstring>
#include <numeric>

#include "targets/gpu/sim/testing.h"

namespace hlocc::sim {
namespace {

using enum Code;

// In TestKernel's words: where the results go, and where a tensor map does.
constexpr int kResults = 2048, kMap = 4096, kWords = kMap + 32;

// A box of an array of words at the parameter, in which word i holds i.
struct Box {
  std::vector<int> sizes = {36, 20}, strides = {40};  // In words.
  std::vector<int> box = {32, 8}, corner = {0, 0};
  int swizzle = 3, element = 2, step = 1;

  int rank() const { return sizes.size(); }
  int Count(int axis) const { return axis == 0 ? box[0] : (box[axis] + step - 1) / step; }
  int Words() const {
    int words = 1;
    for (int axis = 0; axis < rank(); ++axis) words *= Count(axis);
    return words;
  }
  // The word of the array that is word `index` of the box, or -1.
  int Source(int index) const {
    int word = 0;
    for (int axis = 0; axis < rank(); index /= Count(axis++)) {
      const int at = corner[axis] + index % Count(axis) * (axis == 0 ? 1 : step);
      if (at < 0 || at >= sizes[axis]) return -1;
      word += at * (axis == 0 ? 1 : strides[axis - 1]);
    }
    return word;
  }
  // Where that is in shared memory.
  int Place(int index) const { return index ^ index / 32 % (1 << swizzle) * 4; }

  // One warp makes the map in `draft`. Then %d1 is its place in global memory, and %p0 picks a
  // lane.
  std::string Draft() const {
    std::string text = Format(
        ".shared .align 1024 .b8 stage[4096]; .shared .align 128 .b8 draft[128]; .shared .b64 full;"
        "mov.u32 %r0, draft; mad.lo.u32 %r0, %t, 4, %r0; st.shared.u32 [%r0], 0; bar.warp.sync -1;"
        "add.u64 %d1, %base, {}; setp.eq.u32 %p0, %t, 0; @%p0 mbarrier.init.shared.b64 [full], 1;",
        4 * kMap);
    auto set = [&](std::string_view field, int bits, const std::string& value) {
      text += Format("@%p0 tensormap.replace.tile.{}.shared::cta.b1024.b{} [draft], {};", field,
                     bits, value);
    };
    set("global_address", 64, "%base");
    set("rank", 32, Format("{}", rank() - 1));
    set("elemtype", 32, Format("{}", element));
    set("swizzle_mode", 32, Format("{}", swizzle));
    for (int axis = 0; axis < rank(); ++axis) {
      set("global_dim", 32, Format("{}, {}", axis, sizes[axis]));
      set("box_dim", 32, Format("{}, {}", axis, box[axis]));
      set("element_stride", 32, Format("{}, {}", axis, axis == 0 ? 1 : step));
      if (axis > 0) set("global_stride", 64, Format("{}, {}", axis - 1, 4 * strides[axis - 1]));
    }
    return text + "\n";
  }
  std::string Tensor() const {
    std::string list = Format("{}", corner[0]);
    for (int axis = 1; axis < rank(); ++axis) list += Format(", {}", corner[axis]);
    return Format("[%d1, {{{}}}]", list);
  }
  std::string Load(int extra_bytes = 0) const {
    return Format(
        "@%p0 mbarrier.arrive.expect_tx.shared.b64 _, [full], {};"
        "@%p0 cp.async.bulk.tensor.{}d.shared::cluster.global.mbarrier::complete_tx::bytes"
        " [stage], {}, [full];",
        4 * Words() + extra_bytes, rank(), Tensor());
  }
  std::string Store() const {
    return Format(
        "@%p0 cp.async.bulk.tensor.{}d.global.shared::cta.tile.bulk_group {}, [stage];"
        "cp.async.bulk.commit_group;",
        rank(), Tensor());
  }
  // Runs `body` for each word of the stage: %r1 is its number, %r2 its address, %d2 its result's.
  std::string ForEachWord(std::string_view body) const {
    return Format(
        "{{ mov.u32 %r1, %t; MORE: mov.u32 %r2, stage; mad.lo.u32 %r2, %r1, 4, %r2;"
        "mad.wide.u32 %d2, %r1, 4, %base; add.u64 %d2, %d2, {}; {}"
        "add.u32 %r1, %r1, 32; setp.lt.u32 %p1, %r1, {}; @%p1 bra MORE; }}",
        4 * kResults, body, Words());
  }
};

const std::string kRelease =
    "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned"
    " [%d1], [draft], 128;";
const std::string kAcquire = "fence.proxy.tensormap::generic.acquire.gpu [%d1], 128;";
const std::string kAwait =
    "{ AGAIN: mbarrier.try_wait.parity.shared.b64 %p8, [full], 0; @!%p8 bra AGAIN; }";
const std::string kShow = "ld.shared.u32 %r3, [%r2]; st.u32 [%d2], %r3;";
const std::string kFill = "not.b32 %r3, %r1; st.shared.u32 [%r2], %r3;";
const std::string kPublish = "fence.proxy.async; bar.sync 0;";

TestKernel Kernel(const Box& box, const std::string& body,
                  const std::string& fences = kRelease + kAcquire) {
  std::vector<uint32_t> contents(kWords);
  std::iota(contents.begin(), contents.end(), 0);
  return {.body = box.Draft() + fences + body, .specific = true, .contents = contents};
}

// How many words of the stage are not where `expected` puts them.
int LoadErrors(const Box& box, const Box& expected) {
  const auto words = Kernel(box, box.Load() + kAwait + box.ForEachWord(kShow)).RunCleanly().words;
  int errors = 0;
  for (int i = 0; i < box.Words(); ++i) {
    errors += words[kResults + expected.Place(i)] != std::max(expected.Source(i), 0);
  }
  return errors;
}

const Box kBoxes[] = {
    {},
    {.corner = {8, 15}},
    {.sizes = {35, 20}, .box = {16, 16}, .corner = {24, 1}, .swizzle = 2},
    {.box = {8, 16}, .corner = {4, 2}, .swizzle = 1},
    {.box = {24, 11}, .corner = {4, 2}, .swizzle = 0, .step = 3},
    {{50}, {}, {64}, {4}, 0},
    {{8, 3, 4, 2, 3}, {8, 32, 128, 300}, {8, 2, 3, 2, 2}, {0, 2, 1, 0, 1}, 1},
};

TEST_CASE("a bulk load swizzles its box, and fills with zeros") {
  for (const Box& box : kBoxes) CHECK(LoadErrors(box, box) == 0);
  const Box before = {.corner = {-4, -3}};
  CHECK(LoadErrors(before, before) == 0);
  CHECK(LoadErrors({.box = {16, 8}, .swizzle = 2}, {.box = {16, 8}, .swizzle = 1}) > 0);
}

TEST_CASE("a bulk store writes the chunks that start in bounds") {
  for (Box box : kBoxes) {
    const TestKernel kernel = Kernel(box, box.ForEachWord(kFill) + kPublish + box.Store());
    std::vector<uint32_t> expected = kernel.contents, words = kernel.RunCleanly().words;
    box.sizes[0] = (box.sizes[0] + 3) & -4;
    for (int i = 0; i < box.Words(); ++i) {
      if (box.Source(i) >= 0) expected[box.Source(i)] = ~box.Place(i);
    }
    CHECK(std::equal(words.begin(), words.begin() + kMap, expected.begin()));
  }
}

TEST_CASE("a bulk load rounds to tf32") {
  const Box box = {.swizzle = 0, .element = 11};
  TestKernel kernel = Kernel(box, box.Load() + kAwait + box.ForEachWord(kShow));
  const std::vector<uint32_t> given = {0x3F800FFF, 0x3F801000, 0x3F803000, 0xBF801001};
  std::copy(given.begin(), given.end(), kernel.contents.begin());
  const auto words = kernel.RunCleanly().words;
  CHECK(std::vector(&words[kResults], &words[kResults + 4]) ==
        std::vector<uint32_t>{0x3F800000, 0x3F800000, 0x3F804000, 0xBF802000});
}

TEST_CASE("a bulk load must be waited for, with the right count of bytes") {
  const Box box;
  const std::string show = box.ForEachWord(kShow);
  Kernel(box, box.Load() + "bar.sync 0;" + show)
      .Faults(kLaunchFailed, "phase has not been observed");
  Kernel(box, box.Load(16) + kAwait)
      .Faults(kLaunchTimeout, "lacks 0 of its 1 arrivals and 16 bytes");
  Kernel(box, box.Load(-16) + kAwait).Faults(kLaunchTimeout, "and -16 bytes");
  Kernel(box, box.Load() + box.Load()).Faults(kLaunchFailed, "phase has not been observed");
  Kernel(box, box.Load() + kAwait + show + box.Load())
      .Faults(kLaunchFailed, "nothing orders a read");
  Kernel(box, box.Load() + kAwait + show + "bar.sync 0;" + box.Load()).RunCleanly();
}

TEST_CASE("a bulk store needs a fence before it, and a wait before its source changes") {
  const Box box;
  const std::string fill = box.ForEachWord(kFill), store = fill + kPublish + box.Store();
  const std::string wait = "cp.async.bulk.wait_group.read 0;";
  Kernel(box, fill + "bar.sync 0;" + box.Store()).Faults(kLaunchFailed, "no fence.proxy.async");
  Kernel(box, store + wait + fill).RunCleanly();
  for (const std::string& wrong :
       {std::string(), "@!%p0 " + wait, std::string("cp.async.bulk.wait_group 1;")}) {
    Kernel(box, store + wrong + fill).Faults(kLaunchFailed, "a bulk store may still read");
  }
}

TEST_CASE("bulk stores race only if they differ") {
  auto kernel = [](int stride) {
    return TestKernel{
        Format("st.shared.u32 [%slot], %t; {} mov.u32 %r0, tile; and.b32 %r1, %t, 1;"
               "mad.lo.u32 %r0, %r1, {}, %r0; cp.async.bulk.global.shared::cta.bulk_group [%base], "
               "[%r0], 16;",
               kPublish, stride)};
  };
  kernel(0).RunCleanly();
  kernel(16).Faults(kLaunchFailed, "race");
}

TEST_CASE("a tensor map needs its fences") {
  const Box box;
  const std::string change = "@%p0 tensormap.replace.tile.global_dim.global.b1024.b32 [%d1], 0, 8;";
  const std::string release = "fence.proxy.tensormap::generic.release.gpu;";
  Kernel(box, box.Load(), kRelease)
      .Faults(kLaunchFailed, "before a fence.proxy.tensormap acquires");
  Kernel(box, box.Load(), kAcquire + kRelease).Faults(kLaunchFailed, "acquires it");
  Kernel(box, change + kAcquire + box.Load())
      .Faults(kLaunchFailed, "release fence after its last write");
  Kernel(box, change + release + kAcquire + box.Load()).RunCleanly();
  TestKernel{.body = box.Draft()}.Faults(kInvalidPtx, "needs sm_90a");
}

TEST_CASE("a bulk copy checks its map and its corner") {
  auto faults = [](const Box& box, Code code, const char* text) {
    Kernel(box, box.Load()).Faults(code, text);
  };
  faults({.swizzle = 2}, kLaunchFailed, "has 128 bytes, and its swizzle only 64");
  faults({.strides = {41}}, kLaunchFailed, "a stride of 164 bytes");
  faults({.box = {32, 257}}, kLaunchFailed, "257 elements");
  faults({.corner = {1, 0}}, kMisalignedAddress, "starts 4 bytes into a row");
  faults({.strides = {1000}}, kIllegalAddress, "out-of-bounds bulk copy");
  faults({.box = {32, 33}}, kIllegalAddress, "offset 4096 of stage");
  const Box before = {.corner = {0, -1}};
  Kernel(before, before.Store()).Faults(kLaunchFailed, "cannot start at -1");
}

TEST_CASE("a run of bytes goes in and out in bulk") {
  const auto outcome =
      TestKernel{R"(
      .shared .b64 full; mbarrier.init.shared.b64 [full], 1;
      cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes [tile+16], [%base+32], 64, [full];
      mbarrier.arrive.expect_tx.shared.b64 _, [full], 64;)" +
                     kAwait +
                     "cp.async.bulk.global.shared::cta.bulk_group [%base+1024], [tile+32], 48;",
                 1}
          .RunCleanly();
  for (int i = 0; i < 13; ++i) CHECK(outcome.words[256 + i] == (i < 12 ? 12 + i : 256 + i));
  CHECK(outcome.counters.global_bytes_used == 64 + 48);
}

TEST_CASE("the host makes a tensor map for a parameter") {
  const ScopedContext context;
  const char* text = R"(.version 8.7 .target sm_90 .address_size 64
      .entry test(.param .u64 data, .param .align 64 .b8 map[128]) {
      .shared .align 128 .b8 stage[32]; .shared .b64 full; .reg .pred %p8; .reg .b64 %d<2>;
      mbarrier.init.shared.b64 [full], 1; mbarrier.arrive.expect_tx.shared.b64 _, [full], 32;
      mov.b64 %d0, map; cvta.param.u64 %d0, %d0; prefetch.tensormap [%d0];
      cp.async.bulk.tensor.2d.shared::cta.global.mbarrier::complete_tx::bytes [stage], [%d0, {2, 1}], [full];
      AGAIN: mbarrier.try_wait.parity.shared.b64 %p8, [full], 0; @!%p8 bra AGAIN;
      ld.param.u64 %d1, [data]; cp.async.bulk.global.shared::cta.bulk_group [%d1], [stage], 32; })";
  CUmodule module;
  CUfunction function;
  CUdeviceptr data;
  std::vector<double> values(12);
  std::iota(values.begin(), values.end(), 0);
  Check(cuModuleLoadData(&module, text));
  Check(cuModuleGetFunction(&function, module, "test"));
  Check(cuMemAlloc_v2(&data, 96));
  Check(cuMemcpyHtoD_v2(data, values.data(), 96));
  CUtensorMap map;
  auto encode = [&](uint64_t stride) {
    const uint64_t sizes[] = {3, 3};
    const uint32_t box[] = {2, 2}, steps[] = {1, 1};
    return cuTensorMapEncodeTiled(&map, /*f64*/ 8, 2, reinterpret_cast<void*>(data), sizes, &stride,
                                  box, steps, 0, 0, 0, 0);
  };
  CHECK(encode(24) == kInvalidValue);
  Check(encode(32));
  void* parameters[] = {&data, &map};
  Check(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, parameters, nullptr));
  values.resize(4);
  Check(cuMemcpyDtoH_v2(values.data(), data, 32));
  CHECK(values == std::vector<double>{6, 0, 10, 0});
}

}  // namespace
}  // namespace hlocc::sim
