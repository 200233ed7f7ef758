"""usage: xla.py PLATFORM CODE EXECUTABLE [CODE EXECUTABLE]...

XLA's side of a workload. As a program it compiles StableHLO files into executables. That is one
process with many threads, since XLA tunes by timing kernels, and only within a process do its
compilations take turns on the device.
"""

import ctypes
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from ctypes import Structure, c_int32, c_int64, c_uint8, c_uint16, c_void_p
from pathlib import Path
from typing import Any

import jax
import jax.extend.backend
import numpy as np
from device import Device

jax.config.update("jax_enable_x64", True)

DLPACK_CODES = {"int": 0, "uint": 1, "float": 2, "bfloat": 4, "complex": 5, "bool": 6}
DLPACK_CODES |= {"float8_e4m3fn": 10, "float8_e5m": 12}


class _Tensor(Structure):  # DLManagedTensor.
    _fields_ = [
        ("data", c_void_p),
        *[(name, c_int32) for name in ["device_type", "device_id", "rank"]],
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        *[(name, c_void_p) for name in ["dims", "strides", "offset", "owner", "deleter"]],
    ]


class _View:
    """Lends memory to JAX. It must outlive the array."""

    def __init__(self, address: int, on_gpu: bool, dtype: str, dims: list[int]) -> None:
        self._dims = (c_int64 * len(dims))(*dims)
        code, bits = DLPACK_CODES[dtype.rstrip("0123456789")], 8 * np.dtype(dtype).itemsize
        place = (2 if on_gpu else 1, 0)
        self._tensor = _Tensor(
            address, *place, len(dims), code, bits, 1, ctypes.addressof(self._dims)
        )
        # JAX wants a deleter. This one does nothing, on any thread.
        self._tensor.deleter = ctypes.cast(ctypes.CDLL(None).getpid, c_void_p)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._tensor.device_type, 0

    def __dlpack__(self, **_: Any) -> Any:
        new_capsule = ctypes.pythonapi.PyCapsule_New
        new_capsule.restype = ctypes.py_object
        return new_capsule(ctypes.byref(self._tensor), b"dltensor", None)


class Xla:
    """On the platform "cpu", which stands in where the simulator is the GPU, arrays are copied."""

    def __init__(self, platform: str) -> None:
        self._on_gpu = platform == "gpu"
        self._device = jax.devices(platform)[0]
        self._options = jax.extend.backend.get_compile_options(1, 1)
        self._lent: list[Any] = []
        self.version = str(jax.__version__)

    def compile(self, code: Path, destination: Path) -> None:
        client = self._device.client
        executable = client.compile_and_load(code.read_bytes(), [self._device], self._options)
        unfinished = destination.with_suffix(".part")
        unfinished.write_bytes(client.serialize_executable(executable))
        unfinished.rename(destination)

    def load(self, path: Path) -> Any:
        client = self._device.client
        return client.deserialize_executable(path.read_bytes(), [self._device], self._options)

    def borrow(self, device: Device, address: int, size: int, dtype: str, dims: list[int]) -> Any:
        if not self._on_gpu:
            self._lent.append(np.frombuffer(bytearray(device.read(address, size)), "uint8"))
            address = self._lent[-1].ctypes.data
        self._lent.append(_View(address, self._on_gpu, dtype, dims))
        return jax.dlpack.from_dlpack(self._lent[-1])

    def address_of(self, device: Device, array: Any) -> int:
        if self._on_gpu:
            return int(array.unsafe_buffer_pointer())
        return device.upload(np.asarray(array).tobytes())


def main(platform: str, paths: list[Path]) -> None:
    xla = Xla(platform)

    def compile_one(code: Path, destination: Path) -> None:
        start = time.monotonic()
        try:
            xla.compile(code, destination)
            print(f"{code.stem}: compiled in {time.monotonic() - start:.1f} s")
        except RuntimeError as error:  # Such as a LAPACK call, which XLA has only on a CPU.
            print(f"{code.stem}: {str(error)[:1000]}")

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(compile_one, paths[::2], paths[1::2]))


if __name__ == "__main__":
    main(sys.argv[1], [Path(path) for path in sys.argv[2:]])
