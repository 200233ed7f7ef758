// Winograd's method gets m results of a window of 3 from m + 2 products, rather than 3m. It takes
// the inputs and the weights as polynomials, multiplies their values at m + 2 points, and
// interpolates. In two dimensions a tile of 4 x 4 results needs 36 products instead of 144:
//
//   v = f32[tiles,6,6,I]  each tile of the input, at the points
//   u = f32[6,6,I,O]      the weights there, worked out now if they are constants
//   m = f32[6,6,tiles,O]  dot(v, u), a batch of 36 matrix products
//   y = f32[tiles,4,4,O]  interpolated, with the elementwise work that followed the convolution
//
// The values of a tile share most of their sums, which `fusion` would store rather than see that.
// So `v` and `y` are made kernels here, and the loop planner computes a tile's values side by side.
// Tile fusion may then keep `v` and `m` in the cache. An image is padded to whole tiles, and the
// result cropped.
//
// The error is larger than a convolution's, and a NaN spreads over its tile, so this needs
// --fp=fast. docs/numerics.md has the figures.

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>

#include <array>
#include <numbers>

#include "lib/eval/evaluator.h"
#include "lib/ir/expr.h"
#include "passes/common/parts.h"
#include "passes/kernels/outline.h"
#include "passes/planning/kernel_kind.h"
#include "passes/simplify/optimization.h"
#include "passes/simplify/queries.h"
#include "targets/cpu/passes/convolution_passes.h"
#include "targets/cpu/planning/convolution_tuning.h"

namespace hlocc {
namespace {

namespace t = cpu_tuning;

constexpr int64_t kTaps = 3;
constexpr size_t kMaxEpilogue = 16;  // Each operation is emitted for every result of a tile.

// The points for a tile of 4 are 0, a, -a, b, -b and infinity. With a * b = 1 their powers stay
// near 1, which keeps the error small. For a tile of 2 they are 0, 1, -1 and infinity.
constexpr double kB = std::numbers::sqrt2;
constexpr double kA = 1 / kB;

Exprs InputsAtPoints(const Exprs& d) {
  if (d.size() == 4) return {d[0] - d[2], d[2] + d[1], d[2] - d[1], d[3] - d[1]};
  auto plus = [](Expr x, double factor, Expr y) { return x + y * y.Real(factor); };
  const Expr even_a = plus(d[4], -kB * kB, d[2]), odd_a = plus(d[3], -kB * kB, d[1]);
  const Expr even_b = plus(d[4], -kA * kA, d[2]), odd_b = plus(d[3], -kA * kA, d[1]);
  const Expr at_zero = plus(d[0], -kA * kA, d[2]) + even_a;
  const Expr at_infinity = plus(d[5] + d[1], -kA * kA - kB * kB, d[3]);
  return {at_zero,
          plus(even_a, kA, odd_a),
          plus(even_a, -kA, odd_a),
          plus(even_b, kB, odd_b),
          plus(even_b, -kB, odd_b),
          at_infinity};
}

// What each tap of the weights counts at each point.
std::vector<std::array<double, kTaps>> TapsAtPoints(int64_t tile) {
  auto at = [](double point, double divisor) {
    return std::array{1 / divisor, point / divisor, point * point / divisor};
  };
  if (tile == 2) return {at(0, 1), at(1, 2), at(-1, 2), {0, 0, 1}};
  return {at(0, 1), at(kA, -1.5), at(-kA, -1.5), at(kB, 6), at(-kB, 6), {0, 0, 1}};
}

Exprs Interpolate(const Exprs& m) {
  const Expr even_a = m[1] + m[2], odd_a = m[1] - m[2];
  if (m.size() == 4) return {m[0] + even_a, odd_a + m[3]};
  const Expr even_b = m[3] + m[4], odd_b = m[3] - m[4];
  auto times = [](double factor, Expr x) { return x * x.Real(factor); };
  return {m[0] + even_a + even_b, times(kA, odd_a) + times(kB, odd_b),
          times(kA * kA, even_a) + times(kB * kB, even_b),
          m[5] + times(kA * kA * kA, odd_a) + times(kB * kB * kB, odd_b)};
}

// A dimension of the image that has a window.
struct Axis {
  int64_t spatial;
  int64_t dim;
  int64_t tile;
  int64_t tiles;

