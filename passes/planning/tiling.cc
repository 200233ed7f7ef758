#include "passes/planning/tiling.h"

#include <algorithm>

#include "passes/planning/sum_blocks.h"

namespace hlocc {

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

Dims Cut::TileSizes() const {
  Dims tile = sizes;
  for (size_t loop = 0; loop < dims.size(); ++loop) {
    if (dims[loop] != kNoDimension)
      tile[dims[loop]] = std::min(tile[dims[loop]], spans[loop].length);
  }
  return tile;
}

std::optional<int64_t> Cut::RunLength() const {
  const Dims tile = TileSizes();
  int64_t run = 1;
  for (int64_t dim = std::ssize(tile) - 1; dim >= 0; --dim) {
    run *= tile[dim];
    if (tile[dim] != sizes[dim]) return run;
  }
  return std::nullopt;
}

Region Cut::At(IndexContext& context, const Index& starts) const {
  Region region{Index(sizes.size()), TileSizes()};
  for (size_t loop = 0; loop < dims.size(); ++loop) {
    const int64_t dim = dims[loop];
    if (dim == kNoDimension) continue;
    region.origin[dim] = context.Clamp(starts[loop] * spans[loop].scale + spans[loop].offset,
                                       {0, sizes[dim] - region.sizes[dim]});
  }
  return region;
}

Cut Tiling::Member::OfOutputs() const {
  return {map.is_update ? map.sizes : ResultDims(*inst), Pick(map.outputs, cut.dims), cut.spans};
}

Cut Tiling::Member::OfOperand(int64_t i) const {
  Cut result{inst->operand(i)->dims()};
  for (size_t loop = 0; loop < cut.dims.size(); ++loop) {
    const Reach& reach = map.operands[i][cut.dims[loop]];
    const Span& own = cut.spans[loop];
    result.dims.push_back(reach.dim);
    result.spans.push_back({reach.scale * own.scale, reach.scale * own.offset + reach.offsets.lo,
                            reach.Length(own.length)});
  }
  return result;
}

Tiling::Tiling(std::vector<Member> members) : members_(std::move(members)) {
  for (size_t reader = 0; reader < members_.size(); ++reader) {
    Member& member = members_[reader];
    member.cut = {member.map.sizes};
    for (int64_t i = 0; i < member.inst->operand_count(); ++i) {
      const auto writer =
          std::ranges::find(members_, Producer(member.inst->operand(i)), &Member::inst);
      if (writer != members_.end())
        edges_.push_back({static_cast<size_t>(writer - members_.begin()), reader, i});
    }
  }
}

std::optional<Tiling> Tiling::Of(const Instruction& fusion) {
  const Dims& tile = PlanOf(fusion).tile;
  std::vector<Member> members;
  for (Instruction* inst : TileMembers(fusion)) {
    std::optional<TileMap> map = MapTiles(*inst);
    if (!map || PlanOf(*inst).tiled_dims.size() != tile.size()) return std::nullopt;
    members.push_back({inst, *std::move(map)});
  }
  if (members.empty()) return std::nullopt;
  Tiling tiling(std::move(members));
  for (size_t loop = 0; loop < tile.size(); ++loop) {
    Dims dims;
    for (const Member& member : tiling.members_)
      dims.push_back(PlanOf(*member.inst).tiled_dims[loop]);
    if (!tiling.AddLoop(dims) || tile[loop] > tiling.extent(loop)) return std::nullopt;
    tiling.SetLength(loop, tile[loop]);
  }
  return tiling.KeepsSumsAccurate() ? std::optional(std::move(tiling)) : std::nullopt;
}

std::optional<Dims> Tiling::Follow(int64_t dim) const {
  Dims dims(members_.size(), kNoDimension);
  dims[0] = dim;
  for (bool changed = true; std::exchange(changed, false);) {
    for (const auto& [writer, reader, operand] : edges_) {
      if ((dims[writer] == kNoDimension) == (dims[reader] == kNoDimension)) continue;
      const std::vector<Reach>& reach = members_[reader].map.operands[operand];
      const Dims& written = members_[writer].map.outputs;
      const bool is_forward = dims[reader] == kNoDimension;
      const int64_t of_array = is_forward ? written[dims[writer]] : reach[dims[reader]].dim;
      const auto found = std::ranges::find(reach, of_array, &Reach::dim);
      if (of_array == kNoDimension || found == reach.end() || !Contains(written, of_array))
        return std::nullopt;
      dims[reader] = is_forward ? found - reach.begin() : dims[reader];
      dims[writer] = IndexOf(written, of_array);
      changed = true;
    }
  }
  return dims;
}

// How many points each member has for one of `base`.
std::optional<Dims> Tiling::Scales(const Dims& dims, size_t base) const {
  Dims scales(members_.size(), 0);
  scales[base] = 1;
  for (bool changed = true; std::exchange(changed, false);) {
    for (const auto& [writer, reader, operand] : edges_) {
      const Reach& reach = members_[reader].map.operands[operand][dims[reader]];
      if (reach.dim == kNoDimension || members_[writer].map.is_update ||
          reach.dim != members_[writer].map.outputs[dims[writer]])
        return std::nullopt;
      if (scales[reader] > kMaxShapeBytes / reach.scale) return std::nullopt;
      changed |= (scales[writer] == 0) != (scales[reader] == 0);
      if (scales[reader] == 0) scales[reader] = scales[writer] / reach.scale;
      if (scales[writer] == 0) scales[writer] = scales[reader] * reach.scale;
      if (scales[writer] != scales[reader] * reach.scale) return std::nullopt;
    }
  }
  std::ranges::replace(scales, 0, 1);  // Those that share no array with it.
  return scales;
}

bool Tiling::AddLoop(const Dims& dims) {
  if (IsCarried()) return false;
  Dims sizes;
  for (size_t i = 0; i < members_.size(); ++i) {
    const auto& [inst, map, cut] = members_[i];
    if (dims[i] < 0 || dims[i] >= std::ssize(map.sizes) || Contains(cut.dims, dims[i]) ||
        (map.outputs[dims[i]] == kNoDimension && dims[i] != map.depth_dim)) {
      return false;
    }
    sizes.push_back(map.sizes[dims[i]]);
  }
  const int64_t extent = std::ranges::min(sizes);
  const std::optional<Dims> scales = Scales(dims, IndexOf(sizes, extent));
  if (!scales) return false;
  for (size_t i = 0; i < members_.size(); ++i) {
    const bool is_depth = dims[i] == members_[i].map.depth_dim;
    if ((*scales)[i] > (is_depth ? 1 : sizes[i]) || (is_depth && sizes[i] != extent)) return false;
  }
  for (size_t i = 0; i < members_.size(); ++i) {
    members_[i].cut.dims.push_back(dims[i]);
    members_[i].cut.spans.push_back({(*scales)[i], 0, sizes[i]});
  }
  extents_.push_back(extent);
  tile_.push_back(extent);
  return true;
}

void Tiling::DropLoop(size_t loop) {
  auto drop = [&](auto& list) { list.erase(list.begin() + loop); };
  for (Member& member : members_) {
    drop(member.cut.dims);
    drop(member.cut.spans);
  }
  drop(extents_);
  drop(tile_);
}

void Tiling::SetLength(size_t loop, int64_t length) {
  tile_[loop] = length;
  for (size_t i = members_.size(); i-- > 0;) {
    Cut& cut = members_[i].cut;
    Span& span = cut.spans[loop];
    const int64_t size = cut.sizes[cut.dims[loop]];
    IndexRange need{
        0, span.scale * length + std::max<int64_t>(size - span.scale * extents_[loop], 0) - 1};
    int64_t at_ends = 0;
    for (const Edge& edge : edges_) {
      if (edge.writer != i) continue;
      const Cut& reader = members_[edge.reader].cut;
      const Reach& reach = members_[edge.reader].map.operands[edge.operand][reader.dims[loop]];
      const Span& theirs = reader.spans[loop];
      const int64_t first = reach.scale * theirs.offset + reach.offsets.lo;
      const int64_t read = reach.Length(theirs.length);
      need = {std::min(need.lo, first), std::max(need.hi, first + read - 1)};
      // A reader's tile that has been moved to lie inside it reaches elsewhere.
      const int64_t last_start = reader.sizes[reader.dims[loop]] - theirs.length;
      at_ends = std::max(
          {at_ends, reach.offsets.lo + read, size - (reach.scale * last_start + reach.offsets.lo)});
    }
    span.offset = need.lo;
    span.length = std::min(size, std::max(need.hi - need.lo + 1, at_ends));
  }
}

Dims Tiling::Counts() const {
  Dims counts;
  for (size_t loop = 0; loop < loops(); ++loop)
    counts.push_back(CeilDiv(extents_[loop], tile_[loop]));
  return counts;
}

bool Tiling::IsCarried() const { return std::ranges::any_of(members_, &Member::IsCarried); }

int64_t Tiling::IndependentTiles() const {
  const Dims counts = Counts();
  return Product(counts) / (IsCarried() ? counts.back() : 1);
}

bool Tiling::KeepsSumsAccurate() const {
  return !IsCarried() || tile_.back() <= kTileSumLimits.terms;
}

double Tiling::Redundancy() const {
  double alone = 0;
  double in_tile = 0;
  for (const Member& member : members_) {
    double share = 1;
    for (size_t loop = 0; loop < loops(); ++loop) {
      share *= static_cast<double>(member.cut.spans[loop].length) /
               static_cast<double>(member.cut.sizes[member.cut.dims[loop]]);
    }
    alone += member.map.work;
    in_tile += member.map.work * share;
  }
  return in_tile * static_cast<double>(Product(Counts())) / alone;
}

bool Tiling::Overlaps(const Cut& cut) const {
  return Product(cut.TileSizes()) * Product(Counts()) > Product(cut.sizes);
}

Index Tiling::Starts(IndexContext& context, const Index& numbers) const {
  Index starts;
  for (size_t loop = 0; loop < loops(); ++loop)
    starts.push_back(context.Clamp(numbers[loop] * tile_[loop], {0, extents_[loop] - tile_[loop]}));
  return starts;
}

Region Tiling::Member::PointsAt(IndexContext& context, const Index& starts) const {
  Region region = cut.At(context, starts);
  if (map.depth_dim != kNoDimension) {
    region.origin.pop_back();
    region.sizes.pop_back();
  }
  return region;
}

std::vector<TileArray> TileArrays(const Instruction& fusion, const Tiling& tiling) {
  const Kernel whole(fusion);
  absl::flat_hash_set<Leaf> outputs;
  for (const Element& output : whole.OutputsAt({}))
    outputs.insert(LeafOf(output.inst, output.leaf));

  std::vector<TileArray> arrays;
  auto find = [&](const Leaf& leaf) { return std::ranges::find(arrays, leaf, &TileArray::leaf); };
  auto add = [&](const Leaf& leaf, ElementType type, const Cut& cut, int64_t first) {
    arrays.push_back({leaf, type, cut, {Product(cut.TileSizes()) * ByteWidth(type), first, first}});
  };
  for (const Tiling::Member& member : tiling.members()) {
    const Instruction* inst = member.inst;
    for (int64_t i = 0; i < inst->operand_count(); ++i) {
      const Instruction* operand = inst->operand(i);
      if (IndexOf(inst->operands(), operand) < i && !inst->Is(Opcode::kFusion)) continue;
      const Cut cut = member.OfOperand(i);
      if (find(LeafOf(operand)) == arrays.end() && whole.InputNumber(operand) >= 0) {
        add(LeafOf(operand), operand->type(), cut, 0);
        arrays.back().is_input = true;
      }
      auto array = find(LeafOf(operand));
      if (array == arrays.end()) continue;
      array->block.last = inst->position();
      ++array->readers;
      array->is_read_by_tiles &=
          cut == array->cut && cut.IsCutByAll() && cut.spans == member.cut.spans &&
          Pick(cut.sizes, cut.dims) == Pick(member.cut.sizes, member.cut.dims) &&
          (member.map.has_fold || Product(cut.sizes) <= Product(member.map.sizes));
    }
    const std::vector<Shape> shapes = inst->shape().Leaves();
    for (int64_t leaf = 0; leaf < std::ssize(shapes); ++leaf) {
      add({inst, leaf}, shapes[leaf].type(), member.OfOutputs(), inst->position());
      arrays.back().is_output = outputs.contains(Leaf(inst, leaf));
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
