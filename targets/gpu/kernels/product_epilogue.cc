#include "targets/gpu/kernels/product_epilogue.h"

#include "passes/planning/sum_blocks.h"

namespace hlocc {
namespace {

// Neighbouring sums of one row.
struct SumRun {
  IndexExpr batch;
  Sides<IndexExpr> at;
  std::vector<Guard> guards;  // Where one fails, nothing is stored.
  llvm::Value* sums;
};

int RunLanes(const ProductMatrices& matrices, ElementType type) {
  return matrices.OutputLanes(kGpuVectorBytes / ByteWidth(type));
}

// Computes everything before it stores anything, since an output may be the memory of an input.
void WriteOutputs(GpuFunction& f, const ProductMatrices& matrices, ElementType type,
                  std::span<const SumRun> runs) {
  ElementEmitter& emitter = f.emitter();
  const Instruction& product = matrices.product();
  std::vector<std::pair<Index, std::vector<Placed>>> outputs;
  for (const SumRun& run : runs) {
    emitter.Supply(&product,
                   f.loops().Here(emitter.arithmetic().Convert(run.sums, type, product.type())));
    const Index index = matrices.Output(f.indices(), run.batch, run.at);
    outputs.emplace_back(index, emitter.EmitTogether(f.job().kernel.OutputsAt(index)));
  }
  for (size_t i = 0; i < runs.size(); ++i) {
    f.loops().If(f.loops().Holds(runs[i].guards).value, [&] {
      for (size_t n = 0; n < f.outputs().size(); ++n) {
        emitter.Write(f.outputs()[n], outputs[i].first, outputs[i].second[n].value);
      }
    });
  }
}

// The block's sum for one element of its tile, with no term for padding.
llvm::Value* SumWithoutPadding(const ProductBlock& block, const Sides<IndexExpr>& at) {
  GpuFunction& f = block.f;
  ElementwiseEmitter& arithmetic = f.emitter().arithmetic();
  const ElementType type = block.matrices.sum_type();
  const int64_t steps = block.plan.slabs * block.plan.slab_depth;
  Values sum = {llvm::Constant::getNullValue(RegisterType(f.ir().getContext(), type))};
  auto in_block = [&](absl::FunctionRef<void()> inside) {
    llvm::Value* before = std::exchange(sum[0], llvm::Constant::getNullValue(sum[0]->getType()));
    inside();
    KeepRolled(f.ir());
    sum[0] = f.ir().CreateFAdd(before, sum[0]);
  };
  const LoopNest nest = CutIntoBlocks(LoopNest::Plain({steps}), kTileSumLimits);
  f.loops().ForEach(nest, sum, in_block, [&](std::span<const Index> step) {
    Sides<llvm::Value*> factors;
    std::vector<Guard> guards;
    for (int side : {0, 1}) {
      const Read read = block.ReadRun(side, at[side], step[0][0], 1, 1);
      factors[side] = arithmetic.Convert(f.emitter().Emit({read.operand, read.index}).value,
                                         read.operand->type(), type);
      guards.insert(guards.end(), read.guards.begin(), read.guards.end());
    }
    llvm::Value* next = arithmetic.Accumulate(type, factors[0], factors[1], sum[0]);
    sum[0] = f.ir().CreateSelect(f.loops().Holds(guards).value, next, sum[0]);
  });
  KeepRolled(f.ir());
  return sum[0];
}

llvm::Value* LoadSums(const StagedSums& sums, const Sides<IndexExpr>& at, int lanes) {
  return sums.block.f.emitter().arithmetic().FromStorage(
      sums.tile.Load({at[0], at[1], sums.stage}, lanes), sums.tile.type());
}

void StoreSums(const StagedSums& sums, const Sides<IndexExpr>& at, llvm::Value* run) {
  ElementwiseEmitter& arithmetic = sums.block.f.emitter().arithmetic();
  const ElementType type = sums.tile.type();
  run = arithmetic.Convert(run, sums.block.matrices.sum_type(), type);
  sums.tile.Store({at[0], at[1], sums.stage}, arithmetic.ToStorage(run, type));
}

SumRun LoadRun(const StagedSums& sums, const IndexExpr& first, int lanes) {
  const ProductBlock& block = sums.block;
  IndexContext& indices = block.f.indices();
  const Sides<IndexExpr> local = {indices.FloorDiv(first, sums.tile.width()),
                                  indices.Mod(first, sums.tile.width())};
  SumRun run{.batch = block.batch, .sums = LoadSums(sums, local, lanes)};
  for (int side : {0, 1}) {
    const int width = side == 0 ? 1 : lanes;
    run.at[side] = Confine(indices, block.origin[side] + sums.origin[side] + local[side], width,
                           block.matrices.extent(side), run.guards) +
                   indices.Lane(width);
  }
  return run;
}

}  // namespace

// A convolution passes over its padding, but we have multiplied by zero there. That matters only
// where the other factor is not finite, and then gives NaN.
llvm::Value* NeedsRepair(const ProductBlock& block, const Values& sums) {
  llvm::IRBuilder<>& b = block.f.ir();
  llvm::Value* any = b.getFalse();
  if (!block.matrices.has_padding() || !IsFloat(block.matrices.sum_type())) return any;
  for (size_t i = 0; i < sums.size(); i += 2) {
    any = b.CreateOr(b.CreateFCmpUNO(sums[i], sums[i + 1]), any);
  }
  return any;
}

void StagedSums::RepairPadding(llvm::Value* needed) const {
  GpuFunction& f = block.f;
  f.loops().If(needed, [&] {
    f.loops().For(spread[0].count * spread[1].count, [&](const IndexExpr& number) {
      const Index own = f.indices().Delinearize(number, {spread[0].count, spread[1].count});
      const Sides<IndexExpr> at = {
          AsVariable(f.loops(), spread[0].At(f.indices(), own[0]), tile.lines()),
          AsVariable(f.loops(), spread[1].At(f.indices(), own[1]), tile.width())};
      llvm::Value* sum = LoadSums(*this, at, 1);
      f.loops().If(f.ir().CreateFCmpUNO(sum, sum), [&] {
        StoreSums(*this, at, SumWithoutPadding(block, {origin[0] + at[0], origin[1] + at[1]}));
      });
    });
    KeepRolled(f.ir());
  });
}

void StagedSums::Store(const Values& sums) const {
  GpuFunction& f = block.f;
  const int lanes = spread[1].run;
  for (int64_t i = 0; i < std::ssize(sums); i += lanes) {
    llvm::Value* run = Splat(f.ir(), sums[i], lanes);
    for (int lane = 1; lane < lanes; ++lane) {
      run = f.ir().CreateInsertElement(run, sums[i + lane], lane);
    }
    StoreSums(*this,
              {spread[0].At(f.indices(), i / spread[1].count),
               spread[1].At(f.indices(), i % spread[1].count)},
              run);
  }
}

void StagedSums::Write(const Share& team, const std::optional<ScratchArray>& partials) const {
  GpuFunction& f = block.f;
  const int lanes = RunLanes(block.matrices, tile.type());
  const int64_t rounds = spread[0].count * spread[1].count / lanes;
  const int64_t together = std::min(rounds, block.plan.epilogue_runs);
  f.loops().For(rounds / together, [&](const IndexExpr& round) {
    std::vector<SumRun> runs;
    for (int64_t i = 0; i < together; ++i) {
      const IndexExpr number = (round * together + i) * team.count + team.index;
      runs.push_back(LoadRun(*this, number * lanes, lanes));
    }
    if (!partials) return WriteOutputs(f, block.matrices, tile.type(), runs);
    for (const SumRun& run : runs) {
      f.loops().If(f.loops().Holds(run.guards).value, [&] {
        f.emitter().Write(f.Workspace(*partials), {block.split, run.batch, run.at[0], run.at[1]},
                          run.sums);
      });
    }
  });
  if (rounds > together) KeepRolled(f.ir());
}

void FinishSplits(GpuJob& job, const ProductMatrices& matrices, const ScratchArray& partials) {
  const int lanes = RunLanes(matrices, matrices.sum_type());
  const Dims sizes = {matrices.batches(), matrices.extent(0), matrices.extent(1) / lanes};
  LaunchForEachItem(job, "sum", Product(sizes), [&](GpuFunction& f, const IndexExpr& item) {
    const Index at = f.indices().Delinearize(item, sizes);
    SumRun run{.batch = at[0], .at = {at[1], at[2] * lanes + f.indices().Lane(lanes)}};
    const ArrayRef array = f.Workspace(partials);
    for (int64_t split = 0; split < array.sizes[0]; ++split) {
      llvm::Value* part = f.emitter().Read(array, {split, run.batch, run.at[0], run.at[1]});
      run.sums = split == 0
                     ? part
                     : f.emitter().arithmetic().Emit(Opcode::kAdd, array.type, {{run.sums, part}});
    }
    WriteOutputs(f, matrices, array.type, {&run, 1});
  });
}

}  // namespace hlocc
