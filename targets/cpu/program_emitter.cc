// The whole module becomes one function. It calls the kernels in the order of the schedule, on the
// memory that the buffer plan gives them, and `while` and `conditional` are its own control flow.

#include "targets/cpu/program_emitter.h"

#include <llvm/IR/Module.h>

#include "lib/analysis/arena.h"
#include "lib/ir/custom_call.h"
#include "passes/planning/buffer_plan.h"
#include "passes/planning/kernel_config.h"
#include "passes/planning/kernel_kind.h"
#include "targets/cpu/kernels/kernel_table.h"
#include "targets/cpu/profile.h"
#include "targets/host/runtime_calls.h"

namespace hlocc {
namespace {

constexpr int64_t kMaxConstantInIr = 4096;

// Where an array is. Addresses are worked out where they are used, which keeps them out of
// registers in between.
struct Place {
  llvm::Value* base = nullptr;
  int64_t offset = 0;
  bool indirect = false;  // The address is the pointer that is stored there.
};
using Places = std::vector<Place>;

// One computation, as it is being emitted.
struct Frame {
  const ComputationPlan& plan;
  Places parameters;
  Places results;
  Place arena;
  bool in_loop = false;
  absl::flat_hash_map<int, llvm::Value*> stack;
};

class ProgramEmitter {
 public:
  ProgramEmitter(const Module& module, const CompileOptions& options, const CpuFeatures& features,
                 llvm::Module& out)
      : module_(module),
        options_(options),
        out_(out),
        b_(out.getContext()),
        buffers_(module),
        kernels_(out, features, {options.fp, features.has_fma, features.has_f16_conversions}) {}

  absl::StatusOr<CpuProgram> Emit() && {
    llvm::Type* ptr = b_.getPtrTy();
    program_.entry = llvm::Function::Create(
        llvm::FunctionType::get(b_.getInt32Ty(), {ptr, ptr, ptr, ptr, b_.getInt64Ty()}, false),
        llvm::Function::InternalLinkage, "main", out_);
    program_.entry->setDoesNotThrow();
    b_.SetInsertPoint(NewBlock("entry"));
    // Stands for a size that is known only after the last kernel.
    worker_bytes_ = b_.Insert(new llvm::FreezeInst(b_.getInt64(0)));
    // Scratch holds the profile's counters, the arena, and then each worker's part.
    const int64_t arena = options_.profile ? profile_.emplace(module_).bytes() : 0;
    workers_offset_ = arena + buffers_.entry().arena_bytes;

    const Computation& entry = *module_.entry();
    std::vector<Shape> parameters;
    for (const Instruction* parameter : entry.Parameters())
      parameters.push_back(parameter->shape());
    HLOCC_RETURN_IF_ERROR(EmitComputation(entry, {buffers_.entry(),
                                                  Table(Shape::Tuple(parameters), Argument(0)),
                                                  Table(entry.root()->shape(), Argument(1)),
                                                  {Argument(2), arena}}));
    b_.CreateRet(b_.getInt32(0));

    // A serial kernel starts at the first worker's part, and may run past its end.
    program_.worker_bytes = kernels_.worker_bytes();
    program_.shared_bytes =
        workers_offset_ + std::max<int64_t>(kernels_.serial_bytes() - program_.worker_bytes, 0);
    worker_bytes_->replaceAllUsesWith(b_.getInt64(program_.worker_bytes));
    worker_bytes_->eraseFromParent();
    if (options_.dump.on_artifact) {
      options_.dump.on_artifact("buffer-assignment.txt", buffers_.ToString());
    }
    return std::move(program_);
  }

 private:
  llvm::Value* Argument(int number) { return program_.entry->getArg(number); }
  Host TheHost() { return {.context = Argument(3), .float_mode = Argument(4)}; }

  llvm::BasicBlock* NewBlock(const char* name) {
    return llvm::BasicBlock::Create(b_.getContext(), name, program_.entry);
  }

  llvm::AllocaInst* Alloca(int64_t bytes) {
    llvm::BasicBlock& entry = program_.entry->getEntryBlock();
    llvm::AllocaInst* memory = llvm::IRBuilder<>(&entry, entry.begin())
                                   .CreateAlloca(llvm::ArrayType::get(b_.getInt8Ty(), bytes));
    memory->setAlignment(llvm::Align(16));
    return memory;
  }

