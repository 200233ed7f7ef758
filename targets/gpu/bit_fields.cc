// Quantized weights are short fields of the words that a thread loads. To extract one, extend it,
// take off its zero point and convert it takes four instructions or more, and the last runs on a
// slow unit. Instead the field stays where it is, and becomes the mantissa of a float whose last
// bit there is worth 1: for bits 4 to 7, that is 2^19 + field. One subtraction then gives the
// number.
//
// This works on scalar code, so that it does not matter how a program spells the unpacking.
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/PatternMatch.h>

#include <bit>

#include "targets/codegen/arithmetic/ptx.h"
#include "targets/gpu/device_code.h"

namespace hlocc {
namespace {

namespace pm = llvm::PatternMatch;
using lanes::Lanes;

constexpr int kWordBits = 32;
constexpr int kMantissaBits = 23;
constexpr int kMaxFieldBits = 16;
constexpr int kMaxSteps = 12;  // Between a word and its conversion.

// Some bits of `source` as a number, plus `addend`. It stands for an integer modulo its own width.
struct Field {
  llvm::Value* source;  // An integer, or a vector of them.
  int offset;
  int width;
  bool is_signed = false;
  int64_t addend = 0;

  int64_t half() const { return int64_t{1} << (width - 1); }
  int64_t lowest() const { return addend - (is_signed ? half() : 0); }
};

int BitsOf(const llvm::Value* value) {
  return static_cast<int>(value->getType()->getPrimitiveSizeInBits());
}

// All of `x`. The lanes of a vector share words.
Field Whole(llvm::Value* x) {
  llvm::Value* vector;
  uint64_t lane;
  if (pm::match(x, pm::m_ExtractElt(pm::m_Value(vector), pm::m_ConstantInt(lane))) &&
      BitsOf(vector) % kWordBits == 0 && BitsOf(x) >= 8) {
    return {vector, static_cast<int>(lane) * BitsOf(x), BitsOf(x)};
  }
  return {x, 0, BitsOf(x)};
}

Field Analyze(llvm::Value* x, int steps);

// The field that equals `x`, read as signed or not.
Field Exactly(llvm::Value* x, bool is_signed, int steps) {
  Field field = Analyze(x, steps);
  const int64_t start = is_signed ? -(int64_t{1} << (BitsOf(x) - 1)) : 0;
  const int64_t end = start + (int64_t{1} << BitsOf(x));
  if (field.lowest() >= start && field.lowest() + 2 * field.half() <= end) return field;
  if (field.width != BitsOf(x) || field.addend != 0) field = Whole(x);
  field.is_signed = is_signed;
  return field;
}

// Bits [first, end) of `x`.
Field Slice(llvm::Value* x, int64_t first, int64_t end, bool is_signed, int steps) {
  Field field = Analyze(x, steps);
  if (field.addend != 0 || first >= field.width || (end > field.width && field.is_signed))
    field = Whole(x);
  return {field.source, field.offset + static_cast<int>(first),
          static_cast<int>(std::min<int64_t>(end, field.width) - first),
          is_signed && end <= field.width};
}

// For an integer of at most a word.
Field Analyze(llvm::Value* x, int steps) {
  const int bits = BitsOf(x);
  llvm::Value* y;
  const llvm::APInt* c;
  const llvm::APInt* left;
  if (steps-- == 0) return Whole(x);
  if (pm::match(x, pm::m_ZExtOrSExt(pm::m_Value(y))))
    return Exactly(y, llvm::isa<llvm::SExtInst>(x), steps);
  if (pm::match(x, pm::m_Trunc(pm::m_Value(y))) && BitsOf(y) <= kWordBits) {
    const Field field = Analyze(y, steps);
    return field.width <= bits ? field : Slice(y, 0, bits, false, steps);
  }
  if (pm::match(x, pm::m_c_And(pm::m_Value(y), pm::m_APInt(c))) && c->isMask())
    return Slice(y, 0, c->countr_one(), false, steps);
  if (pm::match(x, pm::m_AShr(pm::m_Shl(pm::m_Value(y), pm::m_APInt(left)), pm::m_APInt(c))) &&
      c->ult(bits) && left->ule(*c)) {
    return Slice(y, (*c - *left).getZExtValue(), bits - left->getZExtValue(), true, steps);
  }
  if (pm::match(x, pm::m_Shr(pm::m_Value(y), pm::m_APInt(c))) && c->ult(bits))
    return Slice(y, c->getZExtValue(), bits, llvm::isa<llvm::AShrOperator>(x), steps);
  const bool adds = pm::match(x, pm::m_c_Add(pm::m_Value(y), pm::m_APInt(c)));
  if (adds || pm::match(x, pm::m_Sub(pm::m_Value(y), pm::m_APInt(c)))) {
    Field field = Analyze(y, steps);
    field.addend += adds ? c->getSExtValue() : -c->getSExtValue();
    return field;
  }
  if (pm::match(x, pm::m_c_Xor(pm::m_Value(y), pm::m_APInt(c)))) {
    const Field field = Analyze(y, steps);
    if (!field.is_signed && field.addend == 0 && *c == static_cast<uint64_t>(field.half()))
      return {field.source, field.offset, field.width, true, field.half()};
  }
  // On its way to a narrow float, a word is kept as it is if it is small.
  const auto is_small = pm::m_SpecificICmp(
      llvm::CmpInst::ICMP_ULT, pm::m_Add(pm::m_Value(y), pm::m_APInt(left)), pm::m_APInt(c));
  if (pm::match(x, pm::m_Select(is_small, pm::m_Deferred(y), pm::m_Value()))) {
    const Field field = Analyze(y, steps);
    const int64_t lowest = field.lowest() + left->getSExtValue();
    if (lowest >= 0 && c->uge(lowest + 2 * field.half())) return field;
  }
  return Whole(x);
}

Lanes WordOf(const lanes::Context& context, const Field& field) {
  llvm::IRBuilder<>& b = context.b;
  if (!field.source->getType()->isVectorTy())
    return lanes::Resize({context, field.source}, kWordBits);
  auto* words = llvm::FixedVectorType::get(b.getInt32Ty(), BitsOf(field.source) / kWordBits);
  return {context,
          b.CreateExtractElement(b.CreateBitCast(field.source, words), field.offset / kWordBits)};
}

// The field's bits in the mantissa of `base`. With its sign bit flipped, a signed field counts up
// from its lowest value too. `unit` has a bit set at each place where a field starts.
Lanes Implant(Lanes word, const Field& field, int64_t unit, int64_t base) {
  constexpr int kAndThenXor = (0xf0 & 0xcc) ^ 0xaa;
  auto constant = [&](int64_t value) { return lanes::Term(value).Like(word); };
  return lanes::ptx::Map(Format("lop3.b32 $0, $1, $2, $3, {};", kAndThenXor),
                         {word, constant((2 * field.half() - 1) * unit),
                          constant(base | (field.is_signed ? field.half() * unit : 0))});
}

Lanes ToFloat(const lanes::Context& context, const Field& field) {
  Lanes word = WordOf(context, field);
  int offset = field.offset % kWordBits;
  if (offset + field.width > kMantissaBits) {
    const int shift = std::min(offset, kWordBits / 2);  // The fields of the upper half share it.
    word = ShiftRightLogical(word, shift);
    offset -= shift;
  }
  const auto base = static_cast<float>(1 << (kMantissaBits - offset));
  const Lanes bits = Implant(word, field, 1 << offset, std::bit_cast<uint32_t>(base));
  return FromBits(bits) - (base - static_cast<double>(field.lowest()));
}

// The same for two fields of one kind, as a pair of f16 or bf16.
std::optional<Lanes> ToPair(const lanes::Context& context, const Field& low, const Field& high,
                            ElementType type) {
  const FloatFormat& format = GetTypeInfo(type).format;
  const int64_t base = int64_t{1} << format.mantissa_bits;
  auto form = [](const Field& f) { return std::tuple(f.width, f.is_signed, f.addend); };
  if (form(low) != form(high) || low.width > std::min<int>(format.mantissa_bits, 8) ||
      std::abs(low.lowest()) > base) {
    return std::nullopt;
  }
  // One shift brings the fields of all four bytes to their starts.
  auto word = [&](const Field& f) { return ShiftRightLogical(WordOf(context, f), f.offset % 8); };
  auto byte = [](const Field& f) { return f.offset % kWordBits / 8; };
  const Lanes first = word(low);
  const Lanes bytes = lanes::ptx::Map(
      "prmt.b32", {first, word(high), lanes::Term(byte(low) | (4 + byte(high)) << 8).Like(first)});
  auto pair = [&](int64_t number) {
    llvm::IRBuilder<>& b = context.b;
    const Lanes x(context, llvm::ConstantFP::get(b.getFloatTy(), static_cast<double>(number)));
    llvm::Type* half = type == ElementType::kF16 ? b.getHalfTy() : b.getBFloatTy();
    return Resize(Bits(x.With(b.CreateFPTrunc(x.value(), half))), kWordBits) * 0x10001;
  };
  const auto base_bits = llvm::cast<llvm::ConstantInt>(pair(base).value())->getSExtValue();
  const Lanes biased = Implant(bytes, low, 0x10001, base_bits);
  return lanes::ptx::Map(Format("fma.rn.{}x2", type), {biased, pair(1), pair(low.lowest() - base)});
}

// The field that `x` converts to a float.
std::optional<Field> Converted(llvm::Value* x) {
  llvm::Value* integer;
  const bool is_signed = pm::match(x, pm::m_SIToFP(pm::m_Value(integer)));
  if (!is_signed && !pm::match(x, pm::m_UIToFP(pm::m_Value(integer)))) return std::nullopt;
  if (!x->getType()->isFloatTy() || BitsOf(integer) > kWordBits || BitsOf(integer) == 1)
    return std::nullopt;
  const Field field = Exactly(integer, is_signed, kMaxSteps);
  const bool is_short =
      field.width <= kMaxFieldBits && std::abs(field.addend) <= (1 << kMaxFieldBits);
  return is_short ? std::optional(field) : std::nullopt;
}

using Conversion =
    absl::FunctionRef<std::optional<Lanes>(const lanes::Context&, llvm::Instruction&)>;

void ReplaceEach(llvm::Function& function, Conversion convert) {
  for (llvm::Instruction& inst : llvm::make_early_inc_range(llvm::instructions(function))) {
    llvm::IRBuilder<> b(&inst);
    const lanes::Context context{b, {}};
    if (const std::optional<Lanes> result = convert(context, inst)) {
      inst.replaceAllUsesWith(result->value());
      inst.eraseFromParent();
    }
  }
}

}  // namespace

void ConvertFieldsInPlace(llvm::Function& function) {
  ReplaceEach(function, [](const lanes::Context& context, llvm::Instruction& inst) {
    const std::optional<ElementType> type = lanes::ptx::TypeOfRoundedPair(inst);
    const std::optional<Field> high = type ? Converted(inst.getOperand(0)) : std::nullopt;
    const std::optional<Field> low = high ? Converted(inst.getOperand(1)) : std::nullopt;
    return low ? ToPair(context, *low, *high, *type) : std::nullopt;
  });
  ReplaceEach(function, [](const lanes::Context& context, llvm::Instruction& inst) {
    const std::optional<Field> field = inst.use_empty() ? std::nullopt : Converted(&inst);
    return field ? std::optional(ToFloat(context, *field)) : std::nullopt;
  });
}

}  // namespace hlocc
