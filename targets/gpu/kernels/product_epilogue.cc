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

int RunLanes(const ProductMatrices& matrices) {
  return matrices.OutputLanes(kGpuVectorBytes / ByteWidth(matrices.sum_type()));
}

// Computes everything before it stores anything, since an output may be the memory of an input.
void WriteOutputs(GpuFunction& f, const ProductMatrices& matrices, std::span<const SumRun> runs) {
  ElementEmitter& emitter = f.emitter();
  const Instruction& product = matrices.product();
  std::vector<std::pair<Index, std::vector<Placed>>> outputs;
  for (const SumRun& run : runs) {
    emitter.Supply(&product, f.loops().Here(emitter.arithmetic().Convert(
                                 run.sums, matrices.sum_type(), product.type())));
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

// A convolution passes over its padding, but we have multiplied by zero there. That matters only
// where the other factor is not finite, and then gives NaN. So a thread that has a NaN computes
// that sum again.
void RepairPadding(const ProductBlock& block, const Sides<Spread>& spread, const Values& sums,
                   SharedTile& tile) {
  GpuFunction& f = block.f;
  llvm::IRBuilder<>& b = f.ir();
  llvm::Value* any = b.getFalse();
  for (size_t i = 0; i < sums.size(); i += 2) {
    any = b.CreateOr(b.CreateFCmpUNO(sums[i], sums[i + 1]), any);
  }
  f.loops().If(any, [&] {
    f.loops().For(std::ssize(sums), [&](const IndexExpr& number) {
      const Index own = f.indices().Delinearize(number, {spread[0].count, spread[1].count});
      Sides<IndexExpr> at;
      for (int side : {0, 1}) {
        at[side] =
            AsVariable(f.loops(), spread[side].At(f.indices(), own[side]), block.plan.tile(side));
      }
      llvm::Value* sum = tile.Load({at[0], at[1]}, 1);
      f.loops().If(b.CreateFCmpUNO(sum, sum),
                   [&] { tile.Store({at[0], at[1]}, SumWithoutPadding(block, at)); });
    });
    KeepRolled(b);
  });
}

void StoreSums(GpuFunction& f, const Sides<Spread>& spread, const Values& sums, SharedTile& tile) {
  const int lanes = spread[1].run;
  for (int64_t i = 0; i < std::ssize(sums); i += lanes) {
    llvm::Value* run = Splat(f.ir(), sums[i], lanes);
    for (int lane = 1; lane < lanes; ++lane) {
      run = f.ir().CreateInsertElement(run, sums[i + lane], lane);
    }
    tile.Store({spread[0].At(f.indices(), i / spread[1].count),
                spread[1].At(f.indices(), i % spread[1].count)},
               run);
  }
}

SumRun LoadRun(const ProductBlock& block, SharedTile& tile, const IndexExpr& first, int lanes) {
  IndexContext& indices = block.f.indices();
  const Sides<IndexExpr> local = {indices.FloorDiv(first, tile.width()),
                                  indices.Mod(first, tile.width())};
  SumRun run{.batch = block.batch, .sums = tile.Load({local[0], local[1]}, lanes)};
  for (int side : {0, 1}) {
    const int width = side == 0 ? 1 : lanes;
    run.at[side] = Confine(indices, block.origin[side] + local[side], width,
                           block.matrices.extent(side), run.guards) +
                   indices.Lane(width);
  }
  return run;
}

}  // namespace

void FinishTile(const ProductBlock& block, const WarpMultiplier::Layout& layout, const Values& sums,
                const std::optional<ScratchArray>& partials) {
  GpuFunction& f = block.f;
  const ProductMatrices& matrices = block.matrices;
  SharedTile tile(f, matrices.sum_type(), 1, block.plan.tile(0), block.plan.tile(1),
                  layout.sum_banks);
  StoreSums(f, layout.spread, sums, tile);
  if (matrices.has_padding() && IsFloat(matrices.sum_type())) {
    RepairPadding(block, layout.spread, sums, tile);
  }
  f.Barrier();

  const int lanes = RunLanes(matrices);
  const int64_t rounds = std::ssize(sums) / lanes;
  const int64_t together = std::min(rounds, block.plan.epilogue_runs);
  f.loops().For(rounds / together, [&](const IndexExpr& round) {
    std::vector<SumRun> runs;
    for (int64_t i = 0; i < together; ++i) {
      const IndexExpr number = (round * together + i) * f.threads() + f.thread();
      runs.push_back(LoadRun(block, tile, number * lanes, lanes));
    }
    if (!partials) return WriteOutputs(f, matrices, runs);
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
  const int lanes = RunLanes(matrices);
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
    WriteOutputs(f, matrices, {&run, 1});
  });
}

}  // namespace hlocc