  // The leaves of `shape`, where `pointers` has one for each array.
  Places Table(const Shape& shape, llvm::Value* pointers) {
    Places places;
    int64_t offset = 0;
    for (const Shape& leaf : shape.Leaves()) {
      places.push_back({pointers, offset, leaf.is_array()});
      if (leaf.is_array()) offset += out_.getDataLayout().getPointerSize();
    }
    return places;
  }

  llvm::Value* Pointer(const Place& place) {
    llvm::Value* address = place.offset == 0
                               ? place.base
                               : b_.CreateConstGEP1_64(b_.getInt8Ty(), place.base, place.offset);
    return place.indirect ? b_.CreateLoad(b_.getPtrTy(), address) : address;
  }

  llvm::Value* Global(const Instruction& constant) {
    llvm::GlobalVariable*& global = globals_[&constant];
    if (global != nullptr) return global;
    const int64_t bytes = constant.shape().byte_size();
    auto* type = llvm::ArrayType::get(b_.getInt8Ty(), bytes);
    if (bytes <= kMaxConstantInIr) {
      const llvm::StringRef data(reinterpret_cast<const char*>(constant.literal().data()), bytes);
      global = new llvm::GlobalVariable(
          out_, type, true, llvm::GlobalValue::PrivateLinkage,
          llvm::ConstantDataArray::getRaw(data, bytes, b_.getInt8Ty()), "constant.small");
    } else {
      global =
          new llvm::GlobalVariable(out_, type, true, llvm::GlobalValue::ExternalLinkage, nullptr,
                                   Format("constant.large.{}", program_.constants.size()));
      program_.constants.push_back({global->getName().str(), constant.literal()});
    }
    global->setAlignment(llvm::Align(bytes < kArenaAlignment ? 16 : kArenaAlignment));
    return global;
  }

  Place PlaceOf(Frame& frame, int number) {
    const Slot& slot = frame.plan.slots[number];
    if (slot.kind == Slot::kParameter) return frame.parameters[slot.place];
    if (slot.kind == Slot::kResult) return frame.results[slot.place];
    if (slot.kind == Slot::kConstant) return {Global(*slot.source)};
    if (slot.kind == Slot::kArena) return {frame.arena.base, frame.arena.offset + slot.place};
    llvm::Value*& memory = frame.stack[number];
    if (memory == nullptr) memory = Alloca(slot.bytes);
    return {memory};
  }

  Places PlacesOf(Frame& frame, const Instruction& inst) {
    Places places;
    for (int slot : frame.plan.steps[inst.position()].leaves)
      places.push_back(PlaceOf(frame, slot));
    return places;
  }

  // Appends a pointer to each array of `inst`.
  void AddPointers(Frame& frame, const Instruction& inst, Values& pointers) {
    const std::vector<Shape> leaves = inst.shape().Leaves();
    const Places places = PlacesOf(frame, inst);
    for (size_t i = 0; i < leaves.size(); ++i) {
      if (leaves[i].is_array()) pointers.push_back(Pointer(places[i]));
    }
  }

  void Copy(llvm::Value* from, llvm::Value* to, int64_t bytes, bool may_be_same) {
    if (bytes == 0) return;
    llvm::BasicBlock* after = nullptr;
    if (may_be_same) {
      llvm::BasicBlock* copy = NewBlock("copy");
      after = NewBlock("copied");
      b_.CreateCondBr(b_.CreateICmpNE(from, to), copy, after);
      b_.SetInsertPoint(copy);
    }
    b_.CreateMemCpy(to, llvm::MaybeAlign(), from, llvm::MaybeAlign(), bytes);
    if (after == nullptr) return;
    b_.CreateBr(after);
    b_.SetInsertPoint(after);
  }

  void Copy(Frame& frame, const std::vector<SlotCopy>& copies, bool may_be_same = false) {
    for (auto [from, to] : copies) {
      llvm::Value* source = Pointer(PlaceOf(frame, from));
      Copy(source, Pointer(PlaceOf(frame, to)), frame.plan.slots[from].bytes, may_be_same);
    }
  }

  absl::Status EmitComputation(const Computation& computation, Frame frame) {
    Copy(frame, frame.plan.first_copies, /*may_be_same=*/true);
    for (const Instruction* inst : computation.instructions()) {
      Copy(frame, frame.plan.steps[inst->position()].copies);
      HLOCC_RETURN_IF_ERROR(EmitInstruction(frame, *inst));
    }
    Copy(frame, frame.plan.last_copies);
    return absl::OkStatus();
  }

