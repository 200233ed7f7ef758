"""Calls a shared library that hlocc has compiled, with NumPy alone."""

from __future__ import annotations

import ctypes
import functools
import mmap
import os
import re
import shutil
import threading
import weakref
from typing import Any

from hlocc import _native

_ABI_VERSION = 1
_MESSAGE_BYTES = 1024
_MFD_CLOEXEC = 1

_Path = str | os.PathLike[str]


@functools.cache
def _runtime() -> tuple[ctypes.CDLL, Any]:
    """The runtime, and its pool of a thread for each core."""
    runtime = ctypes.CDLL(_native.POOL)
    runtime.hlocc_pool_create.restype = ctypes.POINTER(_native.Pool)
    runtime.hlocc_status_text.restype = ctypes.c_char_p
    pool = runtime.hlocc_pool_create(0)
    if not pool:
        raise RuntimeError("cannot start hlocc's threads")
    return runtime, pool


def _new_context(message: Any) -> Any:
    return _native.Context(
        size=ctypes.sizeof(_native.Context),
        error_message=ctypes.addressof(message),
        error_message_bytes=len(message),
    )


class Function:
    """A function of a shared library. `load` makes one.

    `arguments` and `results` map the name of each array to its shape and its dtype, in order.
    """

    def __init__(self, library: ctypes.CDLL, name: str, weights: _Path | None = None) -> None:
        describe = library[f"{name}_signature"]
        describe.restype = ctypes.POINTER(_native.Signature)
        signature = describe().contents
        if signature.abi_version != _ABI_VERSION:
            raise ValueError(f"{name} is from a later hlocc, with ABI {signature.abi_version}")

        def arrays(parameters: list[Any]) -> dict[str, tuple[tuple[int, ...], Any]]:
            return {p.name.decode(): (p.shape[0].sizes, p.shape[0].dtype) for p in parameters}

        self._library = library
        self.name = name
        self.arguments = arrays(signature.arguments[: signature.argument_count])
        self.results = arrays(signature.results[: signature.result_count])
        self._call = library[f"{name}_call"]
        self._call.argtypes = [*[ctypes.c_void_p] * 3, ctypes.c_size_t, ctypes.c_void_p]
        scratch_bytes = library[f"{name}_scratch_bytes"]
        scratch_bytes.restype = ctypes.c_size_t
        self._scratch_bytes = scratch_bytes(_runtime()[1].contents.workers)
        self._own = threading.local()
        self._weights = (None, 0) if weights is None else self._map(weights)

    def _map(self, path: _Path) -> tuple[Any, int]:
        runtime = _runtime()[0]
        message = ctypes.create_string_buffer(_MESSAGE_BYTES)
        context = _new_context(message)
        if runtime.hlocc_weights_map(ctypes.byref(context), os.fsencode(path)) != 0:
            raise OSError(message.value.decode(errors="replace"))
        weakref.finalize(self, runtime.hlocc_weights_unmap, ctypes.byref(context)).atexit = False
        return context.weights, context.weights_bytes

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        import numpy

        rest = list(self.arguments)[len(args) :]
        if len(args) > len(self.arguments) or set(kwargs) != set(rest):
            raise TypeError(
                f"{self.name} takes ({', '.join(self.arguments)}), "
                f"but got {len(args)} by position and ({', '.join(kwargs)}) by name"
            )
        arrays = []
        values = [*args, *(kwargs[name] for name in rest)]
        for value, (name, (shape, dtype)) in zip(values, self.arguments.items(), strict=True):
            array = numpy.asarray(value)
            # Python's numbers and lists have only a kind of type.
            kinds = "b" if dtype.kind == "b" else "biu" if "int" in dtype.name else "biuf"
            if not hasattr(value, "dtype") and array.dtype.kind in kinds + dtype.kind:
                array = numpy.asarray(value, dtype)
            if array.shape != shape or array.dtype != dtype:
                raise TypeError(
                    f"{name} must be {dtype}{list(shape)}, but is {array.dtype}{list(array.shape)}"
                )
            arrays.append(numpy.require(array, requirements=["C", "A"]))
        return arrays

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Takes an array for each of `arguments`, by position or by name, and runs on all cores.

        Returns the one result, or else a tuple. Any number of threads may call at once.
        """
        import numpy

        arguments = self._bind(args, kwargs)
        results = [numpy.empty(shape, dtype) for shape, dtype in self.results.values()]
        if not hasattr(self._own, "scratch"):
            self._own.scratch = numpy.empty(self._scratch_bytes, numpy.uint8)
        runtime, pool = _runtime()
        message = ctypes.create_string_buffer(_MESSAGE_BYTES)
        context = _new_context(message)
        context.pool = pool
        context.weights, context.weights_bytes = self._weights
        status = self._call(
            *(
                (ctypes.c_void_p * len(xs))(*(x.ctypes.data for x in xs))
                for xs in (arguments, results)
            ),
            self._own.scratch.ctypes.data,
            self._scratch_bytes,
            ctypes.byref(context),
        )
        if status != 0:
            reason = message.value or runtime.hlocc_status_text(status)
            raise RuntimeError(f"{self.name}: {reason.decode(errors='replace')}")
        return results[0] if len(results) == 1 else tuple(results)


def _function_names(file: Any, library: ctypes.CDLL) -> list[str]:
    """Each of hlocc's functions has a symbol with this suffix, and ctypes cannot list symbols."""
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
        ends = [found.start() for found in re.finditer(rb"_scratch_bytes\0", contents)]
        words = {contents[contents.rfind(b"\0", 0, end) + 1 : end] for end in ends}
    names = (word.decode() for word in words if re.fullmatch(rb"\w+", word))
    return sorted(name for name in names if hasattr(library, f"{name}_signature"))


def _open_copy(file: Any) -> ctypes.CDLL:
    """The file may then be replaced or overwritten, and loading it again gives the new code."""
    # Conda's Pythons are built without os.memfd_create.
    descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(b"hlocc", _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), file.name)
    copy = open(descriptor, "wb")  # noqa: SIM115
    own_path = f"/proc/self/fd/{copy.fileno()}"
    try:
        shutil.copyfileobj(file, copy)
        copy.flush()
        library = ctypes.CDLL(own_path)
    except OSError as error:
        copy.close()
        raise OSError(str(error).replace(own_path, file.name)) from None

    # The loader knows a library by its path, so that stays taken for as long as it is loaded.
    def unload(handle: int) -> None:
        ctypes.CDLL(None).dlclose(ctypes.c_void_p(handle))
        copy.close()

    weakref.finalize(library, unload, library._handle).atexit = False
    return library


def load(path: _Path, name: str | None = None, *, weights: _Path | None = None) -> Function:
    """Opens a shared library that hlocc wrote for the CPU. `name` chooses among its functions.

    `weights` is the file that `--weights-file` wrote with it.
    """
    with open(path, "rb") as file:
        library = _open_copy(file)
        names = _function_names(file, library)
    if name is None and len(names) == 1:
        name = names[0]
    if name not in names:
        found = ", ".join(names) or "none"
        raise ValueError(
            f"name one of the functions of hlocc's in {os.fspath(path)}: it has {found}"
        )
    if hasattr(library, f"{name}_release"):
        raise ValueError(f"{name} is for a GPU, and takes arrays in the GPU's memory")
    return Function(library, name, weights)
