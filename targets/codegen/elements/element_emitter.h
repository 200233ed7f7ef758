// Yields the value of any instruction of a kernel at a symbolic index, as many lanes wide as the
// index is. Data movement only changes the index, so a fused broadcast or transpose costs nothing,
// and an element that is asked for twice is computed once.
#pragma once

#include "lib/analysis/kernel.h"
#include "targets/codegen/arithmetic/elementwise.h"
#include "targets/codegen/elements/array_access.h"

namespace hlocc {

class ElementEmitter {
 public:
  ElementEmitter(LoopBuilder& loops, const ArithmeticOptions& options, const Kernel& kernel,
                 std::vector<ArrayRef> inputs)
      : loops_(loops),
        arithmetic_(loops.ir(), options),
        kernel_(kernel),
        inputs_(std::move(inputs)) {}

  LoopBuilder& loops() { return loops_; }
  ElementwiseEmitter& arithmetic() { return arithmetic_; }
  const Kernel& kernel() const { return kernel_; }
  const ArrayRef& input(const Instruction* inst) const {
    return inputs_[kernel_.InputNumber(inst)];
  }

  void set_fold_nests(FoldNests nests) { fold_nests_ = std::move(nests); }
  LoopNest FoldNest(const Element& fold) const;

  // In register form. The value is a scalar if it is the same in every lane.
  Placed Emit(const Element& element);
  // Several elements at once. Their long folds share loops, and their strided loads become vector
  // loads and a transpose where they form a square.
  std::vector<Placed> EmitTogether(std::span<const Element> elements);

  // Computes the kernel's outputs at `indices`, and only then stores them.
  void WriteOutputs(std::span<const ArrayRef> outputs, std::span<const Index> indices);

  // The outermost long folds that some elements need. A target may compute them in its own way, and
  // then provide their results at the insertion point.
  std::vector<Element> LongFoldsOf(std::span<const Element> elements);
  void Provide(const Element& fold, const Values& results);

  // Visits an element and, where `visit` returns true, those that it is computed from, depth first.
  // It goes neither into a fold nor past an input.
  void Walk(const Element& element, absl::FunctionRef<bool(const Element&)> visit);
  // Asks the cache for an element, if it is one load. Its index may lie outside the array.
  void Prefetch(const Element& element);

  // Makes `value` the element of `inst` at whatever index is asked for, until it is supplied again.
  // A matrix product hands its results to its epilogue this way.
  void Supply(const Instruction* inst, const Placed& value) { supplied_[inst] = value; }

  // Element `index` of an integer array as an i64, where unsigned values past its range saturate.
  Placed EmitPosition(const Instruction* array, const Index& index);
  // The same, clamped to [0, limit]: an IndexReader.
  IndexExpr ReadIndex(const Instruction* array, const Index& index, int64_t limit);

  // Applies a scalar computation to each lane, at the insertion point.
  Values Apply(const Computation& computation, Values arguments);

  // Between register form and memory, at the insertion point.
  llvm::Value* Read(const ArrayRef& array, const Index& index);
  void Write(const ArrayRef& array, const Index& index, llvm::Value* value);
  // Strided vectors that follow each other here, and fill each other's gaps, become one store.
  void WriteTogether(const ArrayRef& array, std::span<const Index> indices, const Values& values);

 private:
  struct Pending;

  const Placed* Find(const Element& element) const;
  Reads ReadsOf(const Element& element);
  Placed Compute(const Element& element);
  Placed ComputeIota(const Element& element);
  Placed Choose(const Instruction& inst, const Reads& reads);
  void Survey(const Element& element, Pending& pending);
  void ComputeFolds(std::span<const Element> folds);
  void TransposeLoads(std::span<const Element> loads);

  LoopBuilder& loops_;
  ElementwiseEmitter arithmetic_;
  const Kernel& kernel_;
  std::vector<ArrayRef> inputs_;
  FoldNests fold_nests_;
  absl::flat_hash_map<const Instruction*, Placed> supplied_;
  absl::flat_hash_map<Element, Placed> values_;
  // With the limit in place of the leaf.
  absl::flat_hash_map<Element, std::pair<IndexExpr, Placed>> read_indices_;
};

}  // namespace hlocc
