// Every collective becomes ordinary HLO around a few primitives, so that an engine (threads, MPI or
// a user's own) is small and knows nothing of HLO. All devices run one program: each looks up its
// group or its peer in a constant table, by its own number.
//
//   all-reduce           all_reduce; for other reducers and types, all_gather and a fold
//   reduce-scatter       all_to_all and a fold
//   all-gather           all_gather and a transpose
//   ragged-all-to-all    all_gather of the rows, all_to_all of the offsets, and a local copy
//   collective-permute   send and recv
//
// A `send` never waits, and a `recv` does its work in `recv-done`, so the usual order (recv, send,
// recv-done, send-done) cannot deadlock. The first of any other asynchronous pair does all the
// work.
#include <absl/container/flat_hash_map.h>

#include "lib/analysis/reducer.h"
#include "lib/eval/runnable.h"
#include "lib/ir/collective_call.h"
#include "passes/lower/collectives.h"
#include "passes/lower/device_groups.h"

namespace hlocc {
namespace {

using enum Opcode;
using Result = absl::StatusOr<Instruction*>;

constexpr ElementType kS32 = ElementType::kS32;
constexpr int64_t kPermuteTag = 0;
constexpr int64_t kMaxTag = 32000;  // MPI promises 32767.
// A recv's context holds tag * kPeerLimit + peer + 1, which loops can carry to its recv-done.
constexpr int64_t kPeerLimit = kMaxDevices + 1;

// HLOCC_SUM or the like, if every engine combines `type` exactly as `reducer` does. MPI's minimum
// and maximum may drop a NaN, and its narrow sums may saturate.
std::optional<int64_t> BuiltInReduction(const Computation& reducer, ElementType type) {
  constexpr Opcode kOps[] = {kAdd, kMultiply, kMinimum, kMaximum, kAnd, kOr, kXor};
  const auto ops = SimpleReducerOps(reducer);
  if (!ops || reducer.root()->type() != type || BitWidth(type) < 32 || IsComplex(type)) return {};
  const int64_t op = IndexOf(kOps, ops->front());
  return op < 0 || (IsFloat(type) && op > 1) ? std::nullopt : std::optional(op);
}

absl::Status CheckReducer(const Instruction& inst) {
  const Computation& reducer = *inst.Get(attr::kToApply);
  const Shape& result = reducer.root()->shape();
  const std::vector<Instruction*> parameters = reducer.Parameters();
  bool fits = result.is_scalar() && parameters.size() == 2;
  for (const Instruction* parameter : parameters) fits = fits && parameter->shape() == result;
  for (const Instruction* x : inst.operands()) {
    fits = fits && IsComplex(x->type()) == IsComplex(result.type());
  }
  if (fits) return absl::OkStatus();
  return Error("{} needs a computation from two of its elements to one", inst.opcode());
}

// What the expansions of one module share.
struct SharedParts {
  int64_t devices;
  absl::flat_hash_map<const Computation*, Instruction*> device_ids;
  absl::flat_hash_map<int64_t, int64_t> tags;  // By channel.
};

class Expander {
 public:
  Expander(Builder& b, const Instruction& inst, SharedParts& shared)
      : b_(b), inst_(inst), shared_(shared) {}

