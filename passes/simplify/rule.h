// Rewrite rules as values, and the sweep that applies them.
//
// A rule about elementwise ops is written as its identity, `Rule("negate-twice", -(-x), x)`. A rule
// that must compute attributes is a function from an instruction to its replacement, or to null.
// Either way it has a name, so that one test can check each rule against the evaluator.
//
// What a rule builds is simplified in its turn, before the sweep moves on. So a rule does one small
// step, and no set of rules may lead back to where it began.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "lib/ir/builder.h"

namespace hlocc {

// A tree of elementwise ops over variables and constants.
struct Pattern {
  enum Kind : uint8_t {
    kAny,       // A variable.
    kAnySplat,  // A variable that stands for a constant.
    kNoSplat,   // A variable that does not.
    kSplat,     // The constant `value`, as IsSplatOf reads it.
    kOp,
  };
  static constexpr int kVariables = 4;

  Pattern(double value) : kind(kSplat), value(value) {}
  Pattern(Kind kind, int variable) : kind(kind), variable(variable) {}
  Pattern(Opcode opcode, std::vector<Pattern> operands, Direction direction = {});
  Pattern(const Pattern&);
  Pattern& operator=(const Pattern&);
  ~Pattern();

  // Builds the tree. Constants take the shape of variable 0, or at the top that of `result`.
  Instruction* Build(Builder& b, std::span<Instruction* const> variables,
                     const Shape& result) const;

  Kind kind;
  int variable = 0;
  double value = 0;
  Opcode opcode = Opcode::kConstant;
  std::vector<Pattern> operands;
  Direction direction = {};  // Of a compare.
};

class RuleBuilder : public Builder {
 public:
  RuleBuilder(Instruction* inst, const std::vector<int32_t>& uses)
      : Builder(inst->parent(), inst), uses_(uses) {}

  // For an instruction that was there before the rule ran.
  int UseCount(const Instruction* inst) const { return uses_[inst->position()]; }
  bool HasOneUse(const Instruction* inst) const { return UseCount(inst) == 1; }

  // The op of `inst` on other operands, with a result of other sizes.
  Instruction* Resized(const Instruction& inst, Dims sizes, Operands operands);

 private:
  const std::vector<int32_t>& uses_;
};

class Rule {
 public:
  using Function = Instruction* (*)(RuleBuilder & b, Instruction* inst);
  using TypeCondition = bool (*)(ElementType);
  struct Identity {
    Pattern from;
    Pattern to;
    TypeCondition condition = nullptr;  // On the type of variable 0.
  };

  Rule(std::string_view name, const Pattern& from, const Pattern& to);
  Rule(std::string_view name, Opcode opcode, Function function)
      : name_(name), opcode_(opcode), function_(function) {}
  // For every op that has all of `traits`.
  Rule(std::string_view name, uint32_t traits, Function function)
      : name_(name), traits_(traits), function_(function) {}

  Rule If(TypeCondition condition) const;

  std::string_view name() const { return name_; }
  const std::optional<Identity>& identity() const { return identity_; }
  bool Concerns(Opcode opcode) const {
    return opcode_ ? opcode == *opcode_ : HasTrait(opcode, traits_);
  }
  Instruction* Apply(RuleBuilder& b, Instruction* inst) const;

 private:
  std::string_view name_;
  std::optional<Opcode> opcode_;
  uint32_t traits_ = 0;
  Function function_ = nullptr;
  std::optional<Identity> identity_;
};

using Rules = std::vector<Rule>;

// Rules in order of priority, indexed by opcode.
class RuleSet {
 public:
  explicit RuleSet(std::initializer_list<Rules> families);

  // Sweeps over each computation once. Returns whether any rule applied.
  bool Apply(Module& module) const;

 private:
  bool Apply(Computation& computation) const;

  Rules rules_;
  std::vector<std::vector<int>> by_opcode_;
};

// The families of algsimp's rules, one a file.
Rules EmptyArrayRules();
Rules ArithmeticRules();
Rules ConversionRules();
Rules ShapeRules();
Rules UnitDimRules();
Rules SliceRules();
Rules IndexingRules();
Rules UpdateRules();
Rules ReductionRules();
Rules WindowRules();
Rules ProductRules();
// Not under --fp=strict: they move a rounding into a sum of products, or out of one.
Rules RegroupingRules();
// These change values, as --fp=fast allows.
Rules FastMathRules();
// Those of transpose-folding and of concatenate-vectorizer.
Rules TransposeRules();
Rules VectorizingRules();

}  // namespace hlocc
