"""The checks, as they run on the GPU machine.

Each stage gets a share of the time that is left, and says how far it got. Running out of time is no
failure, unless a stage finished nothing. Each has a log with all that it printed.
"""

import argparse
import os
import random
import re
import shutil
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
HLOCC = ROOT / "build" / "hlocc"
JOBS = len(os.sched_getaffinity(0))
Command = list[str | Path]


@dataclass
class Outcome:
    passed: bool
    summary: str


@dataclass
class Stage:
    options: argparse.Namespace
    log: Path
    deadline: float

    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def call(self, command: Command, env: Mapping[str, str] = {}) -> tuple[int | None, str]:
        """The exit status, or None at the deadline, and what the command printed."""
        if self.seconds_left() <= 0:
            return None, ""
        with subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**os.environ, **env},
            start_new_session=True,
            text=True,
            errors="replace",
        ) as process:
            try:
                text, status = process.communicate(timeout=self.seconds_left())[0], process.wait()
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                text, status = process.communicate()[0], None
        with self.log.open("a") as log:
            log.write(f"$ {' '.join(map(str, command))}\n{text}exit status: {status}\n\n")
        return status, text

    def call_each(self, commands: Mapping[str, Command], jobs: int = JOBS) -> Outcome:
        with ThreadPoolExecutor(jobs) as pool:
            statuses = [status for status, _ in pool.map(self.call, commands.values())]
        failed = [name for name, status in zip(commands, statuses, strict=True) if status]
        return tally(statuses.count(0), failed, statuses.count(None))


def tally(passed: int, failed: list[str], unfinished: int) -> Outcome:
    summary = f"{passed} passed, {len(failed)} failed, {unfinished} not finished in time"
    return Outcome(passed > 0 and not failed, "\n  ".join([summary, *failed[:10]]))


def shuffled(paths: list[Path]) -> list[Path]:
    """Any start of the result is a fair sample, and the same one each time."""
    return random.Random(0).sample(sorted(paths), len(paths))


def against_interpreter(module: Path) -> Command:
    return [HLOCC, "run", module, "--target=gpu", "--reference=interpreter"]


def find_tests(pattern: str) -> list[Path]:
    """Leaves out those that call LLVM's larger programs."""
    tests = [p for p in (ROOT / "testdata").rglob("*") if p.suffix in (".hlo", ".test")]
    texts = {p: p.read_text(errors="replace") for p in tests if "Inputs" not in p.parts}
    return [p for p, text in texts.items() if re.search(pattern, text) and "llvm-" not in text]


