// The instructions that a matrix product is made of, one in each row.
//
// Those for narrow integers take several steps of the depth at once. Each lane of 32 bits holds a
// group of neighbouring steps of one column, and gets the sum of their products with a group of a
// row:
//
//   vpdpbusd:  sum[c] += a[0] * b[4c] + a[1] * b[4c + 1] + a[2] * b[4c + 2] + a[3] * b[4c + 3]
//
// All wrap as the product's own sum does. pmaddubsw saturates, so it has no row. The one for bf16
// flushes denormals (kernels/bf16_pairs.h). Its row asks for sse4a, which only AMD's
// processors have, since it is not known to beat multiply-adds on any other.
#pragma once

#include <array>
#include <string_view>

#include "lib/ir/element_type.h"

namespace hlocc {

struct MultiplyInstruction {
  std::string_view features;  // As LLVM names them.
  std::array<ElementType, 2> operands{};
  ElementType sum{};  // Or the integer of the other sign, which has the same bits.
  int steps = 1;
  int bytes = 0;  // Of its registers.
  // How it is emitted. Without an intrinsic, it is the arithmetic of any type and any width.
  std::string_view intrinsic;
  bool adds = true;  // Whether it takes the sum so far. If not, an addition follows.
  int rows = 1;      // With more, its result is a small matrix: those by as many columns as fit.

  // The sums of one row that it gives.
  int columns() const { return bytes / ByteWidth(sum) / rows; }
};

// Of those that are equally quick, the first is taken.
inline constexpr auto kMultiplyInstructions = [] {
  using enum ElementType;
  // clang-format off
  return std::to_array<MultiplyInstruction>({
      {"avx512vnni", {kU8, kS8},   kS32, 4, 64, "llvm.x86.avx512.vpdpbusd.512"},
      {"avxvnni",    {kU8, kS8},   kS32, 4, 32, "llvm.x86.avx512.vpdpbusd.256"},
      {"avx512vnni", {kS16, kS16}, kS32, 2, 64, "llvm.x86.avx512.vpdpwssd.512"},
      {"avx512bw",   {kS16, kS16}, kS32, 2, 64, "llvm.x86.avx512.pmaddw.d.512", /*adds=*/false},
      {"avxvnni",    {kS16, kS16}, kS32, 2, 32, "llvm.x86.avx512.vpdpwssd.256"},
      {"avx2",       {kS16, kS16}, kS32, 2, 32, "llvm.x86.avx2.pmadd.wd", /*adds=*/false},
      {"sse2",       {kS16, kS16}, kS32, 2, 16, "llvm.x86.sse2.pmadd.wd", /*adds=*/false},
      {"dotprod",    {kS8, kS8},   kS32, 4, 16, "llvm.aarch64.neon.sdot"},
      {"dotprod",    {kU8, kU8},   kS32, 4, 16, "llvm.aarch64.neon.udot"},
      {"i8mm",       {kU8, kS8},   kS32, 4, 16, "llvm.aarch64.neon.usdot"},
      {"i8mm",       {kS8, kS8},   kS32, 8, 16, "llvm.aarch64.neon.smmla", true, /*rows=*/2},
      {"i8mm",       {kU8, kU8},   kS32, 8, 16, "llvm.aarch64.neon.ummla", true, /*rows=*/2},
      {"i8mm",       {kU8, kS8},   kS32, 8, 16, "llvm.aarch64.neon.usmmla", true, /*rows=*/2},
      {"avx512bf16,sse4a", {kBF16, kBF16}, kF32, 2, 64, "llvm.x86.avx512bf16.dpbf16ps.512"},
  });
  // clang-format on
}();

// Every machine has this row, for operands in the type of the sum. It is fused if the machine can.
inline constexpr MultiplyInstruction kMultiplyAdd;

}  // namespace hlocc
