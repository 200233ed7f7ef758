#include "passes/kernels/score_space.h"

#include <algorithm>

#include "passes/planning/attention_form.h"
#include "passes/planning/kernel_kind.h"

namespace hlocc {
namespace {

constexpr size_t kMaxMembers = 96;
constexpr int kMaxStepsToScores = 24;  // From a member back to another dot.

Axes Joined(std::span<const Axes> groups) {
  Axes all;
  for (const Axes& group : groups) all.insert(all.end(), group.begin(), group.end());
  return all;
}

Index PickIndex(const Index& index, const Dims& dims) {
  Index picked;
  for (int64_t dim : dims) picked.push_back(index[dim]);
  return picked;
}

// The positions of `axes`, in the order in which they lie in an array with this address.
Dims OrderInMemory(const IndexExpr& address, const Axes& axes) {
  Dims order = Iota(std::ssize(axes));
  std::ranges::stable_sort(order, std::greater(),
                           [&](int64_t i) { return address.CoefficientOf(axes[i].AsAtom()); });
  return order;
}

// Whether the array has just one element for each value of the axes, and is a transpose of them.
bool Spans(const Instruction* array, const Index& index, std::span<const Axes> groups) {
  const Axes axes = Joined(groups);
  const IndexExpr address = Linearize(index, array->dims());
  const Axes ordered = PickIndex(axes, OrderInMemory(address, axes));
  return address == Linearize(ordered, SizesOf(ordered)) &&
         Product(SizesOf(axes)) == array->shape().element_count();
}

bool KeepsElements(const Instruction& inst) {
  return OnlyPermutes(inst) ||
         (inst.IsElementwise() && std::ranges::all_of(inst.operands(), [&](const Instruction* x) {
            return x->dims() == inst.dims();
          }));
}

class Search {
 public:
  Search(IndexContext& context, const Users& users) : context_(context), users_(users) {}

  std::optional<ScoreSpace> From(Instruction* dot) {
    const Index index = context_.Variables(dot->dims());
    auto axes = [&](const Dims& dims) {
      Axes picked = PickIndex(index, dims);
      picked.erase(std::ranges::remove(picked, IndexExpr()).begin(), picked.end());
      return picked;
    };
    const ProductDims dims = DimsOfProduct(*dot);
    space_.batch = axes(dims.batch);
    space_.sides = {axes(dims.rows), axes(dims.columns)};
    for (Axes& side : space_.sides) {
      if (side.empty()) return std::nullopt;
      std::ranges::stable_sort(side, std::greater(),
                               [](const IndexExpr& axis) { return axis.Range().hi; });
    }
    if (!AddScores(dot, index)) return std::nullopt;
    for (size_t i = 0; i < found_.size(); ++i) {
      if (found_.size() > kMaxMembers || !Expand(found_[i])) return std::nullopt;
    }
    if (!IsClosed()) return std::nullopt;
    std::ranges::sort(space_.folds, {}, [](const auto& fold) { return fold.inst->position(); });
    return std::move(space_);
  }

 private:
  bool AddMember(Instruction* inst, const Index& index) {
    const auto [known, is_new] = space_.members.try_emplace(inst, index);
    if (is_new) found_.push_back(inst);
    return Spans(inst, index, {{space_.batch, space_.sides[0], space_.sides[1]}}) &&
           Linearize(known->second, inst->dims()) == Linearize(index, inst->dims());
  }

  // Equal widths share a variable, so that a matrix that two dots read has one index.
  IndexExpr Column(int64_t width) {
    auto [found, is_new] = columns_.try_emplace(width);
    if (is_new) found->second = context_.Variable({0, width - 1});
    return found->second;
  }

  bool BelongsTo(const ScoreSpace::Matrix& matrix, int side) const {
    return Spans(matrix.inst(), matrix.index,
                 {{space_.batch, space_.sides[side], {matrix.column}}});
  }

  bool AddScores(Instruction* dot, const Index& index) {
    const Dims sizes = FoldSizes(*dot);
    if (Product(sizes) < 2) return false;
    const IndexExpr column = Column(Product(sizes));
    const Reads reads = FoldReadsOf(context_, *dot, index, context_.Delinearize(column, sizes));
    for (int first : {0, 1}) {
      const std::array<ScoreSpace::Matrix, 2> matrices = {
          {{dot, first, reads[first].index, column},
           {dot, 1 - first, reads[1 - first].index, column}}};
      if (!BelongsTo(matrices[0], 0) || !BelongsTo(matrices[1], 1)) continue;
      space_.scores.try_emplace(dot, matrices);
      return AddMember(dot, index);
    }
    return false;
  }

  // Takes in the dots that an operand of a member is made from. Their users then lead back to it.
  void SeekScores(Instruction* inst, const Index& index, int steps) {
    if (space_.members.contains(inst) || !sought_.insert(inst).second) return;
    if (inst->Is(Opcode::kDot)) AddScores(inst, index);
    if (!KeepsElements(*inst) || steps == 0) return;
    const Index next = OperandIndex(context_, *inst, index);
    for (Instruction* operand : inst->operands()) SeekScores(operand, next, steps - 1);
  }

