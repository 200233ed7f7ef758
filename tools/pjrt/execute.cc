// Runs a program on the arrays of its devices.
//
// Either every device runs it on its own blocks, on a thread each, or it runs once on all cores.
// Then the blocks of each argument are joined first, and each result is cut up. Blocks that are
// contiguous stay where they are, so an array that goes from one run to the next is not copied.
#include "lib/eval/strided.h"
#include "targets/execution/several_devices.h"
#include "tools/pjrt/array.h"
#include "tools/pjrt/event.h"
#include "tools/pjrt/program.h"

namespace hlocc::pjrt {
namespace {

template <typename T>
using Few = absl::InlinedVector<T, 8>;

// JAX puts one thing here: where its Python callbacks are.
struct Context {
  const void* python_callbacks = nullptr;
};

struct Options : Arguments {
  void* sends_and_receives[4];
  int launch_id;
  List<int64_t> not_to_donate;
  const Context* context;
};

struct Launch : On<Handle> {
  const Options* options;
  Array* const* const* arguments;  // By device.
  size_t device_count;
  size_t argument_count;
  Array** const* results;
  Event** done;
  Device* device;  // If it is not the program's own.
};

// Where each device's block starts in the whole array, in bytes.
Dims BlockOffsets(const Ports::One& port, size_t devices) {
  Dims offsets(devices);
  const Dims strides = StridesOf(port.shape);
  for (int64_t d = 0; d < port.shape.rank(); ++d) {
    if (port.placement.cuts(d) == 1) continue;
    const Dims positions = port.placement.Positions(d);
    for (size_t i = 0; i < devices; ++i)
      offsets[i] += positions[i] * port.block.dim(d) * strides[d];
  }
  return offsets;
}

bool AreBlocksContiguous(const Ports::One& port) {
  const Dims whole = StridesOf(port.shape), block = StridesOf(port.block);
  return std::ranges::all_of(Iota(port.shape.rank()), [&](int64_t d) {
    return port.block.dim(d) == 1 || whole[d] == block[d];
  });
}

class Run {
 public:
  explicit Run(const Launch& launch)
      : launch_(launch), program_(*launch.self->program), arrays_(program_.executable().arrays()) {}

  void Execute() {
    Check();
    frames_.resize(program_.takes_blocks() ? launch_.device_count : 1);
    for (size_t i = 0; i < frames_.size(); ++i) TakeArguments(i);
    Donate();
    for (Frame& frame : frames_) MakeResults(frame);
    // On the caller's thread, a callback would find itself inside the caller's `jax.set_mesh`.
    const bool stays_here =
        frames_.size() == 1 && (launch_.device_count == 1 || program_.host_calls().empty());
    const absl::Status status =
        stays_here
            ? Call(0, nullptr)
            : RunOnThreads(static_cast<int>(frames_.size()),
                           [&](int i, hlocc_collectives& others) { return Call(i, &others); });
    if (!status.ok()) Refuse(status);
    GiveResults();
  }

 private:
  struct Taken {
    Bytes bytes;
    bool is_borrowed = false;
    bool is_donated = false;
  };
  // For one call of the compiled code.
  struct Frame {
    Few<Taken> arguments;
    Few<Bytes> results;
  };

  bool IsDonated(size_t argument) const {
    const int array = program_.arguments().all[argument].array;
    return array >= 0 && arrays_.donated_to[array] >= 0 && !kept_.contains(argument);
  }

