#include "lib/compiler/executable.h"

#include "lib/support/containment.h"

namespace hlocc {
namespace {

// Ignores which dimensions are dynamic: an argument is padded to its bounds.
bool Fits(const Shape& given, const Shape& wanted) {
  return given.type() == wanted.type() && given.dims() == wanted.dims() &&
         std::ranges::equal(given.elements(), wanted.elements(), Fits);
}

absl::Status CheckLiterals(const Computation& entry, std::span<const Literal> arguments) {
  const std::vector<Instruction*> parameters = entry.Parameters();
  if (arguments.size() != parameters.size()) {
    return ErrorAt(entry.location,
                   "the number of arguments, {}, is not the number of parameters, {}",
                   arguments.size(), parameters.size());
  }
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Instruction& parameter = *parameters[i];
    if (!Fits(arguments[i].shape(), parameter.shape()) || arguments[i].is_elided()) {
      return ErrorAt(parameter.location(), "parameter {} ('{}') is {}, but its argument is {}{}", i,
                     parameter.name(), parameter.shape(),
                     arguments[i].is_elided() ? "an elided " : "", arguments[i].shape());
    }
  }
  return absl::OkStatus();
}

absl::Status CheckBuffers(std::string_view role, std::span<const Buffer> buffers,
                          std::span<const Shape> shapes, MemoryKind memory,
                          absl::FunctionRef<bool(size_t)> is_donated) {
  if (buffers.size() != shapes.size())
    return Error("the module has {} {} array(s), but got {}", shapes.size(), role, buffers.size());
  for (size_t i = 0; i < shapes.size(); ++i) {
    const Buffer& buffer = buffers[i];
    if (!Fits(buffer.shape(), shapes[i]) && !is_donated(i))
      return Error("{} {} is {}, but its buffer is {}", role, i, shapes[i], buffer.shape());
    if (buffer.memory() != memory) return Error("{} {} is not in the device's memory", role, i);
    const auto address = reinterpret_cast<uintptr_t>(buffer.data());
    const int alignment = ByteWidth(ComponentType(shapes[i].type()));
    if ((address == 0 || address % alignment != 0) && shapes[i].byte_size() > 0)
      return Error("{} {} is null or not aligned to {} byte(s)", role, i, alignment);
  }
  return absl::OkStatus();
}

}  // namespace

void Measurements::Add(const KernelProfile& kernel) {
  const auto [row, is_new] = rows_.try_emplace(kernel.instruction, profile_.size());
  if (is_new) profile_.push_back({kernel.instruction});
  profile_[row->second].calls += kernel.calls;
  profile_[row->second].seconds += kernel.seconds;
}

// In order of address, it is enough to compare each array with the argument and the result before
// it that reach furthest.
absl::Status Executable::CheckOverlaps(std::span<Device::Extent> extents) const {
  using Extent = Device::Extent;
  const size_t arguments = arrays_.arguments.size();
  const auto name = [&](const Extent& array) {
    return array.number < arguments ? Format("argument {}", array.number)
                                    : Format("result {}", array.number - arguments);
  };
  std::ranges::sort(extents, {}, &Extent::begin);
  const Extent* furthest_argument = nullptr;
  const Extent* furthest_result = nullptr;
  for (const Extent& array : extents) {
    const bool is_result = array.number >= arguments;
    for (const Extent* earlier : {furthest_result, is_result ? furthest_argument : nullptr}) {
      if (earlier == nullptr || earlier->end <= array.begin) continue;
      return Error("{} overlaps {}", name(array), name(*earlier));
    }
    const Extent*& furthest = is_result ? furthest_result : furthest_argument;
    if (furthest == nullptr || furthest->end < array.end) furthest = &array;
  }
  return absl::OkStatus();
}

absl::StatusOr<Device::Lease> Executable::Bind(Device& device, std::span<const Buffer> arguments,
                                               std::span<const Buffer> results) const {
  if (device.memory() != memory_)
    return Error("the module was compiled for another kind of device");
  HLOCC_RETURN_IF_ERROR(CheckBuffers("argument", arguments, arrays_.arguments, memory_,
                                     [](size_t) { return false; }));
  // A donated buffer keeps its argument's shape, which may differ from the result's.
  const auto is_donated = [&](size_t result) {
    const int64_t donor = IndexOf(arrays_.donated_to, static_cast<int>(result));
    return donor >= 0 && arguments[donor].data() == results[result].data() &&
           results[result].shape().byte_size() == arrays_.results[result].byte_size();
  };
  HLOCC_RETURN_IF_ERROR(CheckBuffers("result", results, arrays_.results, memory_, is_donated));
  HLOCC_ASSIGN_OR_RETURN(Device::Lease workspace,
                         device.LendWorkspace(FrameScratchBytes(device.threads())));
  CallFrame& frame = workspace->frame;
  frame.arguments.clear();
  frame.results.clear();
  workspace->extents.clear();
  const auto add_extent = [&](const Buffer& buffer, size_t number) {
    const auto begin = reinterpret_cast<uintptr_t>(buffer.data());
    if (const int64_t bytes = buffer.shape().byte_size(); bytes > 0)
      workspace->extents.push_back({begin, begin + bytes, number});
  };
  for (size_t i = 0; i < arguments.size(); ++i) {
    frame.arguments.push_back(arguments[i].data());
    const int heir = arrays_.donated_to[i];
    // The result stands for both.
    if (heir < 0 || results[heir].data() != arguments[i].data()) add_extent(arguments[i], i);
  }
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].is_read_only()) return Error("the buffer of result {} is read-only", i);
    frame.results.push_back(results[i].data());
    add_extent(results[i], arguments.size() + i);
  }
  HLOCC_RETURN_IF_ERROR(CheckOverlaps(workspace->extents));
  return workspace;
}

