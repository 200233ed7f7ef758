// Sends each instruction to the code for its op. The ops that only pass whole values around
// (control flow, the host, asynchronous pairs, and collectives with one member) are defined here.
#include <iterator>

#include "lib/eval/evaluation.h"
#include "lib/eval/strided.h"
#include "lib/ir/custom_call.h"

namespace hlocc::eval {
namespace {

using enum Opcode;

Literal TupleOf(Values values) {
  return Literal::Tuple({std::move_iterator(values.begin()), std::move_iterator(values.end())});
}

// What the one device receives from a collective, as a value of `shape`.
Literal Received(const Instruction& inst, const Shape& shape, Values operands) {
  if (inst.Has(attr::kSourceTargetPairs) && inst.Get(attr::kSourceTargetPairs).empty()) {
    return Literal(shape);
  }
  return Literal::FromLeaves(shape, TupleOf(operands).Leaves());
}

absl::StatusOr<Literal> CheckedShape(absl::StatusOr<Literal> value, const Shape& shape,
                                     std::string_view source) {
  if (!value.ok() || value->shape() == shape) return value;
  return Error("{} gave {}, but the module expects {}", source, value->shape(), shape);
}

}  // namespace

absl::StatusOr<Literal> Evaluation::Run(const Instruction& inst, Values operands) {
  if (inst.IsElementwise()) return Elementwise(inst, operands);
  const Shape& shape = inst.shape();
  // The other sizes of an empty array may be far too large to loop over.
  const bool may_have_effects =
      inst.HasTrait(kControlFlow) || inst.Is(kFusion) || inst.Is(kCustomCall) || inst.Is(kScan);
  if (shape.is_array() && shape.element_count() == 0 && !may_have_effects) return Literal(shape);
  // clang-format off
  switch (inst.opcode()) {
    case kConstant: return inst.literal();
    case kIota: return IotaArray(inst);
    case kTuple: return TupleOf(operands);
    case kGetTupleElement: return operands[0].elements()[inst.Get(attr::kIndex)];
    case kCopy: case kOptBarrier: case kDomain: case kAddDependency: case kSetDimensionSize:
    case kAsyncUpdate: case kAllReduceDone:
      return std::move(operands[0]);
    case kAfterAll: case kReplicaId: case kPartitionId: return Literal(shape);
    case kGetDimensionSize:
      return Literal::FromInt(inst.type(), operands[0].shape().dim(inst.Get(attr::kDimensions)[0]));

    case kReshape: case kDynamicReshape: return operands[0].Reshaped(shape);
    case kBitcastConvert: return Regroup(operands[0], shape);
    case kBitcast:
      if (!shape.is_array()) return std::move(operands[0]);
      return FromMemoryOrder(Regroup(ToMemoryOrder(operands[0], inst.operand(0)->shape()), shape),
                             shape);
    case kTranspose: return Transposed(operands[0], inst.Get(attr::kDimensions));
    case kBroadcast: return Broadcast(inst, operands[0]);
    case kReverse: return Reverse(inst, operands[0]);
    case kSlice: return Slice(inst, operands[0]);
    case kConcatenate: return Concatenate(inst, operands);
    case kPad: return Pad(inst, operands);
    case kDynamicSlice: return DynamicSlice(inst, operands);
    case kDynamicUpdateSlice: return DynamicUpdateSlice(operands);
    case kGather: return Gather(inst, operands);
    case kScatter: return Scatter(*this, inst, operands);

    case kDot: return Dot(inst, operands[0], operands[1]);
    case kScaledDot: return ScaledDot(inst, operands);
    case kRaggedDot: return RaggedDot(inst, operands);
    case kConvolution: return Convolution(inst, operands);
    case kFft: return Fft(inst, operands[0]);
    case kCholesky: return Cholesky(inst, operands[0]);
    case kTriangularSolve: return TriangularSolve(inst, operands);
    case kBatchNormTraining: case kBatchNormInference: case kBatchNormGrad:
      return BatchNorm(inst, operands);

    case kMap: return Map(*this, inst, operands);
    case kReduce: return Reduce(*this, inst, operands);
    case kReduceWindow: return ReduceWindow(*this, inst, operands);
    case kSelectAndScatter: return SelectAndScatter(*this, inst, operands);
    case kSort: return Sort(*this, inst, operands);
    case kTopk: return TopK(operands[0], inst.Get(attr::kK), inst.Get(attr::kLargest));

    case kCall: return Run(*inst.Get(attr::kToApply), operands);
    case kFusion: return Run(*inst.Get(attr::kCalls), operands);
    case kWhile: return While(inst, std::move(operands[0]));
    case kConditional: return Conditional(inst, operands);
    case kScan: return Scan(inst, operands);
    case kCustomCall: return CustomCall(inst, operands);
    case kInfeed: return Infeed(inst);
    case kOutfeed: return Outfeed(operands[0]);

    case kRng: return Rng(inst, operands, options_.rng_stream, rng_counter_);
    case kRngBitGenerator: {
      if (shape.is_tuple()) return RngBitGenerator(inst, operands[0]);
      Instruction with_state = inst;
      with_state.set_shape(Shape::Tuple({operands[0].shape(), shape}));
      return RngBitGenerator(with_state, operands[0]).elements()[1];
    }
    case kRngGetAndUpdateState: {
      Literal state(shape);
      state.SetBits(0, std::exchange(rng_counter_, rng_counter_ + inst.Get(attr::kDelta)));
      state.SetBits(1, options_.rng_stream);
      return state;
    }

    case kAllReduce: case kAllReduceStart: case kReduceScatter: case kAllGather: case kAllToAll:
    case kCollectiveBroadcast: case kCollectivePermute:
      return Received(inst, shape, operands);
    case kRaggedAllToAll: return RaggedAllToAll(operands);
    case kCopyStart: case kAsyncStart: case kAllGatherStart: case kCollectivePermuteStart:
      return Start(inst, operands);
    case kCopyDone: case kAsyncDone: case kAllGatherDone: case kCollectivePermuteDone:
      return operands[0].elements()[1];
    default: return UnsupportedError("{} cannot be evaluated on its own", inst.opcode());
  }
  // clang-format on
}

absl::StatusOr<Literal> Evaluation::While(const Instruction& inst, Literal state) {
  while (true) {
    Literal copy = state;
    HLOCC_ASSIGN_OR_RETURN(const Literal more, Run(*inst.Get(attr::kCondition), {&copy, 1}));
    if (more.GetBits(0) == 0) return state;
    HLOCC_ASSIGN_OR_RETURN(state, Run(*inst.Get(attr::kBody), {&state, 1}));
  }
}

// An index out of range takes the last branch.
absl::StatusOr<Literal> Evaluation::Conditional(const Instruction& inst, Values operands) {
  const std::vector<Computation*> branches = inst.Branches();
  int64_t index = operands[0].GetInt(0);
  if (operands[0].type() == ElementType::kPred) index = 1 - index;
  if (index < 0 || index >= std::ssize(branches)) index = std::ssize(branches) - 1;
  Literal argument = std::move(operands[index + 1]);
  std::ranges::fill(operands, Literal());
  return Run(*branches[index], {&argument, 1});
}

// The computation takes a slice of each input and the carries, and gives a slice of each output and
// the next carries.
absl::StatusOr<Literal> Evaluation::Scan(const Instruction& inst, Values operands) {
  auto parts = [](const Literal& x) {
    return x.shape().is_tuple() ? x.elements() : std::vector{x};
  };
  const int64_t dim = inst.Get(attr::kDimensions)[0];
  const int64_t carries = inst.Get(attr::kNumCarries);
  const Values inputs = operands.first(operands.size() - carries);
  std::vector<Literal> results = parts(Literal(inst.shape()));
  const int64_t outputs = std::ssize(results) - carries;
  std::ranges::copy(operands.last(carries), results.begin() + outputs);
  const int64_t length = inputs[0].shape().dim(dim);
  for (int64_t step = 0; step < length; ++step) {
    const int64_t at = inst.Get(attr::kIsReverse) ? length - 1 - step : step;
    std::vector<Literal> arguments;
    for (const Literal& input : inputs) arguments.push_back(SliceAt(input, dim, at));
    arguments.insert(arguments.end(), results.begin() + outputs, results.end());
    HLOCC_ASSIGN_OR_RETURN(const Literal value, Run(*inst.Get(attr::kToApply), arguments));
    const std::vector<Literal> next = parts(value);
    for (int64_t i = 0; i < outputs; ++i) SetSliceAt(results[i], dim, at, next[i]);
    std::copy(next.begin() + outputs, next.end(), results.begin() + outputs);
  }
  return inst.shape().is_tuple() ? Literal::Tuple(std::move(results)) : results[0];
}

absl::StatusOr<Literal> Evaluation::CustomCall(const Instruction& inst, Values operands) {
  const std::string& target = inst.Get(attr::kCustomCallTarget);
  switch (ClassifyCustomCall(inst)) {
    case CustomCallKind::kMarker:
    case CustomCallKind::kSliceToDynamic:
      return Literal::FromLeaves(inst.shape(), TupleOf(operands).Leaves());
    case CustomCallKind::kUninitialized:
      return Literal(inst.shape());
    case CustomCallKind::kPadToStatic: {
      std::vector<Literal> leaves = {operands[0]};
      for (int64_t size : operands[0].shape().dims()) {
        leaves.push_back(Literal::FromInt(ElementType::kS32, size));
      }
      return Pack(inst, leaves);
    }
    case CustomCallKind::kRngStream:
      return Literal::FromInt(inst.type(), static_cast<int64_t>(options_.rng_stream));
    case CustomCallKind::kTopK:
      return TopK(operands[0], inst.shape().element(0).dims().back(), /*largest=*/true);
    case CustomCallKind::kLogGamma:
      return LogGamma(operands[0]);
    case CustomCallKind::kDigamma:
      return Digamma(operands[0]);
    case CustomCallKind::kLapack:
      return Lapack(inst, operands);
    case CustomCallKind::kFailure:
      return Error("{}", inst.Get(attr::kBackendConfig));
    default:
      break;
  }
  if (!options_.custom_call)
    return UnsupportedError("no function is known for the custom call {}", target);
  const std::vector<Shape>& layouts = inst.Get(attr::kOperandLayoutConstraints);
  for (size_t i = 0; i < layouts.size(); ++i) operands[i] = ToMemoryOrder(operands[i], layouts[i]);
  HLOCC_ASSIGN_OR_RETURN(Literal result,
                         CheckedShape(options_.custom_call(inst, operands), inst.shape(), target));
  if (!inst.Has(attr::kOperandLayoutConstraints)) return result;
  return FromMemoryOrder(result, inst.shape());
}

absl::StatusOr<Literal> Evaluation::Infeed(const Instruction& inst) {
  if (!options_.infeed) return Error("the program reads an infeed, but none was given");
  const Shape shape = inst.shape().element(0).WithoutLayout();
  HLOCC_ASSIGN_OR_RETURN(Literal data, CheckedShape(options_.infeed(shape), shape, "the infeed"));
  // The bytes may be a mapped file's, which an update in place must not write to.
  return Literal::Tuple({data.Clone(), Literal(Shape::Token())});
}

absl::StatusOr<Literal> Evaluation::Outfeed(const Literal& value) const {
  if (!options_.outfeed) return Error("the program writes an outfeed, but none was given");
  HLOCC_RETURN_IF_ERROR(options_.outfeed(value));
  return Literal(Shape::Token());
}

// The first of an asynchronous pair does all the work, and gives (operands, result, context...).
absl::StatusOr<Literal> Evaluation::Start(const Instruction& inst, Values operands) {
  std::vector<Literal> parts = Literal(inst.shape()).elements();
  std::vector<Literal> copies(operands.begin(), operands.end());
  parts[0] = Literal::FromLeaves(parts[0].shape(), TupleOf(copies).Leaves());
  if (inst.Is(kAsyncStart)) {
    HLOCC_ASSIGN_OR_RETURN(parts[1], Run(*inst.Get(attr::kCalls), operands));
  } else {
    parts[1] = Received(inst, parts[1].shape(), operands);
  }
  return Literal::Tuple(std::move(parts));
}

}  // namespace hlocc::eval
