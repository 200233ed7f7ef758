// After one barrier at its start, the groups of a block meet only at the stages of the ring:
//
//   the group that fetches            each group that multiplies
//   for each tile, for each slab:     for each tile:
//     wait until the stage is empty     for each slab:
//     start its copies, which             wait until the stage is full, and start to multiply it
//       mark it as full                   wait for the slab before, and mark its stage as empty
//                                       each warp runs the epilogue of its own rows
#include "targets/gpu/kernels/group_emitter.h"

#include <llvm/IR/IntrinsicsNVPTX.h>

#include "passes/planning/sum_blocks.h"
#include "targets/gpu/kernels/group_barriers.h"
#include "targets/gpu/kernels/group_bulk_copy.h"
#include "targets/gpu/kernels/group_mma.h"
#include "targets/gpu/kernels/product_epilogue.h"
#include "targets/gpu/kernels/product_staging.h"
#include "targets/gpu/planning/tuning.h"

namespace hlocc {
namespace {

constexpr int64_t kQuarters = 4;  // The threads that share a row of sums.

class GroupEmitter {
 public:
  GroupEmitter(GpuFunction& f, const ProductMatrices& matrices, const GroupProductPlan& plan)
      : f_(f),
        b_(f.ir()),
        loops_(f.loops()),
        matrices_(matrices),
        plan_(plan),
        rings_{Ring(0), Ring(1)},
        staged_(NewStaging()),
        full_(f, plan.stages()),
        empty_(f, plan.stages()),
        lane_(AsVariable(loops_, f.indices().Mod(f.thread(), kWarpSize), kWarpSize)) {
    for (int side : {0, 1}) {
      if (plan.is_bulk[side]) {
        copiers_[side].emplace(f, matrices, plan, side, rings_[side]);
        bulk_bytes_ += plan.tile(side) * kSwizzleBytes;
      } else {
        (plan.operands[side].is_async ? has_copies_ : has_stores_) = true;
      }
    }
  }

  void Emit() {
    // From a shuffle, ptxas knows that it is the same in the whole warp, as are descriptors then.
    const int64_t warps = f_.threads() / kWarpSize;
    llvm::Value* number = loops_.Evaluate(f_.indices().FloorDiv(f_.thread(), kWarpSize)).value;
    number = f_.ShuffleFrom(b_.CreateTrunc(number, b_.getInt32Ty()), b_.getInt32(0));
    const IndexExpr warp = AsIndex(number, warps);

    loops_.If(IsFirst(f_.thread()), [&] {
      full_.Initialize((bulk_bytes_ > 0 ? 1 : 0) + (has_copies_ ? kGroupThreads : 0) +
                       (has_stores_ ? kGroupThreads : 0));
      empty_.Initialize(warps - kGroupWarps);
      FenceForAsyncReads(f_);
    });
    for (int side : {0, 1}) {
      if (!copiers_[side]) continue;
      f_.IfIn(warp, {side, side}, [&](const IndexExpr&) { copiers_[side]->MakeMap(lane_); });
    }
    f_.Barrier();
    // ptxas gives each side of this branch its own number of registers.
    loops_.Usually(
        loops_.Holds({{Guard{warp, {kGroupWarps, warps - 1}}}}).value,
        [&] {
          SetRegisters("inc", plan_.multiplier_registers);
          Multiply(AsIndex(b_.CreateSub(number, b_.getInt32(kGroupWarps)), warps - kGroupWarps));
          return nullptr;
        },
        [&] {
          SetRegisters("dec", plan_.mover_registers);
          const int64_t movers = has_copies_ || has_stores_ ? kGroupThreads : 1;
          f_.IfIn(f_.thread(), {0, movers - 1}, [&](const IndexExpr& mover) { Fetch(mover); });
          return nullptr;
        });
  }

 private:
  SharedTile Ring(int side) {
    return NewRing(f_, plan_, side, {.lines = kSwizzleLines}, plan_.slab_depth);
  }

  // A warp's sums for one instruction's rows, and some of its columns.
  SharedTile NewStaging() {
    const int64_t warps = plan_.threads() / kWarpSize;
    if (plan_.stepped_side == 1)
      return {f_, plan_.staged_type, warps, plan_.staged_lines, kWarpRows, {}};
    return {
        f_,        plan_.staged_type,  warps,
        kWarpRows, plan_.staged_lines, {.lines = kGpuVectorBytes / ByteWidth(plan_.staged_type)}};
  }

  IndexExpr AsIndex(llvm::Value* value, int64_t count) {
    return loops_.Bind(loops_.Here(b_.CreateZExt(value, b_.getInt64Ty())), {0, count - 1});
  }
  llvm::Value* IsFirst(const IndexExpr& e) { return loops_.Holds({{Guard{e, {0, 0}}}}).value; }

  void SetRegisters(std::string_view change, int64_t count) {
    if (count == 0) return;
    f_.Ptx(b_.getVoidTy(), Format("setmaxnreg.{}.sync.aligned.u32 {};", change, count), "", {});
  }

