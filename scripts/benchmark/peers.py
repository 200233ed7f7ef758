"""Times networks under hlocc, ONNX Runtime and OpenVINO, on the same weights, inputs and cores.

Every engine has the weights ahead of time, and computes in f32 unless the weights are integers.
Each result is checked against XLA's.
"""

import argparse
import importlib
import os
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from engines import THREADS, TOLERANCE, Job, build_caller, median_seconds, print_table, run_caller
from network_ops import JaxLayers, OnnxLayers
from networks import NETWORKS, Network

OURS = "hlocc"
# With quantized weights, the peers round what they multiply them by to 8 bits. hlocc does not.
ROUNDED_TOLERANCE = 0.1
SECONDS_FOR_THREADS_TO_SLEEP = 0.25

# Given the seconds to spend, this returns those of one run, and its result.
Timer = Callable[[float], tuple[float, Any]]


def timer_of(call: Callable[[], Any]) -> Timer:
    return lambda seconds: (median_seconds(call, seconds), np.array(call()))


def onnx_runtime(model: bytes, inputs: dict[str, Any]) -> Timer:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    runtime = importlib.import_module("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return timer_of(lambda: session.run(None, inputs)[0])


def openvino(model: bytes, inputs: dict[str, Any]) -> Timer:
    modules: dict[str, Any] = sys.modules
    modules["openvino_telemetry"] = None  # What cannot be imported sends no reports.
    core = importlib.import_module("openvino").Core()
    options = {"INFERENCE_NUM_THREADS": THREADS, "INFERENCE_PRECISION_HINT": "f32"}
    request = core.compile_model(core.read_model(model), "CPU", options).create_infer_request()
    request.infer(inputs)  # The request keeps a copy of them.
    return timer_of(lambda: request.infer(share_outputs=True)[0])


PEERS = {"ONNX Runtime": onnx_runtime, "OpenVINO": openvino}


def hlocc(network: Network, options: argparse.Namespace, folder: Path) -> tuple[Timer, Any]:
    """An object with the weights bound, called from C. Also returns XLA's result."""
    collector = JaxLayers()
    jax.eval_shape(lambda *inputs: network.forward(collector, *inputs), *network.inputs)
    weights = collector.weights
    function = jax.jit(lambda weights, inputs: network.forward(JaxLayers(iter(weights)), *inputs))
    flags = [f"--fp={options.fp}"]
    if weights:
        np.savez(folder / "weights.npz", **{f"arg{i}": w for i, w in enumerate(weights)})
        flags.append(f"--bind={folder / 'weights.npz'}")
    lowered = function.lower(weights, network.inputs)
    job = Job(lowered, network.inputs, options.hlocc, folder, options.seconds)
    build_caller(job, *flags)

    def timer(seconds: float) -> tuple[float, Any]:
        run_seconds, (result,) = run_caller(job, seconds)
        return run_seconds, result

    return timer, np.asarray(lowered.compile()(weights, network.inputs))


def measure(name: str, options: argparse.Namespace, folder: Path) -> dict[str, tuple[float, float]]:
    """Each engine's best time, and its relative error."""
    network = NETWORKS[name](options.small)
    ours, wanted = hlocc(network, options, folder)
    inputs = {f"x{i}": array for i, array in enumerate(network.inputs)}
    layers = OnnxLayers()
    model = layers.model(inputs, network.forward(layers, *inputs), like=wanted)
    timers = {OURS: ours} | {peer: load(model, inputs) for peer, load in PEERS.items()}

    best: dict[str, tuple[float, float]] = {}
    for _ in range(options.rounds):
        for engine, timer in timers.items():
            time.sleep(SECONDS_FOR_THREADS_TO_SLEEP)
            seconds, result = timer(options.seconds)
            error = np.linalg.norm(result.astype(float) - wanted) / np.linalg.norm(wanted)
            may_round = network.has_quantized_weights and engine != OURS
            if not error <= (ROUNDED_TOLERANCE if may_round else TOLERANCE):
                raise SystemExit(f"{name} under {engine}: the result is off XLA's by {error:.1e}")
            best[engine] = min(best.get(engine, (seconds, error)), (seconds, error))
    return best


def compare_with_peers(options: argparse.Namespace) -> None:
    names = [name for name in NETWORKS if re.search(options.filter, name)]
    if not names or options.rounds < 1:
        raise SystemExit("there is nothing to run")
    lines, ratios = [], []
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            best = measure(name, options, Path(folder))
        ratios.append(min(best[peer][0] for peer in PEERS) / best[OURS][0])
        times = [f"{seconds * 1e3:.3g}" for seconds, _ in best.values()]
        errors = " / ".join(f"{error:.0e}" if error else "0" for _, error in best.values())
        lines.append([f"`{name}`", *times, f"{ratios[-1]:.2f}", errors])
    versions = ", ".join(f"{p} {sys.modules[p].__version__}" for p in ("onnxruntime", "openvino"))
    print(f"{THREADS} threads; {versions}\n")
    columns = [f"{engine}, ms" for engine in (OURS, *PEERS)]
    print_table(["Network", *columns, "Best peer / hlocc", "Errors"], lines)
    print(f"Geometric mean: {statistics.geometric_mean(ratios):.2f}")
