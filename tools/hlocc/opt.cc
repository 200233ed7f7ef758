// hlocc opt: prints a module after a pipeline of passes, or a later stage of its compilation.
#include "lib/ir/verifier.h"
#include "lib/support/output_file.h"
#include "lib/text/printer.h"
#include "tools/hlocc/commands.h"
#include "tools/hlocc/driver.h"

namespace hlocc {
namespace {

constexpr CommandHelp kHelp = {
    "opt", "FILE",
    "Prints a module after the target-independent passes, or after all of a target's.",
    "  hlocc opt model.hlo --passes=inline,algsimp,dce --print-changed\n"
    "  hlocc opt model.hlo --target=cpu -o fused.hlo && hlocc run --no-opt fused.hlo\n"
    "  hlocc opt --list-passes\n"};

struct OptFlags {
  std::string output = "-";
  bool verify = true;
  std::string_view artifact;  // Empty for HLO.
  PrintOptions print;
};

absl::StatusOr<std::string> PrintAfterPasses(const Driver& driver, Module& module,
                                             const OptFlags& flags) {
  HLOCC_ASSIGN_OR_RETURN(const bool changed,
                         driver.compiler().RunAllPasses(module, driver.OptionsFor(module)));
  if (const absl::Status status = changed ? Verify(module) : absl::OkStatus(); !status.ok()) {
    return ErrorAt(LocationOf(status),
                   "the passes left the module invalid: {}\n--verify-each names the pass.",
                   MessageOf(status));
  }
  return PrintModule(module, flags.print);
}

absl::StatusOr<std::string> PrintArtifact(const Driver& driver, std::unique_ptr<Module> module,
                                          std::string_view wanted) {
  AotOptions options{driver.OptionsFor(*module), "model"};
  if (driver.targets_gpu()) {
    options.output = OutputKind::kPtx;
    if (wanted == "s") wanted = "ptx";
  }
  std::string artifact;
  options.dump.on_artifact = [&, dump = options.dump.on_artifact](std::string_view name,
                                                                  std::string_view text) {
    if (dump) dump(name, text);
    if (name == wanted) artifact += text;
  };
  HLOCC_RETURN_IF_ERROR(driver.compiler().CompileAheadOfTime(std::move(module), options).status());
  if (artifact.empty()) return Error("the {} target has no such stage", driver.compiler().name());
  return artifact;
}

}  // namespace

void OptCommand(Arguments arguments) {
  Driver driver(kHelp, /*default_target=*/"");
  OptFlags opt;
  FlagSet& flags = driver.flags();
  flags.Add("-o,--output", "OUT", "Write to OUT rather than to standard output", Store(opt.output));
  flags.AddSwitch("--no-verify", "With --passes=none, only parse and print",
                  Store(opt.verify, false));
  flags.AddSwitch("--no-metadata", "Leave out metadata and stack-frame tables",
                  Store(opt.print.metadata, false));
  flags.Add("--elide-constants", "N", "Print constants of more than N elements as {...}",
            Store(opt.print.max_constant_elements, 0, kAllElements));
  flags
      .Add("--stage", "S", "Print hlo, buffer-assignment, llvm-before-optimizations, llvm or asm",
           StoreChoice<std::string_view>(opt.artifact,
                                         {{"hlo", ""},
                                          {"hlo-backend", ""},
                                          {"buffer-assignment", "buffer-assignment.txt"},
                                          {"llvm-before-optimizations", "ir-no-opt.ll"},
                                          {"llvm-after-optimizations", "ir-with-opt.ll"},
                                          {"llvm", "ir-with-opt.ll"},
                                          {"asm", "s"}}))
      .Advanced();
  driver.AddWeightFlags();
  driver.AddMachineFlags(/*advanced=*/true);
  driver.Start(arguments);
  if (driver.files().size() > 1) flags.ExitWithError("this command takes one file");
  if (!opt.artifact.empty() && driver.compiler().name().empty()) {
    flags.ExitWithError("that --stage needs a --target");
  }
  driver.CheckOutput(opt.output);
  const bool only_prints =
      opt.artifact.empty() &&
      driver.ValueOrExit(driver.compiler().WholePipeline(driver.options())).ToString() == "none";
  // Passes and binding rely on what the verifier checks.
  const bool verify = opt.verify || !only_prints || !driver.weights().arrays().empty();

  std::string text;
  bool all_printed = true;
  for (const Unit& unit : driver.Read(driver.files()[0])) {
    const auto print = [&]() -> absl::StatusOr<std::string> {
      HLOCC_ASSIGN_OR_RETURN(std::unique_ptr<Module> module,
                             driver.Load(unit, verify, only_prints));
      return opt.artifact.empty() ? PrintAfterPasses(driver, *module, opt)
                                  : PrintArtifact(driver, std::move(module), opt.artifact);
    };
    absl::StatusOr<std::string> part = print();
    all_printed &= driver.Check(part.status(), &unit);
    if (part.ok())
      text = text.empty() ? *std::move(part) : std::move(text) + "\n// -----\n\n" + *part;
  }
  driver.FinishLoading();
  if (all_printed || opt.output == "-") driver.Check(WriteFile(opt.output, text));
  driver.Finish();
}

}  // namespace hlocc
