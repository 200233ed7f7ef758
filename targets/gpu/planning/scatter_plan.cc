#include "targets/gpu/planning/scatter_plan.h"

#include "lib/analysis/reducer.h"
#include "passes/planning/scatter_geometry.h"

namespace hlocc {
namespace {

bool MayCollide(const Instruction& scatter) {
  const ScatterGeometry geometry(scatter);
  const int64_t batches =
      Product(Pick(scatter.operand(0)->dims(), scatter.Get(attr::kInputBatchingDims)));
  return !scatter.Get(attr::kUniqueIndices) &&
         Product(Pick(geometry.update_sizes(), geometry.BatchDims())) > batches;
}

// The order of a sum of floats shows in its last bits, so --fp=strict keeps it.
bool CanBeAtomic(const Instruction& scatter, FpMode fp) {
  const auto ops = SimpleReducerOps(*scatter.Get(attr::kToApply));
  const ElementType type = scatter.operand(0)->type();
  const bool has_exchange = ByteWidth(type) >= 2 && ByteWidth(type) <= 8;
  return ops && ops->size() == 1 && has_exchange && (fp != FpMode::kStrict || IsInteger(type));
}

bool Overwrites(const Instruction& scatter) {
  const Instruction* root = scatter.Get(attr::kToApply)->root();
  const int64_t count = scatter.operand_count() / 2;
  for (int64_t i = 0; i < count; ++i) {
    const Instruction* result = root->Is(Opcode::kTuple) ? root->operand(i) : root;
    if (!result->Is(Opcode::kParameter) || result->Get(attr::kParameterNumber) != count + i) {
      return false;
    }
  }
  return true;
}

}  // namespace

ScatterTables::ScatterTables(const Instruction& scatter, Collisions collisions)
    : colliding(ScatterGeometry(scatter).CollidingDims()),
      chosen(Concat(scatter.Get(attr::kInputBatchingDims),
                    scatter.Get(attr::kScatterDimsToOperandDims))),
      turns(Product(Pick(scatter.operands().back()->dims(), colliding))),
      overwrites(Overwrites(scatter)) {
  if (collisions != Collisions::kInOrder) return;
  auto table = [&](int64_t size) {
    return Reserve(Shape(turns <= INT32_MAX ? ElementType::kS32 : ElementType::kS64, {size}));
  };
  const int64_t places = Product(Pick(scatter.operand(0)->dims(), chosen));
  owners = table(places);
  if (overwrites) return;
  heads = table(places);
  links = table(turns);
  successors = table(turns);
}

absl::Status PlanScatterKernel(const GpuRequest& request, KernelPlan& plan) {
  const Instruction& scatter = request.kernel.root();
  const bool may_collide = MayCollide(scatter);
  const bool can_be_atomic = CanBeAtomic(scatter, request.fp);
  plan.collisions = request.given.collisions.value_or(!may_collide    ? Collisions::kNone
                                                      : can_be_atomic ? Collisions::kAtomic
                                                                      : Collisions::kInOrder);
  if (plan.collisions == Collisions::kNone && may_collide) return Error("its updates may collide");
  if (plan.collisions == Collisions::kAtomic && !can_be_atomic)
    return Error("its updates cannot be applied atomically");
  plan.scratch_bytes = ScatterTables(scatter, *plan.collisions).scratch_bytes;
  return absl::OkStatus();
}

absl::Status PlanSelectAndScatterKernel(const GpuRequest& request, KernelPlan& plan) {
  plan.scratch_bytes = SelectedElements(request.kernel.root()).shape.byte_size();
  return absl::OkStatus();
}

}  // namespace hlocc
