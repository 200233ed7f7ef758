// Emits loops, and the index arithmetic inside them.
//
// Each open loop is a level. The block before a loop is left without its branch until the loop is
// closed, so code can still be added at any level, and everything is emitted at the outermost
// level at which it is known. LLVM then has nothing to hoist, and needs no alias analysis.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <span>

#include "lib/analysis/index_map.h"
#include "lib/ir/loop_nest.h"
#include "targets/codegen/arithmetic/vectors.h"

namespace hlocc {

// A value, with the loop body that it was emitted in.
struct Placed {
  llvm::Value* value = nullptr;
  int level = 0;
  int scope = 0;
};

// The part of a parallel kernel that one task does: number `index` of `count` equal shares.
struct Share {
  IndexExpr index;
  int64_t count = 1;
  std::optional<int64_t> loop;  // Of a nest, if no other may be shared.
};

// What is cheap on the target.
struct LoopTarget {
  // Indices are i64 values. With this, those whose ranges allow it are computed in 32 bits.
  bool narrow_indices = false;
  bool has_masks = false;       // For loads and stores of some lanes.
  bool has_shuffles = false;    // Lanes lie in one register, so that a gather is worth avoiding.
  int max_shuffled_stride = 4;  // Up to here, a load takes everything between its lanes.
  uint32_t multiply_instructions = 0;  // A bit for each row of kMultiplyInstructions.
};

class LoopBuilder {
 public:
  // Level 0 is the builder's current block.
  LoopBuilder(llvm::IRBuilder<>& builder, LoopTarget target) : b_(builder), target_(target) {}

  const LoopTarget& target() const { return target_; }
  llvm::IRBuilder<>& ir() { return b_; }
  IndexContext& indices() { return indices_; }
  int level() const { return static_cast<int>(scopes_.size()) - 1; }

  Placed Here(llvm::Value* value) const { return {value, level(), scopes_.back().id}; }
  // Whether a value from earlier may be used at the insertion point.
  bool IsVisible(const Placed& placed) const;
  // Runs `emit` with the insertion point just before the loops deeper than `level`.
  void At(int level, absl::FunctionRef<void()> emit);
  Placed Place(int level, absl::FunctionRef<llvm::Value*()> emit);

  // Runs `emit` such that no load in it is placed before the insertion point.
  void Fence(absl::FunctionRef<void()> emit);
  int fence() const { return fence_; }

  // Makes an index of an i64 value that lies in `range`, and has `lanes` lanes if it is a vector.
  IndexExpr Bind(const Placed& value, IndexRange range, int lanes = 1);
  Placed Evaluate(const IndexExpr& e);
  // base + offset elements of `type`, where `base` is known at level 0 and `offset` is scalar.
  Placed Address(llvm::Value* base, llvm::Type* type, const IndexExpr& offset);
  // Whether all the guards hold.
  Placed Holds(std::span<const Guard> guards);

  // Loops over [begin, end), which must lie in `range`. The body reads and replaces `carried`.
  void For(const IndexExpr& begin, const IndexExpr& end, IndexRange range, Values& carried,
           absl::FunctionRef<void(const IndexExpr&)> body);
  void For(const IndexExpr& begin, const IndexExpr& end, IndexRange range,
           absl::FunctionRef<void(const IndexExpr&)> body);
  // Loops over [0, count). One iteration is no loop.
  void For(int64_t count, absl::FunctionRef<void(const IndexExpr&)> body);
  // Loops over a share of [0, count).
  void For(int64_t count, const Share& share, absl::FunctionRef<void(const IndexExpr&)> body);
  // Where the body does not run, `carried` stays as it is.
  void If(llvm::Value* condition, Values& carried, absl::FunctionRef<void()> body);
  void If(llvm::Value* condition, absl::FunctionRef<void()> body);
  // The value of one or the other, which is null for both if they only store.
  llvm::Value* Usually(llvm::Value* condition, absl::FunctionRef<llvm::Value*()> usual,
                       absl::FunctionRef<llvm::Value*()> otherwise);

  // Walks a nest. The body gets the points of one iteration, whose lanes are in their indices.
  using NestBody = absl::FunctionRef<void(std::span<const Index>)>;
  void ForEach(const LoopNest& nest, Values& carried, NestBody body);
  // The same for a nest that has blocks. `in_block` emits what starts a block, calls its argument
  // for the inside, and emits what ends it.
  using BlockBody = absl::FunctionRef<void(absl::FunctionRef<void()> inside)>;
  void ForEach(const LoopNest& nest, Values& carried, BlockBody in_block, NestBody body);
  // Walks a share of a nest.
  void ForEach(const LoopNest& nest, const Share& share, NestBody body);

 private:
  struct Scope {
    int id = 0;
    llvm::BasicBlock* tail = nullptr;  // Where its code goes while a deeper scope is open.
  };
  struct Walk;

  // Opens a level in a new block, runs `body`, and returns to the end of the level outside it.
  // Returns the block in which the body ended.
  llvm::BasicBlock* Nested(llvm::BasicBlock* block, absl::FunctionRef<void()> body);
  llvm::BasicBlock* NewBlock(const char* name);
  // The integer type in which to compute with values of these ranges.
  llvm::IntegerType* TypeFor(std::initializer_list<IndexRange> ranges);
  llvm::Value* Resize(llvm::Value* value, llvm::IntegerType* type);
  // Makes each of `values` a choice, at the start of the current block, between two ways into it.
  void Join(Values& values, llvm::BasicBlock* from, const Values& others, llvm::BasicBlock* other);
  Placed EvaluateAtom(const Atom* atom);
  llvm::Value* EmitAtom(const Atom* atom, llvm::Value* operand);
  void EmitLoop(const IndexExpr& begin, const IndexExpr& end, IndexRange range, bool always_runs,
                Values& carried, absl::FunctionRef<void(const IndexExpr&)> body);
  void WalkBlock(Walk& walk, std::span<const int64_t> lengths, const IndexExpr& block,
                 int64_t length, int64_t count, absl::FunctionRef<void(const IndexExpr&)> body);
  void WalkTiles(Walk& walk, const Share& share);
  void WalkLoop(Walk& walk, size_t depth, const std::vector<Index>& points);

  llvm::IRBuilder<>& b_;
  LoopTarget target_;
  IndexContext indices_;
  std::vector<Scope> scopes_ = {{}};
  int next_scope_ = 1;
  int fence_ = 0;
  absl::flat_hash_map<IndexExpr, Placed> values_;
  absl::flat_hash_map<std::tuple<llvm::Value*, llvm::Type*, IndexExpr>, Placed> addresses_;
};

}  // namespace hlocc