  int64_t points() const { return tile + kTaps - 1; }
};
using Axes = std::vector<Axis>;

// Which of the spatial dimensions have a window. None unless the method applies.
Dims WindowedAxes(const Instruction& conv) {
  if (!conv.Is(Opcode::kConvolution) || !IsMatrixProduct(conv) || DimsOfProduct(conv).groups > 1)
    return {};
  const ConvLabels& labels = conv.Get(attr::kDimLabels);
  auto is_f32 = [](const Instruction* x) { return x->type() == ElementType::kF32; };
  auto asks_for_more = [](Precision precision) { return precision != Precision::kDefault; };
  if (!is_f32(&conv) || !std::ranges::all_of(conv.operands(), is_f32) ||
      std::ranges::any_of(conv.Get(attr::kOperandPrecision), asks_for_more) ||
      labels.input_feature != conv.rank() - 1 || labels.output_feature != labels.input_feature ||
      labels.output_spatial != labels.input_spatial) {
    return {};
  }
  Dims windowed;
  const std::vector<WindowDim>& window = conv.Get(attr::kWindow);
  for (int64_t i = 0; i < std::ssize(window); ++i) {
    const WindowDim& dim = window[i];
    if ((dim.size != 1 && dim.size != kTaps) || dim.stride != 1 || dim.base_dilation != 1 ||
        dim.window_dilation != 1) {
      return {};
    }
    if (dim.size == kTaps) windowed.push_back(i);
  }
  std::ranges::sort(windowed, {}, [&](int64_t i) { return labels.input_spatial[i]; });
  return windowed.size() <= 2 ? windowed : Dims{};
}

// Roughly, on one core. With no axes, those of the convolution as it is.
double Cycles(const Instruction& conv, const Axes& axes, const CpuFeatures& features) {
  const int64_t lanes = features.Lanes(ByteWidth(conv.type()));
  auto vectors = [&](const Instruction& x) {
    return static_cast<double>(CeilDiv(x.dims().back(), lanes));
  };
  const Dims depth = FoldSizes(conv);
  int64_t rows = conv.shape().element_count() / conv.dims().back();
  int64_t matrices = axes.empty() ? Product(depth) / depth.back() : 1;
  for (const Axis& axis : axes) {
    rows = rows / conv.dims()[axis.dim] * axis.tiles;
    matrices *= axis.points();
  }
  const double weights = static_cast<double>(matrices * depth.back()) * vectors(conv);
  const double cycles = weights * (static_cast<double>(rows) / t::kIssueWidth +
                                   features.vector_bytes / t::kStreamedBytesPerCycle);
  if (axes.empty()) return cycles;
  if (!AreLargeMatrices(rows, conv.dims().back(), depth.back())) return HUGE_VAL;
  const double transformed =
      static_cast<double>(rows * matrices) * (vectors(*conv.operand(0)) + vectors(conv)) +
      (IsKnownConstant(conv.operand(1)) ? 0 : t::kTransformsOfWeights * weights);
  return (cycles + transformed * t::kCyclesOfTransformedVector) / t::kGainOfWinograd;
}

// The cheapest tiles. None if the convolution is best as it is.
Axes ChooseAxes(const Instruction& conv, const CpuFeatures& features, int64_t given_tile) {
  const Dims windowed = WindowedAxes(conv);
  if (windowed.empty()) return {};
  std::vector<Axes> choices;
  if (given_tile == 0) choices.emplace_back();
  for (int64_t tile : given_tile == 0 ? Dims{2, 4} : Dims{given_tile < 4 ? 2 : 4}) {
    Axes& axes = choices.emplace_back();
    for (int64_t spatial : windowed) {
      const int64_t dim = conv.Get(attr::kDimLabels).input_spatial[spatial];
      axes.push_back({spatial, dim, tile, CeilDiv(conv.dims()[dim], tile)});
    }
  }
  return std::ranges::min(choices, {}, [&](auto& axes) { return Cycles(conv, axes, features); });
}

// The convolution, and after it elementwise ops of which only the last has any other use.
Operands WithEpilogue(Instruction* conv, const Users& users,
                      const absl::flat_hash_set<const Instruction*>& taken) {
  Operands members = {conv};
  size_t closed = 1;
  absl::btree_map<int64_t, Instruction*> waiting;
  while (members.size() <= kMaxEpilogue && members.back() != conv->parent()->root()) {
    for (Instruction* user : users.Of(members.back())) waiting[user->position()] = user;
    if (waiting.empty()) break;
    Instruction* next = waiting.begin()->second;
    if (!IsPlainElementwise(next) || taken.contains(next)) break;
    waiting.erase(waiting.begin());
    members.push_back(next);
    if (waiting.empty()) closed = members.size();
  }
  members.resize(closed);
  return members;
}

class Expander {
 public:
  Expander(Computation& computation, const Instruction& conv, const Axes& axes)
      : b_(&computation, &conv), conv_(conv), axes_(axes), count_(std::ssize(axes)) {
    for (const Axis& axis : axes) whole_sizes_[axis.dim] = axis.tiles * axis.tile;
    for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
      tiled_sizes_[axis->dim] = axis->tile;
      tiled_sizes_.insert(tiled_sizes_.begin() + axis->dim, axis->tiles);
    }
  }

