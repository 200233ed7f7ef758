"""Times JAX programs under hlocc, XLA and IREE, checks that all agree, and prints Markdown."""

import argparse
import html
import importlib
import math
import os
import re
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
from engines import (
    ENGINES,
    HERE,
    THREADS,
    Job,
    Timing,
    agrees,
    bench_report,
    compile_c,
    print_table,
    run,
)
from sweep import sweep
from workloads import WORKLOADS

OURS = "hlocc from C"
# Without these, XLA is charged a page fault for every page of every result that it allocates.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(1 << 32), "MALLOC_TRIM_THRESHOLD_": str(1 << 34)}


class Peaks:
    """The machine's best rates, as peaks.c measures them."""

    def __init__(self, folder: Path) -> None:
        program = folder / "peaks"
        compile_c(
            "-march=native", "-ffp-contract=fast", "-fopenmp", HERE / "peaks.c", "-o", program
        )
        flops, *rest = map(float, run(program, THREADS).stdout.split())
        self.flops = flops
        self.bandwidths = dict(zip(rest[::2], rest[1::2], strict=True))

    def share(self, kernel: Any) -> float:
        """The larger of a kernel's shares of the peak, and of the bandwidth at its size."""
        size = kernel["gb_per_s"] * kernel["time_us"] * 1e3 / kernel["calls"]
        fitting = [s for s in self.bandwidths if s <= size] or [min(self.bandwidths)]
        bandwidth = self.bandwidths[max(fitting)]
        return max(kernel["gflops_per_s"] / self.flops, kernel["gb_per_s"] / bandwidth) * 1e9


@dataclass
class Row:
    name: str
    timings: dict[str, Timing]  # Without the engines that failed.
    kernels: list[Any]

    def speedup(self, engine: str) -> float:
        return self.timings["XLA"].run_seconds / self.timings[engine].run_seconds


def measure(name: str, options: argparse.Namespace, folder: Path) -> Row:
    arguments = WORKLOADS[name].arguments()
    lowered = jax.jit(WORKLOADS[name].function, keep_unused=True).lower(*arguments)
    job = Job(lowered, arguments, options.hlocc, folder, options.seconds)
    best: dict[str, Timing] = {}
    engines = dict(ENGINES)
    for _ in range(options.rounds):
        for engine, time_it in list(engines.items()):
            try:
                timing = time_it(job)
                if not agrees(timing.results, best.get("XLA", timing).results):
                    raise RuntimeError("the results differ from XLA's")
            except Exception as error:  # IREE has many kinds.
                if engine != "IREE":
                    raise SystemExit(f"{name} under {engine}: {error}") from error
                print(f"{name} under {engine}: {str(error)[:200]}", file=sys.stderr)
                del engines[engine]
                continue
            kept = best.setdefault(engine, timing)
            kept.run_seconds = min(kept.run_seconds, timing.run_seconds)
            kept.compile_seconds = min(kept.compile_seconds, timing.compile_seconds)
    return Row(name, best, bench_report(job, "--profile")["kernels"])


def report(rows: list[Row], peaks: Peaks, each_kernel: bool) -> None:
    def share(row: Row) -> float:
        weights = [kernel["time_us"] for kernel in row.kernels]
        return statistics.fmean(map(peaks.share, row.kernels), weights)

    def run_ms(row: Row, engine: str) -> str:
        return f"{row.timings[engine].run_seconds * 1e3:.3g}" if engine in row.timings else "failed"

    rates = ", ".join(
        f"{b / 1e9:.0f} GB/s at {s / 1024:.0f} KiB" for s, b in peaks.bandwidths.items()
    )
    print(f"{THREADS} threads, {peaks.flops / 1e9:.0f} GFLOP/s; {rates}\n")
    print_table(
        ["Workload", *(f"{e}, ms" for e in ENGINES), "XLA / hlocc", "Of floor", "Compile, ms"],
        [
            [
                f"`{row.name}`",
                *(run_ms(row, engine) for engine in ENGINES),
                f"{row.speedup(OURS):.2f}",
                f"{share(row):.0%}",
                " / ".join(f"{row.timings[e].compile_seconds * 1e3:.0f}" for e in ("XLA", OURS)),
            ]
            for row in rows
        ],
    )
    speedups = [row.speedup(OURS) for row in rows]
    mean, median = statistics.geometric_mean(speedups), statistics.median(speedups)
    print(f"Geometric mean: {mean:.2f}; median: {median:.2f}\n")
    if each_kernel:
        print_table(
            ["Workload", "Kernel", "Time, µs", "Of floor"],
            [
                [
                    row.name,
                    f"{k['name']} {k['shape']}",
                    f"{k['time_us']:.1f}",
                    f"{peaks.share(k):.0%}",
                ]
                for row in rows
                for k in row.kernels
            ],
        )


