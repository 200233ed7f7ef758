// Matches the arrays that a user gives to the arrays that a module takes or returns.
//
// Each array in a parameter is a slot, numbered depth first. A key picks its slot by number
// (`arg2`), by the parameter's name with or without a numeric suffix (`x.1`, `x`), or by the name
// in its metadata. Failing those, punctuation is ignored: `params['w']` answers to `params/w`.
// Last, a key may leave out the first word of a name, if only one name then fits: a checkpoint's
// `fc.weight` finds `weights['fc.weight']`.
// Arrays without keys, and NumPy's `arr_0`, `arr_1`, ..., fill the remaining slots in order.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "lib/io/stored_array.h"
#include "lib/ir/module.h"

namespace hlocc {

struct ArraySlot {
  Shape shape;
  std::string key;                 // "arg2", "out0".
  std::string description;         // For messages: "parameter 'x' (arg2)".
  std::vector<std::string> names;  // The other keys that it answers to, best first.
  Location location;
  std::string name;  // As the user's program has it. Empty if the slot has none of its own.
  // With several, the slot also takes an array for each of them, stacked along a first dimension.
  int64_t devices = 1;
};

std::vector<ArraySlot> ParameterSlots(const Module& module);
std::vector<ArraySlot> ResultSlots(const Module& module);
double TotalBytes(std::span<const ArraySlot> slots);

// Reads `array` if it has the slot's shape. With `cast`, the element type may differ so long as
// the values fit.
absl::StatusOr<Literal> ReadInto(const ArraySlot& slot, const StoredArray& array, bool cast);

struct Binding {
  std::vector<Literal> values;           // One for each slot.
  std::vector<std::string> unused_keys;  // A checkpoint may hold more than one module needs.
};

// "'a', 'b' and 7 more".
std::string ListKeys(std::span<const std::string> keys);

// For each slot, the array whose key names it, or null. Two for one slot are an error.
absl::StatusOr<std::vector<const StoredArray*>> MatchKeys(std::span<const ArraySlot> slots,
                                                          std::span<const StoredArray> arrays);

// For each slot, the array that Bind would read into it. Only the slots' names matter.
absl::StatusOr<std::vector<const StoredArray*>> ChooseArrays(std::span<const ArraySlot> slots,
                                                             std::span<const StoredArray> arrays,
                                                             std::vector<std::string>& unused_keys);

// A slot that gets no array, or two, is an error.
absl::StatusOr<Binding> Bind(std::span<const ArraySlot> slots, std::span<const StoredArray> arrays,
                             bool cast);

// A literal for each parameter, from one for each of ParameterSlots.
std::vector<Literal> AssembleArguments(const Module& module, std::span<const Literal> values);

}  // namespace hlocc
