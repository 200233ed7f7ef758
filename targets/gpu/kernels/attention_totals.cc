#include "targets/gpu/kernels/attention_totals.h"

#include <cmath>

#include "passes/planning/sum_blocks.h"
#include "targets/codegen/elements/term_bounds.h"
#include "targets/gpu/planning/product_tiles.h"

namespace hlocc {
namespace {

using enum ElementType;

constexpr unsigned kLocalSpace = 5;
}  // namespace

AttentionTotals::AttentionTotals(const AttentionBlock& block)
    : block_(block),
      folds_(block.form.folds),
      b_(block.f.ir()),
      arithmetic_(block.f.emitter().arithmetic()) {
  const AttentionLayout& layout = block.layout;
  for (size_t i = 0; i < folds_.size(); ++i) {
    if (folds_[i].values() == nullptr) continue;
    const int64_t bytes = layout.weight_parts[i] * ByteWidth(folds_[i].values()->type());
    const int64_t steps = layout.keys * bytes / kMmaStepBytes;
    const int64_t roundings = layout.weight_parts[i] == 0 ? layout.keys : steps * kRoundingsOfMma;
    slabs_between_parkings_ = std::min(slabs_between_parkings_, kTileSumLimits.terms / roundings);
  }
  if (layout.slabs > slabs_between_parkings_) slabs_since_parking_ = b_.getInt32(0);
  llvm::Value* zero = Splat(b_, Real(0), kPair);
  for (const Fold& fold : folds_) {
    Total& total = totals_.emplace_back();
    if (fold.values() == nullptr) {
      const bool is_long = fold.op == Opcode::kAdd && layout.slabs > 2 * kReductionLimits.terms;
      total.rows.assign(block.row_squares(),
                        llvm::ConstantFP::get(is_long ? b_.getDoubleTy() : b_.getFloatTy(),
                                              fold.op == Opcode::kAdd ? 0 : -HUGE_VAL));
      continue;
    }
    total.sums = block.Zeros(fold.inst->dims()[2]);
    if (slabs_since_parking_ == nullptr) continue;
    if (fold.maximum >= 0) total.rows.assign(block.row_squares(), Real(1));
    llvm::BasicBlock& entry = b_.GetInsertBlock()->getParent()->getEntryBlock();
    llvm::Type* type =
        llvm::ArrayType::get(zero->getType(), total.sums.size() * total.sums[0].size());
    llvm::Value* array = llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(type);
    // Or LLVM would give the address of each pair a register of its own.
    llvm::Type* pointer = b_.getPtrTy(kLocalSpace);
    total.parked =
        block.f.Ptx(pointer, "mov.b64 $0, $1;", "=l,l", {b_.CreateAddrSpaceCast(array, pointer)});
    for (size_t i = 0; i < total.sums.size(); ++i) {
      for (size_t j = 0; j < total.sums[i].size(); ++j)
        b_.CreateStore(zero, ParkedPair(total, i, j), /*isVolatile=*/true);
    }
  }
}

std::vector<llvm::Value**> AttentionTotals::Registers() {
  std::vector<llvm::Value**> registers;
  for (Total& total : totals_) {
    for (llvm::Value*& value : total.rows) registers.push_back(&value);
    for (Values& row : total.sums) {
      for (llvm::Value*& pair : row) registers.push_back(&pair);
    }
  }
  if (slabs_since_parking_ != nullptr) registers.push_back(&slabs_since_parking_);
  return registers;
}

Values AttentionTotals::State() {
  Values state;
  for (llvm::Value** value : Registers()) state.push_back(*value);
  return state;
}

void AttentionTotals::SetState(const Values& state) {
  auto next = state.begin();
  for (llvm::Value** value : Registers()) *value = *next++;
}

bool AttentionTotals::Rescales(int64_t fold) const {
  return std::ranges::count(folds_, fold, &Fold::maximum) > 0;
}

llvm::Value* AttentionTotals::Real(double value) const {
  return llvm::ConstantFP::get(b_.getFloatTy(), value);
}

// In the type of `x`.
llvm::Value* AttentionTotals::Combine(Opcode op, llvm::Value* x, llvm::Value* y) {
  return arithmetic_.Emit(op, x->getType()->isDoubleTy() ? kF64 : kF32,
                          {{x, b_.CreateFPCast(y, x->getType())}});
}

llvm::Value* AttentionTotals::AcrossRow(Opcode op, llvm::Value* value) {
  for (int mask : {1, 2}) value = Combine(op, value, block_.f.ShuffleXor(value, mask));
  return value;
}

void AttentionTotals::AddSlab(SlabTerms& terms, AttentionMultiplier& multiplier,
                              const IndexExpr& stage) {
  for (int64_t number = 0; number < std::ssize(folds_); ++number) {
    if (folds_[number].op != Opcode::kMaximum) continue;
    const Values before = totals_[number].rows;
    Reduce(terms, number);
    if (Rescales(number)) Rescale(terms, number, before);
  }
  std::vector<SlabProduct> products;
  for (int64_t number = 0; number < std::ssize(folds_); ++number) {
    const Fold& fold = folds_[number];
    if (fold.op == Opcode::kMaximum) continue;
    if (fold.values() == nullptr) {
      Reduce(terms, number);
    } else if (block_.layout.weight_parts[number] == 0) {
      multiplier.AccumulateByKeys(fold.values(), terms.Within(fold.terms(), 0),
                                  totals_[number].sums, stage);
    } else {
      products.push_back({fold.values(),
                          terms.Weights(fold.terms(), block_.layout.weight_parts[number]),
                          &totals_[number].sums});
    }
  }
  multiplier.Accumulate(products, stage);
  if (slabs_since_parking_ != nullptr) ParkIfDue();
}

void AttentionTotals::Reduce(SlabTerms& terms, int64_t number) {
  const Opcode op = folds_[number].op;
  const Pairs pairs = terms.Within(folds_[number].terms(), op == Opcode::kAdd ? 0 : -HUGE_VALF);
  Values& rows = totals_[number].rows;
  for (size_t i = 0; i < rows.size(); ++i) {
    auto combine = [&](llvm::Value* x, llvm::Value* y) { return Combine(op, x, y); };
    rows[i] = combine(rows[i], FoldInPairs(ScalarsOf(b_, pairs[i]), combine));
  }
}

void AttentionTotals::Rescale(SlabTerms& terms, int64_t maximum, const Values& before) {
  Values shifts;
  Values factors;
  for (llvm::Value*& row : totals_[maximum].rows) {
    row = AcrossRow(Opcode::kMaximum, row);
    shifts.push_back(ShiftFor(b_, row));
    factors.push_back(RescaledWeight(block_, b_.CreateFSub(before[factors.size()], shifts.back())));
  }
  for (size_t number = 0; number < folds_.size(); ++number) {
    if (folds_[number].maximum != maximum) continue;
    terms.Supply(folds_[number].shift, shifts);
    Total& total = totals_[number];
    for (size_t i = 0; i < total.rows.size(); ++i)
      total.rows[i] = Combine(Opcode::kMultiply, total.rows[i], factors[i]);
    for (size_t i = 0; i < total.sums.size(); ++i) {
      for (llvm::Value*& pair : total.sums[i])
        pair = b_.CreateFMul(pair, Splat(b_, factors[i], kPair));
    }
  }
}

llvm::Value* AttentionTotals::ParkedPair(const Total& total, size_t i, size_t j) {
  return b_.CreateConstGEP1_64(total.sums[i][j]->getType(), total.parked,
                               i * total.sums[i].size() + j);
}

// Adds the sums in local memory and those in registers, and leaves them in the one or the other.
void AttentionTotals::Join(Total& total, bool parks) {
  auto join_row = [&](size_t i) {
    for (size_t j = 0; j < total.sums[i].size(); ++j) {
      llvm::Value*& pair = total.sums[i][j];
      llvm::Value* place = ParkedPair(total, i, j);
      llvm::Value* parked = b_.CreateLoad(pair->getType(), place, /*isVolatile=*/true);
      if (!total.rows.empty()) parked = b_.CreateFMul(parked, Splat(b_, total.rows[i], kPair));
      pair = b_.CreateFAdd(parked, pair);
      if (!parks) continue;
      b_.CreateStore(pair, place, /*isVolatile=*/true);
      pair = llvm::Constant::getNullValue(pair->getType());
    }
  };
  for (size_t i = 0; i < total.sums.size(); ++i) {
    if (block_.layout.weight_parts[&total - totals_.data()] > 0) {
      join_row(i);
      continue;
    }
    // In a second try, ptxas would start all the loads at once, and spill. So each row is behind a
    // test that it cannot see through.
    llvm::Value* count = block_.f.ShuffleFrom(slabs_since_parking_, b_.getInt32(0));
    block_.f.loops().If(b_.CreateIsNotNeg(count), total.sums[i], [&] { join_row(i); });
  }
  std::ranges::fill(total.rows, Real(1));
}

void AttentionTotals::ParkIfDue() {
  slabs_since_parking_ = b_.CreateAdd(slabs_since_parking_, b_.getInt32(1));
  Values state = State();
  llvm::Value* is_due = b_.CreateICmpEQ(slabs_since_parking_, b_.getInt32(slabs_between_parkings_));
  block_.f.loops().If(is_due, state, [&] {
    for (Total& total : totals_) {
      if (total.parked != nullptr) Join(total, /*parks=*/true);
    }
    slabs_since_parking_ = b_.getInt32(0);
    state = State();
  });
  SetState(state);
}

llvm::Value* AttentionTotals::Outweighs(int64_t fold, llvm::Value* bound) {
  llvm::Value* all = b_.getTrue();
  for (llvm::Value* part : totals_[fold].rows) {
    llvm::Value* maximum = AcrossRow(Opcode::kMaximum, part);
    all = b_.CreateAnd(all, IsOutweighed(b_, bound, maximum, Rescales(fold)));
  }
  return all;
}

void AttentionTotals::Write(int64_t number, Index index, llvm::Value* value) {
  GpuFunction& f = block_.f;
  const Instruction* output = folds_[number].inst;
  f.emitter().Supply(output, f.loops().Here(arithmetic_.Convert(value, kF32, output->type())));
  for (const Instruction* inst : folds_[number].epilogue) {
    index = ForwardIndex(f.indices(), *inst, index).value();
    output = inst;
  }
  f.emitter().Write(f.outputs()[number], index, f.emitter().Emit({output, index}).value);
}

void AttentionTotals::Finish() {
  for (size_t number = 0; number < folds_.size(); ++number) {
    Total& total = totals_[number];
    if (total.parked != nullptr) Join(total, /*parks=*/false);
    if (folds_[number].values() == nullptr) {
      for (llvm::Value*& row : total.rows)
        row = b_.CreateFPCast(AcrossRow(folds_[number].op, row), b_.getFloatTy());
    } else if (block_.layout.weight_parts[number] > 1) {
      for (Values& row : total.sums) {
        for (llvm::Value*& pair : row)
          pair = b_.CreateFMul(pair, Splat(b_, Real(1 / kScaleOfCutWeights), kPair));
      }
    }
  }
}

llvm::Value* AttentionTotals::IsInDoubt() {
  llvm::Value* any = b_.getFalse();
  for (int64_t i = 0; i < block_.row_squares(); ++i) {
    Values sums;
    for (size_t number = 0; number < folds_.size(); ++number) {
      if (block_.layout.weight_parts[number] > 1) llvm::append_range(sums, totals_[number].sums[i]);
    }
    // With the scale taken out, finite ones are too small to overflow here.
    llvm::Value* all =
        FoldInPairs(ScalarsOf(b_, sums), [&](auto* x, auto* y) { return b_.CreateFAdd(x, y); });
    llvm::Value* size = b_.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, all);
    llvm::Value* exists =
        block_.f.loops().Holds({{Guard{block_.Row(i), {0, block_.form.rows - 1}}}}).value;
    any = b_.CreateOr(any, b_.CreateAnd(exists, b_.CreateFCmpUEQ(size, Real(HUGE_VAL))));
  }
  return any;
}

