// A scatter is a thread for each element of the updates. Buffer assignment has already put the
// operand in the output. What differs is how updates that go to the same element take turns:
//
// - They need not, if the indices are unique.
// - A commutative op is applied atomically, in any order.
// - Otherwise the first of them applies them all, in the order of their indices. Two launches
// before
//   that find the first and the last update of each place.

#include "lib/analysis/reducer.h"
#include "targets/codegen/region.h"
#include "targets/codegen/scatter_geometry.h"
#include "targets/gpu/kernels/emitters.h"

namespace hlocc {
namespace {

using Atomic = llvm::AtomicRMWInst;

llvm::Value* AddressOf(GpuFunction& f, const ArrayRef& array, const Index& index) {
  llvm::Type* type = StorageType(f.ir().getContext(), array.type);
  return f.loops().Address(array.base, type, array.Offset(index)).value;
}

const char* SpaceOf(const llvm::Value* address) {
  return address->getType()->getPointerAddressSpace() == kSharedSpace ? "shared" : "global";
}

void UpdateAtomically(GpuFunction& f, Atomic::BinOp op, llvm::Value* address, llvm::Value* value) {
  f.ir().CreateAtomicRMW(op, address, value, {}, llvm::AtomicOrdering::Monotonic,
                         f.ir().getContext().getOrInsertSyncScopeID("device"));
}

std::optional<Atomic::BinOp> IntegerAtomic(Opcode opcode, ElementType type) {
  if (!IsInteger(type) || BitWidth(type) < 32) return std::nullopt;
  if (opcode == Opcode::kAdd) return Atomic::Add;
  if (opcode == Opcode::kAnd) return Atomic::And;
  if (opcode == Opcode::kOr) return Atomic::Or;
  if (opcode == Opcode::kXor) return Atomic::Xor;
  if (opcode == Opcode::kMaximum) return IsSigned(type) ? Atomic::Max : Atomic::UMax;
  if (opcode == Opcode::kMinimum) return IsSigned(type) ? Atomic::Min : Atomic::UMin;
  return std::nullopt;
}

class Scatter {
 public:
  explicit Scatter(GpuJob& job)
      : job_(job),
        scatter_(job.kernel.root()),
        reducer_(*scatter_.Get(attr::kToApply)),
        geometry_(scatter_),
        sizes_(geometry_.update_sizes()) {}

  void Emit() {
    if (Product(sizes_) == 0) return;
    if (!MayCollide()) {
      return ForEachUpdate([&](GpuFunction& f, const Index& point, const Index& target) {
        WriteAll(f, target, Combine(f, ReadAll(f, target), point));
      });
    }
    if (const std::optional<Opcode> op = AtomicOp()) {
      return ForEachUpdate([&](GpuFunction& f, const Index& point, const Index& target) {
        llvm::Value* update = f.emitter().Emit(geometry_.UpdatesAt(point)[0]).value;
        ApplyAtomically(f, *op, AddressOf(f, f.outputs()[0], target), update);
      });
    }
    EmitInOrder();
  }

 private:
  using Body = absl::FunctionRef<void(GpuFunction&, const Index& point, const Index& target)>;

  bool MayCollide() const {
    const int64_t batches =
        Product(Pick(scatter_.operand(0)->dims(), scatter_.Get(attr::kInputBatchingDims)));
    return !scatter_.Get(attr::kUniqueIndices) &&
           Product(Pick(sizes_, geometry_.BatchDims())) > batches;
  }

  // The order of a sum of floats shows in its last bits, so --fp=strict keeps it.
  std::optional<Opcode> AtomicOp() const {
    const auto ops = SimpleReducerOps(reducer_);
    if (!ops || ops->size() > 1) return std::nullopt;
    const ElementType type = scatter_.operand(0)->type();
    const bool has_exchange = ByteWidth(type) >= 2 && ByteWidth(type) <= 8;
    const bool keeps_order = job_.arithmetic.fp == FpMode::kStrict && !IsInteger(type);
    return has_exchange && !keeps_order ? std::optional(ops->front()) : std::nullopt;
  }

  // Whether the reducer gives the updates, whatever was there.
  bool Overwrites() const {
    const Instruction* root = reducer_.root();
    const int64_t count = scatter_.operand_count() / 2;
    for (int64_t i = 0; i < count; ++i) {
      const Instruction* result = root->Is(Opcode::kTuple) ? root->operand(i) : root;
      if (!result->Is(Opcode::kParameter) || result->Get(attr::kParameterNumber) != count + i) {
        return false;
      }
    }
    return true;
  }

