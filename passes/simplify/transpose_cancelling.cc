// Most ops do not care in which order the dimensions come. A program that transposes into a series
// of them and back, as front ends do around a pooling or a stencil written for another layout, can
// run the series in the order that its arrays already have:
//
//   transpose(reduce-window(exp(transpose(x))))  ->  reduce-window(exp(x)), in another window
//
// Each connected group of such ops takes the order, among those at its edge, that leaves the least
// to transpose.

#include <numeric>
#include <utility>

#include "lib/analysis/reducer.h"
#include "lib/ir/rewrite.h"
#include "passes/simplify/optimization.h"
#include "passes/simplify/queries.h"

namespace hlocc {
namespace {

// Smaller arrays stay in the first-level cache, in any order.
constexpr int64_t kMinElements = 1024;
// A last dimension is worth keeping if the other would be shorter than this, and so fill no vector.
constexpr int64_t kMinLastDimension = 4;
constexpr double kCostOfMovingRows = 0.125;  // Beside 1 for each element of a true transpose.
constexpr size_t kMaxOrders = 8;
constexpr int64_t kImageRank = 4;

bool FoldsInAnyOrder(const Instruction& inst) {
  return inst.shape().is_array() && SimpleReducerOps(*inst.Get(attr::kToApply));
}

// A gather that picks places along one dimension, and leaves them where it was: an upsampling of
// images. The rows of a table are better picked whole, in the order that it has.
bool IsTake(const Instruction& inst) {
  if (!inst.Is(Opcode::kGather) || inst.rank() != inst.operand(0)->rank() ||
      inst.rank() < kImageRank)
    return false;
  const Dims& picked = inst.Get(attr::kStartIndexMap);
  return picked.size() == 1 && inst.Get(attr::kCollapsedSliceDims) == picked &&
         inst.Get(attr::kOperandBatchingDims).empty() &&
         inst.Get(attr::kOffsetDims) == OtherDims(inst.rank(), picked);
}

// Whether an operand has the dimensions of the instruction, as a scalar and indices do not.
bool FollowsOrder(const Instruction& inst, int64_t operand) {
  return inst.operand(operand)->rank() > 0 && (operand == 0 || !IsTake(inst));
}

bool TakesAnyOrder(const Instruction* inst) {
  using enum Opcode;
  constexpr Opcode kMovements[] = {kPad,     kSlice,        kConcatenate,
                                   kReverse, kDynamicSlice, kDynamicUpdateSlice};
  return inst->shape().is_array() && inst->rank() > 1 && inst->control_predecessors().empty() &&
         (IsPlainElementwise(inst) || Contains(kMovements, inst->opcode()) || IsTake(*inst) ||
          (inst->Is(kReduceWindow) && FoldsInAnyOrder(*inst)));
}

// Leaves no transpose of a transpose, which other rules might move apart before they cancel.
Instruction* Transposed(Builder& b, Instruction* x, const Dims& order) {
  return x->Is(Opcode::kTranspose)
             ? b.Transpose(x->operand(0), Pick(x->Get(attr::kDimensions), order))
             : b.Transpose(x, order);
}

// Its operands are already in the new order.
Instruction* Permuted(Builder& b, const Instruction& inst, Operands operands, const Dims& order) {
  auto permuted = [&](const auto& list) {
    auto result = list;
    for (size_t i = 0; i < order.size(); ++i) result[i] = list[order[i]];
    return result;
  };
  if (inst.Is(Opcode::kDynamicSlice) || inst.Is(Opcode::kDynamicUpdateSlice)) {
    const auto starts = operands.end() - inst.rank();
    std::ranges::copy(permuted(Operands(starts, operands.end())), starts);
  }
  Instruction* result = b.Clone(inst, std::move(operands));
  result->set_shape(Shape(inst.type(), permuted(inst.dims())));
  auto permute = [&](auto key) {
    if (inst.Has(key)) result->Set(key(permuted(inst.Get(key))));
  };
  permute(attr::kPadding);
  permute(attr::kSlice);
  permute(attr::kWindow);
  permute(attr::kDynamicSliceSizes);
  if (inst.Is(Opcode::kGather)) {
    const Dims picked = Pick(InversePermutation(order), inst.Get(attr::kStartIndexMap));
    permute(attr::kSliceSizes);
    result->Set(attr::kStartIndexMap(picked));
    result->Set(attr::kCollapsedSliceDims(picked));
    result->Set(attr::kOffsetDims(OtherDims(inst.rank(), picked)));
  }
  if (inst.Has(attr::kDimensions))
    result->Set(attr::kDimensions(Pick(InversePermutation(order), inst.Get(attr::kDimensions))));
  return result;
}

// An array that enters or leaves a group, and the order of the group's dimensions that it has on
// the other side.
struct Edge {
  Dims sizes;
  Dims order;

