#include "targets/execution/several_devices.h"

#include <cmath>

#include "lib/ir/collective_call.h"
#include "lib/support/containment.h"
#include "lib/support/parallel.h"
#include "lib/support/remedy.h"
#include "targets/collectives/threads.h"

namespace hlocc {
namespace {

using Seconds = ThreadCollectives::Seconds;

constexpr int64_t kMaxDeviceThreads = 1024;
// How long the other threads get to notice a failure, before they are left behind.
constexpr Seconds kGrace(1);
constexpr double kForever = 1e9;  // More seconds would overflow the clock.

// All that the devices' threads use. Each has a share in it, since it may outlast its caller.
struct Team {
  Team(std::shared_ptr<const Executable> executable, int devices, Seconds timeout)
      : executable(std::move(executable)), engine(devices, timeout) {}

  std::shared_ptr<const Executable> executable;
  ThreadCollectives engine;
  std::vector<std::unique_ptr<Execution>> devices;
};

class ThreadedExecution : public Execution {
 public:
  explicit ThreadedExecution(std::shared_ptr<Team> team) : team_(std::move(team)) {}

  absl::Status Run() override {
    return CatchFailures([&] { return abandoned_.ok() ? RunDevices() : abandoned_; });
  }

  absl::StatusOr<Literal> Result() override {
    return Contain([&]() -> absl::StatusOr<Literal> {
      HLOCC_RETURN_IF_ERROR(abandoned_);
      std::vector<Literal> results;
      for (const auto& device : team_->devices) {
        HLOCC_ASSIGN_OR_RETURN(results.emplace_back(), device->Result());
      }
      return StackDevices(results);
    });
  }

  std::vector<KernelProfile> Profile() const override {
    return abandoned_.ok() ? team_->devices[0]->Profile() : std::vector<KernelProfile>();
  }

 private:
  absl::Status RunDevices() {
    ThreadCollectives& engine = team_->engine;
    const int count = static_cast<int>(team_->devices.size());
    engine.Reset();
    std::vector<std::jthread> threads;
    threads.reserve(count);
    for (int i = 0; i < count; ++i) {
      auto thread = CatchFailures([&] {
        return StartThread([team = team_, i] { team->engine.Finish(i, team->devices[i]->Run()); });
      });
      if (!thread.ok()) {
        for (; i < count; ++i) engine.Finish(i, thread.status());
        break;
      }
      threads.push_back(*std::move(thread));
    }
    if (engine.Wait(kGrace)) return engine.status();
    for (std::jthread& thread : threads) thread.detach();
    return abandoned_ = engine.status();
  }

  std::shared_ptr<Team> team_;
  absl::Status abandoned_;  // The failure after which a device was left running.
};

// One rank's part of a job. Rank 0 collects the results, and the others have none.
class RankExecution : public Execution {
 public:
  RankExecution(std::unique_ptr<Execution> own, hlocc_collectives& job)
      : own_(std::move(own)), job_(job) {}

  absl::Status Run() override { return Blamed(own_->Run()); }

  absl::StatusOr<Literal> Result() override {
    return Contain([&] { return Gather(); });
  }

 private:
  absl::StatusOr<Literal> Gather() const {
    HLOCC_ASSIGN_OR_RETURN(const Literal own, own_->Result());
    if (job_.device != 0) {
      HLOCC_RETURN_IF_ERROR(Transfer(own, 0));
      return Literal();
    }
    std::vector<Literal> results = {own};
    for (int32_t peer = 1; peer < job_.device_count; ++peer) {
      HLOCC_RETURN_IF_ERROR(Transfer(results.emplace_back(own.shape()), peer));
    }
    return StackDevices(results);
  }

  absl::Status Blamed(const absl::Status& status) const {
    return status.ok() ? status : Prefixed(Format("device {}: ", job_.device), status);
  }

  // Sends `value` to rank 0, or there fills it with that of `peer`.
  absl::Status Transfer(const Literal& value, int32_t peer) const {
    constexpr std::string_view kLabel = "the gathering of the results";
    constexpr int64_t kOne = 1;
    int32_t tag = 0;
    const hlocc_shape number = {HLOCC_S32, 1, sizeof(int32_t), &kOne};
    hlocc_context context = HLOCC_CONTEXT_INIT;
    context.collectives = &job_;
    for (Literal& leaf : value.Leaves()) {
      if (!leaf.shape().is_array()) continue;
      const int64_t bytes = leaf.shape().byte_size();
      const hlocc_shape shape = {HLOCC_U8, 1, bytes, &bytes};
      const hlocc_buffer buffers[] = {
          {&peer, &number}, {&tag, &number}, {leaf.mutable_data(), &shape}};
      const int sends = peer == 0 ? 1 : 0;
      const hlocc_call call = {2 + sends,     1 - sends,     buffers, &buffers[2],
                               kLabel.data(), kLabel.size(), &context};
      if ((sends ? job_.send : job_.recv)(&call) != 0) return Blamed(Error("{}", job_.error));
    }
    return absl::OkStatus();
  }

