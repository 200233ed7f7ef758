#include "targets/gpu/kernels/attention_terms.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/MDBuilder.h>

#include <numbers>

#include "targets/gpu/planning/product_matrices.h"

namespace hlocc {
namespace {

// With a dividend that is zero or within the first of 1, either way, and a divisor within the
// second, no step of a division overflows or loses a bit to underflow.
constexpr float kDividendRange = 0x1p100f;
constexpr float kDivisorRange = 0x1p24f;

llvm::Value* Fma(llvm::IRBuilder<>& b, llvm::Value* x, llvm::Value* y, llvm::Value* z) {
  return b.CreateIntrinsic(llvm::Intrinsic::fma, {x->getType()}, {x, y, z});
}

llvm::Value* EachLane(llvm::IRBuilder<>& b, llvm::Intrinsic::ID id, llvm::Value* x) {
  auto apply = [&](int i) {
    return b.CreateIntrinsic(b.getFloatTy(), id, {SliceLanes(b, x, i, 1)});
  };
  if (LanesOf(x) == 1) return apply(0);
  llvm::Value* result = x;
  for (int i = 0; i < LanesOf(x); ++i) result = b.CreateInsertElement(result, apply(i), i);
  return result;
}

Values Distinct(const Pairs& pairs) {
  llvm::SetVector<llvm::Value*> distinct;
  for (const Values& row : pairs) distinct.insert(row.begin(), row.end());
  return {distinct.begin(), distinct.end()};
}

}  // namespace

SlabTerms::SlabTerms(const AttentionBlock& block, IndexExpr slab, llvm::Value* is_open)
    : block_(block),
      b_(block.f.ir()),
      arithmetic_(block.f.emitter().arithmetic()),
      slab_(std::move(slab)),
      is_open_(is_open) {
  // These few loads are under way while the scores are multiplied.
  for (const Instruction* given : block.form.givens) {
    if (DirectionsOf(given)[0] == Along::kNothing) Of(given);
  }
}

Pairs SlabTerms::Map(absl::FunctionRef<llvm::Value*(int64_t, int64_t)> pair) const {
  Pairs pairs(block_.row_squares(), Values(block_.key_squares()));
  for (int64_t j = 0; j < block_.key_squares(); ++j) {
    for (int64_t i = 0; i < block_.row_squares(); ++i) pairs[i][j] = pair(i, j);
  }
  return pairs;
}

void SlabTerms::SetScores(const std::vector<Pairs>& sums) {
  for (size_t number = 0; number < sums.size(); ++number) {
    const Instruction* dot = block_.form.scores[number];
    known_[dot] = Map([&](int64_t i, int64_t j) {
      return arithmetic_.Convert(sums[number][i][j], ElementType::kF32, dot->type());
    });
  }
}

const Pairs& SlabTerms::Of(const Instruction* inst) {
  if (const auto found = known_.find(inst); found != known_.end()) return found->second;
  Pairs pairs = Compute(inst);
  return known_[inst] = std::move(pairs);
}

void SlabTerms::Supply(const Instruction* inst, const Values& rows) {
  known_[inst] = Map([&](int64_t i, int64_t) { return rows[i]; });
}

llvm::Value* SlabTerms::Exists(int64_t j) {
  const int64_t keys = block_.form.keys;
  const IndexExpr key =
      block_.Key(slab_, j) + block_.f.indices().Lane(keys % kPair == 0 ? 1 : kPair);
  if (key.Range().hi < keys) return b_.getTrue();
  return block_.f.loops().Holds({{Guard{key, {0, keys - 1}}}}).value;
}

Pairs SlabTerms::Within(const Instruction* inst, float neutral) {
  const Pairs& terms = Of(inst);
  return Map([&](int64_t i, int64_t j) {
    llvm::Value* pair = Splat(b_, terms[i][j], kPair);
    return Select(b_, Exists(j), pair, llvm::ConstantFP::get(pair->getType(), neutral));
  });
}

llvm::Value* SlabTerms::Word(llvm::Value* pair, ElementType type) {
  return b_.CreateBitCast(arithmetic_.ToStorage(Splat(b_, pair, kPair), type), b_.getInt32Ty());
}

std::vector<Pairs> SlabTerms::Weights(const Instruction* inst, int64_t parts) {
  if (parts > 1) return Cut(Within(inst, 0), parts);
  if (inst->type() == ElementType::kF32) return {Within(inst, 0)};
  const Pairs& terms = Of(inst);
  return {Map([&](int64_t i, int64_t j) {
    llvm::Value* mask = b_.CreateSExt(Splat(b_, Exists(j), kPair),
                                      StorageType(b_.getContext(), inst->type(), kPair));
    return b_.CreateAnd(Word(terms[i][j], inst->type()), b_.CreateBitCast(mask, b_.getInt32Ty()));
  })};
}

// Each part but the last is the upper half of what is left.
std::vector<Pairs> SlabTerms::Cut(Pairs weights, int64_t parts) {
  weights = Map([&](int64_t i, int64_t j) {
    return b_.CreateFMul(weights[i][j],
                         llvm::ConstantFP::get(weights[i][j]->getType(), kScaleOfCutWeights));
  });
  std::vector<Pairs> all;
  while (std::ssize(all) + 1 < parts) {
    all.push_back(Map([&](int64_t i, int64_t j) {
      llvm::Value*& rest = weights[i][j];
      llvm::Value* bits =
          b_.CreateBitCast(rest, StorageType(b_.getContext(), ElementType::kU32, kPair));
      llvm::Value* part = b_.CreateBitCast(b_.CreateAnd(bits, 0xffff0000), rest->getType());
      rest = b_.CreateFSub(rest, part);
      return Word(part, ElementType::kBF16);
    }));
  }
  all.push_back(Map([&](int64_t i, int64_t j) {
    return Word(arithmetic_.Convert(weights[i][j], ElementType::kF32, ElementType::kBF16),
                ElementType::kBF16);
  }));
  return all;
}

// Only a slab that is not open evaluates the mask.
Pairs SlabTerms::Masked(const Instruction& mask) {
  LoopBuilder& loops = block_.f.loops();
  const int shown = block_.form.ShownBy(&mask);
  const Pairs& scores = Of(mask.operand(shown));
  const int64_t columns = block_.key_squares();
  Values stored;
  for (const Values& row : scores) {
    for (llvm::Value* pair : row) stored.push_back(arithmetic_.ToStorage(pair, mask.type()));
  }
  loops.If(b_.CreateNot(is_open_), stored, [&] {
    // With a copy of the slab's number that LLVM cannot see through, nothing is hoisted from here.
    llvm::Value* copy =
        block_.f.Ptx(b_.getInt32Ty(), "mov.b32 $0, $1;", "=r,r",
                     {b_.CreateTrunc(loops.Evaluate(slab_).value, b_.getInt32Ty())});
    const IndexExpr slab =
        loops.Bind(loops.Here(b_.CreateSExt(copy, b_.getInt64Ty())), slab_.Range());
    const Pairs conditions = Given(mask.operand(0), slab);
    const Pairs fills = Given(mask.operand(3 - shown), slab);
    for (int64_t n = 0; n < std::ssize(stored); ++n) {
      llvm::Value* fill = arithmetic_.ToStorage(fills[n / columns][n % columns], mask.type());
      stored[n] = Select(b_, conditions[n / columns][n % columns], shown == 1 ? stored[n] : fill,
                         shown == 1 ? fill : stored[n]);
    }
  });
  return Map([&](int64_t i, int64_t j) {
    return arithmetic_.FromStorage(stored[i * columns + j], mask.type());
  });
}

Pairs SlabTerms::Compute(const Instruction* inst) {
  if (!block_.form.DependsOnScores(inst)) return Given(inst, slab_);
  if (is_open_ != nullptr && block_.form.ShownBy(inst) != 0) return Masked(*inst);
  std::vector<const Pairs*> operands;
  for (const Instruction* operand : inst->operands()) operands.push_back(&Of(operand));
  if (inst->Is(Opcode::kDivide) && inst->type() == ElementType::kF32)
    return Divide(*operands[0], *operands[1]);
  if (inst->type() == ElementType::kF32 &&
      std::ranges::count(block_.form.folds, inst, &AttentionForm::Fold::weights) > 0) {
    return Map([&](int64_t i, int64_t j) { return RescaledWeight(block_, (*operands[0])[i][j]); });
  }
  return Map([&](int64_t i, int64_t j) {
    Values values;
    for (const Pairs* operand : operands) values.push_back(Splat(b_, (*operand)[i][j], kPair));
    return arithmetic_.Emit(*inst, values);
  });
}

Pairs SlabTerms::Given(const Instruction* inst, const IndexExpr& slab) {
  IndexContext& indices = block_.f.indices();
  const AttentionForm& form = block_.form;
  return Map([&](int64_t i, int64_t j) {
    std::vector<Guard> unused;
    const IndexExpr first = block_.Key(slab, j);
    const IndexExpr key =
        form.keys % kPair == 0
            ? Confine(indices, first, kPair, form.keys, unused) + indices.Lane(kPair)
            : indices.Clamp(first + indices.Lane(kPair), {0, form.keys - 1});
    const IndexExpr row = indices.Clamp(block_.Row(i), {0, form.rows - 1});
    return block_.f.emitter().Emit({inst, {block_.batch, row, key}}).value;
  });
}

llvm::Value* SlabTerms::Reciprocal(llvm::Value* divisor) {
  llvm::Value*& reciprocal = reciprocals_[divisor];
  if (reciprocal != nullptr) return reciprocal;
  llvm::Value* guess = EachLane(b_, llvm::Intrinsic::nvvm_rcp_approx_ftz_f, divisor);
  llvm::Value* error =
      Fma(b_, b_.CreateFNeg(divisor), guess, llvm::ConstantFP::get(guess->getType(), 1));
  return reciprocal = Splat(b_, Fma(b_, guess, error, guess), kPair);
}

llvm::Value* SlabTerms::AreOrdinary(const Pairs& dividends, const Pairs& divisors) {
  auto real = [&](float value) { return llvm::ConstantFP::get(b_.getFloatTy(), value); };
  // Without its sign, and less one, a zero comes after every other number.
  auto rank = [&](llvm::Value* x) {
    return b_.CreateSub(b_.CreateShl(b_.CreateBitCast(x, b_.getInt32Ty()), 1), b_.getInt32(1));
  };
  Values sizes;
  Values ranks;
  for (llvm::Value* x : ScalarsOf(b_, Distinct(dividends))) {
    sizes.push_back(b_.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x));
    ranks.push_back(rank(x));
  }
  llvm::Value* sum = FoldInPairs(sizes, [&](auto* x, auto* y) { return b_.CreateFAdd(x, y); });
  llvm::Value* least = FoldInPairs(ranks, [&](auto* x, auto* y) {
    return b_.CreateBinaryIntrinsic(llvm::Intrinsic::umin, x, y);
  });
  llvm::Value* holds = b_.CreateAnd(b_.CreateFCmpOLE(sum, real(kDividendRange)),
                                    b_.CreateICmpUGE(least, rank(real(1 / kDividendRange))));
  for (llvm::Value* x : ScalarsOf(b_, Distinct(divisors))) {
    holds = b_.CreateAnd(holds, b_.CreateFCmpOGE(x, real(1 / kDivisorRange)));
    holds = b_.CreateAnd(holds, b_.CreateFCmpOLE(x, real(kDivisorRange)));
  }
  return holds;
}

