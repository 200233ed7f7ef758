#include "targets/codegen/arithmetic/lanes.h"

#include <llvm/IR/Module.h>

#include <bit>
#include <numeric>

namespace hlocc::lanes {
namespace {

using Op = llvm::Instruction;
using Predicate = llvm::CmpInst::Predicate;

// The first of the terms that is a value, which gives the others their type.
Lanes Model(std::initializer_list<Term> terms) {
  for (const Term& term : terms) {
    if (term.value() != nullptr) return *term.value();
  }
  HLOCC_FAIL("an operation on numbers alone has no type");
}

Lanes Binary(Op::BinaryOps on_integers, Op::BinaryOps on_floats, Term x, Term y) {
  const Lanes model = Model({x, y});
  return model.With(model.b().CreateBinOp(model.is_float() ? on_floats : on_integers,
                                          x.Like(model).value(), y.Like(model).value()));
}

Lanes Binary(Op::BinaryOps op, Term x, Term y) { return Binary(op, op, x, y); }

Lanes Compare(Predicate on_integers, Predicate on_floats, Term x, Term y) {
  const Lanes model = Model({x, y});
  return model.With(model.b().CreateCmp(model.is_float() ? on_floats : on_integers,
                                        x.Like(model).value(), y.Like(model).value()));
}

// Drops lanes, or adds copies of the first, which take no slow path that it does not.
llvm::Value* WithLaneCount(Lanes x, int count) {
  if (x.count() == count) return x.value();
  llvm::IRBuilder<>& b = x.b();
  if (x.type()->isStructTy()) {
    llvm::Value* first = WithLaneCount(x.With(b.CreateExtractValue(x.value(), 0)), count);
    llvm::Value* second = WithLaneCount(x.With(b.CreateExtractValue(x.value(), 1)), count);
    llvm::Value* pair =
        llvm::PoisonValue::get(llvm::StructType::get(first->getType(), second->getType()));
    return b.CreateInsertValue(b.CreateInsertValue(pair, first, 0), second, 1);
  }
  llvm::SmallVector<int> mask(count, 0);
  std::iota(mask.begin(), mask.begin() + std::min(count, x.count()), 0);
  return b.CreateShuffleVector(x.value(), mask);
}

std::string TypeSuffix(Lanes x) {
  llvm::Type* type = x.type()->isStructTy() ? x.type()->getStructElementType(0) : x.type();
  const char kind = x.type()->isStructTy() ? 'c' : x.is_float() ? 'f' : 'i';
  return Format(".{}{}x{}", kind, type->getScalarSizeInBits(), x.count());
}

void MarkPure(llvm::Function& function) {
  function.setDoesNotAccessMemory();
  function.setDoesNotThrow();
  function.setWillReturn();
}

// The result has the type of the first operand.
llvm::Function* Define(const std::string& name, std::span<const Lanes> operands, Formula body) {
  const Context& caller = operands[0].context();
  llvm::SmallVector<llvm::Type*> types;
  for (Lanes operand : operands) types.push_back(operand.type());
  auto* function = llvm::Function::Create(llvm::FunctionType::get(types[0], types, false),
                                          llvm::Function::InternalLinkage, name, caller.module());
  MarkPure(*function);
  function->addFnAttr(llvm::Attribute::NoInline);
  // How vectors are passed depends on the processor, so both sides must name the same one.
  for (llvm::Attribute attribute :
       caller.b.GetInsertBlock()->getParent()->getAttributes().getFnAttrs()) {
    if (attribute.isStringAttribute()) function->addFnAttr(attribute);
  }
  llvm::IRBuilder<> b(llvm::BasicBlock::Create(function->getContext(), "", function));
  const Context callee{b, caller.options};
  llvm::SmallVector<Lanes> parameters;
  for (llvm::Argument& argument : function->args()) parameters.emplace_back(callee, &argument);
  b.CreateRet(body(parameters).value());
  return function;
}

llvm::SmallVector<llvm::Value*> Values(std::span<const Lanes> operands) {
  llvm::SmallVector<llvm::Value*> values;
  for (Lanes operand : operands) values.push_back(operand.value());
  return values;
}

Lanes CallOutlined(std::string_view name, std::span<const Lanes> operands, Formula body) {
  const Lanes first = operands[0];
  const std::string symbol = Format("hlocc.{}{}", name, TypeSuffix(first));
  llvm::Function* function = first.context().module().getFunction(symbol);
  if (function == nullptr) function = Define(symbol, operands, body);
  return first.With(first.b().CreateCall(function, Values(operands)));
}

// The value of `body`, which sees scalars, for each lane in turn. Adds blocks, as a loop.
Lanes ForEachLane(std::span<const Lanes> operands, Formula body) {
  const Lanes first = operands[0];
  llvm::IRBuilder<>& b = first.b();
  llvm::BasicBlock* before = b.GetInsertBlock();
  auto* loop = llvm::BasicBlock::Create(b.getContext(), "lane", before->getParent());
  auto* after = llvm::BasicBlock::Create(b.getContext(), "", before->getParent());
  b.CreateBr(loop);
  b.SetInsertPoint(loop);
  llvm::PHINode* lane = b.CreatePHI(b.getInt32Ty(), 2);
  llvm::PHINode* partial = b.CreatePHI(first.type(), 2);
  llvm::SmallVector<Lanes> scalars;
  for (Lanes x : operands) scalars.push_back(x.With(b.CreateExtractElement(x.value(), lane)));
  llvm::Value* result = b.CreateInsertElement(partial, body(scalars).value(), lane);
  const Lanes next = first.With(lane) + 1;
  lane->addIncoming(b.getInt32(0), before);
  lane->addIncoming(next.value(), b.GetInsertBlock());
  partial->addIncoming(first.value(), before);
  partial->addIncoming(result, b.GetInsertBlock());
  b.CreateCondBr((next < first.count()).value(), loop, after);
  b.SetInsertPoint(after);
  return first.With(result);
}

Lanes CallLibm(std::string_view name, std::span<const Lanes> operands) {
  const Lanes first = operands[0];
  const llvm::SmallVector<llvm::Type*> types(operands.size(), first.type());
  llvm::FunctionCallee function = first.context().module().getOrInsertFunction(
      Format("{}{}", name, first.bits() == 32 ? "f" : ""),
      llvm::FunctionType::get(first.type(), types, false));
  llvm::CallInst* call = first.b().CreateCall(function, Values(operands));
  call->setDoesNotAccessMemory();  // Nothing reads errno.
  call->setDoesNotThrow();
  // LLVM would fold or rewrite the call for some operands, and those might round differently.
  call->addFnAttr(llvm::Attribute::NoBuiltin);
  return first.With(call);
}

}  // namespace

const llvm::Triple& Context::triple() const { return module().getTargetTriple(); }

int Lanes::count() const {
  llvm::Type* part = type()->isStructTy() ? type()->getStructElementType(0) : type();
  auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(part);
  return vector == nullptr ? 1 : static_cast<int>(vector->getNumElements());
}

llvm::Type* Lanes::FloatType(int bits) const {
  return type()->getWithNewType(bits == 64   ? b().getDoubleTy()
                                : bits == 32 ? b().getFloatTy()
                                             : b().getHalfTy());
}

Lanes Term::Like(Lanes other) const {
  if (value() != nullptr) return *value();
  const int64_t* integer = std::get_if<int64_t>(&term_);
  if (other.is_float()) {
    const double number = integer ? static_cast<double>(*integer) : std::get<double>(term_);
    return other.With(llvm::ConstantFP::get(other.type(), number));
  }
  HLOCC_CHECK(integer != nullptr);
  return other.With(
      llvm::ConstantInt::get(other.type(), llvm::APInt(64, *integer).sextOrTrunc(other.bits())));
}

Lanes operator-(Lanes x) { return x.is_float() ? x.With(x.b().CreateFNeg(x.value())) : 0 - x; }
Lanes operator~(Lanes x) { return x ^ -1; }
Lanes operator+(Term x, Term y) { return Binary(Op::Add, Op::FAdd, x, y); }
Lanes operator-(Term x, Term y) { return Binary(Op::Sub, Op::FSub, x, y); }
Lanes operator*(Term x, Term y) { return Binary(Op::Mul, Op::FMul, x, y); }
Lanes operator/(Term x, Term y) { return Binary(Op::FDiv, x, y); }
Lanes operator&(Term x, Term y) { return Binary(Op::And, x, y); }
Lanes operator|(Term x, Term y) { return Binary(Op::Or, x, y); }
Lanes operator^(Term x, Term y) { return Binary(Op::Xor, x, y); }
Lanes operator<<(Term x, Term y) { return Binary(Op::Shl, x, y); }
Lanes operator>>(Term x, Term y) { return Binary(Op::AShr, x, y); }
Lanes ShiftRightLogical(Term x, Term y) { return Binary(Op::LShr, x, y); }

Lanes operator<(Term x, Term y) { return Compare(Predicate::ICMP_SLT, Predicate::FCMP_OLT, x, y); }
Lanes operator<=(Term x, Term y) { return Compare(Predicate::ICMP_SLE, Predicate::FCMP_OLE, x, y); }
Lanes Equal(Term x, Term y) { return Compare(Predicate::ICMP_EQ, Predicate::FCMP_OEQ, x, y); }
Lanes NotEqual(Term x, Term y) { return Compare(Predicate::ICMP_NE, Predicate::FCMP_UNE, x, y); }
Lanes Below(Term x, Term y) { return Compare(Predicate::ICMP_ULT, Predicate::FCMP_OLT, x, y); }
Lanes IsNan(Lanes x) { return x.With(x.b().CreateFCmpUNO(x.value(), x.value())); }

Lanes Select(Lanes condition, Term if_true, Term if_false) {
  const Lanes model = Model({if_true, if_false});
  if (auto* known = llvm::dyn_cast<llvm::Constant>(condition.value())) {
    if (known->isAllOnesValue()) return if_true.Like(model);
    if (known->isNullValue()) return if_false.Like(model);
  }
  return model.With(model.b().CreateSelect(condition.value(), if_true.Like(model).value(),
                                           if_false.Like(model).value()));
}

Lanes Intrinsic(llvm::Intrinsic::ID id, std::initializer_list<Lanes> operands) {
  const Lanes first = *operands.begin();
  return first.With(first.b().CreateIntrinsic(id, {first.type()}, Values(operands)));
}

Lanes CopySign(Term magnitude, Lanes sign) {
  return Intrinsic(llvm::Intrinsic::copysign, {magnitude.Like(sign), sign});
}

Lanes MulAdd(Term x, Term y, Term z) {
  const Lanes model = Model({x, y});
  if (!model.fuses()) return x * y + z;
  return Intrinsic(llvm::Intrinsic::fma, {x.Like(model), y.Like(model), z.Like(model)});
}

Lanes Bits(Lanes x) { return x.With(x.b().CreateBitCast(x.value(), x.IntType(x.bits()))); }

Lanes FromBits(Lanes bits) {
  return bits.With(bits.b().CreateBitCast(bits.value(), bits.FloatType(bits.bits())));
}

Lanes Resize(Lanes x, int bits, bool is_signed) {
  return x.With(x.is_float() ? x.b().CreateFPCast(x.value(), x.FloatType(bits))
                             : x.b().CreateIntCast(x.value(), x.IntType(bits), is_signed));
}

Lanes Outline(std::string_view name, std::span<const Lanes> operands, Formula body) {
  const int count = operands[0].count();
  const int padded_count = static_cast<int>(std::bit_ceil(static_cast<unsigned>(count)));
  llvm::SmallVector<Lanes> padded;
  for (Lanes x : operands) padded.push_back(x.With(WithLaneCount(x, padded_count)));
  return operands[0].With(WithLaneCount(CallOutlined(name, padded, body), count));
}

Lanes MapLibm(std::string_view name, std::span<const Lanes> operands) {
  if (operands[0].count() == 1) return CallLibm(name, operands);
  return CallOutlined(Format("libm.{}", name), operands, [&](std::span<const Lanes> vectors) {
    return ForEachLane(vectors, [&](std::span<const Lanes> x) { return CallLibm(name, x); });
  });
}

}  // namespace hlocc::lanes
