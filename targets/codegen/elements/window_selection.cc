#include "targets/codegen/elements/window_selection.h"

namespace hlocc {

void ForEachInWindow(
    LoopBuilder& loops, const Instruction& inst, const Index& index, Values& carried,
    absl::FunctionRef<void(const Index& position, llvm::Value* number, llvm::Value* inside)>
        visit) {
  constexpr int64_t kMaxUnrolledSteps = 4;
  const std::vector<WindowDim>& window = inst.Get(attr::kWindow);
  LoopNest steps = LoopNest::Plain(FoldSizes(inst));
  for (Loop& loop : steps.loops) loop.unrolled = Product(steps.sizes) <= kMaxUnrolledSteps;
  loops.ForEach(steps, carried, [&](std::span<const Index> step) {
    Index position;
    std::vector<Guard> guards;
    for (int64_t i = 0; i < inst.rank(); ++i) {
      const std::optional<IndexExpr> e =
          WindowPosition(loops.indices(), window[i], index[i], step[0][i], inst.dims()[i], guards);
      if (!e) return;
      position.push_back(*e);
    }
    llvm::Value* number = loops.Evaluate(Linearize(step[0], steps.sizes)).value;
    number = loops.ir().CreateTrunc(number, loops.ir().getInt32Ty());
    visit(position, number, loops.Holds(guards).value);
  });
}

llvm::Value* SelectInWindow(ElementEmitter& emitter, const Instruction& inst, const Index& index) {
  llvm::IRBuilder<>& b = emitter.loops().ir();
  const Instruction* operand = inst.operand(0);
  const int lanes = RegisterLanes(LanesOf(index));
  llvm::Value* none = Splat(b, b.getInt32(~0U), lanes);
  Values best = {llvm::Constant::getNullValue(RegisterType(b.getContext(), operand->type(), lanes)),
                 none};
  ForEachInWindow(emitter.loops(), inst, index, best,
                  [&](const Index& position, llvm::Value* number, llvm::Value* inside) {
                    llvm::Value* value = emitter.Emit({operand, position}).value;
                    llvm::Value* keep =
                        emitter.Apply(*inst.Get(attr::kSelect), {best[0], value})[0];
                    keep = b.CreateAnd(keep, b.CreateICmpNE(best[1], none));
                    keep = b.CreateOr(keep, Splat(b, b.CreateNot(inside), lanes));
                    best = {Select(b, keep, best[0], value), Select(b, keep, best[1], number)};
                  });
  return best[1];
}

}  // namespace hlocc
