#include "lib/analysis/kernel.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

namespace hlocc {
namespace {

class Tracer {
 public:
  Tracer(IndexContext& context, const Kernel& kernel, const Instruction* stop_at,
         TraceLimits limits)
      : context_(context), kernel_(kernel), stop_at_(stop_at), limits_(limits) {}

  bool fits() const { return footprint.size <= limits_.size && divisions_ <= limits_.divisions; }

  // Recurses no deeper than a fusion is long, and those are bounded.
  void Visit(const Instruction* inst, const Index& index) {
    if (inst->Is(Opcode::kConstant) && inst->rank() == 0) return;
    divisions_ = std::max(divisions_, NestedDivisions(index));
    if (!fits() || !seen_.insert({inst, index}).second) return;
    const bool is_input = kernel_.InputNumber(inst) >= 0;
    if (is_input || inst->Is(Opcode::kIota) || inst == stop_at_) {
      const int level = std::min<int>(LevelOf(index), nests_.size() - 1);
      footprint.loads.push_back(
          {inst, index, nests_[level].trips, fold_, !is_input && inst->Is(Opcode::kIota)});
      Count(1, nests_[level]);
    } else if (inst->Is(Opcode::kGetTupleElement)) {
      Visit(inst->operand(0), index);
    } else if (IsFold(*inst)) {
      VisitFold(*inst, index);
    } else {
      Count(ElementCost(*inst), nests_.back());
      auto read_index = [&](const Instruction* array, const Index& at, int64_t limit) {
        return ReadIndex(array, at, limit);
      };
      VisitReads(ReadsOf(context_, *inst, index, read_index), inst->Is(Opcode::kConcatenate));
    }
  }

  Footprint footprint;

 private:
  struct Nest {
    double trips;
    int64_t copies;  // Of the code, since short folds are unrolled.
  };

  void Count(int64_t cost, const Nest& nest) {
    footprint.work += static_cast<double>(cost) * nest.trips;
    footprint.size += cost * nest.copies;
  }

  void VisitReads(const Reads& reads, bool between_arrays) {
    for (const Read& read : reads) {
      for (const Guard& guard : read.guards) footprint.borders.push_back({guard, between_arrays});
      Count(std::ssize(read.guards), nests_.back());
      Visit(read.operand, read.index);
    }
  }

  IndexExpr ReadIndex(const Instruction* array, const Index& index, int64_t limit) {
    Visit(array, index);
    auto [found, is_new] = read_indices_.try_emplace({array, index, limit});
    if (is_new) {
      found->second =
          context_.Variable({0, limit}, LevelOf(index), 1, Linearize(index, array->dims()));
    }
    return found->second;
  }

  void VisitFold(const Instruction& fold, const Index& index) {
    if (fold.Has(attr::kToApply)) {
      for (int64_t i = fold.operand_count() / 2; i < fold.operand_count(); ++i) {
        Visit(fold.operand(i), {});
      }
    }
    const Dims sizes = FoldSizes(fold);
    const int64_t steps = Product(sizes);
    if (steps == 0) return;
    const Index step = context_.Variables(sizes, static_cast<int>(nests_.size()));
    const bool outermost = fold_ < 0 && IsLongFold(fold);
    if (outermost) {
      fold_ = static_cast<int>(footprint.folds.size());
      footprint.folds.push_back({&fold, step, -footprint.work, -footprint.size});
    }
    const Nest outer = nests_.back();
    nests_.push_back({outer.trips * static_cast<double>(steps),
                      std::min<int64_t>(outer.copies * (IsLongFold(fold) ? 1 : steps), 1 << 30)});
    Count(ElementCost(fold), nests_.back());
    VisitReads(FoldReadsOf(context_, fold, index, step), false);
    nests_.pop_back();
    if (outermost) {
      footprint.folds.back().work += footprint.work;
      footprint.folds.back().size += footprint.size;
      fold_ = -1;
    }
  }

  IndexContext& context_;
  const Kernel& kernel_;
  const Instruction* stop_at_;
  TraceLimits limits_;
  int divisions_ = 0;
  absl::flat_hash_set<Element> seen_;
  absl::flat_hash_map<Element, IndexExpr> read_indices_;  // With the limit in place of the leaf.
  std::vector<Nest> nests_ = {{1, 1}};
  int fold_ = -1;
};

}  // namespace

Kernel::Kernel(const Instruction& inst) : inst_(&inst) {
  const Instruction* root = &inst;
  if (inst.Is(Opcode::kFusion)) {
    root = inst.Get(attr::kCalls)->root();
    for (const Instruction* member : root->parent()->instructions()) {
      if (member->Is(Opcode::kParameter) || (member == root && root->Is(Opcode::kTuple))) continue;
      body_.push_back(member);
    }
  } else {
    body_ = {&inst};
  }
  if (root->Is(Opcode::kTuple)) {
    for (const Instruction* operand : root->operands()) outputs_.push_back({operand});
  } else {
    const int64_t leaves = root->shape().leaf_count();
    for (int64_t i = 0; i < leaves; ++i) outputs_.push_back({root, {}, i});
  }
}

std::vector<Element> Kernel::OutputsAt(const Index& index) const {
  std::vector<Element> elements = outputs_;
  for (Element& element : elements) element.index = index;
  return elements;
}

int64_t Kernel::InputNumber(const Instruction* inst) const {
  if (!inst_->Is(Opcode::kFusion)) return inst == inst_ ? -1 : IndexOf(inst_->operands(), inst);
  return inst->Is(Opcode::kParameter) ? inst->Get(attr::kParameterNumber) : -1;
}

bool IsLongFold(const Instruction& inst) {
  return IsFold(inst) && Product(FoldSizes(inst)) > kMaxUnrolledFold;
}

int64_t ElementCost(const Instruction& inst) {
  if (inst.Has(attr::kToApply)) {
    int64_t cost = 0;
    for (const Instruction* step : inst.Get(attr::kToApply)->instructions()) {
      cost += ElementCost(*step);
    }
    return cost;
  }
  if (IsFold(inst)) return 1;
  if (!inst.IsElementwise()) return 0;
  const ElementType type = inst.operand(0)->type();
  int64_t cost = 1;
  if (inst.HasTrait(kExpensive)) cost = 16;
  if (inst.Is(Opcode::kDivide)) cost = IsInteger(type) ? 16 : 4;
  if (IsNarrowFloat(inst.type())) cost += 3;
  return IsComplex(type) ? 4 * cost : cost;
}

IndexExpr Footprint::Load::Address() const {
  return is_count ? index[source->Get(attr::kIotaDimension)] : Linearize(index, source->dims());
}

Footprint Trace(IndexContext& context, const Kernel& kernel, std::span<const Element> elements,
                const Instruction* stop_at) {
  Tracer tracer(context, kernel, stop_at, {});
  for (const Element& element : elements) tracer.Visit(element.inst, element.index);
  return std::move(tracer.footprint);
}

bool TraceFits(IndexContext& context, const Kernel& kernel, std::span<const Element> elements,
               TraceLimits limits) {
  Tracer tracer(context, kernel, nullptr, limits);
  for (const Element& element : elements) tracer.Visit(element.inst, element.index);
  return tracer.fits();
}

}  // namespace hlocc
