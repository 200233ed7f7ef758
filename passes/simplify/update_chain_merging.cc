// An array that a program fills piece by piece, `m = m.at[i, j].set(v)` a hundred times, reaches
// the compiler as a chain of updates at constant places. Each would be a kernel of its own. A chain
// that leaves nothing worth keeping in place becomes one concatenate, and a long chain of single
// elements one scatter.

#include <map>

#include "lib/ir/rewrite.h"
#include "passes/simplify/optimization.h"
#include "passes/simplify/queries.h"

namespace hlocc {
namespace {

constexpr int64_t kSmallArray = 64;
constexpr int64_t kMinScattered = 16;
constexpr int64_t kFlat = -1;

struct Chain {
  Instruction* base = nullptr;
  int64_t dim = kFlat;  // The one dimension in which the pieces are not whole, or kFlat.
  std::map<int64_t, Instruction*> pieces;  // By their offsets along it. They do not overlap.
  int64_t covered = 0;

  int64_t Extent(const Instruction* x) const {
    return dim == kFlat ? x->shape().element_count() : x->dims()[dim];
  }
};

// A value for Chain::dim: kFlat for a single element, and nothing if several dimensions are cut.
std::optional<int64_t> CutDimension(const Instruction* update) {
  const Instruction* piece = update->operand(1);
  if (piece->shape().element_count() == 1 && update->rank() != 1) return kFlat;
  Dims cut;
  for (int64_t d = 0; d < update->rank(); ++d) {
    if (piece->dims()[d] != update->dims()[d]) cut.push_back(d);
  }
  return cut.size() == 1 ? std::optional(cut[0]) : std::nullopt;
}

// Takes the update at the chain's base into the chain, if it is of the chain's kind.
bool Extend(Chain& chain) {
  const Instruction* update = chain.base;
  if (!update->Is(Opcode::kDynamicUpdateSlice)) return false;
  const std::optional<Dims> starts = ConstantStarts(update);
  const std::optional<int64_t> dim = CutDimension(update);
  if (!starts || !dim || (!chain.pieces.empty() && *dim != chain.dim)) return false;
  chain.dim = *dim;
  int64_t offset = 0;
  for (int64_t d = 0; d < update->rank(); ++d) {
    if (*dim == kFlat || *dim == d) offset = offset * update->dims()[d] + (*starts)[d];
  }
  const int64_t extent = chain.Extent(update->operand(1));
  const auto after = chain.pieces.lower_bound(offset + extent);
  if (after != chain.pieces.begin()) {
    const auto [start, piece] = *std::prev(after);
    const int64_t end = start + chain.Extent(piece);
    if (start <= offset && offset + extent <= end) {  // Overwritten later.
      chain.base = update->operand(0);
      return true;
    }
    if (end > offset) return false;
  }
  if (extent == 0) return false;
  chain.pieces[offset] = update->operand(1);
  chain.covered += extent;
  chain.base = update->operand(0);
  return true;
}

Instruction* AsConcatenate(Builder& b, const Chain& chain) {
  const auto view = [&](Instruction* x) {
    return chain.dim == kFlat ? b.Reshape(x, {chain.Extent(x)}) : x;
  };
  const int64_t dim = std::max<int64_t>(chain.dim, 0);
  Instruction* base = view(chain.base);
  Operands parts;
  int64_t end = 0;
  for (const auto& [offset, piece] : chain.pieces) {
    if (end < offset) parts.push_back(b.SliceInDim(base, dim, end, offset));
    parts.push_back(view(piece));
    end = offset + chain.Extent(piece);
  }
  if (end < base->dims()[dim]) parts.push_back(b.SliceInDim(base, dim, end, base->dims()[dim]));
  return b.Reshape(b.Concatenate(std::move(parts), dim), chain.base->dims());
}

Instruction* AsScatter(Builder& b, const Chain& chain) {
  Instruction* base = chain.base;
  const Dims strides = RowMajorStrides(base->dims());
  const bool fits = base->shape().element_count() <= std::numeric_limits<int32_t>::max();
  Literal indices(Shape(IntegerType(fits ? 32 : 64, true), {chain.covered, base->rank()}));
  Operands values;
  for (const auto& [offset, piece] : chain.pieces) {
    for (int64_t d = 0; d < base->rank(); ++d) {
      indices.SetInt(std::ssize(values) * base->rank() + d, offset / strides[d] % base->dims()[d]);
    }
    values.push_back(b.Reshape(piece, {1}));
  }
  Builder overwrite(b.module()->AddComputation("overwrite"), b.origin());
  overwrite.Parameter(0, Shape(base->type()));
  overwrite.computation()->set_root(overwrite.Parameter(1, Shape(base->type())));
  return b.Op(Opcode::kScatter, {base, b.Constant(indices), b.Concatenate(values, 0)},
              {attr::kUpdateWindowDims({}), attr::kInsertedWindowDims(Iota(base->rank())),
               attr::kScatterDimsToOperandDims(Iota(base->rank())), attr::kIndexVectorDim(1),
               attr::kIndicesAreSorted(true), attr::kUniqueIndices(true),
               attr::kToApply(overwrite.computation())});
}

Instruction* Merge(Builder& b, const Chain& chain) {
  const int64_t count = std::ssize(chain.pieces);
  const bool complete = chain.covered == chain.Extent(chain.base);
  const bool single_elements = std::ranges::all_of(
      chain.pieces, [](const auto& piece) { return piece.second->shape().element_count() == 1; });
  if (!complete && single_elements && count >= kMinScattered) return AsScatter(b, chain);
  const bool cheap_base =
      chain.base->Is(Opcode::kBroadcast) || chain.base->shape().element_count() <= kSmallArray;
  return count >= 2 && (complete || cheap_base) ? AsConcatenate(b, chain) : nullptr;
}

// The updates whose only use is to be updated again at a constant place.
absl::flat_hash_set<const Instruction*> InnerLinks(const Computation& computation) {
  const std::vector<int32_t> uses = CountUses(computation);
  absl::flat_hash_set<const Instruction*> links;
  for (const Instruction* inst : computation.instructions()) {
    if (inst->Is(Opcode::kDynamicUpdateSlice) && uses[inst->operand(0)->position()] == 1 &&
        inst->operand(0)->Is(Opcode::kDynamicUpdateSlice) && ConstantStarts(inst)) {
      links.insert(inst->operand(0));
    }
  }
  return links;
}

}  // namespace

absl::StatusOr<bool> MergeUpdateChains(Module& module) {
  if (!CanOptimize(module)) return false;
  bool changed = false;
  for (Computation* computation : module.Computations()) {
    const absl::flat_hash_set<const Instruction*> links = InnerLinks(*computation);
    if (links.empty()) continue;
    const auto merge = [&](Builder& b, Instruction* inst) -> Instruction* {
      if (!inst->Is(Opcode::kDynamicUpdateSlice) || links.contains(inst)) return nullptr;
      Chain chain = {inst};
      while (Extend(chain) && links.contains(chain.base)) {
      }
      return chain.pieces.empty() ? nullptr : Merge(b, chain);
    };
    HLOCC_ASSIGN_OR_RETURN(const bool changed_one, Rewrite(*computation, merge));
    changed |= changed_one;
  }
  return changed;
}

}  // namespace hlocc
