#include "targets/codegen/llvm_passes.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>

#include <algorithm>
#include <array>

#include "lib/support/testing.h"

namespace hlocc {
namespace {

TEST_CASE("an array whose vectors are stored in any order becomes a value") {
  std::array order = {0, 1, 2, 3};
  do {
    llvm::LLVMContext context;
    llvm::Module module("test", context);
    llvm::IRBuilder<> b(context);
    auto* part = llvm::FixedVectorType::get(b.getInt32Ty(), 2);
    auto* whole = llvm::FixedVectorType::get(b.getInt32Ty(), 8);
    auto* function = llvm::Function::Create(llvm::FunctionType::get(whole, {part}, false),
                                            llvm::Function::ExternalLinkage, "f", module);
    b.SetInsertPoint(llvm::BasicBlock::Create(context, "", function));
    llvm::Value* array = b.CreateAlloca(llvm::ArrayType::get(b.getInt8Ty(), 32));
    llvm::Value* value = function->getArg(0);
    for (const int i : order) {
      value = b.CreateMul(value, value);
      b.CreateStore(value, b.CreateConstGEP1_32(part, array, i));
    }
    b.CreateRet(b.CreateLoad(whole, array));

    PromoteStackArrays(module);
    CAPTURE(order);
    CHECK_FALSE(llvm::verifyModule(module));
    CHECK(llvm::none_of(llvm::instructions(function), llvm::IsaPred<llvm::AllocaInst>));
  } while (std::ranges::next_permutation(order).found);
}

}  // namespace
}  // namespace hlocc
