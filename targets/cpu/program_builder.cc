#include "targets/cpu/program_builder.h"

#include <llvm/Analysis/CFG.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>
#include <llvm/Linker/Linker.h>
#include <llvm/Transforms/Utils/LowerAtomic.h>

#include "lib/analysis/interval.h"
#include "lib/support/diagnostic.h"
#include "targets/cpu/kernels/library_calls.h"
#include "targets/cpu/program_emitter.h"
#include "targets/host/abi.h"
#include "targets/host/custom_calls.h"
#include "targets/host/host_object.h"
#include "targets/host/runtime_calls.h"

namespace hlocc {
namespace {

// Apart from custom calls, only Fortran's names end in an underscore.
bool CallsLapack(const llvm::Module& ir, const std::vector<std::string>& custom_calls) {
  return llvm::any_of(ir, [&](const llvm::Function& function) {
    return function.isDeclaration() && !function.use_empty() && function.getName().ends_with("_") &&
           !llvm::is_contained(custom_calls, function.getName());
  });
}

// An entry without loops runs each instruction once. Beside a kernel that is worth threads, that
// takes no time to speak of, however it is compiled.
bool IsGlue(const llvm::Function& entry, bool wants_small_code) {
  // The optimizing register allocator is quadratic in the number of calls that a value lives
  // across.
  constexpr int64_t kMaxOptimizedCalls = 1000;
  auto is_call = [](const llvm::Instruction& inst) {
    return llvm::isa<llvm::CallInst>(inst) && !llvm::isa<llvm::IntrinsicInst>(inst);
  };
  if (llvm::count_if(llvm::instructions(entry), is_call) > kMaxOptimizedCalls) return true;
  llvm::SmallVector<std::pair<const llvm::BasicBlock*, const llvm::BasicBlock*>> back_edges;
  llvm::FindFunctionBackedges(entry, back_edges);
  return !wants_small_code && back_edges.empty() && UsesThreads(*entry.getParent());
}

// Unoptimized code is several times the size, and has larger frames.
void OptimizeGlue(llvm::Module& ir, const CpuFeatures& features) {
  if (!features.wants_small_code && !features.has_little_memory) return;
  for (llvm::Function& function : ir) {
    if (!function.hasFnAttribute("target-cpu"))
      function.removeFnAttr(llvm::Attribute::OptimizeNone);
  }
}

// A processor without threads may have no atomic instructions, and no library to stand in for them.
void DropAtomics(llvm::Function& function) {
  for (llvm::Instruction& inst : llvm::make_early_inc_range(llvm::instructions(function))) {
    if (auto* load = llvm::dyn_cast<llvm::LoadInst>(&inst)) {
      load->setAtomic(llvm::AtomicOrdering::NotAtomic);
    } else if (auto* store = llvm::dyn_cast<llvm::StoreInst>(&inst)) {
      store->setAtomic(llvm::AtomicOrdering::NotAtomic);
    } else if (auto* update = llvm::dyn_cast<llvm::AtomicRMWInst>(&inst)) {
      llvm::lowerAtomicRMWInst(update);
    }
  }
}

class ProgramBuilder {
 public:
  ProgramBuilder(const CompileOptions& options, const std::string& symbol, ConstantPool& pool,
                 llvm::LLVMContext& context)
      : options_(options), symbol_(symbol), pool_(pool), context_(context) {}

