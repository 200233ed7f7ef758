#include "passes/compact_scatter.h"

#include "lib/ir/op_forms.h"
#include "passes/expansion.h"

namespace hlocc {
namespace {

using enum Opcode;

constexpr int64_t kDropped = -1;

// For each window a number that only those at the same place share.
Expr Places(Builder& b, const IndexedWindows& form, const Dims& sizes, Expr indices) {
  const Dims positions = Pick(indices->dims(), form.index_dims);
  const Dims strides = RowMajorStrides(sizes);
  Expr place = Index(b, 0).Broadcast(positions);
  for (size_t i = 0; i < form.operand_batch_dims.size(); ++i) {
    place = place +
            IndexIota(b, positions, form.batch_positions[i]) * strides[form.operand_batch_dims[i]];
  }
  Expr is_inside = place >= 0;
  for (int64_t i = 0; i < std::ssize(form.start_dims); ++i) {
    const bool has_vectors = form.index_vector_dim < indices->rank();
    const Expr start = AsIndex(has_vectors ? indices.At(i, form.index_vector_dim) : indices);
    is_inside = is_inside & (start >= 0) & (start < sizes[form.start_dims[i]]);
    place = place + start * strides[form.start_dims[i]];
  }
  return is_inside.Select(place, Index(b, kDropped)).Flat();
}

// For each of `places`, the position of one that is equal to it: the same for all of those.
Expr Leaders(Builder& b, Expr places) {
  const Shape index(ElementType::kS64);
  const int64_t count = places->dims()[0];
  Builder less(b.module()->AddComputation("by_key"), b.origin());
  Operands parameters;
  for (int64_t i = 0; i < 4; ++i) parameters.push_back(less.Parameter(i, index));
  less.computation()->set_root(less.Compare("LT", parameters[0], parameters[1]));
  auto sort = [&](Expr keys, Expr values) {
    return ElementsOf(b, b.Op(kSort, {keys, values},
                              {attr::kDimensions({0}), attr::kToApply(less.computation())}));
  };
  const Expr iota = IndexIota(b, {count}, 0);
  const Exprs sorted = sort(places, iota);
  const Expr starts_run = sorted[0].Compare("NE", sorted[0].Take(iota - 1));
  Instruction* run_start = b.Op(kReduceWindow, {starts_run.Select(iota, Index(b, 0)), Index(b, 0)},
                                {attr::kWindow({{.size = count, .pad_low = count - 1}}),
                                 attr::kToApply(b.Reducer(kMaximum, index.type()))});
  return sort(sorted[1], sorted[1].Take(run_start))[1];
}

Computation* Overwriter(Builder& outer, ElementType type) {
  Builder b(outer.module()->AddComputation("overwrite"), outer.origin());
  b.Parameter(0, Shape(type));
  b.computation()->set_root(b.Parameter(1, Shape(type)));
  return b.computation();
}

}  // namespace

Instruction* CompactScatter(Builder& b, const Instruction& scatter,
                            absl::FunctionRef<Instruction*(const Instruction&)> replace) {
  const IndexedWindows form(scatter);
  if (Product(Pick(form.sizes, form.start_dims)) != 1) return nullptr;
  const int64_t count = scatter.operand_count() / 2;
  Instruction* indices = scatter.operand(count);
  const Expr leaders = Leaders(b, Places(b, form, scatter.operand(0)->dims(), {b, indices}));

  // Windows have their positions first, and in the middle scatter they are the rows of a matrix.
  const Dims order = Concat(form.position_dims, form.window_dims);
  const Dims sizes = Pick(scatter.operands().back()->dims(), order);
  const Dims window_dims = OtherDims(std::ssize(order), Iota(std::ssize(form.position_dims)));
  const Dims matrix = {leaders->dims()[0], Product(form.sizes)};
  Operands operands;
  for (int64_t i = 0; i < count; ++i) {
    Instruction* old = b.Op(
        kGather, {scatter.operand(i), indices},
        {attr::kOffsetDims(window_dims),
         attr::kCollapsedSliceDims(scatter.Get(attr::kInsertedWindowDims)),
         attr::kStartIndexMap(form.start_dims), attr::kOperandBatchingDims(form.operand_batch_dims),
         attr::kStartIndicesBatchingDims(scatter.Get(attr::kScatterIndicesBatchingDims)),
         attr::kIndexVectorDim(form.index_vector_dim), attr::kSliceSizes(form.sizes)});
    operands.push_back(b.Reshape(old, matrix));
  }
  operands.push_back(leaders);
  for (int64_t i = 0; i < count; ++i) {
    operands.push_back(b.Reshape(b.Transpose(scatter.operand(count + 1 + i), order), matrix));
  }
  const Exprs totals =
      ElementsOf(b, replace(*b.Op(kScatter, operands,
                                  {attr::kUpdateWindowDims({1}), attr::kInsertedWindowDims({0}),
                                   attr::kScatterDimsToOperandDims({0}), attr::kIndexVectorDim(1),
                                   attr::kToApply(scatter.Get(attr::kToApply))})));

  Operands results;
  for (int64_t i = 0; i < count; ++i) {
    Instruction* rows =
        b.Op(kGather, {totals[i], leaders},
             {attr::kOffsetDims({1}), attr::kCollapsedSliceDims({0}), attr::kStartIndexMap({0}),
              attr::kIndexVectorDim(1), attr::kSliceSizes({1, matrix[1]})});
    Instruction* write = b.Clone(scatter, {scatter.operand(i), indices, b.Reshape(rows, sizes)});
    write->set_shape(Shape(rows->type(), scatter.operand(i)->dims()));
    write->Set(attr::kUpdateWindowDims(window_dims));
    write->Set(attr::kToApply(Overwriter(b, rows->type())));
    results.push_back(write);
  }
  return scatter.shape().is_tuple() ? b.Tuple(std::move(results)) : results[0];
}

}  // namespace hlocc
