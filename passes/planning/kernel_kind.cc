#include "passes/planning/kernel_kind.h"

#include <algorithm>

#include "lib/analysis/reducer.h"
#include "lib/ir/custom_call.h"
#include "passes/planning/attention_form.h"

namespace hlocc {
namespace {

// With this few rows a product reads each element of the other matrix once anyway.
constexpr int64_t kMaxSkinnyRows = 4;
constexpr int64_t kMinProductVolume = 2048;

// An update that covers most of a large array, at a known place, is a stencil step more often
// than not. It then reads its neighbours, and is better done out of place in one pass.
bool RewritesWholeArray(const Instruction& update) {
  const int64_t count = update.shape().element_count();
  return count > 64 && 2 * update.operand(1)->shape().element_count() > count &&
         std::all_of(update.operands().begin() + 2, update.operands().end(),
                     [](const Instruction* start) { return start->Is(Opcode::kConstant); });
}

// Whether a dot's narrow integers lie as [K/4,N,4], in the groups that an instruction multiplies.
// That gains from a register tile with any number of rows.
bool HasInterleavedWeights(const Instruction& inst) {
  if (!inst.Is(Opcode::kDot) || !IsInteger(inst.type()) || inst.shape().element_count() == 0)
    return false;
  const Instruction& weights = *inst.operand(1);
  const Dims& summed = inst.Get(attr::kRhsContractingDims);
  return IsInteger(weights.type()) && BitWidth(weights.type()) <= 16 && summed.size() > 1 &&
         summed.back() == weights.rank() - 1 && !Contains(summed, weights.rank() - 2) &&
         Contains(Dims{2, 4, 8}, weights.dims().back()) &&
         AreLargeMatrices(kMaxSkinnyRows + 1,
                          Product(Pick(inst.dims(), DimsOfProduct(inst).columns)),
                          Product(FoldSizes(inst)));
}

std::optional<KernelKind> RoutineOf(const Instruction& inst) {
#define HLOCC_KERNEL(Name, spelling)
#define HLOCC_LIBRARY_KERNEL(Name, spelling, condition) \
  if (condition) return KernelKind::k##Name;
#include "lib/ir/kernel_kinds.def"
  return std::nullopt;
}

// Follows element `index` of `from` to the root, through ops that map elements one to one.
std::optional<Index> Forward(IndexContext& context, const Kernel& kernel, const Instruction* from,
                             const Index& index) {
  absl::flat_hash_map<const Instruction*, Index> reached = {{from, index}};
  for (const Instruction* inst : kernel.body()) {
    for (const Instruction* operand : inst->operands()) {
      auto found = reached.find(operand);
      if (found == reached.end()) continue;
      if (auto next = ForwardIndex(context, *inst, found->second)) reached[inst] = *next;
      break;
    }
  }
  auto found = reached.find(&kernel.root());
  return found == reached.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace

bool IsView(const Instruction& inst) {
  return inst.Is(Opcode::kReshape) || inst.Is(Opcode::kCopy) || inst.Is(Opcode::kOptBarrier);
}

bool IsKernel(const Instruction& inst) {
  return !IsView(inst) &&
         (HasIndexMap(inst) || inst.Is(Opcode::kFusion) || KindOfRoot(inst) != KernelKind::kLoop);
}

bool IsTileFusion(const Instruction& inst) {
  return inst.Is(Opcode::kFusion) && !PlanOf(inst).tile.empty();
}

KernelKind KindOfRoot(const Instruction& root) {
  if (root.Is(Opcode::kDynamicUpdateSlice) && !RewritesWholeArray(root)) return KernelKind::kUpdate;
  if (root.Is(Opcode::kScatter)) return KernelKind::kScatter;
  if (root.Is(Opcode::kSelectAndScatter)) return KernelKind::kSelectAndScatter;
  if (MatchCumulative(root)) return KernelKind::kCumulative;
  return RoutineOf(root).value_or(KernelKind::kLoop);
}

KernelKind KindOf(const Kernel& kernel) {
  const Instruction& inst = kernel.instruction();
  if (IsTileFusion(inst)) return KernelKind::kTiles;
  if (FindProduct(kernel) != nullptr) return KernelKind::kProduct;
  if (IsAttention(inst)) return KernelKind::kAttention;
  const Instruction& root = kernel.root();
  if (inst.Is(Opcode::kFusion) && &root != inst.Get(attr::kCalls)->root()) return KernelKind::kLoop;
  const KernelKind kind = KindOfRoot(root);
  if (kind == KernelKind::kUpdate && kernel.InputNumber(root.operand(0)) < 0) {
    return KernelKind::kLoop;
  }
  return kind;
}

bool IsRoutine(KernelKind kind) {
  constexpr bool kIsRoutine[] = {
#define HLOCC_KERNEL(Name, spelling) false,
#define HLOCC_LIBRARY_KERNEL(Name, spelling, condition) true,
#include "lib/ir/kernel_kinds.def"
  };
  return kIsRoutine[static_cast<int>(kind)];
}

std::vector<const Instruction*> OuterFolds(const Kernel& kernel) {
  std::vector<const Instruction*> folds;
  if (std::ranges::none_of(kernel.body(), [](auto* inst) { return IsLongFold(*inst); }))
    return folds;
  const bool is_running = KindOf(kernel) == KernelKind::kCumulative;
  absl::flat_hash_set<const Instruction*> outside;
  for (const Element& output : kernel.OutputsAt({})) outside.insert(output.inst);
  for (auto inst = kernel.body().rbegin(); inst != kernel.body().rend(); ++inst) {
    if (!outside.contains(*inst)) continue;
    if (IsLongFold(**inst) && !(is_running && *inst == &kernel.root())) {
      folds.insert(folds.begin(), *inst);
    } else {
      outside.insert((*inst)->operands().begin(), (*inst)->operands().end());
    }
  }
  return folds;
}

int64_t OverwrittenOperands(const Instruction& root) {
  const KernelKind kind = KindOfRoot(root);
  return kind == KernelKind::kUpdate    ? 1
         : kind == KernelKind::kScatter ? root.operand_count() / 2
                                        : 0;
}

const Instruction* UpdatedOperand(const Instruction& inst) {
  if (!IsKernel(inst)) return nullptr;
  const Kernel kernel(inst);
  if (!kernel.root().Is(Opcode::kDynamicUpdateSlice) || KindOf(kernel) != KernelKind::kUpdate)
    return nullptr;
  return inst.operand(kernel.InputNumber(kernel.root().operand(0)));
}

bool ReadsUpdatedWindow(const Instruction& read, const Instruction& update) {
  if (!update.Is(Opcode::kDynamicUpdateSlice) || !read.Is(Opcode::kDynamicSlice)) return false;
  Operands place = update.operands();
  place.erase(place.begin() + 1);
  return read.operands() == place && read.dims() == update.operand(1)->dims();
}

ProductDims DimsOfProduct(const Instruction& product) {
  if (product.Is(Opcode::kConvolution)) {
    const ConvLabels& labels = product.Get(attr::kDimLabels);
    return {.rows = OtherDims(product.rank(), {labels.output_feature}),
            .columns = {labels.output_feature},
            .groups = product.Get(attr::kFeatureGroupCount) * product.Get(attr::kBatchGroupCount)};
  }
  const int64_t batch = std::ssize(product.Get(attr::kLhsBatchDims));
  const int64_t left =
      product.operand(0)->rank() - std::ssize(product.Get(attr::kLhsContractingDims));
  return {.batch = Iota(batch),
          .rows = OtherDims(left, Iota(batch)),
          .columns = OtherDims(product.rank(), Iota(left))};
}

bool AreLargeMatrices(int64_t rows, int64_t columns, int64_t depth) {
  return std::min(rows, columns) > kMaxSkinnyRows && depth > 2 &&
         rows * columns >= CeilDiv(kMinProductVolume, depth);
}

bool HasLargeMatrices(const Instruction& inst) {
  if (!inst.Is(Opcode::kDot) && !inst.Is(Opcode::kConvolution)) return false;
  if (inst.shape().element_count() == 0 || inst.operand(0)->shape().element_count() == 0) {
    return false;
  }
  const ProductDims dims = DimsOfProduct(inst);
  const int64_t m = Product(Pick(inst.dims(), dims.rows));
  const int64_t n = Product(Pick(inst.dims(), dims.columns)) / dims.groups;
  return AreLargeMatrices(m, n, Product(FoldSizes(inst)));
}

bool IsMatrixProduct(const Instruction& inst) {
  if (!HasLargeMatrices(inst)) return HasInterleavedWeights(inst);
  const ElementType type = AccumulatorType(inst);
  return IsFloat(type) || IsInteger(type);
}

const Instruction* FindProduct(const Kernel& kernel) {
  const Instruction* product = nullptr;
  for (const Instruction* inst : kernel.body()) {
    if (IsMatrixProduct(*inst) && product == nullptr) {
      product = inst;
    } else if (IsFold(*inst) || inst->Is(Opcode::kScatter) || inst->Is(Opcode::kSelectAndScatter) ||
               inst->Is(Opcode::kFusion)) {
      return nullptr;
    }
  }
  if (product == nullptr || product == &kernel.instruction()) return product;
  return MapsOneToOne(kernel, *product) ? product : nullptr;
}

bool MapsOneToOne(const Kernel& kernel, const Instruction& member) {
  IndexContext context;
  const Index point = context.Variables(member.dims());
  const std::optional<Index> output = Forward(context, kernel, &member, point);
  if (!output) return false;
  const Footprint footprint = Trace(context, kernel, kernel.OutputsAt(*output), &member);
  return std::ranges::all_of(footprint.loads, [&](const Footprint::Load& load) {
    return load.source != &member || load.Address() == Linearize(point, member.dims());
  });
}

const Dims& IterationSizes(const Kernel& kernel) {
  const Instruction* product = FindProduct(kernel);
  return product != nullptr ? product->dims() : ResultDims(kernel.root());
}

Index OutputIndex(IndexContext& context, const Kernel& kernel, const Instruction* product,
                  const Index& point) {
  return product == nullptr ? point : Forward(context, kernel, product, point).value();
}

}  // namespace hlocc
