"""Runs the stages on the GPU machine, the most telling first, each in its share of the time."""

import argparse
import ctypes.util
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import checks
from corpus import check_corpus
from stage import HLOCC, ROOT, Report, Stage
from timing import time_workloads

# Each with its weight in the sharing of the time that is left.
STAGES: dict[str, tuple[Callable[[Stage], None], int]] = {
    "workloads": (time_workloads, 9),
    "corpus": (check_corpus, 4),
    "sanitizer": (checks.check_under_sanitizer, 3),
    "fuzz": (checks.fuzz, 1),
    "tests": (checks.check_tests, 3),
}
ARCHITECTURES = [75, 80, 86, 87, 89, 90, 100, 103, 110, 120]


def describe_machine(options: argparse.Namespace) -> dict[str, object]:
    gpu, capability = "the simulator, so the times mean nothing", 90
    if not options.simulate:
        query = [
            "nvidia-smi",
            "--query-gpu=name,driver_version,compute_cap",
            "--format=csv,noheader",
        ]
        first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
        try:
            text = subprocess.check_output([*query, f"--id={first}"], text=True, timeout=30)
        except (OSError, subprocess.SubprocessError) as error:
            sys.exit(f"no GPU was found: {error}")
        name, driver, version = text.strip().split(", ")
        gpu, capability = f"{name}, driver {driver}", int(re.sub(r"\D", "", version))
    known = max((sm for sm in ARCHITECTURES if sm <= capability), default=capability)
    has_lapack = any(map(ctypes.util.find_library, ["openblas", "flexiblas", "lapack"]))
    return {"gpu": gpu, "architecture": f"sm_{known}", "has_lapack": has_lapack}


def conclude(stage: Stage, seconds: float) -> bool:
    """Running out of time is no failure, unless a stage has finished nothing."""
    passed, failed = len(stage.passed), len(stage.failures)
    unreached = max(stage.planned - passed - failed, 0)
    is_ok = not failed and (passed > 0 or bool(stage.skipped))
    counts = f"{passed} passed, {failed} failed, {unreached} not reached, in {seconds:.0f} s"
    verdict = f"{'ok' if is_ok else 'FAILED'}: {counts}"
    stage.report.say(f"{stage.name}: {f'skipped: {stage.skipped}' if stage.skipped else verdict}")
    outcome = {"passed": passed, "not_reached": unreached, "failures": stage.failures}
    stage.report.results.setdefault("stages", {})[stage.name] = outcome | {"seconds": seconds}
    stage.report.save()
    return is_ok


def run(options: argparse.Namespace) -> int:
    end = time.monotonic() + options.seconds
    if not (ROOT / "workloads").is_dir():
        sys.exit("run this from the unpacked archive that `scripts/gpu_check pack` writes")
    packed = list(STAGES) if (ROOT / "testdata").is_dir() else ["workloads"]
    names = list(dict.fromkeys(options.only or packed))
    if not set(names) <= set(packed):
        sys.exit("this archive was packed with --only-workloads")
    if options.xla_results and not options.xla_results.is_file():
        sys.exit(f"{options.xla_results} does not exist")
    if options.simulate:
        os.environ["LD_LIBRARY_PATH"] = str(HLOCC.parent / "simulated_driver")
        os.environ["HLOCC_SIM_ARCH"] = "sm_90"
    report = Report(options.logs)
    report.results |= describe_machine(options)
    report.say(f"On {report.results['gpu']}, as {report.results['architecture']}")
    if not report.results["has_lapack"]:
        report.say("There is no LAPACK here, so whatever calls it is left out.")
    passed = True
    for number, name in enumerate(names):
        check, weight = STAGES[name]
        start = time.monotonic()
        share = (end - start) * weight / sum(STAGES[later][1] for later in names[number:])
        with tempfile.TemporaryDirectory() as work:
            stage = Stage(name, options, report, start + share, Path(work))
            check(stage)
        passed &= conclude(stage, time.monotonic() - start)
    return 0 if passed else 1
