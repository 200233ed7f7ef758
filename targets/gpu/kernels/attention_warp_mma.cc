// Attention's products with mma.sync. Each warp loads its operands from shared memory, and keeps
// those of its rows in registers if there is room.

#include <llvm/IR/IntrinsicsNVPTX.h>

#include "targets/gpu/kernels/attention_multiplier.h"
#include "targets/gpu/planning/product_tiles.h"

namespace hlocc {
namespace {

bool IsTf32(const StagedMatrix& matrix) { return matrix.type() == ElementType::kF32; }

class WarpMma final : public AttentionMultiplier {
 public:
  explicit WarpMma(const AttentionBlock& block)
      : AttentionMultiplier(block), lane_(AsVariables(f_.loops(), block.lane, {2, 2, kSquare})) {}

  void TakeRows() override {
    if (!block_.layout.holds_rows) return;
    Publish();
    for (StagedMatrix& rows : rows_) {
      for (int64_t step = 0; step < rows.steps(); ++step)
        held_[{&rows, step}] = LoadRows(rows, step);
    }
  }

  void Publish() override { f_.Barrier(); }

  std::vector<Pairs> Scores(const IndexExpr& stage) override {
    std::vector<Pairs> all;
    for (const Instruction* dot : block_.form.scores)
      all.push_back(ScoresOf(Find(rows_, dot->operand(0)), Find(keys_, dot->operand(1)), stage));
    return all;
  }

  void Accumulate(std::span<const SlabProduct> products, const IndexExpr& stage) override {
    for (const SlabProduct& product : products) {
      StagedMatrix& values = Find(keys_, product.values);
      for (int64_t j = 0; j < block_.key_squares(); j += IsTf32(values) ? 1 : 2)
        AccumulateStep(product, values, stage, j);
    }
  }

 private:
  // The left operands of one step, for each two rows of squares.
  using Fragments = std::vector<Values>;

  // Tensor cores would cut the low bits off.
  llvm::Value* ToTf32(llvm::Value* value) {
    return b_.CreateIntrinsic(llvm::Intrinsic::nvvm_f2tf32_rna,
                              {b_.CreateBitCast(value, b_.getFloatTy())});
  }

  // Four squares of 16 bytes by 8 lines. Threads 8 * i to 8 * i + 7 point to the lines of square i.
  Values LoadSquares(StagedMatrix& matrix, const IndexExpr& stage, const IndexExpr& first_line,
                     const IndexExpr& vector, bool transposed) {
    llvm::Value* pointer = matrix.Pointer(stage, first_line + lane_[2], vector * kGpuVectorBytes);
    llvm::Value* loaded = b_.CreateIntrinsic(
        transposed ? llvm::Intrinsic::nvvm_ldmatrix_sync_aligned_m8n8_x4_trans_b16
                   : llvm::Intrinsic::nvvm_ldmatrix_sync_aligned_m8n8_x4_b16,
        {pointer->getType()}, {pointer});
    Values squares;
    for (unsigned i = 0; i < 4; ++i) {
      llvm::Value* word = b_.CreateExtractValue(loaded, i);
      squares.push_back(IsTf32(matrix) ? ToTf32(word) : word);
    }
    return squares;
  }

  Fragments LoadRows(StagedMatrix& rows, int64_t step) {
    Fragments fragments;
    for (int64_t i = 0; i < block_.row_squares(); i += 2) {
      fragments.push_back(LoadSquares(rows, 0, block_.FirstRow(i) + lane_[1] * kSquare,
                                      lane_[0] + 2 * step, /*transposed=*/false));
    }
    return fragments;
  }

