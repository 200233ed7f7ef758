#include "targets/codegen/arithmetic/elementwise.h"

#include "targets/codegen/arithmetic/elementwise_ops.h"

namespace hlocc {
namespace lanes {
namespace {

llvm::Type* Vector(llvm::Type* scalar, int count) {
  return count == 1 ? scalar : llvm::FixedVectorType::get(scalar, count);
}

Lanes FromStorage(Lanes bits, ElementType type) {
  if (type == ElementType::kPred) return NotEqual(bits, 0);
  if (IsInteger(type)) return WrapInteger(bits, IsSigned(type), type);
  if (IsNarrowFloat(type)) return DecodeNarrowFloat(bits, type);
  if (IsFloat(type)) return bits;
  llvm::IRBuilder<>& b = bits.b();
  const int count = bits.count();
  llvm::Value* parts =
      b.CreateBitCast(bits.value(), StorageType(b.getContext(), ComponentType(type), 2 * count));
  auto part = [&](int which) {
    if (count == 1) return bits.With(b.CreateExtractElement(parts, which));
    llvm::SmallVector<int> mask;
    for (int i = 0; i < count; ++i) mask.push_back(2 * i + which);
    return bits.With(b.CreateShuffleVector(parts, mask));
  };
  const Lanes real = part(0);
  return MakeComplex(real, part(1));
}

Lanes ToStorage(Lanes x, ElementType type) {
  if (type == ElementType::kPred) return Resize(x, 8);
  if (IsSigned(type) && BitWidth(type) < 8) return x & ((1 << BitWidth(type)) - 1);
  if (IsNarrowFloat(type)) return EncodeNarrowFloat(x, type);
  if (!IsComplex(type)) return x;
  llvm::IRBuilder<>& b = x.b();
  const int count = x.count();
  llvm::Value* real = Real(x).value();
  llvm::Value* imag = Imag(x).value();
  llvm::Value* parts;
  if (count == 1) {
    parts = b.CreateInsertElement(Vector(real->getType(), 2), real, uint64_t{0});
    parts = b.CreateInsertElement(parts, imag, 1);
  } else {
    llvm::SmallVector<int> mask;
    for (int i = 0; i < 2 * count; ++i) mask.push_back(i / 2 + i % 2 * count);
    parts = b.CreateShuffleVector(real, imag, mask);
  }
  return x.With(b.CreateBitCast(parts, StorageType(b.getContext(), type, count)));
}

Lanes Compare(const Instruction& inst, Lanes x, Lanes y) {
  const ElementType type = inst.operand(0)->type();
  const Direction direction = inst.Get(attr::kDirection);
  if (IsGreater(direction)) std::swap(x, y);
  const bool strict = IsStrict(direction);
  const bool total = inst.Get(attr::kComparisonType) == ComparisonType::kTotalOrder;
  if (IsComplex(type)) {
    auto keys = [](Lanes z) { return MakeComplex(TotalOrderKey(Real(z)), TotalOrderKey(Imag(z))); };
    x = total ? keys(x) : x;
    y = total ? keys(y) : y;
    const Lanes equal = Equal(Real(x), Real(y)) & Equal(Imag(x), Imag(y));
    if (direction == Direction::kEq) return equal;
    if (direction == Direction::kNe) return ~equal;
    return strict ? ComplexLess(x, y) : ComplexLess(x, y) | equal;
  }
  if (IsFloat(type)) {
    x = total ? TotalOrderKey(x) : NarrowOperand(x);
    y = total ? TotalOrderKey(y) : NarrowOperand(y);
  }
  if (direction == Direction::kEq) return Equal(x, y);
  if (direction == Direction::kNe) return NotEqual(x, y);
  if (IsFloat(type) || IsSigned(type)) return strict ? x < y : x <= y;
  return strict ? Below(x, y) : x.With(x.b().CreateICmpULE(x.value(), y.value()));
}

Lanes Emit(Opcode opcode, ElementType type, std::span<const Lanes> x) {
  if (opcode == Opcode::kSelect) {
    return IsComplex(type) ? SelectComplex(x[0], x[1], x[2]) : Select(x[0], x[1], x[2]);
  }
  if (opcode == Opcode::kClamp) {
    const Lanes raised = Emit(Opcode::kMaximum, type, x.first(2));
    return Emit(Opcode::kMinimum, type, {{raised, x[2]}});
  }
  if (IsComplex(type)) return EmitComplexOp(opcode, x);
  return IsFloat(type) ? EmitFloatOp(opcode, type, x) : EmitIntegerOp(opcode, type, x);
}

Lanes Emit(const Instruction& inst, std::span<const Lanes> x) {
  const ElementType from = inst.operand(0)->type();
  switch (inst.opcode()) {
    case Opcode::kCompare:
      return Compare(inst, x[0], x[1]);
    case Opcode::kSelect:
      return Emit(Opcode::kSelect, inst.type(), x);
    case Opcode::kConvert:
      return EmitConvert(x[0], from, inst.type());
    case Opcode::kStochasticConvert:
      return EmitStochasticConvert(x[0], x[1], from, inst.type());
    case Opcode::kReducePrecision:
      return ReducePrecision(x[0], from, inst.Get(attr::kExponentBits),
                             inst.Get(attr::kMantissaBits));
    case Opcode::kBitcastConvert: {
      llvm::IRBuilder<>& b = x[0].b();
      llvm::Type* storage = StorageType(b.getContext(), inst.type(), x[0].count());
      return FromStorage(x[0].With(b.CreateBitCast(ToStorage(x[0], from).value(), storage)),
                         inst.type());
    }
    default:
      return Emit(inst.opcode(), from, x);
  }
}

Lanes Accumulate(ElementType type, Lanes x, Lanes y, Lanes sum) {
  auto fused = [](Lanes a, Lanes b, Lanes c) {
    return a.has_fma() ? Intrinsic(llvm::Intrinsic::fma, {a, b, c}) : a * b + c;
  };
  if (IsComplex(type)) {
    const Lanes real = fused(-Imag(x), Imag(y), fused(Real(x), Real(y), Real(sum)));
    return MakeComplex(real, fused(Imag(x), Real(y), fused(Real(x), Imag(y), Imag(sum))));
  }
  if (IsNarrowFloat(type)) return RoundNarrowResult(fused(x, y, sum), type);
  if (IsFloat(type)) return fused(x, y, sum);
  return Emit(Opcode::kAdd, type, {{Emit(Opcode::kMultiply, type, {{x, y}}), sum}});
}

llvm::SmallVector<Lanes, 3> Wrap(const Context& context, std::span<llvm::Value* const> values) {
  llvm::SmallVector<Lanes, 3> wrapped;
  for (llvm::Value* value : values) wrapped.emplace_back(context, value);
  return wrapped;
}

}  // namespace
}  // namespace lanes

llvm::Type* StorageType(llvm::LLVMContext& context, ElementType type, int lanes) {
  if (type == ElementType::kF32) return lanes::Vector(llvm::Type::getFloatTy(context), lanes);
  if (type == ElementType::kF64) return lanes::Vector(llvm::Type::getDoubleTy(context), lanes);
  return lanes::Vector(llvm::Type::getIntNTy(context, 8 * ByteWidth(type)), lanes);
}

llvm::Type* RegisterType(llvm::LLVMContext& context, ElementType type, int lanes) {
  if (type == ElementType::kPred) return lanes::Vector(llvm::Type::getInt1Ty(context), lanes);
  if (IsComplex(type)) {
    llvm::Type* part = StorageType(context, ComponentType(type), lanes);
    return llvm::StructType::get(part, part);
  }
  return StorageType(context, IsNarrowFloat(type) ? ElementType::kF32 : type, lanes);
}

llvm::Value* ElementwiseEmitter::Emit(const Instruction& inst,
                                      std::span<llvm::Value* const> operands) {
  const lanes::Context context{b_, options_};
  return lanes::Emit(inst, lanes::Wrap(context, operands)).value();
}

llvm::Value* ElementwiseEmitter::Emit(Opcode opcode, ElementType type,
                                      std::span<llvm::Value* const> operands) {
  const lanes::Context context{b_, options_};
  return lanes::Emit(opcode, type, lanes::Wrap(context, operands)).value();
}

llvm::Value* ElementwiseEmitter::Convert(llvm::Value* value, ElementType from, ElementType to) {
  const lanes::Context context{b_, options_};
  return lanes::EmitConvert({context, value}, from, to).value();
}

llvm::Value* ElementwiseEmitter::Accumulate(ElementType type, llvm::Value* a, llvm::Value* b,
                                            llvm::Value* c) {
  const lanes::Context context{b_, options_};
  return lanes::Accumulate(type, {context, a}, {context, b}, {context, c}).value();
}

llvm::Value* ElementwiseEmitter::Constant(const Literal& literal, int64_t index, int lanes) {
  const ElementType type = literal.type();
  // Element `i` of the literal's bytes, seen as an array of `part`.
  auto splat = [&](ElementType part, int64_t i) {
    uint64_t bits = 0;
    std::memcpy(&bits, literal.data() + i * ByteWidth(part), ByteWidth(part));
    llvm::Type* integer = lanes::Vector(b_.getIntNTy(8 * ByteWidth(part)), lanes);
    return b_.CreateBitCast(llvm::ConstantInt::get(integer, bits),
                            StorageType(b_.getContext(), part, lanes));
  };
  if (!IsComplex(type)) return FromStorage(splat(type, index), type);
  const lanes::Context context{b_, options_};
  return lanes::MakeComplex({context, splat(ComponentType(type), 2 * index)},
                            {context, splat(ComponentType(type), 2 * index + 1)})
      .value();
}

llvm::Value* ElementwiseEmitter::FromStorage(llvm::Value* bits, ElementType type) {
  const lanes::Context context{b_, options_};
  return lanes::FromStorage({context, bits}, type).value();
}

llvm::Value* ElementwiseEmitter::ToStorage(llvm::Value* value, ElementType type) {
  const lanes::Context context{b_, options_};
  return lanes::ToStorage({context, value}, type).value();
}

}  // namespace hlocc
