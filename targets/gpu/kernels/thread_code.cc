#include "targets/gpu/kernels/thread_code.h"

namespace hlocc {
namespace {

using lanes::Lanes;
using lanes::Term;

// With room for padding, and for a workspace of twice the size.
constexpr int64_t kMaxElementsOfNarrowOffsets = int64_t{1} << 28;

int OffsetBits(const GpuFunction& f) {
  auto is_large = [](const ArrayRef& x) { return Product(x.sizes) > kMaxElementsOfNarrowOffsets; };
  return llvm::any_of(f.inputs(), is_large) || llvm::any_of(f.outputs(), is_large) ? 64 : 32;
}

// Replaces each variable with a phi, which has its old value when control comes from `block`.
std::vector<llvm::PHINode*> MakePhis(ThreadCode::State& state, llvm::BasicBlock* block) {
  std::vector<llvm::PHINode*> phis;
  for (Lanes& variable : state) {
    phis.push_back(variable.b().CreatePHI(variable.type(), 2));
    phis.back()->addIncoming(variable.value(), block);
    variable = variable.With(phis.back());
  }
  return phis;
}

}  // namespace

ThreadCode::ThreadCode(GpuFunction& function)
    : f_(function),
      b_(f_.ir()),
      context_{b_, f_.job().arithmetic},
      integer_(b_.getIntNTy(OffsetBits(f_))),
      thread_(AsInt(f_.thread())),
      block_(AsInt(f_.block())) {}

llvm::Value* ThreadCode::Address(const ArrayRef& array, Lanes offset) {
  return b_.CreateInBoundsGEP(StorageType(b_.getContext(), array.type), array.base, offset.value());
}

Lanes ThreadCode::Load(const ArrayRef& array, Lanes offset) {
  return Of(b_.CreateAlignedLoad(StorageType(b_.getContext(), array.type), Address(array, offset),
                                 llvm::Align(ByteWidth(array.type))));
}

void ThreadCode::Store(const ArrayRef& array, Lanes offset, Lanes value) {
  b_.CreateAlignedStore(value.value(), Address(array, offset), llvm::Align(ByteWidth(array.type)));
}

Lanes ThreadCode::Read(const ArrayRef& array, Lanes offset) {
  return Of(arithmetic().FromStorage(Load(array, offset).value(), array.type));
}

void ThreadCode::Write(const ArrayRef& array, Lanes offset, Lanes value) {
  Store(array, offset, Of(arithmetic().ToStorage(value.value(), array.type)));
}

llvm::BasicBlock* ThreadCode::NewBlock(const char* name) {
  return llvm::BasicBlock::Create(b_.getContext(), name, b_.GetInsertBlock()->getParent());
}

void ThreadCode::If(Lanes condition, State& state, absl::FunctionRef<void()> body) {
  if (auto* known = llvm::dyn_cast<llvm::ConstantInt>(condition.value())) {
    if (known->isOne()) body();
    return;
  }
  const State initial = state;
  llvm::BasicBlock* before = b_.GetInsertBlock();
  llvm::BasicBlock* then = NewBlock("then");
  b_.SetInsertPoint(then);
  body();
  llvm::BasicBlock* end = b_.GetInsertBlock();
  llvm::BasicBlock* after = NewBlock("done");
  b_.CreateBr(after);
  llvm::BranchInst::Create(then, after, condition.value(), before);
  b_.SetInsertPoint(after);
  for (auto [phi, value] : llvm::zip(MakePhis(state, end), initial)) {
    phi->addIncoming(value.value(), before);
  }
}

void ThreadCode::If(Lanes condition, absl::FunctionRef<void()> body) {
  State none;
  If(condition, none, body);
}

void ThreadCode::While(State& state, absl::FunctionRef<Lanes()> condition,
                       absl::FunctionRef<void()> body) {
  If(condition(), state, [&] {
    llvm::BasicBlock* before = b_.GetInsertBlock();
    llvm::BasicBlock* loop = NewBlock("loop");
    b_.CreateBr(loop);
    b_.SetInsertPoint(loop);
    const std::vector<llvm::PHINode*> phis = MakePhis(state, before);
    body();
    llvm::Value* again = condition().value();
    for (auto [phi, value] : llvm::zip(phis, state)) {
      phi->addIncoming(value.value(), b_.GetInsertBlock());
    }
    llvm::BasicBlock* after = NewBlock("done");
    b_.CreateCondBr(again, loop, after);
    b_.SetInsertPoint(after);
  });
}

void ThreadCode::For(Term begin, Term end, int64_t step, State& state,
                     absl::FunctionRef<void(Lanes)> body) {
  state.push_back(begin.Like(thread_));
  While(
      state, [&] { return state.back() < end; },
      [&] {
        const Lanes i = state.back();
        state.pop_back();
        body(i);
        state.push_back(i + step);
      });
  state.pop_back();
}

void ThreadCode::For(Term begin, Term end, int64_t step, absl::FunctionRef<void(Lanes)> body) {
  State none;
  For(begin, end, step, none, body);
}

Lanes Quotient(Lanes x, int64_t divisor) {
  if (divisor == 1) return x;
  if (divisor == PowerOfTwoAbove(divisor)) return ShiftRightLogical(x, Log2(divisor));
  return x.With(x.b().CreateUDiv(x.value(), Term(divisor).Like(x).value()));
}

Lanes Remainder(Lanes x, int64_t divisor) {
  if (divisor == 1) return Term(0).Like(x);
  if (divisor == PowerOfTwoAbove(divisor)) return x & (divisor - 1);
  return x - Quotient(x, divisor) * divisor;
}

}  // namespace hlocc