  // The value of the last of `members`.
  absl::StatusOr<Instruction*> Expand(const Operands& members, const CpuFeatures& features) {
    HLOCC_ASSIGN_OR_RETURN(Instruction * weights, TransformWeights(features));
    Instruction* inputs = AsKernel([&] { return TransformInput(); });
    const int64_t places = conv_.rank() - 1;
    Instruction* products =
        b_.Op(Opcode::kDot, {inputs, weights},
              {attr::kLhsBatchDims(OtherDims(places + count_, Iota(places))),
               attr::kRhsBatchDims(Iota(count_)), attr::kLhsContractingDims({places + count_}),
               attr::kRhsContractingDims({count_ + 1})});
    Instruction* tiles = AsKernel([&] { return Finish(members, TransformOutput(products)); });
    Instruction* result = b_.Reshape(tiles, whole_sizes_);
    std::vector<SliceDim> crop;
    for (int64_t size : conv_.dims()) crop.push_back({0, size, 1});
    return whole_sizes_ == conv_.dims() ? result : b_.Slice(result, crop);
  }

 private:
  // A fusion of all that `build` makes.
  Instruction* AsKernel(absl::FunctionRef<Instruction*()> build) {
    const std::vector<Instruction*>& all = b_.computation()->instructions();
    const auto first = std::ssize(all);
    Instruction* root = build();
    return AddFusion(*b_.computation(), {{all.begin() + first, all.end()}, {root}});
  }

  // A copy, for the kernel being built, of what only picks the elements of `x` from other arrays:
  // a crop, an upsampling, or a join of channels.
  Instruction* WithViews(Instruction* x, bool may_join) {
    const bool joins = may_join && x->Is(Opcode::kConcatenate) && x->operand_count() == 2 &&
                       x->Get(attr::kDimensions)[0] == x->rank() - 1;
    const bool picks_pixels = x->Is(Opcode::kGather) && IsKnownConstant(x->operand(1)) &&
                              Contains(x->Get(attr::kOffsetDims), x->rank() - 1) &&
                              x->operand(0)->dims().back() == x->dims().back();
    if (!joins && !picks_pixels && !x->Is(Opcode::kSlice)) return x;
    Operands operands;
    for (Instruction* operand : x->operands())
      operands.push_back(WithViews(operand, may_join && !joins));
    return b_.Clone(*x, operands);
  }

  Instruction* Pad(Instruction* x, const std::vector<PadDim>& padding) {
    if (std::ranges::count(padding, PadDim{}) == x->rank()) return x;
    return b_.Op(Opcode::kPad, {x, b_.Constant(Literal(Shape(x->type())))},
                 {attr::kPadding(padding)});
  }

  // What takes an array of the result's sizes to whole tiles.
  std::vector<PadDim> PaddingToTiles() const {
    std::vector<PadDim> padding(conv_.rank());
    for (const Axis& axis : axes_)
      padding[axis.dim].high = whole_sizes_[axis.dim] - conv_.dims()[axis.dim];
    return padding;
  }

