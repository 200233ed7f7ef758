// Random numbers as integer arithmetic on an iota of counters, which fuses like any other.
//
// `rng-bit-generator` has its state as an operand. `rng` and `rng-get-and-update-state` share a
// hidden counter instead, which becomes an ordinary value: each loop and conditional that draws
// numbers takes it in and hands it back. It is a pair of words. The low one starts at zero in the
// entry, and the high one is the stream that the target picks for each run.
#include <absl/container/flat_hash_map.h>

#include <numbers>

#include "lib/ir/custom_call.h"
#include "lib/ir/op_forms.h"
#include "passes/lower/call_inliner.h"
#include "passes/lower/lowering.h"

namespace hlocc {
namespace {

using enum Opcode;
constexpr ElementType kU32 = ElementType::kU32;
constexpr ElementType kU64 = ElementType::kU64;

Expr Low(Expr x) { return x.As(kU32); }
Expr High(Expr x) { return (x >> 32).As(kU32); }
Expr Join(Expr low, Expr high) { return low.As(kU64) | high.As(kU64) << 32; }
Expr Counts(Builder& b, int64_t count) { return {b, b.Iota(Shape(kU64, {count}), 0)}; }

Exprs Threefry(Expr key, Expr counter) {
  constexpr int kRotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
  Exprs keys = {Low(key), High(key)};
  keys.push_back(keys[0] ^ keys[1] ^ 0x1BD11BDA);
  Expr x = Low(counter) + keys[0];
  Expr y = High(counter) + keys[1];
  for (int group = 1; group <= 5; ++group) {
    for (const int rotation : std::span(kRotations).subspan(group % 2 == 1 ? 0 : 4, 4)) {
      x = x + y;
      y = (y << rotation | y >> (32 - rotation)) ^ x;
    }
    x = x + keys[group % 3];
    y = y + (keys[(group + 1) % 3] + group);
  }
  return {x, y};
}

// The four words of each of `blocks` blocks, counting up from the 128-bit (low, high).
Exprs Philox(Builder& b, Expr key, Expr low, Expr high, int64_t blocks) {
  const Expr lows = low + Counts(b, blocks);
  const Expr highs = high + (lows < low).As(kU64);
  Exprs x = {Low(lows), High(lows), Low(highs), High(highs)};
  const Exprs keys = {Low(key), High(key)};
  for (int64_t round = 0; round < 10; ++round) {
    const Expr first = x[0].As(kU64) * 0xD2511F53;
    const Expr second = x[2].As(kU64) * 0xCD9E8D57;
    x = {High(second) ^ x[1] ^ (keys[0] + round * 0x9E3779B9), Low(second),
         High(first) ^ x[3] ^ (keys[1] + round * 0xBB67AE85), Low(first)};
  }
  return x;
}

// Each of these gives u32 or u64 words of the sizes of `shape`, and advances the state.
Expr ThreefryWords(Builder& b, const Shape& shape, Exprs& state) {
  const bool wide = BitWidth(shape.type()) == 64;
  const Dims sizes = shape.rank() == 0 ? Dims{1} : shape.dims();
  const int64_t dim = ThreefryPairDim(sizes);
  Dims pairs = sizes;
  if (!wide) pairs[dim] = CeilDiv(sizes[dim], 2);
  const Exprs words = Threefry(state[0], (state[1] + Counts(b, Product(pairs))).Reshape(pairs));
  state[1] = state[1] + Product(pairs);
  if (wide) return Join(words[0], words[1]);
  pairs[dim] *= 2;
  return {b, b.SliceInDim(Stack(b, words, dim + 1).Reshape(pairs), dim, 0, sizes[dim])};
}

Expr PhiloxWords(Builder& b, const Shape& shape, Exprs& state) {
  const bool wide = BitWidth(shape.type()) == 64;
  const bool has_high = state.size() == 3;
  const int64_t blocks = CeilDiv(shape.element_count(), wide ? 2 : 4);
  Exprs words = Philox(b, state[0], state[1], state[has_high ? 2 : 0], blocks);
  const Expr before = std::exchange(state[1], state[1] + blocks);
  if (has_high) state[2] = state[2] + (state[1] < before).As(kU64);
  if (wide) words = {Join(words[0], words[1]), Join(words[2], words[3])};
  return {b, b.SliceInDim(Stack(b, words, 1).Flat(), 0, 0, shape.element_count())};
}

Instruction* ExpandBitGenerator(Builder& b, Instruction* inst) {
  const Shape shape = inst->shape().Leaves().back();
  Exprs state;
  for (int64_t i = 0; i < inst->operand(0)->dims()[0]; ++i)
    state.push_back(Expr(b, inst->operand(0)).At(i));
  const Expr words = inst->Get(attr::kRngAlgorithm) == RngAlgorithm::kThreeFry
                         ? ThreefryWords(b, shape, state)
                         : PhiloxWords(b, shape, state);
  const ElementType bits = IntegerType(BitWidth(shape.type()), /*is_signed=*/false);
  const Expr values = words.As(bits).BitsAs(shape.type()).Reshape(shape.dims());
  if (inst->shape().is_array()) return values;
  return b.Tuple({Stack(b, state, 0), values});
}

Expr UnitInterval(Expr bits, ElementType type) {
  const int digits = GetTypeInfo(type).format.mantissa_bits + 1;
  const Expr top = bits >> (64 - digits);
  const Expr whole = (digits < 32 ? top.As(ElementType::kS32) : top).As(type);
  return whole * whole.Real(std::ldexp(1.0, -digits));
}

// A flat array of the values of an `rng`.
Expr Draw(Builder& b, const Instruction& inst, Expr count, Expr stream, bool in_f64) {
  const Exprs in = OperandsOf(b, inst);
  const Exprs words = Philox(b, count.Int(kRngKey), count, stream, inst.shape().element_count());
  const Expr first = Join(words[0], words[1]);
  if (!IsFloat(inst.type())) {
    const Expr low = in[0].As(kU64);
    const Expr span = in[1].As(kU64) - low;
    return (low + first % span.Max(span.Int(1))).As(inst.type());
  }
  const ElementType type = WorkingType(inst.type(), in_f64);
  const Expr x = in[0].As(type);
  const Expr y = in[1].As(type);
  const Expr u = UnitInterval(first, type);
  if (inst.Get(attr::kDistribution) == Distribution::kNormal) {
    const Expr angle = u.Real(2 * std::numbers::pi) * UnitInterval(Join(words[2], words[3]), type);
    const Expr radius = ((u.Int(1) - u).Apply(kLog) * -2).Apply(kSqrt);
    return (x + y * (radius * angle.Apply(kCosine))).As(inst.type());
  }
  auto in_halves = [&] {  // The whole span may overflow.
    const Expr half = (y / 2 - x / 2) * u;
    return x + half + half;
  };
  const Expr drawn = (type == ElementType::kF64 ? x + (y - x) * u : in_halves()).As(inst.type());
  return (drawn < in[1].As(inst.type())).Select(drawn, in[0].As(inst.type()));
}

Shape CounterShape() { return Shape::Tuple({Shape(kU64), Shape(kU64)}); }

Instruction* FirstCounter(Builder& b) {
  return b.Tuple({Zeros(b, Shape(kU64)),
                  b.Op(kCustomCall, Shape(kU64), {}, {attr::kCustomCallTarget(kRngStreamTarget)})});
}

class CounterThreader {
 public:
  CounterThreader(Module& module, bool in_f64) : module_(module), in_f64_(in_f64) {
    for (const Computation* computation : module.Computations()) {
      if (std::ranges::any_of(computation->instructions(), [&](auto* i) { return Draws(*i); })) {
        drawing_.insert(computation);
      }
    }
  }

