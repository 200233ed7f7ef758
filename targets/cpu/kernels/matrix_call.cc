// Calls the routine of a factorization or a solve for each matrix of a batch.

#include "targets/cpu/kernels/routine_call.h"
#include "targets/cpu/kernels/small_matrix_call.h"
#include "targets/cpu/planning/matrix_plan.h"

namespace hlocc {
namespace {

using lanes::Lanes;

// The arrays of one matrix of the batch, and then the description of the problem.
std::vector<RoutineArgument> ArgumentsFor(const LibraryCall& call, const MatrixPlan& plan,
                                          Lanes matrix) {
  std::vector<RoutineArgument> arguments;
  for (size_t i = 0; i < call.operands.size(); ++i) {
    const int64_t size = call.inst.operand(i)->shape().byte_size() / plan.batch;
    arguments.emplace_back(ElementAddress(call.operands[i], matrix, size));
  }
  const std::vector<Shape> leaves = call.inst.shape().Leaves();
  for (size_t i = 0; i < leaves.size(); ++i) {
    const int64_t size = leaves[i].byte_size() / plan.batch;
    const auto staged = i < plan.staged_results.size() ? plan.staged_results[i] : std::nullopt;
    llvm::Value* result =
        staged ? call.Scratch(*staged) : ElementAddress(call.results[i], matrix, size);
    if (plan.clears_results) call.b().CreateMemSet(result, call.b().getInt8(0), size, {});
    arguments.emplace_back(result);
  }
  if (plan.lacks_third_array)
    arguments.emplace(arguments.begin() + 2, llvm::Constant::getNullValue(call.b().getPtrTy()));
  const std::string_view bytes(reinterpret_cast<const char*>(&plan.problem), sizeof plan.problem);
  const auto fields = std::bit_cast<std::array<int64_t, sizeof plan.problem / 8>>(plan.problem);
  arguments.emplace_back(ConstantTable(call.context.module(),
                                       Format("problem.{}", fmt::join(fields, ".")),
                                       [&] { return std::string(bytes); }));
  return arguments;
}

void CallWhole(const LibraryCall& call, const MatrixPlan& plan, Lanes matrix) {
  std::vector<RoutineArgument> arguments = ArgumentsFor(call, plan, matrix);
  arguments.emplace_back(call.scratch);
  CallRoutine(call.b(), plan.routine, arguments);
  for (const auto [i, offset] : llvm::enumerate(plan.staged_results)) {
    if (!offset) continue;
    const int64_t size = call.inst.shape().element(i).byte_size() / plan.batch;
    call.b().CreateMemCpy(ElementAddress(call.results[i], matrix, size), {}, call.Scratch(*offset),
                          {}, size);
  }
}

void CallPart(const LibraryCall& call, const MatrixPlan& plan, Lanes matrix, llvm::Value* shared,
              Lanes step, Lanes part) {
  std::vector<RoutineArgument> arguments = ArgumentsFor(call, plan, matrix);
  arguments.insert(arguments.end(), {shared, call.scratch, step, part});
  CallRoutine(call.b(), Format("{}{}", plan.routine, kVersionedSuffix), arguments);
}

}  // namespace

void EmitMatrixCall(const LibraryCall& call) {
  if (const auto small = SmallMatrices::Match(call.inst)) return EmitSmallMatrixCall(call, *small);
  const MatrixPlan plan = PlanMatrix(call.inst);
  const Lanes zero = call.Int(0);
  EmitLoop(call.begin, call.end, 1, [&](Lanes problem) {
    if (!plan.is_blocked) {
      CallWhole(call, plan, problem);
    } else if (plan.shares_parts) {
      const Lanes parts = call.Int(plan.problem.parts);
      const Lanes matrix = zero.With(call.b().CreateUDiv(problem.value(), parts.value()));
      const bool has_steps = plan.steps > 1;
      CallPart(call, plan, matrix,
               has_steps ? ElementAddress(call.shared, matrix, plan.workspace_bytes) : call.scratch,
               has_steps ? zero.With(call.step) : zero, problem - matrix * parts);
    } else {
      llvm::Value* shared = call.Scratch(plan.scratch_bytes - plan.workspace_bytes);
      EmitLoop(zero, call.Int(plan.routine_steps), 1, [&](Lanes step) {
        EmitLoop(zero, call.Int(plan.problem.parts), 1,
                 [&](Lanes part) { CallPart(call, plan, problem, shared, step, part); });
      });
    }
  });
}

}  // namespace hlocc
