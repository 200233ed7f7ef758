// The meaning of each op, by the file that has it. Each function returns the op's results.
#pragma once

#include <span>
#include <string_view>

#include "lib/ir/devices.h"
#include "lib/stablehlo/site.h"

namespace hlocc::stablehlo {

using ImportFunction = Operands (*)(Site& site);

struct OpRule {
  std::string_view name;
  ImportFunction import;
};

// ops.cc: finds the rule, and has the ops that are one instruction with their attributes renamed.
Operands ImportOp(Site& site);
// The rule for an op of that name, or null.
ImportFunction FindRule(std::string_view name);
// The instruction that the table has for the op `name`, with `more` attributes.
Instruction* EmitRenamed(Site& site, std::string_view name, std::vector<Attribute> more = {},
                         const Shape* shape = nullptr);
// A collective's `replica_groups`, in either form.
DeviceGroups ReadGroups(const Site& site, const Attr& groups);
// The value of `id` that a word of StableHLO's stands for.
Attribute KeywordAttribute(const Site& site, AttrId id, std::string_view word);
// Converts the operand to the type of an argument of the op's reducer, which may be wider.
void Promote(Site& site, size_t operand, size_t region, size_t argument);

// array_ops.cc
std::span<const OpRule> ArrayOps();
Instruction* BroadcastInDim(Site& site, Instruction* x, const Dims& sizes, const Dims& dimensions);
// `padding` has two numbers for each dimension, and the other lists one.
std::vector<WindowDim> Window(const Site& site, const Dims& sizes, const Dims& strides,
                              const Dims& padding, const Dims& base_dilations,
                              const Dims& window_dilations);

// control_flow_ops.cc
std::span<const OpRule> ControlFlowOps();

// custom_call_ops.cc
std::span<const OpRule> CustomCallOps();

// device_ops.cc
std::span<const OpRule> DeviceOps();

// sharding.cc
std::span<const OpRule> ShardingOps();

// chlo_ops.cc
std::span<const OpRule> ChloOps();

// check_ops.cc
std::span<const OpRule> CheckOps();
// Ends the run with `message` unless every element of `holds` is true.
void Assert(Site& site, Instruction* holds, std::string_view message);

}  // namespace hlocc::stablehlo
