// How a kernel runs: what passes have decided, and emitters obey. It is the attribute `plan`:
//
//   y = f32[4096,64] fusion(x), calls=f, plan={kind=loop, tasks=8, loops=[4096,64]{0*1 lanes=32}}
//
// A plan may leave parts out, and the pass plan-kernels chooses those. docs/plans.md says what each
// field means. A struct's Fields lists it for the printer, the parser and the verifier, which need
// no other change when a field is added.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "lib/ir/loop_nest.h"
#include "lib/ir/module.h"

namespace hlocc {

enum class KernelKind : uint8_t {
#define HLOCC_KERNEL(Name, spelling) k##Name,
#include "lib/ir/kernel_kinds.def"
};

// How an operand of a product is copied into the worker's scratch.
enum class Packing : uint8_t {
  kNone,
  kAcross,  // With vectors across the rows or columns.
  kAlong,   // With vectors along the depth, in which the operand is contiguous.
};

// How a GPU's threads take turns at an element that several updates of a scatter go to.
enum class Collisions : uint8_t { kNone, kAtomic, kInOrder };

// By value.
std::span<const std::string_view> PlanWords(KernelKind);
std::span<const std::string_view> PlanWords(Packing);
std::span<const std::string_view> PlanWords(Collisions);

// The values that a number of a plan may have, whatever the kernel.
struct PlanBounds {
  int64_t least = 0;
  int64_t most = INT64_MAX;
  bool is_power_of_two = false;
};
constexpr PlanBounds UpTo(int64_t most) { return {1, most}; }
constexpr PlanBounds PowersOfTwoUpTo(int64_t most) { return {1, most, true}; }

inline constexpr int64_t kMaxLanes = 64;
inline constexpr int64_t kMaxLanesOfLoop = 256;  // For a fold that takes long rows whole.
inline constexpr int64_t kMaxTasks = 1 << 16;

// How a CPU cuts up a matrix product (targets/cpu/planning/product_plan.h).
struct ProductPlan {
  bool transposed = false;  // The second operand gives the rows.
  int64_t rows = 1;         // Of a tile in registers,
  int64_t vectors = 1;      // and the vectors in each.
  int64_t lanes = 1;
  int64_t steps = 1;  // Of the depth, that one instruction multiplies and adds up.
  LoopNest depth;     // Each loop's step is how much of it one block covers.
  int64_t row_blocks = 1;
  int64_t column_blocks = 1;
  Packing pack_rows = Packing::kNone;
  Packing pack_columns = Packing::kNone;
  int64_t band = 1;  // The tiles of rows that are packed together.
  // What the tiles ask for as they multiply: the next band, the next block, and what their
  // epilogue will write and read.
  bool fetch_rows = false;
  bool fetch_columns = false;
  bool fetch_outputs = false;
  Dims fetch_operands;
  int64_t epilogue_vectors = 1;
  bool epilogue_in_registers = false;
  bool epilogue_along_rows = false;  // Its vectors are columns of the tile.

  int64_t panel_width() const { return lanes * vectors; }

  bool operator==(const ProductPlan&) const = default;
  static void Fields(auto&& field) {
    field("transposed", &ProductPlan::transposed);
    field("rows", &ProductPlan::rows, UpTo(16));
    field("vectors", &ProductPlan::vectors, UpTo(8));
    field("lanes", &ProductPlan::lanes, PowersOfTwoUpTo(kMaxLanes));
    field("steps", &ProductPlan::steps, PowersOfTwoUpTo(8));
    field("depth", &ProductPlan::depth);
    field("row_blocks", &ProductPlan::row_blocks, UpTo(INT64_MAX));
    field("column_blocks", &ProductPlan::column_blocks, UpTo(INT64_MAX));
    field("pack_rows", &ProductPlan::pack_rows);
    field("pack_columns", &ProductPlan::pack_columns);
    field("band", &ProductPlan::band, UpTo(64));
    field("fetch_rows", &ProductPlan::fetch_rows);
    field("fetch_columns", &ProductPlan::fetch_columns);
    field("fetch_outputs", &ProductPlan::fetch_outputs);
    field("fetch_operands", &ProductPlan::fetch_operands, PlanBounds{});
    field("epilogue_vectors", &ProductPlan::epilogue_vectors, PowersOfTwoUpTo(4));
    field("epilogue_in_registers", &ProductPlan::epilogue_in_registers);
    field("epilogue_along_rows", &ProductPlan::epilogue_along_rows);
  }
};

// How a CPU runs attention (targets/cpu/planning/attention_plan.h).
struct SweepPlan {
  int64_t lanes = 1;    // The rows in a vector,
  int64_t vectors = 1;  // the vectors in a panel,
  int64_t panels = 1;   // and the most panels that share each chunk of keys.
  int64_t keys = 1;     // In a chunk.
  int64_t steps = 1;    // The keys, or columns of the values, in a tile in registers.
  bool skips = false;   // Whether chunks that a mask hides are passed over.

