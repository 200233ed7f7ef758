#include "targets/gpu/planning/shared_loads.h"

#include <algorithm>

#include "passes/planning/kernel_kind.h"
#include "targets/gpu/planning/block_memory.h"
#include "targets/gpu/planning/tuning.h"

namespace hlocc {
namespace {

namespace t = gpu_tuning;

bool IsInFold(const Footprint::Load& load) { return load.fold >= 0 && !load.is_count; }

// Short dimensions along which some load stays the same, though it changes along a long one.
Dims FindRows(const Footprint& footprint, const Index& point, const Dims& sizes) {
  auto depends = [&](const Footprint::Load& load, int64_t dim) {
    return sizes[dim] > 1 && load.Address().DependsOn(point[dim].AsAtom());
  };
  auto is_own = [&](const Footprint::Load& load) {
    return IsInFold(load) && std::ranges::any_of(Iota(std::ssize(sizes)), [&](int64_t dim) {
             return sizes[dim] > kMaxJammedDimension && depends(load, dim);
           });
  };
  Dims rows;
  for (int64_t dim = 0; dim < std::ssize(sizes); ++dim) {
    if (sizes[dim] == 1 || Product(Pick(sizes, rows)) * sizes[dim] > kMaxJammedDimension) continue;
    auto is_shared = [&](const auto& load) { return is_own(load) && !depends(load, dim); };
    if (std::ranges::any_of(footprint.loads, is_shared)) rows.push_back(dim);
  }
  return rows;
}

// Whether in each fold the strands of a word read one element of an array like `source`.
bool ReadsOneWord(const Kernel& kernel, const Footprint& footprint, const Instruction& source,
                  const SharedLoads& shared) {
  return std::ranges::all_of(footprint.folds, [&](const Footprint::Fold& fold) {
    const int64_t count = Product(FoldSizes(*fold.inst));
    if (count % (shared.strands * shared.spacing) != 0) return false;
    IndexContext context;
    const Dims sizes = {count / shared.strands / shared.spacing, shared.spacing};
    const IndexExpr word = Linearize(context.Variables(sizes), sizes);
    Index steps;
    for (int64_t i = 0; i < shared.strands; ++i) steps.push_back(shared.Step(context, word, i));
    auto is_word = [&](const Footprint::Load& load) {
      return !load.is_count && load.source->shape() == source.shape();
    };
    const std::vector<Element> inputs = InputsOfSteps(context, *fold.inst, steps);
    return std::ranges::count_if(Trace(context, kernel, inputs).loads, is_word) == 1;
  });
}

void FindStrands(const Kernel& kernel, const Footprint& footprint, int64_t rows,
                 SharedLoads& shared) {
  auto bytes = [](const auto& load) {
    return IsInFold(load) ? load.source->shape().byte_size() : 0;
  };
  if (std::ranges::none_of(footprint.loads, IsInFold)) return;
  const Footprint::Load& largest = *std::ranges::max_element(footprint.loads, {}, bytes);
  if (!IsInFold(largest)) return;
  const Instruction& fold = *footprint.folds[largest.fold].inst;
  const int64_t steps = Product(FoldSizes(fold));
  const int64_t strands =
      Product(ResultDims(fold)) / rows * steps / largest.source->shape().element_count();
  if (strands < 2 || strands > t::kMaxStrands) return;
  Dims spacings = {steps / strands};
  for (int64_t spacing = 1; spacing < steps / strands; spacing *= 2) spacings.push_back(spacing);
  for (int64_t spacing : spacings) {
    const SharedLoads candidate{shared.rows, strands, std::max<int64_t>(spacing, 1)};
    if (!ReadsOneWord(kernel, footprint, *largest.source, candidate)) continue;
    shared = candidate;
    return;
  }
}

}  // namespace

std::vector<Index> SharedLoads::InEachRow(const Index& point, const Dims& sizes) const {
  std::vector<Index> points = {point};
  for (int64_t dim : rows) {
    for (Index each : std::exchange(points, {})) {
      for (int64_t row = 0; row < sizes[dim]; ++row) {
        each[dim] = row;
        points.push_back(each);
      }
    }
  }
  return points;
}

IndexExpr SharedLoads::Step(IndexContext& context, const IndexExpr& word, int64_t strand) const {
  return word + (context.FloorDiv(word, spacing) * (strands - 1) + strand) * spacing;
}

SharedLoads FindSharedLoads(const Kernel& kernel) {
  if (PointsOf(kernel) < t::kMinStepsToShareLoads || OuterFolds(kernel).empty()) return {};
  IndexContext context;
  const Dims& sizes = ResultDims(kernel.root());
  const Index point = context.Variables(sizes);
  const Footprint footprint = Trace(context, kernel, kernel.OutputsAt(point));
  SharedLoads shared{FindRows(footprint, point, sizes)};
  FindStrands(kernel, footprint, Product(Pick(sizes, shared.rows)), shared);
  return shared;
}

std::vector<Element> InputsOfSteps(IndexContext& context, const Instruction& fold,
                                   std::span<const IndexExpr> steps) {
  std::vector<Element> inputs;
  const Index index = context.Variables(ResultDims(fold));
  for (const IndexExpr& step : steps) {
    for (const Read& read :
         FoldReadsOf(context, fold, index, context.Delinearize(step, FoldSizes(fold)))) {
      inputs.push_back({read.operand, read.index});
    }
  }
  return inputs;
}

}  // namespace hlocc
