#include "targets/codegen/stack_usage.h"

#include <llvm/CodeGen/MachineFrameInfo.h>
#include <llvm/CodeGen/MachineFunctionPass.h>
#include <llvm/CodeGen/TargetFrameLowering.h>
#include <llvm/CodeGen/TargetSubtargetInfo.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/MCSymbol.h>

#include "lib/support/math.h"

namespace hlocc {
namespace {

// What a function that calls nothing may use below the stack pointer, which its frame leaves out.
constexpr int64_t kX86RedZone = 128;
constexpr int64_t kX86ReturnAddress = 8;

// The slots whose sizes are multiples of the length of a vector, with their padding.
int64_t ScalableBytes(const llvm::MachineFrameInfo& info, const llvm::Triple& triple) {
  constexpr int64_t kGrain = 16;
  int64_t units = 0;
  for (int i = info.getObjectIndexBegin(); i < info.getObjectIndexEnd(); ++i) {
    if (!info.isDeadObjectIndex(i) && info.hasScalableStackID(i))
      units += RoundUp(info.getObjectSize(i), kGrain) + info.getObjectAlign(i).value();
  }
  return units * kMaxScalableVectorBits / (triple.isRISCV() ? 64 : 128);
}

std::optional<int64_t> FrameBytes(const llvm::MachineFunction& code) {
  const llvm::MachineFrameInfo& info = code.getFrameInfo();
  const llvm::Function& function = code.getFunction();
  const llvm::Triple& triple = function.getParent()->getTargetTriple();
  const llvm::TargetFrameLowering& lowering = *code.getSubtarget().getFrameLowering();
  uint64_t bytes = info.getStackSize() + ScalableBytes(info, triple);
  if (info.getMaxAlign() > lowering.getStackAlign()) bytes += info.getMaxAlign().value();
  if (!lowering.hasReservedCallFrame(code))
    bytes += llvm::alignTo(info.getMaxCallFrameSize(), lowering.getStackAlign());
  if (triple.isX86()) bytes += kX86ReturnAddress + (info.hasCalls() ? 0 : kX86RedZone);
  if (!info.hasVarSizedObjects()) return bytes;
  if (!function.hasFnAttribute(kDynamicStackAttribute)) return std::nullopt;
  return bytes + function.getFnAttributeAsParsedInteger(kDynamicStackAttribute);
}

void NoteAddresses(const llvm::Value* value, Frame& frame) {
  if (const auto* function = llvm::dyn_cast<llvm::Function>(value)) {
    frame.passed.emplace(function->getName());
  } else if (llvm::isa<llvm::ConstantAggregate, llvm::ConstantExpr, llvm::GlobalVariable>(value)) {
    for (const llvm::Value* part : llvm::cast<llvm::User>(value)->operands())
      NoteAddresses(part, frame);
  }
}

// The IR tells these best, since machine code may call any function through a register.
void NoteCalls(const llvm::Function& function, Frame& frame) {
  for (const llvm::Instruction& inst : llvm::instructions(function)) {
    const auto* call = llvm::dyn_cast<llvm::CallBase>(&inst);
    for (const llvm::Use& operand : inst.operands()) {
      if (call == nullptr || !call->isCallee(&operand)) {
        NoteAddresses(operand, frame);
      } else if (const auto* callee = llvm::dyn_cast<llvm::Function>(operand)) {
        if (!callee->isIntrinsic()) frame.callees.emplace(callee->getName());
      } else if (!call->isInlineAsm()) {
        frame.calls_pointer = true;
      }
    }
  }
}

// Code generation adds calls of its own, for what the processor has no instruction for.
void NoteHelpers(const llvm::MachineFunction& code, Frame& frame) {
  const char prefix = code.getDataLayout().getGlobalPrefix();
  for (const llvm::MachineBasicBlock& block : code) {
    for (const llvm::MachineInstr& inst : block.instrs()) {
      for (const llvm::MachineOperand& operand : inst.operands()) {
        if (operand.isSymbol() && inst.isCall()) {
          frame.callees.emplace(operand.getSymbolName());
        } else if (operand.isMCSymbol() && inst.isCall()) {
          const llvm::StringRef name = operand.getMCSymbol()->getName();
          frame.callees.emplace(name.drop_front(name.starts_with(prefix) ? 1 : 0));
        }
      }
    }
  }
}

class FrameRecorder : public llvm::MachineFunctionPass {
 public:
  explicit FrameRecorder(Frames& frames) : MachineFunctionPass(id), frames_(frames) {}

