#include "lib/text/header_parser.h"

#include "lib/support/diagnostic.h"
#include "lib/text/attribute_parser.h"
#include "lib/text/shape_parser.h"

namespace hlocc {
namespace {

constexpr std::string_view kAttributes[] = {"entry_computation_layout",
                                            "input_output_alias",
                                            "is_scheduled",
                                            "replica_count",
                                            "num_partitions",
                                            "is_partitioned",
                                            "buffer_donor",
                                            "alias_passthrough_params",
                                            "frontend_attributes",
                                            "allow_spmd_sharding_propagation_to_parameters",
                                            "allow_spmd_sharding_propagation_to_output",
                                            "origin_recovery_table",
                                            "backend_config",
                                            "debug_attributes",
                                            "has_whole_arrays",
                                            "result_names",
                                            "planned_for"};

ModuleHeader::EntryLayout ParseEntryLayout(Lexer& lexer) {
  ModuleHeader::EntryLayout layout;
  ShapeParser shapes(lexer);
  lexer.Expect('{');
  lexer.List('(', ')', [&] { layout.parameters.push_back(shapes.Parse()); });
  if (!lexer.Accept("->")) lexer.Expected("'->'");
  layout.result = shapes.Parse();
  lexer.Expect('}');
  return layout;
}

// `{0}: (1, {}, may-alias)`
InputOutputAlias ParseAlias(Lexer& lexer) {
  InputOutputAlias alias;
  alias.output_index = ParseIntList(lexer);
  lexer.Expect(':');
  lexer.Expect('(');
  alias.parameter = lexer.Int();
  lexer.Expect(',');
  alias.parameter_index = ParseIntList(lexer);
  if (lexer.Accept(',')) {
    alias.must_alias = lexer.AcceptWord("must-alias");
    if (!alias.must_alias && !lexer.AcceptWord("may-alias"))
      lexer.Expected("may-alias or must-alias");
  }
  lexer.Expect(')');
  return alias;
}

int64_t ParseDeviceCount(Lexer& lexer) {
  const Location location = lexer.Here();
  const int64_t count = lexer.Int();
  if (count < 1) lexer.Fail(location, "a count of devices is 1 or more, not {}", count);
  return count;
}

void ParseHeaderAttribute(Lexer& lexer, std::string_view name, ModuleHeader& header) {
  if (name == "entry_computation_layout") {
    header.entry_layout = ParseEntryLayout(lexer);
  } else if (name == "input_output_alias") {
    lexer.List('{', '}', [&] { header.aliases.push_back(ParseAlias(lexer)); });
  } else if (name == "is_scheduled") {
    header.is_scheduled = lexer.Bool();
  } else if (name == "is_partitioned") {
    header.is_partitioned = lexer.Bool();
  } else if (name == "has_whole_arrays") {
    header.has_whole_arrays = lexer.Bool();
  } else if (name == "result_names") {
    lexer.List('{', '}', [&] { header.result_names.push_back(lexer.String()); });
  } else if (name == "planned_for") {
    header.planned_for = lexer.String();
  } else if (name == "replica_count") {
    header.replica_count = ParseDeviceCount(lexer);
  } else if (name == "num_partitions") {
    header.num_partitions = ParseDeviceCount(lexer);
  } else {
    const int64_t start = lexer.offset();
    SkipValue(lexer);
    header.other_attributes.emplace_back(name, lexer.Since(start));
  }
}

// Returns the names of the attributes.
std::vector<std::string_view> ParseModuleLine(Lexer& lexer, ModuleHeader& header) {
  if (lexer.Peek() != ',') header.name = lexer.Name("the module's name");
  lexer.Accept(':');
  std::vector<std::string_view> seen;
  while (lexer.Accept(',')) {
    const std::string_view name = lexer.Word("an attribute of the module");
    if (!Contains(kAttributes, name)) {
      lexer.Fail(lexer.Of(name), "a module has no attribute '{}'{}", name,
                 DidYouMean(name, kAttributes));
    }
    if (Contains(seen, name)) lexer.Fail(lexer.Of(name), "'{}' is given twice", name);
    seen.push_back(name);
    lexer.Expect('=');
    ParseHeaderAttribute(lexer, name, header);
  }
  return seen;
}

void ParseTable(Lexer& lexer, std::string_view title, absl::FunctionRef<void()> row) {
  if (!lexer.AcceptWord(title)) lexer.Expected(Format("the table '{}'", title));
  for (int64_t id = 1; IsDigit(lexer.Peek()); ++id) {
    const Location location = lexer.Here();
    if (lexer.Int() != id) lexer.Fail(location, "expected row {} of '{}'", id, title);
    row();
  }
}

std::shared_ptr<const StackTables> ParseStackTables(Lexer& lexer) {
  auto tables = std::make_shared<StackTables>();
  const auto parse_row = [&] {
    StackTables::Row row;
    ParseFields(lexer, [&](std::string_view key) { row.emplace_back(key, lexer.Int()); });
    return row;
  };
  ParseTable(lexer, "FileNames", [&] { tables->file_names.push_back(lexer.String()); });
  ParseTable(lexer, "FunctionNames", [&] { tables->function_names.push_back(lexer.String()); });
  ParseTable(lexer, "FileLocations", [&] { tables->file_locations.push_back(parse_row()); });
  ParseTable(lexer, "StackFrames", [&] { tables->stack_frames.push_back(parse_row()); });
  return tables;
}

}  // namespace

bool ParseHeader(Lexer& lexer, ModuleHeader& header) {
  header.location = lexer.Here();
  std::vector<std::string_view> given;
  if (lexer.AcceptWord("HloModule")) given = ParseModuleLine(lexer, header);
  if (lexer.PeekWord() == "FileNames") header.stack_tables = ParseStackTables(lexer);
  return Contains(given, "is_partitioned");
}

}  // namespace hlocc
