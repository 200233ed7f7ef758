// Loop fusion computes a producer inside the loops of its consumers, so that it is never stored.
//
// One sweep from the root to the parameters decides each instruction, when all of its consumers
// are known. It carries the symbolic index at which each kernel reads the instruction, so it sees
// exactly how often fusing would compute an element: once for exp(x) under a sum, but three times
// under a stencil's three slices. An instruction that would be computed once is fused, as is one
// that is cheaper to compute again than to store and load. Any other goes to memory, as a further
// output of its first consumer if that walks the same elements, or else from a kernel of its own.

#include <algorithm>

#include "lib/ir/rewrite.h"
#include "passes/kernels/kernel_passes.h"
#include "passes/kernels/outline.h"
#include "passes/planning/kernel_kind.h"

namespace hlocc {
namespace {

// Costs of computing one element, in about the time of two vector instructions.
constexpr double kOpCost = 0.5;
constexpr double kLoadCost = 2;
constexpr double kMaxCostToRepeat = 4;       // For a few consumers.
constexpr double kMaxCostToBroadcast = 1.5;  // For any number.
constexpr double kMaxCostToExpand = 24;      // Inside a matrix product.
constexpr double kMaxCostOfScale = 8;        // Of what many of its weights share.
constexpr double kFewRepeats = 4;
constexpr int64_t kMaxJoinedOperands = 4;  // Of a concatenate inside a kernel.
constexpr size_t kMaxUses = 64;
constexpr size_t kMaxCopies = 8;
constexpr int64_t kMaxOutputs = 8;
// A reshape that does not line up with a transpose after it divides the whole index once more. Past
// this many such divisions, one inside another, the value is stored.
constexpr int kMaxNestedDivisions = 2;
// A smaller array is not worth a kernel of its own for the sake of vectors.
constexpr double kMinElementsToArrange = 4096;
constexpr double kMinElementsToStream = 1024;  // Of weights, or of the scales of their sums.
constexpr double kMinShareToArrange = 0.125;   // Of it, that is read.
constexpr double kElementsOfIndexCost = 8;     // Of a window, that take as long as a unit of cost.

constexpr double kMinElementsInMemory = 1 << 16;  // A smaller array stays in the cache.

// What differs between targets.
struct Costs {
  double large_op;        // Of a simple op on an element of an array in memory.
  double large_repeats;   // In place of kFewRepeats, for such an element.
  double expanded_reuse;  // The most uses of each element that a dot computes from narrower arrays.
  bool folds_across;  // Whether a fold can read one array along its rows and another across them.
  bool shares_rows;   // Whether a fold does once what all of a few rows of its result need.
  bool streams_weights;  // Whether any dot unpacks its weights, once for all rows or a block of
                         // them.
};

struct Group {
  Instruction* root;
  KernelKind kind;
  Index index;
  std::vector<Instruction*> members = {root};  // Last first.
  std::vector<Instruction*> outputs = {root};
  int64_t evaluations = 0;  // Of members at distinct indices: the size of its code.
  bool has_fold = false;
  Index batch;  // Of its matrix product.
};

// How far a product computes an operand itself, as it does dequantized weights. Each includes the
// one before.
enum class Unpacking : uint8_t {
  kNone,
  kIfNarrow,  // What it can make from narrower arrays.
  kStreamed,  // Also the scales and views, however often it then reads them.
};

// One kernel's read of an instruction.
struct Use {
  int group;
  Index index;
  double trips;
  bool one_to_one = false;  // Through only elementwise ops, reshapes and transposes.
  bool in_fold = false;
  bool feeds_product = false;
  Unpacking unpacking = Unpacking::kNone;  // What the fold around it may compute,
  bool in_expansion = false;               // and whether a product does.
  bool in_windows = false;     // Of a gather or a scatter, whose vectors can only run along them.
  bool beside_stream = false;  // A fold reads another array of its size along with it.
};

struct Node {
  absl::InlinedVector<Use, 1> uses;
  int64_t first_stored_use = INT64_MAX;  // The position of a user that needs it in memory.
  int64_t overwritten_at = INT64_MAX;    // The position of a user that updates it in place.
  double cost = 0;                       // With the producers that would come along,
  double bytes = 0;                      // and the least that it and they could load.
  double cost_to_repeat = 0;             // The cost, as far as memory does not hide it.
};

double Elements(const Instruction& inst) { return static_cast<double>(Product(ResultDims(inst))); }

bool IsFusible(const Instruction& inst) {
  return HasIndexMap(inst) && inst.shape().is_array() && KindOfRoot(inst) == KernelKind::kLoop &&
         inst.shape().element_count() > 0;
}

// Whether it is an index map and nothing more.
bool OnlyReindexes(const Instruction& inst) {
  return IsView(inst) ||
         (inst.HasTrait(kMovesData) && !inst.Is(Opcode::kGather) && !inst.Is(Opcode::kPad) &&
          !inst.Is(Opcode::kConcatenate) && !inst.Is(Opcode::kDynamicUpdateSlice));
}

bool GathersRows(const Instruction& inst) {
  return inst.Is(Opcode::kGather) && inst.operand(0)->rank() > 1 &&
         inst.Get(attr::kSliceSizes).back() > kMaxJammedDimension;
}

// An order that depends only on the graph, so that repeated layers give identical kernels.
void AppendPostOrder(Instruction* inst, absl::flat_hash_set<const Instruction*>& unvisited,
                     std::vector<Instruction*>& order) {
  if (unvisited.erase(inst) == 0) return;
  for (Instruction* operand : inst->operands()) AppendPostOrder(operand, unvisited, order);
  order.push_back(inst);
}

class Fuser {
 public:
  Fuser(Computation& computation, const Costs& costs)
      : computation_(computation), costs_(costs), nodes_(computation.instructions().size()) {}

