// A block computes a tile of a transpose with its threads along the operand's rows, puts it in
// shared memory, and computes the rest of the kernel with its threads along the result's rows.

#include "targets/gpu/kernels/loop_emitter.h"
#include "targets/gpu/planning/transpose_plan.h"

namespace hlocc {

void EmitTranspose(GpuJob& job) {
  const TransposeLayout layout = LayOutTranspose(job.kernel, job.plan().transpose).value();
  const auto& [transposes, read, write] = layout;
  const Instruction& first = *transposes[0];
  const Dims others = OtherDims(first.rank(), read.dims, write.dims);
  const Dims grid = {Product(Pick(first.dims(), others)), read.Tiles(), write.Tiles()};
  const int64_t elements = read.tile * write.tile;
  GpuFunction f(job, "", Product(grid), job.plan().threads->threads);
  IndexContext& context = f.indices();
  const Index block = context.Delinearize(f.block(), grid);
  const int64_t unroll = job.plan().threads->unroll;

  auto point_at = [&](const IndexExpr& along_read, const IndexExpr& along_write) {
    Index point(first.rank());
    auto fill = [&](const Dims& dims, const IndexExpr& position) {
      const Index parts = context.Delinearize(position, Pick(first.dims(), dims));
      for (size_t i = 0; i < dims.size(); ++i) point[dims[i]] = parts[i];
    };
    fill(others, block[0]);
    fill(read.dims, along_read);
    fill(write.dims, along_write);
    return point;
  };
  std::vector<ArrayRef> tiles;
  for (const Instruction* transpose : transposes) {
    tiles.push_back(f.Shared(transpose->type(), layout.SharedSizes(transpose->type())));
  }

  f.ForEachItem(elements, f.InBlock(), unroll, [&](const IndexExpr& item) {
    const Index at = context.Delinearize(item, {write.tile, read.tile});
    // Past the edge a thread repeats the last element, which leaves its loads free of branches.
    const Index point = point_at(context.Clamp(block[1] * read.tile + at[1], {0, read.size - 1}),
                                 context.Clamp(block[2] * write.tile + at[0], {0, write.size - 1}));
    for (size_t i = 0; i < tiles.size(); ++i) {
      f.emitter().Write(tiles[i], at, f.emitter().Emit({transposes[i], point}).value);
    }
  });
  f.Barrier();
  f.ForEachItem(elements, f.InBlock(), unroll, [&](const IndexExpr& item) {
    const Index at = context.Delinearize(item, {read.tile, write.tile});
    f.IfIn(block[1] * read.tile + at[0], {0, read.size - 1}, [&](const IndexExpr& along_read) {
      f.IfIn(block[2] * write.tile + at[1], {0, write.size - 1}, [&](const IndexExpr& along_write) {
        for (size_t i = 0; i < tiles.size(); ++i) {
          f.emitter().Supply(transposes[i],
                             f.loops().Here(f.emitter().Read(tiles[i], {at[1], at[0]})));
        }
        const Index point = point_at(along_read, along_write);
        f.emitter().WriteOutputs(f.outputs(), {{OutputIndex(context, job.kernel, &first, point)}});
      });
    });
  });
  f.Finish();
}

}  // namespace hlocc
