#include "passes/simplify/rule.h"

#include <array>

#include "passes/simplify/optimization.h"
#include "passes/simplify/queries.h"

namespace hlocc {
namespace {

using Bindings = std::array<Instruction*, Pattern::kVariables>;

bool Match(const Pattern& pattern, Instruction* inst, Bindings& bound) {
  if (pattern.kind == Pattern::kSplat) return IsSplatOf(inst, pattern.value);
  if (pattern.kind != Pattern::kOp) {
    if (pattern.kind == Pattern::kAnySplat && SplatOf(inst) == nullptr) return false;
    if (pattern.kind == Pattern::kNoSplat && SplatOf(inst) != nullptr) return false;
    Instruction*& variable = bound[pattern.variable];
    if (variable == nullptr) variable = inst;
    return variable == inst;
  }
  if (!inst->Is(pattern.opcode) || inst->Has(attr::kResultAccuracy)) return false;
  if (inst->Is(Opcode::kCompare) && inst->Get(attr::kDirection) != pattern.direction) return false;
  const Bindings before = bound;
  const int64_t count = inst->operand_count();
  for (int64_t swap = 0; swap < (inst->HasTrait(kCommutative) ? 2 : 1); ++swap) {
    bool matches = true;
    for (int64_t i = 0; i < count && matches; ++i) {
      matches = Match(pattern.operands[i], inst->operand(i ^ swap), bound);
    }
    if (matches) return true;
    bound = before;
  }
  return false;
}

// Counts the uses of each instruction, by position, while a sweep replaces them.
class UseCounts {
 public:
  explicit UseCounts(const Computation& computation)
      : computation_(computation), uses_(CountUses(computation)) {}

  const std::vector<int32_t>& counts() const { return uses_; }

  void CountNewInstructions() {
    const std::vector<Instruction*>& all = computation_.instructions();
    const size_t first = uses_.size();
    uses_.resize(all.size());
    for (const Instruction* inst : std::span(all).subspan(first)) {
      for (const Instruction* operand : inst->operands()) ++uses_[operand->position()];
    }
  }

  void Move(const Instruction* from, const Instruction* to) {
    uses_[to->position()] += std::exchange(uses_[from->position()], 0);
    for (unused_ = {from}; !unused_.empty();) {
      const Instruction* inst = unused_.back();
      unused_.pop_back();
      for (const Instruction* operand : inst->operands()) {
        if (--uses_[operand->position()] == 0) unused_.push_back(operand);
      }
    }
  }

 private:
  const Computation& computation_;
  std::vector<int32_t> uses_;
  std::vector<const Instruction*> unused_;
};

}  // namespace

Pattern::Pattern(Opcode opcode, std::vector<Pattern> operands, Direction direction)
    : kind(kOp), opcode(opcode), operands(std::move(operands)), direction(direction) {}
Pattern::Pattern(const Pattern&) = default;
Pattern& Pattern::operator=(const Pattern&) = default;
Pattern::~Pattern() = default;

Instruction* Pattern::Build(Builder& b, std::span<Instruction* const> variables,
                            const Shape& result) const {
  if (kind == kSplat) return b.Splat(result, value);
  if (kind != kOp) return variables[variable];
  Operands built;
  for (const Pattern& operand : operands) {
    built.push_back(operand.Build(b, variables, variables[0]->shape()));
  }
  if (opcode == Opcode::kCompare) return b.Compare(direction, built[0], built[1]);
  return b.Op(opcode, std::move(built));
}

Instruction* RuleBuilder::Resized(const Instruction& inst, Dims sizes, Operands operands) {
  Instruction* clone = Clone(inst, std::move(operands));
  clone->set_shape(Shape(inst.type(), std::move(sizes)));
  clone->Erase(attr::kSharding);
  return clone;
}

Rule::Rule(std::string_view name, const Pattern& from, const Pattern& to)
    : name_(name), opcode_(from.opcode), identity_(Identity{from, to}) {}

Rule Rule::If(TypeCondition condition) const {
  Rule rule = *this;
  rule.identity_->condition = condition;
  return rule;
}

Instruction* Rule::Apply(RuleBuilder& b, Instruction* inst) const {
  if (!identity_) return function_(b, inst);
  Bindings bound = {};
  if (!Match(identity_->from, inst, bound)) return nullptr;
  if (identity_->condition != nullptr && !identity_->condition(bound[0]->type())) return nullptr;
  return identity_->to.Build(b, bound, inst->shape());
}

RuleSet::RuleSet(std::initializer_list<Rules> families) : by_opcode_(AllOps().size()) {
  for (const Rules& family : families) rules_.insert(rules_.end(), family.begin(), family.end());
  for (const OpInfo& op : AllOps()) {
    for (int i = 0; i < std::ssize(rules_); ++i) {
      if (rules_[i].Concerns(op.opcode)) by_opcode_[static_cast<int>(op.opcode)].push_back(i);
    }
  }
}

bool RuleSet::Apply(Module& module) const {
  if (!CanOptimize(module)) return false;
  bool changed = false;
  for (Computation* computation : module.Computations()) changed |= Apply(*computation);
  return changed;
}

// Unlike Rewrite, this visits what the rules add. New instructions pile up at the end of the
// computation, which keeps every position() valid, and take their real places when the sweep ends.
bool RuleSet::Apply(Computation& computation) const {
  const std::vector<Instruction*>& all = computation.instructions();
  const size_t original_size = all.size();
  std::vector<Instruction*> pending(all.rbegin(), all.rend());
  std::vector<Instruction*> replacements(all.size());
  std::vector<Instruction*> order;
  order.reserve(all.size());
  UseCounts uses(computation);
  const auto forward = [&](Instruction*& inst) {
    while (Instruction* next = replacements[inst->position()]) inst = next;
  };
  // Keeps the sweep linear on graphs where each step opens many more.
  const size_t max_size = 32 * original_size + 1024;
  while (!pending.empty()) {
    Instruction* inst = pending.back();
    pending.pop_back();
    std::ranges::for_each(inst->mutable_operands(), forward);
    std::ranges::for_each(inst->mutable_control_predecessors(), forward);
    const size_t first_new = all.size();
    Instruction* result = nullptr;
    if (uses.counts()[inst->position()] > 0 && first_new < max_size) {
      RuleBuilder b(inst, uses.counts());
      for (int i : by_opcode_[static_cast<int>(inst->opcode())]) {
        result = rules_[i].Apply(b, inst);
        if (result == nullptr) HLOCC_CHECK(all.size() == first_new);
        if (result == nullptr) continue;
        if (result->shape() == inst->shape()) break;
        HLOCC_FAIL("rule {} turned {} into {}", rules_[i].name(), inst->shape(), result->shape());
      }
    }
    if (result == nullptr) {
      order.push_back(inst);
      continue;
    }
    pending.insert(pending.end(), all.rbegin(), all.rend() - first_new);
    replacements.resize(all.size());
    replacements[inst->position()] = result;
    uses.CountNewInstructions();
    uses.Move(inst, result);
  }
  if (order.size() == all.size()) return false;
  Instruction* root = computation.root();
  forward(root);
  computation.set_root(root);
  computation.SetInstructions(std::move(order));
  return true;
}

}  // namespace hlocc
