// A sort or a topk orders records, and then moves each original element once, bits unchanged.
//
// Where the comparator orders by keys, a record is the keys as unsigned numbers, followed by the
// position in the row, packed into as few words as hold them. An argsort of 512 bf16 values needs
// 16 + 9 bits: one register, ordered by `min` and `max`. No two records are equal, so any method
// of sorting them is stable.
//
// For another comparator, a record is the element's offset and the values that the comparator
// reads. It is only ever asked whether the later element comes before the earlier, as in a merge.
#pragma once

#include "passes/planning/sort_keys.h"
#include "targets/gpu/kernels/thread_code.h"

namespace hlocc {

// One value in storage form for each field.
using Record = std::vector<lanes::Lanes>;

class RecordFormat {
 public:
  using Lanes = lanes::Lanes;

  explicit RecordFormat(const Instruction& inst);

  int64_t rows() const { return rows_; }
  int64_t length() const { return length_; }  // Of a row of the operands.
  int64_t stride() const { return stride_; }  // Between its elements.
  // The offset of a row in an array whose rows have `length` elements.
  Lanes RowStart(Lanes row, int64_t length) const;

  const std::vector<ElementType>& fields() const { return fields_; }
  int64_t bytes() const;
  // If not, the order may be inconsistent.
  bool has_keys() const { return !keys_.empty(); }
  // Roughly the instructions of one comparison.
  int64_t ComparisonSize() const;

  Record Make(ThreadCode& code, Lanes row_start, Lanes position) const;
  // `record` if it is `real`, and otherwise one that comes after all those of elements.
  Record PadUnless(Lanes real, Record record) const;
  // Where the element is in the operands, counted from the start of its row.
  Lanes OffsetInRow(ThreadCode& code, const Record& record, Lanes row_start) const;

  Lanes Before(ThreadCode& code, std::span<const Lanes> a, std::span<const Lanes> b) const;
  // Exchanges the two if they are out of order.
  void Order(ThreadCode& code, std::span<Lanes> a, std::span<Lanes> b) const;

 private:
  // A key, or one part of a complex key, and its place in the record.
  struct PackedKey {
    SortKey key;  // For a topk, with no instruction: it is the operand.
    ElementType type;
    Lanes (*part)(Lanes);
    size_t field;
    int shift;
  };

  void PackKeys(const std::vector<SortKey>& keys);
  void CarryOperands();
  Lanes CallComparator(ThreadCode& code, const Record& a, const Record& b) const;

  const Instruction& inst_;
  int64_t rows_;
  int64_t length_;
  int64_t stride_;
  std::vector<ElementType> fields_;  // The least significant word, with the position, is first.
  int position_bits_;
  std::vector<PackedKey> keys_;
  Dims carried_;  // Without keys: the operand of each field after the first.
};

// An array for each field, in shared or global memory.
using RecordArrays = std::vector<ArrayRef>;
Record LoadRecord(ThreadCode& code, const RecordArrays& arrays, lanes::Lanes offset);
void StoreRecord(ThreadCode& code, const RecordArrays& arrays, lanes::Lanes offset,
                 std::span<const lanes::Lanes> record);

}  // namespace hlocc
