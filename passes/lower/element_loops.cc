// All arrays are flattened, and each step of a loop handles one element. A reduce, a reduce-window,
// a scatter and the second half of a select-and-scatter are then one and the same loop,
//
//   for each step: if (valid) results[target] = f(results[target], inputs[source])
//
// and differ only in how a step finds its source and target. Elements are combined in the order
// that the evaluator uses.
#include "passes/lower/element_loops.h"

#include <bit>

#include "lib/ir/op_forms.h"
#include "passes/lower/call_inliner.h"

namespace hlocc {
namespace {

struct Step {
  Expr source;
  Expr target;
  Expr valid;
};

Expr True(Builder& b) { return {b, b.SplatInt(Shape(ElementType::kPred), 1)}; }

Exprs Flat(std::span<const Expr> arrays) {
  Exprs flat;
  for (const Expr& array : arrays) flat.push_back(array.Flat());
  return flat;
}

Instruction* Unflatten(Builder& b, const Instruction& inst, Exprs results) {
  const Dims sizes = inst.shape().Leaves()[0].dims();
  for (Expr& result : results) result = result.Reshape(sizes);
  return FromLeaves(b, inst.shape(), results);
}

// The index of the element at a row-major position, and the reverse.
Exprs Delinearize(Expr position, const Dims& sizes) {
  const Dims strides = RowMajorStrides(sizes);
  Exprs index;
  for (size_t d = 0; d < sizes.size(); ++d) index.push_back(position / strides[d] % sizes[d]);
  return index;
}

Expr Linearize(Builder& b, const Exprs& index, const Dims& sizes) {
  Expr position = IndexConstant(b, 0);
  for (size_t d = 0; d < sizes.size(); ++d) position = position * sizes[d] + index[d];
  return position;
}

// `locate` gets the step's number and the table, which it alone reads.
Exprs Accumulate(Builder& outer, const Computation& function, int64_t steps, Exprs inputs,
                 const Exprs& results, Expr table,
                 absl::FunctionRef<Step(Builder&, Expr, Expr)> locate) {
  if (inputs[0]->dims()[0] == 0 || results[0]->dims()[0] == 0) return results;
  inputs.push_back(table);
  return ForLoop(
      outer, steps, inputs, results, [&](Builder& b, Expr i, const Exprs& in, Exprs& state) {
        const Step step = locate(b, i, in.back());
        Exprs arguments;
        for (const Expr& result : state) arguments.push_back(result.At(step.target));
        for (size_t k = 0; k < state.size(); ++k) arguments.push_back(in[k].At(step.source));
        const Exprs next = LeavesOf(b, InlineBody(b, function, arguments));
        for (size_t k = 0; k < state.size(); ++k) {
          state[k] = state[k].WithSlice(step.target, step.valid.Select(next[k], arguments[k]));
        }
      });
}

int64_t TapCount(const std::vector<WindowDim>& window) {
  int64_t count = 1;
  for (const WindowDim& w : window) count *= w.size;
  return count;
}

// Step i is tap i % TapCount of the window of output i / TapCount.
Step LocateTap(Builder& b, Expr i, const std::vector<WindowDim>& window, const Dims& input_sizes,
               const Dims& output_sizes) {
  Dims window_sizes;
  for (const WindowDim& w : window) window_sizes.push_back(w.size);
  const Expr target = i / TapCount(window);
  const Exprs output = Delinearize(target, output_sizes);
  Exprs index = Delinearize(i, window_sizes);
  Expr valid = True(b);
  for (size_t d = 0; d < window.size(); ++d) {
    const WindowDim& w = window[d];
    const Expr dilated = output[d] * w.stride + index[d] * w.window_dilation - w.pad_low;
    index[d] = dilated / w.base_dilation;
    valid = valid & (dilated >= 0) & (dilated % w.base_dilation < 1) & (index[d] < input_sizes[d]);
  }
  return {Linearize(b, index, input_sizes), target, valid};
}

// A reduce is a reduce-window whose window spans the reduced dimensions.
Exprs Reduce(Builder& outer, const Instruction& inst, const Exprs& operands) {
  const Dims& input_sizes = operands[0]->dims();
  Dims output_sizes = inst.shape().Leaves()[0].dims();
  std::vector<WindowDim> window = inst.Get(attr::kWindow);
  if (inst.Is(Opcode::kReduce)) {
    window.resize(input_sizes.size());
    output_sizes = input_sizes;
    for (int64_t d : inst.Get(attr::kDimensions))
      window[d].size = std::exchange(output_sizes[d], 1);
  }
  const size_t count = operands.size() / 2;
  Exprs results;
  for (const Expr& initial : std::span(operands).last(count)) {
    results.push_back(initial.Broadcast({Product(output_sizes)}));
  }
  return Accumulate(
      outer, *inst.Get(attr::kToApply), Product(output_sizes) * TapCount(window),
      Flat(std::span(operands).first(count)), results, IndexConstant(outer, 0),
      [&](Builder& b, Expr i, Expr) { return LocateTap(b, i, window, input_sizes, output_sizes); });
}

Exprs Scatter(Builder& outer, const Instruction& inst, const Exprs& operands) {
  const IndexedWindows form(inst);
  const size_t count = operands.size() / 2;
  const Dims& sizes = operands[0]->dims();
  const Dims order = Concat(form.position_dims, form.window_dims);
  Exprs updates;
  for (const Expr& update : std::span(operands).last(count)) {
    updates.push_back(Expr(outer, outer.Transpose(update, order)).Flat());
  }
  const Dims& update_sizes = operands.back()->dims();
  const int64_t window_size = Product(Pick(update_sizes, form.window_dims));
  Dims index_order = form.index_dims;
  if (form.index_vector_dim < operands[count]->rank()) index_order.push_back(form.index_vector_dim);
  const Expr indices = AsIndex({outer, outer.Transpose(operands[count], index_order)}).Flat();

  auto locate = [&](Builder& b, Expr i, Expr table) {
    const Expr window = i / window_size;
    const Exprs position = Delinearize(window, Pick(update_sizes, form.position_dims));
    Exprs index = Delinearize(i, form.sizes);
    Expr valid = True(b);
    for (int64_t c = 0; c < std::ssize(form.start_dims); ++c) {
      const int64_t d = form.start_dims[c];
      const Expr start = table.At(window * std::ssize(form.start_dims) + c);
      valid = valid & (start >= 0) & (start < sizes[d] - form.sizes[d] + 1);
      index[d] = index[d] + start;
    }
    for (size_t c = 0; c < form.operand_batch_dims.size(); ++c) {
      index[form.operand_batch_dims[c]] = position[form.batch_positions[c]];
    }
    return Step{i, Linearize(b, index, sizes), valid};
  };
  return Accumulate(outer, *inst.Get(attr::kToApply), Product(update_sizes), updates,
                    Flat(std::span(operands).first(count)), indices, locate);
}

Exprs SelectAndScatter(Builder& outer, const Instruction& inst, const Exprs& operands) {
  const std::vector<WindowDim>& window = inst.Get(attr::kWindow);
  const int64_t windows = operands[1]->shape().element_count();
  const Exprs results = {operands[2].Broadcast({inst.shape().element_count()})};
  if (inst.shape().element_count() == 0) return results;
  // The position that each window selects, or -1 while it has met only padding.
  auto select = [&](Builder& b, Expr i, const Exprs& in, Exprs& state) {
    const Step tap = LocateTap(b, i, window, inst.dims(), operands[1]->dims());
    const Expr best = state[0].At(tap.target);
    const Expr keep(
        b, InlineBody(b, *inst.Get(attr::kSelect), {in[0].At(best), in[0].At(tap.source)}));
    const Expr replace = tap.valid & ((best < 0) | keep.Apply(Opcode::kNot));
    state[0] = state[0].WithSlice(tap.target, replace.Select(tap.source, best));
  };
  const Expr selected = ForLoop(outer, windows * TapCount(window), {operands[0].Flat()},
                                {IndexConstant(outer, -1).Broadcast({windows})}, select)[0];
  return Accumulate(outer, *inst.Get(attr::kScatter), windows, {operands[1].Flat()}, results,
                    selected, [](Builder&, Expr i, Expr table) {
                      const Expr target = table.At(i);
                      return Step{i, target, target >= 0};
                    });
}

Exprs Map(Builder& outer, const Instruction& inst, const Exprs& operands) {
  const int64_t count = inst.shape().element_count();
  const Expr zeros(outer, Zeros(outer, Shape(inst.type(), {count})));
  return ForLoop(outer, count, Flat(operands), {zeros},
                 [&](Builder& b, Expr i, const Exprs& in, Exprs& state) {
                   Exprs arguments;
                   for (const Expr& input : in) arguments.push_back(input.At(i));
                   state[0] =
                       state[0].WithSlice(i, InlineBody(b, *inst.Get(attr::kToApply), arguments));
                 });
}

// One pass of a merge sort over rows of `length`, in which runs of `width` are already in order.
// Each step writes one element, and the state counts how many have come from the left run.
Exprs MergePass(Builder& outer, const Computation& comparator, const Exprs& rows, int64_t length,
                Expr width) {
  const size_t count = rows.size();
  Exprs inputs = rows;
  inputs.push_back(width);
  Exprs merged = rows;
  merged.push_back(IndexConstant(outer, 0));
  auto merge = [&](Builder& b, Expr i, const Exprs& in, Exprs& state) {
    const Expr row_end = i - i % length + length;
    const Expr written = i % length % (in.back() * 2);
    const Expr middle = (i - written + in.back()).Min(row_end);
    const Expr end = (middle + in.back()).Min(row_end);
    const Expr taken = (written < 1).Select(written, state.back());
    const Expr left = i - written + taken;
    const Expr right = middle + written - taken;
    Exprs arguments;
    for (size_t k = 0; k < count; ++k)
      arguments.insert(arguments.end(), {in[k].At(right), in[k].At(left)});
    const Expr right_first =
        (left >= middle) | ((right < end) & Expr(b, InlineBody(b, comparator, arguments)));
    for (size_t k = 0; k < count; ++k) {
      state[k] = state[k].WithSlice(i, right_first.Select(arguments[2 * k], arguments[2 * k + 1]));
    }
    state.back() = right_first.Select(taken, taken + 1);
  };
  merged = ForLoop(outer, rows[0]->dims()[0], inputs, merged, merge);
  merged.pop_back();
  return merged;
}

Exprs Sort(Builder& outer, const Instruction& inst, Exprs arrays) {
  const int64_t dim = inst.Get(attr::kDimensions)[0];
  const Dims sizes = arrays[0]->dims();
  if (Product(sizes) == 0) return arrays;
  const Dims order = Concat(OtherDims(std::ssize(sizes), {dim}), {dim});
  for (Expr& array : arrays) array = Expr(outer, outer.Transpose(array, order)).Flat();
  const int passes = std::bit_width(static_cast<uint64_t>(sizes[dim] - 1));
  arrays =
      ForLoop(outer, passes, {}, arrays, [&](Builder& b, Expr pass, const Exprs&, Exprs& state) {
        state =
            MergePass(b, *inst.Get(attr::kToApply), state, sizes[dim], IndexConstant(b, 1) << pass);
      });
  for (Expr& array : arrays) {
    array = {outer, outer.Transpose(array.Reshape(Pick(sizes, order)), InversePermutation(order))};
  }
  return arrays;
}

}  // namespace

Instruction* LoopOverElements(Builder& b, const Instruction& inst) {
  const Exprs operands = OperandsOf(b, inst);
  switch (inst.opcode()) {
    case Opcode::kMap:
      return Unflatten(b, inst, Map(b, inst, operands));
    case Opcode::kScatter:
      return Unflatten(b, inst, Scatter(b, inst, operands));
    case Opcode::kSelectAndScatter:
      return Unflatten(b, inst, SelectAndScatter(b, inst, operands));
    case Opcode::kSort:
      return Unflatten(b, inst, Sort(b, inst, operands));
    default:
      return Unflatten(b, inst, Reduce(b, inst, operands));
  }
}

}  // namespace hlocc
