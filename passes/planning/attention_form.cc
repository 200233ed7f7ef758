#include "passes/planning/attention_form.h"

#include <algorithm>
#include <cmath>

#include "lib/analysis/reducer.h"
#include "passes/planning/kernel_kind.h"

namespace hlocc {
namespace {

bool SumsInF32(ElementType type) {
  return type == ElementType::kF32 || type == ElementType::kF16 || type == ElementType::kBF16;
}

bool IsMatrix(const Instruction* inst) {
  return SourceOf(inst)->Is(Opcode::kParameter) && inst->shape().element_count() > 0;
}

// Whether it sums the last dimension of its left operand with dimension `summed` of a matrix.
bool IsBatchedProduct(const Instruction& dot, int64_t summed) {
  return dot.Is(Opcode::kDot) && dot.operand(0)->rank() == 3 && dot.operand(1)->rank() == 3 &&
         dot.Get(attr::kLhsBatchDims) == Dims{0} && dot.Get(attr::kRhsBatchDims) == Dims{0} &&
         dot.Get(attr::kLhsContractingDims) == Dims{2} &&
         dot.Get(attr::kRhsContractingDims) == Dims{summed} && IsMatrix(dot.operand(1)) &&
         SumsInF32(dot.operand(0)->type()) && SumsInF32(dot.operand(1)->type()) &&
         SumsInF32(dot.type());
}

}  // namespace

std::optional<AttentionForm> AttentionForm::Of(const Kernel& kernel) {
  if (std::ssize(kernel.body()) > kMaxFusionSize) return std::nullopt;
  AttentionForm form;
  for (const Element& output : kernel.OutputsAt({})) {
    if (!form.AddFold(output.inst)) return std::nullopt;
  }
  form.outputs = std::ssize(form.folds);
  for (size_t i = 0; i < form.folds.size(); ++i) {
    Fold fold = form.folds[i];  // More may be added meanwhile.
    if (!form.AddTerms(fold)) return std::nullopt;
    if (fold.divisor != nullptr) fold.total = form.FoldSpreadBy(fold.divisor, Opcode::kAdd);
    if (fold.divisor != nullptr && fold.total < 0) return std::nullopt;
    form.folds[i] = std::move(fold);
  }
  return form;
}

bool AttentionForm::AddFold(const Instruction* output) {
  Fold fold{output};
  while (!IsFold(*fold.inst)) {
    const Instruction* inst = fold.inst;
    if (!inst->IsElementwise() && !OnlyPermutes(*inst)) return false;
    fold.epilogue.insert(fold.epilogue.begin(), inst);
    Operands others = inst->operands();
    others.erase(std::ranges::remove_if(others, IsScalarSplat).begin(), others.end());
    if (inst->Is(Opcode::kDivide) && others.size() == 2 && others[0]->Is(Opcode::kDot)) {
      fold.divisor = others[1];
    } else if (others.size() != 1) {
      return false;
    }
    fold.inst = others[0];
  }
  if (!IsBatchedProduct(*fold.inst, 1)) {
    const std::optional<Opcode> op = PlainReduction(*fold.inst);
    if (!op || fold.terms()->rank() != 3 || fold.inst->Get(attr::kDimensions) != Dims{2})
      return false;
    fold.op = *op;
  }
  const Dims& sizes = fold.terms()->dims();
  if (Product(sizes) == 0 || (!folds.empty() && sizes != folds[0].terms()->dims()) ||
      std::ranges::count(folds, fold.inst, &Fold::inst) > 0) {
    return false;
  }
  batches = sizes[0];
  rows = sizes[1];
  keys = sizes[2];
  folds.push_back(std::move(fold));
  return true;
}

int64_t AttentionForm::FoldSpreadBy(const Instruction* broadcast, Opcode op) {
  if (!broadcast->Is(Opcode::kBroadcast) || broadcast->Get(attr::kDimensions) != Dims{0, 1} ||
      PlainReduction(*broadcast->operand(0)) != op) {
    return -1;
  }
  const int64_t number =
      std::ranges::find(folds, broadcast->operand(0), &Fold::inst) - folds.begin();
  return number < std::ssize(folds) || AddFold(broadcast->operand(0)) ? number : -1;
}

bool AttentionForm::AddTerms(Fold& fold) {
  std::vector<const Instruction*> path = {fold.terms()};
  auto descend = [&](Opcode opcode) -> const Instruction* {
    while (path.back()->Is(Opcode::kConvert)) path.push_back(path.back()->operand(0));
    const Instruction* found = path.back();
    if (!found->Is(opcode)) return nullptr;
    path.push_back(found->operand(0));
    return found;
  };
  const Instruction* weights = fold.op == Opcode::kAdd ? descend(Opcode::kExponential) : nullptr;
  if (const Instruction* exponent = weights != nullptr ? descend(Opcode::kSubtract) : nullptr)
    fold.maximum = FoldSpreadBy(exponent->operand(1), Opcode::kMaximum);
  if (fold.maximum < 0) return AddWork(fold.terms()) && DependsOnScores(fold.terms());
  fold.weights = weights;
  fold.shift = path[path.size() - 2]->operand(1);
  for (const Instruction* inst : path) {
    if (!SumsInF32(inst->type())) return false;
    rescales_roundings |= IsNarrowFloat(inst->type());
    if (inst != path.back()) dependents_.insert(inst);
  }
  return path.back() == folds[fold.maximum].terms();
}

bool AttentionForm::AddWork(const Instruction* inst) {
  if (!seen_.insert(inst).second) return true;
  if (inst->rank() != 3) return false;
  if (inst->Is(Opcode::kDot)) {
    scores.push_back(inst);
    dependents_.insert(inst);
    return IsBatchedProduct(*inst, 2) && IsMatrix(inst->operand(0)) && IsLongFold(*inst);
  }
  if (!inst->IsElementwise()) {
    givens.push_back(inst);
    const Instruction* source = SourceOf(inst);
    return source->Is(Opcode::kParameter) || source->Is(Opcode::kIota) || IsScalarSplat(source);
  }
  for (const Instruction* operand : inst->operands()) {
    if (!AddWork(operand)) return false;
    if (DependsOnScores(operand)) dependents_.insert(inst);
  }
  if (ShownBy(inst) != 0) masks.push_back(inst);
  return true;
}

int AttentionForm::ShownBy(const Instruction* inst) const {
  if (!inst->Is(Opcode::kSelect) || DependsOnScores(inst->operand(0)) ||
      DependsOnScores(inst->operand(1)) == DependsOnScores(inst->operand(2))) {
    return 0;
  }
  return DependsOnScores(inst->operand(1)) ? 1 : 2;
}

bool IsAttention(const Instruction& inst) {
  return inst.Is(Opcode::kFusion) && !IsTileFusion(inst) && inst.shape().leaf_count() > 0 &&
         AttentionForm::Of(Kernel(inst));
}

bool OnlyRearranges(const Instruction& inst) {
  return OnlyPermutes(inst) || inst.Is(Opcode::kBroadcast) || inst.Is(Opcode::kSlice) ||
         inst.Is(Opcode::kReverse);
}

bool OnlyPermutes(const Instruction& inst) {
  return inst.Is(Opcode::kReshape) || inst.Is(Opcode::kTranspose);
}

Index OperandIndex(IndexContext& context, const Instruction& inst, const Index& index) {
  return ReadsOf(context, inst, index, [](auto&&...) { return IndexExpr(); })[0].index;
}

Element SourceOf(IndexContext& context, Element element) {
  while (OnlyRearranges(*element.inst))
    element = {element.inst->operand(0), OperandIndex(context, *element.inst, element.index)};
  return element;
}

const Instruction* SourceOf(const Instruction* inst) {
  while (OnlyRearranges(*inst)) inst = inst->operand(0);
  return inst;
}

bool IsScalarSplat(const Instruction* inst) {
  inst = SourceOf(inst);
  return inst->Is(Opcode::kConstant) && inst->shape().is_scalar();
}

std::optional<Opcode> PlainReduction(const Instruction& inst) {
  if (!inst.Is(Opcode::kReduce) || inst.operand_count() != 2 || !inst.shape().is_array() ||
      !SumsInF32(inst.type()) || inst.operand(0)->type() != inst.type()) {
    return std::nullopt;
  }
  const Instruction& initial = *inst.operand(1);
  const auto ops = SimpleReducerOps(*inst.Get(attr::kToApply));
  if (!ops || !initial.Is(Opcode::kConstant) || initial.literal().is_elided()) return std::nullopt;
  const double value = initial.literal().GetDouble(0);
  const bool is_plain = ops->front() == Opcode::kMaximum
                            ? value == -HUGE_VAL
                            : ops->front() == Opcode::kAdd && value == 0 && !std::signbit(value);
  return is_plain ? std::optional(ops->front()) : std::nullopt;
}

bool HasAlignedRuns(const Instruction* matrix, int lanes) {
  Dims sizes = matrix->dims();
  if (sizes.back() % lanes != 0) return false;
  sizes.back() /= lanes;
  IndexContext context;
  Index index = context.Variables(sizes);
  index.back() = index.back() * lanes + context.Lane(lanes);
  const Element source = SourceOf(context, {matrix, index});
  const IndexExpr address = Linearize(source.index, source.inst->dims());
  const std::optional<StridedOffset> run = AsStrided(address);
  return address.lanes() == lanes && run && run->stride == 1 &&
         KnownMultiple(run->first, lanes) == lanes;
}

bool DependsOn(const Index& index, const IndexExpr& variable) {
  return !variable.is_constant() && std::ranges::any_of(index, [&](const IndexExpr& e) {
    return e.DependsOn(variable.AsAtom());
  });
}

}  // namespace hlocc
