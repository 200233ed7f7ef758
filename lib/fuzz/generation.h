// The state that the generator's op makers share.
//
// A compiler may reassociate sums and fuse products, so results are comparable only if that changes
// nothing. Each float value therefore carries a bound: it holds whole numbers no larger than that,
// and sums and products are made only while their bounds fit in the mantissa. A value without a
// bound holds anything, NaN too, and goes only through ops that round once. `Tame` gives it a
// bound.
//
// A sum of products may be either zero. In some modules `Loose` then makes it +0, and the results
// show the sign of every zero. In the others, `Settled` does so before an op that can tell.
#pragma once

#include <absl/functional/function_ref.h>

#include <limits>
#include <span>
#include <vector>

#include "lib/fuzz/chance.h"
#include "lib/fuzz/generator.h"
#include "lib/ir/builder.h"

namespace hlocc::generation {

using enum Opcode;
using ElementType::kBF16, ElementType::kC128, ElementType::kC64, ElementType::kF16,
    ElementType::kF32, ElementType::kF64, ElementType::kPred, ElementType::kS16, ElementType::kS32,
    ElementType::kS64, ElementType::kS8, ElementType::kU32, ElementType::kU8;

inline constexpr double kUnbounded = std::numeric_limits<double>::infinity();

struct Value {
  Instruction* inst = nullptr;
  double bound = 0;  // For floats and complex numbers only.

  Instruction* operator->() const { return inst; }
};
using Values = std::vector<Value>;

inline bool IsInexact(ElementType type) { return IsFloat(ComponentType(type)); }
// The bound up to which the type has every whole number.
double ExactLimit(ElementType type);

class Generator;
struct OpMaker {
  int weight;
  Value (*make)(Generator&);
};
std::span<const OpMaker> ElementwiseMakers();
std::span<const OpMaker> MovementMakers();
std::span<const OpMaker> ReductionMakers();
std::span<const OpMaker> ControlFlowMakers();
std::span<const OpMaker> OrderMakers();
std::span<const OpMaker> InexactMakers();
std::span<const OpMaker> ExpandedMakers();
OpMaker RowChainMaker();

// Each of these is the heart of a module of its own kind.
Value LongChain(Generator& g);
Value TiledProduct(Generator& g);
Instruction* LongSum(Generator& g);

class Generator : public Chance {
 public:
  // For kNearMiss it makes a valid module to start from, in which rare ops are common.
  Generator(uint64_t seed, ModuleKind kind);
  TestCase Run();

  Dims SomeDims(int64_t rank);  // Ascending.

  // A module has a few favourite sizes and one favourite type, so that its values often fit
  // together.
  int64_t Size() { return Choose(sizes_); }
  Dims Sizes(int64_t rank);
  bool Fits(const Dims& sizes) const { return Product(sizes) <= max_elements_; }
  int64_t max_elements() const { return max_elements_; }
  ElementType Type();

  // Values of the computation being built; recent ones are likelier.
  Value Any();
  void OfferNext(Value x) { offered_ = x; }  // What Any gives next.
  Value AnyOfRank(int64_t least);
  Value Obtain(ElementType type, const Dims& sizes);
  Value Small(ElementType type, const Dims& sizes);  // New, with a bound of 3.
  Value Wild(ElementType type, const Dims& sizes);   // New, with edge values among any others.
  Value Keys(Value x);                               // With many ties, and without a NaN or a -0.
  Instruction* Index(int64_t size);                  // An s32 scalar, mostly in range.
  Instruction* Indices(const Dims& sizes, int64_t size);

  Value Convert(Value x, ElementType type);
  Value Fit(Value x, const Dims& sizes);
  Value Tame(Value x, double bound);  // An integer that needs taming comes back as s32.
  // Ready to be a term of a sum of `terms`, in a wider type if need be.
  Value Summable(Value x, int64_t terms);
  Value Arithmetic(Opcode opcode, Value x, Value y);
  Value Loose(Value x) { return shows_zero_signs_ ? WithoutNegativeZero(x) : x; }
  Value Settled(Value x) { return shows_zero_signs_ ? x : WithoutNegativeZero(x); }

  // Only at the top level.
  Instruction* Argument(Literal value);
  Literal ValueOf(Instruction* x);

  Builder& b() { return scopes_.back().builder; }
  int64_t depth() const { return std::ssize(scopes_) - 1; }
  Value Keep(Value x);
  void AddOps(int64_t count);
  // Builds a computation. `build` sees an empty scope, and returns the root.
  Computation* Nest(std::string name, absl::FunctionRef<Instruction*()> build);

 private:
  struct Scope {
    Builder builder;
    Values values;
  };

  Literal RandomLiteral(const Shape& shape, bool wild);
  Value Source(const Shape& shape, bool wild);
  Value Reshaped(Value x, int64_t rank);
  Value WithoutNegativeZero(Value x);
  void ChooseSizes();
  void ChooseChainSizes();
  void AddMixedOps();
  void AddChain();
  void AddProduct();
  Instruction* Results();
  void Donate();
  void AddLayouts();

  ModuleKind kind_;
  TestCase test_;
  std::vector<Scope> scopes_;
  std::vector<OpMaker> makers_;  // Each as many times as its weight.
  Dims sizes_;
  Dims first_sizes_;  // In a chain, or a medium or large module, of the array that it starts from.
  int64_t max_elements_;
  ElementType favourite_type_;
  bool shows_zero_signs_;
  Value offered_;
};

}  // namespace hlocc::generation
