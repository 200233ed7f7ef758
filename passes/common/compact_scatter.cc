#include "passes/common/compact_scatter.h"

#include "lib/ir/op_forms.h"
#include "passes/common/expansion.h"

namespace hlocc {
namespace {

using enum Opcode;

constexpr int64_t kDropped = -1;
// Up to here, to compare every pair of places is quicker than to sort them.
constexpr int64_t kMaxPairedPlaces = 256;

// For each window a number that only those at the same place share.
Expr Places(Builder& b, const IndexedWindows& form, const Dims& sizes, Expr indices) {
  const Dims positions = Pick(indices->dims(), form.index_dims);
  const Dims strides = RowMajorStrides(sizes);
  Expr place = IndexConstant(b, 0).Broadcast(positions);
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
  return is_inside.Select(place, IndexConstant(b, kDropped)).Flat();
}

// For each of `places`, the position of one that is equal to it: the same for all of those.
Expr Leaders(Builder& b, Expr places) {
  const Shape index(ElementType::kS64);
  const int64_t count = places->dims()[0];
  if (count <= kMaxPairedPlaces) {
    const Dims pairs = {count, count};
    const Expr same =
        places.Broadcast(pairs, {0}).Compare(Direction::kEq, places.Broadcast(pairs, {1}));
    return {b, b.Op(kReduce,
                    {same.Select(IndexIota(b, pairs, 0), IndexConstant(b, 0)), IndexConstant(b, 0)},
                    {attr::kDimensions({0}), attr::kToApply(b.Reducer(kMaximum, index.type()))})};
  }
  Builder less(b.module()->AddComputation("by_key"), b.origin());
  Operands parameters;
  for (int64_t i = 0; i < 4; ++i) parameters.push_back(less.Parameter(i, index));
  less.computation()->set_root(less.Compare(Direction::kLt, parameters[0], parameters[1]));
  auto sort = [&](Expr keys, Expr values) {
    return ElementsOf(b, b.Op(kSort, {keys, values},
                              {attr::kDimensions({0}), attr::kToApply(less.computation())}));
  };
  const Expr iota = IndexIota(b, {count}, 0);
  const Exprs sorted = sort(places, iota);
  const Expr starts_run = sorted[0].Compare(Direction::kNe, sorted[0].Take(iota - 1));
  Instruction* run_start =
      b.Op(kReduceWindow, {starts_run.Select(iota, IndexConstant(b, 0)), IndexConstant(b, 0)},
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

// The matrix that has a row for each window of a scatter.
class Rows {
 public:
  Rows(Builder& b, const Instruction& scatter)
      : b_(b),
        scatter_(scatter),
        form_(scatter),
        count_(scatter.operand_count() / 2),
        order_(Concat(form_.position_dims, form_.window_dims)),
        window_sizes_(Pick(scatter.operands().back()->dims(), order_)),
        leaders_(Leaders(b, Places(b, form_, scatter.operand(0)->dims(), {b, indices()}))),
        sizes_({leaders_->dims()[0], Product(form_.sizes)}) {}

  Instruction* Zeros() { return b_.Splat(Shape(scatter_.type(), sizes_), 0); }

  // What is in the windows of `array`.
  Instruction* Read(Instruction* array) {
    const Dims offset_dims = OtherDims(std::ssize(order_), Iota(std::ssize(form_.position_dims)));
    return b_.Reshape(
        b_.Op(kGather, {array, indices()},
              {attr::kOffsetDims(offset_dims),
               attr::kCollapsedSliceDims(scatter_.Get(attr::kInsertedWindowDims)),
               attr::kStartIndexMap(form_.start_dims),
               attr::kOperandBatchingDims(form_.operand_batch_dims),
               attr::kStartIndicesBatchingDims(scatter_.Get(attr::kScatterIndicesBatchingDims)),
               attr::kIndexVectorDim(form_.index_vector_dim), attr::kSliceSizes(form_.sizes)}),
        sizes_);
  }

  // Applies each update to its leader's row, of one matrix for each array of the scatter.
  Instruction* Update(Operands operands) {
    operands.push_back(leaders_);
    for (int64_t i = 0; i < count_; ++i) {
      operands.push_back(
          b_.Reshape(b_.Transpose(scatter_.operand(count_ + 1 + i), order_), sizes_));
    }
    return b_.Op(kScatter, std::move(operands),
                 {attr::kUpdateWindowDims({1}), attr::kInsertedWindowDims({0}),
                  attr::kScatterDimsToOperandDims({0}), attr::kIndexVectorDim(1),
                  attr::kToApply(scatter_.Get(attr::kToApply))});
  }

  // Gives every row the contents of its leader's.
  Instruction* Follow(Instruction* rows) {
    return b_.Op(kGather, {rows, leaders_},
                 {attr::kOffsetDims({1}), attr::kCollapsedSliceDims({0}), attr::kStartIndexMap({0}),
                  attr::kIndexVectorDim(1), attr::kSliceSizes({1, sizes_[1]})});
  }

  Instruction* AsUpdates(Instruction* rows) {
    return b_.Transpose(b_.Reshape(rows, window_sizes_), InversePermutation(order_));
  }

  Instruction* indices() const { return scatter_.operand(count_); }

 private:
  Builder& b_;
  const Instruction& scatter_;
  IndexedWindows form_;
  int64_t count_;
  Dims order_;  // Of the updates' dimensions, with positions first.
  Dims window_sizes_;
  Instruction* leaders_;
  Dims sizes_;
};

}  // namespace

bool HasWholeWindows(const Instruction& scatter) {
  const IndexedWindows form(scatter);
  return Product(Pick(form.sizes, form.start_dims)) == 1;
}

Instruction* CompactScatter(Builder& b, const Instruction& scatter,
                            absl::FunctionRef<Instruction*(const Instruction&)> replace) {
  Rows rows(b, scatter);
  const int64_t count = scatter.operand_count() / 2;
  Operands arrays;
  for (int64_t i = 0; i < count; ++i) arrays.push_back(rows.Read(scatter.operand(i)));
  const Exprs totals = ElementsOf(b, replace(*rows.Update(arrays)));
  for (int64_t i = 0; i < count; ++i) {
    Instruction* updates = rows.AsUpdates(rows.Follow(totals[i]));
    arrays[i] = b.Clone(scatter, {scatter.operand(i), rows.indices(), updates});
    arrays[i]->set_shape(Shape(updates->type(), scatter.operand(i)->dims()));
    arrays[i]->Set(attr::kToApply(Overwriter(b, updates->type())));
  }
  return scatter.shape().is_tuple() ? b.Tuple(std::move(arrays)) : arrays[0];
}

Instruction* MergedUpdates(Builder& b, const Instruction& scatter) {
  Rows rows(b, scatter);
  return rows.AsUpdates(rows.Update({rows.Zeros()}));
}

}  // namespace hlocc
