#include "passes/planning/aligned_run.h"

#include <algorithm>

#include "lib/support/math.h"

namespace hlocc {
namespace {

constexpr int kMaxDivisions = 2;  // One inside another, in an offset that is worth looking at.

IndexExpr ClampWholeVector(IndexContext& context, const IndexExpr& e, IndexRange bounds) {
  const int lanes = e.lanes();
  const std::optional<StridedOffset> strided = AsStrided(e);
  const int64_t room = bounds.hi + 1 - bounds.lo;
  if (!strided || strided->stride != 1 || room % lanes != 0 ||
      KnownMultiple(strided->first - bounds.lo, lanes) % lanes != 0) {
    return context.Clamp(e, bounds);
  }
  const IndexExpr vector = context.FloorDiv(strided->first - bounds.lo, lanes);
  return context.Clamp(vector, {0, room / lanes - 1}) * lanes + bounds.lo + context.Lane(lanes);
}

IndexExpr ClampWholeVectors(IndexContext& context, const IndexExpr& e) {
  IndexExpr result = e;
  for (auto [atom, coefficient] : e.terms()) {
    if (atom->lanes == 1 || atom->kind == Atom::kLane || atom->kind == Atom::kVariable) continue;
    const IndexExpr operand = ClampWholeVectors(context, atom->operand);
    const IndexExpr value = atom->kind == Atom::kClamp
                                ? ClampWholeVector(context, operand, atom->range)
                                : context.FloorDiv(operand, atom->divisor);
    result = result + (value - IndexExpr(atom)) * coefficient;
  }
  return result;
}

}  // namespace

std::optional<AlignedRun> FindAlignedRun(IndexContext& context, const IndexExpr& offset,
                                         int64_t size, int64_t max_spread) {
  const int lanes = offset.lanes();
  auto is_deep = [](const Atom& atom) { return atom.lanes > 1 && atom.divisions > kMaxDivisions; };
  if (lanes != PowerOfTwoAbove(lanes) || offset.MayWrap() || offset.FindAtom(is_deep) != nullptr)
    return std::nullopt;
  const IndexExpr whole = ClampWholeVectors(context, offset);
  const std::optional<IndexExpr> first = context.AtLane(whole, 0);
  if (!first) return std::nullopt;
  Dims places;
  for (int i = 0; i < lanes; ++i) {
    const IndexExpr distance = *context.AtLane(whole, i) - *first;
    if (!distance.is_constant()) return std::nullopt;
    places.push_back(distance.constant());
  }
  const auto [lowest, highest] = std::ranges::minmax(places);
  if (highest - lowest >= max_spread * lanes) return std::nullopt;
  const int64_t length = PowerOfTwoAbove(highest - lowest + 1);
  const int64_t shift = ((first->constant() + lowest) & (length - 1)) - lowest;
  const IndexExpr start = *first - shift;
  const bool is_inside = size % length == 0 || highest - lowest + 1 == length;
  if (highest + shift >= length || KnownMultiple(start, length) != length || !is_inside)
    return std::nullopt;
  for (int64_t& place : places) place += shift;
  return AlignedRun{start, static_cast<int>(length), std::move(places)};
}

}  // namespace hlocc
