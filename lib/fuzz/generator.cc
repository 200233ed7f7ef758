#include "lib/fuzz/generator.h"

#include <cmath>
#include <cstring>

#include "lib/eval/evaluator.h"
#include "lib/fuzz/generation.h"
#include "lib/fuzz/near_miss.h"
#include "lib/ir/rewrite.h"

namespace hlocc {
namespace generation {

double ExactLimit(ElementType type) {
  if (!IsInexact(type)) return kUnbounded;
  if (BitWidth(type) <= 8) return 4;  // Every such type reaches that far, and some little further.
  // Tame passes values through s32.
  const int digits = GetTypeInfo(ComponentType(type)).format.mantissa_bits + 1;
  return std::ldexp(1.0, std::min(digits, 30));
}

Generator::Generator(uint64_t seed, ModuleKind kind) : Chance(seed), kind_(kind) {
  test_.module = std::make_unique<Module>("random");
  kind == ModuleKind::kChain ? ChooseChainSizes() : ChooseSizes();
  shows_zero_signs_ = OneIn(3);
  favourite_type_ = kF32;
  favourite_type_ = OneIn(4) ? Type() : Choose({kF32, kF32, kF32, kS32, kS32, kF64, kBF16});
  for (auto family : {ElementwiseMakers(), MovementMakers(), ReductionMakers(), ControlFlowMakers(),
                      OrderMakers(), InexactMakers(), ExpandedMakers()}) {
    // Leaving some ops out makes the others meet more often.
    for (const OpMaker& maker : family) {
      const int weight = kind == ModuleKind::kNearMiss ? 1 : maker.weight;
      if (makers_.empty() || !OneIn(3)) makers_.insert(makers_.end(), weight, maker);
    }
  }
}

// Tiny modules try the most combinations. Small ones have whole vectors and remainders, medium ones
// long rows and several tiles of a product, and large ones do not fit in a cache.
void Generator::ChooseSizes() {
  enum Scale : uint8_t { kTiny, kSmall, kMedium, kLarge };
  const int64_t percent = Between(0, kind_ == ModuleKind::kNearMiss ? 59 : 99);
  const Scale scale = percent < 48   ? kTiny
                      : percent < 84 ? kSmall
                      : percent < 98 ? kMedium
                                     : kLarge;
  max_elements_ = std::array{128, 4096, 24'000, 600'000}[scale];
  sizes_ = {Between(1, 5), Between(2, 4)};
  if (scale >= kSmall) sizes_.push_back(Choose({7, 8, 9, 15, 16, 17, 24, 31, 32, 33}));
  if (scale >= kSmall) sizes_.push_back(Between(6, 70));
  if (scale == kMedium) {
    const int64_t row = Choose({128, 256, 512, 1024, 2048, 4096}) + Choose({-1, 0, 0, 1, 4, 75});
    const Dims shapes[] = {
        {row * Choose({1, 1, 5})},
        {Between(1, std::min<int64_t>(20'000 / row, 40)), row},
        {row, Between(1, std::min<int64_t>(20'000 / row, 40))},
        {Between(30, 140), Choose<int64_t>({32, 64, 128, Between(30, 140)})},
        {Between(2, 5), Between(16, 66), Between(16, 66)},
        {Between(1, 3), Between(5, 18), Between(5, 18), Choose({1, 3, 8, 16, 20})}};
    first_sizes_ = Choose(shapes);
  }
  if (scale == kLarge) {
    // A matrix, a batch of them or a batch of images.
    const int64_t elements = Between(40'000, Choose({100'000, 100'000, 100'000, 550'000}));
    const Dims inner[] = {{Between(20, 520)},
                          {Choose({32, 64, 128, 256})},
                          {Between(40, 200), Choose<int64_t>({3, 16, 64, Between(8, 130)})},
                          {Between(12, 34), Between(12, 34), Choose({3, 8, 20, 32})}};
    first_sizes_ = Choose(inner);
    first_sizes_.insert(first_sizes_.begin(), CeilDiv(elements, Product(first_sizes_)));
  }
  if (scale >= kMedium) {
    const int64_t wide = Between(65, scale == kLarge ? 300 : 140);
    sizes_ = Concat(first_sizes_, {sizes_[1], sizes_[2], Choose({32, 64, 96}), wide});
    makers_.insert(makers_.end(), scale == kLarge ? 16 : 4, RowChainMaker());
  }
  if (OneIn(3)) sizes_.push_back(1);
  if (OneIn(12)) sizes_.push_back(0);
}

// A few primes, so that the array can be cut in many ways that do not line up.
void Generator::ChooseChainSizes() {
  Dims primes(Between(1, 4));
  for (int64_t& prime : primes) prime = Choose({2, 2, 3, 3, 5, 7, 11, 13});
  int64_t elements = 1;
  for (const int64_t least = 12 << Between(0, 9); elements < least;) elements *= Choose(primes);
  first_sizes_ = {Choose({1, 1, 2, 3, 4}), elements};
  sizes_ = Concat(primes, {Between(1, 5), Between(6, 40)});
  max_elements_ = 2 * Product(first_sizes_);
}

Dims Generator::SomeDims(int64_t rank) {
  Dims dims;
  for (int64_t d = 0; d < rank; ++d) {
    if (OneIn(2)) dims.push_back(d);
  }
  return dims;
}

Dims Generator::Sizes(int64_t rank) {
  Dims sizes;
  for (int64_t d = 0; d < rank; ++d) {
    sizes.push_back(Size());
    if (!Fits(sizes)) sizes.back() = 1;
  }
  return Pick(sizes, Permutation(rank));
}

ElementType Generator::Type() {
  if (OneIn(2)) return favourite_type_;
  if (!OneIn(4)) return Choose({kF32, kF64, kS32, kS64, kU32, kS8, kU8, kS16, kBF16, kF16, kPred});
  // Not the types that lack a zero or a one.
  const auto type = static_cast<ElementType>(Between(0, static_cast<int>(kC128)));
  return type == ElementType::kF8E8M0FNU || type == ElementType::kS1 ? kC64 : type;
}

Literal Generator::RandomLiteral(const Shape& shape, bool wild) {
  const ElementType type = shape.type();
  const Literal edges = EdgeValues(type);
  const int width = ByteWidth(type);
  Literal literal(shape);
  for (int64_t i = 0, count = shape.element_count(); i < count; ++i) {
    // Drawing every element of a large array would take longer than the run.
    if (constexpr int64_t kDrawn = 512; i >= kDrawn) {
      const int64_t run = std::min(Between(1, 16), count - i);
      std::memcpy(literal.mutable_data() + i * width,
                  literal.data() + Between(0, kDrawn - run) * width, run * width);
      i += run - 1;
      continue;
    }
    const auto small = static_cast<double>(Between(IsUnsigned(type) ? 0 : -3, 3));
    if (IsComplex(type)) {
      literal.SetComplex(i, {small, static_cast<double>(Between(-3, 3))});
    } else if (type == kPred) {
      literal.SetInt(i, Between(0, 1));
    } else if (!wild) {
      literal.SetDouble(i, small == 0 && OneIn(2) ? -0.0 : small);
    } else if (OneIn(4)) {
      const int64_t edge = Between(0, edges.shape().element_count() - 1);
      std::memcpy(literal.mutable_data() + i * width, edges.data() + edge * width, width);
    } else if (IsFloat(type)) {
      literal.SetDouble(i, static_cast<double>(Between(-100'000, 100'000)) / 3001);
    } else {
      literal.SetBits(i, Bits());
    }
  }
  return literal;
}

Instruction* Generator::Argument(Literal value) {
  test_.arguments.push_back(std::move(value));
  return b().Parameter(std::ssize(test_.arguments) - 1, test_.arguments.back().shape());
}

Literal Generator::ValueOf(Instruction* x) {
  b().computation()->set_root(x);
  return Evaluate(*b().computation(), test_.arguments).value();
}

Value Generator::Source(const Shape& shape, bool wild) {
  const double bound = wild && IsFloat(shape.type()) ? kUnbounded : 3;
  constexpr int64_t kMaxConstant = 300;
  if (depth() == 0 && (shape.element_count() > kMaxConstant || !OneIn(5))) {
    return {Argument(RandomLiteral(shape, wild)), bound};
  }
  if (shape.element_count() <= kMaxConstant)
    return {b().Constant(RandomLiteral(shape, wild)), bound};
  // A large array in a nested computation is a pattern of iotas.
  const Shape counts = shape.WithType(kS32);
  Instruction* sum = b().Iota(counts, 0);
  for (int64_t d = 1; d < shape.rank(); ++d) {
    sum = b().Op(kAdd, {b().Op(kMultiply, {sum, b().SplatInt(counts, 3)}), b().Iota(counts, d)});
  }
  return {b().Convert(b().Op(kAnd, {sum, b().SplatInt(counts, 3)}), shape.type()), 3};
}

Value Generator::Small(ElementType type, const Dims& sizes) {
  return Source(Shape(type, sizes), /*wild=*/false);
}

Value Generator::Wild(ElementType type, const Dims& sizes) {
  return Source(Shape(type, sizes), /*wild=*/true);
}

Value Generator::Keys(Value x) {
  x = Tame({Convert(x, kS32).inst, kUnbounded}, 7);
  return {b().Convert(x.inst, Choose({kF32, kF32, kS32, kBF16, kF64})), x.bound};
}

Value Generator::WithoutNegativeZero(Value x) {
  if (IsInexact(x->type())) x.inst = b().Op(kAdd, {x.inst, b().Splat(x->shape(), 0)});
  return x;
}

Value Generator::Keep(Value x) {
  scopes_.back().values.push_back(x);
  return x;
}

Value Generator::Any() {
  if (offered_.inst != nullptr) return std::exchange(offered_, {});
  const int64_t count = std::ssize(scopes_.back().values);
  if (count == 0 || (depth() == 0 && OneIn(12))) {
    const Dims sizes = Sizes(Choose({0, 1, 1, 2, 2, 2, 2, 3, 3, 4}));
    const Shape shape(Type(), sizes);
    return Keep(Source(shape, OneIn(4)));
  }
  const int64_t reach = Choose<int64_t>({1, 1, 3, count});
  return scopes_.back().values[Between(std::max<int64_t>(count - reach, 0), count - 1)];
}

Value Generator::AnyOfRank(int64_t least) {
  Value x = Any();
  if (x->rank() < least) x = Any();
  return x->rank() >= least ? x : Fit(x, Sizes(least));
}

Value Generator::Obtain(ElementType type, const Dims& sizes) {
  Values fitting;
  for (const Value& value : scopes_.back().values) {
    if (value->dims() == sizes) fitting.push_back(value);
  }
  if (!fitting.empty() && !OneIn(3)) return Convert(Choose(fitting), type);
  if (OneIn(2)) return Convert(Fit(Any(), sizes), type);
  if (OneIn(2)) return Keep(Source(Shape(type, sizes), OneIn(5)));
  const Dims kept = SomeDims(std::ssize(sizes));
  const Value smaller = Small(type, Pick(sizes, kept));
  return {b().Broadcast(smaller.inst, sizes, kept), smaller.bound};
}

Instruction* Generator::Indices(const Dims& sizes, int64_t size) {
  const Shape shape(kS32, sizes);
  if (shape.element_count() <= 8 && OneIn(3)) {
    Literal known(shape);
    for (int64_t i = 0; i < shape.element_count(); ++i) known.SetInt(i, Between(-1, size + 1));
    return b().Constant(known);
  }
  Instruction* indices = Obtain(kS32, sizes).inst;
  if (OneIn(3)) return indices;
  if (OneIn(2)) indices = b().Op(kMultiply, {indices, b().SplatInt(shape, Between(2, 50))});
  indices = b().Op(kRemainder, {indices, b().SplatInt(shape, size + 1)});
  // As JAX wraps a negative index.
  Instruction* negative = b().Compare(Direction::kLt, indices, b().SplatInt(shape, 0));
  return b().Select(negative, b().Op(kAdd, {indices, b().SplatInt(shape, size)}), indices);
}

Instruction* Generator::Index(int64_t size) { return Indices({}, size); }

Value Generator::Convert(Value x, ElementType type) {
  if (x->type() == type) return x;
  if (IsComplex(x->type()) && !IsComplex(type)) x.inst = b().Op(Choose({kReal, kImag}), {x.inst});
  if (!IsInexact(x->type())) x.bound = BitWidth(x->type()) <= 8 ? 256 : kUnbounded;
  // Complex numbers always have a bound: with an infinite part, their arithmetic has no one answer.
  // Nor has the conversion of a NaN to a type without one.
  if (IsInexact(type) && (IsComplex(type) || BitWidth(type) < 8 || !OneIn(3))) {
    x = Tame(x, std::min(ExactLimit(type), IsInexact(x->type()) ? kUnbounded : 7));
  }
  return {b().Convert(x.inst, type), x.bound <= ExactLimit(type) ? x.bound : kUnbounded};
}

Value Generator::Tame(Value x, double bound) {
  if (x.bound <= bound || x->type() == kPred) return {x.inst, std::min(x.bound, bound)};
  // Clamping to a fraction would leave values whose sums round.
  const double limit = std::floor(std::min({bound, ExactLimit(x->type()), 7.0}));
  if (IsComplex(x->type())) {
    Instruction* real = Tame({b().Op(kReal, {x.inst}), x.bound}, limit).inst;
    return {b().Op(kComplex, {real, Tame({b().Op(kImag, {x.inst}), x.bound}, limit).inst}), limit};
  }
  if (IsFloat(x->type()) && x.bound != kUnbounded && OneIn(3)) {
    Instruction* low = b().Splat(x->shape(), -limit);
    return {b().Op(kClamp, {low, x.inst, b().Splat(x->shape(), limit)}), limit};
  }
  Instruction* whole = b().Convert(x.inst, kS32);
  whole = b().Op(kRemainder, {whole, b().Splat(whole->shape(), limit + 1)});
  return {IsFloat(x->type()) ? b().Convert(whole, x->type()) : whole, limit};
}

Value Generator::Summable(Value x, int64_t terms) {
  if (!IsInexact(x->type())) return x;
  const auto count = static_cast<double>(terms + 1);
  if (ExactLimit(x->type()) < 3 * count) x = Convert(x, IsComplex(x->type()) ? kC128 : kF32);
  return Tame(x, ExactLimit(x->type()) / count);
}

Value Generator::Arithmetic(Opcode opcode, Value x, Value y) {
  const ElementType type = x->type();
  if (!IsInexact(type)) return {b().Op(opcode, {x.inst, y.inst})};
  const double limit = ExactLimit(type);
  const double parts = IsComplex(type) ? 2 : 1;
  const auto bound = [&] {
    if (opcode == kMultiply) return std::max(x.bound, 1.0) * std::max(y.bound, 1.0) * parts;
    return opcode == kAdd || opcode == kSubtract ? x.bound + y.bound : std::max(x.bound, y.bound);
  };
  // A product that rounds might be fused, and a complex number must keep its bound.
  if (bound() > limit && (IsComplex(type) || (opcode == kMultiply && !IsNarrowFloat(type)))) {
    x = Tame(x, std::sqrt(limit / parts));
    y = Tame(y, std::sqrt(limit / parts));
  }
  return {b().Op(opcode, {x.inst, y.inst}), bound() <= limit ? bound() : kUnbounded};
}

// With more dimensions of size 1, or with fewer by merging the first.
Value Generator::Reshaped(Value x, int64_t rank) {
  Dims sizes = x->dims();
  while (std::ssize(sizes) < rank) sizes.insert(sizes.begin() + Between(0, std::ssize(sizes)), 1);
  for (; std::ssize(sizes) > std::max<int64_t>(rank, 1); sizes.erase(sizes.begin())) {
    sizes[1] *= sizes[0];
  }
  return {b().Reshape(x.inst, sizes), x.bound};
}

Value Generator::Fit(Value x, const Dims& sizes) {
  if (x->shape().element_count() == Product(sizes)) return {b().Reshape(x.inst, sizes), x.bound};
  if (x->shape().element_count() == 0) return Small(x->type(), sizes);
  if (sizes.empty()) return {b().Reshape(Fit(x, {1}).inst, {}), x.bound};
  x = Reshaped(x, std::ssize(sizes));
  std::vector<SliceDim> slice;
  std::vector<PadDim> padding;
  Dims kept;
  for (int64_t d = 0; d < x->rank(); ++d) {
    const int64_t spare = x->dims()[d] - sizes[d];
    const int64_t start = Between(0, std::max<int64_t>(spare, 0));
    slice.push_back({start, start + std::min(sizes[d], x->dims()[d]), 1});
    if (x->dims()[d] == 1 && sizes[d] > 1) continue;
    const int64_t low = Between(0, std::max<int64_t>(-spare, 0));
    padding.push_back({low, std::max<int64_t>(-spare, 0) - low, 0});
    kept.push_back(d);
  }
  Instruction* inst = b().Slice(x.inst, slice);
  inst = b().Reshape(inst, Pick(inst->dims(), kept));
  if (inst->dims() != Pick(sizes, kept)) {
    inst = b().Op(kPad, {inst, b().Splat(Shape(x->type()), 1)}, {attr::kPadding(padding)});
  }
  return {b().Broadcast(inst, sizes, kept), std::max(x.bound, 1.0)};
}

void Generator::AddOps(int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const Value made = Choose(makers_).make(*this);
    // An op may grow an array, but not again and again.
    if (made.inst != nullptr &&
        made->shape().element_count() <= std::max<int64_t>(2 * max_elements_, 2000))
      Keep(made);
  }
}

Computation* Generator::Nest(std::string name, absl::FunctionRef<Instruction*()> build) {
  Computation* computation = test_.module->AddComputation(std::move(name));
  scopes_.push_back({Builder(computation), {}});
  computation->set_root(build());
  scopes_.pop_back();
  return computation;
}

// The values that nothing reads, and a few that something does.
Instruction* Generator::Results() {
  Operands results = {Any().inst};
  const Users users(*b().computation());
  for (const Value& value : scopes_.back().values) {
    if (users.Of(value.inst).empty() || OneIn(10)) results.push_back(value.inst);
  }
  for (Instruction* result : shows_zero_signs_ ? results : Operands()) {
    if (!IsFloat(result->type()) || OneIn(3)) continue;
    if (BitWidth(result->type()) < 16) result = b().Convert(result, kF32);
    results.push_back(b().Op(kDivide, {b().Splat(result->shape(), 1), result}));
  }
  return results.size() == 1 ? results[0] : b().Tuple(results);
}

void Generator::AddMixedOps() {
  if (!first_sizes_.empty()) Keep(Source(Shape(favourite_type_, first_sizes_), OneIn(6)));
  AddOps(first_sizes_.empty() ? Choose({1, 2, 2, 2, 3, 3, 4, 5, 10}) : Between(1, 4));
}

// The indices of a chain are composed with those of whatever reads it, or is read by it.
void Generator::AddChain() {
  const Shape counts(Choose({kS32, kF32}), first_sizes_);
  Keep(OneIn(4) ? Value{b().Iota(counts, 1), static_cast<double>(counts.dim(1))}
                : Source(Shape(favourite_type_, first_sizes_), OneIn(2)));
  if (OneIn(6)) AddOps(1);
  Keep(LongChain(*this));
  makers_.clear();
  for (auto family : {MovementMakers(), ReductionMakers()}) {
    for (const OpMaker& maker : family) makers_.insert(makers_.end(), maker.weight, maker);
  }
  AddOps(Between(0, 2));
}

void Generator::AddProduct() {
  const Value product = TiledProduct(*this);
  max_elements_ = std::max(max_elements_, product->shape().element_count());
  scopes_.back().values = {product};
  makers_.clear();
  for (const OpMaker& maker : ElementwiseMakers())
    makers_.insert(makers_.end(), maker.weight, maker);
  AddOps(Between(0, 2));
}

TestCase Generator::Run() {
  constexpr size_t kMaxDepth = 8;
  scopes_.reserve(kMaxDepth);  // References to a builder outlive calls to Nest.
  Module& module = *test_.module;
  module.set_entry(Nest("main", [&] {
    if (kind_ == ModuleKind::kLongSum) return LongSum(*this);
    if (kind_ == ModuleKind::kProduct) {
      AddProduct();
    } else {
      kind_ == ModuleKind::kChain ? AddChain() : AddMixedOps();
    }
    return Results();
  }));
  RemoveDeadCode(module);
  if (kind_ == ModuleKind::kLongSum) {
    test_.promise = Promise::kBounded;
  } else {
    // Neither must change the results.
    Donate();
    if (OneIn(5)) AddLayouts();
  }
  return std::move(test_);
}

// A result can take the place of any argument that has as many bytes.
void Generator::Donate() {
  const Computation& entry = *test_.module->entry();
  const Shape& root = entry.root()->shape();
  std::vector<Instruction*> parameters = entry.Parameters();
  for (int64_t i = 0; i < root.leaf_count(); ++i) {
    const Shape& result = root.is_tuple() ? root.element(i) : root;
    std::vector<Instruction*> fitting = parameters;
    std::erase_if(fitting, [&](auto* p) { return p->shape().byte_size() != result.byte_size(); });
    if (fitting.empty() || OneIn(2)) continue;
    Instruction* donated = Choose(fitting);
    test_.module->header.aliases.push_back(
        {root.is_tuple() ? Dims{i} : Dims{}, donated->Get(attr::kParameterNumber), {}});
    std::erase(parameters, donated);
  }
}

void Generator::AddLayouts() {
  for (Instruction* inst : test_.module->entry()->instructions()) {
    // These have layouts that matter, or are what a bitcast reads.
    const bool matters = inst->Is(kBitcast) || inst->Is(kCustomCall) || inst->Is(kCopy);
    if (inst->rank() < 2 || inst->operands().empty() || matters) continue;
    Shape shape = inst->shape();
    shape.set_layout(std::make_shared<Layout>(Layout{Permutation(inst->rank())}));
    inst->set_shape(std::move(shape));
  }
}

}  // namespace generation

TestCase GenerateTestCase(uint64_t seed, ModuleKind kind) {
  TestCase test = kind == ModuleKind::kNearMiss ? generation::NearMiss(seed)
                                                : generation::Generator(seed, kind).Run();
  test.module->header.name = Format("seed_{}", seed);
  return test;
}

}  // namespace hlocc
