// Random elementwise ops. An op that can tell -0 from 0, or one NaN from another, gets only
// operands in which the compiler has no freedom about those.

#include "lib/fuzz/generation.h"

namespace hlocc::generation {
namespace {

Opcode ArithmeticOp(Generator& g, ElementType type) {
  if (type == kPred) return g.Choose({kAnd, kOr, kXor, kMaximum, kMinimum});
  if (IsComplex(type) || !g.OneIn(3)) return g.Choose({kAdd, kAdd, kSubtract, kMultiply});
  if (IsFloat(type)) return g.Choose({kMaximum, kMinimum});
  return g.Choose({kMaximum, kMinimum, kAnd, kOr, kXor, kDivide, kRemainder, kShiftLeft,
                   kShiftRightLogical, kShiftRightArithmetic});
}

Value Binary(Generator& g) {
  Value x = g.Any();
  Value y = g.OneIn(8) ? x : g.Obtain(x->type(), x->dims());
  if (g.OneIn(2)) std::swap(x, y);
  return g.Arithmetic(ArithmeticOp(g, x->type()), x, y);
}

// The constants that algebraic rules look for, and their neighbours.
Value WithConstant(Generator& g) {
  Value x = g.Any();
  Value y = {g.b().Splat(x->shape(), g.Choose({0.0, -0.0, 1.0, -1.0, 2.0, 3.0, 4.0})), 4};
  if (IsInteger(x->type()) && g.OneIn(6)) return {g.b().Op(kPower, {x.inst, y.inst})};
  if (!IsComplex(x->type()) && g.OneIn(4)) {
    y = g.Wild(x->type(), {});
    y.inst = g.b().Broadcast(y.inst, x->dims());
  }
  if (g.OneIn(3)) std::swap(x, y);
  return g.Arithmetic(ArithmeticOp(g, x->type()), x, y);
}

Value Unary(Generator& g) {
  const Value x = g.Any();
  const ElementType type = x->type();
  Opcode opcode = type == kPred ? kNot : kNegate;
  if (IsInteger(type)) opcode = g.Choose({kNegate, kAbs, kSign, kNot, kPopcnt, kCountLeadingZeros});
  if (IsFloat(type)) {
    opcode = g.Choose({kNegate, kNegate, kAbs, kSign, kFloor, kCeil, kRoundNearestAfz,
                       kRoundNearestEven, kIsFinite});
  }
  Instruction* once = g.b().Op(opcode, {x.inst});
  if (once->type() == type && type != kPred && !IsComplex(type) && g.OneIn(3)) {
    once = g.b().Op(g.Choose({opcode, opcode, kAbs}), {once});
  }
  return {once, std::max(x.bound, 1.0)};
}

// Ops that round once, so that their results are unbounded but the same everywhere.
Value Rounding(Generator& g) {
  Value x = g.Any();
  if (!IsFloat(x->type()) || BitWidth(x->type()) < 8) x = g.Convert(x, kF32);
  if (g.OneIn(4)) return {g.b().Op(kSqrt, {g.b().Op(kAbs, {x.inst})}), kUnbounded};
  if (g.OneIn(4)) {
    return {g.b().Op(kReducePrecision, {x.inst},
                     {attr::kExponentBits(g.Between(3, 8)), attr::kMantissaBits(g.Between(1, 10))}),
            kUnbounded};
  }
  if (g.OneIn(2)) {
    // A division by a power of two becomes a product, which must not underflow and then be fused.
    x = g.Tame(x, ExactLimit(x->type()));
    return {g.b().Op(kDivide, {x.inst, g.b().Splat(x->shape(), g.Choose({2, 3, -4}))}), kUnbounded};
  }
  Instruction* divisor = g.b().Op(kAbs, {g.Small(x->type(), x->dims()).inst});
  return {g.b().Op(kDivide, {g.Tame(x, ExactLimit(x->type())).inst, divisor}), kUnbounded};
}

// Ops that no other maker has, and whose results are exact or rounded once.
Value Uncommon(Generator& g) {
  Value x = g.Any();
  if (IsInteger(x->type())) {
    return {g.b().Op(g.Choose({kMulhi, kPower}), {x.inst, g.Obtain(x->type(), x->dims()).inst})};
  }
  if (!IsFloat(x->type()) || BitWidth(x->type()) < 16) x = g.Convert(x, kF32);
  const Value y = g.Obtain(x->type(), x->dims());
  const ElementType bits = IntegerType(BitWidth(x->type()), /*is_signed=*/false);
  switch (g.Between(0, 5)) {
    case 0:
      return {g.b().Op(kRemainder, {x.inst, y.inst}), kUnbounded};
    case 1:
      return {g.b().Op(kDivide, {x.inst, g.Settled(y).inst}), kUnbounded};
    case 2:
      return {g.b().Op(kMultiplyAdd, {x.inst, y.inst, g.Obtain(x->type(), x->dims()).inst}),
              kUnbounded};
    case 3:
      return {g.b().Op(kStochasticConvert, x->shape().WithType(g.Choose({kS8, kS32})),
                       {x.inst, g.Wild(bits, x->dims()).inst})};
    case 4:
      x = g.Settled(g.Tame(x, ExactLimit(x->type())));
      return {g.b().Op(kBitcastConvert, x->shape().WithType(bits), {x.inst})};
    default:
      if (IsNarrowFloat(x->type())) return {};
      return {g.b().Op(kComplex, {g.Tame(x, 1000).inst, g.Tame(y, 1000).inst}), 1000};
  }
}

// Two ops on few values, so that they often cancel, or nearly do: (x + y) - y, or (x - y) - y.
Value Cancellation(Generator& g) {
  const Value x = g.Any();
  const Value y = g.Obtain(x->type(), x->dims());
  const auto leaf = [&] {
    Value v =
        g.OneIn(3) ? Value{g.b().Splat(x->shape(), g.Choose({1, 2, 3})), 3} : g.Choose({x, y, y});
    if (g.OneIn(4)) v.inst = g.b().Op(x->type() == kPred ? kNot : kNegate, {v.inst});
    return v;
  };
  const Opcode inner = ArithmeticOp(g, x->type());
  const Opcode opposite = inner == kAdd ? kSubtract : inner == kSubtract ? kAdd : inner;
  Value first = x;
  if (g.OneIn(4)) first.inst = g.b().Op(x->type() == kPred ? kNot : kNegate, {x.inst});
  first = g.Arithmetic(inner, first, leaf());
  return g.Arithmetic(g.Choose({inner, opposite, opposite, ArithmeticOp(g, x->type())}), first,
                      leaf());
}

Value Select(Generator& g) {
  const Value x = g.Any();
  const Value y = g.Obtain(x->type(), x->dims());
  if (g.OneIn(4) && !IsComplex(x->type())) {
    const Value z = g.Obtain(x->type(), x->dims());
    return {g.b().Op(kClamp, {y.inst, x.inst, z.inst}), std::max({x.bound, y.bound, z.bound})};
  }
  const Value a = g.OneIn(2) ? x : g.Obtain(g.Type(), x->dims());
  Direction direction = IsComplex(a->type())
                            ? Direction::kNe
                            : g.Choose({Direction::kEq, Direction::kNe, Direction::kLt,
                                        Direction::kLe, Direction::kGt, Direction::kGe});
  const auto bit = [&](const Shape& shape) { return g.b().Splat(shape, g.Choose({0, 1})); };
  Instruction* other = g.OneIn(8)   ? a.inst
                       : g.OneIn(4) ? bit(a->shape())
                                    : g.Obtain(a->type(), a->dims()).inst;
  Instruction* condition = g.b().Compare(direction, a.inst, other);
  if (g.OneIn(6))
    condition = g.b().Compare(g.Choose({Direction::kEq, Direction::kNe}), condition,
                              bit(condition->shape()));
  if (g.OneIn(8))
    condition = g.b().Select(condition, bit(condition->shape()), bit(condition->shape()));
  if (g.OneIn(5)) return {condition};
  if (g.OneIn(6)) condition = g.b().Op(kNot, {condition});
  if (g.OneIn(10)) condition = g.Obtain(kPred, {}).inst;
  Instruction* chosen = g.b().Select(condition, x.inst, y.inst);
  if (g.OneIn(6)) chosen = g.b().Select(condition, chosen, g.Choose({x, y}).inst);
  return {chosen, std::max(x.bound, y.bound)};
}

Value Convert(Generator& g) {
  const Value x = g.Any();
  const int bits = BitWidth(x->type());
  if (g.OneIn(4)) {
    // There and back, perhaps with arithmetic in between.
    Value other = g.Convert(x, g.Type());
    if (g.OneIn(2)) {
      other = g.Arithmetic(ArithmeticOp(g, other->type()), other,
                           g.Convert(g.Obtain(x->type(), x->dims()), other->type()));
    }
    return g.Convert(other, x->type());
  }
  if (!IsInteger(x->type()) || bits < 8 || !g.OneIn(4)) return g.Convert(x, g.Type());
  const ElementType type = bits == 32 && g.OneIn(2) ? kF32 : IntegerType(bits, g.OneIn(2));
  Instruction* cast = g.b().Op(kBitcastConvert, x->shape().WithType(type), {x.inst});
  if (g.OneIn(3))
    cast = g.b().Op(kBitcastConvert, x->shape().WithType(IntegerType(bits, g.OneIn(2))), {cast});
  return {cast, kUnbounded};
}

Value Iota(Generator& g) {
  const Value like = g.AnyOfRank(1);
  const int64_t dim = g.Between(0, like->rank() - 1);
  const auto size = static_cast<double>(like->dims()[dim]);
  const ElementType type = g.Choose({kS32, kS32, kS64, kU32, kU8, kF32});
  Instruction* iota = g.b().Iota(Shape(type, like->dims()), dim);
  return {g.OneIn(4) ? g.b().Transpose(iota, g.Permutation(iota->rank())) : iota, size};
}

constexpr OpMaker kMakers[] = {{12, Binary},  {5, WithConstant}, {4, Unary},
                               {2, Rounding}, {2, Uncommon},     {3, Cancellation},
                               {4, Select},   {3, Convert},      {2, Iota}};

}  // namespace

std::span<const OpMaker> ElementwiseMakers() { return kMakers; }

}  // namespace hlocc::generation
