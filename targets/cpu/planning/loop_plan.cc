#include "targets/cpu/planning/loop_plan.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "lib/analysis/interval.h"
#include "lib/analysis/reducer.h"
#include "lib/ir/shape_inference.h"
#include "passes/planning/kernel_kind.h"
#include "targets/cpu/planning/convolution_tuning.h"

namespace hlocc {
namespace {

namespace t = cpu_tuning;

struct Access {
  IndexExpr address;
  double trips = 1;
  int fold = -1;
  bool is_iota = false;
  const Atom* strip = nullptr;  // If it walks down a strip, the number of that.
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

// In strips of P columns, column n at step k of a fold lies at n + P * k + c * (n floordiv P).
const Atom* FindStrip(const IndexExpr& address) {
  for (auto [atom, coefficient] : address.terms()) {
    if (atom->kind != Atom::kFloorDiv || atom->level > 0 || atom->divisor > kMaxLanes ||
        PowerOfTwoAbove(atom->divisor) != atom->divisor)
      continue;
    const IndexExpr inside = address - atom->operand - IndexExpr(atom) * coefficient;
    if (std::ranges::all_of(inside.terms(),
                            [&](auto& term) { return term.coefficient % atom->divisor == 0; }) &&
        std::ranges::any_of(inside.terms(), [&](auto& term) {
          return term.atom->level > 0 && term.coefficient == atom->divisor;
        }))
      return atom;
  }
  return nullptr;
}

// The widest power of two up to `most`, preferring one that leaves no remainder.
int64_t ChooseLanes(int64_t extent, int64_t native, int64_t most) {
  if (extent <= most) return PowerOfTwoAbove(extent);
  for (int64_t lanes = most; lanes >= std::max(native, most / 2); lanes /= 2) {
    if (extent % lanes == 0) return lanes;
  }
  return most;
}

int64_t RegistersFor(int64_t size, std::span<const t::Registers> table) {
  const auto row = std::ranges::find_if(table, [&](auto& row) { return size <= row.max_size; });
  return row == table.end() ? 1 : row->count;
}

// LLVM packs and unpacks masks that are wider than a register at every `and` and `or`.
bool CombinesMasks(const Footprint::Fold& fold) {
  const Computation* reducer = fold.inst->Get(attr::kToApply);
  return reducer != nullptr && !SimpleReducerOps(*reducer);
}

// Of one step in merging lanes, beside that for a sum.
double MergeWork(const Footprint::Fold& fold) {
  return static_cast<double>(ElementCost(*fold.inst) + 1) / 2;
}

struct LoopChoice {
  LoopNest nest;
  FoldNests folds;
  Dims prefetch;
};

class LoopPlanner {
 public:
  LoopPlanner(const Kernel& kernel, const CpuFeatures& features, const LoopProblem& problem)
      : kernel_(kernel), features_(features), problem_(problem) {
    plan_.nest.sizes = problem.sizes;
  }

  LoopChoice Run(bool may_have_lanes) && {
    Analyze();
    may_have_lanes &= features_.has_vectors;
    if (!may_have_lanes || !StreamStrips()) ChooseLoops(may_have_lanes);
    CutAtBorders();
    int64_t size = std::max<int64_t>(footprint_.size, 1);
    for (const Loop& loop : loops()) size *= loop.vector ? loop.Iterations() : loop.extent;
    if (size <= (features_.wants_small_code ? t::kMaxSmallUnrolledSize : t::kMaxUnrolledSize) &&
        footprint_.folds.empty() && Product(problem_.sizes) <= t::kMaxUnrolledElements) {
      for (Loop& loop : loops()) loop.unrolled = true;
    }
    TileTranspose();
    RepeatScalarBody();
    return std::move(plan_);
  }

 private:
  std::vector<Loop>& loops() { return plan_.nest.loops; }
  const IndexExpr& VariableOf(const Loop& loop) const { return point_[loop.dims.back()]; }

  void MergeLoops() {
    loops() = MergeDimensions(plan_.nest.sizes, point_, Addresses());
    for (const Footprint::Fold& fold : footprint_.folds) {
      const Dims sizes = FoldSizes(*fold.inst);
      plan_.folds[fold.inst] = {sizes, MergeDimensions(sizes, fold.step, Addresses())};
    }
  }

  void ChooseLoops(bool may_have_lanes) {
    while (SplitDimension()) Analyze();
    MergeLoops();
    if (may_have_lanes) ChooseVector();
    for (const Footprint::Fold& fold : footprint_.folds) ShapeFold(fold);
    if (features_.wants_small_code) return;
    if (!JamPieces() && !JamWindows()) ChooseRows();
    for (const Footprint::Fold& fold : footprint_.folds) {
      ChooseTotals(fold);
      UnrollFields(fold);
    }
  }