  bool Run() {
    EstimateCosts();
    node(computation_.root()).first_stored_use = std::ssize(nodes_);
    const std::vector<Instruction*>& all = computation_.instructions();
    for (auto it = all.rbegin(); it != all.rend(); ++it) Decide(*it);

    std::vector<FusionGroup> fusions;
    for (Group& group : groups_) {
      if (group.members.size() == 1) continue;
      absl::flat_hash_set<const Instruction*> unvisited(group.members.begin(), group.members.end());
      group.members.clear();
      AppendPostOrder(group.root, unvisited, group.members);
      const bool is_loop = group.kind != KernelKind::kProduct;
      fusions.push_back(
          {group.members, group.outputs, is_loop ? FusionKind::kLoop : FusionKind::kOutput});
    }
    OutlineFusions(computation_, fusions);
    return !fusions.empty();
  }

 private:
  Node& node(const Instruction* inst) { return nodes_[inst->position()]; }

  void EstimateCosts() {
    const Users users(computation_);
    for (const Instruction* inst : computation_.instructions()) {
      for (int64_t i = 0; i < OverwrittenOperands(*inst); ++i) {
        node(inst->operand(i)).overwritten_at = inst->position();
      }
      node(inst).cost = CostOf(*inst, users, &Node::cost, kOpCost);
      const bool is_large = IsFusible(*inst) && Elements(*inst) >= kMinElementsInMemory;
      node(inst).cost_to_repeat =
          CostOf(*inst, users, &Node::cost_to_repeat, is_large ? costs_.large_op : kOpCost);
      node(inst).bytes = BytesOf(*inst);
    }
  }

  double BytesOf(const Instruction& inst) {
    const auto stored = static_cast<double>(inst.shape().byte_size());
    if (!IsFusible(inst) || IsFold(inst)) return stored;
    double loaded = 0;
    for (int64_t i = 0; i < inst.operand_count(); ++i) {
      const Instruction* operand = inst.operand(i);
      if (i > 0 && operand == inst.operand(i - 1)) continue;
      // A slice of a stack of layers reads only its share.
      loaded += node(operand).bytes *
                (OnlyReindexes(inst) ? std::min(Elements(inst) / Elements(*operand), 1.0) : 1);
    }
    return std::min(stored, loaded);
  }