  void ForEachTile(Values& carried, absl::FunctionRef<void(const ProductBlock&)> body) {
    const int64_t items = plan_.Tiles(matrices_) * plan_.splits;
    if (!plan_.is_persistent) return body(PlaceBlock(f_, matrices_, plan_, f_.block()));
    // A GPU with fewer multiprocessors than the plan counts on is given fewer blocks.
    llvm::Value* blocks = b_.CreateIntrinsic(llvm::Intrinsic::nvvm_read_ptx_sreg_nctaid_x, {});
    llvm::Value* first = b_.CreateTrunc(loops_.Evaluate(f_.block()).value, b_.getInt32Ty());
    llvm::Value* last = b_.CreateUDiv(b_.CreateSub(b_.getInt32(items - 1), first), blocks);
    loops_.For(0, AsIndex(last, items) + 1, {0, items - 1}, carried, [&](const IndexExpr& round) {
      llvm::Value* number = b_.CreateTrunc(loops_.Evaluate(round).value, b_.getInt32Ty());
      llvm::Value* item = b_.CreateAdd(b_.CreateMul(number, blocks), first);
      body(PlaceBlock(f_, matrices_, plan_, AsIndex(item, items)));
    });
  }

  void Fetch(const IndexExpr& mover) {
    for (std::optional<BulkCopier>& copier : copiers_) {
      if (copier) copier->AcquireMap();
    }
    Values carried = {b_.getInt32(0), b_.getInt32(1)};  // Every stage starts as empty.
    ForEachTile(carried, [&](const ProductBlock& block) {
      std::vector<OperandStager> stagers;
      for (int side : {0, 1}) {
        if (!plan_.is_bulk[side]) stagers.emplace_back(block, side, rings_[side], mover);
      }
      loops_.For(0, plan_.slabs, {0, plan_.slabs - 1}, carried, [&](const IndexExpr& slab) {
        const RingPlace place{carried[0], carried[1]};
        FetchSlab(block, stagers, mover, slab, place);
        const RingPlace next = place.Next(b_, plan_.stages());
        carried = {next.stage, next.phase};
      });
      KeepRolled(b_);
    });
    // A thread must not end before its copies.
    if (has_copies_) b_.CreateIntrinsic(llvm::Intrinsic::nvvm_cp_async_wait_all, {});
  }

  void FetchSlab(const ProductBlock& block, std::span<OperandStager> stagers,
                 const IndexExpr& mover, const IndexExpr& slab, const RingPlace& place) {
    const IndexExpr stage = AsIndex(place.stage, plan_.stages());
    for (OperandStager& stager : stagers) {
      if (stager.is_async()) continue;
      stager.Fetch(slab, stage);
      if (plan_.slabs > gpu_tuning::kPrefetchedSlabs)
        stager.Prefetch(slab + gpu_tuning::kPrefetchedSlabs);
    }
    empty_.Wait(place);
    if (bulk_bytes_ > 0) {
      loops_.If(IsFirst(mover), [&] {
        full_.ArriveExpecting(place.stage, bulk_bytes_);
        for (std::optional<BulkCopier>& copier : copiers_) {
          if (copier) copier->Fetch(block, slab, stage, full_.Address(place.stage));
        }
      });
    }
    for (OperandStager& stager : stagers) {
      if (stager.is_async()) stager.Fetch(slab, stage);
    }
    // As in CUTLASS, no fence stands between these copies and wgmma: one would wait for the stores
    // of the last epilogue.
    if (has_copies_) full_.ArriveAfterCopies(place.stage);
    if (!has_stores_) return;
    for (OperandStager& stager : stagers) stager.Deposit();
    FenceForAsyncReads(f_);
    full_.ArriveIf(b_.getTrue(), place.stage);
  }

  // `warp` counts those that multiply.
  void Multiply(const IndexExpr& warp) {
    const Index at = AsVariables(loops_, warp,
                                 {plan_.warps[0] / plan_.WarpsOfGroup(0),
                                  plan_.warps[1] / plan_.WarpsOfGroup(1), kGroupWarps});
    Sides<IndexExpr> origin;
    for (int side : {0, 1})
      origin[side] = at[side] * (plan_.WarpsOfGroup(side) * plan_.warp_tile[side]);
    GroupMultiplier multiplier(f_, plan_, rings_, origin);
    origin[plan_.stepped_side] = origin[plan_.stepped_side] + at[2] * kWarpRows;
    Values carried = {b_.getInt32(0), b_.getInt32(0)};
    ForEachTile(carried, [&](const ProductBlock& block) {
      RingPlace place{carried[0], carried[1]};
      const Values sums = SumTile(multiplier, place);
      carried = {place.stage, place.phase};
      FinishRows(block, multiplier, warp, origin, sums);
    });
  }

