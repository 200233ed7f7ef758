#include "targets/gpu/kernels/attention_matrix.h"

#include <llvm/IR/IntrinsicsNVPTX.h>

#include "targets/gpu/planning/group_plan.h"

namespace hlocc {

StagedMatrix::StagedMatrix(const AttentionBlock& block, const Instruction* matrix, int64_t lines,
                           int64_t stages)
    : block_(block),
      f_(block.f),
      matrix_(matrix),
      lines_(lines),
      pitch_(block.layout.Pitch(matrix)) {
  if (block.layout.uses_groups) {
    panels_.emplace(f_, ElementType::kU8, stages * pitch_ / kSwizzleBytes, lines, kSwizzleBytes,
                    BankPattern{.lines = kSwizzleLines});
  } else {
    padded_ = f_.Shared(ElementType::kU8, {stages, lines, pitch_}).base;
  }
}

int64_t StagedMatrix::steps() const { return PaddedLineBytes(matrix_) / kMmaStepBytes; }

llvm::Value* StagedMatrix::Pointer(const IndexExpr& stage, const IndexExpr& line,
                                   const IndexExpr& byte) {
  if (panels_) {
    const IndexExpr panel = f_.indices().FloorDiv(byte, kSwizzleBytes);
    return panels_->Pointer(
        {line, byte - panel * kSwizzleBytes, stage * (pitch_ / kSwizzleBytes) + panel});
  }
  const IndexExpr offset = (stage * lines_ + line) * pitch_ + byte;
  return f_.loops().Address(padded_, f_.ir().getInt8Ty(), offset).value;
}

void StagedMatrix::Fetch(const IndexExpr& part, const IndexExpr& stage) {
  const int64_t vectors = PaddedLineBytes(matrix_) / kGpuVectorBytes;
  // Neighbouring threads take a line of the cache, or as much of one as is left.
  for (int64_t done = 0; done < vectors;) {
    const int64_t run =
        std::min(PowerOfTwoBelow(vectors - done), kCacheLineBytes / kGpuVectorBytes);
    const int64_t runs = (vectors - done) / run;
    const int64_t at_once = f_.threads() / run;
    const Index thread = AsVariables(f_.loops(), f_.thread(), {at_once, run});
    const IndexExpr vector = thread[1] + done;
    for (int64_t first = 0; first < lines_; first += at_once) {
      const int64_t count = std::min(at_once, lines_ - first);
      f_.IfIn(thread[0], {0, count - 1}, [&](const IndexExpr& line) {
        for (int64_t i = 0; i < runs; ++i) Copy(part, stage, line + first, vector + i * run);
      });
    }
    done += runs * run;
  }
}

void StagedMatrix::Copy(const IndexExpr& part, const IndexExpr& stage, const IndexExpr& line,
                        const IndexExpr& vector) {
  llvm::IRBuilder<>& b = f_.ir();
  LoopBuilder& loops = f_.loops();
  const Index index = {block_.batch, part * lines_ + line,
                       vector * (kGpuVectorBytes / ByteWidth(type()))};
  std::vector<Guard> guards;
  for (int dim : {1, 2}) {
    const int64_t last = matrix_->dims()[dim] - 1;
    if (index[dim].Range().hi > last) guards.push_back({index[dim], {0, last}});
  }
  // A copy whose guards fail reads nothing, so its address may be any.
  const Element source = SourceOf(f_.indices(), {matrix_, index});
  const ArrayRef& input = f_.emitter().input(source.inst);
  llvm::Type* element = StorageType(b.getContext(), type());
  llvm::Value* from = loops.Address(input.base, element, input.Offset(source.index)).value;
  llvm::Value* size =
      b.CreateSelect(loops.Holds(guards).value, b.getInt32(kGpuVectorBytes), b.getInt32(0));
  b.CreateIntrinsic(llvm::Intrinsic::nvvm_cp_async_cg_shared_global_16_s,
                    {Pointer(stage, line, vector * kGpuVectorBytes), from, size});
}

}  // namespace hlocc
