#!/usr/bin/env python3
"""Fits the math functions' polynomials, and prints targets/codegen/arithmetic/math_coefficients.h.

Each is the weighted minimax fit, by Remez exchange on a grid, in 60-digit decimal arithmetic. The
weight turns an error of the polynomial into the relative error of the function that it serves.
"""

import math
import struct
from collections.abc import Callable
from decimal import Decimal, getcontext

getcontext().prec = 60
PI = Decimal("3.14159265358979323846264338327950288419716939937510582097494")
LN2 = Decimal(2).ln()
GRID_POINTS = 600

# Maps a point to the polynomial's variable, its target and the weight there.
Sample = tuple[Decimal, Decimal, Decimal]
Problem = Callable[[Decimal], Sample]


def solve(rows: list[list[Decimal]]) -> list[Decimal]:
    """Solves an augmented linear system by Gauss-Jordan elimination."""
    for i in range(len(rows)):
        pivot = max((abs(rows[k][i]), k) for k in range(i, len(rows)))[1]
        rows[i], rows[pivot] = rows[pivot], rows[i]
        rows[i] = [value / rows[i][i] for value in rows[i]]
        for k, row in enumerate(rows):
            if k != i:
                rows[k] = [a - row[i] * b for a, b in zip(row, rows[i], strict=True)]
    return [row[-1] for row in rows]


