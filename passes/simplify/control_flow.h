// What the passes on loops and conditionals share: a view of a loop's state, and a way to change
// it.
//
// A computation may have several callers, so none is changed in place. A loop with a different
// state gets a new body and condition, made from the old ones by saying how the two states
// correspond.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>

#include <optional>

#include "lib/ir/rewrite.h"

namespace hlocc {

// A loop whose state is a flat tuple of arrays and tokens, which `tuple` instructions put together
// and nothing but get-tuple-element reads. SimplifyWhileLoops makes loops so.
class FlatLoop {
 public:
  static std::optional<FlatLoop> Of(const Instruction* inst);

  const Instruction& inst() const { return *inst_; }
  const Computation& body() const { return *inst_->Get(attr::kBody); }
  const Computation& condition() const { return *inst_->Get(attr::kCondition); }

  int64_t size() const { return inst_->operand(0)->operand_count(); }
  Instruction* initial(int64_t i) const { return inst_->operand(0)->operand(i); }
  Instruction* next(int64_t i) const { return body().root()->operand(i); }
  // Whether element `i` has its initial value in every iteration.
  bool IsInvariant(int64_t i) const;

 private:
  explicit FlatLoop(const Instruction* inst) : inst_(inst) {}

  const Instruction* inst_;
};

// The element of its computation's one parameter that `inst` reads, or -1.
int64_t ParameterElement(const Instruction* inst);

using Substitutions = absl::flat_hash_map<const Instruction*, Instruction*>;

// Builder::Inline for one argument. It takes elements straight from tuples, and uses
// `substitutions` in place of copies.
Instruction* InlineOn(Builder& b, const Computation& callee, Instruction* argument,
                      const Substitutions& substitutions = {});

// The state of a new loop, as a flat tuple, in terms of the old loop's.
struct StateChange {
  Operands initial;
  // The old state, from the elements of the new one.
  absl::FunctionRef<Instruction*(Builder&, const Operands& elements)> unpack;
  // The next elements, from the present ones and from the old body's result.
  absl::FunctionRef<Operands(Builder&, const Operands& elements, Instruction* next)> pack;
  // Instructions of the old body whose values are now elements, with their indices.
  std::vector<std::pair<const Instruction*, int64_t>> carried;
};

// Builds the new loop, and returns its result as the old state. Keeps `effects` up to date.
Instruction* ChangeState(Builder& b, const Instruction& loop, const StateChange& change,
                         SideEffects& effects);

// Sets the root of a new computation, and removes what it does not need.
void Finish(Computation* computation, Instruction* root, SideEffects& effects);

// What a rewriter of control flow needs to know besides its instruction.
struct Surroundings {
  SideEffects& effects;
  std::vector<bool> used;  // Which elements of a tuple result are read.
};

// A loop that may never end has no result until it does, so it must keep a reader. If all that is
// read of such a loop would be `bypassed`, this is one element that must not be. Otherwise -1.
int64_t ElementToKeep(const Instruction& loop, const Surroundings& around,
                      const std::vector<bool>& bypassed);

using EachRewriter = absl::FunctionRef<Instruction*(Builder&, Instruction*, const Surroundings&)>;

// Rewrite for the instructions of one opcode, innermost first. Tuples cancel against their users at
// once, so that a loop sees the elements which it takes from one that has just been replaced.
absl::StatusOr<bool> RewriteEach(Module& module, Opcode opcode, EachRewriter rewriter);

}  // namespace hlocc
