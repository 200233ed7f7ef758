#include "tools/hlocc/devices.h"

#include <dlfcn.h>

#include <filesystem>

#include "lib/ir/collective_call.h"
#include "lib/support/parallel.h"
#include "targets/collectives/hlocc_mpi.h"
#include "targets/collectives/threads.h"
#include "tools/hlocc/exit.h"

namespace hlocc {
namespace {

constexpr int64_t kMaxDeviceThreads = 1024;
constexpr double kDefaultTimeout = 60;
// How long the other threads get to notice a failure, before the process ends without them.
constexpr ThreadCollectives::Seconds kGrace(1);

class ThreadedExecution : public Execution {
 public:
  ThreadedExecution(const Module& module, int devices, double timeout)
      : source_(module.header.source), engine_(devices, ThreadCollectives::Seconds(timeout)) {}

  hlocc_collectives* NextTable() { return engine_.TableOf(static_cast<int>(devices_.size())); }
  void Add(std::unique_ptr<Execution> device) { devices_.push_back(std::move(device)); }

  absl::Status Run() override {
    engine_.Reset();
    std::vector<std::jthread> threads;
    for (int i = 0; i < std::ssize(devices_); ++i) {
      auto thread = StartThread([this, i] { engine_.Finish(i, devices_[i]->Run()); });
      if (!thread.ok()) {
        for (; i < std::ssize(devices_); ++i) engine_.Finish(i, thread.status());
        break;
      }
      threads.push_back(*std::move(thread));
    }
    if (engine_.Wait(kGrace)) return engine_.status();
    Report(engine_.status(), source_.get());
    Exit(kBadInput);
  }

  absl::StatusOr<Literal> Result() override {
    std::vector<Literal> results;
    for (const auto& device : devices_) {
      HLOCC_ASSIGN_OR_RETURN(results.emplace_back(), device->Result());
    }
    return StackDevices(results);
  }

  std::vector<KernelProfile> Profile() const override { return devices_[0]->Profile(); }

 private:
  std::shared_ptr<const SourceFile> source_;
  ThreadCollectives engine_;
  std::vector<std::unique_ptr<Execution>> devices_;
};

// One rank's part of a job. Rank 0 collects the results, and the others have none.
class RankExecution : public Execution {
 public:
  RankExecution(std::unique_ptr<Execution> own, hlocc_collectives& job)
      : own_(std::move(own)), job_(job) {}

  absl::Status Run() override { return Blamed(own_->Run()); }

  absl::StatusOr<Literal> Result() override {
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

 private:
  absl::Status Blamed(const absl::Status& status) const {
    if (status.ok()) return status;
    return ErrorAt(LocationOf(status), "device {}: {}", job_.device, MessageOf(status));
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

// Beside the program in a build folder, in an installation's lib, or wherever the loader looks.
absl::StatusOr<void*> LoadMpiLibrary() {
  constexpr char kName[] = "libhlocc_mpi.so";
  std::error_code ignored;
  const auto folder = std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path();
  std::filesystem::path path = kName;
  for (const char* place : {"../lib64", "../lib", "."}) {
    if (!folder.empty() && exists(folder / place / kName, ignored)) path = folder / place / kName;
  }
  // Open MPI's own plug-ins look for its symbols in the global scope.
  if (void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL)) return library;
  return Error(
      "--collectives=mpi needs MPI and {}, which is built with hlocc where MPI is installed "
      "(Debian: libopenmpi-dev, openmpi-bin): {}",
      kName, dlerror());
}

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
      return ErrorAt(inst->location(),
                     "on several devices, only a compiled module can have an {}; see hlocc compile",
                     inst->opcode());
    }
  }
  return absl::OkStatus();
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

void Devices::AddTimeoutFlag(FlagSet& flags) {
  flags
      .Add("--collective-timeout", "S", "How long a device waits for another (default: 60)",
           Store(timeout_))
      .Advanced();
}

void Devices::AddEngineFlag(FlagSet& flags) {
  flags
      .Add("--collectives", "E", "Devices are threads (default), or the ranks of an mpi job",
           StoreChoice(uses_mpi_, {{"threads", false}, {"mpi", true}}))
      .Advanced();
}

double Devices::timeout() const {
  constexpr double kForever = 1e9;  // More would overflow the clock.
  return std::min(timeout_.value_or(kDefaultTimeout), kForever);
}

absl::Status Devices::Start() {
  if (!uses_mpi_) return absl::OkStatus();
  HLOCC_ASSIGN_OR_RETURN(void* const library, LoadMpiLibrary());
  const auto start =
      reinterpret_cast<decltype(&hlocc_mpi_start)>(dlsym(library, "hlocc_mpi_start"));
  finish_job_ = reinterpret_cast<decltype(&hlocc_mpi_finish)>(dlsym(library, "hlocc_mpi_finish"));
  if (start != nullptr && finish_job_ != nullptr) job_ = start(timeout());
  if (job_ == nullptr) return Error("MPI could not start");
  rank_ = job_->device;
  return absl::OkStatus();
}

absl::Status Devices::Finish() {
  hlocc_collectives* const job = std::exchange(job_, nullptr);
  if (job == nullptr || finish_job_(job) == 0) return absl::OkStatus();
  return Error("device {}: {}", rank_, job->error);
}

absl::StatusOr<int64_t> Devices::CountFor(Module& module) const {
  if (HasOnlyAnnotations(module)) {
    module.header.num_partitions = 1;
    Report(Error("the module has sharding annotations but was not partitioned, so it runs whole on "
                 "one device"),
           module.header.source.get(), Severity::kNote);
  }
  HLOCC_ASSIGN_OR_RETURN(const int64_t devices, CountDevices(module));
  if (job_ != nullptr && job_->device_count != devices) {
    return Error("the MPI job has size {}, but the module needs mpirun -n {}", job_->device_count,
                 devices);
  }
  if (job_ == nullptr && devices > kMaxDeviceThreads) {
    return Error("{} devices are too many for threads; use --collectives=mpi", devices);
  }
  if (devices > 1) HLOCC_RETURN_IF_ERROR(CheckHasNoFeeds(module));
  return devices;
}

absl::StatusOr<std::unique_ptr<Execution>> Devices::Prepare(const Executable& executable,
                                                            int64_t devices,
                                                            std::span<const Literal> arguments,
                                                            RunOptions options) const {
  const auto prepare = [&](hlocc_collectives* table) {
    const size_t count = arguments.size() / devices;
    const std::span<const Literal> own = arguments.subspan(table->device * count, count);
    options.collectives = table;
    return executable.Prepare({own.begin(), own.end()}, options);
  };
  if (job_ != nullptr) {
    HLOCC_ASSIGN_OR_RETURN(std::unique_ptr<Execution> own, prepare(job_));
    return std::make_unique<RankExecution>(std::move(own), *job_);
  }
  auto all = std::make_unique<ThreadedExecution>(executable.module(), devices, timeout());
  for (int64_t i = 0; i < devices; ++i) {
    HLOCC_ASSIGN_OR_RETURN(std::unique_ptr<Execution> device, prepare(all->NextTable()));
    all->Add(std::move(device));
  }
  return all;
}

}  // namespace hlocc
