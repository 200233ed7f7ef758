// Eigenvalues, singular values and their reductions, from the system's LAPACK.
//
// Fortran passes every argument by address, so one argument list serves all four element types. The
// length of each character argument follows the others, by value.
#include <array>
#include <cmath>

#include "lib/eval/ops.h"
#include "lib/eval/scalar.h"
#include "lib/ir/lapack_workspace.h"
#include "lib/support/lapack_library.h"

namespace hlocc::eval {
namespace {

class FortranCall {
 public:
  FortranCall(void* routine, const LapackCall& call) : routine_(routine), planned_(call) {}

  FortranCall& operator<<(char letter) {
    ++letters_;
    return *this << int64_t{letter};
  }
  FortranCall& operator<<(int64_t number) {
    return *this << Literal::FromInt(ElementType::kS32, number);
  }
  FortranCall& operator<<(const Literal& array) {
    arguments_.push_back(array);
    return *this;
  }

  // A zeroed array that the routine may use as it likes.
  FortranCall& Scratch(ElementType type, int64_t size) {
    return *this << Literal(Shape(type, {std::max<int64_t>(size, 1)}));
  }
  // The same, followed by its size.
  FortranCall& Workspace(ElementType type, int64_t size) { return Scratch(type, size) << size; }
  // `work`. With another size than compiled code has, a routine might take another way, and give
  // its eigenvalues in another order.
  FortranCall& Workspace(ElementType type) {
    return Workspace(type, planned_.work + planned_.blocking);
  }

  // Appends `info`, and returns what the routine left in it.
  int64_t Run() {
    *this << int64_t{0};
    Invoke();
    return arguments_.back().GetInt(0);
  }

 private:
  static constexpr size_t kMaxArguments = 20;

  // In every C calling convention a routine ignores the arguments after its own.
  void Invoke() {
    std::array<uintptr_t, kMaxArguments> words = {};
    HLOCC_CHECK(arguments_.size() + letters_ <= kMaxArguments);
    std::vector<std::vector<std::byte>> padded;
    for (const Literal& argument : arguments_) {
      const int64_t bytes = argument.shape().byte_size();
      padded.emplace_back(bytes + planned_.overrun * ByteWidth(argument.type()));
      std::copy_n(argument.data(), bytes, padded.back().data());
      words[padded.size() - 1] = reinterpret_cast<uintptr_t>(padded.back().data());
    }
    std::fill_n(words.begin() + std::ssize(padded), letters_, 1);
    std::apply(
        [&](auto... word) { reinterpret_cast<void (*)(decltype(word)...)>(routine_)(word...); },
        words);
    for (size_t i = 0; i < padded.size(); ++i)
      std::copy_n(padded[i].data(), arguments_[i].shape().byte_size(),
                  arguments_[i].mutable_data());
  }

