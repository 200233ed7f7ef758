/* The complex functions of libm, which libdevice lacks, with the special values of C's Annex G.
   Each takes the real and the imaginary part, as kernels pass them. The inverse functions follow
   Kahan's "Branch Cuts for Complex Elementary Functions". */

double exp(double x);
double log(double x);
double log1p(double x);
double sin(double x);
double cos(double x);
double sinh(double x);
double cosh(double x);
double tanh(double x);
double asinh(double x);
double atan2(double y, double x);
double hypot(double x, double y);

typedef _Complex double Complex;

#define COMPLEX(x, y) __builtin_complex((double)(x), (double)(y))
#define INF __builtin_inf()
#define NAN __builtin_nan("")
#define copysign __builtin_copysign
#define fabs __builtin_fabs
#define fma __builtin_fma
#define isfinite __builtin_isfinite
#define isinf __builtin_isinf
#define isnan __builtin_isnan
#define sqrt __builtin_sqrt

static const double kHalfPi = 1.57079632679489661923;
static const double kLog2 = 0.69314718055994530942;
static const double kLargestExponent = 709; /* Of which exp is finite. */

static Complex Swap(Complex z) { return COMPLEX(__imag__ z, __real__ z); }

/* e^x times (a + bi), where e^x alone would overflow. */
static Complex TimesHugeExp(double x, double a, double b) {
  const double root = exp(x / 2);
  return COMPLEX(root * a * root, root * b * root);
}

Complex cexp(double x, double y) {
  if (y == 0) return COMPLEX(exp(x), y);
  if (!isfinite(y))
    return x == -INF ? COMPLEX(0, copysign(0, y)) : COMPLEX(x == INF ? x : NAN, NAN);
  if (x > kLargestExponent) return TimesHugeExp(x, cos(y), sin(y));
  const double size = exp(x);
  return COMPLEX(size * cos(y), size * sin(y));
}

static double LogOfMagnitude(double x, double y) {
  const double a = fabs(x) > fabs(y) ? fabs(x) : fabs(y);
  const double b = fabs(x) > fabs(y) ? fabs(y) : fabs(x);
  if (a >= 0.5 && a < 2 && b <= a) { /* Near the unit circle, a^2 + b^2 - 1 cancels. */
    const double aa = a * a;
    const double bb = b * b;
    return log1p(((aa - 1) + bb) + (fma(a, a, -aa) + fma(b, b, -bb))) / 2;
  }
  const double scale = a > 0x1p1000 ? 0x1p-54 : a < 0x1p-1000 ? 0x1p54 : 1;
  return log(hypot(a * scale, b * scale)) + (scale == 1 ? 0 : copysign(54 * kLog2, 1 - scale));
}

Complex clog(double x, double y) { return COMPLEX(LogOfMagnitude(x, y), atan2(y, x)); }

Complex csqrt(double x, double y) {
  if (isinf(y)) return COMPLEX(INF, y);
  if (x == INF) return COMPLEX(INF, isnan(y) ? y : copysign(0, y));
  if (x == -INF) return COMPLEX(isnan(y) ? y : 0, copysign(INF, y));
  if (x == 0 && y == 0) return COMPLEX(0, y);
  const double size = fabs(x) + fabs(y);
  const double root_scale = size > 0x1p1000 ? 0.5 : size < 0x1p-1000 ? 0x1p54 : 1;
  const double scale = root_scale * root_scale;
  const double larger = sqrt((fabs(x) * scale + hypot(x * scale, y * scale)) / 2) / root_scale;
  const double smaller = fabs(y) / (2 * larger);
  return x >= 0 ? COMPLEX(larger, copysign(smaller, y)) : COMPLEX(smaller, copysign(larger, y));
}

Complex csinh(double x, double y) {
  if (y == 0) return COMPLEX(sinh(x), y);
  if (!isfinite(y)) return COMPLEX(x == 0 ? x : isinf(x) ? INF : NAN, NAN);
  if (fabs(x) > kLargestExponent)
    return TimesHugeExp(fabs(x), copysign(0.5, x) * cos(y), sin(y) / 2);
  return COMPLEX(sinh(x) * cos(y), cosh(x) * sin(y));
}

