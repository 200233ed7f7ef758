#include "targets/gpu/kernels/attention_matrix.h"

#include <llvm/IR/IntrinsicsNVPTX.h>

#include <numeric>

#include "targets/gpu/kernels/product_shared_tile.h"
#include "targets/gpu/planning/product_tiles.h"

namespace hlocc {

StagedMatrix::StagedMatrix(const AttentionBlock& block, const Instruction* matrix, int64_t lines,
                           int64_t stages)
    : block_(block),
      f_(block.f),
      b_(f_.ir()),
      matrix_(matrix),
      lines_(lines),
      pitch_(LinePitch(matrix)),
      steps_(PaddedLineBytes(matrix) / kMmaStepBytes),
      is_tf32_(matrix->type() == ElementType::kF32),
      base_(f_.Shared(ElementType::kU8, {stages, lines, pitch_}).base),
      lane_(AsVariables(f_.loops(), block.lane, {2, 2, kSquare})) {}

llvm::Value* StagedMatrix::Pointer(const IndexExpr& stage, const IndexExpr& line,
                                   const IndexExpr& byte) {
  return f_.loops().Address(base_, b_.getInt8Ty(), (stage * lines_ + line) * pitch_ + byte).value;
}

void StagedMatrix::Fetch(const IndexExpr& part, const IndexExpr& stage) {
  LoopBuilder& loops = f_.loops();
  const int64_t vectors = PaddedLineBytes(matrix_) / kGpuVectorBytes;
  const int64_t in_line = std::gcd(vectors, kCacheLineBytes / kGpuVectorBytes);
  const int64_t at_once = f_.threads() / in_line;
  const Index thread = AsVariables(loops, f_.thread(), {at_once, in_line});
  auto copy = [&](const IndexExpr& line, const IndexExpr& vector) {
    const Index index = {block_.batch, part * lines_ + line,
                         vector * (kGpuVectorBytes / ByteWidth(matrix_->type()))};
    std::vector<Guard> guards;
    for (int dim : {1, 2}) {
      const int64_t last = matrix_->dims()[dim] - 1;
      if (index[dim].Range().hi > last) guards.push_back({index[dim], {0, last}});
    }
    // A copy whose guards fail reads nothing, so its address may be any.
    const Element source = SourceOf(f_.indices(), {matrix_, index});
    const ArrayRef& input = f_.emitter().input(source.inst);
    llvm::Value* from = loops
                            .Address(input.base, StorageType(b_.getContext(), input.type),
                                     input.Offset(source.index))
                            .value;
    llvm::Value* size =
        b_.CreateSelect(loops.Holds(guards).value, b_.getInt32(kGpuVectorBytes), b_.getInt32(0));
    b_.CreateIntrinsic(llvm::Intrinsic::nvvm_cp_async_cg_shared_global_16_s,
                       {Pointer(stage, line, vector * kGpuVectorBytes), from, size});
  };
  for (int64_t first = 0; first < lines_; first += at_once) {
    f_.IfIn(thread[0] + first, {0, lines_ - 1}, [&](const IndexExpr& line) {
      for (int64_t vector = 0; vector < vectors; vector += in_line) copy(line, thread[1] + vector);
    });
  }
}

// Four squares of 16 bytes by 8 lines. Threads 8 * i to 8 * i + 7 point to the lines of square i.
Values StagedMatrix::LoadSquares(llvm::Value* pointer, bool transposed) {
  llvm::Value* loaded =
      b_.CreateIntrinsic(transposed ? llvm::Intrinsic::nvvm_ldmatrix_sync_aligned_m8n8_x4_trans_b16
                                    : llvm::Intrinsic::nvvm_ldmatrix_sync_aligned_m8n8_x4_b16,
                         {pointer->getType()}, {pointer});
  Values squares;
  for (unsigned i = 0; i < 4; ++i) {
    llvm::Value* word = b_.CreateExtractValue(loaded, i);
    squares.push_back(is_tf32_ ? ToTf32(word) : word);
  }
  return squares;
}

// Tensor cores would cut the low bits off.
llvm::Value* StagedMatrix::ToTf32(llvm::Value* value) {
  return b_.CreateIntrinsic(llvm::Intrinsic::nvvm_f2tf32_rna,
                            {b_.CreateBitCast(value, b_.getFloatTy())});
}

// For rows of squares 2 * pair and the next.
Values StagedMatrix::RowFragment(int64_t pair, int64_t step) {
  if (!held_.empty()) return held_[pair * steps_ + step];
  const IndexExpr line =
      block_.warp * block_.layout.rows + (lane_[1] + 2 * pair) * kSquare + lane_[2];
  return LoadSquares(Pointer(0, line, lane_[0] * kGpuVectorBytes + step * kMmaStepBytes),
                     /*transposed=*/false);
}

void StagedMatrix::Hold() {
  std::vector<Values> fragments;
  held_.clear();
  for (int64_t i = 0; i < block_.row_squares() / 2 * steps_; ++i)
    fragments.push_back(RowFragment(i / steps_, i % steps_));
  held_ = std::move(fragments);
}

void StagedMatrix::Mma(const Values& left, llvm::ArrayRef<llvm::Value*> right, llvm::Value*& upper,
                       llvm::Value*& lower) {
  Values operands = left;
  operands.insert(operands.end(), right.begin(), right.end());
  for (llvm::Value* pair : {upper, lower}) {
    for (int i = 0; i < kPair; ++i) operands.push_back(b_.CreateExtractElement(pair, i));
  }
  const std::string text = Format(
      "mma.sync.aligned.m16n8k{0}.row.col.f32.{1}.{1}.f32 "
      "{{$0, $1, $2, $3}}, {{$4, $5, $6, $7}}, {{$8, $9}}, {{$10, $11, $12, $13}};",
      kMmaStepBytes / ByteWidth(matrix_->type()), is_tf32_ ? "tf32" : TypeName(matrix_->type()));
  llvm::Type* f32 = b_.getFloatTy();
  llvm::Value* sums = f_.Ptx(llvm::StructType::get(f32, f32, f32, f32), text,
                             "=f,=f,=f,=f,r,r,r,r,r,r,f,f,f,f", operands, /*pure=*/true);
  for (unsigned i = 0; i < kPair; ++i) {
    upper = b_.CreateInsertElement(upper, b_.CreateExtractValue(sums, i), i);
    lower = b_.CreateInsertElement(lower, b_.CreateExtractValue(sums, kPair + i), i);
  }
}

Pairs StagedMatrix::Scores(StagedMatrix& rows, const IndexExpr& stage) {
  llvm::Value* zero =
      llvm::Constant::getNullValue(RegisterType(b_.getContext(), ElementType::kF32, kPair));
  Pairs sums(block_.row_squares(), Values(block_.key_squares(), zero));
  for (int64_t step = 0; step < steps_; ++step) {
    std::vector<Values> left;
    for (int64_t i = 0; i < block_.row_squares(); i += 2)
      left.push_back(rows.RowFragment(i / 2, step));
    for (int64_t j = 0; j < block_.key_squares(); j += 2) {
      const Values right = LoadSquares(Pointer(stage, (lane_[0] + j) * kSquare + lane_[2],
                                               lane_[1] * kGpuVectorBytes + step * kMmaStepBytes),
                                       /*transposed=*/false);
      for (int64_t i = 0; i < block_.row_squares(); i += 2) {
        Mma(left[i / 2], {right[0], right[1]}, sums[i][j], sums[i + 1][j]);
        Mma(left[i / 2], {right[2], right[3]}, sums[i][j + 1], sums[i + 1][j + 1]);
      }
    }
  }
  return sums;
}

void StagedMatrix::Accumulate(const Pairs& weights, const IndexExpr& stage, Pairs& sums) {
  const int64_t columns = std::ssize(sums[0]);
  const int64_t bytes = ByteWidth(matrix_->type());
  // A step of tf32 is one square, whose keys it takes in another order: the even ones first.
  for (int64_t j = 0; j < block_.key_squares(); j += is_tf32_ ? 1 : 2) {
    std::vector<Values> left(block_.row_squares() / 2);
    for (int half : {0, 1}) {
      for (int64_t i = 0; i < block_.row_squares(); ++i) {
        left[i / 2].push_back(is_tf32_ ? ToTf32(SliceLanes(b_, weights[i][j], half, 1))
                                       : weights[i][j + half]);
      }
    }
    auto load = [&](int64_t column) {
      if (!is_tf32_) {
        return LoadSquares(Pointer(stage, (lane_[1] + j) * kSquare + lane_[2],
                                   (lane_[0] + column) * kSquare * bytes),
                           /*transposed=*/true);
      }
      Values words;
      for (int key = 0; key < kPair; ++key) {
        llvm::Value* pointer = Pointer(stage, block_.quarter * kPair + j * kSquare + key,
                                       (block_.line + column * kSquare) * bytes);
        words.push_back(ToTf32(b_.CreateAlignedLoad(b_.getFloatTy(), pointer, llvm::Align(bytes))));
      }
      return words;
    };
    for (int64_t column = 0; column < columns;) {
      const Values right = load(column);
      for (size_t k = 0; k < right.size() && column < columns; k += 2, ++column) {
        for (int64_t i = 0; i < block_.row_squares(); i += 2)
          Mma(left[i / 2], {right[k], right[k + 1]}, sums[i][column], sums[i + 1][column]);
      }
    }
  }
}

}  // namespace hlocc
