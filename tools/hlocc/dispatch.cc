// Picks the subcommand. Without one, `hlocc FILE` runs, and with -o or --emit it compiles.
#include "tools/hlocc/dispatch.h"

#include <malloc.h>
#include <unistd.h>

#include "lib/debug/crash_report.h"
#include "lib/support/log.h"
#include "tools/hlocc/commands.h"
#include "tools/hlocc/exit.h"
#include "tools/hlocc/response_file.h"

namespace hlocc {
namespace {

struct Command {
  std::string_view name;
  std::string_view summary;
  void (*run)(Arguments);
};

constexpr Command kCommands[] = {
    {"run", "Compile a module in memory, run it, and print, save or check its results", RunCommand},
    {"compile", "Write an object file or a library, with its C header", CompileCommand},
    {"opt", "Print a module after a pipeline of passes", OptCommand},
    {"bench", "Time a module, or each of its kernels", BenchCommand},
    {"inspect", "Show a module's signature, ops, cost and memory, or draw it", InspectCommand},
    {"reduce", "Shrink a module while it still fails", ReduceCommand},
    {"fuzz", "Check hlocc itself on random modules", FuzzCommand},
};

std::string Help() {
  std::string help =
      "Usage: hlocc COMMAND FILE... [FLAGS]\n"
      "A compiler for StableHLO and XLA's HLO.\n\n";
  for (const Command& command : kCommands)
    help += Format("  {:9}{}\n", command.name, command.summary);
  return help +
         "\n'hlocc FILE' is run, and with -o it is compile. FILE may be - for standard input.\n"
         "'hlocc COMMAND --help' lists a command's flags; 'hlocc --version' gives the version.\n\n"
         "Examples:\n"
         "  hlocc model.hlo --input weights.npz --input x.npy\n"
         "  hlocc compile model.hlo -o model.o && cc main.c model.o -lm\n";
}

bool AsksForOutputFile(const std::string& argument) {
  return argument.starts_with("-o") || argument == "--emit" || argument.starts_with("--emit=");
}

// By default glibc grows a thread's heap a page at a time, with a system call for each. Setting one
// limit fixes the others, so those get the values that they would have grown to.
void GrowHeapInLargeSteps() {
#ifdef __GLIBC__
  mallopt(M_TOP_PAD, 8 << 20);
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
#endif
}

void Dispatch(std::vector<std::string> arguments) {
  if (arguments.empty()) {
    PrintTo(stderr, Help());
    Exit(kBadUsage);
  }
  if (arguments[0] == "help") {
    arguments.erase(arguments.begin());
    arguments.emplace_back("--help");
  }
  if (arguments[0] == "--help" || arguments[0] == "-h" || arguments[0] == "--version") {
    PrintTo(stdout, arguments[0] == "--version" ? "hlocc " HLOCC_VERSION "\n" : Help());
    Exit(kDone);
  }

  const auto word = std::ranges::find_if(arguments, [](auto& a) { return !a.starts_with('-'); });
  std::vector<std::string_view> names;
  for (const Command& command : kCommands) {
    names.push_back(command.name);
    if (word != arguments.end() && *word == command.name) {
      arguments.erase(word);
      return command.run(arguments);
    }
  }
  if (word == arguments.begin() && word->find_first_of("./") == std::string::npos &&
      access(word->c_str(), F_OK) != 0) {
    ExitWithUsageError(Format("'{}' is neither a command nor a file{}\nSee 'hlocc --help'.", *word,
                              DidYouMean(*word, names)));
  }
  (std::ranges::any_of(arguments, AsksForOutputFile) ? CompileCommand : RunCommand)(arguments);
}

}  // namespace
}  // namespace hlocc

int hlocc_main(int argc, char** argv) {
  hlocc::GrowHeapInLargeSteps();
  hlocc::ReportFailedAllocations();
  auto arguments = hlocc::ExpandResponseFiles({argv + 1, argv + argc});
  if (!arguments.ok()) hlocc::ExitWithUsageError(hlocc::MessageOf(arguments.status()));
  std::vector<std::string> command = *arguments;
  command.insert(command.begin(), argc > 0 ? argv[0] : "hlocc");
  hlocc::ReportCrashes(std::move(command));
  hlocc::Dispatch(*std::move(arguments));
  return 0;
}
