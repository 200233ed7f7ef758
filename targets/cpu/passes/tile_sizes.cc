// The CPU's tiles: fine enough for the cache, and coarse enough for each kernel to stay efficient.
// With products among the kernels, attention never stores all its scores.

#include <algorithm>

#include "passes/kernels/tile_fusion.h"
#include "targets/cpu/passes/cpu_passes.h"
#include "targets/cpu/planning/tuning.h"

namespace hlocc {
namespace {

namespace t = cpu_tuning;

using Member = TileRun::Member;

class TileSizer {
 public:
  TileSizer(TileRun& run, const CpuFeatures& features)
      : run_(run), features_(features), whole_bytes_(LargestTile()) {}

  // Cuts the outermost loop that can take it, until tiles are small and many enough.
  bool Choose() {
    const bool has_product = std::ranges::any_of(
        run_.members, [](const Member& member) { return !member.map.product_rows.empty(); });
    const int64_t target =
        has_product ? features_.l2_bytes / t::kTileShareOfL2 : features_.l1_bytes;
    for (size_t loop = 0; loop < run_.tiles.size(); ++loop) {
      while (LargestTile() > target || Product(run_.tiles) < t::kWantedTiles) {
        const int64_t before = run_.tiles[loop];
        if (!run_.Refine(loop)) break;
        if (std::ranges::all_of(run_.members, [&](auto& m) { return StaysEfficient(m); })) continue;
        run_.tiles[loop] = before;
        break;
      }
    }
    run_.tile_bytes = LargestTile();
    return whole_bytes_ >= features_.l2_bytes / t::kTileShareOfL2 &&
           Product(run_.tiles) >= t::kMinTiles && run_.tile_bytes <= features_.l2_bytes;
  }

 private:
  // Among the arrays that every loop cuts.
  int64_t LargestTile() const {
    int64_t bytes = 0;
    for (const Member& member : run_.members) {
      member.ForEachArray([&](const Shape& shape, const Dims& cut) {
        if (!Contains(cut, kNoDimension)) bytes = std::max(bytes, run_.TileBytes(shape, cut));
      });
    }
    return bytes;
  }

  bool StaysEfficient(const Member& member) const {
    const Dims sizes = run_.TileSizes(member.map.sizes, member.dims);
    auto is_cut = [&](const Dims& dims) {
      return Pick(sizes, dims) != Pick(member.map.sizes, dims);
    };
    const Dims& rows = member.map.product_rows;
    const Dims& columns = member.map.product_columns;
    const bool repacks = is_cut(rows) || is_cut(columns);
    if (repacks && (whole_bytes_ < t::kCachesToRepack * features_.l2_bytes ||
                    (is_cut(rows) && is_cut(columns)) ||
                    Product(Pick(sizes, is_cut(rows) ? rows : columns)) < t::kMinTileProductRows)) {
      return false;
    }
    // What a product packs again for every tile must stay in the cache.
    const int64_t packed =
        Product(Pick(sizes, is_cut(rows) ? columns : rows)) * member.map.depth_bytes;
    if (repacks && packed > features_.l2_bytes / t::kBlockShareOfL2) return false;
    bool efficient = true;
    member.ForEachArray([&](const Shape& shape, const Dims& cut) {
      const Dims tile = run_.TileSizes(shape.dims(), cut);
      // The rows of a skinny product would each read the whole matrix, rather than share it.
      const bool is_reread = Product(tile) * Product(run_.tiles) > shape.element_count();
      if (rows.empty() && member.map.has_fold && is_reread)
        efficient &= run_.TileBytes(shape, cut) <= features_.l1_bytes;
      if (!rows.empty() || shape.byte_size() < std::max(features_.l1_bytes * t::kCachesOfSmallArray,
                                                        whole_bytes_ / t::kShareOfSmallArray))
        return;
      int64_t run = ByteWidth(shape.type());
      int64_t dim = shape.rank() - 1;
      for (; dim >= 0 && tile[dim] == shape.dim(dim); --dim) run *= tile[dim];
      efficient &= dim < 0 || run * tile[dim] >= t::kMinTileRunBytes;
    });
    return efficient;
  }

  TileRun& run_;
  const CpuFeatures& features_;
  int64_t whole_bytes_;
};

}  // namespace

absl::StatusOr<bool> FuseCpuTiles(Module& module, const CpuFeatures& features) {
  auto choose_tiles = [&](const TileRun& before, TileRun& run) {
    return TileSizer(run, features).Choose() &&
           (before.members.size() == 1 ||
            run.tile_bytes <= std::max(before.tile_bytes, features.l2_bytes / 2));
  };
  return FuseTiles(module, {features.l2_bytes / t::kTileShareOfL2, choose_tiles});
}

}  // namespace hlocc
