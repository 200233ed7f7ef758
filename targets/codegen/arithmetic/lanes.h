// LLVM values with arithmetic operators, so that the code that emits a formula reads as the
// formula.
//
// `Select(x < 0, -x, x * 0.5)` emits four instructions, for a scalar or a vector alike. A number
// takes the type of the value beside it. Integers compare and shift right as signed; there are
// functions for the unsigned forms. No instruction gets a fast-math flag.
#pragma once

#include <absl/functional/function_ref.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/TargetParser/Triple.h>

#include <concepts>
#include <span>
#include <string_view>
#include <variant>

#include "targets/codegen/arithmetic/elementwise.h"

namespace hlocc::lanes {

struct Context {
  llvm::IRBuilder<>& b;
  ArithmeticOptions options;

  llvm::Module& module() const { return *b.GetInsertBlock()->getModule(); }
  const llvm::Triple& triple() const;
};

// A scalar or a vector, or a struct of two of them.
class Lanes {
 public:
  Lanes(const Context& context, llvm::Value* value) : context_(&context), value_(value) {}

  const Context& context() const { return *context_; }
  llvm::IRBuilder<>& b() const { return context_->b; }
  llvm::Value* value() const { return value_; }
  llvm::Type* type() const { return value_->getType(); }
  int count() const;
  int bits() const { return static_cast<int>(type()->getScalarSizeInBits()); }
  bool is_float() const { return type()->isFPOrFPVectorTy(); }
  // For floats of this type: whether there is a fused multiply-add, and whether MulAdd is that.
  bool has_fma() const {
    return context_->options.has_fma && (context_->options.has_f64 || bits() < 64);
  }
  bool fuses() const { return has_fma() && context_->options.fp != FpMode::kStrict; }

  Lanes With(llvm::Value* value) const { return {*context_, value}; }
  // Types with as many lanes as this value.
  llvm::Type* IntType(int bits) const { return type()->getWithNewType(b().getIntNTy(bits)); }
  llvm::Type* FloatType(int bits) const;

 private:
  const Context* context_;
  llvm::Value* value_;
};

// An operand: a value, or a number that stands for a constant. Integers are truncated to fit.
class Term {
 public:
  Term(Lanes value) : term_(value) {}
  Term(double number) : term_(number) {}
  template <std::integral T>
  Term(T number) : term_(static_cast<int64_t>(number)) {}

  const Lanes* value() const { return std::get_if<Lanes>(&term_); }
  Lanes Like(Lanes other) const;

 private:
  std::variant<Lanes, double, int64_t> term_;
};

Lanes operator-(Lanes x);
Lanes operator~(Lanes x);
Lanes operator+(Term x, Term y);
Lanes operator-(Term x, Term y);
Lanes operator*(Term x, Term y);
Lanes operator/(Term x, Term y);  // Of floats.
Lanes operator&(Term x, Term y);
Lanes operator|(Term x, Term y);
Lanes operator^(Term x, Term y);
Lanes operator<<(Term x, Term y);
Lanes operator>>(Term x, Term y);
Lanes ShiftRightLogical(Term x, Term y);

// As in C++: with a NaN, only NotEqual holds.
Lanes operator<(Term x, Term y);
Lanes operator<=(Term x, Term y);
inline Lanes operator>(Term x, Term y) { return y < x; }
inline Lanes operator>=(Term x, Term y) { return y <= x; }
Lanes Equal(Term x, Term y);
Lanes NotEqual(Term x, Term y);
Lanes Below(Term x, Term y);  // Unsigned.
Lanes IsNan(Lanes x);
Lanes Select(Lanes condition, Term if_true, Term if_false);

Lanes Intrinsic(llvm::Intrinsic::ID id, std::initializer_list<Lanes> operands);
inline Lanes Abs(Lanes x) { return Intrinsic(llvm::Intrinsic::fabs, {x}); }
inline Lanes Sqrt(Lanes x) { return Intrinsic(llvm::Intrinsic::sqrt, {x}); }
Lanes CopySign(Term magnitude, Lanes sign);
// x * y + z, fused if the context says so.
Lanes MulAdd(Term x, Term y, Term z);
// One instruction each on x86. They give `x` if it equals the limit or either is NaN.
inline Lanes AtLeast(Lanes x, Term limit) { return Select(x < limit, limit, x); }
inline Lanes AtMost(Lanes x, Term limit) { return Select(x > limit, limit, x); }

Lanes Bits(Lanes x);
Lanes FromBits(Lanes bits);
Lanes Resize(Lanes x, int bits, bool is_signed = false);  // An integer or a float.

// The value of `body(operands)`, through a call of an internal function that is made once for each
// name and list of types, and must be pure. The body may add blocks. Vectors are padded to a power
// of two, so that remainder loops share a function.
using Formula = absl::FunctionRef<Lanes(std::span<const Lanes>)>;
Lanes Outline(std::string_view name, std::span<const Lanes> operands, Formula body);

// A function of libm, named without its suffix, on each lane. Stays in the basic block.
Lanes MapLibm(std::string_view name, std::span<const Lanes> operands);

}  // namespace hlocc::lanes