  absl::StatusOr<bool> Run() {
    if (!drawing_.contains(module_.entry())) return false;
    // The counter is threaded through loops and branches; a call is opened instead.
    if (std::ranges::any_of(drawing_, [&](const Computation* c) { return DrawsInCall(*c); })) {
      HLOCC_ASSIGN_OR_RETURN(const bool inlined, InlineCalls(module_));
      if (inlined) {
        HLOCC_RETURN_IF_ERROR(CounterThreader(module_, in_f64_).Run().status());
        return true;
      }
    }
    HLOCC_RETURN_IF_ERROR(Thread(*module_.entry(), nullptr).status());
    module_.RemoveUnusedComputations();
    return true;
  }

 private:
  bool Draws(const Instruction& inst) const {
    if (inst.Is(kRng) || inst.Is(kRngGetAndUpdateState)) return true;
    return !drawing_.empty() && std::ranges::any_of(inst.CalledComputations(),
                                                    [&](auto* c) { return drawing_.contains(c); });
  }

  bool DrawsInCall(const Computation& computation) const {
    return std::ranges::any_of(computation.instructions(),
                               [&](auto* inst) { return inst->Is(kCall) && Draws(*inst); });
  }

  // Expands the draws, starting from `counter` or else from the first. Returns the final counter.
  absl::StatusOr<Instruction*> Thread(Computation& computation, Instruction* counter) {
    HLOCC_RETURN_IF_ERROR(
        Rewrite(computation, [&](Builder& b, Instruction* inst) -> absl::StatusOr<Instruction*> {
          if (!Draws(*inst)) return nullptr;
          if (counter == nullptr) counter = FirstCounter(b);
          const Expr before(b, counter);
          if (inst->Is(kRng) || inst->Is(kRngGetAndUpdateState)) {
            const Exprs words = ElementsOf(b, before);
            const int64_t used =
                inst->Is(kRng) ? inst->shape().element_count() : inst->Get(attr::kDelta);
            counter = b.Tuple({words[0] + used, words[1]});
            return inst->Is(kRng)
                       ? Draw(b, *inst, words[0], words[1], in_f64_).Reshape(inst->dims())
                       : Stack(b, words, 0);
          }
          if (!inst->Is(kWhile) && !inst->Is(kConditional)) {
            return UnsupportedError("cannot draw random numbers inside a {}", inst->opcode());
          }
          HLOCC_ASSIGN_OR_RETURN(Instruction * both, inst->Is(kWhile)
                                                         ? While(b, *inst, before)
                                                         : Conditional(b, *inst, before));
          counter = b.Element(both, 1);
          return b.Element(both, 0);
        }).status());
    return counter;
  }

