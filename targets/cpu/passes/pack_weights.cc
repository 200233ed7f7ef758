// A product reads its weights a few columns at a time, which in a row-major matrix are short pieces
// far apart. An array that is a constant, or never changes in a loop, is worth laying out once, in
// strips that are each one run of memory. The program then reads it through a view:
//
//   f32[K,N] w  ->  reshape(transpose(f32[N/P,K,P] strips, [K,N/P,P]), [K,N])
//
// Fusion turns the view into addresses, from which the planners see that nothing is left to pack.
// Until then a barrier keeps other passes from undoing it.
//
// Quantized weights stay as they are: each array that they are made from, be it codes, scales or
// zero points, gets strips of its own. Constants of up to four bits also share words of 32, along
// the depth, so that one shift brings out a whole vector of them. In a product of integers, the
// steps that one instruction takes lie side by side. Each of those then has a shorter word, which
// it shares with the same step of the next groups.
//
// The layout depends only on the array and the target, and not on the rows that it multiplies. So a
// prefill and a decoding step hold the same bytes, which an object stores once.

#include <bit>
#include <climits>
#include <cstring>
#include <map>

#include "lib/analysis/reducer.h"
#include "passes/common/parts.h"
#include "passes/planning/kernel_kind.h"
#include "passes/simplify/control_flow.h"
#include "passes/simplify/queries.h"
#include "targets/cpu/passes/cpu_passes.h"
#include "targets/cpu/passes/dot_operand.h"
#include "targets/cpu/planning/tuning.h"

namespace hlocc {
namespace {

namespace t = cpu_tuning;

// Of a word that constants of a few bits share, if `steps` of those lie side by side.
int WordBits(int64_t steps) { return std::max(32 / static_cast<int>(steps), CHAR_BIT); }

// An array, seen as [matrices, before, columns, after], has a depth of before * after. It lies as
// [strip, depth / steps, column in the strip, steps].
struct Strips {
  int64_t matrices = 1;
  int64_t before = 1;
  int64_t columns = 1;
  int64_t after = 1;
  int64_t width = 1;
  int64_t steps = 1;

  auto operator<=>(const Strips&) const = default;