  // If every fold goes down strips of weights, a vector takes the width of one. A few rows share
  // it.
  bool StreamStrips() {
    if (footprint_.folds.empty() || !problem_.scalar_dims.empty()) return false;
    const std::vector<Access> whole = accesses_;
    const Atom* strip = nullptr;
    absl::flat_hash_set<int> streaming;
    for (Access& access : accesses_) {
      if (access.fold < 0 || access.is_iota) continue;
      access.strip = FindStrip(access.address);
      if (access.strip == nullptr || (strip != nullptr && access.strip != strip)) continue;
      strip = access.strip;
      access.address = access.address - IndexExpr(strip) * access.address.CoefficientOf(strip);
      streaming.insert(access.fold);
    }
    if (streaming.size() == footprint_.folds.size()) {
      MergeLoops();
      ChooseStripLanes(*strip);
    }
    if (vector_ == nullptr) return accesses_ = whole, false;
    if (features_.wants_small_code) return true;

    int64_t totals = std::ssize(footprint_.folds);
    int64_t rows = 1;
    for (Loop& loop : loops()) {
      auto moves = [&](const Access& access) {
        return access.strip != nullptr && access.address.DependsOn(VariableOf(loop).AsAtom());
      };
      if (rows * loop.extent <= kMaxJammedDimension && std::ranges::none_of(accesses_, moves))
        rows *= loop.step = loop.extent;
    }
    totals *= rows;
    const auto registers =
        static_cast<int64_t>(features_.vector_registers * t::kRegistersForTotals);
    vector_->step = std::min(vector_->step, native_ * PowerOfTwoBelow(registers / totals));
    totals *= CeilDiv(vector_->step, native_);
    for (const Footprint::Fold& fold : footprint_.folds) {
      Loop& last = plan_.folds[fold.inst].loops.back();
      // A step that is a short sum of its own waits for no other.
      if (fold.inst->Is(Opcode::kDot) && !HasInnerFold(fold)) {
        last.step = std::min(PowerOfTwoBelow(t::kTotalsUnderWay / totals), last.extent);
      }
      UnrollFields(fold);
    }
    for (size_t i = 0; i < footprint_.loads.size(); ++i) {
      if (accesses_[i].strip != nullptr)
        AddStream(kernel_, footprint_.loads[i], features_, plan_.prefetch);
    }
    return true;
  }

  // No vector may straddle two strips.
  void ChooseStripLanes(const Atom& strip) {
    for (Loop& loop : loops()) {
      if (LinearCoefficient(strip.operand, VariableOf(loop)) != 1) continue;
      IndexExpr start = strip.operand;
      for (int64_t dim : loop.dims)
        start = start - point_[dim] * start.CoefficientOf(point_[dim].AsAtom());
      const int64_t lanes = KnownMultiple(start, strip.divisor);
      if (lanes < std::min(native_, strip.divisor)) return;
      vector_ = &loop;
      loop.vector = true;
      loop.step = std::min(lanes, PowerOfTwoAbove(loop.extent));
      return;
    }
  }

  bool HasInnerFold(const Footprint::Fold& fold) const {
    return std::ranges::any_of(accesses_, [&](const Access& access) {
      return access.fold == &fold - footprint_.folds.data() &&
             access.trips > static_cast<double>(Product(FoldSizes(*fold.inst)));
    });
  }

  // A short loop that picks the fields of a word has constant shifts once it is unrolled.
  void UnrollFields(const Footprint::Fold& fold) {
    std::vector<Loop>& fold_loops = plan_.folds[fold.inst].loops;
    if (fold_loops.size() < 2 || !fold.inst->Is(Opcode::kDot)) return;
    for (Loop& loop : std::span(fold_loops).subspan(1)) {
      if (!loop.vector && loop.extent <= kMaxUnrolledFold &&
          PicksFields(footprint_, fold.step[loop.dims.back()])) {
        loop.unrolled = true;
        return;
      }
    }
  }

  bool RunsLong() const {
    return static_cast<double>(Product(ResultDims(kernel_.root()))) * footprint_.work >
           t::kLongRunWork;
  }

