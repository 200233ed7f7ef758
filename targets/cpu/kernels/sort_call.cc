// Emits sort and topk around the routines that sort 64-bit records.
//
// A record holds a position in its low half, and up to 32 bits of a key in its high half, as an
// unsigned number in the key's order. Sorting is stable, so a wider key, or several, take one sort
// for each word, least significant first. The original elements move once, at the end. A topk sorts
// only the k that it has selected.
#include <llvm/IR/Module.h>

#include "targets/codegen/arithmetic/comparators.h"
#include "targets/codegen/arithmetic/elementwise_ops.h"
#include "targets/cpu/kernels/routine_call.h"
#include "targets/cpu/planning/sort_plan.h"
#include "targets/cpu/routines/layout.h"

namespace hlocc {
namespace {

using lanes::Lanes;

constexpr int kLanes = 8;
constexpr int kRecordBytes = 8;

// 32 bits or fewer of a key.
struct KeyWord {
  SortKey key;  // For a topk, with no instruction: it is the operand.
  ElementType type;
  bool is_low_half;
  Lanes (*part)(Lanes);  // Of a complex key, or null.

  int bits() const { return std::min(KeyBits(type), 32); }
};

class SortEmitter {
 public:
  explicit SortEmitter(const LibraryCall& call)
      : call_(call),
        b_(call.b()),
        emitter_(b_, call.context.options),
        plan_(PlanSort(call.inst)),
        is_topk_(call.inst.Is(Opcode::kTopk)) {
    const std::vector<SortKey> topk_key = {{nullptr, call.inst.Get(attr::kLargest), true}};
    for (const SortKey& key : llvm::reverse(is_topk_ ? topk_key : plan_.keys)) {
      const ElementType type = is_topk_ ? TypeOf(0) : key.value->type();
      auto add = [&](ElementType part_type, Lanes (*part)(Lanes)) {
        if (KeyBits(part_type) > 32) words_.push_back({key, part_type, true, part});
        words_.push_back({key, part_type, false, part});
      };
      if (IsComplex(type)) add(ComponentType(type), lanes::Imag);
      add(ComponentType(type), IsComplex(type) ? lanes::Real : nullptr);
    }
  }

  void EmitRow(Lanes row) {
    Lanes first = row * plan_.length;
    if (plan_.stride != 1) {
      const Lanes inner = row.With(b_.CreateURem(row.value(), b_.getInt64(plan_.stride)));
      first = (row - inner) * plan_.length + inner;
    }
    rows_.clear();
    for (size_t i = 0; i < call_.operands.size(); ++i) {
      rows_.push_back(ElementAddress(call_.operands[i], first, ByteWidth(TypeOf(i))));
    }
    if (plan_.moves_values) return SortValues(first);
    llvm::Value* sorted = words_.empty() ? SortByComparator() : SortByKeys();
    const int64_t count = is_topk_ ? call_.inst.Get(attr::kK) : plan_.length;
    WriteResults(sorted, is_topk_ ? row * count : first, count);
  }

 private:
  ElementType TypeOf(int64_t operand) const { return call_.inst.operand(operand)->type(); }

  llvm::Value* Address(llvm::Value* row, Lanes position, ElementType type) const {
    return ElementAddress(row, position, plan_.stride * ByteWidth(type));
  }

  Lanes Load(llvm::Value* row, Lanes position, ElementType type, int lanes) const {
    return position.With(b_.CreateAlignedLoad(StorageType(b_.getContext(), type, lanes),
                                              Address(row, position, type), llvm::Align(1)));
  }

  Lanes LoadRecord(llvm::Value* records, Lanes i) {
    return i.With(b_.CreateLoad(b_.getInt64Ty(), ElementAddress(records, i, kRecordBytes)));
  }

  void Store(Lanes value, llvm::Value* address) {
    b_.CreateAlignedStore(value.value(), address, llvm::Align(1));
  }

