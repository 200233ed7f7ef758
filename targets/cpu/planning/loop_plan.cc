#include "targets/cpu/planning/loop_plan.h"

#include <algorithm>

#include "lib/analysis/interval.h"
#include "lib/analysis/reducer.h"
#include "lib/ir/shape_inference.h"
#include "passes/planning/kernel_kind.h"

namespace hlocc {
namespace {

// Limits on Footprint::size, summed over the copies of a body.
constexpr int64_t kMaxUnrolledSize = 160;
constexpr int64_t kMaxSplitSize = 600;
constexpr int64_t kTransposeBlock = 256;
constexpr int64_t kMaxUnrolledElements = 64;  // Arrays this small may be kept in registers.
constexpr int64_t kMaxScalarElements = 4;     // And these in scalar ones.

struct Access {
  IndexExpr address;
  double trips = 1;
  int fold = -1;
  bool is_iota = false;
};

// The coefficient of `variable`, unless it also stands inside an atom.
std::optional<int64_t> LinearCoefficient(const IndexExpr& e, const IndexExpr& variable) {
  const Atom* atom = variable.AsAtom();
  const int64_t coefficient = e.CoefficientOf(atom);
  const bool is_step = -kMaxShapeBytes <= coefficient && coefficient <= kMaxShapeBytes;
  if (!is_step || (e - variable * coefficient).DependsOn(atom)) return std::nullopt;
  return coefficient;
}

// A divisor by which some address takes `variable` apart.
int64_t FindPeriod(const IndexExpr& e, const IndexExpr& variable, int64_t size) {
  const Atom* division = e.FindAtom([&](const Atom& atom) {
    return atom.kind == Atom::kFloorDiv && atom.divisor < size && size % atom.divisor == 0 &&
           atom.operand.CoefficientOf(variable.AsAtom()) == 1;
  });
  return division == nullptr ? 1 : division->divisor;
}

// The widest power of two up to `most`, preferring one that leaves no remainder.
int64_t ChooseLanes(int64_t extent, int64_t native, int64_t most) {
  if (extent <= most) return PowerOfTwoAbove(extent);
  for (int64_t lanes = most; lanes >= std::max(native, most / 2); lanes /= 2) {
    if (extent % lanes == 0) return lanes;
  }
  return most;
}

// LLVM packs and unpacks masks that are wider than a register at every `and` and `or`.
bool CombinesMasks(const Footprint::Fold& fold) {
  const Computation* reducer = fold.inst->Get(attr::kToApply);
  return reducer != nullptr && !SimpleReducerOps(*reducer);
}

class LoopPlanner {
 public:
  LoopPlanner(const Kernel& kernel, const CpuFeatures& features, const LoopProblem& problem)
      : kernel_(kernel), features_(features), problem_(problem) {
    plan_.nest.sizes = problem.sizes;
  }

  LoopPlan Run() && {
    do {
      Analyze();
    } while (SplitDimension());
    loops() = MergeDimensions(plan_.nest.sizes, point_, Addresses());
    for (const Footprint::Fold& fold : footprint_.folds) {
      const Dims sizes = FoldSizes(*fold.inst);
      plan_.folds[fold.inst] = {sizes, MergeDimensions(sizes, fold.step, Addresses())};
    }
    ChooseVector();
    for (const Footprint::Fold& fold : footprint_.folds) ShapeFold(fold);
    ChooseRows();
    CutAtBorders();
    int64_t size = std::max<int64_t>(footprint_.size, 1);
    for (const Loop& loop : loops()) size *= loop.vector ? loop.Iterations() : loop.extent;
    if (size <= kMaxUnrolledSize && footprint_.folds.empty() &&
        Product(problem_.sizes) <= kMaxUnrolledElements) {
      for (Loop& loop : loops()) loop.unrolled = true;
    }
    BlockTranspose();
    return std::move(plan_);
  }

