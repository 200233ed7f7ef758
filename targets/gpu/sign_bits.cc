// `negate` and `abs` change only the sign bit, of a NaN too: top_k(-x) relies on that to put NaNs
// last. PTX's `neg` and `abs` leave the NaN unspecified, and a card does lose its sign. Plain
// integer code is no way out, since LLVM turns it back into those two. So the bit is changed in
// inline assembly, but only where the result's bits can be seen. Arithmetic and comparisons cannot
// tell one NaN from another, and take `neg` and `abs` as free modifiers of their operands.
#include <llvm/ADT/SetVector.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/PatternMatch.h>

#include "targets/gpu/device_code.h"

namespace hlocc {
namespace {

namespace pm = llvm::PatternMatch;
using Op = llvm::Instruction;

bool IsNegOrAbs(const llvm::Value* value) {
  return llvm::isa<llvm::UnaryOperator>(value) || pm::match(value, pm::m_FAbs(pm::m_Value()));
}

// Whether the bits of a float operand are seen if those of the result are.
bool PassesBits(const llvm::Value* value) {
  return IsNegOrAbs(value) || llvm::isa<llvm::SelectInst, llvm::PHINode>(value);
}

bool IsArithmetic(const Op& inst) {
  namespace id = llvm::Intrinsic;
  constexpr id::ID kArithmetic[] = {id::fma,   id::sqrt, id::minimum, id::maximum,
                                    id::floor, id::ceil, id::rint};
  if (const auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&inst)) {
    return llvm::is_contained(kArithmetic, call->getIntrinsicID());
  }
  // All inline assembly that takes a float and touches no memory is.
  if (const auto* call = llvm::dyn_cast<llvm::CallInst>(&inst))
    return call->isInlineAsm() && call->doesNotAccessMemory();
  return llvm::isa<llvm::BinaryOperator, llvm::FCmpInst>(inst);
}

// The floats whose bits are stored, or reach anything but arithmetic.
llvm::SetVector<Op*> SeenFloats(llvm::Function& function) {
  llvm::SetVector<Op*> seen;
  auto see_operands = [&](Op& user) {
    for (llvm::Value* operand : user.operands()) {
      auto* inst = llvm::dyn_cast<Op>(operand);
      if (inst != nullptr && inst->getType()->isFloatingPointTy()) seen.insert(inst);
    }
  };
  for (Op& inst : llvm::instructions(function)) {
    if (!IsArithmetic(inst) && !PassesBits(&inst)) see_operands(inst);
  }
  // NOLINTNEXTLINE(modernize-loop-convert): the list grows.
  for (size_t i = 0; i < seen.size(); ++i) {
    if (PassesBits(seen[i])) see_operands(*seen[i]);
  }
  return seen;
}

// Replaces `inst` by `x OPERATION mask`, on the bits of `x`.
void ReplaceWithAssembly(Op* inst, std::string_view operation, llvm::Value* x, uint64_t mask) {
  llvm::IRBuilder<> b(inst);
  const unsigned bits = inst->getType()->getScalarSizeInBits();
  llvm::Type* integer = b.getIntNTy(bits);
  auto* assembly = llvm::InlineAsm::get(llvm::FunctionType::get(integer, {integer}, false),
                                        Format("{}.b{} $0, $1, {:#x};", operation, bits, mask),
                                        bits == 32 ? "=r,r" : "=l,l", /*hasSideEffects=*/false);
  llvm::CallInst* call = b.CreateCall(assembly, {b.CreateBitCast(x, integer)});
  call->setDoesNotAccessMemory();
  inst->replaceAllUsesWith(b.CreateBitCast(call, inst->getType()));
  inst->eraseFromParent();
}

}  // namespace

void KeepSignsOfNans(llvm::Function& function) {
  for (Op* inst : SeenFloats(function)) {
    const unsigned bits = inst->getType()->getScalarSizeInBits();
    if (bits != 32 && bits != 64) continue;
    const uint64_t sign = uint64_t{1} << (bits - 1);
    const llvm::APInt* mask;
    llvm::Value* x;
    if (llvm::isa<llvm::UnaryOperator>(inst)) {
      ReplaceWithAssembly(inst, "xor", inst->getOperand(0), sign);
    } else if (IsNegOrAbs(inst)) {
      ReplaceWithAssembly(inst, "and", inst->getOperand(0), sign - 1);
    } else if (pm::match(inst,
                         pm::m_BitCast(pm::m_c_BitwiseLogic(pm::m_Value(x), pm::m_APInt(mask)))) &&
               (*mask == sign || *mask == sign - 1)) {
      const char* operation = llvm::cast<Op>(inst->getOperand(0))->getOpcodeName();
      ReplaceWithAssembly(inst, operation, x, mask->getZExtValue());
    }
  }
}

}  // namespace hlocc
