#include "lib/ir/verifier.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <set>

#include "lib/ir/kernel_plan.h"
#include "lib/ir/shape_inference.h"
#include "lib/support/containment.h"
#include "lib/support/remedy.h"

namespace hlocc {
namespace {

// The depth of the calls below each computation that has been verified.
using CallDepths = absl::flat_hash_map<const Computation*, int>;

constexpr std::string_view kUnsizedDimension = "every dimension needs a size or a bound";

// What keeps `shape` from being the shape of a value, or "".
std::string_view FindShapeFault(const Shape& shape) {
  if (shape.rank() > Shape::kMaxRank) return "it has too many dimensions";
  for (int64_t size : shape.dims()) {
    if (size < 0) return kUnsizedDimension;
  }
  for (const Shape& element : shape.elements()) {
    if (const std::string_view fault = FindShapeFault(element); !fault.empty()) return fault;
  }
  return "";
}

bool Holds(const Computation& computation, const Instruction* inst, int64_t end) {
  return inst != nullptr && inst->position() >= 0 && inst->position() < end &&
         computation.instructions()[inst->position()] == inst;
}

absl::Status VerifyInstruction(const Computation& computation, const Instruction& inst) {
  const auto precedes = [&](const Instruction* other) {
    return Holds(computation, other, inst.position());
  };
  if (!std::ranges::all_of(inst.operands(), precedes) ||
      !std::ranges::all_of(inst.control_predecessors(), precedes)) {
    return ErrorAt(inst.location(), "'{}' uses an instruction that does not precede it in '{}'",
                   inst.name(), computation.name());
  }
  const std::string_view fault =
      HasRepresentableSize(inst.shape()) ? FindShapeFault(inst.shape()) : "it is too large";
  if (!fault.empty()) {
    const absl::Status error =
        ErrorAt(inst.location(), "'{}' cannot have shape {}: {}", inst.name(), inst.shape(), fault);
    return fault == kUnsizedDimension ? WithRemedy(Remedy::kExportSymbolicSizes, error) : error;
  }
  if (const int64_t count = std::ssize(inst.Get(attr::kOperandPrecision));
      count > std::max<int64_t>(inst.operand_count(), 2)) {
    return ErrorAt(inst.location(), "operand_precision has {} entries, but '{}' has {} operands",
                   count, inst.name(), inst.operand_count());
  }
  if (inst.Has(attr::kPlan)) {
    HLOCC_RETURN_IF_ERROR(Locate(VerifyPlan(PlanOf(inst)), inst.location()));
  }
  HLOCC_ASSIGN_OR_RETURN(const Shape inferred, InferShape(inst));
  if (!Compatible(inferred, inst.shape())) {
    return ErrorAt(inst.location(), "{} gives {}, but the shape of '{}' is written as {}",
                   inst.opcode(), inferred, inst.name(), inst.shape());
  }
  return absl::OkStatus();
}

absl::Status VerifyParameters(const Computation& computation,
                              const std::vector<const Instruction*>& parameters) {
  std::vector<const Instruction*> by_number(parameters.size());
  for (const Instruction* parameter : parameters) {
    const int64_t number = parameter->Get(attr::kParameterNumber);
    if (number < 0 || number >= std::ssize(parameters)) {
      return ErrorAt(parameter->location(),
                     "the parameters of '{}' must be numbered from 0 to {}, but '{}' is number {}",
                     computation.name(), parameters.size() - 1, parameter->name(), number);
    }
    if (const Instruction* other = std::exchange(by_number[number], parameter)) {
      return ErrorAt(parameter->location(), "'{}' and '{}' are both parameter {}", other->name(),
                     parameter->name(), number);
    }
  }
  return absl::OkStatus();
}

// Callees are verified first, so one that `depths` lacks is also a caller of this computation.
absl::Status VerifyComputation(const Computation& computation, CallDepths& depths) {
  const int64_t size = std::ssize(computation.instructions());
  if (!Holds(computation, computation.root(), size)) {
    return ErrorAt(computation.location, "computation '{}' has no root", computation.name());
  }
  int depth = 0;
  std::vector<const Instruction*> parameters;
  for (const Instruction* inst : computation.instructions()) {
    for (const Computation* callee : inst->CalledComputations()) {
      const auto found = depths.find(callee);
      if (found == depths.end()) {
        return ErrorAt(inst->location(),
                       "this call leads from '{}' back to '{}'; HLO has no recursion",
                       computation.name(), callee->name());
      }
      depth = std::max(depth, found->second + 1);
      if (depth > kMaxCallDepth) {
        return LimitErrorAt(inst->location(), "calls nest deeper than the limit of {}",
                            kMaxCallDepth);
      }
    }
    HLOCC_RETURN_IF_ERROR(VerifyInstruction(computation, *inst));
    if (inst->Is(Opcode::kParameter)) parameters.push_back(inst);
  }
  depths[&computation] = depth;
  return VerifyParameters(computation, parameters);
}

absl::Status VerifyEntryLayout(const ModuleHeader::EntryLayout& layout, const Computation& entry,
                               const std::vector<Instruction*>& parameters) {
  if (layout.parameters.size() != parameters.size()) {
    return Error("entry_computation_layout has {} parameter(s), but '{}' has {}",
                 layout.parameters.size(), entry.name(), parameters.size());
  }
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (!Compatible(layout.parameters[i], parameters[i]->shape())) {
      return ErrorAt(parameters[i]->location(),
                     "parameter {} is {}, but the module's entry_computation_layout says {}", i,
                     parameters[i]->shape(), layout.parameters[i]);
    }
  }
  if (!Compatible(layout.result, entry.root()->shape())) {
    return Error("entry_computation_layout has the result {}, but '{}' returns {}", layout.result,
                 entry.name(), entry.root()->shape());
  }
  return absl::OkStatus();
}

absl::StatusOr<const Shape*> AliasedPart(const Shape& whole, const Dims& index) {
  const Shape* part = &whole;
  for (int64_t i : index) {
    if (i < 0 || i >= std::ssize(part->elements())) {
      return Error("input_output_alias names element {{{}}} of {}, which has none",
                   fmt::join(index, ","), whole);
    }
    part = &part->element(i);
  }
  if (part->is_array()) return part;
  return Error("input_output_alias pairs arrays, but names {}; {}", *part,
               part->is_tuple() ? "list each array in it" : "leave that pair out");
}

absl::Status VerifyAliases(const std::vector<InputOutputAlias>& aliases, const Shape& result,
                           const std::vector<Instruction*>& parameters) {
  std::set<Dims> outputs, inputs;
  for (const InputOutputAlias& alias : aliases) {
    if (alias.parameter < 0 || alias.parameter >= std::ssize(parameters)) {
      return Error("input_output_alias names parameter {}, but the entry computation has {}",
                   alias.parameter, parameters.size());
    }
    HLOCC_ASSIGN_OR_RETURN(const Shape* output, AliasedPart(result, alias.output_index));
    HLOCC_ASSIGN_OR_RETURN(const Shape* input, AliasedPart(parameters[alias.parameter]->shape(),
                                                           alias.parameter_index));
    if (output->byte_size() != input->byte_size()) {
      return Error(
          "input_output_alias pairs result {} with {} of parameter {}, but their sizes differ",
          *output, *input, alias.parameter);
    }
    if (!outputs.insert(alias.output_index).second ||
        !inputs.insert(Concat({alias.parameter}, alias.parameter_index)).second) {
      return Error("input_output_alias uses result {{{}}} or parameter {} twice",
                   fmt::join(alias.output_index, ","), alias.parameter);
    }
  }
  return absl::OkStatus();
}

bool HoldsBuffer(const Shape& shape) {
  return shape.type() == ElementType::kBuffer || std::ranges::any_of(shape.elements(), HoldsBuffer);
}

absl::Status VerifyHeader(const ModuleHeader& header, const Computation& entry) {
  const std::vector<Instruction*> parameters = entry.Parameters();
  for (const Instruction* inst : entry.instructions()) {
    if ((inst == entry.root() || inst->Is(Opcode::kParameter)) && HoldsBuffer(inst->shape())) {
      return ErrorAt(inst->location(), "a module cannot take or return a buffer, but '{}' is {}",
                     inst->name(), inst->shape());
    }
  }
  if (header.entry_layout) {
    HLOCC_RETURN_IF_ERROR(VerifyEntryLayout(*header.entry_layout, entry, parameters));
  }
  return VerifyAliases(header.aliases, entry.root()->shape(), parameters);
}

}  // namespace

absl::Status Verify(const Module& module) {
  return Contain([&]() -> absl::Status {
    CallDepths depths;
    for (const Computation* computation : module.Computations()) {
      if (computation->parent() != &module) {
        return Error("computation '{}' belongs to another module", computation->name());
      }
      HLOCC_RETURN_IF_ERROR(VerifyComputation(*computation, depths));
    }
    if (!depths.contains(module.entry())) {
      return ErrorAt(module.header.location, "the module has no entry computation");
    }
    return Locate(VerifyHeader(module.header, *module.entry()), module.header.location);
  });
}

}  // namespace hlocc
