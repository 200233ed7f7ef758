// Each array in the module is a node, with edges back to the arrays that it is made from. An
// instruction that cares about an operand puts a limit on that node, and limits then flow back
// along the edges. The tightest goes first, so that each node is visited once for each kind.
#include "lib/io/random_values.h"

#include <absl/container/flat_hash_map.h>

#include <array>
#include <cmath>
#include <limits>

#include "lib/ir/elided.h"

namespace hlocc {
namespace {

constexpr double kNoLimit = std::numeric_limits<double>::infinity();
constexpr double kIntegerCount = 100;

enum LimitKind : uint8_t {
  kCount,      // An integer is below it.
  kPositive,   // Any limit at all means that a float is positive.
  kMagnitude,  // A float's absolute value is below it.
  kLimitKinds,
};
using Limits = std::array<double, kLimitKinds>;

// The nodes of a value: one for an array, and a tree for a tuple.
struct Value {
  int64_t node = -1;
  std::shared_ptr<const std::vector<Value>> elements;
};

class UseAnalysis {
 public:
  explicit UseAnalysis(const Module& module) {
    for (const Computation* computation : module.Computations()) {
      for (const Instruction* inst : computation->instructions()) {
        Value value = Trace(*inst);
        values_[inst] = std::move(value);
        AddLimits(*inst);
      }
    }
    Propagate();
  }

  const Value& ValueOf(const Instruction* inst) const { return values_.at(inst); }
  const Limits& LimitsOf(const Value& array) const { return nodes_[array.node].limits; }

 private:
  struct Source {
    int64_t node;
    bool copies_values;  // Rather than computing with them.
  };
  struct Node {
    Limits limits = {kNoLimit, kNoLimit, kNoLimit};
    absl::InlinedVector<Source, 2> sources;
  };
  struct Demand {
    LimitKind kind;
    double limit;
    int64_t node;
  };

  Value NewValue(const Shape& shape) {
    if (!shape.is_tuple()) {
      nodes_.emplace_back();
      return {std::ssize(nodes_) - 1};
    }
    std::vector<Value> elements;
    for (const Shape& element : shape.elements()) elements.push_back(NewValue(element));
    return {.elements = std::make_shared<const std::vector<Value>>(std::move(elements))};
  }

  void Connect(const Value& to, const Value& from, bool copies_values = true) {
    if (to.node >= 0 && from.node >= 0)
      nodes_[to.node].sources.push_back({from.node, copies_values});
    if (!to.elements || !from.elements) return;
    for (size_t i = 0; i < std::min(to.elements->size(), from.elements->size()); ++i) {
      Connect((*to.elements)[i], (*from.elements)[i], copies_values);
    }
  }

  void ConnectCall(const Value& result, const Computation& callee,
                   std::span<Instruction* const> arguments) {
    const auto [cached, is_new] = parameters_.try_emplace(&callee);
    if (is_new) cached->second = callee.Parameters();
    for (size_t i = 0; i < std::min(arguments.size(), cached->second.size()); ++i) {
      Connect(ValueOf(cached->second[i]), ValueOf(arguments[i]));
    }
    Connect(result, ValueOf(callee.root()));
  }

  Value Trace(const Instruction& inst) {
    const std::span<Instruction* const> operands(inst.operands().data(), inst.operands().size());
    if (inst.Is(Opcode::kGetTupleElement)) {
      return (*ValueOf(operands[0]).elements)[inst.Get(attr::kIndex)];
    }
    if (inst.Is(Opcode::kTuple)) {
      std::vector<Value> elements;
      for (const Instruction* operand : operands) elements.push_back(ValueOf(operand));
      return {.elements = std::make_shared<const std::vector<Value>>(std::move(elements))};
    }
    Value value = NewValue(inst.shape());
    if (inst.Is(Opcode::kConditional)) {
      size_t next = 1;
      for (const Computation* branch : inst.Branches()) {
        ConnectCall(value, *branch, operands.subspan(next++, 1));
      }
    } else if (inst.HasTrait(kControlFlow) || inst.Is(Opcode::kFusion)) {
      for (const Computation* callee : inst.CalledComputations())
        ConnectCall(value, *callee, operands);
    } else if (inst.HasTrait(kMovesData) || inst.IsElementwise() || inst.Is(Opcode::kCopy) ||
               inst.Is(Opcode::kBitcast) || inst.Is(Opcode::kOptBarrier)) {
      const bool copies_values = !inst.IsElementwise() || operands.size() == 1;
      for (const Instruction* operand : operands) {
        // Indices and predicates choose values, and do not become them.
        if (operand->type() == inst.type() || inst.Is(Opcode::kConvert)) {
          Connect(value, ValueOf(operand), copies_values && !inst.HasTrait(kExpensive));
        }
        if (inst.Is(Opcode::kGather) || inst.Is(Opcode::kDynamicSlice)) break;
      }
    }
    return value;
  }