  int64_t across() const { return CeilDiv(columns, width); }
  int64_t count() const { return matrices * across(); }
  int64_t depth() const { return before * after; }
};

bool SharesWords(const Instruction& array) {
  return IsKnownConstant(&array) && array.type() != ElementType::kPred &&
         BitWidth(array.type()) <= 4;
}

bool HasWords(const Sources& sources) {
  return std::ranges::any_of(sources.loads, [](const Sources::Load& load) {
    return SharesWords(*load.array) &&
           load.array->shape().element_count() >= t::kMinElementsInWords;
  });
}

// Calls `place` with each element's strip, depth, column in the strip and position in the array.
void ForEachElement(const Strips& s, auto place) {
  for (int64_t strip = 0; strip < s.count(); ++strip) {
    const int64_t above = strip / s.across() * s.before;
    const int64_t first = strip % s.across() * s.width;
    const int64_t width = std::min(s.width, s.columns - first);
    for (int64_t i = 0; i < s.before; ++i) {
      for (int64_t j = 0; j < s.after; ++j) {
        const int64_t start = ((above + i) * s.columns + first) * s.after + j;
        for (int64_t k = 0; k < width; ++k) place(strip, i * s.after + j, k, start + k * s.after);
      }
    }
  }
}

template <size_t kBytes>
Literal CopyToStrips(const Literal& array, const Strips& s) {
  Literal packed(Shape(array.type(), {s.count(), s.depth() / s.steps, s.width, s.steps}));
  ForEachElement(s, [s, from = array.data(), to = packed.mutable_data()](
                        int64_t strip, int64_t step, int64_t column, int64_t position) {
    const int64_t within = step & (s.steps - 1);
    const int64_t place = (strip * s.depth() + step - within) * s.width + column * s.steps + within;
    std::memcpy(to + place * kBytes, from + position * kBytes, kBytes);
  });
  return packed;
}

Literal CopyToWords(const Literal& array, const Strips& s) {
  const int bits = BitWidth(array.type());
  const int word_bits = WordBits(s.steps);
  const int64_t words = CeilDiv(s.depth() / s.steps * bits, word_bits);
  Dims sizes = {s.count(), words, s.width};
  if (s.steps > 1) sizes.push_back(s.steps);
  Literal packed(Shape(IntegerType(word_bits, /*is_signed=*/true), sizes));
  ForEachElement(s, [=, from = array.data(), to = packed.mutable_data(),
                     step_shift = std::countr_zero<uint64_t>(s.steps),
                     word_shift = std::countr_zero<unsigned>(word_bits)](
                        int64_t strip, int64_t step, int64_t column, int64_t position) {
    const int64_t down = (step >> step_shift) * bits;
    const int64_t word = ((strip * words + (down >> word_shift)) * s.width + column) * s.steps +
                         (step & (s.steps - 1));
    const auto bit = static_cast<uint64_t>(word * word_bits + (down & (word_bits - 1)));
    to[bit / CHAR_BIT] |= (from[position] & static_cast<std::byte>((1 << bits) - 1))
                          << bit % CHAR_BIT;
  });
  return packed;
}

Literal PackConstant(const Instruction& array, const Strips& s) {
  constexpr std::array kCopies = {CopyToStrips<1>, CopyToStrips<2>, CopyToStrips<4>,
                                  CopyToStrips<8>, CopyToStrips<16>};
  if (SharesWords(array)) return CopyToWords(array.literal(), s);
  return kCopies[std::countr_zero<unsigned>(ByteWidth(array.type()))](array.literal(), s);
}

// The same by instructions, which loop-invariant code motion then takes out of the loop.
Instruction* PackInvariant(Builder& b, Instruction* array, const Strips& s) {
  return b.Transpose(b.Reshape(array, {s.matrices, s.before, s.across(), s.width, s.after}),
                     {0, 2, 1, 4, 3});
}

// A convert to a narrower integer keeps only the low bits, so a field needs no mask.
Instruction* FieldsOf(Builder& b, Instruction* words, ElementType type) {
  const int bits = BitWidth(type);
  Dims sizes = words->dims();
  const int64_t count = BitWidth(words->type()) / bits;
  sizes.insert(sizes.begin() + 2, count);
  const Shape shape(words->type(), sizes);
  Instruction* copies = b.Broadcast(words, sizes, OtherDims(shape.rank(), {2}));
  Instruction* shifts = b.Op(Opcode::kMultiply, {b.Iota(shape, 2), b.SplatInt(shape, bits)});
  Instruction* fields = b.Convert(b.Op(Opcode::kShiftRightArithmetic, {copies, shifts}),
                                  IntegerType(bits, IsSigned(type)));
  if (IsFloat(type)) fields = b.Op(Opcode::kBitcastConvert, Shape(type, shape.dims()), {fields});
  sizes = words->dims();
  sizes[1] *= count;
  return b.Reshape(fields, sizes);
}

struct Packed {
  Instruction* strips;
  Strips layout;
  Shape shape;  // Of the array.

  Instruction* View(Builder& b) const {
    const Strips& s = layout;
    Instruction* x = strips;
    if (x->type() != shape.type())
      x = b.SliceInDim(FieldsOf(b, x, shape.type()), 1, 0, s.depth() / s.steps);
    if (s.steps > 1) x = b.Transpose(x, {0, 1, 3, 2});
    if (s.columns > 1) {
      x = b.Transpose(b.Reshape(x, {s.matrices, s.across(), s.before, s.after, s.width}),
                      {0, 2, 1, 4, 3});
      x = b.SliceInDim(b.Reshape(x, {s.matrices * s.before, s.across() * s.width, s.after}), 1, 0,
                       s.columns);
    }
    return b.Reshape(x, shape.dims());
  }
};

class WeightPacker {
 public:
  WeightPacker(Module& module, const CpuFeatures& features)
      : module_(module), features_(features) {}