  absl::Status EmitInstruction(Frame& frame, const Instruction& inst) {
    if (IsView(inst)) return absl::OkStatus();
    if (IsKernel(inst)) {
      if (inst.shape().byte_size() > 0) EmitKernelCall(frame, inst);
      return absl::OkStatus();
    }
    if (IsCustomCall(inst, CustomCallKind::kRngStream)) {
      if (rng_stream_ == nullptr) rng_stream_ = EmitNextRngStream(b_, TheHost());
      b_.CreateStore(rng_stream_, Pointer(PlacesOf(frame, inst)[0]));
      return absl::OkStatus();
    }
    switch (inst.opcode()) {
      case Opcode::kParameter:
      case Opcode::kConstant:
      case Opcode::kTuple:
      case Opcode::kGetTupleElement:
      case Opcode::kAfterAll:
        return absl::OkStatus();
      case Opcode::kWhile:
        return EmitWhile(frame, inst);
      case Opcode::kConditional:
        return EmitConditional(frame, inst);
      case Opcode::kCustomCall:
      case Opcode::kInfeed:
      case Opcode::kOutfeed:
        EmitCallOfHost(frame, inst);
        return absl::OkStatus();
      default:
        return ErrorAt(inst.location(), "the CPU target cannot compile {}", inst.opcode());
    }
  }

  void EmitKernelCall(Frame& frame, const Instruction& inst) {
    Values buffers;
    for (const Instruction* operand : inst.operands()) AddPointers(frame, *operand, buffers);
    AddPointers(frame, inst, buffers);
    llvm::Value* start = profile_ ? Clock() : nullptr;
    if (!kernels_.EmitInline(b_, inst, buffers, frame.in_loop)) {
      llvm::Value* table = PointerTable(buffers);
      llvm::Value* scratch = Pointer({Argument(2), workers_offset_});
      llvm::Function* function = kernels_.FunctionFor(inst);
      if (const int64_t tasks = ReadKernelConfig(inst).tasks; tasks > 1) {
        EmitParallelFor(b_, TheHost(), function, table, tasks, scratch, worker_bytes_);
      } else {
        b_.CreateCall(function, {table, b_.getInt64(0), scratch});
      }
    }
    if (profile_) {
      llvm::Value* elapsed = b_.CreateSub(Clock(), start);
      profile_->EmitCount(b_, Argument(2), inst, elapsed);
    }
  }

  llvm::Value* Clock() {
    if (clock_ == nullptr) clock_ = Alloca(16);
    return ProfileCounters::EmitClock(b_, clock_);
  }

  // All calls fill the same table, which grows to the longest.
  llvm::Value* PointerTable(const Values& pointers) {
    if (table_ == nullptr) table_ = Alloca(0);
    if (table_->getAllocatedType()->getArrayNumElements() < pointers.size()) {
      table_->setAllocatedType(llvm::ArrayType::get(b_.getPtrTy(), pointers.size()));
    }
    for (size_t i = 0; i < pointers.size(); ++i) {
      b_.CreateStore(pointers[i], b_.CreateConstGEP1_64(b_.getPtrTy(), table_, i));
    }
    return table_;
  }

  void EmitCallOfHost(Frame& frame, const Instruction& inst) {
    Values operands;
    Values results;
    for (const Instruction* operand : inst.operands()) AddPointers(frame, *operand, operands);
    AddPointers(frame, inst, results);
    llvm::Value* status = EmitHostCall(b_, TheHost(), inst, operands, results);
    llvm::BasicBlock* failed = NewBlock("failed");
    llvm::BasicBlock* next = NewBlock("called");
    b_.CreateCondBr(b_.CreateIsNull(status), next, failed);
    llvm::ReturnInst::Create(b_.getContext(), status, failed);
    b_.SetInsertPoint(next);
  }

  Frame Nested(Frame& frame, const Instruction& caller, const Computation& callee,
               ComputationPlan::Role role, Places parameters, Places results) {
    return {buffers_.Of(callee, role), std::move(parameters), std::move(results),
            PlaceOf(frame, frame.plan.steps[caller.position()].nested_arena),
            frame.in_loop || caller.Is(Opcode::kWhile)};
  }