  void Limit(const Instruction* array, LimitKind kind, double limit) {
    if (const int64_t node = ValueOf(array).node; node >= 0)
      demands_.push_back({kind, limit, node});
  }

  // `starts` index the dimensions `indexed` of `array`, where windows of `sizes` must fit.
  void LimitStarts(const Instruction* starts, const Instruction* array, const Dims& indexed,
                   const Dims& sizes) {
    for (int64_t d : indexed)
      Limit(starts, kCount, static_cast<double>(array->dims()[d] - sizes[d] + 1));
  }

  void LimitSliceStarts(const Instruction& inst, int64_t first, const Dims& sizes) {
    const bool has_one_vector = inst.operand_count() == first + 1;
    for (int64_t d = 0; d < inst.operand(0)->rank(); ++d) {
      LimitStarts(inst.operand(has_one_vector ? first : first + d), inst.operand(0), {d}, sizes);
    }
  }

  void LimitScatterStarts(const Instruction& scatter) {
    const Instruction* array = scatter.operand(0);
    const Dims windowed = OtherDims(array->rank(), scatter.Get(attr::kInsertedWindowDims),
                                    scatter.Get(attr::kInputBatchingDims));
    const Dims window =
        Pick(scatter.operands().back()->dims(), scatter.Get(attr::kUpdateWindowDims));
    Dims sizes(array->rank(), 1);
    for (size_t i = 0; i < windowed.size(); ++i) sizes[windowed[i]] = window[i];
    LimitStarts(scatter.operand(scatter.operand_count() / 2), array,
                scatter.Get(attr::kScatterDimsToOperandDims), sizes);
  }

  // A one-hot encoding compares labels with a (broadcast) iota.
  void LimitLabels(const Instruction* labels, const Instruction* other) {
    if (const auto found = iota_sizes_.find(other); found != iota_sizes_.end()) {
      Limit(labels, kCount, static_cast<double>(found->second));
    }
  }

  // A sum of `terms` products with weights in this range keeps the variance of the other factor.
  void LimitWeights(const Instruction* weights, int64_t terms) {
    Limit(weights, kMagnitude, std::sqrt(3.0 / static_cast<double>(std::max<int64_t>(terms, 1))));
  }

  void AddLimits(const Instruction& inst) {
    switch (inst.opcode()) {
      case Opcode::kGather:
        return LimitStarts(inst.operand(1), inst.operand(0), inst.Get(attr::kStartIndexMap),
                           inst.Get(attr::kSliceSizes));
      case Opcode::kScatter:
        return LimitScatterStarts(inst);
      case Opcode::kDynamicSlice:
        return LimitSliceStarts(inst, 1, inst.dims());
      case Opcode::kDynamicUpdateSlice:
        return LimitSliceStarts(inst, 2, inst.operand(1)->dims());
      case Opcode::kSetDimensionSize:
        return Limit(inst.operand(1), kCount,
                     static_cast<double>(inst.dims()[inst.Get(attr::kDimensions)[0]] + 1));
      case Opcode::kIota:
        iota_sizes_[&inst] = inst.dims()[inst.Get(attr::kIotaDimension)];
        return;
      case Opcode::kBroadcast:
      case Opcode::kReshape:
        if (const auto found = iota_sizes_.find(inst.operand(0)); found != iota_sizes_.end()) {
          iota_sizes_.emplace(&inst, int64_t{found->second});
        }
        return;
      case Opcode::kCompare:
        LimitLabels(inst.operand(0), inst.operand(1));
        return LimitLabels(inst.operand(1), inst.operand(0));
      case Opcode::kLog:
      case Opcode::kSqrt:
      case Opcode::kRsqrt:
      case Opcode::kPower:
        return Limit(inst.operand(0), kPositive, 0);
      case Opcode::kDot:
        return LimitWeights(inst.operand(1), Product(Pick(inst.operand(1)->dims(),
                                                          inst.Get(attr::kRhsContractingDims))));
      case Opcode::kConvolution: {
        const ConvLabels& labels = inst.Get(attr::kDimLabels);
        const Dims summed = Concat({labels.kernel_input_feature}, labels.kernel_spatial);
        return LimitWeights(inst.operand(1), Product(Pick(inst.operand(1)->dims(), summed)));
      }
      default:
        return;
    }
  }

