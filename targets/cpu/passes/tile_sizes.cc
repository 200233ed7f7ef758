// The CPU's tiles: fine enough for the cache, and coarse enough for each kernel to stay efficient.
// With products among the kernels, attention never stores all its scores.

#include <algorithm>

#include "passes/kernels/tile_fusion.h"
#include "passes/simplify/queries.h"
#include "targets/cpu/passes/cpu_passes.h"
#include "targets/cpu/planning/convolution_tuning.h"

namespace hlocc {
namespace {

namespace t = cpu_tuning;

using Member = Tiling::Member;

// Whether a product waits for its rows and results more than for arithmetic, and reads its weights
// where they lie, as pack-convolutions and winograd leave them.
bool GainsFromShortTiles(const Member& member) {
  const Kernel kernel(*member.inst);
  const Instruction& product = *FindProduct(kernel);
  if (product.Is(Opcode::kDot)) {
    const Dims batch = DimsOfProduct(product).batch;
    return member.map.product_columns.size() > 1 && !batch.empty() &&
           Pick(member.cut.TileSizes(), batch) == Pick(member.map.sizes, batch) &&
           product.Get(attr::kRhsContractingDims) == Dims{product.operand(1)->rank() - 2};
  }
  if (member.map.depth_bytes > t::kMaxShallowBytes) return false;
  const Instruction* weights = product.operand(1);
  while (weights->operand_count() == 1 && !weights->IsElementwise()) weights = weights->operand(0);
  const int64_t number = kernel.InputNumber(weights);
  return number >= 0 && member.inst->operand(number)->Is(Opcode::kConstant);
}

// Whether each tile has a whole batch of shallow products, as where a later kernel adds them up.
// Their results are far larger than their operands, so those are worth reading again.
bool HasGroups(const Member& member) {
  if (member.map.product_rows.empty() || member.map.depth_bytes > t::kMaxGroupBytes) return false;
  const Instruction& product = *FindProduct(Kernel(*member.inst));
  const Dims batch = DimsOfProduct(product).batch;
  const int64_t groups = Product(Pick(member.map.sizes, batch));
  auto is_cut = [&](int64_t dim) { return Contains(member.cut.dims, dim); };
  return product.Is(Opcode::kDot) && member.map.product_columns.size() == 1 &&
         groups >= t::kMinGroups && std::ranges::none_of(batch, is_cut);
}

// Those that one tile reads.
int64_t WeightBytes(const Member& member) {
  const Dims others = OtherDims(FindProduct(Kernel(*member.inst))->rank(), member.map.product_rows);
  return Product(Pick(member.cut.TileSizes(), others)) * member.map.depth_bytes;
}

// Whether tiles part the operands of a concatenate, which may share their work.
bool PartsPieces(const Member& member) {
  const Dims tile = member.cut.TileSizes();
  return member.map.has_borders && std::ranges::any_of(member.cut.dims, [&](int64_t dim) {
           auto follows = [&](const auto& reach) { return reach[dim].dim != kNoDimension; };
           return tile[dim] < member.map.sizes[dim] &&
                  member.map.sizes[dim] <= t::kMaxSharingPieces &&
                  std::ranges::none_of(member.map.operands, follows);
         });
}

class TileSizer {
 public:
  TileSizer(Tiling& tiling, const CpuFeatures& features)
      : tiling_(tiling), features_(features), whole_bytes_(LargestTile(tiling)) {}

  // Cuts the outermost loop that can take it, until tiles are small and many enough.
  bool Choose(int64_t bytes_before) {
    if (whole_bytes_ < features_.l2_bytes / t::kTileShareOfL2) return false;
    const bool has_product = std::ranges::any_of(
        tiling_.members(), [](const Member& member) { return !member.map.product_rows.empty(); });
    const int64_t target =
        has_product ? features_.l2_bytes / t::kTileShareOfL2 : features_.l1_bytes;
    const double most_work = MostWork();
    for (size_t loop = 0; loop < tiling_.loops(); ++loop) {
      RefineTiles(
          tiling_, loop,
          [&] {
            return LargestTile(tiling_) > target || Product(tiling_.Counts()) < t::kWantedTiles;
          },
          [&] {
            return tiling_.Redundancy() <= most_work &&
                   std::ranges::all_of(tiling_.members(),
                                       [&](auto& m) { return StaysEfficient(m); });
          });
      KeepStripsWhole(loop);
    }
    const int64_t bytes = LargestTile(tiling_);
    // Tiles that leave the cache are still worth having where they save most of the memory.
    const bool saves_memory = bytes <= whole_bytes_ / t::kWantedTiles;
    const int64_t fewest = tiling_.IsCarried() && saves_memory &&
                                   whole_bytes_ >= t::kCachesToSerialize * features_.l2_bytes
                               ? 1
                               : t::kMinTiles;
    return tiling_.IndependentTiles() >= fewest && (bytes <= features_.l2_bytes || saves_memory) &&
           (bytes_before == 0 ||
            bytes <= std::max(bytes_before + bytes_before / 2, features_.l2_bytes / 2));
  }

