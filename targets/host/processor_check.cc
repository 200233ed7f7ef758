#include "targets/host/processor_check.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/MCSubtargetInfo.h>

#include <bit>

#include "targets/codegen/llvm_target.h"
#include "targets/host/abi.h"
#include "targets/host/riscv_processor.h"

namespace hlocc {
namespace {

using Words = std::array<llvm::Value*, std::tuple_size_v<ProcessorBits>>;

// The words of ProcessorBits, on x86-64 and on Linux. The last has a bit for each length in bytes
// that a vector register reaches.
enum Word : uint8_t { k1Ecx, k7Ebx, k7Ecx, k7Edx, k71Eax, k71Edx, kExtendedEcx, kXcr0 };
constexpr Word kHwcap{0}, kVectorLengths{1};

enum Register : uint8_t { kEax, kEbx, kEcx, kEdx };

struct Query {
  uint32_t leaf;
  uint32_t subleaf;
  Register reg;
};

constexpr uint32_t kExtendedLeaves = 0x80000000;
constexpr Query kQueries[kXcr0] = {{1, 0, kEcx},
                                   {7, 0, kEbx},
                                   {7, 0, kEcx},
                                   {7, 0, kEdx},
                                   {7, 1, kEax},
                                   {7, 1, kEdx},
                                   {kExtendedLeaves + 1, 0, kEcx}};
constexpr int kOsxsaveBit = 27;  // In k1Ecx: whether XGETBV may be used.

struct FeatureBit {
  const char* feature;
  Word word;
  int bit;
};

// The features whose instructions LLVM may choose by itself. XCR0 tells which registers the
// operating system saves.
// clang-format off
constexpr FeatureBit kX86Bits[] = {
    {"sse3", k1Ecx, 0}, {"ssse3", k1Ecx, 9}, {"fma", k1Ecx, 12}, {"sse4.1", k1Ecx, 19},
    {"sse4.2", k1Ecx, 20}, {"movbe", k1Ecx, 22}, {"popcnt", k1Ecx, 23}, {"f16c", k1Ecx, 29},
    {"avx", k1Ecx, 28}, {"avx", kXcr0, 1}, {"avx", kXcr0, 2},
    {"bmi", k7Ebx, 3}, {"avx2", k7Ebx, 5}, {"bmi2", k7Ebx, 8},
    {"avx512f", k7Ebx, 16}, {"avx512f", kXcr0, 5}, {"avx512f", kXcr0, 6}, {"avx512f", kXcr0, 7},
    {"avx512dq", k7Ebx, 17}, {"avx512ifma", k7Ebx, 21}, {"avx512cd", k7Ebx, 28},
    {"avx512bw", k7Ebx, 30}, {"avx512vl", k7Ebx, 31},
    {"avx512vbmi", k7Ecx, 1}, {"avx512vbmi2", k7Ecx, 6}, {"gfni", k7Ecx, 8},
    {"avx512vnni", k7Ecx, 11}, {"avx512bitalg", k7Ecx, 12}, {"avx512vpopcntdq", k7Ecx, 14},
    {"avx512fp16", k7Edx, 23},
    {"avxvnni", k71Eax, 4}, {"avx512bf16", k71Eax, 5}, {"avxifma", k71Eax, 23},
    {"avxvnniint8", k71Edx, 4}, {"avxneconvert", k71Edx, 5}, {"avx10.1", k71Edx, 19},
    {"egpr", k71Edx, 21}, {"egpr", kXcr0, 19},
    {"sahf", kExtendedEcx, 0}, {"lzcnt", kExtendedEcx, 5}, {"sse4a", kExtendedEcx, 6},
    {"xop", kExtendedEcx, 11}, {"fma4", kExtendedEcx, 16}, {"tbm", kExtendedEcx, 21}};
// Those of Linux's <asm/hwcap.h>. NEON also stands for the 32 registers that come with it.
constexpr FeatureBit kArmBits[] = {
    {"neon", kHwcap, 12}, {"vfp4d16sp", kHwcap, 16}, {"hwdiv-arm", kHwcap, 17}};
constexpr FeatureBit kRiscVBits[] = {{"v", kHwcap, 'v' - 'a'}};
// clang-format on
constexpr int kAtHwcap = 16;

llvm::Value* EmitCpuid(llvm::IRBuilder<>& b, const Query& query) {
  llvm::Type* word = b.getInt32Ty();
  auto* type =
      llvm::FunctionType::get(llvm::StructType::get(word, word, word, word), {word, word}, false);
  auto* cpuid = llvm::InlineAsm::get(type, "cpuid", "={ax},={bx},={cx},={dx},0,2", false);
  return b.CreateExtractValue(
      b.CreateCall(cpuid, {b.getInt32(query.leaf), b.getInt32(query.subleaf)}), query.reg);
}

// XGETBV traps where the operating system has not enabled it. There the result is zero.
llvm::Value* EmitXcr0(llvm::IRBuilder<>& b, llvm::Value* leaf1_ecx) {
  llvm::BasicBlock* before = b.GetInsertBlock();
  llvm::BasicBlock* read = NewBlock(b, "xgetbv");
  llvm::BasicBlock* after = NewBlock(b, "compare");
  b.CreateCondBr(b.CreateIsNotNull(b.CreateAnd(leaf1_ecx, 1u << kOsxsaveBit)), read, after);
  b.SetInsertPoint(read);
  llvm::Type* word = b.getInt32Ty();
  auto* xgetbv = llvm::InlineAsm::get(llvm::FunctionType::get(word, {word}, false), "xgetbv",
                                      "={ax},{cx},~{dx}", /*hasSideEffects=*/true);
  llvm::Value* value = b.CreateCall(xgetbv, {b.getInt32(0)});
  b.CreateBr(after);
  b.SetInsertPoint(after);
  llvm::PHINode* xcr0 = b.CreatePHI(word, 2);
  xcr0->addIncoming(b.getInt32(0), before);
  xcr0->addIncoming(value, read);
  return xcr0;
}

Words AskX86(llvm::IRBuilder<>& b, std::span<const ProcessorBits> versions) {
  // Every x86-64 has leaf 1 and the first extended leaf. Past its last leaf it repeats that one.
  llvm::Value* has_leaf7 = b.CreateICmpUGE(EmitCpuid(b, {0, 0, kEax}), b.getInt32(7));
  Words words = {};
  for (int word = 0; word < kXcr0; ++word) {
    auto needs_word = [&](const ProcessorBits& bits) { return bits[word] != 0; };
    if (word != k1Ecx && llvm::none_of(versions, needs_word)) continue;
    words[word] = EmitCpuid(b, kQueries[word]);
    if (kQueries[word].leaf == 7)
      words[word] = b.CreateSelect(has_leaf7, words[word], b.getInt32(0));
  }
  words[kXcr0] = EmitXcr0(b, words[k1Ecx]);
  return words;
}

// Code for long registers would not trap on short ones, but leave lanes out.
llvm::Value* EmitVectorLengths(llvm::IRBuilder<>& caller, llvm::Module& module) {
  llvm::IRBuilder<> b(module.getContext());
  llvm::Function* function = StartGlueFunction(b, module, "vector_lengths", b.getInt32Ty(), {});
  SetFunctionTarget(*function,
                    {module.getTargetTriple(), RiscVBaseline(module.getTargetTriple()), "+m,+v"});
  function->setDoesNotThrow();
  llvm::Value* twice_bytes = b.CreateShl(b.CreateVScale(b.getInt32Ty()), 4);  // A unit is 8 bytes.
  b.CreateRet(b.CreateSub(twice_bytes, b.getInt32(1)));
  return caller.CreateCall(function);
}

Words AskLinux(llvm::IRBuilder<>& b, llvm::Module& module, const ProcessorBits& best) {
  llvm::IntegerType* size = SizeType(module);
  Words words = {};
  words[kHwcap] = b.CreateTrunc(b.CreateCall(module.getOrInsertFunction("getauxval", size, size),
                                             {llvm::ConstantInt::get(size, kAtHwcap)}),
                                b.getInt32Ty());
  if (best[kVectorLengths] == 0) return words;
  EmitReturnIf(b, b.CreateIsNull(b.CreateAnd(words[kHwcap], best[kHwcap])), b.getInt32(1));
  words[kVectorLengths] = EmitVectorLengths(b, module);
  return words;
}

llvm::Value* EmitChoice(llvm::IRBuilder<>& b, std::span<const ProcessorBits> versions) {
  llvm::Module& module = *b.GetInsertBlock()->getModule();
  const bool is_x86 = module.getTargetTriple().isX86();
  HLOCC_CHECK(is_x86 || versions.size() == 1);
  const Words words = is_x86 ? AskX86(b, versions) : AskLinux(b, module, versions[0]);
  llvm::Value* choice = b.getInt32(versions.size());
  for (int i = std::ssize(versions) - 1; i >= 0; --i) {
    llvm::Value* missing = b.getInt32(0);
    for (auto [word, required] : llvm::zip(words, versions[i])) {
      if (required != 0) missing = b.CreateOr(b.CreateAnd(b.CreateNot(word), required), missing);
    }
    choice = b.CreateSelect(b.CreateIsNull(missing), b.getInt32(i), choice);
  }
  return choice;
}

}  // namespace

ProcessorBits RequiredBits(const llvm::MCSubtargetInfo& processor) {
  const llvm::Triple& triple = processor.getTargetTriple();
  std::span<const FeatureBit> table;
  if (triple.isX86()) table = kX86Bits;
  if (triple.isOSLinux() && IsArm32(triple)) table = kArmBits;
  if (triple.isOSLinux() && triple.isRISCV()) table = kRiscVBits;
  ProcessorBits bits = {};
  for (const auto& [feature, word, bit] : table) {
    if (HasFeature(processor, feature)) bits[word] |= 1u << bit;
  }
  if (triple.isRISCV() && bits[kHwcap] != 0) bits[kVectorLengths] = RiscVVectorBits(processor) / 8;
  return bits;
}

int CountBits(const ProcessorBits& bits) {
  int count = 0;
  for (uint32_t word : bits) count += std::popcount(word);
  return count;
}

llvm::Function* EmitVersionChooser(llvm::Module& module, std::span<const ProcessorBits> versions) {
  llvm::IRBuilder<> b(module.getContext());
  llvm::Function* function = StartGlueFunction(b, module, "choose_version", b.getInt32Ty(), {});
  // Threads that race here all store the same value.
  auto* remembered = new llvm::GlobalVariable(module, b.getInt32Ty(), /*isConstant=*/false,
                                              llvm::GlobalValue::InternalLinkage, b.getInt32(-1),
                                              "chosen_version");
  llvm::LoadInst* known = b.CreateLoad(b.getInt32Ty(), remembered);
  known->setAtomic(llvm::AtomicOrdering::Monotonic);
  EmitReturnIf(b, b.CreateIsNotNeg(known), known);
  llvm::Value* choice = EmitChoice(b, versions);
  b.CreateStore(choice, remembered)->setAtomic(llvm::AtomicOrdering::Monotonic);
  b.CreateRet(choice);
  return function;
}

}  // namespace hlocc
