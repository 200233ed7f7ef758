// Written by scripts/fit_math_coefficients.py. Coefficients are lowest first.
#pragma once

// clang-format off
namespace hlocc::coefficients {

// exp(r) = 1 + r + r^2 P(r), for |r| <= log(2) / 2.
// Relative error 1.3e-08.
inline constexpr double kExpF32[] = {
    0x1.fffffep-2,
    0x1.5554bp-3,
    0x1.555672p-5,
    0x1.12272ap-7,
    0x1.6bec2ap-10,
};
// Relative error 1.8e-17.
inline constexpr double kExpF64[] = {
    0x1.0000000000005p-1,
    0x1.555555555553ap-3,
    0x1.55555555522f1p-5,
    0x1.1111111118f3bp-7,
    0x1.6c16c17ecba14p-10,
    0x1.a01a01752a2e6p-13,
    0x1.a019a7a286cc5p-16,
    0x1.71de880670a7cp-19,
    0x1.28a1aa6827398p-22,
    0x1.ae6b52da525d2p-26,
};

// log((1 + s) / (1 - s)) = 2 s + s^3 P(s^2), for |s| <= 3 - 2 sqrt(2).
// Relative error 8.1e-10.
inline constexpr double kLogF32[] = {
    0x1.55557ap-1,
    0x1.995eb2p-2,
    0x1.31e44ep-2,
};
// Relative error 4.8e-12.
inline constexpr double kLogForPower[] = {
    0x1.555554fd8991cp-1,
    0x1.999a7ac6a974ep-2,
    0x1.2438c34e430e9p-2,
    0x1.e2fa19bc8c28cp-3,
};
// Relative error 1.2e-18.
inline constexpr double kLogF64[] = {
    0x1.5555555555593p-1,
    0x1.999999997fc8p-2,
    0x1.24924942058f2p-2,
    0x1.c71c51f65461ap-3,
    0x1.74664349c936dp-3,
    0x1.39a13e03b3c21p-3,
    0x1.2f0abc980d387p-3,
};

// sin(r) = r + r^3 P(r^2), for |r| <= pi / 2.
// Relative error 6.6e-09.
inline constexpr double kSineF32[] = {
    -0x1.55554cp-3,
    0x1.110eb6p-7,
    -0x1.9f6a4cp-13,
    0x1.5d696p-19,
};
// Relative error 2.8e-19.
inline constexpr double kSineF64[] = {
    -0x1.5555555555555p-3,
    0x1.11111111110c1p-7,
    -0x1.a01a01a0148d1p-13,
    0x1.71de3a5288596p-19,
    -0x1.ae6454cb9bb2dp-26,
    0x1.6123cb3a9360cp-33,
    -0x1.ae43224211874p-41,
    0x1.882a22fc922e4p-49,
};

// erf(x) = y / sqrt(1 + y^2), where y = x + x P(x^2).
// Relative error 7.6e-09.
inline constexpr double kErfF32[] = {
    0x1.06eba6p-3,
    0x1.5e6f9ap-2,
    0x1.498da2p-4,
    0x1.9ea00cp-7,
    0x1.69a8bcp-10,
    0x1.328652p-13,
    0x1.a59c12p-18,
    0x1.13adfep-19,
    -0x1.269b72p-23,
    0x1.d3137ep-27,
};

// Constants in pieces. A short piece times a small integer is exact without fusing.
inline constexpr double kLn2F32[] = {
    0x1.62e4p-1,
    0x1.7f7d1cp-20,
};
inline constexpr double kLn2F64[] = {
    0x1.62e42fefa4p-1,
    -0x1.8432a1b0e2634p-43,
};
inline constexpr double kPiF32[] = {
    0x1.921fb6p+1,
    -0x1.777a5cp-24,
    -0x1.ee59dap-49,
};
inline constexpr double kPiF64[] = {
    0x1.921fb54442d18p+1,
    0x1.1a62633145c07p-53,
    -0x1.f1976b7ed8fbcp-109,
};
inline constexpr double kShortPiF32[] = {
    0x1.92p+1,
    0x1.fb4p-11,
    0x1.444p-23,
    0x1.68cp-38,
    0x1.1a6264p-53,
};
inline constexpr double kShortPiF64[] = {
    0x1.921fb544p+1,
    0x1.0b4611a6p-33,
    0x1.3198a2ep-68,
    0x1.b839a252049c1p-103,
};

}  // namespace hlocc::coefficients
// clang-format on