  Result Expand() {
    const int64_t partitions = b_.module()->header.num_partitions;
    switch (inst_.opcode()) {
      case kReplicaId:
        return (Device() / partitions).As(ElementType::kU32);
      case kPartitionId:
        return (Device() % partitions).As(ElementType::kU32);
      case kSend:
      case kRecv:
        return StartTransfer();
      case kSendDone:
        return Zeros(b_, inst_.shape());
      case kRecvDone:
        return FinishRecv();
      case kAllReduceDone:
        return inst_.operand(0);
      case kAllGatherDone:
      case kCollectivePermuteDone:
        return b_.Element(inst_.operand(0), 1);
      default:
        break;
    }
    const bool is_pair = inst_.Is(kAllGatherStart) || inst_.Is(kCollectivePermuteStart);
    const Shape& shape = is_pair ? inst_.shape().element(1) : inst_.shape();
    HLOCC_ASSIGN_OR_RETURN(const Exprs results,
                           inst_.Has(attr::kSourceTargetPairs) ? Permute() : InGroups(shape));
    if (!is_pair) return FromLeaves(b_, shape, results);
    Operands parts = {FromLeaves(b_, inst_.shape().element(0), OperandLeaves()),
                      FromLeaves(b_, shape, results)};
    for (const Shape& context : inst_.shape().elements().subspan(2))
      parts.push_back(Zeros(b_, context));
    return b_.Tuple(std::move(parts));
  }

 private:
  Expr Int(int64_t value) { return {b_, b_.SplatInt(Shape(kS32), value)}; }

  Expr Table(const Dims& values) {
    Literal table(Shape(kS32, {std::ssize(values)}));
    for (int64_t i = 0; i < std::ssize(values); ++i) table.SetInt(i, values[i]);
    return {b_, b_.Constant(std::move(table))};
  }

  Expr Call(Primitive primitive, Shape result, Operands operands, std::string description) {
    return {b_,
            b_.Op(kCustomCall, std::move(result), std::move(operands),
                  {attr::kCustomCallTarget(TargetOf(primitive)),
                   attr::kCustomCallHasSideEffect(true), attr::kLabel(std::move(description))})};
  }

  Expr Device() {
    Instruction*& id = shared_.device_ids[b_.computation()];
    if (id == nullptr) id = Call(Primitive::kDeviceId, Shape(kS32), {Int(shared_.devices)}, "");
    return {b_, id};
  }

  // Devices compare this text to see that they are in the same operation.
  std::string Describe(const Shape& data) const {
    std::string_view name = inst_.Is(kRecvDone) ? OpName(kSend) : OpName(inst_.opcode());
    if (name.ends_with("-start")) name = name.substr(0, name.rfind('-'));
    std::string text = Format("{} of {}", name, data);
    if (inst_.HasTrait(kCollective) && inst_.Has(attr::kChannelId))
      text += Format(" on channel {}", inst_.Get(attr::kChannelId));
    if (inst_.Has(attr::kToApply))
      text += Format(" by {}", inst_.Get(attr::kToApply)->root()->opcode());
    return text;
  }

  Exprs OperandLeaves() {
    Exprs leaves;
    for (Instruction* operand : inst_.operands())
      std::ranges::copy(LeavesOf(b_, operand), std::back_inserter(leaves));
    return leaves;
  }

  // Transfers between two devices.

  void Send(const Exprs& leaves, Expr peer, Expr tag) {
    for (const Expr& x : leaves) {
      if (!x->shape().is_array()) continue;
      Call(Primitive::kSend, Shape(), {peer.Reshape({1}), tag, x}, Describe(x->shape()));
    }
  }

  Exprs Receive(const Shape& shape, Expr peer, Expr tag) {
    Exprs leaves;
    for (const Shape& leaf : shape.WithoutLayout().Leaves()) {
      leaves.push_back(leaf.is_array()
                           ? Call(Primitive::kRecv, leaf, {peer.Reshape({1}), tag}, Describe(leaf))
                           : Expr(b_, Zeros(b_, leaf)));
    }
    return leaves;
  }

  absl::StatusOr<Exprs> Permute() {
    if (inst_.Has(attr::kPermuteSliceSizes)) {
      return UnsupportedError("a {} that writes slices in place is not supported", inst_.opcode());
    }
    HLOCC_ASSIGN_OR_RETURN(const Peers peers, DevicePeers(inst_));
    const Expr device = Device();
    const Expr tag = Int(kPermuteTag);
    const Exprs leaves = OperandLeaves();
    Send(leaves, Table(peers.targets).At(device), tag);
    return Receive(inst_.Is(kCollectivePermute) ? inst_.shape() : inst_.shape().element(1),
                   Table(peers.sources).At(device), tag);
  }

