// Emits an fft of lines that fit in shared memory; the pass decompose-ffts leaves no other.
//
// A block transforms a few lines by Stockham's method, which needs no reordering. After the passes
// of radices whose product is `span`, a line holds transforms of that length side by side. The next
// pass joins `radix` of them, with each thread holding one point of each in its registers. The
// first pass reads the operand and the last writes the result; between them the lines go back and
// forth between two buffers.
//
// A real line is transformed as a complex one of half its length. The inverse transform is the
// forward one with real and imaginary parts exchanged before and after.
#include <llvm/IR/Module.h>

#include "targets/codegen/arithmetic/elementwise_ops.h"
#include "targets/gpu/kernels/emitters.h"
#include "targets/gpu/kernels/thread_code.h"
#include "targets/gpu/planning/fft_plan.h"
#include "targets/gpu/planning/tuning.h"

namespace hlocc {
namespace {

using lanes::Lanes;
using lanes::Term;

struct Point {
  Lanes re;
  Lanes im;

  static Point Of(Lanes z) { return {Real(z), Imag(z)}; }
  Point operator+(Point w) const { return {re + w.re, im + w.im}; }
  Point operator-(Point w) const { return {re - w.re, im - w.im}; }
  Point operator*(double factor) const { return {re * factor, im * factor}; }
  Point Times(Term x, Term y) const { return {MulAdd(re, x, -(im * y)), MulAdd(re, y, im * x)}; }
  Point operator*(Point w) const { return Times(w.re, w.im); }
  Point TimesMinusI() const { return {im, -re}; }
  Point Conjugate() const { return {re, -im}; }
  Point Exchanged() const { return {im, re}; }
};
using Points = std::vector<Point>;

// Outputs k and n - k share their products, which are real.
Points TransformOdd(const Points& x) {
  const int64_t n = std::ssize(x);
  Points sums;
  Points differences;
  Points y(n, x[0]);
  for (int64_t j = 1; 2 * j < n; ++j) {
    sums.push_back(x[j] + x[n - j]);
    differences.push_back((x[j] - x[n - j]).TimesMinusI());
    y[0] = y[0] + sums.back();
  }
  auto add_product = [](Point z, double factor, Point sum) {
    return Point{MulAdd(z.re, factor, sum.re), MulAdd(z.im, factor, sum.im)};
  };
  for (int64_t k = 1; 2 * k < n; ++k) {
    Point even = add_product(sums[0], UnitRoot(k, n).real(), x[0]);
    Point odd = differences[0] * -UnitRoot(k, n).imag();
    for (int64_t j = 2; 2 * j < n; ++j) {
      const std::complex<double> root = UnitRoot(j * k % n, n);
      even = add_product(sums[j - 1], root.real(), even);
      odd = add_product(differences[j - 1], -root.imag(), odd);
    }
    y[k] = even + odd;
    y[n - k] = even - odd;
  }
  return y;
}

// The forward transform of points in registers.
Points Transform(Points x) {
  const int64_t n = std::ssize(x);
  if (n % 2 != 0) return TransformOdd(x);
  Points halves[2];
  for (int64_t j = 0; j < n; ++j) halves[j % 2].push_back(x[j]);
  const Points even = Transform(halves[0]);
  const Points odd = Transform(halves[1]);
  for (int64_t k = 0; 2 * k < n; ++k) {
    const std::complex<double> root = UnitRoot(k, n);
    const Point turned = k == 0       ? odd[k]
                         : 4 * k == n ? odd[k].TimesMinusI()
                                      : odd[k].Times(root.real(), root.imag());
    x[k] = even[k] + turned;
    x[k + n / 2] = even[k] - turned;
  }
  return x;
}

class FftEmitter {
 public:
  FftEmitter(GpuFunction& f, const FftForm& form, int64_t lines_in_block)
      : f_(f),
        code_(f),
        form_(form),
        n_(form.points),
        type_((form.inverse ? f.inputs() : f.outputs())[0].type),
        lines_in_block_(lines_in_block),
        first_line_(code_.block() * lines_in_block),
        lines_(AtMost(form.lines - first_line_, lines_in_block)) {}

  void Emit() {
    const std::vector<int64_t> radices = FftPassRadices(n_);
    const bool untangles = form_.real && !form_.inverse;
    int64_t span = 1;
    for (size_t i = 0; i < radices.size(); ++i) {
      const bool is_last = i + 1 == radices.size() && !untangles;
      if (!is_last && !target_) {
        target_ = f_.Shared(type_, {RoundUp(lines_in_block_ * n_, kWarpSize)});
      }
      if (is_last) target_.reset();
      radices[i] <= gpu_tuning::kMaxFftRadixInRegisters ? Pass(span, radices[i])
                                                        : WidePass(span, radices[i]);
      if (!is_last) code_.Barrier();
      std::swap(source_, target_);
      span *= radices[i];
    }
    if (untangles) Untangle();
  }

 private:
  // Runs `body` for `count` items of each of the block's lines.
  void ForEach(int64_t count, absl::FunctionRef<void(Lanes line, Lanes item)> body) {
    code_.For(code_.thread(), lines_ * count, f_.threads(), [&](Lanes i) {
      const Lanes line = lines_in_block_ == 1 ? code_.Int(0) : Quotient(i, count);
      body(line, i - line * count);
    });
  }

  void Pass(int64_t span, int64_t radix) {
    ForEach(n_ / radix, [&](Lanes line, Lanes j) {
      const Lanes k = Remainder(j, span);
      Points x;
      for (int64_t r = 0; r < radix; ++r) {
        x.push_back(Get(line, j + r * (n_ / radix)));
        if (r > 0 && span > 1)
          x[r] = x[r] * Root(span * radix, radix - 1, span, (r - 1) * span + k);
      }
      x = Transform(x);
      for (int64_t r = 0; r < radix; ++r) Set(line, (j - k) * radix + k + r * span, x[r]);
    });
  }

