#include "lib/support/memory.h"

#include <absl/strings/ascii.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "lib/support/cgroup.h"
#include "lib/support/status.h"

namespace hlocc {
namespace {

constexpr std::string_view kPrefixes = "KMGTPE";

double MemoryOfGroup(const char* folder, int version) {
  return hlocc_cgroup_number(folder, version == 1 ? "memory.limit_in_bytes" : "memory.max", 0);
}

}  // namespace

int64_t AvailableMemory() {
  uint64_t bytes = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  for (auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    if (rlimit limit; getrlimit(resource, &limit) == 0) {
      bytes = std::min<uint64_t>(bytes, limit.rlim_cur);
    }
  }
  static const double container = hlocc_cgroup_limit("memory", MemoryOfGroup);
  return static_cast<int64_t>(std::min(static_cast<double>(bytes), container));
}

std::string FormatBytes(double bytes) {
  if (bytes < 1024) return Format("{:.0f} B", bytes);
  size_t prefix = 0;
  for (bytes /= 1024; bytes >= 1024 && prefix + 1 < kPrefixes.size(); bytes /= 1024) ++prefix;
  return Format("{:.1f} {}iB", bytes, kPrefixes[prefix]);
}

std::optional<int64_t> ParseBytes(std::string_view text) {
  double amount = 0;
  const char* const end = text.data() + text.size();
  const auto [rest, error] = std::from_chars(text.data(), end, amount);
  if (error != std::errc()) return std::nullopt;
  std::string unit(absl::StripLeadingAsciiWhitespace(absl::string_view(rest, end - rest)));
  absl::AsciiStrToUpper(&unit);
  if (const size_t prefix = kPrefixes.find(unit[0]); prefix != std::string_view::npos) {
    amount = std::ldexp(amount, 10 * (static_cast<int>(prefix) + 1));
    unit.erase(0, unit.substr(1) == "I" || unit.substr(1) == "IB" ? 2 : 1);
  }
  if (!(unit.empty() || unit == "B") || !(amount >= 0 && amount < 0x1p63)) return std::nullopt;
  return static_cast<int64_t>(amount);
}

}  // namespace hlocc