  bool HasLongChains() const {
    return Product(problem_.sizes) >= t::kMinChainElements &&
           std::ranges::any_of(kernel_.body(), [](auto* inst) {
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
      accesses_.push_back({load.Address(), load.trips, load.fold, load.is_count});
      if (!load.is_count && load.source->rank() > 0) widen(load.source->type());
    }
    for (const Element& element : work.elements) widen(element.inst->shape().Leaves()[0].type());
    for (const IndexExpr& store : work.stores) accesses_.push_back({store});
    for (const Instruction* inst : kernel_.body()) {
      if (IsFloat(inst->type())) widen(inst->type());
    }
    native_ = features_.Lanes(bytes);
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
    if (access.fold >= 0) return nullptr;
    for (Loop& loop : loops()) {
      if (SquareSide(loop, vector) >= t::kMinTransposedLanes &&
          StrideOf(access.address, VariableOf(loop)) == 1)
        return &loop;
    }
    return nullptr;
  }

  int64_t SquareSide(const Loop& rows, const Loop& vector) const {
    return PowerOfTwoBelow(std::min({rows.extent, vector.extent, native_, t::kMaxSquareSide}));
  }

  // Whether the stores of a short last loop, side by side, fill the gaps between the lanes.
  bool IsInterleaved(const Access& store, int64_t stride) {
    const Loop& last = loops().back();
    return last.extent == stride && stride <= kMaxJammedDimension &&
           StrideOf(store.address, VariableOf(last)) == 1;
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
      } else if (stride && is_load && loop != nullptr && FindTransposed(access, *loop)) {
        cost += t::kShuffleCost * access.trips / lanes;
      } else if (stride && (is_load ? std::abs(*stride) <= features_.max_shuffled_stride
                                    : IsInterleaved(access, *stride))) {
        const double each = t::kShuffleCostOfStride * static_cast<double>(std::abs(*stride));
        cost += std::max(t::kShuffleCost, each) * access.trips / lanes;
      } else {
        cost += (stride ? t::kStridedLaneCost : t::kGatheredLaneCost) * access.trips;
      }
    }
    return cost;
  }

  // The best loop of a fold to put the lanes along, if that beats scalar code, with its cost.
  std::pair<Loop*, double> BestFoldLoop(int number) {
    const Footprint::Fold& fold = footprint_.folds[number];
    auto inside = [&](const Access& access) { return access.fold == number; };
    std::pair<Loop*, double> best = {nullptr, t::kChainLatency * fold.work};
    if (!features_.has_vectors || !CanFoldAcrossLanes(*fold.inst)) return best;
    for (Loop& loop : plan_.folds[fold.inst].loops) {
      const double cost = t::kLaneMergeCost * MergeWork(fold) +
                          VectorCost(fold.step[loop.dims.back()], loop.extent, fold.work, inside);
      if (cost < best.second) best = {&loop, cost};
    }
    return best;
  }

  // How many results along `loop` can each have a vector of partial results at once.
  int64_t RowsInLanes(const Loop& loop) {
    const Loop& last = loops().back();
    const int64_t jammed = &last != &loop && last.extent <= kMaxJammedDimension ? last.extent : 1;
    int64_t size = 0;
    bool has_loops = false;
    for (const Footprint::Fold& fold : footprint_.folds) {
      size += fold.size;
      has_loops |= Product(FoldSizes(*fold.inst)) > t::kMaxUnrolledVectorsOfFold * native_;
    }
    int64_t most =
        std::min({native_, t::kMaxSquareSide, t::kMaxSizeOfRowsInLanes / (jammed * size)});
    if (has_loops) {
      const auto totals = static_cast<int64_t>(features_.vector_registers * t::kRegistersForTotals);
      most = std::min(most, totals / (jammed * std::ssize(footprint_.folds)));
    }
    return std::min(PowerOfTwoBelow(most), PowerOfTwoAbove(loop.extent));
  }

  // A short fold spends much of its time merging lanes, which several can do together. What follows
  // them is then in vectors too.
  double CostOfRowsInLanes(const Loop& loop) {
    if (footprint_.folds.empty() || features_.wants_small_code ||
        RowsInLanes(loop) < t::kMinTransposedLanes)
      return HUGE_VAL;
    double cost = 0;
    double work = footprint_.work + 1;
    for (int i = 0; i < std::ssize(footprint_.folds); ++i) {
      const auto [across, own] = BestFoldLoop(i);
      if (across == nullptr) return HUGE_VAL;
      cost += own - (t::kLaneMergeCost - t::kJointMergeCost) * MergeWork(footprint_.folds[i]);
      work -= footprint_.folds[i].work;
    }
    return cost + VectorCost(VariableOf(loop), std::min(loop.extent, RowsInLanes(loop)), work,
                             [](const Access& access) { return access.fold < 0; });
  }

