// A thread's totals for the folds of attention, from the first slab to the outputs.
//
// The four threads that share a row each keep their own part of a reduction until the end. Only a
// maximum that other folds are rescaled by is shared after each slab: when it grows from m to m',
// their totals so far are multiplied by exp(m - m').
//
// Long sums must not drift. A reduction's total then has f64, and a product's sums go to local
// memory from time to time, and start again from zero.
#pragma once

#include "targets/gpu/kernels/attention_multiplier.h"
#include "targets/gpu/kernels/attention_terms.h"

namespace hlocc {

class AttentionTotals {
 public:
  explicit AttentionTotals(const AttentionBlock& block);

  // What passes from one slab to the next.
  Values State();
  void SetState(const Values& state);

  void AddSlab(SlabTerms& terms, AttentionMultiplier& multiplier, const IndexExpr& stage);
  // Whether, in the thread's rows, no term of maximum number `fold` up to `bound` would now change
  // that or what is rescaled by it.
  llvm::Value* Outweighs(int64_t fold, llvm::Value* bound);
  void Finish();  // After the last slab.
  // Whether the thread has a result that is not finite, from weights that were cut.
  llvm::Value* IsInDoubt();
  void WriteOutputs();

 private:
  using Fold = AttentionForm::Fold;

  struct Total {
    Values rows;  // Of a reduction. For a product, what its parked sums are yet to be rescaled by.
    Pairs sums;   // Of a product,
    llvm::Value* parked = nullptr;  // and those in local memory.
  };

  std::vector<llvm::Value**> Registers();
  bool Rescales(int64_t fold) const;
  llvm::Value* Real(double value) const;
  llvm::Value* Combine(Opcode op, llvm::Value* x, llvm::Value* y);
  llvm::Value* AcrossRow(Opcode op, llvm::Value* value);
  void Reduce(SlabTerms& terms, int64_t number);
  void Rescale(SlabTerms& terms, int64_t maximum, const Values& before);
  llvm::Value* ParkedPair(const Total& total, size_t i, size_t j);
  void Join(Total& total, bool parks);
  void ParkIfDue();
  void Write(int64_t number, Index index, llvm::Value* value);

  const AttentionBlock& block_;
  const std::vector<Fold>& folds_;
  llvm::IRBuilder<>& b_;
  ElementwiseEmitter& arithmetic_;
  std::vector<Total> totals_;
  int64_t slabs_between_parkings_ = INT64_MAX;
  llvm::Value* slabs_since_parking_ = nullptr;
};

}  // namespace hlocc
