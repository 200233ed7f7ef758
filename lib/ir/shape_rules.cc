#include "lib/ir/shape_rules.h"

#include <algorithm>

namespace hlocc::shape_rules {
namespace {

// `describe` is called only for a message, which keeps formatting off the usual path.
template <typename Describe>
absl::Status CheckNumbers(const Instruction& inst, std::initializer_list<AttrId> ids, int64_t rank,
                          Describe describe) {
  HLOCC_REQUIRE(rank <= Shape::kMaxRank, "would have more than {} dimensions", Shape::kMaxRank);
  uint64_t seen = 0;
  for (AttrId id : ids) {
    const Dims& dims = std::get<Dims>(inst.GetValue(id));
    for (int64_t d : dims) {
      HLOCC_REQUIRE(d >= 0 && d < rank, "has {}={}, but {} has no dimension {}",
                    GetAttrInfo(id).name, Braced(dims), describe(), d);
      HLOCC_REQUIRE((seen >> d & 1) == 0, "names dimension {} of {} a second time in {}={}", d,
                    describe(), GetAttrInfo(id).name, Braced(dims));
      seen |= uint64_t{1} << d;
    }
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<Shape> OperandShapes(const Instruction& inst, int64_t first) {
  std::vector<Shape> shapes;
  shapes.reserve(inst.operand_count());
  for (int64_t i = first; i < inst.operand_count(); ++i) shapes.push_back(In(inst, i));
  return shapes;
}

std::string Braced(const Dims& dims) { return Format("{{{}}}", fmt::join(dims, ",")); }

Shape OneOrTuple(std::vector<Shape> shapes) {
  return shapes.size() == 1 ? std::move(shapes[0]) : Shape::Tuple(std::move(shapes));
}

Result WithDeclaredType(const Instruction& inst, Dims dims) {
  HLOCC_REQUIRE(inst.shape().is_array(), "gives an array, but its shape is written as {}",
                inst.shape());
  return Shape(inst.type(), std::move(dims));
}

absl::StatusOr<int64_t> NarrowSize(__int128 size) {
  HLOCC_REQUIRE(size >= -kMaxShapeBytes && size <= kMaxShapeBytes,
                "needs a size or offset of {}, which is too large", size);
  return static_cast<int64_t>(size);
}

absl::Status CheckMinOperands(const Instruction& inst, int64_t count) {
  HLOCC_REQUIRE(inst.operand_count() >= count, "takes at least {} operand{}, but has {}", count,
                count == 1 ? "" : "s", inst.operand_count());
  return absl::OkStatus();
}

absl::Status CheckOperand(const Instruction& inst, int64_t i, std::string_view role,
                          const Shape& expected) {
  HLOCC_REQUIRE(Compatible(In(inst, i), expected), "needs {} for its {}, but '{}' is {}", expected,
                role, inst.operand(i)->name(), In(inst, i));
  return absl::OkStatus();
}

absl::Status CheckSameSizes(const Instruction& inst, int64_t first, int64_t count) {
  for (int64_t i = first + 1; i < first + count; ++i) {
    HLOCC_REQUIRE(In(inst, i).dims() == In(inst, first).dims(),
                  "needs operands of the same sizes, but '{}' is {} and '{}' is {}{}",
                  inst.operand(first)->name(), In(inst, first), inst.operand(i)->name(),
                  In(inst, i),
                  inst.HasTrait(kElementwise) ? "; HLO needs an explicit broadcast" : "");
  }
  return absl::OkStatus();
}

absl::Status CheckEntryCount(AttrId id, size_t count, const Shape& shape) {
  HLOCC_REQUIRE(count == shape.dims().size(),
                "needs one entry in '{}' for each of the {} dimensions of {}, but has {}",
                GetAttrInfo(id).name, shape.rank(), shape, count);
  return absl::OkStatus();
}

absl::Status CheckDimensionNumbers(const Instruction& inst, std::initializer_list<AttrId> ids,
                                   int64_t rank, std::string_view what) {
  return CheckNumbers(inst, ids, rank, [&] { return what; });
}

absl::Status CheckDimensionNumbers(const Instruction& inst, std::initializer_list<AttrId> ids,
                                   const Shape& shape) {
  return CheckNumbers(inst, ids, shape.rank(), [&] { return shape.ToString(); });
}

absl::StatusOr<int64_t> SingleDimension(const Instruction& inst, const Shape& shape) {
  const Dims& dims = inst.Get(attr::kDimensions);
  HLOCC_REQUIRE(dims.size() == 1, "works along one dimension, but has dimensions={}", Braced(dims));
  HLOCC_RETURN_IF_ERROR(CheckDimensionNumbers(inst, {attr::kDimensions}, shape));
  return dims[0];
}

absl::Status CheckPairedSizes(const Instruction& inst, std::string_view verb, AttrKey<Dims> a_key,
                              const Shape& a, AttrKey<Dims> b_key, const Shape& b) {
  const Dims& a_dims = inst.Get(a_key);
  const Dims& b_dims = inst.Get(b_key);
  HLOCC_REQUIRE(a_dims.size() == b_dims.size(), "has {}={} and {}={}, which differ in length",
                GetAttrInfo(a_key).name, Braced(a_dims), GetAttrInfo(b_key).name, Braced(b_dims));
  for (size_t i = 0; i < a_dims.size(); ++i) {
    HLOCC_REQUIRE(a.dim(a_dims[i]) == b.dim(b_dims[i]),
                  "{} dimension {} of {} with dimension {} of {}, but their sizes differ", verb,
                  a_dims[i], a, b_dims[i], b);
  }
  return absl::OkStatus();
}

Result CheckCall(const Computation& callee, std::span<const Shape> arguments) {
  const std::vector<Instruction*> parameters = callee.Parameters();
  HLOCC_REQUIRE(parameters.size() == arguments.size(),
                "passes {} argument{} to '{}', which takes {}", arguments.size(),
                arguments.size() == 1 ? "" : "s", callee.name(), parameters.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    HLOCC_REQUIRE(Compatible(parameters[i]->shape(), arguments[i]),
                  "passes {} to parameter {} of '{}', which is {}", arguments[i], i, callee.name(),
                  parameters[i]->shape());
  }
  return callee.root()->shape();
}

absl::Status CheckCall(const Computation& callee, std::span<const Shape> arguments,
                       const Shape& result) {
  HLOCC_ASSIGN_OR_RETURN(const Shape returned, CheckCall(callee, arguments));
  HLOCC_REQUIRE(Compatible(returned, result), "needs '{}' to return {}, but it returns {}",
                callee.name(), result, returned);
  return absl::OkStatus();
}

absl::Status CheckReducer(const Instruction& inst, const Computation& reducer, int64_t count) {
  std::vector<Shape> scalars;
  scalars.reserve(2 * count);
  for (int64_t i = 0; i < 2 * count; ++i) scalars.emplace_back(In(inst, i % count).type());
  const std::vector<Shape> results(scalars.begin(), scalars.begin() + count);
  const bool in_tuple = reducer.root()->shape().is_tuple();
  return CheckCall(reducer, scalars, in_tuple ? Shape::Tuple(results) : OneOrTuple(results));
}

absl::StatusOr<Dims> WindowedSizes(const Dims& sizes, const std::vector<WindowDim>& window) {
  const auto dilated = [](__int128 size, int64_t dilation) {
    return NarrowSize(size == 0 ? 0 : (size - 1) * dilation + 1);
  };
  Dims result;
  int64_t steps = 1;
  for (size_t i = 0; i < window.size(); ++i) {
    const WindowDim& w = window[i];
    HLOCC_REQUIRE(w.size > 0 && w.stride > 0 && w.base_dilation > 0 && w.window_dilation > 0,
                  "needs a positive window size, stride and dilation, but dimension {} has size={} "
                  "stride={} lhs_dilate={} rhs_dilate={}",
                  i, w.size, w.stride, w.base_dilation, w.window_dilation);
    for (int64_t value : {w.stride, w.pad_low, w.pad_high, w.base_dilation, w.window_dilation}) {
      HLOCC_RETURN_IF_ERROR(NarrowSize(value).status());
    }
    HLOCC_ASSIGN_OR_RETURN(const int64_t base, dilated(sizes[i], w.base_dilation));
    HLOCC_ASSIGN_OR_RETURN(const int64_t span, dilated(w.size, w.window_dilation));
    HLOCC_ASSIGN_OR_RETURN(steps, NarrowSize(__int128{steps} * w.size));
    const int64_t padded = w.pad_low + base + w.pad_high;
    result.push_back(padded < span ? 0 : (padded - span) / w.stride + 1);
  }
  return result;
}

}  // namespace hlocc::shape_rules
