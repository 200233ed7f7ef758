// Calls the routine of a factorization or a solve for each matrix of a batch.

#include "targets/cpu/kernels/routine_call.h"
#include "targets/cpu/kernels/small_matrix_call.h"
#include "targets/cpu/planning/matrix_plan.h"

namespace hlocc {

using lanes::Lanes;

void EmitMatrixCall(const LibraryCall& call) {
  if (const auto small = SmallMatrices::Match(call.inst)) return EmitSmallMatrixCall(call, *small);
  const MatrixPlan plan = PlanMatrix(call.inst);
  const std::string_view bytes(reinterpret_cast<const char*>(&plan.problem), sizeof plan.problem);
  const auto fields = std::bit_cast<std::array<int64_t, sizeof plan.problem / 8>>(plan.problem);
  llvm::Value* problem =
      ConstantTable(call.context.module(), Format("problem.{}", fmt::join(fields, ".")),
                    [&] { return std::string(bytes); });
  EmitLoop(call.begin, call.end, 1, [&](Lanes index) {
    std::vector<RoutineArgument> arguments;
    for (size_t i = 0; i < call.operands.size(); ++i) {
      const int64_t size = call.inst.operand(i)->shape().byte_size() / plan.problems;
      arguments.push_back(ElementAddress(call.operands[i], index, size));
    }
    const std::vector<Shape> leaves = call.inst.shape().Leaves();
    for (size_t i = 0; i < leaves.size(); ++i) {
      const int64_t size = leaves[i].byte_size() / plan.problems;
      llvm::Value* result = ElementAddress(call.results[i], index, size);
      if (plan.clears_results) call.b().CreateMemSet(result, call.b().getInt8(0), size, {});
      arguments.push_back(result);
    }
    arguments.insert(arguments.end(), {problem, call.scratch});
    CallRoutine(call.b(), plan.routine, arguments);
  });
}

}  // namespace hlocc
