// The container, as MLIR's page "Bytecode Format" gives it: tables of strings, op names, attributes
// and types, and then the ops, which refer to all of those by number.
#include "lib/stablehlo/bytecode_reader.h"

#include <array>

#include "lib/stablehlo/bytecode_tables.h"
#include "lib/stablehlo/vhlo_ops.h"
#include "lib/text/lexer.h"

namespace hlocc::stablehlo {
namespace {

constexpr uint64_t kVersion = 6;  // StableHLO has written this one since 0.15.

enum SectionId : uint8_t { kStrings, kDialects, kTables, kOffsets, kOps, kProperties = 8 };

enum OpPart : uint8_t {
  kHasAttributes = 1,
  kHasResults = 2,
  kHasOperands = 4,
  kHasSuccessors = 8,
  kHasRegions = 16,
  kHasUseOrders = 32,
  kHasProperties = 64,
};

class BytecodeReader {
 public:
  explicit BytecodeReader(Program& program) : program_(program) {}

  void Read(std::string_view bytes) {
    ByteReader in(program_, bytes);
    if (in.Bytes(kBytecodeMagic.size()) != kBytecodeMagic) in.Damaged("it lacks its first bytes");
    const Location start = in.Here();
    const uint64_t version = in.Unsigned();
    const std::string_view producer = in.Bytes(in.Rest().find('\0'));
    in.Byte();
    if (version != kVersion) {
      Refuse(UnsupportedErrorAt(start,
                                "'{}' wrote version {} of MLIR's bytecode, but hlocc reads version "
                                "{}; to_hlo.py converts it with jaxlib",
                                producer, version, kVersion));
    }
    std::array<std::optional<std::string_view>, kProperties + 1> sections;
    while (!in.AtEnd()) {
      const auto [id, contents] = in.Section();
      in.In(sections, id) = contents;
    }
    const auto section = [&](SectionId id) {
      if (!sections[id]) in.Damaged("a section is missing");
      return ByteReader(program_, *sections[id]);
    };
    ReadStrings(section(kStrings));
    ReadOpNames(section(kDialects));
    if (sections[kProperties]) {
      ByteReader list = section(kProperties);
      for (size_t n = list.Count(); n > 0; --n) properties_.push_back(list.Blob());
    }
    tables_.emplace(program_, section(kOffsets).Rest(), section(kTables).Rest(), strings_,
                    dialects_);

    ByteReader ops = section(kOps);
    Scope scope;
    Region top = ReadBlock(ops, scope);
    if (top.ops.size() != 1 || top.ops[0].name != "builtin.module") in.Damaged("it has no module");
    program_.module = std::move(top.ops[0]);
  }

 private:
  struct OpName {
    std::string_view name;
    std::optional<std::vector<std::string_view>> properties;
  };

  // The values that ops can name. A region's follow all those of the region around it, unless it is
  // isolated, and so has a scope of its own.
  struct Scope {
    std::vector<Value> values;  // kUndefined until then.
    size_t next = 0;
  };
  static constexpr Value kUndefined = -1;

  // Their sizes come first, from the last to the first.
  void ReadStrings(ByteReader in) {
    std::vector<uint64_t> sizes(in.Count());
    for (uint64_t& size : sizes) size = in.Unsigned();
    std::ranges::reverse(sizes);
    for (uint64_t size : sizes) strings_.push_back(in.Bytes(size).substr(0, size - 1));
  }

  void ReadOpNames(ByteReader in) {
    for (size_t n = in.Count(); n > 0; --n) {
      const auto [name, has_version] = in.Flagged();
      dialects_.push_back(in.In(strings_, name));
      if (has_version) in.Section();
    }
    if (!Contains(dialects_, "vhlo") &&
        (Contains(dialects_, "stablehlo") || Contains(dialects_, "func"))) {
      Refuse(UnsupportedErrorAt(
          in.Here(),
          "this MLIR bytecode is not portable StableHLO; save the module as text or with "
          "stablehlo.serialize_portable_artifact, or convert it with to_hlo.py"));
    }
    in.Unsigned();  // How many follow.
    while (!in.AtEnd()) {
      const std::string_view dialect = in.In(dialects_, in.Unsigned());
      for (size_t n = in.Count(); n > 0; --n)
        AddOpName(dialect, in.In(strings_, in.Flagged().first));
    }
  }

  // One that is unknown keeps its version, and is refused if the entry reaches it.
  void AddOpName(std::string_view dialect, std::string_view name) {
    constexpr size_t kLongestName = 100;
    auto properties = PropertiesOf(dialect, name);
    if (dialect == "vhlo" && properties) {
      name = name.substr(0, name.rfind("_v"));
      dialect = name == "func" || name == "call" ? "func" : "stablehlo";
    }
    op_names_.push_back({program_.Keep(Format("{}.{}", dialect.substr(0, kLongestName),
                                              name.substr(0, kLongestName))),
                         std::move(properties)});
  }

