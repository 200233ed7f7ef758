// Emits a matrix product or convolution as product_plan.h describes it. Each block runs
//
//   fetch the first slabs; wait for one; load the fragments of its first step
//   for each slab:
//     start to fetch a later slab, into the stage that the last one left
//     for each step:
//       before the last step, wait for the next slab
//       load the fragments of the next step
//       multiply
//   run the epilogue
//
// so there is one barrier for each slab, and there is work in registers on both sides of it.

#include <llvm/IR/IntrinsicsNVPTX.h>

#include "passes/planning/sum_blocks.h"
#include "targets/gpu/kernels/emitters.h"
#include "targets/gpu/kernels/product_epilogue.h"
#include "targets/gpu/kernels/product_staging.h"

namespace hlocc {
namespace {

// What one step on tensor cores may cost a sum, in roundings to nearest. A card can add its
// products in two groups, and round toward zero after each.
constexpr int64_t kRoundingsOfMma = 4;

// The splits, batches, bands, columns, and rows in a band.
Dims GridOf(const ProductMatrices& matrices, const GpuProductPlan& plan) {
  const int64_t rows = CeilDiv(matrices.extent(0), plan.tile(0));
  return {plan.splits, matrices.batches(), rows / plan.band,
          CeilDiv(matrices.extent(1), plan.tile(1)), plan.band};
}

ProductBlock PlaceBlock(GpuFunction& f, const ProductMatrices& matrices,
                        const GpuProductPlan& plan) {
  const Dims grid = GridOf(matrices, plan);
  const Index at = AsVariables(f.loops(), f.block(), grid);
  const IndexExpr row = AsVariable(f.loops(), at[2] * grid[4] + at[4], grid[2] * grid[4]);
  return {f, matrices, plan, at[0], at[1], {row * plan.tile(0), at[3] * plan.tile(1)}};
}

std::unique_ptr<WarpMultiplier> MakeMultiplier(const ProductBlock& block) {
  const GpuProductPlan& plan = block.plan;
  const Index warp =
      AsVariables(block.f.loops(), block.f.thread(), {plan.warps[0], plan.warps[1], kWarpSize});
  const Sides<IndexExpr> origin = {warp[0] * plan.warp_tile[0], warp[1] * plan.warp_tile[1]};
  return plan.uses_mma ? MakeMmaMultiplier(block, origin) : MakeFmaMultiplier(block, origin);
}

class SlabLoop {
 public:
  SlabLoop(const ProductBlock& block, WarpMultiplier& multiplier)
      : f_(block.f),
        plan_(block.plan),
        sum_type_(block.matrices.sum_type()),
        multiplier_(multiplier),
        layout_(multiplier.layout()),
        stagers_{OperandStager(block, 0, layout_.operand_banks[0]),
                 OperandStager(block, 1, layout_.operand_banks[1])},
        sums_(layout_.spread[0].count * layout_.spread[1].count,
              llvm::Constant::getNullValue(RegisterType(f_.ir().getContext(), sum_type_))) {
    for (const OperandStager& stager : stagers_) {
      if (stager.is_async()) async_lead_ = stager.lead();
    }
  }

  // Returns the thread's sums. The block is then done with the rings.
  Values Emit() {
    FillRings();
    if (plan_.slabs == 1) {
      MultiplySlab(0);
    } else {
      Values carried = State();
      auto in_block = [&](absl::FunctionRef<void()> inside) { SumBlock(carried, inside); };
      f_.loops().ForEach(SlabNest(), carried, in_block, [&](std::span<const Index> slab) {
        SetState(carried);
        MultiplySlab(slab[0][0]);
        carried = State();
      });
      KeepRolled(f_.ir());
      SetState(carried);
      AwaitCopies(0);  // Those past the end, which only write zeros.
    }
    f_.Barrier();
    return sums_;
  }

 private:
  LoopNest SlabNest() const {
    const LoopNest nest = LoopNest::Plain({plan_.slabs});
    if (!IsFloat(sum_type_)) return nest;
    const int64_t roundings = plan_.uses_mma ? layout_.steps * kRoundingsOfMma : plan_.slab_depth;
    return CutIntoBlocks(nest, {kTileSumLimits.terms / roundings, kTileSumLimits.above});
  }

  // There are no registers for a second set of sums, so those so far wait in local memory.
  void SumBlock(Values& carried, absl::FunctionRef<void()> inside) {
    llvm::IRBuilder<>& b = f_.ir();
    llvm::Type* type = carried[0]->getType();
    llvm::BasicBlock& entry = b.GetInsertBlock()->getParent()->getEntryBlock();
    llvm::Value* waiting = llvm::IRBuilder<>(&entry, entry.begin())
                               .CreateAlloca(llvm::ArrayType::get(type, sums_.size()));
    auto place = [&](size_t i) { return b.CreateConstGEP1_64(type, waiting, i); };
    for (size_t i = 0; i < sums_.size(); ++i) {
      b.CreateStore(carried[i], place(i), /*isVolatile=*/true);
      carried[i] = llvm::Constant::getNullValue(type);
    }
    inside();
    KeepRolled(b);
    for (size_t i = 0; i < sums_.size(); ++i) {
      carried[i] = b.CreateFAdd(b.CreateLoad(type, place(i), /*isVolatile=*/true), carried[i]);
    }
  }

