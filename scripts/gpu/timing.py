"""The stage `workloads`: compiles everything, then times each workload, and then profiles each."""

import contextlib
import hashlib
import json
import math
import re
import select
import shlex
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stage import CORES, HLOCC, ROOT, Command, Stage, complaint, in_parallel

HERE = Path(__file__).parent
XLA_ENVIRONMENT = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
SECONDS_TO_COMPILE, SECONDS_TO_START, SECONDS_TO_MEASURE = 120, 60, 15
SECONDS_KEPT_FOR_EACH = 0.7  # XLA's compilations stop in time to leave this.
KERNELS_SHOWN = 40


@dataclass
class Workload:
    name: str
    stem: Path
    entry: dict[str, Any]  # From the manifest.

    def digest(self, salt: str = "") -> str:
        """Tells whether an earlier time or executable is of the same program and inputs."""
        texts = [Path(f"{self.stem}.{suffix}").read_text() for suffix in ["hlo", "inputs.hlo"]]
        return hashlib.sha256("".join([*texts, salt]).encode()).hexdigest()[:12]


class Measurer:
    """measure.py, which is started again after a workload has ended or hung it."""

    def __init__(self, stage: Stage, platform: str) -> None:
        self._stage, self._platform = stage, platform
        self._log = stage.work / "measure.txt"
        self._process: subprocess.Popen[str] | None = None
        self._is_ready = False

    def start(self) -> None:
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                ["env", *[f"{name}={value}" for name, value in XLA_ENVIRONMENT.items()]]
                + [sys.executable, str(HERE / "measure.py"), self._platform],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )

    def stop(self) -> str:
        """Returns what it printed."""
        if self._process is None:
            return ""
        self._process.kill()
        self._process.wait()
        self._process, self._is_ready = None, False
        text = self._log.read_text(errors="replace")
        self._stage.report.append("log.txt", f"$ measure.py\n{text}")
        return text

    def ask(self, request: dict[str, Any], seconds: float) -> Any:
        """Raises TimeoutError at the end of the stage, and RuntimeError for a failure."""
        if self._process is None:
            self.start()
        if not self._is_ready:
            self._stage.report.results |= self._exchange({"task": "start"}, SECONDS_TO_START)
            self._is_ready = True
        return self._exchange(request, seconds)

    def _exchange(self, request: dict[str, Any], seconds: float) -> Any:
        assert self._process and self._process.stdin and self._process.stdout
        limit = max(min(seconds, self._stage.seconds_left()), 0)
        with contextlib.suppress(BrokenPipeError):  # Reading then finds that it has ended.
            print(json.dumps(request), file=self._process.stdin, flush=True)
        answered = select.select([self._process.stdout], [], [], limit)[0]
        if answered and (line := self._process.stdout.readline()):
            return json.loads(line)
        text = self.stop()
        if not answered and limit < seconds:
            raise TimeoutError
        last_line = text.strip().rpartition("\n")[2] or "the process died"
        raise RuntimeError(last_line if answered else f"no answer in {seconds:.0f} s")


def relative_error(got: list[list[float]], want: list[list[float]]) -> float:
    """The largest over the sketches of all results."""
    errors = [math.dist(g, w) / (math.hypot(*w) or 1e-30) for g, w in zip(got, want, strict=True)]
    return max(math.inf if math.isnan(error) else error for error in errors)


def line_for(name: str, result: dict[str, Any]) -> str:
    sides = [
        f"{result[side]['us']:10.1f}" if side in result else f"{'-':>10}"
        for side in ["hlocc", "xla"]
    ]
    line = f"  {name:26}{sides[0]}{sides[1]}"
    if "speed" in result:
        line += f"{result['speed']:8.2f}{result['error']:10.1e}"
    return line + ("  XLA's from an earlier run" if result.get("xla", {}).get("earlier") else "")


def busy_time(result: dict[str, Any]) -> float:
    return float(sum(kernel["us"] for kernel in result["kernels"]))