  std::unique_ptr<Execution> own_;
  hlocc_collectives& job_;
};

// Whether the module describes a whole computation, and only says how it might be shared out.
bool HasOnlyAnnotations(const Module& module) {
  if (module.header.replica_count > 1 || module.header.is_partitioned) return false;
  bool annotated = false;
  for (const Computation* computation : module.Computations()) {
    for (const Instruction* inst : computation->instructions()) {
      if (InvolvesDevices(*inst)) return false;
      annotated |= inst->Get(attr::kSharding)->IsTiled() ||
                   (!HasOneDevice(module) &&
                    (inst->Has(attr::kSharding) ||
                     inst->Get(attr::kFrontendAttributes).find("xla.sdy") != std::string::npos));
    }
  }
  return annotated;
}

absl::Status CheckHasNoFeeds(const Module& module) {
  for (const Computation* computation : module.Computations()) {
    for (const Instruction* inst : computation->instructions()) {
      if (!inst->Is(Opcode::kInfeed) && !inst->Is(Opcode::kOutfeed)) continue;
      return UnsupportedErrorAt(
          inst->location(),
          "on several devices, only a module compiled ahead of time can have an {}",
          inst->opcode());
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Execution>> PrepareDevice(const Executable& executable,
                                                         std::span<const Literal> arguments,
                                                         RunOptions options,
                                                         hlocc_collectives& table) {
  if (arguments.size() % table.device_count != 0)
    return Error("{} devices cannot share {} arguments", table.device_count, arguments.size());
  const size_t count = arguments.size() / table.device_count;
  const std::span<const Literal> own = arguments.subspan(table.device * count, count);
  options.collectives = &table;
  return executable.Prepare({own.begin(), own.end()}, std::move(options));
}

}  // namespace

Literal StackDevices(std::span<const Literal> values) {
  const Shape& shape = values[0].shape();
  if (shape.is_tuple()) {
    std::vector<Literal> elements;
    for (size_t i = 0; i < shape.elements().size(); ++i) {
      std::vector<Literal> parts;
      for (const Literal& value : values) parts.push_back(value.elements()[i]);
      elements.push_back(StackDevices(parts));
    }
    return Literal::Tuple(std::move(elements));
  }
  if (!shape.is_array()) return values[0];
  Literal stacked(Shape(shape.type(), Concat({std::ssize(values)}, shape.dims())));
  std::byte* next = stacked.mutable_data();
  for (const Literal& value : values) next = std::copy_n(value.data(), shape.byte_size(), next);
  return stacked;
}

Literal PartOfDevice(const Literal& stacked, int64_t device, const Shape& shape) {
  const auto owner = std::make_shared<Literal>(stacked);
  return Literal::Wrap(shape, {owner, owner->mutable_data() + device * shape.byte_size()});
}

bool KeepWholeIfNotPartitioned(Module& module) {
  if (!HasOnlyAnnotations(module)) return false;
  module.header.num_partitions = 1;
  return true;
}

absl::StatusOr<int64_t> CountDevicesToRun(const Module& module, const hlocc_collectives* job) {
  HLOCC_ASSIGN_OR_RETURN(const int64_t devices, CountDevices(module));
  if (job != nullptr && job->device_count != devices) {
    return Error("the MPI job has size {}, but the module needs mpirun -n {}", job->device_count,
                 devices);
  }
  if (job == nullptr && devices > kMaxDeviceThreads)
    return WithRemedy(Remedy::kUseMpi, LimitError("{} devices are too many for threads", devices));
  if (devices > 1) HLOCC_RETURN_IF_ERROR(CheckHasNoFeeds(module));
  return devices;
}

absl::Status RunOnThreads(int count,
                          absl::FunctionRef<absl::Status(int device, hlocc_collectives&)> run) {
  return CatchFailures([&] {
    ThreadCollectives engine(count, Seconds(kForever));
    engine.Reset();
    const auto run_device = [&](int device) {
      engine.Finish(device, CatchFailures([&] { return run(device, *engine.TableOf(device)); }));
    };
    std::vector<std::jthread> threads;
    threads.reserve(count);
    for (int i = 0; i < count; ++i) {
      auto thread = CatchFailures([&] { return StartThread([&, i] { run_device(i); }); });
      thread.ok() ? threads.push_back(*std::move(thread)) : engine.Finish(i, thread.status());
    }
    threads.clear();
    return engine.status();
  });
}

absl::StatusOr<std::unique_ptr<Execution>> PrepareOnThreads(
    std::shared_ptr<const Executable> executable, std::span<const Literal> arguments,
    const RunOptions& options, double timeout_seconds) {
  return Contain([&]() -> absl::StatusOr<std::unique_ptr<Execution>> {
    HLOCC_ASSIGN_OR_RETURN(const int64_t devices, CountDevicesToRun(executable->module(), nullptr));
    if (std::isnan(timeout_seconds) || timeout_seconds < 0)
      return Error("the time-out must be zero or more");
    auto team = std::make_shared<Team>(std::move(executable), devices,
                                       Seconds(std::min(timeout_seconds, kForever)));
    for (int i = 0; i < devices; ++i) {
      HLOCC_ASSIGN_OR_RETURN(
          team->devices.emplace_back(),
          PrepareDevice(*team->executable, arguments, options, *team->engine.TableOf(i)));
    }
    return std::make_unique<ThreadedExecution>(std::move(team));
  });
}

absl::StatusOr<std::unique_ptr<Execution>> PrepareAsRank(const Executable& executable,
                                                         std::span<const Literal> arguments,
                                                         const RunOptions& options,
                                                         hlocc_collectives& job) {
  return Contain([&]() -> absl::StatusOr<std::unique_ptr<Execution>> {
    HLOCC_RETURN_IF_ERROR(CountDevicesToRun(executable.module(), &job).status());
    HLOCC_ASSIGN_OR_RETURN(auto own, PrepareDevice(executable, arguments, options, job));
    return std::make_unique<RankExecution>(std::move(own), job);
  });
}

}  // namespace hlocc
