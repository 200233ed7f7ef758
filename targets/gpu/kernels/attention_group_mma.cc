// Attention's products with wgmma (group_mma.h). Four warps issue each together, and it reads the
// matrices from shared memory once for all of them. They then wait for it, and so leave the
// multiprocessor to the elementwise work of other groups.

#include "targets/gpu/kernels/attention_multiplier.h"
#include "targets/gpu/kernels/group_barriers.h"
#include "targets/gpu/kernels/group_mma.h"

namespace hlocc {
namespace {

class GroupMma final : public AttentionMultiplier {
 public:
  explicit GroupMma(const AttentionBlock& block) : AttentionMultiplier(block) {
    UseWarpGroups(f_);
    const int64_t groups = block.layout.warps / kGroupWarps;
    if (groups == 1) return;
    // From a shuffle, ptxas knows that it is the same in the whole warp, as are descriptors then.
    LoopBuilder& loops = f_.loops();
    llvm::Value* number = loops.Evaluate(f_.indices().FloorDiv(block.warp, kGroupWarps)).value;
    number = f_.ShuffleFrom(b_.CreateTrunc(number, b_.getInt32Ty()), b_.getInt32(0));
    group_ = loops.Bind(loops.Here(b_.CreateZExt(number, b_.getInt64Ty())), {0, groups - 1});
  }

  void Publish() override {
    FenceForAsyncReads(f_);
    f_.Barrier();
  }

  std::vector<Pairs> Scores(const IndexExpr& stage) override {
    const int64_t parts = block_.row_squares() / 2;
    std::vector<Values> sums;  // For each dot, and each of its parts.
    Pass("wgmma.fence.sync.aligned;", {});
    for (const Instruction* dot : block_.form.scores) {
      StagedMatrix& rows = Find(rows_, dot->operand(0));
      StagedMatrix& keys = Find(keys_, dot->operand(1));
      llvm::Value* right = DescriptorStart(b_, keys.Pointer(stage, 0, 0), 0);
      for (int64_t part = 0; part < parts; ++part) {
        const IndexExpr row = group_ * kGroupRows + part * block_.layout.warps * 2 * kSquare;
        llvm::Value* left = DescriptorStart(b_, rows.Pointer(0, row, 0), 0);
        sums.emplace_back(block_.layout.keys / 2, nullptr);
        for (int64_t step = 0; step < keys.steps(); ++step) {
          Multiply(keys.type(), sums.back(), {Descriptor(b_, left, AlongLines(rows, step))},
                   Descriptor(b_, right, AlongLines(keys, step)));
        }
      }
    }
    Await(sums);
    std::vector<Pairs> all(block_.form.scores.size(), block_.Zeros(block_.layout.keys));
    for (int64_t i = 0; i < std::ssize(sums); ++i) SetSums(all[i / parts], i % parts, sums[i]);
    return all;
  }

  void Accumulate(std::span<const SlabProduct> products, const IndexExpr& stage) override {
    if (products.empty()) return;
    const int64_t parts = block_.row_squares() / 2;
    std::vector<Values> sums;   // For each product, and each of its parts,
    std::vector<Values> lefts;  // as are four words for each step of each part of the weights.
    for (const SlabProduct& product : products) {
      for (int64_t part = 0; part < parts; ++part) {
        sums.push_back(InOrder(*product.sums, part));
        Values& words = lefts.emplace_back();
        for (const Pairs& weights : product.weights) {
          const Values some = InOrder(weights, part);
          words.insert(words.end(), some.begin(), some.end());
        }
      }
    }
    std::vector<llvm::Value**> registers = Registers(sums);
    std::ranges::copy(Registers(lefts), std::back_inserter(registers));
    Pass("wgmma.fence.sync.aligned;", registers);
    for (int64_t i = 0; i < std::ssize(sums); ++i) {
      StagedMatrix& values = Find(keys_, products[i / parts].values);
      llvm::Value* right =
          DescriptorStart(b_, values.Pointer(stage, 0, 0), values.lines() * kSwizzleBytes);
      for (int64_t word = 0; word < std::ssize(lefts[i]); word += 4) {
        const int64_t key = word / 2 * kSquare % values.lines();
        Multiply(values.type(), sums[i], llvm::ArrayRef(lefts[i]).slice(word, 4),
                 Descriptor(b_, right, key * kSwizzleBytes));
      }
    }
    Await(sums);
    for (int64_t i = 0; i < std::ssize(sums); ++i)
      SetSums(*products[i / parts].sums, i % parts, sums[i]);
  }

