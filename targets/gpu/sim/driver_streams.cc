// The driver's streams, graphs and events. A graph is a list of nodes, or of what its stream was
// given while capturing. A call that CUDA forbids during a capture fails here too, and spoils the
// capture.
#include "targets/gpu/sim/driver.h"

namespace hlocc::sim {
namespace {

constexpr CUstream kPerThreadStream = 2;  // Below it, the default stream.
enum CaptureMode { kGlobal, kThreadLocal, kRelaxed };

}  // namespace

Driver::Stream* Driver::FindStream(CUstream stream) {
  if (stream > kPerThreadStream) return &Find(Any().streams, stream, "stream");
  Current();
  return nullptr;
}

void Driver::ForbidDuringCapture(Code code, const std::function<bool(const Stream&)>& forbids) {
  bool forbidden = false;
  for (auto& [handle, stream] : context_->streams) {
    if (stream.capture && forbids(stream)) forbidden = stream.capture->spoiled = true;
  }
  if (forbidden) Fail(code, "this call is not allowed while a stream is capturing");
}

void Driver::ForbidUnsafeCall() {
  const CUstreamCaptureMode mode = ThisThread().capture_mode;
  ForbidDuringCapture(Code::kCaptureUnsupported, [&](const Stream& stream) {
    const Capture& capture = *stream.capture;
    if (capture.thread != std::this_thread::get_id())
      return mode == kGlobal && capture.mode == kGlobal;
    return mode != kRelaxed && capture.mode != kRelaxed;
  });
}

void Driver::cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  if (Out(mode) < kGlobal || *mode > kRelaxed)
    Fail(Code::kInvalidValue, "unknown capture mode {}", *mode);
  std::swap(*mode, ThisThread().capture_mode);
}

void Driver::Enqueue(CUstream stream, Work work) {
  Stream* found = FindStream(stream);
  if (stream < kPerThreadStream) {
    ForbidDuringCapture(Code::kCaptureImplicit, [](const Stream& other) { return other.blocking; });
  }
  if (found == nullptr || !found->capture) return work();
  if (found->capture->spoiled)
    Fail(Code::kCaptureInvalidated, "an earlier call spoiled the capture");
  found->capture->work.push_back(std::move(work));
}

void Driver::cuCtxSynchronize() {
  Current();
  ForbidDuringCapture(Code::kCaptureUnsupported, [](const Stream&) { return true; });
}

void Driver::cuStreamCreate(CUstream* stream, unsigned flags) {
  Context& context = Current();
  if (flags > 1) Fail(Code::kInvalidValue, "unknown flags {}", flags);
  context.streams[Out(stream) = NewHandle()].blocking = flags == 0;
}

void Driver::cuStreamDestroy_v2(CUstream stream) {
  Find(Any().streams, stream, "stream");
  context_->streams.erase(stream);
}

void Driver::cuStreamSynchronize(CUstream stream) {
  const Stream* found = FindStream(stream);
  ForbidDuringCapture(Code::kCaptureUnsupported,
                      [&](const Stream& other) { return &other == found; });
  Enqueue(stream, [] {});
}

void Driver::cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  const Stream* found = FindStream(stream);
  Out(status) = found == nullptr || !found->capture ? 0 : 1 + found->capture->spoiled;
}

void Driver::cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode) {
  Stream* found = FindStream(stream);
  if (found == nullptr) Fail(Code::kCaptureUnsupported, "a default stream cannot capture");
  if (mode < kGlobal || mode > kRelaxed) Fail(Code::kInvalidValue, "unknown capture mode {}", mode);
  if (found->capture) Fail(Code::kIllegalState, "the stream is capturing already");
  found->capture = Capture{mode, std::this_thread::get_id()};
}