  void Check() {
    if (launch_.self->is_deleted) Refuse(Error("the executable has been deleted"));
    const std::vector<Ports::One>& ports = program_.arguments().all;
    if (launch_.device_count != program_.devices().size() ||
        launch_.argument_count != ports.size()) {
      Refuse(Error("the program takes {} argument(s) on {} device(s), but got {} on {}",
                   ports.size(), program_.devices().size(), launch_.argument_count,
                   launch_.device_count));
    }
    kept_.insert(launch_.options->not_to_donate.begin(), launch_.options->not_to_donate.end());
    for (size_t device = 0; device < launch_.device_count; ++device) {
      Array* const* arguments = launch_.arguments[device];
      absl::flat_hash_map<const Array*, size_t> donated;
      for (size_t i = 0; i < ports.size(); ++i) {
        if (ports[i].array >= 0 && arguments[i]->shape() != ports[i].block)
          Refuse(
              Error("argument {} must be {}, but is {}", i, ports[i].block, arguments[i]->shape()));
        if (IsDonated(i)) donated.emplace(arguments[i], i);
      }
      for (size_t i = 0; i < ports.size() && !donated.empty(); ++i) {
        const auto found = donated.find(arguments[i]);
        if (found == donated.end() || found->second == i) continue;
        Refuse(Error(
            "Attempt to {} in Execute(): it is both argument {} and argument {}",
            IsDonated(i) ? "donate the same buffer twice" : "use a buffer that is also donated",
            std::min(i, found->second), std::max(i, found->second)));
      }
    }
  }

  Taken TakeBlock(size_t device, size_t argument) const {
    const Array& array = *launch_.arguments[device][argument];
    const Shape& wanted = program_.arguments().all[argument].block;
    if (HasSameLayout(array.shape(), wanted)) return {array.bytes(), array.is_borrowed()};
    return {CopyArray(array.shape(), array.bytes().get(), wanted)};
  }

  Taken Join(size_t argument) const {
    const Ports::One& port = program_.arguments().all[argument];
    const Dims offsets = BlockOffsets(port, launch_.device_count);
    absl::flat_hash_map<int64_t, Taken> blocks;
    for (size_t device = 0; device < launch_.device_count; ++device) {
      if (!blocks.contains(offsets[device])) blocks[offsets[device]] = TakeBlock(device, argument);
    }
    const Bytes& first = blocks.at(0).bytes;
    if (AreBlocksContiguous(port) && std::ranges::all_of(blocks, [&](const auto& block) {
          const Bytes& bytes = block.second.bytes;
          return !bytes.owner_before(first) && !first.owner_before(bytes) &&
                 bytes.get() == first.get() + block.first;
        })) {
      return blocks.at(0);
    }
    Bytes whole = AllocateBytes(port.shape.byte_size());
    for (const auto& [offset, block] : blocks) {
      eval::CopyElements(port.block.dims(), ByteWidth(port.shape.type()), block.bytes.get(),
                         StridesOf(port.block), whole.get() + offset, StridesOf(port.shape));
    }
    return {std::move(whole)};
  }

  void TakeArguments(size_t frame) {
    for (size_t i = 0; i < launch_.argument_count; ++i) {
      const Ports::One& port = program_.arguments().all[i];
      if (port.array < 0) continue;
      frames_[frame].arguments.push_back(
          program_.takes_blocks() || port.placement.is_whole() ? TakeBlock(frame, i) : Join(i));
      frames_[frame].arguments.back().is_donated = IsDonated(i);
    }
  }

  // Only after every argument has been found to be there.
  void Donate() {
    for (size_t i = 0; i < launch_.argument_count; ++i) {
      if (!IsDonated(i)) continue;
      for (size_t device = 0; device < launch_.device_count; ++device)
        launch_.arguments[device][i]->Donate();
    }
  }

  void MakeResults(Frame& frame) const {
    frame.results.resize(arrays_.results.size());
    for (size_t i = 0; i < frame.arguments.size(); ++i) {
      const Taken& argument = frame.arguments[i];
      if (argument.is_donated && !argument.is_borrowed && argument.bytes.use_count() == 1) {
        // Whoever read the bytes last did so before it let go of them.
        std::atomic_thread_fence(std::memory_order_acquire);
        frame.results[arrays_.donated_to[i]] = argument.bytes;
      }
    }
    for (size_t i = 0; i < frame.results.size(); ++i) {
      if (frame.results[i] == nullptr)
        frame.results[i] = AllocateBytes(arrays_.results[i].byte_size());
    }
  }

