// Eigenvalues, singular values and their reductions, from the system's LAPACK.
//
// Fortran takes every argument by address, and then the length of each letter. The workspaces lie
// in scratch, sized when the program is compiled. Results start as zeros.
#include "targets/cpu/routines/matrix_problem.h"
#include "targets/cpu/routines/numbers.h"

namespace hlocc::routines {

template <int kCount, typename... Arguments>
struct FortranType : FortranType<kCount - 1, const void*, Arguments...> {};
template <typename... Arguments>
struct FortranType<0, Arguments...> {
  using Type = void(Arguments...);
};
template <int kCount>
using Fortran = typename FortranType<kCount>::Type;

extern "C" {
Fortran<13> ssyevd_, dsyevd_;
Fortran<15> cheevd_, zheevd_, sgesdd_, dgesdd_;
Fortran<16> cgesdd_, zgesdd_, sgesvd_, dgesvd_, sgeev_, dgeev_, cgeev_, zgeev_;
Fortran<17> cgesvd_, zgesvd_, sgees_, dgees_, cgees_, zgees_;
Fortran<9> sgehrd_, dgehrd_, cgehrd_, zgehrd_, sgeqp3_, dgeqp3_;
Fortran<10> cgeqp3_, zgeqp3_;
Fortran<11> ssytrd_, dsytrd_, chetrd_, zhetrd_;
}

namespace {

// What gesdd answers to a NaN.
constexpr int32_t kNonFiniteInfo = -4;

// A number or a letter, which lives until the call returns.
struct In {
  HLOCC_INLINE explicit In(int64_t number) : value(number) {}
  HLOCC_INLINE operator const void*() const { return &value; }
  int32_t value;
};

HLOCC_INLINE const void* Length() { return reinterpret_cast<const void*>(1); }

// Copies the operand, and says whether there is anything to do.
template <typename T>
HLOCC_INLINE bool Prepare(T* copy, const T* a, const MatrixProblem& p) {
  Copy(copy, a, p.m * p.n);
  return p.m * p.n != 0;
}

// The same for the iterative routines, which may hang or end the process unless all that they read
// is finite.
template <typename T>
HLOCC_INLINE bool PrepareFinite(T* copy, const T* a, int32_t* info, const MatrixProblem& p,
                                bool one_triangle = false) {
  if (!Prepare(copy, a, p)) return false;
  for (int64_t j = 0; j < p.n; ++j) {
    const int64_t end = one_triangle && p.uplo == 'U' ? j + 1 : p.m;
    for (int64_t i = one_triangle && p.uplo == 'L' ? j : 0; i < end; ++i) {
      if (!__builtin_isfinite(Re(a[j * p.m + i])) || !__builtin_isfinite(Im(a[j * p.m + i]))) {
        *info = kNonFiniteInfo;
        return false;
      }
    }
  }
  return true;
}

template <typename T>
HLOCC_INLINE void Syevd(auto& routine, const T* a, T* vectors, void* values, int32_t* info,
                        const MatrixProblem& p, char* work) {
  if (!PrepareFinite(vectors, a, info, p, /*one_triangle=*/true)) return;
  auto call = [&](auto... real_work) {
    routine(In(p.mode), In(p.uplo), In(p.n), vectors, In(p.n), values, work, In(p.work_size),
            real_work..., work + p.integer_work_offset, In(p.integer_work_size), info, Length(),
            Length());
  };
  if constexpr (kIsComplex<T>) {
    call(work + p.real_work_offset, In(p.real_work_size));
  } else {
    call();
  }
}

// Calls `call` with the real workspace for a complex type, and with nothing for a real one.
template <typename T>
HLOCC_INLINE void WithRealWork(const MatrixProblem& p, char* work, auto call) {
  if constexpr (kIsComplex<T>) {
    call(work + p.real_work_offset);
  } else {
    call();
  }
}

template <bool kDivideAndConquer, typename T>
HLOCC_INLINE void Svd(auto& routine, const T* a, T* copy, void* values, T* u, T* vt, int32_t* info,
                      const MatrixProblem& p, char* work) {
  if (!PrepareFinite(copy, a, info, p)) return;
  const In mode(p.mode), m(p.m), n(p.n), vt_rows(p.mode == 'A' ? p.n : Min(p.m, p.n));
  WithRealWork<T>(p, work, [&](auto... real_work) {
    if constexpr (kDivideAndConquer) {
      routine(mode, m, n, copy, m, values, u, m, vt, vt_rows, work, In(p.work_size), real_work...,
              work + p.integer_work_offset, info, Length());
    } else {
      routine(mode, mode, m, n, copy, m, values, u, m, vt, vt_rows, work, In(p.work_size),
              real_work..., info, Length(), Length());
    }
  });
}

// A conjugate pair of eigenvectors of a real matrix comes as two columns: real and imaginary.
template <typename R>
void UnpackEigenvectors(const R* packed, const R* imaginary_values, Complex<R>* vectors,
                        int64_t n) {
  for (int64_t j = 0; j < n; ++j) {
    const bool pair = imaginary_values[j] != 0 && j + 1 < n;
    for (int64_t i = j * n; i < (j + 1) * n; ++i) {
      vectors[i] = {packed[i], pair ? packed[i + n] : 0};
      if (pair) vectors[i + n] = Conj(vectors[i]);
    }
    j += pair;
  }
}

template <typename R>
HLOCC_INLINE void RealGeev(auto& routine, const R* a, R* real, R* imaginary, Complex<R>* left,
                           Complex<R>* right, int32_t* info, const MatrixProblem& p, char* work) {
  R* copy = reinterpret_cast<R*>(work + p.matrices_offset);
  R* packed_left = copy + p.n * p.n;
  R* packed_right = packed_left + (p.compute_left == 'V' ? p.n * p.n : 0);
  if (!PrepareFinite(copy, a, info, p)) return;
  const In n(p.n);
  routine(In(p.compute_left), In(p.compute_right), n, copy, n, real, imaginary, packed_left, n,
          packed_right, n, work, In(p.work_size), info, Length(), Length());
  if (*info != 0) return;
  if (p.compute_left == 'V') UnpackEigenvectors(packed_left, imaginary, left, p.n);
  if (p.compute_right == 'V') UnpackEigenvectors(packed_right, imaginary, right, p.n);
}

template <typename T>
HLOCC_INLINE void ComplexGeev(auto& routine, const T* a, T* values, T* left, T* right,
                              int32_t* info, const MatrixProblem& p, char* work) {
  T* copy = reinterpret_cast<T*>(work + p.matrices_offset);
  if (!PrepareFinite(copy, a, info, p)) return;
  const In n(p.n);
  routine(In(p.compute_left), In(p.compute_right), n, copy, n, values, left, n, right, n, work,
          In(p.work_size), work + p.real_work_offset, info, Length(), Length());
}

// Without sorting, the third argument is never called.
template <typename T>
HLOCC_INLINE void Gees(auto& routine, const T* a, T* t, T* z, int32_t* selected, int32_t* info,
                       const MatrixProblem& p, char* work, auto*... values) {
  if (!PrepareFinite(t, a, info, p)) return;
  const In n(p.n);
  WithRealWork<T>(p, work, [&](auto... real_work) {
    routine(In(p.mode), In('N'), nullptr, n, t, n, selected, values..., z, n, work, In(p.work_size),
            real_work..., work + p.integer_work_offset, info, Length(), Length());
  });
}

template <typename T>
HLOCC_INLINE void Geqp3(auto& routine, const T* a, const int32_t* fixed, T* reflectors,
                        int32_t* pivots, T* tau, const MatrixProblem& p, char* work) {
  Copy(pivots, fixed, p.n);
  if (!Prepare(reflectors, a, p)) return;
  int32_t info;
  WithRealWork<T>(p, work, [&](auto... real_work) {
    routine(In(p.m), In(p.n), reflectors, In(p.m), pivots, tau, work, In(p.work_size), real_work...,
            &info);
  });
}

}  // namespace

#define HLOCC_PROBLEM const MatrixProblem *p, char *work

// A routine has the name of its real form.
#define HLOCC_SYMMETRIC(prefix, T, eigenvalues, reduction)                              \
  HLOCC_ROUTINE(void, prefix##syevd)                                                    \
  (const T* a, T* vectors, void* values, int32_t* info, HLOCC_PROBLEM) {                \
    Syevd(prefix##eigenvalues, a, vectors, values, info, *p, work);                     \
  }                                                                                     \
  HLOCC_ROUTINE(void, prefix##sytrd)                                                    \
  (const T* a, T* reflectors, void* d, void* e, T* tau, int32_t* info, HLOCC_PROBLEM) { \
    if (!Prepare(reflectors, a, *p)) return;                                            \
    prefix##reduction(In(p->uplo), In(p->n), reflectors, In(p->n), d, e, tau, work,     \
                      In(p->work_size), info, Length());                                \
  }

#define HLOCC_REAL(prefix, T)                                                             \
  HLOCC_SYMMETRIC(prefix, T, syevd_, sytrd_)                                              \
  HLOCC_ROUTINE(void, prefix##geev)                                                       \
  (const T* a, T* real, T* imaginary, Complex<T>* left, Complex<T>* right, int32_t* info, \
   HLOCC_PROBLEM) {                                                                       \
    RealGeev(prefix##geev_, a, real, imaginary, left, right, info, *p, work);             \
  }                                                                                       \
  HLOCC_ROUTINE(void, prefix##gees)                                                       \
  (const T* a, T* t, T* z, T* real, T* imaginary, int32_t* selected, int32_t* info,       \
   HLOCC_PROBLEM) {                                                                       \
    Gees(prefix##gees_, a, t, z, selected, info, *p, work, real, imaginary);              \
  }

#define HLOCC_COMPLEX(prefix, T)                                                         \
  HLOCC_SYMMETRIC(prefix, T, heevd_, hetrd_)                                             \
  HLOCC_ROUTINE(void, prefix##geev)                                                      \
  (const T* a, T* values, T* left, T* right, int32_t* info, HLOCC_PROBLEM) {             \
    ComplexGeev(prefix##geev_, a, values, left, right, info, *p, work);                  \
  }                                                                                      \
  HLOCC_ROUTINE(void, prefix##gees)                                                      \
  (const T* a, T* t, T* z, T* values, int32_t* selected, int32_t* info, HLOCC_PROBLEM) { \
    Gees(prefix##gees_, a, t, z, selected, info, *p, work, values);                      \
  }

#define HLOCC_GENERAL(prefix, T)                                                              \
  HLOCC_ROUTINE(void, prefix##gesdd)                                                          \
  (const T* a, T* copy, void* values, T* u, T* vt, int32_t* info, HLOCC_PROBLEM) {            \
    Svd<true>(prefix##gesdd_, a, copy, values, u, vt, info, *p, work);                        \
  }                                                                                           \
  HLOCC_ROUTINE(void, prefix##gesvd)                                                          \
  (const T* a, T* copy, void* values, T* u, T* vt, int32_t* info, HLOCC_PROBLEM) {            \
    Svd<false>(prefix##gesvd_, a, copy, values, u, vt, info, *p, work);                       \
  }                                                                                           \
  HLOCC_ROUTINE(void, prefix##gehrd)                                                          \
  (const T* a, T* reflectors, T* tau, int32_t* info, HLOCC_PROBLEM) {                         \
    if (!Prepare(reflectors, a, *p)) return;                                                  \
    prefix##gehrd_(In(p->n), In(p->low), In(p->high), reflectors, In(p->n), tau, work,        \
                   In(p->work_size), info);                                                   \
  }                                                                                           \
  HLOCC_ROUTINE(void, prefix##geqp3)                                                          \
  (const T* a, const int32_t* fixed, T* reflectors, int32_t* pivots, T* tau, HLOCC_PROBLEM) { \
    Geqp3(prefix##geqp3_, a, fixed, reflectors, pivots, tau, *p, work);                       \
  }

HLOCC_FOR_REAL_TYPES(HLOCC_REAL)
HLOCC_FOR_COMPLEX_TYPES(HLOCC_COMPLEX)
HLOCC_FOR_LAPACK_TYPES(HLOCC_GENERAL)

}  // namespace hlocc::routines
