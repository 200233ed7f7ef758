#include "targets/codegen/arithmetic/comparators.h"

#include "targets/codegen/arithmetic/elementwise_ops.h"

namespace hlocc {

using lanes::Lanes;

llvm::Value* EmitInComparator(ElementwiseEmitter& emitter, const Instruction& target, int lanes,
                              absl::FunctionRef<llvm::Value*(int64_t)> parameter) {
  const std::vector<Instruction*>& order = target.parent()->instructions();
  std::vector<bool> needed(order.size());
  needed[target.position()] = true;
  for (int64_t i = target.position(); i >= 0; --i) {
    if (!needed[i]) continue;
    for (const Instruction* operand : order[i]->operands()) needed[operand->position()] = true;
  }
  std::vector<llvm::Value*> values(order.size());
  for (const Instruction* inst : order) {
    if (!needed[inst->position()]) continue;
    llvm::SmallVector<llvm::Value*> operands;
    for (const Instruction* operand : inst->operands()) {
      operands.push_back(values[operand->position()]);
    }
    values[inst->position()] =
        inst->Is(Opcode::kParameter)  ? parameter(inst->Get(attr::kParameterNumber))
        : inst->Is(Opcode::kConstant) ? emitter.Constant(inst->literal(), 0, lanes)
                                      : emitter.Emit(*inst, operands);
  }
  return values[target.position()];
}

Lanes OrderedBits(Lanes x, ElementType type, bool descending, bool total_order) {
  const int bits = std::max(x.bits(), 32);
  const Lanes key = IsFloat(type) ? TotalOrderKey(total_order ? x : x + 0.0)
                                  : Resize(x, bits) << (bits - BitWidth(type));
  const uint64_t sign = IsFloat(type) || IsSigned(type) ? uint64_t{1} << (bits - 1) : 0;
  return key ^ (descending ? ~sign : sign);
}

}  // namespace hlocc
