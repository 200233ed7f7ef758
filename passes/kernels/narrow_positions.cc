// With 64-bit types on, JAX finds an arg-max by carrying s64 positions, which take twice the
// registers of the values beside them. Positions that fit are carried as s32 and widened at the
// end.

#include "lib/analysis/reducer.h"
#include "passes/kernels/kernel_passes.h"

namespace hlocc {
namespace {

constexpr ElementType kWide = ElementType::kS64;
constexpr ElementType kNarrow = ElementType::kS32;

// Whether the reducer does nothing with 64-bit integers but compare and choose positions.
bool OnlyChoosesPositions(const Computation& reducer, int64_t position, int64_t count) {
  return std::ranges::all_of(reducer.instructions(), [&](const Instruction* inst) {
    if (inst->Is(Opcode::kParameter)) {
      return inst->type() != kWide || inst->Get(attr::kParameterNumber) % count == position;
    }
    const bool touches =
        inst->type() == kWide ||
        std::ranges::any_of(inst->operands(), [](auto* x) { return x->type() == kWide; });
    return !touches || inst->Is(Opcode::kSelect) || inst->Is(Opcode::kCompare) ||
           inst == reducer.root();
  });
}

Instruction* Narrow(Builder& b, Instruction* reduce) {
  const std::optional<int64_t> position = PositionInput(*reduce);
  if (!position || !reduce->shape().is_tuple()) return nullptr;
  const int64_t count = reduce->operand_count() / 2;
  const Instruction* initial = reduce->operand(count + *position);
  if (initial->type() != kWide || !initial->Is(Opcode::kConstant) ||
      std::abs(initial->literal().GetDouble(0)) > INT32_MAX ||
      !OnlyChoosesPositions(*reduce->Get(attr::kToApply), *position, count)) {
    return nullptr;
  }
  Computation* reducer = b.module()->CloneComputation(*reduce->Get(attr::kToApply));
  for (Instruction* inst : reducer->instructions()) {
    if (inst->type() == kWide) inst->set_shape(Shape(kNarrow));
  }
  std::vector<Shape> results = reducer->root()->shape().Leaves();
  results[*position] = Shape(kNarrow);
  reducer->root()->set_shape(Shape::Tuple(std::move(results)));

  const Dims& dimensions = reduce->Get(attr::kDimensions);
  Operands operands = reduce->operands();
  operands[*position] = b.Iota(Shape(kNarrow, operands[0]->dims()), dimensions[0]);
  operands[count + *position] = b.SplatInt(Shape(kNarrow), initial->literal().GetInt(0));
  Instruction* narrow =
      b.Op(Opcode::kReduce, operands, {attr::kDimensions(dimensions), attr::kToApply(reducer)});
  Operands elements;
  for (int64_t i = 0; i < count; ++i) {
    elements.push_back(b.Convert(b.Element(narrow, i), reduce->shape().element(i).type()));
  }
  return b.Tuple(elements);
}

}  // namespace

absl::StatusOr<bool> NarrowPositions(Module& module) { return RewriteSequential(module, Narrow); }

}  // namespace hlocc
