// Says whether a run of a module has more than one right result.
//
// The generator makes modules that have just one, but a change to such a module may make a sum
// round or an index a lie. So this watches the evaluator, and asks of each op whether a compiler
// could rightly give something else for these operands. In doubt, it says that it could.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "lib/ir/module.h"

namespace hlocc {

class Freedom {
 public:
  // Takes what EvalOptions::observer sees. Reducers are taken to be associative and commutative,
  // and comparators to be orders.
  void Observe(const Instruction& inst, const Literal& value);
  bool found() const { return found_; }

 private:
  bool IsFree(const Instruction& inst) const;
  bool IsFreeElementwise(const Instruction& inst) const;
  bool IsFreeFold(const Instruction& inst) const;
  bool IsFreeProduct(const Instruction& inst) const;
  bool CouldTellBits(const Instruction& inst) const;
  const Literal& ValueOf(const Instruction* inst) const { return values_.at(inst); }

  absl::flat_hash_map<const Instruction*, Literal> values_;  // The latest of each.
  bool has_loose_zeros_ = false;                             // Which may have either sign.
  bool found_ = false;
};

}  // namespace hlocc