  Result StartTransfer() {
    HLOCC_ASSIGN_OR_RETURN(const Peers peers, DevicePeers(inst_));
    const int64_t tag =
        shared_.tags.try_emplace(inst_.Get(attr::kChannelId), shared_.tags.size() + 1)
            .first->second;
    if (tag > kMaxTag) return LimitError("a module may use {} channels for send and recv", kMaxTag);
    const Expr device = Device();
    Exprs parts = ElementsOf(b_, Zeros(b_, inst_.shape()));
    if (inst_.Is(kSend)) {
      parts[0] = {b_, inst_.operand(0)};
      const Exprs leaves = LeavesOf(b_, parts[0]);
      const Expr peer = Table(peers.targets).At(device);
      Send(leaves, peer, Int(tag));
    } else {
      parts[1] = (Table(peers.sources).At(device) + (tag * kPeerLimit + 1)).As(parts[1]->type());
    }
    return b_.Tuple({parts.begin(), parts.end()});
  }

  Result FinishRecv() {
    if (inst_.operand(0)->shape().element(1) != Shape(ElementType::kU32)) {
      return Error("recv-done needs the tuple that a recv gives");
    }
    const Expr context = Expr(b_, b_.Element(inst_.operand(0), 1)).As(kS32);
    const Expr peer = context % kPeerLimit - 1;
    return FromLeaves(b_, inst_.shape(), Receive(inst_.shape(), peer, context / kPeerLimit));
  }

  // Collectives among groups.

  absl::Status FindGroup() {
    HLOCC_ASSIGN_OR_RETURN(std::vector<Dims> groups, GroupsOf(inst_));
    Dims group_of(shared_.devices, -1);
    for (int64_t i = 0; i < std::ssize(groups); ++i) {
      for (const int64_t device : groups[i]) group_of[device] = i;
      members_ = std::max(members_, std::ssize(groups[i]));
    }
    listed_groups_ = std::ssize(groups);
    for (int64_t device = 0; device < shared_.devices; ++device) {
      if (group_of[device] >= 0) continue;
      if (!inst_.Is(kCollectiveBroadcast)) return Error("device {} is in no replica group", device);
      group_of[device] = std::ssize(groups);
      groups.push_back({device});
    }
    Dims table;
    for (Dims& group : groups) {
      uneven_ |= std::ssize(group) != members_;
      group.resize(members_, -1);
      table.insert(table.end(), group.begin(), group.end());
    }
    const Expr device = Device();
    group_number_ = Table(group_of).At(device);
    group_ = Table(table).Reshape({std::ssize(groups), members_}).At(Expr(b_, group_number_));
    return absl::OkStatus();
  }

  Expr Exchange(Primitive primitive, Expr x, Expr argument) {
    const Dims sizes =
        primitive == Primitive::kAllGather ? Concat({members_}, x->dims()) : x->dims();
    return Call(primitive, Shape(x->type(), sizes), {group_, argument, x}, Describe(x->shape()));
  }
  Expr Gather(Expr x) { return Exchange(Primitive::kAllGather, x, Int(0)); }
  Expr Trade(Expr rows) { return Exchange(Primitive::kAllToAll, rows, Int(0)); }

  // Cuts `x` along `dim` into a row for each member.
  Expr Split(Expr x, int64_t dim) {
    Dims sizes = x->dims();
    sizes[dim] /= members_;
    sizes.insert(sizes.begin() + dim, members_);
    return {b_, b_.Transpose(x.Reshape(sizes), Concat({dim}, OtherDims(x->rank() + 1, {dim})))};
  }

  // The reverse.
  Expr Join(Expr rows, int64_t dim) {
    Dims sizes(rows->dims().begin() + 1, rows->dims().end());
    sizes[dim] *= members_;
    const Dims order = InversePermutation(Concat({dim}, OtherDims(rows->rank(), {dim})));
    return Expr(b_, b_.Transpose(rows, order)).Reshape(sizes);
  }

