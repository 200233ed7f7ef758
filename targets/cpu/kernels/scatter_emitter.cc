// Emits a scatter as scatter_plan.h describes it. Buffer assignment has already put the array in
// the output, by giving both one slot or by a copy.

#include "targets/cpu/kernels/kernel_emitter.h"
#include "targets/cpu/planning/scatter_plan.h"

namespace hlocc {
namespace {

class ScatterEmitter {
 public:
  explicit ScatterEmitter(KernelJob& job)
      : job_(job),
        loops_(job.loops),
        b_(loops_.ir()),
        emitter_(loops_, job.arithmetic, job.kernel, job.inputs),
        scatter_(job.kernel.root()),
        geometry_(scatter_),
        layout_(scatter_, job.plan()),
        sizes_(ResultDims(scatter_)),
        // Vectors of 32-bit numbers take half the instructions.
        type_(BitWidth(geometry_.indices()->type()) <= 32 && Product(sizes_) <= INT32_MAX
                  ? ElementType::kS32
                  : ElementType::kS64) {
    auto last_start = [](const Index&, int64_t limit) { return IndexExpr(limit); };
    const Index origin(geometry_.update_sizes().size());
    farthest_ = Linearize(geometry_.Target(origin, last_start), sizes_).constant();
  }

  void Emit() {
    const ScatterPlan& plan = *job_.plan().scatter;
    Share share = std::exchange(job_.share, {});
    const int64_t outer = std::ssize(layout_.positions.loops);
    if (plan.by_targets) {
      if (share.count > 1) OwnRange(loops_.Evaluate(share.index).value);
    } else {
      share.loop = plan.shared_loop < outer ? plan.shared_loop : plan.shared_loop - outer;
      (plan.shared_loop < outer ? job_.share : window_share_) = share;
    }
    EmitLoops(job_, emitter_, layout_.positions, geometry_.update_sizes(),
              [&](std::span<const Index> points) {
                for (const Index& point : points) Visit(point);
              });
  }

 private:
  // How far the indices move a window, in elements of the array, and whether it is then applied.
  struct Move {
    llvm::Value* distance;
    llvm::Value* is_taken;
  };

  llvm::Type* Integer() { return b_.getIntNTy(BitWidth(type_)); }

  void OwnRange(llvm::Value* task) {
    llvm::Value* length =
        b_.CreateAdd(b_.CreateUDiv(b_.getInt64(farthest_), job_.running_tasks), b_.getInt64(1));
    first_owned_ = b_.CreateTrunc(b_.CreateMul(task, length), Integer());
    owned_ = b_.CreateTrunc(length, Integer());
  }

  Move MoveOf(const Index& point) {
    const int lanes = RegisterLanes(LanesOf(point));
    Move move{Splat(b_, llvm::ConstantInt::get(Integer(), 0), lanes),
              Splat(b_, b_.getTrue(), lanes)};
    auto constant = [&](int64_t value) {
      return llvm::ConstantInt::get(move.distance->getType(), value);
    };
    auto require = [&](llvm::Value* holds) { move.is_taken = b_.CreateAnd(holds, move.is_taken); };
    auto dim = scatter_.Get(attr::kScatterDimsToOperandDims).begin();
    geometry_.Target(point, [&](const Index& index, int64_t limit) {
      const Instruction* indices = geometry_.indices();
      llvm::Value* start = emitter_.Emit({indices, index}).value;
      start = Splat(b_, emitter_.arithmetic().Convert(start, indices->type(), type_), lanes);
      require(b_.CreateICmpULE(start, constant(limit)));
      llvm::Value* offset = b_.CreateMul(start, constant(RowMajorStrides(sizes_)[*dim++]));
      move.distance = b_.CreateAdd(offset, move.distance);
      return IndexExpr();
    });
    if (owned_ != nullptr) {
      llvm::Value* within = b_.CreateSub(move.distance, Splat(b_, first_owned_, lanes));
      require(b_.CreateICmpULT(within, Splat(b_, owned_, lanes)));
    }
    return move;
  }

  Values UpdatesAt(const Index& point) {
    Values values;
    for (const Placed& value : emitter_.EmitTogether(geometry_.UpdatesAt(point)))
      values.push_back(value.value);
    return values;
  }

  IndexExpr Distance(llvm::Value* distance) {
    return loops_.Bind(loops_.Here(b_.CreateZExt(distance, b_.getInt64Ty())), {0, farthest_});
  }

  void Apply(const Index& point, const IndexExpr& distance, const Values& updates) {
    Index target = geometry_.Target(point, [](const Index&, int64_t) { return IndexExpr(); });
    if (!target.empty()) target.back() = target.back() + distance;
    Values arguments;
    for (const ArrayRef& output : job_.outputs) arguments.push_back(emitter_.Read(output, target));
    arguments.insert(arguments.end(), updates.begin(), updates.end());
    const Values results = emitter_.Apply(*scatter_.Get(attr::kToApply), std::move(arguments));
    for (size_t i = 0; i < results.size(); ++i) emitter_.Write(job_.outputs[i], target, results[i]);
  }

  void ApplyWindow(const Index& origin, const IndexExpr& distance) {
    loops_.ForEach(layout_.window, window_share_, [&](std::span<const Index> offsets) {
      for (const Index& offset : offsets) {
        const Index point = layout_.window.loops.empty() ? origin : Region{origin}.At(offset);
        Apply(point, distance, UpdatesAt(point));
      }
    });
  }

