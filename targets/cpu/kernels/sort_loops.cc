#include "targets/cpu/kernels/sort_loops.h"

#include <llvm/IR/Module.h>

#include "targets/cpu/kernels/routine_call.h"
#include "targets/cpu/routines/layout.h"

namespace hlocc {
namespace {

using lanes::Lanes;

Lanes Splat(Lanes x, int lanes) { return x.With(x.b().CreateVectorSplat(lanes, x.value())); }

// The lanes before number `count`, which is small.
llvm::Value* FirstLanes(Lanes count, int lanes, int bits) {
  const Lanes limit = Splat(Resize(count, bits), lanes);
  return (limit.With(limit.b().CreateStepVector(limit.type())) < limit).value();
}

Lanes MaskBits(Lanes mask) {
  return Resize(mask.With(mask.b().CreateBitCast(mask.value(), mask.b().getIntNTy(mask.count()))),
                64);
}

Lanes SignedOrder(Lanes key) { return key ^ uint64_t{1} << (key.bits() - 1); }

// The lanes of the mask, in their order, and then anything. AVX-512 has an instruction for that.
// With fewer lanes, a table has the shuffle of 32-bit words for each mask.
Lanes Compress(Lanes x, Lanes mask) {
  llvm::IRBuilder<>& b = x.b();
  const int words = x.count() * x.bits() / 32;
  if (words * 4 == routines::kWidestVectorBytes) {
    return x.With(b.CreateIntrinsic(llvm::Intrinsic::experimental_vector_compress, {x.type()},
                                    {x.value(), mask.value(), x.value()}));
  }
  const int size = words / x.count();
  llvm::Value* table =
      ConstantTable(x.context().module(), Format("compress.{}.{}", words, size), [&] {
        std::string bytes;
        for (int chosen = 0; chosen < 1 << x.count(); ++chosen) {
          for (int word = 0; word < words; ++word) {
            if ((chosen >> word / size & 1) != 0) bytes.push_back(static_cast<char>(word));
          }
          bytes.resize(size_t{1} * words * (chosen + 1));
        }
        return bytes;
      });
  auto* type = llvm::FixedVectorType::get(b.getInt32Ty(), words);
  llvm::Value* order = b.CreateZExt(
      b.CreateAlignedLoad(type->getWithNewBitWidth(8), ElementAddress(table, MaskBits(mask), words),
                          llvm::Align(1)),
      type);
  llvm::Value* from = b.CreateBitCast(x.value(), type);
  llvm::Value* to = llvm::PoisonValue::get(type);
  for (int i = 0; i < words; ++i)
    to = b.CreateInsertElement(to, b.CreateExtractElement(from, b.CreateExtractElement(order, i)),
                               i);
  return x.With(b.CreateBitCast(to, x.type()));
}

std::string NameOf(std::string_view loop, const SortPlan& plan) {
  return Format("{}.{}.v{}", loop, plan.moves_values ? "values" : "records", plan.vector_bytes);
}

// The loops for records serve every sort of a program.
llvm::Function* FindShared(const lanes::Context& context, const std::string& name,
                           const SortPlan& plan) {
  return plan.moves_values ? nullptr : context.module().getFunction(name);
}

}  // namespace

llvm::Function* SortLoops::DefineKeys() const {
  llvm::IRBuilder<>& b = context.b;
  const std::string name = NameOf("keys", plan);
  if (llvm::Function* shared = FindShared(context, name, plan)) return shared;
  const llvm::IRBuilderBase::InsertPointGuard guard(b);
  llvm::Function* function = StartCallback(
      b, name, b.getVoidTy(), {b.getPtrTy(), b.getInt64Ty(), b.getPtrTy(), b.getPtrTy()});
  const auto lanes = static_cast<int>(plan.vector_bytes / plan.key_bytes);
  const auto bits = static_cast<int>(8 * plan.item_bytes);
  const auto key_bits = static_cast<int>(8 * plan.key_bytes);
  auto* type = llvm::FixedVectorType::get(b.getIntNTy(bits), lanes);
  const Lanes count(context, function->getArg(1));
  EmitLoop(count.With(b.getInt64(0)), count, lanes, [&](Lanes i) {
    llvm::Value* from = ElementAddress(function->getArg(0), i, plan.item_bytes);
    // Records lie in the scratch, which is padded.
    const Lanes items = plan.moves_values
                            ? i.With(b.CreateMaskedLoad(type, from, llvm::Align(1),
                                                        FirstLanes(count - i, lanes, bits),
                                                        llvm::Constant::getNullValue(type)))
                            : i.With(b.CreateAlignedLoad(type, from, llvm::Align(1)));
    const Lanes keys = Resize(ShiftRightLogical(key_of(items), bits - key_bits), key_bits);
    b.CreateAlignedStore(items.value(), ElementAddress(function->getArg(2), i, plan.item_bytes),
                         llvm::Align(1));
    b.CreateAlignedStore(SignedOrder(keys).value(),
                         ElementAddress(function->getArg(3), i, plan.key_bytes), llvm::Align(1));
  });
  b.CreateRetVoid();
  return function;
}

llvm::Function* SortLoops::DefineSplit() const {
  llvm::IRBuilder<>& b = context.b;
  const std::string name = NameOf("split", plan);
  if (llvm::Function* shared = FindShared(context, name, plan)) return shared;
  const llvm::IRBuilderBase::InsertPointGuard guard(b);
  llvm::Function* function =
      StartCallback(b, name, b.getInt64Ty(),
                    {b.getPtrTy(), b.getInt64Ty(), b.getInt64Ty(), b.getPtrTy(), b.getPtrTy()});
  const auto lanes = static_cast<int>(plan.vector_bytes / plan.item_bytes);
  const auto bits = static_cast<int>(8 * plan.item_bytes);
  const int64_t unused_bits = 8 * (plan.item_bytes - plan.key_bytes);
  auto* type = llvm::FixedVectorType::get(b.getIntNTy(bits), lanes);
  const Lanes count(context, function->getArg(1));
  const Lanes pivot = Splat(Resize(count.With(function->getArg(2)), bits) << unused_bits |
                                (uint64_t{1} << unused_bits) - 1,
                            lanes);
  llvm::Value* total = b.CreateAlloca(b.getInt64Ty());
  b.CreateStore(b.getInt64(0), total);

  // The last vector has only the lanes of `present`. The others count as below the pivot.
  auto split = [&](Lanes i, llvm::Value* present) {
    llvm::Value* from = ElementAddress(function->getArg(0), i, plan.item_bytes);
    const llvm::Align any(1);
    const Lanes items = present ? i.With(b.CreateMaskedLoad(type, from, any, present,
                                                            llvm::Constant::getNullValue(type)))
                                : i.With(b.CreateAlignedLoad(type, from, any));
    Lanes is_above = SignedOrder(key_of(items)) > pivot;
    if (present) is_above = is_above & i.With(present);
    const Lanes above = i.With(b.CreateLoad(b.getInt64Ty(), total));
    llvm::Value* upper = Compress(items, is_above).value();
    llvm::Value* to = ElementAddress(function->getArg(3), above, plan.item_bytes);
    if (present) {
      b.CreateMaskedStore(upper, to, any, present);
    } else {
      b.CreateAlignedStore(upper, to, any);
    }
    b.CreateAlignedStore(Compress(items, ~is_above).value(),
                         ElementAddress(function->getArg(4), i - above, plan.item_bytes), any);
    const Lanes sum = above + lanes::Intrinsic(llvm::Intrinsic::ctpop, {MaskBits(is_above)});
    b.CreateStore(sum.value(), total);
    return sum;
  };
  const Lanes whole = count & -lanes;
  EmitLoop(count.With(b.getInt64(0)), whole, lanes, [&](Lanes i) { split(i, nullptr); });
  b.CreateRet(split(whole, FirstLanes(count - whole, lanes, bits)).value());
  return function;
}

}  // namespace hlocc