void Driver::cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  Stream* found = FindStream(stream);
  Out(graph) = 0;
  if (found == nullptr || !found->capture) Fail(Code::kIllegalState, "the stream is not capturing");
  if (found->capture->mode != kRelaxed && found->capture->thread != std::this_thread::get_id()) {
    Fail(Code::kCaptureWrongThread, "another thread began the capture");
  }
  Capture capture = *std::exchange(found->capture, std::nullopt);
  if (capture.spoiled) Fail(Code::kCaptureInvalidated, "an earlier call spoiled the capture");
  context_->graphs[*graph = NewHandle()] = std::move(capture.work);
}

void Driver::cuGraphCreate(CUgraph* graph, unsigned flags) {
  Any();
  if (flags != 0) Fail(Code::kInvalidValue, "the flags must be 0");
  context_->graphs[Out(graph) = NewHandle()] = {};
}

// A node's handle tells its graph and its position. Running nodes in order would hide a missing
// dependency, so a graph must be one chain.
void Driver::cuGraphAddKernelNode_v2(CUgraphNode* node, CUgraph graph,
                                     const CUgraphNode* dependencies, size_t count,
                                     const CUDA_KERNEL_NODE_PARAMS_v2* launch) {
  std::vector<Work>& work = Find(Any().graphs, graph, "graph");
  const CUgraphNode last = (graph << 32) + work.size();
  if (work.empty() ? count != 0 : count != 1 || Out(dependencies) != last) {
    Fail(Code::kInvalidValue, "in the simulator, a node must depend on just the one before it");
  }
  work.push_back(KernelWork(Out(launch)));
  Out(node) = last + 1;
}

void Driver::cuGraphInstantiateWithFlags(CUgraphExec* instance, CUgraph graph, unsigned long long) {
  const std::vector<Work>& work = Find(Current().graphs, graph, "graph");
  context_->graph_instances[Out(instance) = NewHandle()] = work;
}

void Driver::cuGraphLaunch(CUgraphExec instance, CUstream stream) {
  const Stream* found = FindStream(stream);
  const std::vector<Work>& work = Find(context_->graph_instances, instance, "graph");
  ForbidDuringCapture(Code::kCaptureUnsupported,
                      [&](const Stream& other) { return &other == found; });
  for (const Work& step : work) Enqueue(stream, std::cref(step));
}

void Driver::cuGraphExecDestroy(CUgraphExec instance) {
  Find(Any().graph_instances, instance, "graph");
  context_->graph_instances.erase(instance);
}

void Driver::cuGraphDestroy(CUgraph graph) {
  Find(Any().graphs, graph, "graph");
  context_->graphs.erase(graph);
}

void Driver::cuEventCreate(CUevent* event, unsigned flags) {
  constexpr unsigned kDisableTiming = 2;
  Context& context = Current();
  if (flags > 7) Fail(Code::kInvalidValue, "unknown flags {}", flags);
  context.events[Out(event) = NewHandle()] = {.timed = !(flags & kDisableTiming)};
}

void Driver::cuEventRecord(CUevent event, CUstream stream) {
  const Stream* found = FindStream(stream);
  Event& recorded = Find(context_->events, event, "event");
  Enqueue(stream, [] {});
  recorded.captured = found != nullptr && found->capture;
  recorded.recorded = std::chrono::steady_clock::now();
}

void Driver::cuEventSynchronize(CUevent event) {
  if (Find(Any().events, event, "event").captured) {
    Fail(Code::kCapturedEvent, "the event was recorded in a capture");
  }
}

void Driver::cuEventElapsedTime_v2(float* milliseconds, CUevent start, CUevent end) {
  auto time = [&](CUevent handle) {
    cuEventSynchronize(handle);
    const Event& event = context_->events.at(handle);
    if (!event.timed || !event.recorded) Fail(Code::kInvalidHandle, "the event has no time");
    return *event.recorded;
  };
  Out(milliseconds) = std::chrono::duration<float, std::milli>(time(end) - time(start)).count();
}

void Driver::cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  cuEventElapsedTime_v2(milliseconds, start, end);
}

void Driver::cuEventDestroy_v2(CUevent event) {
  Find(Any().events, event, "event");
  context_->events.erase(event);
}

}  // namespace hlocc::sim
