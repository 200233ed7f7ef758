#include "lib/debug/variants.h"

#include <random>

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
  kBaseline,
  kSse4,
  kAvx2,
};

constexpr std::string_view kKindNames[] = {
    "the default pipeline", "--no-opt",       "a varied pipeline",        "random passes",
    "1 and 3 threads",      "--cpu=native",   "--features=+wide-vectors", "--cpu=x86-64",
    "--cpu=x86-64-v2",      "--cpu=x86-64-v3"};

using Random = std::mt19937_64;

template <typename T>
T Choose(Random& random, std::initializer_list<T> values) {
  return std::data(values)[random() % values.size()];
}

// Other limits make small modules take the paths of large ones, and the other way round.
std::string WithRandomOptions(const Pass& pass, Random& random) {
  std::vector<std::string> options;
  for (const PassOption& option : pass.options) {
    if (random() % 2 == 0) continue;
    const auto value = Choose<int64_t>(random, {1, 3, option.value / 32, option.value * 2});
    options.push_back(Format("{}={}", option.name, value));
  }
  return options.empty() ? pass.name : Format("{}({})", pass.name, fmt::join(options, ","));
}

std::string RandomPasses(const PassRegistry& passes, Random& random) {
  std::vector<std::string> steps;
  for (uint64_t count = 1 + random() % 24; count > 0; --count) {
    steps.push_back(WithRandomOptions(passes[random() % passes.size()], random));
  }
  return Format("{}", fmt::join(steps, ","));
}

// The target's own pipeline, with a few passes left out and with other options.
std::string VariedPipeline(const Compiler& compiler, const CompileOptions& options,
                           Random& random) {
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
      const bool drops = pass->need == kOptional && random() % 8 == 0;
      varied += drops ? "none" : WithRandomOptions(*pass, random);
    }
    varied += text.substr(end, 1);
    begin = end + 1;
  }
  return varied;
}

// Each vector width that this processor can run.
Kind DrawProcessor(Random& random) {
#ifdef __x86_64__
  const Kind kind =
      Choose(random, {kNative, kNative, kNative, kWideVectors, kBaseline, kSse4, kAvx2});
  const bool runs = kind == kSse4   ? __builtin_cpu_supports("sse4.2")
                    : kind == kAvx2 ? __builtin_cpu_supports("avx2")
                                    : true;
  return runs ? kind : kNative;
#else
  return Choose(random, {kNative, kNative, kWideVectors});
#endif
}

}  // namespace

std::span<const std::string_view> VariantKinds() { return kKindNames; }

std::string Variant::Flags() const {
  const MachineOptions& machine = options.machine;
  std::string flags = Format("--target={} --verify-each", compiler->name());
  if (!machine.cpu.empty()) flags += Format(" --threads={} --cpu={}", threads, machine.cpu);
  if (!machine.features.empty()) flags += " --features=" + machine.features;
  if (!options.optimize) flags += " --no-opt";
  if (options.pipeline.passes) flags += Format(" --passes='{}'", *options.pipeline.passes);
  return flags;
}

Variant DrawVariant(const Compiler& compiler, uint64_t seed) {
  Random random(~seed);  // Not the numbers that made the module.
  Variant variant;
  variant.compiler = &compiler;
  CompileOptions& options = variant.options;
  options.pipeline.verify_each = true;

  // Without passes, the interpreter is the reference itself.
  const Kind pipeline =
      compiler.name() == "interpreter"
          ? Choose(random, {kDefaultPipeline, kVariedPipeline, kRandomPasses, kRandomPasses})
          : Choose(random, {kDefaultPipeline, kDefaultPipeline, kDefaultPipeline, kDefaultPipeline,
                            kVariedPipeline, kVariedPipeline, kNoOptimization, kRandomPasses});
  variant.kinds.push_back(pipeline);
  if (compiler.name() == "cpu") {
    const Kind processor = DrawProcessor(random);
    const std::string_view name = kKindNames[processor];
    const std::string value(name.substr(name.find('=') + 1));
    options.machine.cpu = "native";
    (processor == kWideVectors ? options.machine.features : options.machine.cpu) = value;
    variant.kinds.push_back(processor);
    // Nothing else gives a kernel several tasks.
    if (pipeline != kNoOptimization) {
      variant.threads = 3;
      variant.kinds.push_back(kSeveralThreads);
    }
  }
  options.optimize = pipeline != kNoOptimization;
  if (pipeline == kRandomPasses) options.pipeline.passes = RandomPasses(compiler.passes(), random);
  if (pipeline == kVariedPipeline)
    options.pipeline.passes = VariedPipeline(compiler, options, random);
  return variant;
}

}  // namespace hlocc