  void ChooseVector() {
    double scalar_cost = footprint_.work + static_cast<double>(accesses_.size());
    for (int i = 0; i < std::ssize(footprint_.folds); ++i) {
      scalar_cost += BestFoldLoop(i).second - footprint_.folds[i].work;
    }
    double best = scalar_cost;
    double best_of_rows = HUGE_VAL;
    Loop* rows = nullptr;
    const bool is_tiny =
        Product(problem_.sizes) <= t::kMaxScalarElements && footprint_.folds.empty();
    for (Loop& loop : loops()) {
      auto is_scalar = [&](int64_t dim) { return Contains(problem_.scalar_dims, dim); };
      if (is_tiny || std::ranges::any_of(loop.dims, is_scalar)) continue;
      const double cost = VectorCost(
          VariableOf(loop), loop.extent, footprint_.work + 1, [](const Access&) { return true; },
          &loop);
      if (const double of_rows = CostOfRowsInLanes(loop); of_rows <= best_of_rows) {
        best_of_rows = of_rows;
        rows = &loop;
      }
      if (cost > best) continue;
      best = cost;
      vector_ = &loop;
    }
    if (best_of_rows < t::kGainOfRowsInLanes * best) {
      has_rows_in_lanes_ = true;
      vector_ = rows;
      vector_->step = RowsInLanes(*rows);
      vector_->vector = true;
      return;
    }
    if (vector_ == nullptr) return;
    int64_t registers = RegistersFor(footprint_.size, t::kPlainRegisters);
    if (RunsLong()) registers = std::max(registers, t::kLongRunRegisters);
    if (footprint_.size <= t::kChainRegisters.max_size && HasLongChains())
      registers = t::kChainRegisters.count;
    if (!footprint_.folds.empty()) registers = RegistersFor(footprint_.size, t::kFoldedRegisters);
    // Lanes that are accessed one by one are all code, and no latency to hide.
    const bool by_lanes = std::ranges::any_of(accesses_, [&](const Access& access) {
      return std::abs(StrideOf(access.address, VariableOf(*vector_)).value_or(INT32_MAX)) >
             t::kMaxStrideOfWideVectors;
    });
    const bool interleaves = std::ranges::any_of(accesses_, [&](const Access& access) {
      return IsInterleaved(access, StrideOf(access.address, VariableOf(*vector_)).value_or(0));
    });
    if (by_lanes || interleaves || features_.wants_small_code ||
        std::ranges::any_of(footprint_.folds, CombinesMasks))
      registers = 1;
    int64_t others = 1;
    for (const Loop& loop : loops()) others *= &loop == vector_ ? 1 : loop.extent;
    while (registers > 2 && others * vector_->extent < 2 * registers * native_ &&
           problem_.tasks > 1) {
      registers /= 2;
    }
    vector_->vector = true;
    vector_->step = ChooseLanes(vector_->extent, native_, std::min(registers * native_, kMaxLanes));
  }

  void ShapeFold(const Footprint::Fold& fold) {
    const int number = static_cast<int>(&fold - footprint_.folds.data());
    if (plan_.folds[fold.inst].Lanes() > 1) return;  // The kernel reads it at several indices.
    std::vector<Loop>& fold_loops = plan_.folds[fold.inst].loops;
    Loop* across = vector_ == nullptr || has_rows_in_lanes_ ? BestFoldLoop(number).first : nullptr;
    if (across != nullptr) {
      const int64_t registers =
          CombinesMasks(fold) || has_rows_in_lanes_ || features_.wants_small_code
              ? 1
              : RegistersFor(fold.size, t::kAcrossFoldRegisters);
      across->vector = true;
      across->step = ChooseLanes(across->extent, native_, std::min(registers * native_, kMaxLanes));
      if (fold_loops.size() == 1) Cut(*across, fold.step[across->dims.back()], false);
      across->unrolled = has_rows_in_lanes_ && across->Iterations() <= t::kMaxUnrolledVectorsOfFold;
    } else if (!fold_loops.empty() && !features_.wants_small_code) {
      Loop& last = fold_loops.back();
      last.unrolled = last.extent * fold.size <= t::kMaxUnrolledFoldSize || StreamsRows(fold, last);
      // As where a cache of values is joined to the newest.
      if (fold_loops.size() == 1 && !last.unrolled && fold.inst->Is(Opcode::kDot) &&
          fold.size <= t::kMaxSharingSize)
        Cut(last, fold.step[last.dims.back()], /*only_between_arrays=*/true);
    }
  }

  // Whether a fold goes down a few long rows of a large array. The prefetcher follows each load
  // instruction, so each row should have its own.
  bool StreamsRows(const Footprint::Fold& fold, const Loop& rows) const {
    if (vector_ == nullptr || rows.extent > t::kStreamedRows || fold.size > t::kMaxSharingSize)
      return false;
    return std::ranges::any_of(footprint_.loads, [&](const Footprint::Load& load) {
      const int64_t stride = StrideOf(load.Address(), fold.step[rows.dims.back()]).value_or(0);
      return load.source->shape().byte_size() >= t::kMinStreamedBytes &&
             stride * ByteWidth(load.source->type()) >= t::kMinStreamedRowBytes;
    });
  }

  // Whether each point of the loop is another operand of a concatenate, and those share much of
  // their work, as the outputs of a small transform do.
  bool HasSharingPieces(const Loop& loop) {
    if (loop.vector || loop.dims.size() > 1 || loop.extent > t::kMaxSharingPieces) return false;
    Loop cut = loop;
    Cut(cut, VariableOf(loop), /*only_between_arrays=*/true);
    if (std::ssize(cut.breaks) + 1 < loop.extent) return false;
    // Lanes stand for the pieces, so that all of them have the same origin in a tile.
    Index point = point_;
    point[loop.dims[0]] = context_.Lane(static_cast<int>(loop.extent));
    const PointWork work =
        problem_.at(context_, context_.Reshape(point, plan_.nest.sizes, problem_.sizes));
    auto loads = [&](std::span<const Element> elements) {
      return static_cast<double>(Trace(context_, kernel_, elements).loads.size());
    };
    std::vector<Element> all;
    double apart = 0;
    for (int64_t i = 0; i < loop.extent; ++i) {
      for (const Element& element : work.elements)
        all.push_back({element.inst, context_.AtLane(element.index, i).value(), element.leaf});
      apart += loads(std::span(all).last(work.elements.size()));
    }
    return apart > 0 && loads(all) <= t::kLoadsLeftByPieces * apart;
  }

