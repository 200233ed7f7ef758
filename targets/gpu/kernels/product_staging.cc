#include "targets/gpu/kernels/product_staging.h"

#include <llvm/IR/IntrinsicsNVPTX.h>

namespace hlocc {
namespace {

// The type in which a run travels, so that narrow elements are not taken apart.
llvm::Type* WordsOf(llvm::IRBuilder<>& b, int bytes) {
  return bytes <= 4 ? b.getIntNTy(8 * bytes)
                    : StorageType(b.getContext(), ElementType::kU32, bytes / 4);
}

}  // namespace

SharedTile NewRing(GpuFunction& f, const GpuProductPlan& plan, int side, BankPattern pattern,
                   int64_t widest) {
  const GpuProductPlan::Operand& operand = plan.operands[side];
  const int64_t width = operand.along_depth ? plan.slab_depth : std::min(plan.tile(side), widest);
  return {f,     operand.type, operand.stages, plan.tile(side) * plan.slab_depth / width,
          width, pattern};
}

OperandStager::OperandStager(const ProductBlock& block, int side, SharedTile& ring,
                             const IndexExpr& mover)
    : block_(block), f_(block.f), side_(side), operand_(block.plan.operands[side]), ring_(ring) {
  const int64_t in_line = std::min(ring_.width() / operand_.lanes, block.plan.movers);
  const Dims sizes = {block.plan.movers / in_line, in_line};
  thread_ = Linearize(AsVariables(f_.loops(), mover, sizes), sizes);
}

void OperandStager::Fetch(const IndexExpr& slab, const IndexExpr& stage) {
  const GpuProductPlan& plan = block_.plan;
  IndexContext& indices = f_.indices();
  std::vector<Guard> exists;
  const IndexExpr start = Confine(indices, slab, 1, plan.slabs, exists) * plan.slab_depth;
  for (int64_t i = 0; i < plan.Runs(side_); ++i) {
    const IndexExpr first = (thread_ + i * plan.movers) * operand_.lanes;
    const SharedTile::Place place = {indices.FloorDiv(first, ring_.width()),
                                     indices.Mod(first, ring_.width()), stage};
    auto [across, depth] = InSlab(place);
    depth = depth + start;
    Read read = block_.ReadRun(side_, across, depth, operand_.lanes,
                               operand_.is_input ? 1 : operand_.lanes);
    if (operand_.is_async) {
      read.guards.insert(read.guards.end(), exists.begin(), exists.end());
      Copy(read, operand_.along_depth ? block_.FirstDepth() + depth : block_.origin[side_] + across,
           place);
    } else {
      held_.push_back({place, Load(read), f_.loops().Holds(read.guards).value});
    }
  }
}

Sides<IndexExpr> OperandStager::InSlab(const SharedTile::Place& place) {
  if (operand_.along_depth) return {place.line, place.position};
  const Index in = f_.indices().Delinearize(
      place.line, {ring_.lines() / block_.plan.slab_depth, block_.plan.slab_depth});
  return {in[0] * ring_.width() + place.position, in[1]};
}

// One element of each line of the slab, or of each cache line that bytes would fill.
void OperandStager::Prefetch(const IndexExpr& slab) {
  const GpuProductPlan& plan = block_.plan;
  IndexContext& indices = f_.indices();
  const IndexExpr start = indices.Clamp(slab, {0, plan.slabs - 1}) * plan.slab_depth;
  const Dims sizes = {ring_.lines(), CeilDiv(ring_.width(), kCacheLineBytes)};
  for (int64_t first = 0; first < Product(sizes); first += plan.movers) {
    const Index at = indices.Delinearize(indices.Mod(thread_ + first, Product(sizes)), sizes);
    const auto [across, depth] = InSlab({at[0], at[1] * kCacheLineBytes});
    const Read read = block_.ReadRun(side_, across, start + depth, 1, 1);
    f_.emitter().Walk({read.operand, read.index},
                      [&](const Element& part) { return PrefetchIfInput(part); });
  }
}

// Returns whether what the element is computed from may be worth fetching.
bool OperandStager::PrefetchIfInput(const Element& element) {
  // Weights have at least two bits each, and their scales fewer.
  const Instruction& inst = *element.inst;
  if (4 * inst.shape().byte_size() < block_.matrices.Source(side_).shape().element_count() ||
      !prefetched_.insert(element).second)
    return false;
  if (f_.job().kernel.InputNumber(&inst) >= 0) {
    llvm::Value* address = InputPointer({&inst, element.index});
    llvm::cast<llvm::CallInst>(
        f_.Ptx(f_.ir().getVoidTy(), "prefetch.global.L2 [$0];", "l", {address}))
        ->addParamAttr(0, llvm::Attribute::ReadOnly);
  }
  return true;
}

void OperandStager::Deposit() {
  for (const Held& run : std::exchange(held_, {})) {
    llvm::Value* value = ToStaged(run.value);
    llvm::Value* zero = llvm::Constant::getNullValue(value->getType());
    ring_.Store(run.place, f_.ir().CreateSelect(run.is_inside, value, zero));
  }
}

llvm::Value* OperandStager::InputPointer(const Read& read) {
  const ArrayRef& input = f_.emitter().input(read.operand);
  const IndexExpr offset = input.Offset(read.index);
  // A copy whose guards fail reads nothing, so its address can be a plain sum, which is mostly
  // known outside the loop.
  return f_.loops()
      .Address(input.base, StorageType(f_.ir().getContext(), input.type),
               operand_.is_async ? offset.WithoutClamps() : offset)
      .value;
}

void OperandStager::Copy(const Read& read, const IndexExpr& first, const SharedTile::Place& place) {
  llvm::IRBuilder<>& b = f_.ir();
  const int bytes = operand_.lanes * ByteWidth(operand_.type);
  // Only the widest form can pass the first-level cache by.
  const llvm::Intrinsic::ID id = bytes == 16  ? llvm::Intrinsic::nvvm_cp_async_cg_shared_global_16_s
                                 : bytes == 8 ? llvm::Intrinsic::nvvm_cp_async_ca_shared_global_8_s
                                              : llvm::Intrinsic::nvvm_cp_async_ca_shared_global_4_s;
  llvm::Value* size = b.getInt32(bytes);
  // The last run of a line may be short. The copy fills it up with zeros.
  const int64_t length =
      operand_.along_depth ? block_.matrices.depth() : block_.matrices.extent(side_);
  if (const int64_t rest = length % operand_.lanes; rest != 0) {
    size = b.CreateSelect(f_.loops().Holds({{Guard{first, {0, length - operand_.lanes}}}}).value,
                          size, b.getInt32(rest * ByteWidth(operand_.type)));
  }
  size = b.CreateSelect(f_.loops().Holds(read.guards).value, size, b.getInt32(0));
  b.CreateIntrinsic(id, {ring_.Pointer(place), InputPointer(read), size});
}

llvm::Value* OperandStager::Load(const Read& read) {
  llvm::IRBuilder<>& b = f_.ir();
  if (!operand_.is_input) {
    return Splat(b, f_.emitter().Emit({read.operand, read.index}).value, operand_.lanes);
  }
  const int bytes = operand_.lanes * ByteWidth(read.operand->type());
  return b.CreateAlignedLoad(WordsOf(b, bytes), InputPointer(read), llvm::Align(bytes));
}

llvm::Value* OperandStager::ToStaged(llvm::Value* loaded) {
  if (operand_.is_plain) return loaded;
  llvm::IRBuilder<>& b = f_.ir();
  ElementwiseEmitter& arithmetic = f_.emitter().arithmetic();
  const ElementType from = block_.matrices.Source(side_).type();
  const ElementType to = operand_.type;
  if (operand_.is_input) {
    loaded = arithmetic.FromStorage(
        b.CreateBitCast(loaded, StorageType(b.getContext(), from, operand_.lanes)), from);
  }
  // A narrow float is only chosen if it holds every value, so there is nothing to round.
  llvm::Value* value = arithmetic.Convert(loaded, from, IsNarrowFloat(to) ? ElementType::kF32 : to);
  return b.CreateBitCast(arithmetic.ToStorage(value, to),
                         WordsOf(b, operand_.lanes * ByteWidth(to)));
}

}  // namespace hlocc
