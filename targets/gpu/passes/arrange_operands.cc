// Tensor cores are fed at their full rate only by operands that are in memory in their own type, in
// aligned runs of 16 bytes, and, unless an element has 16 bits, contiguous along the depth. An
// operand that is not, and whose elements are each used many times, is worth copying first:
//
//   dot(x, bf16[768,50257] w)  ->  dot(x, slice(opt-barrier(pad(w) to [768,50304])))
//
// The product stays as it is, and reads the copy through views. The barrier keeps the copy out of
// it, so that becomes the end of the kernel that makes the operand, or is folded or hoisted.

#include <algorithm>

#include "lib/ir/product_precision.h"
#include "lib/ir/rewrite.h"
#include "passes/planning/sequential.h"
#include "passes/simplify/queries.h"
#include "targets/gpu/passes/gpu_passes.h"
#include "targets/gpu/planning/product_tiles.h"

namespace hlocc {
namespace {

// Zeros for channels are work too, and a product that is fed badly takes about this much longer.
constexpr int64_t kMaxGrowth = 3;

// The copies so far, which several products may share.
using Copies = absl::flat_hash_map<std::tuple<Instruction*, ElementType, Dims, Dims>, Instruction*>;

Instruction* PadLast(Builder& b, Instruction* x, int64_t size) {
  if (x->dims().back() == size) return x;
  std::vector<PadDim> padding(x->rank());
  padding.back().high = size - x->dims().back();
  return b.Op(Opcode::kPad, {x, b.Constant(Literal(Shape(x->type())))}, {attr::kPadding(padding)});
}

class Arranger {
 public:
  Arranger(Builder& b, const Instruction& product, Sides<ElementType> types, Copies& copies)
      : b_(b), product_(product), types_(types), copies_(copies) {}

  // The product with the fewest copies that feed the most sides well, or null for none.
  Instruction* Choose(int64_t min_reuse) {
    const ProductMatrices matrices(product_);
    auto is_reused = [&](int side) {
      return Work(matrices) /
                 static_cast<double>(product_.operand(side)->shape().element_count()) >=
             static_cast<double>(min_reuse);
    };
    int most = SidesFedWell(matrices);
    Instruction* best = nullptr;
    for (const Sides<bool> copied : {Sides<bool>{false, true}, {true, false}, {true, true}}) {
      if (most == 2 || (copied[0] && !is_reused(0)) || (copied[1] && !is_reused(1))) continue;
      Instruction* arranged = WithCopies(matrices, copied);
      if (const int sides = SidesFedWell(ProductMatrices(*arranged)); sides > most) {
        most = sides;
        best = arranged;
      }
    }
    return best;
  }

  // In multiply-adds.
  static double Work(const ProductMatrices& matrices) {
    return static_cast<double>(matrices.product().shape().element_count()) *
           static_cast<double>(matrices.depth());
  }

 private:
  int64_t lanes() const { return kGpuVectorBytes / ByteWidth(types_[0]); }
  bool MayLieAcross() const { return ByteWidth(types_[0]) == 2; }

  int SidesFedWell(const ProductMatrices& matrices) const {
    return static_cast<int>(std::ranges::count_if(Sides<int>{0, 1}, [&](int side) {
      const ProductMatrices::Runs runs = matrices.RunsOf(side);
      return matrices.Source(side).type() == types_[side] && (runs.along_depth || MayLieAcross()) &&
             (runs.lanes >= lanes() || matrices.PitchOf(side));
    }));
  }

  Instruction* WithCopies(const ProductMatrices& matrices, Sides<bool> copied) {
    Operands operands = product_.operands();
    for (int side : {0, 1}) {
      if (!copied[side]) continue;
      const bool across = MayLieAcross() && !matrices.RunsOf(side).along_depth;
      operands[side] = product_.Is(Opcode::kDot)
                           ? CopyMatrices(side, across)
                           : CopyImages(side, across, /*may_pad=*/copied[1 - side]);
    }
    Instruction* product = b_.Clone(product_, operands);
    const DotAlgorithmInfo* algorithm = AlgorithmOf(product_);
    if (algorithm != nullptr && algorithm->takes_only_f8 && ByteWidth(types_[0]) > 1)
      product->Set(attr::kDotAlgorithm(algorithm->name_for_parts));
    return product;
  }

