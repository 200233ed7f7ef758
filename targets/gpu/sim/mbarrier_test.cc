// mbarriers, in the rings of stages that they are for, and each way to get those wrong.
#include "targets/gpu/sim/testing.h"

namespace hlocc::sim {
namespace {

using enum Code;

// Waits for the phase of `barrier` whose parity is given.
std::string Await(std::string_view barrier, std::string_view parity) {
  return Format("{{ AGAIN: mbarrier.try_wait.parity.shared.b64 %p8, [{}], {}; @!%p8 bra AGAIN; }}",
                barrier, parity);
}

const std::string kRead = "ld.shared.u32 %r5, [%r4]; add.u32 %r6, %r6, %r5;";
const std::string kFree = "elect.sync _|%p2, -1; @%p2 mbarrier.arrive.shared.b64 _, [%r1+16];";

// Warp 0 passes 8 rows of 32 words through 2 stages, and each of 2 other warps adds them up.
// In the loop, %r0 counts, %r1 is the stage's `full` and %r1+16 its `empty`, %r2 is the parity of
// the round and %r3 that of the one before, %r4 is the lane's word of the stage, and %d0 its
// source.
struct Ring {
  std::string fill =
      "ld.u32 %r5, [%d0]; st.shared.u32 [%r4], %r5; mbarrier.arrive.shared.b64 _, [%r1];";
  int full_count = 32, empty_count = 2;
  std::string await_full = Await("%r1", "%r2"), await_empty = Await("%r1+16", "%r3");
  std::string use = kRead + kFree;

  TestKernel Kernel() const {
    return {Format(R"(
        .shared .align 8 .b64 bars[4]; setp.eq.u32 %p0, %t, 0;
        @%p0 mbarrier.init.shared.b64 [bars], {0}; @%p0 mbarrier.init.shared.b64 [bars+8], {0};
        @%p0 mbarrier.init.shared.b64 [bars+16], {1}; @%p0 mbarrier.init.shared.b64 [bars+24], {1};
        bar.sync 0; mov.u32 %r0, 0; mov.u32 %r6, 0; setp.ge.u32 %p1, %t, 32;
        LOOP: and.b32 %r5, %r0, 1; mov.u32 %r1, bars; mad.lo.u32 %r1, %r5, 8, %r1;
        bfe.u32 %r2, %r0, 1, 1; xor.b32 %r3, %r2, 1; mad.wide.u32 %d0, %r0, 128, %mine;
        mov.u32 %r4, tile; mad.lo.u32 %r4, %r5, 128, %r4; mad.lo.u32 %r4, %laneid, 4, %r4;
        @%p1 bra USE; {2} {3} bra NEXT;
        USE: {4} {5}
        NEXT: add.u32 %r0, %r0, 1; setp.lt.u32 %p2, %r0, 8; @%p2 bra LOOP;
        @%p1 st.u32 [%mine+2048], %r6;)",
                   full_count, empty_count, await_empty, fill, await_full, use),
            96};
  }

