// Multiplies on tensor cores, with mma.sync.
//
// Every form of that instruction is made of the same parts. One register of each thread of the warp
// holds a part of 8 lines: thread 4 * g + t has the t-th quarter of the depth of line g. That is
// one element of f64 or tf32, two of f16 or bf16, or four of s8. Two more registers hold an 8 x 8
// part of the sums: columns 2 * t and 2 * t + 1 of row g. The forms differ only in how many parts
// they take along the rows and along the depth.

#include <llvm/IR/IntrinsicsNVPTX.h>

#include "targets/gpu/kernels/product_multiplier.h"

namespace hlocc {
namespace {

constexpr int64_t kPartLines = 8;
constexpr int64_t kQuarters = 4;

class MmaMultiplier final : public WarpMultiplier {
 public:
  MmaMultiplier(const ProductBlock& block, const Sides<IndexExpr>& warp)
      : f_(block.f),
        b_(f_.ir()),
        plan_(block.plan),
        bytes_(plan_.element_bytes()),
        packed_(std::max<int64_t>(4 / bytes_, 1)),
        step_parts_(kMmaStepBytes / (kQuarters * packed_ * bytes_)),
        row_parts_(bytes_ == 8 || (bytes_ == 1 && f_.job().device.sm < 80) ? 1 : 2),
        depth_parts_(f_.job().device.sm < 80 ? 1 : step_parts_) {
    const IndexExpr lane = f_.indices().Mod(f_.thread(), kWarpSize);
    const Index holder = AsVariables(f_.loops(), lane, {kPartLines, kQuarters});
    line_ = holder[0];
    quarter_ = holder[1];
    pointer_ = AsVariables(f_.loops(), lane, {2, 2, kPartLines});
    layout_.steps = plan_.slab_depth * bytes_ / kMmaStepBytes;
    layout_.spread = {Spread{warp[0], line_, kPartLines, 1, plan_.warp_tile[0] / kPartLines},
                      Spread{warp[1], quarter_, kQuarters, 2, plan_.warp_tile[1] / kQuarters}};
    for (int side : {0, 1}) {
      layout_.operand_banks[side] =
          HasMatrixLoad(side) ? BankPattern{kPartLines, 1} : BankPattern{kQuarters, packed_};
    }
    layout_.sum_banks = {.lines = bytes_ == 8 ? 2 : 4};
  }

  // The fragments are the parts of a step, those along the depth being neighbours.
  void Load(int side, SharedTile& ring, const IndexExpr& stage, int64_t step,
            Values& fragments) override {
    fragments.assign(plan_.warp_tile[side] / kPartLines * step_parts_, nullptr);
    const int64_t part_depth = kQuarters * packed_;
    const bool along_depth = plan_.operands[side].along_depth;
    // Line `line` of the part, as it lies in the ring, at `position` in that line.
    auto place = [&](const IndexExpr& part, const IndexExpr& depth_part, const IndexExpr& line,
                     const IndexExpr& position) {
      const IndexExpr across = layout_.spread[side].warp_origin + part * kPartLines;
      const IndexExpr depth = (depth_part + step * step_parts_) * part_depth;
      return along_depth ? SharedTile::Place{across + line, depth + position, stage}
                         : SharedTile::Place{depth + line, across + position, stage};
    };
    if (HasMatrixLoad(side)) {
      // Four parts at once, in the order in which the instruction wants its registers.
      for (int64_t part = 0; part < std::ssize(fragments) / 2; part += 2) {
        llvm::Value* parts = LoadMatrices(
            ring.Pointer(place(pointer_[1 - side] + part, pointer_[side], pointer_[2], 0)),
            /*transposed=*/!along_depth);
        for (unsigned i = 0; i < 4; ++i) {
          const Sides<unsigned> bits = {i / 2, i % 2};
          fragments[(part + bits[1 - side]) * 2 + bits[side]] = b_.CreateExtractValue(parts, i);
        }
      }
    } else {
      for (int64_t i = 0; i < std::ssize(fragments); ++i) {
        fragments[i] = Pack([&](int64_t element) {
          const IndexExpr depth = quarter_ * packed_ + element;
          return ring.Load(place(i / step_parts_, i % step_parts_, along_depth ? line_ : depth,
                                 along_depth ? depth : line_),
                           1);
        });
      }
    }
  }

  void Multiply(int64_t, const Sides<Values>& loaded, Values& sums) override {
    const Sides<Values> fragments = {Rounded(loaded[0]), Rounded(loaded[1])};
    const int64_t columns = plan_.warp_tile[1] / kPartLines;
    for (int64_t depth = 0; depth < step_parts_; depth += depth_parts_) {
      for (int64_t row = 0; row < plan_.warp_tile[0] / kPartLines; row += row_parts_) {
        for (int64_t n = 0; n < columns; ++n) {
          // Back and forth, so that each instruction shares an operand with the one before it.
          Mma(fragments, row, row / row_parts_ % 2 == 0 ? n : columns - 1 - n, depth, sums);
        }
      }
    }
  }

