// What the simulator does not understand, or the module's target lacks, it refuses at load.
#include "targets/gpu/sim/testing.h"

namespace hlocc::sim {
namespace {

void Refused(const std::string& body, const std::string& why,
             const std::string& declarations = "") {
  TestKernel{body, 1, 1, declarations}.Faults(Code::kInvalidPtx, why);
}

TEST_CASE("an unknown instruction is refused even if it would never run") {
  Refused("ret;\nfrobnicate.u32 %r0;", "line 6 of the PTX: unknown instruction frobnicate.u32");
  Refused("add.fancy.u32 %r0, %t, %t;", "unknown instruction add.fancy.u32");
  Refused("fma.f32 %r0, %t, %t, %t;", "unknown instruction");
  Refused("cvt.f16.f32 %h0, %t;", "unknown instruction");
  Refused("mma.sync.aligned.m16n8k16.col.row.f32.f16.f16.f32 {%r0};", "unknown instruction");
}

TEST_CASE("operands must fit their instruction") {
  Refused("add.u32 %r0, %t;", "too few operands");
  Refused("add.u32 %r0, %t, %t, %t;", "too many operands");
  Refused("add.u64 %d0, %t, 1;", "a register of 32 bits stands where one of 64 belongs");
  Refused("add.f32 %r0, %t, 1;", "an integer stands where a float belongs");
  Refused("mov.u32 %tid.x, 0;", "must be a register");
  Refused("mov.u32 %r9, 0;", "%r9 is not declared");
  Refused("ld.v2.u32 {%r0}, [%base];", "must have 2 elements");
  Refused("ld.global.u32 %r0, [tile];", "another state space");
  Refused("@%t ret;", "a guard must be a predicate");
}

TEST_CASE("an instruction must exist on the module's target") {
  for (const auto& [body, architecture] :
       std::vector<std::pair<std::string, int>>{{"redux.sync.add.u32 %r0, %t, -1;", 80},
                                                {"cp.async.wait_all;", 80},
                                                {"max.NaN.f32 %r0, %t, %t;", 80},
                                                {"cvt.rn.bf16.f32 %h0, %t;", 80},
                                                {"add.rn.bf16 %h0, %h0, %h0;", 90},
                                                {"max.f32 %r0, %t, %t, %t;", 100}}) {
    TestKernel{.body = body, .architecture = architecture}.RunCleanly();
    TestKernel{.body = body, .architecture = 75}.Faults(Code::kInvalidPtx,
                                                        Format("needs sm_{}", architecture));
  }
}

TEST_CASE("names must be defined once") {
  Refused("bra NOWHERE;", "NOWHERE is not declared");
  Refused("A: A:", "A is declared twice");
  Refused("{ INNER: } bra INNER;", "INNER is not declared");
  TestKernel{"{ bra A; trap; A: } { bra A; trap; A: bra B; } trap; B:"}.RunCleanly();
  Refused("call f;", "test calls f, which is not defined", ".extern .func f();");
  Refused("call f;", "f is recursive", ".func f() { call f; ret; }");
  Refused(".shared .b8 big[49152]; mov.u32 %r0, big;", "static shared memory");
}

TEST_CASE("a module's variables have their initial values") {
  const auto words =
      TestKernel{
          "ld.const.u64 %d0, [where]; ld.v2.u32 {%r0, %r1}, [%d0];"
          "st.v2.u32 [%base], {%r0, %r1};",
          1, 1,
          ".global .align 8 .u32 table[2][2] = {{1, 2}, {-3}};"
          ".const .u64 where = generic(table)+8;"}
          .RunCleanly()
          .words;
  CHECK(words[0] == -3u);
  CHECK(words[1] == 0);
}

TEST_CASE("no part of a module crashes the parser") {
  const ScopedContext context;
  const std::string text =
      TestKernel{
          "/* a */ L: @!%p0 ld.v2.u32 {%r0, _}, [%base+-8];"
          ".pragma \"nounroll\"; setp.eq.u32 %p0|%p1, %t, 0x1F; bra L;",
          1, 1, ".global .f32 x[] = {0f3F800000};"}
          .Text();
  for (size_t i = 0; i < text.size(); ++i) {
    for (const std::string& damaged : {text.substr(0, i), text.substr(0, i) + text.substr(i + 1)}) {
      CUmodule module;
      const Code code = cuModuleLoadData(&module, damaged.c_str());
      REQUIRE((code == Code::kSuccess || code == Code::kInvalidPtx));
    }
  }
}

}  // namespace
}  // namespace hlocc::sim
