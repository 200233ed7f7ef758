// How one side of a dot is made from the arrays in memory, found by following the index maps
// through moves and elementwise work. For convert(s8[N,G,32] q) * broadcast(f32[N,G] s) as [N,K],
// column n and step k of the depth read q at K * n + k, and s at G * n + k floordiv 32. So the
// passes on weights need not know how a program spells their unpacking.
#pragma once

#include <absl/container/flat_hash_set.h>

#include "lib/analysis/kernel.h"

namespace hlocc {

// What one element involves. Scalars are left out.
struct Sources {
  struct Load {
    const Instruction* array;
    IndexExpr address;
    double bytes;  // Of the array, that all elements together read: of a stack of layers, one.
  };

  std::vector<Load> loads;
  std::vector<IndexExpr> positions;  // Their addresses, the values of iotas, and what guards test.
  absl::flat_hash_set<const Instruction*> members;  // That compute it.
  bool only_moves = true;
  bool is_whole = true;  // Otherwise the expression is too long to follow.
};

class DotOperand {
 public:
  DotOperand(const Instruction& dot, int side);

  const Instruction& value() const { return value_; }
  const Dims& batch_dims() const { return batch_; }
  const Dims& summed_dims() const { return summed_; }
  const Dims& free_dims() const { return free_; }
  int64_t columns() const { return Product(Pick(value_.dims(), free_)); }

  IndexContext& context() { return context_; }
  // Any element. Its free dimensions count as one, whose variable is column().
  const Index& index() const { return index_; }
  const IndexExpr& column() const { return column_; }

  Sources Follow(const Instruction& inst, const Index& index);
  // Whether the arrays that it is made from take much less memory than it would.
  bool Expands(const Sources& sources) const;

 private:
  void Visit(const Element& element, double share, absl::flat_hash_set<Element>& seen,
             Sources& sources);

  const Instruction& value_;
  Dims batch_;
  Dims summed_;
  Dims free_;
  IndexContext context_;
  IndexExpr column_;
  Index index_;
};

}  // namespace hlocc