  double CostOf(const Instruction& inst, const Users& users, double Node::* kind, double op_cost) {
    if (!IsFusible(inst)) return inst.Is(Opcode::kConstant) && inst.rank() == 0 ? 0 : kLoadCost;
    double cost = 0;
    for (int64_t i = 0; i < inst.operand_count(); ++i) {
      const Instruction* operand = inst.operand(i);
      if (i > 0 && operand == inst.operand(i - 1)) continue;
      const double own = node(operand).*kind;
      const bool is_smaller = 8 * Elements(*operand) <= Elements(inst);
      const bool is_stored = users.Of(operand).size() > 1 && own > kMaxCostToRepeat;
      cost += is_smaller ? std::min(own, 0.25) : is_stored ? kLoadCost : own;
    }
    if (IsFold(inst)) cost = (cost + 1) * static_cast<double>(Product(FoldSizes(inst)));
    // Where memory is the limit, a narrower array is that much cheaper to load again.
    if (op_cost < kOpCost && IsWidening(inst))
      cost *= static_cast<double>(ByteWidth(inst.operand(0)->type())) / ByteWidth(inst.type());
    if (OnlyReindexes(inst)) return cost;
    return cost + op_cost * static_cast<double>(std::max<int64_t>(ElementCost(inst), 1));
  }

  void Decide(Instruction* inst) {
    Node& n = node(inst);
    const bool stored = n.first_stored_use != INT64_MAX || n.uses.empty();
    if (IsFusible(*inst) && !n.uses.empty()) {
      // A reshape that is stored is a view, and a fill is best repeated, so both are still fused.
      const bool is_free = IsView(*inst) || (inst->Is(Opcode::kBroadcast) && n.cost == 0);
      if ((!stored || is_free) && ShouldFuse(*inst)) {
        for (const Use& use : n.uses) Join(inst, use);
        if (!stored) return;
      } else if (const Use* use = IsView(*inst) ? nullptr : FindHost(*inst)) {
        groups_[use->group].outputs.push_back(inst);
        return Join(inst, *use);
      }
    }
    if (IsKernel(*inst) && !inst->Is(Opcode::kFusion) && !IsRoutine(KindOfRoot(*inst))) {
      return StartGroup(inst);
    }
    for (const Instruction* operand : inst->operands()) NeedStored(operand, *inst);
  }

  void NeedStored(const Instruction* operand, const Instruction& user) {
    node(operand).first_stored_use = std::min(node(operand).first_stored_use, user.position());
  }

  // Whether the kernel can take the instruction at all, whatever it costs.
  bool CanJoin(const Instruction& inst, const Use& use) {
    const Group& group = groups_[use.group];
    if (std::ssize(group.members) >= 2 * kMaxFusionSize) return false;
    if (group.evaluations >= kMaxFusionSize && !OnlyReindexes(inst)) return false;
    if (NestedDivisions(use.index) > kMaxNestedDivisions) return false;
    const int64_t operand_number = IndexOf(group.root->operands(), &inst);
    if (operand_number >= 0 && operand_number < OverwrittenOperands(*group.root)) return false;
    // A read that moved past an update in place would force a copy of the whole array.
    const bool writes_one =
        group.kind == KernelKind::kUpdate && Elements(*group.root->operand(1)) == 1;
    const bool is_safe =
        writes_one || (group.kind == KernelKind::kUpdate && ReadsUpdatedWindow(inst, *group.root) &&
                       Linearize(use.index, inst.dims()) == Linearize(group.index, inst.dims()));
    for (const Instruction* operand : inst.operands()) {
      const int64_t overwritten = node(operand).overwritten_at;
      if (overwritten > inst.position() && overwritten <= group.root->position() - is_safe) {
        return false;
      }
    }
    if (use.feeds_product && !OnlyReindexes(inst) && !IsWidening(inst) &&
        (IsFold(inst) ||
         !(use.in_expansion || (use.unpacking != Unpacking::kNone && Expands(inst)))))
      return false;
    if (IsMatrixProduct(inst)) {
      return use.one_to_one && group.kind == KernelKind::kLoop && !group.has_fold &&
             !EndsInBatch(group.index, BatchOf(inst, use.index));
    }
    if (IsFold(inst) && group.kind == KernelKind::kProduct) return false;
    if (IsLongFold(inst))
      return group.kind == KernelKind::kLoop && !use.in_fold && use.one_to_one &&
             SuitsEpilogue(inst, group);
    if (inst.Is(Opcode::kConcatenate)) return inst.operand_count() <= kMaxJoinedOperands;
    return true;
  }

