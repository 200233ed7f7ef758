#include "targets/cpu/planning/addresses.h"

#include <algorithm>

#include "lib/analysis/interval.h"
#include "targets/cpu/planning/tuning.h"

namespace hlocc {

namespace t = cpu_tuning;

std::optional<int64_t> LinearCoefficient(const IndexExpr& e, const IndexExpr& variable) {
  const Atom* atom = variable.AsAtom();
  const int64_t coefficient = e.CoefficientOf(atom);
  const bool is_step = -kMaxShapeBytes <= coefficient && coefficient <= kMaxShapeBytes;
  if (!is_step || (e - variable * coefficient).DependsOn(atom)) return std::nullopt;
  return coefficient;
}

std::optional<int64_t> StrideOf(const IndexExpr& address, const IndexExpr& variable) {
  return LinearCoefficient(address.WithoutClamps(), variable);
}

bool ReadsMemory(const Computation& computation, const CpuFeatures& features) {
  int64_t room = t::kCachesToStream * features.l2_bytes;
  for (const Instruction* inst : computation.instructions()) {
    if (inst->Is(Opcode::kConstant) || inst->Is(Opcode::kParameter))
      room -= inst->shape().byte_size();
    if (room < 0) return true;
  }
  return false;
}

void AddStream(const CpuRequest& request, const Footprint::Load& load, Dims& streams) {
  const int64_t number = request.kernel.InputNumber(load.source);
  if (request.reads_memory && number >= 0 &&
      load.source->shape().byte_size() >= t::kMinPrefetchedBytes && !Contains(streams, number))
    streams.push_back(number);
}

bool PicksFields(const Footprint& footprint, const IndexExpr& variable) {
  auto counts = [&](const Footprint::Load& load) {
    return load.is_count && load.Address().DependsOn(variable.AsAtom());
  };
  auto guards = [&](const Footprint::Border& border) {
    return border.guard.expr.DependsOn(variable.AsAtom());
  };
  return std::ranges::any_of(footprint.loads, counts) ||
         std::ranges::any_of(footprint.borders, guards);
}

std::vector<Loop> MergeDimensions(const Dims& sizes, const Index& variables,
                                  std::span<const IndexExpr> addresses) {
  std::vector<Loop> loops;
  for (int64_t dim = 0; dim < std::ssize(sizes); ++dim) {
    if (sizes[dim] == 1) continue;
    auto continues = [&](const IndexExpr& address) {
      const auto outer = LinearCoefficient(address, variables[loops.back().dims.back()]);
      const auto inner = LinearCoefficient(address, variables[dim]);
      return outer && inner && *outer == WideInt{*inner} * sizes[dim];
    };
    if (loops.empty() || !std::ranges::all_of(addresses, continues)) loops.emplace_back();
    loops.back().dims.push_back(dim);
    loops.back().extent *= sizes[dim];
  }
  return loops;
}

}  // namespace hlocc
