// What the parts of attention's emitter share: the plan, the places that the open loops have
// reached, and the packing of operands (attention_plan.h).
#pragma once

#include "targets/cpu/kernels/kernel_emitter.h"
#include "targets/cpu/planning/attention_plan.h"

namespace hlocc {

struct SweepPanel {
  IndexExpr batch;
  IndexExpr number;  // Within the batch.
  IndexExpr slot;
};

struct SweepChunk {
  IndexExpr first;  // Of its keys,
  IndexExpr count;  // of which the last has fewer.
};

class SweepTask {
 public:
  SweepTask(KernelJob& job, const AttentionForm& form, const SweepLayout& layout);

  // An emitter that has been supplied with nothing.
  ElementEmitter NewEmitter() const { return {loops, job.arithmetic, job.kernel, job.inputs}; }
  // `e` as one variable, which is known to lie in [0, size).
  IndexExpr Name(const IndexExpr& e, int64_t size);
  llvm::Value* Real(double value, int count = 1) const;

  // The rows of one vector within its panel.
  IndexExpr Vector(const IndexExpr& number) { return number * lanes + indices.Lane(lanes); }
  // The row of the batch that one of a panel stands for.
  IndexExpr RowOf(const SweepPanel& panel, const IndexExpr& row);
  SweepChunk Chunk(const IndexExpr& number);

  ArrayRef Array(const ScratchArray& array);
  llvm::Value* Read(const ScratchArray& array, const Index& index);
  void Write(const ScratchArray& array, const Index& index, llvm::Value* value);
  // An element of a matrix or a given.
  llvm::Value* AsFloat(const Instruction* inst, const Index& index);

  void PackRows(const SweepPanel& panel);
  void PackKeys(const IndexExpr& batch, const SweepChunk& chunk);
  void TurnGivens(const SweepPanel& panel, const SweepChunk& chunk);

  // Asks the cache for a little of what will be packed next: the panel's share for the tile of
  // scores that begins at `key` of the chunk.
  void PrefetchNext(const SweepPanel& panel, const SweepChunk& chunk, const IndexExpr& key);

  // Covers `count` points from `first` on, of `size` in all, with runs of up to a vector. Rather
  // than pass the end, the last run moves back.
  void ForEachRun(const IndexExpr& first, const IndexExpr& count, int64_t size, Values& carried,
                  absl::FunctionRef<void(const IndexExpr& start, int length)> body);
  // Hands on the first `columns` columns of `lines` vectors.
  void Transpose(int lines, int columns, absl::FunctionRef<llvm::Value*(int line)> read,
                 absl::FunctionRef<void(int column, llvm::Value*)> write);

  KernelJob& job;
  const AttentionForm& form;
  const SweepLayout& layout;
  LoopBuilder& loops;
  IndexContext& indices;
  llvm::IRBuilder<>& b;
  ElementEmitter emitter;
  ElementwiseEmitter& arithmetic;
  const int lanes;

 private:
  void PrefetchLine(const Instruction* matrix, const IndexExpr& batch, const IndexExpr& line);
};

}  // namespace hlocc
