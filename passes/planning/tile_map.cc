#include "passes/planning/tile_map.h"

#include <algorithm>

#include "lib/analysis/reducer.h"

namespace hlocc {
namespace {

// A halo of more than this part of an array leaves nothing to gain from tiles.
constexpr int64_t kMinHalosInArray = 4;

Reach ReachOf(const Footprint::Load& load, const IndexExpr& variable) {
  const Atom* atom = variable.AsAtom();
  for (int64_t dim = 0; atom != nullptr && dim < std::ssize(load.index); ++dim) {
    const IndexExpr e = load.index[dim].WithoutClamps();
    const int64_t size = load.source->dims()[dim];
    const int64_t scale = e.CoefficientOf(atom);
    if (scale < 1 || scale > size || e.MayWrap()) continue;
    const IndexExpr rest = e - variable * scale;
    const IndexRange offsets = rest.Range();
    // A clamp to a part of the array would read far from the tile.
    const IndexRange inside{std::max<int64_t>(e.Range().lo, 0), std::min(e.Range().hi, size - 1)};
    if (!rest.DependsOn(atom) && load.index[dim].Range().Contains(inside))
      return {dim, scale, offsets};
  }
  return {};
}

Reach Hull(const Reach& a, const Reach& b) {
  if (a.dim != b.dim || a.scale != b.scale) return {};
  return {
      a.dim, a.scale, {std::min(a.offsets.lo, b.offsets.lo), std::max(a.offsets.hi, b.offsets.hi)}};
}

std::vector<std::vector<Reach>> ReachOfOperands(const Kernel& kernel, const Footprint& footprint,
                                                const Index& point) {
  const Instruction& inst = kernel.instruction();
  std::vector<std::vector<Reach>> operands(inst.operand_count());
  for (const Footprint::Load& load : footprint.loads) {
    const int64_t number = kernel.InputNumber(load.source);
    if (number < 0) continue;
    std::vector<Reach>& known = operands[number];
    for (size_t i = 0; i < point.size(); ++i) {
      const Reach here = ReachOf(load, point[i]);
      if (i == known.size()) known.push_back(here);
      Reach& reach = known[i] = Hull(known[i], here);
      if (reach.dim != kNoDimension &&
          reach.Length(1) - reach.scale > load.source->dims()[reach.dim] / kMinHalosInArray)
        reach = {};
    }
  }
  for (int64_t i = 0; i < inst.operand_count(); ++i) {
    if (!inst.Is(Opcode::kFusion))
      operands[i] = operands[IndexOf(inst.operands(), inst.operand(i))];
    operands[i].resize(point.size());
  }
  return operands;
}

// Whether each value of the variable picks another operand of a concatenate. A trace counts them
// all.
bool IsStacked(const Footprint& footprint, const IndexExpr& variable) {
  auto picks = [&](int64_t value) {
    return std::ranges::any_of(footprint.borders, [&](const Footprint::Border& border) {
      const auto& [expr, bounds] = border.guard;
      return border.between_arrays && expr == variable - value && bounds.lo == 0 && bounds.hi == 0;
    });
  };
  return !variable.is_constant() && picks(0) && picks(variable.Range().hi);
}

std::optional<TileMap> MapUpdate(const Kernel& kernel) {
  const Instruction& root = kernel.root();
  const Instruction* window = root.operand(1);
  IndexContext context;
  const Index point = context.Variables(window->dims());
  const Footprint footprint = Trace(context, kernel, UpdateElements(root, point));
  if (Product(window->dims()) == 0 ||
      std::ranges::count(footprint.loads, root.operand(0), &Footprint::Load::source) > 0)
    return std::nullopt;
  return TileMap{.sizes = window->dims(),
                 .operands = ReachOfOperands(kernel, footprint, point),
                 .outputs = Iota(window->rank()),
                 .is_update = true,
                 .has_borders = !footprint.borders.empty(),
                 .work = static_cast<double>(Product(window->dims())) * (footprint.work + 1)};
}

}  // namespace

std::vector<Element> UpdateElements(const Instruction& update, const Index& point) {
  std::vector<Element> needed = {{update.operand(1), point}};
  for (int64_t i = 2; i < update.operand_count(); ++i) needed.push_back({update.operand(i)});
  return needed;
}

std::optional<TileMap> MapTiles(const Instruction& inst) {
  if (!IsKernel(inst) || Product(ResultDims(inst)) == 0) return std::nullopt;
  const Kernel kernel(inst);
  const KernelKind kind = KindOf(kernel);
  if (kind == KernelKind::kUpdate) return MapUpdate(kernel);
  if (kind != KernelKind::kLoop && kind != KernelKind::kProduct &&
      kind != KernelKind::kCumulative) {
    return std::nullopt;
  }
  const Instruction* product = FindProduct(kernel);
  TileMap map{.sizes = product != nullptr ? product->dims() : ResultDims(kernel.root())};
  IndexContext context;
  Index point = context.Variables(map.sizes);
  const Index output = OutputIndex(context, kernel, product, point);
  for (size_t i = 0; i < point.size(); ++i) {
    const int64_t dim = point[i].is_constant() ? kNoDimension : IndexOf(output, point[i]);
    map.outputs.push_back(dim >= 0 && ResultDims(inst)[dim] == map.sizes[i] ? dim : kNoDimension);
  }
  if (kind == KernelKind::kCumulative) {
    map.outputs[MatchCumulative(kernel.root())->dimension] = kNoDimension;
  }
  const Footprint footprint = Trace(context, kernel, kernel.OutputsAt(output));
  map.has_fold = std::ranges::any_of(kernel.body(), [](auto* member) { return IsFold(*member); });
  map.has_borders = !footprint.borders.empty();
  map.work =
      static_cast<double>(Product(map.sizes)) *
      (kind == KernelKind::kCumulative ? static_cast<double>(footprint.size) : footprint.work + 1);
  for (size_t i = 0; i < point.size(); ++i) {
    if (IsStacked(footprint, point[i])) map.work /= static_cast<double>(map.sizes[i]);
  }
  if (product != nullptr) {
    const ProductDims dims = DimsOfProduct(*product);
    const Dims depth = FoldSizes(*product);
    map.depth_bytes = Product(depth) * ByteWidth(AccumulatorType(*product));
    map.product_rows = dims.rows;
    map.product_columns = dims.columns;
    if (dims.groups > 1) map.outputs[dims.columns[0]] = kNoDimension;
    if (product->Is(Opcode::kDot) && depth.size() == 1 && footprint.folds.size() == 1) {
      map.depth_dim = std::ssize(point);
      point.push_back(footprint.folds[0].step[0]);
      map.sizes.push_back(depth[0]);
      map.outputs.push_back(kNoDimension);
    }
  }
  map.operands = ReachOfOperands(kernel, footprint, point);
  return map;
}

}  // namespace hlocc
