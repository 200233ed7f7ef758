#include "targets/codegen/elements/loop_builder.h"

#include <llvm/IR/MDBuilder.h>

#include <algorithm>

namespace hlocc {
namespace {

constexpr auto kNoBlocks = [](absl::FunctionRef<void()>) { HLOCC_FAIL("the nest has blocks"); };

// The terms of `e` that change at its deepest level.
IndexExpr DeepestTerms(const IndexExpr& e) {
  const int level = e.level();
  IndexExpr deepest;
  for (auto [atom, coefficient] : e.terms()) {
    if (atom->level == level) deepest = deepest + IndexExpr(atom) * coefficient;
  }
  return deepest;
}

// The loop that tasks share: the outermost that gives each a few iterations, or else the longest.
int SharedLoop(const LoopNest& nest, int64_t tasks) {
  int longest = 0;
  for (int i = 0; i < std::ssize(nest.loops); ++i) {
    const int64_t iterations = nest.loops[i].Iterations();
    if (iterations % tasks == 0 || iterations >= 3 * tasks) return i;
    if (iterations > nest.loops[longest].Iterations()) longest = i;
  }
  return longest;
}

}  // namespace

bool LoopBuilder::IsVisible(const Placed& placed) const {
  return placed.value != nullptr && placed.level <= level() &&
         scopes_[placed.level].id == placed.scope;
}

void LoopBuilder::At(int level, absl::FunctionRef<void()> emit) {
  if (level >= this->level()) return emit();
  llvm::BasicBlock* current = b_.GetInsertBlock();
  const absl::InlinedVector<Scope, 8> deeper(scopes_.begin() + level + 1, scopes_.end());
  scopes_.resize(level + 1);
  b_.SetInsertPoint(scopes_.back().tail);
  emit();
  scopes_.back().tail = b_.GetInsertBlock();
  scopes_.insert(scopes_.end(), deeper.begin(), deeper.end());
  b_.SetInsertPoint(current);
}

Placed LoopBuilder::Place(int level, absl::FunctionRef<llvm::Value*()> emit) {
  Placed placed;
  At(level, [&] { placed = Here(emit()); });
  return placed;
}

void LoopBuilder::Fence(absl::FunctionRef<void()> emit) {
  const int outer = std::exchange(fence_, level());
  emit();
  fence_ = outer;
}

IndexExpr LoopBuilder::Bind(const Placed& value, IndexRange range, int lanes) {
  if (auto* constant = llvm::dyn_cast<llvm::ConstantInt>(value.value);
      constant != nullptr && LanesOf(constant) == 1) {
    return constant->getSExtValue();
  }
  IndexExpr variable = indices_.Variable(range, value.level, LanesOf(value.value) > 1 ? lanes : 1);
  values_[variable] = value;
  return variable;
}

llvm::IntegerType* LoopBuilder::TypeFor(std::initializer_list<IndexRange> ranges) {
  auto fits = [](IndexRange range) {
    return IndexRange{INT32_MIN / 2, INT32_MAX / 2}.Contains(range);
  };
  return b_.getIntNTy(target_.narrow_indices && std::ranges::all_of(ranges, fits) ? 32 : 64);
}

llvm::Value* LoopBuilder::Resize(llvm::Value* value, llvm::IntegerType* type) {
  llvm::Type* wanted = value->getType()->getWithNewType(type);
  auto* extension = llvm::dyn_cast<llvm::CastInst>(value);
  if (llvm::isa_and_nonnull<llvm::SExtInst, llvm::ZExtInst>(extension) &&
      extension->getSrcTy() == wanted) {
    return extension->getOperand(0);
  }
  return b_.CreateSExtOrTrunc(value, wanted);
}

llvm::Value* LoopBuilder::EmitAtom(const Atom* atom, llvm::Value* operand) {
  auto constant = [&](int64_t value) {
    return llvm::ConstantInt::getSigned(operand->getType(), value);
  };
  const IndexRange range = atom->operand.Range();
  if (atom->kind == Atom::kClamp) {
    if (range.lo < atom->range.lo) {
      operand = b_.CreateBinaryIntrinsic(llvm::Intrinsic::smax, operand, constant(atom->range.lo));
    }
    if (range.hi > atom->range.hi) {
      operand = b_.CreateBinaryIntrinsic(llvm::Intrinsic::smin, operand, constant(atom->range.hi));
    }
    return operand;
  }
  const auto divisor = static_cast<uint64_t>(atom->divisor);
  if (std::has_single_bit(divisor)) return b_.CreateAShr(operand, std::countr_zero(divisor));
  // Unsigned division rounds down, so move the range above zero. In 32 bits it is much cheaper.
  const int64_t shift = std::min<int64_t>(atom->range.lo, 0) * atom->divisor;
  if (shift != 0) operand = b_.CreateSub(operand, constant(shift));
  llvm::Type* wide = operand->getType();
  const bool fits = range.hi - shift <= INT32_MAX && divisor <= INT32_MAX;
  llvm::Type* type = fits ? wide->getWithNewBitWidth(32) : wide;
  llvm::Value* quotient = b_.CreateZExt(
      b_.CreateUDiv(b_.CreateTrunc(operand, type), llvm::ConstantInt::get(type, divisor)), wide);
  return shift == 0 ? quotient : b_.CreateAdd(quotient, constant(shift / atom->divisor));
}

Placed LoopBuilder::EvaluateAtom(const Atom* atom) {
  HLOCC_CHECK(atom->kind != Atom::kVariable);  // Used outside its loop.
  if (atom->kind == Atom::kLane) {
    std::vector<uint64_t> numbers(RegisterLanes(atom->lanes), atom->lanes - 1);
    std::iota(numbers.begin(), numbers.begin() + atom->lanes, 0);
    return {llvm::ConstantDataVector::get(b_.getContext(), numbers)};
  }
  const Placed operand = Evaluate(atom->operand);
  return Place(operand.level, [&] {
    llvm::IntegerType* type = TypeFor({atom->operand.Range(), atom->range, {0, atom->divisor}});
    return Resize(EmitAtom(atom, Resize(operand.value, type)), b_.getInt64Ty());
  });
}

Placed LoopBuilder::Evaluate(const IndexExpr& e) {
  if (e.is_constant()) return {b_.getInt64(e.constant())};
  if (auto found = values_.find(e); found != values_.end() && IsVisible(found->second)) {
    return found->second;
  }
  if (const Atom* atom = e.AsAtom()) return values_[e] = EvaluateAtom(atom);

  // Add what varies most last: lanes, then the constant, then the innermost loop.
  const IndexExpr::Term last = *std::ranges::max_element(e.terms(), {}, [](const auto& term) {
    return std::tuple(term.atom->lanes, term.atom->level, term.atom->id);
  });
  IndexExpr part = IndexExpr(last.atom) * last.coefficient;
  const bool is_product = part == e;
  if (e.constant() != 0 && last.atom->lanes == 1) part = e.constant();
  const IndexExpr first = is_product ? IndexExpr(last.atom) : e - part;
  const IndexExpr second = is_product ? last.coefficient : part;
  const Placed x = Evaluate(first);
  const Placed y = Evaluate(second);
  llvm::IntegerType* type = TypeFor({first.Range(), second.Range(), e.Range()});
  return values_[e] = Place(std::max(x.level, y.level), [&] {
           const int lanes = RegisterLanes(e.lanes());
           llvm::Value* left = Splat(b_, Resize(x.value, type), lanes);
           llvm::Value* right = Splat(b_, Resize(y.value, type), lanes);
           const bool nsw = !e.MayWrap();
           return Resize(is_product ? b_.CreateMul(left, right, "", /*HasNUW=*/false, nsw)
                                    : b_.CreateAdd(left, right, "", /*HasNUW=*/false, nsw),
                         b_.getInt64Ty());
         });
}

Placed LoopBuilder::Address(llvm::Value* base, llvm::Type* type, const IndexExpr& offset) {
  if (offset == 0) return {base};
  if (auto found = addresses_.find(std::tuple(base, type, offset));
      found != addresses_.end() && IsVisible(found->second)) {
    return found->second;
  }
  const IndexExpr last = offset.constant() != 0 ? offset.constant() : DeepestTerms(offset);
  const Placed start = Address(base, type, offset - last);
  const Placed distance = Evaluate(last);
  return addresses_[{base, type, offset}] = Place(std::max(start.level, distance.level), [&] {
           return b_.CreateGEP(type, start.value, distance.value);
         });
}

Placed LoopBuilder::Holds(std::span<const Guard> guards) {
  Placed all;
  for (const Guard& guard : guards) {
    const Placed x = Evaluate(guard.expr - guard.bounds.lo);
    all = Place(std::max(x.level, all.level), [&] {
      const int64_t last = guard.bounds.hi - guard.bounds.lo;
      llvm::Value* value =
          Resize(x.value, TypeFor({(guard.expr - guard.bounds.lo).Range(), {0, last}}));
      llvm::Value* holds = b_.CreateICmpULE(value, llvm::ConstantInt::get(value->getType(), last));
      if (all.value == nullptr) return holds;
      const int lanes = std::max(LanesOf(holds), LanesOf(all.value));
      holds = Splat(b_, holds, lanes);
      return b_.CreateAnd(Splat(b_, all.value, lanes), holds);
    });
  }
  return guards.empty() ? Placed{b_.getTrue()} : all;
}

llvm::BasicBlock* LoopBuilder::NewBlock(const char* name) {
  return llvm::BasicBlock::Create(b_.getContext(), name, b_.GetInsertBlock()->getParent());
}

llvm::BasicBlock* LoopBuilder::Nested(llvm::BasicBlock* block, absl::FunctionRef<void()> body) {
  scopes_.back().tail = b_.GetInsertBlock();
  scopes_.push_back({next_scope_++});
  b_.SetInsertPoint(block);
  body();
  llvm::BasicBlock* end = b_.GetInsertBlock();
  scopes_.pop_back();
  b_.SetInsertPoint(scopes_.back().tail);
  return end;
}

void LoopBuilder::For(const IndexExpr& begin, const IndexExpr& end, IndexRange range,
                      Values& carried, absl::FunctionRef<void(const IndexExpr&)> body) {
  EmitLoop(begin, end, range, (end - begin).Range().lo > 0, carried, body);
}

void LoopBuilder::EmitLoop(const IndexExpr& begin, const IndexExpr& end, IndexRange range,
                           bool always_runs, Values& carried,
                           absl::FunctionRef<void(const IndexExpr&)> body) {
  llvm::IntegerType* type = TypeFor({begin.Range(), end.Range()});
  llvm::Value* first = Resize(Evaluate(begin).value, type);
  llvm::Value* limit = Resize(Evaluate(end).value, type);
  const Values initial = carried;
  std::vector<llvm::PHINode*> phis;
  llvm::PHINode* counter = nullptr;
  llvm::BasicBlock* header = NewBlock("loop");
  llvm::BasicBlock* latch = Nested(header, [&] {
    counter = b_.CreatePHI(type, 2, "i");
    for (llvm::Value*& value : carried) {
      value = phis.emplace_back(b_.CreatePHI(value->getType(), 2));
    }
    body(Bind(Here(Resize(counter, b_.getInt64Ty())), range));
  });
  llvm::BasicBlock* before = b_.GetInsertBlock();
  llvm::BasicBlock* after = NewBlock("done");
  if (always_runs) {
    b_.CreateBr(header);
  } else {
    b_.CreateCondBr(b_.CreateICmpSLT(first, limit), header, after);
  }
  b_.SetInsertPoint(latch);
  llvm::Value* next = b_.CreateNSWAdd(counter, llvm::ConstantInt::get(type, 1));
  b_.CreateCondBr(b_.CreateICmpNE(next, limit), header, after);
  counter->addIncoming(first, before);
  counter->addIncoming(next, latch);
  for (size_t i = 0; i < phis.size(); ++i) {
    phis[i]->addIncoming(initial[i], before);
    phis[i]->addIncoming(carried[i], latch);
  }
  b_.SetInsertPoint(after);
  if (!always_runs) Join(carried, latch, initial, before);
}

void LoopBuilder::Join(Values& values, llvm::BasicBlock* from, const Values& others,
                       llvm::BasicBlock* other) {
  for (size_t i = 0; i < values.size(); ++i) {
    llvm::PHINode* phi = b_.CreatePHI(values[i]->getType(), 2);
    phi->addIncoming(values[i], from);
    phi->addIncoming(others[i], other);
    values[i] = phi;
  }
}

void LoopBuilder::For(const IndexExpr& begin, const IndexExpr& end, IndexRange range,
                      absl::FunctionRef<void(const IndexExpr&)> body) {
  if (end - begin == 1) return body(begin);
  Values none;
  For(begin, end, range, none, body);
}

void LoopBuilder::For(int64_t count, absl::FunctionRef<void(const IndexExpr&)> body) {
  if (count > 0) For(0, count, {0, count - 1}, body);
}

void LoopBuilder::For(int64_t count, const Share& share,
                      absl::FunctionRef<void(const IndexExpr&)> body) {
  if (count == 0) return;
  For(indices_.FloorDiv(share.index * count, share.count),
      indices_.FloorDiv((share.index + 1) * count, share.count), {0, count - 1}, body);
}

void LoopBuilder::If(llvm::Value* condition, absl::FunctionRef<void()> body) {
  Values none;
  If(condition, none, body);
}

void LoopBuilder::If(llvm::Value* condition, Values& carried, absl::FunctionRef<void()> body) {
  if (auto* known = llvm::dyn_cast<llvm::ConstantInt>(condition)) {
    if (known->isOne()) body();
    return;
  }
  const Values initial = carried;
  llvm::BasicBlock* then = NewBlock("then");
  llvm::BasicBlock* end = Nested(then, body);
  llvm::BasicBlock* before = b_.GetInsertBlock();
  llvm::BasicBlock* after = NewBlock("done");
  b_.CreateCondBr(condition, then, after);
  llvm::BranchInst::Create(after, end);
  b_.SetInsertPoint(after);
  Join(carried, end, initial, before);
}

llvm::Value* LoopBuilder::Usually(llvm::Value* condition, absl::FunctionRef<llvm::Value*()> usual,
                                  absl::FunctionRef<llvm::Value*()> otherwise) {
  Values value(1), other(1);
  llvm::BasicBlock* starts[] = {NewBlock("usual"), NewBlock("otherwise")};
  llvm::BasicBlock* ends[] = {Nested(starts[0], [&] { value[0] = usual(); }),
                              Nested(starts[1], [&] { other[0] = otherwise(); })};
  b_.CreateCondBr(condition, starts[0], starts[1],
                  llvm::MDBuilder(b_.getContext()).createLikelyBranchWeights());
  b_.SetInsertPoint(NewBlock("done"));
  for (llvm::BasicBlock* end : ends) llvm::BranchInst::Create(b_.GetInsertBlock(), end);
  if (value[0] != nullptr) Join(value, ends[0], other, ends[1]);
  return value[0];
}

struct LoopBuilder::Walk {
  const LoopNest& nest;
  Values& carried;
  BlockBody in_block;
  NestBody body;
  // By the number of a loop, the first of the iterations to take and their end, if not all.
  absl::flat_hash_map<size_t, std::pair<IndexExpr, IndexExpr>> parts;
};

// Walks number `block` of the blocks of `length` into which `count` iterations are cut. It is
// itself cut into blocks of `lengths`.
void LoopBuilder::WalkBlock(Walk& walk, std::span<const int64_t> lengths, const IndexExpr& block,
                            int64_t length, int64_t count,
                            absl::FunctionRef<void(const IndexExpr&)> body) {
  const int64_t inner = lengths.empty() ? 1 : lengths.back();
  auto visit = [&](const IndexExpr& i) {
    if (lengths.empty()) return body(i);
    walk.in_block(
        [&] { WalkBlock(walk, lengths.first(lengths.size() - 1), i, inner, count, body); });
  };
  const int64_t all = CeilDiv(count, inner);
  const int64_t each = std::min(CeilDiv(length, inner), all);
  if (each == 1) return visit(block);
  EmitLoop(block * each, indices_.Clamp((block + 1) * each, {0, all}), {0, all - 1},
           /*always_runs=*/true, walk.carried, visit);
}

void LoopBuilder::WalkLoop(Walk& walk, size_t depth, const std::vector<Index>& points) {
  if (depth == walk.nest.loops.size()) return walk.body(points);
  const Loop& loop = walk.nest.loops[depth];
  auto iteration = [&](const IndexExpr& start, int64_t count) {
    std::vector<Index> inner;
    for (const Index& point : points) {
      for (int64_t copy = 0; copy < (loop.vector ? 1 : count); ++copy) {
        const IndexExpr offset = loop.vector ? indices_.Lane(static_cast<int>(count)) : copy;
        const Index parts = indices_.Delinearize(start + offset, Pick(walk.nest.sizes, loop.dims));
        inner.push_back(point);
        for (size_t i = 0; i < parts.size(); ++i) inner.back()[loop.dims[i]] = parts[i];
      }
    }
    WalkLoop(walk, depth + 1, inner);
  };
  int64_t done = 0;  // Iterations, counted through all the pieces of the loop.
  auto piece = [&](int64_t start, int64_t step, int64_t count) {
    if (count == 0 || step == 0) return;
    auto body = [&](const IndexExpr& i) { iteration(i * step + start, step); };
    if (const auto part = walk.parts.find(depth); part != walk.parts.end()) {
      // A piece of one iteration does not depend on its loop, but only one task may compute it.
      For(indices_.Clamp(part->second.first - done, {0, count}),
          indices_.Clamp(part->second.second - done, {0, count}), {0, count - 1}, walk.carried,
          [&](const IndexExpr& i) { count == 1 ? Fence([&] { body(0); }) : body(i); });
    } else if (loop.unrolled) {
      for (int64_t i = 0; i < count; ++i) body(i);
    } else {
      // A short piece is one block, rather than one of every level.
      std::span<const int64_t> lengths = loop.blocks;
      while (lengths.size() > 1 && count <= lengths[lengths.size() - 2]) {
        lengths = lengths.first(lengths.size() - 1);
      }
      WalkBlock(walk, lengths, 0, count, count, body);
    }
    done += count;
  };
  int64_t start = 0;
  for (int64_t end : Concat(loop.breaks, {loop.extent})) {
    const int64_t remainder = (end - start) % loop.step;
    piece(start, loop.step, (end - start) / loop.step);
    piece(end - remainder, remainder, 1);
    start = end;
  }
}

void LoopBuilder::ForEach(const LoopNest& nest, Values& carried, NestBody body) {
  ForEach(nest, carried, kNoBlocks, body);
}

void LoopBuilder::ForEach(const LoopNest& nest, Values& carried, BlockBody in_block,
                          NestBody body) {
  if (Product(nest.sizes) == 0) return;
  Walk walk{nest, carried, in_block, body};
  WalkLoop(walk, 0, {Index(nest.sizes.size())});
}

void LoopBuilder::WalkTiles(Walk& walk, const Share& share) {
  const std::vector<Loop>& loops = walk.nest.loops;
  Dims counts;
  for (const Loop& loop : loops)
    counts.push_back(loop.tile == 0 ? 1 : CeilDiv(loop.Iterations(), loop.tile / loop.step));
  For(Product(counts), share, [&](const IndexExpr& number) {
    const Index tile = indices_.Delinearize(number, counts);
    for (size_t i = 0; i < loops.size(); ++i) {
      const int64_t length = loops[i].tile / loops[i].step;
      if (counts[i] > 1) walk.parts[i] = {tile[i] * length, (tile[i] + 1) * length};
    }
    WalkLoop(walk, 0, {Index(walk.nest.sizes.size())});
  });
}

void LoopBuilder::ForEach(const LoopNest& nest, const Share& share, NestBody body) {
  if (Product(nest.sizes) == 0) return;
  Values none;
  Walk walk{nest, none, kNoBlocks, body};
  if (nest.loops.empty() || std::ranges::any_of(nest.loops, &Loop::tile))
    return WalkTiles(walk, share);
  if (share.count > 1) {
    const int64_t shared = share.loop.value_or(SharedLoop(nest, share.count));
    const int64_t iterations = nest.loops[shared].Iterations();
    walk.parts[shared] = {indices_.FloorDiv(share.index * iterations, share.count),
                          indices_.FloorDiv((share.index + 1) * iterations, share.count)};
  }
  WalkLoop(walk, 0, {Index(nest.sizes.size())});
}

}  // namespace hlocc
