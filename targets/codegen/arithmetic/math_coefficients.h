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

// The same is 2 s + 2 s^3 / 3 + s^5 P(s^2).
// Relative error 7.3e-23.
inline constexpr double kLogTailF64[] = {
    0x1.9999999999996p-2,
    0x1.249249249304p-2,
    0x1.c71c71c57efccp-3,
    0x1.745d183308a89p-3,
    0x1.3b136283cc544p-3,
    0x1.1120bd6a74b72p-3,
    0x1.de322c21fe926p-4,
    0x1.eb1bf01e024fdp-4,
};

// sin(r) = r + r^3 P(r^2), for |r| <= pi / 4.
// Relative error 4.2e-09.
inline constexpr double kSineF32[] = {
    -0x1.555544p-3,
    0x1.1106c6p-7,
    -0x1.991be2p-13,
};
// Relative error 3.7e-18.
inline constexpr double kSineF64[] = {
    -0x1.5555555555548p-3,
    0x1.111111110f782p-7,
    -0x1.a01a019bf3be9p-13,
    0x1.71de355eae308p-19,
    -0x1.ae5e532e94136p-26,
    0x1.5d8d9daa68f75p-33,
};

// The same for tan(r) up to pi / 4, asin(r) up to 1 / 2, and atan(r) up to 1.
// Relative error 2.1e-08.
inline constexpr double kTangentF32[] = {
    0x1.5554cap-2,
    0x1.1131f6p-3,
    0x1.b4fdbap-5,
    0x1.9440c2p-6,
    0x1.655a34p-9,
    0x1.3b3932p-7,
};
// Relative error 1.2e-17.
inline constexpr double kTangentF64[] = {
    0x1.55555555554eep-2,
    0x1.111111111872cp-3,
    0x1.ba1ba1b438395p-5,
    0x1.664f49b1f1ea9p-6,
    0x1.226e114f8a9b3p-7,
    0x1.d6d9593771043p-9,
    0x1.7d59961484e5p-10,
    0x1.380975abe0f4dp-11,
    0x1.d1c0f7d477458p-13,
    0x1.1f935193067a6p-13,
    -0x1.c8f073a6ab034p-16,
    0x1.7a79542a94aeap-14,
    -0x1.7c01c2320e86dp-15,
    0x1.5fbdf6d2cfc71p-16,
};
// Relative error 4.9e-09.
inline constexpr double kArcsineF32[] = {
    0x1.5555cap-3,
    0x1.330158p-4,
    0x1.748d6p-5,
    0x1.8b878ep-6,
    0x1.59fef2p-5,
};
// Relative error 1.5e-17.
inline constexpr double kArcsineF64[] = {
    0x1.5555555555382p-3,
    0x1.333333337040bp-4,
    0x1.6db6db414d5edp-5,
    0x1.f1c72c9d61b83p-6,
    0x1.6e89ea8ea7781p-6,
    0x1.1c6c77cb0dd47p-6,
    0x1.c6f1e373f0be2p-7,
    0x1.8f12a23813184p-7,
    0x1.a9106828e625ep-8,
    0x1.41deb26b8849ap-6,
    -0x1.0ce1bd7aa95e1p-6,
    0x1.067e1b7570e2bp-5,
};
// Relative error 1.7e-08.
inline constexpr double kArctangentF32[] = {
    -0x1.5554dcp-2,
    0x1.9978e8p-3,
    -0x1.230a74p-3,
    0x1.b4dd86p-4,
    -0x1.354ep-4,
    0x1.61e726p-5,
    -0x1.0c0d92p-6,
    0x1.7e9018p-9,
};
// Relative error 4.6e-18.
inline constexpr double kArctangentF64[] = {
    -0x1.5555555555525p-2,
    0x1.9999999995517p-3,
    -0x1.249249237d6c9p-3,
    0x1.c71c717f68634p-4,
    -0x1.745d11a7c1cc5p-4,
    0x1.3b13664f23801p-4,
    -0x1.110e4ed298a9bp-4,
    0x1.e1bb8b2bf87f1p-5,
    -0x1.ae5dfa8a8299bp-5,
    0x1.82d940c5d8f9ap-5,
    -0x1.599fd34affc34p-5,
    0x1.2c25d2abeba0ap-5,
    -0x1.e9dec424b1a84p-6,
    0x1.681aec9ec0894p-6,
    -0x1.c74f3f36f86e7p-7,
    0x1.d75c813347268p-8,
    -0x1.79d8d0be10afdp-9,
    0x1.b36fef5d848a8p-11,
    -0x1.3ebc080c2e67ap-13,
    0x1.bb2669f6e1f79p-17,
};

// cos(r) = 1 + r^2 P(r^2), for |r| <= pi / 4.
// Relative error 7.2e-11.
inline constexpr double kCosineF32[] = {
    -0x1p-1,
    0x1.55553ap-5,
    -0x1.6c073ep-10,
    0x1.98ed1p-16,
};
// Relative error 4.0e-20.
inline constexpr double kCosineF64[] = {
    -0x1p-1,
    0x1.5555555555539p-5,
    -0x1.6c16c16c13b0ep-10,
    0x1.a01a019b2131ap-16,
    -0x1.27e4f723679bep-22,
    0x1.1ee967a15cf09p-29,
    -0x1.8f72b3d1020b2p-37,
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

// erf(x) = x + x P(x^2) up to 1, and 1 - exp(P(x - 1)) from there to 6.
// Relative error 7.3e-18.
inline constexpr double kErfF64[] = {
    0x1.06eba8214db68p-3,
    -0x1.812746b0379bdp-2,
    0x1.ce2f21a040cfdp-4,
    -0x1.b82ce311fa2b5p-6,
    0x1.565bccf91d638p-8,
    -0x1.c02db03bb867ep-11,
    0x1.f9a2ba75200fap-14,
    -0x1.f4ca4a41fc402p-17,
    0x1.b97fb3ebe1e09p-20,
    -0x1.5c066012802bep-23,
    0x1.d71599b91964cp-27,
    -0x1.ab9dc029a687ep-31,
};
// Relative error 3.1e-17.
inline constexpr double kLogErfcF64[] = {
    -0x1.d97fbf27aa2a2p+0,
    -0x1.51c9b0006c1c2p+1,
    -0x1.afabc11a301a7p-1,
    -0x1.5477f092b95dep-5,
    0x1.48c9d24ad3addp-7,
    -0x1.033f3ac996948p-9,
    0x1.f1a82e8f55fb5p-13,
    0x1.b9e3bc8fcf943p-16,
    -0x1.c9b8161f27a0fp-16,
    0x1.48742a04c8fcp-17,
    -0x1.2e49005b7d2d8p-19,
    0x1.3ca94fa7fb63cp-22,
    0x1.304583c0915a6p-27,
    -0x1.e5b5b4e8b874p-27,
    0x1.bfb1831311e8cp-29,
    -0x1.960e6b5911243p-32,
    0x1.38202e4d16b01p-36,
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