absl::Status Executable::Execute(Device& device, std::span<const Buffer> arguments,
                                 std::span<const Buffer> results, const RunContext& context) const {
  return CatchFailures([&]() -> absl::Status {
    HLOCC_ASSIGN_OR_RETURN(const Device::Lease workspace, Bind(device, arguments, results));
    return Call(device, workspace->frame, context);
  });
}

// Execute, with the binding done once. On the host, the buffers are views of the literals.
class Executable::LiteralExecution : public Execution {
 public:
  LiteralExecution(const Executable& executable, std::unique_ptr<Device> device, RunOptions options)
      : executable_(executable),
        device_(std::move(device)),
        context_{std::move(options.infeed),
                 std::move(options.outfeed),
                 options.collectives,
                 options.seed,
                 &measurements_,
                 std::move(options.python_callback)} {}

  absl::Status Bind(std::vector<Literal> arguments) {
    for (const Literal& leaf : Literal::Tuple(std::move(arguments)).Leaves()) {
      if (!leaf.shape().is_array()) continue;
      HLOCC_ASSIGN_OR_RETURN(Buffer buffer, is_on_host() ? Buffer::View(leaf.shape(), leaf.data())
                                                         : device_->Upload(leaf));
      if (is_on_host()) viewed_.push_back(leaf);
      arguments_.push_back(std::move(buffer));
    }
    for (const Shape& shape : executable_.arrays().results) {
      HLOCC_ASSIGN_OR_RETURN(Buffer buffer, device_->Allocate(shape));
      results_.push_back(std::move(buffer));
    }
    HLOCC_ASSIGN_OR_RETURN(workspace_, executable_.Bind(*device_, arguments_, results_));
    return absl::OkStatus();
  }

  absl::Status Run() override {
    absl::Status status =
        CatchFailures([&] { return executable_.Call(*device_, workspace_->frame, context_); });
    has_result_ = status.ok();
    return status;
  }

  absl::StatusOr<Literal> Result() override {
    return Contain([&]() -> absl::StatusOr<Literal> {
      if (!has_result_) return Error("the module has not been run to its end");
      const Shape& shape = executable_.module().entry()->root()->shape();
      std::vector<Literal> leaves;
      auto next = results_.begin();
      for (const Shape& leaf : shape.Leaves()) {
        HLOCC_ASSIGN_OR_RETURN(leaves.emplace_back(),
                               leaf.is_array() ? Fetch(*next++) : Literal(leaf));
      }
      return Literal::FromLeaves(shape, leaves);
    });
  }

  std::vector<KernelProfile> Profile() const override { return measurements_.profile(); }
  std::vector<Counter> Counters() const override { return measurements_.counters; }

 private:
  bool is_on_host() const { return device_->memory() == MemoryKind::kHost; }

  absl::StatusOr<Literal> Fetch(const Buffer& buffer) const {
    if (!is_on_host()) return device_->Download(buffer);
    return Literal::Wrap(
        buffer.shape(), {std::make_shared<Buffer>(buffer), static_cast<std::byte*>(buffer.data())});
  }

  const Executable& executable_;
  std::unique_ptr<Device> device_;
  Measurements measurements_;
  RunContext context_;
  std::vector<Literal> viewed_;
  std::vector<Buffer> arguments_;
  std::vector<Buffer> results_;
  Device::Lease workspace_;
  bool has_result_ = false;
};

absl::StatusOr<std::unique_ptr<Execution>> Executable::Prepare(std::vector<Literal> arguments,
                                                               RunOptions options) const {
  return Contain([&]() -> absl::StatusOr<std::unique_ptr<Execution>> {
    HLOCC_RETURN_IF_ERROR(CheckLiterals(*module_->entry(), arguments));
    if (options.threads < 1) return Error("a run needs at least one thread");
    HLOCC_ASSIGN_OR_RETURN(std::unique_ptr<Device> device, NewDevice({options.threads}));
    auto execution =
        std::make_unique<LiteralExecution>(*this, std::move(device), std::move(options));
    HLOCC_RETURN_IF_ERROR(execution->Bind(std::move(arguments)));
    return execution;
  });
}

absl::StatusOr<Literal> Executable::Run(std::vector<Literal> arguments, RunOptions options) const {
  HLOCC_ASSIGN_OR_RETURN(const auto execution, Prepare(std::move(arguments), std::move(options)));
  HLOCC_RETURN_IF_ERROR(execution->Run());
  return execution->Result();
}

}  // namespace hlocc
