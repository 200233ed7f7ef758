// Emits a matrix product or convolution as product_tiles.h describes it. Each block runs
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
#include "targets/gpu/kernels/group_emitter.h"
#include "targets/gpu/kernels/product_epilogue.h"
#include "targets/gpu/kernels/product_staging.h"
#include "targets/gpu/planning/product_plan.h"

namespace hlocc {
namespace {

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
        product_(block.matrices.product()),
        sum_type_(block.matrices.sum_type()),
        multiplier_(multiplier),
        layout_(multiplier.layout()),
        rings_{NewRing(f_, plan_, 0, layout_.operand_banks[0]),
               NewRing(f_, plan_, 1, layout_.operand_banks[1])},
        stagers_{OperandStager(block, 0, rings_[0], f_.thread()),
                 OperandStager(block, 1, rings_[1], f_.thread())},
        sums_(layout_.spread[0].count * layout_.spread[1].count,
              llvm::Constant::getNullValue(RegisterType(f_.ir().getContext(), sum_type_))) {
    for (int side : {0, 1}) {
      if (stagers_[side].is_async()) async_lead_ = Lead(side);
    }
  }

  // Returns the thread's sums. The block is then done with the rings.
  Values Emit() {
    FillRings();
    if (plan_.slabs == 1) {
      MultiplySlab(0);
    } else {
      Values carried = State();
      auto in_block = [&](absl::FunctionRef<void()> inside) {
        SumInBlock(f_.ir(), carried, sums_.size(), /*in_registers=*/false, [&] {
          inside();
          KeepRolled(f_.ir());
        });
      };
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
    return CutIntoBlocks(nest, {plan_.SlabsInBlock(product_), kTileSumLimits.above});
  }

  // How many slabs are fetched before the first is multiplied.
  int64_t Lead(int side) const { return std::max<int64_t>(plan_.operands[side].stages - 1, 1); }
  IndexExpr StageOf(int side, const IndexExpr& slab) {
    const int64_t stages = plan_.operands[side].stages;
    return AsVariable(f_.loops(), f_.indices().Mod(slab, stages), stages);
  }
  void Fetch(int side, const IndexExpr& slab) { stagers_[side].Fetch(slab, StageOf(side, slab)); }

  void FillRings() {
    f_.loops().For(async_lead_, [&](const IndexExpr& slab) {
      for (int side : {0, 1}) {
        if (stagers_[side].is_async()) Fetch(side, slab);
      }
      CommitCopies();
    });
    for (int side : {0, 1}) {
      if (!stagers_[side].is_async()) Fetch(side, 0);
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
    for (int side : {0, 1}) Fetch(side, slab + Lead(side));
    CommitCopies();
    if (std::ranges::all_of(stagers_, &OperandStager::is_async)) return;
    // To save registers, ptxas would move loads down to where they are stored. None crosses this.
    EmitWarpBarrier(f_.ir());
  }

  Sides<IndexExpr> StagesOf(const IndexExpr& slab) { return {StageOf(0, slab), StageOf(1, slab)}; }

  void LoadFragments(const Sides<IndexExpr>& stages, int64_t step) {
    for (int side : {0, 1}) {
      multiplier_.Load(side, rings_[side], stages[side], step, fragments_[side]);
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
  const Instruction& product_;
  ElementType sum_type_;
  WarpMultiplier& multiplier_;
  const WarpMultiplier::Layout& layout_;
  Sides<SharedTile> rings_;
  Sides<OperandStager> stagers_;
  int64_t async_lead_ = 0;  // Zero if neither side is copied by cp.async.
  Values sums_;
  Sides<Values> fragments_;
};

}  // namespace

void EmitProductKernel(GpuJob& job) {
  if (job.plan().warp_groups) return EmitGroupProduct(job);
  const ProductMatrices matrices(job.kernel);
  const GpuProductPlan plan =
      LayOutProduct(job.kernel, matrices, job.device, job.arithmetic.fp, *job.plan().warp_tiles)
          .value();
  const std::optional<ScratchArray> partials = PartialSums(matrices, plan.splits);

  GpuFunction f(job, Format("{}x{}x{}", plan.tile(0), plan.tile(1), plan.slab_depth),
                plan.Tiles(matrices) * plan.splits, plan.threads());
  // Or ptxas may spill a few registers, in the hope of room for one more block.
  f.ir().GetInsertBlock()->getParent()->addFnAttr("nvvm.minctasm", "1");
  const ProductBlock block = PlaceBlock(f, matrices, plan, f.block());
  const std::unique_ptr<WarpMultiplier> multiplier = MakeMultiplier(block);
  Values sums;
  f.BorrowShared([&] { sums = SlabLoop(block, *multiplier).Emit(); });
  const WarpMultiplier::Layout& layout = multiplier->layout();
  SharedTile tile(f, matrices.sum_type(), 1, plan.tile(0), plan.tile(1), layout.sum_banks);
  const StagedSums staged{block, tile, /*stage=*/0, /*origin=*/{}, layout.spread};
  staged.Store(sums);
  staged.RepairPadding(NeedsRepair(block, sums));
  f.Barrier();
  staged.Write(f.InBlock(), partials);
  f.Finish();
  if (partials) FinishSplits(job, matrices, *partials);
}

}  // namespace hlocc