  Values SumTile(GroupMultiplier& multiplier, RingPlace& place) {
    // After the sums: the place in the ring, and the stage that is still being read, or -1.
    const size_t count = plan_.sums();
    Values carried(
        count, llvm::Constant::getNullValue(RegisterType(b_.getContext(), matrices_.sum_type())));
    carried.insert(carried.end(), {place.stage, place.phase, b_.getInt32(-1)});
    auto sums = [&] { return std::span(carried).first(count); };
    auto release = [&](llvm::Value* next) {
      llvm::Value* stage = std::exchange(carried[count + 2], next);
      empty_.ArriveIf(b_.CreateAnd(IsFirst(lane_), b_.CreateICmpSGE(stage, b_.getInt32(0))), stage);
    };
    auto drain = [&] {
      multiplier.AwaitAll(sums());
      release(b_.getInt32(-1));
    };
    auto in_block = [&](absl::FunctionRef<void()> inside) {
      SumInBlock(b_, carried, count, plan_.has_room_for_copy, [&] {
        inside();
        KeepRolled(b_);
        drain();
      });
    };
    LoopNest nest = LoopNest::Plain({plan_.slabs});
    if (IsFloat(matrices_.sum_type()))
      nest = CutIntoBlocks(nest, {plan_.SlabsInBlock(matrices_.product()), kTileSumLimits.above});
    loops_.ForEach(nest, carried, in_block, [&](std::span<const Index>) {
      const RingPlace here{carried[count], carried[count + 1]};
      full_.Wait(here);
      multiplier.Multiply(here.stage, sums());
      release(here.stage);
      const RingPlace next = here.Next(b_, plan_.stages());
      carried[count] = next.stage;
      carried[count + 1] = next.phase;
    });
    if (plan_.slabs > 1) KeepRolled(b_);
    if (nest.loops.empty() || nest.loops[0].blocks.empty()) drain();
    place = {carried[count], carried[count + 1]};
    carried.resize(count);
    return carried;
  }

  // The epilogue is emitted once, in a loop over pieces. Only their stores name the registers.
  void FinishRows(const ProductBlock& block, const GroupMultiplier& multiplier,
                  const IndexExpr& warp, const Sides<IndexExpr>& origin, const Values& sums) {
    const Index holder = AsVariables(loops_, lane_, {kWarpSize / kQuarters, kQuarters});
    const int stepped = plan_.stepped_side;
    const int whole = plan_.whole_side();
    Sides<Spread> spread;
    spread[stepped] = {0, holder[0], kWarpSize / kQuarters, 1, 2};
    spread[whole] = {0, holder[1], kQuarters, 2, plan_.staged_lines / kQuarters};
    const Dims pieces = {plan_.warp_tile[stepped] / kWarpRows,
                         plan_.warp_tile[whole] / plan_.staged_lines};
    llvm::Value* needs_repair = NeedsRepair(block, sums);
    loops_.For(Product(pieces), [&](const IndexExpr& piece) {
      const Index at = AsVariables(loops_, piece, pieces);
      StagedSums staged{block, staged_, warp, origin, spread};
      staged.origin[stepped] = origin[stepped] + at[0] * kGroupRows;
      staged.origin[whole] = origin[whole] + at[1] * plan_.staged_lines;
      for (int64_t n = 0; n < Product(pieces); ++n) {
        Values own;
        for (int64_t i = 0; i < spread[0].count * spread[1].count; ++i) {
          const Sides<int64_t> in = {i / spread[1].count, i % spread[1].count};
          own.push_back(sums[multiplier.PositionOf(
              n / pieces[1], in[stepped], n % pieces[1] * spread[whole].count + in[whole])]);
        }
        loops_.If(IsFirst(piece - n), [&] { staged.Store(own); });
      }
      staged.RepairPadding(needs_repair);
      EmitWarpBarrier(b_);
      staged.Write({lane_, kWarpSize}, plan_.partials);
      EmitWarpBarrier(b_);
    });
    if (Product(pieces) > 1) KeepRolled(b_);
  }

  GpuFunction& f_;
  llvm::IRBuilder<>& b_;
  LoopBuilder& loops_;
  const ProductMatrices& matrices_;
  const GroupProductPlan& plan_;
  Sides<SharedTile> rings_;
  SharedTile staged_;  // A stage for each warp.
  StageBarriers full_;
  StageBarriers empty_;
  const IndexExpr lane_;
  Sides<std::optional<BulkCopier>> copiers_;
  // What fills a stage: bulk copies, cp.async, and stores from registers.
  int64_t bulk_bytes_ = 0;
  bool has_copies_ = false;
  bool has_stores_ = false;
};

}  // namespace

void EmitGroupProduct(GpuJob& job) {
  const ProductMatrices matrices(job.kernel);
  const GroupProductPlan plan =
      LayOutProduct(job.kernel, matrices, job.device, job.arithmetic.fp, *job.plan().warp_groups)
          .value();
  GpuFunction f(job, Format("{}x{}x{}", plan.tile(0), plan.tile(1), plan.slab_depth), plan.blocks,
                kGroupThreads + plan.threads());
  UseWarpGroups(f);
  f.ir().GetInsertBlock()->getParent()->addFnAttr("nvvm.minctasm", "1");
  GroupEmitter(f, matrices, plan).Emit();
  f.Finish();
  if (plan.is_persistent) job.launches.back().role = Launch::kPersistent;
  if (plan.partials) FinishSplits(job, matrices, *plan.partials);
}

}  // namespace hlocc