  // Combines the members' rows in the order of the group, so all of them get the same bits.
  Expr Fold(Expr rows) {
    Computation* reducer = inst_.Get(attr::kToApply);
    const Expr wide = rows.As(reducer->root()->type());
    Expr total = wide.At(0);
    for (int64_t i = 1; i < members_; ++i) {
      const Expr next(b_, b_.Op(kMap, Shape(total->type(), total->dims()), {total, wide.At(i)},
                                {attr::kDimensions(Iota(total->rank())), attr::kToApply(reducer)}));
      total = uneven_ ? (Expr(b_, group_).At(i) >= 0).Select(next, total) : next;
    }
    return total.As(rows->type());
  }

  Expr AllReduce(Expr x) {
    const std::optional<int64_t> op = BuiltInReduction(*inst_.Get(attr::kToApply), x->type());
    return op ? Exchange(Primitive::kAllReduce, x, Int(*op)) : Fold(Gather(x));
  }

  absl::StatusOr<Exprs> Broadcast(Exprs x) {
    Exprs roots(x.size(), Int(0));
    if (inst_.Get(attr::kHasDynamicRoot)) {
      const Expr given = x.back().Flat();
      x.pop_back();
      if (!IsInteger(given->type()) || given->dims()[0] != std::ssize(x)) {
        return Error("collective-broadcast needs an integer root for each of its arrays");
      }
      for (int64_t i = 0; i < std::ssize(x); ++i) roots[i] = given.At(i).As(kS32);
    }
    const Expr is_member = Expr(b_, group_number_) < listed_groups_;
    for (size_t i = 0; i < x.size(); ++i) {
      const Expr value = Exchange(Primitive::kBroadcast, x[i], is_member.Select(roots[i], Int(0)));
      x[i] = is_member.Select(value, Zeros(b_, x[i]->shape()));
    }
    return x;
  }

  absl::StatusOr<Exprs> RaggedAllToAll(Exprs x) {
    HLOCC_RETURN_IF_ERROR(CheckRaggedRows(inst_));
    const int64_t runs = x[2]->shape().element_count();
    if (runs % members_ != 0) {
      return Error("ragged-all-to-all cannot share {} runs among {} devices", runs, members_);
    }
    const Dims sizes = {members_, runs / members_};
    for (const int i : {2, 3, 4}) x[i] = Trade(AsIndex(x[i]).Reshape(sizes));
    x[2] = x[2] + IndexIota(b_, sizes, 0) * x[0]->dims()[0];
    x[0] = Join(Gather(x[0]), 0);
    return Exprs{{b_, CopyRuns(b_, x)}};
  }

  absl::StatusOr<Exprs> InGroups(const Shape& shape) {
    if (inst_.Has(attr::kToApply)) HLOCC_RETURN_IF_ERROR(CheckReducer(inst_));
    HLOCC_RETURN_IF_ERROR(FindGroup());
    Exprs x = OperandsOf(b_, inst_);
    if (inst_.Is(kCollectiveBroadcast)) return Broadcast(x);
    if (inst_.Is(kAllReduce) || inst_.Is(kAllReduceStart)) {
      for (Expr& array : x) array = AllReduce(array);
      return x;
    }
    if (uneven_) return Error("the groups of {} must be of one size", inst_.opcode());
    if (inst_.Is(kRaggedAllToAll)) return RaggedAllToAll(x);
    if (!inst_.Has(attr::kDimensions)) {  // An all-to-all with an operand for each member.
      if (std::ssize(x) != members_) {
        return Error("all-to-all has {} operands for groups of {} devices", x.size(), members_);
      }
      const Expr rows = Trade(Stack(b_, x, 0));
      for (int64_t i = 0; i < members_; ++i) x[i] = rows.At(i);
      return x;
    }
    const int64_t dim = inst_.Get(attr::kDimensions)[0];
    const std::vector<Shape> declared = shape.Leaves();
    for (size_t i = 0; i < x.size(); ++i) {
      const Shape operand = x[i]->shape();
      if (inst_.Is(kAllGather) || inst_.Is(kAllGatherStart)) {
        x[i] = Join(Gather(x[i]), dim);
      } else if (operand.dim(dim) % members_ == 0) {
        const Expr rows = Trade(Split(x[i], dim));
        x[i] = inst_.Is(kAllToAll) ? Join(rows, dim) : Fold(rows);
      } else {
        return Error("{} cannot split dimension {} of {} among {} devices", inst_.opcode(), dim,
                     operand, members_);
      }
      if (x[i]->shape() != declared[i]) {
        return Error("{} of {} among {} devices gives {}, not {}", inst_.opcode(), operand,
                     members_, x[i]->shape(), declared[i]);
      }
    }
    return x;
  }

