// A program is always compiled to the bytes that the persistent cache keeps, and loaded from those.
#include "tools/pjrt/program.h"

#include <protozero/pbf_writer.hpp>

#include "lib/ir/op_forms.h"
#include "lib/ir/verifier.h"
#include "lib/support/record.h"
#include "lib/text/parser.h"
#include "lib/text/provenance.h"
#include "tools/pjrt/array.h"

namespace hlocc::pjrt {
namespace {

using stablehlo::Port;

// As XLA's OpSharding.
std::string WriteSharding(const Placement& placement) {
  enum Field : uint8_t { kType = 1, kSizes = 3, kDevices, kHasCopies = 6, kLastDimensions = 8 };
  enum Type : uint8_t { kReplicated = 0, kTiled = 3, kUnreduced = 6 };
  std::string bytes;
  if (placement.is_whole()) return bytes;
  Dims sizes = placement.sizes();
  const bool has_copies = sizes.back() > 1, has_terms = placement.terms() > 1;
  protozero::pbf_writer sharding(bytes);
  if (placement.terms() == std::ssize(placement.devices()))
    return sharding.add_enum(kType, kUnreduced), bytes;
  if (!has_terms) sizes.erase(sizes.end() - 2);
  if (!has_copies) sizes.pop_back();
  sharding.add_enum(kType, kTiled);
  sharding.add_packed_int64(kSizes, sizes.begin(), sizes.end());
  sharding.add_packed_int64(kDevices, placement.devices().begin(), placement.devices().end());
  if (has_terms) sharding.add_enum(kLastDimensions, kUnreduced);
  if (has_copies)
    has_terms ? sharding.add_enum(kLastDimensions, kReplicated)
              : sharding.add_bool(kHasCopies, true);
  return bytes;
}

void WritePorts(RecordWriter& record, const std::vector<Port>& ports) {
  record.Put(std::ssize(ports));
  for (const Port& port : ports) {
    record.Put(port.shape.ToString(/*with_layout=*/true), port.placement.sizes(),
               port.placement.devices(), port.memory_kind);
  }
}

std::vector<Port> ReadPorts(RecordReader& record) {
  std::vector<Port> ports(record.Int());
  for (Port& port : ports) {
    port.shape = ValueOrRefuse(ParseShape(record.Bytes()));
    if (std::ranges::is_sorted(PhysicalOrder(port.shape))) port.shape.set_layout(nullptr);
    const std::vector<int64_t> sizes = record.Ints(), devices = record.Ints();
    if (!sizes.empty())
      port.placement = {{sizes.begin(), sizes.end()}, {devices.begin(), devices.end()}};
    port.memory_kind = record.Bytes();
  }
  return ports;
}

absl::StatusOr<std::string> CompileToBytes(Client& client,
                                           const std::shared_ptr<const SourceFile>& source,
                                           std::string_view options_proto) {
  HLOCC_ASSIGN_OR_RETURN(const Request request, Request::Read(options_proto, client.settings));
  HLOCC_ASSIGN_OR_RETURN(stablehlo::PlacedModule placed, stablehlo::ImportPlaced(source));
  HLOCC_RETURN_IF_ERROR(Verify(*placed.module));
  HLOCC_RETURN_IF_ERROR(RouteHostCalls(*placed.module));
  CompileOptions options{.fp = request.settings.fp,
                         .module_entry_layout = true,
                         .optimize = request.settings.optimize};
  Dumper* dumper = nullptr;
  if (!request.settings.dump_to.empty()) {
    HLOCC_ASSIGN_OR_RETURN(dumper, client.DumperFor(request.settings.dump_to));
    options.dump = dumper->HooksFor(*placed.module, client.compiler->name());
  }
  HLOCC_ASSIGN_OR_RETURN(const std::string image,
                         client.compiler->CompileToImage(std::move(placed.module), options));
  if (dumper != nullptr) HLOCC_RETURN_IF_ERROR(dumper->status());
  RecordWriter record;
  record.Put(image, options_proto, placed.replicas, placed.partitions, placed.takes_blocks);
  WritePorts(record, placed.arguments);
  WritePorts(record, placed.results);
  return std::move(record).Finish();
}

// The place in the bytecode would tell a user nothing, but the Python line does.
absl::Status ForUser(const absl::Status& status, const SourceFile& source) {
  const Location location = LocationOf(status);
  const std::string origin = location.known() ? source.OriginOf(location.offset) : "";
  return {status.code(), Format("hlocc: {}{}{}", MessageOf(status),
                                origin.empty() ? "" : "\nIt comes from ", origin)};
}

}  // namespace

Ports::Ports(const std::vector<Port>& ports, bool has_shardings) {
  int arrays = 0;
  for (const Port& port : ports) {
    const int memory =
        port.memory_kind.empty() ? 0 : static_cast<int>(IndexOf(kMemoryKinds, port.memory_kind));
    if (memory < 0)
      Refuse(UnsupportedError("hlocc has no memory of the kind '{}'", port.memory_kind));
    const One& one =
        all.emplace_back(One{port, port.placement.BlockOf(port.shape), memory,
                             port.shape.is_array() ? arrays++ : -1, LayoutText(port.shape)});
    types.push_back(TypeNumber(port.shape.type()));
    sizes = Concat(std::move(sizes), one.block.dims());
    ranks.push_back(one.block.rank());
    memory_kinds.Add(std::string(kMemoryKinds[memory]));
    if (has_shardings) shardings.Add(WriteSharding(port.placement));
  }
  for (const One& one : all) layouts.push_back(&one.layout);
}

absl::StatusOr<std::shared_ptr<const Program>> Program::Compile(Client& client,
                                                                std::string_view code,
                                                                std::string_view options) {
  const auto source = SourceFile::FromText("program", std::string(code));
  absl::StatusOr<std::string> saved =
      Contain([&] { return CompileToBytes(client, source, options); });
  if (!saved.ok()) return ForUser(saved.status(), *source);
  return Load(client, *std::move(saved), "");
}

absl::StatusOr<std::shared_ptr<const Program>> Program::Load(Client& client, std::string saved,
                                                             std::string_view options) {
  return CatchRefusal([&]() -> std::shared_ptr<const Program> {
    const auto program = std::make_shared<Program>();
    program->saved_ = std::move(saved);
    program->fingerprint_ = Format("{:016x}", std::hash<std::string>()(program->saved_));
    RecordReader record = ValueOrRefuse(RecordReader::Open(program->saved_));
    const std::string_view image = record.Bytes();
    program->image_bytes_ = std::ssize(image);
    program->executable_ =
        ValueOrRefuse(client.compiler->LoadImage(image, {.find_custom_call = FindHostCall}));
    program->host_calls_ = std::make_unique<HostCalls>(program->executable_->module());
    program->host_ = client.host;

    program->options_ = record.Bytes();
    if (!options.empty()) program->options_ = options;
    Request& request = program->request_ =
        ValueOrRefuse(Request::Read(program->options_, client.settings));
    const int64_t replicas = record.Int(), partitions = record.Int();
    program->takes_blocks_ = record.Int() != 0 || request.replicas > 1;
    if ((replicas > 1 && request.replicas != replicas) ||
        (partitions > 1 && request.partitions != partitions)) {
      Refuse(Error("the program is for {} replica(s) of {} partition(s), not {} of {}", replicas,
                   partitions, request.replicas, request.partitions));
    }
    if (request.device_ids.empty()) {
      ValueOrRefuse(client.FindDevice(std::min<int64_t>(request.replicas, INT32_MAX) *
                                          std::min<int64_t>(request.partitions, INT32_MAX) -
                                      1));
      for (int64_t id = 0; id < request.replicas * request.partitions; ++id)
        request.device_ids.push_back(id);
    }
    for (int64_t id : request.device_ids)
      program->devices_.push_back(ValueOrRefuse(client.FindDevice(id)));
    program->arguments_.emplace(ReadPorts(record), request.partitions > 1);
    program->results_.emplace(ReadPorts(record), request.partitions > 1);
    return program;
  });
}

}  // namespace hlocc::pjrt
