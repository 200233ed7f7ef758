#include "targets/codegen/elements/grouped_taps.h"

#include <algorithm>

#include "lib/analysis/interval.h"
#include "lib/analysis/reducer.h"

namespace hlocc {
namespace {

// Whether the instruction takes a convolution's input as its operand `side`, in whole registers.
bool Takes(const MultiplyInstruction& instruction, int side, const Element& fold) {
  const Instruction& conv = *fold.inst;
  auto holds = [&](int i) {
    const ElementType type = conv.operand(i)->type();
    return IsIntegerOrPred(type) &&
           Interval::Of(instruction.operands[i ^ side]).Holds(Interval::Of(type));
  };
  return conv.Is(Opcode::kConvolution) && IsInteger(conv.type()) && IsInteger(instruction.sum) &&
         BitWidth(AccumulatorType(conv)) == BitWidth(instruction.sum) && instruction.rows == 1 &&
         instruction.columns() <= RegisterLanes(LanesOf(fold.index)) && holds(0) && holds(1);
}

bool Has(std::span<const Guard> guards, const Guard& guard) {
  return std::ranges::any_of(guards, [&](const Guard& other) {
    return other.expr == guard.expr && other.bounds.lo == guard.bounds.lo &&
           other.bounds.hi == guard.bounds.hi;
  });
}

class TapMultiplier {
 public:
  TapMultiplier(ElementEmitter& emitter, const MultiplyInstruction& instruction, int side)
      : emitter_(emitter),
        loops_(emitter.loops()),
        b_(loops_.ir()),
        instruction_(instruction),
        side_(side) {}

  llvm::Value* Add(const Element& fold, std::span<const Index> steps, llvm::Value* sums) {
    std::array<Reads, 2> reads;
    for (const Index& step : steps) {
      const Reads both = FoldReadsOf(loops_.indices(), *fold.inst, fold.index, step);
      for (size_t i = 0; i < both.size(); ++i) reads[i].push_back(both[i]);
    }
    if (reads[0].empty()) return sums;
    const Taps taps[] = {Load(reads[0]), Load(reads[1])};
    const int lanes = LanesOf(sums);
    const int columns = instruction_.columns();
    Values parts;
    for (int first = 0; first < lanes; first += columns) {
      llvm::Value* operands[] = {Groups(taps[0], 0, first), Groups(taps[1], 1, first)};
      parts.push_back(MultiplyGroups(b_, instruction_, operands[side_], operands[1 - side_],
                                     SliceLanes(b_, sums, first, columns)));
    }
    for (int width = 2 * columns; width <= lanes; width *= 2) {
      for (int i = 0; i < lanes / width; ++i)
        parts[i] = Shuffle(b_, parts[2 * i], parts[2 * i + 1], width, std::identity());
    }
    return parts[0];
  }

 private:
  struct Taps {
    ElementType type;
    Values values;
    llvm::Value* is_inside = nullptr;  // If there are guards that all of them have.
    int level = 0;
  };

  llvm::Value* ZeroUnless(llvm::Value* holds, llvm::Value* x) {
    return Select(b_, holds, x, llvm::Constant::getNullValue(x->getType()));
  }

  Taps Load(const Reads& reads) {
    Taps taps{reads[0].operand->type()};
    auto note = [&](const Placed& placed) {
      taps.level = std::max(taps.level, placed.level);
      return placed.value;
    };
    std::vector<Guard> common;
    std::ranges::copy_if(reads[0].guards, std::back_inserter(common), [&](const Guard& guard) {
      return guard.expr.lanes() == 1 &&
             std::ranges::all_of(reads, [&](auto& read) { return Has(read.guards, guard); });
    });
    if (!common.empty()) taps.is_inside = note(loops_.Holds(common));
    for (Read read : reads) {
      llvm::Value* x = note(emitter_.Emit({read.operand, read.index}));
      std::erase_if(read.guards, [&](const Guard& guard) { return Has(common, guard); });
      if (!read.guards.empty()) {
        llvm::Value* holds = note(loops_.Holds(read.guards));
        x = loops_.Place(taps.level, [&] { return ZeroUnless(holds, x); }).value;
      }
      taps.values.push_back(x);
    }
    return taps;
  }

  // One register of an operand's groups, from lane `first` on.
  llvm::Value* Groups(const Taps& taps, int operand, int first) {
    const ElementType type = instruction_.operands[operand ^ side_];
    return loops_
        .Place(taps.level,
               [&] {
                 llvm::Value* words = Words(taps, type, /*is_input=*/operand == 0, first);
                 if (taps.is_inside != nullptr) words = ZeroUnless(taps.is_inside, words);
                 return b_.CreateBitCast(Splat(b_, words, instruction_.columns()),
                                         RegisterType(b_.getContext(), type,
                                                      instruction_.columns() * instruction_.steps));
               })
        .value;
  }