  absl::StatusOr<bool> Run() {
    const std::vector<Computation*> computations = SequentialComputations(module_);
    for (const Computation* computation : computations) FindInvariants(*computation);
    for (const Computation* computation : computations) {
      for (const Instruction* inst : computation->instructions()) {
        if (inst->Is(Opcode::kDot) && !Choose(*inst, 1)) Choose(*inst, 0);
      }
    }
    bool changed = false;
    for (Computation* computation : computations) {
      packed_.clear();
      originals_.clear();
      HLOCC_ASSIGN_OR_RETURN(
          const bool changed_one, Rewrite(*computation, [&](Builder& b, Instruction* inst) {
            return inst->Is(Opcode::kDot) ? ReplaceWeights(b, inst) : ReplaceConstant(b, inst);
          }));
      changed |= changed_one;
    }
    if (changed) RemoveDeadCode(module_);
    return changed;
  }

 private:
  // Constants in different computations, or of different shapes, may have the same bytes.
  using ArrayId = std::tuple<const void*, ElementType, int64_t>;

  struct Weights {
    int side = 0;
    absl::flat_hash_set<const Instruction*> members;
    absl::flat_hash_map<ArrayId, Strips> layouts;
  };

  const Instruction* Original(const Instruction* array) const {
    const auto view = originals_.find(array);
    return view != originals_.end() ? view->second : array;
  }

  ArrayId IdOf(const Instruction* array) const {
    array = Original(array);
    const void* place = array;
    if (IsKnownConstant(array)) place = array->literal().data();
    return {place, array->type(), array->shape().element_count()};
  }

  void FindInvariants(const Computation& computation) {
    for (Instruction* inst : computation.instructions()) {
      const std::optional<FlatLoop> loop =
          inst->Is(Opcode::kWhile) ? FlatLoop::Of(inst) : std::nullopt;
      if (!loop) continue;
      for (const Instruction* state : loop->body().instructions()) {
        const int64_t element = ParameterElement(state);
        if (element >= 0 && loop->IsInvariant(element)) invariants_.insert(state);
      }
    }
  }

  // The widest that needs little padding, or else 0 or, for words, all the columns.
  int64_t StripWidth(const Instruction& dot, const DotOperand& operand,
                     const Sources& sources) const {
    const ElementType sums = AccumulatorType(dot);
    const int64_t lanes = features_.Lanes(ByteWidth(sums));
    const bool unpacks =
        IsFloat(sums) && (IsNarrowFloat(operand.value().type()) || operand.Expands(sources));
    const int64_t vectors =
        unpacks ? t::kNarrowStripVectors : features_.vector_registers / t::kRegistersForStripVector;
    const int64_t columns = operand.columns();
    auto is_constant = [](const Sources::Load& load) { return IsKnownConstant(load.array); };
    const bool may_pad = std::ranges::all_of(sources.loads, is_constant);
    for (int64_t width = lanes * vectors; width >= lanes && lanes > 1; width /= 2) {
      const int64_t share = width > lanes ? t::kPaddedShareOfWideStrips : t::kPaddedShareOfColumns;
      if (RoundUp(columns, width) - columns <= (may_pad ? columns / share : 0)) return width;
    }
    return HasWords(sources) ? columns : 0;
  }

  // Those that one instruction takes, if they follow each other in the depth of the array.
  int64_t StepsOf(const Instruction& dot, const DotOperand& operand, const Sources::Load& load,
                  const Strips& s) const {
    const int64_t steps = InterleavedSteps(dot, features_);
    if (steps == 1 || s.depth() % steps != 0) return 1;
    if (SharesWords(*load.array)) {
      const int64_t run = steps * WordBits(steps) / BitWidth(load.array->type());
      const int64_t lanes = features_.Lanes(ByteWidth(AccumulatorType(dot)));
      if (s.depth() % run != 0 || FoldSizes(dot).back() % run != 0 || s.width % lanes != 0)
        return 1;
    }
    const Atom* step = operand.index()[operand.summed_dims().back()].AsAtom();
    return load.address.CoefficientOf(step) == (s.after > 1 ? 1 : s.columns) ? steps : 1;
  }

