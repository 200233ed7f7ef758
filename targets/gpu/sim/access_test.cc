// Plants each fault that an access can have, beside the near miss that must run.
#include "targets/gpu/sim/testing.h"

namespace hlocc::sim {
namespace {

using enum Code;

TEST_CASE("a fault names the access, the thread and the line") {
  const TestKernel kernel = {
      "mul.lo.u32 %r0, %t, %b; mad.wide.u32 %d0, %r0, 32, %base;\n"
      "  st.global.u32 [%d0+4], 0;",
      100, 3};
  CHECK(kernel.Run().fault ==
        "out-of-bounds store of 4 bytes at offset 4100 of an allocation of 4096 bytes\n"
        "  in kernel test, block (2, 0, 0), thread (64, 0, 0)\n"
        "  at line 6 of the PTX: st.global.u32 [%d0+4], 0;");
}

TEST_CASE("each allocation and variable has its own bounds") {
  TestKernel{"st.global.u32 [%mine+3968], 0;"}.RunCleanly();
  TestKernel{"st.global.u32 [%mine+3972], 0;"}.Faults(kIllegalAddress, "thread (31, 0, 0)");
  TestKernel{"ld.u32 %r0, [%mine+-4];"}.Faults(kIllegalAddress, "offset -4 of an allocation");
  TestKernel{"ld.u32 %r0, [%mine+4294967296];"}.Faults(kIllegalAddress, "offset 4294967296");
  TestKernel{"ld.u32 %r0, [0];"}.Faults(kIllegalAddress, "0x0, which is in no allocation");
  TestKernel{".shared .b32 next[8]; st.shared.u32 [next], 0; st.shared.u32 [tile+4096], 0;"}.Faults(
      kIllegalAddress, "offset 4096 of tile (4096 bytes, shared)");
  TestKernel{".local .b32 a[2]; .local .b32 b[2]; st.local.u32 [a+8], 0;"}.Faults(
      kIllegalAddress, "a local variable of 8 bytes");
  TestKernel{"ld.param.u32 %r0, [data+8];"}.Faults(kIllegalAddress, "8 bytes of parameters");
  TestKernel{"st.shared.u32 [dynamic], 0;", 1, 1, ".extern .shared .align 16 .b8 dynamic[];"}
      .Faults(kIllegalAddress, "dynamic shared memory (0 bytes");
}

TEST_CASE("an address must be in the space that the instruction names") {
  TestKernel{"cvta.shared.u64 %d0, tile; st.u32 [%d0], 0;"}.RunCleanly();
  TestKernel{"cvta.shared.u64 %d0, tile; st.global.u32 [%d0], 0;"}.Faults(kIllegalAddress,
                                                                          "wrong state space");
  TestKernel{"mov.u64 %d0, tile; st.u32 [%d0], 0;"}.Faults(kIllegalAddress, "in no allocation");
  TestKernel{"st.u32 [table], 0;", 1, 1, ".const .b32 table[1];"}.Faults(kIllegalAddress,
                                                                         "read-only");
}

TEST_CASE("the lanes of one access may go to different spaces") {
  const auto words = TestKernel{R"(
      st.shared.u32 [%slot], 77; cvt.u64.u32 %d0, %slot; cvta.shared.u64 %d0, %d0;
      and.b32 %r0, %t, 1; setp.eq.u32 %p0, %r0, 0; selp.b64 %d0, %d0, %mine, %p0;
      ld.u32 %r0, [%d0]; st.u32 [%mine], %r0;)"}
                         .RunCleanly()
                         .words;
  for (int t = 0; t < 32; ++t) CHECK(words[t] == (t % 2 ? t : 77));
}

TEST_CASE("vectors must be aligned as a whole") {
  TestKernel{"ld.global.v4.u32 {%r0, %r1, %r2, %r3}, [%base+16];"}.RunCleanly();
  TestKernel{"ld.global.v4.u32 {%r0, %r1, %r2, %r3}, [%mine];"}.Faults(
      kMisalignedAddress, "misaligned load of 16 bytes at offset 4");
  TestKernel{".shared .align 4 .b8 a[16]; st.shared.v2.u32 [a], {%t, %t};", 1}.Faults(
      kMisalignedAddress, "misaligned store of 8 bytes at offset 0");
}

TEST_CASE("memory must be written before it is read") {
  auto fresh = [](const char* body) { return TestKernel{.body = body, .initialized = false}; };
  fresh("st.u32 [%mine], 1; ld.u32 %r0, [%mine];").RunCleanly();
  fresh("ld.u32 %r0, [%mine];").Faults(kLaunchFailed, "uninitialized");
  fresh("st.u16 [%mine], 1; ld.u32 %r0, [%mine];").Faults(kLaunchFailed, "uninitialized");
  fresh("red.add.u32 [%base], 1;").Faults(kLaunchFailed, "uninitialized");
  fresh("st.u8 [%mine], 1; ld.u32 %r0, [%mine]; atom.cas.b32 %r0, [%mine], %r0, 0;").RunCleanly();
  // A block does not inherit the shared memory of the one before.
  TestKernel{"setp.eq.u32 %p0, %b, 0; @%p0 st.shared.u32 [%slot], 1; ld.shared.u32 %r0, [%slot];",
             32, 2}
      .Faults(kLaunchFailed, "block (1, 0, 0)");
}

TEST_CASE("the bytes that a widened load skips need not exist") {
  const std::string load = "ld.global.v4.u32 {%r0, %r1, %r2, %r3}, [three]; st.u32 [%base], %r2;";
  const std::string three = ".global .align 16 .u32 three[3] = {5, 6, 7};";
  CHECK(
      TestKernel{".pragma \"used_bytes_mask 0xf0f\";" + load, 1, 1, three}.RunCleanly().words[0] ==
      7);
  TestKernel{load, 1, 1, three}.Faults(kIllegalAddress, "three (12 bytes)");
}

// Each thread writes its slot, and after `between` reads that of thread t ^ distance.
TestKernel Exchange(int distance, const std::string& between, const std::string& after = "") {
  return {Format("st.shared.u32 [%slot], %t; {} xor.b32 %r0, %t, {}; mov.u32 %r1, tile;"
                 "mad.lo.u32 %r0, %r0, 4, %r1; ld.shared.u32 %r2, [%r0]; {}",
                 between, distance, after),
          64};
}

TEST_CASE("a read needs a barrier after another thread's write") {
  const std::string shuffle = "shfl.sync.bfly.b32 %r5, %t, 1, 31, -1;";
  Exchange(32, "bar.sync 0;").RunCleanly();
  Exchange(1, "bar.warp.sync -1;").RunCleanly();
  Exchange(1, "").Faults(kLaunchFailed, "race: nothing orders a write by thread (1, 0, 0)");
  Exchange(1, shuffle).Faults(kLaunchFailed, "race");
  Exchange(32, "").Faults(kLaunchFailed, "uninitialized");
  // Here the order in which warps happen to run gives the right answer.
  TestKernel{
      "setp.eq.u32 %p0, %t, 0; @%p0 st.shared.u32 [tile], 1; bar.warp.sync -1;"
      "ld.shared.u32 %r0, [tile];",
      64}
      .Faults(kLaunchFailed, "thread (32, 0, 0)");
  const std::string halves = "and.b32 %r3, %t, 16; shl.b32 %r3, 65535, %r3; bar.warp.sync %r3;";
  Exchange(8, halves).RunCleanly();
  Exchange(16, halves).Faults(kLaunchFailed, "race");
}

TEST_CASE("a write needs a barrier after another thread's read") {
  const std::string again = "st.shared.u32 [%slot], 999;";
  Exchange(32, "bar.sync 0;", "bar.sync 0;" + again).RunCleanly();
  Exchange(32, "bar.sync 0;", again).Faults(kLaunchFailed, "race");
  Exchange(1, "bar.sync 0;", again).Faults(kLaunchFailed, "orders a read by thread (1, 0, 0)");
  Exchange(1, "bar.sync 0;", "shfl.sync.bfly.b32 %r5, %r2, 1, 31, -1;" + again).RunCleanly();
  // The writer was the first or the last of several to read.
  for (int threads : {32, 64}) {
    for (int writer : {0, threads - 1}) {
      TestKernel{
          Format("ld.u32 %r0, [%base]; setp.eq.u32 %p0, %t, {}; @%p0 st.u32 [%base], 9;", writer),
          static_cast<unsigned>(threads)}
          .Faults(kLaunchFailed, "race");
    }
  }
}

TEST_CASE("writes race only if they differ and overlap") {
  TestKernel{"st.shared.u32 [tile], 7; ld.shared.u32 %r0, [tile];", 64}.RunCleanly();
  TestKernel{"st.shared.u32 [tile], %t;"}.Faults(kLaunchFailed, "race");
  TestKernel{
      "st.shared.u32 [%slot], 0; bar.sync 0; mov.u32 %r0, tile; add.u32 %r0, %r0, %t;"
      "st.shared.u8 [%r0], %t;",
      64}
      .RunCleanly();
}

TEST_CASE("blocks race on global memory") {
  TestKernel{"st.u32 [%mine], 5;", 32, 2}.RunCleanly();
  TestKernel{"st.u32 [%mine], %b; bar.sync 0;", 32, 2}.Faults(kLaunchFailed, "of an earlier block");
  TestKernel{"ld.u32 %r0, [%mine]; setp.eq.u32 %p0, %b, 2; @%p0 st.u32 [%mine], 99;", 32, 3}.Faults(
      kLaunchFailed, "a read by thread (0, 0, 0) of an earlier block");
  CHECK(TestKernel{"red.add.u32 [%base], 2;", 100, 3}.RunCleanly().words[0] == 600);
  TestKernel{"red.add.u32 [%base], 2; ld.u32 %r0, [%base];"}.Faults(kLaunchFailed, "race");
  TestKernel{"st.u32 [%mine], 5; ld.global.nc.u32 %r0, [%mine];"}.Faults(kLaunchFailed,
                                                                         "read-only");
}

TEST_CASE("a fence and an atomic publish to the block that comes last") {
  auto kernel = [](std::string_view fence) {
    return TestKernel{Format("mad.wide.u32 %d0, %b, 4, %base; st.u32 [%d0+4], 50; {}"
                             "atom.add.u32 %r0, [%base], 1; setp.eq.u32 %p0, %r0, 2;"
                             "@%p0 ld.u32 %r0, [%base+4];",
                             fence),
                      1, 3};
  };
  kernel("membar.gl;").RunCleanly();
  kernel("").Faults(kLaunchFailed, "race");
}

TEST_CASE("an asynchronous copy lands when its group is waited for") {
  auto kernel = [](std::string_view wait, int offset) {
    return TestKernel{
        Format("cp.async.ca.shared.global [%slot], [%mine], 4; cp.async.commit_group;"
               "cp.async.ca.shared.global [%slot+128], [%mine+1024], 4, 1;"
               "cp.async.commit_group; {} ld.shared.u32 %r0, [%slot+{}];"
               "st.u32 [%mine+2048], %r0;",
               wait, offset)};
  };
  CHECK(kernel("cp.async.wait_group 1;", 0).RunCleanly().words[512 + 3] == 3);
  CHECK(kernel("cp.async.wait_all;", 128).RunCleanly().words[512 + 3] == (256 + 3) % 256);
  kernel("cp.async.wait_group 1;", 128).Faults(kLaunchFailed, "has not been waited for");
  kernel("bar.sync 0;", 0).Faults(kLaunchFailed, "has not been waited for");
  kernel("cp.async.wait_all;", 4).Faults(kLaunchFailed, "race");
  TestKernel{"cp.async.cg.shared.global [tile], [%base+4096], 16, 0;", 1}.RunCleanly();
  TestKernel{"cp.async.cg.shared.global [tile], [%base+4096], 16, 1;", 1}.Faults(kIllegalAddress,
                                                                                 "load");
}

TEST_CASE("global accesses count bytes and sectors") {
  auto count = [](int stride, int offset, unsigned threads = 32) {
    const std::string body =
        Format("mad.wide.u32 %d0, %t, {}, %base; ld.u32 %r0, [%d0+{}];", stride, offset);
    const Counters counters = TestKernel{body, threads}.RunCleanly().counters;
    return std::vector{counters.global_bytes_used, counters.global_bytes_moved};
  };
  using Bytes = std::vector<int64_t>;
  CHECK(count(4, 0) == Bytes{128, 128});
  CHECK(count(4, 4) == Bytes{128, 160});
  CHECK(count(4, 0, 9) == Bytes{36, 64});
  CHECK(count(0, 0) == Bytes{4, 32});
  CHECK(count(8, 0) == Bytes{128, 256});
  CHECK(count(128, 0) == Bytes{128, 1024});
}

TEST_CASE("a sector misses the cache once coming in, and once going out") {
  const Counters counters =
      TestKernel{
          "ld.u32 %r0, [%mine]; ld.u32 %r0, [%mine];"
          "st.u32 [%mine], 0; st.u32 [%mine], 1;"}
          .RunCleanly()
          .counters;
  CHECK(counters.global_bytes_moved == 4 * 128);
  CHECK(counters.global_bytes_missed == 2 * 128);
}

TEST_CASE("shared accesses count bank conflicts") {
  auto conflicts = [](int stride, std::string_view store) {
    const std::string body =
        Format("mov.u32 %r0, tile; mad.lo.u32 %r0, %t, {}, %r0; {};", stride, store);
    const Counters counters = TestKernel{body}.RunCleanly().counters;
    CHECK(counters.shared_accesses == 1);
    return counters.bank_conflicts;
  };
  const char* word = "st.shared.u32 [%r0], 0";
  const char* vector = "st.shared.v4.u32 [%r0], {0, 0, 0, 0}";
  CHECK(conflicts(0, word) == 0);
  CHECK(conflicts(4, word) == 0);
  CHECK(conflicts(8, word) == 1);
  CHECK(conflicts(128, word) == 31);
  CHECK(conflicts(132, word) == 0);
  CHECK(conflicts(2, "st.shared.u16 [%r0], 0") == 0);
  CHECK(conflicts(16, vector) == 0);
  CHECK(conflicts(64, vector) == 4 * 3);
  CHECK(conflicts(80, vector) == 0);
}

}  // namespace
}  // namespace hlocc::sim
