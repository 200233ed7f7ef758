// A GPU converts narrow floats, and computes with f16 and bf16, two at a time in one register.
//
// The register form of a narrow float is still a float. But one that comes from its bits remembers
// them: it is the call of a small function on them, which is inlined later. An op that wants the
// bits takes them from the call, and a float that nothing uses is never made. So (x * y + z) in
// bf16 is two instructions for each pair of lanes, with nothing between the loads and the store.
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/Module.h>

#include <algorithm>

#include "targets/codegen/arithmetic/ptx.h"
#include "targets/codegen/arithmetic/vectors.h"

namespace hlocc::lanes::ptx {
namespace {

using enum ElementType;

constexpr char kArchitectureFlag[] = "hlocc.sm";
constexpr char kIsaFlag[] = "hlocc.ptx-isa";
constexpr char kDecodesAttribute[] = "hlocc.decodes";

int Flag(const llvm::Module& module, const char* name) {
  auto* value = llvm::mdconst::extract_or_null<llvm::ConstantInt>(module.getModuleFlag(name));
  return value == nullptr ? 0 : static_cast<int>(value->getZExtValue());
}

// The portable code folds on constants.
bool IsConstant(Lanes x) { return llvm::isa<llvm::Constant>(x.value()); }

// The same bytes, as integers of so many bits.
Lanes Regroup(Lanes x, int bits) {
  const int count = x.count() * x.bits() / bits;
  llvm::Type* type = x.b().getIntNTy(bits);
  if (count > 1) type = llvm::FixedVectorType::get(type, count);
  auto* cast = llvm::dyn_cast<llvm::BitCastInst>(x.value());
  return x.With(x.b().CreateBitCast(cast != nullptr ? cast->getOperand(0) : x.value(), type));
}

// The first or the second lane of each pair. A scalar is both.
Lanes OfPairs(Lanes x, int which) {
  if (x.count() == 1) return x;
  return x.With(
      Shuffle(x.b(), x.value(), nullptr, x.count() / 2, [&](int i) { return 2 * i + which; }));
}

// Pairs of results of so many bits, as `count` lanes.
Lanes Unpair(Lanes pairs, int bits, int count) {
  return count == 1 ? Resize(pairs, bits) : Regroup(pairs, bits);
}

Lanes ConvertPairs(std::string_view instruction, Lanes x, int bits) {
  const Lanes low = OfPairs(x, 0);
  return Unpair(Map(instruction, x.b().getIntNTy(2 * bits), {OfPairs(x, 1), low}), bits, x.count());
}

bool ConvertsF8(Lanes x, ElementType type) {
  if (Architecture(x) < 89 || (type != kF8E4M3FN && type != kF8E5M2)) return false;
  if (Architecture(x) == 89) NeedIsa(x.context().module(), 81);
  return true;
}

struct Stored {
  Lanes bits;
  ElementType type;
};

std::optional<Stored> StoredForm(Lanes x) {
  if (auto* extension = llvm::dyn_cast<llvm::FPExtInst>(x.value());
      extension != nullptr && extension->getSrcTy()->getScalarType()->isHalfTy()) {
    return Stored{Regroup(x.With(extension->getOperand(0)), 16), kF16};
  }
  auto* call = llvm::dyn_cast<llvm::CallInst>(x.value());
  const llvm::Function* callee = call != nullptr ? call->getCalledFunction() : nullptr;
  if (callee == nullptr || !callee->hasFnAttribute(kDecodesAttribute)) return std::nullopt;
  return Stored{x.With(call->getArgOperand(0)),
                static_cast<ElementType>(callee->getFnAttributeAsParsedInteger(kDecodesAttribute))};
}

std::optional<Lanes> StoredBits(Lanes x, ElementType type) {
  const std::optional<Stored> stored = StoredForm(x);
  return stored && stored->type == type ? std::optional(stored->bits) : std::nullopt;
}

Lanes DecodeBf16(Lanes bits) {
  if (bits.count() == 1) return FromBits(Resize(bits, 32) << 16);
  const Lanes pairs = Regroup(bits, 32);
  const Lanes low = pairs << 16;
  const Lanes high = pairs & 0xffff0000;
  if (bits.count() > 2) {
    return FromBits(bits.With(Interleave(bits.b(), {low.value(), high.value()}, pairs.count())));
  }
  return FromBits(
      bits.With(bits.b().CreateInsertElement(Splat(bits.b(), low.value(), 2), high.value(), 1)));
}

// For bits in which a NaN is quiet, as in those of every result.
Lanes DecodeResult(Lanes bits, ElementType type) {
  return type == kF16 ? Resize(FromBits(bits), 32) : DecodeNarrowFloat(bits, type);
}

const char* PairRounding(ElementType type) {
  return type == kF16 ? "cvt.rn.f16x2.f32" : "cvt.rn.bf16x2.f32";
}

Lanes RoundToHalves(Lanes x, ElementType type) {
  if (const std::optional<Lanes> bits = StoredBits(x, type)) return *bits;
  return ConvertPairs(PairRounding(type), x, 16);
}

// The instruction stops at the largest number. The next code is the infinity, or else the NaN.
Lanes RoundToF8(Lanes x, ElementType type) {
  const bool is_e5m2 = type == kF8E5M2;
  const Lanes bits =
      ConvertPairs(is_e5m2 ? "cvt.rn.satfinite.e5m2x2.f32" : "cvt.rn.satfinite.e4m3x2.f32", x, 8);
  return bits + Resize(is_e5m2 ? Abs(x) >= 61440 : Abs(x) > 464, 8);
}

}  // namespace

void SetArchitecture(llvm::Module& module, int sm) {
  module.addModuleFlag(llvm::Module::Error, kArchitectureFlag, sm);
}

int Architecture(Lanes x) { return Flag(x.context().module(), kArchitectureFlag); }

int NeededIsa(const llvm::Module& module) { return Flag(module, kIsaFlag); }

void NeedIsa(llvm::Module& module, int isa) {
  module.setModuleFlag(llvm::Module::Max, kIsaFlag, std::max(isa, NeededIsa(module)));
}

Lanes Map(std::string_view instruction, llvm::Type* result, std::initializer_list<Lanes> operands) {
  auto constraint = [](const llvm::Type* type) {
    return type->isFloatTy() ? 'f' : type->isIntegerTy(16) ? 'h' : 'r';
  };
  std::string text = Format("{} $0", instruction);
  std::string constraints = {'=', constraint(result)};
  llvm::SmallVector<llvm::Type*> types;
  for (Lanes x : operands) {
    types.push_back(x.type()->getScalarType());
    text += Format(", ${}", types.size());
    constraints += {',', constraint(types.back())};
  }
  text = instruction.ends_with(';') ? instruction : text + ";";
  auto* assembly = llvm::InlineAsm::get(llvm::FunctionType::get(result, types, false), text,
                                        constraints, /*hasSideEffects=*/false);
  const Lanes first = *operands.begin();
  llvm::IRBuilder<>& b = first.b();
  llvm::Value* results = llvm::PoisonValue::get(first.type()->getWithNewType(result));
  for (int lane = 0; lane < first.count(); ++lane) {
    Values scalars;
    for (Lanes x : operands) scalars.push_back(SliceLanes(b, x.value(), lane, 1));
    llvm::CallInst* call = b.CreateCall(assembly, scalars);
    call->setDoesNotAccessMemory();
    call->setDoesNotThrow();
    call->addFnAttr(llvm::Attribute::WillReturn);
    results = first.count() == 1 ? call : b.CreateInsertElement(results, call, lane);
  }
  return first.With(results);
}

std::optional<Lanes> Decode(Lanes bits, ElementType type,
                            absl::FunctionRef<Lanes(Lanes)> portable) {
  if (Architecture(bits) == 0 || IsConstant(bits) || type == kF16) return std::nullopt;
  llvm::Module& module = bits.context().module();
  const std::string name = Format("hlocc.decode.{}x{}", type, bits.count());
  llvm::Function* function = module.getFunction(name);
  if (function == nullptr) {
    function =
        llvm::Function::Create(llvm::FunctionType::get(bits.FloatType(32), {bits.type()}, false),
                               llvm::Function::InternalLinkage, name, module);
    function->addFnAttr(llvm::Attribute::AlwaysInline);
    function->addFnAttr(kDecodesAttribute, std::to_string(static_cast<int>(type)));
    llvm::IRBuilder<> b(llvm::BasicBlock::Create(module.getContext(), "", function));
    const Context context{b, bits.context().options};
    const Lanes parameter(context, function->getArg(0));
    b.CreateRet((type == kBF16 ? DecodeBf16(parameter) : portable(parameter)).value());
  }
  return bits.With(bits.b().CreateCall(function, {bits.value()}));
}

std::optional<Lanes> Encode(Lanes x, ElementType type) {
  if (Architecture(x) == 0 || IsConstant(x)) return std::nullopt;
  if (const std::optional<Lanes> bits = StoredBits(x, type)) return bits;
  if (type != kBF16 || x.count() == 1) return std::nullopt;
  constexpr int kUpperHalves = 0x7632;
  const Lanes low = Bits(OfPairs(x, 0));
  return Regroup(Map("prmt.b32", {low, Bits(OfPairs(x, 1)), Term(kUpperHalves).Like(low)}), 16);
}

std::optional<Lanes> Round(Lanes x, ElementType type) {
  if (Architecture(x) < 80 || IsConstant(x)) return std::nullopt;
  if (ConvertsF8(x, type)) return DecodeResult(RoundToF8(x, type), type);
  // With zeros in its lower half, a pair is the float itself.
  if (type == kBF16 && x.count() == 1) return Map(PairRounding(type), {x, Term(0).Like(x)});
  if (BitWidth(type) != 16 || x.count() == 1) return std::nullopt;
  return DecodeResult(RoundToHalves(x, type), type);
}

std::optional<Lanes> Operand(Lanes x) {
  const std::optional<Stored> stored = StoredForm(x);
  if (!stored) return std::nullopt;
  const auto [bits, type] = *stored;
  if (ConvertsF8(x, type)) {
    const Lanes pairs =
        Map(type == kF8E5M2 ? "cvt.rn.f16x2.e5m2x2" : "cvt.rn.f16x2.e4m3x2", x.b().getInt32Ty(),
            {x.count() == 1 ? Resize(bits, 16) : Regroup(bits, 16)});
    return DecodeResult(Unpair(pairs, 16, x.count()), kF16);
  }
  if (type == kF8E5M2) return DecodeResult(Resize(bits, 16) << 8, kF16);  // It is a short f16.
  return std::nullopt;
}

std::optional<ElementType> TypeOfRoundedPair(const llvm::Instruction& inst) {
  const auto* call = llvm::dyn_cast<llvm::CallInst>(&inst);
  if (call == nullptr || !call->isInlineAsm() || !call->getType()->isIntegerTy())
    return std::nullopt;
  const llvm::StringRef text =
      llvm::cast<llvm::InlineAsm>(call->getCalledOperand())->getAsmString();
  for (ElementType type : {kF16, kBF16}) {
    if (text == Format("{} $0, $1, $2;", PairRounding(type))) return type;
  }
  return std::nullopt;
}

std::optional<Lanes> PairedOp(Opcode opcode, ElementType type, std::span<const Lanes> x) {
  if (Architecture(x[0]) < 80 || BitWidth(type) != 16 || x[0].count() == 1 ||
      std::ranges::all_of(x, IsConstant)) {
    return std::nullopt;
  }
  auto pairs = [&](Lanes v) {
    return Regroup(IsConstant(v) ? EncodeNarrowFloat(v, type) : RoundToHalves(v, type), 32);
  };
  auto apply = [&](std::string_view name, std::initializer_list<Lanes> operands) {
    return DecodeResult(Regroup(Map(Format("{}.{}x2", name, type), operands), 16), type);
  };
  // Before sm_90 there is no other arithmetic for bf16, and it rounds just as the plain op does.
  auto fma = [&](Lanes a, Term b, Term c) {
    return apply("fma.rn", {pairs(a), pairs(b.Like(a)), pairs(c.Like(a))});
  };
  switch (opcode) {
    case Opcode::kAdd:
      return fma(x[0], 1.0, x[1]);
    case Opcode::kSubtract:
      return fma(x[1], -1.0, x[0]);
    case Opcode::kMultiply:
      return fma(x[0], x[1], -0.0);
    case Opcode::kMaximum:
    case Opcode::kMinimum:
      // On floats these need no rounding, so it does not pay to pair an operand for them.
      if (!std::ranges::all_of(x, [&](Lanes v) { return IsConstant(v) || StoredBits(v, type); }))
        return std::nullopt;
      return apply(opcode == Opcode::kMaximum ? "max.NaN" : "min.NaN", {pairs(x[0]), pairs(x[1])});
    default:
      return std::nullopt;
  }
}

}  // namespace hlocc::lanes::ptx