  // Nothing unless some neighbouring dimensions of the array are the operand's columns.
  static std::optional<Strips> FindColumns(const DotOperand& operand, const Sources::Load& load,
                                           int64_t width) {
    const Atom* column = operand.column().AsAtom();
    const int64_t after = load.address.CoefficientOf(column);
    const int64_t count = load.array->shape().element_count();
    if (after <= 0 || after > count / operand.columns() || count % (after * operand.columns()) != 0)
      return std::nullopt;
    IndexExpr rest = load.address - operand.column() * after;
    if (rest.DependsOn(column)) return std::nullopt;
    // What steps over whole matrices aside, the rest must stay within one column.
    const int64_t matrix = after * operand.columns();
    IndexExpr down;  // The part of that which the depth takes.
    for (auto [atom, coefficient] : load.address.terms()) {
      if (coefficient % matrix != 0) continue;
      rest = rest - IndexExpr(atom) * coefficient;
      if (std::ranges::any_of(operand.summed_dims(), [&](int64_t dim) {
            return IndexExpr(atom).DependsOn(operand.index()[dim].AsAtom());
          }))
        down = down + IndexExpr(atom) * (coefficient / matrix);
    }
    rest = rest - FloorDiv(rest.constant(), matrix) * matrix;
    if (!IndexRange{0, after - 1}.Contains(rest.Range())) return std::nullopt;
    int64_t before = down.Range().hi - down.Range().lo + 1;
    if (count / matrix % before != 0) before = count / matrix;
    return Strips{count / matrix / before, before, operand.columns(), after, width};
  }

  bool Choose(const Instruction& dot, int side) {
    const ElementType sums = AccumulatorType(dot);
    if (dot.operand(side)->shape().element_count() < t::kMinElementsInWords ||
        dot.shape().element_count() == 0 || !(IsFloat(sums) || IsInteger(sums)))
      return false;
    DotOperand operand(dot, side);
    Sources sources = operand.Follow(operand.value(), operand.index());
    if (operand.value().shape().byte_size() <= features_.l1_bytes && !HasWords(sources))
      return false;
    // A matrix product reads plain rows where they lie, as fast as it would strips.
    if (!operand.Expands(sources) && !(side == 1 && sources.is_whole && sources.only_moves))
      return false;
    bool has_invariants = false;
    for (const Sources::Load& load : sources.loads) {
      if (IsKnownConstant(load.array)) continue;
      // Each part of a stack of layers is read only once.
      if (!invariants_.contains(load.array) ||
          load.array->shape().element_count() > operand.value().shape().element_count())
        return false;
      has_invariants = true;
    }
    const int64_t width = sources.loads.empty() ? 0 : StripWidth(dot, operand, sources);
    if (width == 0) return false;

    Weights weights{side, std::move(sources.members)};
    for (const Sources::Load& load : sources.loads) {
      const bool is_table = load.array->shape().element_count() < operand.columns();
      if (is_table || !load.address.DependsOn(operand.column().AsAtom())) continue;
      std::optional<Strips> layout = FindColumns(operand, load, width);
      if (!layout) return false;
      // A copy at run time is not worth having of rows that stream as they are.
      if (has_invariants && sources.only_moves && layout->after > 1 && !IsMatrixProduct(dot))
        return false;
      if (layout->depth() == 1) continue;
      if (side == 1) layout->steps = StepsOf(dot, operand, load, *layout);
      const bool is_one_strip =
          layout->columns == width && layout->after == 1 && layout->steps == 1;
      if (is_one_strip && !SharesWords(*load.array)) continue;
      if (weights.layouts.try_emplace(IdOf(load.array), *layout).first->second != *layout)
        return false;
    }
    if (weights.layouts.empty()) return false;
    first_layouts_.insert(weights.layouts.begin(), weights.layouts.end());
    chosen_[&dot] = std::move(weights);
    return true;
  }

