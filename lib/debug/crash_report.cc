// The heap may be what broke, so all text is made beforehand, and the handler only writes it.

#include "lib/debug/crash_report.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <mutex>

#include "lib/support/running_activities.h"

namespace hlocc {
namespace {

struct Fault {
  int signal;
  std::string_view name;
};

constexpr Fault kFaults[] = {{SIGABRT, "aborted"},         {SIGSEGV, "invalid memory access"},
                             {SIGBUS, "bus error"},        {SIGILL, "illegal instruction"},
                             {SIGFPE, "arithmetic fault"}, {SIGTRAP, "trap"}};

struct Input {
  std::string name;  // In the reproducer's folder.
  std::shared_ptr<const SourceFile> source;
};

struct Reproducer {
  std::mutex mutex;
  std::string folder;  // A pattern for mkdtemp.
  std::string preamble;
  std::vector<std::string> arguments;
  std::vector<std::string> words;  // The arguments for a shell, with the copies for the inputs.
  std::vector<Input> inputs;
};

Reproducer& TheReproducer() {
  static auto* const reproducer = new Reproducer;
  return *reproducer;
}

std::string ForShell(std::string_view text) {
  std::string word = "'";
  for (char c : text) word += c == '\'' ? std::string_view("'\\''") : std::string_view(&c, 1);
  return word + "'";
}

bool Write(int file, std::initializer_list<std::string_view> pieces) {
  for (std::string_view rest : pieces) {
    while (!rest.empty()) {
      const ssize_t written = write(file, rest.data(), rest.size());
      if (written <= 0) return false;
      rest.remove_prefix(written);
    }
  }
  return true;
}

bool Save(Reproducer& reproducer) {
  if (!reproducer.mutex.try_lock() || mkdtemp(reproducer.folder.data()) == nullptr) return false;
  const int folder = open(reproducer.folder.c_str(), O_RDONLY | O_DIRECTORY);
  const auto create = [&](const char* name) {
    return openat(folder, name, O_WRONLY | O_CREAT | O_EXCL, 0600);
  };
  for (const Input& input : reproducer.inputs) {
    const int file = create(input.name.c_str());
    if (!Write(file, {input.source->text()}) || close(file) != 0) return false;
  }
  const int script = create("reproduce.sh");
  bool saved = Write(script, {reproducer.preamble});
  for (const std::string& word : reproducer.words) saved = saved && Write(script, {" ", word});
  return saved && Write(script, {"\n"}) && close(script) == 0;
}

void OnFault(int signal) {
  // Of several threads that fail together, the first reports and ends the process.
  static std::atomic_flag reporting;
  while (reporting.test_and_set()) pause();

  Write(STDERR_FILENO,
        {"hlocc: internal error: ", std::ranges::find(kFaults, signal, &Fault::signal)->name});
  std::string_view separator = ", in: ";
  VisitRunningActivities([&](std::string_view description) {
    Write(STDERR_FILENO, {std::exchange(separator, ": ")});
    for (char c : description) {
      Write(STDERR_FILENO,
            {std::iscntrl(static_cast<unsigned char>(c)) ? "?" : std::string_view(&c, 1)});
    }
  });
  Write(STDERR_FILENO, {"\nThis is a bug in hlocc, or in a library that it loaded.\n"});
  if (Reproducer& reproducer = TheReproducer(); Save(reproducer)) {
    Write(STDERR_FILENO, {"To repeat it: sh ", reproducer.folder, "/reproduce.sh\n"});
  }
  std::signal(signal, SIG_DFL);
  raise(signal);  // It is delivered when this handler returns.
}

bool HandlerIs(int signal, void (*handler)(int)) {
  struct sigaction present = {};
  return sigaction(signal, nullptr, &present) == 0 && present.sa_handler == handler;
}

}  // namespace

void ReportCrashes(std::vector<std::string> command) {
  AbortOnFailedChecks();
  std::error_code ignored;  // The reproducer is then not saved, or runs in another folder.
  Reproducer& reproducer = TheReproducer();
  reproducer.folder = std::filesystem::temp_directory_path(ignored) / "hlocc-crash-XXXXXX";
  reproducer.preamble = Format("here=$(cd \"$(dirname \"$0\")\" && pwd)\ncd {}\nexec",
                               ForShell(std::filesystem::current_path(ignored).native()));
  reproducer.words.clear();
  for (const std::string& argument : command) reproducer.words.push_back(ForShell(argument));
  reproducer.arguments = std::move(command);

  // The main thread's stack may have overflowed.
  static char spare_stack[1 << 16];
  const stack_t stack = {.ss_sp = spare_stack, .ss_flags = 0, .ss_size = sizeof spare_stack};
  if (HandlerIs(SIGSEGV, SIG_DFL)) sigaltstack(&stack, nullptr);
  struct sigaction action = {};
  action.sa_handler = OnFault;
  action.sa_flags = SA_ONSTACK;
  // A fault in the handler then ends the process.
  for (const Fault& fault : kFaults) sigaddset(&action.sa_mask, fault.signal);
  for (const Fault& fault : kFaults) {
    if (HandlerIs(fault.signal, SIG_DFL)) sigaction(fault.signal, &action, nullptr);
  }
}

void KeepForReproducer(const std::string& file, std::shared_ptr<const SourceFile> source) {
  Reproducer& reproducer = TheReproducer();
  const std::lock_guard lock(reproducer.mutex);
  const std::string name = Format("input{}.hlo", reproducer.inputs.size());
  reproducer.inputs.push_back({name, std::move(source)});
  for (size_t i = 1; i < reproducer.arguments.size(); ++i) {
    if (reproducer.arguments[i] == file) reproducer.words[i] = "\"$here\"/" + name;
  }
}

void StopReportingCrashes() {
  for (const Fault& fault : kFaults) {
    if (HandlerIs(fault.signal, OnFault)) std::signal(fault.signal, SIG_DFL);
  }
}

}  // namespace hlocc