 private:
  std::vector<Loop>& loops() { return plan_.nest.loops; }
  const IndexExpr& VariableOf(const Loop& loop) const { return point_[loop.dims.back()]; }

  // Whether the kernel is worth twice the code.
  bool RunsLong() const {
    return static_cast<double>(Product(ResultDims(kernel_.root()))) * footprint_.work > 2e7;
  }

  // A polynomial is a chain of latencies, longer than the processor can see past.
  bool HasLongChains() const {
    return Product(problem_.sizes) >= 512 && std::ranges::any_of(kernel_.body(), [](auto* inst) {
             return inst->HasTrait(kExpensive) && IsFloat(inst->type()) && inst->rank() > 0;
           });
  }

  void Analyze() {
    point_ = context_.Variables(plan_.nest.sizes);
    const PointWork work =
        problem_.at(context_, context_.Reshape(point_, plan_.nest.sizes, problem_.sizes));
    footprint_ = Trace(context_, kernel_, work.elements);
    accesses_.clear();
    int bytes = 1;
    auto widen = [&](ElementType type) {
      bytes = std::max(bytes, IsNarrowFloat(type) ? 4 : ByteWidth(ComponentType(type)));
    };
    for (const Footprint::Load& load : footprint_.loads) {
      const bool is_iota = kernel_.InputNumber(load.source) < 0;
      accesses_.push_back({load.Address(), load.trips, load.fold, is_iota});
      if (!is_iota && load.source->rank() > 0) widen(load.source->type());
    }
    for (const Element& element : work.elements) widen(element.inst->shape().Leaves()[0].type());
    for (const IndexExpr& store : work.stores) accesses_.push_back({store});
    for (const Instruction* inst : kernel_.body()) {
      if (IsFloat(inst->type())) widen(inst->type());
    }
    native_ = std::max(features_.vector_bytes / bytes, 1);
  }

  // Undoes a reshape that an address would otherwise undo by division.
  bool SplitDimension() {
    Dims& sizes = plan_.nest.sizes;
    if (!problem_.scalar_dims.empty()) return false;
    for (size_t i = 0; i < sizes.size(); ++i) {
      for (const Access& access : accesses_) {
        const int64_t period = FindPeriod(access.address, point_[i], sizes[i]);
        if (period == 1) continue;
        sizes[i] /= period;
        sizes.insert(sizes.begin() + i + 1, period);
        return true;
      }
    }
    return false;
  }

  std::vector<IndexExpr> Addresses() const {
    std::vector<IndexExpr> addresses;
    for (const Access& access : accesses_) addresses.push_back(access.address);
    for (const Footprint::Border& border : footprint_.borders)
      addresses.push_back(border.guard.expr);
    return addresses;
  }

  // Another loop along which an access that is strided in the vector loop is contiguous.
  Loop* FindTransposed(const Access& access, const Loop& vector) {
    if (access.fold >= 0 || vector.extent < native_ || native_ < 4) return nullptr;
    for (Loop& loop : loops()) {
      if (loop.extent >= native_ && StrideOf(access.address, VariableOf(loop)) == 1) return &loop;
    }
    return nullptr;
  }

  // The cost for one element of `work` and the accesses that `counts`, with lanes along `variable`.
  double VectorCost(const IndexExpr& variable, int64_t extent, double work,
                    absl::FunctionRef<bool(const Access&)> counts, const Loop* loop = nullptr) {
    const double lanes =
        static_cast<double>(extent) / static_cast<double>(CeilDiv(extent, native_));
    double cost = work / lanes;
    for (const Access& access : accesses_) {
      if (access.is_iota || !counts(access)) continue;
      const std::optional<int64_t> stride = StrideOf(access.address, variable);
      const bool is_load = &access < accesses_.data() + footprint_.loads.size();
      if (stride && std::abs(*stride) <= 1) {
        cost += access.trips / lanes;
      } else if (stride && is_load &&
                 (std::abs(*stride) <= 4 || (loop != nullptr && FindTransposed(access, *loop)))) {
        cost += 5 * access.trips / lanes;
      } else {
        cost += (stride ? 2.5 : 4) * access.trips;
      }
    }
    return cost;
  }

