"""Where the package's native files are, and the types of hlocc_runtime.h.

The command imports this, so NumPy is imported only where it is used.
"""

from __future__ import annotations

import ctypes
import functools
import importlib
import os
from typing import Any

_FOLDER = os.path.dirname(os.path.abspath(__file__))
PROGRAM = os.path.join(_FOLDER, "bin", "hlocc")
PLUGIN = os.path.join(_FOLDER, "lib", "libhlocc.so")
POOL = os.path.join(_FOLDER, "lib", "libhlocc_pool.so")

# By the numbers of HLOCC_PRED and the rest.
_TYPES = (
    "bool int1 int2 int4 int8 int16 int32 int64 uint1 uint2 uint4 uint8 uint16 uint32 uint64 "
    "float16 bfloat16 float32 float64 float8_e5m2 float8_e4m3 float8_e4m3fn float8_e4m3b11fnuz "
    "float8_e3m4 float8_e5m2fnuz float8_e4m3fnuz float8_e8m0fnu float6_e3m2fn float6_e2m3fn "
    "float4_e2m1fn complex64 complex128"
)


@functools.cache
def _dtype(number: int) -> Any:
    import numpy

    name = _TYPES.split()[number]
    is_numpys = name == "bool" or hasattr(numpy, name)
    return numpy.dtype(name if is_numpys else getattr(importlib.import_module("ml_dtypes"), name))


class Shape(ctypes.Structure):
    _fields_ = [
        ("type", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("bytes", ctypes.c_int64),
        ("dims", ctypes.POINTER(ctypes.c_int64)),
    ]

    @property
    def dtype(self) -> Any:
        return _dtype(self.type)

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(self.dims[: self.rank])


class Buffer(ctypes.Structure):
    _fields_ = [("data", ctypes.c_void_p), ("shape", ctypes.POINTER(Shape))]

    def view(self) -> Any:
        """An array on the same memory, or None for a token."""
        import numpy

        if not self.shape:
            return None
        shape = self.shape.contents
        memory = (ctypes.c_char * shape.bytes).from_address(self.data) if shape.bytes else None
        return numpy.ndarray(shape.sizes, shape.dtype, memory)


class Call(ctypes.Structure):
    _fields_ = [
        ("operand_count", ctypes.c_int32),
        ("result_count", ctypes.c_int32),
        ("operands", ctypes.POINTER(Buffer)),
        ("results", ctypes.POINTER(Buffer)),
    ]


class Parameter(ctypes.Structure):
    _fields_ = [
        ("name", ctypes.c_char_p),
        ("shape", ctypes.POINTER(Shape)),
        ("alias", ctypes.c_int32),
    ]


class Signature(ctypes.Structure):
    _fields_ = [
        ("abi_version", ctypes.c_int32),
        ("argument_count", ctypes.c_int32),
        ("result_count", ctypes.c_int32),
        ("name", ctypes.c_char_p),
        ("arguments", ctypes.POINTER(Parameter)),
        ("results", ctypes.POINTER(Parameter)),
    ]


class Pool(ctypes.Structure):
    _fields_ = [("workers", ctypes.c_int)]


class Context(ctypes.Structure):
    """An `hlocc_context`."""

    _fields_ = [
        ("size", ctypes.c_size_t),
        ("pool", ctypes.POINTER(Pool)),
        ("infeed", ctypes.c_void_p),
        ("outfeed", ctypes.c_void_p),
        ("user_data", ctypes.c_void_p),
        ("error_message", ctypes.c_void_p),
        ("error_message_bytes", ctypes.c_size_t),
        ("collectives", ctypes.c_void_p),
        ("stream", ctypes.c_void_p),
        ("seed", ctypes.c_void_p),
        ("python_callback", ctypes.c_void_p),
        ("weights", ctypes.c_void_p),
        ("weights_bytes", ctypes.c_size_t),
    ]
