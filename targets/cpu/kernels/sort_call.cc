// Emits sort and topk around the routines that sort 64-bit records.
//
// A record holds a position in its low half, and up to 32 bits of a key in its high half, as an
// unsigned number in the key's order. Sorting is stable, so a wider key, or several, take one sort
// for each word, least significant first. The original elements move once, at the end. A topk sorts
// only the k that it has selected. A lone operand may be sorted as it is, with no records.
#include <llvm/IR/Module.h>

#include "targets/codegen/arithmetic/comparators.h"
#include "targets/codegen/arithmetic/elementwise_ops.h"
#include "targets/cpu/kernels/routine_call.h"
#include "targets/cpu/kernels/sort_loops.h"
#include "targets/cpu/planning/sort_plan.h"
#include "targets/cpu/routines/layout.h"

namespace hlocc {
namespace {

using lanes::Lanes;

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
        plan_(PlanSort(call.inst, PlanOf(call.inst))),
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
    const auto lanes = static_cast<int>(
        plan_.stride == 1 ? std::min(plan_.lanes, PowerOfTwoBelow(plan_.length)) : 1);
    EmitLoop(call_.Int(0), call_.Int(plan_.length), lanes, [&](Lanes i) {
      body(plan_.length % lanes == 0 ? i : AtMost(i, plan_.length - lanes), lanes);
    });
  }

  // The whole key of some elements. `stored(i)` gives those of operand i.
  Lanes Key(const KeyWord& word, int lanes, absl::FunctionRef<Lanes(int64_t)> stored) {
    auto element = [&](int64_t parameter) {
      return emitter_.FromStorage(stored(parameter / 2).value(), TypeOf(parameter / 2));
    };
    const Lanes value(
        call_.context,
        is_topk_ ? element(0) : EmitInComparator(emitter_, *word.key.value, lanes, element));
    return OrderedBits(word.part ? word.part(value) : value, word.type, word.key.descending,
                       word.key.total_order);
  }

  Lanes MakeRecords(const KeyWord& word, Lanes position, int lanes) {
    Lanes key =
        Key(word, lanes, [&](int64_t i) { return Load(rows_[i], position, TypeOf(i), lanes); });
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
    CallRoutine(b_, Format("top_k_{}_v{}", BitWidth(type), plan_.selecting_bytes),
                {rows_[0], plan_.length, plan_.sorted, IsFloat(type) ? sign - 1 : 0,
                 call_.inst.Get(attr::kLargest) ? flip : ~flip, plan_.capacity,
                 call_.Scratch(plan_.selected_keys), records});
  }

  // The items are integers, and so are their keys, whose top `key_bytes` count.
  void SortInVectors(llvm::Value* items, llvm::Value* sorted, absl::FunctionRef<Lanes(Lanes)> key) {
    const bool splits = plan_.method == SortMethod::kQuick;
    const SortLoops loops{call_.context, plan_, key};
    std::vector<RoutineArgument> arguments = {items, sorted, plan_.sorted,
                                              call_.Scratch(plan_.room), loops.DefineKeys()};
    if (splits) {
      arguments.insert(arguments.end(), {loops.DefineSplit(), plan_.few, call_.Scratch(plan_.spare),
                                         call_.Scratch(plan_.parts)});
    }
    const std::string kind =
        plan_.moves_values ? Format("values_{}", 8 * plan_.item_bytes) : "records";
    CallRoutine(b_, Format("{}_sort_{}_v{}", splits ? "quick" : "rank", kind, plan_.vector_bytes),
                arguments);
  }

  llvm::Value* SortRecords(llvm::Value* records, int key_bits) {
    if (plan_.method == SortMethod::kRadix) {
      return CallRoutine(
          b_, "radix_sort",
          {records, call_.Scratch(plan_.spare), call_.Scratch(plan_.room), plan_.sorted, key_bits},
          b_.getPtrTy());
    }
    if (plan_.method == SortMethod::kInsertion) {
      CallRoutine(b_, "insertion_sort", {records, plan_.sorted});
    } else {
      SortInVectors(records, records, std::identity());
    }
    return records;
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
    llvm::Value* result = ElementAddress(call_.results[0], first, plan_.item_bytes);
    if (plan_.method == SortMethod::kRadix) {
      CallRoutine(b_, Format("radix_sort_values_{}", 8 * plan_.item_bytes),
                  {rows_[0], result, call_.Scratch(plan_.spare), call_.Scratch(plan_.room),
                   plan_.length, words_[0].bits(), DefineKeyFunction()});
      return;
    }
    SortInVectors(rows_[0], result, [&](Lanes items) {
      llvm::Type* type = StorageType(b_.getContext(), TypeOf(0), items.count());
      const Lanes stored = items.With(b_.CreateBitCast(items.value(), type));
      return Key(words_[0], items.count(), [&](int64_t) { return stored; });
    });
  }

  // void (ptr values, ptr keys), for one block.
  llvm::Function* DefineKeyFunction() {
    const llvm::IRBuilderBase::InsertPointGuard guard(b_);
    llvm::Function* function =
        StartCallback(b_, "keys", b_.getVoidTy(), {b_.getPtrTy(), b_.getPtrTy()});
    const auto lanes = static_cast<int>(plan_.lanes);
    EmitLoop(call_.Int(0), call_.Int(routines::kKeyBlock), lanes, [&](Lanes i) {
      auto stored = [&](int64_t) { return Load(function->getArg(0), i, TypeOf(0), lanes); };
      Store(Key(words_[0], lanes, stored), ElementAddress(function->getArg(1), i, 4));
    });
    b_.CreateRetVoid();
    return function;
  }

  // i32 (ptr rows, i64 i, i64 j), where `rows` has a pointer for each operand.
  llvm::Function* DefineComparator() {
    const llvm::IRBuilderBase::InsertPointGuard guard(b_);
    llvm::Function* function = StartCallback(b_, "comparator", b_.getInt32Ty(),
                                             {b_.getPtrTy(), b_.getInt64Ty(), b_.getInt64Ty()});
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
                       {call_.Scratch(plan_.records), call_.Scratch(plan_.spare), plan_.length,
                        DefineComparator(), rows},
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
