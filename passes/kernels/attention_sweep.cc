#include "passes/kernels/attention_sweep.h"

#include <algorithm>

#include "passes/kernels/outline.h"
#include "passes/planning/attention_form.h"

namespace hlocc {
namespace {

constexpr int64_t kVectorBytes = 16;
constexpr int64_t kWidthMultiple = 8;  // Of a matrix, which is padded to that,
constexpr int64_t kMinWidth = 16;      // and to this.
constexpr int64_t kMaxGivenCost = 24;  // In the units of ElementCost.
constexpr size_t kMaxEpilogue = 12;

bool WidensToF32(const Instruction& inst) {
  return inst.Is(Opcode::kConvert) && inst.type() == ElementType::kF32 &&
         IsNarrowFloat(inst.operand(0)->type());
}

class SweepBuilder {
 public:
  SweepBuilder(IndexContext& context, const ScoreSpace& space, const OperandTypes& types,
               const ScoreSpace::Fold& first)
      : context_(context),
        space_(space),
        types_(types),
        computation_(*first.inst->parent()),
        users_(computation_),
        b_(&computation_, first.inst),
        side_(first.side),
        groups_{space.batch, space.sides[side_], space.sides[1 - side_]},
        sizes_{Product(SizesOf(space.batch)), space.extent(side_), space.extent(1 - side_)} {}

  std::vector<std::pair<Instruction*, Instruction*>> Add(std::span<const SweptFold> folds) {
    const size_t start = computation_.instructions().size();
    FusionGroup group{.kind = FusionKind::kOutput};
    std::vector<std::pair<Instruction*, Instruction*>> replacements;
    for (const SweptFold& swept : folds) {
      Instruction* replaced = swept.fold->inst;
      group.outputs.push_back(swept.fold->values ? AddProduct(swept, replaced)
                                                 : AddReduction(*swept.fold));
      replacements.emplace_back(replaced, nullptr);
    }
    for (Instruction* inst : std::span(computation_.instructions()).subspan(start)) {
      if (!outside_.contains(inst)) group.members.push_back(inst);
    }
    Instruction* fusion = AddFusion(computation_, group);
    if (!IsAttention(*fusion)) return {};
    for (int64_t i = 0; i < std::ssize(folds); ++i) {
      Instruction* result = folds.size() == 1 ? fusion : b_.Element(fusion, i);
      const ScoreSpace::Fold& fold = *folds[i].fold;
      if (IsPadded(fold))
        result = Restored(b_.SliceInDim(result, 2, 0, fold.values->width()), fold);
      replacements[i].second = result;
    }
    return replacements;
  }

 private:
  // Puts an array into the form's dimensions, as the instruction that stood in its place would be.
  using Placer = absl::FunctionRef<Instruction*(Instruction*)>;

  static int64_t PaddedWidth(const ScoreSpace::Matrix& matrix) {
    return std::max(RoundUp(matrix.width(), kWidthMultiple), kMinWidth);
  }
  static bool IsPadded(const ScoreSpace::Fold& fold) {
    return fold.values && PaddedWidth(*fold.values) != fold.values->width();
  }

  static std::pair<const Instruction*, IndexExpr> KeyOf(const Instruction* inst,
                                                        const Index& index) {
    return {inst, Linearize(index, inst->dims())};
  }

  Instruction* Copy(const Instruction& inst, Operands operands, Shape shape) {
    Instruction* copy = b_.Clone(inst, std::move(operands));
    copy->set_shape(std::move(shape));
    return copy;
  }
  Instruction* Rearranged(const Instruction& like, Instruction* array) {
    return Copy(like, {array}, Shape(array->type(), like.dims()));
  }

  Instruction* Restored(Instruction* result, const ScoreSpace::Fold& fold) {
    const Axes column = fold.values ? Axes{fold.values->column} : Axes{};
    return Restore(b_, result, fold.inst->dims(), fold.index, {{groups_[0], groups_[1], column}});
  }

  Instruction* AddReduction(const ScoreSpace::Fold& fold) {
    Instruction* result = Copy(*fold.inst, {Member(fold.terms), fold.inst->operand(1)},
                               Shape(fold.inst->type(), {sizes_[0], sizes_[1]}));
    result->Set(attr::kDimensions(Dims{2}));
    reductions_[KeyOf(fold.inst, fold.index)] = result;
    return Restored(result, fold);
  }

