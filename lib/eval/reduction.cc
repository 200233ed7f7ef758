// Ops that apply a computation to each element, or fold elements with it in row-major order.
#include <absl/container/flat_hash_map.h>

#include "lib/eval/applied.h"
#include "lib/eval/ops.h"
#include "lib/eval/strided.h"
#include "lib/eval/window.h"

namespace hlocc::eval {
namespace {

// The running values of a reduce or reduce-window, whose operands are n inputs and n initial
// values.
class Fold {
 public:
  Fold(Evaluation& evaluation, const Instruction& inst, Values operands)
      : inst_(inst),
        reducer_(evaluation, *inst.Get(attr::kToApply)),
        count_(operands.size() / 2),
        operands_(operands),
        types_(TypesOf(operands)),
        results_(Literal(inst.shape()).Leaves()),
        result_types_(TypesOf(results_)) {
    reducer_.AccumulateWide();
  }

  const Dims& result_sizes() const { return results_[0].shape().dims(); }
  bool failed() const { return !reducer_.status().ok(); }

  void Begin() {
    for (size_t k = 0; k < count_; ++k) {
      reducer_.argument(k) = types_[count_ + k].Load(operands_[count_ + k], 0);
    }
  }

  void Add(int64_t element) {
    for (size_t k = 0; k < count_; ++k) {
      reducer_.argument(count_ + k) = types_[k].Load(operands_[k], element);
    }
    reducer_.Apply();
    for (size_t k = 0; k < count_; ++k) reducer_.argument(k) = reducer_.result(k);
  }

  void End(int64_t result) {
    for (size_t k = 0; k < count_; ++k) {
      result_types_[k].Store(results_[k], result, reducer_.argument(k));
    }
  }

  absl::StatusOr<Literal> Finish() const {
    HLOCC_RETURN_IF_ERROR(reducer_.status());
    return Pack(inst_, results_);
  }

 private:
  const Instruction& inst_;
  AppliedComputation reducer_;
  size_t count_;
  Values operands_;
  std::vector<ScalarType> types_;
  std::vector<Literal> results_;
  std::vector<ScalarType> result_types_;
};

}  // namespace

absl::StatusOr<Literal> Map(Evaluation& evaluation, const Instruction& inst, Values operands) {
  AppliedComputation function(evaluation, *inst.Get(attr::kToApply));
  const std::vector<ScalarType> types = TypesOf(operands);
  const ScalarType result_type(inst.type());
  Literal result(inst.shape());
  for (int64_t i = 0, count = inst.shape().element_count(); i < count; ++i) {
    for (size_t k = 0; k < operands.size(); ++k)
      function.argument(k) = types[k].Load(operands[k], i);
    function.Apply();
    HLOCC_RETURN_IF_ERROR(function.status());
    result_type.Store(result, i, function.result(0));
  }
  return result;
}

absl::StatusOr<Literal> Reduce(Evaluation& evaluation, const Instruction& inst, Values operands) {
  // With the reduced dimensions last, each result folds one run of elements.
  const int64_t rank = operands[0].shape().rank();
  const Dims kept = OtherDims(rank, inst.Get(attr::kDimensions));
  const Dims reduced = OtherDims(rank, kept);
  const int64_t run = Product(Pick(operands[0].shape().dims(), reduced));
  for (Literal& input : operands.first(operands.size() / 2)) {
    input = Transposed(input, Concat(kept, reduced));
  }
  Fold fold(evaluation, inst, operands);
  for (int64_t i = 0, count = Product(fold.result_sizes()); i < count && !fold.failed(); ++i) {
    fold.Begin();
    for (int64_t j = 0; j < run; ++j) fold.Add(i * run + j);
    fold.End(i);
  }
  return fold.Finish();
}

absl::StatusOr<Literal> ReduceWindow(Evaluation& evaluation, const Instruction& inst,
                                     Values operands) {
  SlidingWindow window(inst.Get(attr::kWindow), operands[0].shape().dims());
  Fold fold(evaluation, inst, operands);
  for (Odometer at(fold.result_sizes()); !at.done() && !fold.failed(); at.Next()) {
    fold.Begin();
    for (const SlidingWindow::Tap& tap : window.At(at.index())) fold.Add(tap.input);
    fold.End(at.count());
  }
  return fold.Finish();
}

absl::StatusOr<Literal> SelectAndScatter(Evaluation& evaluation, const Instruction& inst,
                                         Values operands) {
  const Literal& input = operands[0];
  const Literal& source = operands[1];
  const std::vector<ScalarType> types = TypesOf(operands);
  AppliedComputation keep(evaluation, *inst.Get(attr::kSelect));
  AppliedComputation combine(evaluation, *inst.Get(attr::kScatter));
  combine.AccumulateWide();
  SlidingWindow window(inst.Get(attr::kWindow), input.shape().dims());
  Literal result = Filled(inst.dims(), operands[2]);
  absl::flat_hash_map<int64_t, Scalar> totals;  // Before they are rounded into the result.
  for (Odometer at(source.shape().dims()); !at.done(); at.Next()) {
    const std::span<const SlidingWindow::Tap> taps = window.At(at.index());
    if (taps.empty()) continue;
    int64_t selected = taps[0].input;
    for (const SlidingWindow::Tap& tap : taps.subspan(1)) {
      keep.argument(0) = types[0].Load(input, selected);
      keep.argument(1) = types[0].Load(input, tap.input);
      keep.Apply();
      if (keep.result(0).integer == 0) selected = tap.input;
    }
    HLOCC_RETURN_IF_ERROR(keep.status());
    Scalar& total = totals.try_emplace(selected, types[2].Load(result, selected)).first->second;
    combine.argument(0) = total;
    combine.argument(1) = types[1].Load(source, at.count());
    combine.Apply();
    HLOCC_RETURN_IF_ERROR(combine.status());
    total = combine.result(0);
    types[2].Store(result, selected, total);
  }
  return result;
}

}  // namespace hlocc::eval