Complex ccosh(double x, double y) {
  if (y == 0) return COMPLEX(cosh(x), copysign(1, x) * y);
  if (!isfinite(y)) return COMPLEX(isinf(x) ? INF : NAN, x == 0 ? 0 : NAN);
  if (fabs(x) > kLargestExponent)
    return TimesHugeExp(fabs(x), cos(y) / 2, copysign(0.5, x) * sin(y));
  return COMPLEX(cosh(x) * cos(y), sinh(x) * sin(y));
}

Complex ctanh(double x, double y) {
  if (y == 0) return COMPLEX(tanh(x), y);
  if (!isfinite(y))
    return isinf(x) ? COMPLEX(copysign(1, x), copysign(0, y)) : COMPLEX(x == 0 ? x : NAN, NAN);
  const double sine = sin(y);
  const double cosine = cos(y);
  if (fabs(x) > 22) return COMPLEX(copysign(1, x), 4 * sine * cosine * exp(-2 * fabs(x)));
  const double s = sinh(x);
  const double denominator = s * s + cosine * cosine;
  return COMPLEX(s * cosh(x) / denominator, sine * cosine / denominator);
}

Complex csin(double x, double y) { return Swap(csinh(y, x)); }
Complex ccos(double x, double y) { return ccosh(-y, x); }
Complex ctan(double x, double y) { return Swap(ctanh(y, x)); }

/* Whether 1 is lost beside the square of the number. */
static int IsLarge(double x, double y) { return fabs(x) > 0x1p30 || fabs(y) > 0x1p30; }

/* The imaginary part of asin. `below` and `above` are the roots of 1 - z and 1 + z. */
static double Height(double x, double y, Complex below, Complex above) {
  if (IsLarge(x, y)) return copysign(LogOfMagnitude(x, y) + kLog2, y);
  return copysign(asinh(__real__ below * __imag__ above - __imag__ below * __real__ above), y);
}

Complex casin(double x, double y) {
  const Complex below = csqrt(1 - x, -y);
  const Complex above = csqrt(1 + x, y);
  const double width =
      IsLarge(x, y) ? fabs(y) : __real__ below * __real__ above - __imag__ below * __imag__ above;
  return COMPLEX(x == 0 ? x : atan2(x, width), Height(x, y, below, above));
}

Complex cacos(double x, double y) {
  const Complex below = csqrt(1 - x, -y);
  const Complex above = csqrt(1 + x, y);
  const double angle =
      IsLarge(x, y) ? atan2(fabs(y), x) : 2 * atan2(__real__ below, __real__ above);
  return COMPLEX(x == 0 ? kHalfPi : angle, -Height(x, y, below, above));
}

Complex casinh(double x, double y) { return Swap(casin(y, x)); }

Complex cacosh(double x, double y) {
  const Complex z = cacos(x, y);
  return COMPLEX(fabs(__imag__ z), copysign(__real__ z, y));
}

Complex catanh(double x, double y) {
  const double right_angle = isnan(y) ? y : copysign(kHalfPi, y);
  if (isinf(x) || isinf(y)) return COMPLEX(copysign(0, x), right_angle);
  if (x == 0) return COMPLEX(x, atan2(y, 1));
  if (fabs(x) > 0x1p500 || fabs(y) > 0x1p500) {
    const double half_size = hypot(x / 2, y / 2);
    return COMPLEX(x / 4 / half_size / half_size, isnan(x) ? x : right_angle);
  }
  const double a = fabs(x);
  const double real = a == 1 && fabs(y) < 0x1p-500 ? (kLog2 - log(fabs(y))) / 2
                                                   : log1p(4 * a / ((1 - a) * (1 - a) + y * y)) / 4;
  return COMPLEX(copysign(real, x), atan2(2 * y, (1 - a) * (1 + a) - y * y) / 2);
}
