#include "targets/host/cpu_machine.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/TargetParser/AArch64TargetParser.h>
#include <llvm/TargetParser/Host.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "lib/support/diagnostic.h"
#include "targets/host/arm_processor.h"
#include "targets/host/multiply_instructions.h"
#include "targets/host/riscv_processor.h"

namespace hlocc {
namespace {

constexpr std::string_view kCommonTriples[] = {
    "x86_64-linux-gnu",        "aarch64-linux-gnu",  "aarch64-linux-android",
    "x86_64-apple-macosx",     "arm64-apple-macosx", "x86_64-pc-windows-msvc",
    "aarch64-pc-windows-msvc", "wasm32-wasi",        "wasm32-unknown-unknown",
    "armv7-linux-gnueabihf",   "riscv64-linux-gnu",  "thumbv7em-none-eabihf",
    "riscv32-unknown-elf"};

// A microcontroller has no cache to speak of. These sizes keep tiles and packed operands small.
constexpr int64_t kLittleL1Bytes = 2 << 10;
constexpr int64_t kLittleL2Bytes = 8 << 10;

// hlocc's own features. They plan as for AVX-512, or as for a Cortex-M4, on any processor, which
// lets those plans be tested where there is none.
constexpr std::string_view kWideVectors = "+wide-vectors";
constexpr std::string_view kMicrocontroller = "+microcontroller";

// These change the ABI, or need passes that hlocc leaves out of LLVM's code generator.
constexpr const char* kUnsupportedOnX86[] = {"16bit-mode",
                                             "32bit-mode",
                                             "soft-float",
                                             "lvi-cfi",
                                             "lvi-load-hardening",
                                             "seses",
                                             "retpoline-indirect-branches",
                                             "retpoline-indirect-calls"};

const llvm::Triple& HostTriple() {
  static const llvm::Triple triple(llvm::sys::getProcessTriple());
  return triple;
}

bool RunsOnHost(const llvm::Triple& triple) {
  return triple.getArch() == HostTriple().getArch() && triple.getOS() == HostTriple().getOS();
}

// Sets the host's processor, and returns only the features in which the host differs from others of
// its name: LLVM is slow to apply each one, and does so several times.
absl::StatusOr<std::vector<std::string>> DetectHost(LlvmTarget& target) {
  target.cpu = llvm::sys::getHostCPUName().str();
  if (target.cpu == "generic" && target.triple.isX86()) target.cpu = "x86-64";
  HLOCC_ASSIGN_OR_RETURN(const auto typical, CheckTarget(target));
  std::vector<std::string> features;
  for (const auto& feature : llvm::sys::getHostCPUFeatures()) {
    if (feature.second == HasFeature(*typical, feature.first())) continue;
    features.push_back((feature.second ? "+" : "-") + feature.first().str());
  }
  std::ranges::sort(features);
  return features;
}

std::string Baseline(const llvm::Triple& triple) {
  if (triple.isX86()) return "x86-64-v3";
  if (IsArm32(triple)) return ArmBaseline(triple);
  if (triple.isRISCV()) return RiscVBaseline(triple);
  return triple.isAArch64() && triple.isMacOSX() ? "apple-m1" : "generic";
}

std::vector<std::string> ImpliedFeatures(const LlvmTarget& target) {
  if (IsArm32(target.triple)) return ImpliedArmFeatures(target.triple, target.cpu);
  if (target.triple.isRISCV()) return ImpliedRiscVFeatures(target.triple, target.cpu);
  if (target.triple.isWasm()) return {"+simd128"};
  return {};
}

llvm::SmallVector<llvm::StringRef> SplitList(std::string_view list, bool keep_empty) {
  llvm::SmallVector<llvm::StringRef> items;
  llvm::StringRef(list).split(items, ',', /*MaxSplit=*/-1, keep_empty);
  return items;
}

absl::StatusOr<CpuFeatures> DescribeProcessor(LlvmTarget& target,
                                              const llvm::MCSubtargetInfo& processor, FpMode fp) {
  if (IsArm32(target.triple)) return DescribeArm(target, processor, fp);
  if (target.triple.isRISCV()) return DescribeRiscV(target, processor);
  auto has = [&](const char* feature) { return HasFeature(processor, feature); };
  if (target.triple.isX86()) {
    if (!has("64bit") || !has("64bit-mode") || !has("sse2"))
      return UnsupportedError("'{}' is not an x86-64 processor with SSE2", target.cpu);
    for (const char* feature : kUnsupportedOnX86) {
      if (has(feature)) return UnsupportedError("hlocc does not support the feature '{}'", feature);
    }
    const bool avx512 = has("avx512f");
    return CpuFeatures{.vector_bytes = avx512 ? 64 : (has("avx") ? 32 : 16),
                       .vector_registers = avx512 ? 32 : 16,
                       .has_fma = has("fma"),
                       .has_f16_conversions = has("f16c"),
                       .has_masks = has("avx512bw") && has("avx512vl"),
                       .max_shuffled_stride = avx512 ? 9 : 4,
                       .l2_bytes = avx512 ? 1 << 20 : 512 << 10};
  }
  if (target.triple.isAArch64()) {
    if (!has("neon")) return UnsupportedError("hlocc's code for AArch64 needs NEON");
    return CpuFeatures{.vector_bytes = 16, .vector_registers = 32};
  }
  return CpuFeatures{.vector_bytes = 16, .has_fma = false, .has_f16_conversions = false};
}

absl::StatusOr<CpuMachine> DescribeMachine(const MachineOptions& options, FpMode fp) {
  CpuMachine machine;
  LlvmTarget& target = machine.target;
  HLOCC_ASSIGN_OR_RETURN(target.triple, ResolveTriple(options));
  if (options.cpu.find(',') != std::string::npos) {
    return Error("a list of processors is only for compiling ahead of time; name one");
  }
  const bool native = options.cpu == "native" || (options.cpu.empty() && RunsOnHost(target.triple));
  std::vector<std::string> features;
  if (native) {
    if (target.triple.getArch() != HostTriple().getArch()) {
      return UnsupportedError("this machine's processor cannot run code for {}",
                              target.triple.str());
    }
    HLOCC_ASSIGN_OR_RETURN(features, DetectHost(target));
  } else {
    const bool is_baseline =
        options.cpu.empty() || (options.cpu == "generic" && target.triple.isRISCV());
    target.cpu = is_baseline ? Baseline(target.triple) : options.cpu;
    features = ImpliedFeatures(target);
  }
  if (target.triple.isAArch64()) target.cpu = llvm::AArch64::resolveCPUAlias(target.cpu).str();
  bool wide_vectors = false;
  bool microcontroller = false;
  for (std::string_view feature : SplitList(options.features, /*keep_empty=*/false)) {
    if (feature == kWideVectors) {
      wide_vectors = true;
    } else if (feature == kMicrocontroller) {
      microcontroller = true;
    } else if (target.triple.isRISCV() && feature[0] == '+' && IsRiscVAbi(feature.substr(1))) {
      target.abi = feature.substr(1);
    } else {
      // To add a feature and take it away again would leave those that it implies.
      if (!native && feature[0] == '-') std::erase(features, Format("+{}", feature.substr(1)));
      features.emplace_back(feature);
    }
  }
  target.features = Format("{}", fmt::join(features, ","));

  HLOCC_ASSIGN_OR_RETURN(const auto processor, CheckTarget(target));
  HLOCC_ASSIGN_OR_RETURN(machine.features, DescribeProcessor(target, *processor, fp));
  if (target.triple.isX86() || target.triple.isAArch64()) {
    auto has = [&](llvm::StringRef feature) { return HasFeature(*processor, feature); };
    for (auto [i, row] : llvm::enumerate(kMultiplyInstructions)) {
      if (llvm::all_of(llvm::split(row.features, ','), has))
        machine.features.multiply_instructions |= uint32_t{1} << i;
    }
  }
  if (microcontroller) {
    machine.features = {.vector_bytes = 16,
                        .has_fma = machine.features.has_fma,
                        .has_f16_conversions = machine.features.has_f16_conversions,
                        .has_vectors = false,
                        .has_f64 = false,
                        .widens_functions = false,
                        .has_64_bit_integers = false,
                        .has_threads = false,
                        .has_little_memory = true};
  }
  machine.features.wants_small_code = target.optimizes_for_size = options.optimize_for_size;
  if (!machine.features.has_vectors) machine.features.max_shuffled_stride = 1;
  if (machine.features.has_little_memory) {
    machine.features.l1_bytes = kLittleL1Bytes;
    machine.features.l2_bytes = kLittleL2Bytes;
  }
  if (wide_vectors) {
    machine.features.vector_bytes = 64;
    machine.features.vector_registers = 32;
    machine.features.has_masks = true;
    machine.features.max_shuffled_stride = 9;
    machine.features.l2_bytes = 1 << 20;
  }
  if (!native) machine.required = RequiredBits(*processor);
  return machine;
}

}  // namespace

LlvmTarget InterfaceTarget(const CpuMachine& best) {
  if (CountBits(best.required) == 0) return best.target;
  LlvmTarget target = best.target;
  if (target.triple.isX86()) {
    target.cpu = "x86-64";
    target.features.clear();
  } else {
    // Each takes with it the features that build on it.
    const char* checked = target.triple.isRISCV() ? "-zvl32b" : "-d32,-vfp4d16sp,-hwdiv-arm,-hwdiv";
    target.features += Format("{}{}", target.features.empty() ? "" : ",", checked);
  }
  return target;
}

// On Arm and RISC-V, linkers and disassemblers go by the instruction set that an object names.
LlvmTarget ObjectTarget(const CpuMachine& best) {
  return best.target.triple.isX86() ? InterfaceTarget(best) : best.target;
}

absl::StatusOr<llvm::Triple> ResolveTriple(const MachineOptions& options) {
  if (options.triple.empty()) return HostTriple();
  const llvm::Triple triple(llvm::Triple::normalize(options.triple));
  const bool known_processor =
      ((triple.getArch() == llvm::Triple::x86_64 || triple.getArch() == llvm::Triple::aarch64) &&
       !triple.isX32() && triple.getEnvironment() != llvm::Triple::GNUILP32 &&
       (triple.isOSBinFormatELF() != triple.isOSWindows() || triple.isOSBinFormatMachO())) ||
      (triple.getArch() == llvm::Triple::wasm32 && triple.isOSBinFormatWasm()) ||
      ((IsArm32(triple) || triple.isRISCV()) && triple.isLittleEndian() &&
       triple.isOSBinFormatELF() && (triple.isOSLinux() || IsFirmware(triple)));
  // LLVM takes a system that it does not know for bare metal, which would hide a misspelling.
  const bool known_system =
      triple.getOS() != llvm::Triple::UnknownOS ||
      llvm::all_of(llvm::drop_begin(llvm::split(options.triple, '-')), [](llvm::StringRef part) {
        return part == "unknown" || part == "none" || part == "elf" || part == "eabi" ||
               part == "eabihf";
      });
  if (known_processor && known_system)
    return IsArm32(triple) ? CompleteArmTriple(triple, options.cpu) : triple;
  std::string hint = DidYouMean(options.triple, kCommonTriples);
  if (hint.empty()) hint = Format("; the usual ones are {}", fmt::join(kCommonTriples, ", "));
  return UnsupportedError("unsupported triple '{}'{}", Printable(options.triple), hint);
}

absl::Status CheckRunsOnHost(const llvm::Triple& triple) {
  if (RunsOnHost(triple)) return absl::OkStatus();
  return UnsupportedError("this machine cannot run code for {}; it can only compile it",
                          triple.str());
}

// Each pass may ask, and under a hypervisor finding the host's features takes a millisecond.
absl::StatusOr<CpuMachine> ResolveMachine(const MachineOptions& options, FpMode fp) {
  using Key = std::tuple<std::string, std::string, std::string, bool, bool>;
  static std::mutex mutex;
  static auto& known = *new std::map<Key, absl::StatusOr<CpuMachine>>;
  std::lock_guard lock(mutex);
  const auto [entry, is_new] = known.try_emplace({options.triple, options.cpu, options.features,
                                                  options.optimize_for_size, fp == FpMode::kFast});
  if (is_new) entry->second = DescribeMachine(options, fp);
  return entry->second;
}

absl::StatusOr<std::vector<MachineOptions>> ListVersions(const MachineOptions& options) {
  HLOCC_ASSIGN_OR_RETURN(const llvm::Triple triple, ResolveTriple(options));
  const std::string list = options.cpu.empty() ? Baseline(triple) : options.cpu;
  const auto names = SplitList(list, /*keep_empty=*/true);
  auto for_processor = [&](llvm::StringRef name) {
    MachineOptions version = options;
    version.cpu = name;
    return version;
  };
  if (names.size() == 1) return std::vector{for_processor(list)};
  if (!triple.isX86()) return UnsupportedError("a list of processors is supported only on x86-64");

  std::multimap<int, MachineOptions, std::greater<>> ranked;
  for (auto [i, name] : llvm::enumerate(names)) {
    if (name.empty() || name == "native") {
      return Error("a list of processors must give each one's name, not '{}'", name.str());
    }
    if (llvm::is_contained(llvm::ArrayRef(names).take_front(i), name)) continue;
    const MachineOptions version = for_processor(name);
    HLOCC_ASSIGN_OR_RETURN(const CpuMachine machine, ResolveMachine(version));
    ranked.emplace(CountBits(machine.required), version);
  }
  std::vector<MachineOptions> versions;
  for (const auto& [rank, version] : ranked) versions.push_back(version);
  return versions;
}

}  // namespace hlocc
