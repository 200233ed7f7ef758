"""usage: workloads.py export FOLDER
       workloads.py compare FOLDER HLOCC PLATFORM FILTER

Times workloads under hlocc and under XLA. Turning HLO text into something that JAX runs takes its
private functions, which change often. So `export` does that while packing, and leaves StableHLO in
its portable form; `compare`, under the GPU machine's JAX, has only to compile that.

manifest.json may give a workload's `tolerance`, and `ranges` with the bounds of each argument.
"""

import importlib.util
import json
import math
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import jax
import jax.extend.backend
import numpy as np

SECONDS = 0.2
TRIVIAL = "trivial.stablehlo"


def write_own_workloads(folder: Path) -> dict[str, Any]:
    path = Path(__file__).parents[1] / "benchmark" / "workloads.py"
    spec = importlib.util.spec_from_file_location("own_workloads", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    for name, workload in module.WORKLOADS.items():
        lowered = jax.jit(workload.function, keep_unused=True).lower(*workload.arguments())
        (folder / f"{name}.hlo").write_text(lowered.as_text("hlo"))
    return {name: {"ranges": [[-w.scale, w.scale]]} for name, w in module.WORKLOADS.items()}


def export(folder: Path) -> None:
    from jax._src.lib import _jax
    from jaxlib import _hlo

    def convert(text: str, path: Path) -> Any:
        proto = _hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto()
        code = _jax.mlir.hlo_to_stablehlo(proto)
        path.write_bytes(_jax.mlir.serialize_portable_artifact(code, "1.9.0"))
        return _hlo.XlaComputation(proto).program_shape().parameter_shapes()

    manifest = folder / "manifest.json"
    known = json.loads(manifest.read_text()) if manifest.exists() else {}
    if not any(folder.glob("*.hlo")):
        known = write_own_workloads(folder)
    workloads = {}
    for hlo in sorted(folder.glob("*.hlo")):
        shapes = convert(hlo.read_text(), hlo.with_suffix(".stablehlo"))
        arguments = [[shape.numpy_dtype().name, shape.dimensions()] for shape in shapes]
        defaults = {"tolerance": 1e-3, "ranges": [[-1, 1]], "arguments": arguments}
        workloads[hlo.stem] = defaults | known.get(hlo.stem, {})
    manifest.write_text(json.dumps(workloads))
    negate = "HloModule m\nENTRY e {\n p = f32[] parameter(0)\n ROOT n = f32[] negate(p)\n}"
    convert(negate, folder / TRIVIAL)


def make_arguments(workload: Any) -> list[Any]:
    random, ranges = np.random.default_rng(0), workload["ranges"]
    return [
        np.asarray(random.uniform(*ranges[min(i, len(ranges) - 1)], dims)).astype(dtype)
        for i, (dtype, dims) in enumerate(workload["arguments"])
    ]


def xla_seconds(device: Any, code: Path, arguments: list[Any]) -> float:
    options = jax.extend.backend.get_compile_options(1, 1)
    executable = device.client.compile_and_load(code.read_bytes(), [device], options)
    buffers = [jax.device_put(argument, device) for argument in arguments]
    times: list[float] = []
    while len(times) < 6 or sum(times[1:]) < SECONDS:
        start = time.perf_counter()
        executable.execute(buffers)[-1].block_until_ready()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def relative_error(got: Any, want: Any) -> float:
    if want.dtype.kind in "biu":
        return float(np.mean(got != want)) if want.size else 0
    if want.dtype.kind == "V":  # As NumPy saves bf16.
        got, want = (array.view("bfloat16") for array in (got, want))
    got, want = got.astype(np.complex128), want.astype(np.complex128)
    error = float(np.linalg.norm(got - want) / (np.linalg.norm(want) + 1e-30))
    return math.inf if math.isnan(error) else error


def hlocc_seconds(hlocc: str, hlo: Path, arguments: list[Any], tolerance: float) -> float:
    """Checks the results against the CPU target's: XLA multiplies f32 as tf32 on a GPU."""
    with tempfile.TemporaryDirectory() as work:
        np.savez(f"{work}/in.npz", **{f"arg{i}": a for i, a in enumerate(arguments)})

        def run(*flags: str) -> str:
            command = [hlocc, *flags, str(hlo), "--input=in.npz"]
            done = subprocess.run(command, cwd=work, capture_output=True, text=True, check=False)
            if done.returncode != 0:
                raise RuntimeError(done.stderr.strip() or f"exit status {done.returncode}")
            return done.stdout

        report = run("bench", "--target=gpu", "--json", f"--seconds={SECONDS}", "--output=got.npz")
        run("run", "--output=want.npz")
        with np.load(f"{work}/got.npz") as got, np.load(f"{work}/want.npz") as want:
            error = max(relative_error(got[key], want[key]) for key in want.files)
    if error > tolerance:
        raise RuntimeError(f"wrong results: the error is {error:.2g}, and may be {tolerance}")
    return float(json.loads(report)["median_us"]) / 1e6


def compare(folder: Path, hlocc: str, platform: str, pattern: str) -> int:
    """Prints a line for each workload as it ends, since the clock may stop this at any time."""
    jax.config.update("jax_enable_x64", True)
    device = jax.devices(platform)[0]
    overhead = xla_seconds(device, folder / TRIVIAL, [np.float32(1)])
    print(f"JAX {jax.__version__} on {device.device_kind}; {overhead * 1e6:.0f} us for each call")
    failed = False
    for name, workload in json.loads((folder / "manifest.json").read_text()).items():
        if not re.search(pattern, name):
            continue
        arguments = make_arguments(workload)
        try:
            ours = hlocc_seconds(hlocc, folder / f"{name}.hlo", arguments, workload["tolerance"])
        except RuntimeError as error:
            print(f"{name:24} FAILED: {str(error).splitlines()[0][:200]}")
            failed = True
            continue
        line = f"{name:24} hlocc {ours * 1e6:10.1f} us"
        try:
            seconds = xla_seconds(device, folder / f"{name}.stablehlo", arguments)
        except RuntimeError as error:  # Such as a LAPACK call, which XLA has only on a CPU.
            print(f"{line}  XLA cannot run it: {str(error).splitlines()[0][:100]}")
            continue
        theirs = max(seconds - overhead, seconds / 10)
        print(f"{line}  XLA {theirs * 1e6:10.1f} us  XLA / hlocc {theirs / ours:.3g}")
    return int(failed)


if __name__ == "__main__":
    if sys.argv[1] == "export":
        export(Path(sys.argv[2]))
    else:
        sys.exit(compare(Path(sys.argv[2]), *sys.argv[3:]))
