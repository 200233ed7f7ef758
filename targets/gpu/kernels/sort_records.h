// The code that makes and compares the records of a sort (targets/gpu/planning/sort_plan.h).
#pragma once

#include "targets/gpu/kernels/thread_code.h"
#include "targets/gpu/planning/sort_plan.h"

namespace hlocc {

// One value in storage form for each field.
using Record = std::vector<lanes::Lanes>;

class RecordFormat : public RecordLayout {
 public:
  using Lanes = lanes::Lanes;
  using RecordLayout::RecordLayout;

  // The offset of a row in an array whose rows have `length` elements.
  Lanes RowStart(Lanes row, int64_t length) const;

  // An unsigned number of KeyBits that is ordered as the key is. `element` gives an operand's
  // value.
  static Lanes KeyOf(ThreadCode& code, const PackedKey& packed,
                     absl::FunctionRef<Lanes(int64_t operand)> element);

  Record Make(ThreadCode& code, Lanes row_start, Lanes position) const;
  // `record` if it is `real`, and otherwise one that comes after all those of elements.
  Record PadUnless(Lanes real, Record record) const;
  // Where the element is in the operands, counted from the start of its row.
  Lanes OffsetInRow(ThreadCode& code, const Record& record, Lanes row_start) const;

  Lanes Before(ThreadCode& code, std::span<const Lanes> a, std::span<const Lanes> b) const;
  // Exchanges the two if they are out of order.
  void Order(ThreadCode& code, std::span<Lanes> a, std::span<Lanes> b) const;

 private:
  Lanes CallComparator(ThreadCode& code, const Record& a, const Record& b) const;
};

// An array for each field, in shared or global memory.
using RecordArrays = std::vector<ArrayRef>;
Record LoadRecord(ThreadCode& code, const RecordArrays& arrays, lanes::Lanes offset);
void StoreRecord(ThreadCode& code, const RecordArrays& arrays, lanes::Lanes offset,
                 std::span<const lanes::Lanes> record);

}  // namespace hlocc