  Builder& b_;
  const Instruction& inst_;
  SharedParts& shared_;

  int64_t members_ = 0;  // Of the largest group.
  bool uneven_ = false;
  int64_t listed_groups_ = 0;  // Those after them hold the devices that the text leaves out.
  Instruction* group_number_ = nullptr;
  Instruction* group_ = nullptr;  // This device's, padded with -1.
};

// Whether it is the border of a shard_map's body, in text from before partitioning.
bool ChangesToShards(const Instruction& inst) {
  constexpr std::string_view kTargets[] = {"xla.sdy.GlobalToLocalShape", "SPMDFullToShardShape",
                                           "xla.sdy.LocalToGlobalShape", "SPMDShardToFullShape"};
  return inst.Is(kCustomCall) && Contains(kTargets, inst.Get(attr::kCustomCallTarget));
}

absl::Status CheckIsPartitioned(const Module& module) {
  for (const Computation* computation : module.Computations()) {
    for (const Instruction* inst : computation->instructions()) {
      if (!ChangesToShards(*inst) || (HasOneDevice(module) && CheckRunnable(*inst).ok())) continue;
      return UnsupportedErrorAt(
          inst->location(),
          "this shard_map has not been partitioned; export the text of "
          "jax.jit(f).lower(...).compile().runtime_executable().hlo_modules()[0], "
          "printed with print_large_constants");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckValues(const Instruction& inst) {
  std::vector<Shape> shapes = {inst.shape()};
  for (const Instruction* operand : inst.operands()) shapes.push_back(operand->shape());
  for (const Shape& leaf : Shape::Tuple(std::move(shapes)).Leaves()) {
    if (leaf.is_token() || (leaf.is_array() && leaf.is_static() && leaf.rank() < Shape::kMaxRank))
      continue;
    return UnsupportedError("{} cannot pass {} between devices", inst.opcode(), leaf);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<bool> ExpandCollectives(Module& module) {
  HLOCC_RETURN_IF_ERROR(CheckIsPartitioned(module));
  if (HasOneDevice(module)) return false;
  SharedParts shared;
  HLOCC_ASSIGN_OR_RETURN(shared.devices, CountDevices(module));
  const bool pruned = module.RemoveUnusedComputations();
  const auto expand = [&](Builder& b, Instruction* inst) -> Result {
    if (!InvolvesDevices(*inst) || inst->Is(kCustomCall)) return nullptr;
    const absl::Status status = CheckValues(*inst);
    const Result value = status.ok() ? Expander(b, *inst, shared).Expand() : status;
    if (!value.ok()) return Locate(value.status(), inst->location());
    // The copy keeps the declared layout, which a bitcast may read.
    return inst->shape().is_array() ? b.Op(kCopy, inst->shape(), {*value}) : *value;
  };
  HLOCC_ASSIGN_OR_RETURN(const bool changed, Rewrite(module, expand));
  if (changed) module.RemoveUnusedComputations();
  return pruned || changed;
}

}  // namespace hlocc