  // Puts all the points of such loops side by side. Returns whether there are any.
  bool JamPieces() {
    if (vector_ == nullptr || vector_ != &loops().back() || !footprint_.folds.empty() ||
        footprint_.size > t::kMaxSizeOfPieces)
      return false;
    int64_t copies = 1;
    for (Loop& loop : loops()) {
      if (copies * loop.extent > t::kMaxSharingPieces * t::kMaxSharingPieces) continue;
      if (HasSharingPieces(loop)) copies *= loop.step = loop.extent;
    }
    if (copies > kMaxJammedDimension) vector_->step = std::min(vector_->step, native_);
    return copies > 1;
  }

  // The kernel's one fold, if that has vectors across channels and a window that overlaps its
  // neighbour along the loop outside them. Otherwise null.
  const Instruction* FindSlidingFold() {
    auto is_fold = [](const Instruction* inst) { return IsFold(*inst); };
    if (loops().size() < 2 || vector_ != &loops().back() || has_rows_in_lanes_ ||
        std::ranges::count_if(kernel_.body(), is_fold) != 1)
      return nullptr;
    const Instruction* fold = *std::ranges::find_if(kernel_.body(), is_fold);
    const std::vector<WindowDim>& window = fold->Get(attr::kWindow);
    const auto last = std::find_if(window.rbegin(), window.rend(),
                                   [](const WindowDim& dim) { return dim.size > 1; });
    if (last == window.rend() || last->size <= last->stride || last->size > kMaxUnrolledFold ||
        last->base_dilation > 1 || last->window_dilation > 1)
      return nullptr;
    // A long fold must end with that window, which is then unrolled.
    if (IsLongFold(*fold) &&
        (footprint_.folds.size() != 1 || plan_.folds[fold].loops.back().extent != last->size))
      return nullptr;
    const bool slides = std::ranges::any_of(accesses_, [&](const Access& access) {
      return access.trips > 1 && StrideOf(access.address, VariableOf(*vector_)) == 1 &&
             StrideOf(access.address, VariableOf(loops().end()[-2])) ==
                 last->stride * fold->operand(0)->dims().back();
    });
    return slides ? fold : nullptr;
  }

  // Neighbours of a depthwise convolution or a pool go side by side, to load what they share once.
  bool JamWindows() {
    const Instruction* fold = FindSlidingFold();
    if (fold == nullptr) return false;
    Loop& rows = loops().end()[-2];
    int64_t most = t::kMaxSlidingRows;
    int64_t size = footprint_.size;
    if (IsLongFold(*fold)) {
      const int64_t taps = plan_.folds[fold].loops.back().extent;
      most = std::min<int64_t>(features_.vector_registers / 2,
                               features_.vector_registers - taps - t::kSpareSlidingRegisters);
      size += footprint_.folds[0].size * (taps - 1) / 2;  // Its loads and guards are shared.
    }
    most = std::min(most, t::kMaxSlidingSize / size);
    if (most < 2) return false;
    if (IsLongFold(*fold)) plan_.folds[fold].loops.back().unrolled = true;
    rows.step = CeilDiv(rows.extent, CeilDiv(rows.extent, most));
    vector_->step = std::min(vector_->step, native_);
    return true;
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
    if (has_rows_in_lanes_) return;
    const int64_t few = JamFewRows();
    if (footprint_.size > t::kMaxSharingSize) return few > 1 ? LimitRegisters(few) : void();
    const auto totals = static_cast<int64_t>(features_.vector_registers * t::kRegistersForTotals);
    for (auto loop = loops().rbegin(); loop != loops().rend(); ++loop) {
      if (loop->step > 1 || loop->vector || !SharesLoads(*loop) || (few > 1 && vector_ != nullptr))
        continue;
      loop->step = few == 1
                       ? t::kSharingRows
                       : std::min(t::kSharingRows,
                                  PowerOfTwoBelow(totals / (few * std::ssize(footprint_.folds))));
      while (loop->extent < t::kMinExtentWithRemainder && loop->step > 2 &&
             loop->extent % loop->step != 0)
        --loop->step;
      return LimitRegisters(few * loop->step);
    }
    if (few > 1) LimitRegisters(few);
  }

