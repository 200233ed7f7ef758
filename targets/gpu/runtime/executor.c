/* Walks the steps of a plan. Everything goes onto one stream, and the host waits only where it must
   see a value: a loop's flag, a branch's selector, or the operands of a host call.

   A launch costs the host a few microseconds, which is more than many kernels take. So a run of
   steps that never waits becomes a CUDA graph, and later costs one launch. A graph holds addresses,
   so it is cached by them, and made only when they are seen again: a caller whose buffers always
   move pays nothing. Under the caller's own capture, the steps go into its graph instead.

   Graphs are built node by node, since a capture would fail any other thread that synchronizes the
   device meanwhile. And copies are kernels, since a copy node is tied to an allocation, where the
   cache knows only an address. */
#include "targets/gpu/runtime/internal.h"
#include "targets/runtime/rng_stream.h"

enum { ARRAY_ALIGNMENT = 16, SCRATCH_ALIGNMENT = 64, COPY_THREADS = 256 };

/* A graph that is being built: a chain of kernels. */
typedef struct Chain {
  hlocc_cu_graph graph;
  hlocc_cu_node last;
} Chain;

typedef struct Run {
  const hlocc_gpu_program* program;
  hlocc_gpu_state* state;
  hlocc_gpu_loaded* loaded;
  const hlocc_gpu_observer* observer;
  hlocc_context* context;
  hlocc_cu_stream stream;
  hlocc_cu_pointer* bases;
  int uses_graphs;
  Chain* chain; /* If set, launches go there rather than onto the stream. */
} Run;