  double CostFrom(const Dims& chosen) const {
    auto without_units = [&](Dims dims) {
      dims.erase(std::ranges::remove(dims, 1, [&](int64_t dim) { return sizes[dim]; }).begin(),
                 dims.end());
      return dims;
    };
    const Dims own = without_units(order), other = without_units(chosen);
    if (own == other) return 0;
    return static_cast<double>(Product(sizes)) *
           (own.back() == other.back() ? kCostOfMovingRows : 1);
  }
};

// Empty if the group is best as it is.
Dims ChooseOrder(const std::vector<Edge>& edges) {
  auto elements = [](const Edge& edge) { return Product(edge.sizes); };
  const Dims sizes = std::ranges::max(edges, {}, elements).sizes;
  if (Product(sizes) < kMinElements) return {};
  auto last = [&](const Dims& order) { return Squeezed(Pick(sizes, order)).back(); };
  std::vector<Dims> orders = {Iota(std::ssize(sizes))};
  for (const Edge& edge : edges) {
    if (orders.size() < kMaxOrders && !Contains(orders, edge.order) &&
        last(edge.order) >= std::min(last(orders[0]), kMinLastDimension)) {
      orders.push_back(edge.order);
    }
  }
  const auto best = std::ranges::min_element(orders, {}, [&](const Dims& order) {
    double cost = 0;
    for (const Edge& edge : edges) cost += edge.CostFrom(order);
    return cost;
  });
  return best == orders.begin() ? Dims{} : *best;
}

class Canceller {
 public:
  explicit Canceller(Computation& computation)
      : computation_(computation), groups_(computation.instructions().size()) {}

  absl::StatusOr<bool> Run() {
    std::iota(groups_.begin(), groups_.end(), 0);
    for (const Instruction* inst : computation_.instructions()) {
      for (int64_t i = 0; i < inst->operand_count(); ++i) {
        if (TakesAnyOrder(inst) && FollowsOrder(*inst, i) && TakesAnyOrder(inst->operand(i)))
          groups_[GroupOf(inst->operand(i))] = GroupOf(inst);
      }
    }
    for (const Instruction* inst : computation_.instructions()) FindEdges(inst);
    if (TakesAnyOrder(computation_.root())) AddEdge(computation_.root(), computation_.root());
    // Two groups around one transpose would trade orders for ever, so the later one waits.
    absl::flat_hash_map<int64_t, Dims> orders;
    absl::flat_hash_map<const Instruction*, Dims> chosen;
    for (const Instruction* inst : computation_.instructions()) {
      if (!TakesAnyOrder(inst)) continue;
      const int64_t group = GroupOf(inst);
      const auto [order, is_new] = orders.try_emplace(group);
      if (is_new && edges_.contains(group)) order->second = ChooseOrder(edges_[group]);
      if (order->second.empty()) continue;
      chosen[inst] = order->second;
      for (int64_t neighbour : std::exchange(neighbours_[group], {})) orders.try_emplace(neighbour);
    }
    if (chosen.empty()) return false;
    // transpose-folding would sink a transpose of one use back into the group.
    absl::flat_hash_map<std::pair<const Instruction*, Dims>, Instruction*> shared;
    return Rewrite(computation_, [&](Builder& b, Instruction* inst) -> Instruction* {
      const auto found = chosen.find(inst);
      if (inst->Is(Opcode::kTranspose) && inst->operand(0)->Is(Opcode::kTranspose))
        return Transposed(b, inst->operand(0), inst->Get(attr::kDimensions));
      if (found == chosen.end()) return nullptr;
      Operands operands = inst->operands();
      for (int64_t i = 0; i < inst->operand_count(); ++i) {
        if (!FollowsOrder(*inst, i)) continue;
        Instruction*& operand = operands[i];
        Instruction*& transposed = shared[{operand, found->second}];
        if (transposed == nullptr) transposed = Transposed(b, operand, found->second);
        operand = transposed;
      }
      return b.Transpose(Permuted(b, *inst, operands, found->second),
                         InversePermutation(found->second));
    });
  }