  bool SharesLoads(const Loop& loop, int64_t least_bytes = 0) const {
    return std::ranges::any_of(footprint_.loads, [&](const Footprint::Load& load) {
      const IndexExpr address = load.Address();
      return load.fold >= 0 && load.trips > 1 && !load.is_count &&
             load.source->shape().byte_size() >= least_bytes &&
             StrideOf(address, VariableOf(loop)) == 0 &&
             (vector_ == nullptr || StrideOf(address, VariableOf(*vector_)) != 0);
    });
  }

  // The few rows of a skinny product read and unpack a large matrix once. Returns their number.
  int64_t JamFewRows() {
    int64_t rows = 1;
    if (!footprint_.folds[0].inst->Is(Opcode::kDot) || footprint_.size > t::kMaxSizeOfRowsInLanes)
      return rows;
    for (Loop& loop : loops()) {
      if (!loop.vector && rows * loop.extent <= kMaxJammedDimension &&
          SharesLoads(loop, features_.l1_bytes))
        rows *= loop.step = loop.extent;
    }
    return rows;
  }

  // With few results under way, each step of a sum would wait for the one before it.
  void ChooseTotals(const Footprint::Fold& fold) {
    LoopNest& nest = plan_.folds[fold.inst];
    if (nest.Lanes() > 1 || nest.loops.empty() || !Drifts(*fold.inst) ||
        !CanFoldAcrossLanes(*fold.inst))
      return;
    Loop& last = nest.loops.back();
    auto registers = std::ssize(footprint_.folds);
    for (const Loop& loop : loops())
      registers *= loop.vector ? CeilDiv(loop.step, native_) : loop.step;
    if (last.extent >= t::kMinStepsForTotals && fold.size <= t::kMaxSimpleFoldSize)
      last.step = std::clamp<int64_t>(t::kTotalsUnderWay / registers, 1, t::kMaxTotals);
  }

  // Narrows the vectors of folds so that the totals of `rows` of them stay in registers.
  void LimitRegisters(int64_t rows) {
    if (footprint_.folds.empty() || has_rows_in_lanes_) return;
    const int64_t available =
        static_cast<int64_t>(features_.vector_registers * t::kRegistersForTotals) /
        (footprint_.size > t::kMaxSimpleFoldSize ? t::kRegistersOfComplexTotal : 1);
    const int64_t most = native_ * PowerOfTwoBelow(available / rows);
    if (vector_ != nullptr) vector_->step = std::min(vector_->step, most);
    for (const Footprint::Fold& fold : footprint_.folds) {
      for (Loop& loop : plan_.folds[fold.inst].loops) loop.step = std::min(loop.step, most);
    }
  }

  void ChooseTransposedRows() {
    if (vector_ == nullptr) return;
    for (size_t i = 0; i < footprint_.loads.size(); ++i) {
      const std::optional<int64_t> stride = StrideOf(accesses_[i].address, VariableOf(*vector_));
      if (accesses_[i].is_iota || !stride || std::abs(*stride) <= t::kMaxStrideOfWideVectors)
        continue;
      if (Loop* rows = FindTransposed(accesses_[i], *vector_)) {
        int64_t side = SquareSide(*rows, *vector_);
        // Complex numbers are taken apart, and put together again.
        const int64_t size =
            footprint_.size * (IsComplex(footprint_.loads[i].source->type()) ? 4 : 1);
        while (side > t::kMinTransposedLanes && size * side > t::kMaxTransposedSize) side /= 2;
        if (footprint_.size * side > t::kMaxTransposedSize) return;
        // Where the code is small, a square is as wide as a cache line, and uses all it fetches.
        const int64_t per_line = t::kCacheLineBytes / ByteWidth(footprint_.loads[i].source->type());
        const int64_t line = std::clamp(per_line, side, std::min(2 * side, t::kMaxSquareSide));
        const bool is_large =
            footprint_.size <= t::kMaxWideSquareSize &&
            std::min(rows->extent, vector_->extent) >= t::kMinWideSquares * line &&
            Product(problem_.sizes) >= t::kMinWideSquareElements;
        vector_->step = rows->step = is_large ? line : side;
        transposed_rows_ = rows;
        return;
      }
    }
  }

  // A transpose of long rows touches a new page with every load, and comes back to it only after
  // the processor has forgotten where it is. So it goes a square tile at a time.
  void TileTranspose() {
    if (transposed_rows_ == nullptr ||
        std::min(transposed_rows_->extent, vector_->extent) <= 2 * t::kTransposeTile) {
      return;
    }
    for (Loop& loop : loops()) {
      if (&loop == transposed_rows_ || &loop == vector_) {
        loop.tile = t::kTransposeTile;
      } else if (&loop < std::max(transposed_rows_, vector_)) {
        loop.tile = loop.step;
      }
    }
  }