  // Visits a whole row, in vectors if it is contiguous. The last may overlap the one before.
  void ForVectors(absl::FunctionRef<void(Lanes, int)> body) {
    const int lanes = plan_.stride == 1 && plan_.length >= kLanes ? kLanes : 1;
    EmitLoop(call_.Int(0), call_.Int(plan_.length), lanes, [&](Lanes i) {
      body(plan_.length % lanes == 0 ? i : AtMost(i, plan_.length - lanes), lanes);
    });
  }

  // The whole key of `lanes` elements from `position` on.
  Lanes Key(const KeyWord& word, std::span<llvm::Value* const> rows, Lanes position, int lanes) {
    auto element = [&](int64_t parameter) {
      const ElementType type = TypeOf(parameter / 2);
      return emitter_.FromStorage(Load(rows[parameter / 2], position, type, lanes).value(), type);
    };
    const Lanes value = position.With(
        is_topk_ ? element(0) : EmitInComparator(emitter_, *word.key.value, lanes, element));
    return OrderedBits(word.part ? word.part(value) : value, word.type, word.key.descending,
                       word.key.total_order);
  }

  Lanes MakeRecords(const KeyWord& word, Lanes position, int lanes) {
    Lanes key = Key(word, rows_, position, lanes);
    key = key.bits() == 32 || word.is_low_half ? Resize(key, 64) << 32 : key & ~0xffffffffULL;
    if (lanes == 1) return key | position;
    return key | (key.With(b_.CreateVectorSplat(lanes, position.value())) +
                  key.With(b_.CreateStepVector(key.type())));
  }

  // Writes the positions of a topk's k elements to `records`.
  void SelectBest(llvm::Value* records) {
    const ElementType type = TypeOf(0);
    const uint64_t sign = uint64_t{1} << (BitWidth(type) - 1);
    const uint64_t flip = IsUnsigned(type) ? sign : 0;
    CallRoutine(b_, Format("top_k_{}", BitWidth(type)),
                {rows_[0], plan_.length, plan_.sorted, IsFloat(type) ? sign - 1 : 0,
                 call_.inst.Get(attr::kLargest) ? flip : ~flip, plan_.capacity,
                 call_.Scratch(plan_.selected_keys), records});
  }

  llvm::Value* SortRecords(llvm::Value* records, int key_bits) {
    if (plan_.by_insertion) {
      CallRoutine(b_, "insertion_sort", {records, plan_.sorted});
      return records;
    }
    return CallRoutine(b_, "radix_sort",
                       {records, call_.Scratch(plan_.other_records), call_.Scratch(plan_.counts),
                        plan_.sorted, key_bits},
                       b_.getPtrTy());
  }

  llvm::Value* SortByKeys() {
    llvm::Value* records = call_.Scratch(plan_.records);
    llvm::Value* order = plan_.capacity > 0 ? records : nullptr;
    if (plan_.capacity > 0) SelectBest(records);
    for (const KeyWord& word : words_) {
      if (order == nullptr) {
        ForVectors([&](Lanes i, int lanes) {
          Store(MakeRecords(word, i, lanes), ElementAddress(records, i, kRecordBytes));
        });
      } else {
        EmitLoop(call_.Int(0), call_.Int(plan_.sorted), 1, [&](Lanes i) {
          const Lanes record = MakeRecords(word, LoadRecord(order, i) & 0xffffffff, 1);
          Store(record, ElementAddress(records, i, kRecordBytes));
        });
      }
      order = SortRecords(records, word.bits());
    }
    return order;
  }

  void SortValues(Lanes first) {
    const int bytes = ByteWidth(TypeOf(0));
    CallRoutine(
        b_, Format("radix_sort_values_{}", 8 * bytes),
        {rows_[0], ElementAddress(call_.results[0], first, bytes), call_.Scratch(plan_.records),
         call_.Scratch(plan_.counts), plan_.length, words_[0].bits(), DefineKeyFunction()});
  }

  llvm::Function* NewCallback(const char* name, llvm::Type* result,
                              llvm::ArrayRef<llvm::Type*> parameters) const {
    auto* function =
        llvm::Function::Create(llvm::FunctionType::get(result, parameters, false),
                               llvm::Function::InternalLinkage, name, call_.context.module());
    llvm::BasicBlock::Create(b_.getContext(), "", function);
    return function;
  }

