"""What the stages share: a clock, commands with time limits, and files that are always current."""

import argparse
import json
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

ROOT = Path(__file__).resolve().parents[2]
HLOCC = ROOT / "build" / "hlocc"
CORES = len(os.sched_getaffinity(0))
# A driver makes one CUDA context at a time, and makes it sooner with fewer queues.
PROCESSES = min(CORES, 8)
ONE_QUEUE = {"CUDA_DEVICE_MAX_CONNECTIONS": "1"}
MAX_LOGGED = 20_000

Command = list[str | Path]
Item = TypeVar("Item")
Result = TypeVar("Result")


def in_parallel(
    function: Callable[[Item], Result], items: Iterable[Item], jobs: int
) -> list[Result]:
    with ThreadPoolExecutor(jobs) as pool:
        return list(pool.map(function, items))


class Report:
    """The output folder: summary.txt, results.json, profiles.txt and log.txt."""

    def __init__(self, folder: Path) -> None:
        self.results: dict[str, Any] = {}
        self._folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        for name in ["summary.txt", "profiles.txt", "log.txt"]:
            (folder / name).unlink(missing_ok=True)

    def append(self, name: str, text: str) -> None:
        with (self._folder / name).open("a") as file:
            file.write(text + "\n")

    def say(self, line: str) -> None:
        print(line)
        self.append("summary.txt", line)

    def save(self) -> None:
        unfinished = self._folder / "results.part"
        unfinished.write_text(json.dumps(self.results))
        unfinished.replace(self._folder / "results.json")


@dataclass
class Stage:
    """Counts its cases. Those that its time does not reach are no failures."""

    name: str
    options: argparse.Namespace
    report: Report
    deadline: float
    work: Path  # A folder for whatever need not be kept.
    planned: int = 0
    passed: list[str] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    skipped: str = ""  # Why the stage cannot run.

    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def record(self, case: str, failure: str | None) -> None:
        if failure is None:
            self.passed.append(case)
            return
        self.failures[case] = failure
        self.report.append("log.txt", f"FAILED {self.name} {case}: {failure}")
        if len(self.failures) <= 10:
            self.report.say(f"  FAILED {case}: {failure[:300]}")

    def call(
        self, command: Command, seconds: float, env: Mapping[str, str] = {}
    ) -> tuple[int | None, str]:
        """The exit status and the output. A command that overruns its own `seconds` has failed, and
        one that the end of the stage stops has no status."""
        limit, start = min(seconds, self.seconds_left()), time.monotonic()
        if limit <= 0:
            return None, ""
        status: int | None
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
                text, status = process.communicate(timeout=limit)[0], process.wait()
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                text = f"{process.communicate()[0]}error: stopped after {limit:.0f} s\n"
                status = -signal.SIGKILL if limit == seconds else None
        self.report.append(
            "log.txt",
            f"$ {' '.join(map(str, command))[:500]}\n{text[-MAX_LOGGED:]}"
            f"exit status {status} after {time.monotonic() - start:.1f} s\n",
        )
        return status, text


def complaint(text: str) -> str:
    """The line of a failed command's output that most likely says why."""
    lines = text.strip().splitlines() or ["no message"]
    return next((line for line in lines if "error:" in line.lower()), lines[-1]).strip()