  // Lines may have any length, so only the space between them is padded.
  Instruction* CopyMatrices(int side, bool across) {
    const Instruction& operand = *product_.operand(side);
    const Dims& batch = product_.Get(kDotSides[side].batch);
    Dims outer = OtherDims(operand.rank(), batch, product_.Get(kDotSides[side].contracting));
    Dims inner = product_.Get(kDotSides[side].contracting);
    if (across) std::swap(outer, inner);
    const Dims order = Concat(Concat(batch, outer), inner);
    const int64_t line = Product(Pick(operand.dims(), inner));
    const int64_t cache_line = kCacheLineBytes / ByteWidth(types_[side]);
    const int64_t pitch = RoundUp(line, line > lanes() * cache_line ? cache_line : lanes());
    Instruction* copy = Copy(side, order, line, pitch);
    return View(side, b_.SliceInDim(copy, 1, 0, line), order, Pick(operand.dims(), order));
  }

  // The channels go last. If they are the summed ones, both operands may get some more of zeros.
  Instruction* CopyImages(int side, bool across, bool may_pad) {
    const Instruction& operand = *product_.operand(side);
    const ConvLabels& labels = product_.Get(attr::kDimLabels);
    const int64_t summed = side == 0 ? labels.input_feature : labels.kernel_input_feature;
    const int64_t other = side == 0 ? labels.input_batch : labels.kernel_output_feature;
    const bool pads = may_pad && product_.Get(attr::kFeatureGroupCount) == 1 &&
                      operand.dims()[summed] % lanes() != 0 &&
                      operand.dims()[summed] * kMaxGrowth >= lanes();
    Dims order = side == 0 ? labels.input_spatial : labels.kernel_spatial;
    order = across && !pads && operand.dims()[other] % lanes() == 0
                ? Concat(order, {summed, other})
                : Concat(Concat({other}, order), {summed});
    Dims sizes = Pick(operand.dims(), order);
    const int64_t line = sizes.back();
    if (pads) sizes.back() = RoundUp(line, lanes());
    return View(side, Copy(side, order, line, sizes.back()), order, sizes);
  }

  // The operand as lines of `pitch` elements in memory.
  Instruction* Copy(int side, const Dims& order, int64_t line, int64_t pitch) {
    Instruction* operand = product_.operand(side);
    Instruction*& copy = copies_[{operand, types_[side], order, {line, pitch}}];
    if (copy != nullptr) return copy;
    Instruction* lines = b_.Reshape(b_.Transpose(b_.Convert(operand, types_[side]), order),
                                    {operand->shape().element_count() / line, line});
    return copy = b_.Op(Opcode::kOptBarrier, {PadLast(b_, lines, pitch)});
  }

  Instruction* View(int side, Instruction* lines, const Dims& order, const Dims& sizes) {
    Instruction* view = b_.Transpose(b_.Reshape(lines, sizes), InversePermutation(order));
    const ElementType type = product_.operand(side)->type();
    return HoldsEveryValue(type, view->type()) ? b_.Convert(view, type) : view;
  }

  Builder& b_;
  const Instruction& product_;
  const Sides<ElementType> types_;
  Copies& copies_;
};

}  // namespace

absl::StatusOr<bool> ArrangeOperands(Module& module, const GpuDevice& device, FpMode fp,
                                     int64_t min_reuse, int64_t min_work) {
  bool changed = false;
  for (Computation* computation : SequentialComputations(module)) {
    Copies copies;
    auto arrange = [&](Builder& b, Instruction* inst) -> Instruction* {
      if (!IsMatrixProduct(*inst)) return nullptr;
      const ProductMatrices matrices(*inst);
      if (Arranger::Work(matrices) < static_cast<double>(min_work)) return nullptr;
      std::optional<Sides<ElementType>> types = GroupTypes(matrices, device, fp);
      if (!types) types = MmaTypes(matrices, device, fp);
      if (!types || (*types)[0] == ElementType::kF64) return nullptr;
      return Arranger(b, *inst, *types, copies).Choose(min_reuse);
    };
    HLOCC_ASSIGN_OR_RETURN(const bool arranged, Rewrite(*computation, arrange));
    changed |= arranged || !copies.empty();
  }
  if (changed) RemoveDeadCode(module);
  return changed;
}

}  // namespace hlocc