  // Each version is emitted into a module of its own, since helpers are found there by name.
  absl::Status AddVersion(const LoweredModule& version, const std::string& prefix) {
    const LlvmTarget& target = version.machine.target;
    std::unique_ptr<llvm::Module> ir = NewIrModule(target, symbol_, context_);
    HLOCC_ASSIGN_OR_RETURN(CpuProgram program, EmitProgram(*version.module, options_,
                                                           version.machine.features, pool_, *ir));
    HLOCC_RETURN_IF_ERROR(LinkLibraryRoutines(*ir, version.machine.features, options_.fp));
    if (!version.machine.features.has_threads) llvm::for_each(*ir, DropAtomics);
    OptimizeGlue(*ir, version.machine.features);
    if (IsGlue(*program.entry, target.optimizes_for_size)) MarkAsGlue(*program.entry);
    for (llvm::Function& function : *ir) {
      if (!function.isDeclaration()) SetHostAttributes(function, target);
    }
    // The prefix tells profilers whose code it is, and keeps it from hiding the C library's.
    for (llvm::GlobalObject& global : ir->global_objects()) {
      if (!global.hasLocalLinkage()) continue;
      global.setName(prefix + global.getName().str());
      global.setComdat(nullptr);
    }

    CInterface& interface = result_.interface;
    interface.shared_bytes = std::max(interface.shared_bytes, program.shared_bytes);
    interface.worker_bytes = std::max(interface.worker_bytes, program.worker_bytes);
    entries_.emplace_back(program.entry->getName(), version.machine.required);
    if (result_.ir == nullptr) {
      result_.ir = std::move(ir);
    } else {
      program.entry->setLinkage(llvm::Function::ExternalLinkage);  // Or the linker drops it.
      HLOCC_CHECK(!llvm::Linker::linkModules(*result_.ir, std::move(ir)));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<ProgramIr> Finish(std::span<const LoweredModule> versions,
                                   std::vector<std::string> custom_calls) {
    llvm::Module& ir = *result_.ir;
    const CpuMachine& best = versions[0].machine;
    const llvm::Triple& triple = best.target.triple;
    result_.target = ObjectTarget(best);

    CInterface& interface = result_.interface;
    interface.signature = SignatureOf(*versions[0].module, symbol_, options_.module_entry_layout);
    std::vector<std::string> processors;
    for (const LoweredModule& version : versions) processors.push_back(version.machine.target.cpu);
    if (!best.target.abi.empty()) processors.push_back(best.target.abi);
    interface.machine = Format("{} ({})", triple.getArchName().str(), fmt::join(processors, ", "));
    if (CallsLapack(ir, custom_calls)) interface.libraries.push_back("lapack");
    interface.weights_trailer = pool_.TrailerSymbol();
    interface.custom_calls = std::move(custom_calls);
    HLOCC_RETURN_IF_ERROR(CheckSizes(versions[0].module->header.location));

    std::vector<ProgramVersion> entries;
    for (const auto& [name, required] : entries_) {
      entries.push_back({ir.getFunction(name), required});
      entries.back().entry->setLinkage(llvm::Function::InternalLinkage);
    }
    EmitCInterface(ir, interface, entries);
    OptimizeGlue(ir, best.features);
    for (llvm::Function& function : ir) {
      if (function.isDeclaration() || function.hasFnAttribute("target-cpu")) continue;
      SetHostAttributes(function, InterfaceTarget(best));
    }
    return std::move(result_);
  }

 private:
  absl::Status CheckSizes(Location location) const {
    const CInterface& interface = result_.interface;
    const int64_t file_bytes = pool_.file() != nullptr ? pool_.file()->size() : 0;
    uint64_t largest = std::max(interface.ScratchBytes(1), file_bytes);
    for (const auto* arrays : {&interface.signature.arguments, &interface.signature.results}) {
      for (const SignatureArray& array : *arrays) {
        largest = std::max<uint64_t>(largest, array.shape.byte_size());
      }
    }
    if (largest > SizeType(*result_.ir)->getBitMask() / 2) {
      return LimitErrorAt(location,
                          "the module needs a buffer of {} bytes, which is too large for {}",
                          largest, result_.target.triple.getArchName().str());
    }
    // Arguments may overlap each other, and a donated one its result.
    WideInt total = WideInt{interface.ScratchBytes(1)} + file_bytes;
    int64_t argument = 0;
    for (const DataBlock& block : pool_.data()) total += block.bytes.size();
    for (const SignatureArray& array : interface.signature.results)
      total += array.shape.byte_size();
    for (const SignatureArray& array : interface.signature.arguments) {
      if (array.alias < 0) argument = std::max(argument, array.shape.byte_size());
    }
    if (total + argument > SizeType(*result_.ir)->getBitMask()) {
      return LimitErrorAt(location,
                          "the module's arrays take more memory than {} has addresses for",
                          result_.target.triple.getArchName().str());
    }
    return absl::OkStatus();
  }

  const CompileOptions& options_;
  const std::string& symbol_;
  ConstantPool& pool_;
  llvm::LLVMContext& context_;
  ProgramIr result_;
  std::vector<std::pair<std::string, ProcessorBits>> entries_;
};

}  // namespace

absl::StatusOr<ProgramIr> BuildProgram(std::span<const LoweredModule> versions,
                                       const CompileOptions& options, const std::string& symbol,
                                       ConstantPool& pool, llvm::LLVMContext& context) {
  HLOCC_ASSIGN_OR_RETURN(std::vector<std::string> custom_calls,
                         CustomCallSymbols(*versions[0].module, symbol));
  ProgramBuilder builder(options, symbol, pool, context);
  for (const LoweredModule& version : versions) {
    const std::string processor = versions.size() > 1 ? version.machine.target.cpu + "." : "";
    HLOCC_RETURN_IF_ERROR(builder.AddVersion(version, Format("{}.{}", symbol, processor)));
  }
  return builder.Finish(versions, std::move(custom_calls));
}

}  // namespace hlocc