Pairs SlabTerms::Divide(const Pairs& dividends, const Pairs& divisors) {
  const Pairs reciprocals = Map([&](int64_t i, int64_t j) { return Reciprocal(divisors[i][j]); });
  auto new_block = [&](const char* name) {
    return llvm::BasicBlock::Create(b_.getContext(), name, b_.GetInsertBlock()->getParent());
  };
  llvm::BasicBlock* ordinary = new_block("ordinary");
  llvm::BasicBlock* extreme = new_block("extreme");
  llvm::BasicBlock* divided = new_block("divided");
  b_.CreateCondBr(AreOrdinary(dividends, divisors), ordinary, extreme,
                  llvm::MDBuilder(b_.getContext()).createLikelyBranchWeights());
  b_.SetInsertPoint(ordinary);
  const Pairs quick = Map([&](int64_t i, int64_t j) {
    llvm::Value* dividend = Splat(b_, dividends[i][j], kPair);
    llvm::Value* guess = b_.CreateFMul(dividend, reciprocals[i][j]);
    llvm::Value* excess = Fma(b_, guess, Splat(b_, divisors[i][j], kPair), b_.CreateFNeg(dividend));
    return Fma(b_, b_.CreateFNeg(excess), reciprocals[i][j], guess);
  });
  b_.CreateBr(divided);
  b_.SetInsertPoint(extreme);
  const Pairs slow = Map([&](int64_t i, int64_t j) {
    return b_.CreateFDiv(Splat(b_, dividends[i][j], kPair), Splat(b_, divisors[i][j], kPair));
  });
  b_.CreateBr(divided);
  b_.SetInsertPoint(divided);
  return Map([&](int64_t i, int64_t j) {
    llvm::PHINode* phi = b_.CreatePHI(quick[i][j]->getType(), 2);
    phi->addIncoming(quick[i][j], ordinary);
    phi->addIncoming(slow[i][j], extreme);
    return phi;
  });
}