  const Packed& Pack(Builder& b, Instruction* array, const Strips& layout) {
    const ArrayId id = IdOf(array);
    const auto [found, is_new] = packed_.try_emplace({id, layout});
    found->second.shape = array->shape();
    if (!is_new) return found->second;
    const Instruction& original = *Original(array);
    Instruction* strips = nullptr;
    if (IsKnownConstant(&original)) {
      const auto [literal, is_first] = literals_.try_emplace({id, layout});
      if (is_first) literal->second = PackConstant(original, layout);
      strips = b.Constant(literal->second);
    } else {
      strips = PackInvariant(b, array, layout);
    }
    return found->second = {b.Op(Opcode::kOptBarrier, {strips}), layout, array->shape()};
  }

  // Whatever else reads the constant, such as the gather of a tied embedding, reads its strips too.
  Instruction* ReplaceConstant(Builder& b, Instruction* inst) {
    if (!IsKnownConstant(inst)) return nullptr;
    Strips layout{.after = inst->shape().element_count()};
    if (const auto found = first_layouts_.find(IdOf(inst)); found != first_layouts_.end()) {
      layout = found->second;
    } else if (!SharesWords(*inst) || layout.after < t::kMinElementsInWords) {
      return nullptr;
    }
    Instruction* view = Pack(b, inst, layout).View(b);
    originals_[view] = inst;
    return view;
  }

  // Each dot gets its own copy of the expression, which fusion can give it whatever others need.
  Instruction* Copy(Builder& b, const Weights& weights, Instruction* inst,
                    absl::flat_hash_map<const Instruction*, Instruction*>& copies) {
    if (const auto found = copies.find(inst); found != copies.end()) return found->second;
    Instruction* copy = inst;
    if (const auto layout = weights.layouts.find(IdOf(inst)); layout != weights.layouts.end()) {
      copy = Pack(b, inst, layout->second).View(b);
    } else if (weights.members.contains(inst)) {
      Operands operands = inst->operands();
      for (Instruction*& operand : operands) operand = Copy(b, weights, operand, copies);
      copy = b.Clone(*inst, std::move(operands));
    }
    return copies[inst] = copy;
  }

  Instruction* ReplaceWeights(Builder& b, Instruction* dot) {
    const auto found = chosen_.find(dot);
    if (found == chosen_.end()) return nullptr;
    const int side = found->second.side;
    absl::flat_hash_map<const Instruction*, Instruction*> copies;
    dot->mutable_operands()[side] = Copy(b, found->second, dot->operand(side), copies);
    if (!IsMatrixProduct(*dot) && InterleavedSteps(*dot, features_) == 1) {
      // Later passes then see that integers are unpacked on their way.
      if (IsInteger(dot->type()) && ByteWidth(dot->operand(side)->type()) < ByteWidth(dot->type()))
        dot->mutable_operands()[side] = b.Convert(dot->operand(side), dot->type());
      // Tasks are to share the strips. With the depth outermost, split-reductions would cut that.
      const Dims summed = dot->Get(kDotSides[side].contracting);
      TransposeDotOperand(b, dot, side,
                          Concat(OtherDims(dot->operand(side)->rank(), summed), summed));
    }
    return dot;
  }

  Module& module_;
  const CpuFeatures& features_;
  absl::flat_hash_set<const Instruction*> invariants_;
  absl::flat_hash_map<const Instruction*, Weights> chosen_;  // By dot.
  absl::flat_hash_map<ArrayId, Strips> first_layouts_;
  std::map<std::pair<ArrayId, Strips>, Literal> literals_;
  // Of the current computation: its strips, and the constant that each view has replaced.
  std::map<std::pair<ArrayId, Strips>, Packed> packed_;
  absl::flat_hash_map<const Instruction*, const Instruction*> originals_;
};

}  // namespace

absl::StatusOr<bool> PackWeights(Module& module, const CpuFeatures& features) {
  return WeightPacker(module, features).Run();
}

}  // namespace hlocc
