#include "targets/gpu/planning/sort_plan.h"

#include "lib/ir/rewrite.h"
#include "targets/gpu/planning/radix_plan.h"
#include "targets/gpu/planning/tuning.h"

namespace hlocc {
namespace {

namespace t = gpu_tuning;

ElementType WordFor(int bits) { return bits <= 32 ? ElementType::kU32 : ElementType::kU64; }
int BitsFor(int64_t value) {
  return static_cast<int>(std::bit_width(static_cast<uint64_t>(value)));
}

}  // namespace

RecordLayout::RecordLayout(const Instruction& inst) : inst_(inst) {
  const Shape& shape = inst.operand(0)->shape();
  const bool is_topk = inst.Is(Opcode::kTopk);
  const int64_t dimension = is_topk ? shape.rank() - 1 : inst.Get(attr::kDimensions)[0];
  length_ = shape.dim(dimension);
  stride_ = RowMajorStrides(shape.dims())[dimension];
  rows_ = shape.element_count() / length_;
  wanted_ = is_topk ? inst.Get(attr::kK) : length_;
  position_bits_ = BitsFor(length_ - 1);
  PackKeys(is_topk ? std::vector<SortKey>{{nullptr, inst.Get(attr::kLargest), true}}
                   : FindSortKeys(*inst.Get(attr::kToApply)));
  if (!has_keys() || bytes() > t::kMaxRecordBytes) CarryOperands();
}

void RecordLayout::PackKeys(const std::vector<SortKey>& keys) {
  std::vector<int> used = {position_bits_};
  for (const SortKey& key : std::vector(keys.rbegin(), keys.rend())) {
    const ElementType whole = (key.value != nullptr ? key.value : inst_.operand(0))->type();
    const ElementType type = ComponentType(whole);
    auto pack = [&](Part part) {
      if (used.back() + KeyBits(type) > 64) used.push_back(0);
      keys_.push_back({key, type, part, used.size() - 1, used.back()});
      used.back() += KeyBits(type);
    };
    if (IsComplex(whole)) pack(Part::kImaginary);
    pack(IsComplex(whole) ? Part::kReal : Part::kWhole);
  }
  for (int bits : used) fields_.push_back(WordFor(bits));
}

void RecordLayout::CarryOperands() {
  keys_.clear();
  fields_ = {WordFor(BitsFor(rows_ * length_))};
  const Computation& comparator = *inst_.Get(attr::kToApply);
  const std::vector<Instruction*> parameters = comparator.Parameters();
  const Users users(comparator);
  for (int64_t i = 0; i < inst_.operand_count(); ++i) {
    const ElementType type = inst_.operand(i)->type();
    const bool is_read =
        !users.Of(parameters[2 * i]).empty() || !users.Of(parameters[2 * i + 1]).empty();
    if (!is_read || bytes() + std::max(ByteWidth(type), 4) > t::kMaxRecordBytes) continue;
    carried_.push_back(i);
    fields_.push_back(type);
  }
}

// As it is in registers.
int64_t RecordLayout::bytes() const {
  int64_t bytes = 0;
  for (ElementType type : fields_) bytes += std::max(ByteWidth(type), 4);
  return bytes;
}

int64_t RecordLayout::ComparisonSize() const {
  int64_t size = bytes() / 4;
  if (has_keys()) return size;
  for (const Instruction* inst : inst_.Get(attr::kToApply)->instructions()) {
    if (inst->IsElementwise()) size += ElementCost(*inst);
  }
  return size;
}

int64_t RecordLayout::RecordsPerThread() const {
  const int64_t size = ComparisonSize();
  if (size <= t::kMaxTinyComparison) return t::kMostRecordsInThread;
  const bool is_small = size <= t::kMaxSmallComparison && bytes() <= t::kMaxSmallRecordBytes;
  return t::kMostRecordsInThread / (is_small ? 2 : 4);
}

SortStages::SortStages(const RecordLayout& records) : selections{{records.length()}} {
  auto reserve = [&](int64_t length, int64_t copies) {
    RecordRows rows{length};
    for (ElementType type : records.fields())
      rows.fields.push_back(Reserve(Shape(type, {copies, records.rows(), length})));
    return rows;
  };
  const int64_t tile = records.MaxTileSize();
  while (selections.back().length > tile && 2 * records.wanted() <= tile)
    selections.push_back(reserve(CeilDiv(selections.back().length, tile) * records.wanted(), 1));
  if (selections.back().length > tile) runs = reserve(selections.back().length, 2);
}

absl::Status PlanSortKernel(const GpuRequest& request, KernelPlan& plan) {
  const RecordLayout records(request.kernel.instruction());
  plan.scratch_bytes = SortsByRadix(records) ? RadixStages(records).scratch_bytes
                                             : SortStages(records).scratch_bytes;
  return absl::OkStatus();
}

}  // namespace hlocc
