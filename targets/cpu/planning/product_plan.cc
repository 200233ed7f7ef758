#include "targets/cpu/planning/product_plan.h"

#include <algorithm>
#include <numeric>

#include "lib/analysis/reducer.h"
#include "passes/planning/sum_blocks.h"
#include "targets/cpu/planning/addresses.h"
#include "targets/cpu/planning/convolution_tuning.h"

namespace hlocc {
namespace {

namespace t = cpu_tuning;

// For the sums of the blocks of the depth.
constexpr SumLimits kBlockSumLimits = {.terms = 128, .above = kTileSumLimits.above};

// How an operand lies in memory, seen from the micro-kernel.
struct OperandAccess {
  std::vector<IndexExpr> addresses;
  bool is_plain = false;       // One load of the right type, with no test in each step.
  bool is_one_load = false;    // The same, of any type.
  bool vector_across = false;  // Neighbouring rows or columns are neighbours in memory.
  std::optional<int64_t> depth_stride;
  int64_t size = 0;  // Of the code that gives a vector.
  // If it is narrow weights in strips: their width, and the operands of the kernel that are worth
  // fetching ahead.
  int64_t strip_width = 0;
  Dims streams;
  int64_t field_dim = -1;  // Of the depth: a short one that picks the fields of a word.
};

bool IsContiguous(const IndexExpr& address) {
  const std::optional<StridedOffset> strided = AsStrided(address);
  return strided && strided->stride == 1;
}

// A multiple of `grain` near `most`, whose blocks cover `extent` with little overlap, since what
// overlaps is packed twice. Blocks of under half that length would cost more than any overlap.
int64_t EvenBlock(int64_t extent, int64_t most, int64_t grain) {
  const int64_t longest = RoundUp(CeilDiv(extent, CeilDiv(extent, most)), grain);
  for (int64_t block = longest; 2 * block >= longest; block -= grain) {
    if (RoundUp(extent, block) - extent <= extent / t::kDepthOverlapShare) return block;
  }
  return longest;
}

Dims BlockOf(const LoopNest& depth) {
  Dims block;
  for (const Loop& loop : depth.loops) block.push_back(loop.step);
  return block;
}

// The last tile overlaps the one before it, so the two must belong to one task.
int64_t MostRowBlocks(const ProductSpace& space, const ProductPlan& plan) {
  const int64_t tiles = CeilDiv(space.rows(), plan.rows);
  return space.rows() % plan.rows == 0 ? tiles : std::max<int64_t>(tiles / 2, 1);
}

bool HasWholePanels(const ProductSpace& space, const ProductPlan& plan) {
  return space.columns() % plan.panel_width() == 0;
}

// Whether every block of columns is a multiple of that many vectors.
bool BlocksDivideInto(const ProductSpace& space, const ProductPlan& plan, int64_t vectors) {
  const int64_t panels = space.columns() / plan.panel_width();
  const int64_t grain = panels % plan.column_blocks == 0 ? panels / plan.column_blocks : 1;
  return HasWholePanels(space, plan) && grain * plan.vectors % vectors == 0;
}

class ProductPlanner {
 public:
  ProductPlanner(const CpuRequest& request, const Instruction& product, int64_t tasks,
                 bool transposed)
      : request_(request),
        kernel_(request.kernel),
        features_(request.features),
        product_(product),
        tasks_(tasks),
        type_(AccumulatorType(product)),
        space_(SpaceOf(product, transposed, request.RegionOf(product.dims()).In(context_))),
        fold_sizes_(FoldSizes(product)),
        step_(context_.Variables(fold_sizes_)),
        plan_{.transposed = transposed, .lanes = features_.Lanes(Bytes())} {
    batch_ = context_.Variables({space_.batches()})[0];
    rows_ = Inspect(space_.row_operand(), Vector(space_.rows()), 0);
    columns_ = Inspect(1 - space_.row_operand(), 0, Vector(space_.columns()));
    MergeDepth();
    const int64_t carried = request.is_carried ? request.fusion->tile.back() : 0;
    ChooseMultiplier(carried);
    ChooseTile();
    ChooseFetchedPanels();
    ChooseDepth();
    if (carried > 0) plan_.depth.loops[0].step = carried;
    ChooseColumnPacking();
    for (Loop& loop : plan_.depth.loops) {
      loop.unrolled = loop.dims == Dims{columns_.field_dim} && loop.step == loop.extent &&
                      !features_.wants_small_code;
    }
    ChooseBlocks();
    if (carried == 0) StreamColumns();
    ChooseRowPacking();
    RefineBlocks();
    ChooseEpilogue();
    if (!features_.wants_small_code) ChooseFetches();
  }

  const ProductPlan& plan() const { return plan_; }
  Dims Streams() const { return fetches_panels_ ? Dims{} : columns_.streams; }

  // Roughly the cycles for one batch.
  double Cycles() const {
    const auto depth = static_cast<double>(CeilDiv(Product(fold_sizes_), plan_.steps));
    const auto outputs = static_cast<double>(space_.rows() * space_.columns());
    return depth * StepCycles(plan_.row_blocks, plan_.column_blocks) + outputs * store_cycles_;
  }

