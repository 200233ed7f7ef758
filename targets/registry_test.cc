// Devices, buffers and Execute, on every target that runs here.
#include "targets/registry.h"

#include <atomic>
#include <thread>

#include "lib/text/testing.h"
#include "targets/execution/several_devices.h"
#include "targets/runtime/hlocc_runtime.h"

namespace hlocc {
namespace {

constexpr const char* kTargets[] = {"cpu", "gpu-sim", "interpreter"};

// The second result is the old value of the argument that the first may overwrite.
constexpr std::string_view kAccumulate = R"(
  HloModule m, input_output_alias={ {0}: (0, {}) }
  ENTRY main {
    total = s32[4] parameter(0)
    step = s32[4] parameter(1)
    ROOT both = tuple(add(total, step), total)
  })";

std::unique_ptr<Executable> CompileFor(const char* target, std::string_view text,
                                       const CompileOptions& options = {}) {
  return RequireOk(RequireOk(CreateCompiler(target))->Compile(ParseAndVerify(text), options));
}

TEST_CASE("threads share a device and an executable, and each donates its own state") {
  for (const char* target : kTargets) {
    INFO(target);
    const auto executable = CompileFor(target, kAccumulate);
    const auto device = RequireOk(CreateDevice(target, {.threads = 2}));
    const Buffer step = RequireOk(device->Upload(LiteralOf("s32[4] {1, 2, 3, 4}")));
    std::vector<std::vector<Buffer>> results(3);
    for (std::vector<Buffer>& own : results) {
      own = {RequireOk(device->Upload(LiteralOf("s32[4] {0, 0, 0, 0}"))),
             RequireOk(device->Allocate(step.shape()))};
    }
    std::atomic<int> failures = 0;
    {
      std::vector<std::jthread> threads;
      for (const std::vector<Buffer>& own : results) {
        threads.emplace_back([&] {
          const Buffer arguments[] = {own[0], step};
          for (int i = 0; i < 10; ++i)
            failures += !executable->Execute(*device, arguments, own).ok();
        });
      }
    }
    CHECK(failures == 0);
    for (const std::vector<Buffer>& own : results) {
      CHECK((RequireOk(device->Download(own[0])) == LiteralOf("s32[4] {10, 20, 30, 40}")));
      CHECK((RequireOk(device->Download(own[1])) == LiteralOf("s32[4] {9, 18, 27, 36}")));
    }
  }
}

TEST_CASE("a donated buffer serves a result of another shape") {
  const auto executable = CompileFor("cpu", R"(
    HloModule m, input_output_alias={ {}: (0, {}, may-alias) }
    ENTRY main {
      ROOT y = s32[2,2] reshape(negate(s32[4] parameter(0)))
    })");
  const auto device = RequireOk(CreateDevice("cpu", {.threads = 1}));
  std::vector<int32_t> memory = {1, 2, 3, 4};
  const Buffer state[] = {Buffer::View(Shape(ElementType::kS32, {4}), memory.data())};
  CHECK(executable->Execute(*device, state, state).ok());
  CHECK(memory == std::vector<int32_t>{-1, -2, -3, -4});
}

TEST_CASE("Execute refuses buffers that the code could not use") {
  const auto executable = CompileFor("cpu", kAccumulate);
  const auto device = RequireOk(CreateDevice("cpu", {.threads = 1}));
  const auto gpu = RequireOk(CreateDevice("gpu-sim"));
  const Shape shape(ElementType::kS32, {4});
  int32_t memory[16] = {};
  const auto at = [&](int i) { return Buffer::View(shape, memory + i); };
  const auto complaint = [&](const std::vector<Buffer>& arguments,
                             const std::vector<Buffer>& results) {
    return MessageOf(executable->Execute(*device, arguments, results));
  };
  CHECK(complaint({at(0), at(1)}, {at(8), at(12)}).empty());
  CHECK(complaint({at(0)}, {at(8), at(12)}) == "the module has 2 argument array(s), but got 1");
  CHECK(complaint({at(0), Buffer::View(Shape(ElementType::kS32), memory)}, {at(8), at(12)}) ==
        "argument 1 is s32[4], but its buffer is s32[]");
  CHECK(complaint({at(0), RequireOk(gpu->Allocate(shape))}, {at(8), at(12)}) ==
        "argument 1 is not in the device's memory");
  CHECK(complaint({at(0), Buffer::View(shape, reinterpret_cast<char*>(memory) + 1)},
                  {at(8), at(12)}) == "argument 1 is null or not aligned to 4 byte(s)");
  CHECK(complaint({at(0), at(4)}, {at(8), Buffer::View(shape, std::as_const(memory) + 12)}) ==
        "the buffer of result 1 is read-only");
  CHECK(complaint({at(0), at(4)}, {at(8), at(11)}) == "result 1 overlaps result 0");
  CHECK(complaint({at(0), at(8)}, {at(1), at(12)}) == "result 0 overlaps argument 0");
  CHECK(complaint({at(0), at(3)}, {at(0), at(12)}) == "argument 1 overlaps result 0");
  CHECK(MessageOf(executable->Execute(*gpu, {}, {})) ==
        "the module was compiled for another kind of device");
  CHECK_FALSE(gpu->Copy(at(0), at(4)).ok());
  CHECK_FALSE(device->Allocate(Shape::Token()).ok());
}

// Device 0 fails at once, and device 1 does not return until the test lets it.
std::atomic<bool> may_return = false;
int Misbehave(const hlocc_call* call) {
  if (call->context->collectives->device == 1) may_return.wait(false);
  return 1;
}

TEST_CASE("a failure on several devices is a status, even while one of them is stuck") {
  std::shared_ptr<const Executable> executable = CompileFor(
      "cpu", R"(
      HloModule m, replica_count=2
      ENTRY main { ROOT x = f32[] custom-call(), custom_call_target="misbehave" })",
      {.find_custom_call = [](const std::string&) { return reinterpret_cast<void*>(Misbehave); }});
  const std::weak_ptr<const Executable> watched = executable;
  auto execution = RequireOk(PrepareOnThreads(std::move(executable), {}, {}, 60));
  CHECK(MessageOf(execution->Run()) == "device 0: a custom call failed");
  CHECK_FALSE(execution->Run().ok());
  execution.reset();
  CHECK_FALSE(watched.expired());
  may_return = true;
  may_return.notify_all();
  while (!watched.expired()) std::this_thread::yield();
}

}  // namespace
}  // namespace hlocc
