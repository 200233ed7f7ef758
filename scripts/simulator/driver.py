"""As much of the CUDA driver as the checks need, from the simulator or from a real libcuda."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Array = Any
INVALID_PTX = 218
MAX_DYNAMIC_SHARED = 8


class DriverError(Exception):
    def __init__(self, function: str, code: int) -> None:
        super().__init__(f"{function} gives error {code}")
        self.code = code


@dataclass
class Launch:
    name: str
    grid: tuple[int, int, int]
    threads: int
    shared: int
    parameters: list[bytes]


def word(value: int, size: int = 4) -> bytes:
    return value.to_bytes(size, "little", signed=value < 0)


class Device:
    """A context, for the length of a `with`."""

    def __init__(self, library: str) -> None:
        self._library = ctypes.CDLL(library)

    def __enter__(self) -> "Device":
        context = ctypes.c_void_p()
        self._call("cuInit", 0)
        self._call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        self._call("cuCtxSetCurrent", context)
        return self

    def __exit__(self, *_: object) -> None:
        self._library.cuDevicePrimaryCtxRelease_v2(0)

    def _call(self, function: str, *arguments: object) -> None:
        if code := getattr(self._library, function)(*arguments):
            raise DriverError(function, code)

    def allocate(self, size: int) -> int:
        address = ctypes.c_uint64()
        self._call("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(size))
        return address.value

    def upload(self, array: Array) -> int:
        data = array.tobytes()
        address = self.allocate(len(data))
        self._call("cuMemcpyHtoD_v2", ctypes.c_uint64(address), data, ctypes.c_size_t(len(data)))
        return address

    def download(self, address: int, shape: Sequence[int], dtype: Any) -> Array:
        array = np.empty(shape, dtype)
        to, size = ctypes.c_void_p(array.ctypes.data), ctypes.c_size_t(array.nbytes)
        self._call("cuMemcpyDtoH_v2", to, ctypes.c_uint64(address), size)
        return array

    def tensor_map(
        self,
        address: int,
        element: int,
        sizes: Sequence[int],
        strides: Sequence[int],
        box: Sequence[int],
        swizzle: int,
        steps: Sequence[int] = (1, 1, 1, 1, 1),
        fill: int = 0,
    ) -> bytes:
        """The innermost axis is first, and has no stride."""
        room = ctypes.create_string_buffer(256)
        place = ctypes.c_void_p(ctypes.addressof(room) + -ctypes.addressof(room) % 128)
        wide = [(ctypes.c_uint64 * 5)(*values) for values in (sizes, strides)]
        narrow = [(ctypes.c_uint32 * 5)(*values) for values in (box, steps)]
        array = (element, len(sizes), ctypes.c_void_p(address), *wide)
        self._call("cuTensorMapEncodeTiled", place, *array, *narrow, 0, swizzle, 0, fill)
        return ctypes.string_at(place, 128)

    def run(self, ptx: str, launch: Launch) -> None:
        module, function = ctypes.c_void_p(), ctypes.c_void_p()
        self._call("cuModuleLoadData", ctypes.byref(module), ptx.encode())
        self._call("cuModuleGetFunction", ctypes.byref(function), module, launch.name.encode())
        self._call("cuFuncSetAttribute", function, MAX_DYNAMIC_SHARED, launch.shared)
        parameters = (ctypes.c_char_p * len(launch.parameters))(*launch.parameters)
        shape = (*launch.grid, launch.threads, 1, 1, launch.shared)
        self._call("cuLaunchKernel", function, *shape, None, parameters, None)
        self._call("cuCtxSynchronize")
