// Shape rules of the ops that call computations, on elements or on whole values, and of top-k.
#include "lib/ir/shape_rules.h"

namespace hlocc::shape_rules {
namespace {

// Checks arrays of the same sizes, then an initial value for each, and the reducer.
absl::Status CheckReduction(const Instruction& inst) {
  const int64_t count = inst.operand_count() / 2;
  HLOCC_REQUIRE(count > 0 && inst.operand_count() % 2 == 0,
                "takes some arrays and then an initial value for each, but has {} operand(s)",
                inst.operand_count());
  HLOCC_RETURN_IF_ERROR(CheckSameSizes(inst, 0, count));
  for (int64_t i = 0; i < count; ++i) {
    HLOCC_RETURN_IF_ERROR(
        CheckOperand(inst, count + i, "initial value", Shape(In(inst, i).type())));
  }
  return CheckReducer(inst, *inst.Get(attr::kToApply), count);
}

// One result may be in a tuple if the reducer's is.
Shape ReductionResult(const Instruction& inst, const Dims& dims) {
  std::vector<Shape> results;
  for (int64_t i = 0; i < inst.operand_count() / 2; ++i) {
    results.emplace_back(In(inst, i).type(), dims);
  }
  const bool in_tuple =
      inst.shape().is_tuple() && inst.Get(attr::kToApply)->root()->shape().is_tuple();
  return in_tuple ? Shape::Tuple(std::move(results)) : OneOrTuple(std::move(results));
}

absl::StatusOr<Dims> WindowCounts(const Instruction& inst) {
  const std::vector<WindowDim>& window = inst.Get(attr::kWindow);
  HLOCC_RETURN_IF_ERROR(CheckEntryCount(attr::kWindow, window.size(), In(inst, 0)));
  return WindowedSizes(In(inst, 0).dims(), window);
}

// For ops on arrays of the same sizes: a scalar of each operand's type, `repeats` times over.
absl::StatusOr<std::vector<Shape>> ElementArguments(const Instruction& inst, int repeats) {
  HLOCC_RETURN_IF_ERROR(CheckMinOperands(inst, 1));
  HLOCC_RETURN_IF_ERROR(CheckSameSizes(inst, 0, inst.operand_count()));
  std::vector<Shape> scalars;
  for (const Instruction* operand : inst.operands()) {
    scalars.insert(scalars.end(), repeats, Shape(operand->type()));
  }
  return scalars;
}

}  // namespace

Result InferReduce(const Instruction& inst) {
  HLOCC_RETURN_IF_ERROR(CheckReduction(inst));
  const Shape& x = In(inst, 0);
  HLOCC_RETURN_IF_ERROR(CheckDimensionNumbers(inst, {attr::kDimensions}, x));
  return ReductionResult(inst, Pick(x.dims(), OtherDims(x.rank(), inst.Get(attr::kDimensions))));
}

Result InferReduceWindow(const Instruction& inst) {
  HLOCC_RETURN_IF_ERROR(CheckReduction(inst));
  HLOCC_ASSIGN_OR_RETURN(const Dims dims, WindowCounts(inst));
  return ReductionResult(inst, dims);
}

Result InferSelectAndScatter(const Instruction& inst) {
  const Shape scalar(In(inst, 0).type());
  HLOCC_ASSIGN_OR_RETURN(Dims dims, WindowCounts(inst));
  HLOCC_RETURN_IF_ERROR(CheckOperand(inst, 1, "source", Shape(scalar.type(), std::move(dims))));
  HLOCC_RETURN_IF_ERROR(CheckOperand(inst, 2, "initial value", scalar));
  HLOCC_RETURN_IF_ERROR(
      CheckCall(*inst.Get(attr::kSelect), std::vector{scalar, scalar}, Shape(ElementType::kPred)));
  HLOCC_RETURN_IF_ERROR(CheckReducer(inst, *inst.Get(attr::kScatter), 1));
  return In(inst, 0);
}

Result InferMap(const Instruction& inst) {
  HLOCC_ASSIGN_OR_RETURN(const std::vector<Shape> scalars, ElementArguments(inst, 1));
  const Computation& callee = *inst.Get(attr::kToApply);
  HLOCC_ASSIGN_OR_RETURN(const Shape result, CheckCall(callee, scalars));
  HLOCC_REQUIRE(result.is_scalar(), "needs '{}' to return a scalar, not {}", callee.name(), result);
  return In(inst, 0).WithType(result.type());
}

Result InferSort(const Instruction& inst) {
  HLOCC_ASSIGN_OR_RETURN(const std::vector<Shape> scalars, ElementArguments(inst, 2));
  HLOCC_RETURN_IF_ERROR(SingleDimension(inst, In(inst, 0)).status());
  HLOCC_RETURN_IF_ERROR(CheckCall(*inst.Get(attr::kToApply), scalars, Shape(ElementType::kPred)));
  return OneOrTuple(OperandShapes(inst));
}

Result InferTopk(const Instruction& inst) {
  const Shape& x = In(inst, 0);
  const int64_t k = inst.Get(attr::kK);
  HLOCC_REQUIRE(x.rank() > 0 && k >= 0 && k <= x.dims().back(),
                "cannot take k={} elements along the last dimension of {}", k, x);
  Dims dims = x.dims();
  dims.back() = k;
  return Shape::Tuple({Shape(x.type(), dims), Shape(ElementType::kS32, dims)});
}

// A step takes a slice of each input and the carries, and returns output slices and new carries.
// A single result may be in a tuple or not.
Result InferScan(const Instruction& inst) {
  const int64_t carries = inst.Get(attr::kNumCarries);
  HLOCC_REQUIRE(carries >= 0 && carries < inst.operand_count(),
                "needs an input before its carries, but has num_carries={} and {} operands",
                carries, inst.operand_count());
  const int64_t inputs = inst.operand_count() - carries;
  HLOCC_ASSIGN_OR_RETURN(const int64_t d, SingleDimension(inst, In(inst, 0)));
  const int64_t steps = In(inst, 0).dim(d);
  std::vector<Shape> arguments = OperandShapes(inst);
  for (Shape& x : std::span(arguments).first(inputs)) {
    HLOCC_REQUIRE(d < x.rank() && x.dim(d) == steps,
                  "needs inputs of size {} in dimension {}, but one is {}", steps, d, x);
    x = Shape(x.type(), Pick(x.dims(), OtherDims(x.rank(), {d})));
  }
  const Computation& step = *inst.Get(attr::kToApply);
  HLOCC_ASSIGN_OR_RETURN(const Shape returned, CheckCall(step, arguments));
  std::vector<Shape> results = {returned};
  if (returned.is_tuple()) results.assign(returned.elements().begin(), returned.elements().end());
  const std::span<const Shape> carried = std::span(arguments).last(carries);
  HLOCC_REQUIRE(std::ssize(results) >= carries &&
                    std::ranges::equal(std::span(results).last(carries), carried, Compatible),
                "needs '{}' to return its carries ({}) last, but it returns {}", step.name(),
                fmt::join(carried, ", "), returned);
  for (Shape& y : std::span(results).first(results.size() - carries)) {
    HLOCC_REQUIRE(y.is_array() && d <= y.rank(), "cannot stack outputs {} along dimension {}", y,
                  d);
    Dims dims = y.dims();
    dims.insert(dims.begin() + d, steps);
    y = Shape(y.type(), std::move(dims));
  }
  return inst.shape().is_tuple() ? Shape::Tuple(std::move(results))
                                 : OneOrTuple(std::move(results));
}

Result InferCall(const Instruction& inst) {
  return CheckCall(*inst.Get(attr::kToApply), OperandShapes(inst));
}

Result InferFusion(const Instruction& inst) {
  return CheckCall(*inst.Get(attr::kCalls), OperandShapes(inst));
}

Result InferWhile(const Instruction& inst) {
  const Shape& state = In(inst, 0);
  HLOCC_RETURN_IF_ERROR(
      CheckCall(*inst.Get(attr::kCondition), {&state, 1}, Shape(ElementType::kPred)));
  HLOCC_RETURN_IF_ERROR(CheckCall(*inst.Get(attr::kBody), {&state, 1}, state));
  return state;
}

Result InferConditional(const Instruction& inst) {
  HLOCC_RETURN_IF_ERROR(CheckMinOperands(inst, 2));
  const bool by_index = inst.Has(attr::kBranchComputations);
  HLOCC_REQUIRE(
      inst.Has(attr::kTrueComputation) != by_index && inst.Has(attr::kFalseComputation) != by_index,
      "needs either true_computation and false_computation, or branch_computations");
  HLOCC_RETURN_IF_ERROR(CheckOperand(inst, 0, by_index ? "branch index" : "predicate",
                                     Shape(by_index ? ElementType::kS32 : ElementType::kPred)));
  const std::vector<Computation*> branches = inst.Branches();
  HLOCC_REQUIRE(std::ssize(branches) == inst.operand_count() - 1,
                "needs an argument for each of its {} branches, but has {}", branches.size(),
                inst.operand_count() - 1);
  const Shape& result = branches[0]->root()->shape();
  for (int64_t i = 0; i < std::ssize(branches); ++i) {
    HLOCC_RETURN_IF_ERROR(CheckCall(*branches[i], {&In(inst, i + 1), 1}, result));
  }
  return result;
}

Result InferCustomCall(const Instruction& inst) {
  if (inst.Has(attr::kOperandLayoutConstraints)) {
    const std::vector<Shape>& shapes = inst.Get(attr::kOperandLayoutConstraints);
    HLOCC_REQUIRE(std::ssize(shapes) == inst.operand_count(),
                  "has {} operand_layout_constraints for {} operands", shapes.size(),
                  inst.operand_count());
    for (int64_t i = 0; i < inst.operand_count(); ++i) {
      HLOCC_RETURN_IF_ERROR(CheckOperand(inst, i, "operand_layout_constraints", shapes[i]));
    }
  }
  return inst.shape();
}

}  // namespace hlocc::shape_rules
