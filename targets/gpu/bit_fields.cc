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

Lanes ToFloat(const lanes::Context& context, const Field& field) {
  Lanes word = WordOf(context, field);
  int offset = field.offset % kWordBits;
  if (offset + field.width > kMantissaBits) {
    const int shift = std::min(offset, kWordBits / 2);  // The fields of the upper half share it.
    word = ShiftRightLogical(word, shift);
    offset -= shift;
  }
  // With its sign bit flipped, a signed field counts up from its lowest value too.
  const auto base = static_cast<float>(1 << (kMantissaBits - offset));
  const int64_t flipped =
      std::bit_cast<uint32_t>(base) | (field.is_signed ? field.half() << offset : 0);
  constexpr int kAndThenXor = (0xf0 & 0xcc) ^ 0xaa;
  auto constant = [&](int64_t value) { return lanes::Term(value).Like(word); };
  const Lanes bits =
      lanes::ptx::Map(Format("lop3.b32 $0, $1, $2, $3, {};", kAndThenXor),
                      {word, constant((2 * field.half() - 1) << offset), constant(flipped)});
  return FromBits(bits) - (base - static_cast<double>(field.lowest()));
}

}  // namespace

void ConvertFieldsInPlace(llvm::Function& function) {
  for (llvm::Instruction& inst : llvm::make_early_inc_range(llvm::instructions(function))) {
    if (!llvm::isa<llvm::SIToFPInst, llvm::UIToFPInst>(inst) || !inst.getType()->isFloatTy())
      continue;
    llvm::Value* x = inst.getOperand(0);
    if (BitsOf(x) > kWordBits || BitsOf(x) == 1) continue;
    const Field field = Exactly(x, llvm::isa<llvm::SIToFPInst>(inst), kMaxSteps);
    if (field.width > kMaxFieldBits || std::abs(field.addend) > (1 << kMaxFieldBits)) continue;
    llvm::IRBuilder<> b(&inst);
    inst.replaceAllUsesWith(ToFloat({b, {}}, field).value());
    inst.eraseFromParent();
  }
}

}  // namespace hlocc