  // A copy that takes (argument, counter) and gives (result, counter).
  absl::StatusOr<Computation*> Threaded(const Computation& computation) {
    if (auto found = threaded_.find(&computation); found != threaded_.end()) return found->second;
    Builder b(module_.AddComputation(computation.name()));
    const Shape parameter = Shape::Tuple({computation.Parameters()[0]->shape(), CounterShape()});
    const Exprs in = ElementsOf(b, b.Parameter(0, parameter));
    b.computation()->set_root(InlineBody(b, computation, {in[0]}));
    HLOCC_ASSIGN_OR_RETURN(Instruction * counter, Thread(*b.computation(), in[1]));
    b.computation()->set_root(b.Tuple({b.computation()->root(), counter}));
    return threaded_[&computation] = b.computation();
  }

  absl::StatusOr<Instruction*> Conditional(Builder& b, const Instruction& inst, Expr counter) {
    Operands operands = inst.operands();
    for (Instruction*& operand : std::span(operands).subspan(1))
      operand = b.Tuple({operand, counter});
    Instruction* threaded = b.Clone(inst, std::move(operands));
    threaded->set_shape(Shape::Tuple({inst.shape(), CounterShape()}));
    for (const Computation* branch : inst.Branches()) {
      HLOCC_ASSIGN_OR_RETURN(Computation * copy, Threaded(*branch));
      threaded->ReplaceCalledComputation(branch, copy);
    }
    return threaded;
  }

  // The state is (value, counter), and the loop keeps its condition, and so its trip count.
  absl::StatusOr<Instruction*> While(Builder& b, const Instruction& inst, Expr counter) {
    const Computation& condition = *inst.Get(attr::kCondition);
    if (drawing_.contains(&condition)) return WhileDrawingInCondition(b, inst, counter);
    HLOCC_ASSIGN_OR_RETURN(Computation * body, Threaded(*inst.Get(attr::kBody)));
    Instruction* initial = b.Tuple({inst.operand(0), counter});
    Builder test(module_.AddComputation(condition.name()), &inst);
    const Expr value(test, test.Element(test.Parameter(0, initial->shape()), 0));
    test.computation()->set_root(InlineBody(test, condition, {value}));
    return b.Op(kWhile, initial->shape(), {initial},
                {attr::kCondition(test.computation()), attr::kBody(body)});
  }

  // A condition cannot hand the counter back, so it runs before the loop and at the end of the
  // body. The state is (value, counter, whether to go on).
  absl::StatusOr<Instruction*> WhileDrawingInCondition(Builder& b, const Instruction& inst,
                                                       Expr counter) {
    HLOCC_ASSIGN_OR_RETURN(const Computation* condition, Threaded(*inst.Get(attr::kCondition)));
    HLOCC_ASSIGN_OR_RETURN(const Computation* body, Threaded(*inst.Get(attr::kBody)));
    auto tested = [&](Builder& in, Instruction* pair) {
      const Exprs verdict = ElementsOf(in, InlineBody(in, *condition, {{in, pair}}));
      return in.Tuple({in.Element(pair, 0), verdict[1], verdict[0]});
    };
    Instruction* initial = tested(b, b.Tuple({inst.operand(0), counter}));
    Builder test(module_.AddComputation(condition->name()), &inst);
    test.computation()->set_root(test.Element(test.Parameter(0, initial->shape()), 2));
    Builder step(module_.AddComputation(body->name()), &inst);
    const Exprs state = ElementsOf(step, step.Parameter(0, initial->shape()));
    const Expr pair(step, step.Tuple({state[0], state[1]}));
    step.computation()->set_root(tested(step, InlineBody(step, *body, {pair})));
    return b.Op(kWhile, initial->shape(), {initial},
                {attr::kCondition(test.computation()), attr::kBody(step.computation())});
  }

  Module& module_;
  bool in_f64_;
  absl::flat_hash_set<const Computation*> drawing_;
  absl::flat_hash_map<const Computation*, Computation*> threaded_;
};

}  // namespace

absl::StatusOr<bool> ExpandRng(Module& module, bool in_f64) {
  HLOCC_ASSIGN_OR_RETURN(const bool threaded, CounterThreader(module, in_f64).Run());
  auto is_generator = [](const Instruction& inst) { return inst.Is(kRngBitGenerator); };
  HLOCC_ASSIGN_OR_RETURN(const bool expanded, ExpandIf(module, is_generator, ExpandBitGenerator));
  return threaded || expanded;
}

}  // namespace hlocc
