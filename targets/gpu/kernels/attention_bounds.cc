#include "targets/gpu/kernels/attention_bounds.h"

#include <numeric>

#include "targets/gpu/kernels/product_shared_tile.h"
#include "targets/gpu/planning/product_matrices.h"
#include "targets/gpu/planning/tuning.h"

namespace hlocc {
namespace {

using enum ElementType;

// A warp finds the bounds of one cell.
void SurveyCell(GpuFunction& f, const Survey& survey, const Index& cell) {
  llvm::IRBuilder<>& b = f.ir();
  IndexContext& indices = f.indices();
  const Instruction& inst = *survey.inst;
  const int64_t most = std::clamp<int64_t>(kGpuVectorBytes / ByteWidth(inst.type()), 1, kSquare);
  const int lanes = static_cast<int>(
      std::gcd(std::gcd(most, survey.tile[survey.minor]), inst.dims()[1 + survey.minor]));
  const Dims runs = {survey.tile[1 - survey.minor], survey.tile[survey.minor] / lanes};
  const IndexExpr lane = indices.Mod(f.thread(), kWarpSize);
  const int64_t rounds = CeilDiv(Product(runs), kWarpSize);
  const int64_t together = std::min(rounds, gpu_tuning::kMaxUnroll);
  Values carried = {llvm::ConstantFP::getInfinity(b.getFloatTy()),
                    llvm::ConstantFP::getInfinity(b.getFloatTy(), /*Negative=*/true)};
  Bounds bounds;
  auto visit = [&](const IndexExpr& item) {
    const Index run = indices.Delinearize(indices.Clamp(item, {0, Product(runs) - 1}), runs);
    Index index = {cell[0] * survey.batch_stride};
    for (int i : {0, 1}) {
      const int step = i == survey.minor ? lanes : 1;
      std::vector<Guard> unused;
      const IndexExpr first = cell[1 + i] * survey.tile[i] + run[i == survey.minor ? 1 : 0] * step;
      index.push_back(Confine(indices, first, step, inst.dims()[1 + i], unused) +
                      indices.Lane(step));
    }
    llvm::Value* values = f.emitter().Emit({&inst, index}).value;
    for (llvm::Value* x :
         ScalarsOf(b, {f.emitter().arithmetic().Convert(values, inst.type(), kF32)}))
      bounds = Union(b, bounds, {x, x});
  };
  const int64_t trips = CeilDiv(rounds, together);
  f.loops().For(0, trips, {0, trips - 1}, carried, [&](const IndexExpr& trip) {
    bounds = {carried[0], carried[1]};
    for (int64_t i = 0; i < together; ++i) visit((trip * together + i) * kWarpSize + lane);
    carried = {bounds.lo, bounds.hi};
  });
  bounds = {carried[0], carried[1]};
  for (int mask = 1; mask < kWarpSize; mask *= 2)
    bounds = Union(b, bounds, {f.ShuffleXor(bounds.lo, mask), f.ShuffleXor(bounds.hi, mask)});
  const ArrayRef table = f.Workspace(survey.table);
  f.IfIn(lane, {0, 0}, [&](const IndexExpr&) {
    f.emitter().Write(table, {cell[0], cell[1], cell[2], 0}, bounds.lo);
    f.emitter().Write(table, {cell[0], cell[1], cell[2], 1}, bounds.hi);
  });
}

}  // namespace

TileBounds::TileBounds(const AttentionBlock& block, const IndexExpr& slab)
    : TermBounds(
          block.form, block.f.emitter(),
          {block.batch,
           {EndsOfPart(block.f.indices(), block.tile, block.layout.tile_rows(), block.form.rows),
            EndsOfPart(block.f.indices(), slab, block.layout.keys, block.form.keys)}}),
      block_(block),
      slab_(slab) {}

Bounds TileBounds::Surveyed(const Instruction* inst, Directions directions) {
  IndexContext& indices = block_.f.indices();
  for (const Survey& survey : block_.layout.surveys) {
    if (survey.inst != inst || survey.directions != directions) continue;
    Index cell = {
        indices.Mod(indices.FloorDiv(block_.batch, survey.batch_stride), survey.cells[0])};
    for (Along along : directions)
      cell.push_back(along == Along::kRows ? block_.tile : along == Along::kKeys ? slab_ : 0);
    cell.push_back(indices.Lane(2));
    llvm::Value* ends = block_.f.emitter().Read(block_.f.Workspace(survey.table), cell);
    return {SliceLanes(block_.f.ir(), ends, 0, 1), SliceLanes(block_.f.ir(), ends, 1, 1)};
  }
  return Unknown();
}

void EmitSurveys(GpuJob& job, const AttentionLayout& layout) {
  int64_t cells = 0;
  for (const Survey& survey : layout.surveys) cells += Product(survey.cells);
  if (cells == 0) return;
  const int64_t threads = ThreadsFor(cells * kWarpSize);
  GpuFunction f(job, "survey", CeilDiv(cells * kWarpSize, threads), threads);
  IndexExpr warp = f.indices().FloorDiv(f.InGrid().index, kWarpSize);
  for (const Survey& survey : layout.surveys) {
    f.IfIn(warp, {0, Product(survey.cells) - 1}, [&](const IndexExpr& cell) {
      SurveyCell(f, survey, AsVariables(f.loops(), cell, survey.cells));
    });
    warp = warp - Product(survey.cells);
  }
  f.Finish();
}

}  // namespace hlocc
