#include "targets/cpu/kernels/matrix_builder.h"

#include <llvm/IR/Module.h>

#include "targets/codegen/arithmetic/vectors.h"

namespace hlocc::small_matrix {
namespace {

// Columns of so few vectors are taken whole, under masks, rather than in a loop.
constexpr int64_t kMaxVectorsWithoutLoop = 2;

llvm::Type* WithLanes(llvm::Type* scalar, int count) {
  return count == 1 ? scalar : llvm::FixedVectorType::get(scalar, count);
}

llvm::AllocaInst* Alloca(llvm::IRBuilder<>& b, llvm::Type* type) {
  llvm::BasicBlock& entry = b.GetInsertBlock()->getParent()->getEntryBlock();
  return llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(type);
}

llvm::BasicBlock* NewBlock(llvm::IRBuilder<>& b, const char* name) {
  return llvm::BasicBlock::Create(b.getContext(), name, b.GetInsertBlock()->getParent());
}

// Continues in `block`, which follows all that has been emitted.
void Enter(llvm::IRBuilder<>& b, llvm::BasicBlock* block) {
  block->moveAfter(b.GetInsertBlock());
  b.SetInsertPoint(block);
}

llvm::Value* Offset(const Matrix& a, llvm::Value* base, Lanes i, int64_t step) {
  if (Known(i) == 0) return base;
  return i.b().CreateGEP(a.part, base, (step == 1 ? i : i * step).value());
}

llvm::Align AlignmentOf(const Matrix& a) { return llvm::Align(a.part->getScalarSizeInBits() / 8); }

Number Load(const Matrix& a, llvm::Value* address, int count) {
  auto load = [&](int64_t offset) {
    const Lanes i = a.code->Index(offset);
    return i.With(i.b().CreateAlignedLoad(WithLanes(a.part, count), Offset(a, address, i, 1),
                                          AlignmentOf(a)));
  };
  const Lanes re = load(0);
  return a.parts() == 1 ? Number(re) : Number(re, load(a.imaginary_step));
}

void Store(const Matrix& a, llvm::Value* address, int count, const Number& x) {
  auto store = [&](int64_t offset, Lanes part) {
    llvm::Value* value = Spread(part, count).value();
    part.b().CreateAlignedStore(value, Offset(a, address, a.code->Index(offset), 1),
                                AlignmentOf(a));
  };
  store(0, x.re);
  if (a.parts() == 2) store(a.imaginary_step, x.ImOrZero());
}

// 0, 1, 2 and so on, in the type of `like`.
Lanes Iota(Lanes like) {
  llvm::SmallVector<llvm::Constant*> numbers;
  for (int i = 0; i < like.count(); ++i) numbers.push_back(like.b().getIntN(like.bits(), i));
  return like.With(llvm::ConstantVector::get(numbers));
}

}  // namespace

std::optional<int64_t> Known(Lanes i) {
  const auto* known = llvm::dyn_cast<llvm::ConstantInt>(i.value());
  return known == nullptr ? std::nullopt : std::optional(known->getSExtValue());
}

Variable::Variable(const Number& initial)
    : slots_(initial.Map([](Lanes x) { return x.With(Alloca(x.b(), x.type())); })),
      type_(initial.re.type()) {
  Set(initial);
}

Number Variable::Get() const {
  return slots_.Map(
      [&](Lanes slot) { return slot.With(slot.b().CreateLoad(type_, slot.value())); });
}

void Variable::Set(const Number& x) const {
  x.re.b().CreateStore(x.re.value(), slots_.re.value());
  if (slots_.im) x.re.b().CreateStore(x.ImOrZero().value(), slots_.im->value());
}

// A matrix is made before any of its indices, so its address is known wherever they are. The
// outer of the two is taken to be the one with the longer step.
llvm::Value* Matrix::Address(Term i, Term j) const {
  if (std::abs(row_step) > std::abs(column_step)) return Transposed().Address(j, i);
  const Lanes column = code->Index(j);
  llvm::Value* start = Hoisted(column, [&] { return Offset(*this, data, column, column_step); });
  return Offset(*this, start, code->Index(i), row_step);
}

Number Matrix::operator()(Term i, Term j) const { return Load(*this, Address(i, j), lanes); }

Number Matrix::operator()(const Rows& r, Term j) const {
  return Load(*this, Address(r.first, j), lanes * code->form().row_lanes);
}

void Matrix::Set(Term i, Term j, const Number& x) const {
  if (!is_padded) return Store(*this, Address(i, j), lanes, x);
  // A processor cannot pass a scalar store on to the load of a vector around it.
  const int count = code->form().row_lanes;
  const Lanes row = code->Index(i);
  const Lanes lane = Spread(Resize(row & (count - 1), x.re.bits()), count);
  Set(Rows{.first = row & -count, .mask = Equal(lane, Iota(lane))}, j, x);
}

void Matrix::Set(const Rows& r, Term j, const Number& x) const {
  const Number merged = r.mask ? Choose(*r.mask, x, (*this)(r, j)) : x;
  Store(*this, Address(r.first, j), lanes * code->form().row_lanes, merged);
}

Matrix Matrix::Elements() const {
  Matrix view = *this;
  view.is_padded = false;
  return view;
}

Matrix Matrix::Transposed(bool wanted) const {
  if (!wanted) return *this;
  Matrix view = Elements();
  std::swap(view.rows, view.columns);
  std::swap(view.row_step, view.column_step);
  return view;
}

Matrix Matrix::From(Term i, Term j) const {
  Matrix view = Elements();
  llvm::Value* column = Offset(*this, data, code->Index(j), column_step);
  view.data = Offset(*this, column, code->Index(i), row_step);
  return view;
}

Matrix Matrix::Reversed(bool rows_too, bool columns_too) const {
  Matrix view = From(rows_too ? rows - 1 : 0, columns_too ? columns - 1 : 0);
  if (rows_too) view.row_step = -row_step;
  if (columns_too) view.column_step = -column_step;
  return view;
}

MatrixBuilder::MatrixBuilder(const lanes::Context& context, Form form, llvm::Value* scratch,
                             int64_t scratch_bytes)
    : context_(context), form_(form), scratch_(scratch), scratch_bytes_(scratch_bytes) {}

llvm::Type* MatrixBuilder::real_type() const {
  return is_single() ? b().getFloatTy() : b().getDoubleTy();
}

Lanes MatrixBuilder::Real(double x) const {
  return {context_, llvm::ConstantFP::get(WithLanes(real_type(), form_.lanes), x)};
}

Number MatrixBuilder::Zero() const {
  return IsComplex(form_.type) ? Number(Real(0), Real(0)) : Number(Real(0));
}

Lanes MatrixBuilder::Int32(int32_t x) const {
  return {context_, llvm::ConstantInt::getSigned(WithLanes(b().getInt32Ty(), form_.lanes), x)};
}

Lanes MatrixBuilder::Index(Term i) const {
  llvm::Type* type = b().getIntPtrTy(context_.module().getDataLayout());
  const Lanes zero(context_, llvm::Constant::getNullValue(type));
  return Resize(i.Like(zero), zero.bits());
}

// In a vector they are as wide as the numbers, so that their masks fit those.
Lanes MatrixBuilder::PositionIn(Term i, int count) const {
  const Lanes index = Index(i);
  if (count == 1) return index;
  auto narrow = [&] { return Resize(index, is_single() ? 32 : 64).value(); };
  return Spread(index.With(Hoisted(index, narrow)), count);
}

Lanes MatrixBuilder::Least(Lanes positions, int64_t known) const {
  if (form_.is_unrolled) return Index(known);
  if (form_.lanes == 1) return positions;
  return Index(positions.With(b().CreateIntMinReduce(Resize(positions, 32).value(), true)));
}

Lanes MatrixBuilder::Most(Lanes positions, int64_t known) const {
  if (form_.is_unrolled) return Index(known);
  if (form_.lanes == 1) return positions;
  return Index(positions.With(b().CreateIntMaxReduce(Resize(positions, 32).value(), true)));
}

Lanes MatrixBuilder::Any(Lanes mask) const {
  return form_.lanes == 1 ? mask : mask.With(b().CreateOrReduce(mask.value()));
}

void MatrixBuilder::For(Term begin, Term end, Body body) const {
  const std::optional<int64_t> first = Known(Index(begin));
  const std::optional<int64_t> last = Known(Index(end));
  if (!form_.is_unrolled || !first || !last) return Loop(begin, end, body);
  for (int64_t i = *first; i < *last; ++i) body(Index(i));
}

void MatrixBuilder::ForDown(Term begin, Term end, Body body) const {
  const Lanes last = Index(end) - 1;
  For(0, Index(end) - Index(begin), [&](Lanes i) { body(last - i); });
}

void MatrixBuilder::Loop(Term begin, Term end, Body body) const {
  const Lanes first = Index(begin);
  const Lanes limit = Index(end);
  if (Known(first) && Known(limit) && Known(limit - first) == 1) return body(first);
  If(first < limit, [&] {
    llvm::BasicBlock* before = b().GetInsertBlock();
    llvm::BasicBlock* loop = NewBlock(b(), "for");
    llvm::BasicBlock* after = NewBlock(b(), "after");
    b().CreateBr(loop);
    Enter(b(), loop);
    llvm::PHINode* index = b().CreatePHI(first.type(), 2);
    body(first.With(index));
    const Lanes next = first.With(index) + 1;
    index->addIncoming(first.value(), before);
    index->addIncoming(next.value(), b().GetInsertBlock());
    b().CreateCondBr(NotEqual(next, limit).value(), loop, after);
    Enter(b(), after);
  });
}

void MatrixBuilder::If(Lanes condition, absl::FunctionRef<void()> body) const {
  if (const std::optional<int64_t> known = Known(condition)) {
    if (*known != 0) body();
    return;
  }
  llvm::BasicBlock* then = NewBlock(b(), "then");
  llvm::BasicBlock* after = NewBlock(b(), "after");
  b().CreateCondBr(condition.value(), then, after);
  Enter(b(), then);
  body();
  b().CreateBr(after);
  Enter(b(), after);
}

void MatrixBuilder::While(absl::FunctionRef<Lanes()> condition,
                          absl::FunctionRef<void()> body) const {
  llvm::BasicBlock* header = NewBlock(b(), "while");
  llvm::BasicBlock* inside = NewBlock(b(), "body");
  llvm::BasicBlock* after = NewBlock(b(), "after");
  b().CreateBr(header);
  Enter(b(), header);
  b().CreateCondBr(condition().value(), inside, after);
  Enter(b(), inside);
  body();
  b().CreateBr(header);
  Enter(b(), after);
}

void MatrixBuilder::ForChosen(Lanes position, Term begin, Term end,
                              absl::FunctionRef<void(Lanes, Lanes)> body) const {
  const Lanes all = position.With(b().getTrue());
  if (form_.lanes == 1 && (!form_.is_unrolled || form_.row_lanes > 1))
    return If(position >= Index(begin), [&] { body(position, all); });
  // Unrolled code has only constant indices here, or the matrix could not stay in registers.
  For(begin, end, [&](Lanes i) {
    const Lanes mask = Equal(position, Position(i));
    if (form_.is_unrolled && form_.lanes > 1) return body(i, mask);
    If(Any(mask), [&] { body(i, form_.lanes == 1 ? all : mask); });
  });
}

void MatrixBuilder::ForRows(Term begin, int64_t end,
                            absl::FunctionRef<void(const Rows&)> body) const {
  const int count = form_.row_lanes;
  if (count == 1) return For(begin, end, [&](Lanes i) { body({.first = i}); });
  const std::optional<int64_t> known = Known(Index(begin));
  const Lanes start = PositionIn(begin, count);
  const int64_t vectors = CeilDiv(end, count);
  if (form_.is_unrolled || vectors <= kMaxVectorsWithoutLoop) {
    if (known >= end) return;
    for (int64_t first = known.value_or(0) & -count; first < end; first += count) {
      Rows rows = {Index(first), Iota(start) + first};
      if (!known || *known > first) rows.mask = Iota(start) + first >= start;
      body(rows);
    }
    return;
  }
  const Lanes first_vector = Index(begin) >> std::countr_zero(static_cast<unsigned>(count));
  const Variable numbers((start & -count) + Iota(start));
  Loop(first_vector, vectors, [&](Lanes i) {
    Rows rows = {i * count, *numbers};
    if (known != 0) rows.mask = *numbers >= start;
    body(rows);
    numbers.Set(*numbers + count);
  });
}

Lanes MatrixBuilder::IsBefore(const Rows& r, Term row) const {
  return r.numbers ? *r.numbers < PositionIn(row, form_.row_lanes) : r.first < Index(row);
}

Number MatrixBuilder::FoldRows(Term begin, int64_t end, const Number& zero, Step step,
                               absl::FunctionRef<Lanes(Lanes, Lanes)> merge) const {
  const Variable total(Spread(zero, form_.lanes * form_.row_lanes));
  ForRows(begin, end, [&](const Rows& r) {
    const Number before = total.Get();
    const Number after = step(before, r);
    total.Set(r.mask ? Choose(*r.mask, after, before) : after);
  });
  return total.Get().Map([&](Lanes x) {
    for (int half = form_.row_lanes / 2; half > 0; half /= 2) {
      const Lanes low = x.With(SliceLanes(b(), x.value(), 0, half));
      x = merge(low, x.With(SliceLanes(b(), x.value(), half, half)));
    }
    return x;
  });
}

Number MatrixBuilder::SumRows(Term begin, int64_t end, const Number& zero, Step step) const {
  return FoldRows(begin, end, zero, step, [](Lanes x, Lanes y) { return x + y; });
}

Lanes MatrixBuilder::LargestInRows(Term begin, int64_t end,
                                   absl::FunctionRef<Lanes(Lanes, const Rows&)> step) const {
  auto fold = [&](const Number& largest, const Rows& r) -> Number { return step(largest.re, r); };
  auto merge = [](Lanes x, Lanes y) { return lanes::Intrinsic(llvm::Intrinsic::smax, {x, y}); };
  return FoldRows(begin, end, Bits(Real(0)), fold, merge).re;
}

int64_t MatrixBuilder::Alignment() const { return std::min(64, form_.lanes * form_.row_lanes * 8); }

llvm::Value* MatrixBuilder::OnStack(int64_t bytes) {
  llvm::AllocaInst* memory = Alloca(b(), llvm::ArrayType::get(b().getInt8Ty(), bytes));
  memory->setAlignment(llvm::Align(std::min<int64_t>(Alignment(), 16)));
  b().CreateLifetimeStart(memory);
  return on_stack_.emplace_back(memory);
}

void MatrixBuilder::Release() {
  for (llvm::Value* memory : std::exchange(on_stack_, {})) b().CreateLifetimeEnd(memory);
}

llvm::Value* MatrixBuilder::InScratch(int64_t bytes) {
  const int64_t offset = std::exchange(used_bytes_, used_bytes_ + RoundUp(bytes, Alignment()));
  HLOCC_CHECK(used_bytes_ <= scratch_bytes_);
  return b().CreatePtrAdd(scratch_, Index(offset).value());
}

Matrix MatrixBuilder::View(llvm::Value* data, int64_t rows, int64_t columns,
                           ElementType type) const {
  const int64_t parts = IsComplex(type) ? 2 : 1;
  llvm::Type* part = StorageType(b().getContext(), ComponentType(type));
  return {this, data, part, rows, columns, parts, parts * rows, parts - 1};
}

Matrix MatrixBuilder::New(int64_t rows, int64_t columns, ElementType type, int row_lanes) {
  int64_t padded = RoundUp(rows, row_lanes);
  if (form_.lanes > 1 && !form_.is_unrolled && columns > 1 &&
      padded * form_.lanes * ByteWidth(type) % kAliasingBytes == 0) {
    ++padded;
  }
  const int64_t bytes = padded * columns * form_.lanes * ByteWidth(type);
  const bool is_on_stack = form_.is_unrolled || scratch_ == nullptr;
  Matrix a = View(is_on_stack ? OnStack(bytes) : InScratch(bytes), padded, columns, type);
  a.rows = rows;
  a.lanes = form_.lanes;
  a.is_padded = row_lanes > 1;
  a.row_step = a.is_padded ? 1 : a.row_step * form_.lanes;
  a.column_step *= form_.lanes;
  a.imaginary_step *= a.is_padded ? padded : form_.lanes;
  return a;
}

Matrix MatrixBuilder::NewMatrix(int64_t rows, int64_t columns, ElementType type) {
  return New(rows, columns, type, form_.row_lanes);
}

Matrix MatrixBuilder::NewList(int64_t count, ElementType type) { return New(count, 1, type, 1); }

void MatrixBuilder::Fill(const Matrix& a, double diagonal) const {
  For(0, a.columns, [&](Lanes j) {
    ForRows(0, a.rows, [&](const Rows& r) {
      if (diagonal == 0) return a.Set(r, j, Real(0));
      const Lanes is_diagonal =
          r.numbers ? Equal(*r.numbers, PositionIn(j, form_.row_lanes)) : Equal(r.first, j);
      const Lanes one = Spread(Real(diagonal), form_.lanes * form_.row_lanes);
      a.Set(r, j, Select(is_diagonal, one, 0));
    });
  });
}

void MatrixBuilder::Copy(const Matrix& to, const Matrix& from) const {
  For(0, to.columns,
      [&](Lanes j) { For(0, to.rows, [&](Lanes i) { to.Elements().Set(i, j, from(i, j)); }); });
}

}  // namespace hlocc::small_matrix