  void Visit(const Index& point) {
    if (layout_.lanes.empty() || LanesOf(point) == 1) {
      // Any lanes are inside the window, so the first has the index of all.
      const Move move = MoveOf(loops_.indices().AtLane(point, 0).value());
      return loops_.If(move.is_taken, [&] { ApplyWindow(point, Distance(move.distance)); });
    }
    const Move move = MoveOf(point);
    llvm::Value* bits = b_.CreateAnd(BitsOf(move.is_taken), (uint64_t{1} << LanesOf(point)) - 1);
    loops_.If(b_.CreateIsNotNull(bits),
              [&] { loops_.Fence([&] { TakeTurns(point, move.distance, bits); }); });
  }

  // Sorted indices go to the same element many times in a row, and each update would wait for the
  // store before it. The last lane of such a run takes in the others, which are then dropped.
  void MergeRuns(llvm::Value* distances, llvm::Value*& updates, llvm::Value*& bits) {
    const int lanes = LanesOf(distances);
    auto earlier = [&](llvm::Value* x, int by) {
      return Shuffle(b_, x, nullptr, lanes, [&](int i) { return (i + lanes - by) % lanes; });
    };
    llvm::Value* follows = BitsOf(b_.CreateICmpEQ(distances, earlier(distances, 1)));
    follows = b_.CreateAnd(follows, b_.CreateAnd(bits, b_.CreateShl(bits, 1)));
    Values state = {Splat(b_, updates, lanes), bits};
    loops_.If(b_.CreateIsNotNull(follows), state, [&] {
      state[1] = b_.CreateXor(bits, b_.CreateLShr(follows, 1));
      llvm::Type* mask = llvm::FixedVectorType::get(b_.getInt1Ty(), lanes);
      for (int by = 1; by < lanes; by *= 2) {
        llvm::Value* merged =
            emitter_.Apply(*scatter_.Get(attr::kToApply), {earlier(state[0], by), state[0]})[0];
        state[0] = Select(b_, b_.CreateBitCast(b_.CreateTrunc(follows, b_.getIntNTy(lanes)), mask),
                          merged, state[0]);
        follows = b_.CreateAnd(follows, b_.CreateShl(follows, by));
      }
    });
    updates = state[0];
    bits = state[1];
  }

  // A bit for each lane, in an i64.
  llvm::Value* BitsOf(llvm::Value* mask) {
    return b_.CreateZExt(b_.CreateBitCast(mask, b_.getIntNTy(LanesOf(mask))), b_.getInt64Ty());
  }

  // Applies the lanes whose bits are set, in order. A loop over those mispredicts once, where a
  // branch for each lane might every time.
  void TakeTurns(const Index& point, llvm::Value* distances, llvm::Value* bits) {
    const int lanes = LanesOf(point);
    Values values = layout_.lanes.size() > 1 ? UpdatesAt(point) : Values{};
    if (layout_.merges_runs && lanes == RegisterLanes(lanes)) MergeRuns(distances, values[0], bits);
    values.insert(values.begin(), distances);
    std::vector<ArrayRef> waiting;
    for (const ScratchArray& array : layout_.lanes)
      waiting.push_back(ArrayRef::Of(job_.ScratchAt(array.offset), array.shape));
    waiting[0].type = type_;
    for (size_t i = 0; i < values.size(); ++i)
      emitter_.Write(waiting[i], {loops_.indices().Lane(RegisterLanes(lanes))}, values[i]);

    auto take = [&](const IndexExpr& lane) {
      const Index one = loops_.indices().AtLane(point, lane).value();
      const IndexExpr distance = Distance(emitter_.Read(waiting[0], {lane}));
      if (waiting.size() == 1) return ApplyWindow(one, distance);
      Values updates;
      for (size_t i = 1; i < waiting.size(); ++i)
        updates.push_back(emitter_.Read(waiting[i], {lane}));
      Apply(one, distance, updates);
    };
    if (waiting.size() != 2 || lanes < job_.plan().scatter->lanes)
      return ForEachBit(bits, lanes, take);
    auto take_all = [&] {
      for (int lane = 0; lane < lanes; ++lane) take(lane);
      return nullptr;
    };
    loops_.Usually(b_.CreateICmpEQ(bits, b_.getInt64((uint64_t{1} << lanes) - 1)), take_all,
                   [&] { return ForEachBit(bits, lanes, take), nullptr; });
  }

  void ForEachBit(llvm::Value* bits, int lanes, absl::FunctionRef<void(const IndexExpr&)> body) {
    Values left = {bits};
    llvm::Value* count = b_.CreateUnaryIntrinsic(llvm::Intrinsic::ctpop, bits);
    loops_.For(0, loops_.Bind(loops_.Here(count), {1, lanes}), {0, lanes - 1}, left,
               [&](const IndexExpr&) {
                 llvm::Value* number =
                     b_.CreateBinaryIntrinsic(llvm::Intrinsic::cttz, left[0], b_.getTrue());
                 left[0] = b_.CreateAnd(left[0], b_.CreateSub(left[0], b_.getInt64(1)));
                 body(loops_.Bind(loops_.Here(number), {0, lanes - 1}));
               });
  }

  KernelJob& job_;
  LoopBuilder& loops_;
  llvm::IRBuilder<>& b_;
  ElementEmitter emitter_;
  const Instruction& scatter_;
  const ScatterGeometry geometry_;
  const ScatterLayout layout_;
  const Dims& sizes_;       // Of the array.
  const ElementType type_;  // Of distances.
  int64_t farthest_ = 0;
  Share window_share_;
  llvm::Value* first_owned_ = nullptr;  // The distances that this task takes.
  llvm::Value* owned_ = nullptr;
};

}  // namespace

void EmitScatterKernel(KernelJob& job) {
  if (job.kernel.root().operands().back()->shape().element_count() > 0) ScatterEmitter(job).Emit();
}

}  // namespace hlocc
