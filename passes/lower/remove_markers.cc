// One device that runs instructions in order has no use for the ops that place, order or overlap
// work. A collective with one member returns its operands, and the first of an asynchronous pair
// can do all the work and hand the second a tuple of (operands, result, context...).
#include "lib/ir/custom_call.h"
#include "passes/common/expansion.h"
#include "passes/lower/collectives.h"
#include "passes/lower/lowering.h"

namespace hlocc {
namespace {

using enum Opcode;

Instruction* OperandsAs(Builder& b, const Instruction& inst, const Shape& shape) {
  Exprs leaves;
  for (Instruction* operand : inst.operands()) {
    std::ranges::copy(LeavesOf(b, operand), std::back_inserter(leaves));
  }
  return FromLeaves(b, shape, leaves);
}

Instruction* Received(Builder& b, const Instruction& inst, const Shape& shape) {
  const bool no_sender =
      inst.Has(attr::kSourceTargetPairs) && inst.Get(attr::kSourceTargetPairs).empty();
  return no_sender ? Zeros(b, shape) : OperandsAs(b, inst, shape);
}

Instruction* Start(Builder& b, const Instruction& inst) {
  const Shape& result = inst.shape().element(1);
  Operands parts = {OperandsAs(b, inst, inst.shape().element(0)),
                    inst.Is(kAsyncStart) ? b.Op(kCall, result, inst.operands(),
                                                {attr::kToApply(inst.Get(attr::kCalls))})
                                         : Received(b, inst, result)};
  for (const Shape& context : inst.shape().elements().subspan(2))
    parts.push_back(Zeros(b, context));
  return b.Tuple(std::move(parts));
}

Instruction* Remove(Builder& b, Instruction* inst) {
  switch (inst->opcode()) {
    case kDomain:
    case kAddDependency:
    case kAsyncUpdate:
      return inst->operand(0);
    case kReplicaId:
    case kPartitionId:
      return Zeros(b, inst->shape());
    case kCopyStart:
    case kAsyncStart:
    case kAllGatherStart:
    case kCollectivePermuteStart:
      return Start(b, *inst);
    case kCopyDone:
    case kAsyncDone:
    case kAllGatherDone:
    case kCollectivePermuteDone:
      return b.Element(inst->operand(0), 1);
    case kRaggedAllToAll:
      return CopyRuns(b, OperandsOf(b, *inst));
    default:
      break;
  }
  if (inst->HasTrait(kCollective) || IsCustomCall(*inst, CustomCallKind::kMarker)) {
    return Received(b, *inst, inst->shape());
  }
  if (IsCustomCall(*inst, CustomCallKind::kUninitialized)) return Zeros(b, inst->shape());
  if (inst->control_predecessors().empty()) return nullptr;
  inst->mutable_control_predecessors().clear();
  return inst;
}

}  // namespace

Instruction* CopyRuns(Builder& b, const Exprs& x) {
  const int64_t rows = x[1]->dims()[0];
  const int64_t input_rows = x[0]->dims()[0];
  if (input_rows == 0 || rows == 0) return x[1];
  const Exprs inputs = {x[0], AsIndex(x[2].Flat()), AsIndex(x[3].Flat()), AsIndex(x[4].Flat())};
  auto copy_row = [&](Builder&, Expr i, const Exprs& in, Exprs& state) {
    const Expr run = i / rows;
    const Expr row = i % rows;
    const Expr within = row - in[3].At(run);
    const Expr source = within + in[1].At(run);
    const Expr copies =
        (within >= 0) & (within < in[2].At(run)) & (source >= 0) & (source < input_rows);
    state[0] = state[0].WithSlice(row, copies.Select(in[0].At(source), state[0].At(row)));
  };
  return ForLoop(b, x[2]->shape().element_count() * rows, inputs, {x[1]}, copy_row)[0];
}

absl::StatusOr<bool> RemoveMarkers(Module& module) {
  if (!RunsOnOneDevice(module)) return false;
  HLOCC_ASSIGN_OR_RETURN(const bool changed, Rewrite(module, Remove));
  if (changed) module.RemoveUnusedComputations();
  return changed;
}

}  // namespace hlocc
