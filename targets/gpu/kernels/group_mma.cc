// A descriptor tells an instruction where a matrix lies in shared memory. In units of 16 bytes,
// bits 0 on have its address, bits 16 on the distance between panels that lie across the depth, and
// bits 32 on that between sets of eight lines. The top two bits name the swizzle.
#include "targets/gpu/kernels/group_mma.h"

#include "targets/codegen/arithmetic/ptx.h"
#include "targets/gpu/kernels/group_barriers.h"

namespace hlocc {
namespace {

constexpr int64_t kUnitBytes = 16;
constexpr uint64_t kAddressMask = 0x3fff;
constexpr uint64_t kHighHalf =
    uint64_t{1} << 62 | uint64_t{kSwizzleLines * kSwizzleBytes / kUnitBytes} << 32;

std::string_view OperandName(ElementType type) {
  if (type == ElementType::kF32) return "tf32";
  if (type == ElementType::kF8E4M3FN) return "e4m3";
  return type == ElementType::kF8E5M2 ? "e5m2" : TypeName(type);
}

}  // namespace

void UseWarpGroups(GpuFunction& f) {
  MarkAsSpecific(*f.ir().GetInsertBlock()->getParent());
  lanes::ptx::NeedIsa(f.job().module, 80);
  // The swizzle goes by the bits of an address.
  SharedMemory(f.job().module)->setAlignment(llvm::Align(kSwizzleLines * kSwizzleBytes));
}

llvm::Value* DescriptorStart(llvm::IRBuilder<>& b, llvm::Value* pointer, int64_t panel_bytes) {
  llvm::Value* units = b.CreateUDiv(SharedAddress(b, pointer), b.getInt32(kUnitBytes));
  return b.CreateOr(b.CreateAnd(units, kAddressMask), std::max<int64_t>(panel_bytes / kUnitBytes, 1)
                                                          << 16);
}

llvm::Value* Descriptor(llvm::IRBuilder<>& b, llvm::Value* start, int64_t bytes) {
  llvm::Value* moved = b.CreateAdd(start, b.getInt32(bytes / kUnitBytes));
  return b.CreateOr(b.CreateZExt(moved, b.getInt64Ty()), kHighHalf);
}

GroupMultiplier::GroupMultiplier(GpuFunction& f, const GroupProductPlan& plan,
                                 Sides<SharedTile>& rings, const Sides<IndexExpr>& origin)
    : f_(f), b_(f.ir()), plan_(plan) {
  if (IsSigned(plan.operands[0].type) != IsSigned(plan.operands[1].type))
    lanes::ptx::NeedIsa(f.job().module, 84);
  for (int side : {0, 1}) {
    llvm::Value* start =
        f.loops()
            .Address(rings[side].Pointer({}), b_.getInt8Ty(), Offset(side, origin[side], 0))
            .value;
    first_[side] = DescriptorStart(
        b_, start, plan.operands[side].along_depth ? 0 : plan.slab_depth * kSwizzleBytes);
  }
}

// A panel has as many lines as elements in each, so `across` counts alike in both directions.
IndexExpr GroupMultiplier::Offset(int side, const IndexExpr& across, int64_t step) const {
  const int64_t lines = kMmaStepBytes / plan_.element_bytes();
  return across * kSwizzleBytes +
         step * (plan_.operands[side].along_depth ? kMmaStepBytes : lines * kSwizzleBytes);
}

int64_t GroupMultiplier::PositionOf(int64_t part, int64_t row, int64_t column) const {
  return part * plan_.warp_tile[plan_.whole_side()] / 2 + column / 2 * 4 + row * 2 + column % 2;
}

std::string GroupMultiplier::Mnemonic() const {
  const ElementType type = plan_.operands[plan_.stepped_side].type;
  return Format("wgmma.mma_async.sync.aligned.m{}n{}k{}.{}.{}.{}", kGroupRows,
                plan_.warp_tile[plan_.whole_side()], kMmaStepBytes / plan_.element_bytes(),
                IsInteger(type) ? "s32" : "f32", OperandName(type),
                OperandName(plan_.operands[plan_.whole_side()].type));
}

// Add to the sums; negate neither side; transpose those that lie across the depth.
std::string GroupMultiplier::Modifiers() const {
  if (IsInteger(plan_.operands[0].type)) return "1";
  if (plan_.element_bytes() != 2) return "1, 1, 1";
  return Format("1, 1, 1, {:d}, {:d}", !plan_.operands[plan_.stepped_side].along_depth,
                !plan_.operands[plan_.whole_side()].along_depth);
}

void GroupMultiplier::Update(std::span<llvm::Value*> sums, const std::string& text,
                             const Values& descriptors) {
  llvm::Type* type = sums[0]->getType();
  std::string constraints;
  for (size_t i = 0; i < sums.size(); ++i) constraints += type->isFloatTy() ? "=f," : "=r,";
  for (size_t i = 0; i < descriptors.size(); ++i) constraints += "l,";
  for (size_t i = 0; i < sums.size(); ++i) constraints += Format("{},", i);
  Values operands = descriptors;
  operands.insert(operands.end(), sums.begin(), sums.end());
  llvm::Value* after =
      f_.Ptx(llvm::StructType::get(b_.getContext(), std::vector<llvm::Type*>(sums.size(), type)),
             text, constraints + "~{memory}", operands);
  for (unsigned i = 0; i < sums.size(); ++i) sums[i] = b_.CreateExtractValue(after, i);
}

void GroupMultiplier::Multiply(llvm::Value* stage, std::span<llvm::Value*> sums) {
  Sides<llvm::Value*> low;
  for (int side : {0, 1}) {
    const int64_t units = plan_.tile(side) * kSwizzleBytes / kUnitBytes;
    low[side] = b_.CreateAdd(first_[side], b_.CreateMul(stage, b_.getInt32(units)));
  }
  auto descriptor = [&](int side, int64_t across, int64_t step) {
    return Descriptor(b_, low[side], Offset(side, across, step).constant());
  };
  const int64_t count = plan_.warp_tile[plan_.whole_side()] / 2;
  const std::string text = Format("{} {{${}}}, ${}, ${}, {};", Mnemonic(),
                                  fmt::join(Iota(count), ", $"), count, count + 1, Modifiers());
  // The sums pass through the fence, so that nothing which sets them can come after it.
  Update(sums, "wgmma.fence.sync.aligned;", {});
  for (int64_t step = 0; step < kSwizzleBytes / kMmaStepBytes; ++step) {
    for (int64_t part = 0; part < std::ssize(sums) / count; ++part) {
      Update(sums.subspan(part * count, count), text,
             {descriptor(plan_.stepped_side, part * kGroupRows, step),
              descriptor(plan_.whole_side(), 0, step)});
    }
  }
  f_.Ptx(b_.getVoidTy(), "wgmma.commit_group.sync.aligned;\n\twgmma.wait_group.sync.aligned 1;",
         "~{memory}", {});
}

void GroupMultiplier::AwaitAll(std::span<llvm::Value*> sums) {
  Update(sums, "wgmma.wait_group.sync.aligned 0;", {});
}

}  // namespace hlocc
