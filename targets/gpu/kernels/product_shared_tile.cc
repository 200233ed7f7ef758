#include "targets/gpu/kernels/product_shared_tile.h"

namespace hlocc {
namespace {

constexpr int64_t kBankBytes = 128;  // Of all the banks together.

}  // namespace

SharedTile::SharedTile(GpuFunction& f, ElementType type, int64_t stages, int64_t lines,
                       int64_t width, BankPattern pattern)
    : loops_(f.loops()),
      type_(type),
      base_(f.Shared(type, {stages, lines, width}).base),
      size_(lines * width),
      width_(width),
      unit_(kBankBytes / ByteWidth(type) / pattern.lines),
      count_(std::clamp<int64_t>(pattern.spacing * width / unit_, 1, pattern.lines)),
      period_(std::max(kBankBytes / ByteWidth(type), pattern.spacing * width)) {}

IndexExpr SharedTile::Xor(const IndexExpr& a, const IndexExpr& b) {
  if (a == 0 || b == 0) return a + b;
  auto& [variable, value] = xors_[{a, b}];
  if (loops_.IsVisible(value)) return variable;
  const Placed x = loops_.Evaluate(a);
  const Placed y = loops_.Evaluate(b);
  value = loops_.Place(std::max(x.level, y.level), [&] {
    llvm::IRBuilder<>& ir = loops_.ir();
    llvm::Value* left = ir.CreateTrunc(x.value, ir.getInt32Ty());
    return ir.CreateZExt(ir.CreateXor(left, ir.CreateTrunc(y.value, ir.getInt32Ty())),
                         ir.getInt64Ty());
  });
  return variable = loops_.Bind(value, {0, count_ - 1});
}

llvm::Value* SharedTile::Pointer(const Place& place) {
  IndexContext& indices = loops_.indices();
  const IndexExpr plain = place.line * width_ + place.position;
  const IndexExpr unit = indices.Mod(indices.FloorDiv(plain, unit_), count_);
  const IndexExpr turn = indices.Mod(indices.FloorDiv(plain, period_), count_);
  const IndexExpr offset = place.stage * size_ + plain + (Xor(unit, turn) - unit) * unit_;
  return loops_.Address(base_, StorageType(loops_.ir().getContext(), type_), offset).value;
}

llvm::Value* SharedTile::Load(const Place& place, int lanes) {
  llvm::IRBuilder<>& b = loops_.ir();
  return b.CreateAlignedLoad(StorageType(b.getContext(), type_, lanes), Pointer(place),
                             llvm::Align(int64_t{lanes} * ByteWidth(type_)));
}

void SharedTile::Store(const Place& place, llvm::Value* value) {
  loops_.ir().CreateAlignedStore(value, Pointer(place),
                                 llvm::Align(value->getType()->getPrimitiveSizeInBits() / 8));
}

IndexExpr AsVariable(LoopBuilder& loops, const IndexExpr& e, int64_t size) {
  return size == 1 ? 0 : loops.Bind(loops.Evaluate(e), {0, size - 1});
}

Index AsVariables(LoopBuilder& loops, const IndexExpr& position, const Dims& sizes) {
  Index index = loops.indices().Delinearize(position, sizes);
  for (size_t i = 0; i < sizes.size(); ++i) index[i] = AsVariable(loops, index[i], sizes[i]);
  return index;
}

}  // namespace hlocc
