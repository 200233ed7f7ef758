// A kernel is an instruction that reads arrays from memory and writes arrays to memory: a fusion,
// or a lone instruction, which this view treats as a fusion of one.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "lib/analysis/index_map.h"

namespace hlocc {

// One element of an instruction. `leaf` picks a result of a variadic op.
struct Element {
  const Instruction* inst;
  Index index;
  int64_t leaf = 0;

  bool operator==(const Element&) const = default;
  template <typename H>
  friend H AbslHashValue(H state, const Element& element) {
    return H::combine(std::move(state), element.inst, element.index, element.leaf);
  }
};

class Kernel {
 public:
  explicit Kernel(const Instruction& inst);

  const Instruction& instruction() const { return *inst_; }
  // What it computes, operands first.
  const std::vector<const Instruction*>& body() const { return body_; }
  // The instruction that gives its first output.
  const Instruction& root() const { return *outputs_[0].inst; }

  // The element `index` of each output.
  std::vector<Element> OutputsAt(const Index& index) const;

  // Which of the kernel's operands `inst` stands for, or -1 if the kernel computes it.
  int64_t InputNumber(const Instruction* inst) const;

 private:
  const Instruction* inst_;
  std::vector<const Instruction*> body_;
  std::vector<Element> outputs_;
};

// Folds of up to this many steps are straight-line code, in the order that defines them.
inline constexpr int64_t kMaxUnrolledFold = 9;
bool IsLongFold(const Instruction& inst);

// Roughly the machine instructions that one element of `inst`, or one step of a fold, takes.
int64_t ElementCost(const Instruction& inst);

// What computing some elements of a kernel involves, found by following the index maps.
struct Footprint {
  struct Load {
    const Instruction* source;  // An input, an iota, or the instruction at which tracing stopped.
    Index index;
    double trips;   // How often it happens, once it is hoisted out of the folds that it ignores.
    int fold;       // The outermost long fold around it, or -1.
    bool is_count;  // Whether it is an iota that the kernel computes, rather than one in memory.

    // Its position in the array; for a count, its value.
    IndexExpr Address() const;
  };
  struct Fold {
    const Instruction* inst;
    Index step;
    double work = 0;
    int64_t size = 0;  // Of the code for one step.
  };
  struct Border {
    Guard guard;
    bool between_arrays;  // Rather than between an array and its padding.
  };

  std::vector<Load> loads;
  std::vector<Fold> folds;  // The outermost long ones.
  std::vector<Border> borders;
  double work = 0;   // The sum of ElementCost and loads over everything that is evaluated.
  int64_t size = 0;  // The same, with a loop's body counted once.
};

// The variables in `elements` must have level 0.
Footprint Trace(IndexContext& context, const Kernel& kernel, std::span<const Element> elements,
                const Instruction* stop_at = nullptr);

struct TraceLimits {
  int64_t size = INT64_MAX;   // Of the footprint.
  int divisions = INT32_MAX;  // One inside another, in any index.
};

// Whether the trace keeps within the limits. It goes no further than they do.
bool TraceFits(IndexContext& context, const Kernel& kernel, std::span<const Element> elements,
               TraceLimits limits);

}  // namespace hlocc