  bool Expand(Instruction* member) {
    const Index index = space_.members.at(member);
    if (member == member->parent()->root()) return false;
    for (Instruction* user : users_.Of(member)) {
      const bool fits = KeepsElements(*user)
                            ? AddMember(user, *ForwardIndex(context_, *user, index))
                            : AddFold(user, member, index);
      if (!fits) return false;
    }
    if (!member->IsElementwise()) return true;
    for (Instruction* operand : member->operands()) SeekScores(operand, index, kMaxStepsToScores);
    return true;
  }

  bool AddFold(Instruction* inst, Instruction* terms, const Index& index) {
    ScoreSpace::Fold fold{inst, terms};
    Axes column;
    if (inst->Is(Opcode::kDot)) {
      if (!FindValues(fold, index)) return false;
      column = {fold.values->column};
    } else if (const std::optional<Opcode> op = PlainReduction(*inst)) {
      fold.op = *op;
      fold.index = PickIndex(index, OtherDims(terms->rank(), inst->Get(attr::kDimensions)));
    } else {
      return false;
    }
    for (fold.side = 0; fold.side < 2; ++fold.side) {
      if (!Spans(inst, fold.index, {{space_.batch, space_.sides[fold.side], column}}) ||
          (fold.values && !BelongsTo(*fold.values, 1 - fold.side))) {
        continue;
      }
      space_.folds.push_back(std::move(fold));
      return true;
    }
    return false;
  }

  bool FindValues(ScoreSpace::Fold& fold, const Index& index) {
    const Instruction& dot = *fold.inst;
    const int terms = dot.operand(0) == fold.terms ? 0 : 1;
    const std::array batch = {dot.Get(attr::kLhsBatchDims), dot.Get(attr::kRhsBatchDims)};
    const std::array summed = {dot.Get(attr::kLhsContractingDims),
                               dot.Get(attr::kRhsContractingDims)};
    auto free = [&](int i) { return OtherDims(dot.operand(i)->rank(), batch[i], summed[i]); };
    const Dims widths = Pick(dot.operand(1 - terms)->dims(), free(1 - terms));
    if (Product(widths) < 2) return false;
    const IndexExpr column = Column(Product(widths));
    std::array<Axes, 3> parts = {PickIndex(index, batch[terms])};
    parts[1 + terms] = PickIndex(index, free(terms));
    parts[2 - terms] = context_.Delinearize(column, widths);
    fold.index = Joined(parts);
    const Reads reads = FoldReadsOf(context_, dot, fold.index, PickIndex(index, summed[terms]));
    fold.values = {fold.inst, 1 - terms, reads[1 - terms].index, column};
    return true;
  }

  // Whether no matrix is itself made of the scores, and nothing is both a member and a fold.
  bool IsClosed() const {
    auto is_member = [&](const Instruction* inst) { return space_.members.contains(inst); };
    return std::ranges::none_of(space_.folds, [&](const ScoreSpace::Fold& fold) {
      return is_member(fold.inst) || (fold.values && is_member(fold.values->inst()));
    });
  }

  IndexContext& context_;
  const Users& users_;
  ScoreSpace space_;
  std::vector<Instruction*> found_;
  absl::flat_hash_set<const Instruction*> sought_;
  absl::flat_hash_map<int64_t, IndexExpr> columns_;
};

}  // namespace

Dims SizesOf(const Axes& axes) {
  Dims sizes;
  for (const IndexExpr& axis : axes) sizes.push_back(axis.Range().hi + 1);
  return sizes;
}

std::optional<ScoreSpace> ScoreSpace::Find(IndexContext& context, const Users& users,
                                           Instruction* dot) {
  if (dot->shape().element_count() == 0) return std::nullopt;
  return Search(context, users).From(dot);
}

Instruction* Arrange(Builder& b, Instruction* array, const Index& index,
                     std::span<const Axes> groups) {
  const Axes axes = Joined(groups);
  const Dims order = OrderInMemory(Linearize(index, array->dims()), axes);
  Dims sizes;
  for (const Axes& group : groups) sizes.push_back(Product(SizesOf(group)));
  if (!std::ranges::is_sorted(order))
    array = b.Transpose(b.Reshape(array, Pick(SizesOf(axes), order)), InversePermutation(order));
  return b.Reshape(array, sizes);
}

Instruction* Restore(Builder& b, Instruction* arranged, const Dims& sizes, const Index& index,
                     std::span<const Axes> groups) {
  const Axes axes = Joined(groups);
  const Dims order = OrderInMemory(Linearize(index, sizes), axes);
  if (!std::ranges::is_sorted(order))
    arranged = b.Transpose(b.Reshape(arranged, SizesOf(axes)), order);
  return b.Reshape(arranged, sizes);
}

}  // namespace hlocc