  // `replaced` moves on to the end of the epilogue.
  Instruction* AddProduct(const SweptFold& swept, Instruction*& replaced) {
    const ScoreSpace::Fold& fold = *swept.fold;
    Instruction* terms = Member(swept.weights != nullptr ? swept.weights : fold.terms);
    const bool is_wide = NarrowSource(fold.terms)->type() == ElementType::kF32;
    const ElementType type = is_wide ? ElementType::kF32 : types_.at(fold.inst);
    if (WidensToF32(*terms) && terms->operand(0)->type() == type) terms = terms->operand(0);
    terms = b_.Convert(terms, type);
    Instruction* result = Dot(*fold.inst, terms, AddMatrix(*fold.values, 2), 1);
    if (swept.total != nullptr) {
      result->set_shape(result->shape().WithType(ElementType::kF32));
      const auto sum = std::ranges::find(space_.folds, swept.total, &ScoreSpace::Fold::inst);
      result = b_.Convert(Divided(result, reductions_.at(KeyOf(sum->inst, sum->index))),
                          fold.inst->type());
    }
    if (IsPadded(fold)) return result;
    const std::vector<Instruction*> epilogue = EpilogueOf(fold);
    if (!epilogue.empty() && Divisor(*epilogue[0], fold) != nullptr && !result->Is(Opcode::kDot))
      return Restored(result, fold);
    for (const Instruction* inst : epilogue) {
      if (Instruction* sum = Divisor(*inst, fold)) result = Divided(result, sum);
    }
    result = Restored(result, fold);
    for (Instruction* inst : epilogue) {
      if (Divisor(*inst, fold) == nullptr) {
        Operands operands = inst->operands();
        for (Instruction*& x : operands) x = x == replaced ? result : Splat(x, x->dims());
        result = b_.Clone(*inst, std::move(operands));
      }
      replaced = inst;
    }
    return result;
  }

  Instruction* Divided(Instruction* product, Instruction* sum) {
    return b_.Op(Opcode::kDivide, {product, b_.Broadcast(sum, product->dims(), {0, 1})});
  }

  // The sum in this sweep by which `inst` divides the product, or null.
  Instruction* Divisor(const Instruction& inst, const ScoreSpace::Fold& fold) {
    if (!inst.Is(Opcode::kDivide) || inst.operand(0) != fold.inst) return nullptr;
    const Element source = SourceOf(context_, {inst.operand(1), fold.index});
    const auto found = reductions_.find(KeyOf(source.inst, source.index));
    return found != reductions_.end() && PlainReduction(*found->second) == Opcode::kAdd
               ? found->second
               : nullptr;
  }

  std::vector<Instruction*> EpilogueOf(const ScoreSpace::Fold& fold) {
    std::vector<Instruction*> epilogue;
    for (Instruction* last = fold.inst; epilogue.size() < kMaxEpilogue; last = epilogue.back()) {
      if (last == computation_.root() || users_.Of(last).size() != 1) break;
      Instruction* user = users_.Of(last)[0];
      const bool is_own =
          user->IsElementwise() && ElementCost(*user) <= kMaxGivenCost / 3 &&
          std::ranges::count_if(user->operands(), IsScalarSplat) + 1 == user->operand_count();
      if (!is_own && !OnlyPermutes(*user) && Divisor(*user, fold) == nullptr) break;
      epilogue.push_back(user);
    }
    return epilogue;
  }

  Instruction* Splat(Instruction* splat, const Dims& sizes) {
    while (OnlyRearranges(*splat)) splat = splat->operand(0);
    return b_.Broadcast(splat, sizes);
  }

  Instruction* Dot(const Instruction& like, Instruction* left, Instruction* right, int64_t summed) {
    const Dims sizes = {sizes_[0], sizes_[1], right->dims()[3 - summed]};
    Instruction* dot = Copy(like, {left, right}, Shape(like.type(), sizes));
    dot->Set(attr::kLhsBatchDims(Dims{0}));
    dot->Set(attr::kRhsBatchDims(Dims{0}));
    dot->Set(attr::kLhsContractingDims(Dims{2}));
    dot->Set(attr::kRhsContractingDims(Dims{summed}));
    // Narrow operands are multiplied exactly, whatever is asked for.
    if (IsNarrowFloat(left->type())) dot->Erase(attr::kDotAlgorithm);
    return dot;
  }

  // `group` is that of its lines.
  Instruction* AddMatrix(const ScoreSpace::Matrix& matrix, int group) {
    const ElementType type = types_.at(matrix.dot);
    std::vector<const Instruction*> chain;
    Instruction* array = matrix.inst();
    Index index = matrix.index;
    for (; OnlyRearranges(*array) || (array->type() != type && WidensToF32(*array));
         array = array->operand(0)) {
      if (OnlyRearranges(*array)) chain.insert(chain.begin(), array);
      index = OperandIndex(context_, *array, index);
    }
    Instruction*& arranged = matrices_[{KeyOf(array, index), group, type, matrix.width()}];
    if (arranged != nullptr) return arranged;

    const size_t start = computation_.instructions().size();
    arranged = b_.Convert(array, type);
    for (const Instruction* inst : chain) arranged = Rearranged(*inst, arranged);
    arranged = Arrange(b_, arranged, matrix.index, {{groups_[0], groups_[group], {matrix.column}}});
    if (const int64_t padding = PaddedWidth(matrix) - matrix.width(); padding > 0) {
      arranged = b_.Op(Opcode::kPad, {arranged, b_.Splat(Shape(type), 0)},
                       {attr::kPadding(std::vector<PadDim>{{}, {}, {.high = padding}})});
    }
    // What cannot be copied in vectors from where it lies is first stored in the form's order.
    if (SourceOf(arranged) != array || !HasAlignedRuns(arranged, kVectorBytes / ByteWidth(type))) {
      outside_.insert(computation_.instructions().begin() + static_cast<ptrdiff_t>(start),
                      computation_.instructions().end());
    }
    return arranged;
  }