 private:
  int64_t Bytes() const { return ByteWidth(type_); }
  int64_t OperandBytes() const { return ByteWidth(multiplier_.TypeOf(0)); }
  int64_t BlockDepth() const { return Product(BlockOf(plan_.depth)); }
  int64_t Panels() const { return CeilDiv(space_.columns(), plan_.panel_width()); }

  // The index of any whole vector of `extent`.
  IndexExpr Vector(int64_t extent, int registers = 1) {
    const int lanes = static_cast<int>(std::min<int64_t>(plan_.lanes * registers, extent));
    return context_.Variables({extent / lanes})[0] * lanes + context_.Lane(lanes);
  }

  // The cost of bringing in one step of the depth, of all columns or all rows.
  double ColumnCycles() const {
    const double each = columns_.vector_across       ? t::kColumnAcrossCycles
                        : columns_.depth_stride == 1 ? t::kColumnAlongCycles
                                                     : t::kColumnScatteredCycles;
    return each * static_cast<double>(space_.columns());
  }
  double RowCycles() const {
    const double each = rows_.depth_stride != 1 ? t::kRowScatteredCycles
                        : rows_.is_plain        ? t::kRowInPlaceCycles
                                                : t::kRowAlongCycles;
    return each * static_cast<double>(space_.rows());
  }

  void MergeDepth() {
    std::vector<IndexExpr> addresses = rows_.addresses;
    addresses.insert(addresses.end(), columns_.addresses.begin(), columns_.addresses.end());
    plan_.depth = {fold_sizes_, MergeDimensions(fold_sizes_, step_, addresses)};
  }

  // `carried` is the length of a tile of the depth, if a tile fusion cuts it.
  void ChooseMultiplier(int64_t carried) {
    const std::vector<Loop>& loops = plan_.depth.loops;
    const int64_t run = loops.empty() ? 1 : loops.back().extent;
    std::vector<Multiplier> all = ExactMultipliersOf(product_, features_, plan_.lanes);
    if (carried > 0)
      std::erase_if(all, [&](const Multiplier& m) { return std::gcd(carried, run) % m.steps(); });
    multiplier_ = std::ranges::min(all, {}, [&](const Multiplier& m) { return m.Cost(run); });
    if (IsFloat(type_) && product_.Is(Opcode::kDot) && rows_.depth_stride == 1 && carried == 0) {
      multiplier_.spread = SpreadOverDepth(space_.rows(), space_.columns(), run, plan_.lanes);
      plan_.lanes /= multiplier_.spread;
    }
    if (multiplier_.spread == 1 && ChooseBf16(run, carried)) return;
    plan_.steps = multiplier_.steps();
    auto has_type = [&](int i) { return product_.operand(i)->type() == multiplier_.TypeOf(i); };
    rows_.is_plain = rows_.is_one_load && has_type(space_.row_operand());
    columns_.is_plain = columns_.is_one_load && has_type(1 - space_.row_operand());
    if (plan_.steps == 1) return;
    // From here on, an element is a group.
    rows_.is_plain &= rows_.depth_stride == 1 && run % plan_.steps == 0;
    const auto across =
        columns_.depth_stride == 1 ? AsStrided(columns_.addresses[0]) : std::nullopt;
    if (run == plan_.steps && loops.size() > 1 && across && across->stride == plan_.steps) {
      const std::optional<int64_t> stride =
          StrideOf(columns_.addresses[0], step_[loops[loops.size() - 2].dims.back()]);
      columns_.vector_across = true;
      columns_.depth_stride = stride.value_or(INT32_MAX) / plan_.steps;
    } else {
      columns_.is_plain = columns_.is_one_load = false;
      columns_.strip_width = 0;
      columns_.field_dim = -1;
    }
  }

  // Both operands are then packed, which few rows or columns would not repay.
  bool ChooseBf16(int64_t run, int64_t carried) {
    const std::optional<Multiplier> pairs = Bf16Multiplier(product_, features_, plan_.lanes);
    if (!pairs || features_.wants_small_code || run < t::kMinRunOfBf16 ||
        (carried > 0 && std::gcd(carried, run) % pairs->steps() != 0) ||
        std::min(space_.rows(), space_.columns()) < t::kMinSideOfBf16)
      return false;
    multiplier_ = *pairs;
    plan_.steps = multiplier_.steps();
    rows_.is_plain = columns_.is_plain = false;
    columns_.field_dim = -1;
    return true;
  }

  // Whether the columns lie in panels of that width, and a tile of so many rows can take them.
  bool LiesInPanels(int64_t width, int64_t rows) const {
    if (multiplier_.TakesBf16()) return false;
    if (columns_.strip_width == width && columns_.size <= t::kMaxSizeToUnpackInTiles &&
        CeilDiv(space_.rows(), rows) <= t::kMaxTilesToWiden)
      return true;
    return columns_.vector_across && columns_.depth_stride == width &&
           (columns_.is_plain ||
            (columns_.is_one_load && CeilDiv(space_.rows(), rows) <= t::kMaxTilesToWiden));
  }

