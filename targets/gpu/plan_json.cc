// The launch plan as users see it. A change that an existing reader would misread needs a new
// version.
#include "lib/support/json.h"
#include "lib/text/printer.h"
#include "targets/gpu/launch_plan.h"
#include "targets/side_files.h"

namespace hlocc {
namespace {

constexpr int kVersion = 1;

using Objects = std::vector<JsonObject>;

std::string NameOfBuffer(PlanArray::Buffer buffer, int64_t index) {
  if (buffer == PlanArray::kScratch) return "scratch";
  if (buffer == PlanArray::kConstants) return "constants";
  if (buffer == PlanArray::kArgument) return Format("arg{}", index);
  if (buffer == PlanArray::kResult) return Format("out{}", index);
  return Format("{}{}", buffer == PlanArray::kCurrent ? "current" : "next", index);
}

JsonObject Describe(const PlanArray& array) {
  return JsonObject()
      .Add("buffer", NameOfBuffer(array.buffer, array.index))
      .Add("offset", array.offset)
      .Add("bytes", array.bytes);
}

JsonObject Describe(const Alternation& array) {
  return JsonObject()
      .Add("current", NameOfBuffer(PlanArray::kCurrent, array.index))
      .Add("next", NameOfBuffer(PlanArray::kNext, array.index))
      .Add("home", Describe(array.home))
      .Add("spare", Describe(array.spare));
}

Objects DescribeSteps(const LaunchPlan& plan, const PlanSteps& steps);

Objects DescribeEach(const auto& items) {
  Objects objects;
  for (const auto& item : items) objects.push_back(Describe(item));
  return objects;
}

void AddLaunch(const Launch& launch, const PlanStep& step, JsonObject& object) {
  object.Add("kernel", launch.function)
      .Add("grid", launch.grid)
      .Add("block", std::array<int64_t, 3>{launch.threads, 1, 1})
      .Add("shared_bytes", launch.shared_bytes)
      .Add("pointers", DescribeEach(step.arrays))
      .Add("scalars", std::vector<int64_t>(launch.scalars.begin(), launch.scalars.end()));
  if (launch.role == Launch::kPersistent) object.Add("persistent", true);
}

void AddLoop(const LaunchPlan& plan, const PlanStep& step, JsonObject& object) {
  if (step.trip_count) {
    object.Add("trip_count", *step.trip_count);
  } else {
    object.Add("condition", DescribeSteps(plan, step.inner[0]))
        .Add("flag", Describe(step.arrays[0]));
  }
  object.Add("alternating", DescribeEach(step.alternations))
      .Add("body", DescribeSteps(plan, step.inner[1]));
}

void AddBranch(const LaunchPlan& plan, const PlanStep& step, JsonObject& object) {
  Objects branches;
  for (const PlanSteps& steps : step.inner)
    branches.emplace_back().Add("steps", DescribeSteps(plan, steps));
  object.Add("selector", Describe(step.arrays[0])).Add("branches", branches);
}

void AddHostCall(const PlanStep& step, JsonObject& object) {
  const Instruction& inst = *step.instruction;
  const std::span arrays(step.arrays);
  const size_t results = ArrayLeaves(inst.shape()).size();
  object.Add("hlo", PrintInstruction(inst))
      .Add("operands", DescribeEach(arrays.first(arrays.size() - results)))
      .Add("results", DescribeEach(arrays.last(results)));
}

JsonObject Describe(const LaunchPlan& plan, const PlanStep& step) {
  constexpr std::string_view kKinds[] = {"launch", "copy", "loop", "branch", "host"};
  JsonObject object;
  object.Add("op", kKinds[step.kind]);
  if (step.kind == PlanStep::kCopy)
    return object.Add("from", Describe(step.arrays[0])).Add("to", Describe(step.arrays[1]));
  object.Add("instruction", step.instruction->name());
  if (step.kind == PlanStep::kKernel) AddLaunch(plan.launches[step.number], step, object);
  if (step.kind == PlanStep::kLoop) AddLoop(plan, step, object);
  if (step.kind == PlanStep::kBranch) AddBranch(plan, step, object);
  if (step.kind == PlanStep::kHost) AddHostCall(step, object);
  return object;
}

Objects DescribeSteps(const LaunchPlan& plan, const PlanSteps& steps) {
  Objects objects;
  for (const PlanStep& step : steps) objects.push_back(Describe(plan, step));
  return objects;
}

Objects DescribeSignature(const std::vector<SignatureArray>& arrays, PlanArray::Buffer buffer) {
  Objects objects;
  for (const SignatureArray& array : arrays) {
    const Shape& shape = array.shape;
    JsonObject object;
    object.Add("buffer", NameOfBuffer(buffer, std::ssize(objects)))
        .Add("name", array.name)
        .Add("type", Format("{}", shape.type()))
        .Add("dims", shape.dims())
        .Add("bytes", shape.byte_size());
    if (shape.layout() != nullptr) object.Add("minor_to_major", shape.layout()->minor_to_major);
    if (array.alias >= 0) object.Add("alias", array.alias);
    objects.push_back(std::move(object));
  }
  return objects;
}

}  // namespace

std::string ToJson(const LaunchPlan& plan) {
  const Signature& signature = plan.signature;
  return JsonObject()
      .Add("version", kVersion)
      .Add("name", signature.symbol)
      .Add("architecture", ArchitectureName(plan.sm, plan.is_specific))
      .Add("arguments", DescribeSignature(signature.arguments, PlanArray::kArgument))
      .Add("results", DescribeSignature(signature.results, PlanArray::kResult))
      .Add("scratch_bytes", plan.scratch_bytes)
      .Add("constant_bytes", std::ssize(plan.constants))
      .Add("constant_crc32", ChecksumOfConstants(plan.constants))
      .Add("steps", DescribeSteps(plan, plan.steps))
      .ToLines();
}

}  // namespace hlocc
