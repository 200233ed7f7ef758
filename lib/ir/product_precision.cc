#include "lib/ir/product_precision.h"

#include <algorithm>
#include <tuple>

namespace hlocc {
namespace {

using enum DotAlgorithm;
using enum ElementType;

// Sums are kept in f32 or wider, so the algorithms that ask for less are their f32 kin.
// clang-format off
constexpr DotAlgorithmInfo kAlgorithms[] = {
    // Name, that for its parts, operand type, tf32, parts, all products, only f8.
    {kAnyF8AnyF8F32,          kF32F32F32,   kF32,  false, 1, false, true},
    {kAnyF8AnyF8F32FastAccum, kF32F32F32,   kF32,  false, 1, false, true},
    {kF16F16F16,              kF16F16F32,   kF16},
    {kF16F16F32,              kF16F16F32,   kF16},
    {kBf16Bf16Bf16,           kBf16Bf16F32, kBF16},
    {kBf16Bf16F32,            kBf16Bf16F32, kBF16},
    {kBf16Bf16F32X3,          kBf16Bf16F32, kBF16, false, 2},
    {kBf16Bf16F32X6,          kBf16Bf16F32, kBF16, false, 3},
    {kBf16Bf16F32X9,          kBf16Bf16F32, kBF16, false, 3, true},
    {kTf32Tf32F32,            kTf32Tf32F32, kF32,  true},
    {kTf32Tf32F32X3,          kTf32Tf32F32, kF32,  true,  2},
    {kF32F32F32,              kF32F32F32,   kF32},
    {kF64F64F64,              kF64F64F64,   kF64},
};
// clang-format on

int Richness(ElementType type) {
  return IsComplex(type) ? 3 : IsFloat(type) ? 2 : IsInteger(type) ? 1 : 0;
}

}  // namespace

const DotAlgorithmInfo* AlgorithmOf(const Instruction& product) {
  if (!product.Has(attr::kDotAlgorithm) || IsComplex(product.type())) return nullptr;
  const DotAlgorithm name = product.Get(attr::kDotAlgorithm);
  const DotAlgorithmInfo* found = std::ranges::find(kAlgorithms, name, &DotAlgorithmInfo::name);
  return found == std::end(kAlgorithms) ? nullptr : found;
}

absl::Status CheckAlgorithm(const Instruction& product) {
  const DotAlgorithm name = product.Get(attr::kDotAlgorithm);
  if (name == kUnset) return absl::OkStatus();
  const ElementType types[] = {product.operand(0)->type(), product.operand(1)->type(),
                               product.type()};
  auto needs = [&](std::string_view what) {
    return Error("algorithm={} needs {}, but this {} multiplies {} by {} to give {}", name, what,
                 product.opcode(), types[0], types[1], types[2]);
  };
  const bool is_complex = (name == kF32F32F32 && std::ranges::count(types, kC64) == 3) ||
                          (name == kF64F64F64 && std::ranges::count(types, kC128) == 3);
  if (is_complex) return absl::OkStatus();
  if (std::ranges::any_of(types, IsComplex)) return needs("real numbers");
  auto is_f8 = [](ElementType type) { return IsFloat(type) && BitWidth(type) == 8; };
  if (AlgorithmOf(product)->takes_only_f8 && !(is_f8(types[0]) && is_f8(types[1]))) {
    return needs("operands of f8 types");
  }
  return absl::OkStatus();
}

ElementType ProductType(ElementType lhs, ElementType rhs, ElementType result) {
  const ElementType richer = std::ranges::max(lhs, rhs, {}, [](ElementType type) {
    return std::tuple(Richness(type), BitWidth(type), IsSigned(type));
  });
  if (Richness(richer) <= Richness(result)) return result;
  return IsNarrowFloat(richer) ? kF32 : richer;
}

}  // namespace hlocc