  // Whether the rows of every tile are at fixed distances, and so share an address register.
  bool LieEvenly(int64_t rows) {
    if (!rows_.is_plain || rows_.depth_stride != 1 || space_.rows() % rows != 0) return false;
    const int count = static_cast<int>(rows);
    const IndexExpr all =
        context_.Variables({space_.rows() / rows})[0] * rows + context_.Lane(count);
    const auto strided = AsStrided(Inspect(space_.row_operand(), all, 0).addresses[0]);
    // So many rows would not fit in the one set of the cache that they all fall into.
    return strided && strided->stride * OperandBytes() % (2 * t::kAliasingBytes) != 0;
  }

  void ChooseTile() {
    const MultiplyInstruction& instruction = *multiplier_.instruction;
    const bool adds = instruction.steps == 1 ? features_.has_fma : instruction.adds;
    double best = HUGE_VAL;
    const bool is_small = features_.wants_small_code;
    const int64_t most_vectors = is_small ? t::kMaxSmallTileSide : t::kMaxTileVectors;
    const int64_t most_rows = is_small ? t::kMaxSmallTileSide : t::kMaxTileRows;
    for (int64_t vectors = 1; vectors <= most_vectors; ++vectors) {
      // One register holds a row's element, and without a multiply-add another holds the product.
      const int64_t spare =
          features_.vector_registers - vectors * instruction.rows - (adds ? 1 : 2);
      const int64_t most =
          std::min({spare / vectors, vectors == 1 && !is_small ? t::kMaxEvenTileRows : most_rows,
                    space_.rows()});
      for (int64_t rows = std::min<int64_t>(instruction.rows, most); rows > 0 && rows <= most;
           rows += instruction.rows) {
        if (rows > most_rows && !LieEvenly(rows)) continue;
        const int64_t slots = std::max({rows * vectors, rows + vectors, t::kSumsToHideLatency});
        const int64_t width = vectors * plan_.lanes;
        const double delivery =
            static_cast<double>(width * multiplier_.GroupBytes()) / t::kPanelBytesPerCycle;
        const double step = std::max(static_cast<double>(slots) / t::kIssueWidth, delivery) +
                            t::kCyclesOfVectorLoad * static_cast<double>(vectors) +
                            t::kCyclesOfRowLoad * static_cast<double>(rows);
        const double cycles =
            step * static_cast<double>(CeilDiv(space_.rows(), rows) *
                                       CeilDiv(space_.columns(), vectors * plan_.lanes));
        // A matrix that is one panel can often be read where it lies.
        const double packing = width == space_.columns() || LiesInPanels(width, rows)
                                   ? 0
                                   : t::kColumnAcrossCycles * static_cast<double>(space_.columns());
        if (cycles + packing >= best) continue;
        best = cycles + packing;
        tile_cycles_ = cycles;
        plan_.rows = rows;
        plan_.vectors = vectors;
      }
    }
  }

  OperandAccess Inspect(int operand, const IndexExpr& row, const IndexExpr& column) {
    OperandAccess access;
    const Reads reads =
        FoldReadsOf(context_, product_, space_.At(context_, batch_, row, column), step_);
    const Read& read = reads[operand];
    const Footprint footprint = Trace(context_, kernel_, {{Element{read.operand, read.index}}});
    for (const Footprint::Load& load : footprint.loads) {
      if (load.source->rank() > 0) access.addresses.push_back(load.Address());
    }
    access.size = footprint.size;
    if (access.addresses.empty()) return access;
    access.vector_across = IsContiguous(access.addresses[0]);
    auto innermost =
        std::find_if_not(step_.rbegin(), step_.rend(), std::mem_fn(&IndexExpr::is_constant));
    access.depth_stride = StrideOf(access.addresses[0], *innermost);
    // A pixel of floats is tested once, for all its channels.
    const bool is_tested_once =
        IsFloat(type_) && access.depth_stride == 1 && innermost == step_.rbegin();
    access.is_one_load =
        footprint.size == std::ssize(footprint.loads) && (read.guards.empty() || is_tested_once);
    if (access.vector_across && IsFloat(type_) && column.lanes() > 1 &&
        (!access.is_one_load || read.operand->type() != type_))
      InspectStrips(footprint, 1, access);
    // Groups of integers that share their words.
    if (const auto across = AsStrided(access.addresses[0]);
        across && IsInteger(type_) && column.lanes() > 1 && !access.is_one_load &&
        access.depth_stride == 1 && across->stride == fold_sizes_.back())
      InspectStrips(footprint, across->stride, access);
    return access;
  }

