// What the targets that go through LLVM share: the way from IR to code, and the hooks along it.
#pragma once

#include <functional>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "lib/compiler/compiler.h"
#include "targets/codegen/stack_usage.h"

namespace llvm {
class Module;
}

namespace hlocc {

struct DataBlock;
struct LlvmTarget;
class MachinePool;

class LlvmCompiler : public Compiler {
 public:
  using ModuleHook = std::function<void(const llvm::Module&)>;

  LlvmCompiler();
  ~LlvmCompiler() override;

  // Each hook is called once for an HLO module, with all of its IR, on the thread that compiles it.
  // Hooks do not change the code. An empty hook, or one set twice or removed twice, is an error.
  absl::Status SetPreOptimizationHook(ModuleHook hook) { return before_.Set(std::move(hook)); }
  absl::Status SetPostOptimizationHook(ModuleHook hook) { return after_.Set(std::move(hook)); }
  absl::Status RemovePreOptimizationHook() { return before_.Remove(); }
  absl::Status RemovePostOptimizationHook() { return after_.Remove(); }

 protected:
  // Verifies the IR of one HLO module, shows it to the hooks, and drops what it does not use.
  absl::Status PrepareIr(llvm::Module& ir, const LlvmTarget& target, const DumpHooks& dump) const;
  // Optimizes prepared IR, which only declares the symbols of `data`, and returns it as IR text, as
  // assembly, or for any other kind of output as an object. Leaves `ir` fit only for destruction.
  // If `frames` is given and there is machine code, it gets those of all functions.
  absl::StatusOr<std::string> CompileIr(llvm::Module& ir, std::span<const DataBlock> data,
                                        const LlvmTarget& target, OutputKind output,
                                        Frames* frames = nullptr) const;

  // The same steps, for a target that has its own way from IR to code. The first calls the
  // pre-optimization hooks. The last is for IR that is no kernel's, which no hook sees.
  absl::Status ShowAndVerify(const llvm::Module& ir, const DumpHooks& dump) const;
  std::vector<ModuleHook> PostOptimizationHooks(const DumpHooks& dump) const;
  absl::StatusOr<std::string> CompileUnseenIr(llvm::Module& ir, std::span<const DataBlock> data,
                                              const LlvmTarget& target) const;

  MachinePool& machines() const { return *machines_; }

 private:
  class HookSlot {
   public:
    explicit HookSlot(const char* name) : name_(name) {}

    absl::Status Set(ModuleHook hook);
    absl::Status Remove();
    // The user's hook if there is one, and the one that writes `artifact` if dumps are wanted.
    std::vector<ModuleHook> Hooks(const DumpHooks& dump, const char* artifact) const;

   private:
    const char* name_;
    mutable std::mutex mutex_;
    ModuleHook hook_;
  };

  std::unique_ptr<MachinePool> machines_;
  HookSlot before_{"pre-optimization"};
  HookSlot after_{"post-optimization"};
};

}  // namespace hlocc
