// Gather and scatter, a window at a time. A gather clamps a window into the operand along each
// dimension; a scatter skips a window that is not wholly inside.
#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "lib/eval/applied.h"
#include "lib/eval/ops.h"
#include "lib/eval/strided.h"
#include "lib/ir/op_forms.h"

namespace hlocc::eval {
namespace {

// Where in the operand the window at `position` starts.
Dims WindowStart(const IndexedWindows& form, const Literal& indices, const View& index_view,
                 const Dims& position) {
  Dims start(form.sizes.size(), 0);
  int64_t at = 0;
  for (size_t i = 0; i < position.size(); ++i) {
    at += position[i] * index_view.strides[form.index_dims[i]];
  }
  for (size_t i = 0; i < form.start_dims.size(); ++i) {
    if (i > 0) at += index_view.strides[form.index_vector_dim];
    start[form.start_dims[i]] = LoadIndex(indices, at);
  }
  for (size_t i = 0; i < form.operand_batch_dims.size(); ++i) {
    start[form.operand_batch_dims[i]] = position[form.batch_positions[i]];
  }
  return start;
}

}  // namespace

Literal Gather(const Instruction& inst, Values operands) {
  const Literal& operand = operands[0];
  Literal result(inst.shape());
  if (operand.shape().element_count() == 0) return result;
  const IndexedWindows form(inst);
  const View index_view = View::Of(operands[1]);
  const View operand_view = View::Of(operand);
  const View positions = View::Of(result).Along(form.position_dims);
  const Dims window_sizes = Pick(inst.dims(), form.window_dims);
  View from = operand_view.Along(form.operand_window_dims);
  View to = View::Of(result).Along(form.window_dims);
  for (Odometer at(Pick(inst.dims(), form.position_dims)); !at.done(); at.Next()) {
    Dims start = WindowStart(form, operands[1], index_view, at.index());
    for (size_t d = 0; d < start.size(); ++d) {
      start[d] = std::clamp<int64_t>(start[d], 0, operand.shape().dims()[d] - form.sizes[d]);
    }
    from.offset = operand_view.At(start);
    to.offset = positions.At(at.index());
    CopyBox(window_sizes, operand, from, result, to);
  }
  return result;
}

absl::StatusOr<Literal> Scatter(Evaluation& evaluation, const Instruction& inst, Values operands) {
  const size_t count = operands.size() / 2;
  const Literal& indices = operands[count];
  const Values updates = operands.last(count);
  std::vector<Literal> results;
  for (Literal& operand : operands.first(count)) results.push_back(Writable(std::move(operand)));
  const std::vector<ScalarType> types = TypesOf(results);
  const std::vector<ScalarType> update_types = TypesOf(updates);
  AppliedComputation combine(evaluation, *inst.Get(attr::kToApply));
  const bool is_wide = !inst.Get(attr::kUniqueIndices) && combine.AccumulateWide();
  // Where in `totals` those of an element are, before they are rounded into the results.
  absl::flat_hash_map<int64_t, size_t> places;
  std::vector<Scalar> totals;

  const IndexedWindows form(inst);
  const Dims& sizes = results[0].shape().dims();
  const Dims& update_sizes = updates[0].shape().dims();
  const View index_view = View::Of(indices);
  const View result_view = View::Of(results[0]);
  const View positions = View::Of(updates[0]).Along(form.position_dims);
  const Dims window_sizes = Pick(update_sizes, form.window_dims);
  View from = View::Of(updates[0]).Along(form.window_dims);
  View to = result_view.Along(form.operand_window_dims);
  for (Odometer at(Pick(update_sizes, form.position_dims)); !at.done(); at.Next()) {
    const Dims start = WindowStart(form, indices, index_view, at.index());
    bool inside = true;
    for (size_t d = 0; d < start.size(); ++d) {
      inside &= start[d] >= 0 && start[d] <= sizes[d] - form.sizes[d];
    }
    if (!inside) continue;
    from.offset = positions.At(at.index());
    to.offset = result_view.At(start);
    for (Odometer in_window(window_sizes); !in_window.done(); in_window.Next()) {
      const int64_t target = to.At(in_window.index());
      const size_t place = is_wide ? places.try_emplace(target, totals.size()).first->second : 0;
      const bool is_kept = is_wide && place < totals.size();
      if (!is_kept) totals.resize(place + count);
      for (size_t k = 0; k < count; ++k) {
        combine.argument(k) = is_kept ? totals[place + k] : types[k].Load(results[k], target);
        combine.argument(count + k) = update_types[k].Load(updates[k], from.At(in_window.index()));
      }
      combine.Apply();
      for (size_t k = 0; k < count; ++k) {
        totals[place + k] = combine.result(k);
        types[k].Store(results[k], target, combine.result(k));
      }
    }
    HLOCC_RETURN_IF_ERROR(combine.status());
  }
  return Pack(inst, results);
}

}  // namespace hlocc::eval
