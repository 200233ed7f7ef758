// hlocc inspect: describes a module without running it, or draws it.
#include <set>

#include "lib/analysis/summary.h"
#include "lib/io/binding.h"
#include "lib/ir/custom_call.h"
#include "lib/ir/lapack_call.h"
#include "lib/support/json.h"
#include "lib/support/log.h"
#include "lib/support/memory.h"
#include "lib/support/output_file.h"
#include "lib/support/process.h"
#include "lib/text/graphviz.h"
#include "lib/text/provenance.h"
#include "targets/registry.h"
#include "tools/hlocc/commands.h"
#include "tools/hlocc/driver.h"

namespace hlocc {
namespace {

constexpr CommandHelp kHelp = {
    "inspect", "FILE",
    "Describes or draws a module: as written, or after the passes of --target or --passes.",
    "  hlocc inspect model.hlo\n"
    "  hlocc inspect model.hlo --target=cpu --graph fused.svg\n"
    "  hlocc inspect model.hlo --graph dot.svg --around dot.12 --radius 3\n"};

constexpr size_t kSlotsShown = 20;
constexpr size_t kLineWidth = 100;
// Graphviz takes minutes on more, and nobody could read the picture.
constexpr int64_t kMaxRenderedNodes = 3000;

struct Facts {
  const Module& module;
  std::vector<ArraySlot> parameters;
  std::vector<ArraySlot> results;
  ModuleSummary summary;
  std::string scratch_target;
  absl::StatusOr<int64_t> scratch_bytes = 0;
};

// "1.23 G".
std::string FormatCount(double count) {
  constexpr std::string_view kPrefixes = "kMGTPE";
  if (count < 1000) return Format("{:.0f}", count);
  size_t prefix = 0;
  for (count /= 1000; count >= 1000 && prefix + 1 < kPrefixes.size(); count /= 1000) ++prefix;
  return Format("{:.2f} {}", count, kPrefixes[prefix]);
}

std::string SlotsAsText(std::string_view title, std::span<const ArraySlot> slots) {
  std::string text = Format("\n{}: {}, {}\n", title, slots.size(), FormatBytes(TotalBytes(slots)));
  for (const ArraySlot& slot : slots.first(std::min(slots.size(), kSlotsShown))) {
    text += Format(
        "  {:7} {}\n", slot.key,
        slot.name.empty() ? slot.shape.ToString() : Format("{:24} {}", slot.shape, slot.name));
  }
  if (slots.size() > kSlotsShown)
    text += Format("  and {} more; --json lists all\n", slots.size() - kSlotsShown);
  return text;
}

std::string OpsAsText(const std::vector<OpCount>& ops) {
  std::string text;
  std::string line = " ";
  for (const OpCount& op : ops) {
    const std::string item = Format(" {} {}{}", op.count, op.opcode, &op == &ops.back() ? "" : ",");
    if (line.size() + item.size() > kLineWidth) text += std::exchange(line, " ") + '\n';
    line += item;
  }
  return text + line + '\n';
}

// The routines for which compiled code needs -llapack.
std::vector<std::string> SystemLapackRoutines(const Module& module) {
  std::set<std::string> names;
  for (const Computation* computation : module.Computations()) {
    for (const Instruction* inst : computation->instructions()) {
      if (!IsCustomCall(*inst, CustomCallKind::kLapack)) continue;
      const absl::StatusOr<LapackCall> call = ParseLapackCall(*inst);
      if (call.ok() && call->needs_system_library())
        names.insert(call->symbol.substr(0, call->symbol.size() - 1));
    }
  }
  return {names.begin(), names.end()};
}

std::string AsText(const Facts& facts) {
  const ModuleSummary& summary = facts.summary;
  const Cost& total = summary.total;
  std::string text = Format("module {}\n", facts.module.name());
  text += SlotsAsText("arguments", facts.parameters) + SlotsAsText("results", facts.results);
  text += Format("\ninstructions: {}, computations: {}\n{}", summary.instruction_count,
                 summary.computation_count, OpsAsText(summary.ops));
  text += Format(
      "\nflops            {}\ntranscendentals  {}\nbytes accessed   {}\nconstants        {}\n",
      FormatCount(total.flops), FormatCount(total.transcendentals), FormatBytes(total.bytes()),
      FormatBytes(summary.constant_bytes));
  text += facts.scratch_bytes.ok()
              ? Format("scratch          {} on {}{}\n",
                       FormatBytes(static_cast<double>(*facts.scratch_bytes)), facts.scratch_target,
                       facts.scratch_target == "cpu" ? ", with one thread" : "")
              : Format("scratch          unknown: {}\n",
                       MessageOf(WithHint(facts.scratch_bytes.status())));
  if (const auto routines = SystemLapackRoutines(facts.module); !routines.empty())
    text += Format("system LAPACK    {}\n", fmt::join(routines, ", "));
  if (!total.trip_counts_known)
    text += "A loop whose trip count is unknown counts as one iteration.\n";
  if (summary.costliest_first.empty()) return text;
  text += Format("\n{:>10} {:>11} {:>8}  costliest instructions\n", "operations", "bytes", "runs");
  for (const auto& [inst, runs, cost] : summary.costliest_first) {
    text +=
        Format("{:>10} {:>11} {:>8}  {} = {:.60} {}  {}\n",
               FormatCount(cost.flops + cost.transcendentals), FormatBytes(cost.bytes()),
               FormatCount(runs), inst->name(), inst->shape(), inst->opcode(), SourceLineOf(*inst));
  }
  return text;
}

std::vector<JsonObject> SlotsAsJson(std::span<const ArraySlot> slots) {
  std::vector<JsonObject> objects;
  for (const ArraySlot& slot : slots) {
    JsonObject& object = objects.emplace_back().Add("key", slot.key);
    if (!slot.name.empty()) object.Add("name", slot.name);
    object.Add("shape", slot.shape.ToString()).Add("bytes", slot.shape.byte_size());
  }
  return objects;
}

JsonObject& AddCost(JsonObject& object, const Cost& cost) {
  return object.Add("flops", cost.flops)
      .Add("transcendentals", cost.transcendentals)
      .Add("bytes_accessed", cost.bytes());
}

std::string AsJson(const Facts& facts) {
  const ModuleSummary& summary = facts.summary;
  JsonObject ops;
  for (const OpCount& op : summary.ops) ops.Add(OpName(op.opcode), op.count);
  std::vector<JsonObject> costliest;
  for (const auto& [inst, runs, cost] : summary.costliest_first) {
    JsonObject& row = costliest.emplace_back();
    row.Add("name", inst->name())
        .Add("opcode", OpName(inst->opcode()))
        .Add("shape", inst->shape().ToString());
    AddCost(row.Add("runs", runs), cost).Add("source", SourceLineOf(*inst));
  }
  JsonObject json;
  json.Add("name", facts.module.name())
      .Add("arguments", SlotsAsJson(facts.parameters))
      .Add("results", SlotsAsJson(facts.results))
      .Add("computations", summary.computation_count)
      .Add("instructions", summary.instruction_count)
      .Add("ops", ops);
  AddCost(json, summary.total)
      .Add("trip_counts_known", summary.total.trip_counts_known)
      .Add("constant_bytes", summary.constant_bytes);
  if (facts.scratch_bytes.ok()) json.Add("scratch_bytes", *facts.scratch_bytes);
  if (const auto routines = SystemLapackRoutines(facts.module); !routines.empty())
    json.Add("system_lapack", Format("{}", fmt::join(routines, ", ")));
  return json.Add("costliest", costliest).ToString() + '\n';
}

absl::Status WriteGraph(const Module& module, const GraphOptions& options,
                        const std::string& path) {
  HLOCC_ASSIGN_OR_RETURN(const Graph graph, DrawGraph(module, options));
  for (std::string_view format : {"svg", "png", "pdf"}) {
    if (!path.ends_with(Format(".{}", format))) continue;
    if (graph.node_count > kMaxRenderedNodes) {
      return Error(
          "the graph has {} nodes, and a picture may have {}; pick a part with --around, or write "
          "a .dot file",
          graph.node_count, kMaxRenderedNodes);
    }
    const Activity activity("laying out " + path);
    const absl::StatusOr<std::string> picture =
        RunFilter({"dot", Format("-T{}", format)}, graph.dot);
    if (picture.ok()) return WriteFile(path, *picture);
    return Error("{}\nA picture needs Graphviz (on Debian, graphviz); a .dot file does not.",
                 MessageOf(picture.status()));
  }
  return WriteFile(path, graph.dot);
}

}  // namespace

void InspectCommand(Arguments arguments) {
  Driver driver(kHelp, /*default_target=*/"");
  bool json = false;
  int64_t top = 10;
  std::string graph;
  GraphOptions graph_options;
  FlagSet& flags = driver.flags();
  flags.AddSwitch("--json", "Print the figures as one JSON object", Store(json));
  flags.Add("--top", "N", "How many of the costliest instructions to list (default: 10)",
            Store(top, 0, INT32_MAX));
  flags.Add("--graph", "OUT", "Draw the module instead: .dot, or .svg, .png or .pdf by Graphviz",
            Store(graph));
  flags.Add("--around", "NAME", "Draw only the neighbourhood of this instruction",
            Store(graph_options.around));
  flags.Add("--radius", "N", "The neighbourhood's reach in edges (default: 2)",
            Store(graph_options.radius, 0, INT32_MAX));
  driver.AddWeightFlags();
  driver.AddMachineFlags(/*advanced=*/true);
  driver.Start(arguments);
  if (graph.empty() && !graph_options.around.empty()) flags.ExitWithError("--around needs --graph");
  driver.CheckOutput(graph);

  const Unit unit = driver.ReadOnlyUnit();
  const std::unique_ptr<Module> module = driver.ValueOrExit(driver.Load(unit), &unit);
  driver.FinishLoading();
  Facts facts{*module, ParameterSlots(*module), ResultSlots(*module)};
  const bool has_target = !driver.compiler().name().empty();
  if (graph.empty()) {
    const auto cpu = has_target ? nullptr : driver.ValueOrExit(CreateCompiler("cpu"));
    const Compiler& target = has_target ? driver.compiler() : *cpu;
    facts.scratch_target = target.name();
    facts.scratch_bytes = target.PlanScratchBytes(module->Clone(), driver.options());
  }
  const PipelineOptions& pipeline = driver.options().pipeline;
  if (has_target || pipeline.passes || !pipeline.stop_after.empty()) {
    driver.ValueOrExit(driver.compiler().RunAllPasses(*module, driver.OptionsFor(*module)), &unit);
  }

  if (!graph.empty()) {
    driver.Check(WriteGraph(*module, graph_options, graph), &unit);
  } else {
    facts.summary = Summarize(*module);
    std::vector<InstructionCost>& costliest = facts.summary.costliest_first;
    costliest.resize(std::min(std::ssize(costliest), top));
    PrintTo(stdout, json ? AsJson(facts) : Printable(AsText(facts)));
  }
  driver.Finish();
}

}  // namespace hlocc
