// Emits an fft as a sequence of the steps in routines/fft.cc, with its tables as constants.
//
// The inverse transform is the forward one read backwards, so it differs only in a table.
#include <complex>
#include <numeric>

#include "targets/cpu/kernels/routine_call.h"
#include "targets/cpu/planning/fft_plan.h"
#include "targets/cpu/planning/tuning.h"

namespace hlocc {
namespace {

using lanes::Lanes;

template <typename T>
void AppendBytes(std::string& bytes, T value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

// Where points 0 to n of the result are in the work array.
std::vector<uint32_t> PlacesAfterPasses(int64_t n, bool inverse) {
  std::vector<uint32_t> places = {0};
  int64_t part = n;
  for (int64_t radix : FftRadices(n)) {
    part /= radix;
    const size_t known = places.size();
    for (size_t i = 0; i < known * (radix - 1); ++i) places.push_back(places[i] + part);
  }
  if (inverse) std::reverse(places.begin() + 1, places.end());
  places.push_back(n);
  return places;
}

class FftEmitter {
 public:
  explicit FftEmitter(const LibraryCall& call)
      : call_(call),
        plan_(PlanFft(call.inst, PlanOf(call.inst))),
        type_(ComponentType(call.inst.type())),
        n_(plan_.points),
        radices_(FftRadices(n_)),
        places_(PlacesAfterPasses(n_, plan_.inverse)) {
    HLOCC_CHECK(call.inst.Get(attr::kFftLength).size() == 1 && n_ >= 2);
  }

  void EmitGroup(Lanes group) { plan_.stride > 1 ? EmitColumns(group) : EmitLines(group); }

 private:
  void EmitColumns(Lanes group) {
    const Lanes matrix =
        group.With(call_.b().CreateUDiv(group.value(), call_.Int(plan_.groups_in_row).value()));
    const Lanes column =
        lanes::AtMost((group - matrix * plan_.groups_in_row) * plan_.lines_per_group,
                      plan_.stride - plan_.lines_per_group);
    const Lanes first = matrix * (n_ * plan_.stride) + column;
    auto columns = [&](llvm::Value* array) {
      return ElementAddress(array, first, 2 * ByteWidth(type_));
    };
    llvm::Value* work = call_.Scratch(plan_.work);
    Call("load_columns", {columns(call_.operands[0]), plan_.stride, n_, work});
    EmitPasses(work);
    Call("store_columns",
         {columns(call_.results[0]), plan_.stride, n_, work, Positions(), Scale()});
  }

  llvm::Value* Scale() {
    const double scale = (plan_.real ? 0.5 : 1) / static_cast<double>(plan_.inverse ? n_ : 1);
    return llvm::ConstantFP::get(StorageType(call_.b().getContext(), type_), scale);
  }

  void EmitLines(Lanes group) {
    const Lanes first = group * plan_.lines_per_group;
    const Lanes last_line = plan_.lines - 1 - first;
    const int64_t in_points = plan_.real && plan_.inverse ? n_ + 1 : n_;
    const int64_t out_points = plan_.real && !plan_.inverse ? n_ + 1 : n_;
    auto lines = [&](llvm::Value* array, int64_t points) {
      return ElementAddress(array, first, points * 2 * ByteWidth(type_));
    };
    llvm::Value* work = call_.Scratch(plan_.work);
    Call("load", {lines(call_.operands[0], in_points), last_line, in_points, work});
    if (plan_.real && plan_.inverse) Untangle(work);
    EmitPasses(work);
    if (plan_.real && !plan_.inverse) Untangle(work);
    Call("store",
         {lines(call_.results[0], out_points), last_line, out_points, work, Positions(), Scale()});
  }

  // The pairs are taken in the order of memory. Their factors are -i times the roots of the real
  // line's order, or the conjugates of those.
  void Untangle(llvm::Value* work) {
    auto place = [&](int64_t k) { return plan_.inverse ? static_cast<uint32_t>(k) : places_[k]; };
    std::vector<int64_t> order(n_ / 2 + 1);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, place);
    const std::string_view name = plan_.inverse ? "tangle" : "untangle";
    llvm::Value* pairs = ConstantTable(call_.context.module(), Format("fft.{}.{}", name, n_), [&] {
      std::string bytes;
      for (int64_t k : order) AppendBytes(bytes, std::array{place(k), place(n_ - k)});
      return bytes;
    });
    llvm::Value* factors = ComplexTable(name, std::ssize(order), [&](int64_t i) {
      const std::complex<double> root = UnitRoot(order[i], 2 * n_);
      return std::complex<double>(root.imag(), plan_.inverse ? root.real() : -root.real());
    });
    Call("untangle", {work, n_, pairs, factors, plan_.inverse});
  }

  void Call(std::string_view step, const std::vector<RoutineArgument>& arguments) {
    CallRoutine(call_.b(), Format("fft_{}_{}_v{}", step, type_, plan_.vector_bytes), arguments);
  }

  void EmitPasses(llvm::Value* work) {
    llvm::Value* roots = ComplexTable("roots", n_, [&](int64_t k) { return UnitRoot(k, n_); });
    int64_t span = n_;
    auto radix = radices_.begin();
    auto pass = [&](llvm::Value* points, int64_t count) {
      const int64_t part = span / *radix;
      if (span == 2 || span == 4 || span == 8) {
        Call(Format("last{}", std::exchange(span, 1)), {points, count});
        return;
      }
      if (*radix <= 5) {
        Call(Format("radix{}", *radix), {points, count, part, roots, n_ / span});
      } else {
        Call("odd_radix",
             {points, count, part, roots, n_ / span, *radix, call_.Scratch(plan_.pairs)});
      }
      span = part;
      ++radix;
    };
    while (span * plan_.point_bytes() > cpu_tuning::kCachedFftBytes) pass(work, n_);
    const int64_t block = span;
    EmitLoop(call_.Int(0), call_.Int(n_), block, [&](Lanes start) {
      llvm::Value* points = ElementAddress(work, start, plan_.point_bytes());
      while (span > 1) pass(points, block);
    });
  }

  llvm::Value* ComplexTable(std::string_view name, int64_t count,
                            absl::FunctionRef<std::complex<double>(int64_t)> value) {
    return ConstantTable(call_.context.module(), Format("fft.{}.{}.{}", name, type_, n_), [&] {
      std::string bytes;
      for (int64_t k = 0; k < count; ++k) {
        if (type_ == ElementType::kF32) {
          AppendBytes(bytes, std::complex<float>(value(k)));
        } else {
          AppendBytes(bytes, value(k));
        }
      }
      return bytes;
    });
  }

  llvm::Value* Positions() {
    const std::string_view name = plan_.inverse ? "inverse" : "forward";
    return ConstantTable(call_.context.module(), Format("fft.{}.{}", name, n_), [&] {
      std::string bytes;
      for (uint32_t place : places_) AppendBytes(bytes, place);
      return bytes;
    });
  }

  const LibraryCall& call_;
  const FftPlan plan_;
  const ElementType type_;
  const int64_t n_;
  const std::vector<int64_t> radices_;
  const std::vector<uint32_t> places_;
};

}  // namespace

void EmitFftCall(const LibraryCall& call) {
  FftEmitter emitter(call);
  EmitLoop(call.begin, call.end, 1, [&](Lanes group) { emitter.EmitGroup(group); });
}

}  // namespace hlocc
