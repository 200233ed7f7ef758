#include "passes/planning/tiling.h"

#include <algorithm>

#include "lib/analysis/reducer.h"

namespace hlocc {
namespace {

Dims FollowingDims(const Index& point, const Index& index) {
  Dims dims;
  for (const IndexExpr& e : point)
    dims.push_back(e.is_constant() ? kNoDimension : IndexOf(index, e));
  return dims;
}

}  // namespace

std::optional<TileMap> MapTiles(const Instruction& inst) {
  if (!IsKernel(inst) || Product(ResultDims(inst)) == 0) return std::nullopt;
  const Kernel kernel(inst);
  const KernelKind kind = KindOf(kernel);
  if (kind != KernelKind::kLoop && kind != KernelKind::kProduct &&
      kind != KernelKind::kCumulative) {
    return std::nullopt;
  }
  const Instruction* product = FindProduct(kernel);
  TileMap map{.sizes = product != nullptr ? product->dims() : ResultDims(kernel.root())};
  IndexContext context;
  const Index point = context.Variables(map.sizes);
  const Index output = OutputIndex(context, kernel, product, point);
  map.outputs = FollowingDims(point, output);
  if (kind == KernelKind::kCumulative) {
    map.outputs[MatchCumulative(kernel.root())->dimension] = kNoDimension;
  }
  map.has_fold = std::ranges::any_of(kernel.body(), [](auto* member) { return IsFold(*member); });
  map.operands.resize(inst.operand_count());
  for (const Footprint::Load& load : Trace(context, kernel, kernel.OutputsAt(output)).loads) {
    const int64_t number = kernel.InputNumber(load.source);
    if (number < 0) continue;
    Dims& dims = map.operands[number];
    const Dims here = FollowingDims(point, load.index);
    if (dims.empty()) dims = here;
    for (size_t i = 0; i < dims.size(); ++i) {
      if (dims[i] != here[i] || (here[i] >= 0 && load.source->dims()[here[i]] != map.sizes[i])) {
        dims[i] = kNoDimension;
      }
    }
  }
  for (Dims& dims : map.operands) dims.resize(point.size(), kNoDimension);
  if (product != nullptr) {
    const ProductDims dims = DimsOfProduct(*product);
    map.depth_bytes = Product(FoldSizes(*product)) * ByteWidth(AccumulatorType(*product));
    map.product_rows = dims.rows;
    map.product_columns = dims.columns;
    if (dims.groups > 1) map.outputs[dims.columns[0]] = kNoDimension;
  }
  for (size_t i = 0; i < point.size(); ++i) {
    if (map.outputs[i] >= 0 && ResultDims(inst)[map.outputs[i]] != map.sizes[i]) {
      map.outputs[i] = kNoDimension;
    }
  }
  return map;
}

std::vector<Instruction*> TileMembers(const Instruction& inst) {
  std::vector<Instruction*> members;
  if (!IsTileFusion(inst)) return members;
  for (Instruction* member : inst.Get(attr::kCalls)->instructions()) {
    if (IsKernel(*member)) members.push_back(member);
  }
  return members;
}

const Instruction* Producer(const Instruction* operand) {
  return operand->Is(Opcode::kGetTupleElement) ? operand->operand(0) : operand;
}

Leaf LeafOf(const Instruction* array, int64_t leaf) {
  return {Producer(array), Producer(array) == array ? leaf : array->Get(attr::kIndex)};
}

bool IsValidTiling(const Instruction& fusion,
                   absl::FunctionRef<bool(const Instruction&)> is_legal_member) {
  const Dims tiles = PlanOf(fusion).tiles;
  const Kernel whole(fusion);
  absl::flat_hash_map<const Instruction*, Dims> cut;  // The dimensions of each kernel's outputs.
  for (const Instruction* inst : whole.body()) {
    if (inst->Is(Opcode::kGetTupleElement) && cut.contains(inst->operand(0))) continue;
    if (inst->Is(Opcode::kConstant) && inst->shape().is_scalar()) continue;
    if (!is_legal_member(*inst)) return false;
    const std::optional<TileMap> map = MapTiles(*inst);
    const Dims dims = PlanOf(*inst).tiled_dims;
    if (!map || dims.size() != tiles.size()) return false;
    for (size_t i = 0; i < dims.size(); ++i) {
      if (dims[i] < 0 || dims[i] >= std::ssize(map->sizes) || IndexOf(dims, dims[i]) != i ||
          tiles[i] < 1 || map->sizes[dims[i]] % tiles[i] != 0 || map->outputs[dims[i]] < 0) {
        return false;
      }
    }
    for (int64_t i = 0; i < inst->operand_count(); ++i) {
      // A fusion reads its operands from memory, and a constant in here has none.
      if (inst->Is(Opcode::kFusion) && inst->operand(i)->Is(Opcode::kConstant)) return false;
      auto found = cut.find(Producer(inst->operand(i)));
      const int64_t number =
          inst->Is(Opcode::kFusion) ? i : IndexOf(inst->operands(), inst->operand(i));
      if (found != cut.end() && found->second != Pick(map->operands[number], dims)) return false;
    }
    cut[inst] = Pick(map->outputs, dims);
  }
  // Each output must be a different array that a member writes.
  absl::flat_hash_set<Leaf> written;
  return std::ranges::all_of(whole.OutputsAt({}), [&](const Element& output) {
    const Leaf leaf = LeafOf(output.inst, output.leaf);
    return cut.contains(leaf.first) && written.insert(leaf).second;
  });
}

std::vector<TileArray> TileArrays(const Instruction& fusion) {
  const Kernel whole(fusion);
  const int64_t tiles = Product(PlanOf(fusion).tiles);
  absl::flat_hash_set<Leaf> outputs;
  for (const Element& output : whole.OutputsAt({}))
    outputs.insert(LeafOf(output.inst, output.leaf));

  std::vector<TileArray> arrays;
  auto find = [&](const Leaf& leaf) { return std::ranges::find(arrays, leaf, &TileArray::leaf); };
  for (const Instruction* inst : whole.body()) {
    if (!IsKernel(*inst)) continue;
    const TileMap map = MapTiles(*inst).value();
    const Dims& dims = PlanOf(*inst).tiled_dims;
    for (int64_t i = 0; i < inst->operand_count(); ++i) {
      const Instruction* operand = inst->operand(i);
      if (IndexOf(inst->operands(), operand) < i && !inst->Is(Opcode::kFusion)) continue;
      const Shape& shape = operand->shape();
      const Dims cut = Pick(map.operands[i], dims);
      if (find(LeafOf(operand)) == arrays.end() && whole.InputNumber(operand) >= 0) {
        arrays.push_back(
            {LeafOf(operand), shape, cut, {shape.byte_size() / tiles}, /*is_input=*/true});
      }
      auto array = find(LeafOf(operand));
      if (array == arrays.end()) continue;
      array->block.last = inst->position();
      ++array->readers;
      array->is_read_by_tiles &= cut == array->cut && !Contains(cut, kNoDimension) &&
                                 (map.has_fold || shape.element_count() <= Product(map.sizes));
    }
    const std::vector<Shape> shapes = inst->shape().Leaves();
    for (int64_t leaf = 0; leaf < std::ssize(shapes); ++leaf) {
      if (outputs.contains(Leaf(inst, leaf))) continue;
      arrays.push_back({{inst, leaf},
                        shapes[leaf],
                        Pick(map.outputs, dims),
                        {shapes[leaf].byte_size() / tiles, inst->position(), inst->position()}});
    }
  }
  return arrays;
}

TileMemory PackTileArrays(std::vector<TileArray> arrays,
                          absl::FunctionRef<bool(const TileArray&)> is_kept) {
  std::erase_if(arrays, std::not_fn(is_kept));
  std::vector<ArenaBlock> blocks;
  for (const TileArray& array : arrays) blocks.push_back(array.block);
  const int64_t bytes = PackArena(blocks);
  for (size_t i = 0; i < blocks.size(); ++i) arrays[i].block = blocks[i];
  return {std::move(arrays), bytes};
}

}  // namespace hlocc