def profile_text(name: str, side: str, result: dict[str, Any]) -> str:
    kernels = result["kernels"]
    total, launches = busy_time(result), sum(kernel["calls"] for kernel in kernels)
    lines = [f"{name}, {side}: {result['us']:.1f} us; {total:.1f} in {launches:.0f} launches"]
    for k in kernels[:KERNELS_SHOWN]:
        lines.append(f"{k['us']:10.1f} us {k['calls']:5.0f} x  {k['launch']:36} {k['name'][:110]}")
    return "\n".join(lines) + "\n"


class Timing:
    def __init__(self, stage: Stage, workloads: list[Workload]) -> None:
        self._stage, self._options, self._workloads = stage, stage.options, workloads
        self._results: dict[str, Any] = stage.report.results.setdefault("workloads", {})
        self._earlier = {}
        if self._options.xla_results:
            self._earlier = json.loads(self._options.xla_results.read_text())["workloads"]
        # The workloads that XLA is to run.
        self._live = [w for w in workloads if not self._options.no_xla and not self._reused(w)]
        self._platform = "none" if not self._live else "cpu" if self._options.simulate else "gpu"
        self._measurer = Measurer(stage, self._platform)
        self._compile_errors: dict[Path, str | None] = {}  # For each library that is settled.

    def _reused(self, workload: Workload) -> dict[str, Any]:
        earlier = self._earlier.get(workload.name, {})
        if earlier.get("digest") != workload.digest() or "xla" not in earlier:
            return {}
        return {"xla": earlier["xla"] | {"earlier": True}}

    def _executable(self, workload: Workload) -> Path:
        folder: Path = self._options.xla_cache or self._stage.work
        return folder / f"{workload.name}.{workload.digest(self._stage.report.results['gpu'])}.xla"

    def _library(self, workload: Workload, part: str = "") -> Path:
        return self._stage.work / f"{workload.name}{part}.so"

    def _compile_for_hlocc(self, job: tuple[Workload, str]) -> None:
        workload, part = job
        command: Command = [HLOCC, "compile", f"{workload.stem}{part}.hlo", "--name=model"]
        command += ["--target=gpu", f"--gpu-arch={self._stage.report.results['architecture']}"]
        if not part:
            command += [*workload.entry["flags"], *shlex.split(self._options.flags)]
        library = self._library(workload, part)
        status, text = self._stage.call([*command, "-o", library], SECONDS_TO_COMPILE)
        if status is not None:
            self._compile_errors[library] = complaint(text) if status else None

    def _compile_for_xla(self) -> None:
        missing = [w for w in self._live if not self._executable(w).exists()]
        if not missing:
            return
        self._executable(missing[0]).parent.mkdir(parents=True, exist_ok=True)
        left = self._stage.seconds_left()
        seconds = max(left - SECONDS_KEPT_FOR_EACH * len(self._workloads), left / 2)
        paths = [p for w in missing for p in [Path(f"{w.stem}.stablehlo"), self._executable(w)]]
        command: Command = [sys.executable, "-u", HERE / "xla.py", self._platform, *paths]
        self._stage.call(command, seconds, XLA_ENVIRONMENT)

    def _ask(self, task: str, workload: Workload) -> Any:
        executable, simulates = self._executable(workload), self._options.simulate
        has_xla = workload in self._live and executable.exists()
        request = {
            "task": task,
            "libraries": str(self._stage.work / workload.name),
            "with_hlocc": self._library(workload).exists(),
            "executable": str(executable) if has_xla else None,
            "arguments": workload.entry["arguments"],
            "batches": 1 if simulates else 5,
            "batch_seconds": 1e-6 if simulates else 0.02,
        }
        return self._measurer.ask(request, SECONDS_TO_MEASURE * (10 if simulates else 1))

    def _time(self, workload: Workload) -> str | None:
        """Says what is wrong, if anything. XLA is timed even if hlocc refuses the module."""
        libraries = [self._library(workload, part) for part in ["", ".inputs", ".sketch"]]
        if not all(library in self._compile_errors for library in libraries):
            raise TimeoutError
        errors = [self._compile_errors[library] for library in libraries]
        if errors[1] or errors[2]:
            return errors[1] or errors[2]
        result: dict[str, Any] = {"digest": workload.digest()} | self._reused(workload)
        result |= self._ask("time", workload)
        if "hlocc" in result and "xla" in result:
            result["speed"] = result["xla"]["us"] / result["hlocc"]["us"]
            result["error"] = relative_error(result["hlocc"]["sketch"], result["xla"]["sketch"])
        result.get("hlocc", {}).pop("sketch", None)
        self._results[workload.name] = result
        self._stage.report.say(line_for(workload.name, result))
        if result.get("error", 0) > (tolerance := workload.entry["tolerance"]):
            return f"the results differ from XLA's by {result['error']:.2g}, and may by {tolerance}"
        return errors[0]

    def _profile(self, workload: Workload) -> None:
        result = self._results[workload.name]
        for side, kernels in self._ask("profile", workload).items():
            result[side]["kernels"] = kernels
        for side in ["hlocc", "xla"]:
            if "kernels" in result.get(side, {}):
                text = profile_text(workload.name, side, result[side])
                self._stage.report.append("profiles.txt", text)

    def _summarize(self) -> None:
        report = self._stage.report
        speeds = {name: r["speed"] for name, r in self._results.items() if "speed" in r}
        if speeds:
            mean = report.results["geometric_mean"] = statistics.geometric_mean(speeds.values())
            slowest = [f"{n} {speeds[n]:.2f}" for n in sorted(speeds, key=speeds.__getitem__)[:5]]
            report.say(f"  geometric mean of {len(speeds)} speeds: {mean:.2f}")
            report.say(f"  slowest: {', '.join(slowest)}")
        if alone := [name for name, result in self._results.items() if "xla" not in result]:
            report.say(f"  not checked, since XLA did not run them: {', '.join(alone)}")

    def _summarize_kernels(self) -> None:
        """Leaves out the gaps between kernels, of which XLA's runtime has more."""
        speeds = [
            busy_time(result["xla"]) / busy_time(result["hlocc"])
            for result in self._results.values()
            if all(result.get(side, {}).get("kernels") for side in ["hlocc", "xla"])
        ]
        if speeds:
            mean = statistics.geometric_mean(speeds)
            self._stage.report.say(
                f"  geometric mean of {len(speeds)} by kernels alone: {mean:.2f}"
            )

    def _time_all(self) -> None:
        stage, left = self._stage, self._stage.seconds_left()
        self._measurer.start()
        with ThreadPoolExecutor(1) as pool:
            xla = pool.submit(self._compile_for_xla)
            jobs = [(w, part) for w in self._workloads for part in ["", ".inputs", ".sketch"]]
            in_parallel(self._compile_for_hlocc, jobs, CORES)
            xla.result()
        stage.report.say(f"  compiled in {left - stage.seconds_left():.0f} s")
        stage.report.say(f"  {'':26}{'hlocc us':>10}{'XLA us':>10}{'speed':>8}{'error':>10}")
        for workload in self._workloads:
            try:
                stage.record(workload.name, self._time(workload))
            except RuntimeError as error:
                stage.record(workload.name, str(error))
            stage.report.save()

    def run(self) -> None:
        with contextlib.suppress(TimeoutError):
            self._time_all()
        self._summarize()
        try:
            for workload in self._workloads:
                if workload.name in self._results and not self._options.simulate:
                    self._profile(workload)
                    self._stage.report.save()
        except (RuntimeError, TimeoutError) as error:
            self._stage.report.say(f"  not all were profiled: {str(error) or 'time ran out'}")
        self._measurer.stop()
        self._summarize_kernels()


def packed_workloads(kind: str) -> list[Workload]:
    """The user's own come first."""
    folders = [*sorted(ROOT.glob("workloads/own*")), ROOT / "workloads" / kind]
    manifests = {folder: json.loads((folder / "manifest.json").read_text()) for folder in folders}
    found: dict[str, Workload] = {}
    for folder, manifest in manifests.items():
        for name, entry in manifest.items():
            found.setdefault(name, Workload(name, folder / name, entry))
    return list(found.values())


def time_workloads(stage: Stage) -> None:
    packed = packed_workloads("small" if stage.options.simulate else "full")
    workloads = [w for w in packed if re.search(stage.options.filter, w.name)]
    stage.planned = len(workloads)
    Timing(stage, workloads).run()
