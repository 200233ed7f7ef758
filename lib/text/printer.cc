// The form is that of XLA's default dumps: `%` before names, signatures, and no operand shapes.
// An instruction's attributes come in the order of its row in the op table.
#include "lib/text/printer.h"

#include <absl/strings/escaping.h>

#include <algorithm>

#include "lib/ir/result_accuracy.h"
#include "lib/text/device_text.h"
#include "lib/text/header_parser.h"
#include "lib/text/lexer.h"
#include "lib/text/literal_printer.h"
#include "lib/text/metadata_text.h"
#include "lib/text/plan_text.h"
#include "lib/text/sharding_text.h"

namespace hlocc {
namespace {

// The digits stand for spatial dimensions, and '?' for one that has no part.
std::string Labels(int64_t first, int64_t second, const Dims& spatial, std::string_view letters) {
  const Dims positions = Concat({first, second}, spatial);
  std::string labels(std::ranges::max(positions) + 1, '?');
  for (size_t i = 0; i < positions.size(); ++i) {
    labels[positions[i]] = i < 2 ? letters[i] : static_cast<char>('0' + i - 2);
  }
  return labels;
}

class Printer {
 public:
  explicit Printer(const PrintOptions& options) : options_(options) {}

  template <typename T>
  std::string Text(const T& value) && {
    Print(value);
    return std::move(out_);
  }

 private:
  template <typename... Parts>
  void Write(const Parts&... parts) {
    (Print(parts), ...);
  }

  template <typename Range, typename PrintItem>
  void Join(const Range& items, std::string_view separator, PrintItem print_item) {
    std::string_view before;
    for (const auto& item : items) {
      out_ += std::exchange(before, separator);
      print_item(item);
    }
  }

  template <typename Range>
  void Join(const Range& items, std::string_view separator) {
    Join(items, separator, [&](const auto& item) { Print(item); });
  }

  template <typename T>
  void Print(const std::vector<T>& items) {
    out_ += '{';
    Join(items, std::is_same_v<T, Dims> || KeywordEnum<T> ? "," : ", ");
    out_ += '}';
  }

  void Print(const char* text) { out_ += text; }
  void Print(std::string_view text) { out_ += text; }
  void Print(const std::string& text) { out_ += text; }
  void Print(int64_t value) { out_ += std::to_string(value); }
  void Print(bool value) { out_ += value ? "true" : "false"; }
  void Print(KeywordEnum auto value) { out_ += Spelling(value); }
  void Print(double value) {
    out_ += PrintElement(Literal::FromDouble(ElementType::kF64, value), 0);
  }
  void Print(const Shape& shape) { shape.AppendTo(out_, /*with_layout=*/true); }
  void Print(const Literal& literal) { AppendLiteralAttribute(out_, literal); }
  void Print(const Shared<KernelPlan>& plan) { AppendPlan(out_, *plan); }
  void Print(const Instruction* inst) { Write("%", inst->name()); }
  void Print(const Computation* computation) { Write("%", computation->name()); }
  void PrintQuoted(const std::string& text) { Write("\"", absl::CEscape(text), "\""); }

  void Print(const Dims& dims) {
    out_ += '{';
    Join(dims, ",");
    out_ += '}';
  }

  void Print(const SliceDim& slice) {
    Write("[", slice.start, ":", slice.limit);
    if (slice.stride != 1) Write(":", slice.stride);
    out_ += ']';
  }

  void Print(const std::vector<PadDim>& padding) {
    const bool interior = std::ranges::any_of(padding, &PadDim::interior);
    Join(padding, "x", [&](const PadDim& pad) {
      Write(pad.low, "_", pad.high);
      if (interior) Write("_", pad.interior);
    });
  }

  void Print(const std::vector<WindowDim>& window) {
    const auto is_usual = [&](auto member) {
      return std::ranges::all_of(window, [&](auto& w) { return w.*member == WindowDim().*member; });
    };
    const auto field = [&](const char* key, auto member) {
      out_ += key;
      Join(window, "x", [&](const WindowDim& w) { Print(int64_t{w.*member}); });
    };
    out_ += '{';
    if (!window.empty()) field("size=", &WindowDim::size);
    if (!is_usual(&WindowDim::stride)) field(" stride=", &WindowDim::stride);
    if (!is_usual(&WindowDim::pad_low) || !is_usual(&WindowDim::pad_high)) {
      out_ += " pad=";
      Join(window, "x", [&](const WindowDim& w) { Write(w.pad_low, "_", w.pad_high); });
    }
    if (!is_usual(&WindowDim::base_dilation)) field(" lhs_dilate=", &WindowDim::base_dilation);
    if (!is_usual(&WindowDim::window_dilation)) field(" rhs_dilate=", &WindowDim::window_dilation);
    if (!is_usual(&WindowDim::reversed)) field(" rhs_reversal=", &WindowDim::reversed);
    out_ += '}';
  }

  void Print(const ConvLabels& c) {
    Write(Labels(c.input_batch, c.input_feature, c.input_spatial, "bf"), "_",
          Labels(c.kernel_input_feature, c.kernel_output_feature, c.kernel_spatial, "io"), "->",
          Labels(c.output_batch, c.output_feature, c.output_spatial, "bf"));
  }

  void Print(const ResultAccuracy& accuracy) { out_ += AccuracyText(accuracy); }
  void Print(const Shared<DeviceGroups>& groups) { out_ += DeviceGroupsText(*groups); }
  void Print(const Shared<Sharding>& sharding) { out_ += ShardingText(*sharding); }
  void Print(const Shared<Provenance>& provenance) { AppendMetadata(out_, *provenance); }
  void Print(const OperandAlias& alias) {
    Write(alias.output_index, ": (", alias.operand, ", ", alias.operand_index, ")");
  }