  // The same with each group as one integer. Zeros fill the kernel's, so the rest of the input's
  // may be whatever is cheapest.
  llvm::Value* Words(const Taps& taps, ElementType type, bool is_input, int first) {
    const bool varies = std::ranges::any_of(taps.values, [](auto* x) { return LanesOf(x) > 1; });
    const int lanes = varies ? instruction_.columns() : 1;
    Values parts;
    for (llvm::Value* x : taps.values)
      parts.push_back(LanesOf(x) == 1 ? x : SliceLanes(b_, x, first, lanes));
    auto widen = [&](llvm::Value* x) { return emitter_.arithmetic().Convert(x, taps.type, type); };
    llvm::Type* words = RegisterType(b_.getContext(), instruction_.sum, lanes);
    if (parts.size() == 1)
      return b_.CreateIntCast(widen(parts[0]), words, is_input && IsSigned(taps.type));
    parts.resize(instruction_.steps, llvm::Constant::getNullValue(parts[0]->getType()));
    // Interleave takes only vectors.
    llvm::Value* all = Interleave(b_, std::move(parts), std::max(lanes, 2));
    return b_.CreateBitCast(widen(SliceLanes(b_, all, 0, lanes * instruction_.steps)), words);
  }

  ElementEmitter& emitter_;
  LoopBuilder& loops_;
  llvm::IRBuilder<>& b_;
  const MultiplyInstruction& instruction_;
  int side_;  // Of the instruction, that takes the input.
};

}  // namespace

llvm::Value* MultiplyGroups(llvm::IRBuilder<>& b, const MultiplyInstruction& instruction,
                            llvm::Value* first, llvm::Value* second, llvm::Value* sums) {
  Values operands = {first, second};
  if (instruction.operands[0] == ElementType::kBF16) {
    for (llvm::Value*& bits : operands)
      bits = b.CreateBitCast(bits, bits->getType()->getWithNewType(b.getBFloatTy()));
  }
  if (instruction.adds) operands.insert(operands.begin(), sums);
  llvm::Value* result = b.CreateIntrinsic(
      sums->getType(), llvm::Intrinsic::lookupIntrinsicID(instruction.intrinsic), operands);
  return instruction.adds ? result : b.CreateAdd(sums, result);
}

std::optional<std::vector<Values>> EmitGroupedTaps(ElementEmitter& emitter,
                                                   std::span<const Element> folds, LoopNest nest) {
  const auto down = std::ranges::find_if(nest.loops, [](auto& loop) { return loop.extent > 1; });
  if (down == nest.loops.end() ||
      std::ranges::any_of(nest.loops, [](auto& loop) { return loop.step > 1; }))
    return std::nullopt;
  std::optional<TapMultiplier> multiplier;
  double least = HUGE_VAL;
  for (size_t i = 0; i < kMultiplyInstructions.size(); ++i) {
    if ((emitter.loops().target().multiply_instructions >> i & 1) == 0) continue;
    const MultiplyInstruction& row = kMultiplyInstructions[i];
    const double cost = static_cast<double>(CeilDiv(down->extent, row.steps)) / row.bytes;
    for (int side : {0, 1}) {
      if (cost >= least ||
          !std::ranges::all_of(folds, [&](const Element& fold) { return Takes(row, side, fold); }))
        continue;
      least = cost;
      multiplier.emplace(emitter, row, side);
      down->step = row.steps;
    }
  }
  if (!multiplier) return std::nullopt;

  Values sums;
  for (const Element& fold : folds) {
    sums.push_back(llvm::Constant::getNullValue(RegisterType(emitter.loops().ir().getContext(),
                                                             AccumulatorType(*fold.inst),
                                                             RegisterLanes(LanesOf(fold.index)))));
  }
  emitter.loops().ForEach(nest, sums, [&](std::span<const Index> steps) {
    for (size_t i = 0; i < folds.size(); ++i) sums[i] = multiplier->Add(folds[i], steps, sums[i]);
  });
  std::vector<Values> results;
  for (size_t i = 0; i < folds.size(); ++i) {
    const Instruction& conv = *folds[i].inst;
    results.push_back({emitter.arithmetic().Convert(sums[i], AccumulatorType(conv), conv.type())});
  }
  return results;
}

}  // namespace hlocc
