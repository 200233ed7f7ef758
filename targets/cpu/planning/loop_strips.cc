// Loops for products with few rows, whose weights lie in strips of columns. A vector takes the
// width of a strip and goes down it, so the weights are read once and in order, and the rows share
// each vector that is unpacked.
#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "targets/cpu/planning/loop_draft.h"

namespace hlocc {
namespace {

namespace t = cpu_tuning;

// In strips of P columns, column n at step k of a fold lies at n + P * k + c * (n floordiv P).
const Atom* FindStrip(const IndexExpr& address) {
  for (auto [atom, coefficient] : address.terms()) {
    if (atom->kind != Atom::kFloorDiv || atom->level > 0 || atom->divisor > kMaxLanes ||
        PowerOfTwoAbove(atom->divisor) != atom->divisor)
      continue;
    const IndexExpr inside = address - atom->operand - IndexExpr(atom) * coefficient;
    if (std::ranges::all_of(inside.terms(),
                            [&](auto& term) { return term.coefficient % atom->divisor == 0; }) &&
        std::ranges::any_of(inside.terms(), [&](auto& term) {
          return term.atom->level > 0 && term.coefficient == atom->divisor;
        }))
      return atom;
  }
  return nullptr;
}

// No vector may straddle two strips.
void ChooseStripLanes(LoopDraft& draft, const Atom& strip) {
  for (Loop& loop : draft.loops) {
    if (LinearCoefficient(strip.operand, draft.VariableOf(loop)) != 1) continue;
    IndexExpr start = strip.operand;
    for (int64_t dim : loop.dims)
      start = start - draft.point[dim] * start.CoefficientOf(draft.point[dim].AsAtom());
    const int64_t lanes = KnownMultiple(start, strip.divisor);
    if (lanes < std::min(draft.native, strip.divisor)) return;
    draft.vector = &loop;
    loop.vector = true;
    loop.step = std::min(lanes, PowerOfTwoAbove(loop.extent));
    return;
  }
}

bool HasInnerFold(const LoopDraft& draft, const Footprint::Fold& fold) {
  return std::ranges::any_of(draft.accesses, [&](const PointAccess& access) {
    return access.fold == &fold - draft.footprint.folds.data() &&
           access.trips > static_cast<double>(Product(FoldSizes(*fold.inst)));
  });
}

}  // namespace

bool StreamStrips(LoopDraft& draft) {
  if (draft.footprint.folds.empty() || !draft.problem.scalar_dims.empty()) return false;
  const std::vector<PointAccess> whole = draft.accesses;
  const Atom* strip = nullptr;
  absl::flat_hash_set<int> streaming;
  for (PointAccess& access : draft.accesses) {
    if (access.fold < 0 || access.is_iota) continue;
    access.strip = FindStrip(access.address);
    if (access.strip == nullptr || (strip != nullptr && access.strip != strip)) continue;
    strip = access.strip;
    access.address = access.address - IndexExpr(strip) * access.address.CoefficientOf(strip);
    streaming.insert(access.fold);
  }
  if (streaming.size() == draft.footprint.folds.size()) {
    MergeLoops(draft);
    ChooseStripLanes(draft, *strip);
  }
  if (draft.vector == nullptr) return draft.accesses = whole, false;
  if (draft.features.wants_small_code) return true;

  int64_t totals = std::ssize(draft.footprint.folds);
  int64_t rows = 1;
  for (Loop& loop : draft.loops) {
    auto moves = [&](const PointAccess& access) {
      return access.strip != nullptr && access.address.DependsOn(draft.VariableOf(loop).AsAtom());
    };
    if (rows * loop.extent <= kMaxJammedDimension && std::ranges::none_of(draft.accesses, moves))
      rows *= loop.step = loop.extent;
  }
  totals *= rows;
  const auto registers = draft.RegistersForTotals();
  draft.vector->step =
      std::min(draft.vector->step, draft.native * PowerOfTwoBelow(registers / totals));
  totals *= CeilDiv(draft.vector->step, draft.native);
  for (const Footprint::Fold& fold : draft.footprint.folds) {
    Loop& last = draft.folds[fold.inst].loops.back();
    // A step that is a short sum of its own waits for no other.
    if (fold.inst->Is(Opcode::kDot) && !HasInnerFold(draft, fold)) {
      last.step = std::min(PowerOfTwoBelow(t::kTotalsUnderWay / totals), last.extent);
    }
    UnrollFields(draft, fold);
  }
  for (size_t i = 0; i < draft.footprint.loads.size(); ++i) {
    if (draft.accesses[i].strip != nullptr)
      AddStream(draft.request, draft.footprint.loads[i], draft.prefetch);
  }
  return true;
}

// A short loop that picks the fields of a word has constant shifts once it is unrolled.
void UnrollFields(LoopDraft& draft, const Footprint::Fold& fold) {
  std::vector<Loop>& fold_loops = draft.folds[fold.inst].loops;
  if (fold_loops.size() < 2 || !fold.inst->Is(Opcode::kDot)) return;
  for (Loop& loop : std::span(fold_loops).subspan(1)) {
    if (!loop.vector && loop.extent <= kMaxUnrolledFold &&
        PicksFields(draft.footprint, fold.step[loop.dims.back()])) {
      loop.unrolled = true;
      return;
    }
  }
}

}  // namespace hlocc
