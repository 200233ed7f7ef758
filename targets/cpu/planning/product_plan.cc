#include "targets/cpu/planning/product_plan.h"

#include <algorithm>

#include "lib/analysis/reducer.h"
#include "passes/planning/sum_blocks.h"

namespace hlocc {
namespace {

using Packing = ProductPlan::Packing;

constexpr int kMaxTileRows = 8;  // Each may need an address register.
constexpr int64_t kMaxDepthBytes = 4096;
constexpr int64_t kMaxUnrolledEpilogue = 8;
// How many more blocks of columns than the cache asks for are tried, besides one for each task.
constexpr int64_t kMaxExtraBlocks = 64;
// For the sums of the blocks of the depth.
constexpr SumLimits kBlockSumLimits = {.terms = 128, .above = kTileSumLimits.above};

// How an operand lies in memory, seen from the micro-kernel.
struct OperandAccess {
  std::vector<IndexExpr> addresses;
  bool is_plain = false;       // One load of the right type, with no padding to test for.
  bool vector_across = false;  // Neighbouring rows or columns are neighbours in memory.
  std::optional<int64_t> depth_stride;
};

bool IsContiguous(const IndexExpr& address) {
  const std::optional<StridedOffset> strided = AsStrided(address);
  return strided && strided->stride == 1;
}

// A multiple of `grain` near `most`, whose blocks cover `extent` with little overlap, since what
// overlaps is packed twice.
int64_t EvenBlock(int64_t extent, int64_t most, int64_t grain) {
  int64_t block = RoundUp(CeilDiv(extent, CeilDiv(extent, most)), grain);
  while (block > grain && RoundUp(extent, block) - extent > extent / 16) block -= grain;
  return block;
}

class ProductPlanner {
 public:
  ProductPlanner(const ProductProblem& job, const Instruction& product, const ProductDims& dims)
      : job_(job),
        product_(product),
        space_(SpaceOf(product, dims, job.region.In(context_))),
        fold_sizes_(FoldSizes(product)),
        step_(context_.Variables(fold_sizes_)) {
    plan_.dims = dims;
    plan_.type = AccumulatorType(product);
    plan_.lanes = job.features.vector_bytes / ByteWidth(plan_.type);
    batch_ = context_.Variables({space_.batches()})[0];
    ChooseTile();
    rows_ = Inspect(space_.row_operand(), Vector(space_.rows()), 0);
    columns_ = Inspect(1 - space_.row_operand(), 0, Vector(space_.columns()));
    ChooseDepth();
    ChooseBlocks();
    ChoosePacking();
    ChooseEpilogue();
  }

  const ProductPlan& plan() const { return plan_; }

  // Roughly the cycles for one batch.
  double Cycles() const {
    const auto depth = static_cast<double>(Product(fold_sizes_));
    const auto outputs = static_cast<double>(space_.rows() * space_.columns());
    return depth * (tile_cycles_ + static_cast<double>(plan_.row_blocks) * ColumnCycles() +
                    static_cast<double>(plan_.column_blocks) * RowCycles()) +
           outputs * (stores_vectors_ ? 0.2 : 1.5);
  }

 private:
  int64_t Bytes() const { return ByteWidth(plan_.type); }
  int64_t Tiles() const { return CeilDiv(space_.rows(), plan_.tile_rows); }
  int64_t Panels() const { return CeilDiv(space_.columns(), plan_.panel_width()); }

  // The index of any whole vector of `extent`.
  IndexExpr Vector(int64_t extent, int registers = 1) {
    const int lanes = static_cast<int>(std::min<int64_t>(int64_t{plan_.lanes} * registers, extent));
    return context_.Variables({extent / lanes})[0] * lanes + context_.Lane(lanes);
  }

  // The cost of bringing in one step of the depth, of all columns or all rows.
  double ColumnCycles() const {
    const double each = columns_.vector_across ? 0.3 : columns_.depth_stride == 1 ? 0.8 : 2;
    return each * static_cast<double>(space_.columns());
  }
  double RowCycles() const {
    const double each = rows_.depth_stride == 1 ? (rows_.is_plain ? 0.15 : 0.4) : 0.7;
    return each * static_cast<double>(space_.rows());
  }