def alternating_peaks(errors: list[Decimal], count: int) -> list[int]:
    """The position of the largest error in each run of one sign."""
    peaks = [0]
    for i, error in enumerate(errors):
        if (error > 0) != (errors[peaks[-1]] > 0):
            peaks.append(i)
        elif abs(error) > abs(errors[peaks[-1]]):
            peaks[-1] = i
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def fit(problem: Problem, low: float, high: float, terms: int) -> tuple[list[Decimal], Decimal]:
    """The coefficients, lowest first, and the worst weighted error."""
    grid = [
        problem(Decimal(low + (high - low) * (i + 0.5) / GRID_POINTS)) for i in range(GRID_POINTS)
    ]
    peaks = [(2 * i + 1) * GRID_POINTS // (2 * terms + 2) for i in range(terms + 1)]
    for _ in range(20):
        rows = []
        for i, peak in enumerate(peaks):
            x, target, weight = grid[peak]
            rows.append([x**k for k in range(terms)] + [(-1) ** i / weight, target])
        coefficients = solve(rows)[:-1]
        errors = [
            (sum(c * x**k for k, c in enumerate(coefficients)) - target) * weight
            for x, target, weight in grid
        ]
        peaks = alternating_peaks(errors, terms + 1)
    return coefficients, max(abs(error) for error in errors)


def odd_series(x: Decimal, denominator: Callable[[int], int]) -> Decimal:
    return sum(((-1) ** k * x ** (2 * k + 1) / denominator(k) for k in range(200)), Decimal(0))


def expm1_problem(r: Decimal) -> Sample:
    value = r.exp() - 1
    return r, (value - r) / r**2, abs(r**2 / value)


def log_problem(s: Decimal) -> Sample:
    value = ((1 + s) / (1 - s)).ln()
    return s**2, (value - 2 * s) / s**3, s**3 / value


def log_tail_problem(s: Decimal) -> Sample:
    value = ((1 + s) / (1 - s)).ln()
    return s**2, (value - 2 * s - 2 * s**3 / 3) / s**5, s**5 / value


def odd_problem(function: Callable[[Decimal], Decimal]) -> Problem:
    def sample(r: Decimal) -> Sample:
        value = function(r)
        return r**2, (value - r) / r**3, r**3 / value

    return sample


def sine(x: Decimal) -> Decimal:
    return odd_series(x, lambda k: math.factorial(2 * k + 1))


def cosine_problem(r: Decimal) -> Sample:
    value = sine(PI / 2 - r)
    return r**2, (value - 1) / r**2, r**2 / value


def tangent(x: Decimal) -> Decimal:
    return sine(x) / sine(PI / 2 - x)


def arctangent(x: Decimal) -> Decimal:
    return 2 * odd_series(x / (1 + (1 + x**2).sqrt()), lambda k: 2 * k + 1)


def arcsine(x: Decimal) -> Decimal:
    return arctangent(x / (1 - x**2).sqrt())


def erf(x: Decimal) -> Decimal:
    return 2 / PI.sqrt() * odd_series(x, lambda k: math.factorial(k) * (2 * k + 1))


def damped_erf_problem(x: Decimal) -> Sample:
    y = erf(x) / (1 - erf(x) ** 2).sqrt()
    return x**2, y / x - 1, x / y / (1 + y**2)


def erf_problem(x: Decimal) -> Sample:
    return x**2, erf(x) / x - 1, x / erf(x)


def log_erfc_problem(x: Decimal) -> Sample:
    erfc = 1 - erf(x)
    return x - 1, erfc.ln(), erfc / (1 - erfc)


def split(value: Decimal, widths: list[int]) -> list[Decimal]:
    """Pieces with the given numbers of significant bits, whose sum is close to `value`."""
    pieces = []
    for width in widths:
        unit = Decimal(2) ** (math.frexp(value)[1] - width)
        pieces.append((value / unit).to_integral_value() * unit)
        value -= pieces[-1]
    return pieces


def print_table(name: str, values: list[Decimal], single: bool) -> None:
    numbers = [float(value) for value in values]
    if single:
        numbers = [struct.unpack("f", struct.pack("f", number))[0] for number in numbers]
    print(f"inline constexpr double {name}[] = {{")
    for number in numbers:
        mantissa, exponent = number.hex().split("p")
        print(f"    {mantissa.rstrip('0').rstrip('.')}p{exponent},")
    print("};")


def print_fit(name: str, problem: Problem, low: float, high: float, terms: int) -> None:
    coefficients, error = fit(problem, low, high, terms)
    print(f"// Relative error {float(error):.1e}.")
    print_table(name, coefficients, name.endswith("F32"))


def main() -> None:
    print("// Written by scripts/fit_math_coefficients.py. Coefficients are lowest first.")
    print("#pragma once\n\n// clang-format off\nnamespace hlocc::coefficients {")
    print("\n// exp(r) = 1 + r + r^2 P(r), for |r| <= log(2) / 2.")
    print_fit("kExpF32", expm1_problem, -0.347, 0.347, 5)
    print_fit("kExpF64", expm1_problem, -0.347, 0.347, 10)
    print("\n// log((1 + s) / (1 - s)) = 2 s + s^3 P(s^2), for |s| <= 3 - 2 sqrt(2).")
    print_fit("kLogF32", log_problem, 0, 0.1718, 3)
    print_fit("kLogForPower", log_problem, 0, 0.1718, 4)
    print_fit("kLogF64", log_problem, 0, 0.1718, 7)
    print("\n// The same is 2 s + 2 s^3 / 3 + s^5 P(s^2).")
    print_fit("kLogTailF64", log_tail_problem, 0, 0.1718, 8)
    print("\n// sin(r) = r + r^3 P(r^2), for |r| <= pi / 4.")
    print_fit("kSineF32", odd_problem(sine), 0, 0.795, 3)
    print_fit("kSineF64", odd_problem(sine), 0, 0.787, 6)
    print("\n// The same for tan(r) up to pi / 4, asin(r) up to 1 / 2, and atan(r) up to 1.")
    print_fit("kTangentF32", odd_problem(tangent), 0, 0.795, 6)
    print_fit("kTangentF64", odd_problem(tangent), 0, 0.787, 14)
    print_fit("kArcsineF32", odd_problem(arcsine), 0, 0.501, 5)
    print_fit("kArcsineF64", odd_problem(arcsine), 0, 0.501, 12)
    print_fit("kArctangentF32", odd_problem(arctangent), 0, 1.001, 8)
    print_fit("kArctangentF64", odd_problem(arctangent), 0, 1.001, 20)
    print("\n// cos(r) = 1 + r^2 P(r^2), for |r| <= pi / 4.")
    print_fit("kCosineF32", cosine_problem, 0, 0.795, 4)
    print_fit("kCosineF64", cosine_problem, 0, 0.787, 7)
    print("\n// erf(x) = y / sqrt(1 + y^2), where y = x + x P(x^2).")
    print_fit("kErfF32", damped_erf_problem, 0, 3.8, 10)
    print("\n// erf(x) = x + x P(x^2) up to 1, and 1 - exp(P(x - 1)) from there to 6.")
    print_fit("kErfF64", erf_problem, 0, 1.001, 12)
    print_fit("kLogErfcF64", log_erfc_problem, 0.995, 6, 17)
    print("\n// Constants in pieces. A short piece times a small integer is exact without fusing.")
    print_table("kLn2F32", split(LN2, [15, 24]), True)
    print_table("kLn2F64", split(LN2, [41, 53]), False)
    print_table("kPiF32", split(PI, [24] * 3), True)
    print_table("kPiF64", split(PI, [53] * 3), False)
    print_table("kShortPiF32", split(PI, [11] * 4 + [24]), True)
    print_table("kShortPiF64", split(PI, [33] * 3 + [53]), False)
    print("\n}  // namespace hlocc::coefficients\n// clang-format on")


if __name__ == "__main__":
    main()
