// Multiplies with ordinary instructions. A warp is 4 x 8 threads, each of which adds the outer
// product of up to 8 rows and 8 columns to its sums at every step.
//
// Shared memory is read in vectors, in whichever direction a slab lies. Across the tile, a vector
// is a run of a thread's rows at one step. Along the depth it is one row at the next few steps.

#include "targets/gpu/kernels/product_multiplier.h"
#include "targets/gpu/planning/product_plan.h"

namespace hlocc {
namespace {

class FmaMultiplier final : public WarpMultiplier {
 public:
  FmaMultiplier(const ProductBlock& block, const Sides<IndexExpr>& warp)
      : f_(block.f),
        plan_(block.plan),
        vector_(static_cast<int>(kGpuVectorBytes / plan_.element_bytes())) {
    // Each four threads are a square, so that pairs of them read the same vector from either side,
    // which halves the cycles that a load takes.
    const Index lane = AsVariables(f_.loops(), f_.indices().Mod(f_.thread(), kWarpSize),
                                   {kFmaLanes[0] / 2, kFmaLanes[1], 2});
    const Sides<IndexExpr> lanes = {lane[0] * 2 + lane[2], lane[1]};
    layout_.steps = plan_.slab_depth;
    for (int side : {0, 1}) {
      const bool along_depth = plan_.operands[side].along_depth;
      const int count = static_cast<int>(plan_.warp_tile[side] / kFmaLanes[side]);
      layout_.spread[side] = {warp[side], lanes[side], kFmaLanes[side],
                              along_depth ? 1 : std::min(count, vector_), count};
      layout_.operand_banks[side] = {.lines = along_depth ? kFmaLanes[side] : 1};
    }
    // The banks serve a whole warp at once only if each thread has one word.
    const bool is_word = layout_.spread[1].run * plan_.element_bytes() == 4;
    layout_.sum_banks = {is_word ? kFmaLanes[0] : 2, layout_.spread[0].run};
  }

  void Load(int side, SharedTile& ring, const IndexExpr& stage, int64_t step,
            Values& fragments) override {
    const bool along_depth = plan_.operands[side].along_depth;
    if (along_depth && step % vector_ != 0) return;
    const Spread& spread = layout_.spread[side];
    fragments.clear();
    for (int64_t i = 0; i < spread.count; i += spread.run) {
      const IndexExpr across = spread.At(f_.indices(), i);
      fragments.push_back(along_depth ? ring.Load({across, step, stage}, vector_)
                                      : ring.Load({step, across, stage}, spread.run));
    }
  }

  void Multiply(int64_t step, const Sides<Values>& fragments, Values& sums) override {
    const Values rows = Elements(0, step, fragments[0]);
    const Values columns = Elements(1, step, fragments[1]);
    for (size_t i = 0; i < rows.size(); ++i) {
      for (size_t n = 0; n < columns.size(); ++n) {
        // Back and forth, so that each instruction shares an operand with the one before it.
        const size_t j = i % 2 == 0 ? n : columns.size() - 1 - n;
        llvm::Value*& sum = sums[i * columns.size() + j];
        sum =
            f_.emitter().arithmetic().Accumulate(plan_.operands[0].type, rows[i], columns[j], sum);
      }
    }
  }

 private:
  Values Elements(int side, int64_t step, const Values& fragments) {
    const int64_t first = plan_.operands[side].along_depth ? step % vector_ : 0;
    Values elements;
    for (llvm::Value* fragment : fragments) {
      for (int i = 0; i < layout_.spread[side].run; ++i) {
        elements.push_back(f_.ir().CreateExtractElement(fragment, first + i));
      }
    }
    return elements;
  }

  GpuFunction& f_;
  const GpuProductPlan& plan_;
  const int vector_;  // Elements in the widest load.
};

}  // namespace

std::unique_ptr<WarpMultiplier> MakeFmaMultiplier(const ProductBlock& block,
                                                  const Sides<IndexExpr>& warp) {
  return std::make_unique<FmaMultiplier>(block, warp);
}

}  // namespace hlocc
