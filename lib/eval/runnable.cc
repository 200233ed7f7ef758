#include "lib/eval/runnable.h"

#include <algorithm>

#include "lib/ir/collective_call.h"
#include "lib/ir/custom_call.h"
#include "lib/ir/lapack_call.h"
#include "lib/ir/op_forms.h"
#include "lib/ir/product_precision.h"
#include "lib/ir/result_accuracy.h"
#include "lib/ir/shape_inference.h"
#include "lib/support/remedy.h"

namespace hlocc {
namespace {

using enum Opcode;

// Sizes and positions that an op gives are s32.
absl::Status CheckFitsS32(std::string_view what, int64_t value, const Shape& array) {
  if (value <= INT32_MAX) return absl::OkStatus();
  return LimitError("{} {} of {} does not fit in s32; split the dimension with a reshape", what,
                    value, array);
}

absl::Status CheckTopK(const Shape& operand) {
  return CheckFitsS32("the last index", operand.dims().back() - 1, operand);
}

absl::Status CheckShape(const Shape& shape) {
  if (shape.type() == ElementType::kOpaque || shape.type() == ElementType::kBuffer) {
    return UnsupportedError("values of type {} cannot be run", shape);
  }
  if (Contains(shape.dims(), Shape::kUnbounded)) {
    return UnsupportedError(
        "{} has a dimension with no bound; export the function for fixed sizes, or write a bound "
        "such as <=128",
        shape);
  }
  // The sizes of a dynamic array are all s32, those that are fixed too.
  if (shape.is_array() && !shape.is_static()) {
    HLOCC_RETURN_IF_ERROR(CheckFitsS32("the size", std::ranges::max(shape.dims()), shape));
  }
  for (const Shape& element : shape.elements()) HLOCC_RETURN_IF_ERROR(CheckShape(element));
  return absl::OkStatus();
}

std::vector<Shape> OperandLeaves(const Instruction& inst) {
  std::vector<Shape> shapes;
  for (const Instruction* operand : inst.operands()) shapes.push_back(operand->shape());
  return Shape::Tuple(std::move(shapes)).Leaves();
}

// Whether the arrays of `shape` are the first of those of the operands.
bool PassesOperandsOn(const Instruction& inst, const Shape& shape) {
  const std::vector<Shape> leaves = shape.Leaves();
  return std::ranges::mismatch(leaves, OperandLeaves(inst)).in1 == leaves.end();
}

bool NameOneDevice(const DeviceGroups& groups) {
  const absl::StatusOr<std::vector<Dims>> lists = groups.Lists(/*limit=*/1);
  return lists.ok() && std::ranges::all_of(*lists, [](const Dims& ids) {
           return std::ranges::count(ids, 0) == std::ssize(ids);
         });
}

absl::Status NeedsSeveralDevices(const Instruction& inst) {
  return WithRemedy(
      Remedy::kSetDeviceCount,
      Error(
          "this {} involves more than one device, but the module is run on one; give their number "
          "in its header",
          inst.opcode()));
}

absl::Status CheckCollective(const Instruction& inst) {
  bool alone =
      HasOneDevice(*inst.parent()->parent()) && NameOneDevice(*inst.Get(attr::kReplicaGroups));
  for (const Dims& pair : inst.Get(attr::kSourceTargetPairs)) alone &= pair == Dims{0, 0};
  if (!alone) return NeedsSeveralDevices(inst);
  if (inst.Has(attr::kPermuteSliceSizes)) {
    return UnsupportedError("a {} that writes slices in place is not supported", inst.opcode());
  }
  if (inst.Is(kRaggedAllToAll)) return CheckRaggedRows(inst);
  if (inst.Is(kAllGatherDone) || inst.Is(kCollectivePermuteDone)) return absl::OkStatus();
  const bool pair = inst.Is(kAllGatherStart) || inst.Is(kCollectivePermuteStart);
  const Shape& result = pair ? inst.shape().element(1) : inst.shape();
  return PassesOperandsOn(inst, result) ? absl::OkStatus() : NeedsSeveralDevices(inst);
}

absl::Status CheckBitcast(const Shape& from, const Shape& to) {
  if (!from.is_array() || !to.is_array()) {
    return from == to ? absl::OkStatus() : Error("cannot bitcast {} to {}", from, to);
  }
  for (const Shape* shape : {&from, &to}) {
    if (shape->layout() != nullptr && shape->layout()->extras.find("T(") != std::string::npos) {
      return UnsupportedError(
          "a bitcast of the tiled layout {} cannot be run; use a dump from before layout "
          "assignment",
          shape->ToString(/*with_layout=*/true));
    }
  }
  if (!from.is_static() || !to.is_static())
    return UnsupportedError("cannot bitcast a dynamic array");
  const int from_bits = StorageBits(from.type());
  const int to_bits = StorageBits(to.type());
  if (__int128_t{from.element_count()} * from_bits != __int128_t{to.element_count()} * to_bits ||
      std::max(from_bits, to_bits) % std::min(from_bits, to_bits) != 0) {
    return Error("cannot bitcast {} to {}: their sizes differ", from, to);
  }
  return absl::OkStatus();
}

// The shape that a custom call of a known kind must have, given its operands.
bool FitsKind(const Instruction& inst, CustomCallKind kind) {
  const Shape& shape = inst.shape();
  if (inst.operand_count() == 0 || !inst.operand(0)->shape().is_array()) return false;
  const Shape input(inst.operand(0)->type(), inst.operand(0)->dims());
  const Shape size(ElementType::kS32);
  std::vector<Shape> padded(input.rank() + 1, size);
  padded[0] = input;
  if (kind == CustomCallKind::kPadToStatic) return shape == Shape::Tuple(padded);
  if (kind == CustomCallKind::kSliceToDynamic) {
    return OperandLeaves(inst) == padded && Shape(shape.type(), shape.dims()) == input;
  }
  if (input.rank() == 0 || shape.elements().empty() || shape.element(0).rank() == 0) return false;
  Dims kept = input.dims();
  kept.back() = std::min(kept.back(), shape.element(0).dims().back());
  return !IsComplex(input.type()) &&
         shape == Shape::Tuple({Shape(input.type(), kept), Shape(ElementType::kS32, kept)});
}

absl::Status CheckCustomCall(const Instruction& inst) {
  const std::string& target = inst.Get(attr::kCustomCallTarget);
  switch (const CustomCallKind kind = ClassifyCustomCall(inst)) {
    case CustomCallKind::kUser:
    case CustomCallKind::kPythonCallback:
    case CustomCallKind::kUninitialized:
      return absl::OkStatus();
    case CustomCallKind::kMarker:
      return PassesOperandsOn(inst, inst.shape()) ? absl::OkStatus() : NeedsSeveralDevices(inst);
    case CustomCallKind::kLogGamma:
    case CustomCallKind::kDigamma:
      if (inst.operand_count() == 1 && IsFloat(inst.type()) &&
          Compatible(inst.operand(0)->shape(), inst.shape())) {
        return absl::OkStatus();
      }
      return Error("{} takes one floating-point array, and gives one like it", target);
    case CustomCallKind::kLapack:
      return ParseLapackCall(inst).status();
    case CustomCallKind::kCollective:
      return CheckPrimitiveCall(inst);
    case CustomCallKind::kRngStream:
      if (inst.operands().empty() && inst.shape() == Shape(ElementType::kU64) &&
          inst.parent() == inst.parent()->parent()->entry()) {
        return absl::OkStatus();
      }
      return Error("{} takes nothing and gives u64[], in the entry computation", target);
    case CustomCallKind::kFailure:
      if (inst.operands().empty() && inst.shape() == Shape()) return absl::OkStatus();
      return Error("{} takes nothing and gives ()", target);
    case CustomCallKind::kJaxKernel:
      return UnsupportedError("{} is a kernel that only jaxlib has; {}", target,
                              target.find("sparse") != std::string::npos
                                  ? "use BCOO arrays, whose products are ordinary operations"
                                  : "export for the CPU, or write that step with other functions");
    case CustomCallKind::kDeviceKernel:
      return UnsupportedError(
          "{} runs a kernel written for another compiler, such as Pallas; export for the CPU "
          "before optimization, with pallas_call(..., interpret=True) for a Pallas kernel",
          target);
    default:
      if (FitsKind(inst, kind)) break;
      return Error("{} cannot give {} from these operands", target, inst.shape());
  }
  const Shape& operand = inst.operand(0)->shape();
  if (IsCustomCall(inst, CustomCallKind::kTopK)) return CheckTopK(operand);
  for (int64_t size : operand.dims())
    HLOCC_RETURN_IF_ERROR(CheckFitsS32("the size", size, operand));
  return absl::OkStatus();
}

absl::Status CheckGroupSizes(const Instruction& inst) {
  const RaggedDotForm form(inst);
  const Shape& sizes = inst.operand(2)->shape();
  const Dims wanted = Concat(Pick(inst.operand(0)->dims(), form.size_dims), {sizes.dims().back()});
  if (form.mode == RaggedDotForm::kBatch || sizes.dims() == wanted) return absl::OkStatus();
  return Error("ragged-dot has group sizes {}, but its left operand needs {}", sizes,
               Shape(sizes.type(), wanted));
}

absl::Status CheckOp(const Instruction& inst) {
  if (inst.HasTrait(kCollective)) return CheckCollective(inst);
  auto unsupported = [&](std::string_view what) {
    return UnsupportedError("{} is not supported {}", inst.opcode(), what);
  };
  if (inst.Has(attr::kResultAccuracy)) return TypeForAccuracy(inst).status();
  if (inst.Has(attr::kDotAlgorithm)) HLOCC_RETURN_IF_ERROR(CheckAlgorithm(inst));
  if (!inst.Is(kCustomCall) &&
      Contains(inst.Get(attr::kOperandPrecision), Precision::kPackedNibble))
    return unsupported("with operand_precision=packed_nibble; use s4 or u4 operands");
  auto involves = [&](auto test) {
    return test(inst.type()) || std::ranges::any_of(inst.operands(), test, &Instruction::type);
  };
  const Shape kState(ElementType::kU64, {2});
  switch (inst.opcode()) {
    case kConstant:
      if (!inst.literal().is_elided()) break;
      return Error(
          "the values of constant {} were left out as {{...}}; print the module again with "
          "print_large_constants",
          inst.name());
    case kCustomCall:
      return CheckCustomCall(inst);
    case kBitcast:
      return CheckBitcast(inst.operand(0)->shape(), inst.shape());
    case kSend:
    case kRecv:
    case kSendDone:
    case kRecvDone:
      if (!inst.Get(attr::kIsHostTransfer)) return NeedsSeveralDevices(inst);
      return unsupported("for talking to the host; use infeed, outfeed or a custom call");
    case kReplicaId:
    case kPartitionId:
      if (HasOneDevice(*inst.parent()->parent())) break;
      return NeedsSeveralDevices(inst);
    case kRemainder:
      return IsComplex(inst.type()) ? unsupported("on complex numbers") : absl::OkStatus();
    case kStochasticConvert:
      if (IsFloat(inst.operand(0)->type()) && IsInteger(inst.type())) break;
      return unsupported("except from a float to an integer");
    case kConvolution:
      if (inst.operand_count() == 2 && !inst.Has(attr::kSparsityConfig)) break;
      return unsupported("with sparse or extra operands");
    case kRng:
      if (IsFloat(inst.type())) break;
      if (!IsComplex(inst.type()) && inst.Get(attr::kDistribution) == Distribution::kUniform) break;
      return unsupported(Format("with this distribution on {}", inst.type()));
    case kRngGetAndUpdateState:
      return inst.shape() == kState ? absl::OkStatus() : unsupported("unless it gives u64[2]");
    case kRngBitGenerator: {
      const Shape& state = inst.operand(0)->shape();
      if (state != kState && state != Shape(ElementType::kU64, {3})) {
        return unsupported("unless its state is u64[2] or u64[3]");
      }
      const ElementType type = inst.shape().Leaves().back().type();
      if (IsInteger(type) || (IsFloat(type) && BitWidth(type) >= 8)) break;
      return unsupported(Format("for {}", type));
    }
    case kTopk:
      return CheckTopK(inst.operand(0)->shape());
    case kGetDimensionSize:
    case kSetDimensionSize: {
      const Shape& operand = inst.operand(0)->shape();
      return CheckFitsS32("the size", operand.dim(inst.Get(attr::kDimensions)[0]), operand);
    }
    case kSelectAndScatter: {
      double count = 1;
      for (const WindowDim& dim : inst.Get(attr::kWindow)) count *= static_cast<double>(dim.size);
      return count <= INT32_MAX ? absl::OkStatus()
                                : unsupported("with a window of 2^31 elements or more");
    }
    case kScaledDot:
      return involves(IsComplex) ? unsupported("on complex numbers") : absl::OkStatus();
    case kRaggedDot:
      if (involves([](ElementType type) { return type == ElementType::kF8E8M0FNU; })) {
        return unsupported("in f8e8m0fnu, which has no zero; convert to f32");
      }
      return CheckGroupSizes(inst);
    default:
      break;
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckRaggedRows(const Instruction& inst) {
  auto row = [](const Instruction* x) { return Pick(x->dims(), OtherDims(x->rank(), {0})); };
  bool fits = inst.rank() > 0 && inst.operand(0)->rank() > 0 && row(inst.operand(0)) == row(&inst);
  for (int64_t i = 2; i < inst.operand_count(); ++i) fits &= IsInteger(inst.operand(i)->type());
  if (fits) return absl::OkStatus();
  return Error(
      "ragged-all-to-all needs an input and an output with like rows, and integer offsets");
}

absl::Status CheckRunnable(const Instruction& inst) {
  absl::Status status = CheckShape(inst.shape());
  if (status.ok()) status = CheckOp(inst);
  return status.ok() ? status : Locate(std::move(status), inst.location());
}

}  // namespace hlocc