 private:
  // The bytes from the start of a slab to a step along its lines.
  static int64_t AlongLines(const StagedMatrix& matrix, int64_t step) {
    const int64_t byte = step * kMmaStepBytes;
    return byte / kSwizzleBytes * matrix.lines() * kSwizzleBytes + byte % kSwizzleBytes;
  }

  // The registers of two rows of squares, in the order in which an instruction takes them.
  Values InOrder(const Pairs& pairs, int64_t part) {
    Values vectors;
    for (size_t j = 0; j < pairs[0].size(); ++j)
      vectors.insert(vectors.end(), {pairs[2 * part][j], pairs[2 * part + 1][j]});
    return ScalarsOf(b_, vectors);
  }

  void SetSums(Pairs& pairs, int64_t part, const Values& sums) {
    for (size_t i = 0; i < sums.size(); ++i) {
      llvm::Value*& pair = pairs[2 * part + i / kPair % 2][i / kPair / 2];
      pair = b_.CreateInsertElement(pair, sums[i], i % kPair);
    }
  }

  static std::vector<llvm::Value**> Registers(std::span<Values> lists) {
    std::vector<llvm::Value**> registers;
    for (Values& list : lists) {
      for (llvm::Value*& value : list) registers.push_back(&value);
    }
    return registers;
  }

  // Emits `text`, whose first operands are `changed` and whose next are `inputs`. Of the first,
  // those that are null are floats that it only writes.
  void Pass(const std::string& text, const std::vector<llvm::Value**>& changed,
            Values inputs = {}) {
    auto letter = [](const llvm::Type* type) {
      return type->isFloatTy() ? 'f' : type->isIntegerTy(32) ? 'r' : 'l';
    };
    std::vector<llvm::Type*> types;
    std::string constraints;
    for (llvm::Value** value : changed) {
      types.push_back(*value == nullptr ? b_.getFloatTy() : (*value)->getType());
      constraints += Format("={},", letter(types.back()));
    }
    for (const llvm::Value* input : inputs) constraints += Format("{},", letter(input->getType()));
    for (size_t i = 0; i < changed.size(); ++i) {
      if (*changed[i] == nullptr) continue;
      constraints += Format("{},", i);
      inputs.push_back(*changed[i]);
    }
    llvm::Type* result =
        types.empty() ? b_.getVoidTy() : llvm::StructType::get(b_.getContext(), types);
    llvm::Value* after = f_.Ptx(result, text, constraints + "~{memory}", inputs);
    for (unsigned i = 0; i < changed.size(); ++i) *changed[i] = b_.CreateExtractValue(after, i);
  }

  // `left` is a descriptor, or else four words, which then meet a matrix that lies across the
  // depth. Sums that are null start from zero.
  void Multiply(ElementType type, Values& sums, llvm::ArrayRef<llvm::Value*> left,
                llvm::Value* right) {
    const int64_t count = std::ssize(sums);
    const std::string factors =
        left.size() == 1
            ? Format("${}, ${}, {:d}, 1, 1, 0, 0", count, count + 1, sums[0] != nullptr)
            : Format("{{${}, ${}, ${}, ${}}}, ${}, 1, 1, 1, 1", count, count + 1, count + 2,
                     count + 3, count + 4);
    Values inputs = left.vec();
    inputs.push_back(right);
    Pass(Format("wgmma.mma_async.sync.aligned.m{0}n{1}k16.f32.{2}.{2} {{${3}}}, {4};", kGroupRows,
                2 * count, TypeName(type), fmt::join(Iota(count), ", $"), factors),
         Registers({&sums, 1}), inputs);
  }

  void Await(std::vector<Values>& sums) {
    Pass("wgmma.commit_group.sync.aligned;\n\twgmma.wait_group.sync.aligned 0;", Registers(sums));
  }

  IndexExpr group_;
};

}  // namespace

std::unique_ptr<AttentionMultiplier> MakeGroupMultiplier(const AttentionBlock& block) {
  return std::make_unique<GroupMma>(block);
}

}  // namespace hlocc