def chart(rows: list[Row]) -> str:
    """Bars from 1x to each workload's speed-up, on a logarithmic scale."""

    def x(speedup: float) -> float:
        return 240 + 62 * math.log2(speedup)

    bottom = 36 + 22 * len(rows)
    parts = ['<rect width="100%" height="100%" fill="white"/>']
    parts.append('<text x="10" y="20">XLA\'s run time over hlocc\'s</text>')
    for tick in (0.5, 1, 2, 4, 8, 16, 32, 64):
        colour = "black" if tick == 1 else "#ddd"
        parts.append(f'<path d="M{x(tick)} 30V{bottom}" stroke="{colour}"/>')
        parts.append(f'<text x="{x(tick)}" y="{bottom + 16}" text-anchor="middle">{tick}×</text>')
    for i, row in enumerate(sorted(rows, key=lambda r: -r.speedup(OURS))):
        speedup, y = row.speedup(OURS), 44 + 22 * i
        colour = "#2a6fb0" if speedup >= 1 else "#c4552d"
        parts.append(
            f'<path d="M{x(1)} {y}H{x(speedup):.0f}" stroke="{colour}" stroke-width="14"/>'
        )
        parts.append(f'<text x="10" y="{y + 4}">{html.escape(row.name)}</text>')
        parts.append(f'<text x="{x(max(speedup, 1)) + 5:.0f}" y="{y + 4}">{speedup:.2f}</text>')
    size = f'width="680" height="{bottom + 26}" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])


def main() -> None:
    if not ALLOCATOR.items() <= os.environ.items():
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | ALLOCATOR)
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--hlocc", type=Path, default=HERE.parents[1] / "build" / "hlocc")
    parser.add_argument("--filter", default="", metavar="RE", help="only matching workloads")
    parser.add_argument("--rounds", type=int, default=3, help="keep each engine's best of these")
    parser.add_argument("--seconds", type=float, default=0.3, help="for each timing")
    parser.add_argument("--kernels", action="store_true", help="also list every kernel")
    parser.add_argument("--chart", type=Path, metavar="SVG", help="draw the speed-ups")
    parser.add_argument("--sweep", action="store_true", help="hunt for slow sizes and spellings")
    peers = parser.add_argument_group("networks, beside ONNX Runtime and OpenVINO")
    peers.add_argument("--peers", action="store_true", help="needs onnx, onnxruntime and openvino")
    peers.add_argument("--fp", choices=["strict", "default", "fast"], default="default")
    peers.add_argument("--small", action="store_true", help="tiny sizes, to try the benchmark")
    options = parser.parse_args()
    if not options.peers and (options.small or options.fp != "default"):
        parser.error("--fp and --small are for --peers")
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    if options.sweep:
        sys.exit(int(sweep(options) > 0))
    if options.peers:
        importlib.import_module("peers").compare_with_peers(options)
        return
    names = [name for name in WORKLOADS if re.search(options.filter, name)]
    if not names or options.rounds < 1:
        parser.error("there is nothing to run")
    with tempfile.TemporaryDirectory() as folder:
        peaks = Peaks(Path(folder))
        rows = [measure(name, options, Path(folder)) for name in names]
    report(rows, peaks, options.kernels)
    if options.chart:
        options.chart.write_text(chart(rows))


if __name__ == "__main__":
    main()
