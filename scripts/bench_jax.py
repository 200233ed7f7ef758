#!/usr/bin/env python3
"""Times JAX on hlocc's plug-in and on XLA, in turns, and checks that their results agree.

The Python that runs this needs hlocc's wheel, JAX, flax, optax, diffrax and numpyro. Each figure is
the best of --rounds, and each round of each measurement has a process of its own.
"""

import argparse
import ctypes
import gc
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

PLATFORMS = ("cpu", "hlocc")
Figures = dict[str, Any]


def seconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def dispatch() -> Figures:
    import jax

    x = jax.numpy.ones(8)
    add_one = jax.jit(lambda x: x + 1)

    def calls() -> None:
        for _ in range(2000):
            add_one(x).block_until_ready()

    return {"a call of x + 1": statistics.median(seconds(calls) for _ in range(25)) / 2000}


def eager() -> Figures:
    """The first call of an op, in a process that has compiled others: tracing, lowering and all."""
    import jax
    import jax.numpy as jnp

    ops: list[Callable[[Any], Any]] = [
        *(jnp.sin, jnp.exp, jnp.tanh, jnp.sum, jnp.max, jnp.argmax, jnp.transpose, jnp.sqrt),
        *(lambda x: x + 1, lambda x: x * x, lambda x: x > 0, lambda x: x @ x.T),
        *(lambda x: jnp.where(x, x, 0), lambda x: x.astype(jnp.int32), lambda x: x.mean(axis=0)),
        lambda x: jnp.concatenate([x, x]),
    ]
    times = []
    for rows in (3, 8, 20, 64, 100):
        x = jax.device_put(np.ones((rows, rows + 1), np.float32))
        times.append([seconds(lambda op=op, x=x: op(x).block_until_ready()) for op in ops])  # type: ignore[misc]
    return {"the first call of an eager op": float(np.mean(times[1:]))}


def growth(calls: int, compilations: int) -> None:
    """Prints what each kind of work adds to the memory in use, after a third as much of it."""
    os.environ["JAX_PLATFORMS"] = "hlocc"
    import jax

    class Heap(ctypes.Structure):  # glibc's mallinfo2.
        _fields_ = [("numbers", ctypes.c_size_t * 10)]

    heap = ctypes.CDLL(None).mallinfo2
    heap.restype = Heap
    x = np.ones((16, 16), np.float32)
    step = jax.jit(lambda a, b: (a @ b / 16, b.sum()), donate_argnums=0)

    def call(i: int) -> None:
        np.asarray(step(jax.device_put(x), x)[i % 2])

    def compile_one(i: int) -> None:
        jax.jit(lambda a: jax.pure_callback(np.negative, a, jax.numpy.tanh(a @ a) + i))(x)

    for name, work, count in (("calls", call, calls), ("compilations", compile_one, compilations)):
        allocated, resident = [], []
        for steps in (range(count // 3), range(count, 2 * count)):
            for i in steps:
                work(i)
            jax.clear_caches()
            gc.collect()
            numbers = heap().numbers
            allocated.append(numbers[4] + numbers[7])
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            resident.append(pages * os.sysconf("SC_PAGE_SIZE") / 2**20)
        print(
            f"{count} {name}: {resident[0]:.1f} to {resident[1]:.1f} MiB resident; "
            f"{(allocated[1] - allocated[0]) / count:.1f} more bytes each"
        )


def application(name: str, steps: list[int]) -> Figures:
    """Compiling is all that the backend does in the first run, and running is a second run."""
    import jax
    from benchmark.jax_applications import APPLICATIONS

    compilations: list[float] = []

    def listen(event: str, duration: float, **_: Any) -> None:
        if event.endswith("/backend_compile_duration"):
            compilations.append(duration)

    jax.monitoring.register_event_duration_secs_listener(listen)
    run = APPLICATIONS[name][0](*steps)
    results: Figures = {}
    whole = seconds(lambda: results.update({k: np.asarray(v).tolist() for k, v in run().items()}))
    if steps:
        return {"results": results}
    compiling = sum(compilations)
    running = seconds(lambda: jax.block_until_ready(run())) - (sum(compilations) - compiling)
    return {
        f"{name}: compiling": compiling,
        f"{name}: running": running,
        f"{name}: both": compiling + running,
        f"{name}: first run, with Python's tracing": whole,
        "results": results,
    }


def measure(platform: str, *task: str) -> Figures:
    command = [sys.executable, __file__, "--measure", *task]
    environment = {**os.environ, "JAX_PLATFORMS": platform, "JAX_ENABLE_COMPILATION_CACHE": "0"}
    return json.loads(subprocess.check_output(command, env=environment).splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", help="dispatch, eager, or one of the applications")
    parser.add_argument("--check", metavar="STEPS", help="time nothing; run this many steps")
    parser.add_argument(
        "--growth",
        type=int,
        nargs=2,
        metavar=("CALLS", "COMPILATIONS"),
        help="measure memory instead",
    )
    parser.add_argument("--measure", nargs="+", help=argparse.SUPPRESS)
    args = parser.parse_args()
    small = {"dispatch": dispatch, "eager": eager}
    if args.growth:
        growth(*args.growth)
        return
    if args.measure:
        name, *steps = args.measure
        print(json.dumps(small[name]() if name in small else application(name, [*map(int, steps)])))
        return
    from benchmark.jax_applications import APPLICATIONS

    ratios = []
    if not args.check:
        print(f"{'':48}{'XLA':>13}{'hlocc':>13}  hlocc / XLA")
    for name in [args.only] if args.only else [*({} if args.check else small), *APPLICATIONS]:
        task = [name, args.check] if args.check else [name]
        rounds = [
            [measure(p, *task) for p in PLATFORMS] for _ in range(1 if args.check else args.rounds)
        ]
        for result, (atol, rtol) in APPLICATIONS[name][1].items() if name in APPLICATIONS else ():
            theirs, ours = (side["results"][result] for side in rounds[0])
            np.testing.assert_allclose(ours, theirs, rtol, atol, equal_nan=False, err_msg=result)
        if args.check:
            print(f"{name}: agrees with XLA")
        for figure in (key for key in rounds[0][0] if key != "results"):
            xla, hlocc = (min(sides[i][figure] for sides in rounds) for i in (0, 1))
            print(
                f"{figure:48}{xla * 1e3:10.4g} ms{hlocc * 1e3:10.4g} ms{hlocc / xla:8.2f}",
                flush=True,
            )
            ratios += [hlocc / xla] if figure.endswith("both") else []
    if ratios:
        print(
            f"{'compiling and running, geometric mean':74}{statistics.geometric_mean(ratios):8.2f}"
        )


if __name__ == "__main__":
    main()