  absl::Status EmitWhile(Frame& frame, const Instruction& loop) {
    const ComputationPlan::Step& step = frame.plan.steps[loop.position()];
    const Places home = PlacesOf(frame, loop);
    struct Pair {
      size_t leaf;
      llvm::PHINode* current;
      llvm::PHINode* next;
    };
    std::vector<Pair> pairs;
    Places current = home;
    Places next = home;
    llvm::BasicBlock* header = NewBlock("while");
    for (size_t i = 0; i < home.size(); ++i) {
      if (step.spares[i] < 0) continue;
      auto phi = [&](const Place& first) {
        llvm::PHINode* node = llvm::PHINode::Create(b_.getPtrTy(), 2, "buffer", header);
        node->addIncoming(Pointer(first), b_.GetInsertBlock());
        return node;
      };
      const Pair& pair =
          pairs.emplace_back(Pair{i, phi(home[i]), phi(PlaceOf(frame, step.spares[i]))});
      current[i] = {pair.current};
      next[i] = {pair.next};
    }
    b_.CreateBr(header);
    b_.SetInsertPoint(header);

    llvm::Value* flag = Alloca(1);
    const Computation& condition = *loop.Get(attr::kCondition);
    HLOCC_RETURN_IF_ERROR(EmitComputation(
        condition, Nested(frame, loop, condition, ComputationPlan::kReadOnly, current, {{flag}})));
    llvm::BasicBlock* body_block = NewBlock("body");
    llvm::BasicBlock* after = NewBlock("after");
    b_.CreateCondBr(b_.CreateIsNotNull(b_.CreateLoad(b_.getInt8Ty(), flag)), body_block, after);

    b_.SetInsertPoint(body_block);
    const Computation& body = *loop.Get(attr::kBody);
    HLOCC_RETURN_IF_ERROR(EmitComputation(
        body, Nested(frame, loop, body, ComputationPlan::kLoopBody, current, next)));
    for (const Pair& pair : pairs) {
      pair.current->addIncoming(pair.next, b_.GetInsertBlock());
      pair.next->addIncoming(pair.current, b_.GetInsertBlock());
    }
    b_.CreateBr(header);

    b_.SetInsertPoint(after);
    for (const Pair& pair : pairs) {
      Copy(pair.current, Pointer(home[pair.leaf]), frame.plan.slots[step.spares[pair.leaf]].bytes,
           /*may_be_same=*/true);
    }
    return absl::OkStatus();
  }

  absl::Status EmitConditional(Frame& frame, const Instruction& conditional) {
    const std::vector<Computation*> branches = conditional.Branches();
    const Instruction& selector = *conditional.operand(0);
    llvm::Value* pointer = Pointer(PlacesOf(frame, selector)[0]);
    llvm::Value* number =
        selector.type() == ElementType::kPred
            ? b_.CreateZExt(b_.CreateIsNull(b_.CreateLoad(b_.getInt8Ty(), pointer)),
                            b_.getInt32Ty())
            : b_.CreateLoad(b_.getInt32Ty(), pointer);
    llvm::BasicBlock* last = NewBlock("branch");  // Also for a number that is out of range.
    llvm::SwitchInst* choice = b_.CreateSwitch(number, last);
    llvm::BasicBlock* after = NewBlock("after");
    for (size_t i = 0; i < branches.size(); ++i) {
      llvm::BasicBlock* block = i + 1 == branches.size() ? last : NewBlock("branch");
      if (block != last) choice->addCase(b_.getInt32(i), block);
      b_.SetInsertPoint(block);
      HLOCC_RETURN_IF_ERROR(EmitComputation(
          *branches[i],
          Nested(frame, conditional, *branches[i], ComputationPlan::kReadOnly,
                 PlacesOf(frame, *conditional.operand(i + 1)), PlacesOf(frame, conditional))));
      b_.CreateBr(after);
    }
    b_.SetInsertPoint(after);
    return absl::OkStatus();
  }

  const Module& module_;
  const CompileOptions& options_;
  llvm::Module& out_;
  llvm::IRBuilder<> b_;
  BufferPlan buffers_;
  KernelTable kernels_;
  CpuProgram program_;
  int64_t workers_offset_ = 0;
  llvm::Instruction* worker_bytes_ = nullptr;
  llvm::AllocaInst* table_ = nullptr;
  std::optional<ProfileCounters> profile_;
  llvm::Value* clock_ = nullptr;
  llvm::Value* rng_stream_ = nullptr;
  absl::flat_hash_map<const Instruction*, llvm::GlobalVariable*> globals_;
};

}  // namespace

absl::StatusOr<CpuProgram> EmitProgram(const Module& module, const CompileOptions& options,
                                       const CpuFeatures& features, llvm::Module& out) {
  return ProgramEmitter(module, options, features, out).Emit();
}

}  // namespace hlocc
