// A scan is a loop whose state is the stacked outputs and then the carries. Each step reads a slice
// of every input and writes a slice of every output.
#include "passes/lower/call_inliner.h"
#include "passes/lower/lowering.h"

namespace hlocc {
namespace {

Instruction* Expand(Builder& outer, Instruction* inst) {
  const int64_t dim = inst->Get(attr::kDimensions)[0];
  const int64_t carries = inst->Get(attr::kNumCarries);
  const int64_t length = inst->operand(0)->dims()[dim];
  const Exprs operands = OperandsOf(outer, *inst);
  Exprs results = ElementsOf(outer, Zeros(outer, inst->shape()));
  const int64_t outputs = std::ssize(results) - carries;
  std::copy(operands.end() - carries, operands.end(), results.begin() + outputs);
  auto step = [&](Builder& b, Expr i, const Exprs& inputs, Exprs& state) {
    const Expr at = inst->Get(attr::kIsReverse) ? IndexConstant(b, length - 1) - i : i;
    Exprs arguments;
    for (const Expr& input : inputs) arguments.push_back(input.At(at, dim));
    arguments.insert(arguments.end(), state.begin() + outputs, state.end());
    const Exprs next = ElementsOf(b, InlineBody(b, *inst->Get(attr::kToApply), arguments));
    for (int64_t k = 0; k < std::ssize(state); ++k) {
      state[k] = k < outputs ? state[k].WithSlice(at, next[k], dim) : next[k];
    }
  };
  results =
      ForLoop(outer, length, Exprs(operands.begin(), operands.end() - carries), results, step);
  if (!inst->shape().is_tuple()) return results[0];
  return outer.Tuple(Operands(results.begin(), results.end()));
}

}  // namespace

absl::StatusOr<bool> ExpandScan(Module& module) {
  return ExpandIf(module, [](const Instruction& inst) { return inst.Is(Opcode::kScan); }, Expand);
}

}  // namespace hlocc
