#include "lib/io/bind_constants.h"

#include <algorithm>

#include "lib/ir/rewrite.h"
#include "lib/support/containment.h"

namespace hlocc {
namespace {

// `values` has an entry for each parameter, which is set where that is to be a constant.
absl::Status ReplaceParameters(Module& module, std::span<const std::optional<Literal>> values) {
  Dims kept;
  Dims new_number(values.size(), -1);
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i]) continue;
    new_number[i] = std::ssize(kept);
    kept.push_back(i);
  }

  ModuleHeader& header = module.header;
  std::erase_if(header.aliases, [&](const auto& alias) { return new_number[alias.parameter] < 0; });
  for (InputOutputAlias& alias : header.aliases) alias.parameter = new_number[alias.parameter];
  if (header.entry_layout) {
    std::vector<Shape> layouts;
    for (int64_t i : kept) layouts.push_back(header.entry_layout->parameters[i]);
    header.entry_layout->parameters = std::move(layouts);
  }

  auto replace = [&](Builder& b, Instruction* inst) -> absl::StatusOr<Instruction*> {
    if (!inst->Is(Opcode::kParameter)) return nullptr;
    const int64_t number = inst->Get(attr::kParameterNumber);
    if (values[number]) {
      return b.Op(Opcode::kConstant, inst->shape(), {}, {attr::kLiteral(*values[number])});
    }
    inst->Set(attr::kParameterNumber(new_number[number]));
    return inst;
  };
  return Contain([&] { return Rewrite(*module.entry(), replace).status(); });
}

}  // namespace

absl::Status ConstantBinder::Bind(Module& module) {
  if (arrays_.empty()) return absl::OkStatus();
  for (const StoredArray& array : arrays_) {
    if (array.key.empty()) return Error("{} needs a name: write PARAMETER=VALUE", array.origin);
  }
  const std::vector<ArraySlot> slots = ParameterSlots(module);
  HLOCC_ASSIGN_OR_RETURN(const std::vector<const StoredArray*> chosen, MatchKeys(slots, arrays_));

  std::vector<std::optional<Literal>> values;
  size_t slot = 0;
  for (const Instruction* parameter : module.entry()->Parameters()) {
    std::vector<Literal> leaves;
    const size_t first_slot = slot;
    size_t bound = 0;
    for (const Shape& leaf : parameter->shape().Leaves()) {
      if (!leaf.is_array()) {
        leaves.emplace_back(leaf);
      } else if (const StoredArray* array = chosen[slot++]) {
        std::optional<Literal>& value = values_[array - arrays_.data()];
        if (!value || value->shape() != slots[slot - 1].shape) {
          HLOCC_ASSIGN_OR_RETURN(value, ReadInto(slots[slot - 1], *array, cast_));
        }
        leaves.push_back(*value);
        ++bound;
      }
    }
    values.emplace_back();
    if (bound == 0) continue;
    if (bound < slot - first_slot || !parameter->shape().is_static()) {
      return ErrorAt(parameter->location(),
                     "parameter '{}' can be a constant only if its shape is static and each of its "
                     "{} arrays is given",
                     parameter->name(), slot - first_slot);
    }
    values.back() = Literal::FromLeaves(parameter->shape().WithoutLayout(), leaves);
  }
  return ReplaceParameters(module, values);
}

std::vector<std::string> ConstantBinder::UnusedKeys() const {
  std::vector<std::string> keys;
  for (size_t i = 0; i < arrays_.size(); ++i) {
    if (!values_[i]) keys.push_back(arrays_[i].key);
  }
  return keys;
}

}  // namespace hlocc
