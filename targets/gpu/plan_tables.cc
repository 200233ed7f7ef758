// Besides flattening the tree, this finds what to run as CUDA graphs: the longest runs of steps
// that never wait for the device. A loop with a known trip count is a part of one, unrolled, unless
// that makes the graph too large; then its body is a graph that is launched for each trip.
#include "targets/gpu/plan_tables.h"

#include <set>

#include "targets/gpu/kernels/rng_kernel.h"
#include "targets/host/c_interface.h"

namespace hlocc {
namespace {

constexpr int64_t kMinGraphNodes = 2;
constexpr int64_t kMaxGraphNodes = 4096;
constexpr int64_t kNoGraph = kMaxGraphNodes + 1;

class Encoder {
 public:
  Encoder(const LaunchPlan& plan, PlanTables& tables) : plan_(plan), out_(tables) {
    HLOCC_CHECK(NumberOfFunction({.function = "hlocc_copy"}) == HLOCC_GPU_COPY_FUNCTION);
  }

  void AddSequence(const PlanSteps& steps, bool in_graph) {
    const size_t sequence = Open(HLOCC_GPU_SEQUENCE);
    for (auto step = steps.begin(); step != steps.end();) {
      auto end = step;
      int64_t nodes = 0;
      while (!in_graph && end != steps.end() && nodes + CountNodes(*end) <= kMaxGraphNodes) {
        nodes += CountNodes(*end++);
      }
      if (nodes >= kMinGraphNodes) {
        AddGraph({step, end});
        step = end;
      } else {
        AddStep(*step++, in_graph);
      }
    }
    Close(sequence);
  }

  int64_t BaseOf(PlanArray::Buffer buffer, int64_t index) const {
    if (buffer == PlanArray::kScratch) return HLOCC_GPU_SCRATCH;
    if (buffer == PlanArray::kConstants) return HLOCC_GPU_CONSTANTS;
    int64_t first = HLOCC_GPU_FIRST_ARGUMENT;
    if (buffer == PlanArray::kArgument) return first + index;
    first += std::ssize(plan_.signature.arguments);
    if (buffer == PlanArray::kResult) return first + index;
    first += std::ssize(plan_.signature.results);
    return first + 2 * index + (buffer == PlanArray::kNext ? 1 : 0);
  }

 private:
  // The launches and copies that a step comes to. kNoGraph if they are too many, or if it waits.
  int64_t CountNodes(const PlanStep& step) const {
    if (plan_.RoleOf(step) == Launch::kRngStream)
      return kNoGraph;  // Its scalars change with each run.
    if (step.kind == PlanStep::kKernel || step.kind == PlanStep::kCopy) return 1;
    if (!step.trip_count) return kNoGraph;
    int64_t nodes = 0;
    for (const PlanStep& inner : step.inner[1]) nodes += CountNodes(inner);
    if (nodes > kMaxGraphNodes || *step.trip_count > kMaxGraphNodes) return kNoGraph;
    return std::min(nodes * *step.trip_count + std::ssize(step.alternations), kNoGraph);
  }

  size_t Open(int64_t kind, int64_t number = 0) {
    out_.steps.push_back({.kind = kind, .number = number, .first_array = std::ssize(out_.arrays)});
    out_.instructions.push_back(nullptr);
    return out_.steps.size() - 1;
  }
  void Close(size_t step) {
    out_.steps[step].size = static_cast<int64_t>(out_.steps.size() - step);
  }

  // To the step that was opened last.
  void AddArray(const hlocc_gpu_array& array) {
    out_.arrays.push_back(array);
    ++out_.steps.back().array_count;
  }
  void AddArray(const PlanArray& array) {
    AddArray(hlocc_gpu_array{BaseOf(array.buffer, array.index), array.offset, array.bytes});
  }

  // Its key is the bases that it reads, apart from those that its own loops set.
  void AddGraph(std::span<const PlanStep> steps) {
    const size_t graph = Open(HLOCC_GPU_GRAPH, out_.sizes.graphs++);
    own_bases_.clear();
    for (const PlanStep& step : steps) AddStep(step, /*in_graph=*/true);
    Close(graph);
    hlocc_gpu_step& step = out_.steps[graph];
    std::set<int64_t> key;
    for (const hlocc_gpu_array& array : std::span(out_.arrays).subspan(step.first_array)) {
      if (!own_bases_.contains(array.base)) key.insert(array.base);
    }
    step.first_array = std::ssize(out_.arrays);
    step.array_count = std::ssize(key);
    for (int64_t base : key) out_.arrays.push_back({base});
  }

  int64_t NumberOfFunction(const Launch& launch) {
    const auto [entry, is_new] = functions_.try_emplace(launch.function, functions_.size());
    if (is_new) {
      out_.function_names += launch.function + '\0';
      out_.function_shared_bytes.push_back(0);
    }
    int64_t& bytes = out_.function_shared_bytes[entry->second];
    bytes = std::max(bytes, launch.shared_bytes);
    return entry->second;
  }

