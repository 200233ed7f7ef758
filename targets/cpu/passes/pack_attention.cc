// A product reads its right side in panels of a few columns, which in a row-major matrix are short
// pieces far apart. Each tile of attention's rows would pack the keys and values again, so they are
// laid out once:
//
//   dot(x, f32[K,N] w)  ->  reshape(dot(x, transpose(reshape(w, [K,N/P,P]), [N/P,K,P])))
//
// A barrier keeps the transpose out of the product, whose emitter sees from the strides that
// nothing is left to pack.

#include "lib/analysis/reducer.h"
#include "passes/common/parts.h"
#include "passes/planning/kernel_kind.h"
#include "passes/simplify/queries.h"
#include "targets/cpu/passes/cpu_passes.h"
#include "targets/cpu/passes/dot_operand.h"
#include "targets/cpu/planning/tuning.h"

namespace hlocc {
namespace {

namespace t = cpu_tuning;

// A dot whose right side has one dimension of columns, and one of depth.
struct Matrices {
  static std::optional<Matrices> Of(const Instruction& dot) {
    if (!dot.Is(Opcode::kDot) || dot.shape().element_count() == 0) return std::nullopt;
    const Dims& summed = dot.Get(attr::kRhsContractingDims);
    const Dims free = OtherDims(dot.operand(1)->rank(), summed, dot.Get(attr::kRhsBatchDims));
    if (summed.size() != 1 || free.size() != 1) return std::nullopt;
    return Matrices{summed[0], free[0], Product(Pick(dot.dims(), DimsOfProduct(dot).rows)),
                    dot.dims().back(), dot.operand(1)->dims()[summed[0]]};
  }

  int64_t depth_dim;
  int64_t column_dim;
  int64_t rows;
  int64_t columns;
  int64_t depth;
};

// A last panel that is padded is sliced off the result, so what follows cannot be its epilogue.
Instruction* Pack(Builder& b, const Instruction& dot, const Matrices& m,
                  const CpuFeatures& features) {
  // As wide as the register tile.
  const int64_t lanes = features.Lanes(ByteWidth(AccumulatorType(dot)));
  int64_t panel = lanes * (features.vector_registers / t::kRegistersForStripVector);
  auto suits = [&] {
    return RoundUp(m.columns, panel) - m.columns <= m.columns / t::kPaddedShareOfColumns;
  };
  while (panel > lanes && !suits()) panel /= 2;
  if (panel < 2 || !suits() || m.columns <= panel) return nullptr;

  const Parts panels{CeilDiv(m.columns, panel), panel};
  const Dims batch = AfterCut(dot.Get(attr::kRhsBatchDims), m.column_dim);
  Instruction* weights = dot.operand(1);
  weights = b.Transpose(
      panels.Cut(b, weights, m.column_dim, b.Constant(Literal(Shape(weights->type())))),
      Concat(batch, {m.column_dim, AfterCut({m.depth_dim}, m.column_dim)[0], m.column_dim + 1}));
  Instruction* product = b.Clone(dot, {dot.operand(0), b.Op(Opcode::kOptBarrier, {weights})});
  SetDims(product, attr::kRhsBatchDims, Iota(std::ssize(batch)));
  product->Set(attr::kRhsContractingDims({std::ssize(batch) + 1}));
  Dims sizes = dot.dims();
  sizes.back() = panels.count;
  product->set_shape(Shape(dot.type(), Concat(sizes, {panel})));
  sizes.back() = panels.end();
  return b.SliceInDim(b.Reshape(product, sizes), dot.rank() - 1, 0, m.columns);
}

// Makes each matrix of the values one run of memory, where the weights are computed a tile at a
// time.
Instruction* PackValues(Builder& b, Instruction* dot, const CpuFeatures& features) {
  if (!dot->Is(Opcode::kDot) || !IsMatrixProduct(*dot)) return nullptr;
  const int side =
      dot->operand(0)->shape().byte_size() < dot->operand(1)->shape().byte_size() ? 0 : 1;
  const Instruction& weights = *dot->operand(1 - side);
  const Instruction& values = *dot->operand(side);
  const Dims outer = Concat(dot->Get(kDotSides[side].batch), dot->Get(kDotSides[side].contracting));
  const Dims order = Concat(outer, OtherDims(values.rank(), outer));
  if (!weights.IsElementwise() ||
      weights.shape().byte_size() < t::kCachesToRepack * features.l2_bytes ||
      weights.shape().element_count() < t::kRowTilesToPackAhead * values.shape().element_count() ||
      std::ranges::is_sorted(order)) {
    return nullptr;
  }
  // Those of a quantized layer are no tiles.
  DotOperand large(*dot, 1 - side);
  if (large.Expands(large.Follow(weights, large.index()))) return nullptr;
  TransposeDotOperand(b, dot, side, order);
  dot->mutable_operands()[side] = b.Op(Opcode::kOptBarrier, {dot->operand(side)});
  return dot;
}

// The dots whose rows are reduced, at once or after elementwise work.
absl::flat_hash_set<const Instruction*> FindScores(const Computation& computation) {
  absl::flat_hash_set<const Instruction*> found;
  const std::vector<Instruction*>& all = computation.instructions();
  for (auto inst = all.rbegin(); inst != all.rend(); ++inst) {
    if ((*inst)->Is(Opcode::kReduce) &&
        (*inst)->Get(attr::kDimensions) == Dims{(*inst)->operand(0)->rank() - 1}) {
      found.insert((*inst)->operand(0));
    } else if (found.contains(*inst) && ((*inst)->IsElementwise() || IsUnitReshape(*inst))) {
      found.insert((*inst)->operands().begin(), (*inst)->operands().end());
    }
  }
  return found;
}

}  // namespace

absl::StatusOr<bool> PackAttention(Module& module, const CpuFeatures& features) {
  bool changed = false;
  for (Computation* computation : SequentialComputations(module)) {
    const absl::flat_hash_set<const Instruction*> scores = FindScores(*computation);
    auto pack = [&](Builder& b, Instruction* inst) -> Instruction* {
      const std::optional<Matrices> m = scores.contains(inst) ? Matrices::Of(*inst) : std::nullopt;
      const bool is_tiled = m && IsMatrixProduct(*inst) &&
                            m->rows >= t::kRowTilesToPackAhead * t::kMinTileProductRows &&
                            m->columns >= t::kRowTilesToPackAhead * m->depth &&
                            inst->shape().byte_size() >= t::kCachesToRepack * features.l2_bytes;
      return is_tiled ? Pack(b, *inst, *m, features) : PackValues(b, inst, features);
    };
    HLOCC_ASSIGN_OR_RETURN(const bool packed, Rewrite(*computation, pack));
    changed |= packed;
  }
  return changed;
}

}  // namespace hlocc
