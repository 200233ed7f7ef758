#include "targets/host/float_mode.h"

#include <llvm/IR/IntrinsicsAArch64.h>
#include <llvm/IR/IntrinsicsARM.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/Module.h>

#include "targets/codegen/llvm_target.h"
#include "targets/host/abi.h"

namespace hlocc {
namespace {

// Where a processor keeps its mode.
struct ModeRegister {
  llvm::Intrinsic::ID read;
  llvm::Intrinsic::ID write;
  int bits;
  uint64_t mode_bits;  // The others record which exceptions have happened, and the like.
  uint64_t by_default;
  bool is_reached_through_memory = false;
};

// Nothing if there is no other mode than the default.
std::optional<ModeRegister> FindModeRegister(llvm::IRBuilder<>& b) {
  namespace id = llvm::Intrinsic;
  const llvm::Module& module = *b.GetInsertBlock()->getModule();
  const llvm::Triple& triple = module.getTargetTriple();
  if (triple.isWasm() || module.getModuleFlag(kNoFpuFlag)) return std::nullopt;
  if (triple.isX86()) return {{id::x86_sse_stmxcsr, id::x86_sse_ldmxcsr, 32, 0xffc0, 0x1f80, true}};
  if (triple.isAArch64()) return {{id::aarch64_get_fpcr, id::aarch64_set_fpcr, 64, UINT64_MAX, 0}};
  // The format of halves, the default NaN, flushing, rounding, and the traps.
  if (IsArm32(triple)) return {{id::arm_get_fpscr, id::arm_set_fpscr, 32, 0x07c89f00, 0}};
  // RISC-V has only the direction of rounding.
  return {{id::get_rounding, id::set_rounding, 32, UINT32_MAX,
           static_cast<uint64_t>(llvm::RoundingMode::NearestTiesToEven)}};
}

llvm::Value* ReadMode(llvm::IRBuilder<>& b, const ModeRegister& where) {
  if (!where.is_reached_through_memory)
    return b.CreateIntrinsic(b.getIntNTy(where.bits), where.read, {});
  llvm::Value* slot = EmitStackStruct(b, {b.getIntN(where.bits, 0)});
  b.CreateIntrinsic(where.read, {slot});
  return b.CreateLoad(b.getIntNTy(where.bits), slot);
}

// Writes the default mode or else `mode` itself, unless that is the default one.
void Switch(llvm::IRBuilder<>& b, const ModeRegister& where, llvm::Value* mode, bool to_default) {
  llvm::BasicBlock* write = NewBlock(b, "switch_mode");
  llvm::BasicBlock* done = NewBlock(b, "in_mode");
  llvm::Value* difference = b.CreateAnd(b.CreateXor(mode, where.by_default), where.mode_bits);
  b.CreateCondBr(b.CreateIsNull(difference), done, write);
  b.SetInsertPoint(write);
  llvm::Value* written = to_default ? b.CreateXor(mode, difference) : mode;
  if (where.is_reached_through_memory) written = EmitStackStruct(b, {written});
  b.CreateIntrinsic(where.write, {written});
  b.CreateBr(done);
  b.SetInsertPoint(done);
}

}  // namespace

llvm::Value* EmitSetDefaultMode(llvm::IRBuilder<>& b) {
  const std::optional<ModeRegister> where = FindModeRegister(b);
  if (!where) return b.getInt64(0);
  llvm::Value* mode = ReadMode(b, *where);
  Switch(b, *where, mode, /*to_default=*/true);
  return b.CreateZExt(mode, b.getInt64Ty());
}

void EmitRestoreMode(llvm::IRBuilder<>& b, llvm::Value* mode) {
  if (const std::optional<ModeRegister> where = FindModeRegister(b))
    Switch(b, *where, b.CreateTrunc(mode, b.getIntNTy(where->bits)), /*to_default=*/false);
}

}  // namespace hlocc
