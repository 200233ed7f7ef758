#include "targets/cpu/planning/multiplier.h"

#include "lib/analysis/interval.h"
#include "lib/analysis/reducer.h"
#include "passes/planning/kernel_kind.h"

namespace hlocc {

double Multiplier::Cost(int64_t depth) const {
  if (steps() == 1) return HUGE_VAL;  // Any other is quicker than products of 32 bits.
  return static_cast<double>(CeilDiv(depth, steps())) / instruction->bytes;
}

std::vector<Multiplier> MultipliersOf(const Instruction& product, const CpuFeatures& features) {
  const ElementType sum = AccumulatorType(product);
  const bool takes_integers = IsInteger(sum) && IsIntegerOrPred(product.operand(0)->type()) &&
                              IsIntegerOrPred(product.operand(1)->type());
  std::vector<Multiplier> all;
  for (size_t i = 0; takes_integers && i < kMultiplyInstructions.size(); ++i) {
    const MultiplyInstruction& row = kMultiplyInstructions[i];
    if ((features.multiply_instructions >> i & 1) == 0 || !IsInteger(row.sum) ||
        BitWidth(row.sum) != BitWidth(sum) || row.bytes > features.vector_bytes) {
      continue;
    }
    all.push_back({&row, sum});
    if (row.operands[0] != row.operands[1]) all.push_back({&row, sum, /*is_swapped=*/true});
  }
  all.push_back({&kMultiplyAdd, sum});
  return all;
}

std::vector<Multiplier> ExactMultipliersOf(const Instruction& product, const CpuFeatures& features,
                                           int64_t lanes) {
  std::vector<Multiplier> all = MultipliersOf(product, features);
  std::erase_if(all, [&](const Multiplier& multiplier) {
    auto takes = [&](int i) {
      return Interval::Of(multiplier.TypeOf(i)).Holds(Interval::Of(product.operand(i)->type()));
    };
    const bool fits = multiplier.instruction->bytes <= lanes * ByteWidth(multiplier.sum);
    return multiplier.steps() > 1 && !(fits && takes(0) && takes(1));
  });
  return all;
}

int64_t StepsInGroup(const Instruction& product, const CpuFeatures& features) {
  const int64_t depth = FoldSizes(product).back();
  const int64_t lanes = features.Lanes(ByteWidth(AccumulatorType(product)));
  auto cost = [&](const Multiplier& multiplier) { return multiplier.Cost(depth); };
  const int steps =
      std::ranges::min(ExactMultipliersOf(product, features, lanes), {}, cost).steps();
  return depth > steps && depth % steps == 0 ? steps : 1;
}

std::optional<Multiplier> Bf16Multiplier(const Instruction& product, const CpuFeatures& features,
                                         int64_t lanes) {
  auto is_bf16 = [](const Instruction* x) {
    while (IsView(*x) || (x->Is(Opcode::kConvert) && x->type() == ElementType::kF32))
      x = x->operand(0);
    return x->type() == ElementType::kBF16;
  };
  for (size_t i = 0; i < kMultiplyInstructions.size(); ++i) {
    const MultiplyInstruction& row = kMultiplyInstructions[i];
    if ((features.multiply_instructions >> i & 1) != 0 && row.operands[0] == ElementType::kBF16 &&
        row.sum == AccumulatorType(product) && row.columns() == lanes &&
        row.bytes <= features.vector_bytes && std::ranges::all_of(product.operands(), is_bf16))
      return Multiplier{&row, row.sum};
  }
  return std::nullopt;
}

int SpreadOverDepth(int64_t rows, int64_t columns, int64_t depth, int64_t lanes) {
  constexpr int64_t kVectors = 4;  // Of a tile, which takes all the columns.
  constexpr int64_t kMaxSteps = 8;
  // These pay for packing the columns, and for adding up the lanes of each sum.
  constexpr int64_t kRowsForColumn = 4;
  constexpr int64_t kMinDepth = 128;
  constexpr int64_t kMinDepthToSaveLoads = 512;  // Where no fewer lanes would be idle.
  const int64_t in_vector = std::max<int64_t>(PowerOfTwoAbove(CeilDiv(columns, kVectors)), 2);
  const int64_t spread = lanes / in_vector;
  const bool saves_lanes = RoundUp(columns, in_vector) < RoundUp(columns, lanes);
  const bool gains = lanes >= 8 && in_vector <= 4 && spread <= kMaxSteps && depth % spread == 0 &&
                     depth >= (saves_lanes ? kMinDepth : kMinDepthToSaveLoads) &&
                     rows >= kRowsForColumn * columns;
  return gains ? static_cast<int>(spread) : 1;
}

std::optional<Multiplier> FindMultiplier(const Instruction& product, const CpuFeatures& features,
                                         const ProductPlan& plan) {
  // The guard against denormals looks at packed operands.
  if (const std::optional<Multiplier> pairs = Bf16Multiplier(product, features, plan.lanes);
      pairs && pairs->steps() == plan.steps && plan.pack_rows != Packing::kNone &&
      plan.pack_columns != Packing::kNone)
    return pairs;
  if (const ElementType sum = AccumulatorType(product);
      IsFloat(sum) &&
      (plan.steps == 1 || (product.Is(Opcode::kDot) && plan.lanes * plan.steps <= kMaxLanes)))
    return Multiplier{&kMultiplyAdd, sum, false, static_cast<int>(plan.steps)};
  for (const Multiplier& multiplier : ExactMultipliersOf(product, features, plan.lanes)) {
    if (multiplier.steps() == plan.steps) return multiplier;
  }
  return std::nullopt;
}

}  // namespace hlocc
