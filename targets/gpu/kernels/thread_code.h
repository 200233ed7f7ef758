// Sorts, transforms and factorizations compute their addresses from data, or with operations on
// bits, which symbolic indices cannot express. They are written as the program of one thread, in
// the formulas of lanes.h, and everything is emitted just where it is asked for.
#pragma once

#include "targets/codegen/arithmetic/lanes.h"
#include "targets/gpu/kernels/gpu_function.h"

namespace hlocc {

class ThreadCode {
 public:
  using Lanes = lanes::Lanes;
  // Variables that a branch or a loop may change. Its body assigns to them.
  using State = std::vector<Lanes>;

  // The function's workspace and scalars must be asked for before any branch or loop.
  explicit ThreadCode(GpuFunction& function);

  GpuFunction& function() { return f_; }
  ElementwiseEmitter& arithmetic() { return f_.emitter().arithmetic(); }
  Lanes Of(llvm::Value* value) const { return {context_, value}; }

  // All counts and offsets have one type: i32, unless the kernel's arrays are too large for that.
  Lanes Int(int64_t value) const { return Of(llvm::ConstantInt::getSigned(integer_, value)); }
  Lanes AsInt(Lanes x) const { return Resize(x, static_cast<int>(integer_->getBitWidth())); }
  Lanes AsInt(const IndexExpr& e) { return AsInt(Of(f_.loops().Evaluate(e).value)); }
  Lanes thread() const { return thread_; }
  Lanes block() const { return block_; }

  // In storage form, and in register form.
  Lanes Load(const ArrayRef& array, Lanes offset);
  void Store(const ArrayRef& array, Lanes offset, Lanes value);
  Lanes Read(const ArrayRef& array, Lanes offset);
  void Write(const ArrayRef& array, Lanes offset, Lanes value);

  void If(Lanes condition, State& state, absl::FunctionRef<void()> body);
  void If(Lanes condition, absl::FunctionRef<void()> body);
  void While(State& state, absl::FunctionRef<Lanes()> condition, absl::FunctionRef<void()> body);
  void For(lanes::Term begin, lanes::Term end, int64_t step, State& state,
           absl::FunctionRef<void(Lanes)> body);
  void For(lanes::Term begin, lanes::Term end, int64_t step, absl::FunctionRef<void(Lanes)> body);
  void Barrier() { f_.Barrier(); }

 private:
  llvm::Value* Address(const ArrayRef& array, Lanes offset);
  llvm::BasicBlock* NewBlock(const char* name);

  GpuFunction& f_;
  llvm::IRBuilder<>& b_;
  lanes::Context context_;
  llvm::IntegerType* integer_;
  Lanes thread_;
  Lanes block_;
};

// Of a number that is not negative.
lanes::Lanes Quotient(lanes::Lanes x, int64_t divisor);
lanes::Lanes Remainder(lanes::Lanes x, int64_t divisor);

// Where element `index` goes in shared memory, whose size must be a multiple of kWarpSize. If each
// thread takes the elements that differ in some `bits` neighbouring bits of the index, the threads
// of a warp then meet no bank conflict. It is linear: Swizzle(i ^ j) == Swizzle(i) ^ Swizzle(j).
inline lanes::Lanes Swizzle(lanes::Lanes index, int bits) {
  return index ^ ((index >> bits) & (kWarpSize - 1));
}

}  // namespace hlocc
