// Elementwise ops on integers and pred. Every op is total: where LLVM's instruction would trap or
// give poison (a zero divisor, a shift by the width), the operand or the result is replaced.
#include <llvm/IR/PatternMatch.h>

#include "targets/codegen/arithmetic/elementwise_ops.h"

namespace hlocc::lanes {
namespace {

using Op = llvm::Instruction;

// The bits of `x` at its type's own width, extended as asked.
Lanes Extend(Lanes x, ElementType type, bool is_signed) {
  const int spare = x.bits() - BitWidth(type);
  if (spare == 0) return x;
  return is_signed ? x << spare >> spare : x & ((1 << BitWidth(type)) - 1);
}

// Under a test of the amount, LLVM's NVPTX back end uses a shift that saturates, and drops the
// test. That shift looks at only 32 bits of the amount, so the mask hides the pattern.
Lanes ShiftAmount(Lanes amount) {
  return amount.bits() == 64 && amount.context().triple().isNVPTX() ? amount & 63 : amount;
}

// `y` is not zero, and the quotient fits.
Lanes Quotient(Lanes x, Lanes y, bool is_signed) {
  llvm::IRBuilder<>& b = x.b();
  const bool divides_vectors = x.context().triple().isRISCV();
  if (x.count() == 1 || x.bits() == 64 || divides_vectors ||
      !x.context().options.widens_functions || llvm::isa<llvm::Constant>(y.value())) {
    return x.With(b.CreateBinOp(is_signed ? Op::SDiv : Op::UDiv, x.value(), y.value()));
  }
  // Most vector units divide only floats. A quotient that is no integer is too far from one to
  // round to it, if the float holds the operands exactly.
  auto to_float = [&](Lanes v) {
    return v.With(b.CreateCast(is_signed ? Op::SIToFP : Op::UIToFP, v.value(),
                               v.FloatType(v.bits() == 32 ? 64 : 32)));
  };
  const Lanes dividend = to_float(x);
  return x.With(b.CreateCast(is_signed ? Op::FPToSI : Op::FPToUI, (dividend / to_float(y)).value(),
                             x.type()));
}

// x / 0 is all ones and x % 0 is x. MIN / -1 is MIN, with no remainder.
Lanes Divide(Lanes x, Lanes y, bool is_signed, bool remainder) {
  const Lanes by_zero = Equal(y, 0);
  Lanes divisor = Select(by_zero, 1, y);
  const llvm::APInt* known;
  if (is_signed && !(llvm::PatternMatch::match(y.value(), llvm::PatternMatch::m_APInt(known)) &&
                     !known->isAllOnes())) {
    divisor = Select(Equal(x, uint64_t{1} << (x.bits() - 1)) & Equal(y, -1), 1, divisor);
  }
  const Lanes quotient = Quotient(x, divisor, is_signed);
  return remainder ? Select(by_zero, x, x - quotient * divisor) : Select(by_zero, -1, quotient);
}

// By squaring, until no lane has exponent bits left.
Lanes UnsignedPower(std::span<const Lanes> x) {
  llvm::IRBuilder<>& b = x[0].b();
  llvm::BasicBlock* before = b.GetInsertBlock();
  auto* loop = llvm::BasicBlock::Create(b.getContext(), "square", before->getParent());
  auto* after = llvm::BasicBlock::Create(b.getContext(), "", before->getParent());
  b.CreateBr(loop);
  b.SetInsertPoint(loop);
  auto variable = [&](Lanes initial) {
    llvm::PHINode* phi = b.CreatePHI(initial.type(), 2);
    phi->addIncoming(initial.value(), before);
    return initial.With(phi);
  };
  auto update = [&](Lanes phi, Lanes next) {
    llvm::cast<llvm::PHINode>(phi.value())->addIncoming(next.value(), loop);
    return next;
  };
  const Lanes base = variable(x[0]);
  const Lanes exponent = variable(x[1]);
  const Lanes product = variable(Term(1).Like(base));
  const Lanes result = update(product, Select(Equal(exponent & 1, 0), product, product * base));
  update(base, base * base);
  llvm::Value* more = NotEqual(update(exponent, ShiftRightLogical(exponent, 1)), 0).value();
  b.CreateCondBr(base.count() == 1 ? more : b.CreateOrReduce(more), loop, after);
  b.SetInsertPoint(after);
  return result;
}

// A negative exponent gives 0, unless the base is 1 or -1, for which only its parity counts.
Lanes Power(Lanes base, Lanes exponent, bool is_signed) {
  if (!is_signed) return Outline("power", {{base, exponent}}, UnsignedPower);
  const Lanes negative = exponent < 0;
  const Lanes power =
      Outline("power", {{base, Select(negative, exponent & 1, exponent)}}, UnsignedPower);
  return Select(negative & NotEqual(base, 1) & NotEqual(base, -1), 0, power);
}

Lanes MultiplyHigh(Lanes x, Lanes y, ElementType type) {
  const bool is_signed = IsSigned(type);
  if (x.bits() < 64) {
    const Lanes wide_x = Resize(x, 2 * x.bits(), is_signed);
    const Lanes product = wide_x * Resize(y, 2 * x.bits(), is_signed);
    return Resize(ShiftRightLogical(product, BitWidth(type)), x.bits());
  }
  // By halves: on some targets a 128-bit product is a call into the compiler's runtime.
  auto high = [](Lanes v) { return ShiftRightLogical(v, 32); };
  auto low = [](Lanes v) { return v & 0xffffffff; };
  const Lanes first = high(x) * low(y) + high(low(x) * low(y));
  const Lanes second = low(x) * high(y) + low(first);
  const Lanes result = high(x) * high(y) + high(first) + high(second);
  return is_signed ? result - (x >> 63 & y) - (y >> 63 & x) : result;
}

Lanes EmitPredOp(Opcode opcode, std::span<const Lanes> x) {
  switch (opcode) {
    case Opcode::kNot:
      return ~x[0];
    case Opcode::kAnd:
    case Opcode::kMultiply:
    case Opcode::kMinimum:
      return x[0] & x[1];
    case Opcode::kOr:
    case Opcode::kAdd:
    case Opcode::kMaximum:
      return x[0] | x[1];
    case Opcode::kXor:
    case Opcode::kSubtract:
      return x[0] ^ x[1];
    default:
      HLOCC_FAIL("{} does not apply to pred", opcode);
  }
}

// Only the low bits of the result count, as many as the type has.
Lanes EmitUnwrapped(Opcode opcode, ElementType type, std::span<const Lanes> x) {
  namespace intrinsic = llvm::Intrinsic;
  const bool is_signed = IsSigned(type);
  const int width = BitWidth(type);
  const Lanes no = x[0].With(x[0].b().getFalse());
  switch (opcode) {
    case Opcode::kAbs:
      return is_signed ? Intrinsic(intrinsic::abs, {x[0], no}) : x[0];
    case Opcode::kNegate:
      return -x[0];
    case Opcode::kSign: {
      const Lanes nonzero = Resize(NotEqual(x[0], 0), x[0].bits());
      return is_signed ? nonzero | x[0] >> (x[0].bits() - 1) : nonzero;
    }
    case Opcode::kNot:
      return ~x[0];
    case Opcode::kPopcnt:
      return Intrinsic(intrinsic::ctpop, {Extend(x[0], type, false)});
    case Opcode::kCountLeadingZeros:
      return Intrinsic(intrinsic::ctlz, {Extend(x[0], type, false), no}) - (x[0].bits() - width);
    case Opcode::kAdd:
      return x[0] + x[1];
    case Opcode::kSubtract:
      return x[0] - x[1];
    case Opcode::kMultiply:
      return x[0] * x[1];
    case Opcode::kMulhi:
      return MultiplyHigh(x[0], x[1], type);
    case Opcode::kDivide:
    case Opcode::kRemainder:
      return Divide(x[0], x[1], is_signed, opcode == Opcode::kRemainder);
    case Opcode::kPower:
      return Power(x[0], x[1], is_signed);
    case Opcode::kMaximum:
      return Intrinsic(is_signed ? intrinsic::smax : intrinsic::umax, {x[0], x[1]});
    case Opcode::kMinimum:
      return Intrinsic(is_signed ? intrinsic::smin : intrinsic::umin, {x[0], x[1]});
    case Opcode::kAnd:
      return x[0] & x[1];
    case Opcode::kOr:
      return x[0] | x[1];
    case Opcode::kXor:
      return x[0] ^ x[1];
    case Opcode::kShiftLeft:
      return Select(Below(x[1], width), x[0] << ShiftAmount(x[1]), 0);
    case Opcode::kShiftRightLogical:
      return Select(Below(x[1], width),
                    ShiftRightLogical(Extend(x[0], type, false), ShiftAmount(x[1])), 0);
    case Opcode::kShiftRightArithmetic:
      return Extend(x[0], type, true) >> Select(Below(x[1], width), x[1], width - 1);
    default:
      HLOCC_FAIL("{} does not apply to {}", opcode, type);
  }
}

}  // namespace

Lanes WrapInteger(Lanes x, bool is_signed, ElementType type) {
  return Extend(Resize(x, 8 * ByteWidth(type), is_signed), type, IsSigned(type));
}

Lanes EmitIntegerOp(Opcode opcode, ElementType type, std::span<const Lanes> x) {
  if (type == ElementType::kPred) return EmitPredOp(opcode, x);
  return Extend(EmitUnwrapped(opcode, type, x), type, IsSigned(type));
}

}  // namespace hlocc::lanes
