"""Hunts for cliffs: sizes and spellings of a kernel that cost far more than a round neighbour."""

import argparse
import itertools
import math
import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np
from engines import Job, agrees, hlocc_bench
from families import DOUBLING_SPELLINGS, FAMILIES, SPELLINGS, Family, Program, grad

MOST_TIME = 1.3
MOST_SCRATCH = 2.0
LEAST_SCRATCH_BYTES = 1 << 20  # Less counts as this much, since it stays in a cache.


@dataclass(frozen=True)
class Column:
    name: str
    make: Callable[[Family], Program]
    neighbour: str | None = "n"


def prime_below(n: int) -> int:
    candidates = itertools.count(n - 2, -1)
    return next(p for p in candidates if all(p % d for d in range(2, math.isqrt(p) + 1)))


def spelt(spelling: Callable[[Program], Program], neighbour: str) -> Column:
    return Column(spelling.__name__, lambda f: spelling(f.at(f.size)), neighbour)


COLUMNS = [
    Column("n", lambda f: f.at(f.size), None),
    Column("n+1", lambda f: f.at(f.size + 1)),
    Column("prime", lambda f: f.at(prime_below(f.size))),
    Column("2n", lambda f: f.at(2 * f.size), None),
    Column("10n", lambda f: f.at(10 * f.size)),
    Column("10n+1", lambda f: f.at(10 * f.size + 1), "10n"),
    *(spelt(spelling, "n") for spelling in SPELLINGS),
    *(spelt(spelling, "2n") for spelling in DOUBLING_SPELLINGS),  # So that the same caches serve.
    Column("grad", lambda f: grad(f.at(f.size)), None),
    Column("grad prime", lambda f: grad(f.at(prime_below(f.size))), "grad"),
]


class Case:
    """A program whose results are XLA's, with the best of its times so far."""

    def __init__(self, program: Program, options: argparse.Namespace, folder: Path) -> None:
        random = np.random.default_rng(0)
        arguments = [random.random(shape, np.float32) * 2 - 1 for shape in program.shapes]
        lowered = jax.jit(program.function, keep_unused=True).lower(*arguments)
        folder.mkdir()
        self.job = Job(lowered, arguments, options.hlocc, folder, options.seconds)
        self.work = program.work
        self.elements = sum(argument.size for argument in arguments)
        timing = hlocc_bench(self.job)
        self.seconds, self.scratch_bytes = timing.run_seconds, timing.scratch_bytes
        wanted = [np.asarray(x) for x in jax.tree.leaves(lowered.compile()(*arguments))]
        self.is_right = agrees(timing.results, wanted)

    def time_again(self) -> None:
        self.seconds = min(self.seconds, hlocc_bench(self.job).run_seconds)

    def time_over(self, other: "Case") -> float:
        return self.seconds / self.work / (other.seconds / other.work)

    def scratch_over(self, other: "Case") -> float:
        """Scratch may grow with the arguments."""
        allowed = max(other.scratch_bytes, LEAST_SCRATCH_BYTES) * self.elements / other.elements
        return self.scratch_bytes / allowed


def compare(case: Case, neighbour: Case, rounds: int) -> tuple[str, bool]:
    """A cell of the table, and whether it is a cliff. Such a pair is timed again, in turns."""
    for _ in range(rounds - 1):
        if case.time_over(neighbour) > MOST_TIME:
            neighbour.time_again()
            case.time_again()
    time, scratch = case.time_over(neighbour), case.scratch_over(neighbour)
    text = f"{time:.2f}" + (f", scratch {scratch:.1f}" if scratch > MOST_SCRATCH else "")
    return text, time > MOST_TIME or scratch > MOST_SCRATCH


def sweep(options: argparse.Namespace) -> int:
    """Prints a row for each family, and returns the number of cliffs and wrong results."""
    print("| Family | " + " | ".join(column.name for column in COLUMNS) + " |")
    print("| --- |" + " ---: |" * len(COLUMNS))
    faults = 0
    for name, family in FAMILIES.items():
        if not re.search(options.filter, name):
            continue
        cases: dict[str, Case] = {}
        cells = []
        with tempfile.TemporaryDirectory() as folder:
            for column in COLUMNS:
                if column.name.startswith("grad") and not family.has_gradient:
                    cells.append("")
                    continue
                case = Case(column.make(family), options, Path(folder, column.name))
                cases[column.name] = case
                text, is_fault = f"{case.seconds * 1e3:.3g} ms", False
                if column.neighbour is not None:
                    text, is_fault = compare(case, cases[column.neighbour], options.rounds)
                if not case.is_right:
                    text, is_fault = "wrong", True
                cells.append(f"**{text}**" if is_fault else text)
                faults += is_fault
        print(f"| `{name}` | " + " | ".join(cells) + " |", flush=True)
    print(
        f"\n{faults} in bold: over {MOST_TIME} times the time or {MOST_SCRATCH} times the scratch"
    )
    return faults
