#include "lib/analysis/cost.h"

#include <cmath>

#include "lib/analysis/matrix_flops.h"
#include "lib/analysis/reducer.h"
#include "lib/analysis/while_loop.h"
#include "lib/ir/custom_call.h"

namespace hlocc {
namespace {

double Bytes(const Instruction* inst) { return static_cast<double>(inst->shape().byte_size()); }
double Elements(const Instruction* inst) {
  return static_cast<double>(inst->shape().element_count());
}

// The size of the result, or of its first array if it is a tuple.
double ResultElements(const Instruction& inst) {
  const Shape& shape = inst.shape();
  return static_cast<double>((shape.elements().empty() ? shape : shape.element(0)).element_count());
}

double WindowSize(const Instruction& inst) {
  double size = 1;
  for (const WindowDim& dim : inst.Get(attr::kWindow)) size *= static_cast<double>(dim.size);
  return size;
}

// Instructions that only name bytes which are already somewhere.
bool IsFree(const Instruction& inst) {
  for (Opcode opcode : {Opcode::kParameter, Opcode::kConstant, Opcode::kTuple, Opcode::kBitcast,
                        Opcode::kGetTupleElement, Opcode::kReshape, Opcode::kOptBarrier}) {
    if (inst.Is(opcode)) return true;
  }
  return false;
}

// For an instruction that changes part of its operand `i`, the operand that holds the changes.
const Instruction* UpdateOf(const Instruction& inst, int64_t i) {
  if (inst.Is(Opcode::kDynamicUpdateSlice) && i == 0) return inst.operand(1);
  const int64_t arrays = inst.operand_count() / 2;
  return inst.Is(Opcode::kScatter) && i < arrays ? inst.operand(arrays + 1 + i) : nullptr;
}

double BytesWritten(const Instruction& inst) {
  if (inst.operands().empty() || UpdateOf(inst, 0) == nullptr) return Bytes(&inst);
  double bytes = 0;
  for (int64_t i = 0; const Instruction* update = UpdateOf(inst, i); ++i) {
    bytes += std::min(Bytes(update), Bytes(inst.operand(i)));
  }
  return bytes;
}

// The share of operand `i` that is read to compute the share `wanted` of the result.
double ShareRead(const Instruction& inst, int64_t i, double wanted) {
  const Instruction* operand = inst.operand(i);
  if (wanted == 0 || (operand->shape().is_array() && Elements(operand) == 0)) return 0;
  if (const Instruction* update = UpdateOf(inst, i)) {
    return inst.Is(Opcode::kScatter) ? std::min(1.0, Elements(update) / Elements(operand)) : 0;
  }
  if (inst.IsElementwise() || (inst.HasTrait(kMovesData) && i == 0)) {
    return std::min(1.0, wanted * Elements(&inst) / Elements(operand));
  }
  return 1;
}

double ProductFlops(const Instruction& inst) {
  const Instruction* lhs = inst.operand(0);
  double terms = 0;
  if (inst.Is(Opcode::kConvolution)) {
    const int64_t features = inst.Get(attr::kDimLabels).kernel_input_feature;
    terms = WindowSize(inst) * static_cast<double>(inst.operand(1)->dims()[features]);
  } else {
    terms = static_cast<double>(Product(Pick(lhs->dims(), inst.Get(attr::kLhsContractingDims))));
  }
  return (IsComplex(inst.type()) ? 8 : 2) * terms * ResultElements(inst);
}

double Log2(double size) { return std::log2(std::max(size, 2.0)); }

}  // namespace

Cost& Cost::operator+=(const Cost& other) {
  flops += other.flops;
  transcendentals += other.transcendentals;
  bytes_read += other.bytes_read;
  bytes_written += other.bytes_written;
  trip_counts_known &= other.trip_counts_known;
  return *this;
}

Cost Cost::operator*(double times) const {
  return {flops * times, transcendentals * times, bytes_read * times, bytes_written * times,
          trip_counts_known};
}

Cost CostAnalysis::Arithmetic(const Instruction& inst) {
  const auto apply = [&](AttrKey<Computation*> key, double times) {
    Cost cost = Of(*inst.Get(key)) * times;
    cost.bytes_read = cost.bytes_written = 0;
    return cost;
  };
  const double results = ResultElements(inst);
  if (inst.HasTrait(kMathFunction)) return {.transcendentals = results};
  if (inst.IsElementwise()) return {.flops = results * (inst.Is(Opcode::kMultiplyAdd) ? 2 : 1)};
  if (inst.operands().empty()) return {};
  const Instruction* first = inst.operand(0);
  switch (inst.opcode()) {
    case Opcode::kDot:
    case Opcode::kScaledDot:
    case Opcode::kRaggedDot:
    case Opcode::kConvolution:
      return {.flops = ProductFlops(inst)};
    case Opcode::kReduce:
    case Opcode::kMap:
      return apply(attr::kToApply, Elements(first));
    case Opcode::kScan:
      return apply(attr::kToApply,
                   static_cast<double>(first->dims()[inst.Get(attr::kDimensions)[0]]));
    case Opcode::kReduceWindow:
      return apply(attr::kToApply, results * (MatchCumulative(inst) ? 1 : WindowSize(inst)));
    case Opcode::kSelectAndScatter: {
      const double windows = Elements(inst.operand(1));
      return apply(attr::kSelect, windows * WindowSize(inst)) += apply(attr::kScatter, windows);
    }
    case Opcode::kScatter:
      return apply(attr::kToApply, Elements(inst.operands().back()));
    case Opcode::kSort: {
      const auto length = static_cast<double>(first->dims()[inst.Get(attr::kDimensions)[0]]);
      return apply(attr::kToApply, Elements(first) * Log2(length));
    }
    case Opcode::kTopk:
      return {.flops = Elements(first) * Log2(static_cast<double>(inst.Get(attr::kK)))};
    case Opcode::kFft:
      return {.flops = 5 * std::min(results, Elements(first)) *
                       Log2(static_cast<double>(Product(inst.Get(attr::kFftLength))))};
    case Opcode::kCholesky:
    case Opcode::kTriangularSolve:
      return {.flops = MatrixFlops(AsLapackCall(inst))};
    case Opcode::kCustomCall: {
      if (!IsCustomCall(inst, CustomCallKind::kLapack)) return {};
      const absl::StatusOr<LapackCall> call = ParseLapackCall(inst);
      return {.flops = call.ok() ? MatrixFlops(*call) : 0};
    }
    default:
      return {};
  }
}

// Walks back from the root, noting what share of each instruction's elements is wanted.
Cost CostAnalysis::OfFusion(const Instruction& fusion) {
  const Computation& body = *fusion.Get(attr::kCalls);
  const Instruction* root = body.root();
  std::vector<double> wanted(body.instructions().size());
  std::vector<bool> is_result(wanted.size());
  wanted[root->position()] = 1;
  is_result[root->position()] = true;
  Cost cost;
  for (auto it = body.instructions().rbegin(); it != body.instructions().rend(); ++it) {
    const Instruction& inst = **it;
    const double share = std::min(1.0, wanted[inst.position()]);
    const bool stored = is_result[inst.position()];
    Cost inner = inst.CalledComputations().empty() ? Arithmetic(inst) : Of(inst);
    inner.bytes_read = inst.Is(Opcode::kParameter) ? Bytes(&inst) : 0;
    inner.bytes_written = stored && !inst.Is(Opcode::kTuple) ? BytesWritten(inst) : 0;
    cost += inner * share;
    for (int64_t i = 0; i < inst.operand_count(); ++i) {
      const int64_t operand = inst.operand(i)->position();
      // Only a result is updated in place.
      wanted[operand] += !stored && UpdateOf(inst, i) ? share : ShareRead(inst, i, share);
      if (stored && inst.Is(Opcode::kTuple)) is_result[operand] = true;
    }
  }
  return cost;
}

Cost CostAnalysis::Of(const Instruction& inst) {
  if (IsFree(inst)) return {};
  if (inst.Is(Opcode::kFusion)) return OfFusion(inst);
  if (inst.Is(Opcode::kWhile)) {
    const std::optional<int64_t> trips = TripCount(inst);
    Cost cost = Of(*inst.Get(attr::kBody));
    cost += Of(*inst.Get(attr::kCondition));
    cost.trip_counts_known &= trips.has_value();
    return cost * static_cast<double>(trips.value_or(1));
  }
  if (inst.HasTrait(kControlFlow)) {
    const auto weight = [](const Cost& c) { return c.flops + c.transcendentals + c.bytes(); };
    Cost costliest;
    for (const Computation* callee : inst.CalledComputations()) {
      if (const Cost cost = Of(*callee); weight(cost) > weight(costliest)) costliest = cost;
    }
    return costliest;
  }
  Cost cost = Arithmetic(inst);
  for (int64_t i = 0; i < inst.operand_count(); ++i) {
    cost.bytes_read += ShareRead(inst, i, 1) * Bytes(inst.operand(i));
  }
  cost.bytes_written = BytesWritten(inst);
  return cost;
}

Cost CostAnalysis::Of(const Computation& computation) {
  // Callees are totalled first, so that costing an instruction never descends.
  std::vector<const Computation*> pending = {&computation};
  while (!pending.empty()) {
    const Computation* next = pending.back();
    if (totals_.contains(next)) {
      pending.pop_back();
      continue;
    }
    for (const Instruction* inst : next->instructions()) {
      for (const Computation* callee : inst->CalledComputations()) {
        if (!totals_.contains(callee)) pending.push_back(callee);
      }
    }
    if (pending.back() != next) continue;
    Cost total;
    for (const Instruction* inst : next->instructions()) total += Of(*inst);
    totals_[next] = total;
  }
  return totals_.at(&computation);
}

}  // namespace hlocc