  // Each column has a `group` of neighbours.
  void InspectStrips(const Footprint& footprint, int64_t group, OperandAccess& access) {
    // Where several steps share a word, the strip moves on once for all of them.
    for (const IndexExpr& step : step_) {
      for (auto [atom, coefficient] : access.addresses[0].terms()) {
        if (IndexExpr(atom).DependsOn(step.AsAtom()) && coefficient >= group)
          access.strip_width = coefficient / group;
      }
    }
    if (access.strip_width >
            (group > 1 ? t::kMaxTileVectors : t::kNarrowStripVectors) * plan_.lanes ||
        access.strip_width < plan_.lanes) {
      access.strip_width = 0;
      return;
    }
    for (const Footprint::Load& load : footprint.loads) {
      if (load.Address().lanes() > 1) AddStream(request_, load, access.streams);
    }
    for (size_t dim = 1; dim < step_.size() && access.field_dim < 0; ++dim) {
      if (fold_sizes_[dim] <= kMaxUnrolledFold && PicksFields(footprint, step_[dim]))
        access.field_dim = static_cast<int64_t>(dim);
    }
  }

  bool ReadsPanels() const {
    return LiesInPanels(plan_.panel_width(), plan_.rows) &&
           (HasWholePanels(space_, plan_) || !features_.wants_small_code);
  }

  void ChooseFetchedPanels() {
    const int64_t bytes = Product(fold_sizes_) * space_.columns() * OperandBytes();
    fetches_panels_ = ReadsPanels() && columns_.is_one_load && !features_.wants_small_code &&
                      ((Panels() > 1 && bytes > features_.l2_bytes / t::kFetchedShareOfL2) ||
                       (space_.batches() > 1 && space_.batches() * bytes > features_.l2_bytes));
  }

  void ChooseDepth() {
    int64_t room =
        std::max(std::min(t::kDepthBlockBytes, features_.l1_bytes / t::kMaxTileRows),
                 features_.l2_bytes / t::kDeepPanelsShareOfL2 / (Panels() * plan_.panel_width())) /
        OperandBytes();
    const int64_t step_bytes = plan_.panel_width() * OperandBytes();
    if (fetches_panels_ && Product(fold_sizes_) * step_bytes > features_.l1_bytes) {
      const int64_t tiles = std::clamp(CeilDiv(space_.rows(), plan_.rows), t::kMinFetchingTiles,
                                       t::kMaxFetchingTiles);
      room = std::min(room, CeilDiv(tiles * tiles * t::kFetchedBytesOfTile, step_bytes));
    }
    if (const int64_t stride = rows_.depth_stride.value_or(0) * OperandBytes();
        stride != 0 && stride % t::kScatteredRowBytes == 0) {
      room = std::min(room, t::kMaxAliasedRowDepth * plan_.steps);
    }
    constexpr int64_t kSlack = t::kDepthBlockSlack;
    if (IsFloat(type_)) room = std::min(room, kTileSumLimits.terms * kSlack / (kSlack + 1));
    for (auto loop = plan_.depth.loops.rbegin(); loop != plan_.depth.loops.rend(); ++loop) {
      const int64_t grain = loop == plan_.depth.loops.rbegin() ? plan_.lanes * plan_.steps : 1;
      const bool fits = loop->extent <= room + room / kSlack;
      loop->step =
          fits ? loop->extent : std::min(EvenBlock(loop->extent, room, grain), loop->extent);
      room = loop->step < loop->extent ? 1 : std::max<int64_t>(room / loop->step, 1);
    }
  }

  // For one step of the depth. Each block of rows packs the columns again, and each block of
  // columns reads the rows again. If panels are fetched, only each of two cores' first block waits.
  double StepCycles(int64_t row_blocks, int64_t column_blocks) const {
    const auto rows = static_cast<double>(row_blocks);
    const auto columns = static_cast<double>(column_blocks);
    const double loads = fetches_panels_ ? rows - 1 + std::min(2 / columns, 1.0) : rows;
    return tile_cycles_ + loads * ColumnCycles() + columns * RowCycles();
  }

  void ChooseBlocks() {
    const int64_t depth = BlockDepth();
    const int64_t panel_bytes = depth * plan_.panel_width() * OperandBytes();
    const int64_t room =
        features_.l2_bytes / (fetches_panels_ ? t::kFetchedShareOfL2 : t::kBlockShareOfL2);
    const int64_t fewest = CeilDiv(Panels(), std::max<int64_t>(room / panel_bytes, 1));
    const int64_t most_rows = MostRowBlocks(space_, plan_);
    double best = HUGE_VAL;
    const int64_t most = std::min(Panels(), fewest + std::min(fewest, t::kMaxExtraBlocks) + tasks_);
    for (int64_t columns = fewest; columns <= most; ++columns) {
      // Sums that wait for the next block of the depth must stay in the cache too.
      const int64_t sum_bytes =
          space_.rows() * CeilDiv(Panels(), columns) * plan_.panel_width() * Bytes();
      const int64_t fewest_rows =
          depth < Product(fold_sizes_)
              ? std::min(CeilDiv(sum_bytes, features_.l2_bytes / t::kBlockShareOfL2), most_rows)
              : 1;
      for (int64_t rows = fewest_rows; rows <= std::min(most_rows, fewest_rows + tasks_); ++rows) {
        const double cycles =
            StepCycles(rows, columns) * Imbalance(space_.batches() * rows, columns);
        if (cycles >= best) continue;
        best = cycles;
        plan_.row_blocks = rows;
        plan_.column_blocks = columns;
      }
    }
  }