  // Launches `body` for the updates at the points of `sizes` that are not dropped.
  void ForEachUpdate(std::string_view role, const Dims& sizes, Body body) {
    LaunchForEachItem(job_, role, Product(sizes), [&](GpuFunction& f, const IndexExpr& item) {
      const Index point = f.indices().Delinearize(item, sizes);
      const auto [target, fits] = geometry_.EmitTarget(f.emitter(), point);
      f.loops().If(fits, [&] { body(f, point, target); });
    });
  }
  void ForEachUpdate(Body body) { ForEachUpdate("", sizes_, body); }

  static Values ReadAll(GpuFunction& f, const Index& target) {
    Values values;
    for (const ArrayRef& output : f.outputs()) values.push_back(f.emitter().Read(output, target));
    return values;
  }

  static void WriteAll(GpuFunction& f, const Index& target, const Values& values) {
    for (size_t i = 0; i < values.size(); ++i) f.emitter().Write(f.outputs()[i], target, values[i]);
  }

  Values Combine(GpuFunction& f, Values values, const Index& point) const {
    for (const Placed& update : f.emitter().EmitTogether(geometry_.UpdatesAt(point))) {
      values.push_back(update.value);
    }
    return f.emitter().Apply(reducer_, std::move(values));
  }

  void ApplyAtomically(GpuFunction& f, Opcode op, llvm::Value* address, llvm::Value* update) const {
    llvm::IRBuilder<>& b = f.ir();
    const ElementType type = f.outputs()[0].type;
    if (const auto atomic = IntegerAtomic(op, type))
      return UpdateAtomically(f, *atomic, address, update);
    if (op == Opcode::kAdd && type == ElementType::kF64) {
      return UpdateAtomically(f, Atomic::FAdd, address, update);
    }
    llvm::Value* is_plain = b.getFalse();
    if (op == Opcode::kAdd && type == ElementType::kF32) {
      // The instruction flushes denormals, none of which can show in a sum with a term this large.
      is_plain = b.CreateFCmpUGE(b.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, update),
                                 llvm::ConstantFP::get(b.getFloatTy(), 0x1p-100));
    }
    f.loops().If(is_plain, [&] {
      f.Ptx(b.getVoidTy(), Format("red.{}.add.f32 [$0], $1;", SpaceOf(address)), "l,f",
            {address, update});
    });
    f.loops().If(b.CreateNot(is_plain), [&] { CompareAndSwap(f, address, update); });
  }

  // LLVM would swap the whole word around a 16-bit element, which may reach past the array.
  void CompareAndSwap(GpuFunction& f, llvm::Value* address, llvm::Value* update) const {
    llvm::IRBuilder<>& b = f.ir();
    ElementwiseEmitter& arithmetic = f.emitter().arithmetic();
    const ElementType type = f.outputs()[0].type;
    const int bits = 8 * ByteWidth(type);
    const char kind = bits == 16 ? 'h' : bits == 32 ? 'r' : 'l';
    llvm::Type* word = b.getIntNTy(bits);
    llvm::Value* first =
        f.Ptx(word, Format("ld.relaxed.gpu.{}.b{} $0, [$1];", SpaceOf(address), bits),
              Format("={},l", kind), {address});
    llvm::BasicBlock* before = b.GetInsertBlock();
    auto new_block = [&](const char* name) {
      return llvm::BasicBlock::Create(b.getContext(), name, before->getParent());
    };
    llvm::BasicBlock* retry = new_block("retry");
    llvm::BasicBlock* swap = new_block("swap");
    llvm::BasicBlock* done = new_block("done");
    b.CreateBr(retry);
    b.SetInsertPoint(retry);
    llvm::PHINode* seen = b.CreatePHI(word, 2);
    llvm::Value* old =
        arithmetic.FromStorage(b.CreateBitCast(seen, StorageType(b.getContext(), type)), type);
    llvm::Value* wanted = b.CreateBitCast(
        arithmetic.ToStorage(f.emitter().Apply(reducer_, {old, update})[0], type), word);
    b.CreateCondBr(b.CreateICmpEQ(wanted, seen), done, swap);
    b.SetInsertPoint(swap);
    llvm::Value* found =
        f.Ptx(word, Format("atom.{}.cas.b{} $0, [$1], $2, $3;", SpaceOf(address), bits),
              Format("={0},l,{0},{0}", kind), {address, seen, wanted});
    b.CreateCondBr(b.CreateICmpEQ(found, seen), done, retry);
    seen->addIncoming(first, before);
    seen->addIncoming(found, swap);
    b.SetInsertPoint(done);
  }