  // void (ptr values, ptr keys), for one block.
  llvm::Function* DefineKeyFunction() {
    llvm::Function* function = NewCallback("keys", b_.getVoidTy(), {b_.getPtrTy(), b_.getPtrTy()});
    const llvm::IRBuilderBase::InsertPointGuard guard(b_);
    b_.SetInsertPoint(&function->getEntryBlock());
    llvm::Value* values = function->getArg(0);
    EmitLoop(call_.Int(0), call_.Int(routines::kKeyBlock), kLanes, [&](Lanes i) {
      Store(Key(words_[0], {&values, 1}, i, kLanes), ElementAddress(function->getArg(1), i, 4));
    });
    b_.CreateRetVoid();
    return function;
  }

  // i32 (ptr rows, i64 i, i64 j), where `rows` has a pointer for each operand.
  llvm::Function* DefineComparator() {
    llvm::Function* function = NewCallback("comparator", b_.getInt32Ty(),
                                           {b_.getPtrTy(), b_.getInt64Ty(), b_.getInt64Ty()});
    const llvm::IRBuilderBase::InsertPointGuard guard(b_);
    b_.SetInsertPoint(&function->getEntryBlock());
    llvm::Value* less = EmitInComparator(
        emitter_, *call_.inst.Get(attr::kToApply)->root(), 1, [&](int64_t parameter) {
          const ElementType type = TypeOf(parameter / 2);
          llvm::Value* row = b_.CreateLoad(
              b_.getPtrTy(),
              b_.CreateConstGEP1_64(b_.getPtrTy(), function->getArg(0), parameter / 2));
          const Lanes position(call_.context, function->getArg(1 + parameter % 2));
          return emitter_.FromStorage(Load(row, position, type, 1).value(), type);
        });
    b_.CreateRet(b_.CreateZExt(less, b_.getInt32Ty()));
    return function;
  }

  llvm::Value* SortByComparator() {
    llvm::BasicBlock& entry = b_.GetInsertBlock()->getParent()->getEntryBlock();
    llvm::Value* rows = llvm::IRBuilder<>(&entry, entry.begin())
                            .CreateAlloca(llvm::ArrayType::get(b_.getPtrTy(), rows_.size()));
    for (size_t i = 0; i < rows_.size(); ++i) {
      b_.CreateStore(rows_[i], b_.CreateConstGEP1_64(b_.getPtrTy(), rows, i));
    }
    return CallRoutine(b_, "merge_sort",
                       {call_.Scratch(plan_.records), call_.Scratch(plan_.other_records),
                        plan_.length, DefineComparator(), rows},
                       b_.getPtrTy());
  }

  void WriteResults(llvm::Value* sorted, Lanes first, int64_t count) {
    auto store = [&](Lanes value, int64_t result, Lanes i) {
      const int64_t bytes = value.bits() / 8;
      Store(value, ElementAddress(ElementAddress(call_.results[result], first, bytes), i,
                                  bytes * plan_.stride));
    };
    EmitLoop(call_.Int(0), call_.Int(count), 1, [&](Lanes i) {
      const Lanes record = LoadRecord(sorted, i);
      const Lanes position = words_.empty() ? record : record & 0xffffffff;
      for (size_t k = 0; k < rows_.size(); ++k) store(Load(rows_[k], position, TypeOf(k), 1), k, i);
      if (is_topk_) store(Resize(position, 32), 1, i);
    });
  }

  const LibraryCall& call_;
  llvm::IRBuilder<>& b_;
  ElementwiseEmitter emitter_;
  const SortPlan plan_;
  const bool is_topk_;
  std::vector<KeyWord> words_;      // Least significant first.
  std::vector<llvm::Value*> rows_;  // The start of the current row of each operand.
};

}  // namespace

void EmitSortCall(const LibraryCall& call) {
  SortEmitter emitter(call);
  EmitLoop(call.begin, call.end, 1, [&](Lanes row) { emitter.EmitRow(row); });
}

}  // namespace hlocc