  bool operator==(const SweepPlan&) const = default;
  static void Fields(auto&& field) {
    field("lanes", &SweepPlan::lanes, PowersOfTwoUpTo(kMaxLanes));
    field("vectors", &SweepPlan::vectors, UpTo(8));
    field("panels", &SweepPlan::panels, UpTo(64));
    field("keys", &SweepPlan::keys, UpTo(1024));
    field("steps", &SweepPlan::steps, UpTo(16));
    field("skips", &SweepPlan::skips);
  }
};

// How each line of a running total is walked.
struct ScanPlan {
  int64_t lanes = 1;     // The neighbouring elements that are totalled in one vector.
  int64_t steps = 1;     // On a CPU, those that are totalled before they join the rest.
  bool in_warp = false;  // On a GPU, whether a warp shares the line,
  int64_t segments = 1;  // and the pieces of it that run at the same time.

  bool operator==(const ScanPlan&) const = default;
  static void Fields(auto&& field) {
    field("lanes", &ScanPlan::lanes, PowersOfTwoUpTo(kMaxLanes));
    field("steps", &ScanPlan::steps, UpTo(8));
    field("in_warp", &ScanPlan::in_warp);
    field("segments", &ScanPlan::segments, UpTo(1 << 16));
  }
};

// How a CPU takes the updates of a scatter (targets/cpu/planning/scatter_plan.h).
struct ScatterPlan {
  int64_t lanes = 1;        // The indices that are read and tested at once.
  bool by_targets = false;  // Whether each task has a range of the array, and passes over the rest.
  int64_t shared_loop = 0;  // If not, the number of the loop that tasks share.

  bool operator==(const ScatterPlan&) const = default;
  static void Fields(auto&& field) {
    field("lanes", &ScatterPlan::lanes, PowersOfTwoUpTo(32));
    field("by_targets", &ScatterPlan::by_targets);
    field("shared_loop", &ScatterPlan::shared_loop, PlanBounds{});
  }
};

// How a GPU's threads share the elements of a loop (targets/gpu/planning/thread_plan.h).
struct ThreadPlan {
  int64_t threads = 0;       // Of a block.
  int64_t lanes = 1;         // The results that a thread, or a group, takes at once: an item.
  int64_t fold_threads = 1;  // The size of a group.
  bool along_fold = false;   // Whether a group's threads are neighbours, rather than interleaved.
  int64_t fold_lanes = 1;    // The steps that a thread takes at once.
  int64_t parts = 1;         // The groups, each in its own block, that share an item's folds.
  int64_t unroll = 1;        // The items, or vectors of steps, of which a thread may have copies.

  bool SharesFolds() const { return fold_threads > 1 || parts > 1; }
  int64_t groups() const { return threads / fold_threads; }  // In a block.

  bool operator==(const ThreadPlan&) const = default;
  static void Fields(auto&& field) {
    field("block", &ThreadPlan::threads, PlanBounds{32, 1024});
    field("lanes", &ThreadPlan::lanes, PowersOfTwoUpTo(16));
    field("group", &ThreadPlan::fold_threads, PowersOfTwoUpTo(1024));
    field("along_fold", &ThreadPlan::along_fold);
    field("fold_lanes", &ThreadPlan::fold_lanes, PowersOfTwoUpTo(16));
    field("parts", &ThreadPlan::parts, PowersOfTwoUpTo(1024));
    field("unroll", &ThreadPlan::unroll, UpTo(16));
  }
};

// How a GPU cuts up a matrix product (targets/gpu/planning/product_plan.h).
struct WarpPlan {
  bool mma = false;  // Whether it runs on tensor cores.
  Dims warps;        // Of a block, along the rows and the columns.
  Dims tile;         // Of a warp.
  int64_t slab = 0;  // Of the depth.
  int64_t splits = 1;
  int64_t band = 1;           // The rows of tiles that blocks take together, column by column.
  int64_t epilogue_runs = 1;  // The runs of results whose fused work is emitted together.

  bool operator==(const WarpPlan&) const = default;
  static void Fields(auto&& field) {
    field("mma", &WarpPlan::mma);
    field("warps", &WarpPlan::warps, PowersOfTwoUpTo(4));
    field("tile", &WarpPlan::tile, PowersOfTwoUpTo(64));
    field("slab", &WarpPlan::slab, PowersOfTwoUpTo(128));
    field("splits", &WarpPlan::splits, UpTo(1024));
    field("band", &WarpPlan::band, UpTo(1024));
    field("epilogue_runs", &WarpPlan::epilogue_runs, PowersOfTwoUpTo(4));
  }
};

// How a GPU cuts up a matrix product for groups of four warps (targets/gpu/planning/group_plan.h).
struct GroupPlan {
  Dims groups;         // That multiply, along the rows and the columns.
  Dims tile;           // Of a group.
  int64_t stages = 2;  // The slabs in the ring.
  int64_t splits = 1;
  int64_t band = 1;
  int64_t blocks = 1;  // Which take the tiles in turn.
  Dims bulk;           // The sides that the copy engine fetches.
  int64_t epilogue_runs = 1;