 private:
  // Bound weights lie in strips of columns, which a tile can read in place only whole.
  void KeepStripsWhole(size_t loop) {
    const int64_t length = tiling_.tile()[loop];
    auto cuts_columns = [&](const Member& member) {
      return HasGroups(member) && member.cut.dims[loop] == member.map.product_columns[0];
    };
    if (length > kMaxLanes && length < tiling_.extent(loop) &&
        std::ranges::any_of(tiling_.members(), cuts_columns))
      tiling_.SetLength(loop, length - length % kMaxLanes);
  }

  // Work that is done twice pays only where the arrays would leave the cache, and among
  // convolutions only as far as the trips to memory would have taken longer.
  double MostWork() const {
    double work = 0;
    bool has_convolution = false;
    for (const Member& member : tiling_.members()) {
      work += member.map.work;
      has_convolution |= !member.map.product_rows.empty() && member.map.depth_dim == kNoDimension;
    }
    const double most = whole_bytes_ >= t::kCachesForHalos * features_.l2_bytes
                            ? t::kMaxRedundancy
                            : t::kMaxRedundancyInCache;
    if (!has_convolution) return most;
    return std::min(most, 1 + t::kWorkOfStoredByte * static_cast<double>(whole_bytes_) / work);
  }

  // A product packs one operand again for each tile of the other.
  bool PacksEfficiently(const Member& member) const {
    const Dims sizes = member.cut.TileSizes();
    auto is_cut = [&](const Dims& dims) {
      return Pick(sizes, dims) != Pick(member.map.sizes, dims);
    };
    const Dims& rows = member.map.product_rows;
    const Dims& columns = member.map.product_columns;
    if (member.IsCarried() && sizes.back() < t::kMinTileProductRows) return false;
    if (!is_cut(rows) && !is_cut(columns)) return true;
    if (HasGroups(member) && whole_bytes_ >= t::kCachesToRepack * features_.l2_bytes) {
      return (!is_cut(rows) || Product(Pick(sizes, rows)) >= t::kMinRowsOfGroups) &&
             (!is_cut(columns) || Product(Pick(sizes, columns)) >= t::kMinTileProductRows);
    }
    if (!is_cut(columns) && GainsFromShortTiles(member)) {
      const auto cache = static_cast<double>(features_.l2_bytes);
      const auto [min_caches, min_rows] =
          static_cast<double>(WeightBytes(member)) <= t::kCachedWeightsShare * cache
              ? t::kTilesOfCachedWeights
              : t::kTilesOfFetchedWeights;
      return static_cast<double>(whole_bytes_) >= min_caches * cache &&
             Product(Pick(sizes, rows)) >= min_rows;
    }
    const Dims& cut = is_cut(rows) ? rows : columns;
    const int64_t others = Product(Pick(sizes, is_cut(rows) ? columns : rows));
    if (whole_bytes_ < t::kCachesToRepack * features_.l2_bytes ||
        (is_cut(rows) && is_cut(columns)) || Product(Pick(sizes, cut)) < t::kMinTileProductRows) {
      return false;
    }
    // That must stay in the cache, unless it is small beside the arrays that tiles make
    // unnecessary.
    const int64_t packed = others * member.map.depth_bytes;
    const int64_t narrow = std::min(others, member.map.depth_bytes / ByteWidth(ElementType::kF32));
    return packed <= features_.l2_bytes / t::kBlockShareOfL2 ||
           Product(Pick(member.map.sizes, cut)) >= t::kAspectToRepack * narrow;
  }

  bool StaysEfficient(const Member& member) const {
    if (!member.map.product_rows.empty()) return PacksEfficiently(member);
    if (PartsPieces(member)) return false;
    if (std::ranges::any_of(tiling_.members(), HasGroups)) return true;  // That product decides.
    const int64_t tiles = Product(tiling_.Counts());
    bool efficient = true;
    ForEachArray(member, [&](ElementType type, const Cut& cut) {
      const Dims tile = cut.TileSizes();
      const int64_t width = ByteWidth(type);
      // The rows of a skinny product would each read the whole matrix, rather than share it.
      if (member.map.has_fold && Product(tile) * tiles >= 2 * Product(cut.sizes))
        efficient &= Product(tile) * width <= features_.l1_bytes;
      if (Product(cut.sizes) * width < std::max(features_.l1_bytes * t::kCachesOfSmallArray,
                                                whole_bytes_ / t::kShareOfSmallArray))
        return;
      const std::optional<int64_t> run = cut.RunLength();
      if (!run) return;
      efficient &=
          *run * width >= (member.map.has_fold ? t::kMinFoldedRunBytes : t::kMinTileRunBytes);
      // A loop that starts anywhere cannot be cut at its borders, so every vector would test them.
      efficient &= Squeezed(cut.sizes).back() <= *run || !member.map.has_borders ||
                   member.cut.TileSizes().back() == member.map.sizes.back();
    });
    return efficient;
  }

  Tiling& tiling_;
  const CpuFeatures& features_;
  int64_t whole_bytes_;
};

}  // namespace

absl::StatusOr<bool> FuseCpuTiles(Module& module, const CpuFeatures& features) {
  auto choose_tiles = [&](Tiling& tiling, int64_t bytes_before) {
    return TileSizer(tiling, features).Choose(bytes_before);
  };
  return FuseTiles(module,
                   {features.l2_bytes / t::kTileShareOfL2, /*may_carry=*/true, choose_tiles});
}

}  // namespace hlocc
