#include "lib/debug/reference.h"

#include <cmath>

#include "lib/analysis/cost.h"
#include "lib/analysis/reducer.h"
#include "lib/debug/edits.h"
#include "lib/debug/freedom.h"
#include "lib/eval/applied.h"
#include "lib/eval/evaluator.h"

namespace hlocc {
namespace {

using enum ElementType;

// Each window of a running total is the one before it and one more element.
absl::StatusOr<Literal> RunningTotal(const Instruction& inst, const Cumulative& form,
                                     const Literal& input, const Literal& init) {
  const EvalOptions options;
  eval::Evaluation evaluation(options);
  eval::AppliedComputation reducer(evaluation, *inst.Get(attr::kToApply));
  const eval::ScalarType type(inst.type());
  const int64_t length = inst.dims()[form.dimension];
  const int64_t stride = RowMajorStrides(inst.dims())[form.dimension];
  const int64_t count = inst.shape().element_count();
  Literal totals(inst.shape());
  for (int64_t n = 0; n < count; ++n) {
    const int64_t i = form.reversed ? count - 1 - n : n;
    const bool starts = n / stride % length == 0;
    reducer.argument(0) =
        starts ? type.Load(init, 0) : type.Load(totals, form.reversed ? i + stride : i - stride);
    reducer.argument(1) = type.Load(input, i);
    reducer.Apply();
    type.Store(totals, i, reducer.result(0));
  }
  HLOCC_RETURN_IF_ERROR(reducer.status());
  return totals;
}

// With every float a double, and in time linear in the number of terms.
absl::StatusOr<Literal> EvaluateWide(const TestCase& test) {
  TestCase wide = test.Clone();
  for (ElementType type : {kF16, kBF16, kF32}) Retype(wide, type, kF64);
  Retype(wide, kC64, kC128);
  const Computation& entry = *wide.module->entry();
  std::vector<Literal> values;
  for (const Instruction* inst : entry.instructions()) {
    std::vector<Literal> operands;
    for (const Instruction* operand : inst->operands())
      operands.push_back(values[operand->position()]);
    Literal& value = values.emplace_back();
    if (inst->Is(Opcode::kParameter)) {
      value = wide.arguments[inst->Get(attr::kParameterNumber)];
    } else if (const std::optional<Cumulative> form = MatchCumulative(*inst)) {
      HLOCC_ASSIGN_OR_RETURN(value, RunningTotal(*inst, *form, operands[0], operands[1]));
    } else {
      HLOCC_ASSIGN_OR_RETURN(value, EvaluateInstruction(*inst, operands));
    }
  }
  return values[entry.root()->position()];
}

absl::StatusOr<Expectation> ExpectBounded(const TestCase& test) {
  const Computation& entry = *test.module->entry();
  const auto has_looser_bound = [](const Instruction* inst) {
    return inst->Is(Opcode::kDot) || inst->Is(Opcode::kConvolution) || MatchCumulative(*inst);
  };
  const double bound = std::ranges::any_of(entry.instructions(), has_looser_bound) ? 1e-4 : 1e-5;
  HLOCC_ASSIGN_OR_RETURN(const Literal wide, EvaluateWide(test));
  const std::vector<Shape> shapes = entry.root()->shape().Leaves();
  std::vector<Literal> results = wide.Leaves();
  double last_place = 0;  // A narrow sum within the bound may still round to the next number.
  for (size_t i = 0; i < results.size(); ++i) {
    const ElementType type = shapes[i].type();
    results[i] = eval::ConvertArray(results[i], type);
    if (IsNarrowFloat(type)) last_place = std::ldexp(1.0, -GetTypeInfo(type).format.mantissa_bits);
  }
  return Expectation{Literal::FromLeaves(entry.root()->shape(), results), {bound + last_place, 0}};
}

// A near miss may be endless, or huge. The limits count work, so that every machine decides alike.
Expectation ExpectOfNearMiss(const TestCase& test, const Tolerance& tolerance) {
  constexpr double kMaxWork = 5e7;
  // Its dynamic dimensions have the size of their bounds, so it means what a static module does.
  const std::unique_ptr<Module> module = test.module->Clone();
  for (const Computation* computation : module->Computations()) {
    for (Instruction* inst : computation->instructions()) {
      inst->set_shape(MapArrays(inst->shape(), [](Shape array) {
        for (int64_t d = 0; d < array.rank(); ++d) array.set_dynamic(d, false);
        return array;
      }));
      if (static_cast<double>(inst->shape().byte_size()) > kMaxWork) return {.ends = false};
    }
  }
  const Cost cost = CostOf(*module->entry());
  if (cost.flops + cost.bytes() > kMaxWork) return {.ends = false};

  Freedom freedom;
  double work = 0;
  EvalOptions options = {.rng_stream = test.rng_seed};
  options.max_instructions = static_cast<int64_t>(kMaxWork);
  options.observer = [&](const Instruction& inst, const Literal& value) {
    constexpr double kWorkOfAStep = 500;
    freedom.Observe(inst, value);
    work += kWorkOfAStep + static_cast<double>(value.shape().byte_size());
    return work > kMaxWork ? Error("too much work") : absl::OkStatus();
  };
  const absl::StatusOr<Literal> results = Evaluate(*module, test.arguments, options);
  if (!results.ok()) return {.ends = false};
  if (test.promise == Promise::kNoValues || freedom.found()) return {};
  return {*results, tolerance};
}

}  // namespace

absl::StatusOr<Literal> ExpectedResult(const TestCase& test, double seconds) {
  EvalOptions options = {.rng_stream = test.rng_seed};
  options.deadline = std::chrono::steady_clock::now() +
                     std::chrono::milliseconds(static_cast<int64_t>(std::min(seconds, 1e9) * 1000));
  return Evaluate(*test.module, test.arguments, options);
}

absl::StatusOr<Expectation> Expect(const TestCase& test, const Tolerance& tolerance,
                                   double seconds) {
  if (test.promise == Promise::kBounded) return ExpectBounded(test);
  if (test.may_be_refused()) return ExpectOfNearMiss(test, tolerance);
  HLOCC_ASSIGN_OR_RETURN(Literal results, ExpectedResult(test, seconds));
  return Expectation{std::move(results), tolerance};
}

}  // namespace hlocc
