#include "targets/host/riscv_processor.h"

#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/TargetParser/RISCVISAInfo.h>

#include <algorithm>

#include "targets/codegen/stack_usage.h"

namespace hlocc {
namespace {

// Without floating-point registers, with those of 32 bits, and with those of 64.
constexpr std::string_view kAbis32[] = {"ilp32", "ilp32f", "ilp32d"};
constexpr std::string_view kAbis64[] = {"lp64", "lp64f", "lp64d"};

constexpr int kWidestPlannedVector = 64;  // Bytes. A longer register is partly used.

// Some extensions exclude or need others, which LLVM's back end takes for a fatal error.
absl::Status CheckExtensions(const llvm::MCSubtargetInfo& processor, int register_bits) {
  std::vector<std::string> extensions;
  for (const llvm::SubtargetFeatureKV& feature : processor.getEnabledProcessorFeatures()) {
    if (llvm::RISCVISAInfo::isSupportedExtensionFeature(feature.Key))
      extensions.push_back(Format("+{}", feature.Key));
  }
  auto parsed = llvm::RISCVISAInfo::parseFeatures(register_bits, extensions);
  if (parsed) return absl::OkStatus();
  return UnsupportedError("no processor has these features: {}",
                          llvm::toString(parsed.takeError()));
}

}  // namespace

std::string RiscVBaseline(const llvm::Triple& triple) {
  return triple.isRISCV64() ? "generic-rv64" : "generic-rv32";
}

std::vector<std::string> ImpliedRiscVFeatures(const llvm::Triple& triple, std::string_view cpu) {
  if (cpu != RiscVBaseline(triple)) return {};
  if (IsFirmware(triple)) return {"+m", "+a", "+c"};
  return {"+m", "+a", "+f", "+d", "+c"};
}

bool IsRiscVAbi(std::string_view name) {
  return Contains(kAbis32, name) || Contains(kAbis64, name);
}

int RiscVVectorBits(const llvm::MCSubtargetInfo& processor) {
  if (!HasFeature(processor, "zve32x")) return 0;
  int bits = 32;
  while (HasFeature(processor, Format("zvl{}b", 2 * bits))) bits *= 2;
  return bits;
}

absl::StatusOr<CpuFeatures> DescribeRiscV(LlvmTarget& target,
                                          const llvm::MCSubtargetInfo& processor) {
  auto has = [&](const char* feature) { return HasFeature(processor, feature); };
  const bool is_64_bit = target.triple.isRISCV64();
  if (has("64bit") != is_64_bit || has("32bit") == is_64_bit) {
    return UnsupportedError("'{}' is not a processor of the architecture {}", target.cpu,
                            target.triple.getArchName().str());
  }
  for (const char* feature : {"e", "zfinx", "save-restore"}) {
    if (has(feature)) return UnsupportedError("hlocc does not support the feature '{}'", feature);
  }
  HLOCC_RETURN_IF_ERROR(CheckExtensions(processor, is_64_bit ? 64 : 32));
  if (RiscVVectorBits(processor) > kMaxScalableVectorBits) {
    return UnsupportedError("hlocc's bound on the stack allows for vectors of at most {} bits",
                            kMaxScalableVectorBits);
  }
  target.has_fpu = has("f");
  const auto abis = std::span(is_64_bit ? kAbis64 : kAbis32).first(has("d") ? 3 : has("f") ? 2 : 1);
  if (target.abi.empty()) target.abi = abis.back();
  if (!Contains(abis, target.abi)) {
    return UnsupportedError("this processor cannot have the ABI {}, only {}", target.abi,
                            fmt::join(abis, ", "));
  }
  const int vector_bytes = RiscVVectorBits(processor) / 8;
  const bool has_vectors = has("zve32f") && vector_bytes >= 16;
  return CpuFeatures{.vector_bytes = std::clamp(vector_bytes, 16, kWidestPlannedVector),
                     .vector_registers = target.has_fpu ? 32 : 8,
                     .has_fma = target.has_fpu,
                     .has_f16_conversions = false,
                     .has_vectors = has_vectors,
                     .has_f64 = has("d"),
                     .widens_functions = false,
                     .has_64_bit_integers = is_64_bit,
                     .has_threads = is_64_bit && has("zaamo"),
                     .has_little_memory = !is_64_bit && IsFirmware(target.triple)};
}

}  // namespace hlocc
