// Windows overlap, so scattering their updates would collide. Instead one launch notes the element
// that each window selects, and in a second each element of the result collects from the windows
// that cover it, in order.

#include "targets/codegen/elements/window_selection.h"
#include "targets/gpu/kernels/emitters.h"
#include "targets/gpu/planning/scatter_plan.h"

namespace hlocc {

void EmitSelectAndScatterKernel(GpuJob& job) {
  const Instruction& root = job.kernel.root();
  const Instruction* source = root.operand(1);
  const std::vector<WindowDim>& window = root.Get(attr::kWindow);
  const int64_t windows = source->shape().element_count();
  const ScratchArray selected = SelectedElements(root);
  LaunchForEachItem(job, "select", windows, [&](GpuFunction& f, const IndexExpr& item) {
    const Index index = f.indices().Delinearize(item, source->dims());
    f.emitter().Write(f.Workspace(selected), index, SelectInWindow(f.emitter(), root, index));
  });

  auto reach = [&](int64_t i) { return (window[i].size - 1) * window[i].window_dilation; };
  Dims covering;  // The most windows over one element, along each dimension.
  for (int64_t i = 0; i < root.rank(); ++i) {
    covering.push_back(std::min(reach(i) / window[i].stride + 1, source->dims()[i]));
  }
  LoopNest nest = LoopNest::Plain(covering);
  for (Loop& loop : nest.loops) loop.unrolled = Product(covering) <= kMaxUnrolledFold;

  const int64_t count = root.shape().element_count();
  LaunchForEachItem(job, "collect", count, [&](GpuFunction& f, const IndexExpr& item) {
    IndexContext& context = f.indices();
    llvm::IRBuilder<>& b = f.ir();
    const Index index = context.Delinearize(item, root.dims());
    Values total = {f.emitter().Emit({root.operand(2)}).value};
    f.loops().ForEach(nest, total, [&](std::span<const Index> candidates) {
      Index at;    // The window.
      Index step;  // The element's place in it.
      std::vector<Guard> guards;
      for (int64_t i = 0; i < root.rank(); ++i) {
        const IndexExpr position = index[i] * window[i].base_dilation + window[i].pad_low;
        const IndexExpr first =
            covering[i] == source->dims()[i]
                ? IndexExpr()
                : context.FloorDiv(position, window[i].stride) - (covering[i] - 1);
        const IndexExpr start = first + candidates[0][i];
        const IndexExpr distance = position - start * window[i].stride;
        const IndexRange starts{0, source->dims()[i] - 1};
        for (const Guard& guard :
             {Guard{start, starts}, Guard{distance, {0, reach(i)}},
              Guard{context.Mod(distance, window[i].window_dilation), {0, 0}}}) {
          if (!guard.bounds.Contains(guard.expr.Range())) guards.push_back(guard);
        }
        at.push_back(context.Clamp(start, starts));
        step.push_back(context.FloorDiv(distance, window[i].window_dilation));
      }
      llvm::Value* number = f.loops().Evaluate(Linearize(step, FoldSizes(root))).value;
      llvm::Value* chosen = b.CreateICmpEQ(f.emitter().Read(f.Workspace(selected), at),
                                           b.CreateTrunc(number, b.getInt32Ty()));
      chosen = b.CreateAnd(chosen, f.loops().Holds(guards).value);
      llvm::Value* update = f.emitter().Emit({source, at}).value;
      llvm::Value* sum = f.emitter().Apply(*root.Get(attr::kScatter), {total[0], update})[0];
      total = {Select(b, chosen, sum, total[0])};
    });
    f.emitter().Write(f.outputs()[0], index, total[0]);
  });
}

}  // namespace hlocc