  // Adds to one column of squares.
  void Mma(ElementType type, const Fragments& left, llvm::ArrayRef<llvm::Value*> right, Pairs& sums,
           int64_t column) {
    const std::string text = Format(
        "mma.sync.aligned.m16n8k{0}.row.col.f32.{1}.{1}.f32 "
        "{{$0, $1, $2, $3}}, {{$4, $5, $6, $7}}, {{$8, $9}}, {{$10, $11, $12, $13}};",
        kMmaStepBytes / ByteWidth(type), type == ElementType::kF32 ? "tf32" : TypeName(type));
    llvm::Type* f32 = b_.getFloatTy();
    for (size_t part = 0; part < left.size(); ++part) {
      auto pair = [&](unsigned i) -> llvm::Value*& { return sums[2 * part + i / kPair][column]; };
      Values operands = left[part];
      operands.insert(operands.end(), right.begin(), right.end());
      for (unsigned i = 0; i < 4; ++i)
        operands.push_back(b_.CreateExtractElement(pair(i), i % kPair));
      llvm::Value* after = f_.Ptx(llvm::StructType::get(f32, f32, f32, f32), text,
                                  "=f,=f,=f,=f,r,r,r,r,r,r,f,f,f,f", operands, /*pure=*/true);
      for (unsigned i = 0; i < 4; ++i)
        pair(i) = b_.CreateInsertElement(pair(i), b_.CreateExtractValue(after, i), i % kPair);
    }
  }

  Pairs ScoresOf(StagedMatrix& rows, StagedMatrix& keys, const IndexExpr& stage) {
    Pairs sums = block_.Zeros(block_.layout.keys);
    for (int64_t step = 0; step < keys.steps(); ++step) {
      const Fragments left = held_.empty() ? LoadRows(rows, step) : held_.at({&rows, step});
      for (int64_t j = 0; j < block_.key_squares(); j += 2) {
        const Values right = LoadSquares(keys, stage, (lane_[0] + j) * kSquare, lane_[1] + 2 * step,
                                         /*transposed=*/false);
        Mma(keys.type(), left, {right[0], right[1]}, sums, j);
        Mma(keys.type(), left, {right[2], right[3]}, sums, j + 1);
      }
    }
    return sums;
  }

  // Two words for each of one or two columns of squares. A step of tf32 is one square of keys,
  // which it takes in another order: the even ones first.
  Values LoadValues(StagedMatrix& values, const IndexExpr& stage, int64_t j, int64_t column) {
    if (!IsTf32(values)) {
      return LoadSquares(values, stage, (lane_[1] + j) * kSquare, lane_[0] + column,
                         /*transposed=*/true);
    }
    Values words;
    for (int key = 0; key < kPair; ++key) {
      llvm::Value* pointer = values.Pointer(stage, block_.quarter * kPair + j * kSquare + key,
                                            (block_.line + column * kSquare) * kRegisterBytes);
      words.push_back(
          ToTf32(b_.CreateAlignedLoad(b_.getFloatTy(), pointer, llvm::Align(kRegisterBytes))));
    }
    return words;
  }

  // From square `j` of the keys on.
  void AccumulateStep(const SlabProduct& product, StagedMatrix& values, const IndexExpr& stage,
                      int64_t j) {
    std::vector<Fragments> parts;
    for (const Pairs& weights : product.weights) {
      Fragments& left = parts.emplace_back(block_.row_squares() / 2);
      for (int half : {0, 1}) {
        for (int64_t i = 0; i < block_.row_squares(); ++i) {
          left[i / 2].push_back(IsTf32(values) ? ToTf32(SliceLanes(b_, weights[i][j], half, 1))
                                               : weights[i][j + half]);
        }
      }
    }
    const int64_t columns = std::ssize(product.sums->front());
    for (int64_t column = 0; column < columns;) {
      const Values right = LoadValues(values, stage, j, column);
      for (size_t k = 0; k < right.size() && column < columns; k += 2, ++column) {
        for (const Fragments& left : parts)
          Mma(values.type(), left, {right[k], right[k + 1]}, *product.sums, column);
      }
    }
  }

  Index lane_;  // For ldmatrix: the two bits of the square that it points into, and its line.
  absl::flat_hash_map<std::pair<const StagedMatrix*, int64_t>, Fragments> held_;  // By step.
};

}  // namespace

std::unique_ptr<AttentionMultiplier> MakeWarpMultiplier(const AttentionBlock& block) {
  return std::make_unique<WarpMma>(block);
}

}  // namespace hlocc