  void CheckSums() const {
    const auto words = Kernel().RunCleanly().words;
    for (int t = 32; t < 96; ++t) CHECK(words[512 + t] == 8 * (t % 32) + 32 * 28);
  }
};

const std::string kCopy = "cp.async.ca.shared.global [%r4], [%d0], 4;";
const std::string kArriveLater = "cp.async.mbarrier.arrive.noinc.shared.b64 [%r1];";

TEST_CASE("mbarriers order a ring of stages") {
  Ring{}.CheckSums();
  Ring{kCopy + kArriveLater}.CheckSums();
  Ring{kCopy + "cp.async.mbarrier.arrive.shared.b64 [%r1]; mbarrier.arrive.shared.b64 _, [%r1];"}
      .CheckSums();
  Ring{kCopy + kArriveLater + "cp.async.wait_all; ld.shared.u32 %r5, [%r4];"}.CheckSums();
}

TEST_CASE("a ring that lacks a wait or miscounts races") {
  for (const std::string& fill : {Ring{}.fill, kCopy + kArriveLater}) {
    Ring{.fill = fill, .await_full = ""}.Kernel().Faults(kLaunchFailed, "race");
    Ring{.fill = fill, .use = kFree + kRead}.Kernel().Faults(kLaunchFailed, "race");
  }
  Ring{kCopy + kArriveLater + "ld.shared.u32 %r5, [%r4];"}.Kernel().Faults(
      kLaunchFailed, "a copy's mbarrier phase has not been observed");
  Ring{kCopy + "mbarrier.arrive.shared.b64 _, [%r1];"}.Kernel().Faults(kLaunchFailed,
                                                                       "has not been waited for");
  Ring{"mbarrier.arrive.shared.b64 _, [%r1]; st.shared.u32 [%r4], %r0;"}.Kernel().Faults(
      kLaunchFailed, "race");
  CHECK(Ring{.empty_count = 1}.Kernel().Run().code != kSuccess);
}

TEST_CASE("a wait that can never end is a deadlock") {
  Ring{.await_empty = ""}.Kernel().Faults(kLaunchTimeout, "deadlock: phase 4");
  Ring{.empty_count = 3}.Kernel().Faults(kLaunchTimeout, "deadlock: phase");
  Ring{.await_empty = Await("%r1+16", "%r2")}.Kernel().Faults(kLaunchTimeout, "deadlock");
}

TestKernel Alone(const std::string& body) {
  return {"mbarrier.init.shared.b64 [tile], 2;" + body, 1};
}

TEST_CASE("a phase completes when its arrivals and bytes have come") {
  auto complete = [](const std::string& rest) {
    return Alone("mbarrier.arrive.shared.b64 %d0, [tile];" + rest +
                 "mbarrier.test_wait.shared.b64 %p0, [tile], %d0; selp.u32 %r0, 1, 0, %p0;"
                 "st.u32 [%base], %r0;")
        .RunCleanly()
        .words[0];
  };
  const std::string expect = "mbarrier.arrive.expect_tx.shared.b64 _, [tile], 32;";
  CHECK(complete("") == 0);
  CHECK(complete("mbarrier.arrive.release.cta.shared::cta.b64 _, [tile];") == 1);
  CHECK(complete(expect) == 0);
  CHECK(complete(expect + "mbarrier.complete_tx.shared.b64 [tile], 32;") == 1);
  Alone(expect + Await("tile", "0"))
      .Faults(kLaunchTimeout,
              "phase 0 of the mbarrier at offset 0 of tile (4096 bytes, shared) lacks 1 of its 2 "
              "arrivals and 32 bytes");
  Alone("mbarrier.arrive.shared.b64 _, [tile], 3;").Faults(kLaunchFailed, "lacks only 2");
  Alone(
      "mbarrier.arrive_drop.shared.b64 _, [tile], 1; mbarrier.arrive.shared.b64 _, [tile];"
      "mbarrier.arrive.shared.b64 _, [tile];" +
      Await("tile", "1"))
      .RunCleanly();
}

TEST_CASE("an mbarrier must be initialized first") {
  const std::string arrive = "mbarrier.arrive.shared.b64 _, [tile];";
  TestKernel{arrive}.Faults(kLaunchFailed, "no initialized mbarrier");
  Alone("mbarrier.inval.shared.b64 [tile];" + arrive)
      .Faults(kLaunchFailed, "no initialized mbarrier");
  Alone("st.shared.u64 [tile], 0;" + arrive).Faults(kLaunchFailed, "no initialized mbarrier");
  const std::string init = "setp.eq.u32 %p0, %t, 0; @%p0 mbarrier.init.shared.b64 [tile], 64;";
  TestKernel{init + "fence.mbarrier_init.release.cluster; bar.sync 0;" + arrive, 64}.RunCleanly();
  TestKernel{init + arrive, 64}.Faults(kLaunchFailed, "race");
}

TEST_CASE("bar.arrive releases, and does not wait") {
  auto kernel = [](std::string_view before, std::string_view after) {
    return TestKernel{
        Format("setp.lt.u32 %p0, %t, 32; mov.u32 %r1, 3; mov.u32 %r2, 64; @!%p0 bra TAKE;"
               "{} bar.arrive %r1, %r2; {} ret;"
               "TAKE: bar.sync 3, 64; ld.shared.u32 %r0, [%slot+-128];",
               before, after),
        64};
  };
  const char* store = "st.shared.u32 [%slot], %t;";
  kernel(store, "").RunCleanly();
  kernel("", store).Faults(kLaunchFailed, "race");
  kernel("ret;", "").Faults(kLaunchFailed, "it is for 64 threads, and 32 come");
}

}  // namespace
}  // namespace hlocc::sim