  static Index BatchOf(const Instruction& product, const Index& index) {
    return {index.begin(), index.begin() + std::ssize(DimsOfProduct(product).batch)};
  }

  // Whether the neighbours in an array belong to different matrices of a product.
  static bool EndsInBatch(const Index& index, const Index& batch) {
    const auto last =
        std::find_if_not(index.rbegin(), index.rend(), std::mem_fn(&IndexExpr::is_constant));
    return last != index.rend() && Contains(batch, *last);
  }

  // Whether a kernel could read the operand of a transpose only an element at a time.
  bool IsReadAcross(const Instruction& transpose, const Use& use) {
    if (use.in_windows || (use.beside_stream && !costs_.folds_across)) return true;
    const Reads reads =
        ReadsOf(context_, transpose, use.index, [](auto&&...) { return IndexExpr(); });
    return use.feeds_product && EndsInBatch(reads[0].index, groups_[use.group].batch);
  }

  // Whether a kernel's neighbouring results come from different rows.
  bool IsTransposed(const Use& use) const {
    const Index& result = groups_[use.group].index;
    return use.one_to_one && !use.in_fold && !result.empty() && !result.back().is_constant() &&
           !use.index.back().is_constant() && !use.index.back().DependsOn(result.back().AsAtom());
  }

  // Whether its users take it a column at a time, as from an array of structures. On its own it
  // would run in vectors along the rows, and they would then pick from one array, not from several.
  bool IsReadByColumns(const Instruction& inst) {
    const Node& n = node(&inst);
    return inst.rank() > 1 && inst.dims().back() > kMaxJammedDimension &&
           n.cost > kMaxCostToRepeat && 2 * std::ssize(n.uses) >= inst.dims().back() &&
           std::ranges::all_of(n.uses,
                               [](const Use& use) { return use.index.back().is_constant(); });
  }

  static bool IsWidening(const Instruction& inst) {
    return inst.Is(Opcode::kConvert) && BitWidth(inst.type()) > BitWidth(inst.operand(0)->type());
  }

  // Whether it is cheaply made from much less memory than it would take, as dequantized weights
  // are.
  bool Expands(const Instruction& inst) {
    const Node& n = node(&inst);
    return n.cost <= kMaxCostToExpand &&
           3 * n.bytes <= 2 * static_cast<double>(inst.shape().byte_size());
  }

  // Whether `operand` is weights that are best read as they lie: narrow ones, or a view of strips.
  bool StreamsWeights(const Instruction& dot, const Instruction& operand) {
    if (!costs_.streams_weights || !IsFusible(operand) || Elements(operand) < kMinElementsToStream)
      return false;
    const double rows =
        Elements(dot) * static_cast<double>(Product(FoldSizes(dot))) / Elements(operand);
    if (!IsMatrixProduct(dot) && rows > kMaxJammedDimension) return false;
    const Instruction* source = &operand;
    while (IsFusible(*source) && OnlyReindexes(*source)) source = source->operand(0);
    return Expands(operand) || (!IsMatrixProduct(dot) && !IsFusible(*source));
  }

  // For a fold that reads `operand` so many times. Whatever it unpacks, it computes only once.
  Unpacking UnpackingOf(const Instruction& fold, const Instruction& operand, double trips) {
    const bool is_dot = fold.Is(Opcode::kDot);
    if (!is_dot && (!IsMatrixProduct(fold) || &operand == fold.operand(0))) return Unpacking::kNone;
    if (StreamsWeights(fold, operand)) return Unpacking::kStreamed;
    // With so few uses, all those of an element are in one tile.
    const bool is_in_tile =
        is_dot && IsMatrixProduct(fold) && trips <= costs_.expanded_reuse * Elements(operand);
    return is_in_tile ? Unpacking::kIfNarrow : Unpacking::kNone;
  }

  // A fold along rows gives one element at a time, so what follows it in its kernel is scalar code.
  static bool SuitsEpilogue(const Instruction& fold, const Group& group) {
    int64_t cost = 0;
    for (const Instruction* member : group.members) cost += ElementCost(*member);
    const Instruction& terms = *Viewed(fold.operand(0));
    const int64_t steps = IsFold(terms) && !IsLongFold(terms) ? Product(FoldSizes(terms)) : 1;
    return Elements(fold) < 8 || 8 * cost <= steps * Product(FoldSizes(fold));
  }