  void FillRings() {
    f_.loops().For(async_lead_, [&](const IndexExpr& slab) {
      for (OperandStager& stager : stagers_) {
        if (stager.is_async()) stager.Fetch(slab);
      }
      CommitCopies();
    });
    for (OperandStager& stager : stagers_) {
      if (!stager.is_async()) stager.Fetch(0);
    }
    AwaitSlab();
    LoadFragments(StagesOf(0), 0);
  }

  // The fragments of the first step are loaded. If there is a loop, so will be the next slab's.
  void MultiplySlab(const IndexExpr& slab) {
    const Sides<IndexExpr> stages = StagesOf(slab);
    for (int64_t step = 0; step < layout_.steps; ++step) {
      const Sides<Values> current = fragments_;
      const bool is_last = step + 1 == layout_.steps;
      if (!is_last) LoadFragments(stages, step + 1);
      // After those loads, which would otherwise queue behind the copies.
      if (step == 0 && plan_.slabs > 1) FetchAhead(slab);
      if (is_last && plan_.slabs > 1) {
        AwaitSlab();
        LoadFragments(StagesOf(slab + 1), 0);
      }
      multiplier_.Multiply(step, current, sums_);
    }
  }

  void FetchAhead(const IndexExpr& slab) {
    for (OperandStager& stager : stagers_) stager.Fetch(slab + stager.lead());
    CommitCopies();
    if (std::ranges::all_of(stagers_, &OperandStager::is_async)) return;
    // To save registers, ptxas would move loads down to where they are stored. None crosses this.
    f_.ir().CreateIntrinsic(llvm::Intrinsic::nvvm_bar_warp_sync, {f_.ir().getInt32(~0U)});
  }

  Sides<IndexExpr> StagesOf(const IndexExpr& slab) {
    return {stagers_[0].StageOf(slab), stagers_[1].StageOf(slab)};
  }

  void LoadFragments(const Sides<IndexExpr>& stages, int64_t step) {
    for (int side : {0, 1}) {
      multiplier_.Load(side, stagers_[side].ring(), stages[side], step, fragments_[side]);
    }
  }

  // Makes the oldest slab that is on its way visible to the whole block.
  void AwaitSlab() {
    for (OperandStager& stager : stagers_) stager.Deposit();
    AwaitCopies(async_lead_ - 1);
    f_.Barrier();
  }

  // The copies of one slab are a group.
  void CommitCopies() {
    if (async_lead_ > 0) f_.ir().CreateIntrinsic(llvm::Intrinsic::nvvm_cp_async_commit_group, {});
  }
  void AwaitCopies(int64_t groups_left) {
    if (async_lead_ == 0) return;
    f_.ir().CreateIntrinsic(llvm::Intrinsic::nvvm_cp_async_wait_group,
                            {f_.ir().getInt32(groups_left)});
  }

  // What passes from one slab to the next.
  std::array<Values*, 3> Registers() { return {&sums_, &fragments_.front(), &fragments_.back()}; }
  Values State() {
    Values state;
    for (const Values* part : Registers()) state.insert(state.end(), part->begin(), part->end());
    return state;
  }
  void SetState(const Values& state) {
    auto next = state.begin();
    for (Values* part : Registers()) {
      for (llvm::Value*& value : *part) value = *next++;
    }
  }

  GpuFunction& f_;
  const GpuProductPlan& plan_;
  ElementType sum_type_;
  WarpMultiplier& multiplier_;
  const WarpMultiplier::Layout& layout_;
  Sides<OperandStager> stagers_;
  int64_t async_lead_ = 0;  // Zero if neither side is copied by cp.async.
  Values sums_;
  Sides<Values> fragments_;
};

}  // namespace

void EmitProductKernel(GpuJob& job) {
  const ProductMatrices matrices(job.kernel);
  const GpuProductPlan plan =
      LayOutProduct(job.kernel, matrices, job.device, job.arithmetic.fp, *job.plan().warp_tiles)
          .value();
  const std::optional<ScratchArray> partials = PartialSums(matrices, plan.splits);

  GpuFunction f(job, Format("{}x{}x{}", plan.tile(0), plan.tile(1), plan.slab_depth),
                Product(GridOf(matrices, plan)), plan.threads());
  // Or ptxas may spill a few registers, in the hope of room for one more block.
  f.ir().GetInsertBlock()->getParent()->addFnAttr("nvvm.minctasm", "1");
  const ProductBlock block = PlaceBlock(f, matrices, plan);
  const std::unique_ptr<WarpMultiplier> multiplier = MakeMultiplier(block);
  Values sums;
  f.BorrowShared([&] { sums = SlabLoop(block, *multiplier).Emit(); });
  FinishTile(block, multiplier->layout(), sums, partials);
  f.Finish();
  if (partials) FinishSplits(job, matrices, *partials);
}

}  // namespace hlocc