  // The best loop of a fold to put the lanes along, if that beats scalar code, with its cost.
  std::pair<Loop*, double> BestFoldLoop(int number) {
    const Footprint::Fold& fold = footprint_.folds[number];
    auto inside = [&](const Access& access) { return access.fold == number; };
    std::pair<Loop*, double> best = {nullptr, 3 * fold.work};  // One long chain of latencies.
    if (!CanFoldAcrossLanes(*fold.inst)) return best;
    for (Loop& loop : plan_.folds[fold.inst].loops) {
      const double cost =
          8 + VectorCost(fold.step[loop.dims.back()], loop.extent, fold.work, inside);
      if (cost < best.second) best = {&loop, cost};
    }
    return best;
  }

  void ChooseVector() {
    double scalar_cost = footprint_.work + static_cast<double>(accesses_.size());
    for (int i = 0; i < std::ssize(footprint_.folds); ++i) {
      scalar_cost += BestFoldLoop(i).second - footprint_.folds[i].work;
    }
    double best = scalar_cost;
    const bool is_tiny = Product(problem_.sizes) <= kMaxScalarElements && footprint_.folds.empty();
    for (Loop& loop : loops()) {
      auto is_scalar = [&](int64_t dim) { return Contains(problem_.scalar_dims, dim); };
      if (is_tiny || std::ranges::any_of(loop.dims, is_scalar)) continue;
      const double cost = VectorCost(
          VariableOf(loop), loop.extent, footprint_.work + 1, [](const Access&) { return true; },
          &loop);
      if (cost > best) continue;
      best = cost;
      vector_ = &loop;
    }
    if (vector_ == nullptr) return;
    // Wide values are several registers, whose instructions overlap. A fold needs enough of them
    // to hide the latency of its sums.
    int64_t registers = footprint_.size <= 8 ? 4 : footprint_.size <= 64 || RunsLong() ? 2 : 1;
    if (footprint_.size <= 96 && HasLongChains()) registers = 4;
    if (!footprint_.folds.empty()) {
      registers = footprint_.size <= 6    ? 8
                  : footprint_.size <= 12 ? 4
                  : footprint_.size <= 24 ? 2
                                          : 1;
    }
    // Lanes that are accessed one by one are all code, and no latency to hide.
    const bool by_lanes = std::ranges::any_of(accesses_, [&](const Access& access) {
      return std::abs(StrideOf(access.address, VariableOf(*vector_)).value_or(INT32_MAX)) > 4;
    });
    if (by_lanes || std::ranges::any_of(footprint_.folds, CombinesMasks)) registers = 1;
    int64_t others = 1;
    for (const Loop& loop : loops()) others *= &loop == vector_ ? 1 : loop.extent;
    while (registers > 2 && others * vector_->extent < 2 * registers * native_ &&
           problem_.tasks > 1) {
      registers /= 2;
    }
    vector_->vector = true;
    vector_->step =
        ChooseLanes(vector_->extent, native_, std::min<int64_t>(registers * native_, 64));
  }

  void ShapeFold(const Footprint::Fold& fold) {
    const int number = static_cast<int>(&fold - footprint_.folds.data());
    if (plan_.folds[fold.inst].Lanes() > 1) return;  // The kernel reads it at several indices.
    std::vector<Loop>& fold_loops = plan_.folds[fold.inst].loops;
    Loop* across = vector_ == nullptr ? BestFoldLoop(number).first : nullptr;
    if (across != nullptr) {
      const int64_t registers = CombinesMasks(fold) || fold.size > 40 ? 1 : fold.size > 10 ? 2 : 4;
      across->vector = true;
      across->step =
          ChooseLanes(across->extent, native_, std::min<int64_t>(registers * native_, 64));
      if (fold_loops.size() == 1) Cut(*across, fold.step[across->dims.back()], false);
    } else if (!fold_loops.empty() && fold_loops.back().extent * fold.size <= 24) {
      fold_loops.back().unrolled = true;
    }
  }