  Device* DeviceOf(size_t index) const {
    return launch_.device != nullptr ? launch_.device : program_.devices()[index];
  }

  absl::Status Call(int index, hlocc_collectives* others) const {
    const Frame& frame = frames_[index];
    Few<Buffer> arguments, results;
    for (size_t i = 0; i < frame.arguments.size(); ++i)
      arguments.push_back(Buffer::View(arrays_.arguments[i], frame.arguments[i].bytes.get()));
    for (size_t i = 0; i < frame.results.size(); ++i)
      results.push_back(Buffer::View(arrays_.results[i], frame.results[i].get()));
    const Context* context = launch_.options->context;
    const Request& request = program_.request();
    HostRun run{.calls = &program_.host_calls(),
                .python_callbacks = context != nullptr ? context->python_callbacks : nullptr,
                .caller = {DeviceOf(index)->id,
                           launch_.options->launch_id,
                           {static_cast<int32_t>(index / request.partitions),
                            static_cast<int32_t>(index % request.partitions),
                            static_cast<int32_t>(request.replicas),
                            static_cast<int32_t>(request.partitions)}}};
    const absl::Status status = program_.executable().Execute(
        program_.host(), arguments, results, {.collectives = others, .user_data = &run});
    return run.status.ok() ? status : run.status;
  }

  // A block for each device.
  Few<Bytes> Cut(const Ports::One& port) const {
    Few<Bytes> blocks(launch_.device_count);
    if (port.array < 0) return blocks;
    if (program_.takes_blocks() || port.placement.is_whole()) {
      for (size_t i = 0; i < blocks.size(); ++i)
        blocks[i] = frames_[i % frames_.size()].results[port.array];
      return blocks;
    }
    const Bytes& whole = frames_[0].results[port.array];
    const Dims offsets = BlockOffsets(port, blocks.size());
    absl::flat_hash_map<int64_t, Bytes> made;
    for (size_t i = 0; i < blocks.size(); ++i) {
      Bytes& block = made[offsets[i]];
      if (block == nullptr && AreBlocksContiguous(port)) block = {whole, whole.get() + offsets[i]};
      if (block == nullptr) {
        block = AllocateBytes(port.block.byte_size());
        eval::CopyElements(port.block.dims(), ByteWidth(port.shape.type()),
                           whole.get() + offsets[i], StridesOf(port.shape), block.get(),
                           StridesOf(port.block));
      }
      blocks[i] = block;
    }
    return blocks;
  }

  void GiveResults() const {
    const size_t devices = launch_.device_count;
    Few<std::unique_ptr<Array>> arrays;
    for (const Ports::One& port : program_.results().all) {
      Few<Bytes> blocks = Cut(port);
      for (size_t i = 0; i < devices; ++i)
        arrays.push_back(std::make_unique<Array>(port.block, DeviceOf(i)->memories[port.memory],
                                                 std::move(blocks[i])));
    }
    for (size_t i = 0; i < arrays.size(); ++i)
      launch_.results[i % devices][i / devices] = arrays[i].release();
    if (launch_.done != nullptr) std::fill_n(launch_.done, devices, PastEvent());
  }

  const Launch& launch_;
  const Program& program_;
  const EntryArrays& arrays_;
  absl::flat_hash_set<size_t> kept_;
  absl::InlinedVector<Frame, 1> frames_;
};

}  // namespace

void DefineExecution(Table& table) {
  table.Define(LoadedExecutable_Execute, [](Launch& launch) { Run(launch).Execute(); });
  table.Define(ExecuteContext_Create, [](On<Context>& context) { context.self = new Context; });
  table.Define(ExecuteContext_Destroy, [](On<Context>& context) { delete context.self; });

  struct UserData : On<Context> {
    int64_t type;
    const void* data;
  };
  table.Extend(Extension::kFfi, Unimplemented,
               Wrap([](UserData& added) { added.self->python_callbacks = added.data; }),
               Unimplemented);
}

}  // namespace hlocc::pjrt
