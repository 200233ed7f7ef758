#include "targets/cpu/planning/sort_plan.h"

#include <cmath>
#include <limits>

#include "targets/cpu/planning/cpu_request.h"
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

// The bytes of the only key of a lone operand whose rows are contiguous. Otherwise 0.
int64_t LoneKeyBytes(const Instruction& inst, const SortPlan& plan) {
  if (inst.operand_count() != 1 || plan.keys.size() != 1 || plan.stride != 1) return 0;
  const ElementType key = plan.keys[0].value->type();
  return IsComplex(key) || IsComplex(inst.type()) ? 0 : std::max<int64_t>(ByteWidth(key), 4);
}

void ChooseMethod(const Instruction& inst, SortPlan& plan) {
  const ElementType type = inst.operand(0)->type();
  int bits = inst.Is(Opcode::kTopk) ? KeyBits(type) : 0;
  for (const SortKey& key : plan.keys) bits = std::max(bits, KeyBits(key.value->type()));
  const bool is_wide = plan.lanes * kSortLaneBytes >= t::kMinQuickSortBytes;
  const int64_t key_bytes = LoneKeyBytes(inst, plan);
  const bool takes_values = is_wide && key_bytes == ByteWidth(type);
  const bool is_quicker = (takes_values && key_bytes == 8) ||
                          (plan.sorted <= t::kMaxQuickSortLength && bits > t::kMaxRadixKeyBits);
  if (!takes_values &&
      plan.sorted <= (plan.lanes == 1 ? t::kMaxInsertionLength : t::kMinRankedLength - 1)) {
    plan.method = SortMethod::kInsertion;
  } else if (plan.lanes > 1 && plan.sorted <= routines::kMaxRanked) {
    plan.method = SortMethod::kRanks;
  } else {
    plan.method = is_wide && is_quicker ? SortMethod::kQuick : SortMethod::kRadix;
  }
  const bool takes_blocks =
      key_bytes == 4 && ByteWidth(type) <= 4 && plan.length >= routines::kKeyBlock;
  plan.moves_values = plan.method == SortMethod::kRadix ? takes_blocks : takes_values;
  if (plan.moves_values) {
    plan.item_bytes = ByteWidth(type);
    plan.key_bytes = key_bytes;
  }
  plan.few = t::kRankedKeyBytes / plan.key_bytes;
}

void ReserveScratch(ElementType type, SortPlan& plan) {
  using routines::RankRoom;
  const bool in_vectors = plan.method == SortMethod::kRanks || plan.method == SortMethod::kQuick;
  const int64_t padded = plan.sorted + (in_vectors ? plan.lanes : 0);
  int64_t selected = 0;
  if (plan.capacity > 0) selected = plan.capacity + 2 * plan.selecting_bytes / ByteWidth(type);
  plan.selected_keys = plan.Reserve(selected * ByteWidth(type));
  if (!plan.moves_values) plan.records = plan.Reserve(std::max(padded, selected) * plan.item_bytes);
  if (plan.method != SortMethod::kInsertion && plan.method != SortMethod::kRanks)
    plan.spare = plan.Reserve(padded * plan.item_bytes);
  if (plan.method == SortMethod::kRadix)
    plan.room = plan.Reserve(routines::RadixCountBytes(plan.sorted));
  if (in_vectors) {
    plan.room = plan.Reserve(plan.key_bytes == 8    ? sizeof(RankRoom<uint64_t, int64_t>)
                             : plan.item_bytes == 8 ? sizeof(RankRoom<uint64_t, int32_t>)
                                                    : sizeof(RankRoom<uint32_t, int32_t>));
  }
  if (plan.method == SortMethod::kQuick) {
    plan.parts = plan.Reserve(routines::MaxWaitingParts(8 * plan.key_bytes) *
                              int64_t{sizeof(routines::RowPart)});
  }
}

double CyclesOfRow(const SortPlan& plan) {
  const auto length = static_cast<double>(plan.length);
  if (plan.capacity > 0) {
    return length / t::kSelectedElementsPerCycle +
           t::kCyclesOfSelected * static_cast<double>(plan.sorted);
  }
  if (plan.method != SortMethod::kMerge) return length * t::kCyclesOfSortedByKey;
  return length * t::kCyclesOfComparison * std::log2(length + 1);
}

}  // namespace

SortPlan PlanSort(const Instruction& inst, const KernelPlan& kernel) {
  const Shape& shape = inst.operand(0)->shape();
  const bool is_topk = inst.Is(Opcode::kTopk);
  const int64_t dimension = is_topk ? shape.rank() - 1 : inst.Get(attr::kDimensions)[0];
  SortPlan plan;
  plan.length = shape.dim(dimension);
  plan.stride = RowMajorStrides(shape.dims())[dimension];
  plan.problems = shape.element_count() / std::max<int64_t>(plan.length, 1);
  plan.vector_bytes = PlannedVectorBytes(kernel, kSortLaneBytes);
  plan.selecting_bytes = std::max(plan.vector_bytes, 2 * routines::kNarrowestVectorBytes);
  const bool is_scalar = kernel.loops && kernel.loops->Lanes() == 1;
  plan.lanes = is_scalar ? 1 : plan.vector_bytes / kSortLaneBytes;
  // A record that holds a key has 32 bits left for a position.
  if (!is_topk && plan.length <= std::numeric_limits<uint32_t>::max()) {
    plan.keys = FindSortKeys(*inst.Get(attr::kToApply));
  }
  plan.sorted = plan.length;
  const int64_t k = inst.Get(attr::kK);
  if (is_topk && HasPlainOrder(shape.type()) &&
      plan.length > t::kMaxVectorsToSortWhole * plan.lanes &&
      plan.length >= t::kRowsOfKToSelect * k + plan.selecting_bytes / ByteWidth(shape.type())) {
    plan.capacity = 2 * k;
    plan.sorted = k;
  }
  if (is_topk || !plan.keys.empty()) ChooseMethod(inst, plan);
  ReserveScratch(shape.type(), plan);

  plan.cycles = static_cast<double>(plan.problems) * CyclesOfRow(plan);
  return plan;
}

LibraryPlan PlanSortCall(const Instruction& inst) { return PlanSort(inst, PlanOf(inst)); }

absl::Status PlanSortKernel(const CpuRequest& request, KernelPlan& plan) {
  const Instruction& inst = request.kernel.instruction();
  const int64_t best = request.features.Lanes(kSortLaneBytes);
  const bool is_scalar = (request.given.loops ? request.given.loops->Lanes() : best) == 1;
  const LaneChoice lanes = {is_scalar ? 1 : routines::kNarrowestVectorBytes / kSortLaneBytes, best,
                            routines::kWidestVectorBytes / kSortLaneBytes};
  HLOCC_RETURN_IF_ERROR(PlanLanes(request.given, PlanSort(inst, {}).length, lanes, plan));
  TakeNeeds(PlanSort(inst, plan), request.given, plan);
  return absl::OkStatus();
}

}  // namespace hlocc
