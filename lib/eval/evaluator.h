// The evaluator gives the plain meaning of every op on one device. It is the reference that the
// code generators are tested against, and so shares no kernels with them.
//
// It takes verified modules. Values are logical, row-major literals: layouts matter only to
// `bitcast`. Every function here is safe to call from several threads.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <span>

#include "lib/ir/literal.h"
#include "lib/ir/module.h"

namespace hlocc {

// An op whose hook is empty is an error when it is reached.
struct EvalOptions {
  // The next value of the given shape, which holds no token.
  std::function<absl::StatusOr<Literal>(const Shape& shape)> infeed;
  std::function<absl::Status(const Literal& value)> outfeed;
  // Runs a custom call whose target hlocc does not know, and returns a value of the call's shape.
  std::function<absl::StatusOr<Literal>(const Instruction& call, std::span<const Literal> operands)>
      custom_call;
  // Which numbers `rng` draws. A module on one device, run with a seed, has that as its stream.
  uint64_t rng_stream = 0;

  // Sees each value as it is computed, except inside computations that are applied to elements.
  // An error stops the evaluation.
  std::function<absl::Status(const Instruction& inst, const Literal& value)> observer;

  // Past either limit the evaluation stops with kDeadlineExceeded. Both are checked between
  // instructions. The count of instructions run does not depend on the machine.
  std::optional<std::chrono::steady_clock::time_point> deadline;
  std::optional<int64_t> max_instructions;
};

// There is one argument for each parameter; the wrong number or shape is an error.
absl::StatusOr<Literal> Evaluate(const Module& module, std::span<const Literal> arguments,
                                 const EvalOptions& options = {});
absl::StatusOr<Literal> Evaluate(const Computation& computation, std::span<const Literal> arguments,
                                 const EvalOptions& options = {});

// The result of `inst`, which is not a parameter, were these the values of its operands.
absl::StatusOr<Literal> EvaluateInstruction(const Instruction& inst,
                                            std::span<const Literal> operands,
                                            const EvalOptions& options = {});

}  // namespace hlocc