  // How much longer than a fair share the slowest core takes, averaged over machines of 2, 4, 8...
  // cores. Blocks of columns are whole panels, so they may differ in size.
  double Imbalance(int64_t strips, int64_t column_blocks) const {
    auto excess = [](int64_t parts, int64_t cores) {
      return static_cast<double>(RoundUp(parts, cores)) / static_cast<double>(parts);
    };
    double sum = 1;
    double weights = 1;
    double weight = 1;
    for (int64_t cores = 2; cores <= tasks_; cores *= 2, weight /= t::kWeightOfMoreCores) {
      sum += weight *
             std::max(excess(strips * column_blocks, cores), excess(strips * Panels(), cores));
      weights += weight;
    }
    return sum / weights;
  }

  void ChooseColumnPacking() {
    const int64_t l1_bytes = features_.l1_bytes;
    if (ReadsPanels()) return;
    const int64_t stride = std::abs(columns_.depth_stride.value_or(INT32_MAX));
    const bool is_compact =
        stride <= plan_.panel_width() || BlockDepth() * stride * OperandBytes() <= l1_bytes;
    if (!columns_.is_plain || !columns_.vector_across || !is_compact ||
        !HasWholePanels(space_, plan_)) {
      // A strip too is best walked down its depth.
      const bool along = (columns_.strip_width > 0 && plan_.steps == 1) ||
                         (!columns_.vector_across && columns_.depth_stride == 1);
      plan_.pack_columns = along ? Packing::kAlong : Packing::kAcross;
    }
  }

  // A tile or two would use a packed element too seldom to repay the copy. They read the matrix in
  // place instead, a few long rows of it at a time, and keep their sums in the cache.
  void StreamColumns() {
    if (plan_.pack_columns != Packing::kAcross || !columns_.is_one_load ||
        !columns_.vector_across || plan_.steps > 1 || plan_.depth.loops.size() != 1 ||
        features_.wants_small_code || CeilDiv(space_.rows(), plan_.rows) > t::kMaxTilesToStream)
      return;
    Loop& depth = plan_.depth.loops[0];
    plan_.pack_columns = Packing::kNone;
    depth.step = EvenBlock(depth.extent, t::kStreamedDepth, 1);
    plan_.row_blocks = 1;
    fetches_panels_ = IsFar(depth.extent * space_.columns(), OperandBytes());
    const int64_t bytes = space_.columns() * Bytes();
    const int64_t shared =
        std::min(CeilDiv(tasks_, space_.batches()),
                 PowerOfTwoBelow(std::max<int64_t>(bytes / t::kMinStreamedRunBytes, 1)));
    plan_.column_blocks =
        std::min(std::max(shared, CeilDiv(bytes, t::kMaxStreamedRunBytes)), Panels());
  }

  void ChooseRowPacking() {
    // With one panel each group is read once, and a short formula may as well unpack it then.
    if (multiplier_.spread > 2 && Panels() == 1 && rows_.size <= t::kMaxSimpleFoldSize) return;
    const bool is_scattered =
        std::abs(rows_.depth_stride.value_or(0)) * Bytes() >= t::kScatteredRowBytes &&
        BlockDepth() > t::kMaxScatteredRowDepth &&
        Panels() >= t::kMinPanelsToPackRows * plan_.column_blocks;
    if (!rows_.is_plain || (is_scattered && rows_.vector_across)) {
      plan_.pack_rows =
          rows_.vector_across && rows_.depth_stride != 1 ? Packing::kAcross : Packing::kAlong;
    }
  }

  // Cores differ in speed, and a fast one can take only whole blocks from a slow one. So blocks are
  // halved further, as long as that packs nothing again.
  void RefineBlocks() {
    const int64_t tiles = CeilDiv(space_.rows(), plan_.rows);
    const int64_t wanted = std::min(tasks_, t::kWantedBlocks);
    while (space_.batches() * plan_.row_blocks * plan_.column_blocks < wanted) {
      if (plan_.pack_columns == Packing::kNone &&
          tiles / plan_.row_blocks >= 2 * t::kMinTilesInBlock) {
        plan_.row_blocks *= 2;
      } else if (plan_.pack_columns != Packing::kNone && plan_.pack_rows == Packing::kNone &&
                 rows_.depth_stride == 1 &&
                 Panels() / plan_.column_blocks >= 2 * t::kMinPanelsInBlock) {
        plan_.column_blocks *= 2;
      } else {
        return;
      }
    }
  }

  // A smaller array is likely to be in the core's own caches.
  bool IsFar(int64_t elements, int64_t bytes) const {
    return space_.batches() * elements * bytes > features_.l2_bytes / t::kFetchedShareOfL2;
  }

