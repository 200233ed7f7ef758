// A dynamic array f32[<=8] becomes a static f32[8] and a scalar that holds its size.
//
// Each computation is rebuilt with every value held as a list of padded leaves, so tuples need no
// rules, and padded_ops.cc has the rule of each op on arrays. Sizes follow the data, whatever
// shapes the text declares, except into and out of a loop or a conditional: there the declared
// shape says which sizes are passed along. The outside world sees only static arrays.
#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "lib/ir/custom_call.h"
#include "lib/ir/elided.h"
#include "passes/lower/call_inliner.h"
#include "passes/lower/lowering.h"
#include "passes/lower/padded_ops.h"

namespace hlocc {
namespace {

using enum Opcode;
using Value = std::vector<Padded>;

bool IsAboutSizes(const Instruction& inst) {
  return inst.Is(kGetDimensionSize) || inst.Is(kSetDimensionSize) || inst.Is(kDynamicReshape) ||
         IsCustomCall(inst, CustomCallKind::kPadToStatic) ||
         IsCustomCall(inst, CustomCallKind::kSliceToDynamic);
}

Value FullSize(Builder& b, Instruction* inst) {
  Value value;
  for (const Expr& leaf : LeavesOf(b, inst)) value.emplace_back(leaf);
  return value;
}

Instruction* ZeroPadded(Builder& b, const Value& value, const Shape& shape) {
  Exprs leaves;
  for (const Padded& x : value) {
    const Expr array(b, x.array);
    leaves.push_back(x.is_dynamic() ? Masked(b, x, Iota(array->rank()), array.Int(0)) : array);
  }
  return FromLeaves(b, shape, leaves);
}

// A dynamic value crosses into another computation as one tuple: each array and then its sizes.
Shape PackedShape(const Shape& declared) {
  if (declared.is_static()) return declared;
  std::vector<Shape> parts;
  for (const Shape& leaf : declared.Leaves()) {
    parts.push_back(StaticShape(leaf));
    for (int64_t d = 0; d < leaf.rank(); ++d) {
      if (leaf.is_dynamic(d)) parts.emplace_back(ElementType::kS32);
    }
  }
  return Shape::Tuple(std::move(parts));
}

absl::StatusOr<Instruction*> Pack(Builder& b, const Value& value, const Shape& declared) {
  const std::vector<Shape> leaves = declared.Leaves();
  Exprs parts;
  for (size_t i = 0; i < leaves.size(); ++i) {
    parts.emplace_back(b, value[i].array);
    for (int64_t d = 0; d < leaves[i].rank(); ++d) {
      if (leaves[i].is_dynamic(d)) {
        parts.push_back(SizeOf(b, value[i], d));
      } else if (value[i].sizes[d] != nullptr) {
        return Error("dimension {} of {} is dynamic here; write its size as <={}", d, leaves[i],
                     leaves[i].dim(d));
      }
    }
  }
  return FromLeaves(b, PackedShape(declared), parts);
}

Value Unpack(Builder& b, Instruction* packed, const Shape& declared) {
  const Exprs parts = LeavesOf(b, packed);
  auto next = parts.begin();
  Value value;
  for (const Shape& leaf : declared.Leaves()) {
    Padded& x = value.emplace_back(*next++);
    for (int64_t d = 0; d < leaf.rank(); ++d) {
      if (leaf.is_dynamic(d)) x.sizes[d] = *next++;
    }
  }
  return value;
}

class Padder {
 public:
  explicit Padder(Module& module) : module_(module) {}

  // The declared shapes of the parameter and the result of a computation that passes sizes.
  struct Interface {
    Shape parameter;
    Shape result;
  };

  // With no interface, the parameters are of full size and the result is padded with zeros.
  absl::StatusOr<Computation*> Rebuild(const Computation& computation, const Interface* interface) {
    std::string key = computation.name();
    if (interface != nullptr) key += Format(" {} {}", interface->parameter, interface->result);
    if (auto found = rebuilt_.find(key); found != rebuilt_.end()) return found->second;
    Computation* copy = module_.AddComputation(computation.name());
    copy->location = computation.location;
    std::vector<Value> values;
    for (const Instruction* inst : computation.instructions()) {
      Builder b(copy, inst);
      std::vector<Value> operands;
      for (const Instruction* operand : inst->operands())
        operands.push_back(values[operand->position()]);
      absl::StatusOr<Value> value =
          inst->Is(kParameter) ? Parameter(b, *inst, interface) : Visit(b, *inst, operands);
      HLOCC_RETURN_IF_ERROR(Locate(value.status(), inst->location()));
      values.push_back(*std::move(value));
    }
    const Instruction* root = computation.root();
    Builder b(copy, root);
    const Value& result = values[root->position()];
    const absl::StatusOr<Instruction*> packed = interface != nullptr
                                                    ? Pack(b, result, interface->result)
                                                    : ZeroPadded(b, result, root->shape());
    HLOCC_RETURN_IF_ERROR(Locate(packed.status(), root->location()));
    copy->set_root(*packed);
    return rebuilt_[key] = copy;
  }

 private:
  static Value Parameter(Builder& b, const Instruction& inst, const Interface* interface) {
    Instruction* parameter = b.Clone(inst, {});
    const Shape declared = interface != nullptr ? interface->parameter : StaticShape(inst.shape());
    parameter->set_shape(PackedShape(declared));
    return Unpack(b, parameter, declared);
  }

