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
#include "targets/gpu/planning/gpu_request.h"

namespace hlocc {

class RecordLayout {
 public:
  enum class Part : uint8_t { kWhole, kReal, kImaginary };
  // A key, or one part of a complex key, and its place in the record.
  struct PackedKey {
    SortKey key;  // For a topk, with no instruction: it is the operand.
    ElementType type;
    Part part;
    size_t field;
    int shift;
  };

  explicit RecordLayout(const Instruction& inst);

  const Instruction& instruction() const { return inst_; }
  int64_t rows() const { return rows_; }
  int64_t length() const { return length_; }  // Of a row of the operands.
  int64_t stride() const { return stride_; }  // Between its elements.
  int64_t wanted() const { return wanted_; }  // The length of a row of the results.

  const std::vector<ElementType>& fields() const { return fields_; }
  // If not, the order may be inconsistent.
  bool has_keys() const { return !keys_.empty(); }
  const std::vector<PackedKey>& keys() const { return keys_; }  // The least significant first.

  int64_t RecordsPerThread() const;
  int64_t MaxTileSize() const { return kBlockThreads * RecordsPerThread(); }

 protected:
  const Instruction& inst_;
  int64_t rows_;
  int64_t length_;
  int64_t stride_;
  int64_t wanted_;
  std::vector<ElementType> fields_;  // The least significant word, with the position, is first.
  int position_bits_;
  std::vector<PackedKey> keys_;
  Dims carried_;  // Without keys: the operand of each field after the first.

 private:
  void PackKeys(const std::vector<SortKey>& keys);
  void CarryOperands();
  int64_t bytes() const;
  // Roughly the instructions of one comparison.
  int64_t ComparisonSize() const;
};

// Rows of records in global memory.
struct RecordRows {
  int64_t length = 0;
  std::vector<ScratchArray> fields;  // None stands for the kernel's operands, or its results.
};

// What lies between the launches for rows that are longer than a tile.
struct SortStages : WorkspaceLayout {
  explicit SortStages(const RecordLayout& records);

  // The operands, and then the best of each tile of the rows before, for as long as that halves
  // them.
  std::vector<RecordRows> selections;
  // If the last of those still has several tiles: two copies of it, in which they are merged.
  std::optional<RecordRows> runs;
};

}  // namespace hlocc