def check_tests(stage: Stage) -> Outcome:
    """The lit tests that use the simulator, with the GPU in its place."""
    settings = (ROOT / "testdata" / "lit.site.cfg.py.in").read_text()
    for name, value in {
        "PROJECT_BINARY_DIR": ROOT / "build",
        "PROJECT_SOURCE_DIR": ROOT,
        "LLVM_TOOLS_BINARY_DIR": ROOT / "llvm",
        "CMAKE_C_COMPILER": "cc",
        "CMAKE_CXX_COMPILER": "c++",
        "CMAKE_COMMAND": "cmake",
    }.items():
        settings = settings.replace(f"@{name}@", str(value))
    site = ROOT / "build" / "testdata"
    site.mkdir(exist_ok=True)
    (site / "lit.site.cfg.py").write_text(re.sub(r"@\w+@", "", settings))
    found = find_tests("--target=gpu-sim|check-values|%with_driver")
    tests = [site / path.relative_to(ROOT / "testdata") for path in found]
    lit = "from lit.main import main; main()"
    libraries = [str(ROOT / "llvm" / "lib"), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
    _, text = stage.call(
        [sys.executable, "-u", "-c", lit, "-v", "-Dgpu=installed", f"-j{JOBS}", *tests],
        {"PYTHONPATH": str(ROOT / "llvm" / "python"), "LD_LIBRARY_PATH": ":".join(libraries)},
    )
    results = re.findall(r"^([A-Z]+): hlocc :: (\S+)", text, re.MULTILINE)
    failed = [name for result, name in results if result not in ("PASS", "UNSUPPORTED")]
    return tally([result for result, _ in results].count("PASS"), failed, len(tests) - len(results))


def run_own_runner(stage: Stage, runner: Path) -> Outcome:
    """Each sample's time shows how large a one still fits. The runner's last line counts cases."""
    count, passed, summary = 4 * JOBS, True, ""
    while True:
        before = stage.seconds_left()
        command: Command = [sys.executable, runner, "--hlocc", HLOCC, f"--sample={count}"]
        status, text = stage.call([*command, "--", "--target=gpu"])
        if status is None:
            return Outcome(passed and bool(summary), summary or "no sample finished in time")
        passed, summary = passed and status == 0, text.strip().split("\n")[-1]
        fitting = int(0.8 * count * stage.seconds_left() / (before - stage.seconds_left()))
        if fitting <= count or sum(map(int, re.findall(r"\d+", summary))) < count:
            return Outcome(passed, summary)
        count = fitting


def check_corpora(stage: Stage) -> Outcome:
    corpora = sorted(ROOT.glob("corpora/*"))
    outcomes = []
    for number, corpus in enumerate(corpora):
        share = stage.seconds_left() / (len(corpora) - number)
        part = Stage(stage.options, stage.log, time.monotonic() + share)
        if (corpus / "run.py").exists():
            outcomes.append(run_own_runner(part, corpus / "run.py"))
        else:
            modules = shuffled(list(corpus.rglob("*.hlo")))
            outcomes.append(part.call_each({m.name: against_interpreter(m) for m in modules}))
    lines = [f"{c.name}: {o.summary}" for c, o in zip(corpora, outcomes, strict=True)]
    return Outcome(all(o.passed for o in outcomes), "\n  ".join(lines) or "skipped: none is packed")


def check_under_sanitizer(stage: Stage) -> Outcome:
    """The tests that are one module compared with the interpreter, under each tool."""
    sanitizer = shutil.which("compute-sanitizer")
    if sanitizer is None:
        return Outcome(True, "skipped: compute-sanitizer is not on PATH")
    plain = r"RUN: hlocc run %s --target=gpu-sim --reference=interpreter( > /dev/null)?\n"
    commands: dict[str, Command] = {}
    for module in shuffled(find_tests(plain)):
        for tool in ["memcheck", "racecheck", "initcheck", "synccheck"]:
            flags = [f"--tool={tool}", "--error-exitcode=9"]
            commands[f"{tool} {module.name}"] = [sanitizer, *flags, *against_interpreter(module)]
    return stage.call_each(commands, max(JOBS // 2, 1))


def time_workloads(stage: Stage) -> Outcome:
    script = Path(__file__).with_name("workloads.py")
    platform = "cpu" if stage.options.simulate else "gpu"
    arguments: Command = [ROOT / "workloads", HLOCC, platform, stage.options.filter]
    status, text = stage.call(
        [sys.executable, "-u", script, "compare", *arguments],
        {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"},
    )
    lines = re.findall(r"^(?:JAX |\S+ +hlocc |\S+ +FAILED).*", text, re.MULTILINE)
    ratios = [float(ratio) for ratio in re.findall(r"XLA / hlocc (\S+)", text)]
    if not ratios:
        return Outcome(False, "\n  ".join(["nothing was compared", *text.splitlines()[-10:]]))
    summary = f"XLA / hlocc is {statistics.geometric_mean(ratios):.3g} over {len(ratios)} workloads"
    if status is None:
        summary += "; the rest did not finish in time"
    return Outcome(not status and "FAILED" not in text, "\n  ".join([summary, *lines]))


# Each with its weight in the sharing of time.
STAGES: dict[str, tuple[Callable[[Stage], Outcome], int]] = {
    "tests": (check_tests, 4),
    "corpus": (check_corpora, 4),
    "sanitizer": (check_under_sanitizer, 2),
    "workloads": (time_workloads, 8),
}


def run(options: argparse.Namespace) -> int:
    if not (ROOT / "workloads").is_dir():
        sys.exit("run this from the unpacked archive that `scripts/gpu_check pack` writes")
    end = time.monotonic() + options.seconds
    options.logs.mkdir(parents=True, exist_ok=True)
    for name in ["device", *STAGES]:
        (options.logs / f"{name}.txt").unlink(missing_ok=True)
    if options.simulate:
        os.environ["LD_LIBRARY_PATH"] = str(ROOT / "build" / "simulated_driver")
        print("The simulator stands in for the GPU, so the times mean nothing.")

    probe = Stage(options, options.logs / "device.txt", end)
    if shutil.which("nvidia-smi"):
        print(probe.call(["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv"])[1])
    status, text = probe.call(against_interpreter(ROOT / "testdata" / "examples" / "mlp.hlo"))
    if status != 0:
        sys.exit(f"hlocc cannot run even a small module on this GPU:\n{text}")

    names = [name for name in STAGES if name in (options.only or STAGES)]
    passed = True
    for number, name in enumerate(names):
        check, weight = STAGES[name]
        start = time.monotonic()
        share = (end - start) * weight / sum(STAGES[later][1] for later in names[number:])
        outcome = check(Stage(options, options.logs / f"{name}.txt", start + share))
        verdict = "ok" if outcome.passed else "FAILED"
        print(f"{name}: {verdict} after {time.monotonic() - start:.0f} s: {outcome.summary}")
        passed &= outcome.passed
    print(f"The logs are in {options.logs}.")
    return 0 if passed else 1