  void* routine_;
  LapackWorkspace planned_;
  std::vector<Literal> arguments_;
  size_t letters_ = 0;
};

// Of the elements that the routine reads.
bool AllFinite(const LapackCall& call, const Literal& a) {
  for (int64_t j = 0; j < call.n; ++j) {
    for (int64_t i = 0; i < call.m; ++i) {
      if (call.routine == LapackRoutine::kSyevd && (call.uplo == 'L' ? i < j : i > j)) continue;
      const Complex value = a.GetComplex(j * call.m + i);
      if (!std::isfinite(value.real()) || !std::isfinite(value.imag())) return false;
    }
  }
  return true;
}

// For a real matrix, a conjugate pair of eigenvectors comes as two columns: real and imaginary.
void UnpackEigenvectors(const Literal& packed, const Literal& imaginary_values, Literal& vectors) {
  const int64_t n = imaginary_values.shape().dim(0);
  for (int64_t j = 0; j < n; ++j) {
    const bool pair = imaginary_values.GetDouble(j) != 0 && j + 1 < n;
    for (int64_t i = j * n; i < (j + 1) * n; ++i) {
      const Complex value(packed.GetDouble(i), pair ? packed.GetDouble(i + n) : 0);
      vectors.SetComplex(i, value);
      if (pair) vectors.SetComplex(i + n, std::conj(value));
    }
    if (pair) ++j;
  }
}

int64_t Eigenvectors(const LapackCall& call, FortranCall& f, const Literal& a, Values out) {
  const int64_t n = call.n;
  f << call.compute_left << call.compute_right << n << a << n << out[0];
  if (IsComplex(call.type)) {
    f << out[1] << n << out[2] << n;
    return f.Workspace(call.type).Scratch(ComponentType(call.type), 2 * n).Run();
  }
  const Literal left(a.shape());
  const Literal right(a.shape());
  f << out[1] << left << n << right << n;
  const int64_t info = f.Workspace(call.type).Run();
  UnpackEigenvectors(left, out[1], out[2]);
  UnpackEigenvectors(right, out[1], out[3]);
  return info;
}

int64_t SingularValues(const LapackCall& call, FortranCall& f, const Literal& a, Values out) {
  const bool divide_and_conquer = call.routine == LapackRoutine::kGesdd;
  const LapackWorkspace needed(call);
  if (!divide_and_conquer) f << call.mode;
  f << call.mode << call.m << call.n << a << call.m << out[1] << out[2] << call.m << out[3]
    << std::max<int64_t>(out[3].shape().dim(1), 1);
  f.Workspace(call.type);
  if (IsComplex(call.type)) f.Scratch(ComponentType(call.type), needed.real_work);
  if (divide_and_conquer) f.Scratch(ElementType::kS32, needed.integer_work);
  return f.Run();
}

// Returns `info`. The routine overwrites `a`.
int64_t Solve(const LapackCall& call, FortranCall& f, const Literal& a, Values out) {
  const int64_t n = call.n;
  const ElementType real = ComponentType(call.type);
  const bool complex = IsComplex(call.type);
  switch (call.routine) {
    case LapackRoutine::kSyevd:
      (f << call.mode << call.uplo << n << a << n << out[1]).Workspace(call.type);
      if (complex) f.Workspace(real, LapackWorkspace(call).real_work);
      return f.Workspace(ElementType::kS32, LapackWorkspace(call).integer_work).Run();
    case LapackRoutine::kGeev:
      return Eigenvectors(call, f, a, out);
    case LapackRoutine::kGees:
      // Without sorting, the third argument is never called.
      f << call.mode << 'N' << int64_t{0} << n << a << n << out[out.size() - 2] << out[2];
      if (!complex) f << out[3];
      (f << out[1] << n).Workspace(call.type);
      if (complex) f.Scratch(real, n);
      return f.Scratch(ElementType::kS32, n).Run();
    case LapackRoutine::kGehrd:
      f << n << int64_t{call.low} << int64_t{call.high} << a << n << out[1];
      return f.Workspace(call.type).Run();
    case LapackRoutine::kGeqp3:
      (f << call.m << n << a << call.m << out[1] << out[2]).Workspace(call.type);
      if (complex) f.Scratch(real, 2 * n);
      return f.Run();
    case LapackRoutine::kSytrd:
      f << call.uplo << n << a << n << out[1] << out[2] << out[3];
      return f.Workspace(call.type).Run();
    default:
      return SingularValues(call, f, a, out);
  }
}

void Set(Literal& array, int64_t i, Complex x) {
  IsComplex(array.type()) ? array.SetComplex(i, x) : array.SetDouble(i, x.real());
}

// Turns each vector, and its partner in an SVD, until it starts with a real number that is not
// negative. The vectors are the columns of `columns`, and the adjoints of the rows of `vt`.
void FixPhases(const LapackCall& call, Literal& columns, Literal* vt) {
  const int64_t vt_rows = vt == nullptr ? 0 : vt->shape().dim(1);
  for (int64_t k = 0; k < std::min(call.m, call.n); ++k) {
    const Complex first = vt == nullptr || call.m < call.n ? columns.GetComplex(k * call.m)
                                                           : std::conj(vt->GetComplex(k));
    if (first == Complex()) continue;
    const Complex phase = first / std::abs(first);
    for (int64_t i = k * call.m; i < (k + 1) * call.m; ++i)
      Set(columns, i, columns.GetComplex(i) * std::conj(phase));
    for (int64_t i = k; i < vt_rows * call.n; i += vt_rows) Set(*vt, i, vt->GetComplex(i) * phase);
  }
}

// Settles what LAPACK leaves open, as LapackCall::has_small_spectrum describes.
void SettleSmallSpectrum(const LapackCall& call, int64_t info, Values out) {
  const bool is_svd = call.routine != LapackRoutine::kSyevd;
  for (size_t k = 0; k + 1 < out.size(); ++k) {
    const bool is_used = k == 1 || (call.mode != 'N' && !(is_svd && k == 0));
    if (is_used && info != LapackCall::kNonFiniteInfo) continue;
    for (int64_t i = 0; i < out[k].shape().element_count(); ++i)
      Set(out[k], i, is_used ? Complex(NAN, NAN) : Complex());
  }
  if (info == 0 && call.mode != 'N')
    FixPhases(call, out[is_svd ? 2 : 0], is_svd ? &out[3] : nullptr);
}

}  // namespace

absl::Status CallSystemLapack(const LapackCall& call, Values operands, Values results) {
  HLOCC_ASSIGN_OR_RETURN(void* routine, FindLapackSymbol(call.symbol));
  const bool has_info = call.routine != LapackRoutine::kGeqp3;
  if (call.routine != LapackRoutine::kGeev) std::ranges::copy(operands, results.begin());
  if (call.m == 0 || call.n == 0) return absl::OkStatus();
  // The iterative routines may hang or end the process on a NaN.
  const bool iterative = call.routine <= LapackRoutine::kGees;
  std::optional<SerialLapack> serial;
  if (call.m * call.n < kMinEntriesForLapackThreads) serial.emplace();
  FortranCall f(routine, call);
  const int64_t info = iterative && !AllFinite(call, operands[0])
                           ? LapackCall::kNonFiniteInfo
                           : Solve(call, f, operands[0], results);
  if (call.has_small_spectrum()) SettleSmallSpectrum(call, info, results);
  if (has_info) results.back().SetInt(0, info);
  return absl::OkStatus();
}

}  // namespace hlocc::eval
