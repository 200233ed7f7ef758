#include "targets/codegen/elements/element_emitter.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "targets/codegen/elements/fold_emitter.h"

namespace hlocc {
namespace {

bool IsScalarConstant(const Instruction& inst) {
  return inst.Is(Opcode::kConstant) && inst.rank() == 0;
}

void SplatToWidest(llvm::IRBuilder<>& b, Values& values) {
  int lanes = 1;
  for (const llvm::Value* value : values) lanes = std::max(lanes, LanesOf(value));
  for (llvm::Value*& value : values) value = Splat(b, value, lanes);
}

}  // namespace

// What some elements need that is better emitted together.
struct ElementEmitter::Pending {
  absl::flat_hash_set<Element> seen;
  std::vector<Element> folds;
  std::vector<Element> loads;
};

LoopNest ElementEmitter::FoldNest(const Element& fold) const {
  // Lanes that were read from an array cannot each have a fold of their own.
  auto planned = fold_nests_.find(fold.inst);
  if (planned != fold_nests_.end() &&
      (planned->second.Lanes() == 1 || loops_.indices().AtLane(fold.index, 0))) {
    return planned->second;
  }
  LoopNest nest = LoopNest::Plain(FoldSizes(*fold.inst));
  for (Loop& loop : nest.loops) loop.unrolled = !IsLongFold(*fold.inst);
  return nest;
}

const Placed* ElementEmitter::Find(const Element& element) const {
  if (auto found = supplied_.find(element.inst); found != supplied_.end()) return &found->second;
  auto found = values_.find(element);
  return found != values_.end() && loops_.IsVisible(found->second) ? &found->second : nullptr;
}

Placed ElementEmitter::Emit(const Element& element) {
  if (const Placed* known = Find(element)) return *known;
  const Placed value = Compute(element);
  return values_[element] = value;
}

Reads ElementEmitter::ReadsOf(const Element& element) {
  return hlocc::ReadsOf(loops_.indices(), *element.inst, element.index,
                        [&](const Instruction* array, const Index& index, int64_t limit) {
                          return ReadIndex(array, index, limit);
                        });
}

Placed ElementEmitter::Compute(const Element& element) {
  const Instruction& inst = *element.inst;
  if (IsScalarConstant(inst)) {
    return loops_.Place(0, [&] { return arithmetic_.Constant(inst.literal(), 0, 1); });
  }
  if (kernel_.InputNumber(&inst) >= 0) {
    const Placed bits = Load(loops_, input(&inst), input(&inst).Offset(element.index));
    return loops_.Place(bits.level,
                        [&] { return arithmetic_.FromStorage(bits.value, inst.type()); });
  }
  if (inst.Is(Opcode::kIota)) return ComputeIota(element);
  if (inst.Is(Opcode::kGetTupleElement)) {
    return Emit({inst.operand(0), element.index, inst.Get(attr::kIndex)});
  }
  if (IsFold(inst)) {
    ComputeFolds({{Element{&inst, element.index}}});
    return values_.at(element);
  }
  const Reads reads = ReadsOf(element);
  if (!inst.IsElementwise()) return Choose(inst, reads);
  Values operands;
  int level = 0;
  for (const hlocc::Read& read : reads) {
    const Placed operand = Emit({read.operand, read.index});
    operands.push_back(operand.value);
    level = std::max(level, operand.level);
  }
  return loops_.Place(level, [&] {
    SplatToWidest(loops_.ir(), operands);
    return arithmetic_.Emit(inst, operands);
  });
}

Placed ElementEmitter::ComputeIota(const Element& element) {
  const Instruction& iota = *element.inst;
  const int64_t dimension = iota.Get(attr::kIotaDimension);
  const Placed position = loops_.Evaluate(element.index[dimension]);
  return loops_.Place(position.level, [&] {
    // Most processors convert only vectors of 32-bit integers to floats.
    const bool narrow = iota.dims()[dimension] <= INT32_MAX && !IsInteger(iota.type());
    if (!narrow) return arithmetic_.Convert(position.value, ElementType::kS64, iota.type());
    llvm::Value* value = arithmetic_.Convert(position.value, ElementType::kS64, ElementType::kS32);
    return arithmetic_.Convert(value, ElementType::kS32, iota.type());
  });
}

Placed ElementEmitter::Choose(const Instruction& inst, const Reads& reads) {
  if (reads.empty()) {  // Only an element of an empty array, which nothing uses.
    return {llvm::Constant::getNullValue(RegisterType(loops_.ir().getContext(), inst.type()))};
  }
  Placed result = Emit({reads.back().operand, reads.back().index});
  for (auto read = reads.rbegin() + 1; read != reads.rend(); ++read) {
    const Placed holds = loops_.Holds(read->guards);
    const Placed value = Emit({read->operand, read->index});
    result = loops_.Place(std::max({holds.level, value.level, result.level}), [&] {
      return Select(loops_.ir(), holds.value, value.value, result.value);
    });
  }
  return result;
}

Placed ElementEmitter::EmitPosition(const Instruction* array, const Index& index) {
  const Placed value = Emit({array, index});
  return loops_.Place(value.level, [&]() -> llvm::Value* {
    llvm::Value* wide = arithmetic_.Convert(value.value, array->type(), ElementType::kS64);
    if (array->type() != ElementType::kU64) return wide;
    return loops_.ir().CreateBinaryIntrinsic(llvm::Intrinsic::umin, wide,
                                             llvm::ConstantInt::get(wide->getType(), INT64_MAX));
  });
}

IndexExpr ElementEmitter::ReadIndex(const Instruction* array, const Index& index, int64_t limit) {
  const Element key{array, index, limit};
  if (auto found = read_indices_.find(key);
      found != read_indices_.end() && loops_.IsVisible(found->second.second)) {
    return found->second.first;
  }
  const Placed position = EmitPosition(array, index);
  const Placed clamped = loops_.Place(position.level, [&] {
    llvm::IRBuilder<>& b = loops_.ir();
    llvm::Type* type = position.value->getType();
    llvm::Value* above = b.CreateBinaryIntrinsic(llvm::Intrinsic::smax, position.value,
                                                 llvm::ConstantInt::get(type, 0));
    return b.CreateBinaryIntrinsic(llvm::Intrinsic::smin, above,
                                   llvm::ConstantInt::get(type, limit));
  });
  IndexExpr variable = loops_.Bind(clamped, {0, limit}, LanesOf(index));
  read_indices_[key] = {variable, clamped};
  return variable;
}

void ElementEmitter::Walk(const Element& element, absl::FunctionRef<bool(const Element&)> visit) {
  const Instruction& inst = *element.inst;
  if (!visit(element) || kernel_.InputNumber(&inst) >= 0) return;
  if (inst.Is(Opcode::kGetTupleElement)) return Walk({inst.operand(0), element.index}, visit);
  if (!HasIndexMap(inst) || IsFold(inst)) return;
  for (const hlocc::Read& read : ReadsOf(element)) Walk({read.operand, read.index}, visit);
}

void ElementEmitter::Survey(const Element& element, Pending& pending) {
  Walk(element, [&](const Element& part) {
    const Element whole{part.inst, part.index};
    if (IsScalarConstant(*part.inst) || Find(part) != nullptr || !pending.seen.insert(whole).second)
      return false;
    if (kernel_.InputNumber(part.inst) >= 0) {
      pending.loads.push_back(whole);
    } else if (IsLongFold(*part.inst)) {
      pending.folds.push_back(whole);
    }
    return true;
  });
}

void ElementEmitter::ComputeFolds(std::span<const Element> folds) {
  int level = loops_.fence();
  for (const Element& fold : folds) level = std::max(level, LevelOf(fold.index));
  loops_.At(level, [&] {
    const std::vector<Values> results = EmitFolds(*this, folds);
    for (size_t i = 0; i < folds.size(); ++i) Provide(folds[i], results[i]);
  });
}

std::vector<Element> ElementEmitter::LongFoldsOf(std::span<const Element> elements) {
  Pending pending;
  for (const Element& element : elements) Survey(element, pending);
  return std::move(pending.folds);
}

void ElementEmitter::Provide(const Element& fold, const Values& results) {
  for (int64_t leaf = 0; leaf < std::ssize(results); ++leaf) {
    values_[{fold.inst, fold.index, leaf}] = loops_.Here(results[leaf]);
  }
}

void ElementEmitter::TransposeLoads(std::span<const Element> loads) {
  absl::flat_hash_map<std::pair<const Instruction*, IndexExpr>, const Element*> by_offset;
  for (const Element& load : loads) {
    by_offset[{load.inst, input(load.inst).Offset(load.index)}] = &load;
  }
  for (const Element& load : loads) {
    const ArrayRef& array = input(load.inst);
    const IndexExpr offset = array.Offset(load.index);
    const int n = offset.lanes();
    const std::optional<StridedOffset> strided = AsStrided(offset);
    if (n < 4 || n != RegisterLanes(n) || !strided || std::abs(strided->stride) < n) continue;
    std::vector<const Element*> columns;
    for (int i = 0; i < n; ++i) {
      auto found = by_offset.find(std::pair(load.inst, offset + i));
      if (found == by_offset.end() || Find(*found->second) != nullptr) break;
      columns.push_back(found->second);
    }
    if (std::ssize(columns) < n) continue;
    loops_.At(std::max(offset.level(), loops_.fence()), [&] {
      Values square;
      for (int i = 0; i < n; ++i) {
        const IndexExpr row = strided->first + i * strided->stride + loops_.indices().Lane(n);
        square.push_back(LoadHere(loops_, array, row));
      }
      TransposeLanes(loops_.ir(), square);
      for (int i = 0; i < n; ++i) {
        values_[*columns[i]] = loops_.Here(arithmetic_.FromStorage(square[i], array.type));
      }
    });
  }
}

std::vector<Placed> ElementEmitter::EmitTogether(std::span<const Element> elements) {
  if (elements.size() > 1 || fold_nests_.size() > 1) {
    Pending pending;
    for (const Element& element : elements) Survey(element, pending);
    if (pending.loads.size() >= 4) TransposeLoads(pending.loads);
    for (auto first = pending.folds.begin(); first != pending.folds.end();) {
      const LoopNest nest = FoldNest(*first);
      auto rest = std::stable_partition(
          first, pending.folds.end(), [&](const Element& fold) { return FoldNest(fold) == nest; });
      ComputeFolds({first, rest});
      first = rest;
    }
  }
  std::vector<Placed> values;
  for (const Element& element : elements) values.push_back(Emit(element));
  return values;
}

void ElementEmitter::WriteOutputs(std::span<const ArrayRef> outputs,
                                  std::span<const Index> indices) {
  std::vector<Element> elements;
  for (const Index& index : indices) {
    for (Element& element : kernel_.OutputsAt(index)) elements.push_back(std::move(element));
  }
  const std::vector<Placed> values = EmitTogether(elements);
  for (size_t output = 0; output < outputs.size(); ++output) {
    Values own;
    for (size_t i = output; i < values.size(); i += outputs.size()) own.push_back(values[i].value);
    WriteTogether(outputs[output], indices, own);
  }
}

void ElementEmitter::WriteTogether(const ArrayRef& array, std::span<const Index> indices,
                                   const Values& values) {
  for (size_t i = 0; i < indices.size();) {
    const IndexExpr offset = array.Offset(indices[i]);
    const int64_t stride = offset.lanes() > 1 && AsStrided(offset) ? AsStrided(offset)->stride : 1;
    Values group;
    for (int64_t k = 0;
         k < stride && i + k < indices.size() && array.Offset(indices[i + k]) == offset + k; ++k)
      group.push_back(values[i + k]);
    if (stride < 2 || std::ssize(group) < stride) {
      Write(array, indices[i], values[i]);
      ++i;
      continue;
    }
    for (llvm::Value*& value : group) value = arithmetic_.ToStorage(value, array.type);
    const int count = static_cast<int>(stride) * offset.lanes();
    Store(loops_, array, AsStrided(offset)->first + loops_.indices().Lane(count),
          Interleave(loops_.ir(), std::move(group), offset.lanes()));
    i += stride;
  }
}

void ElementEmitter::Prefetch(const Element& element) {
  Walk(element, [&](const Element& part) {
    if (kernel_.InputNumber(part.inst) >= 0 && part.inst->rank() > 0)
      hlocc::Prefetch(loops_, input(part.inst), input(part.inst).Offset(part.index));
    return part.inst->operand_count() == 1;
  });
}

Values ElementEmitter::Apply(const Computation& computation, Values arguments) {
  SplatToWidest(loops_.ir(), arguments);
  const int lanes = LanesOf(arguments[0]);
  Values values;
  for (const Instruction* inst : computation.instructions()) {
    Values operands;
    for (const Instruction* operand : inst->operands()) {
      operands.push_back(values[operand->position()]);
    }
    if (inst == computation.root() && inst->Is(Opcode::kTuple)) return operands;
    if (inst->Is(Opcode::kParameter)) {
      values.push_back(arguments[inst->Get(attr::kParameterNumber)]);
    } else if (inst->Is(Opcode::kConstant)) {
      values.push_back(arithmetic_.Constant(inst->literal(), 0, lanes));
    } else {
      values.push_back(arithmetic_.Emit(*inst, operands));
    }
  }
  return {values[computation.root()->position()]};
}

llvm::Value* ElementEmitter::Read(const ArrayRef& array, const Index& index) {
  return arithmetic_.FromStorage(LoadHere(loops_, array, array.Offset(index)), array.type);
}

void ElementEmitter::Write(const ArrayRef& array, const Index& index, llvm::Value* value) {
  Store(loops_, array, array.Offset(index), arithmetic_.ToStorage(value, array.type));
}

}  // namespace hlocc