#define CU_RUN(function, arguments) \
  hlocc_gpu_check(&run->state->cuda, #function, run->state->cuda.function arguments, run->context)

static int RunStep(const Run* run, const hlocc_gpu_step* step);

static const hlocc_gpu_array* ArraysOf(const Run* run, const hlocc_gpu_step* step) {
  return run->program->arrays + step->first_array;
}

static hlocc_cu_pointer AddressOf(const Run* run, const hlocc_gpu_array* array) {
  return run->bases[array->base] + array->offset;
}

static int RunInside(const Run* run, const hlocc_gpu_step* step) {
  for (const hlocc_gpu_step* inner = step + 1; inner < step + step->size; inner += inner->size) {
    TRY(RunStep(run, inner));
  }
  return HLOCC_OK;
}

static int Submit(const Run* run, const hlocc_cu_launch* launch) {
  Chain* chain = run->chain;
  if (chain == NULL) {
    return CU_RUN(cuLaunchKernel, (launch->function, launch->grid[0], launch->grid[1],
                                   launch->grid[2], launch->block[0], 1, 1, launch->shared_bytes,
                                   run->stream, launch->parameters, NULL));
  }
  hlocc_cu_node before = chain->last;
  return CU_RUN(cuGraphAddKernelNode_v2, (&chain->last, chain->graph,
                                          before != NULL ? &before : NULL, before != NULL, launch));
}

/* A parameter of 32 bits is the first half of its value here: all hosts are little-endian. */
static int Launch(const Run* run, const hlocc_gpu_step* step) {
  hlocc_cu_pointer values[step->array_count + 1];
  void* parameters[step->array_count + 1];
  for (int64_t i = 0; i < step->array_count; ++i) {
    values[i] = AddressOf(run, ArraysOf(run, step) + i);
    parameters[i] = &values[i];
  }
  const unsigned most = step->is_persistent ? run->loaded->multiprocessors : step->grid[0];
  const hlocc_cu_launch launch = {
      .function = run->loaded->functions[step->number],
      .grid = {step->grid[0] < most ? step->grid[0] : most, step->grid[1], step->grid[2]},
      .block = {step->threads, 1, 1},
      .shared_bytes = (unsigned)step->shared_bytes,
      .parameters = parameters};
  return Submit(run, &launch);
}

static int Copy(const Run* run, const hlocc_gpu_array* from, const hlocc_gpu_array* to) {
  hlocc_cu_pointer values[] = {AddressOf(run, from), AddressOf(run, to), to->bytes};
  if (values[0] == values[1]) return HLOCC_OK;
  void* parameters[] = {&values[0], &values[1], &values[2]};
  const int64_t block_bytes = (int64_t)COPY_THREADS * ARRAY_ALIGNMENT;
  const hlocc_cu_launch launch = {
      .function = run->loaded->functions[HLOCC_GPU_COPY_FUNCTION],
      .grid = {(unsigned)((to->bytes + block_bytes - 1) / block_bytes), 1, 1},
      .block = {COPY_THREADS, 1, 1},
      .parameters = parameters};
  return Submit(run, &launch);
}

/* Reads a pred or an s32. */
static int ReadScalar(const Run* run, const hlocc_gpu_array* array, int32_t* value) {
  *value = 0;
  TRY(CU_RUN(cuMemcpyDtoHAsync_v2, (value, AddressOf(run, array), array->bytes, run->stream)));
  return CU_RUN(cuStreamSynchronize, (run->stream));
}

static int Loop(const Run* run, const hlocc_gpu_step* step) {
  if (step->number == HLOCC_GPU_ASK_FLAG_UNLESS_CAPTURED && run->bases[HLOCC_GPU_IS_CAPTURED]) {
    return HLOCC_OK;
  }
  const hlocc_gpu_step* condition = step + 1;
  const hlocc_gpu_step* body = condition + condition->size;
  const hlocc_gpu_array* flag = ArraysOf(run, step);
  const hlocc_gpu_array* end = flag + step->array_count;
  for (const hlocc_gpu_array* current = flag + 1; current < end; current += 3) {
    run->bases[current->base] = AddressOf(run, current + 1);
    run->bases[current->base + 1] = AddressOf(run, current + 2);
  }
  for (int64_t trip = 0; trip != step->number; ++trip) {
    if (step->number < 0) {
      int32_t goes_on = 0;
      TRY(RunInside(run, condition));
      TRY(ReadScalar(run, flag, &goes_on));
      if (!goes_on) break;
    }
    TRY(RunInside(run, body));
    for (const hlocc_gpu_array* current = flag + 1; current < end; current += 3) {
      hlocc_cu_pointer* pair = &run->bases[current->base];
      const hlocc_cu_pointer written = pair[1];
      pair[1] = pair[0];
      pair[0] = written;
    }
  }
  for (const hlocc_gpu_array* current = flag + 1; current < end; current += 3) {
    TRY(Copy(run, current, current + 1));
  }
  return HLOCC_OK;
}

static int Branch(const Run* run, const hlocc_gpu_step* step) {
  const hlocc_gpu_array* selector = ArraysOf(run, step);
  int32_t value = 0;
  TRY(ReadScalar(run, selector, &value));
  /* True is the first branch, and a number that is out of range the last. */
  uint32_t number = selector->bytes == 1 ? value == 0 : (uint32_t)value;
  const hlocc_gpu_step* branch = step + 1;
  for (; number > 0 && branch + branch->size < step + step->size; --number) branch += branch->size;
  return RunInside(run, branch);
}

static size_t Padded(size_t bytes) { return (bytes + ARRAY_ALIGNMENT) & -(size_t)ARRAY_ALIGNMENT; }

/* `memory` has room for the arrays, and then the scratch. */
static int CallWithCopies(const Run* run, const hlocc_gpu_step* step, char* memory,
                          size_t scratch_bytes) {
  const hlocc_gpu_host_call* call = &run->program->host_calls[step->number];
  const hlocc_gpu_array* arrays = ArraysOf(run, step);
  const int operands = call->signature()->argument_count;
  void* copies[step->array_count + 1];
  for (int64_t i = 0; i < step->array_count; ++i) {
    copies[i] = memory;
    memory += Padded(arrays[i].bytes);
    if (i >= operands || arrays[i].bytes == 0) continue;
    TRY(CU_RUN(cuMemcpyDtoHAsync_v2,
               (copies[i], AddressOf(run, &arrays[i]), arrays[i].bytes, run->stream)));
  }
  TRY(CU_RUN(cuStreamSynchronize, (run->stream)));
  TRY(call->call((const void* const*)copies, copies + operands, memory, scratch_bytes,
                 run->context));
  for (int64_t i = operands; i < step->array_count; ++i) {
    if (arrays[i].bytes == 0) continue;
    TRY(CU_RUN(cuMemcpyHtoDAsync_v2,
               (AddressOf(run, &arrays[i]), copies[i], arrays[i].bytes, run->stream)));
  }
  return HLOCC_OK;
}

static int CallHost(const Run* run, const hlocc_gpu_step* step) {
  const hlocc_cuda* cuda = &run->state->cuda;
  hlocc_context* context = run->context;
  const int workers = context != NULL && context->pool != NULL ? context->pool->workers : 1;
  const size_t scratch_bytes = run->program->host_calls[step->number].scratch_bytes(workers);
  size_t bytes = 0;
  for (int64_t i = 0; i < step->array_count; ++i) bytes += Padded(ArraysOf(run, step)[i].bytes);
  char* memory = bytes + scratch_bytes < bytes ? NULL : calloc(1, bytes + scratch_bytes);
  if (memory == NULL) return FAIL(context, HLOCC_ERROR_MEMORY, "the host is out of memory");
  int status = CallWithCopies(run, step, memory, scratch_bytes);
  CU_ALSO(status, cuStreamSynchronize, (run->stream)); /* No copy may outlive the memory. */
  free(memory);
  return status;
}

static int BuildGraph(const Run* run, const hlocc_gpu_step* step, hlocc_cu_graph_exec* executable) {
  const hlocc_cuda* cuda = &run->state->cuda;
  hlocc_context* context = run->context;
  Chain chain = {NULL, NULL};
  Run building = *run;
  building.chain = &chain;
  TRY(CU(cuGraphCreate, (&chain.graph, 0)));
  int status = RunInside(&building, step);
  hlocc_cu_graph_exec made = NULL;
  if (status == HLOCC_OK) status = CU(cuGraphInstantiateWithFlags, (&made, chain.graph, 0));
  if (status == HLOCC_OK) *executable = made;
  CU_ALSO(status, cuGraphDestroy, (chain.graph));
  return status;
}

static int HasAddresses(const Run* run, const hlocc_gpu_step* step, const hlocc_gpu_graph* graph) {
  if (graph->bases == NULL) return 0;
  for (int64_t i = 0; i < step->array_count; ++i) {
    if (graph->bases[i] != run->bases[ArraysOf(run, step)[i].base]) return 0;
  }
  return 1;
}

/* Launches the graph for the run's addresses, or else notes them for the next time. */
static int LaunchIfSeen(const Run* run, const hlocc_gpu_step* step, int* was_seen) {
  hlocc_gpu_graph* cache = run->loaded->graphs + step->number * HLOCC_GPU_GRAPHS_PER_CACHE;
  hlocc_gpu_graph* oldest = cache;
  for (hlocc_gpu_graph* graph = cache; graph < cache + HLOCC_GPU_GRAPHS_PER_CACHE; ++graph) {
    if (graph->last_use < oldest->last_use) oldest = graph;
    if (!HasAddresses(run, step, graph)) continue;
    *was_seen = 1;
    graph->last_use = ++run->loaded->clock;
    if (graph->executable == NULL) TRY(BuildGraph(run, step, &graph->executable));
    return CU_RUN(cuGraphLaunch, (graph->executable, run->stream));
  }
  /* The driver lets a graph that is still running finish. */
  if (oldest->executable != NULL) TRY(CU_RUN(cuGraphExecDestroy, (oldest->executable)));
  oldest->executable = NULL;
  oldest->last_use = ++run->loaded->clock;
  if (oldest->bases == NULL) oldest->bases = calloc(step->array_count + 1, sizeof *oldest->bases);
  for (int64_t i = 0; oldest->bases != NULL && i < step->array_count; ++i) {
    oldest->bases[i] = run->bases[ArraysOf(run, step)[i].base];
  }
  return HLOCC_OK;
}

static int RunGraph(const Run* run, const hlocc_gpu_step* step) {
  int was_seen = 0;
  pthread_mutex_lock(run->state->mutex);
  const int status = LaunchIfSeen(run, step, &was_seen);
  pthread_mutex_unlock(run->state->mutex);
  return status != HLOCC_OK || was_seen ? status : RunInside(run, step);
}

static int RunObserved(const Run* run, const hlocc_gpu_step* step) {
  const hlocc_gpu_observer* observer = run->observer;
  if (observer != NULL) observer->notify(observer->user_data, step - run->program->steps, 0);
  const int status = step->kind == HLOCC_GPU_LAUNCH ? Launch(run, step) : CallHost(run, step);
  if (observer != NULL) observer->notify(observer->user_data, step - run->program->steps, 1);
  return status;
}

static int RunStep(const Run* run, const hlocc_gpu_step* step) {
  switch (step->kind) {
    case HLOCC_GPU_SEQUENCE:
      return RunInside(run, step);
    case HLOCC_GPU_GRAPH:
      return run->uses_graphs ? RunGraph(run, step) : RunInside(run, step);
    case HLOCC_GPU_COPY:
      return Copy(run, ArraysOf(run, step), ArraysOf(run, step) + 1);
    case HLOCC_GPU_LOOP:
      return Loop(run, step);
    case HLOCC_GPU_BRANCH:
      return Branch(run, step);
    default:
      return RunObserved(run, step);
  }
}

static int SetBases(const Run* run, const void* const* args, void* const* results, void* scratch) {
  const hlocc_gpu_sizes* sizes = run->program->sizes;
  run->bases[HLOCC_GPU_ZERO] = 0;
  run->bases[HLOCC_GPU_SCRATCH] =
      ((uintptr_t)scratch + SCRATCH_ALIGNMENT - 1) & -(uintptr_t)SCRATCH_ALIGNMENT;
  for (int64_t i = 0; i < sizes->arguments + sizes->results; ++i) {
    const int is_argument = i < sizes->arguments;
    const int64_t number = is_argument ? i : i - sizes->arguments;
    const uintptr_t address = (uintptr_t)(is_argument ? args[number] : results[number]);
    if (run->program->array_bytes[i] > 0 && (address == 0 || address % ARRAY_ALIGNMENT != 0)) {
      return FAIL(run->context, HLOCC_ERROR_ALIGNMENT, "%s %d is null or not aligned to 16 bytes",
                  is_argument ? "argument" : "result", (int)number);
    }
    run->bases[HLOCC_GPU_FIRST_ARGUMENT + i] = address;
  }
  return HLOCC_OK;
}

static int LoadAndRun(Run* run, unsigned long long context_id) {
  hlocc_cu_enum capture = HLOCC_CU_STREAM_CAPTURE_STATUS_NONE;
  TRY(CU_RUN(cuStreamIsCapturing, (run->stream, &capture)));
  const int is_captured = capture != HLOCC_CU_STREAM_CAPTURE_STATUS_NONE;
  if (is_captured && run->program->sizes->waits) {
    return FAIL(run->context, HLOCC_ERROR_GPU,
                "the stream is being captured, but this module has steps that wait for the GPU");
  }
  run->uses_graphs = !is_captured && run->observer == NULL;
  TRY(hlocc_gpu_load(run->program, run->state, context_id, &run->loaded, run->context));
  run->bases[HLOCC_GPU_CONSTANTS] = run->loaded->constants;
  run->bases[HLOCC_GPU_IS_CAPTURED] = is_captured;
  if (run->program->sizes->draws) {
    run->bases[HLOCC_GPU_RNG_LOW] = hlocc_next_rng_stream(run->context);
    run->bases[HLOCC_GPU_RNG_HIGH] = run->bases[HLOCC_GPU_RNG_LOW] >> 32;
  }
  return RunStep(run, run->program->steps);
}

int hlocc_gpu_run(const hlocc_gpu_program* program, hlocc_gpu_state* state,
                  const hlocc_gpu_observer* observer, const void* const* args, void* const* results,
                  void* scratch, size_t scratch_bytes, hlocc_context* context) {
  unsigned long long context_id = 0;
  TRY(hlocc_gpu_enter(state, &context_id, context));
  if (scratch == NULL || scratch_bytes < (size_t)program->sizes->scratch_bytes) {
    return FAIL(context, HLOCC_ERROR_SCRATCH, "the scratch must have %lld bytes",
                (long long)program->sizes->scratch_bytes);
  }
  hlocc_cu_pointer bases[program->sizes->bases];
  Run run = {.program = program,
             .state = state,
             .observer = observer,
             .context = context,
             .stream = context != NULL ? context->stream : NULL,
             .bases = bases};
  TRY(SetBases(&run, args, results, scratch));

  /* While any thread captures, the driver by default refuses to allocate or wait on the others. */
  const hlocc_cuda* cuda = &state->cuda;
  hlocc_cu_enum mode = HLOCC_CU_STREAM_CAPTURE_MODE_RELAXED;
  TRY(CU(cuThreadExchangeStreamCaptureMode, (&mode)));
  int status = LoadAndRun(&run, context_id);
  CU_ALSO(status, cuThreadExchangeStreamCaptureMode, (&mode));
  return status;
}