  void ChooseTile() {
    const CpuFeatures& features = job_.features;
    tile_cycles_ = HUGE_VAL;
    for (int vectors = 1; vectors <= 4; ++vectors) {
      const int spare = features.vector_registers - vectors - (features.has_fma ? 1 : 2);
      const int64_t most = std::min<int64_t>({spare / vectors, kMaxTileRows, space_.rows()});
      for (int rows = 1; rows <= most; ++rows) {
        // Two multiply-adds or two loads a cycle, and four cycles of latency.
        const double step = std::max({rows * vectors, rows + vectors, 9}) / 2.0 + 0.1 * vectors;
        const double cycles =
            step * static_cast<double>(CeilDiv(space_.rows(), rows) *
                                       CeilDiv(space_.columns(), int64_t{vectors} * plan_.lanes));
        if (cycles >= tile_cycles_) continue;
        tile_cycles_ = cycles;
        plan_.tile_rows = rows;
        plan_.tile_vectors = vectors;
      }
    }
  }

  OperandAccess Inspect(int operand, const IndexExpr& row, const IndexExpr& column) {
    OperandAccess access;
    const Reads reads =
        FoldReadsOf(context_, product_, space_.At(context_, batch_, row, column), step_);
    const Read& read = reads[operand];
    const Footprint footprint = Trace(context_, job_.kernel, {{Element{read.operand, read.index}}});
    for (const Footprint::Load& load : footprint.loads) {
      if (load.source->rank() > 0) access.addresses.push_back(load.Address());
    }
    if (access.addresses.empty()) return access;
    access.is_plain = footprint.size == std::ssize(footprint.loads) && read.guards.empty() &&
                      read.operand->type() == plan_.type;
    access.vector_across = IsContiguous(access.addresses[0]);
    auto innermost =
        std::find_if_not(step_.rbegin(), step_.rend(), std::mem_fn(&IndexExpr::is_constant));
    access.depth_stride = StrideOf(access.addresses[0], *innermost);
    return access;
  }

  void ChooseDepth() {
    std::vector<IndexExpr> addresses = rows_.addresses;
    addresses.insert(addresses.end(), columns_.addresses.begin(), columns_.addresses.end());
    plan_.depth = MergeDimensions(fold_sizes_, step_, addresses);
    plan_.depth_block.assign(plan_.depth.size(), 1);
    // A narrow product can go deeper before its panels outgrow the cache.
    int64_t room =
        std::max(kMaxDepthBytes, job_.features.l2_bytes / 4 / (Panels() * plan_.panel_width())) /
        Bytes();
    // A block may be a quarter longer than that, if it then takes a whole loop.
    if (IsFloat(plan_.type)) room = std::min(room, kTileSumLimits.terms * 4 / 5);
    int64_t blocks = 1;
    for (int64_t i = std::ssize(plan_.depth) - 1; i >= 0; --i) {
      const int64_t extent = plan_.depth[i].extent;
      const int64_t grain = i == std::ssize(plan_.depth) - 1 ? plan_.lanes : 1;
      const int64_t block = extent <= room + room / 4 ? extent : EvenBlock(extent, room, grain);
      plan_.depth_block[i] = block;
      blocks *= CeilDiv(extent, block);
      room = block < extent ? 1 : std::max<int64_t>(room / block, 1);
    }
    if (IsFloat(plan_.type) && blocks > 1) {
      plan_.sum_periods = CutIntoBlocks(LoopNest::Plain({blocks}), kBlockSumLimits).loops[0].blocks;
    }
  }

  // Each block of rows packs the columns again, and each block of columns reads the rows again.
  void ChooseBlocks() {
    const int64_t depth = Product(plan_.depth_block);
    const int64_t panel_bytes = depth * plan_.panel_width() * Bytes();
    const int64_t fewest =
        CeilDiv(Panels(), std::max<int64_t>(job_.features.l2_bytes / 2 / panel_bytes, 1));
    // The last tile overlaps the one before it, so the two must belong to one task.
    const int64_t most_rows =
        space_.rows() % plan_.tile_rows == 0 ? Tiles() : std::max<int64_t>(Tiles() / 2, 1);
    const int64_t tasks = job_.tasks;
    const double arithmetic = tile_cycles_;
    double best = HUGE_VAL;
    const int64_t most = std::min(Panels(), fewest + std::min(fewest, kMaxExtraBlocks) + tasks);
    for (int64_t columns = fewest; columns <= most; ++columns) {
      // Sums that wait for the next block of the depth must stay in the cache too.
      const int64_t sum_bytes =
          space_.rows() * CeilDiv(Panels(), columns) * plan_.panel_width() * Bytes();
      const int64_t fewest_rows =
          depth < Product(fold_sizes_)
              ? std::min(CeilDiv(sum_bytes, job_.features.l2_bytes / 2), most_rows)
              : 1;
      for (int64_t rows = fewest_rows; rows <= std::min(most_rows, fewest_rows + tasks); ++rows) {
        const double work = arithmetic + static_cast<double>(rows) * ColumnCycles() +
                            static_cast<double>(columns) * RowCycles();
        const double cycles = work * Imbalance(space_.batches() * rows * columns);
        if (cycles >= best) continue;
        best = cycles;
        plan_.row_blocks = rows;
        plan_.column_blocks = columns;
      }
    }
  }

