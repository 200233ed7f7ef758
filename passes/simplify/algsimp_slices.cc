// Slices, concatenations and pads. A slice moves towards the array that its elements really come
// from, so `stack([a, b])[1]` is `b` and the stack is never built.

#include "passes/simplify/queries.h"
#include "passes/simplify/rule.h"

namespace hlocc {
namespace {

using Slice = std::vector<SliceDim>;

// The slice that takes `count` elements, with no slack in its limit or stride.
SliceDim Take(int64_t start, int64_t count, int64_t stride) {
  return count <= 1 ? SliceDim{start, start + count, 1}
                    : SliceDim{start, start + (count - 1) * stride + 1, stride};
}

Slice TightSlice(const Instruction* inst) {
  Slice slice = inst->Get(attr::kSlice);
  for (int64_t d = 0; d < inst->rank(); ++d) {
    slice[d] = Take(slice[d].start, inst->dims()[d], slice[d].stride);
  }
  return slice;
}

Slice WholeSlice(const Dims& sizes) {
  Slice slice;
  for (int64_t size : sizes) slice.push_back({0, size, 1});
  return slice;
}

// How a slice lies to a box in the array that it reads.
enum class Overlap : uint8_t { kInside, kOutside, kPartial };
Overlap Locate(const Slice& slice, const Dims& origin, const Dims& sizes) {
  Overlap overlap = Overlap::kInside;
  for (size_t d = 0; d < slice.size(); ++d) {
    const int64_t end = origin[d] + sizes[d];
    if (slice[d].limit <= origin[d] || slice[d].start >= end) return Overlap::kOutside;
    if (slice[d].start < origin[d] || slice[d].limit > end) overlap = Overlap::kPartial;
  }
  return overlap;
}

Slice RelativeTo(Slice slice, const Dims& origin) {
  for (size_t d = 0; d < slice.size(); ++d) {
    slice[d].start -= origin[d];
    slice[d].limit -= origin[d];
  }
  return slice;
}

Instruction* SliceIdentity(RuleBuilder&, Instruction* inst) {
  return inst->dims() == inst->operand(0)->dims() ? inst->operand(0) : nullptr;
}

Instruction* SliceTwice(RuleBuilder& b, Instruction* inst) {
  const Instruction* inner = inst->operand(0);
  if (!inner->Is(Opcode::kSlice)) return nullptr;
  const Slice first = TightSlice(inner);
  Slice slice = TightSlice(inst);
  for (int64_t d = 0; d < inst->rank(); ++d) {
    slice[d] = Take(first[d].start + slice[d].start * first[d].stride, inst->dims()[d],
                    first[d].stride * slice[d].stride);
  }
  return b.Slice(inner->operand(0), slice);
}

Instruction* SliceBroadcast(RuleBuilder& b, Instruction* inst) {
  const Instruction* inner = inst->operand(0);
  if (!inner->Is(Opcode::kBroadcast)) return nullptr;
  const Dims& dims = inner->Get(attr::kDimensions);
  Slice slice;
  for (int64_t d : dims) slice.push_back(inst->Get(attr::kSlice)[d]);
  return b.Broadcast(b.Slice(inner->operand(0), slice), inst->dims(), dims);
}

Instruction* SliceIota(RuleBuilder& b, Instruction* inst) {
  if (!inst->operand(0)->Is(Opcode::kIota)) return nullptr;
  const int64_t dim = inst->operand(0)->Get(attr::kIotaDimension);
  const SliceDim slice = TightSlice(inst)[dim];
  return slice.start == 0 && slice.stride == 1 ? b.Iota(inst->shape().WithoutLayout(), dim)
                                               : nullptr;
}

// Possible when the reshape leaves alone each dimension that is cut.
Instruction* SliceReshape(RuleBuilder& b, Instruction* inst) {
  const Instruction* reshape = inst->operand(0);
  if (!reshape->Is(Opcode::kReshape)) return nullptr;
  Instruction* x = reshape->operand(0);
  Slice slice = WholeSlice(x->dims());
  for (int64_t d = 0; d < inst->rank(); ++d) {
    if (inst->dims()[d] == reshape->dims()[d]) continue;
    const int64_t source = DimAfterReshape(reshape->dims(), x->dims(), d);
    if (source < 0) return nullptr;
    slice[source] = inst->Get(attr::kSlice)[d];
  }
  return b.Reshape(b.Slice(x, slice), inst->dims());
}

Instruction* SliceConcatenate(RuleBuilder& b, Instruction* inst) {
  const Instruction* whole = inst->operand(0);
  if (!whole->Is(Opcode::kConcatenate)) return nullptr;
  const int64_t dim = whole->Get(attr::kDimensions)[0];
  Slice slice = TightSlice(inst);
  Operands touched;
  int64_t skipped = 0;
  int64_t begin = 0;
  for (Instruction* piece : whole->operands()) {
    if (begin >= slice[dim].limit) break;
    begin += piece->dims()[dim];
    if (begin <= slice[dim].start) {
      skipped = begin;
    } else {
      touched.push_back(piece);
    }
  }
  const bool smaller = std::ssize(touched) < whole->operand_count() && b.HasOneUse(whole);
  if (touched.size() != 1 && !smaller) return nullptr;
  slice[dim].start -= skipped;
  slice[dim].limit -= skipped;
  return b.Slice(b.Concatenate(touched, dim), slice);
}

bool HasInteriorPadding(const Instruction* pad) {
  return std::ranges::any_of(pad->Get(attr::kPadding), [](auto& dim) { return dim.interior != 0; });
}

Instruction* SlicePad(RuleBuilder& b, Instruction* inst) {
  const Instruction* pad = inst->operand(0);
  if (!pad->Is(Opcode::kPad) || HasInteriorPadding(pad)) return nullptr;
  Dims origin;
  for (const PadDim& dim : pad->Get(attr::kPadding)) origin.push_back(dim.low);
  const Slice slice = TightSlice(inst);
  const Overlap overlap = Locate(slice, origin, pad->operand(0)->dims());
  if (overlap == Overlap::kPartial) return nullptr;
  return overlap == Overlap::kInside ? b.Slice(pad->operand(0), RelativeTo(slice, origin))
                                     : b.Broadcast(pad->operand(1), inst->dims());
}

// Looks back along a chain of updates for the one that wrote the slice.
Instruction* SliceUpdate(RuleBuilder& b, Instruction* inst) {
  constexpr int kMaxSteps = 128;
  constexpr int64_t kSmallArray = 256;
  Instruction* x = inst->operand(0);
  if (!x->Is(Opcode::kDynamicUpdateSlice)) return nullptr;
  const Slice slice = TightSlice(inst);
  for (int step = 0; x->Is(Opcode::kDynamicUpdateSlice); ++step, x = x->operand(0)) {
    const std::optional<Dims> origin = ConstantStarts(x);
    if (!origin || step == kMaxSteps) return nullptr;
    const Overlap overlap = Locate(slice, *origin, x->operand(1)->dims());
    if (overlap == Overlap::kPartial) return nullptr;
    if (overlap == Overlap::kInside) return b.Slice(x->operand(1), RelativeTo(slice, *origin));
  }
  // A late read of the old array would keep a large one from being updated in place.
  const bool harmless = x->Is(Opcode::kBroadcast) || x->shape().element_count() <= kSmallArray;
  return harmless ? b.Slice(x, slice) : nullptr;
}

Instruction* ConcatenateOne(RuleBuilder&, Instruction* inst) {
  return inst->operand_count() == 1 ? inst->operand(0) : nullptr;
}

Instruction* ConcatenateNested(RuleBuilder& b, Instruction* inst) {
  constexpr int64_t kMaxOperands = 64;  // Or a chain of appends would take quadratic time.
  const Dims& dim = inst->Get(attr::kDimensions);
  Operands flat;
  for (Instruction* piece : inst->operands()) {
    if (piece->Is(Opcode::kConcatenate) && piece->Get(attr::kDimensions) == dim &&
        b.HasOneUse(piece) && piece->operand_count() < kMaxOperands) {
      flat.insert(flat.end(), piece->operands().begin(), piece->operands().end());
    } else {
      flat.push_back(piece);
    }
  }
  return flat == inst->operands() ? nullptr : b.Concatenate(flat, dim[0]);
}

// Whether `second` is the slice that continues `first` along `dim`.
bool Continues(const Instruction* first, const Instruction* second, int64_t dim) {
  if (!first->Is(Opcode::kSlice) || !second->Is(Opcode::kSlice) ||
      first->operand(0) != second->operand(0)) {
    return false;
  }
  Slice a = TightSlice(first);
  const Slice c = TightSlice(second);
  if (a[dim].stride != 1 || c[dim].stride != 1 || a[dim].limit != c[dim].start) return false;
  a[dim] = c[dim];
  return a == c;
}

// Joins neighbours that are adjacent slices of one array, or splats of one value.
Instruction* ConcatenateNeighbours(RuleBuilder& b, Instruction* inst) {
  const int64_t dim = inst->Get(attr::kDimensions)[0];
  Operands pieces;
  for (int64_t begin = 0, end = 1; begin < inst->operand_count(); begin = end++) {
    Instruction* first = inst->operand(begin);
    Dims sizes = first->dims();
    while (end < inst->operand_count() &&
           (Continues(inst->operand(end - 1), inst->operand(end), dim) ||
            SameSplat(first, inst->operand(end)))) {
      sizes[dim] += inst->operand(end++)->dims()[dim];
    }
    if (end == begin + 1) {
      pieces.push_back(first);
    } else if (first->Is(Opcode::kSlice)) {
      Slice slice = TightSlice(first);
      slice[dim].limit = slice[dim].start + sizes[dim];
      pieces.push_back(b.Slice(first->operand(0), slice));
    } else {
      pieces.push_back(BuildSplat(b, *SplatOf(first), sizes));
    }
  }
  return pieces == inst->operands() ? nullptr : b.Concatenate(pieces, dim);
}

Instruction* Pad(Builder& b, Instruction* x, Instruction* value, std::vector<PadDim> padding) {
  if (std::ranges::count(padding, PadDim{}) == std::ssize(padding)) return x;
  return b.Op(Opcode::kPad, {x, value}, {attr::kPadding(std::move(padding))});
}

// Negative padding crops. Afterwards no edge is negative, unless there is interior padding.
Instruction* PadAsSlice(RuleBuilder& b, Instruction* inst) {
  if (HasInteriorPadding(inst)) return nullptr;
  Instruction* x = inst->operand(0);
  std::vector<PadDim> padding = inst->Get(attr::kPadding);
  Slice slice = WholeSlice(x->dims());
  for (int64_t d = 0; d < inst->rank(); ++d) {
    if (padding[d].low < 0) slice[d].start -= std::exchange(padding[d].low, 0);
    if (padding[d].high < 0) slice[d].limit += std::exchange(padding[d].high, 0);
    if (slice[d].start >= slice[d].limit) return b.Broadcast(inst->operand(1), inst->dims());
  }
  if (padding == inst->Get(attr::kPadding) &&
      std::ranges::count(padding, PadDim{}) < inst->rank()) {
    return nullptr;
  }
  return Pad(b, b.Slice(x, slice), inst->operand(1), padding);
}

// The inner pad must not crop, or what it removed would come back.
Instruction* PadTwice(RuleBuilder& b, Instruction* inst) {
  const Instruction* inner = inst->operand(0);
  if (!inner->Is(Opcode::kPad) || HasInteriorPadding(inst) ||
      (inner->operand(1) != inst->operand(1) && !SameSplat(inner->operand(1), inst->operand(1)))) {
    return nullptr;
  }
  std::vector<PadDim> padding = inner->Get(attr::kPadding);
  for (int64_t d = 0; d < inst->rank(); ++d) {
    if (padding[d].low < 0 || padding[d].high < 0) return nullptr;
    padding[d].low += inst->Get(attr::kPadding)[d].low;
    padding[d].high += inst->Get(attr::kPadding)[d].high;
  }
  return Pad(b, inner->operand(0), inst->operand(1), padding);
}

Instruction* PadSplat(RuleBuilder& b, Instruction* inst) {
  if (!SameSplat(inst->operand(0), inst->operand(1))) return nullptr;
  return b.Broadcast(inst->operand(1), inst->dims());
}

}  // namespace

Rules SliceRules() {
  return {
      Rule("slice-identity", Opcode::kSlice, SliceIdentity),
      Rule("slice-twice", Opcode::kSlice, SliceTwice),
      Rule("slice-broadcast", Opcode::kSlice, SliceBroadcast),
      Rule("slice-iota", Opcode::kSlice, SliceIota),
      Rule("slice-reshape", Opcode::kSlice, SliceReshape),
      Rule("slice-concatenate", Opcode::kSlice, SliceConcatenate),
      Rule("slice-pad", Opcode::kSlice, SlicePad),
      Rule("slice-update", Opcode::kSlice, SliceUpdate),
      Rule("concatenate-one", Opcode::kConcatenate, ConcatenateOne),
      Rule("concatenate-nested", Opcode::kConcatenate, ConcatenateNested),
      Rule("concatenate-neighbours", Opcode::kConcatenate, ConcatenateNeighbours),
      Rule("pad-as-slice", Opcode::kPad, PadAsSlice),
      Rule("pad-twice", Opcode::kPad, PadTwice),
      Rule("pad-splat", Opcode::kPad, PadSplat),
  };
}

}  // namespace hlocc
