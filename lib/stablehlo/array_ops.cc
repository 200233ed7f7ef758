// The ops on arrays that take more than a renaming. A dynamic op is its static form, with the
// values of some operands for attributes.
#include "lib/stablehlo/ops.h"
#include "lib/stablehlo/sharding.h"

namespace hlocc::stablehlo {
namespace {

using enum Opcode;

// Removes the last operand, and returns its elements.
Dims TakeSizes(Site& site, size_t operand_count) {
  site.ExpectOperands(operand_count);
  Dims sizes = site.Known(site.operands.back());
  site.operands.pop_back();
  return sizes;
}

Shape ResultWithSizes(const Site& site, const Dims& sizes) {
  if (!site.Declared().is_array() || std::ranges::any_of(sizes, [](int64_t n) { return n < 0; }))
    site.Fail("cannot give {} with the sizes [{}]", site.Declared(), fmt::join(sizes, ","));
  return Shape(site.Declared().type(), sizes);
}

void CheckLengths(const Site& site, size_t count, std::initializer_list<const Dims*> lists) {
  for (const Dims* list : lists) {
    if (list->size() != count)
      site.Fail("needs {} numbers, but has [{}]", count, fmt::join(*list, ","));
  }
}

Operands Constant(Site& site) { return {site.Dense(site.Get("value"))}; }

Operands Compare(Site& site) {
  std::vector<Attribute> type;
  if (const Attr* word = site.Find("compare_type"); word != nullptr && word->text != "NOTYPE")
    type.push_back(KeywordAttribute(site, attr::kComparisonType, word->text));
  const ElementType compared = site.Array(0)->type();
  if (type == std::vector{attr::kComparisonType(IsSigned(compared) ? ComparisonType::kUnsigned
                                                                   : ComparisonType::kSigned)} &&
      IsInteger(compared))
    site.Fail("has a compare_type of the other signedness than its operands");
  // Any other is the one that the operands have anyway.
  if (!IsFloat(compared) ||
      type != std::vector{attr::kComparisonType(ComparisonType::kTotalOrder)}) {
    type.clear();
  }
  return {EmitRenamed(site, "stablehlo.compare", type)};
}

// A complex number loses its imaginary part, also on the way to a pred.
Operands Convert(Site& site) {
  if (IsComplex(site.Array(0)->type()) && site.Declared().type() == ElementType::kPred)
    site.operands[0] = site.Emit(kReal, {site.Array(0)});
  return {EmitRenamed(site, "stablehlo.convert")};
}

// StableHLO's pred is one bit, and HLO's a byte.
Operands BitcastConvert(Site& site) {
  site.ExpectOperands(1);
  const auto as_bits = [](ElementType type) {
    return type == ElementType::kPred ? ElementType::kU1 : type;
  };
  const Shape& result = site.Declared();
  if (!result.is_array()) site.Fail("gives an array, not {}", result);
  Instruction* bits = site.Convert(site.Array(0), as_bits(site.Array(0)->type()));
  return {
      site.Convert(site.Emit(kBitcastConvert, {bits}, {}, result.WithType(as_bits(result.type()))),
                   result.type())};
}

Operands GetDimensionSize(Site& site) {
  Instruction* size = EmitRenamed(site, "stablehlo.get_dimension_size");
  const Shape& shape = site.Array(0)->shape();
  const int64_t d = size->Get(attr::kDimensions)[0];
  if (shape.is_dynamic(d) || shape.dim(d) > INT32_MAX) return {size};
  return {site.Constant(Literal::FromInt(ElementType::kS32, shape.dim(d)))};
}

Operands Broadcast(Site& site) {
  site.ExpectOperands(1);
  const Dims added = site.Ints("broadcast_sizes");
  const Dims sizes = Concat(added, site.Array(0)->dims());
  return {BroadcastInDim(site, site.Array(0), sizes,
                         OtherDims(std::ssize(sizes), Iota(std::ssize(added))))};
}

Operands StaticBroadcastInDim(Site& site) {
  site.ExpectOperands(1);
  Instruction* result = BroadcastInDim(site, site.Array(0), site.Declared().dims(),
                                       site.Ints("broadcast_dimensions"));
  if (!site.Declared().is_static() && Fits(result->shape(), site.Declared()))
    result->set_shape(site.Declared());
  return {result};
}

Operands DynamicBroadcastInDim(Site& site) {
  const Shape result = ResultWithSizes(site, TakeSizes(site, 2));
  return {BroadcastInDim(site, site.Array(0), result.dims(), site.Ints("broadcast_dimensions"))};
}

Operands WithSizesOfLastOperand(Site& site, std::string_view op, size_t operand_count) {
  const Shape result = ResultWithSizes(site, TakeSizes(site, operand_count));
  return {EmitRenamed(site, op, {}, &result)};
}

Operands DynamicIota(Site& site) { return WithSizesOfLastOperand(site, "stablehlo.iota", 1); }
Operands DynamicReshape(Site& site) { return WithSizesOfLastOperand(site, "stablehlo.reshape", 2); }
Operands Rng(Site& site) {
  return {AgreedOn(site, WithSizesOfLastOperand(site, "stablehlo.rng", 3)[0])};
}

Operands DynamicGather(Site& site) {
  return {EmitRenamed(site, "stablehlo.gather", {attr::kSliceSizes(TakeSizes(site, 3))})};
}

Operands SliceOf(Site& site, const Dims& starts, const Dims& limits, const Dims& strides) {
  CheckLengths(site, site.Array(0)->rank(), {&starts, &limits, &strides});
  std::vector<SliceDim> slice;
  for (size_t i = 0; i < starts.size(); ++i) slice.push_back({starts[i], limits[i], strides[i]});
  return {site.Emit(kSlice, {site.Array(0)}, {attr::kSlice(slice)})};
}

Operands Slice(Site& site) {
  site.ExpectOperands(1);
  return SliceOf(site, site.Ints("start_indices"), site.Ints("limit_indices"),
                 site.Ints("strides"));
}

// JAX writes a dynamic slice of symbolic sizes as one from `start` to `start + sizes`.
Operands RealDynamicSlice(Site& site) {
  site.ExpectOperands(4);
  Instruction* const start = site.Array(1);
  Instruction* const limit = site.Array(2);
  const Dims strides = site.Known(site.Array(3));
  const bool is_window = limit->Is(kAdd) && Contains(limit->operands(), start) &&
                         std::ranges::count(strides, 1) == std::ssize(strides);
  if (!is_window || site.importer().Fold(start) != nullptr)
    return SliceOf(site, site.Known(start), site.Known(limit), strides);
  const Dims sizes = site.Known(limit->operand(limit->operand(0) == start ? 1 : 0));
  Operands operands = {site.Array(0)};
  for (int64_t i = 0; i < std::ssize(sizes); ++i)
    operands.push_back(
        site.Reshape(site.Emit(kSlice, {start}, {attr::kSlice({{i, i + 1, 1}})}), {}));
  return {site.Emit(kDynamicSlice, operands, {attr::kDynamicSliceSizes(sizes)})};
}

Operands PadBy(Site& site, const Dims& low, const Dims& high, const Dims& interior) {
  CheckLengths(site, site.Array(0)->rank(), {&low, &high, &interior});
  if (low.empty()) return {site.Array(0)};
  std::vector<PadDim> padding;
  for (size_t i = 0; i < low.size(); ++i) padding.push_back({low[i], high[i], interior[i]});
  return {site.Emit(kPad, {site.Array(0), site.Array(1)}, {attr::kPadding(padding)})};
}

Operands Pad(Site& site) {
  site.ExpectOperands(2);
  return PadBy(site, site.Ints("edge_padding_low"), site.Ints("edge_padding_high"),
               site.Ints("interior_padding"));
}

Operands DynamicPad(Site& site) {
  site.ExpectOperands(5);
  return PadBy(site, site.Known(site.Array(2)), site.Known(site.Array(3)),
               site.Known(site.Array(4)));
}

// HLO has a name for each algorithm: `dot_bf16_bf16_f32_x3`.
Attribute Algorithm(const Site& site) {
  const auto type = [&](std::string_view name) {
    const std::string_view word = site.String(name);
    return word.starts_with("f8") ? "any_f8" : word;
  };
  if (site.Int("lhs_component_count") != 1 && site.Int("num_primitive_operations") == 1)
    site.Unsupported("has an algorithm that HLO has no name for");
  const int64_t products = site.Int("num_primitive_operations");
  return KeywordAttribute(
      site, attr::kDotAlgorithm,
      Format("dot_{}_{}_{}{}{}", type("lhs_precision_type"), type("rhs_precision_type"),
             type("accumulation_type"), products == 1 ? "" : Format("_x{}", products),
             site.Int("allow_imprecise_accumulation") != 0 ? "_fast_accum" : ""));
}

Operands DotGeneral(Site& site) {
  for (const char* name : {"block_scaling_config", "sparsity_config"}) {
    if (site.Find(name) != nullptr) site.Unsupported("is not supported with a {}", name);
  }
  std::vector<Attribute> more;
  if (site.Find("accumulation_type") != nullptr) more.push_back(Algorithm(site));
  return {EmitRenamed(site, "stablehlo.dot_general", more)};
}

Operands Dot(Site& site) {
  return {EmitRenamed(
      site, "stablehlo.dot_general",
      {attr::kLhsContractingDims({site.Array(0)->rank() - 1}), attr::kRhsContractingDims({0})})};
}

Operands ConvolutionPaddedBy(Site& site, const std::optional<Dims>& padding) {
  const ConvLabels labels = {
      site.Int("input_batch_dimension"),           site.Int("input_feature_dimension"),
      site.Ints("input_spatial_dimensions"),       site.Int("kernel_input_feature_dimension"),
      site.Int("kernel_output_feature_dimension"), site.Ints("kernel_spatial_dimensions"),
      site.Int("output_batch_dimension"),          site.Int("output_feature_dimension"),
      site.Ints("output_spatial_dimensions")};
  const size_t count = labels.kernel_spatial.size();
  const Instruction* kernel = site.Array(1);
  for (int64_t d : labels.kernel_spatial) {
    if (d < 0 || d >= kernel->rank()) site.Fail("names dimension {} of {}", d, kernel->shape());
  }
  std::vector<WindowDim> window = Window(
      site, Pick(kernel->dims(), labels.kernel_spatial), site.Ints("window_strides", count, 1),
      padding ? *padding : site.Ints("padding", 2 * count, 0), site.Ints("lhs_dilation", count, 1),
      site.Ints("rhs_dilation", count, 1));
  const Dims reversed = site.Ints("window_reversal", count, 0);
  for (size_t i = 0; i < count; ++i) window[i].reversed = reversed[i] != 0;
  return {EmitRenamed(site, "stablehlo.convolution",
                      {attr::kWindow(window), attr::kDimLabels(labels)})};
}

Operands Convolution(Site& site) { return ConvolutionPaddedBy(site, std::nullopt); }
Operands DynamicConv(Site& site) { return ConvolutionPaddedBy(site, TakeSizes(site, 3)); }

Attribute WindowOver(const Site& site, size_t rank) {
  return attr::kWindow(
      Window(site, site.Ints("window_dimensions", rank, 1), site.Ints("window_strides", rank, 1),
             site.Ints("padding", 2 * rank, 0), site.Ints("base_dilations", rank, 1),
             site.Ints("window_dilations", rank, 1)));
}

// For some arrays and then an initial value for each.
Attribute Reducer(Site& site) {
  const size_t count = site.operands.size() / 2;
  for (size_t i = 0; i < 2 * count; ++i) Promote(site, i, 0, i % count);
  return attr::kToApply(site.Applied(0));
}

Operands Reduce(Site& site) {
  return site.Results(EmitRenamed(site, "stablehlo.reduce", {Reducer(site)}));
}

Operands ReduceWindow(Site& site) {
  std::vector<Attribute> attributes = {WindowOver(site, site.Array(0)->rank()), Reducer(site)};
  return site.Results(site.Emit(kReduceWindow, site.operands, std::move(attributes)));
}

Operands SelectAndScatter(Site& site) {
  Computation* select = site.Applied(0);
  return {site.Emit(kSelectAndScatter, site.operands,
                    {WindowOver(site, site.Array(0)->rank()), attr::kSelect(select),
                     attr::kScatter(site.Applied(1))})};
}

Operands Scatter(Site& site) {
  const size_t count = site.operands.size() / 2;
  for (size_t i = 0; i < count && site.operands.size() % 2 == 1; ++i) {
    for (size_t operand : {i, count + 1 + i}) Promote(site, operand, 0, i);
  }
  return site.Results(EmitRenamed(site, "stablehlo.scatter", {attr::kToApply(site.Applied(0))}));
}

Operands Map(Site& site) {
  return {EmitRenamed(site, "stablehlo.map", {attr::kToApply(site.Applied(0))})};
}

Operands Sort(Site& site) {
  const int64_t d = site.Int("dimension", -1);
  return site.Results(
      site.Emit(kSort, site.operands,
                {attr::kDimensions({d < 0 ? d + site.Array(0)->rank() : d}),
                 attr::kIsStable(site.Int("is_stable", 0) != 0), attr::kToApply(site.Applied(0))}));
}

constexpr OpRule kRules[] = {
    {"stablehlo.bitcast_convert", BitcastConvert},
    {"stablehlo.broadcast", Broadcast},
    {"stablehlo.broadcast_in_dim", StaticBroadcastInDim},
    {"stablehlo.compare", Compare},
    {"stablehlo.constant", Constant},
    {"stablehlo.convert", Convert},
    {"stablehlo.convolution", Convolution},
    {"stablehlo.dot", Dot},
    {"stablehlo.dot_general", DotGeneral},
    {"stablehlo.dynamic_broadcast_in_dim", DynamicBroadcastInDim},
    {"stablehlo.dynamic_conv", DynamicConv},
    {"stablehlo.dynamic_gather", DynamicGather},
    {"stablehlo.dynamic_iota", DynamicIota},
    {"stablehlo.dynamic_pad", DynamicPad},
    {"stablehlo.dynamic_reshape", DynamicReshape},
    {"stablehlo.get_dimension_size", GetDimensionSize},
    {"stablehlo.map", Map},
    {"stablehlo.pad", Pad},
    {"stablehlo.real_dynamic_slice", RealDynamicSlice},
    {"stablehlo.reduce", Reduce},
    {"stablehlo.reduce_window", ReduceWindow},
    {"stablehlo.rng", Rng},
    {"stablehlo.scatter", Scatter},
    {"stablehlo.select_and_scatter", SelectAndScatter},
    {"stablehlo.slice", Slice},
    {"stablehlo.sort", Sort},
    {"chlo.constant", Constant},
};

}  // namespace

std::span<const OpRule> ArrayOps() { return kRules; }

// HLO's broadcast neither stretches a dimension of size 1 nor reorders any.
Instruction* BroadcastInDim(Site& site, Instruction* x, const Dims& sizes, const Dims& dimensions) {
  CheckLengths(site, x->rank(), {&dimensions});
  Dims kept;
  for (int64_t i = 0; i < x->rank(); ++i) {
    const int64_t d = dimensions[i];
    if (d < 0 || d >= std::ssize(sizes) || IndexOf(dimensions, d) != i)
      site.Fail("cannot map {} to the dimensions [{}]", x->shape(), fmt::join(dimensions, ","));
    if (x->dims()[i] != 1 || sizes[d] == 1) kept.push_back(i);
  }
  x = site.Reshape(x, Pick(x->dims(), kept));
  Dims places = Pick(dimensions, kept);
  if (!std::ranges::is_sorted(places)) {
    Dims order = Iota(x->rank());
    std::ranges::sort(order, {}, [&](int64_t i) { return places[i]; });
    x = site.Emit(kTranspose, {x}, {attr::kDimensions(order)});
    std::ranges::sort(places);
  }
  return site.Emit(kBroadcast, {x}, {attr::kDimensions(std::move(places))},
                   Shape(x->type(), sizes));
}

std::vector<WindowDim> Window(const Site& site, const Dims& sizes, const Dims& strides,
                              const Dims& padding, const Dims& base_dilations,
                              const Dims& window_dilations) {
  CheckLengths(site, sizes.size(), {&strides, &base_dilations, &window_dilations});
  CheckLengths(site, 2 * sizes.size(), {&padding});
  std::vector<WindowDim> window;
  for (size_t i = 0; i < sizes.size(); ++i) {
    window.push_back({sizes[i], strides[i], padding[2 * i], padding[2 * i + 1], base_dilations[i],
                      window_dilations[i]});
  }
  return window;
}

}  // namespace hlocc::stablehlo