 private:
  int64_t GroupOf(const Instruction* inst) {
    int64_t i = inst->position();
    while (groups_[i] != i) i = groups_[i] = groups_[groups_[i]];
    return i;
  }

  // `outside` is what stands for the array there, or the array itself if it is needed as it is.
  void AddEdge(const Instruction* member, const Instruction* outside, Dims order = {}) {
    const int64_t group = GroupOf(member);
    if (!known_.insert({group, outside}).second) return;
    const Dims& sizes = outside->Is(Opcode::kTranspose) && outside->operand(0) == member
                            ? member->dims()
                            : outside->dims();
    edges_[group].push_back({sizes, order.empty() ? Iota(member->rank()) : order});
  }

  void FindEdges(const Instruction* inst) {
    for (int64_t i = 0; i < inst->operand_count(); ++i) {
      const Instruction* operand = inst->operand(i);
      const bool is_member = TakesAnyOrder(inst) && FollowsOrder(*inst, i);
      if (is_member == TakesAnyOrder(operand) || operand->rank() == 0) continue;
      if (!is_member && inst->Is(Opcode::kTranspose)) {
        AddEdge(operand, inst, inst->Get(attr::kDimensions));
      } else if (!is_member) {
        if (!inst->Is(Opcode::kReduce) || !FoldsInAnyOrder(*inst)) AddEdge(operand, operand);
      } else if (operand->Is(Opcode::kTranspose)) {
        AddEdge(inst, operand, InversePermutation(operand->Get(attr::kDimensions)));
        if (TakesAnyOrder(operand->operand(0))) {
          neighbours_[GroupOf(inst)].push_back(GroupOf(operand->operand(0)));
          neighbours_[GroupOf(operand->operand(0))].push_back(GroupOf(inst));
        }
      } else if (!operand->Is(Opcode::kBroadcast) && !operand->Is(Opcode::kIota)) {
        AddEdge(inst, operand);
      }
    }
  }

  Computation& computation_;
  Dims groups_;  // By position, another member of the same group, down to one that stands for it.
  absl::flat_hash_map<int64_t, std::vector<Edge>> edges_;
  absl::flat_hash_map<int64_t, Dims> neighbours_;  // The groups across a transpose.
  absl::flat_hash_set<std::pair<int64_t, const Instruction*>> known_;
};

}  // namespace

absl::StatusOr<bool> CancelTransposes(Module& module) {
  if (!CanOptimize(module)) return false;
  bool changed = false;
  for (Computation* computation : module.Computations()) {
    auto is_large_transpose = [](const Instruction* inst) {
      return inst->Is(Opcode::kTranspose) && inst->shape().element_count() >= kMinElements;
    };
    if (std::ranges::none_of(computation->instructions(), is_large_transpose)) continue;
    HLOCC_ASSIGN_OR_RETURN(const bool moved, Canceller(*computation).Run());
    changed |= moved;
  }
  return changed;
}

}  // namespace hlocc
