#include "targets/host/host_object.h"

#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/Module.h>

#include "lib/support/containment.h"
#include "targets/codegen/link_output.h"
#include "targets/host/c_interface.h"
#include "targets/host/cpu_machine.h"

namespace hlocc {
namespace {

absl::StatusOr<AotResult> Link(std::vector<AotResult> objects, const AotOptions& options) {
  std::vector<std::string> symbols;
  for (const AotResult& object : objects) symbols.push_back(object.symbol);
  HLOCC_RETURN_IF_ERROR(CheckDistinctNames(symbols));
  HLOCC_ASSIGN_OR_RETURN(const llvm::Triple triple, ResolveTriple(options.machine));
  AotResult linked;
  if (objects.size() == 1) linked.symbol = objects[0].symbol;
  std::vector<NamedObject> inputs;
  std::vector<std::string_view> headers;
  for (AotResult& object : objects) {
    inputs.push_back({object.symbol, std::move(object.code)});
    headers.push_back(object.header);
    for (const std::string& library : object.libraries) {
      if (!Contains(linked.libraries, library)) linked.libraries.push_back(library);
    }
  }
  linked.header = JoinHeaders(headers);
  HLOCC_ASSIGN_OR_RETURN(linked.code,
                         LinkOutput(std::move(inputs), options.output, triple, linked.libraries));
  return linked;
}

// RISC-V's C code expects an `int` to fill its register.
void ExtendIntegers(llvm::Function& function) {
  if (function.getReturnType()->isIntegerTy(32)) function.addRetAttr(llvm::Attribute::SExt);
  for (llvm::Instruction& inst : llvm::instructions(function)) {
    auto* call = llvm::dyn_cast<llvm::CallInst>(&inst);
    if (call == nullptr) continue;
    const llvm::Function* callee = call->getCalledFunction();
    if (callee != nullptr && (callee->isIntrinsic() || !callee->isDeclaration())) continue;
    for (const llvm::Use& argument : call->args()) {
      if (argument->getType()->isIntegerTy(32))
        call->addParamAttr(argument.getOperandNo(), llvm::Attribute::SExt);
    }
  }
}

}  // namespace

void SetHostAttributes(llvm::Function& function, const LlvmTarget& target) {
  SetFunctionTarget(function, target);
  function.setDoesNotThrow();
  // Profilers, backtrace() and the cancellation of a thread walk the stack by these tables.
  // Firmware has none of those, and the tables would make it link an unwinder.
  if (!target.triple.isWasm() && !IsFirmware(target.triple))
    function.setUWTableKind(llvm::UWTableKind::Async);
  if (target.optimizes_for_size && !function.hasOptNone())
    function.addFnAttr(llvm::Attribute::OptimizeForSize);
  if (target.triple.isRISCV64()) ExtendIntegers(function);
  if (function.getParent()->getModuleFlag(kBranchTargetsFlag))
    function.addFnAttr(kBranchTargetsFlag);
}

absl::Status CheckDistinctNames(std::span<const std::string> symbols) {
  absl::flat_hash_set<std::string> names;
  for (const std::string& symbol : symbols) {
    for (const char* suffix : kSymbolSuffixes) {
      // Without regard to case, since the header's macros are in capitals.
      if (names.insert(llvm::StringRef(symbol).lower() + suffix).second) continue;
      return Error("two of the modules would both define '{}{}'", symbol, suffix);
    }
  }
  return absl::OkStatus();
}

absl::Status CheckConstantBytes(std::span<const DataBlock> data) {
  int64_t bytes = 0;
  for (const DataBlock& block : data) bytes += std::ssize(block.bytes);
  if (bytes <= kMaxConstantBytes) return absl::OkStatus();
  return LimitError(
      "there are {} bytes of constants, and one object can hold {}; pass the "
      "largest as arguments",
      bytes, kMaxConstantBytes);
}

absl::StatusOr<AotResult> LinkHostObjects(std::vector<AotResult> objects,
                                          const AotOptions& options) {
  return Contain([&] { return Link(std::move(objects), options); });
}

}  // namespace hlocc
