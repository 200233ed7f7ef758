// The loops of reduce, reduce-window, dot and convolution.
//
// If the fold's nest has no vector loop, the lanes are elements of the result, and each takes its
// steps in the order that defines the op, or deals them out to several totals if the nest has a
// step. Otherwise the lanes are partial results of one element,
// which are combined at the end; that takes a fold for which CanFoldAcrossLanes holds. A vector of
// such elements has a vector of partial results for each, and combines them all together. Either
// way a long sum of floats is added up in blocks (sum_blocks.h).
#pragma once

#include "targets/codegen/elements/element_emitter.h"

namespace hlocc {

// Emits folds that have the same nest in one set of loops. Returns the results of each.
std::vector<Values> EmitFolds(ElementEmitter& emitter, std::span<const Element> folds);

// The arithmetic of one fold. Narrow types are summed in a wider one, and rounded at the end.
class Combiner {
 public:
  Combiner(ElementEmitter& emitter, const Instruction& fold);

  size_t count() const { return types_.size(); }
  const std::vector<ElementType>& types() const { return types_; }  // Of the totals.
  bool Drifts() const;
  Values Initial();
  // What a lane starts from if it holds a partial result.
  Values Neutral();
  // The same, in as many lanes as `like` has.
  Values NeutralLike(const Values& like);
  // Converts elements of the inputs to the types of the totals.
  Values Widen(Values operands);
  // Takes in one element of each input.
  Values Step(const Values& totals, Values operands);
  // Combines two partial results, of which `a` comes first.
  Values Merge(Values a, Values b);
  // The same for those of any two sets of steps, which started from Neutral().
  Values MergeUnordered(Values a, Values b);
  // Down to so many `lanes`.
  Values MergeLanes(Values partials, int lanes = 1);
  // Lane i of the result is the merger of all lanes of row i, in the order that MergeLanes has.
  Values MergeRows(std::vector<Values> rows);
  // Completes the merger of all partial results.
  Values WithInitial(Values total);
  // Makes each lane the total of itself and those before it.
  llvm::Value* ScanLanes(llvm::Value* x);
  Values Finish(Values totals);

  // For a running total, whose inputs and results have one index. Elements are read in the types of
  // the totals, and totals are finished when they are written.
  std::vector<Element> InputsAt(const Index& index) const;
  Values Read(const Index& index);
  void Write(std::span<const ArrayRef> outputs, const Index& index, Values totals);

 private:
  ElementType ResultType(size_t i) const;

  ElementEmitter& emitter_;
  ElementwiseEmitter& arithmetic_;
  llvm::IRBuilder<>& b_;
  const Instruction& fold_;
  const Computation* reducer_;  // Null for a product.
  std::vector<Opcode> ops_;     // Empty unless the reducer is simple.
  std::vector<ElementType> types_;
};

// Folds of the same sizes that take their steps together, and so share their loads.
class FoldGroup {
 public:
  // With `partial` they start from Neutral(), in `step_lanes` lanes if a step has several.
  FoldGroup(ElementEmitter& emitter, std::span<const Element> folds, bool partial,
            int64_t step_lanes);

  size_t size() const { return members_.size(); }
  const Element& fold(size_t i) const { return members_[i].element; }
  Combiner& combiner(size_t i) { return members_[i].combiner; }

  // The totals of all, for branches to carry.
  Values& carried() { return carried_; }
  Values Totals(size_t i) const;
  void SetTotals(size_t i, const Values& totals);

  // Calls `take` for each point of `nest`, to take a step or to merge something into the totals.
  void Walk(const LoopNest& nest, absl::FunctionRef<void(const Index&)> take);
  void Step(const Index& step) { Step({&step, 1}, 1); }
  // The same where each fold stands `copies` times in a row, and each copy takes one of the steps
  // that the nest has side by side.
  void WalkSteps(const LoopNest& nest, size_t copies);

 private:
  struct Member {
    Element element;
    Combiner combiner;
    size_t first_total;
  };

  void WalkTogether(const LoopNest& nest, LoopBuilder::NestBody take);
  void Step(std::span<const Index> steps, size_t copies);

  ElementEmitter& emitter_;
  bool across_lanes_;
  std::vector<Member> members_;
  Values carried_;
};

// The total of the elements so far of one line, or of one in each lane. A sum counts from the start
// of the current block, and what came before that is added to each result.
class RunningTotal {
 public:
  RunningTotal(LoopBuilder& loops, Combiner& combiner, Values start)
      : loops_(loops), combiner_(combiner), carried_(std::move(start)) {}

  // Within a walk, of the current block. After it, of everything.
  Values& values() { return carried_; }
  void Walk(const LoopNest& nest, LoopBuilder::NestBody body);
  // Makes a total that counts from the start of the current block count from that of the line.
  Values Complete(const Values& partial);

 private:
  LoopBuilder& loops_;
  Combiner& combiner_;
  Values carried_;
  Values before_block_;  // Empty outside a block.
};

}  // namespace hlocc
