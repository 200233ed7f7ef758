// A panel's totals for the folds of attention, from the first chunk to the outputs.
//
// Each chunk takes up to four passes over a tile in the cache: the products that make its scores,
// the elementwise work, the exponentials of what a maximum rescales, and the products with the
// values. When that maximum grows from m to m', the totals so far are multiplied by exp(m - m').
#pragma once

#include "targets/cpu/kernels/attention_task.h"

namespace hlocc {

class PanelFolds {
 public:
  PanelFolds(SweepTask& task, SweepPanel panel);

  void Clear();
  // Its keys must be packed.
  void AddChunk(const SweepChunk& chunk);
  void WriteOutputs();

 private:
  using Fold = AttentionForm::Fold;
  // For each fold, a value for each vector of rows, or none.
  using FoldValues = std::vector<Values>;

  void ForEachTile(int64_t size, const IndexExpr& count,
                   absl::FunctionRef<void(const IndexExpr& first, int64_t steps)> body);
  Values Multiply(const IndexExpr& depth, int64_t steps,
                  absl::FunctionRef<llvm::Value*(const IndexExpr& k, int64_t vector)> rows,
                  absl::FunctionRef<llvm::Value*(const IndexExpr& k, int64_t step)> element);
  void MultiplyScores(const SweepChunk& chunk);
  void MultiplyValues(int64_t number, const SweepChunk& chunk, const Values& factors);

  using Supplier = absl::FunctionRef<void(ElementEmitter&, const IndexExpr& key, int64_t vector)>;
  // Takes the terms of the folds that go with this maximum, or with none if it is -1.
  void TakeTerms(int64_t maximum, const SweepChunk& chunk, Supplier supply, FoldValues& partial);
  void TakePlainTerms(const SweepChunk& chunk, FoldValues& partial);
  void TakeWeights(int64_t maximum, const SweepChunk& chunk, const Values& shifts,
                   FoldValues& partial);
  llvm::Value* Combine(int64_t number, llvm::Value* total, llvm::Value* term);
  llvm::Value* Weight(llvm::Value* exponent);
  // Returns the total before and after. `factor` may be null.
  std::pair<llvm::Value*, llvm::Value*> AddToTotal(int64_t number, const IndexExpr& column,
                                                   int64_t vector, llvm::Value* factor,
                                                   llvm::Value* part);

  llvm::Value* Result(int64_t number, const IndexExpr& column, const IndexExpr& row);
  void WriteResult(int64_t number, const IndexExpr& column, const IndexExpr& row,
                   llvm::Value* result);
  void WriteAlongRows(int64_t number);
  void WriteAlongColumns(int64_t number);

  SweepTask& task_;
  const AttentionForm& form_;
  const SweepLayout& layout_;
  LoopBuilder& loops_;
  IndexContext& indices_;
  ElementwiseEmitter& arithmetic_;
  const SweepPanel panel_;
};

}  // namespace hlocc