  void ChooseFetches() {
    plan_.fetch_columns = fetches_panels_;
    if (BlockDepth() < t::kMinDepthToFetch * plan_.steps) return;
    const int64_t depth = Product(fold_sizes_);
    const int64_t blocks = space_.batches() * plan_.column_blocks * CeilDiv(depth, BlockDepth());
    const bool lies_by_steps = plan_.steps == 1 || multiplier_.TakesBf16();
    const bool has_runs =
        columns_.is_one_load && (columns_.vector_across || columns_.depth_stride == 1);
    if (plan_.pack_columns != Packing::kNone && lies_by_steps &&
        (has_runs || columns_.strip_width > 0))
      plan_.fetch_columns = blocks > 1 && IsFar(depth * space_.columns(), OperandBytes());
    const int64_t band = std::min({CeilDiv(t::kBandBytes, plan_.rows * OperandBytes()), t::kMaxBand,
                                   space_.rows() / plan_.row_blocks / plan_.rows / t::kMinBands});
    if (plan_.pack_rows == Packing::kAcross && rows_.is_one_load && lies_by_steps &&
        IsFar(depth * space_.rows(), OperandBytes()) && band > 1) {
      plan_.band = band;
      plan_.fetch_rows = true;
    }

    const Index output = Outputs(1);
    const IndexExpr offset = Linearize(output, kernel_.root().dims());
    const int64_t outputs = kernel_.root().shape().element_count() / space_.batches();
    if (!IsContiguous(offset) || !IsFar(outputs, ByteWidth(kernel_.root().type()))) return;
    plan_.fetch_outputs = true;
    for (const Footprint::Load& load :
         Trace(context_, kernel_, kernel_.OutputsAt(output), &product_).loads) {
      const int64_t operand = kernel_.InputNumber(load.source);
      if (operand >= 0 && load.source != &product_ && load.Address() == offset &&
          !Contains(plan_.fetch_operands, operand))
        plan_.fetch_operands.push_back(operand);
    }
  }

  // The elements of the outputs that come from any `registers` vectors of a row.
  Index Outputs(int registers) {
    const IndexExpr row = context_.Variables({space_.rows()})[0];
    const Index point = space_.At(context_, batch_, row, Vector(space_.columns(), registers));
    return OutputIndex(context_, kernel_, &product_, point);
  }

  // Where the first sums of a row or of a column go, relative to each other.
  int64_t OutputStride(bool along_rows) {
    auto offset = [&](int64_t i) {
      const Index point = space_.At(context_, batch_, along_rows ? i : 0, along_rows ? 0 : i);
      return Linearize(OutputIndex(context_, kernel_, &product_, point), kernel_.root().dims());
    };
    const IndexExpr stride = offset(1) - offset(0);
    return stride.is_constant() ? stride.constant() : INT32_MAX;
  }

  // For columns that are not neighbours in the outputs. Returns whether vectors stay along them.
  bool ChooseScatteredEpilogue() {
    if (space_.rows() < 2 || space_.columns() < 2) return true;
    const int64_t stride = OutputStride(/*along_rows=*/false);
    if (stride == 1) return true;  // But for the vectors that pass the end of a dimension.
    const Shape& output = kernel_.root().shape();
    const bool thrashes = stride * ByteWidth(output.type()) % t::kAliasingBytes == 0 &&
                          output.byte_size() > features_.l2_bytes;
    store_cycles_ = thrashes ? t::kThrashingStoreCycles : t::kScalarStoreCycles;
    plan_.epilogue_along_rows = features_.has_vectors && plan_.rows >= t::kMinTransposedLanes &&
                                plan_.panel_width() % PowerOfTwoAbove(plan_.rows) == 0 &&
                                OutputStride(/*along_rows=*/true) == 1;
    if (plan_.epilogue_along_rows)
      store_cycles_ = store_cycles_ / static_cast<double>(plan_.rows) + t::kTransposedStoreCycles;
    return !plan_.epilogue_along_rows;
  }

  void ChooseEpilogue() {
    const Dims& sizes = kernel_.root().dims();
    const bool stores_vectors = IsContiguous(Linearize(Outputs(1), sizes));
    const Footprint footprint = Trace(context_, kernel_, kernel_.OutputsAt(Outputs(1)), &product_);
    store_cycles_ = t::kVectorStoreCycles;
    const bool is_along_columns = stores_vectors || ChooseScatteredEpilogue();
    // The fused work takes as long for a short vector as for a whole one, and each array that it
    // walks costs about as much as the first output.
    const auto arrays = std::ranges::count_if(footprint.loads, [&](const Footprint::Load& load) {
      return load.source != &product_ && load.source->dims() == sizes;
    });
    store_cycles_ *= static_cast<double>(arrays + kernel_.instruction().shape().leaf_count());
    store_cycles_ += static_cast<double>(footprint.size) / t::kIssueWidth /
                     static_cast<double>(is_along_columns ? plan_.lanes : plan_.rows);
    if (!is_along_columns || features_.wants_small_code) return;
    for (int vectors : {2, 4}) {
      if (footprint.size >= t::kMinWideEpilogueSize &&
          footprint.size * vectors <= t::kMaxWideEpilogueSize &&
          plan_.lanes * vectors <= kMaxLanes && BlocksDivideInto(space_, plan_, vectors) &&
          IsContiguous(Linearize(Outputs(vectors), sizes))) {
        plan_.epilogue_vectors = vectors;
      }
    }
    // What is loaded for each column, such as a bias, serves all the rows of a tile.
    const int64_t shared = std::ranges::count_if(footprint.loads, [&](const Footprint::Load& load) {
      return load.source->shape().element_count() <= space_.columns();
    });
    plan_.epilogue_in_registers =
        stores_vectors && footprint.size - shared <= t::kMaxUnrolledEpilogueSize &&
        Product(fold_sizes_) <= t::kMaxDepthInRegisters * plan_.steps &&
        BlockDepth() == Product(fold_sizes_) && HasWholePanels(space_, plan_);
  }