  bool ShouldFuse(const Instruction& inst) {
    const Node& n = node(&inst);
    if (n.uses.size() > kMaxUses && !OnlyReindexes(inst)) return false;
    if (!std::ranges::all_of(n.uses, [&](const Use& use) { return CanJoin(inst, use); })) {
      return false;
    }
    if (IsLongFold(inst) || IsMatrixProduct(inst)) return n.uses.size() == 1;
    auto is_streamed = [](const Use& use) { return use.unpacking == Unpacking::kStreamed; };
    if (std::ranges::all_of(n.uses, is_streamed) && n.uses.size() <= kMaxCopies && !IsFold(inst) &&
        (OnlyReindexes(inst) || n.cost <= kMaxCostOfScale))
      return true;
    double trips = 0;
    for (const Use& use : n.uses) trips += Trips(use);
    const double repeats = trips / Elements(inst);
    if (Elements(inst) >= kMinElementsToArrange && repeats >= kMinShareToArrange) {
      auto is_across = [&](const Use& use) { return IsReadAcross(inst, use); };
      if (inst.Is(Opcode::kTranspose) && MovesMinorDimension(inst) &&
          std::ranges::any_of(n.uses, is_across))
        return false;
      if (!OnlyReindexes(inst) && IsReadByColumns(inst)) return false;
      auto is_transposed = [&](const Use& use) { return IsTransposed(use); };
      if (GathersRows(inst) && std::ranges::any_of(n.uses, is_transposed)) return false;
    }
    if (inst.Is(Opcode::kTranspose) && !n.uses[0].feeds_product && MovesMinorDimension(inst)) {
      return repeats <= 2 || Elements(inst) <= 64;
    }
    if (OnlyReindexes(inst)) return true;
    // Each kernel gets a copy of its code, however little of it that computes.
    absl::flat_hash_set<int> kernels;
    for (const Use& use : n.uses) kernels.insert(use.group);
    if (kernels.size() > kMaxCopies && n.cost > kMaxCostToRepeat) return false;
    if (repeats < 1.01) return true;
    if (inst.Is(Opcode::kPad)) return repeats <= 9 && !HasInteriorPadding(inst);
    if (IsWidening(inst) && n.cost <= kMaxCostToRepeat) return true;
    const double few = Elements(inst) >= kMinElementsInMemory ? costs_.large_repeats : kFewRepeats;
    return repeats <= few ? n.cost_to_repeat <= kMaxCostToRepeat : n.cost <= kMaxCostToBroadcast;
  }

  static bool MovesMinorDimension(const Instruction& transpose) {
    return transpose.Get(attr::kDimensions).back() != transpose.rank() - 1;
  }

  static bool HasInteriorPadding(const Instruction& pad) {
    return std::ranges::any_of(pad.Get(attr::kPadding), &PadDim::interior);
  }

  // How often a use is evaluated. One at a fixed index is hoisted out of all loops, and the copies
  // of the body for a short last dimension share what does not depend on it.
  double Trips(const Use& use) const {
    if (std::ranges::all_of(use.index, &IndexExpr::is_constant)) return 1;
    const Group& group = groups_[use.group];
    if (group.kind != KernelKind::kLoop || group.index.size() < 2) return use.trips;
    const Dims& sizes = ResultDims(*group.root);
    int64_t copies = 1;
    for (size_t dim = costs_.shares_rows && use.in_fold ? 0 : sizes.size() - 1; dim < sizes.size();
         ++dim) {
      auto varies = [&](const IndexExpr& e) { return e.DependsOn(group.index[dim].AsAtom()); };
      if (copies * sizes[dim] <= kMaxJammedDimension && std::ranges::none_of(use.index, varies))
        copies *= sizes[dim];
    }
    return use.trips / static_cast<double>(copies);
  }