  // An update's turn is its position among the dimensions in which updates can collide, and its
  // place is its target's position among the dimensions that indices choose.
  void EmitInOrder() {
    const Dims colliding = geometry_.CollidingDims();
    const Dims turns = Pick(sizes_, colliding);
    const Dims chosen = Concat(scatter_.Get(attr::kInputBatchingDims),
                               scatter_.Get(attr::kScatterDimsToOperandDims));
    const Shape places(Product(turns) <= INT32_MAX ? ElementType::kS32 : ElementType::kS64,
                       Pick(scatter_.operand(0)->dims(), chosen));
    const bool overwrites = Overwrites();  // Then only the last matters.
    const WorkspaceArray last = job_.Reserve(places);
    const WorkspaceArray first = overwrites ? last : job_.Reserve(places);
    auto pick = [](const Index& index, const Dims& dims) {
      Index picked;
      for (int64_t dim : dims) picked.push_back(index[dim]);
      return picked;
    };
    auto turn_of = [&](GpuFunction& f, const Index& point) {
      llvm::Value* turn = f.loops().Evaluate(Linearize(pick(point, colliding), turns)).value;
      return f.ir().CreateTrunc(turn, f.ir().getIntNTy(BitWidth(places.type())));
    };
    const Dims one_for_each_turn = Collapse(sizes_, OtherDims(std::ssize(sizes_), colliding));
    auto claim = [&](std::string_view role, Atomic::BinOp for_first, Atomic::BinOp for_last) {
      ForEachUpdate(role, one_for_each_turn,
                    [&](GpuFunction& f, const Index& point, const Index& target) {
                      const Index place = pick(target, chosen);
                      auto update = [&](Atomic::BinOp op, const WorkspaceArray& array) {
                        llvm::Value* address = AddressOf(f, f.Workspace(array), place);
                        if (op != Atomic::Xchg)
                          return UpdateAtomically(f, op, address, turn_of(f, point));
                        f.ir()
                            .CreateStore(turn_of(f, point), address)
                            ->setAtomic(llvm::AtomicOrdering::Monotonic,
                                        f.ir().getContext().getOrInsertSyncScopeID("device"));
                      };
                      update(for_last, last);
                      if (!overwrites) update(for_first, first);
                    });
    };
    claim("mark", Atomic::Xchg, Atomic::Xchg);  // Any of a place's turns will do to start from.
    claim("claim", Atomic::Min, Atomic::Max);

    ForEachUpdate([&](GpuFunction& f, const Index& point, const Index& target) {
      llvm::IRBuilder<>& b = f.ir();
      LoopBuilder& loops = f.loops();
      const Index place = pick(target, chosen);
      loops.If(b.CreateICmpEQ(f.emitter().Read(f.Workspace(first), place), turn_of(f, point)), [&] {
        Values values = ReadAll(f, target);
        if (overwrites) return WriteAll(f, target, Combine(f, values, point));
        const IndexRange range{0, Product(turns) - 1};
        llvm::Value* end = b.CreateSExt(f.emitter().Read(f.Workspace(last), place), b.getInt64Ty());
        loops.For(Linearize(pick(point, colliding), turns), loops.Bind(loops.Here(end), range) + 1,
                  range, values, [&](const IndexExpr& turn) {
                    Index other = point;
                    const Index parts = f.indices().Delinearize(turn, turns);
                    for (size_t i = 0; i < colliding.size(); ++i) other[colliding[i]] = parts[i];
                    const auto [its_target, fits] = geometry_.EmitTarget(f.emitter(), other);
                    const Guard same{Linearize(pick(its_target, chosen), places.dims()) -
                                         Linearize(place, places.dims()),
                                     {0, 0}};
                    loops.If(b.CreateAnd(fits, loops.Holds({{same}}).value), values,
                             [&] { loops.Fence([&] { values = Combine(f, values, other); }); });
                  });
        WriteAll(f, target, values);
      });
    });
  }

  GpuJob& job_;
  const Instruction& scatter_;
  const Computation& reducer_;
  ScatterGeometry geometry_;
  const Dims& sizes_;  // Of the updates.
};

}  // namespace

void EmitScatterKernel(GpuJob& job) { Scatter(job).Emit(); }

}  // namespace hlocc
