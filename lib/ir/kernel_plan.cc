#include "lib/ir/kernel_plan.h"

#include <bit>

namespace hlocc {
namespace {

// The copies of a body that a nest may ask for. Planners stay far below it.
constexpr int64_t kMaxCopies = 1024;

absl::Status VerifyLoop(const Loop& loop, const Dims& sizes) {
  const int64_t extent = Product(Pick(sizes, loop.dims));
  if (loop.dims.empty() || loop.extent != extent) return Error("a loop's extent is wrong");
  if (loop.vector && (loop.step < 1 || loop.step > kMaxLanesOfLoop ||
                      !std::has_single_bit(static_cast<uint64_t>(loop.step)))) {
    return Error("'lanes' is {}, but must be a power of two up to {}", loop.step, kMaxLanesOfLoop);
  }
  if (!loop.vector && (loop.step < 1 || loop.step > std::max<int64_t>(extent, 1))) {
    return Error("'step' is {}, but must be from 1 to the loop's {} points", loop.step, extent);
  }
  if (loop.tile < 0 || loop.tile % loop.step != 0 || (loop.tile > 0 && loop.unrolled))
    return Error("a loop's 'tile' must be a multiple of its step or lanes, and not 'unrolled'");
  int64_t before = 0;
  for (int64_t point : loop.breaks) {
    if (point <= std::exchange(before, point) || point >= extent) {
      return Error("'breaks' must ascend, between 0 and the loop's {} points", extent);
    }
  }
  return absl::OkStatus();
}

absl::Status VerifyNest(const LoopNest& nest, bool steps_are_copies) {
  if (!nest.HasValidSizes())
    return Error("no array has the sizes [{}]", fmt::join(nest.sizes, ","));
  Dims walks(nest.sizes.size());
  for (const Loop& loop : nest.loops) {
    for (int64_t dim : loop.dims) {
      if (dim < 0 || dim >= std::ssize(walks) || ++walks[dim] > 1) {
        return Error("dimension {} is not one of [{}], or has two loops", dim,
                     fmt::join(nest.sizes, ","));
      }
    }
  }
  for (size_t dim = 0; dim < walks.size(); ++dim) {
    if (walks[dim] == 0 && nest.sizes[dim] != 1) return Error("dimension {} has no loop", dim);
  }
  double copies = 1;
  for (const Loop& loop : nest.loops) {
    HLOCC_RETURN_IF_ERROR(VerifyLoop(loop, nest.sizes));
    if (!loop.vector && steps_are_copies) copies *= static_cast<double>(loop.step);
    if (loop.unrolled) copies *= static_cast<double>(loop.Iterations());
  }
  if (std::ranges::count_if(nest.loops, &Loop::vector) > 1) {
    return Error("only one loop of a nest can have lanes");
  }
  if (copies > kMaxCopies) {
    return Error("these loops would copy their body {} times, and the limit is {}", copies,
                 kMaxCopies);
  }
  return absl::OkStatus();
}

class FieldVerifier {
 public:
  absl::Status status;

  void operator()(std::string_view name, int64_t value, PlanBounds bounds) {
    if (value >= bounds.least && value <= bounds.most &&
        (!bounds.is_power_of_two || std::has_single_bit(static_cast<uint64_t>(value)))) {
      return;
    }
    status.Update(Error("'{}' is {}, but must be {}{}", name, value,
                        bounds.is_power_of_two ? "a power of two " : "",
                        bounds.most == INT64_MAX
                            ? Format("{} or more", bounds.least)
                            : Format("from {} to {}", bounds.least, bounds.most)));
  }
  void operator()(std::string_view name, const Dims& values, PlanBounds bounds) {
    for (int64_t value : values) (*this)(name, value, bounds);
  }
  void operator()(std::string_view name, const LoopNest& nest) {
    status.Update(VerifyNest(nest, /*steps_are_copies=*/name != "depth"));
  }
  template <typename T>
  void operator()(std::string_view name, const std::optional<T>& value, auto... bounds) {
    if (value) (*this)(name, *value, bounds...);
  }
  template <typename T>
  void operator()(std::string_view name, const std::vector<T>& values) {
    for (const T& value : values) (*this)(name, value);
  }
  template <typename T>
  void operator()(std::string_view, const T& part) {
    if constexpr (std::is_class_v<T>) {
      T::Fields([&](std::string_view name, auto field, auto... bounds) {
        (*this)(name, part.*field, bounds...);
      });
    }
  }
};

}  // namespace

std::span<const std::string_view> PlanWords(KernelKind) {
  static constexpr std::string_view kWords[] = {
#define HLOCC_KERNEL(Name, spelling) spelling,
#include "lib/ir/kernel_kinds.def"
  };
  return kWords;
}

std::span<const std::string_view> PlanWords(Packing) {
  static constexpr std::string_view kWords[] = {"none", "across", "along"};
  return kWords;
}

std::span<const std::string_view> PlanWords(Collisions) {
  static constexpr std::string_view kWords[] = {"none", "atomic", "in_order"};
  return kWords;
}

bool KernelPlan::operator==(const KernelPlan& other) const {
  bool same = true;
  Fields([&](std::string_view, auto field, auto...) { same &= this->*field == other.*field; });
  return same;
}

std::string_view FirstUnmetField(const KernelPlan& given, const KernelPlan& plan) {
  const KernelPlan empty;
  std::string_view unmet;
  KernelPlan::Fields([&](std::string_view name, auto field, auto...) {
    const bool is_stated = given.*field != empty.*field;
    if (unmet.empty() && is_stated && given.*field != plan.*field) unmet = name;
  });
  return unmet;
}

bool SetPlan(Instruction& inst, KernelPlan plan) {
  const bool changes = PlanOf(inst) != plan;
  if (plan == KernelPlan()) {
    inst.Erase(attr::kPlan);
  } else {
    inst.Set(attr::kPlan(std::move(plan)));
  }
  return changes;
}

absl::Status VerifyPlan(const KernelPlan& plan) {
  FieldVerifier verifier;
  verifier("plan", plan);
  return Locate(verifier.status, plan.location);
}

}  // namespace hlocc