  // In which order each value's uses are listed, which means nothing to a program.
  static void SkipUseOrders(ByteReader& in, size_t values) {
    for (size_t n = values > 1 ? in.Count() : 1; n > 0; --n) {
      if (values > 1) in.Unsigned();
      for (uint64_t uses = in.Flagged().first; uses > 0; --uses) in.Unsigned();
    }
  }

  void Define(const ByteReader& in, Scope& scope, const Shape* type) {
    in.In(scope.values, scope.next++) = program_.NewValue(type);
  }

  Region ReadRegion(ByteReader& in, Scope& scope) {
    const NestingGuard guard(depth_, kMaxNesting, in.Here());
    const uint64_t blocks = in.Unsigned();
    if (blocks == 0) return {program_.value_count()};
    if (blocks > 1) Refuse(in.Here(), "a region of StableHLO has one block");
    const size_t outer_size = scope.values.size();
    const size_t outer_next = std::exchange(scope.next, outer_size);
    scope.values.resize(outer_size + in.Count(), kUndefined);
    Region region = ReadBlock(in, scope);
    if (scope.next != scope.values.size()) in.Damaged("a region has too few values");
    scope.values.resize(outer_size);
    scope.next = outer_next;
    return region;
  }

  Region ReadBlock(ByteReader& in, Scope& scope) {
    Region region{program_.value_count()};
    const auto [op_count, has_arguments] = in.Flagged();
    if (has_arguments) {
      for (size_t n = in.Count(); n > 0; --n) {
        const auto [type, has_origin] = in.Flagged();
        Define(in, scope, tables_->Type(in, type));
        region.arguments.push_back(has_origin ? tables_->OriginOf(in) : nullptr);
      }
      if (in.Byte() != 0) SkipUseOrders(in, region.arguments.size());
    }
    for (uint64_t i = 0; i < op_count; ++i) region.ops.push_back(ReadOp(in, scope));
    return region;
  }

  void ReadProperties(ByteReader in, const OpName& name, Op& op) {
    const auto add = [&](std::string_view key, uint64_t number) {
      if (const Attr* value = tables_->Attribute(in, number)) op.attributes.push_back({key, value});
    };
    if (name.properties) {
      for (std::string_view key : *name.properties) add(key, in.Unsigned());
    } else if (op.name == "builtin.module") {
      if (const auto [number, is_present] = in.Flagged(); is_present) add("sym_name", number);
    }
  }

  Op ReadOp(ByteReader& in, Scope& scope) {
    Op op{.location = in.Here()};
    const OpName& name = in.In(op_names_, in.Unsigned());
    op.name = name.name;
    const uint8_t parts = in.Byte();
    const auto count_of = [&](OpPart part) { return (parts & part) != 0 ? in.Count() : 0; };
    op.origin = tables_->OriginOf(in);
    if ((parts & kHasAttributes) != 0) {
      if (const Attr* dictionary = tables_->Attribute(in)) op.attributes = dictionary->items;
    }
    if ((parts & kHasProperties) != 0)
      ReadProperties({program_, in.In(properties_, in.Unsigned())}, name, op);
    absl::InlinedVector<const Shape*, 4> results;
    for (size_t n = count_of(kHasResults); n > 0; --n) results.push_back(tables_->Type(in));
    for (size_t n = count_of(kHasOperands); n > 0; --n) {
      op.operands.push_back(in.In(scope.values, in.Unsigned()));
      if (op.operands.back() == kUndefined) in.Damaged("a value is used before it is defined");
    }
    if (count_of(kHasSuccessors) > 0) Refuse(op.location, "a region of StableHLO has one block");
    if ((parts & kHasUseOrders) != 0) SkipUseOrders(in, results.size());
    if ((parts & kHasRegions) != 0) {
      const auto [count, is_isolated] = in.Flagged();
      ByteReader section = is_isolated ? ByteReader(program_, in.Section().second) : in;
      Scope own;
      for (uint64_t i = 0; i < count; ++i)
        op.regions.push_back(is_isolated ? ReadRegion(section, own) : ReadRegion(in, scope));
    }
    op.first_result = program_.value_count();
    op.result_count = static_cast<int32_t>(results.size());
    for (const Shape* type : results) Define(in, scope, type);
    return op;
  }

  Program& program_;
  std::vector<std::string_view> strings_;
  std::vector<std::string_view> dialects_;
  std::vector<OpName> op_names_;
  std::vector<std::string_view> properties_;
  std::optional<BytecodeTables> tables_;
  int depth_ = 0;
};

}  // namespace

void ReadBytecode(Program& program, std::string_view bytes) { BytecodeReader(program).Read(bytes); }

}  // namespace hlocc::stablehlo
