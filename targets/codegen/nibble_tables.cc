// A 4-bit weight becomes a float by way of a byte: it is masked or extended, loses its zero point,
// and is widened again, each in a few instructions. But all of that is a function of four bits, so
// it is a table of 16 floats, which constant folding gives however the program spells it.
//
// AVX-512 looks a vector up in such a table with one permute, which ignores the other bits of each
// lane. Elsewhere the usual tables, which count up in steps of one, take a mask or two shifts.
#include "targets/codegen/nibble_tables.h"

#include <llvm/Analysis/ConstantFolding.h>
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/PatternMatch.h>

#include "targets/codegen/arithmetic/vectors.h"

namespace hlocc {
namespace {

namespace pm = llvm::PatternMatch;

constexpr int kEntries = 16;
constexpr int kMaxSteps = 8;  // Between the bits and their conversion.

// A value that depends only on four bits of `source`, from bit `offset` on.
struct Lookup {
  llvm::Value* source;
  int offset;
  std::array<llvm::Constant*, kEntries> table;
};

// The first of the four bits that `inst` keeps of its first operand, if it keeps no more.
std::optional<int> KeptBits(const llvm::Instruction& inst) {
  const int bits = static_cast<int>(inst.getType()->getScalarSizeInBits());
  if (pm::match(&inst, pm::m_And(pm::m_Value(), pm::m_SpecificInt(kEntries - 1))) ||
      pm::match(&inst, pm::m_Shl(pm::m_Value(), pm::m_SpecificInt(bits - 4))))
    return 0;
  if (pm::match(&inst, pm::m_Shr(pm::m_Value(), pm::m_SpecificInt(bits - 4)))) return bits - 4;
  return std::nullopt;
}

// As far back as the value goes by casts and by operations with constants.
std::optional<Lookup> Analyze(llvm::Value* value, int steps) {
  auto* inst = llvm::dyn_cast<llvm::Instruction>(value);
  if (inst == nullptr || steps == 0 || llvm::isa<llvm::BitCastInst>(inst) ||
      !inst->getOperand(0)->getType()->isIntOrIntVectorTy())
    return std::nullopt;
  llvm::Constant* other = nullptr;
  if (!inst->isCast()) {
    if (!inst->isBinaryOp() || !pm::match(inst->getOperand(1), pm::m_Constant(other)))
      return std::nullopt;
    other = other->getSplatValue();
    if (other == nullptr) return std::nullopt;
  }
  std::optional<Lookup> lookup = Analyze(inst->getOperand(0), steps - 1);
  llvm::Type* type = inst->getType()->getScalarType();
  if (!lookup) {
    const std::optional<int> offset = KeptBits(*inst);
    if (!offset || type->getIntegerBitWidth() > 32) return std::nullopt;
    lookup = {inst->getOperand(0), *offset, {}};
    for (uint64_t i = 0; i < kEntries; ++i)
      lookup->table[i] = llvm::ConstantInt::get(type, i << *offset);
  }
  const llvm::DataLayout& layout = inst->getDataLayout();
  for (llvm::Constant*& entry : lookup->table) {
    entry = other ? llvm::ConstantFoldBinaryOpOperands(inst->getOpcode(), entry, other, layout)
                  : llvm::ConstantFoldCastOperand(inst->getOpcode(), entry, type, layout);
    if (!llvm::isa_and_nonnull<llvm::ConstantInt, llvm::ConstantFP>(entry)) return std::nullopt;
  }
  return lookup;
}

// Lanes of 32 bits, whose lowest four are those of the lookup.
llvm::Value* Widen(llvm::IRBuilder<>& b, const Lookup& lookup) {
  llvm::Value* source = lookup.source;
  while (pm::match(source, pm::m_Trunc(pm::m_Value(source)))) continue;
  source = b.CreateZExtOrTrunc(source, source->getType()->getWithNewBitWidth(32));
  return lookup.offset == 0 ? source : b.CreateLShr(source, lookup.offset);
}

llvm::Value* Permute(llvm::IRBuilder<>& b, const Lookup& lookup) {
  llvm::Value* words = Widen(b, lookup);
  Values parts;
  for (int first = 0; first < LanesOf(words); first += kEntries) {
    parts.push_back(b.CreateIntrinsic(
        llvm::Intrinsic::x86_avx512_permvar_sf_512, {},
        {llvm::ConstantVector::get(lookup.table), SliceLanes(b, words, first, kEntries)}));
  }
  return llvm::concatenateVectors(b, parts);
}

// Null unless the table is the four bits as a number, signed or not, plus a constant.
llvm::Value* Count(llvm::IRBuilder<>& b, const Lookup& lookup, llvm::Type* type) {
  auto entry = [&](int i) {
    return llvm::cast<llvm::ConstantFP>(lookup.table[i])->getValue().convertToFloat();
  };
  constexpr float kMostAdded = 256;
  const bool is_signed = entry(kEntries / 2) < entry(0);
  for (int i = 0; i < kEntries; ++i) {
    const int number = is_signed && i >= kEntries / 2 ? i - kEntries : i;
    if (std::abs(entry(0)) > kMostAdded || entry(i) != entry(0) + static_cast<float>(number))
      return nullptr;
  }
  llvm::Value* x = Widen(b, lookup);
  x = is_signed ? b.CreateAShr(b.CreateShl(x, 28), 28) : b.CreateAnd(x, kEntries - 1);
  x = b.CreateAdd(x, llvm::ConstantInt::getSigned(x->getType(), static_cast<int>(entry(0))));
  return b.CreateSIToFP(x, type);
}

}  // namespace

void ConvertNibbles(llvm::Function& function, bool has_permutes) {
  for (llvm::Instruction& inst : llvm::make_early_inc_range(llvm::instructions(function))) {
    if (!llvm::isa<llvm::SIToFPInst, llvm::UIToFPInst>(inst) || !inst.getType()->isVectorTy() ||
        !inst.getType()->getScalarType()->isFloatTy())
      continue;
    const std::optional<Lookup> lookup = Analyze(&inst, kMaxSteps);
    if (!lookup) continue;
    llvm::IRBuilder<> b(&inst);
    llvm::Value* result = has_permutes && LanesOf(&inst) % kEntries == 0
                              ? Permute(b, *lookup)
                              : Count(b, *lookup, inst.getType());
    if (result == nullptr) continue;
    inst.replaceAllUsesWith(result);
    inst.eraseFromParent();
  }
}

}  // namespace hlocc