  // Picks a loop whose iterations are emitted side by side.
  void ChooseRows() {
    if (loops().empty()) return;
    Loop& last = loops().back();
    if (!last.vector && last.extent <= kMaxJammedDimension) {
      last.step = last.extent;
      LimitRegisters(last.step);
      return;
    }
    if (footprint_.folds.empty()) return ChooseTransposedRows();
    // Rows share the loads of a fold that do not depend on them. Vector loads are worth the most.
    if (footprint_.size > 16) return;
    for (auto loop = loops().rbegin(); loop != loops().rend(); ++loop) {
      const bool shares = std::ranges::any_of(accesses_, [&](const Access& access) {
        return access.fold >= 0 && access.trips > 1 && !access.is_iota &&
               StrideOf(access.address, VariableOf(*loop)) == 0 &&
               (vector_ == nullptr || StrideOf(access.address, VariableOf(*vector_)) != 0);
      });
      if (loop->vector || !shares) continue;
      loop->step = loop->extent % 4 == 0 || loop->extent > 16 ? 4 : loop->extent % 3 == 0 ? 3 : 2;
      return LimitRegisters(loop->step);
    }
  }

  // Narrows the vectors of folds so that the totals of `rows` of them stay in registers.
  void LimitRegisters(int64_t rows) {
    if (footprint_.folds.empty()) return;
    const int64_t available = features_.vector_registers * 3 / 4 / (footprint_.size > 8 ? 3 : 1);
    const int64_t most = native_ * PowerOfTwoBelow(available / rows);
    if (vector_ != nullptr) vector_->step = std::min(vector_->step, most);
    for (const Footprint::Fold& fold : footprint_.folds) {
      for (Loop& loop : plan_.folds[fold.inst].loops) loop.step = std::min(loop.step, most);
    }
  }

  void ChooseTransposedRows() {
    if (vector_ == nullptr || native_ > 16 || footprint_.size * native_ > kMaxSplitSize) return;
    for (size_t i = 0; i < footprint_.loads.size(); ++i) {
      const std::optional<int64_t> stride = StrideOf(accesses_[i].address, VariableOf(*vector_));
      if (accesses_[i].is_iota || !stride || std::abs(*stride) < native_) continue;
      if (Loop* rows = FindTransposed(accesses_[i], *vector_)) {
        // Where the code is small, a square is as wide as a cache line, and uses all it fetches.
        const int64_t line = std::min<int64_t>(2 * native_, 16);
        const bool is_large = footprint_.size <= 2 && rows->extent % line == 0 &&
                              vector_->extent % line == 0 && Product(problem_.sizes) >= 1 << 16;
        vector_->step = rows->step = is_large ? line : native_;
        transposed_rows_ = rows;
        return;
      }
    }
  }

  // A transpose of long rows touches a new page with every load, and comes back to it only after
  // the processor has forgotten where it is. So it goes a square block at a time.
  void BlockTranspose() {
    auto can_block = [](const Loop* loop) {
      return loop != nullptr && loop->dims.size() == 1 && loop->breaks.empty() &&
             loop->extent > 2 * kTransposeBlock && loop->extent % kTransposeBlock == 0;
    };
    if (!can_block(transposed_rows_) || !can_block(vector_)) return;
    Loop blocks;
    for (Loop* loop : {std::min(transposed_rows_, vector_), std::max(transposed_rows_, vector_)}) {
      const int64_t dim = loop->dims[0];
      Dims& sizes = plan_.nest.sizes;
      sizes[dim] /= kTransposeBlock;
      sizes.insert(sizes.begin() + dim + 1, loop->extent = kTransposeBlock);
      for (Loop& other : loops()) {
        for (int64_t& d : other.dims) d += d >= dim ? 1 : 0;
      }
      blocks.dims.push_back(dim);
      blocks.extent *= sizes[dim];
    }
    loops().insert(loops().begin() + (std::min(transposed_rows_, vector_) - loops().data()),
                   blocks);
  }

