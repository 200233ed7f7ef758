#include "targets/cpu/kernels/library_calls.h"

#include <llvm/IR/Module.h>

#include "targets/codegen/bitcode_library.h"
#include "targets/cpu/kernels/routine_call.h"
#include "targets/cpu/planning/matrix_plan.h"

extern "C" const char hlocc_routines_bitcode[];
extern "C" const size_t hlocc_routines_bitcode_size;

namespace hlocc {
namespace {

using lanes::Lanes;

void EmitMatrixCall(const LibraryCall& call) {
  const MatrixPlan plan = PlanMatrixCall(call.inst);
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

bool IsMissingRoutine(const llvm::Function& function) {
  return function.isDeclaration() && function.getName().starts_with(kRoutinePrefix);
}

}  // namespace

void EmitLibraryCall(llvm::IRBuilder<>& b, const ArithmeticOptions& options,
                     const Instruction& inst, std::span<llvm::Value* const> operands,
                     std::span<llvm::Value* const> results, llvm::Value* begin, llvm::Value* end,
                     llvm::Value* scratch) {
  if (inst.shape().byte_size() == 0) return;
  const lanes::Context context{b, options};
  const LibraryCall call{context,          inst,           operands, results,
                         {context, begin}, {context, end}, scratch};
  if (inst.Is(Opcode::kSort) || inst.Is(Opcode::kTopk)) return EmitSortCall(call);
  return inst.Is(Opcode::kFft) ? EmitFftCall(call) : EmitMatrixCall(call);
}

absl::Status LinkLibraryRoutines(llvm::Module& module) {
  if (llvm::none_of(module, IsMissingRoutine)) return absl::OkStatus();
  HLOCC_RETURN_IF_ERROR(LinkBitcodeLibrary(
      module, {hlocc_routines_bitcode, hlocc_routines_bitcode_size}, "the library routines"));
  const auto missing = llvm::find_if(module, IsMissingRoutine);
  if (missing == module.end()) return absl::OkStatus();
  return InternalError("there is no library routine {}", missing->getName().str());
}

}  // namespace hlocc
