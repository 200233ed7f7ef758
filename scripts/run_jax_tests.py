#!/usr/bin/env python3
"""Runs a fixed sample of JAX's own tests on hlocc, and those that fail on XLA too.

    run_jax_tests.py JAX/tests

The Python that runs this needs hlocc's wheel, the JAX of those tests, absl-py, hypothesis and
flatbuffers. Each file runs with and without x64, in a process that is started again after a test
that ends it. Results are kept under --out, so a run that is stopped goes on where it was.
"""

import argparse
import collections
import concurrent.futures
import importlib
import json
import os
import random
import re
import subprocess
import sys
import unittest
from collections.abc import Iterator
from pathlib import Path
from typing import Any

FILES = (
    r"(lax\w*|api|array|autodiff|\w*linalg\w*|\w*random\w*|fft|nn|scipy\w*|shard_map|batching"
    r"|custom_(api|root|linear_solve)|ode|polynomial|eigh|svd|qdwh)_test"
)
Results = dict[str, dict[str, str]]


def cases(suite: Any) -> Iterator[Any]:
    for item in suite:
        yield from cases(item) if isinstance(item, unittest.TestSuite) else [item]


def name_of(test: Any) -> str:
    """Its id without the parameters, among which may be addresses."""
    return f"{type(test).__module__}.{type(test).__name__}.{test._testMethodName}"


def read(log: Path) -> Results:
    """By test. One that began and has no other entry ended its process."""
    lines = log.read_text().splitlines() if log.exists() else []
    return {entry["test"]: entry for entry in map(json.loads, lines)}


def work(file: Path, log: Path, share: float, only: set[str] | None) -> None:
    """In a process of its own: runs the tests of the sample that `log` lacks."""
    sys.argv[1:] = []
    sys.path.insert(0, str(file.parent))
    module = importlib.import_module(file.stem)
    importlib.import_module("absl.flags").FLAGS.mark_as_parsed()
    done = read(log)

    def is_wanted(test: str) -> bool:
        draw = random.Random(f"{test} {os.environ['JAX_ENABLE_X64']}").random()
        return test not in done and (draw < share if only is None else test in only)

    with log.open("a", buffering=1) as out:

        def note(test: Any, outcome: str, text: str = "") -> None:
            print(json.dumps({"test": name_of(test), "outcome": outcome, "text": text}), file=out)

        class Result(unittest.TestResult):
            def startTest(self, test: Any) -> None:
                note(test, "ended the process")
                self.errors, self.failures, self.skipped = [], [], []

            def stopTest(self, test: Any) -> None:
                if failed := self.errors + self.failures:
                    note(test, "failed", failed[0][1])
                else:
                    note(test, "skipped" if self.skipped else "passed")

        everything = cases(unittest.defaultTestLoader.loadTestsFromModule(module))
        unittest.TestSuite(test for test in everything if is_wanted(name_of(test))).run(Result())


def run(file: Path, x64: str, platform: str, only: list[str] | None, args: Any) -> Results:
    log = args.out / f"{file.stem}.x64={x64}.{platform}.jsonl"
    environment = {**os.environ, "JAX_PLATFORMS": platform, "JAX_ENABLE_X64": x64}
    task = json.dumps([str(file), str(log), args.share, only])
    while True:
        before = len(read(log))
        with log.with_suffix(".txt").open("a") as output:
            command = [sys.executable, __file__, "--work"]
            ended = subprocess.run(
                command, input=task, text=True, env=environment, stdout=output, stderr=output
            )
        if ended.returncode == 0:
            return read(log)
        if len(read(log)) == before:
            raise RuntimeError(f"{file.name} does not start; see {log.with_suffix('.txt')}")


def compare(file: Path, x64: str, args: Any) -> list[tuple[str, dict[str, str], str]]:
    """Each test with what happened on hlocc, and its outcome on XLA if it ran there."""
    ours = run(file, x64, "hlocc", None, args)
    outcomes = ("failed", "ended the process", *(("passed", "skipped") if args.all_on_xla else ()))
    again = [test for test, entry in ours.items() if entry["outcome"] in outcomes]
    theirs = run(file, x64, "cpu", again, args) if again else {}
    return [
        (f"{test} (x64={x64})", entry, theirs.get(test, {}).get("outcome", "not run"))
        for test, entry in ours.items()
    ]


def main() -> int:
    if sys.argv[1:] == ["--work"]:
        file, log, share, only = json.load(sys.stdin)
        work(Path(file), Path(log), share, only and set(only))
        return 0
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("tests", type=Path, help="the folder tests/ of JAX's repository")
    parser.add_argument("--share", type=float, default=0.3, help="of each file's tests")
    parser.add_argument("--files", default=FILES, help="a regular expression for their names")
    parser.add_argument("--all-on-xla", action="store_true", help="not only those that fail")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--out", type=Path, default=Path("build/jax-tests"))
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)

    files = [f for f in sorted(args.tests.glob("*.py")) if re.fullmatch(args.files, f.stem)]
    with concurrent.futures.ThreadPoolExecutor(args.jobs) as pool:
        jobs = [pool.submit(compare, file, x64, args) for file in files for x64 in "01"]
        rows = [row for job in jobs for row in job.result()]
    counts = collections.Counter((entry["outcome"], theirs) for _, entry, theirs in rows)
    worse = [
        (test, entry)
        for test, entry, theirs in rows
        if entry["outcome"] not in ("passed", "skipped") and theirs == "passed"
    ]
    for test, entry in worse:
        last_line = entry["text"].strip().rpartition("\n")[2]
        print(f"{test} {entry['outcome']}: {last_line[:200]}")
    for (ours, theirs), count in counts.most_common():
        print(f"{count:6}  hlocc: {ours}; XLA: {theirs}")
    return 1 if worse else 0


if __name__ == "__main__":
    sys.exit(main())