  // Along a new dimension.
  Instruction* Stack(const Exprs& parts, int64_t dim) {
    Dims sizes = parts[0]->dims();
    sizes.insert(sizes.begin() + dim, 1);
    Operands operands;
    for (const Expr& part : parts) operands.push_back(part.Reshape(sizes));
    return b_.Concatenate(operands, dim);
  }

  // [points..., panel, input feature, output feature in the panel]
  absl::StatusOr<Instruction*> TransformWeights(const CpuFeatures& features) {
    const ConvLabels& labels = conv_.Get(attr::kDimLabels);
    const std::vector<Instruction*>& all = b_.computation()->instructions();
    const auto first = std::ssize(all);
    Instruction* weights = conv_.operand(1);
    Dims outer;
    for (const Axis& axis : axes_) outer.push_back(labels.kernel_spatial[axis.spatial]);
    outer.push_back(labels.kernel_input_feature);
    weights = b_.Transpose(
        weights, Concat(outer, OtherDims(weights->rank(), outer)));  // The rest are 1, but for one.
    const int64_t outputs = conv_.dims().back();
    const int64_t inputs = FoldSizes(conv_).back();
    weights = b_.Reshape(weights, {Product(FoldSizes(conv_)) / inputs, inputs, outputs});
    const int64_t whole = RoundUp(outputs, features.Lanes(ByteWidth(conv_.type())));
    const int64_t panel = std::max<int64_t>(DividingPanel(whole, conv_.type(), features), 1);
    weights = Parts{whole / panel, panel}.Cut(b_, weights, 2,
                                              b_.Constant(Literal(Shape(weights->type()))));
    weights = b_.Op(Opcode::kDot, {b_.Constant(TapTable()), b_.Transpose(weights, {0, 2, 1, 3})},
                    {attr::kLhsContractingDims({count_}), attr::kRhsContractingDims({0})});
    if (!IsKnownConstant(conv_.operand(1))) return weights;
    // Constant folding would refuse a result that is larger than its operands.
    absl::flat_hash_map<const Instruction*, Literal> values;
    for (auto inst = all.begin() + first; inst != all.end(); ++inst) {
      if ((*inst)->Is(Opcode::kConstant)) continue;
      std::vector<Literal> operands;
      for (const Instruction* x : (*inst)->operands())
        operands.push_back(x->Is(Opcode::kConstant) ? x->literal() : values.at(x));
      HLOCC_ASSIGN_OR_RETURN(values[*inst], EvaluateInstruction(**inst, operands));
    }
    return b_.Constant(values.at(weights));
  }

  // [points..., tap of the whole window]
  Literal TapTable() const {
    Dims sizes;
    int64_t taps = 1;
    for (const Axis& axis : axes_) {
      sizes.push_back(axis.points());
      taps *= kTaps;
    }
    Literal table(Shape(conv_.type(), Concat(sizes, {taps})));
    for (int64_t i = 0; i < table.shape().element_count(); ++i) {
      double factor = 1;
      int64_t point = i / taps, tap = i % taps;
      for (auto axis = axes_.rbegin(); axis != axes_.rend(); ++axis) {
        const bool is_reversed = conv_.Get(attr::kWindow)[axis->spatial].reversed;
        factor *= TapsAtPoints(axis->tile)[point % axis->points()]
                                          [is_reversed ? kTaps - 1 - tap % kTaps : tap % kTaps];
        point /= axis->points();
        tap /= kTaps;
      }
      table.SetDouble(i, factor);
    }
    return table;
  }

  // [tiles..., points..., feature]. With the points first, their stores would evict each other.
  Instruction* TransformInput() {
    std::vector<PadDim> padding = PaddingToTiles();
    const std::vector<WindowDim>& window = conv_.Get(attr::kWindow);
    for (size_t i = 0; i < window.size(); ++i) {
      PadDim& pad = padding[conv_.Get(attr::kDimLabels).input_spatial[i]];
      pad = {window[i].pad_low, pad.high + window[i].pad_high};
    }
    Instruction* x = Pad(WithViews(conv_.operand(0), /*may_join=*/true), padding);
    for (const Axis& axis : axes_) {
      std::vector<SliceDim> slice;
      for (int64_t size : x->dims()) slice.push_back({0, size, 1});
      Exprs taps;
      for (int64_t k = 0; k < axis.points(); ++k) {
        slice[axis.dim] = {k, k + axis.tile * (axis.tiles - 1) + 1, axis.tile};
        taps.emplace_back(b_, b_.Slice(x, slice));
      }
      x = Stack(InputsAtPoints(taps), x->rank() - 1);
    }
    return x;
  }

