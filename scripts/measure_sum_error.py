#!/usr/bin/env python3
"""Measures the error of long f32 sums, beside XLA's and NumPy's, for the table of docs/numerics.md.

Each form of sum is tried at several prime lengths, on terms that are all 0.1 and on terms drawn
from [0, 1). The table gives the worst relative error against the same sum in f64. It needs JAX, and
at the default lengths 12 GB of memory.

Flags after `--` go to `hlocc run`. The exit status is 1 if an error of hlocc's passes its bound.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

Array: TypeAlias = Any
LENGTHS = [1_009, 100_003, 10_000_019, 1_000_000_007]
CHUNK = 1 << 16  # The rows that the reference takes at a time.


@dataclass(frozen=True)
class Form:
    name: str
    bound: float
    width: int
    # Of an array module and a matrix with a row for each term. The sum over all rows is that of the
    # sums over any chunks of them.
    function: Callable[[Any, Array], Array]
    most_terms: int


def segment_sum(module: Any, x: Array) -> Array:
    places = (x[:, 0] > 2).astype(np.int32)  # All 0, which no compiler knows.
    if module is jnp:
        return jnp.zeros(1, x.dtype).at[places].add(x[:, 0])
    total = np.zeros(1, x.dtype)
    np.add.at(total, places, x[:, 0])
    return total


FORMS = [
    Form("Sum of a vector", 1e-5, 1, lambda m, x: m.sum(x[:, 0]), 10**9),
    Form("Sums of 8 columns", 1e-5, 8, lambda m, x: m.sum(x, axis=0), 10**7),
    Form("Scatter into one element", 1e-5, 1, segment_sum, 10**7),
    Form("Running sum of a vector", 1e-4, 1, lambda m, x: m.cumsum(x[:, 0])[-1], 10**7),
    Form("Running sums of 8 columns", 1e-4, 8, lambda m, x: m.cumsum(x, axis=0)[-1], 10**7),
    Form("Inner product", 1e-4, 1, lambda m, x: x[:, 0] @ x[:, 0], 10**9),
    Form("`x.T @ x`, 16 columns", 1e-4, 16, lambda m, x: x.T @ x, 10**7),
]


def run_hlocc(command: list[str], function: Any, x: Array) -> Array:
    with tempfile.TemporaryDirectory() as folder:
        module, data, result = (Path(folder, name) for name in ["m.hlo", "x.npy", "y.npy"])
        module.write_text(function.lower(x).as_text("hlo"))
        np.save(data, x)
        subprocess.run([*command, module, "--input", data, "--output", result], check=True)
        return np.load(result)


def errors(command: list[str], form: Form, x: Array) -> list[float]:
    """Of hlocc, XLA and NumPy."""
    chunks = (x[start : start + CHUNK].astype(np.float64) for start in range(0, len(x), CHUNK))
    exact = sum(form.function(np, chunk) for chunk in chunks)
    jitted = jax.jit(lambda x: form.function(jnp, x))
    results = [run_hlocc(command, jitted, x), jitted(x), form.function(np, x)]
    return [float(np.max(np.abs(np.asarray(y, np.float64) / exact - 1))) for y in results]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hlocc", default=str(Path(__file__).parent.parent / "build" / "hlocc"))
    parser.add_argument("--lengths", type=int, nargs="+", default=LENGTHS)
    parser.add_argument("flags", nargs="*")
    arguments = parser.parse_args()
    command = [arguments.hlocc, "run", *arguments.flags]

    random = np.random.default_rng(0)
    print("| Form | Most terms | Bound | hlocc | XLA | NumPy |\n|---|---:|---:|---:|---:|---:|")
    within = True
    for form in FORMS:
        lengths = [n for n in arguments.lengths if n < 2 * form.most_terms]
        worst = np.zeros(3)
        for n in lengths:
            x = np.full((n, form.width), 0.1, np.float32)
            worst = np.maximum(worst, errors(command, form, x))
            worst = np.maximum(worst, errors(command, form, random.random(dtype=x.dtype, out=x)))
        cells = [f"{value:.0e}".replace("e-0", "e-") for value in [form.bound, *worst]]
        print(f"| {form.name} | {max(lengths):,} | {' | '.join(cells)} |", flush=True)
        within &= worst[0] < form.bound
    return 0 if within else 1


if __name__ == "__main__":
    sys.exit(main())