  llvm::StringRef getPassName() const override { return "Record frames"; }

  void getAnalysisUsage(llvm::AnalysisUsage& usage) const override {
    usage.setPreservesAll();
    MachineFunctionPass::getAnalysisUsage(usage);
  }

  bool runOnMachineFunction(llvm::MachineFunction& code) override {
    Frame& frame = frames_[code.getName().str()];
    frame.bytes = FrameBytes(code);
    NoteCalls(code.getFunction(), frame);
    NoteHelpers(code, frame);
    return false;
  }

 private:
  static inline char id = 0;
  Frames& frames_;
};

// A function's address is only ever passed down, to calls that end before the one that took it, and
// never to another function whose address was taken beside it. So the function that takes it is
// charged for it, at the deepest place where anything below calls a pointer.
class BoundFinder {
 public:
  struct Depths {
    int64_t most = 0;
    std::optional<int64_t> of_pointer_call;
  };

  BoundFinder(const Frames& frames, absl::FunctionRef<int64_t(const std::string&)> outside)
      : frames_(frames), outside_(outside) {}

  std::optional<Depths> Of(const std::string& name) {
    const auto frame = frames_.find(name);
    if (frame == frames_.end()) return Depths{outside_(name)};
    // While a function is being visited it has no depths, which ends any recursion.
    if (const auto [known, is_new] = known_.try_emplace(name); !is_new) return known->second;
    const std::optional<Depths> depths = Visit(frame->second);
    return known_[name] = depths;
  }

 private:
  std::optional<Depths> Visit(const Frame& frame) {
    if (!frame.bytes) return std::nullopt;
    Depths below;
    // The pointer may be to the caller's own code, such as a pool, which calls back.
    if (frame.calls_pointer) below.of_pointer_call = below.most = outside_("");
    for (const std::string& name : frame.callees) {
      const std::optional<Depths> callee = Of(name);
      if (!callee) return std::nullopt;
      below.most = std::max(below.most, callee->most);
      below.of_pointer_call = std::max(below.of_pointer_call, callee->of_pointer_call);
    }
    Depths passed;
    for (const std::string& name : frame.passed) {
      const std::optional<Depths> callee = Of(name);
      if (!callee) return std::nullopt;
      passed.most = std::max(passed.most, callee->most);
      passed.of_pointer_call = std::max(passed.of_pointer_call, callee->of_pointer_call);
    }
    if (!frame.passed.empty()) {
      const int64_t start = below.of_pointer_call.value_or(below.most);
      below.most = std::max(below.most, start + passed.most);
      if (passed.of_pointer_call) below.of_pointer_call = start + *passed.of_pointer_call;
    }
    below.most += *frame.bytes;
    if (below.of_pointer_call) *below.of_pointer_call += *frame.bytes;
    return below;
  }

  const Frames& frames_;
  absl::FunctionRef<int64_t(const std::string&)> outside_;
  absl::flat_hash_map<std::string, std::optional<Depths>> known_;
};

}  // namespace

llvm::Pass* NewFrameRecorder(Frames& frames) { return new FrameRecorder(frames); }

std::optional<int64_t> StackBound(const Frames& frames, const std::string& root,
                                  absl::FunctionRef<int64_t(const std::string&)> outside) {
  const std::optional<BoundFinder::Depths> depths = BoundFinder(frames, outside).Of(root);
  return depths ? std::optional(depths->most) : std::nullopt;
}

}  // namespace hlocc
