// A layout says in which order an array's dimensions are stored, so the memory of an array is its
// transpose into that order, read row by row. Where memory is looked at, we write that transpose:
//
//   y = f32[6]{0} bitcast(f32[2,3]{0,1} x)   =>   y = f32[6] reshape(f32[3,2] transpose(x))
//
// Everywhere else a layout does not affect values, and is dropped.
#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "lib/compiler/entry_layout.h"
#include "lib/ir/custom_call.h"
#include "lib/ir/lapack_call.h"
#include "lib/ir/op_forms.h"
#include "passes/lower/lowering.h"
#include "passes/lower/regroup.h"

namespace hlocc {
namespace {

bool HasLayout(const Shape& shape) {
  return shape.layout() != nullptr || std::ranges::any_of(shape.elements(), HasLayout);
}

bool IsRowMajor(const Shape& shape) {
  return std::ranges::is_sorted(PhysicalOrder(shape)) &&
         std::ranges::all_of(shape.elements(), IsRowMajor);
}

Instruction* Stored(Builder& b, Instruction* x, const Shape& shape) {
  return b.Transpose(x, PhysicalOrder(shape));
}

Instruction* Loaded(Builder& b, Instruction* memory, const Shape& shape) {
  const Dims order = PhysicalOrder(shape);
  return b.Transpose(b.Reshape(memory, Pick(shape.dims(), order)), InversePermutation(order));
}

enum class Way : uint8_t { kToMemory, kFromMemory };

// Between a value and the memory that the layouts of `shape` give it, under the same sizes.
absl::StatusOr<Instruction*> Reorder(Builder& b, Instruction* value, const Shape& shape, Way way) {
  if (IsRowMajor(shape)) return value;
  if (!shape.is_static())
    return UnsupportedError("cannot give the dynamic shape {} a layout", shape);
  Exprs leaves = LeavesOf(b, value);
  const std::vector<Shape> shapes = shape.Leaves();
  for (size_t i = 0; i < leaves.size(); ++i) {
    if (IsRowMajor(shapes[i])) continue;
    leaves[i] = {b, way == Way::kFromMemory
                        ? Loaded(b, leaves[i], shapes[i])
                        : b.Reshape(Stored(b, leaves[i], shapes[i]), shapes[i].dims())};
  }
  return FromLeaves(b, shape, leaves);
}

absl::StatusOr<Instruction*> NormalizeBitcast(Builder& b, Instruction* x, const Shape& from,
                                              const Shape& to) {
  if (!to.is_array()) return x;
  const Shape memory(to.type(), Pick(to.dims(), PhysicalOrder(to)));
  HLOCC_ASSIGN_OR_RETURN(x, RegroupBits(b, Stored(b, x, from), memory));
  return Loaded(b, x, to);
}

Dims SwapLastTwo(Dims dims) {
  std::swap(dims[dims.size() - 2], dims.back());
  return dims;
}

absl::StatusOr<Instruction*> NormalizeLapackCall(Builder& b, const Instruction& inst) {
  HLOCC_ASSIGN_OR_RETURN(const LapackCall call, ParseLapackCall(inst));
  auto transpose = [&](Exprs arrays, const std::vector<bool>& is_matrix) {
    for (size_t i = 0; i < arrays.size(); ++i) {
      if (is_matrix[i])
        arrays[i] = {b, b.Transpose(arrays[i], SwapLastTwo(Iota(arrays[i]->rank())))};
    }
    return arrays;
  };
  const Exprs operands = transpose(OperandsOf(b, inst), call.operand_is_matrix);
  std::vector<Shape> shapes = inst.shape().WithoutLayout().Leaves();
  for (size_t i = 0; i < shapes.size(); ++i) {
    if (call.result_is_matrix[i])
      shapes[i] = Shape(shapes[i].type(), SwapLastTwo(shapes[i].dims()));
  }
  Instruction* transposed = b.Clone(inst, Operands(operands.begin(), operands.end()));
  transposed->set_shape(inst.shape().is_tuple() ? Shape::Tuple(shapes) : shapes[0]);
  transposed->Erase(attr::kOperandLayoutConstraints);
  transposed->Erase(attr::kOutputToOperandAliasing);
  return FromLeaves(b, inst.shape(), transpose(LeavesOf(b, transposed), call.result_is_matrix));
}

absl::StatusOr<Instruction*> NormalizeCustomCall(Builder& b, Instruction* inst) {
  if (IsCustomCall(*inst, CustomCallKind::kLapack)) return NormalizeLapackCall(b, *inst);
  const std::vector<Shape> layouts = inst->Get(attr::kOperandLayoutConstraints);
  inst->Erase(attr::kOperandLayoutConstraints);
  if (!CallsUserCode(*inst)) return inst;
  Operands operands = inst->operands();
  for (size_t i = 0; i < layouts.size(); ++i) {
    HLOCC_ASSIGN_OR_RETURN(operands[i], Reorder(b, operands[i], layouts[i], Way::kToMemory));
  }
  return Reorder(b, b.Clone(*inst, operands), inst->shape(), Way::kFromMemory);
}

// The parameters stay as they are, and their users read the reordered values.
absl::StatusOr<bool> ApplyEntryLayout(Computation& entry, const ModuleHeader::EntryLayout& layout) {
  if (IsRowMajor(layout.result) && std::ranges::all_of(layout.parameters, IsRowMajor)) return false;
  std::vector<Instruction*> values = entry.Parameters();
  const std::vector<Instruction*> instructions = entry.TakeInstructions();
  auto value_of = [&](Instruction* inst) {
    return inst->Is(Opcode::kParameter) ? values[inst->Get(attr::kParameterNumber)] : inst;
  };
  absl::Status status;
  auto reorder = [&](Instruction* inst, const Shape& shape, Way way) {
    Builder b(&entry, inst);
    const absl::StatusOr<Instruction*> reordered = Reorder(b, inst, shape, way);
    status.Update(Locate(reordered.status(), inst->location()));
    return reordered.value_or(inst);
  };
  for (Instruction* inst : instructions) {
    for (Instruction*& operand : inst->mutable_operands()) operand = value_of(operand);
    entry.Append(inst);
    if (!inst->Is(Opcode::kParameter)) continue;
    const int64_t number = inst->Get(attr::kParameterNumber);
    values[number] = reorder(inst, layout.parameters[number], Way::kFromMemory);
  }
  entry.set_root(reorder(value_of(entry.root()), layout.result, Way::kToMemory));
  entry.SetInstructions(entry.instructions());
  if (!status.ok()) return status;
  return true;
}

bool DropLayouts(Module& module) {
  bool changed = false;
  auto drop = [&](Shape& shape) {
    changed |= HasLayout(shape);
    shape = shape.WithoutLayout();
  };
  if (module.header.entry_layout) {
    std::ranges::for_each(module.header.entry_layout->parameters, drop);
    drop(module.header.entry_layout->result);
  }
  for (const Computation* computation : module.Computations()) {
    for (Instruction* inst : computation->instructions()) {
      if (inst->Has(attr::kOutfeedShape)) {
        Shape shape = inst->Get(attr::kOutfeedShape);
        drop(shape);
        inst->Set(attr::kOutfeedShape(shape));
      }
      if (!HasLayout(inst->shape())) continue;
      inst->set_shape(inst->shape().WithoutLayout());
      changed = true;
    }
  }
  return changed;
}

}  // namespace

absl::StatusOr<bool> NormalizeLayouts(Module& module, const CompileOptions& options) {
  const ModuleHeader::EntryLayout entry_layout = EntryLayoutOf(module);
  // A rewrite may replace a bitcast's operand with one that has lost the layout.
  absl::flat_hash_map<const Instruction*, Shape> bitcast_sources;
  for (const Computation* computation : module.Computations()) {
    for (const Instruction* inst : computation->instructions()) {
      if (inst->Is(Opcode::kBitcast)) bitcast_sources[inst] = inst->operand(0)->shape();
    }
  }
  if (!bitcast_sources.empty() && !RunsOnOneDevice(module)) return false;
  auto reads_memory = [](const Instruction& inst) {
    return inst.Is(Opcode::kBitcast) || inst.Has(attr::kOperandLayoutConstraints);
  };
  HLOCC_ASSIGN_OR_RETURN(
      bool changed, ExpandIf(module, reads_memory, [&](Builder& b, Instruction* inst) {
        if (!inst->Is(Opcode::kBitcast)) return NormalizeCustomCall(b, inst);
        return NormalizeBitcast(b, inst->operand(0), bitcast_sources.at(inst), inst->shape());
      }));
  if (options.module_entry_layout) {
    HLOCC_ASSIGN_OR_RETURN(const bool reordered, ApplyEntryLayout(*module.entry(), entry_layout));
    changed |= reordered;
  }
  return DropLayouts(module) || changed;
}

}  // namespace hlocc
