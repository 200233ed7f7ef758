// A computation that an op applies to elements: a reducer, a comparator, or the body of a map.
//
// It runs once for each element, where allocating a literal for each instruction would take nearly
// all the time. So the usual kind, all scalars and elementwise ops, runs on an array of registers.
#pragma once

#include <vector>

#include "lib/eval/elementwise.h"
#include "lib/eval/evaluation.h"

namespace hlocc::eval {

class AppliedComputation {
 public:
  AppliedComputation(Evaluation& evaluation, const Computation& computation);

  // Lets a reducer keep its float totals as doubles, so that the reference does not itself drift
  // over a long sum. Returns whether it has any that it would otherwise round.
  bool AccumulateWide();

  Scalar& argument(size_t i) { return registers_[i]; }
  const Scalar& result(size_t i) const { return results_[i]; }
  // After an error, which status() keeps, it does nothing.
  void Apply();
  const absl::Status& status() const { return status_; }

 private:
  struct Step {
    ElementOp op;
    std::array<size_t, 3> operands;
    size_t target;
    bool rounds = true;
  };

  bool Compile();
  absl::Status ApplyToLiterals();

  Evaluation& evaluation_;
  const Computation& computation_;
  std::vector<Instruction*> parameters_;
  std::vector<Scalar> registers_;  // The parameters, and then one for each instruction.
  std::vector<Step> steps_;
  std::vector<size_t> result_registers_;
  std::vector<Scalar> results_;
  bool compiled_;
  absl::Status status_;
};

// The element type of each array.
std::vector<ScalarType> TypesOf(std::span<const Literal> arrays);

}  // namespace hlocc::eval