  void PrintValue(const AttrInfo& info, Keyword word) { out_ += info.keywords[word.index]; }
  void PrintValue(const AttrInfo&, const auto& value) { Print(value); }

  void PrintAttribute(AttrId id, const AttrValue& value) {
    const AttrInfo& info = GetAttrInfo(id);
    Write(", ", info.name, "=");
    if (info.syntax != AttrSyntax::kString) {
      return std::visit([&](const auto& held) { PrintValue(info, held); }, value);
    }
    // A backend_config goes without quotes where that reads back the same.
    const std::string& text = std::get<std::string>(value);
    const bool bare = id == AttrId::kBackendConfig && !text.empty() &&
                      BracedLength(text) == text.size() &&
                      std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; });
    bare ? Print(text) : PrintQuoted(text);
  }

  void Print(const Instruction& inst) {
    Write(&inst, " = ", inst.shape(), " ", OpName(inst.opcode()), "(");
    if (inst.Is(Opcode::kParameter)) {
      Write(inst.Get(attr::kParameterNumber), ")");
    } else if (inst.Is(Opcode::kConstant)) {
      AppendValues(out_, inst.literal(), options_.max_constant_elements);
      out_ += ')';
    } else {
      Join(inst.operands(), ", ");
      out_ += ')';
      for (const AttrSpec& spec : GetOpInfo(inst.opcode()).attributes) {
        if (inst.Has(spec.id)) PrintAttribute(spec.id, inst.GetValue(spec.id));
      }
    }
    if (!inst.control_predecessors().empty())
      Write(", control-predecessors=", inst.control_predecessors());
    for (const Attribute& attribute : inst.attributes()) {
      if (IsCommonAttribute(attribute.id) &&
          (options_.metadata || attribute.id != AttrId::kMetadata)) {
        PrintAttribute(attribute.id, attribute.value);
      }
    }
  }

  void Print(const Computation& computation) {
    Write(&computation == computation.parent()->entry() ? "ENTRY " : "", &computation, " (");
    Join(computation.Parameters(), ", ",
         [&](const Instruction* p) { Write(p->name(), ": ", p->shape().ToString()); });
    Write(") -> ", computation.root()->shape().ToString(), " {\n");
    for (const Instruction* inst : computation.instructions()) {
      Write(inst == computation.root() ? "  ROOT " : "  ", *inst, "\n");
    }
    out_ += '}';
    if (!computation.execution_thread.empty()) {
      out_ += ", execution_thread=";
      PrintQuoted(computation.execution_thread);
    }
    out_ += '\n';
  }

  void Print(const InputOutputAlias& alias) {
    Write(alias.output_index, ": (", alias.parameter, ", ", alias.parameter_index,
          alias.must_alias ? ", must-alias)" : ", may-alias)");
  }

  void PrintHeader(const Module& module) {
    const ModuleHeader& header = module.header;
    Write("HloModule ", header.name);
    if (header.is_scheduled) out_ += ", is_scheduled=true";
    if (!header.aliases.empty()) Write(", input_output_alias=", header.aliases);
    if (header.entry_layout) {
      out_ += ", entry_computation_layout={(";
      Join(header.entry_layout->parameters, ", ");
      Write(")->", header.entry_layout->result, "}");
    }
    if (header.replica_count != 1) Write(", replica_count=", header.replica_count);
    if (header.num_partitions != 1) Write(", num_partitions=", header.num_partitions);
    // XLA cannot read this, so it is left out wherever the text says the same without it.
    if (module.entry() != nullptr && header.is_partitioned != IsNamedAsPartitioned(*module.entry()))
      out_ += header.is_partitioned ? ", is_partitioned=true" : ", is_partitioned=false";
    if (header.has_whole_arrays) out_ += ", has_whole_arrays=true";
    for (const std::string& name : header.result_names) {
      out_ += &name == &header.result_names.front() ? ", result_names={" : ", ";
      PrintQuoted(name);
    }
    if (!header.result_names.empty()) out_ += '}';
    if (!header.planned_for.empty()) {
      out_ += ", planned_for=";
      PrintQuoted(header.planned_for);
    }
    for (const auto& [name, text] : header.other_attributes) Write(", ", name, "=", text);
    out_ += '\n';
  }

  void PrintRow(const std::string& name) { PrintQuoted(name); }
  void PrintRow(const StackTables::Row& row) {
    out_ += '{';
    Join(row, " ", [&](const auto& field) { Write(field.first, "=", field.second); });
    out_ += '}';
  }

  template <typename Row>
  void PrintTable(const char* title, const std::vector<Row>& rows) {
    Write("\n", title, "\n");
    for (int64_t i = 0; i < std::ssize(rows); ++i) {
      Write(i + 1, " ");
      PrintRow(rows[i]);
      out_ += '\n';
    }
  }

  void Print(const Module& module) {
    PrintHeader(module);
    if (const StackTables* tables = module.header.stack_tables.get(); tables && options_.metadata) {
      PrintTable("FileNames", tables->file_names);
      PrintTable("FunctionNames", tables->function_names);
      PrintTable("FileLocations", tables->file_locations);
      PrintTable("StackFrames", tables->stack_frames);
    }
    for (const Computation* computation : module.Computations()) Write("\n", *computation);
  }

  const PrintOptions& options_;
  std::string out_;
};

}  // namespace

std::string PrintModule(const Module& module, const PrintOptions& options) {
  return Printer(options).Text(module);
}

std::string PrintComputation(const Computation& computation, const PrintOptions& options) {
  return Printer(options).Text(computation);
}

std::string PrintInstruction(const Instruction& inst, const PrintOptions& options) {
  return Printer(options).Text(inst);
}

}  // namespace hlocc
