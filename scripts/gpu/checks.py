"""The stages `tests`, `sanitizer` and `fuzz`."""

import random
import re
import shutil
import sys
from os import environ, pathsep
from pathlib import Path

from stage import CORES, HLOCC, ONE_QUEUE, PROCESSES, ROOT, Command, Stage, complaint, in_parallel
from timing import packed_workloads

TESTS = ROOT / "testdata"
SECONDS_FOR_A_TEST, SECONDS_FOR_A_SANITIZER = 120, 120
MODULES_FOR_A_SANITIZER = 12


def find_tests(pattern: str) -> dict[Path, str]:
    """Those of the GPU's own folder first. Leaves out any that call LLVM's larger programs."""
    paths = [p for p in sorted(TESTS.rglob("*")) if p.suffix in (".hlo", ".test")]
    random.Random(0).shuffle(paths)
    paths.sort(key=lambda path: path.relative_to(TESTS).parts[0] != "gpu")
    texts = {p: p.read_text(errors="replace") for p in paths if "Inputs" not in p.parts}
    return {
        p: text for p, text in texts.items() if re.search(pattern, text) and "llvm-" not in text
    }


def configure_lit() -> Path:
    settings = (TESTS / "lit.site.cfg.py.in").read_text()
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
    return site


def check_tests(stage: Stage) -> None:
    """The lit tests that use the simulator, with the GPU in its place."""
    site = configure_lit()
    libraries = [str(ROOT / "llvm" / "lib"), *filter(None, [environ.get("LD_LIBRARY_PATH")])]
    env = {"PYTHONPATH": str(ROOT / "llvm" / "python"), "LD_LIBRARY_PATH": pathsep.join(libraries)}
    lit: Command = [sys.executable, "-c", "from lit.main import main; main()"]
    tests = [
        path.relative_to(TESTS)
        for path, text in find_tests("--target=gpu-sim|check-values|%with_driver").items()
        if not re.search(r"REQUIRES:.*\bsimulator\b", text)
        and (stage.report.results["has_lapack"] or "lapack_" not in text)
    ]

    def check(test: Path) -> None:
        command: Command = [*lit, "-v", "-Dgpu=installed", "-j1", site / test]
        status, text = stage.call(command, SECONDS_FOR_A_TEST, env)
        if status is not None:
            stage.record(str(test), complaint(text) if status else None)

    stage.planned = len(tests)
    in_parallel(check, tests, CORES)


def sanitizer_batches() -> list[Command]:
    """Flags and modules: the small workloads, and then the tests that are one module. Both are
    planned for this GPU."""
    groups: dict[tuple[str, ...], list[Path]] = {}
    for workload in packed_workloads("small"):
        if workload.stem.parent.name == "small":
            module = Path(f"{workload.stem}.hlo")
            groups.setdefault(tuple(workload.entry["flags"]), []).append(module)
    plain = r"RUN: hlocc run %s --target=gpu-sim --reference=interpreter( --(gpu-arch|.tol)=\S+)*"
    groups[()] += find_tests(plain + r"( > /dev/null)?\n")
    return [
        [*flags, *modules[first : first + MODULES_FOR_A_SANITIZER]]
        for flags, modules in reversed(sorted(groups.items()))
        for first in range(0, len(modules), MODULES_FOR_A_SANITIZER)
    ]


def check_under_sanitizer(stage: Stage) -> None:
    """Each case is a batch of modules under one tool."""
    sanitizer = shutil.which("compute-sanitizer")
    if sanitizer is None or stage.options.simulate:
        stage.skipped = "it needs compute-sanitizer on PATH, and a GPU"
        return
    tools = ["memcheck", "racecheck", "synccheck", "initcheck"]
    jobs = [(tool, batch) for batch in sanitizer_batches() for tool in tools]

    def check(job: tuple[str, Command]) -> None:
        tool, batch = job
        command: Command = [sanitizer, f"--tool={tool}", "--error-exitcode=9", "--print-limit=10"]
        command += [HLOCC, "run", "--target=gpu", f"--output-suffix=.{tool}.npz", *batch]
        if tool == "racecheck":
            # It reports races across a barrier of the whole block if some warps waited there while
            # others passed a barrier of their own. The simulator checks those kernels for races.
            command.append("--disable-passes=resident-kernels")
        status, text = stage.call(command, SECONDS_FOR_A_SANITIZER, ONE_QUEUE)
        findings = re.findall(r"^=+ +((?!COMPUTE-SANITIZER|\w+ SUMMARY)\S.*)", text, re.MULTILINE)
        if status is not None or findings:
            name = f"{tool} {','.join(Path(word).stem for word in batch)}"
            stage.record(name, None if status == 0 else " ".join(findings[:2]) or complaint(text))

    stage.planned = len(jobs)
    in_parallel(check, jobs, max(3 * CORES // 4, 1))


def fuzz(stage: Stage) -> None:
    seconds = max(stage.seconds_left() - 3, 1)  # The last module of each needs time to end.

    def check(number: int) -> None:
        command: Command = [HLOCC, "fuzz", "--target=gpu", f"--seconds={seconds:.1f}"]
        first = stage.options.seed + 1_000_000 * number
        status, text = stage.call([*command, f"--seed={first}"], seconds + 60, ONE_QUEUE)
        failures = dict(re.findall(r"^(seed \d+) (.*)", text, re.MULTILINE))
        if status and not failures:
            failures[f"seed {first} or later"] = complaint(text)
        for case, failure in failures.items():
            stage.record(case, failure)
        for count in re.findall(r"^ *(\d+) on gpu$", text, re.MULTILINE):
            for _ in range(int(count) - len(failures)):
                stage.record("a module", None)

    in_parallel(check, range(PROCESSES), PROCESSES)