  // The use by a kernel that can also store the instruction.
  const Use* FindHost(const Instruction& inst) {
    const Node& n = node(&inst);
    auto position = [&](const Use& use) { return groups_[use.group].root->position(); };
    const Use& first = *std::ranges::min_element(n.uses, {}, position);
    const Group& group = groups_[first.group];
    const bool fits = (group.kind == KernelKind::kLoop || group.kind == KernelKind::kProduct) &&
                      group.root->shape().is_array() && group.root->dims() == inst.dims() &&
                      first.index == group.index && !first.in_fold &&
                      std::ssize(group.outputs) < kMaxOutputs;
    const bool is_first = position(first) < n.first_stored_use &&
                          std::ranges::count(n.uses, first.group, &Use::group) == 1;
    return fits && is_first && CanJoin(inst, first) ? &first : nullptr;
  }

  void AddUse(const Instruction* operand, Use use) {
    auto& uses = node(operand).uses;
    if (!IsFusible(*operand)) return;
    auto same = std::ranges::find_if(uses, [&](const Use& other) {
      return other.group == use.group && other.index == use.index;
    });
    if (same == uses.end()) return uses.push_back(std::move(use));
    same->trips = std::max(same->trips, use.trips);
    same->one_to_one |= use.one_to_one;
    same->in_fold |= use.in_fold;
    same->feeds_product |= use.feeds_product;
    same->unpacking = std::min(same->unpacking, use.unpacking);
    same->in_expansion &= use.in_expansion;
    same->in_windows |= use.in_windows;
    same->beside_stream |= use.beside_stream;
  }

  // Makes `inst` a member of the kernel, which then reads its operands instead.
  void Join(Instruction* inst, const Use& use) {
    Group& group = groups_[use.group];
    if (group.members.back() != inst) group.members.push_back(inst);
    if (!OnlyReindexes(*inst)) ++group.evaluations;
    Use next = use;
    auto add = [&](const Instruction* operand, const Index& index, double trips) {
      next.index = index;
      next.trips = trips;
      AddUse(operand, next);
    };
    next.one_to_one &= inst->IsElementwise() || IsView(*inst) || inst->Is(Opcode::kTranspose);
    next.in_expansion |= use.feeds_product && !OnlyReindexes(*inst) && !IsWidening(*inst);
    Reads reads;
    double trips = use.trips;
    if (IsFold(*inst)) {
      group.has_fold = next.in_fold = true;
      if (IsMatrixProduct(*inst)) {
        group.kind = KernelKind::kProduct;
        group.batch = BatchOf(*inst, use.index);
        next.feeds_product = true;
      }
      const Dims sizes = FoldSizes(*inst);
      trips *= static_cast<double>(Product(sizes));
      if (trips > 0) reads = FoldReadsOf(context_, *inst, use.index, context_.Variables(sizes));
    } else {
      reads = ReadsOf(context_, *inst, use.index,
                      [&](const Instruction* array, const Index& index, int64_t limit) {
                        // An index is read once for each window, unless windows run across the
                        // kernel's rows.
                        const bool varies = VariesAlongRows(index, group);
                        add(array, index, varies ? trips : std::min(trips, Elements(*array)));
                        if (!varies && inst->Is(Opcode::kGather) && IsCostlyIndex(*array, *inst))
                          NeedStored(Viewed(array), *inst);
                        return IndexVariable(array, index, limit);
                      });
    }
    next.in_windows |= GathersRows(*inst);
    next.beside_stream |= next.in_fold && !next.feeds_product && ReadsTwoStreams(*inst, trips);
    for (const Read& read : reads) {
      if (IsFold(*inst)) {
        next.unpacking = UnpackingOf(*inst, *read.operand, trips);
        add(read.operand, read.index,
            next.unpacking == Unpacking::kNone ? trips : Elements(*read.operand));
        continue;
      }
      const double part =
          read.guards.empty() ? 1 : std::min(Elements(*read.operand) / Elements(*inst), 1.0);
      add(read.operand, read.index, trips * part);
    }
    // What the kernel never reads, or reads only as an initial value, it takes from memory.
    for (const Instruction* operand : inst->operands()) {
      if (!IsFusible(*operand)) continue;
      const auto& uses = node(operand).uses;
      if (std::ranges::find(uses, use.group, &Use::group) == uses.end() ||
          (IsFold(*inst) && operand->rank() == 0)) {
        NeedStored(operand, *inst);
      }
    }
  }

