#include "passes/simplify/queries.h"

#include <cmath>
#include <cstring>
#include <limits>

#include "lib/analysis/interval.h"
#include "lib/ir/kernel_plan.h"
#include "passes/simplify/optimization.h"

namespace hlocc {

bool CanOptimize(const Module& module) {
  for (const Computation* computation : module.Computations()) {
    for (const Instruction* inst : computation->instructions()) {
      if (inst->Is(Opcode::kBitcast) || !inst->shape().is_static()) return false;
    }
  }
  return true;
}

bool IsKnownConstant(const Instruction* inst) {
  return inst->Is(Opcode::kConstant) && inst->shape().is_array() && !inst->literal().is_elided();
}

const Literal* SplatOf(const Instruction* inst) {
  if (inst->Is(Opcode::kReshape)) inst = inst->operand(0);
  if (inst->Is(Opcode::kBroadcast)) inst = inst->operand(0);
  return inst->Is(Opcode::kConstant) && inst->literal().IsSplat() ? &inst->literal() : nullptr;
}

Instruction* BuildSplat(Builder& b, const Literal& literal, Dims sizes) {
  return b.Broadcast(b.Constant(literal.Reshaped(Shape(literal.type())).Clone()), std::move(sizes));
}

bool SameSplat(const Instruction* a, const Instruction* b) {
  const Literal* x = SplatOf(a);
  const Literal* y = x == nullptr ? nullptr : SplatOf(b);
  return y != nullptr && x->type() == y->type() &&
         std::memcmp(x->data(), y->data(), ByteWidth(x->type())) == 0;
}

bool IsSplatOf(const Instruction* inst, double value) {
  const Literal* splat = SplatOf(inst);
  if (splat == nullptr || IsComplex(splat->type())) return false;
  if (IsFloat(splat->type())) {
    const double element = splat->GetDouble(0);
    return element == value && std::signbit(element) == std::signbit(value);
  }
  const Interval all = Interval::Of(splat->type());
  const WideInt element = GetWideInt(*splat, 0);
  if (std::isinf(value)) return element == (value < 0 ? all.min : all.max);
  if (value == -1 && all.min == 0) return element == all.max;
  return static_cast<double>(element) == value;
}

std::optional<int64_t> ConstantIndex(const Instruction* inst, int64_t i) {
  if (inst->Is(Opcode::kReshape)) inst = inst->operand(0);
  const bool dense = IsKnownConstant(inst);
  const Literal* literal = dense ? &inst->literal() : SplatOf(inst);
  if (literal == nullptr) return std::nullopt;
  return static_cast<int64_t>(
      std::min<WideInt>(GetWideInt(*literal, dense ? i : 0), std::numeric_limits<int64_t>::max()));
}

std::optional<Dims> ConstantStarts(const Instruction* inst) {
  const bool updates = inst->Is(Opcode::kDynamicUpdateSlice);
  const Dims& window = updates ? inst->operand(1)->dims() : inst->dims();
  const int64_t first_index = updates ? 2 : 1;
  // The oldest form of these ops has one vector of indices.
  const bool vector = inst->rank() > 0 && inst->operand(first_index)->rank() > 0;
  Dims starts;
  for (int64_t d = 0; d < inst->rank(); ++d) {
    const int64_t last = inst->operand(0)->dims()[d] - window[d];
    const std::optional<int64_t> start =
        ConstantIndex(inst->operand(first_index + (vector ? 0 : d)), vector ? d : 0);
    if (!start && last > 0) return std::nullopt;
    starts.push_back(std::clamp<int64_t>(start.value_or(0), 0, last));
  }
  return starts;
}

Dims NonUnitDims(const Dims& sizes) {
  Dims dims;
  for (int64_t d = 0; d < std::ssize(sizes); ++d) {
    if (sizes[d] != 1) dims.push_back(d);
  }
  return dims;
}

Dims Squeezed(const Dims& sizes) { return Pick(sizes, NonUnitDims(sizes)); }

bool IsUnitReshape(const Instruction* inst) {
  return inst->Is(Opcode::kReshape) && Squeezed(inst->dims()) == Squeezed(inst->operand(0)->dims());
}

int64_t DimAfterReshape(const Dims& from, const Dims& to, int64_t dim) {
  const int64_t wanted = Product(std::span(from).first(dim));
  int64_t before = 1;
  for (int64_t d = 0; d < std::ssize(to); before *= to[d++]) {
    if (before == wanted && to[d] == from[dim]) return d;
  }
  return -1;
}

std::optional<std::vector<WindowDim>> WindowWithPad(std::vector<WindowDim> window, const Dims& dims,
                                                    const Instruction& pad) {
  for (int64_t d = 0; d < pad.rank(); ++d) {
    const PadDim& padding = pad.Get(attr::kPadding)[d];
    if (padding == PadDim{}) continue;
    const int64_t i = IndexOf(dims, d);
    if (i < 0 || padding.low < 0 || padding.high < 0 || window[i].base_dilation != 1) {
      return std::nullopt;
    }
    window[i].pad_low += padding.low;
    window[i].pad_high += padding.high;
    window[i].base_dilation += padding.interior;
  }
  return window;
}

void SetDims(Instruction* inst, AttrKey<Dims> key, Dims dims) {
  dims.empty() ? inst->Erase(key) : inst->Set(key(std::move(dims)));
}

void TransposeDotOperand(Builder& b, Instruction* dot, int side, const Dims& order) {
  dot->mutable_operands()[side] = b.Transpose(dot->operand(side), order);
  for (AttrKey<Dims> key : {kDotSides[side].batch, kDotSides[side].contracting})
    SetDims(dot, key, Pick(InversePermutation(order), dot->Get(key)));
}

bool IsPlainElementwise(const Instruction* inst) {
  return inst->IsElementwise() && std::ranges::all_of(inst->operands(), [&](const auto* operand) {
           return operand->rank() == inst->rank();
         });
}

bool SameOperation(const Instruction& a, const Instruction& b) {
  const auto within = [](const Instruction& x, const Instruction& y) {
    return std::ranges::all_of(x.attributes(), [&](const Attribute& attribute) {
      return attribute.id == AttrId::kMetadata || attribute.value == y.GetValue(attribute.id);
    });
  };
  return a.opcode() == b.opcode() && within(a, b) && within(b, a);
}

std::vector<int32_t> CountUses(const Computation& computation) {
  std::vector<int32_t> uses(computation.instructions().size());
  ++uses[computation.root()->position()];
  for (const Instruction* inst : computation.instructions()) {
    for (const Instruction* operand : inst->operands()) ++uses[operand->position()];
  }
  return uses;
}

UsedElements::UsedElements(const Computation& computation) {
  absl::flat_hash_set<const Instruction*> used_whole = {computation.root()};
  for (const Instruction* inst : computation.instructions()) {
    for (const Instruction* operand : inst->operands()) {
      if (!operand->shape().is_tuple()) continue;
      if (inst->Is(Opcode::kGetTupleElement)) {
        std::vector<bool>& used = used_[operand];
        used.resize(operand->shape().elements().size());
        used[inst->Get(attr::kIndex)] = true;
      } else {
        used_whole.insert(operand);
      }
    }
  }
  for (const Instruction* tuple : used_whole) {
    used_[tuple].assign(tuple->shape().elements().size(), true);
  }
}

std::vector<bool> UsedElements::Of(const Instruction* tuple) const {
  const auto found = used_.find(tuple);
  return found != used_.end() ? found->second : std::vector<bool>(tuple->shape().elements().size());
}

}  // namespace hlocc