  bool operator==(const GroupPlan&) const = default;
  static void Fields(auto&& field) {
    field("groups", &GroupPlan::groups, UpTo(3));
    field("tile", &GroupPlan::tile, UpTo(256));
    field("stages", &GroupPlan::stages, PlanBounds{2, 16});
    field("splits", &GroupPlan::splits, UpTo(1024));
    field("band", &GroupPlan::band, UpTo(1024));
    field("blocks", &GroupPlan::blocks, UpTo(1 << 16));
    field("bulk", &GroupPlan::bulk, PlanBounds{0, 1});
    field("epilogue_runs", &GroupPlan::epilogue_runs, PowersOfTwoUpTo(8));
  }
};

// How a GPU runs attention (targets/gpu/planning/attention_plan.h).
struct AttentionPlan {
  int64_t warps = 1;   // Of a block,
  int64_t rows = 16;   // and the rows of scores that each has.
  int64_t keys = 16;   // In a slab.
  int64_t stages = 1;  // The slabs in the ring.
  bool skips = false;  // Whether slabs that a mask hides are passed over.

  bool operator==(const AttentionPlan&) const = default;
  static void Fields(auto&& field) {
    field("warps", &AttentionPlan::warps, UpTo(16));
    field("rows", &AttentionPlan::rows, PlanBounds{16, 64, true});
    field("keys", &AttentionPlan::keys, PlanBounds{16, 256, true});
    field("stages", &AttentionPlan::stages, UpTo(8));
    field("skips", &AttentionPlan::skips);
  }
};

struct KernelPlan {
  std::optional<KernelKind> kind;
  // Of a tile fusion: the length of a tile along each of its loops (passes/planning/tiling.h).
  Dims tile;
  // Of a kernel inside one: the dimension of its iteration space that each of those loops cuts.
  Dims tiled_dims;

  int64_t tasks = 1;
  bool is_inline = false;  // It is part of the entry function, rather than called.
  // Of a tile fusion: a kernel in it, and the operand whose walk fetches the next tile. Of a loop
  // or a product: the operands whose vector loads fetch a page ahead.
  Dims prefetch;
  std::optional<LoopNest> loops;
  std::vector<LoopNest> folds;  // For each of OuterFolds.
  std::optional<ProductPlan> product;
  std::optional<SweepPlan> sweep;
  std::optional<ScanPlan> scan;
  std::optional<ScatterPlan> scatter;

  // Whether a GPU runs it in one block, and in one launch with the resident kernels beside it.
  bool resident = false;
  std::optional<ThreadPlan> threads;
  std::vector<ThreadPlan> pieces;  // For each operand of a concatenate that is not empty.
  Dims transpose;                  // A tile in shared memory: along the reads, and the writes.
  std::optional<WarpPlan> warp_tiles;
  std::optional<GroupPlan> warp_groups;
  std::optional<AttentionPlan> attention;
  std::optional<Collisions> collisions;

  // These two are not printed.
  Location location;          // Known if the plan was read from text, and so binds the planner.
  int64_t scratch_bytes = 0;  // What it needs for one task, or on a GPU for all its blocks.

  bool operator==(const KernelPlan& other) const;  // Whether they print alike.
  static void Fields(auto&& field) {
    field("kind", &KernelPlan::kind);
    field("tile", &KernelPlan::tile, UpTo(INT64_MAX));
    field("tiled_dims", &KernelPlan::tiled_dims, PlanBounds{});
    field("tasks", &KernelPlan::tasks, UpTo(kMaxTasks));
    field("inline", &KernelPlan::is_inline);
    field("resident", &KernelPlan::resident);
    field("prefetch", &KernelPlan::prefetch, PlanBounds{});
    field("loops", &KernelPlan::loops);
    field("folds", &KernelPlan::folds);
    field("product", &KernelPlan::product);
    field("sweep", &KernelPlan::sweep);
    field("scan", &KernelPlan::scan);
    field("scatter", &KernelPlan::scatter);
    field("threads", &KernelPlan::threads);
    field("pieces", &KernelPlan::pieces);
    field("transpose", &KernelPlan::transpose, UpTo(1 << 12));
    field("warp_tiles", &KernelPlan::warp_tiles);
    field("warp_groups", &KernelPlan::warp_groups);
    field("attention", &KernelPlan::attention);
    field("collisions", &KernelPlan::collisions);
  }
};

// The first field that `given` states, and `plan` has otherwise. Empty if there is none.
std::string_view FirstUnmetField(const KernelPlan& given, const KernelPlan& plan);

// An empty plan if the instruction has none.
inline const KernelPlan& PlanOf(const Instruction& inst) { return *inst.Get(attr::kPlan); }
// Returns whether that changes the instruction's text. An empty plan is none.
bool SetPlan(Instruction& inst, KernelPlan plan);

// Checks what does not depend on the kernel or the target: bounds, and that nests are whole.
absl::Status VerifyPlan(const KernelPlan& plan);

}  // namespace hlocc

template <>
struct fmt::formatter<hlocc::KernelKind> : fmt::formatter<std::string_view> {
  auto format(hlocc::KernelKind kind, fmt::format_context& context) const {
    return fmt::formatter<std::string_view>::format(PlanWords(kind)[static_cast<int>(kind)],
                                                    context);
  }
};
