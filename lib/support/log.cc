#include "lib/support/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <mutex>
#include <thread>
#include <vector>

#include "lib/support/diagnostic.h"
#include "lib/support/parallel.h"
#include "lib/support/running_activities.h"

namespace hlocc {
namespace {

using namespace std::chrono_literals;

constexpr double kSecondsBeforeProgress = 1;
constexpr std::string_view kClearLine = "\r\x1b[K";

std::atomic<int> current_verbosity = -1;  // Not even warnings, until a program asks.

struct Progress {
  struct Running {
    const Activity* activity;
    std::thread::id thread;
  };

  std::mutex mutex;
  std::vector<Running> activities;  // Oldest first.
  bool on_screen = false;

  void Clear() {
    if (std::exchange(on_screen, false))
      std::fwrite(kClearLine.data(), kClearLine.size(), 1, stderr);
  }

  void Draw() {
    if (activities.empty()) return;
    const Activity& oldest = *activities.front().activity;
    if (oldest.seconds() < kSecondsBeforeProgress) return;
    std::string line = Format("[{:.0f} s] {}", oldest.seconds(), oldest.description());
    if (activities.size() > 1) line += ": " + activities.back().activity->description();
    winsize window{};
    const bool has_width = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0;
    line =
        Format("{}{}", kClearLine, Printable(line).substr(0, has_width ? window.ws_col - 1 : 79));
    std::fwrite(line.data(), line.size(), 1, stderr);
    on_screen = true;
  }
};

// Never destroyed, since the thread that draws it runs until the process ends.
Progress& TheProgress() {
  static auto* const progress = new Progress;
  return *progress;
}

class StderrSink : public spdlog::sinks::base_sink<std::mutex> {
  void sink_it_(const spdlog::details::log_msg& message) override {
    spdlog::memory_buf_t line;
    formatter_->format(message, line);
    PrintTo(stderr, {line.data(), line.size()});
  }
  void flush_() override {}
};

spdlog::logger& Logger() {
  static auto* const logger = [] {
    auto* made = new spdlog::logger("hlocc", std::make_shared<StderrSink>());
    made->set_pattern("[%T.%e] %l: %v");
    made->set_level(spdlog::level::debug);
    return made;
  }();
  return *logger;
}

}  // namespace

void SetVerbosity(Verbosity verbosity) { current_verbosity = static_cast<int>(verbosity); }

bool ShouldLog(Verbosity verbosity) { return static_cast<int>(verbosity) <= current_verbosity; }

void LogLine(Verbosity verbosity, std::string_view line) {
  const std::string text = Printable(line);
  if (verbosity == Verbosity::kQuiet) return PrintTo(stderr, Format("hlocc: warning: {}\n", text));
  Logger().log(verbosity == Verbosity::kDetails ? spdlog::level::debug : spdlog::level::info,
               spdlog::string_view_t(text));
}

void EnableProgress() {
  const char* terminal = std::getenv("TERM");
  if (isatty(STDERR_FILENO) == 0 || (terminal != nullptr && std::string_view(terminal) == "dumb")) {
    return;
  }
  absl::StatusOr<std::jthread> drawer = StartThread([] {
    while (true) {
      std::this_thread::sleep_for(250ms);
      const std::lock_guard lock(TheProgress().mutex);
      TheProgress().Draw();
    }
  });
  if (drawer.ok()) drawer->detach();  // The work can do without its progress line.
}

void PrintTo(std::FILE* stream, std::string_view text) {
  const std::lock_guard lock(TheProgress().mutex);
  TheProgress().Clear();
  std::fwrite(text.data(), 1, text.size(), stream);
  std::fflush(stream);
}

void VisitRunningActivities(absl::FunctionRef<void(std::string_view)> visit) {
  Progress& progress = TheProgress();
  const std::unique_lock lock(progress.mutex, std::try_to_lock);
  if (!lock) return;
  const auto is_own = [](auto& running) { return running.thread == std::this_thread::get_id(); };
  const bool has_own = std::ranges::any_of(progress.activities, is_own);
  for (const Progress::Running& running : progress.activities) {
    if (!has_own || is_own(running)) visit(running.activity->description());
  }
}

Activity::Activity(std::string description, Verbosity verbosity)
    : description_(std::move(description)), verbosity_(verbosity) {
  const std::lock_guard lock(TheProgress().mutex);
  TheProgress().activities.push_back({this, std::this_thread::get_id()});
}

Activity::~Activity() {
  Log(verbosity_, "{} took {:.1f} ms", description_, seconds() * 1e3);
  Progress& progress = TheProgress();
  const std::lock_guard lock(progress.mutex);
  std::erase_if(progress.activities, [&](auto& running) { return running.activity == this; });
  if (progress.activities.empty()) progress.Clear();
}

}  // namespace hlocc
