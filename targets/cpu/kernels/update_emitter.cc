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
    std::vector<Index> places;
    Values values;
    for (const Placed& value : emitter.EmitTogether(elements)) {
      places.push_back(target.At(elements[places.size()].index));
      values.push_back(value.value);
    }
    emitter.WriteTogether(job.outputs[0], places, values);
  });
}

}  // namespace hlocc
