#include "lib/ir/product_precision.h"

#include <algorithm>
#include <tuple>

namespace hlocc {
namespace {

using enum ElementType;

// Sums are kept in f32 or wider, so the algorithms that ask for less are their f32 kin.
constexpr std::string_view kOfF16 = "dot_f16_f16_f32";
constexpr std::string_view kOfBf16 = "dot_bf16_bf16_f32";
constexpr std::string_view kOfTf32 = "dot_tf32_tf32_f32";
constexpr std::string_view kOfF32 = "dot_f32_f32_f32";
constexpr std::string_view kOfF64 = "dot_f64_f64_f64";

// clang-format off
constexpr DotAlgorithm kAlgorithms[] = {
    // Name, that for its parts, operand type, tf32, parts, all products, only f8.
    {"dot_any_f8_any_f8_f32",            kOfF32,  kF32,  false, 1, false, true},
    {"dot_any_f8_any_f8_f32_fast_accum", kOfF32,  kF32,  false, 1, false, true},
    {"dot_f16_f16_f16",                  kOfF16,  kF16},
    {kOfF16,                             kOfF16,  kF16},
    {"dot_bf16_bf16_bf16",               kOfBf16, kBF16},
    {kOfBf16,                            kOfBf16, kBF16},
    {"dot_bf16_bf16_f32_x3",             kOfBf16, kBF16, false, 2},
    {"dot_bf16_bf16_f32_x6",             kOfBf16, kBF16, false, 3},
    {"dot_bf16_bf16_f32_x9",             kOfBf16, kBF16, false, 3, true},
    {kOfTf32,                            kOfTf32, kF32,  true},
    {"dot_tf32_tf32_f32_x3",             kOfTf32, kF32,  true,  2},
    {kOfF32,                             kOfF32,  kF32},
    {kOfF64,                             kOfF64,  kF64},
};
// clang-format on

int Richness(ElementType type) {
  return IsComplex(type) ? 3 : IsFloat(type) ? 2 : IsInteger(type) ? 1 : 0;
}

}  // namespace

const DotAlgorithm* AlgorithmOf(const Instruction& product) {
  if (!product.Has(attr::kDotAlgorithm) || IsComplex(product.type())) return nullptr;
  const std::string_view name = product.Get(attr::kDotAlgorithm);
  const DotAlgorithm* found = std::ranges::find(kAlgorithms, name, &DotAlgorithm::name);
  return found == std::end(kAlgorithms) ? nullptr : found;
}

absl::Status CheckAlgorithm(const Instruction& product) {
  const std::string& name = product.Get(attr::kDotAlgorithm);
  if (name == "unset") return absl::OkStatus();
  const ElementType types[] = {product.operand(0)->type(), product.operand(1)->type(),
                               product.type()};
  auto needs = [&](std::string_view what) {
    return Error("algorithm={} needs {}, but this {} multiplies {} by {} to give {}", name, what,
                 product.opcode(), types[0], types[1], types[2]);
  };
  const bool is_complex = (name == kOfF32 && std::ranges::count(types, kC64) == 3) ||
                          (name == kOfF64 && std::ranges::count(types, kC128) == 3);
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