  const CpuRequest& request_;
  const Kernel& kernel_;
  const CpuFeatures& features_;
  const Instruction& product_;
  int64_t tasks_;
  ElementType type_;
  IndexContext context_;
  ProductSpace space_;
  Dims fold_sizes_;
  Index step_;
  IndexExpr batch_;
  ProductPlan plan_;
  Multiplier multiplier_{};
  OperandAccess rows_;
  OperandAccess columns_;
  bool fetches_panels_ = false;  // Whether the columns are read in place, and come from far away.
  double tile_cycles_ = 0;       // For one step of the depth, over all tiles.
  double store_cycles_ = 0;      // For one sum.
};

void Choose(const CpuRequest& request, const Instruction& product, KernelPlan& plan) {
  auto take = [&](const ProductPlanner& planner) {
    plan.product = planner.plan();
    if (request.given.prefetch.empty()) plan.prefetch = planner.Streams();
  };
  const ProductPlanner straight(request, product, plan.tasks, /*transposed=*/false);
  if (!product.Is(Opcode::kDot)) return take(straight);
  // The transposed product may store or pack whole vectors where this one cannot.
  const ProductPlanner transposed(request, product, plan.tasks, /*transposed=*/true);
  take(transposed.Cycles() < straight.Cycles() ? transposed : straight);
}

absl::Status CheckDepth(const LoopNest& depth, const Instruction& product) {
  if (depth.sizes != FoldSizes(product))
    return Error("'depth' must have the sizes [{}]", fmt::join(FoldSizes(product), ","));
  bool is_inside_block = false;
  for (const Loop& loop : depth.loops) {
    if (loop.vector || !loop.breaks.empty() || loop.tile > 0 ||
        (loop.unrolled && (loop.step < loop.extent || loop.extent > kMaxUnrolledFold)))
      return Error("a loop of 'depth' has only a 'step'");
    if (std::ranges::count_if(depth.loops, &Loop::unrolled) > 1)
      return Error("only one loop of 'depth' can be 'unrolled'");
    if (is_inside_block && loop.step < loop.extent)
      return Error("inside a loop of 'depth' that has a 'step', each must take one step whole");
    is_inside_block |= loop.step > 1;
  }
  if (IsFloat(AccumulatorType(product)) && Product(BlockOf(depth)) > kTileSumLimits.terms) {
    return Error("a block of 'depth' may have {} terms, or its sums would drift",
                 kTileSumLimits.terms);
  }
  return absl::OkStatus();
}

absl::Status Check(const ProductSpace& space, const ProductPlan& plan) {
  HLOCC_RETURN_IF_ERROR(CheckDepth(plan.depth, space.product()));
  if (const std::vector<Loop>& loops = plan.depth.loops; plan.steps > 1) {
    if (loops.empty() ||
        (loops.back().step < loops.back().extent && loops.back().step % plan.steps))
      return Error("the last loop of 'depth' must take whole groups of {} steps", plan.steps);
  }
  if ((plan.band > 1 || plan.fetch_rows) && plan.pack_rows != Packing::kAcross)
    return Error("'band' and 'fetch_rows' need 'pack_rows=across'");
  if (plan.rows > space.rows()) return Error("its matrices have only {} rows", space.rows());
  const int64_t panels = CeilDiv(space.columns(), plan.panel_width());
  if (plan.row_blocks > MostRowBlocks(space, plan) || plan.column_blocks > panels) {
    return Error("it can have at most {} block(s) of rows and {} of columns",
                 MostRowBlocks(space, plan), panels);
  }
  if (plan.epilogue_in_registers && !HasWholePanels(space, plan)) {
    return Error("panels of {} do not divide its {} columns, so it has no 'epilogue_in_registers'",
                 plan.panel_width(), space.columns());
  }
  if (plan.epilogue_in_registers && Product(BlockOf(plan.depth)) < Product(plan.depth.sizes))
    return Error("'epilogue_in_registers' needs the whole depth in one block");
  if (plan.epilogue_along_rows && (plan.epilogue_in_registers || plan.epilogue_vectors > 1 ||
                                   plan.panel_width() % PowerOfTwoAbove(plan.rows) != 0)) {
    return Error(
        "'epilogue_along_rows' needs panels of whole squares, and no other 'epilogue_' field");
  }
  if (plan.epilogue_vectors > 1 &&
      (plan.epilogue_in_registers || plan.epilogue_vectors * plan.lanes > kMaxLanes ||
       !BlocksDivideInto(space, plan, plan.epilogue_vectors))) {
    return Error("its epilogue cannot take {} vectors at a time", plan.epilogue_vectors);
  }
  return absl::OkStatus();
}

}  // namespace

ProductSpace SpaceOf(const Instruction& product, bool transposed, Region region) {
  ProductDims dims = DimsOfProduct(product);
  if (transposed) {
    std::swap(dims.rows, dims.columns);
    dims.row_operand = 1;
  }
  return {product, dims, std::move(region.sizes), std::move(region.origin)};
}

ProductLayout::ProductLayout(const ProductSpace& space, const ProductPlan& plan,
                             const Multiplier& multiplier, bool is_carried)
    : type(multiplier.sum),
      tiles(CeilDiv(space.rows(), plan.rows)),
      panels(CeilDiv(space.columns(), plan.panel_width())),
      block_panels(CeilDiv(panels, plan.column_blocks)),
      depth_block(BlockOf(plan.depth)) {
  for (const Loop& loop : plan.depth.loops) {
    depth_extents.push_back(loop.extent);
    depth_blocks.push_back(loop.Iterations());
  }
  if (plan.steps > 1) {
    depth_extents.back() = CeilDiv(depth_extents.back(), plan.steps);
    depth_block.back() = CeilDiv(depth_block.back(), plan.steps);
  }
  const int64_t blocks = Product(depth_blocks);
  if (IsFloat(type) && blocks > 1)
    sum_periods = CutIntoBlocks(LoopNest::Plain({blocks}), kBlockSumLimits).loops[0].blocks;
  const int64_t depth = Product(depth_block);
  auto reserve = [&](bool is_needed, const Dims& sizes) {
    return Reserve(Shape(type, is_needed ? sizes : Dims{0}));
  };
  auto reserve_packed = [&](int operand, Packing packing, Dims sizes) {
    sizes.back() *= plan.steps;
    return Reserve(
        Shape(multiplier.PackedType(operand), packing != Packing::kNone ? sizes : Dims{0}));
  };
  packed_columns = reserve_packed(1 - space.row_operand(), plan.pack_columns,
                                  {block_panels, depth, plan.panel_width()});
  // Without a gap, the tiles of a band would often fall into the same sets of the cache.
  const int64_t gap = plan.band > 1 ? t::kStepsBetweenTilesOfBand : 0;
  packed_rows = reserve_packed(space.row_operand(), plan.pack_rows,
                               plan.pack_rows == Packing::kAlong
                                   ? Dims{plan.rows, depth}
                                   : Dims{plan.band, depth + gap, PowerOfTwoAbove(plan.rows)});
  auto pads = [](const WindowDim& dim) { return dim.pad_low > 0 || dim.pad_high > 0; };
  const bool meets_padding = plan.pack_rows == Packing::kNone && plan.steps == 1 && depth > 1 &&
                             std::ranges::any_of(space.product().Get(attr::kWindow), pads);
  zeros = reserve(meets_padding, {meets_padding ? depth_block.back() : 0});
  if (blocks > 1) strips = CeilDiv(tiles, plan.row_blocks);
  const int64_t kept = is_carried ? space.batches() * plan.column_blocks * plan.row_blocks : 1;
  square = reserve(plan.epilogue_along_rows, Dims(2, PowerOfTwoAbove(plan.rows)));
  sums = reserve(!plan.epilogue_in_registers, {kept * strips, std::ssize(sum_periods) + 1,
                                               plan.rows, block_panels * plan.panel_width()});
}

absl::Status PlanProductKernel(const CpuRequest& request, KernelPlan& plan) {
  const Instruction& product = *FindProduct(request.kernel);
  const std::optional<ProductPlan>& given = request.given.product;
  plan.product = given;
  plan.prefetch = request.given.prefetch;
  if (!given) Choose(request, product, plan);
  if (plan.product->transposed && !product.Is(Opcode::kDot))
    return Error("only a dot can be 'transposed'");
  const ProductSpace space =
      SpaceOf(product, plan.product->transposed, request.RegionOf(product.dims()));
  if (given) HLOCC_RETURN_IF_ERROR(Check(space, *given));
  if (const int64_t operands = request.kernel.instruction().operand_count();
      std::ranges::any_of(plan.product->fetch_operands, [&](int64_t i) { return i >= operands; }))
    return Error("'fetch_operands' must number some of its {} operand(s)", operands);
  if (request.is_carried && BlockOf(plan.product->depth) != Dims{request.fusion->tile.back()})
    return Error("the 'step' of its 'depth' must be the length of a tile");
  const std::optional<Multiplier> multiplier =
      FindMultiplier(product, request.features, *plan.product);
  if (!multiplier) {
    return Error("this processor has no instruction for {} 'steps' of {} by {} in {} lanes",
                 plan.product->steps, product.operand(0)->type(), product.operand(1)->type(),
                 plan.product->lanes);
  }
  if (request.is_carried && plan.product->depth.loops[0].extent % plan.product->steps != 0)
    return Error("its 'steps' must divide a depth that is cut into tiles");
  plan.scratch_bytes =
      ProductLayout(space, *plan.product, *multiplier, request.is_carried).scratch_bytes;
  return absl::OkStatus();
}

}  // namespace hlocc
