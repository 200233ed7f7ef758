// Shape rules of products, convolutions, transforms, solvers and batch normalization.
#include "lib/ir/shape_rules.h"

namespace hlocc::shape_rules {
namespace {

// Batch dimensions, then the free ones of each side. A ragged dot's group dimension is not free.
absl::StatusOr<Dims> DotSizes(const Instruction& inst) {
  const Shape& lhs = In(inst, 0);
  const Shape& rhs = In(inst, 1);
  HLOCC_RETURN_IF_ERROR(
      CheckDimensionNumbers(inst, {attr::kLhsBatchDims, attr::kLhsContractingDims}, lhs));
  HLOCC_RETURN_IF_ERROR(CheckDimensionNumbers(
      inst, {attr::kRhsBatchDims, attr::kRhsContractingDims, attr::kRhsGroupDims}, rhs));
  HLOCC_RETURN_IF_ERROR(CheckPairedSizes(inst, "contracts", attr::kLhsContractingDims, lhs,
                                         attr::kRhsContractingDims, rhs));
  HLOCC_RETURN_IF_ERROR(
      CheckPairedSizes(inst, "batches", attr::kLhsBatchDims, lhs, attr::kRhsBatchDims, rhs));
  const Dims& batch = inst.Get(attr::kLhsBatchDims);
  const Dims lhs_free = OtherDims(lhs.rank(), batch, inst.Get(attr::kLhsContractingDims));
  const Dims rhs_free =
      OtherDims(rhs.rank(), Concat(inst.Get(attr::kRhsBatchDims), inst.Get(attr::kRhsGroupDims)),
                inst.Get(attr::kRhsContractingDims));
  return Concat(Pick(lhs.dims(), Concat(batch, lhs_free)), Pick(rhs.dims(), rhs_free));
}

absl::Status CheckLabels(std::string_view part, int64_t rank, const Dims& labels) {
  HLOCC_REQUIRE(std::ssize(labels) == rank && OtherDims(rank, labels).empty(),
                "has {} dim_labels for its {}, which has {} dimensions", labels.size(), part, rank);
  return absl::OkStatus();
}

absl::Status CheckSquareMatrices(const Shape& a) {
  HLOCC_REQUIRE(IsFloat(a.type()) || IsComplex(a.type()),
                "takes floating-point or complex matrices, not {}", a);
  HLOCC_REQUIRE(a.rank() >= 2 && a.dim(a.rank() - 1) == a.dim(a.rank() - 2),
                "needs square matrices in the last two dimensions, not {}", a);
  return absl::OkStatus();
}

// Checks that operands 1 to `count` have a value for each feature, and returns their shape.
Result PerFeatureShape(const Instruction& inst, int64_t count) {
  const Shape& x = In(inst, 0);
  const int64_t feature = inst.Get(attr::kFeatureIndex);
  HLOCC_REQUIRE(IsFloat(x.type()), "takes floating-point operands, not {}", x);
  HLOCC_REQUIRE(feature >= 0 && feature < x.rank(),
                "has feature_index={}, but {} has no such dimension", feature, x);
  Shape shape(x.type(), {x.dim(feature)});
  for (int64_t i = 1; i <= count; ++i) {
    HLOCC_RETURN_IF_ERROR(CheckOperand(inst, i, "values for each feature", shape));
  }
  return shape;
}

}  // namespace

Result InferDot(const Instruction& inst) {
  HLOCC_ASSIGN_OR_RETURN(Dims dims, DotSizes(inst));
  return WithDeclaredType(inst, std::move(dims));
}

Result InferScaledDot(const Instruction& inst) {
  for (int64_t side : {0, 1}) {
    const Shape& x = In(inst, side);
    const Shape& scale = In(inst, side + 2);
    const auto divides = [](int64_t a, int64_t b) { return a == b || (a > 0 && b % a == 0); };
    HLOCC_REQUIRE(scale.element_count() == 1 || std::ranges::equal(scale.dims(), x.dims(), divides),
                  "needs one scale for each block of {}, but has {}", x, scale);
  }
  return InferDot(inst);
}

Result InferRaggedDot(const Instruction& inst) {
  HLOCC_ASSIGN_OR_RETURN(Dims dims, DotSizes(inst));
  HLOCC_RETURN_IF_ERROR(CheckDimensionNumbers(inst, {attr::kLhsRaggedDims}, In(inst, 0)));
  const Dims& ragged = inst.Get(attr::kLhsRaggedDims);
  const Shape& groups = In(inst, 2);
  HLOCC_REQUIRE(ragged.size() == 1, "needs one ragged dimension, but has lhs_ragged_dims={}",
                Braced(ragged));
  HLOCC_REQUIRE(IsInteger(groups.type()) && groups.rank() > 0,
                "needs integer vectors as group sizes, not {}", groups);
  const bool contracts = Contains(inst.Get(attr::kLhsContractingDims), ragged[0]);
  const bool is_free = !contracts && !Contains(inst.Get(attr::kLhsBatchDims), ragged[0]);
  const Dims& group_dims = inst.Get(attr::kRhsGroupDims);
  const Dims expected = is_free ? Dims{groups.dims().back()} : Dims{};
  HLOCC_REQUIRE(Pick(In(inst, 1).dims(), group_dims) == expected,
                "needs group dimensions of sizes [{}] in {}, but has rhs_group_dims={}",
                fmt::join(expected, ","), In(inst, 1), Braced(group_dims));
  if (contracts) dims.insert(dims.begin(), groups.dims().back());
  return WithDeclaredType(inst, std::move(dims));
}

Result InferConvolution(const Instruction& inst) {
  const bool is_sparse = inst.Has(attr::kSparsityConfig);
  HLOCC_REQUIRE(inst.operand_count() == 2 || (is_sparse && inst.operand_count() > 2),
                "takes 2 operands, but has {}", inst.operand_count());
  const Shape& input = In(inst, 0);
  const Shape& kernel = In(inst, 1);
  const ConvLabels& labels = inst.Get(attr::kDimLabels);
  const std::vector<WindowDim>& window = inst.Get(attr::kWindow);
  const Dims output_order =
      Concat({labels.output_batch, labels.output_feature}, labels.output_spatial);
  HLOCC_REQUIRE(kernel.rank() == input.rank(),
                "needs an input and a kernel of one rank, not {} and {}", input, kernel);
  HLOCC_RETURN_IF_ERROR(
      CheckLabels("input", input.rank(),
                  Concat({labels.input_batch, labels.input_feature}, labels.input_spatial)));
  HLOCC_RETURN_IF_ERROR(CheckLabels(
      "kernel", input.rank(),
      Concat({labels.kernel_input_feature, labels.kernel_output_feature}, labels.kernel_spatial)));
  HLOCC_RETURN_IF_ERROR(CheckLabels("result", input.rank(), output_order));

  Dims window_sizes;
  for (const WindowDim& w : window) window_sizes.push_back(w.size);
  const Dims kernel_sizes = Pick(kernel.dims(), labels.kernel_spatial);
  HLOCC_REQUIRE(window_sizes == kernel_sizes,
                "has a window of size [{}], but the spatial sizes of kernel {} are [{}]",
                fmt::join(window_sizes, ","), kernel, fmt::join(kernel_sizes, ","));

  const int64_t feature_groups = inst.Get(attr::kFeatureGroupCount);
  const int64_t batch_groups = inst.Get(attr::kBatchGroupCount);
  const int64_t batch = input.dim(labels.input_batch);
  const int64_t features = input.dim(labels.input_feature);
  const int64_t kernel_features = kernel.dim(labels.kernel_input_feature);
  const int64_t outputs = kernel.dim(labels.kernel_output_feature);
  HLOCC_REQUIRE(std::min(feature_groups, batch_groups) == 1,
                "needs positive group counts of which one is 1, but has feature_group_count={} and "
                "batch_group_count={}",
                feature_groups, batch_groups);
  HLOCC_REQUIRE(is_sparse || features == __int128{kernel_features} * feature_groups,
                "has {} features in input {}, but kernel {} takes {} in each of {} group(s)",
                features, input, kernel, kernel_features, feature_groups);
  HLOCC_REQUIRE(outputs % (feature_groups * batch_groups) == 0,
                "cannot split the {} output features of kernel {} into {} groups", outputs, kernel,
                feature_groups * batch_groups);
  HLOCC_REQUIRE(batch % batch_groups == 0, "cannot split the batch of {} in {} into {} groups",
                batch, input, batch_groups);

  HLOCC_ASSIGN_OR_RETURN(const Dims spatial,
                         WindowedSizes(Pick(input.dims(), labels.input_spatial), window));
  return WithDeclaredType(inst, Pick(Concat({batch / batch_groups, outputs}, spatial),
                                     InversePermutation(output_order)));
}

// A real signal of length n has n / 2 + 1 independent frequencies.
Result InferFft(const Instruction& inst) {
  const Shape& x = In(inst, 0);
  const FftType kind = inst.Get(attr::kFftType);
  const Dims& lengths = inst.Get(attr::kFftLength);
  HLOCC_REQUIRE(!lengths.empty() && std::ssize(lengths) <= std::min<int64_t>(3, x.rank()) &&
                    std::ranges::min(lengths) >= 0,
                "transforms the last 1 to 3 dimensions of {}, but has fft_length={}", x,
                Braced(lengths));
  const bool from_real = kind == FftType::kRfft;
  const bool to_real = kind == FftType::kIrfft;
  HLOCC_REQUIRE(from_real ? IsFloat(x.type()) && !IsNarrowFloat(x.type()) : IsComplex(x.type()),
                "of type {} takes {}, not {}", kind, from_real ? "f32 or f64" : "c64 or c128", x);
  if (const Dims& along = inst.Get(attr::kDimensions); !along.empty()) {
    HLOCC_REQUIRE(!from_real && !to_real && along.size() == 1 && along[0] >= 0 &&
                      along[0] < x.rank() && x.is_static() && Pick(x.dims(), along) == lengths,
                  "with dimensions={} is a complex transform of one static dimension of {}, of "
                  "the size fft_length={}",
                  Braced(along), x, Braced(lengths));
    return Shape(x.type(), x.dims());
  }
  const Dims signal = Concat(Dims(x.dims().begin(), x.dims().end() - lengths.size()), lengths);
  Dims spectrum = signal;
  if ((from_real || to_real) && signal.back() > 0) spectrum.back() = signal.back() / 2 + 1;
  const Shape expected(x.type(), to_real ? spectrum : signal);
  HLOCC_REQUIRE(Compatible(x, expected), "of type {} with fft_length={} takes {}, not {}", kind,
                Braced(lengths), expected, x);
  if (to_real) return Shape(ComponentType(x.type()), signal);
  const bool is_single = ComponentType(x.type()) == ElementType::kF32;
  return Shape(is_single ? ElementType::kC64 : ElementType::kC128, spectrum);
}

Result InferCholesky(const Instruction& inst) {
  HLOCC_RETURN_IF_ERROR(CheckSquareMatrices(In(inst, 0)));
  return In(inst, 0);
}

Result InferTriangularSolve(const Instruction& inst) {
  const Shape& a = In(inst, 0);
  const Shape& b = In(inst, 1);
  HLOCC_RETURN_IF_ERROR(CheckSquareMatrices(a));
  Dims dims = a.dims();
  const int64_t free = a.rank() - (inst.Get(attr::kLeftSide) ? 1 : 2);
  if (b.rank() == a.rank()) dims[free] = b.dim(free);
  HLOCC_RETURN_IF_ERROR(CheckOperand(inst, 1, "right-hand sides", Shape(a.type(), dims)));
  return b;
}

Result InferBatchNormTraining(const Instruction& inst) {
  HLOCC_ASSIGN_OR_RETURN(const Shape per_feature, PerFeatureShape(inst, 2));
  return Shape::Tuple({In(inst, 0), per_feature, per_feature});
}

Result InferBatchNormInference(const Instruction& inst) {
  HLOCC_RETURN_IF_ERROR(PerFeatureShape(inst, 4).status());
  return In(inst, 0);
}

Result InferBatchNormGrad(const Instruction& inst) {
  HLOCC_ASSIGN_OR_RETURN(const Shape per_feature, PerFeatureShape(inst, 3));
  HLOCC_RETURN_IF_ERROR(CheckOperand(inst, 4, "output gradient", In(inst, 0)));
  return Shape::Tuple({In(inst, 0), per_feature, per_feature});
}

}  // namespace hlocc::shape_rules