  Instruction* Member(const Instruction* inst) {
    while (OnlyPermutes(*inst)) inst = inst->operand(0);
    const Index& index = space_.members.at(inst);
    if (const auto known = copies_.find(KeyOf(inst, index)); known != copies_.end())
      return known->second;
    if (const auto scores = space_.scores.find(inst); scores != space_.scores.end()) {
      Instruction* rows = AddMatrix(scores->second[side_], 1);
      Instruction* dot = Dot(*inst, rows, AddMatrix(scores->second[1 - side_], 2), 2);
      return copies_[KeyOf(inst, index)] = dot;
    }
    auto place = [&](Instruction* array) { return Arrange(b_, array, index, groups_); };
    Operands operands;
    for (Instruction* operand : inst->operands()) {
      operands.push_back(space_.members.contains(operand) ? Member(operand)
                                                          : Given(operand, index, place));
    }
    return copies_[KeyOf(inst, index)] = Copy(*inst, operands, Shape(inst->type(), sizes_));
  }

  Instruction* Given(Instruction* inst, const Index& index, Placer place) {
    if (OnlyRearranges(*inst)) {
      return Given(inst->operand(0), OperandIndex(context_, *inst, index),
                   [&](Instruction* array) { return place(Rearranged(*inst, array)); });
    }
    const auto key = KeyOf(inst, index);
    if (const auto known = copies_.find(key); known != copies_.end()) return known->second;
    Instruction* copy = nullptr;
    if (const auto reduction = reductions_.find(key); reduction != reductions_.end()) {
      copy = b_.Broadcast(reduction->second, sizes_, {0, 1});
    } else if (int64_t budget = kMaxGivenCost; IsComputed(inst, index, budget) && budget >= 0) {
      Operands operands;
      for (Instruction* operand : inst->operands())
        operands.push_back(Given(operand, index, place));
      copy = Copy(*inst, operands, Shape(inst->type(), sizes_));
    } else if (inst->rank() == 0) {
      copy = b_.Broadcast(inst, sizes_);
    } else {
      copy = place(inst->Is(Opcode::kIota) ? b_.Clone(*inst, {}) : inst);
    }
    return copies_[key] = copy;
  }

  // Whether it is better computed for each score than stored: if it would be a large array, or
  // reads none. Takes its cost from the budget, and stops when that is overdrawn.
  bool IsComputed(const Instruction* inst, const Index& index, int64_t& budget) {
    auto varies = [&](const Axes& axes) {
      return std::ranges::any_of(axes, [&](auto& axis) { return DependsOn(index, axis); });
    };
    if (!inst->IsElementwise() || inst->rank() == 0) return false;
    const bool is_large = varies(groups_[1]) && varies(groups_[2]);
    int64_t left = budget - std::max<int64_t>(ElementCost(*inst), 1);
    for (const Instruction* operand : inst->operands()) {
      if (left < 0) break;
      const Element source = SourceOf(context_, {operand, index});
      const bool is_free = source.inst->Is(Opcode::kIota) || source.inst->rank() == 0;
      if (!is_free && !IsComputed(source.inst, source.index, left) && !is_large) return false;
    }
    if (left < 0 && !is_large) return false;
    budget = left;
    return true;
  }

  using Key = std::pair<const Instruction*, IndexExpr>;  // An array, and an address in it.

  IndexContext& context_;
  const ScoreSpace& space_;
  const OperandTypes& types_;
  Computation& computation_;
  const Users users_;
  Builder b_;
  const int side_;
  const std::array<Axes, 3> groups_;  // Of the batch, the rows and the keys.
  const Dims sizes_;
  absl::flat_hash_map<Key, Instruction*> copies_;
  absl::flat_hash_map<Key, Instruction*> reductions_;
  absl::flat_hash_map<std::tuple<Key, int, ElementType, int64_t>, Instruction*> matrices_;
  absl::flat_hash_set<const Instruction*> outside_;  // The new instructions that are not fused.
};

}  // namespace

std::vector<std::pair<Instruction*, Instruction*>> AddSweep(IndexContext& context,
                                                            const ScoreSpace& space,
                                                            const OperandTypes& types,
                                                            std::span<const SweptFold> folds) {
  return SweepBuilder(context, space, types, *folds[0].fold).Add(folds);
}

const Instruction* NarrowSource(const Instruction* inst) {
  while (OnlyRearranges(*inst) || WidensToF32(*inst)) inst = inst->operand(0);
  return inst;
}

}  // namespace hlocc