  // Cuts `loop` where guards start or stop holding for certain.
  void Cut(Loop& loop, const IndexExpr& variable, bool only_between_arrays) const {
    for (const Footprint::Border& border : footprint_.borders) {
      if (only_between_arrays && !border.between_arrays) continue;
      const IndexExpr e = border.guard.expr.WithoutClamps();
      int64_t stride = LinearCoefficient(e, variable).value_or(0);
      if (stride == 0) continue;
      const IndexRange rest = (e - variable * stride).Range();
      IndexRange scaled{border.guard.bounds.lo - rest.lo, border.guard.bounds.hi - rest.hi};
      if (stride < 0) scaled = {-scaled.hi, -scaled.lo};
      stride = std::abs(stride);
      const int64_t begin = CeilDiv(scaled.lo, stride);
      const int64_t end = FloorDiv(scaled.hi, stride) + 1;
      for (int64_t point : {begin, end}) {
        if (begin < end && point > 0 && point < loop.extent) loop.breaks.push_back(point);
      }
    }
    std::ranges::sort(loop.breaks);
    loop.breaks.erase(std::unique(loop.breaks.begin(), loop.breaks.end()), loop.breaks.end());
  }

  // A guard that varies from lane to lane makes a gather, and one between two arrays computes both.
  // The others cost a select, and are worth code only in a kernel that runs for long.
  void CutAtBorders() {
    if (footprint_.borders.empty()) return;
    int64_t size = footprint_.size;
    auto cut = [&](Loop& loop) {
      const bool worthwhile = 3 * size <= kMaxSplitSize / 4 && loop.extent >= 8 &&
                              static_cast<double>(Product(problem_.sizes)) * footprint_.work > 1e6;
      Cut(loop, VariableOf(loop), !loop.vector && !worthwhile);
      size *= std::ssize(loop.breaks) + 1;
    };
    if (vector_ != nullptr) cut(*vector_);
    for (auto loop = loops().rbegin(); loop != loops().rend(); ++loop) {
      if (!loop->vector && loop->step == 1) cut(*loop);
    }
  }

  const Kernel& kernel_;
  const CpuFeatures& features_;
  const LoopProblem& problem_;
  IndexContext context_;
  LoopPlan plan_;
  Index point_;
  Footprint footprint_;
  std::vector<Access> accesses_;  // The footprint's loads, and then the stores.
  int64_t native_ = 1;            // The lanes of one register.
  Loop* vector_ = nullptr;
  Loop* transposed_rows_ = nullptr;
};

}  // namespace

std::optional<int64_t> StrideOf(const IndexExpr& address, const IndexExpr& variable) {
  return LinearCoefficient(address.WithoutClamps(), variable);
}

std::vector<Loop> MergeDimensions(const Dims& sizes, const Index& variables,
                                  std::span<const IndexExpr> addresses) {
  std::vector<Loop> loops;
  for (int64_t dim = 0; dim < std::ssize(sizes); ++dim) {
    if (sizes[dim] == 1) continue;
    auto continues = [&](const IndexExpr& address) {
      const auto outer = LinearCoefficient(address, variables[loops.back().dims.back()]);
      const auto inner = LinearCoefficient(address, variables[dim]);
      return outer && inner && *outer == WideInt{*inner} * sizes[dim];
    };
    if (loops.empty() || !std::ranges::all_of(addresses, continues)) loops.emplace_back();
    loops.back().dims.push_back(dim);
    loops.back().extent *= sizes[dim];
  }
  return loops;
}

LoopPlan PlanLoops(const Kernel& kernel, const CpuFeatures& features, const LoopProblem& problem) {
  if (Product(problem.sizes) == 0) return {LoopNest::Plain(problem.sizes)};
  return LoopPlanner(kernel, features, problem).Run();
}

}  // namespace hlocc
