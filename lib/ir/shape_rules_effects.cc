// Shape rules of random numbers, tokens, transfers, collectives and asynchronous pairs.
#include "lib/ir/shape_rules.h"

namespace hlocc::shape_rules {
namespace {

Shape Context() { return Shape(ElementType::kU32); }

absl::Status CheckToken(const Instruction& inst, int64_t i) {
  return CheckOperand(inst, i, "token", Shape::Token());
}

// Element `i` of the declared tuple, for the part of a result that only the text determines.
Result DeclaredElement(const Instruction& inst, int64_t i, std::string_view form) {
  HLOCC_REQUIRE(inst.shape().is_tuple() && i < std::ssize(inst.shape().elements()),
                "gives {}, but its shape is written as {}", form, inst.shape());
  return inst.shape().element(i);
}

// What the start of a pair gives: its operands, its results, and any context that was declared.
Shape StartTuple(const Instruction& inst, Shape operands, Shape results) {
  std::vector<Shape> elements = {std::move(operands), std::move(results)};
  for (int64_t i = 2; i < std::ssize(inst.shape().elements()); ++i) {
    elements.push_back(inst.shape().element(i));
  }
  return Shape::Tuple(std::move(elements));
}

// Element `i` of what the start of a pair gave. Loops may carry that, so any op may supply it.
Result StartedElement(const Instruction& inst, int64_t i) {
  const Shape& start = In(inst, 0);
  HLOCC_REQUIRE(start.is_tuple() && start.elements().size() >= 2,
                "takes the tuple that its start gives, but '{}' is {}", inst.operand(0)->name(),
                start);
  return start.element(i);
}

// The results of an all-gather (`grows`) or a reduce-scatter. The number of devices is the ratio
// between the first operand and the first of the `declared` results.
Result ScaledByDevices(const Instruction& inst, const Shape& declared, bool grows) {
  HLOCC_RETURN_IF_ERROR(CheckMinOperands(inst, 1));
  const Shape& first = declared.elements().empty() ? declared : declared.element(0);
  HLOCC_ASSIGN_OR_RETURN(const int64_t d, SingleDimension(inst, first));
  std::vector<Shape> results = OperandShapes(inst);
  int64_t devices = 0;
  for (Shape& x : results) {
    HLOCC_RETURN_IF_ERROR(SingleDimension(inst, x).status());
    if (devices == 0) {
      const auto [part, whole] =
          grows ? std::pair(x.dim(d), first.dim(d)) : std::pair(first.dim(d), x.dim(d));
      devices = part > 0 ? std::max<int64_t>(whole / part, 1) : 1;
    }
    HLOCC_REQUIRE(grows || x.dim(d) % devices == 0,
                  "cannot split dimension {} of {} among {} devices", d, x, devices);
    Dims dims = x.dims();
    HLOCC_ASSIGN_OR_RETURN(dims[d],
                           NarrowSize(grows ? __int128{dims[d]} * devices : dims[d] / devices));
    x = Shape(x.type(), std::move(dims));
  }
  return OneOrTuple(std::move(results));
}

// With slice_sizes, a collective-permute writes parts of operand 0 into operand 1.
bool PermutesInPlace(const Instruction& inst) {
  return inst.Has(attr::kPermuteSliceSizes) && inst.operand_count() == 4;
}

}  // namespace

Result InferRng(const Instruction& inst) {
  HLOCC_REQUIRE(inst.operand_count() == 2, "takes 2 operands, but has {}", inst.operand_count());
  HLOCC_ASSIGN_OR_RETURN(const Shape scalar, WithDeclaredType(inst, {}));
  for (int64_t i : {0, 1}) HLOCC_RETURN_IF_ERROR(CheckOperand(inst, i, "parameters", scalar));
  const Distribution distribution = inst.Get(attr::kDistribution);
  HLOCC_REQUIRE(
      distribution == Distribution::kNormal ? IsFloat(inst.type()) : !IsComplex(inst.type()),
      "cannot draw {} from {}", inst.type(), distribution);
  return inst.shape();
}

Result InferRngBitGenerator(const Instruction& inst) {
  if (inst.shape().is_array()) return inst.shape();  // The new state is not wanted.
  HLOCC_ASSIGN_OR_RETURN(Shape bits, DeclaredElement(inst, 1, "(state, bits)"));
  HLOCC_REQUIRE(bits.is_array(), "gives an array of bits, not {}", bits);
  return Shape::Tuple({In(inst, 0), std::move(bits)});
}

Result InferAfterAll(const Instruction& inst) {
  for (int64_t i = 0; i < inst.operand_count(); ++i) HLOCC_RETURN_IF_ERROR(CheckToken(inst, i));
  return Shape::Token();
}

Result InferAddDependency(const Instruction& inst) { return In(inst, 0); }

Result InferInfeed(const Instruction& inst) {
  HLOCC_RETURN_IF_ERROR(CheckToken(inst, 0));
  HLOCC_ASSIGN_OR_RETURN(Shape data, DeclaredElement(inst, 0, "(data, token[])"));
  return Shape::Tuple({std::move(data), Shape::Token()});
}

Result InferOutfeed(const Instruction& inst) {
  HLOCC_RETURN_IF_ERROR(CheckToken(inst, 1));
  if (inst.Has(attr::kOutfeedShape)) {
    HLOCC_RETURN_IF_ERROR(CheckOperand(inst, 0, "outfeed_shape", inst.Get(attr::kOutfeedShape)));
  }
  return Shape::Token();
}

Result InferSend(const Instruction& inst) {
  HLOCC_RETURN_IF_ERROR(CheckToken(inst, 1));
  return Shape::Tuple({In(inst, 0), Context(), Shape::Token()});
}

Result InferRecv(const Instruction& inst) {
  HLOCC_RETURN_IF_ERROR(CheckToken(inst, 0));
  HLOCC_ASSIGN_OR_RETURN(Shape data, DeclaredElement(inst, 0, "(data, u32[], token[])"));
  return Shape::Tuple({std::move(data), Context(), Shape::Token()});
}

Result InferSendDone(const Instruction& inst) {
  HLOCC_RETURN_IF_ERROR(StartedElement(inst, 0).status());
  return Shape::Token();
}

Result InferRecvDone(const Instruction& inst) {
  HLOCC_ASSIGN_OR_RETURN(Shape data, StartedElement(inst, 0));
  return Shape::Tuple({std::move(data), Shape::Token()});
}

Result InferDeviceId(const Instruction&) { return Shape(ElementType::kU32); }

Result InferAllReduce(const Instruction& inst) {
  HLOCC_RETURN_IF_ERROR(CheckMinOperands(inst, 1));
  return OneOrTuple(OperandShapes(inst));
}

Result InferReduceScatter(const Instruction& inst) {
  return ScaledByDevices(inst, inst.shape(), /*grows=*/false);
}

Result InferAllGather(const Instruction& inst) {
  return ScaledByDevices(inst, inst.shape(), /*grows=*/true);
}

Result InferAllGatherStart(const Instruction& inst) {
  HLOCC_ASSIGN_OR_RETURN(const Shape declared, DeclaredElement(inst, 1, "(operands, results)"));
  HLOCC_ASSIGN_OR_RETURN(Shape results, ScaledByDevices(inst, declared, /*grows=*/true));
  return Shape::Tuple({OneOrTuple(OperandShapes(inst)), std::move(results)});
}

// One array that is split along a dimension, or else one operand for each device.
Result InferAllToAll(const Instruction& inst) {
  HLOCC_RETURN_IF_ERROR(CheckMinOperands(inst, 1));
  for (int64_t i = 1; i < inst.operand_count(); ++i) {
    HLOCC_RETURN_IF_ERROR(CheckOperand(inst, i, "operands", In(inst, 0)));
  }
  if (inst.Has(attr::kDimensions)) {
    HLOCC_RETURN_IF_ERROR(SingleDimension(inst, In(inst, 0)).status());
  }
  if (inst.operand_count() == 1 && !inst.shape().is_tuple()) return In(inst, 0);
  return Shape::Tuple(OperandShapes(inst));
}

Result InferRaggedAllToAll(const Instruction& inst) {
  HLOCC_REQUIRE(In(inst, 0).type() == In(inst, 1).type(),
                "needs an input and an output of one type, not {} and {}", In(inst, 0),
                In(inst, 1));
  HLOCC_RETURN_IF_ERROR(CheckSameSizes(inst, 2, 4));
  return In(inst, 1);
}

Result InferCollectiveBroadcast(const Instruction& inst) {
  const int roots = inst.Get(attr::kHasDynamicRoot) ? 1 : 0;
  HLOCC_RETURN_IF_ERROR(CheckMinOperands(inst, 1 + roots));
  std::vector<Shape> shapes = OperandShapes(inst);
  shapes.resize(shapes.size() - roots);
  return OneOrTuple(std::move(shapes));
}

Result InferCollectivePermute(const Instruction& inst) {
  absl::flat_hash_set<int64_t> sources, targets;
  for (const Dims& pair : inst.Get(attr::kSourceTargetPairs)) {
    HLOCC_REQUIRE(pair.size() == 2 && pair[0] >= 0 && pair[1] >= 0,
                  "needs pairs of devices in source_target_pairs, not {}", Braced(pair));
    HLOCC_REQUIRE(
        PermutesInPlace(inst) || (sources.insert(pair[0]).second && targets.insert(pair[1]).second),
        "repeats a source or a target in the pair {}", Braced(pair));
  }
  return PermutesInPlace(inst) ? In(inst, 1) : InferAllReduce(inst);
}

Result InferCollectivePermuteStart(const Instruction& inst) {
  HLOCC_ASSIGN_OR_RETURN(const Shape results, InferCollectivePermute(inst));
  return StartTuple(inst, PermutesInPlace(inst) ? In(inst, 0) : results, results);
}

Result InferAllReduceDone(const Instruction& inst) { return In(inst, 0); }
Result InferAllGatherDone(const Instruction& inst) { return StartedElement(inst, 1); }
Result InferCollectivePermuteDone(const Instruction& inst) { return StartedElement(inst, 1); }

Result InferCopyStart(const Instruction& inst) {
  return Shape::Tuple({In(inst, 0), In(inst, 0), Context()});
}

Result InferCopyDone(const Instruction& inst) { return StartedElement(inst, 0); }

Result InferAsyncStart(const Instruction& inst) {
  std::vector<Shape> operands = OperandShapes(inst);
  HLOCC_ASSIGN_OR_RETURN(Shape result, CheckCall(*inst.Get(attr::kCalls), operands));
  return StartTuple(inst, Shape::Tuple(std::move(operands)), std::move(result));
}

Result InferAsyncUpdate(const Instruction& inst) {
  HLOCC_RETURN_IF_ERROR(CheckMinOperands(inst, 1));
  HLOCC_RETURN_IF_ERROR(StartedElement(inst, 1).status());
  return In(inst, 0);
}

Result InferAsyncDone(const Instruction& inst) { return StartedElement(inst, 1); }

}  // namespace hlocc::shape_rules
