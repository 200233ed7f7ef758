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
  const int64_t lanes = job.plan().threads->lanes;
  const int64_t items = read.tile * write.tile / lanes;
  GpuFunction f(job, "", Product(grid), job.plan().threads->threads);
  IndexContext& context = f.indices();
  const Index block = context.Delinearize(f.block(), grid);
  const int64_t unroll = job.plan().threads->unroll;
  const IndexExpr lane = context.Lane(static_cast<int>(lanes));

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

  auto lanes_of = [&](const IndexExpr& vector) { return vector * lanes + lane; };
  const int64_t read_vectors = read.tile / lanes;
  const int64_t write_vectors = write.tile / lanes;
  f.ForEachItem(items, f.InBlock(), unroll, [&](const IndexExpr& item) {
    const Index at = context.Delinearize(item, {write.tile, read_vectors});
    // Past the edge a thread repeats the last element, which leaves its loads free of branches.
    const Index point = point_at(
        lanes_of(context.Clamp(block[1] * read_vectors + at[1], {0, read.size / lanes - 1})),
        context.Clamp(block[2] * write.tile + at[0], {0, write.size - 1}));
    for (size_t i = 0; i < tiles.size(); ++i) {
      f.emitter().Write(tiles[i], {at[0], lanes_of(at[1])},
                        f.emitter().Emit({transposes[i], point}).value);
    }
  });
  f.Barrier();
  f.ForEachItem(items, f.InBlock(), unroll, [&](const IndexExpr& item) {
    const Index at = context.Delinearize(item, {read.tile, write_vectors});
    f.IfIn(block[1] * read.tile + at[0], {0, read.size - 1}, [&](const IndexExpr& along_read) {
      f.IfIn(block[2] * write_vectors + at[1], {0, write.size / lanes - 1},
             [&](const IndexExpr& along_write) {
               for (size_t i = 0; i < tiles.size(); ++i) {
                 f.emitter().Supply(transposes[i], f.loops().Here(f.emitter().Read(
                                                       tiles[i], {lanes_of(at[1]), at[0]})));
               }
               const Index point = point_at(along_read, lanes_of(along_write));
               f.emitter().WriteOutputs(f.outputs(),
                                        {{OutputIndex(context, job.kernel, &first, point)}});
             });
    });
  });
  f.Finish();
}

}  // namespace hlocc