llvm::Value* RescaledWeight(const AttentionBlock& block, llvm::Value* exponent) {
  // The quick form flushes denormals. A total is at least 1, but a value may be large enough to
  // tell.
  const bool weighs_values = std::ranges::any_of(block.form.folds, [](const auto& fold) {
    return fold.maximum >= 0 && fold.values() != nullptr;
  });
  const FpMode fp = block.f.job().arithmetic.fp;
  if (fp == FpMode::kStrict || (weighs_values && fp != FpMode::kFast))
    return block.f.emitter().arithmetic().Emit(Opcode::kExponential, ElementType::kF32,
                                               {{exponent}});
  llvm::IRBuilder<>& b = block.f.ir();
  llvm::Value* log2e = llvm::ConstantFP::get(exponent->getType(), std::numbers::log2e);
  return EachLane(b, llvm::Intrinsic::nvvm_ex2_approx_ftz, b.CreateFMul(exponent, log2e));
}

llvm::Value* FoldInPairs(Values values,
                         absl::FunctionRef<llvm::Value*(llvm::Value*, llvm::Value*)> combine) {
  for (size_t i = 0; i + 1 < values.size(); i += 2)
    values.push_back(combine(values[i], values[i + 1]));
  return values.back();
}

}  // namespace hlocc