 private:
  // ldmatrix can transpose only elements of 16 bits.
  bool HasMatrixLoad(int side) const {
    return bytes_ == 2 || (bytes_ < 8 && plan_.operands[side].along_depth);
  }

  // Threads 8 * i to 8 * i + 7 point to the lines of part i.
  llvm::Value* LoadMatrices(llvm::Value* pointer, bool transposed) {
    return b_.CreateIntrinsic(transposed
                                  ? llvm::Intrinsic::nvvm_ldmatrix_sync_aligned_m8n8_x4_trans_b16
                                  : llvm::Intrinsic::nvvm_ldmatrix_sync_aligned_m8n8_x4_b16,
                              {pointer->getType()}, {pointer});
  }

  // One register from its elements.
  llvm::Value* Pack(absl::FunctionRef<llvm::Value*(int64_t)> element) {
    llvm::Value* word = element(0);
    if (bytes_ == 8) return word;
    word = b_.CreateZExtOrBitCast(word, b_.getInt32Ty());
    for (int64_t i = 1; i < packed_; ++i) {
      word = b_.CreateOr(word,
                         b_.CreateShl(b_.CreateZExt(element(i), b_.getInt32Ty()), 8 * bytes_ * i));
    }
    return word;
  }

  // Tensor cores would cut the low bits off an f32.
  Values Rounded(Values fragments) {
    if (plan_.operands[0].type != ElementType::kF32) return fragments;
    for (llvm::Value*& word : fragments) {
      word = b_.CreateIntrinsic(llvm::Intrinsic::nvvm_f2tf32_rna,
                                {b_.CreateBitCast(word, b_.getFloatTy())});
    }
    return fragments;
  }

  std::string Mnemonic() const {
    auto name = [&](int side) {
      return bytes_ == 4 ? "tf32" : TypeName(plan_.operands[side].type);
    };
    const std::string_view sum = bytes_ == 1 ? "s32" : bytes_ == 8 ? "f64" : "f32";
    return Format("mma.sync.aligned.m{}n8k{}.row.col.{}.{}.{}.{}", row_parts_ * kPartLines,
                  depth_parts_ * kQuarters * packed_, sum, name(0), name(1), sum);
  }

  // One instruction, from the given parts on.
  void Mma(const Sides<Values>& fragments, int64_t row, int64_t column, int64_t depth,
           Values& sums) {
    Sides<Values> factors;
    for (int64_t k = depth; k < depth + depth_parts_; ++k) {
      for (int64_t i = row; i < row + row_parts_; ++i) {
        factors[0].push_back(fragments[0][i * step_parts_ + k]);
      }
      factors[1].push_back(fragments[1][column * step_parts_ + k]);
    }
    auto sum = [&](int64_t i) -> llvm::Value*& {
      return sums[(row + i / 2) * layout_.spread[1].count + 2 * column + i % 2];
    };
    Values before;
    for (int64_t i = 0; i < 2 * row_parts_; ++i) before.push_back(sum(i));

    std::vector<std::string> constraints;
    auto list = [&](const Values& values, std::string_view prefix) {
      std::vector<std::string> names;
      for (const llvm::Value* value : values) {
        const llvm::Type* type = value->getType();
        names.push_back(Format("${}", constraints.size()));
        constraints.push_back(Format("{}{}", prefix,
                                     type->isDoubleTy()  ? 'd'
                                     : type->isFloatTy() ? 'f'
                                                         : 'r'));
      }
      return Format("{{{}}}", fmt::join(names, ", "));
    };
    std::string text = Mnemonic() + " " + list(before, "=");
    Values operands;
    for (const Values& values : {factors[0], factors[1], before}) {
      text += ", " + list(values, "");
      operands.insert(operands.end(), values.begin(), values.end());
    }
    const std::vector<llvm::Type*> types(before.size(), before[0]->getType());
    llvm::Value* after = f_.Ptx(llvm::StructType::get(b_.getContext(), types), text + ";",
                                Format("{}", fmt::join(constraints, ",")), operands, /*pure=*/true);
    for (unsigned i = 0; i < before.size(); ++i) sum(i) = b_.CreateExtractValue(after, i);
  }

  GpuFunction& f_;
  llvm::IRBuilder<>& b_;
  const GpuProductPlan& plan_;
  const int64_t bytes_;        // Of an element.
  const int64_t packed_;       // Elements in a register.
  const int64_t step_parts_;   // Along the depth of a step.
  const int64_t row_parts_;    // Of an instruction.
  const int64_t depth_parts_;  // Of an instruction.
  IndexExpr line_;
  IndexExpr quarter_;
  Index pointer_;  // For ldmatrix: the two bits of the part that the thread points into, and its
                   // line.
};

}  // namespace

std::unique_ptr<WarpMultiplier> MakeMmaMultiplier(const ProductBlock& block,
                                                  const Sides<IndexExpr>& warp) {
  return std::make_unique<MmaMultiplier>(block, warp);
}

}  // namespace hlocc
