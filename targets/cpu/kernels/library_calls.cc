#include "targets/cpu/kernels/library_calls.h"

#include <llvm/IR/Module.h>

#include "targets/codegen/bitcode_library.h"
#include "targets/cpu/kernels/kernel_emitter.h"
#include "targets/cpu/kernels/routine_call.h"
#include "targets/cpu/planning/library_plan.h"

extern "C" const char hlocc_routines_bitcode[];
extern "C" const size_t hlocc_routines_bitcode_size;

namespace hlocc {
namespace {

using lanes::Lanes;

bool IsMissingRoutine(const llvm::Function& function) {
  return function.isDeclaration() && function.getName().starts_with(kRoutinePrefix);
}

// A version's tile takes at least 16 of its vectors, each of which may be two registers.
void ChooseVersions(llvm::Module& module, const CpuFeatures& features) {
  const int room = features.has_vectors ? features.vector_bytes * features.vector_registers : 0;
  const int bytes = std::clamp(room / 16, 16, 64);
  for (llvm::Function& function : module) {
    llvm::StringRef name = function.getName();
    if (IsMissingRoutine(function) && name.consume_back(kVersionedSuffix))
      function.setName(Format("{}{}", name.str(), bytes));
  }
}

// The code generator fuses nothing by itself, not even where a routine allows it.
void FuseMultiplyAdds(llvm::Module& module, bool in_f64) {
  for (llvm::Function& function : llvm::make_early_inc_range(module)) {
    if (function.getIntrinsicID() != llvm::Intrinsic::fmuladd) continue;
    if (!in_f64 && function.getReturnType()->getScalarType()->isDoubleTy()) continue;
    function.replaceAllUsesWith(llvm::Intrinsic::getOrInsertDeclaration(
        &module, llvm::Intrinsic::fma, function.getReturnType()));
    function.eraseFromParent();
  }
}

}  // namespace

void EmitLibraryKernel(KernelJob& job) {
  const Instruction& inst = job.kernel.instruction();
  const KernelKind kind = *job.plan().kind;
  const int64_t problems = PlanLibraryCall(kind, inst).problems;
  const lanes::Context context{job.loops.ir(), job.arithmetic};
  auto first_problem = [&](const IndexExpr& task) -> Lanes {
    const IndexExpr first = job.loops.indices().FloorDiv(task * problems, job.share.count);
    return {context, job.loops.Evaluate(first).value};
  };
  Values operands;
  Values results;
  for (const ArrayRef& input : job.inputs) operands.push_back(input.base);
  for (const ArrayRef& output : job.outputs) results.push_back(output.base);
  const LibraryCall call{context,
                         inst,
                         operands,
                         results,
                         first_problem(job.share.index),
                         first_problem(job.share.index + 1),
                         job.plan().is_inline ? nullptr : job.ScratchAt(0),
                         job.step,
                         job.shared_memory};
#define HLOCC_KERNEL(Name, spelling)
#define HLOCC_LIBRARY_KERNEL(Name, spelling, condition) \
  if (kind == KernelKind::k##Name) Emit##Name##Call(call);
#include "lib/ir/kernel_kinds.def"
}

absl::Status LinkLibraryRoutines(llvm::Module& module, const CpuFeatures& features, FpMode fp) {
  if (llvm::none_of(module, IsMissingRoutine)) return absl::OkStatus();
  ChooseVersions(module, features);
  HLOCC_RETURN_IF_ERROR(LinkBitcodeLibrary(
      module, {hlocc_routines_bitcode, hlocc_routines_bitcode_size}, "the library routines"));
  if (features.has_fma && fp != FpMode::kStrict) FuseMultiplyAdds(module, features.has_f64);
  const auto missing = llvm::find_if(module, IsMissingRoutine);
  if (missing == module.end()) return absl::OkStatus();
  return InternalError("there is no library routine {}", missing->getName().str());
}

}  // namespace hlocc