  void Propagate() {
    std::ranges::stable_sort(demands_, {}, &Demand::limit);
    std::vector<int64_t> pending;
    for (const Demand& demand : demands_) {
      pending = {demand.node};
      while (!pending.empty()) {
        Node& node = nodes_[pending.back()];
        pending.pop_back();
        if (node.limits[demand.kind] != kNoLimit) continue;
        node.limits[demand.kind] = demand.limit;
        for (const Source& source : node.sources) {
          if (source.copies_values || demand.kind != kMagnitude) pending.push_back(source.node);
        }
      }
    }
  }

  std::vector<Node> nodes_;
  std::vector<Demand> demands_;
  absl::flat_hash_map<const Instruction*, Value> values_;
  absl::flat_hash_map<const Instruction*, int64_t> iota_sizes_;
  absl::flat_hash_map<const Computation*, std::vector<Instruction*>> parameters_;
};

// SplitMix64: the standard library's distributions differ from one implementation to the next.
class Generator {
 public:
  explicit Generator(uint64_t seed) : state_(seed) {}

  double Uniform(double low, double high) {
    uint64_t z = state_ += 0x9E3779B97F4A7C15;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
    z = (z ^ z >> 27) * 0x94D049BB133111EB;
    return low + (high - low) * static_cast<double>((z ^ z >> 31) >> 11) * 0x1p-53;
  }

 private:
  uint64_t state_;
};

Literal RandomArray(const Shape& shape, const Limits& limits, Generator& generator) {
  const ElementType type = shape.type();
  Literal array(shape);
  const int64_t size = shape.element_count();
  if (!IsFloat(type) && !IsComplex(type)) {
    const int value_bits =
        type == ElementType::kPred ? 1 : BitWidth(type) - (IsSigned(type) ? 1 : 0);
    const double count = std::clamp(limits[kCount] == kNoLimit ? kIntegerCount : limits[kCount],
                                    1.0, std::ldexp(1.0, value_bits));
    for (int64_t i = 0; i < size; ++i)
      array.SetBits(i, static_cast<uint64_t>(generator.Uniform(0, count)));
    return array;
  }
  const double high = std::min(1.0, limits[kMagnitude]);
  const bool has_sign = IsComplex(type) || GetTypeInfo(type).format.mantissa_bits > 0;
  const double low = limits[kPositive] == kNoLimit && has_sign ? -high : high / 8;
  for (int64_t i = 0; i < size; ++i) {
    const double real = generator.Uniform(low, high);
    if (IsComplex(type)) {
      array.SetComplex(i, {real, generator.Uniform(-high, high)});
    } else {
      array.SetDouble(i, real);
    }
  }
  return array;
}

Literal RandomValue(const Shape& shape, const Value& value, const UseAnalysis& uses,
                    Generator& generator) {
  if (shape.is_array()) return RandomArray(shape, uses.LimitsOf(value), generator);
  if (!shape.is_tuple()) return Literal(shape);
  std::vector<Literal> elements;
  for (size_t i = 0; i < shape.elements().size(); ++i) {
    elements.push_back(RandomValue(shape.elements()[i], (*value.elements)[i], uses, generator));
  }
  return Literal::Tuple(std::move(elements));
}

std::vector<Literal> RandomValues(const Module& module, const std::vector<Instruction*>& insts,
                                  uint64_t seed) {
  if (insts.empty()) return {};
  const UseAnalysis uses(module);
  Generator generator(seed);
  std::vector<Literal> values;
  for (const Instruction* inst : insts) {
    values.push_back(RandomValue(inst->shape(), uses.ValueOf(inst), uses, generator));
  }
  return values;
}

}  // namespace

std::vector<Literal> RandomArguments(const Module& module, uint64_t seed) {
  return RandomValues(module, module.entry()->Parameters(), seed);
}

void FillElidedConstants(Module& module, uint64_t seed) {
  const std::vector<Instruction*> constants = FillableConstants(module);
  // Not the stream that the arguments of the same seed come from.
  const std::vector<Literal> values = RandomValues(module, constants, ~seed);
  for (size_t i = 0; i < constants.size(); ++i) constants[i]->Set(attr::kLiteral(values[i]));
}

}  // namespace hlocc
