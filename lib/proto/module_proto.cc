#include "lib/proto/module_proto.h"

#include <absl/container/flat_hash_map.h>

#include "lib/ir/shape_inference.h"
#include "lib/proto/attributes.h"
#include "lib/proto/values.h"
#include "lib/text/header_parser.h"
#include "lib/text/names.h"
#include "lib/text/provenance.h"

namespace hlocc::proto {
namespace {

constexpr int kName = 1;  // Of each of these. A wrapper has what it wraps there instead.
enum ModuleField : uint8_t {
  kComputations = 3,
  kProgramShape,
  kEntryId = 6,
  kAliases = 8,
  kDeviceAssignment = 15,
  kStackFrames = 17,
  kPayloads = 22,
};
enum ComputationField : uint8_t { kInstructions = 2, kComputationId = 5, kRootId };
enum InstructionField : uint8_t {
  kOpcode = 2,
  kShape,
  kId = 35,
  kOperandIds,
  kPredecessorIds,
  kCalleeIds,
};
constexpr int kSnapshotArguments = 2;
constexpr char kFirstFieldTag = '\n';

std::shared_ptr<const StackTables> ReadStackTables(const Message& index) {
  auto tables = std::make_shared<StackTables>();
  for (std::string_view name : index.Strings(1)) tables->file_names.emplace_back(name);
  for (std::string_view name : index.Strings(2)) tables->function_names.emplace_back(name);
  for (const Message& place : index.Children(3)) {
    tables->file_locations.push_back({{"file_name_id", place.Int(1)},
                                      {"function_name_id", place.Int(2)},
                                      {"line", place.Int(3)},
                                      {"end_line", place.Int(5)},
                                      {"column", place.Int(4)},
                                      {"end_column", place.Int(6)}});
  }
  for (const Message& frame : index.Children(4))
    tables->stack_frames.push_back(
        {{"file_location_id", frame.Int(1)}, {"parent_frame_id", frame.Int(2)}});
  return tables;
}

class ModuleReader {
 public:
  ModuleReader(std::shared_ptr<const SourceFile> source, const Message& message)
      : source_(std::move(source)),
        message_(message),
        payloads_(message.Strings(kPayloads)),
        module_(std::make_unique<Module>(HloName(message.Bytes(kName)))) {}

  std::unique_ptr<Module> Read() && {
    ReadHeader();
    const std::vector<Message> computations = message_.Children(kComputations);
    for (const Message& computation : computations) {
      Define(computations_, computation, computation.Int(kComputationId),
             module_->AddComputation(HloName(computation.Bytes(kName))));
    }
    for (const Message& computation : computations) ReadComputation(computation);
    module_->set_entry(Find(computations_, message_, message_.Int(kEntryId)));
    module_->header.is_partitioned = IsNamedAsPartitioned(*module_->entry());
    return std::move(module_);
  }

 private:
  template <typename T>
  using ById = absl::flat_hash_map<int64_t, T*>;

  template <typename T>
  static void Define(ById<T>& table, const Message& message, int64_t id, T* value) {
    if (!table.emplace(id, value).second) Refuse(message.location(), "the id {} is used twice", id);
  }

  template <typename T>
  static T* Find(const ById<T>& table, const Message& user, int64_t id) {
    const auto found = table.find(id);
    if (found == table.end()) Refuse(user.location(), "nothing before this has the id {}", id);
    return found->second;
  }

  void ReadHeader() {
    ModuleHeader& header = module_->header;
    header.source = source_;
    header.location = message_.location();
    if (const Message frames = message_.Child(kStackFrames); frames.Has(1))
      places_->stack_tables = header.stack_tables = ReadStackTables(frames);
    source_->RememberOrigins(places_);
    if (const Message shapes = message_.Child(kProgramShape); shapes.Has(2)) {
      header.entry_layout = {{}, ReadShape(shapes.Child(2))};
      for (const Message& shape : shapes.Children(1))
        header.entry_layout->parameters.push_back(ReadShape(shape));
    }
    for (const Message& alias : message_.Child(kAliases).Children(1))
      header.aliases.push_back({alias.Ints(1), alias.Int(2), alias.Ints(3), alias.Int(4) == 2});
    const Message devices = message_.Child(kDeviceAssignment);
    header.replica_count = std::max<int64_t>(devices.Int(1), 1);
    header.num_partitions = std::max<int64_t>(devices.Int(2), 1);
  }