  // How much longer than a fair share the slowest core takes, averaged over machines of 2, 4, 8...
  // cores. The larger ones count for less, since making more blocks for them slows the others.
  double Imbalance(int64_t blocks) const {
    double sum = 1;
    double weights = 1;
    double weight = 1;
    for (int64_t cores = 2; cores <= job_.tasks; cores *= 2, weight /= 8) {
      sum += weight * static_cast<double>(RoundUp(blocks, cores)) / static_cast<double>(blocks);
      weights += weight;
    }
    return sum / weights;
  }

  void ChoosePacking() {
    const int64_t depth = Product(plan_.depth_block);
    const int64_t l1_bytes = job_.features.l1_bytes;
    const int64_t stride = std::abs(columns_.depth_stride.value_or(INT32_MAX));
    const bool is_compact = stride <= plan_.panel_width() || depth * stride * Bytes() <= l1_bytes;
    if (!columns_.is_plain || !columns_.vector_across || !is_compact ||
        space_.columns() % plan_.panel_width() != 0) {
      const bool along = !columns_.vector_across && columns_.depth_stride == 1;
      plan_.column_packing = along ? Packing::kAlong : Packing::kAcross;
    }
    // Rows that lie far apart along the depth fall into few sets of the cache.
    const bool is_scattered = std::abs(rows_.depth_stride.value_or(0)) * Bytes() >= 512 &&
                              depth > 32 && Panels() >= 3 * plan_.column_blocks;
    if (!rows_.is_plain || (is_scattered && rows_.vector_across)) {
      plan_.row_packing =
          rows_.vector_across && rows_.depth_stride != 1 ? Packing::kAcross : Packing::kAlong;
    }
  }

  // The elements of the outputs that come from any `registers` vectors of a row.
  Index Outputs(int registers) {
    const IndexExpr row = context_.Variables({space_.rows()})[0];
    const Index point = space_.At(context_, batch_, row, Vector(space_.columns(), registers));
    return OutputIndex(context_, job_.kernel, &product_, point);
  }

  void ChooseEpilogue() {
    const Dims& sizes = job_.kernel.root().dims();
    stores_vectors_ = IsContiguous(Linearize(Outputs(1), sizes));
    const Footprint footprint =
        Trace(context_, job_.kernel, job_.kernel.OutputsAt(Outputs(1)), &product_);
    // A long epilogue takes several registers at a time, if every block is a multiple of them.
    plan_.epilogue_lanes = plan_.lanes;
    const int64_t panels = Panels() % plan_.column_blocks == 0 ? Panels() / plan_.column_blocks : 1;
    for (int registers : {2, 4}) {
      if (footprint.size > 16 && footprint.size * registers <= 256 &&
          space_.columns() % plan_.panel_width() == 0 &&
          panels * plan_.tile_vectors % registers == 0 &&
          IsContiguous(Linearize(Outputs(registers), sizes))) {
        plan_.epilogue_lanes = plan_.lanes * registers;
      }
    }
    // Going through memory costs a few cycles for each vector, which a deep product does not feel.
    plan_.finishes_in_registers = stores_vectors_ && footprint.size <= kMaxUnrolledEpilogue &&
                                  Product(fold_sizes_) <= 128 &&
                                  Product(plan_.depth_block) == Product(fold_sizes_) &&
                                  space_.columns() % plan_.panel_width() == 0;
  }

  const ProductProblem& job_;
  const Instruction& product_;
  IndexContext context_;
  ProductSpace space_;
  Dims fold_sizes_;
  Index step_;
  IndexExpr batch_;
  ProductPlan plan_{};
  OperandAccess rows_;
  OperandAccess columns_;
  double tile_cycles_ = 0;  // For one step of the depth, over all tiles.
  bool stores_vectors_ = false;
};

}  // namespace

ProductPlan PlanProduct(const ProductProblem& job, const Instruction& product) {
  ProductDims dims = DimsOfProduct(product);
  const ProductPlanner straight(job, product, dims);
  if (!product.Is(Opcode::kDot)) return straight.plan();
  // The transposed product may store or pack whole vectors where this one cannot.
  std::swap(dims.rows, dims.columns);
  dims.row_operand = 1;
  const ProductPlanner transposed(job, product, dims);
  return transposed.Cycles() < straight.Cycles() ? transposed.plan() : straight.plan();
}

}  // namespace hlocc
