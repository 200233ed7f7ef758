#include "targets/cpu/planning/sort_plan.h"

#include <cmath>
#include <limits>

#include "targets/cpu/planning/tuning.h"
#include "targets/cpu/routines/layout.h"

namespace hlocc {
namespace {

namespace t = cpu_tuning;

// Whether flipping bits of the stored element gives its place in the total order.
bool HasPlainOrder(ElementType type) {
  if (BitWidth(type) < 8 || IsComplex(type)) return false;
  const FloatFormat& format = GetTypeInfo(type).format;
  return !IsFloat(type) ||
         (format.non_finite != NonFinite::kNanNegativeZero && format.mantissa_bits > 0);
}

}  // namespace

SortPlan PlanSort(const Instruction& inst) {
  const Shape& shape = inst.operand(0)->shape();
  const bool is_topk = inst.Is(Opcode::kTopk);
  const int64_t dimension = is_topk ? shape.rank() - 1 : inst.Get(attr::kDimensions)[0];
  SortPlan plan;
  plan.length = shape.dim(dimension);
  plan.stride = RowMajorStrides(shape.dims())[dimension];
  plan.problems = shape.element_count() / std::max<int64_t>(plan.length, 1);
  // A record that holds a key has 32 bits left for a position.
  if (!is_topk && plan.length <= std::numeric_limits<uint32_t>::max()) {
    plan.keys = FindSortKeys(*inst.Get(attr::kToApply));
  }
  plan.sorted = plan.length;
  int64_t records = plan.length;
  const int64_t k = inst.Get(attr::kK);
  if (is_topk && HasPlainOrder(shape.type())) {
    const int64_t lanes = routines::kVectorBytes / ByteWidth(shape.type());
    if (plan.length >= t::kRowsOfKToSelect * k + lanes) {
      plan.capacity = 2 * k;
      plan.sorted = k;
      records = plan.capacity + 2 * lanes;
      plan.selected_keys = plan.Reserve(records * ByteWidth(shape.type()));
    }
  }
  const bool merges = !is_topk && plan.keys.empty();
  plan.by_insertion = !merges && plan.sorted <= t::kMaxInsertionLength;
  plan.moves_values = inst.operand_count() == 1 && ByteWidth(shape.type()) <= 4 &&
                      plan.keys.size() == 1 && ByteWidth(plan.keys[0].value->type()) <= 4 &&
                      plan.stride == 1 && plan.length >= routines::kKeyBlock;
  plan.records = plan.Reserve(plan.moves_values ? ByteWidth(shape.type()) * records : 8 * records);
  plan.other_records = plan.Reserve(plan.by_insertion || plan.moves_values ? 0 : 8 * plan.sorted);
  plan.counts =
      plan.Reserve(merges || plan.by_insertion ? 0 : routines::RadixCountBytes(plan.sorted));

  const auto elements = static_cast<double>(shape.element_count());
  plan.cycles = plan.capacity > 0
                    ? elements / t::kSelectedElementsPerCycle +
                          t::kCyclesOfSelected * static_cast<double>(k * plan.problems)
                : merges ? elements * t::kCyclesOfComparison * std::log2(plan.length + 1)
                         : elements * t::kCyclesOfRadixSorted;
  return plan;
}

LibraryPlan PlanSortCall(const Instruction& inst) { return PlanSort(inst); }

}  // namespace hlocc
