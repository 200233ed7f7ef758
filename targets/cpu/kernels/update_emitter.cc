// A kernel that changes a window of an array in place. Buffer assignment has already put the array
// in the output, by giving both one slot or by a copy.

#include "targets/cpu/kernels/kernel_emitter.h"

namespace hlocc {
void EmitUpdateKernel(KernelJob& job) {
  const Instruction& root = job.kernel.root();
  const Instruction* update = root.operand(1);
  if (update->shape().element_count() == 0) return;
  ElementEmitter emitter(job.loops, job.arithmetic, job.kernel, job.inputs);
  const Region target{
      UpdateOrigin(root, [&](const Instruction* array, const Index& index,
                             int64_t limit) { return emitter.ReadIndex(array, index, limit); }),
      update->dims()};
  const Region region = job.RegionOf(update->dims());
  EmitLoops(job, emitter, *job.plan().loops, region.sizes, [&](std::span<const Index> points) {
    std::vector<Element> elements;
    for (const Index& point : points) elements.push_back({update, region.At(point)});
    const std::vector<Placed> values = emitter.EmitTogether(elements);
    for (size_t i = 0; i < points.size(); ++i) {
      emitter.Write(job.outputs[0], target.At(elements[i].index), values[i].value);
    }
  });
}

}  // namespace hlocc
