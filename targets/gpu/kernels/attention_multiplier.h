// The matrices of a block of attention, and their products on tensor cores.
//
// The sums that tensor cores leave in a thread's registers are, two squares at a time, just what
// they take as a left operand. So weights go from one product into the next without passing
// through memory.
#pragma once

#include <deque>
#include <memory>

#include "targets/gpu/kernels/attention_matrix.h"

namespace hlocc {

// A product along the keys of a slab.
struct SlabProduct {
  const Instruction* values;
  std::vector<Pairs> weights;  // As SlabTerms::Weights gives them.
  Pairs* sums;
};

class AttentionMultiplier {
 public:
  explicit AttentionMultiplier(const AttentionBlock& block)
      : block_(block), f_(block.f), b_(f_.ir()) {
    const AttentionLayout& layout = block.layout;
    for (const Instruction* matrix : layout.row_matrices)
      rows_.emplace_back(block, matrix, layout.tile_rows(), 1);
    for (const Instruction* matrix : layout.key_matrices)
      keys_.emplace_back(block, matrix, layout.keys, layout.stages);
  }
  virtual ~AttentionMultiplier() = default;

  void FetchRows() {
    for (StagedMatrix& matrix : rows_) matrix.Fetch(block_.tile, 0);
  }
  void FetchKeys(const IndexExpr& slab, const IndexExpr& stage) {
    for (StagedMatrix& matrix : keys_) matrix.Fetch(slab, stage);
  }

  // Before a loop over slabs, once the thread's copies of the rows are done.
  virtual void TakeRows() {}
  // Lets the whole block multiply what the thread's finished copies have brought.
  virtual void Publish() = 0;
  // The sums of each of the form's scores.
  virtual std::vector<Pairs> Scores(const IndexExpr& stage) = 0;
  virtual void Accumulate(std::span<const SlabProduct> products, const IndexExpr& stage) = 0;
  // Without tensor cores, for weights in f32: a multiply-add for each term.
  void AccumulateByKeys(const Instruction* matrix, const Pairs& weights, Pairs& sums,
                        const IndexExpr& stage);

 protected:
  static StagedMatrix& Find(std::deque<StagedMatrix>& staged, const Instruction* matrix) {
    return *std::ranges::find(staged, matrix, &StagedMatrix::matrix);
  }

  const AttentionBlock& block_;
  GpuFunction& f_;
  llvm::IRBuilder<>& b_;
  std::deque<StagedMatrix> rows_;
  std::deque<StagedMatrix> keys_;
};

std::unique_ptr<AttentionMultiplier> MakeWarpMultiplier(const AttentionBlock& block);
std::unique_ptr<AttentionMultiplier> MakeGroupMultiplier(const AttentionBlock& block);

}  // namespace hlocc
