"""Times every kernel that this process runs, whoever launches it, with the toolkit's CUPTI.

The times are the device's own, and include kernels inside graphs and libraries.
"""

import ctypes
import re
import shutil
import struct
from collections.abc import Callable
from ctypes import CFUNCTYPE, POINTER, byref, c_size_t, c_uint32, c_void_p
from pathlib import Path
from typing import Any

COPY, FILL, KERNEL = 1, 2, 10  # CUpti_ActivityKind.
BUFFER_BYTES = 8 << 20
# What is read of CUpti_ActivityKernel4 and its successors: the kind, registers, start, end, grid,
# block, static and dynamic shared memory, and name. Copies and fills have the same start and end.
RECORD = struct.Struct("I2xH8xQQ20x3i3iii20xQ")
TIMES = struct.Struct("I12xQQ")


def find_cupti() -> str:
    """A process can use only one copy, so the one that JAX has loaded comes first."""
    loaded = re.findall(r"/\S*/libcupti\.so\S*", Path("/proc/self/maps").read_text())
    toolkit = Path(shutil.which("ptxas") or "/usr/local/cuda/bin/ptxas").resolve().parents[1]
    folders = ["lib64", "lib", "extras/CUPTI/lib64"]
    installed = [str(p) for folder in folders for p in (toolkit / folder).glob("libcupti.so*")]
    return [*loaded, *installed, "libcupti.so"][0]


class KernelTrace:
    def __init__(self) -> None:
        self._cupti = ctypes.CDLL(find_cupti())
        self._buffers: dict[int, Any] = {}
        self._times: dict[tuple[str, str], list[int]] = {}
        self._callbacks = (
            CFUNCTYPE(None, POINTER(c_void_p), POINTER(c_size_t), POINTER(c_size_t))(self._lend),
            CFUNCTYPE(None, c_void_p, c_uint32, c_void_p, c_size_t, c_size_t)(self._take_back),
        )
        self._call("cuptiActivityRegisterCallbacks", *self._callbacks)
        for kind in [COPY, FILL, KERNEL]:
            self._call("cuptiActivityEnable", kind)

    def _call(self, function: str, *arguments: Any) -> None:
        if code := getattr(self._cupti, function)(*arguments):
            raise RuntimeError(f"{function} gave error {code}")

    def _lend(self, address: Any, size: Any, max_records: Any) -> None:
        buffer = (ctypes.c_uint64 * (BUFFER_BYTES // 8))()
        self._buffers[ctypes.addressof(buffer)] = buffer
        address[0], size[0], max_records[0] = ctypes.addressof(buffer), BUFFER_BYTES, 0

    def _take_back(self, _context: int, _stream: int, address: int, _size: int, used: int) -> None:
        record, advance = c_void_p(), self._cupti.cuptiActivityGetNextRecord
        while advance(c_void_p(address), c_size_t(used), byref(record)) == 0:
            kind, start, end = TIMES.unpack(ctypes.string_at(record, TIMES.size))
            if kind == KERNEL:
                fields = RECORD.unpack(ctypes.string_at(record, RECORD.size))
                x, y, z, tx, ty, tz, static, dynamic, name = fields[4:]
                launch = f"{x * y * z} x {tx * ty * tz}, {fields[1]} regs, {static + dynamic} B"
                key = ctypes.string_at(name).decode(errors="replace"), launch
            else:
                key = "(copy)" if kind == COPY else "(fill)", ""
            self._times.setdefault(key, []).append(end - start)
        del self._buffers[address]

    def profile(self, run: Callable[[int], None], calls: int) -> list[dict[str, Any]]:
        """The kernels of one call, the slowest first. `run` makes the calls and waits for them."""
        self._call("cuptiActivityFlushAll", 1)
        self._times = {}
        run(calls)
        self._call("cuptiActivityFlushAll", 1)
        return [
            {"name": name, "launch": launch, "calls": len(ns) / calls, "us": sum(ns) / calls / 1e3}
            for (name, launch), ns in sorted(self._times.items(), key=lambda item: -sum(item[1]))
        ]
