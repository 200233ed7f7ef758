// Attention makes a matrix of scores, with a row for each query and a column for each key, and
// folds each row away again. A kernel that does both in one sweep along the keys need never store
// that matrix. Its fusion has this form, which `attention-fusion` gives to any other arrangement:
//
//   s = [batch, row, key] dot([batch, row, width], [batch, key, width])   one or more scores
//   x = select(mask, s * scale, -inf)              elementwise work on them, and on what is given
//   m = [batch, row] reduce(x)                     one or more folds along the keys: a maximum, a
//   y = [batch, row, width] dot(p, [batch, key, width])                        sum, or a product
//
// Matrices and givens are arrays, or iotas and constants, that are only rearranged. Each fold gives
// one output, through an epilogue that maps elements one to one.
//
// No fold reads another, so a softmax takes several such kernels, but for one exception. A sum of
// exp(x - m), or a product with it, may share the sweep that finds the maximum m of x, since what
// it has so far can be rescaled when m grows. Such a product may be divided by such a sum. That
// maximum and that sum need not be outputs.
//
// Each part of attention's gradient has the same form. In that for `k` and `v`, they are the rows.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <optional>
#include <vector>

#include "lib/analysis/kernel.h"

namespace hlocc {

class AttentionForm {
 public:
  struct Fold {
    const Instruction* inst;
    Opcode op = Opcode::kAdd;  // Or kMaximum.
    // If it is rescaled: the number of the maximum, the exponential, and the maximum's broadcast.
    int64_t maximum = -1;
    const Instruction* weights = nullptr;
    const Instruction* shift = nullptr;
    // If it is divided by a sum: the number of that, and its broadcast in the epilogue.
    int64_t total = -1;
    const Instruction* divisor = nullptr;
    std::vector<const Instruction*> epilogue;  // From the fold's user to the output.

    const Instruction* terms() const { return inst->operand(0); }
    // Of a product. Otherwise null.
    const Instruction* values() const {
      return inst->Is(Opcode::kDot) ? inst->operand(1) : nullptr;
    }
  };

  // Nothing if the kernel has another form.
  static std::optional<AttentionForm> Of(const Kernel& kernel);

  bool DependsOnScores(const Instruction* inst) const { return dependents_.contains(inst); }

  // If it is a select between a given and what depends on the scores, by a given: the number of the
  // operand that does. Otherwise 0.
  int ShownBy(const Instruction* inst) const;

  int64_t batches = 0;
  int64_t rows = 0;
  int64_t keys = 0;
  int64_t outputs = 0;
  std::vector<const Instruction*> scores;
  std::vector<const Instruction*> givens;
  std::vector<const Instruction*> masks;  // Those selects.
  std::vector<Fold> folds;                // One for each output, in their order, and then the rest.
  // Whether a rescaled term is rounded to a narrow type, which rescaling does not commute with.
  bool rescales_roundings = false;

 private:
  AttentionForm() = default;

  bool AddFold(const Instruction* output);
  bool AddTerms(Fold& fold);
  bool AddWork(const Instruction* inst);
  int64_t FoldSpreadBy(const Instruction* broadcast, Opcode op);

  absl::flat_hash_set<const Instruction*> seen_;
  absl::flat_hash_set<const Instruction*> dependents_;
};

// Whether it is a fusion of that form.
bool IsAttention(const Instruction& inst);

// Whether each element is one of its only operand, at a place that the index alone gives.
bool OnlyRearranges(const Instruction& inst);
// Whether each element of that operand is also used just once.
bool OnlyPermutes(const Instruction& inst);
// The element of its operand that such an op, or an elementwise one, reads.
Index OperandIndex(IndexContext& context, const Instruction& inst, const Index& index);
// The same element, of the first instruction that does more than rearrange.
Element SourceOf(IndexContext& context, Element element);
const Instruction* SourceOf(const Instruction* inst);
bool IsScalarSplat(const Instruction* inst);

// The op by which a reduce is a maximum or a sum of floats that starts from nothing, if it is one.
std::optional<Opcode> PlainReduction(const Instruction& inst);

// Whether, from any multiple of `lanes` on, so many columns of a matrix are one aligned vector.
bool HasAlignedRuns(const Instruction* matrix, int lanes);

bool DependsOn(const Index& index, const IndexExpr& variable);

}  // namespace hlocc
