#include "targets/interpreter/user_call.h"

#include <absl/container/flat_hash_map.h>

#include <array>

#include "lib/ir/collective_call.h"
#include "lib/ir/custom_call.h"
#include "targets/execution/host_code.h"
#include "targets/runtime/hlocc_runtime.h"

namespace hlocc {
namespace {

// The arrays of a value, as C sees them.
class Buffers {
 public:
  explicit Buffers(const Literal& value) : leaves_(value.Leaves()) {
    shapes_.reserve(leaves_.size());
    for (Literal& leaf : leaves_) {
      const Shape& shape = leaf.shape();
      if (!shape.is_array()) continue;
      shapes_.push_back({static_cast<int32_t>(shape.type()), static_cast<int32_t>(shape.rank()),
                         shape.byte_size(), shape.dims().data()});
      buffers_.push_back({leaf.mutable_data(), &shapes_.back()});
    }
  }

  int32_t count() const { return static_cast<int32_t>(buffers_.size()); }
  const hlocc_buffer* data() const { return buffers_.data(); }

 private:
  std::vector<Literal> leaves_;
  std::vector<hlocc_shape> shapes_;
  std::vector<hlocc_buffer> buffers_;
};

absl::StatusOr<Literal> Call(hlocc_callback function, const Instruction& inst,
                             std::span<const Literal> operands,
                             hlocc_collectives* table = nullptr) {
  Literal result(inst.shape());
  const Buffers inputs(Literal::Tuple({operands.begin(), operands.end()}));
  const Buffers outputs(result);
  std::array<char, 1024> message = {};
  hlocc_context context = HLOCC_CONTEXT_INIT;
  context.collectives = table;
  context.error_message = message.data();
  context.error_message_bytes = message.size() - 1;
  const std::string& config =
      table != nullptr ? inst.Get(attr::kLabel) : inst.Get(attr::kBackendConfig);
  const hlocc_call call = {inputs.count(), outputs.count(), inputs.data(), outputs.data(),
                           config.c_str(), config.size(),   &context};
  const int status = function(&call);
  if (status == 0) return result;
  if (table != nullptr && table->error != nullptr) return Error("{}", table->error);
  return Error("the custom call '{}' returned {}{}{}", inst.Get(attr::kCustomCallTarget), status,
               message[0] != 0 ? ": " : "", message.data());
}

}  // namespace

absl::StatusOr<decltype(EvalOptions::custom_call)> BindUserCalls(const Module& module,
                                                                 const CompileOptions& options) {
  absl::flat_hash_map<const Instruction*, hlocc_callback> functions;
  for (const Computation* computation : module.Computations()) {
    for (const Instruction* inst : computation->instructions()) {
      if (!IsCustomCall(*inst, CustomCallKind::kUser)) continue;
      HLOCC_ASSIGN_OR_RETURN(void* const address, FindUserFunction(*inst, options));
      functions[inst] = reinterpret_cast<hlocc_callback>(address);
    }
  }
  return [functions](const Instruction& inst, std::span<const Literal> operands) {
    return Call(functions.at(&inst), inst, operands);
  };
}

decltype(EvalOptions::custom_call) BindCollectives(decltype(EvalOptions::custom_call) user_calls,
                                                   hlocc_collectives* table) {
  return
      [user_calls = std::move(user_calls), table](
          const Instruction& inst, std::span<const Literal> operands) -> absl::StatusOr<Literal> {
        const std::optional<Primitive> primitive = PrimitiveOf(inst);
        if (!primitive) return user_calls(inst, operands);
        if (table == nullptr) return Error("the program has a collective, but no other devices");
        const std::array<hlocc_callback, kPrimitiveCount> functions = {
            table->device_id, table->all_reduce, table->all_gather, table->all_to_all,
            table->broadcast, table->send,       table->recv};
        return Call(functions[static_cast<int>(*primitive)], inst, operands, table);
      };
}

}  // namespace hlocc
