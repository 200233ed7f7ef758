"""Each way of running a workload. All take the same arguments and run on the same cores."""

import importlib
import importlib.util
import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np

HERE = Path(__file__).parent
TOLERANCE = 1e-3
THREADS = len(os.sched_getaffinity(0))


@dataclass
class Job:
    lowered: Any  # JAX's lowering of the function.
    arguments: list[Any]
    hlocc: Path
    folder: Path
    seconds: float


@dataclass
class Timing:
    run_seconds: float
    compile_seconds: float
    results: list[Any] = field(repr=False)
    scratch_bytes: int = 0


def agrees(got: list[Any], want: list[Any]) -> bool:
    return len(got) == len(want) and all(
        np.linalg.norm(g - w) <= TOLERANCE * np.linalg.norm(w)
        for g, w in zip(got, want, strict=True)
    )


def print_table(header: list[str], lines: list[list[str]]) -> None:
    for cells in [header, ["---"] + ["---:"] * (len(header) - 1), *lines]:
        print("| " + " | ".join(cells) + " |")
    print()


def run(*command: Any, stdin: bytes | None = None) -> subprocess.CompletedProcess[bytes]:
    done = subprocess.run([str(c) for c in command], input=stdin, capture_output=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"{command[0]} failed: {done.stderr.decode(errors='replace')}")
    return done


def compile_c(*arguments: Any) -> None:
    run(os.environ.get("CC", "cc"), "-O2", *arguments)


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def median_seconds(call: Callable[[], Any], seconds: float) -> float:
    times: list[float] = []
    while len(times) < 5 or sum(times) < seconds:
        times.append(timed(call)[1])
    return statistics.median(times)


def xla(job: Job) -> Timing:
    """Less what it costs to call a function that does nothing from Python."""
    # An option that differs every time keeps JAX from answering out of its cache.
    options = {"xla_dump_to": "", "xla_dump_hlo_module_re": f"none{time.time_ns()}"}
    compiled, compile_seconds = timed(lambda: job.lowered.compile(options))
    arguments = jax.device_put(job.arguments)
    one = jax.device_put(np.float32(1))
    trivial = jax.jit(lambda x: -x).lower(one).compile()
    overhead = median_seconds(lambda: trivial(one).block_until_ready(), 0.02)
    seconds = median_seconds(lambda: jax.block_until_ready(compiled(*arguments)), job.seconds)
    results = [np.asarray(r) for r in jax.tree.leaves(compiled(*arguments))]
    return Timing(seconds - overhead, compile_seconds, results)


def bench_report(job: Job, *flags: Any) -> Any:
    inputs = job.folder / "in.npz"
    np.savez(inputs, **{f"arg{i}": a for i, a in enumerate(job.arguments)})
    source = job.lowered.as_text("hlo").encode()
    flags = ("--json", f"--seconds={job.seconds}", "--input", inputs, *flags)
    return json.loads(run(job.hlocc, "bench", "-", *flags, stdin=source).stdout)


def hlocc_bench(job: Job) -> Timing:
    report = bench_report(job, "--output", job.folder / "out.npz")
    with np.load(job.folder / "out.npz") as file:
        results = [file[f"out{i}"] for i in range(len(file.files))]
    return Timing(
        report["median_us"] / 1e6, report["compile_ms"] / 1e3, results, report["scratch_bytes"]
    )


def build_caller(job: Job, *flags: str) -> float:
    """Links the job's object into a C program. Returns the time of the `hlocc compile` process."""
    source = job.lowered.as_text("hlo").encode()
    model, caller = job.folder / "model.o", job.folder / "caller"
    command = (job.hlocc, "compile", "-", "--cpu=native", "-o", model, *flags)
    _, compile_seconds = timed(lambda: run(*command, stdin=source))
    runtime = job.hlocc.with_name("libhlocc_runtime.a")
    compile_c("-I", job.folder, HERE / "caller.c", model, runtime, "-pthread", "-lm", "-o", caller)
    return compile_seconds


def run_caller(job: Job, seconds: float) -> tuple[float, list[Any]]:
    """The median time of a call, and its results."""
    arguments = b"".join(a.tobytes() for a in job.arguments)
    done = run(job.folder / "caller", seconds, THREADS, stdin=arguments)
    results, offset = [], 0
    for info in jax.tree.leaves(job.lowered.out_info):
        results.append(np.ndarray(info.shape, info.dtype, done.stdout, offset))
        offset += results[-1].nbytes
    return float(done.stderr), results


def hlocc_object(job: Job) -> Timing:
    compile_seconds = build_caller(job)
    run_seconds, results = run_caller(job, job.seconds)
    return Timing(run_seconds, compile_seconds, results)


def iree(job: Job) -> Timing:
    compiler = importlib.import_module("iree.compiler")
    runtime = importlib.import_module("iree.runtime")
    flags = ["--iree-llvmcpu-target-cpu=host", "--iree-opt-level=O3"]
    code, compile_seconds = timed(
        lambda: compiler.compile_str(
            job.lowered.as_text(),
            target_backends=["llvm-cpu"],
            input_type="stablehlo",
            extra_args=flags,
        )
    )
    main = runtime.load_vm_flatbuffer(code, driver="local-task").main
    device = runtime.get_device("local-task")
    arguments = [runtime.asdevicearray(device, a) for a in job.arguments]
    seconds = median_seconds(lambda: main(*arguments), job.seconds)
    result = main(*arguments)
    leaves = result if isinstance(result, tuple | list) else [result]
    return Timing(seconds, compile_seconds, [np.array(r.to_host()) for r in leaves])


ENGINES: dict[str, Callable[[Job], Timing]] = {
    "XLA": xla,
    "hlocc bench": hlocc_bench,
    "hlocc from C": hlocc_object,
}
if importlib.util.find_spec("iree") and importlib.util.find_spec("iree.runtime"):
    ENGINES["IREE"] = iree
