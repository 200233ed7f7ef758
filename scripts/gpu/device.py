"""The CUDA driver and hlocc's shared libraries, through ctypes."""

import ctypes
from ctypes import POINTER, Structure, byref, c_char_p, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any


class Device:
    """The first GPU, in the context that XLA uses too. All the work is on one stream."""

    def __init__(self) -> None:
        self._driver = ctypes.CDLL("libcuda.so.1")
        self._allocations: list[int] = []
        self.stream, context = c_void_p(), c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", byref(context), 0)
        self.call("cuCtxSetCurrent", context)
        self.call("cuStreamCreate", byref(self.stream), 0)

    def call(self, function: str, *arguments: Any) -> None:
        if code := getattr(self._driver, function)(*arguments):
            name = c_char_p()
            self._driver.cuGetErrorName(code, byref(name))
            raise RuntimeError(f"{function} gave {(name.value or b'an error').decode()}")

    def wait(self) -> None:
        self.call("cuStreamSynchronize", self.stream)

    def allocate(self, size: int) -> int:
        """The memory is all ones, which is a NaN, so that what is never written shows."""
        address = c_void_p()
        self.call("cuMemAlloc_v2", byref(address), c_size_t(max(size, 1)))
        self.call("cuMemsetD8Async", address, 255, c_size_t(size), self.stream)
        self._allocations.append(address.value or 0)
        return self._allocations[-1]

    def free_all(self) -> None:
        self.call("cuCtxSynchronize")
        while self._allocations:
            self.call("cuMemFree_v2", c_void_p(self._allocations.pop()))

    def read(self, address: int, size: int) -> bytes:
        self.wait()
        data = ctypes.create_string_buffer(size)
        self.call("cuMemcpyDtoH_v2", data, c_void_p(address), c_size_t(size))
        return data.raw

    def upload(self, data: bytes) -> int:
        address = self.allocate(len(data))
        self.wait()
        self.call("cuMemcpyHtoD_v2", c_void_p(address), data, c_size_t(len(data)))
        return address


# These follow hlocc_runtime.h.
class _Shape(Structure):
    _fields_ = [("type", c_int32), ("rank", c_int32), ("bytes", c_int64), ("dims", c_void_p)]


class _Parameter(Structure):
    _fields_ = [("name", c_char_p), ("shape", POINTER(_Shape)), ("alias", c_int32)]


class _Signature(Structure):
    _fields_ = [
        *[(name, c_int32) for name in ["abi_version", "argument_count", "result_count"]],
        ("name", c_char_p),
        *[(name, POINTER(_Parameter)) for name in ["arguments", "results"]],
    ]


class _Context(Structure):
    _fields_ = [
        ("size", c_size_t),
        *[(name, c_void_p) for name in ["pool", "infeed", "outfeed", "user_data"]],
        ("error_message", c_char_p),
        ("error_message_bytes", c_size_t),
        *[(name, c_void_p) for name in ["collectives", "stream", "seed", "python_callback"]],
    ]


class Program:
    """A library compiled with --name=model, with its arguments and new memory for its results."""

    def __init__(self, device: Device, path: Path, arguments: list[int]) -> None:
        library = ctypes.CDLL(str(path))
        library.model_signature.restype = POINTER(_Signature)
        library.model_scratch_bytes.restype = c_size_t
        signature = library.model_signature().contents
        results = signature.results[: signature.result_count]
        self.result_bytes = [result.shape.contents.bytes for result in results]
        self.results = [device.allocate(size) for size in self.result_bytes]
        scratch_bytes = library.model_scratch_bytes(1)
        self._message = ctypes.create_string_buffer(1000)
        context = _Context(
            size=ctypes.sizeof(_Context),
            error_message=ctypes.cast(self._message, c_char_p),
            error_message_bytes=len(self._message),
            stream=device.stream,
        )
        self._function = library.model_call
        self._parameters = (
            (c_void_p * len(arguments))(*arguments),
            (c_void_p * len(self.results))(*self.results),
            c_void_p(device.allocate(scratch_bytes)),
            c_size_t(scratch_bytes),
            byref(context),
        )

    def start(self) -> None:
        if status := self._function(*self._parameters):
            raise RuntimeError(self._message.value.decode() or f"status {status}")
