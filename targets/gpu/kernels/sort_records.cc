#include "targets/gpu/kernels/sort_records.h"

#include "targets/codegen/arithmetic/comparators.h"
#include "targets/codegen/arithmetic/elementwise_ops.h"

namespace hlocc {
namespace {

using lanes::Lanes;

Lanes UnsignedMin(Lanes x, Lanes y) { return lanes::Intrinsic(llvm::Intrinsic::umin, {x, y}); }

}  // namespace

Lanes RecordFormat::RowStart(Lanes row, int64_t length) const {
  return Quotient(row, stride_) * (length * stride_) + Remainder(row, stride_);
}

Lanes RecordFormat::KeyOf(ThreadCode& code, const PackedKey& packed,
                          absl::FunctionRef<Lanes(int64_t operand)> element) {
  const SortKey& key = packed.key;
  auto parameter = [&](int64_t number) { return element(number / 2).value(); };
  const Lanes value = key.value == nullptr
                          ? element(0)
                          : code.Of(EmitInComparator(code.arithmetic(), *key.value, 1, parameter));
  const Lanes bits = OrderedBits(packed.part == Part::kWhole  ? value
                                 : packed.part == Part::kReal ? Real(value)
                                                              : Imag(value),
                                 packed.type, key.descending, key.total_order);
  return ShiftRightLogical(bits, bits.bits() - KeyBits(packed.type));
}

Record RecordFormat::Make(ThreadCode& code, Lanes row_start, Lanes position) const {
  const std::vector<ArrayRef>& operands = code.function().inputs();
  const Lanes offset = row_start + position * stride_;
  Record record = {Resize(has_keys() ? position : offset, BitWidth(fields_[0]))};
  for (int64_t operand : carried_) record.push_back(code.Load(operands[operand], offset));
  auto element = [&](int64_t operand) { return code.Read(operands[operand], offset); };
  for (const PackedKey& key : keys_) {
    const size_t field = key.field;
    const Lanes bits = Resize(KeyOf(code, key, element), BitWidth(fields_[field])) << key.shift;
    if (field == record.size()) {
      record.push_back(bits);
    } else {
      record[field] = record[field] | bits;
    }
  }
  return record;
}

Record RecordFormat::PadUnless(Lanes real, Record record) const {
  for (Lanes& word : std::span(record).first(has_keys() ? record.size() : 1)) {
    word = Select(real, word, word.With(llvm::Constant::getAllOnesValue(word.type())));
  }
  return record;
}

Lanes RecordFormat::OffsetInRow(ThreadCode& code, const Record& record, Lanes row_start) const {
  if (!has_keys()) return code.AsInt(record[0]) - row_start;
  return code.AsInt(record[0] & ((uint64_t{1} << position_bits_) - 1)) * stride_;
}

Lanes RecordFormat::CallComparator(ThreadCode& code, const Record& a, const Record& b) const {
  auto element = [&](int64_t parameter) {
    const Record& record = parameter % 2 == 0 ? a : b;
    const ArrayRef& operand = code.function().inputs()[parameter / 2];
    if (const int64_t field = IndexOf(carried_, parameter / 2); field >= 0) {
      return code.arithmetic().FromStorage(record[field + 1].value(), operand.type);
    }
    const Lanes last = lanes::Term(rows_ * length_ - 1).Like(record[0]);
    return code.Read(operand, code.AsInt(UnsignedMin(record[0], last))).value();
  };
  const Instruction& root = *inst_.Get(attr::kToApply)->root();
  return code.Of(EmitInComparator(code.arithmetic(), root, 1, element));
}

Lanes RecordFormat::Before(ThreadCode& code, std::span<const Lanes> a,
                           std::span<const Lanes> b) const {
  Lanes before = Below(a[0], b[0]);
  if (has_keys()) {
    for (size_t i = 1; i < a.size(); ++i) before = Below(a[i], b[i]) | (Equal(a[i], b[i]) & before);
    return before;
  }
  Record later;
  Record earlier;
  for (size_t i = 0; i < a.size(); ++i) {
    later.push_back(Select(before, b[i], a[i]));
    earlier.push_back(Select(before, a[i], b[i]));
  }
  const Lanes is_real = NotEqual(~later[0], 0);
  return before ^ (is_real & CallComparator(code, later, earlier));
}

void RecordFormat::Order(ThreadCode& code, std::span<Lanes> a, std::span<Lanes> b) const {
  const Lanes in_order = Before(code, a, b);
  for (size_t i = 0; i < a.size(); ++i) {
    const Lanes first = Select(in_order, a[i], b[i]);
    b[i] = Select(in_order, b[i], a[i]);
    a[i] = first;
  }
}

Record LoadRecord(ThreadCode& code, const RecordArrays& arrays, Lanes offset) {
  Record record;
  for (const ArrayRef& array : arrays) record.push_back(code.Load(array, offset));
  return record;
}

void StoreRecord(ThreadCode& code, const RecordArrays& arrays, Lanes offset,
                 std::span<const Lanes> record) {
  for (size_t i = 0; i < arrays.size(); ++i) code.Store(arrays[i], offset, record[i]);
}

}  // namespace hlocc
