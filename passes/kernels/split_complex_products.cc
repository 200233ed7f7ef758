// The register tiles of both targets multiply real numbers. A large complex product is four of
// those:
//
//   dot(a + bi, c + di)  ->  dot(a, c) - dot(b, d) + (dot(a, d) + dot(b, c))i
//
// Three would do, but their sums of parts would lose a small part beside a large one.

#include "lib/ir/rewrite.h"
#include "passes/kernels/kernel_passes.h"
#include "passes/planning/kernel_kind.h"

namespace hlocc {
namespace {

using enum Opcode;

Instruction* Split(Builder& b, Instruction* product) {
  if (!IsComplex(product->type()) || !HasLargeMatrices(*product) ||
      product->operand(0)->type() != product->type() ||
      product->operand(1)->type() != product->type()) {
    return nullptr;
  }
  auto parts = [&](Instruction* x) { return std::pair(b.Op(kReal, {x}), b.Op(kImag, {x})); };
  const auto [x_real, x_imag] = parts(product->operand(0));
  const auto [y_real, y_imag] = parts(product->operand(1));
  auto times = [&](Instruction* x, Instruction* y) {
    Instruction* real = b.Clone(*product, {x, y});
    real->set_shape(Shape(x->type(), product->dims()));
    return real;
  };
  Instruction* real = b.Op(kSubtract, {times(x_real, y_real), times(x_imag, y_imag)});
  return b.Op(kComplex, {real, b.Op(kAdd, {times(x_real, y_imag), times(x_imag, y_real)})});
}

}  // namespace

absl::StatusOr<bool> SplitComplexProducts(Module& module) {
  return RewriteSequential(module, Split);
}

}  // namespace hlocc
