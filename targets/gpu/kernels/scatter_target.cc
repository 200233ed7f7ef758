#include "targets/gpu/kernels/scatter_target.h"

namespace hlocc {

ScatterTarget EmitScatterTarget(ElementEmitter& emitter, const ScatterGeometry& geometry,
                                const Index& point) {
  llvm::IRBuilder<>& b = emitter.loops().ir();
  Placed fits{b.getTrue()};
  Index target = geometry.Target(point, [&](const Index& index, int64_t limit) {
    const Placed start = emitter.EmitPosition(geometry.indices(), index);
    fits = emitter.loops().Place(std::max(start.level, fits.level), [&] {
      return b.CreateAnd(b.CreateICmpULE(start.value, b.getInt64(limit)), fits.value);
    });
    return emitter.ReadIndex(geometry.indices(), index, limit);
  });
  return {std::move(target), fits.value};
}

}  // namespace hlocc
