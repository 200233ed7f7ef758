"""Has nvcc compile gemms.cu: its kernels to PTX, and its host code to a library."""

import ctypes
import subprocess
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from cases import Case, small_integers
from driver import Device, Launch

# The type of the factors, and whether k is the minor axis of A and of B.
GEMMS = {
    "tma_cooperative": (np.float16, True, True),
    "tma_pingpong": (ml_dtypes.bfloat16, False, False),
    "tma_registers": (np.float32, False, True),
    "cp_async": (np.float16, True, False),
}


def _is_right(host: Any, name: str, device: Device, ptx: str) -> bool:
    element, a_by_k, b_by_k = GEMMS[name]
    m, n, k = 264, 136, 392
    a, b, c = small_integers(0, m, k), small_integers(1, n, k), small_integers(2, m, n)
    arrays = [(a if a_by_k else a.T).astype(element), (b if b_by_k else b.T).astype(element), c]
    addresses = (ctypes.c_uint64 * 4)(*map(device.upload, arrays), device.allocate(c.nbytes))
    parameter, shape = ctypes.create_string_buffer(4096), (ctypes.c_int * 5)()
    size = getattr(host, f"{name}_plan")(addresses, m, n, k, parameter, shape)
    x, y, z, threads, shared = shape
    device.run(ptx, Launch(name, (x, y, z), threads, shared, [parameter.raw[:size]]))
    return np.array_equal(device.download(addresses[3], c.shape, c.dtype), a @ b.T + c)


def cases(include: Path, simulator: Path, folder: Path) -> Iterator[tuple[str, Callable[[], Case]]]:
    """nvcc takes minutes, so what it has left in `folder` is used again."""
    source, library = Path(__file__).resolve().with_name("gemms.cu"), folder / "gemms.so"
    if not library.exists() or library.stat().st_mtime < source.stat().st_mtime:
        command = ["nvcc", "-std=c++17", "-DNDEBUG", "--expt-relaxed-constexpr", "--keep"]
        command += ["-shared", "-Xcompiler=-fPIC", "-gencode=arch=compute_90a,code=compute_90a"]
        command += [f"-I{include}", str(source), str(simulator), "-o", str(library)]
        subprocess.run([*command, f"-Xlinker=-rpath={simulator.parent}"], cwd=folder, check=True)
    ptx, host = (folder / "gemms.ptx").read_text(), ctypes.CDLL(str(library))
    header, *kernels = ptx.split(".visible .entry ")
    for kernel in kernels:
        name = kernel.partition("(")[0]
        yield name, partial(Case, name, f"{header}.entry {kernel}", partial(_is_right, host, name))
