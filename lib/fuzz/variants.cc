#include "lib/fuzz/variants.h"

#include <absl/strings/str_replace.h>

#include "lib/fuzz/chance.h"

namespace hlocc {
namespace {

enum Kind : uint8_t {
  kDefaultPipeline,
  kNoOptimization,
  kVariedPipeline,
  kRandomPasses,
  kSeveralThreads,
  kNative,
  kWideVectors,
  kMicrocontroller,
  kBaseline,
  kSse4,
  kAvx2,
  kSmallCode,
  kTinyGpu,
  kFirstGpu,
};

constexpr std::string_view kKindNames[] = {
    "the default pipeline", "--no-opt", "a varied pipeline", "random passes", "1 and 3 threads",
    "--cpu=native", "--features=+wide-vectors", "--features=+microcontroller", "--cpu=x86-64",
    "--cpu=x86-64-v2", "--cpu=x86-64-v3", "-Os", "plans for a tiny GPU",
    // One for each amount of shared memory, and each set of matrix instructions.
    "--gpu-arch=sm_75", "--gpu-arch=sm_80", "--gpu-arch=sm_89", "--gpu-arch=sm_90",
    "--gpu-arch=sm_120"};

// Other limits make small modules take the paths of large ones, and the other way round.
std::string WithRandomOptions(const Pass& pass, Chance& chance) {
  std::vector<std::string> options;
  for (const PassOption& option : pass.options) {
    if (chance.OneIn(2)) continue;
    const auto value = chance.Choose<int64_t>({1, 3, option.value / 32, option.value * 2});
    options.push_back(Format("{}={}", option.name, value));
  }
  return options.empty() ? pass.name : Format("{}({})", pass.name, fmt::join(options, ","));
}

std::string RandomPasses(const PassRegistry& passes, Chance& chance) {
  std::vector<std::string> steps;
  for (int64_t count = chance.Between(1, 24); count > 0; --count) {
    steps.push_back(WithRandomOptions(chance.Choose(passes), chance));
  }
  return Format("{}", fmt::join(steps, ","));
}

// The target's own pipeline, with a few passes left out and with other options.
std::string VariedPipeline(const Compiler& compiler, const CompileOptions& options,
                           Chance& chance) {
  const std::string text = compiler.OptimizationPipeline(options).value().ToString();
  const PassRegistry& passes = compiler.passes();
  std::string varied;
  for (size_t begin = 0; begin < text.size();) {
    const size_t end = std::min(text.find_first_of(",()", begin), text.size());
    const std::string word = text.substr(begin, end - begin);
    const auto pass = std::ranges::find(passes, word, &Pass::name);
    if (pass == passes.end() || text[end] == '(') {
      varied += word;
    } else {
      const bool drops = pass->need == kOptional && chance.OneIn(8);
      varied += drops ? "none" : WithRandomOptions(*pass, chance);
    }
    varied += text.substr(end, 1);
    begin = end + 1;
  }
  return varied;
}

// Each vector width that this processor can run.
Kind DrawProcessor(Chance& chance) {
#ifdef __x86_64__
  const Kind kind = chance.Choose(
      {kNative, kNative, kNative, kWideVectors, kMicrocontroller, kBaseline, kSse4, kAvx2});
  const bool runs = kind == kSse4   ? __builtin_cpu_supports("sse4.2")
                    : kind == kAvx2 ? __builtin_cpu_supports("avx2")
                                    : true;
  return runs ? kind : kNative;
#else
  return chance.Choose({kNative, kNative, kWideVectors, kMicrocontroller});
#endif
}

Kind DrawPipeline(const Compiler& compiler, Promise promise, Chance& chance) {
  // A pipeline that someone has taken apart need not keep the bounds on long sums.
  if (promise == Promise::kBounded) return chance.OneIn(4) ? kNoOptimization : kDefaultPipeline;
  // Without passes, the interpreter is the reference itself.
  if (compiler.name() == "interpreter") {
    return chance.Choose({kDefaultPipeline, kVariedPipeline, kRandomPasses, kRandomPasses});
  }
  return chance.Choose({kDefaultPipeline, kDefaultPipeline, kDefaultPipeline, kDefaultPipeline,
                        kVariedPipeline, kVariedPipeline, kNoOptimization, kRandomPasses});
}

// What follows the `=` of a kind that is a flag.
std::string ValueOf(int kind) {
  return std::string(kKindNames[kind].substr(kKindNames[kind].find('=') + 1));
}

// Mostly the card's own architecture, and otherwise an older one, whose code it must run too.
std::string DrawArchitecture(std::string_view installed, Chance& chance) {
  const auto order = [](std::string_view name) { return std::pair(name.size(), name); };
  if (!chance.OneIn(4)) return std::string(installed);
  // An empty name gives the default: sm_80, with no more shared memory than any later GPU has.
  const bool runs_default = order(installed) >= order("sm_80");
  return runs_default && !chance.OneIn(3) ? "" : ValueOf(kFirstGpu);
}

}  // namespace

std::span<const std::string_view> VariantKinds() { return kKindNames; }

std::string Variant::Flags() const {
  const MachineOptions& machine = options.machine;
  std::string flags = Format("--target={} --verify-each", compiler->name());
  if (!machine.cpu.empty()) flags += Format(" --threads={} --cpu={}", threads, machine.cpu);
  if (!machine.features.empty()) flags += " --features=" + machine.features;
  if (machine.optimize_for_size) flags += " -Os";
  if (!machine.gpu_arch.empty()) flags += " --gpu-arch=" + machine.gpu_arch;
  if (!options.optimize) flags += " --no-opt";
  if (options.pipeline.passes) flags += Format(" --passes='{}'", *options.pipeline.passes);
  return flags;
}

Variant DrawVariant(const Compiler& compiler, uint64_t seed, Promise promise,
                    const GpuArchitectures& gpus) {
  Chance chance(~seed);  // Not the numbers that made the module.
  Variant variant;
  variant.compiler = &compiler;
  CompileOptions& options = variant.options;
  options.pipeline.verify_each = true;

  const Kind pipeline = DrawPipeline(compiler, promise, chance);
  variant.kinds.push_back(pipeline);
  if (compiler.name() == "cpu") {
    const Kind processor = DrawProcessor(chance);
    options.machine.cpu = "native";
    const bool is_feature = processor == kWideVectors || processor == kMicrocontroller;
    (is_feature ? options.machine.features : options.machine.cpu) = ValueOf(processor);
    variant.kinds.push_back(processor);
    options.machine.optimize_for_size = chance.OneIn(processor == kMicrocontroller ? 2 : 8);
    if (options.machine.optimize_for_size) variant.kinds.push_back(kSmallCode);
    // Nothing else gives a kernel several tasks.
    if (pipeline != kNoOptimization) {
      variant.threads = 3;
      variant.kinds.push_back(kSeveralThreads);
    }
  }
  if (compiler.name() == "gpu-sim") {
    options.machine.gpu_arch =
        ValueOf(static_cast<int>(chance.Between(kFirstGpu, std::ssize(kKindNames) - 1)));
  }
  if (compiler.name() == "gpu") options.machine.gpu_arch = DrawArchitecture(gpus.installed, chance);
  const bool is_gpu = compiler.name().starts_with("gpu");
  if (is_gpu && !gpus.only.empty()) options.machine.gpu_arch = gpus.only;
  for (int kind = kFirstGpu; kind < std::ssize(kKindNames); ++kind) {
    if (ValueOf(kind) == options.machine.gpu_arch) variant.kinds.push_back(kind);
  }
  options.optimize = pipeline != kNoOptimization;
  if (pipeline == kRandomPasses) options.pipeline.passes = RandomPasses(compiler.passes(), chance);
  if (pipeline == kVariedPipeline)
    options.pipeline.passes = VariedPipeline(compiler, options, chance);
  // On a tiny GPU, small kernels get the plans of large ones.
  if (is_gpu && options.optimize && pipeline != kRandomPasses && chance.OneIn(2)) {
    const std::string passes =
        absl::StrReplaceAll(compiler.OptimizationPipeline(options).value().ToString(),
                            {{"arrange-operands,", "arrange-operands(min-reuse=4,min-work=1),"}});
    options.pipeline.passes =
        Format("{},plan-kernels(multiprocessors={})", passes, chance.Between(1, 3));
    variant.kinds.push_back(kTinyGpu);
  }
  return variant;
}

}  // namespace hlocc
