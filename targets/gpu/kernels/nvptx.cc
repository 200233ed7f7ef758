#include "targets/gpu/kernels/nvptx.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/Module.h>

namespace hlocc {
namespace {

constexpr size_t kMaxNameLength = 48;
constexpr char kSpecificAttribute[] = "hlocc.specific";
constexpr int64_t kSharedAlignment = 128;  // One row of the banks.

llvm::Value* ReadRegister(llvm::IRBuilder<>& b, llvm::Intrinsic::ID id, int64_t count) {
  auto* number = llvm::cast<llvm::CallInst>(b.CreateIntrinsic(id, {}));
  const llvm::APInt end(32, std::min<int64_t>(count, INT32_MAX));  // A larger grid is refused.
  number->addRangeRetAttr(llvm::ConstantRange(llvm::APInt(32, 0), end));
  return number;
}

}  // namespace

std::string NewFunctionName(const llvm::Module& module, const Instruction& inst,
                            std::string_view role) {
  std::string name = "k_" + inst.name().substr(0, kMaxNameLength);
  std::ranges::replace_if(name, [](char c) { return !llvm::isAlnum(c); }, '_');
  if (!role.empty()) name += Format("_{}", role);
  std::string unique = name;
  for (int i = 2; module.getFunction(unique) != nullptr; ++i) unique = Format("{}_{}", name, i);
  return unique;
}

void MarkAsKernel(llvm::Function& function, int64_t threads) {
  function.setCallingConv(llvm::CallingConv::PTX_Kernel);
  function.setDoesNotThrow();
  function.setConvergent();
  function.addFnAttr("nvvm.reqntid", std::to_string(threads));
}

void MarkAsSpecific(llvm::Function& function) { function.addFnAttr(kSpecificAttribute); }

bool IsSpecific(const llvm::Module& module) {
  return llvm::any_of(module,
                      [](const llvm::Function& f) { return f.hasFnAttribute(kSpecificAttribute); });
}

llvm::GlobalVariable* SharedMemory(llvm::Module& module) {
  constexpr char kName[] = "hlocc_shared";
  if (llvm::GlobalVariable* known = module.getNamedGlobal(kName)) return known;
  auto* memory = new llvm::GlobalVariable(
      module, llvm::ArrayType::get(llvm::Type::getInt8Ty(module.getContext()), 0), false,
      llvm::GlobalValue::ExternalLinkage, nullptr, kName, nullptr,
      llvm::GlobalValue::NotThreadLocal, kSharedSpace);
  memory->setAlignment(llvm::Align(kSharedAlignment));
  return memory;
}

llvm::Value* EmitThreadNumber(llvm::IRBuilder<>& b, int64_t count) {
  return ReadRegister(b, llvm::Intrinsic::nvvm_read_ptx_sreg_tid_x, count);
}

llvm::Value* EmitBlockNumber(llvm::IRBuilder<>& b, int64_t count) {
  return ReadRegister(b, llvm::Intrinsic::nvvm_read_ptx_sreg_ctaid_x, count);
}

void EmitBarrier(llvm::IRBuilder<>& b, std::optional<int64_t> threads) {
  if (threads) {  // An aligned barrier would promise that the whole block comes to it.
    b.CreateIntrinsic(llvm::Intrinsic::nvvm_barrier_cta_sync_count,
                      {b.getInt32(1), b.getInt32(*threads)});
  } else {
    b.CreateIntrinsic(llvm::Intrinsic::nvvm_barrier_cta_sync_aligned_all, {b.getInt32(0)});
  }
}

void EmitWarpBarrier(llvm::IRBuilder<>& b) {
  b.CreateIntrinsic(llvm::Intrinsic::nvvm_bar_warp_sync, {b.getInt32(~0U)});
}

}  // namespace hlocc