  // For a large prime: each thread sums the terms of one point.
  void WidePass(int64_t span, int64_t radix) {
    const int64_t order = span * radix;
    ForEach(n_, [&](Lanes line, Lanes i) {
      const Lanes j = Quotient(i, order) * span + Remainder(i, span);
      const Lanes k = Remainder(i, order);
      const Point first = Get(line, j);
      ThreadCode::State s = {first.re, first.im, k};
      code_.For(1, radix, 1, s, [&](Lanes r) {
        const Point term = Get(line, j + r * (n_ / radix));
        const Point sum = term * Root(order, 1, order, s[2]) + Point{s[0], s[1]};
        const Lanes power = s[2] + k;
        s = {sum.re, sum.im, Select(power < order, power, power - order)};
      });
      Set(line, i, {s[0], s[1]});
    });
  }

  // With Z the transform of the pairs and w the root of order 2n, the real line's transform is
  // X[k] = ((Z[k] + conj Z[n - k]) - i w^k (Z[k] - conj Z[n - k])) / 2.
  void Untangle() {
    ForEach(n_ + 1, [&](Lanes line, Lanes k) {
      const Point z = Get(line, Select(k < n_, k, 0));
      const Point mirror = Get(line, Select(k > 0, n_ - k, 0)).Conjugate();
      const Point root = Root(2 * n_, 1, n_ + 1, k);
      const Point odd = ((z - mirror) * root).TimesMinusI();
      Write(f_.outputs()[0], (first_line_ + line) * (n_ + 1) + k, (z + mirror + odd) * 0.5);
    });
  }

  // The reverse, but twice as large. The first and last points of X count as real.
  Point Tangled(Lanes line, Lanes k) {
    auto point = [&](Lanes i) {
      const Point x = Read(f_.inputs()[0], (first_line_ + line) * (n_ + 1) + i);
      return Point{x.re, Select(k > 0, x.im, 0)};
    };
    const Point x = point(k);
    const Point mirror = point(n_ - k).Conjugate();
    const Point root = Root(2 * n_, 1, n_ + 1, k).Conjugate();
    const Point odd = ((x - mirror) * root).TimesMinusI();
    return x + mirror - odd;
  }

  Point Get(Lanes line, Lanes i) {
    if (source_) return Read(*source_, Swizzle(line * n_ + i, gpu_tuning::kUsualFftRadixBits));
    if (form_.real && form_.inverse) return Tangled(line, i).Exchanged();
    const Point z = Read(f_.inputs()[0], (first_line_ + line) * n_ + i);
    return form_.inverse ? z.Exchanged() : z;
  }

  void Set(Lanes line, Lanes i, Point z) {
    if (target_) return Write(*target_, Swizzle(line * n_ + i, gpu_tuning::kUsualFftRadixBits), z);
    if (form_.inverse) z = z.Exchanged() * ((form_.real ? 0.5 : 1) / static_cast<double>(n_));
    Write(f_.outputs()[0], (first_line_ + line) * n_ + i, z);
  }

  // A real array is read and written in pairs.
  Point Read(const ArrayRef& array, Lanes offset) {
    return Point::Of(code_.Read({array.base, type_}, offset));
  }
  void Write(const ArrayRef& array, Lanes offset, Point z) {
    code_.Write({array.base, type_}, offset, MakeComplex(z.re, z.im));
  }

  // An entry of the table whose row r and column k hold the root of `order` to the power (r + 1) k.
  // Neighbouring threads read neighbouring columns.
  Point Root(int64_t order, int64_t rows, int64_t columns, Lanes entry) {
    llvm::Module& module = f_.job().module;
    const std::string name = Format("roots_{}_{}_{}x{}", type_, order, rows, columns);
    llvm::GlobalVariable* table = module.getNamedGlobal(name);
    if (table == nullptr) {
      std::vector<double> parts;
      for (int64_t i = 0; i < rows * columns; ++i) {
        const std::complex<double> root = UnitRoot((i / columns + 1) * (i % columns), order);
        parts.insert(parts.end(), {root.real(), root.imag()});
      }
      const std::vector<float> rounded(parts.begin(), parts.end());
      llvm::Constant* data = type_ == ElementType::kC64
                                 ? llvm::ConstantDataArray::get(module.getContext(), rounded)
                                 : llvm::ConstantDataArray::get(module.getContext(), parts);
      table = new llvm::GlobalVariable(module, data->getType(), /*isConstant=*/true,
                                       llvm::GlobalValue::InternalLinkage, data, name, nullptr,
                                       llvm::GlobalValue::NotThreadLocal, kGlobalSpace);
      table->setAlignment(llvm::Align(kGpuVectorBytes));
    }
    return Read({table}, entry);
  }

  GpuFunction& f_;
  ThreadCode code_;
  const FftForm form_;
  const int64_t n_;
  const ElementType type_;  // Complex.
  const int64_t lines_in_block_;
  const Lanes first_line_;
  const Lanes lines_;  // Fewer in the last block.
  // The buffers of the present pass. None stands for the operand, or the result.
  std::optional<ArrayRef> source_;
  std::optional<ArrayRef> target_;
};

}  // namespace

void EmitFftKernel(GpuJob& job) {
  const FftForm form(job.kernel.instruction());
  const int64_t lines = FftLinesInBlock(form);
  GpuFunction f(job, "", CeilDiv(form.lines, lines), FftThreads(form));
  FftEmitter(f, form, lines).Emit();
  f.Finish();
}

}  // namespace hlocc