  // Whether it has two operands that each come from a large array, a new element at every trip.
  bool ReadsTwoStreams(const Instruction& inst, double trips) {
    auto is_stream = [&](const Instruction* x) {
      return node(x).bytes >= trips && Elements(*x) >= trips;
    };
    return trips >= kMinElementsInMemory && inst.operand_count() == 2 &&
           inst.operand(0) != inst.operand(1) && std::ranges::all_of(inst.operands(), is_stream);
  }

  static bool VariesAlongRows(const Index& index, const Group& group) {
    return group.kind == KernelKind::kLoop && !group.index.empty() &&
           !group.index.back().is_constant() && std::ranges::any_of(index, [&](auto& e) {
             return e.DependsOn(group.index.back().AsAtom());
           });
  }

  // Whether scalar code would take longer for each index than the gather does for its window.
  bool IsCostlyIndex(const Instruction& indices, const Instruction& gather) {
    const double window = static_cast<double>(Product(gather.Get(attr::kSliceSizes)));
    return Elements(indices) >= kMinElementsToArrange && window > 1 &&
           node(&indices).cost > kMaxCostToRepeat + window / kElementsOfIndexCost;
  }

  static const Instruction* Viewed(const Instruction* inst) {
    while (IsView(*inst)) inst = inst->operand(0);
    return inst;
  }

  IndexExpr IndexVariable(const Instruction* array, const Index& index, int64_t limit) {
    auto [found, is_new] = index_variables_.try_emplace({array, index, limit});
    if (is_new)
      found->second = context_.Variable({0, limit}, 0, 1, Linearize(index, array->dims()));
    return found->second;
  }

  void StartGroup(Instruction* root) {
    const int id = static_cast<int>(groups_.size());
    const KernelKind kind = KindOfRoot(*root);
    const Instruction& walked = kind == KernelKind::kUpdate ? *root->operand(1) : *root;
    groups_.push_back({root, kind, context_.Variables(ResultDims(walked))});
    if (kind == KernelKind::kLoop && Elements(*root) > 0) {
      return Join(root, {id, groups_[id].index, Elements(*root), /*one_to_one=*/true});
    }
    // The other kinds read each element once, of the operands that they do not update in place.
    for (int64_t i = 0; i < root->operand_count(); ++i) {
      const Instruction* operand = root->operand(i);
      const bool is_window_input = kind == KernelKind::kSelectAndScatter && i == 0;
      if (i < OverwrittenOperands(*root) || is_window_input || kind == KernelKind::kLoop) {
        NeedStored(operand, *root);
      } else {
        const Index index =
            operand == &walked ? groups_[id].index : context_.Variables(operand->dims());
        const bool in_windows =
            kind == KernelKind::kSelectAndScatter ||
            (kind == KernelKind::kScatter && i > root->operand_count() / 2 &&
             Contains(root->Get(attr::kUpdateWindowDims), operand->rank() - 1) &&
             operand->dims().back() > kMaxJammedDimension);
        AddUse(
            operand,
            {.group = id, .index = index, .trips = Elements(*operand), .in_windows = in_windows});
      }
    }
  }

  Computation& computation_;
  Costs costs_;
  IndexContext context_;
  std::vector<Node> nodes_;
  std::vector<Group> groups_;
  absl::flat_hash_map<Element, IndexExpr> index_variables_;  // With the limit in place of the leaf.
};

}  // namespace

absl::StatusOr<bool> Fuse(Module& module, const PassContext& context) {
  auto option = [&](const char* name) { return static_cast<double>(context.Get(name)); };
  const Costs costs{.large_op = kLoadCost / std::max(option("ops-in-load"), 1.0),
                    .large_repeats = option("repeats"),
                    .expanded_reuse = option("expanded-reuse"),
                    .folds_across = option("folds-across") != 0,
                    .shares_rows = option("shares-rows") != 0,
                    .streams_weights = option("streams-weights") != 0};
  bool changed = false;
  for (Computation* computation : SequentialComputations(module)) {
    changed |= Fuser(*computation, costs).Run();
  }
  if (changed) RemoveDeadCode(module);
  return changed;
}

}  // namespace hlocc