  void AddScalars(const PlanStep& launch) {
    if (plan_.RoleOf(launch) == Launch::kRngStream) {
      out_.sizes.draws = 1;
      static_assert(kCountRuns == 1);
      for (int64_t base : {HLOCC_GPU_RNG_LOW, HLOCC_GPU_RNG_HIGH, HLOCC_GPU_IS_CAPTURED})
        AddArray(hlocc_gpu_array{base});
      return;
    }
    for (int32_t scalar : plan_.launches[launch.number].scalars)
      AddArray(hlocc_gpu_array{HLOCC_GPU_ZERO, scalar});
    // A captured run cannot ask whether the kernel has finished, so there it does not pause.
    if (plan_.RoleOf(launch) == Launch::kFirstSlice)
      out_.arrays.back().base = HLOCC_GPU_IS_CAPTURED;
  }

  void FinishLaunch(const Launch& launch) {
    hlocc_gpu_step& step = out_.steps.back();
    step.number = NumberOfFunction(launch);
    std::ranges::copy(launch.grid, step.grid);
    step.is_persistent = launch.role == Launch::kPersistent ? 1 : 0;
    step.threads = launch.threads;
    step.shared_bytes = launch.shared_bytes;
  }

  void FinishLoop(const PlanStep& loop) {
    out_.steps.back().number = loop.trip_count.value_or(plan_.RoleOf(loop) == Launch::kLaterSlice
                                                            ? HLOCC_GPU_ASK_FLAG_UNLESS_CAPTURED
                                                            : HLOCC_GPU_ASK_FLAG);
    if (loop.trip_count) AddArray(hlocc_gpu_array{HLOCC_GPU_ZERO});  // For the flag.
    for (const Alternation& array : loop.alternations) {
      const int64_t base = BaseOf(PlanArray::kCurrent, array.index);
      own_bases_.insert({base, base + 1});
      AddArray(hlocc_gpu_array{base});
      AddArray(array.home);
      AddArray(array.spare);
    }
  }

  void AddStep(const PlanStep& step, bool in_graph) {
    constexpr int64_t kKinds[] = {HLOCC_GPU_LAUNCH, HLOCC_GPU_COPY, HLOCC_GPU_LOOP,
                                  HLOCC_GPU_BRANCH, HLOCC_GPU_HOST};
    const size_t position = Open(kKinds[step.kind], step.number);
    out_.instructions.back() = step.instruction;
    for (const PlanArray& array : step.arrays) AddArray(array);
    if (step.kind == PlanStep::kKernel) {
      AddScalars(step);
      FinishLaunch(plan_.launches[step.number]);
    } else if (step.kind != PlanStep::kCopy && !step.trip_count &&
               plan_.RoleOf(step) != Launch::kLaterSlice) {
      out_.sizes.waits = 1;
    }
    if (step.kind == PlanStep::kLoop) FinishLoop(step);
    for (const PlanSteps& inner : step.inner) AddSequence(inner, in_graph);
    Close(position);
  }

  const LaunchPlan& plan_;
  PlanTables& out_;
  absl::flat_hash_map<std::string, int64_t> functions_;
  absl::flat_hash_set<int64_t> own_bases_;
};

}  // namespace

std::string_view CopyKernelPtx() {
  return R"(
.visible .entry hlocc_copy(.param .u64 from, .param .u64 to, .param .u64 bytes)
{
	.reg .pred %short, %done;
	.reg .b32 %r<7>;
	.reg .b64 %from, %to, %offset, %left;

	mov.u32 %r0, %ctaid.x;
	mov.u32 %r1, %ntid.x;
	mov.u32 %r2, %tid.x;
	cvt.u64.u32 %offset, %r2;
	mad.wide.u32 %offset, %r0, %r1, %offset;
	shl.b64 %offset, %offset, 4;
	ld.param.u64 %from, [from];
	ld.param.u64 %to, [to];
	ld.param.u64 %left, [bytes];
	add.s64 %from, %from, %offset;
	add.s64 %to, %to, %offset;
	sub.s64 %left, %left, %offset;
	setp.lt.s64 %short, %left, 16;
	@%short bra BYTES;
	ld.global.v4.b32 {%r3, %r4, %r5, %r6}, [%from];
	st.global.v4.b32 [%to], {%r3, %r4, %r5, %r6};
	ret;
BYTES:
	setp.le.s64 %done, %left, 0;
	@%done bra END;
	ld.global.u8 %r3, [%from];
	st.global.u8 [%to], %r3;
	add.s64 %from, %from, 1;
	add.s64 %to, %to, 1;
	sub.s64 %left, %left, 1;
	bra BYTES;
END:
	ret;
}
)";
}

PlanTables::PlanTables(const LaunchPlan& plan) {
  Encoder encoder(plan, *this);
  encoder.AddSequence(plan.steps, /*in_graph=*/false);
  for (const auto* side : {&plan.signature.arguments, &plan.signature.results}) {
    for (const SignatureArray& array : *side) array_bytes.push_back(array.shape.byte_size());
  }
  sizes.sm = plan.sm;
  sizes.is_specific = plan.is_specific ? 1 : 0;
  sizes.arguments = std::ssize(plan.signature.arguments);
  sizes.results = std::ssize(plan.signature.results);
  sizes.bases = encoder.BaseOf(PlanArray::kCurrent, plan.alternating_arrays);
  sizes.functions = std::ssize(function_shared_bytes);
  sizes.constant_bytes = std::ssize(plan.constants);
  sizes.scratch_bytes = CInterface{.shared_bytes = plan.scratch_bytes}.ScratchBytes(1);
}

}  // namespace hlocc
