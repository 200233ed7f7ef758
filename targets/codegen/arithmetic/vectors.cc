#include "targets/codegen/arithmetic/vectors.h"

#include <algorithm>

namespace hlocc {
namespace {

// Applies `f` to the values, or to their real and then their imaginary parts.
llvm::Value* ByParts(llvm::IRBuilder<>& b, llvm::Value* x, llvm::Value* y,
                     absl::FunctionRef<llvm::Value*(llvm::Value*, llvm::Value*)> f) {
  if (!x->getType()->isStructTy()) return f(x, y);
  llvm::Value* result = nullptr;
  for (unsigned i : {0, 1}) {
    llvm::Value* x_part = b.CreateExtractValue(x, i);
    llvm::Value* part = f(x_part, y == nullptr ? nullptr : b.CreateExtractValue(y, i));
    if (result == nullptr) {
      result = llvm::PoisonValue::get(llvm::StructType::get(part->getType(), part->getType()));
    }
    result = b.CreateInsertValue(result, part, i);
  }
  return result;
}

}  // namespace

int LanesOf(const llvm::Value* value) {
  llvm::Type* type = value->getType();
  if (type->isStructTy()) type = type->getStructElementType(0);
  auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(type);
  return vector == nullptr ? 1 : static_cast<int>(vector->getNumElements());
}

llvm::Value* Splat(llvm::IRBuilder<>& b, llvm::Value* value, int lanes) {
  if (LanesOf(value) == lanes) return value;
  return ByParts(b, value, nullptr,
                 [&](llvm::Value* part, llvm::Value*) { return b.CreateVectorSplat(lanes, part); });
}

llvm::Value* Shuffle(llvm::IRBuilder<>& b, llvm::Value* first, llvm::Value* second, int lanes,
                     absl::FunctionRef<int(int)> source) {
  const int width = LanesOf(first);
  std::vector<int> mask;
  bool is_identity = lanes == width;
  for (int i = 0; i < lanes; ++i) {
    mask.push_back(source(i));
    is_identity &= mask[i] == i;
  }
  if (is_identity) return first;
  if (width == 1) return Splat(b, mask[0] == 0 ? first : second, lanes);
  if (first->getType()->getScalarType()->isIntegerTy(128)) {
    // LLVM would take stored c128s apart into scalar registers.
    auto halves = [&](llvm::Value* x) {
      auto* type = llvm::FixedVectorType::get(b.getDoubleTy(), 2 * width);
      return x == nullptr ? x : b.CreateBitCast(x, type);
    };
    llvm::Value* x = halves(first);
    x = Shuffle(b, x, halves(second), 2 * lanes,
                [&](int i) { return mask[i / 2] == kNoLane ? kNoLane : 2 * mask[i / 2] + i % 2; });
    llvm::Type* type = b.getInt128Ty();
    return b.CreateBitCast(x, lanes == 1 ? type : llvm::FixedVectorType::get(type, lanes));
  }
  return ByParts(b, first, second, [&](llvm::Value* x, llvm::Value* y) {
    if (lanes == 1) return b.CreateExtractElement(mask[0] < width ? x : y, mask[0] % width);
    return y == nullptr ? b.CreateShuffleVector(x, mask) : b.CreateShuffleVector(x, y, mask);
  });
}

llvm::Value* SliceLanes(llvm::IRBuilder<>& b, llvm::Value* value, int start, int lanes) {
  const int last = LanesOf(value) - 1;
  return Shuffle(b, value, nullptr, lanes, [&](int i) { return std::min(start + i, last); });
}

llvm::Value* Select(llvm::IRBuilder<>& b, llvm::Value* condition, llvm::Value* on_true,
                    llvm::Value* on_false) {
  const int lanes = std::max({LanesOf(condition), LanesOf(on_true), LanesOf(on_false)});
  // A scalar condition on vectors would become a branch.
  condition = Splat(b, condition, lanes);
  on_true = Splat(b, on_true, lanes);
  return ByParts(b, on_true, Splat(b, on_false, lanes),
                 [&](llvm::Value* x, llvm::Value* y) { return b.CreateSelect(condition, x, y); });
}

llvm::Value* Interleave(llvm::IRBuilder<>& b, Values parts, int lanes) {
  const int count = static_cast<int>(parts.size());
  const int width = RegisterLanes(lanes);
  for (llvm::Value*& part : parts) part = Splat(b, part, width);
  parts.resize(RegisterLanes(count), llvm::PoisonValue::get(parts[0]->getType()));
  for (; parts.size() > 2; parts.resize(parts.size() / 2)) {
    for (size_t i = 0; i < parts.size(); i += 2)
      parts[i / 2] = Shuffle(b, parts[i], parts[i + 1], 2 * LanesOf(parts[i + 1]), std::identity());
  }
  return Shuffle(b, parts[0], parts[1], RegisterLanes(count * lanes), [&](int i) {
    return i < count * lanes ? i % count * width + i / count : kNoLane;
  });
}

void ExchangeBlocks(llvm::IRBuilder<>& b, llvm::Value*& upper, llvm::Value*& lower, int block) {
  const int n = LanesOf(upper);
  llvm::Value* firsts =
      Shuffle(b, upper, lower, n, [&](int i) { return i & block ? n + i - block : i; });
  lower = Shuffle(b, upper, lower, n, [&](int i) { return i & block ? n + i : i + block; });
  upper = firsts;
}

void TransposeLanes(llvm::IRBuilder<>& b, Values& rows) {
  const int n = static_cast<int>(rows.size());
  for (int block = n / 2; block > 0; block /= 2) {
    for (int row = 0; row < n; ++row) {
      if ((row & block) == 0) ExchangeBlocks(b, rows[row], rows[row + block], block);
    }
  }
}

}  // namespace hlocc
