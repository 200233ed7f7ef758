#include "passes/common/parts.h"

#include "lib/ir/kernel_plan.h"

namespace hlocc {

Parts Parts::Of(int64_t size, int64_t wanted, bool may_pad) {
  if (wanted <= 1 || size <= 1) return {1, size};
  int64_t length = may_pad ? CeilDiv(size, wanted) : std::max<int64_t>(size / wanted, 1);
  // Long ones are whole vectors, in case they lie along memory.
  if (!may_pad && length >= 16 * kMaxLanes && size % wanted != 0) length -= length % kMaxLanes;
  return {may_pad ? CeilDiv(size, length) : length > wanted ? wanted : size / length, length};
}

Instruction* Parts::Cut(Builder& b, Instruction* x, int64_t dim, Instruction* padding) const {
  Dims sizes = x->dims();
  if (end() > sizes[dim]) {
    std::vector<PadDim> pads(x->rank());
    pads[dim].high = end() - sizes[dim];
    x = b.Op(Opcode::kPad, {x, padding}, {attr::kPadding(pads)});
  }
  sizes[dim] = length;
  sizes.insert(sizes.begin() + dim, count);
  return b.Reshape(b.SliceInDim(x, dim, 0, end()), sizes);
}

Dims AfterCut(Dims dims, int64_t dim) {
  for (int64_t& d : dims) d += d >= dim ? 1 : 0;
  return dims;
}

}  // namespace hlocc
