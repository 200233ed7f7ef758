// Buffer assignment: where each array of a computation lives.
//
// Every array is a value, which tuples, views and loops that leave it alone only rename. A slot is
// the memory of a chain of values, each of which overwrites the one before: an update in place
// takes over its operand's slot if that is the operand's last use, and otherwise gets a copy. Slots
// are then bound to the computation's results where they can be, so that nothing is copied out.
//
// A loop body's result i is its parameter i in the next iteration. It is computed in that memory
// if the old value is dead by then, or is read only where it is written. Otherwise a large array
// alternates between two buffers, and a small one is copied back.
//
// A conditional takes over the slot of a large array that some branch passes through or updates, if
// that is the array's last use. Every branch then has it as the partner of that result.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "lib/ir/module.h"

namespace hlocc {

struct Slot {
  enum Kind : uint8_t { kParameter, kResult, kConstant, kArena, kStack };

  Kind kind = kArena;
  int64_t bytes = 0;
  int64_t place = 0;                    // The number of the leaf, or the offset in the arena.
  const Instruction* source = nullptr;  // What first writes it.
  int64_t first = 0;                    // The positions at which it is live.
  int64_t last = 0;
};

struct SlotCopy {
  int from;
  int to;
};

struct ComputationPlan {
  // A condition and a branch overwrite only the parameters that are the partners of their results.
  enum Role : uint8_t { kEntry, kLoopBody, kCallee };

  struct Step {
    std::vector<int> leaves;                      // The slot of each leaf of the instruction.
    std::vector<SlotCopy> copies;                 // Before it runs.
    std::vector<int> spares;                      // Of a loop: each leaf's second buffer, or -1.
    int nested_arena = -1;                        // Of control flow: the arena of what it calls,
    std::vector<const ComputationPlan*> callees;  // and the condition and body, or the branches.
    bool is_needless = false;  // Of a kernel whose only user is a loop that overwrites it all.
  };
  // What a loop body does with each leaf of the state.
  enum State : uint8_t { kUnchanged, kInPlace, kAlternating };

  std::vector<Slot> slots;
  // Before the first instruction and after the last, in order. Both ends may be the same memory.
  std::vector<SlotCopy> first_copies;
  std::vector<SlotCopy> last_copies;
  std::vector<Step> steps;  // By position.
  std::vector<State> state;
  std::vector<int> partners;  // For each result, the parameter that may be its memory, or -1.
  int64_t arena_bytes = 0;
};

// Small arrays go on the stack, where LLVM turns them into registers if all their indices are
// known. Unlike those in the arena, they share no bytes.
struct StackLimits {
  int64_t array_bytes = 512;
  int64_t total_bytes = 16 << 10;
};

class BufferPlan {
 public:
  explicit BufferPlan(const Module& module, StackLimits stack = {});

  const ComputationPlan& entry() const { return *entry_; }

  // Each computation's slots, and what is live when its arena is fullest.
  std::string ToString() const;

 private:
  class Planner;

  const ComputationPlan& Of(const Computation& computation, ComputationPlan::Role role,
                            std::vector<int> partners = {});
  // For each result, the leaf of the parameter that it is, or is an update of. Otherwise -1.
  const std::vector<int>& OriginsOf(const Computation& branch);

  std::map<std::tuple<std::string, ComputationPlan::Role, std::vector<int>>, ComputationPlan>
      plans_;
  std::map<const Computation*, std::vector<int>> origins_;
  StackLimits stack_limits_;
  int64_t stack_bytes_ = 0;
  const ComputationPlan* entry_;
};

}  // namespace hlocc