void AttentionTotals::WriteOutputs() {
  GpuFunction& f = block_.f;
  for (int64_t i = 0; i < block_.row_squares(); ++i) {
    // Where the maximum is -inf, each term is exp(-inf + inf).
    auto result = [&](int64_t number, llvm::Value* total) {
      if (folds_[number].maximum < 0) return total;
      llvm::Value* maximum = totals_[folds_[number].maximum].rows[i];
      return Select(b_, b_.CreateFCmpOEQ(maximum, Real(-HUGE_VAL)), Real(NAN), total);
    };
    f.IfIn(block_.Row(i), {0, block_.form.rows - 1}, [&](const IndexExpr& row) {
      for (int64_t number = 0; number < block_.form.outputs; ++number) {
        const Fold& fold = folds_[number];
        const Total& total = totals_[number];
        if (fold.values() == nullptr) {
          f.IfIn(block_.quarter, {0, 0}, [&](const IndexExpr&) {
            Write(number, {block_.batch, row}, result(number, total.rows[i]));
          });
          continue;
        }
        if (fold.total >= 0) {
          llvm::Value* sum = result(fold.total, totals_[fold.total].rows[i]);
          f.emitter().Supply(fold.divisor,
                             f.loops().Here(arithmetic_.Convert(sum, kF32, fold.divisor->type())));
        }
        for (int64_t j = 0; j < std::ssize(total.sums[i]); ++j) {
          const IndexExpr column = block_.quarter * kPair + j * kSquare + f.indices().Lane(kPair);
          Write(number, {block_.batch, row, column}, result(number, total.sums[i][j]));
        }
      }
    });
  }
}

}  // namespace hlocc
