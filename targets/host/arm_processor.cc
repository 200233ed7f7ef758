#include "targets/host/arm_processor.h"

#include <llvm/TargetParser/ARMTargetParser.h>

#include "lib/support/diagnostic.h"

namespace hlocc {
namespace {

bool IsMicrocontroller(const llvm::Triple& triple) {
  return llvm::ARM::parseArchProfile(triple.getArchName()) == llvm::ARM::ProfileKind::M;
}

}  // namespace

absl::StatusOr<llvm::Triple> CompleteArmTriple(llvm::Triple triple, std::string_view cpu) {
  if (!triple.isTargetAEABI() && !triple.isTargetGNUAEABI() && !triple.isTargetMuslAEABI() &&
      !triple.isAndroid()) {
    return UnsupportedError(
        "the triple '{}' must say how floats are passed, as armv7-linux-gnueabihf and "
        "thumbv7m-none-eabi do",
        Printable(triple.str()));
  }
  if (triple.getSubArch() == llvm::Triple::NoSubArch) {
    const llvm::ARM::ArchKind named = llvm::ARM::parseCPUArch(cpu);
    if (named != llvm::ARM::ArchKind::INVALID && cpu != "generic") {
      triple.setArchName(triple.getArchName().str() + llvm::ARM::getSubArch(named).str());
    } else if (IsFirmware(triple)) {
      return UnsupportedError(
          "'{}' does not say which Arm: name its version, as in thumbv7em-none-eabihf, or a "
          "processor, such as cortex-m4",
          Printable(triple.str()));
    } else {
      triple.setArchName(triple.getArchName().str() + "v7");
    }
  }
  if (IsMicrocontroller(triple)) {
    const std::string version = llvm::ARM::getCanonicalArchName(triple.getArchName()).str();
    triple.setArchName("thumb" + version);  // It has no other instructions.
  } else if (llvm::ARM::parseArchVersion(triple.getArchName()) < 7) {
    return UnsupportedError("hlocc needs ARMv7 or a Cortex-M, not {}", triple.getArchName().str());
  }
  return triple;
}

std::string ArmBaseline(const llvm::Triple& triple) {
  return triple.getSubArch() == llvm::Triple::ARMSubArch_v7em ? "cortex-m4" : "generic";
}

std::vector<std::string> ImpliedArmFeatures(const llvm::Triple& triple, std::string_view cpu) {
  // A system that passes floats in integer registers may not have switched the unit on.
  if (!triple.isHardFloatABI() && !triple.isAndroid()) return {"-fpregs"};
  if (cpu != "generic") {
    // LLVM's back end leaves out NEON where the processor may be made without it, as few are.
    const llvm::ARM::FPUKind fpu = llvm::ARM::getDefaultFPU(cpu, llvm::ARM::parseCPUArch(cpu));
    if (llvm::ARM::getFPUNeonSupportLevel(fpu) == llvm::ARM::NeonSupportLevel::None) return {};
    return {"+neon"};
  }
  if (!IsMicrocontroller(triple)) return {"+vfp3d16", "-d32"};  // Debian's armhf.
  if (triple.getSubArch() == llvm::Triple::ARMSubArch_v7em) return {"+vfp4d16sp"};
  const bool may_have_fpu = triple.getSubArch() == llvm::Triple::ARMSubArch_v8m_mainline ||
                            triple.getSubArch() == llvm::Triple::ARMSubArch_v8_1m_mainline;
  return may_have_fpu ? std::vector<std::string>{"+fp-armv8d16sp"} : std::vector<std::string>{};
}

absl::StatusOr<CpuFeatures> DescribeArm(LlvmTarget& target, const llvm::MCSubtargetInfo& processor,
                                        FpMode fp) {
  auto has = [&](const char* feature) { return HasFeature(processor, feature); };
  const bool is_microcontroller = has("mclass");
  if (is_microcontroller != IsMicrocontroller(target.triple) ||
      !(is_microcontroller || has("v7"))) {
    return UnsupportedError("'{}' is not a processor of the architecture {}", target.cpu,
                            target.triple.getArchName().str());
  }
  for (const char* feature : {"soft-float", "neonfp", "long-calls"}) {
    if (has(feature)) return UnsupportedError("hlocc does not support the feature '{}'", feature);
  }
  target.has_fpu = has("vfp2sp");
  if (target.triple.isHardFloatABI() && !target.has_fpu) {
    return UnsupportedError(
        "{} passes floats in registers that '{}' does not have; use a triple that ends in eabi",
        target.triple.str(), target.cpu);
  }
  // NEON and Helium flush denormals whatever the mode says, and LLVM would use them for any vector.
  const bool has_vectors = fp == FpMode::kFast && (has("neon") || has("mve.fp"));
  if (!has_vectors) target.features += target.features.empty() ? "-neon,-mve" : ",-neon,-mve";
  return CpuFeatures{.vector_bytes = 16,
                     .vector_registers = !target.has_fpu || (has_vectors && has("mve")) ? 8 : 16,
                     .has_fma = has("vfp4d16sp"),
                     .has_f16_conversions = has("fp16"),
                     .has_vectors = has_vectors,
                     .has_f64 = target.has_fpu && has("fp64"),
                     .widens_functions = false,
                     .has_64_bit_integers = false,
                     .has_threads = !is_microcontroller,
                     .has_little_memory = is_microcontroller};
}

}  // namespace hlocc
