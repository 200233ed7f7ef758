#include "targets/gpu/kernels/group_bulk_copy.h"

#include "targets/codegen/arithmetic/ptx.h"
#include "targets/gpu/kernels/group_barriers.h"

namespace hlocc {
namespace {

// The codes of tensormap.replace. A copy of tf32 rounds each f32.
constexpr int kBytes = 0;
constexpr int kHalfWords = 1;
constexpr int kTf32 = 11;
constexpr int kSwizzle128 = 3;

}  // namespace

BulkCopier::BulkCopier(GpuFunction& f, const ProductMatrices& matrices,
                       const GroupProductPlan& plan, int side, SharedTile& ring)
    : f_(f),
      b_(f.ir()),
      matrices_(matrices),
      plan_(plan),
      side_(side),
      operand_(plan.operands[side]),
      ring_(ring) {
  // 8.3 has the instructions, but its assemblers take a stride in other units.
  lanes::ptx::NeedIsa(f.job().module, 85);
  const IndexExpr end = (f.block() * 2 + side + 1) * kTensorMapBytes - 1;
  llvm::Value* inside =
      f.loops().Address(f.Workspace(*plan.tensor_maps).base, b_.getInt8Ty(), end).value;
  map_ =
      b_.CreateIntToPtr(b_.CreateAnd(b_.CreatePtrToInt(inside, b_.getInt64Ty()), -kTensorMapBytes),
                        inside->getType());
}

void BulkCopier::DraftMap(llvm::Value* draft) {
  auto set = [&](std::string_view field, int bits, const std::string& value, Values more = {}) {
    more.insert(more.begin(), draft);
    f_.Ptx(b_.getVoidTy(),
           Format("tensormap.replace.tile.{}.shared::cta.b1024.b{} [$0], {};", field, bits, value),
           more.size() == 1 ? "r,~{memory}" : "r,l,~{memory}", more);
  };
  const int64_t bytes = plan_.element_bytes();
  Dims sizes = {matrices_.extent(side_), matrices_.depth(),
                CeilDiv(Product(input().sizes) * bytes, kGpuVectorBytes)};
  if (operand_.along_depth) std::swap(sizes[0], sizes[1]);
  const Dims box = {ring_.width(), BoxLines(), 1};
  set("global_address", 64, "$1", {b_.CreatePtrToInt(input().base, b_.getInt64Ty())});
  set("rank", 32, Format("{}", sizes.size() - 1));
  for (size_t i = 0; i < sizes.size(); ++i) {
    set("box_dim", 32, Format("{}, {}", i, box[i]));
    set("global_dim", 32, Format("{}, {}", i, sizes[i]));
    set("element_stride", 32, Format("{}, 1", i));
  }
  set("global_stride", 64, Format("0, {}", *operand_.pitch * bytes));
  set("global_stride", 64, Format("1, {}", kGpuVectorBytes));
  set("elemtype", 32, Format("{}", bytes == 1 ? kBytes : bytes == 2 ? kHalfWords : kTf32));
  set("interleave_layout", 32, "0");
  set("swizzle_mode", 32, Format("{}", kSwizzle128));
  set("fill_mode", 32, "0");
}

void BulkCopier::MakeMap(const IndexExpr& lane) {
  LoopBuilder& loops = f_.loops();
  llvm::Value* start = ring_.Pointer({});
  b_.CreateStore(b_.getInt32(0), loops.Address(start, b_.getInt32Ty(), lane).value);
  // The copy into the workspace swaps words, so compute-sanitizer wants to see them set.
  b_.CreateStore(b_.getInt32(0), loops.Address(map_, b_.getInt32Ty(), lane).value);
  EmitWarpBarrier(b_);
  llvm::Value* draft = SharedAddress(b_, start);
  loops.If(loops.Holds({{Guard{lane, {0, 0}}}}).value, [&] { DraftMap(draft); });
  EmitWarpBarrier(b_);
  f_.Ptx(b_.getVoidTy(),
         Format("tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync."
                "aligned [$0], [$1], {};",
                kTensorMapBytes),
         "l,r,~{memory}", {map_, draft});
  FenceForAsyncReads(f_);
}

void BulkCopier::AcquireMap() {
  f_.Ptx(b_.getVoidTy(),
         Format("fence.proxy.tensormap::generic.acquire.gpu [$0], {};", kTensorMapBytes),
         "l,~{memory}", {map_});
}

void BulkCopier::Fetch(const ProductBlock& block, const IndexExpr& slab, const IndexExpr& stage,
                       llvm::Value* barrier) {
  LoopBuilder& loops = f_.loops();
  auto coordinate = [&](const IndexExpr& e) {
    return b_.CreateTrunc(loops.Evaluate(e).value, b_.getInt32Ty());
  };
  const Read corner =
      matrices_.ReadSource(f_.indices(), side_, block.batch, 0, 0,
                           [&](const Instruction* array, const Index& index, int64_t limit) {
                             return f_.emitter().ReadIndex(array, index, limit);
                           });
  llvm::Value* start = coordinate(
      f_.indices().FloorDiv(input().Offset(corner.index), kGpuVectorBytes / plan_.element_bytes()));
  for (int64_t box = 0; box < ring_.lines() / BoxLines(); ++box) {
    Sides<llvm::Value*> at = {coordinate(block.origin[side_] + box * ring_.width()),
                              coordinate(block.FirstDepth() + slab * plan_.slab_depth)};
    if (operand_.along_depth) std::swap(at[0], at[1]);
    f_.Ptx(b_.getVoidTy(),
           "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes "
           "[$0], [$1, {$2, $3, $4}], [$5];",
           "r,l,r,r,r,r,~{memory}",
           {SharedAddress(b_, ring_.Pointer({box * BoxLines(), 0, stage})), map_, at[0], at[1],
            start, barrier});
  }
}

}  // namespace hlocc
