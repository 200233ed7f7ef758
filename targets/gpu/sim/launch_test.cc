// Divergence, reconvergence, and the ways in which threads can fail to meet.
#include "targets/gpu/sim/testing.h"

namespace hlocc::sim {
namespace {

using enum Code;

// Stores the lanes that arrive together.
const std::string kRecordLanes = "activemask.b32 %r8; st.u32 [%mine], %r8;";

void RequireConverged(const std::string& body, const std::string& declarations = "") {
  INFO(body);
  const auto words = TestKernel{body, 32, 1, declarations}.RunCleanly().words;
  CHECK(std::vector(words.begin(), words.begin() + 32) == std::vector(32, ~0u));
}

TEST_CASE("lanes rejoin whatever the order of the blocks") {
  RequireConverged("setp.lt.u32 %p0, %t, 5; @%p0 bra RARE; JOIN:" + kRecordLanes +
                   "ret; RARE: add.u32 %r0, %t, 1; bra JOIN;");
  // A loop's exit stands before its body, and each lane goes round a different number of times.
  RequireConverged("mov.u32 %r0, %t; bra HEAD; DONE:" + kRecordLanes +
                   "ret; HEAD: setp.eq.u32 %p0, %r0, 0; @!%p0 bra BODY; bra DONE;"
                   "BODY: sub.u32 %r0, %r0, 1; bra HEAD;");
  // Lanes that skip the rest of an iteration do not start the next one alone.
  RequireConverged("mov.u32 %r0, 0; setp.lt.u32 %p0, %t, 5; HEAD:" + kRecordLanes +
                   "add.u32 %r0, %r0, 1; setp.eq.u32 %p1, %r0, 3; @%p1 ret;"
                   "@%p0 bra HEAD; add.u32 %r1, %t, 1; bra HEAD;");
  RequireConverged("setp.lt.u32 %p0, %t, 5; @%p0 call later;" + kRecordLanes,
                   ".func later() { ret; }");
}

TEST_CASE("a loop with two entries runs") {
  const auto words = TestKernel{R"(
      mov.u32 %r0, 0; and.b32 %r1, %t, 1; setp.eq.u32 %p0, %r1, 1; @%p0 bra B;
      A: add.u32 %r0, %r0, 10;
      B: add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, %t; @%p0 bra A;
      shfl.sync.bfly.b32 %r0, %r0, 1, 31, -1; st.u32 [%mine], %r0;)"}
                         .RunCleanly()
                         .words;
  for (int t = 0; t < 32; ++t) {
    int sum = t % 2 ? 1 : 11;
    while (sum < t) sum += 11;
    CHECK(words[t ^ 1] == sum);
  }
}

TEST_CASE("each lane returns to its own caller, and branches by its own index") {
  const auto words =
      TestKernel{R"(
      rem.u32 %r0, %t, 3; table: .branchtargets A, B, C; brx.idx %r0, table;
      A: { .param .b32 x; .param .b32 y; st.param.b32 [x], %t; call (y), twice, (x);
           ld.param.b32 %r1, [y]; } bra END;
      B: { .param .b32 x; .param .b32 y; st.param.b32 [x], 500; call (y), twice, (x);
           ld.param.b32 %r1, [y]; } bra END;
      C: mov.u32 %r1, 7;
      END: st.u32 [%mine], %r1;)",
                 40, 1,
                 ".func (.param .b32 y) twice(.param .b32 x) { .reg .b32 a; ld.param.b32 a, [x];"
                 "add.u32 a, a, a; st.param.b32 [y], a; ret; }"}
          .RunCleanly()
          .words;
  for (int t = 0; t < 40; ++t) CHECK(words[t] == (t % 3 == 0 ? 2 * t : t % 3 == 1 ? 1000 : 7));
  TestKernel{"table: .branchtargets A; brx.idx %t, table; A:"}.Faults(kLaunchFailed,
                                                                      "past the end");
}

TEST_CASE("all of a block must reach the same barrier") {
  const std::string some = "setp.lt.u32 %p0, %t, 40;";
  TestKernel{some + "@%p0 bar.sync 0;", 40}.RunCleanly();
  TestKernel{some + "@%p0 bar.sync 0;", 64}.Faults(kLaunchFailed,
                                                   "divergent barrier: 24 of the block's 64");
  TestKernel{some + "@%p0 bar.sync 0;\n@!%p0 bar.sync 0;", 64}.Faults(
      kLaunchFailed, "divergent barrier: other threads wait at line 5");
  TestKernel{some + "@%p0 barrier.sync 0; @!%p0 barrier.sync 0;", 64}.RunCleanly();
  CHECK(TestKernel{some + "bar.red.popc.u32 %r0, 0, !%p0; st.u32 [%mine], %r0;", 64}
            .RunCleanly()
            .words[0] == 24);
}

TEST_CASE("a barrier with a count joins only the warps that come") {
  // Warps 0 and 1 meet, and so do 2 and 3. Each thread then reads the slot `distance` away.
  auto kernel = [](int distance) {
    return TestKernel{Format("st.shared.u32 [%slot], %t; setp.lt.u32 %p0, %t, 64;"
                             "@%p0 bar.sync 1, 64; @!%p0 bar.sync 2, 64;"
                             "xor.b32 %r0, %t, {}; mov.u32 %r1, tile; mad.lo.u32 %r0, %r0, 4, %r1;"
                             "ld.shared.u32 %r0, [%r0]; bar.sync 0;",
                             distance),
                      128};
  };
  kernel(33).RunCleanly();
  kernel(1).RunCleanly();
  kernel(64).Faults(kLaunchFailed, "race");
  TestKernel{"bar.sync 1, 96;", 64}.Faults(kLaunchFailed, "it is for 96 threads, and 64 come");
  TestKernel{"bar.sync 1, 32;", 64}.Faults(kLaunchFailed, "it is for 32 threads, and 64 come");
}

TEST_CASE("a shuffle needs the lanes that it names") {
  const std::string some = "setp.lt.u32 %p0, %t, 16;";
  TestKernel{some + "@%p0 shfl.sync.bfly.b32 %r0, %t, 8, 31, 0xFFFF;"}.RunCleanly();
  TestKernel{some + "@%p0 shfl.sync.bfly.b32 %r0, %t, 16, 31, 0xFFFF;"}.Faults(
      kLaunchFailed, "lane 16, which is absent");
  TestKernel{"shfl.sync.down.b32 %r0, %t, 1, 31, -1;", 20}.Faults(kLaunchFailed,
                                                                  "lane 20, which is absent");
  TestKernel{"shfl.sync.bfly.b32 %r0, %t, 1, 31, 0xFFFF;"}.Faults(kLaunchFailed,
                                                                  "not in its own member mask");
  TestKernel{some + "@%p0 shfl.sync.bfly.b32 %r0, %t, 1, 31, -1; bar.sync 0;"}.Faults(
      kLaunchFailed, "lanes 0xffff0000 of the member mask never come");
  TestKernel{"ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [tile];", 20}.Faults(kLaunchFailed,
                                                                                   "are absent");
}

TEST_CASE("a thread that polls lets the others run") {
  for (int setter : {1, 63}) {
    TestKernel{Format("setp.eq.u32 %p0, %t, {}; @%p0 bra SET;"
                      "WAIT: ld.volatile.u32 %r0, [%base]; setp.eq.u32 %p0, %r0, 0; @%p0 bra WAIT;"
                      "bra END; SET: bra LAST; END: ret; LAST: st.volatile.u32 [%base], 1;",
                      setter),
               64}
        .RunCleanly();
  }
  TestKernel{"WAIT: ld.volatile.u32 %r0, [%base]; setp.eq.u32 %p0, %r0, 0; @%p0 bra WAIT;", 1}
      .Faults(kLaunchTimeout, "deadlock");
}

TEST_CASE("each team elects one lane") {
  const auto words = TestKernel{R"(
      and.b32 %r0, %t, 16; shl.b32 %r0, 65535, %r0; elect.sync %r1|%p0, %r0;
      @%p0 add.u32 %r1, %r1, 100; st.u32 [%mine], %r1;)"}
                         .RunCleanly()
                         .words;
  for (int t = 0; t < 32; ++t) CHECK(words[t] == (t & 16) + (t % 16 == 0 ? 100 : 0));
}

TEST_CASE("a block is a cluster by itself, and a launch waits for no other") {
  const std::string map =
      "mapa.shared::cluster.u32 %r0, %slot, %r1; st.shared::cluster.u32 [%r0], 7;";
  const TestKernel kernel = {
      "griddepcontrol.wait; mov.u32 %r1, %cluster_ctarank;" + map +
      "griddepcontrol.launch_dependents; ld.shared.u32 %r0, [%slot]; st.u32 [%mine], %r0;"};
  CHECK(kernel.RunCleanly().words[3] == 7);
  TestKernel{"mov.u32 %r1, 1;" + map}.Faults(kIllegalAddress, "the cluster has no block 1");
}

TEST_CASE("trap faults") {
  TestKernel{"setp.eq.u32 %p0, %t, 37; @%p0 trap;", 64}.Faults(kLaunchFailed, "thread (37, 0, 0)");
}

TEST_CASE("a statement counts once for each warp") {
  auto count = [](const char* body) {
    return TestKernel{body, 40, 3}.RunCleanly().counters.instructions;
  };
  CHECK(count("add.ftz.sat.f16x2 %r0, %t, %t;") - count("") == 2 * 3);
}

}  // namespace
}  // namespace hlocc::sim