  absl::StatusOr<Value> Visit(Builder& b, const Instruction& inst,
                              const std::vector<Value>& operands) {
    if (inst.Is(kWhile) || inst.Is(kConditional)) return ControlFlow(b, inst, operands);
    Value all;
    for (const Value& operand : operands) all.insert(all.end(), operand.begin(), operand.end());
    if (inst.Is(kTuple) || inst.Is(kCopy)) return all;
    if (inst.Is(kGetTupleElement)) {
      auto first = all.begin();
      for (const Shape& before :
           inst.operand(0)->shape().elements().first(inst.Get(attr::kIndex))) {
        first += before.leaf_count();
      }
      return Value(first, first + inst.shape().leaf_count());
    }

    Instruction op = inst;
    for (const Computation* callee : inst.CalledComputations()) {
      HLOCC_ASSIGN_OR_RETURN(Computation * rebuilt, Rebuild(*callee, nullptr));
      op.ReplaceCalledComputation(callee, rebuilt);
    }
    const bool leaves_module = inst.Is(kOutfeed) || CallsUserCode(inst);
    const bool dynamic = std::ranges::any_of(all, &Padded::is_dynamic);
    if (IsAboutSizes(inst) || (dynamic && !leaves_module && !inst.Is(kOptBarrier))) {
      return PadOp(b, op, std::move(all));
    }
    Operands arrays;
    for (size_t i = 0; i < operands.size(); ++i) {
      arrays.push_back(ZeroPadded(b, operands[i], inst.operand(i)->shape()));
    }
    op.set_shape(StaticShape(inst.shape()));
    if (op.Has(attr::kOutfeedShape)) op.Set(attr::kOutfeedShape(arrays[0]->shape()));
    if (inst.Is(kConstant) && inst.shape().is_array()) {
      op.Set(attr::kLiteral(WithShape(inst.literal(), op.shape())));
    }
    Value value = FullSize(b, b.Clone(op, std::move(arrays)));
    for (size_t i = 0; inst.Is(kOptBarrier) && i < value.size(); ++i) value[i].sizes = all[i].sizes;
    return value;
  }

  absl::StatusOr<Value> ControlFlow(Builder& b, const Instruction& inst,
                                    const std::vector<Value>& operands) {
    Instruction op = inst;
    op.set_shape(PackedShape(inst.shape()));
    Operands packed;
    for (size_t i = 0; i < operands.size(); ++i) {
      const Shape& declared = inst.Is(kWhile) ? inst.shape() : inst.operand(i)->shape();
      HLOCC_ASSIGN_OR_RETURN(packed.emplace_back(), Pack(b, operands[i], declared));
    }
    if (inst.Is(kWhile)) {
      for (const AttrKey<Computation*> key : {attr::kCondition, attr::kBody}) {
        const Interface interface = {
            inst.shape(), key.id == attr::kBody ? inst.shape() : Shape(ElementType::kPred)};
        HLOCC_ASSIGN_OR_RETURN(Computation * rebuilt, Rebuild(*inst.Get(key), &interface));
        op.Set(key(rebuilt));
      }
    } else {
      std::vector<Computation*> branches = inst.Branches();
      for (size_t i = 0; i < branches.size(); ++i) {
        const Interface interface = {inst.operand(i + 1)->shape(), inst.shape()};
        HLOCC_ASSIGN_OR_RETURN(branches[i], Rebuild(*branches[i], &interface));
      }
      if (inst.Has(attr::kBranchComputations)) {
        op.Set(attr::kBranchComputations(branches));
      } else {
        op.Set(attr::kTrueComputation(branches[0]));
        op.Set(attr::kFalseComputation(branches[1]));
      }
    }
    return Unpack(b, b.Clone(op, std::move(packed)), inst.shape());
  }

  Module& module_;
  absl::flat_hash_map<std::string, Computation*> rebuilt_;
};

bool AnyInstruction(const Module& module, bool (*holds)(const Instruction*)) {
  return std::ranges::any_of(module.Computations(), [&](const Computation* computation) {
    return std::ranges::any_of(computation->instructions(), holds);
  });
}

// Padding drops layouts, so it waits until normalize-layouts has spelt out those with a meaning.
bool ReadsLayouts(const Instruction* inst) {
  return inst->Is(kBitcast) || inst->Has(attr::kOperandLayoutConstraints);
}

}  // namespace

bool HasDynamicShapes(const Module& module) {
  return AnyInstruction(module, [](const Instruction* inst) {
    return !inst->shape().is_static() || IsAboutSizes(*inst);
  });
}

absl::StatusOr<bool> PadDynamicShapes(Module& module) {
  if (!HasDynamicShapes(module) || !RunsOnOneDevice(module)) return false;
  if (AnyInstruction(module, ReadsLayouts)) return false;
  HLOCC_RETURN_IF_ERROR(InlineIf(module, [](const Instruction&) { return true; }).status());
  const absl::StatusOr<Computation*> entry = Padder(module).Rebuild(*module.entry(), nullptr);
  if (entry.ok()) module.set_entry(*entry);
  module.RemoveUnusedComputations();
  HLOCC_RETURN_IF_ERROR(entry.status());
  if (auto& layout = module.header.entry_layout) {
    for (Shape& parameter : layout->parameters) parameter = StaticShape(parameter);
    layout->result = StaticShape(layout->result);
  }
  RemoveDeadCode(module);
  return true;
}

}  // namespace hlocc