  void RepeatScalarBody() {
    if (features_.has_vectors || features_.wants_small_code || loops().empty() ||
        footprint_.size > t::kMaxSizeForScalarSteps || !footprint_.folds.empty() ||
        !problem_.scalar_dims.empty())
      return;
    Loop& last = loops().back();
    if (!last.unrolled && last.breaks.empty() && last.extent >= 2 * t::kScalarSteps)
      last.step = t::kScalarSteps;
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

  // The borders near an end of the vector loop go into one vector. Its place is then a constant, so
  // its loads are shuffles and its guards are masks.
  void GatherRimsInVectors(Loop& loop) const {
    const int64_t rim = std::min(native_, loop.step);
    if (loop.breaks.empty() || loop.extent < 2 * rim || !footprint_.folds.empty()) return;
    Dims breaks;
    for (int64_t point : loop.breaks) {
      const int64_t start = breaks.empty() ? 0 : breaks.back();
      const bool is_last = point > rim && point >= loop.extent - rim;
      point = is_last ? point - (point - start) % loop.step : std::max(point, rim);
      if (point > start) breaks.push_back(point);
      if (is_last) break;
    }
    loop.breaks = breaks;
  }

  // Those near an end of another loop go into one piece, which tests them. A stencil of rolls in
  // three dimensions would otherwise be copied for each way to lie near its corners.
  static void GatherRims(Loop& loop, int64_t size) {
    const int64_t rim = std::min(t::kMaxRim, loop.extent / t::kRimsInExtent);
    const auto low = std::ranges::upper_bound(loop.breaks, rim);
    const auto high = std::ranges::lower_bound(loop.breaks, loop.extent - rim);
    const int64_t kept = 3 * size > t::kMaxSizeWithRims ? 0 : 1;
    loop.breaks = Dims(low - std::min<int64_t>(low - loop.breaks.begin(), kept),
                       high + std::min<int64_t>(loop.breaks.end() - high, kept));
  }

  // A guard that varies from lane to lane makes a gather, and one between two arrays computes both.
  // The others cost a select, and are worth code only in a kernel that runs for long.
  void CutAtBorders() {
    if (footprint_.borders.empty()) return;
    int64_t size = footprint_.size;
    auto cut = [&](Loop& loop) {
      const bool worthwhile =
          !features_.wants_small_code && size <= t::kMaxSizeToCut &&
          loop.extent >= t::kMinExtentToCut &&
          static_cast<double>(Product(problem_.sizes)) * footprint_.work > t::kMinWorkToCut;
      Cut(loop, VariableOf(loop), !loop.vector && !worthwhile);
      loop.vector ? GatherRimsInVectors(loop) : GatherRims(loop, size);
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
  LoopChoice plan_;
  Index point_;
  Footprint footprint_;
  std::vector<Access> accesses_;  // The footprint's loads, and then the stores.
  int64_t native_ = 1;            // The lanes of one register.
  Loop* vector_ = nullptr;
  Loop* transposed_rows_ = nullptr;
  bool has_rows_in_lanes_ = false;  // Whether the folds have lanes too.
};

// The times that a nest's body is emitted.
double CopiesIn(const LoopNest& nest) {
  double copies = 1;
  for (const Loop& loop : nest.loops) {
    copies *= static_cast<double>(loop.unrolled ? loop.Iterations() : std::ssize(loop.breaks) + 1);
    if (!loop.vector) copies *= static_cast<double>(loop.step);
  }
  return copies;
}

double CopiesIn(const KernelPlan& plan) {
  double most = 1;
  for (const LoopNest& fold : plan.folds) {
    const int64_t rows = fold.Lanes() > 1 ? plan.loops->Lanes() : 1;
    most = std::max(most, CopiesIn(fold) * static_cast<double>(rows));
  }
  return CopiesIn(*plan.loops) * most;
}

// Chooses the parts that `given` leaves out. Lanes in one are no reason for lanes in the other.
void Complete(const CpuRequest& request, const LoopProblem& problem,
              std::span<const Instruction* const> folds, const KernelPlan& given,
              KernelPlan& plan) {
  LoopChoice choice{LoopNest::Plain(problem.sizes)};
  if ((!given.loops || given.folds.size() < folds.size()) && Product(problem.sizes) > 0) {
    const bool may_have_lanes =
        given.loops
            ? given.loops->Lanes() > 1
            : std::ranges::all_of(given.folds, [](auto& fold) { return fold.Lanes() == 1; });
    choice = LoopPlanner(request.kernel, request.features, problem).Run(may_have_lanes);
  }
  const bool may_both_have_lanes = choice.nest.Lanes() > 1;
  plan.loops = given.loops.value_or(std::move(choice.nest));
  plan.folds = given.folds;
  if (plan.kind == KernelKind::kLoop && request.fusion == nullptr)
    plan.prefetch = given.loops || !given.prefetch.empty() ? given.prefetch : choice.prefetch;
  if (!given.folds.empty()) return;
  for (const Instruction* fold : folds) {
    const auto found = choice.folds.find(fold);
    const bool suits =
        found != choice.folds.end() &&
        (found->second.Lanes() == 1 || plan.loops->Lanes() == 1 || may_both_have_lanes);
    plan.folds.push_back(suits ? found->second : LoopNest::Plain(FoldSizes(*fold)));
  }
}

absl::Status CheckLoops(const LoopNest& nest, const LoopProblem& problem) {
  if (Product(nest.sizes) != Product(problem.sizes)) {
    return Error("'loops' walks [{}], but the kernel has the points [{}]",
                 fmt::join(nest.sizes, ","), fmt::join(problem.sizes, ","));
  }
  const auto vector = std::ranges::find_if(nest.loops, &Loop::vector);
  if (vector == nest.loops.end() || problem.scalar_dims.empty() || Product(nest.sizes) == 0)
    return absl::OkStatus();
  IndexContext context;
  const Index variables = context.Variables(nest.sizes);
  const Index point = context.Reshape(variables, nest.sizes, problem.sizes);
  for (int64_t scalar : problem.scalar_dims) {
    auto moves = [&](int64_t dim) {
      return !variables[dim].is_constant() && point[scalar].DependsOn(variables[dim].AsAtom());
    };
    if (std::ranges::any_of(vector->dims, moves))
      return Error("dimension {} must be walked a point at a time, without lanes", scalar);
  }
  return absl::OkStatus();
}

absl::Status CheckFold(const Instruction& fold, const LoopNest& nest) {
  if (nest.sizes != FoldSizes(fold)) {
    return Error("'{}' folds [{}], not [{}]", fold.name(), fmt::join(FoldSizes(fold), ","),
                 fmt::join(nest.sizes, ","));
  }
  Dims order;
  for (const Loop& loop : nest.loops) {
    order = Concat(order, loop.dims);
    if (loop.tile > 0) return Error("the loops of a fold have no 'tile'");
    if (!loop.vector && loop.step > 1 && (&loop != &nest.loops.back() || nest.Lanes() > 1))
      return Error("only the last loop of a fold can have a 'step', and only if none has lanes");
  }
  if (!std::ranges::is_sorted(order)) return Error("a fold walks its dimensions in their order");
  if (std::ranges::all_of(nest.loops, [](auto& loop) { return loop.step == 1; }))
    return absl::OkStatus();
  if (!CanFoldAcrossLanes(fold))
    return Error("the steps of '{}' must be taken in order, so it can have no lanes or step",
                 fold.name());
  return absl::OkStatus();
}

}  // namespace

std::optional<int64_t> StrideOf(const IndexExpr& address, const IndexExpr& variable) {
  return LinearCoefficient(address.WithoutClamps(), variable);
}

void AddStream(const Kernel& kernel, const Footprint::Load& load, const CpuFeatures& features,
               Dims& streams) {
  const int64_t number = kernel.InputNumber(load.source);
  if (number < 0 || load.source->shape().byte_size() < t::kMinPrefetchedBytes ||
      Contains(streams, number))
    return;
  int64_t room = t::kCachesToStream * features.l2_bytes;
  for (const Instruction* inst : kernel.instruction().parent()->instructions()) {
    if (inst->Is(Opcode::kConstant) || inst->Is(Opcode::kParameter))
      room -= inst->shape().byte_size();
    if (room < 0) return streams.push_back(number);
  }
}

bool PicksFields(const Footprint& footprint, const IndexExpr& variable) {
  auto counts = [&](const Footprint::Load& load) {
    return load.is_count && load.Address().DependsOn(variable.AsAtom());
  };
  auto guards = [&](const Footprint::Border& border) {
    return border.guard.expr.DependsOn(variable.AsAtom());
  };
  return std::ranges::any_of(footprint.loads, counts) ||
         std::ranges::any_of(footprint.borders, guards);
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

absl::Status PlanLoops(const CpuRequest& request, const LoopProblem& problem, KernelPlan& plan) {
  const std::vector<const Instruction*> folds = OuterFolds(request.kernel);
  const KernelPlan& given = request.given;
  Complete(request, problem, folds, given, plan);
  if (given.loops) HLOCC_RETURN_IF_ERROR(CheckLoops(*given.loops, problem));
  if (plan.folds.size() != folds.size()) {
    return Error("'folds' has {} nest(s), but the kernel has {} long fold(s)", plan.folds.size(),
                 folds.size());
  }
  for (size_t i = 0; i < given.folds.size(); ++i)
    HLOCC_RETURN_IF_ERROR(CheckFold(*folds[i], plan.folds[i]));
  if (CopiesIn(plan) <= t::kMaxCopiesOfGivenPlan) return absl::OkStatus();
  KernelPlan own;  // A long concatenation needs as many.
  Complete(request, problem, folds, {}, own);
  if (CopiesIn(plan) <= CopiesIn(own)) return absl::OkStatus();
  return Error("its loops would copy their body {} times, and the limit is {}", CopiesIn(plan),
               t::kMaxCopiesOfGivenPlan);
}

}  // namespace hlocc
