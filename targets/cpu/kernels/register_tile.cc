#include "targets/cpu/kernels/register_tile.h"

#include "targets/codegen/elements/grouped_taps.h"

namespace hlocc {

RegisterTile::RegisterTile(llvm::IRBuilder<>& b, ElementwiseEmitter& arithmetic,
                           const ProductPlan& plan, const Multiplier& multiplier)
    : b_(b),
      arithmetic_(arithmetic),
      plan_(plan),
      instruction_(*multiplier.instruction),
      type_(multiplier.sum),
      rows_are_first_(instruction_.operands[0] == instruction_.operands[1] ||
                      plan.transposed == multiplier.is_swapped),
      spread_(multiplier.spread),
      columns_(instruction_.steps == 1 ? static_cast<int>(plan.lanes) : instruction_.columns()),
      parts_(plan.lanes / columns_),
      registers_(CeilDiv(plan.rows, instruction_.rows) * plan.vectors * parts_,
                 llvm::Constant::getNullValue(RegisterType(
                     b.getContext(), type_, columns_ * spread_ * instruction_.rows))) {}

void RegisterTile::Multiply(absl::FunctionRef<llvm::Value*(int64_t)> row, const Values& columns) {
  const int width = columns_ * spread_ * instruction_.steps;
  Values parts;
  for (llvm::Value* vector : columns) {
    vector = Splat(b_, vector, static_cast<int>(parts_) * width);
    for (int part = 0; part < parts_; ++part)
      parts.push_back(parts_ == 1 ? vector : SliceLanes(b_, vector, part * width, width));
  }
  auto sum = registers_.begin();
  for (int64_t first = 0; first < plan_.rows; first += instruction_.rows) {
    llvm::Value* rows = RowOperand(row, first);
    for (llvm::Value* part : parts) {
      *sum = Apply(rows, part, *sum);
      ++sum;
    }
  }
}

llvm::Value* RegisterTile::RowOperand(absl::FunctionRef<llvm::Value*(int64_t)> row, int64_t first) {
  if (spread_ > 1) {
    return Shuffle(b_, Splat(b_, row(first), spread_), nullptr, columns_ * spread_,
                   [&](int lane) { return lane % spread_; });
  }
  if (instruction_.steps == 1) return Splat(b_, row(first), columns_);
  // As one integer, a group is broadcast straight from memory.
  llvm::Type* word = b_.getIntNTy(instruction_.steps * BitWidth(instruction_.operands[0]));
  auto group = [&](int64_t i) {
    return b_.CreateBitCast(Splat(b_, row(std::min(i, plan_.rows - 1)), instruction_.steps), word);
  };
  if (instruction_.rows == 1) return Splat(b_, group(first), columns_);
  llvm::Value* groups = llvm::PoisonValue::get(llvm::FixedVectorType::get(word, instruction_.rows));
  for (int i = 0; i < instruction_.rows; ++i)
    groups = b_.CreateInsertElement(groups, group(first + i), i);
  return groups;
}

llvm::Value* RegisterTile::Apply(llvm::Value* rows, llvm::Value* columns, llvm::Value* sum) {
  if (instruction_.intrinsic.empty()) return arithmetic_.Accumulate(type_, rows, columns, sum);
  rows = b_.CreateBitCast(rows, columns->getType());
  if (!rows_are_first_) std::swap(rows, columns);
  return MultiplyGroups(b_, instruction_, rows, columns, sum);
}

llvm::Value* RegisterTile::Sums(int64_t row, int64_t vector) {
  const int rows = instruction_.rows;
  const auto first = registers_.begin() + (row / rows * plan_.vectors + vector) * parts_;
  if (parts_ == 1) {
    // By steps, and then columns. LLVM would add neighbours with an instruction that has only 16
    // registers, and keep the sums in those.
    llvm::Value* sums = Shuffle(b_, *first, nullptr, columns_ * spread_, [&](int lane) {
      return lane % columns_ * spread_ + lane / columns_;
    });
    if (spread_ > 1) sums = b_.CreateFreeze(sums);
    for (int lanes = columns_ * spread_ / 2; lanes >= columns_; lanes /= 2) {
      sums =
          arithmetic_.Emit(Opcode::kAdd, type_,
                           {{SliceLanes(b_, sums, 0, lanes), SliceLanes(b_, sums, lanes, lanes)}});
    }
    return sums;
  }
  const int own = static_cast<int>(row % rows);
  const int parts = static_cast<int>(parts_);
  llvm::Value* all = Interleave(b_, Values(first, first + parts), columns_ * rows);
  return Shuffle(b_, all, nullptr, parts * columns_, [&](int lane) {
    const int column = lane % columns_;
    const int place = rows_are_first_ ? own * columns_ + column : column * rows + own;
    return place * parts + lane / columns_;
  });
}

}  // namespace hlocc
