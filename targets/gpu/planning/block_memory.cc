#include "targets/gpu/planning/block_memory.h"

namespace hlocc {

int64_t PointsOf(const Kernel& kernel) {
  int64_t points = Product(ResultDims(kernel.root()));
  for (const Instruction* member : kernel.body()) {
    if (!IsLongFold(*member)) continue;
    points = std::max(points, Product(ResultDims(*member)) * Product(FoldSizes(*member)));
  }
  return points;
}

std::optional<TileMemory> PlanBlockMemory(const Instruction& fusion, const GpuDevice& device) {
  for (const Instruction* inst : TileMembers(fusion)) {
    if (KindOf(Kernel(*inst)) != KernelKind::kLoop) return std::nullopt;
  }
  const Tiling tiling = Tiling::Of(fusion).value();
  std::vector<TileArray> arrays = TileArrays(fusion, tiling);
  // An output that several blocks compute waits here, so that each writes only its own share.
  std::erase_if(arrays, [&](const TileArray& array) {
    return array.is_output && !tiling.Overlaps(array.cut);
  });
  for (TileArray& array : arrays) {
    if (array.is_output) array.block.last = std::ssize(fusion.Get(attr::kCalls)->instructions());
  }
  // If there is no room for the inputs, each kernel reads them where they are.
  for (bool with_inputs : {true, false}) {
    TileMemory memory = PackTileArrays(arrays, [&](const TileArray& array) {
      return !array.is_input ||
             (with_inputs && array.readers > 1 && array.is_read_by_tiles && array.block.bytes > 0);
    });
    if (memory.bytes <= device.shared_bytes - kMaxExchangeBytes) return memory;
  }
  return std::nullopt;
}

}  // namespace hlocc
