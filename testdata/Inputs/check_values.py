"""usage: check-values FILE [FLAGS...]

Runs a module in every way that hlocc can, and checks the values that its comments state:

    x = f32[2] constant({1, 4})
    y = f32[2] negate(x)  // == {-1, -4}
    z = f32[2] log(x)     // ~= {0, 1.386294}

A comment belongs to the last instruction of the entry before it, and may go on over several lines.
Only its numbers count. `==` wants the same value, with the sign of a zero; `~=` allows an error of
2e-5, or of 1e-12 in double precision, relative to the larger of the value and 1.

The entry comes last and has no parameters and no ROOT. Its constant arrays are passed as arguments,
so that no pass can fold what is under test; one more run leaves them in place.

Without the CUDA Toolkit, a module that needs its libdevice is not run on the simulated GPU.
"""

import math
import os
import re
import subprocess
import sys
from dataclasses import dataclass

RUNS = [
    ["--target=interpreter"],
    ["--target=interpreter", "--passes=lower", "--verify-each"],
    ["--target=cpu"],
    ["--target=cpu", "--no-opt"],
    ["--target=gpu-sim"],
    ["--target=gpu-sim", "--no-opt"],
]
FOLDED_RUN = ["--target=cpu"]

NO_LIBDEVICE = "libdevice was not found"
SEPARATOR = "7654321234567"
NUMBER = re.compile(r"true|false|nan|-?inf|-?\d[\d.]*(?:e[-+]?\d+)?")
NOT_NUMBERS = re.compile(r"\w+\[[^\]]*\]|(?<=nan)\(0x\w+\)")  # Shapes, and the payloads of NaNs.


@dataclass
class Check:
    name: str
    line: int
    exact: bool
    wanted: list[str]


def read_checks(lines: list[str]) -> list[Check]:
    checks: dict[str, Check] = {}
    name = ""
    for number, line in enumerate(lines, 1):
        if instruction := re.match(r"\s*([\w.]+) = ", line):
            name = instruction[1]
        if comment := re.search(r"// (==|~=) (.*)", line):
            check = checks.setdefault(name, Check(name, number, comment[1] == "==", []))
            check.wanted += NUMBER.findall(comment[2])
    return list(checks.values())


def with_root(text: str, checks: list[Check]) -> str:
    """Makes the entry return the checked values, with a separator after each."""
    names = ", ".join(f"{check.name}, separator" for check in checks)
    root = f"separator = s64[] constant({SEPARATOR})\nROOT checked = tuple({names})\n}}\n"
    return text[: text.rindex("\n}") + 1] + root


def with_parameters(text: str) -> tuple[str, list[str]]:
    """Returns the module and the flags that give its parameters their values."""
    flags: list[str] = []

    def replace(constant: re.Match[str]) -> str:
        flags.append(f"--input={constant[1]} {constant[3]}")
        return f"{constant[1]}{constant[2] or ''} parameter({len(flags) - 1})"

    before, entry = text.split("ENTRY")
    array = r"(\w+\[[\d,]+\])(\{[\d,]+\})? constant\((\{.*\})\)"
    return f"{before}ENTRY{re.sub(array, replace, entry)}", flags


def agrees(wanted: str, got: str, tolerance: float) -> bool:
    if wanted == got or {wanted, got} & {"true", "false", "nan"}:
        return wanted == got
    if tolerance > 0:
        return math.isclose(float(wanted), float(got), rel_tol=tolerance, abs_tol=tolerance)
    # Integers beyond 2**53 may differ although they are the same as floats.
    both_integers = wanted.lstrip("-").isdigit() and got.lstrip("-").isdigit()
    return not both_integers and repr(float(wanted)) == repr(float(got))


def run(text: str, flags: list[str]) -> list[str] | None:
    """The text of each checked value, or None if the run needs a toolkit that is not there."""
    command = ["hlocc", "run", "-", "--full", *flags]
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    print(done.stderr, end="", file=sys.stderr)
    if NO_LIBDEVICE in done.stderr and "HLOCC_TESTS_HAVE_CUDA" not in os.environ:
        return None
    return done.stdout.split(SEPARATOR)[:-1] if done.returncode == 0 else []


def failures(checks: list[Check], values: list[str]) -> list[str]:
    if len(values) != len(checks):
        return ["1: the run failed"]
    found = []
    for check, value in zip(checks, values, strict=True):
        got = NUMBER.findall(NOT_NUMBERS.sub("", value))
        tolerance = 0 if check.exact else 1e-12 if re.search(r"(f64|c128)\[", value) else 2e-5
        pairs = zip(check.wanted, got, strict=False)
        if len(got) != len(check.wanted) or not all(agrees(w, g, tolerance) for w, g in pairs):
            found.append(
                f"{check.line}: {check.name} is {' '.join(got)}, not {' '.join(check.wanted)}"
            )
    return found


def main(path: str, *extra: str) -> int:
    with open(path, encoding="utf-8") as file:
        text = file.read()
    checks = read_checks(text.splitlines())
    if not checks:
        sys.exit(f"{path} states no values")
    folded = with_root(text, checks)
    module, inputs = with_parameters(folded)
    results = [(flags, run(module, [*flags, *inputs, *extra])) for flags in RUNS]
    results.append((FOLDED_RUN, run(folded, [*FOLDED_RUN, *extra])))
    errors = [
        f"{path}:{failure} ({' '.join(flags)})"
        for flags, values in results
        if values is not None
        for failure in failures(checks, values)
    ]
    print(*errors, sep="\n", file=sys.stderr)
    return 1 if errors else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