  // Of `tiled_sizes_`.
  Instruction* TransformOutput(Instruction* x) {
    Dims sizes(x->dims().begin(), x->dims().end() - 1);
    sizes.back() *= x->dims().back();  // The panels.
    x = b_.SliceInDim(b_.Reshape(x, sizes), x->rank() - 2, 0, conv_.dims().back());
    for (const Axis& axis : axes_) {
      Exprs points;
      for (int64_t k = 0; k < axis.points(); ++k) points.push_back(Expr(b_, x).At(k));
      // The points that remain lie before it, in place of the results that have not been made yet.
      x = Stack(Interpolate(points), count_ + axis.dim);
    }
    return x;
  }

  // An operand of the epilogue, in tiles.
  Instruction* Tiled(Instruction* x) {
    auto is_in_tiles = [&](const Axis& axis) {
      return Contains(x->Get(attr::kDimensions), axis.dim);
    };
    if (!x->Is(Opcode::kBroadcast) || std::ranges::any_of(axes_, is_in_tiles))
      return b_.Reshape(Pad(WithViews(x, /*may_join=*/false), PaddingToTiles()), tiled_sizes_);
    Dims dims = x->Get(attr::kDimensions);
    for (auto axis = axes_.rbegin(); axis != axes_.rend(); ++axis) dims = AfterCut(dims, axis->dim);
    return b_.Broadcast(x->operand(0), tiled_sizes_, dims);
  }

  Instruction* Finish(const Operands& members, Instruction* result) {
    absl::flat_hash_map<const Instruction*, Instruction*> tiled = {{&conv_, result}};
    for (const Instruction* member : std::span(members).subspan(1)) {
      Operands operands;
      for (Instruction* x : member->operands()) {
        if (!tiled.contains(x)) tiled.emplace(x, Tiled(x));
        operands.push_back(tiled.at(x));
      }
      result = tiled[member] = b_.Clone(*member, operands);
      result->set_shape(Shape(member->type(), tiled_sizes_));
    }
    return result;
  }

  Builder b_;
  const Instruction& conv_;
  const Axes& axes_;
  int64_t count_;
  Dims whole_sizes_ = conv_.dims();  // Of the result, in whole tiles,
  Dims tiled_sizes_ = conv_.dims();  // and with each axis as its tiles and the places in one.
};

absl::StatusOr<bool> Expand(Computation& computation, const CpuFeatures& features, int64_t tile) {
  const Users users(computation);
  absl::flat_hash_set<const Instruction*> taken;
  absl::flat_hash_map<const Instruction*, std::pair<Axes, Operands>> ending_at;
  for (Instruction* inst : computation.instructions()) {
    const Axes axes = ChooseAxes(*inst, features, tile);
    if (axes.empty()) continue;
    const Operands members = WithEpilogue(inst, users, taken);
    taken.insert(members.begin(), members.end());
    ending_at[members.back()] = {axes, members};
  }
  return Rewrite(computation, [&](Builder&, Instruction* inst) -> absl::StatusOr<Instruction*> {
    const auto found = ending_at.find(inst);
    if (found == ending_at.end()) return nullptr;
    const auto& [axes, members] = found->second;
    return Expander(computation, *members[0], axes).Expand(members, features);
  });
}

}  // namespace

absl::StatusOr<bool> UseWinograd(Module& module, const CompileOptions& options,
                                 const CpuFeatures& features, int64_t tile) {
  if (options.fp != FpMode::kFast || !features.has_vectors || features.wants_small_code ||
      !CanOptimize(module)) {
    return false;
  }
  bool changed = false;
  for (Computation* computation : SequentialComputations(module)) {
    HLOCC_ASSIGN_OR_RETURN(const bool expanded, Expand(*computation, features, tile));
    changed |= expanded;
  }
  if (changed) RemoveDeadCode(module);
  return changed;
}

}  // namespace hlocc
