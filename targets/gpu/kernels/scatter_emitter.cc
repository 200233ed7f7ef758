// A scatter is a thread for each element of the updates. Buffer assignment has already put the
// operand in the output. What differs is how updates that go to the same element take turns:
//
// - They need not, if the indices are unique.
// - A commutative op is applied atomically, in any order.
// - Otherwise the first of them applies them all, in the order of their indices. The launches
//   before that find the first update of each place, and link each to the next.

#include "lib/analysis/reducer.h"
#include "passes/planning/region.h"
#include "targets/gpu/kernels/emitters.h"
#include "targets/gpu/kernels/scatter_target.h"
#include "targets/gpu/kernels/thread_code.h"
#include "targets/gpu/planning/scatter_plan.h"
#include "targets/gpu/planning/tuning.h"

namespace hlocc {
namespace {

using Atomic = llvm::AtomicRMWInst;
using lanes::Lanes;

llvm::Value* AddressOf(GpuFunction& f, const ArrayRef& array, const Index& index) {
  llvm::Type* type = StorageType(f.ir().getContext(), array.type);
  return f.loops().Address(array.base, type, array.Offset(index)).value;
}

const char* SpaceOf(const llvm::Value* address) {
  return address->getType()->getPointerAddressSpace() == kSharedSpace ? "shared" : "global";
}

llvm::SyncScope::ID DeviceScope(GpuFunction& f) {
  return f.ir().getContext().getOrInsertSyncScopeID("device");
}

// Returns what was there.
llvm::Value* UpdateAtomically(GpuFunction& f, Atomic::BinOp op, llvm::Value* address,
                              llvm::Value* value) {
  return f.ir().CreateAtomicRMW(op, address, value, {}, llvm::AtomicOrdering::Monotonic,
                                DeviceScope(f));
}

void StoreAtomically(GpuFunction& f, llvm::Value* address, llvm::Value* value) {
  f.ir().CreateStore(value, address)->setAtomic(llvm::AtomicOrdering::Monotonic, DeviceScope(f));
}

// The position of an element among those that differ from it only in `dims`.
IndexExpr PositionIn(const Index& index, const Dims& sizes, const Dims& dims) {
  Index picked;
  for (int64_t dim : dims) picked.push_back(index[dim]);
  return Linearize(picked, Pick(sizes, dims));
}

// The atomic instruction that is exactly this op.
std::optional<Atomic::BinOp> AtomicFor(Opcode opcode, ElementType type) {
  if (opcode == Opcode::kAdd && type == ElementType::kF64) return Atomic::FAdd;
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
        sizes_(geometry_.update_sizes()),
        tables_(scatter_, *job.plan().collisions),
        colliding_(tables_.colliding),
        turns_(tables_.turns) {}

  void Emit() {
    if (Product(sizes_) == 0) return;
    if (job_.plan().collisions == Collisions::kNone) {
      return ForEachUpdate([&](GpuFunction& f, const Index& point, const Index& target) {
        WriteAll(f, target, Combine(f, ReadAll(f, target), point));
      });
    }
    if (job_.plan().collisions == Collisions::kAtomic) {
      const Opcode op = SimpleReducerOps(reducer_)->front();
      return EmitAtomic(op);
    }
    EmitInOrder();
  }

 private:
  using Body = absl::FunctionRef<void(GpuFunction&, const Index& point, const Index& target)>;

  // Launches `body` for the updates at the points of `sizes` that are not dropped.
  void ForEachUpdate(std::string_view role, const Dims& sizes, Body body) {
    LaunchForEachItem(job_, role, Product(sizes), [&](GpuFunction& f, const IndexExpr& item) {
      const Index point = f.indices().Delinearize(item, sizes);
      const auto [target, fits] = EmitScatterTarget(f.emitter(), geometry_, point);
      f.loops().If(fits, [&] { body(f, point, target); });
    });
  }
  void ForEachUpdate(Body body) { ForEachUpdate("", sizes_, body); }

  // The elements of a row that one thread takes lie apart, so that neighbours have neighbours.
  void EmitAtomic(Opcode op) {
    const int64_t last = std::ssize(sizes_) - 1;
    const bool has_rows = Contains(scatter_.Get(attr::kUpdateWindowDims), last) &&
                          sizes_[last] >= gpu_tuning::kUpdatesInThread * kWarpSize;
    const int64_t copies = has_rows ? gpu_tuning::kUpdatesInThread : 1;
    Dims sizes = sizes_;
    if (has_rows) sizes[last] = CeilDiv(sizes[last], copies);
    ForEachUpdate("", sizes, [&](GpuFunction& f, const Index& first, const Index&) {
      std::vector<Index> points(copies, first);
      std::vector<std::vector<Guard>> guards(copies);
      Values updates;
      for (int64_t i = 0; i < copies; ++i) {
        if (i > 0) {
          guards[i] = {{first[last] + i * sizes[last], {0, sizes_[last] - 1}}};
          points[i][last] = f.indices().Clamp(first[last] + i * sizes[last], {0, sizes_[last] - 1});
        }
        f.loops().Fence(
            [&] { updates.push_back(f.emitter().Emit(geometry_.UpdatesAt(points[i])[0]).value); });
      }
      for (int64_t i = 0; i < copies; ++i) {
        const Index target = EmitScatterTarget(f.emitter(), geometry_, points[i]).index;
        f.loops().If(f.loops().Holds(guards[i]).value, [&] {
          ApplyAtomically(f, op, AddressOf(f, f.outputs()[0], target), updates[i]);
        });
      }
    });
  }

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
    if (const auto atomic = AtomicFor(op, type)) {
      UpdateAtomically(f, *atomic, address, update);
      return;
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

  IndexExpr TurnOf(const Index& point) const { return PositionIn(point, sizes_, colliding_); }
  IndexExpr PlaceOf(const Index& target) const {
    return PositionIn(target, scatter_.operand(0)->dims(), tables_.chosen);
  }

  // `turn` is an i64.
  IndexExpr BindTurn(GpuFunction& f, Lanes turn) const {
    return f.loops().Bind(f.loops().Here(turn.value()), {0, turns_ - 1});
  }

  Index WithTurn(GpuFunction& f, Index point, const IndexExpr& turn) const {
    const Index parts = f.indices().Delinearize(turn, Pick(sizes_, colliding_));
    for (size_t i = 0; i < colliding_.size(); ++i) point[colliding_[i]] = parts[i];
    return point;
  }

  static llvm::Value* AsEntry(GpuFunction& f, const ScratchArray& table, const IndexExpr& turn) {
    return f.ir().CreateTrunc(f.loops().Evaluate(turn).value,
                              f.ir().getIntNTy(BitWidth(table.shape.type())));
  }

  static Lanes LookUp(ThreadCode& code, const ScratchArray& table, const IndexExpr& at) {
    GpuFunction& f = code.function();
    return code.Of(
        f.ir().CreateSExt(f.emitter().Read(f.Workspace(table), {at}), f.ir().getInt64Ty()));
  }

  void ForEachTurn(std::string_view role, Body body) {
    ForEachUpdate(role, Collapse(sizes_, OtherDims(std::ssize(sizes_), colliding_)), body);
  }

  // Gives each turn the next one at its place. `heads` and `links` list a place's turns in any
  // order. A thread walks that list and tries the turns after its own, a step of each at a time, so
  // it is soon done whether the place has few turns or many.
  void FindSuccessors(const ScratchArray& heads, const ScratchArray& links,
                      const ScratchArray& successors) {
    ForEachTurn("order", [&](GpuFunction& f, const Index& point, const Index& target) {
      ThreadCode code(f);
      llvm::Value* result = AddressOf(f, f.Workspace(successors), {TurnOf(point)});
      const Lanes own = code.Of(f.loops().Evaluate(TurnOf(point)).value);
      const Lanes none = code.Of(f.ir().getInt64(turns_));
      ThreadCode::State state = {LookUp(code, heads, PlaceOf(target)), own + 1, none};
      auto goes_on = [&] { return (state[0] < none) & (state[1] < state[2]); };
      code.While(state, goes_on, [&] {
        const Lanes listed = state[0], tried = state[1], best = state[2];
        const auto [other, fits] =
            EmitScatterTarget(f.emitter(), geometry_, WithTurn(f, point, BindTurn(f, tried)));
        const Guard same{PlaceOf(other) - PlaceOf(target), {0, 0}};
        const Lanes collides = code.Of(fits) & code.Of(f.loops().Holds({{same}}).value);
        const Lanes nearer = Select((listed > own) & (listed < best), listed, best);
        state = {LookUp(code, links, BindTurn(f, listed)), tried + 1,
                 Select(collides, tried, nearer)};
      });
      f.ir().CreateStore(Resize(state[2], BitWidth(successors.shape.type())).value(), result);
    });
  }

  void EmitInOrder() {
    const bool overwrites = tables_.overwrites;
    const ScratchArray& owners = tables_.owners;
    const ScratchArray& heads = tables_.heads;
    const ScratchArray& links = tables_.links;
    const ScratchArray& successors = tables_.successors;
    ForEachTurn("mark", [&](GpuFunction& f, const Index& point, const Index& target) {
      auto start = [&](const ScratchArray& table, const IndexExpr& turn) {
        StoreAtomically(f, AddressOf(f, f.Workspace(table), {PlaceOf(target)}),
                        AsEntry(f, table, turn));
      };
      start(owners, TurnOf(point));  // Any of a place's turns will do.
      if (!overwrites) start(heads, turns_);
    });
    ForEachTurn("claim", [&](GpuFunction& f, const Index& point, const Index& target) {
      auto enter = [&](Atomic::BinOp op, const ScratchArray& table) {
        return UpdateAtomically(f, op, AddressOf(f, f.Workspace(table), {PlaceOf(target)}),
                                AsEntry(f, table, TurnOf(point)));
      };
      enter(overwrites ? Atomic::Max : Atomic::Min, owners);
      if (overwrites) return;
      f.emitter().Write(f.Workspace(links), {TurnOf(point)}, enter(Atomic::Xchg, heads));
    });
    if (!overwrites) FindSuccessors(heads, links, successors);

    ForEachUpdate([&](GpuFunction& f, const Index& point, const Index& target) {
      ThreadCode code(f);
      const Lanes own = code.Of(f.loops().Evaluate(TurnOf(point)).value);
      f.loops().If(Equal(LookUp(code, owners, PlaceOf(target)), own).value(), [&] {
        const Values first = Combine(f, ReadAll(f, target), point);
        if (overwrites) return WriteAll(f, target, first);
        ThreadCode::State state;  // The values, and then the next turn.
        auto set = [&](const Values& values, const IndexExpr& turn) {
          state.clear();
          for (llvm::Value* value : values) state.push_back(code.Of(value));
          state.push_back(LookUp(code, successors, turn));
        };
        auto values = [&] {
          Values all;
          for (size_t i = 0; i < first.size(); ++i) all.push_back(state[i].value());
          return all;
        };
        set(first, TurnOf(point));
        auto goes_on = [&] { return state.back() < code.Of(f.ir().getInt64(turns_)); };
        code.While(state, goes_on, [&] {
          const IndexExpr turn = BindTurn(f, state.back());
          set(Combine(f, values(), WithTurn(f, point, turn)), turn);
        });
        WriteAll(f, target, values());
      });
    });
  }

  GpuJob& job_;
  const Instruction& scatter_;
  const Computation& reducer_;
  ScatterGeometry geometry_;
  const Dims& sizes_;  // Of the updates.
  const ScatterTables tables_;
  const Dims& colliding_;
  int64_t turns_;
};

}  // namespace

void EmitScatterKernel(GpuJob& job) { Scatter(job).Emit(); }

}  // namespace hlocc
