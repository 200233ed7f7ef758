#include "targets/gpu/planning/radix_plan.h"

#include "targets/gpu/planning/tuning.h"

namespace hlocc {
namespace {

namespace t = gpu_tuning;

constexpr int64_t kMaxLength = INT32_MAX - (1 << 16);  // Positions have 32 bits, even in padding.

// Of one element of each operand, as they are in registers.
int64_t ElementBytes(const Instruction& sort) {
  int64_t bytes = 0;
  for (const Instruction* operand : sort.operands())
    bytes += std::max(ByteWidth(operand->type()), 4);
  return bytes;
}

int CountPasses(const RecordLayout& records) {
  int passes = 0;
  for (const RecordLayout::PackedKey& key : records.keys()) passes += DigitsIn(key);
  return passes;
}

}  // namespace

int DigitsIn(const RecordLayout::PackedKey& key) {
  return static_cast<int>(CeilDiv(KeyBits(key.type), kMaxDigitBits));
}

int DigitBits(const RecordLayout::PackedKey& key) {
  return static_cast<int>(CeilDiv(KeyBits(key.type), DigitsIn(key)));
}

bool SortsByRadix(const RecordLayout& records) {
  const Instruction& inst = records.instruction();
  if (!inst.Is(Opcode::kSort) || !records.has_keys() || records.length() > kMaxLength) return false;
  if (ElementBytes(inst) > t::kMaxRecordBytes) return false;
  const int merges = Log2(PowerOfTwoAbove(CeilDiv(records.length(), records.MaxTileSize())));
  return merges > 0 && CountPasses(records) * t::kRadixPassCost <= t::kTileSortCost + merges;
}

RadixStages::RadixStages(const RecordLayout& records) : passes(CountPasses(records)) {
  const Instruction& sort = records.instruction();
  const int64_t rows = records.rows();
  per_thread = std::min(t::kRadixBytesInThread / ElementBytes(sort), t::kMostRecordsInThread);
  tile = per_thread * kDigitValues;
  tiles = CeilDiv(records.length(), tile);

  counts = Reserve(Shape(ElementType::kS32, {rows, kDigitValues, tiles}));
  totals = Reserve(Shape(ElementType::kS32, {rows, kDigitValues}));
  for (int copy : {0, 1}) {
    const bool is_needed = copy == 1 ? passes > 1 : passes > 2 && records.stride() > 1;
    if (!is_needed) continue;
    for (const Instruction* operand : sort.operands())
      copies[copy].push_back(Reserve(Shape(operand->type(), {rows, records.length()})));
  }
}

}  // namespace hlocc
