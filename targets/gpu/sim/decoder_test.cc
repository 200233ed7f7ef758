// Single instructions at the edges of their definitions in the PTX manual.
#include <sstream>

#include "targets/gpu/sim/testing.h"

namespace hlocc::sim {
namespace {

// Each line is some PTX, `=`, and the hexadecimal value that it leaves in %p0, %h0, %r0 or %d0,
// whichever it names last.
void CheckResults(const char* table) {
  std::istringstream lines(table);
  for (std::string line; std::getline(lines, line);) {
    const size_t equals = line.find(" = ");
    if (equals == std::string::npos) continue;
    size_t at = equals;
    while (line[at] != '%' || line[at + 2] != '0') --at;
    const char kind = line[at + 1];
    const char* widen = kind == 'p'   ? "selp.u64 %d0, 1, 0, %p0;"
                        : kind == 'h' ? "cvt.u64.u16 %d0, %h0;"
                        : kind == 'r' ? "cvt.u64.u32 %d0, %r0;"
                                      : "";
    const TestKernel kernel = {
        .body = line.substr(0, equals) + "; " + widen + "st.u64 [%base], %d0;",
        .threads = 1,
        .architecture = 100};
    const std::vector<uint32_t> words = kernel.RunCleanly().words;
    INFO(line);
    CHECK(Format("{:X}", uint64_t{words[1]} << 32 | words[0]) == line.substr(equals + 3));
  }
}

TEST_CASE("integer arithmetic") {
  CheckResults(R"(
      add.u64 %d0, 0xFFFFFFFF, 1 = 100000000
      add.sat.s32 %r0, 0x7FFFFFFF, 1 = 7FFFFFFF
      add.u16x2 %r0, 0x0001FFFF, 0x00010001 = 20000
      add.cc.u32 %r1, -1, 1; addc.u32 %r0, 5, 0 = 6
      add.cc.u32 %r1, -1, 1; addc.cc.u32 %r1, -1, 0; addc.u32 %r0, 0, 0 = 1
      sub.cc.u64 %d1, 0, 1; subc.cc.u64 %d1, 7, 7; subc.u64 %d0, 9, 3 = 5
      mad.lo.cc.u32 %r1, -1, -1, -1; madc.hi.u32 %r0, -1, -1, 0 = FFFFFFFF
      mul.hi.s16 %h0, -2, 3 = FFFF
      mul.hi.u16 %h0, -2, 3 = 2
      mul.wide.s16 %r0, -2, 3 = FFFFFFFA
      mul.wide.u32 %d0, -1, -1 = FFFFFFFE00000001
      mul.hi.s64 %d0, -1, 5 = FFFFFFFFFFFFFFFF
      mul.hi.u64 %d0, -1, 5 = 4
      mul24.lo.s32 %r0, 0xFFFFFF, 2 = FFFFFFFE
      mul24.hi.u32 %r0, 0xFFFFFF, 0x100 = FFFF
      div.s32 %r0, 0x80000000, -1 = 80000000
      div.u32 %r0, 1, 0 = FFFFFFFF
      rem.s16 %h0, -7, 4 = FFFD
      add.u16 %h1, 0xFFFF, 2; min.u16 %h0, %h1, 5 = 1
      max.s64 %d0, -1, 1 = 1
      min.relu.s16x2 %r0, 0xFFFF0003, 0x00010002 = 2
      abs.s16 %h0, 0xFFFE = 2
      sad.u32 %r0, 3, 10, 1 = 8
      dp4a.s32.u32 %r0, 0x000002FF, 0x000003FF, 1000 = 2EF
      dp2a.hi.s32.s32 %r0, 0x0002FFFF, 0x03040000, 0 = 2)");
}

TEST_CASE("bits") {
  CheckResults(R"(
      shl.b32 %r0, 1, 32 = 0
      shr.s16 %h0, 0x8000, 99 = FFFF
      shr.u64 %d0, -1, 64 = 0
      shf.l.wrap.b32 %r0, 0x80000000, 1, 33 = 3
      shf.r.clamp.b32 %r0, 1, 2, 40 = 2
      lop3.b32 %r0, 0xF0, 0xCC, 0xAA, 0x6A = 6A
      clz.b64 %r0, 1 = 3F
      brev.b32 %r0, 3 = C0000000
      bfind.s32 %r0, -1 = FFFFFFFF
      bfind.shiftamt.u32 %r0, 0x100 = 17
      bfe.s32 %r0, 0xF0, 4, 4 = FFFFFFFF
      bfe.s32 %r0, 0x80000000, 28, 8 = FFFFFFF8
      bfe.s32 %r0, -1, 4, 0 = 0
      bfe.u64 %d0, -1, 60, 8 = F
      bfi.b32 %r0, 0xAB, 0x1234, 4, 8 = 1AB4
      bmsk.clamp.b32 %r0, 30, 4 = C0000000
      szext.wrap.s32 %r0, 0x80, 8 = FFFFFF80
      prmt.b32 %r0, 0x33221180, 0x77665544, 0x8741 = FF774411
      prmt.b32.b4e %r0, 0x33221100, 0x77665544, 1 = 66770011
      mov.b32 {%h1, %h0}, 0x12345678 = 1234
      mov.b64 %d0, {1, 2, 3, 4} = 4000300020001
      st.u8 [%base], 0x80; ld.s8 %d0, [%base] = FFFFFFFFFFFFFF80
      st.u32 [%base], -1; ld.u32 %d0, [%base] = FFFFFFFF
      .reg .b128 q; ld.b128 q, [%base+16]; mov.b128 {%d1, %d0}, q = 700000006)");
}

TEST_CASE("comparisons") {
  CheckResults(R"(
      setp.le.s16 %p0, 0xFFFF, 0 = 1
      setp.hs.u32 %p0, 1, -1 = 0
      setp.hi.u32 %p0, -1, 1 = 1
      setp.gt.u64 %p0, 5, 5 = 0
      setp.lt.s32 %p1|%p0, 2, 1 = 1
      mov.pred %p1, 1; setp.eq.and.b32 %p0, 1, 1, !%p1 = 0
      setp.ne.f32 %p0, 0f7FC00000, 1.0 = 0
      setp.neu.f32 %p0, 0f7FC00000, 1.0 = 1
      setp.eq.ftz.f32 %p0, 0f00000001, 0.0 = 1
      mov.b32 %r1, 0x40003C00; mov.b32 %r2, 0x3C004000; setp.gt.f16x2 %p1|%p0, %r1, %r2 = 1
      mov.b32 %r1, 0x40003C00; mov.b32 %r2, 0x3C004000; set.gt.f16x2.f16x2 %r0, %r1, %r2 = 3C000000
      set.lt.u32.f64 %r0, 1.0, 2.0 = FFFFFFFF
      testp.subnormal.f32 %p0, 0f00000001 = 1
      testp.finite.f64 %p0, 0d7FF0000000000000 = 0)");
}

TEST_CASE("float arithmetic") {
  CheckResults(R"(
      add.rp.f32 %r0, 1.0, 0f00000001 = 3F800001
      sub.rz.f64 %d0, 1.0, 0d0000000000000001 = 3FEFFFFFFFFFFFFF
      sub.rm.f32 %r0, 1.0, 1.0 = 80000000
      mul.rz.f32 %r0, 0f7F7FFFFF, 2.0 = 7F7FFFFF
      fma.rn.f32 %r0, 0f3F800001, 0f3F7FFFFE, -1.0 = A8800000
      div.rm.f32 %r0, 1.0, 3.0 = 3EAAAAAA
      sqrt.rp.f32 %r0, 2.0 = 3FB504F4
      sub.f32 %r0, 0f7F800000, 0f7F800000 = 7FFFFFFF
      mul.ftz.f32 %r0, 0f80800000, 0.5 = 80000000
      add.sat.f32 %r0, 0f7FC00000, 1.0 = 0
      div.approx.f32 %r0, 0f7F000000, 0f7F000000 = 0
      rcp.approx.ftz.f64 %d0, 3.0 = 3FD5555500000000
      min.f32 %r0, 0.0, 0f80000000 = 80000000
      max.f32 %r0, 0f80000000, 0.0 = 0
      max.f64 %d0, 0d7FF8000000000000, 1.0 = 3FF0000000000000
      max.NaN.f32 %r0, 1.0, 0f7FC00000 = 7FFFFFFF
      min.f32 %r0, 3.0, 2.0, 1.0 = 3F800000
      copysign.f32 %r0, -1.0, 2.0 = C0000000
      mov.b64 %d1, {0f3F800000, 0f40000000}; add.rn.f32x2 %d0, %d1, %d1 = 4080000040000000
      mov.b16 %h1, 0x4000; sub.rn.f32.f16 %r0, %h1, 0.5 = 3FC00000
      mov.b16 %h1, 0x4040; fma.rn.f32.bf16 %r0, %h1, %h1, 1.0 = 41200000
      mov.b32 %r1, 0x7BFF0001; add.f16x2 %r0, %r1, %r1 = 7C000002
      mov.b16 %h1, 0x3F88; mov.b16 %h2, 0x0001; fma.rn.bf16 %h0, %h1, %h1, %h2 = 3F91
      mov.b16 %h1, 0x3F88; mul.rn.bf16 %h0, %h1, %h1 = 3F90
      mov.b16 %h1, 0xBC00; mov.b16 %h2, 0x3C00; fma.rn.relu.f16 %h0, %h1, %h2, %h1 = 0)");
}

TEST_CASE("conversions") {
  CheckResults(R"(
      cvt.s32.s8 %r0, 0x80 = FFFFFF80
      mov.b64 %d1, 0x180000000; cvt.s64.s32 %d0, %d1 = FFFFFFFF80000000
      cvt.u8.s32 %r0, -1 = FF
      cvt.sat.u8.s32 %h0, -1 = 0
      cvt.sat.s32.u64 %r0, -1 = 7FFFFFFF
      cvt.rni.s32.f32 %r0, 2.5 = 2
      cvt.rmi.s16.f32 %h0, -0.5 = FFFF
      cvt.rzi.u32.f32 %r0, -5.0 = 0
      cvt.rzi.s32.f32 %r0, 0f7FC00000 = 0
      cvt.rzi.s32.f64 %r0, 0d7FF8000000000000 = 80000000
      cvt.rzi.s64.f32 %d0, 0f7F800000 = 7FFFFFFFFFFFFFFF
      cvt.rzi.u64.f64 %d0, 0d43E0000000000000 = 8000000000000000
      cvt.rz.f32.u64 %r0, -1 = 5F7FFFFF
      cvt.rn.f32.u64 %r0, 0x8000008000000001 = 5F000001
      cvt.rp.f32.s32 %r0, 0x1000001 = 4B800001
      cvt.rn.bf16.s32 %h0, 0x40400001 = 4E81
      cvt.rn.f16.u32 %h0, 65520 = 7C00
      cvt.rm.f32.f64 %r0, 0d3FF000001FFFFFFF = 3F800000
      cvt.rn.f16.f64 %h0, 0d3FF0020000000001 = 3C01
      cvt.rn.f16.f32 %h0, 0f3F801000 = 3C00
      cvt.rn.f16.f32 %h0, 0f33000001 = 1
      cvt.rp.f16.f32 %h0, 0f00000001 = 1
      cvt.rz.f16.f32 %h0, 0f7F7FFFFF = 7BFF
      cvt.rm.f16.f32 %h0, 0fC77FE001 = FC00
      cvt.rn.satfinite.bf16.f32 %h0, 0f7F800000 = 7F7F
      cvt.rn.bf16x2.f32 %r0, 1.0, 2.0 = 3F804000
      cvt.rna.tf32.f32 %r0, 0f3F801000 = 3F802000
      cvt.rn.tf32.f32 %r0, 0f3F801000 = 3F800000
      cvt.rn.satfinite.e4m3x2.f32 %h0, 1000.0, 0.001953125 = 7E01
      mov.b16 %h1, 0x7E01; cvt.rn.f16x2.e4m3x2 %r0, %h1 = 5F001800
      mov.b16 %h1, 0x8001; cvt.f32.f16 %r0, %h1 = B3800000
      cvt.rpi.f64.f64 %d0, -0.5 = 8000000000000000
      cvt.sat.f32.f32 %r0, 7.0 = 3F800000)");
}

TEST_CASE("atomics") {
  CheckResults(R"(
      atom.min.s32 %r1, [%base+20], -1; ld.u32 %r0, [%base+20] = FFFFFFFF
      atom.min.u32 %r1, [%base+20], -1; ld.u32 %r0, [%base+20] = 5
      atom.inc.u32 %r1, [%base+20], 5; ld.u32 %r0, [%base+20] = 0
      atom.dec.u32 %r1, [%base+20], 3; ld.u32 %r0, [%base+20] = 3
      atom.cas.b16 %h1, [%base+22], 0, 9; ld.u32 %r0, [%base+20] = 90005
      atom.exch.b64 %d0, [%base+16], 0 = 500000004
      red.global.add.f32 [%base+20], 0f00000001; ld.u32 %r0, [%base+20] = 0
      st.shared.u32 [tile], 5; red.shared.add.f32 [tile], 0f00000001; ld.shared.u32 %r0, [tile] = 6
      mov.b32 %r1, 0x3C000001; red.add.noftz.f16x2 [%base+20], %r1; ld.u32 %r0, [%base+20] = 3C000006)");
}

}  // namespace
}  // namespace hlocc::sim
