"""Checks the simulator's Hopper against what does not depend on our reading of the manual.

triton, cutlass  Runs their kernels, which are right on a card, and compares with NumPy. Then
                 plants errors in the PTX of some, each of which must fault or change the result.
card             Runs small kernels on the simulator and on an sm_90 card, and compares bytes.
"""

import argparse
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from cases import PLANTED_ERRORS, Case
from driver import INVALID_PTX, Device, DriverError

# Those in which errors are planted.
VICTIMS = r"fp16-fp32/kk/128x64x128B|attention/by_pointers/fp16|^tma_|^cp_async"


def judge(simulator: Path, case: Case, ptx: str) -> tuple[str, str]:
    """Returns `right`, `wrong`, `fault` or `refused`, and what the simulator printed."""
    with tempfile.TemporaryFile("w+") as log:
        stderr = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            with Device(str(simulator)) as device:
                verdict = "right" if case.is_right(device, ptx) else "wrong"
        except DriverError as error:
            verdict = "refused" if error.code <= INVALID_PTX else "fault"
            os.write(2, str(error).encode())
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
        log.seek(0)
        return verdict, log.read().removeprefix("gpu-sim: ").rstrip()


def check(cases: Iterator[tuple[str, Callable[[], Case]]], options: argparse.Namespace) -> bool:
    failures = kernels = planted = 0
    for name, build in cases:
        if not re.search(options.only, name):
            continue
        case = build()
        if options.keep:
            (options.keep / f"{name.replace('/', '_')}.ptx").write_text(case.ptx)
        verdict, message = judge(options.simulator, case, case.ptx)
        print(f"{verdict:8}{name} {message}")
        kernels += 1
        failures += verdict != "right"
        if verdict != "right" or not re.search(VICTIMS, name):
            continue
        for error in PLANTED_ERRORS:
            if (ptx := error.plant(case.ptx)) == case.ptx:
                continue
            verdict, message = judge(options.simulator, case, ptx)
            caught = verdict in ("wrong", "fault")
            summary = message.partition("\n")[0]
            print(f"  {'caught' if caught else 'MISSED'}  {error.name}: {summary or verdict}")
            planted += 1
            failures += not caught
    print(f"{kernels} kernels and {planted} planted errors: {failures} failures")
    return failures == 0 and kernels > 0


def main() -> bool:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("against", choices=["triton", "cutlass", "card"])
    built = Path(__file__).resolve().parents[2] / "build" / "libhlocc_gpu_sim.so"
    parser.add_argument("--simulator", type=Path, default=built)
    parser.add_argument("--include", type=Path, help="CUTLASS's include folder")
    parser.add_argument("--driver", default="libcuda.so.1", help="the card's")
    parser.add_argument("--only", default="", help="a pattern for the names of the kernels")
    parser.add_argument("--keep", type=Path, help="a folder for their PTX, and for what nvcc makes")
    options = parser.parse_args()
    options.simulator = options.simulator.resolve()
    # Each needs packages that the others do not.
    if options.against == "card":
        import probes

        return probes.compare(str(options.simulator), options.driver, options.only)
    if options.against == "triton":
        import triton_cases

        return check(triton_cases.cases(), options)
    if options.include is None:
        parser.error("cutlass needs --include")
    import cutlass_cases

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(options.keep or temporary).resolve()
        cases = cutlass_cases.cases(options.include.resolve(), options.simulator, folder)
        return check(cases, options)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