  void ReadComputation(const Message& message) {
    Computation& computation = *computations_.at(message.Int(kComputationId));
    computation.location = message.location();
    ById<Instruction> instructions;
    for (std::string_view bytes : message.Strings(kInstructions)) {
      const Message inst(*source_, bytes);
      Define(instructions, inst, LocalId(inst.Int(kId)),
             computation.Add(ReadInstruction(inst, instructions), HloName(inst.Bytes(kName))));
    }
    computation.set_root(Find(instructions, message, LocalId(message.Int(kRootId))));
  }

  // Some ids have the number of their computation in the upper half, and some do not.
  static int64_t LocalId(int64_t id) { return id & UINT32_MAX; }

  std::unique_ptr<Instruction> ReadInstruction(const Message& message,
                                               const ById<Instruction>& earlier) {
    const std::optional<Opcode> opcode = FindOpcode(message.Bytes(kOpcode));
    if (!opcode) {
      Refuse(
          UnsupportedErrorAt(message.location(),
                             "unknown opcode '{}'\nIf it is newer than hlocc, to_hlo.py converts "
                             "the module with your jaxlib.",
                             message.Bytes(kOpcode)));
    }
    auto inst = std::make_unique<Instruction>(*opcode, ReadShape(message.Child(kShape)));
    inst->set_location(message.location());
    for (int64_t id : message.Ints(kOperandIds))
      inst->mutable_operands().push_back(Find(earlier, message, LocalId(id)));
    for (int64_t id : message.Ints(kPredecessorIds))
      inst->mutable_control_predecessors().push_back(Find(earlier, message, LocalId(id)));
    std::vector<Computation*> callees;
    for (int64_t id : message.Ints(kCalleeIds)) callees.push_back(Find(computations_, message, id));
    ReadAttributes(source_, message, payloads_, callees, *inst);
    if (inst->Has(attr::kMetadata))
      places_->Add(inst->location().offset, inst->location().offset + 1,
                   inst->Get(attr::kMetadata));
    if (absl::Status status = CheckOperandsAndAttributes(*inst); !status.ok()) Refuse(status);
    return inst;
  }

  std::shared_ptr<const SourceFile> source_;
  const Message& message_;
  std::vector<std::string_view> payloads_;
  std::unique_ptr<Module> module_;
  std::shared_ptr<ProvenanceTable> places_ = std::make_shared<ProvenanceTable>();
  ById<Computation> computations_;
};

}  // namespace

// Text may start with a line break too, but has none of the tags of the fields that follow a name.
bool IsHloProto(std::string_view contents) {
  constexpr size_t kBytesExamined = 4096;
  constexpr char kEntryNameTag = '\x12';
  return contents.starts_with(kFirstFieldTag) &&
         Contains(contents.substr(0, kBytesExamined), kEntryNameTag);
}

absl::StatusOr<Snapshot> ReadHloProto(std::shared_ptr<const SourceFile> source) {
  return CatchRefusal([&] {
    source->MarkAsBinary();
    std::vector<Message> layers = {Message(*source, source->text())};
    while (layers.size() < 3 && layers.back().Bytes(kName).starts_with(kFirstFieldTag))
      layers.push_back(layers.back().Child(kName));
    Snapshot snapshot{ModuleReader(source, layers.back()).Read()};
    if (layers.size() < 3) return snapshot;
    for (const Message& argument : layers[0].Children(kSnapshotArguments)) {
      snapshot.arguments.push_back(ReadLiteral(source, argument));
      if (snapshot.arguments.back().is_elided())
        Refuse(argument.location(), "this argument has no values");
    }
    return snapshot;
  });
}

}  // namespace hlocc::proto
