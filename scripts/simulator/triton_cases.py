"""Has Triton compile products and attention for sm_90a, which it can do with no card."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np
import triton
import triton_kernels
from cases import Case, small_integers
from driver import Device, Launch, word
from triton.backends.compiler import GPUTarget

TYPES = {
    "fp16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "fp32": np.float32,
    "fp8e4nv": ml_dtypes.float8_e4m3fn,
    "fp8e5": ml_dtypes.float8_e5m2,
    "i8": np.int8,
    "i32": np.int32,
}
HOST_ELEMENTS = {8: 10, 9: 8, 10: 9}  # Where the host numbers them otherwise than PTX does.


def _compile(function: Any, types: list[str], constants: list[Any], **options: int) -> Any:
    """The constants are the last arguments. Pointers and integers are multiples of 16."""
    names = function.arg_names
    source = triton.compiler.ASTSource(
        function,
        dict(zip(names, types + ["constexpr"] * len(constants), strict=True)),
        dict(zip(names[len(types) :], constants, strict=True)),
        {(i,): [["tt.divisibility", 16]] for i, name in enumerate(types) if "<" not in name},
    )
    kernel = triton.compile(source, GPUTarget("cuda", 90, 32), options)
    if "wgmma.mma_async" not in kernel.asm["ptx"]:
        raise ValueError(f"Triton makes no wgmma of {function.__name__}")
    return kernel


def _run(device: Device, kernel: Any, ptx: str, x: int, y: int, parameters: list[bytes]) -> None:
    about = kernel.metadata
    scratch = device.allocate(x * y * about.global_scratch_size + 1)
    hidden = [word(scratch, 8), word(0, 8)]
    threads = 32 * about.num_warps
    device.run(ptx, Launch(about.name, (x, y, 1), threads, about.shared, parameters + hidden))


@dataclass
class Product:
    method: str
    element: str
    a_by_k: bool = True
    b_by_k: bool = True
    line: int = 128  # The bytes of a tile along k.
    tile_m: int = 128
    tile_n: int = 64
    sum: str = "fp32"
    warps: int = 4
    stages: int = 3

    def __str__(self) -> str:
        layout = "".join("k" if by_k else x for by_k, x in [(self.a_by_k, "m"), (self.b_by_k, "n")])
        tile = f"{self.tile_m}x{self.tile_n}x{self.line}B"
        return f"{self.method}/{self.element}-{self.sum}/{layout}/{tile}/{self.stages}"

    def case(self) -> Case:
        tile_k = self.line // np.dtype(TYPES[self.element]).itemsize
        tiles = [self.tile_m, self.tile_n, tile_k]
        elements = [self.element, self.element, self.sum]
        types = [f"*{element}" for element in elements]
        if self.method == "by_host_maps":
            boxes = [
                [self.tile_m, tile_k][:: 1 if self.a_by_k else -1],
                [self.tile_n, tile_k][:: 1 if self.b_by_k else -1],
                tiles[:2],
            ]
            types = [f"tensordesc<{e}{box}>" for e, box in zip(elements, boxes, strict=True)]
        function, constants = triton_kernels.persistent, [*tiles, self.method == "specialized"]
        if self.method.startswith("by_"):
            function = getattr(triton_kernels, self.method)
            constants = [*tiles, self.a_by_k, self.b_by_k]
        options = {"num_warps": self.warps, "num_stages": self.stages}
        kernel = _compile(function, types + ["i32"] * 3, constants, **options)
        return Case(str(self), kernel.asm["ptx"], partial(self._is_right, kernel, tile_k))

    def _is_right(self, kernel: Any, tile_k: int, device: Device, ptx: str) -> bool:
        m, n, k = self.tile_m + 16, 2 * self.tile_n + 16, 6 * tile_k + 16 - 6 * tile_k % 16
        a, b = small_integers(0, m, k), small_integers(1, n, k)
        arrays = [
            (a if self.a_by_k else a.T).astype(TYPES[self.element]),
            (b if self.b_by_k else b.T).astype(TYPES[self.element]),
            np.zeros((m, n), TYPES[self.sum]),
        ]
        addresses = [device.upload(array) for array in arrays]
        parameters = [word(address, 8) for address in addresses]
        if self.method == "by_host_maps":
            parameters = []
            maps = kernel.metadata.tensordesc_meta
            for array, address, about in zip(arrays, addresses, maps, strict=True):
                rows, columns = array.shape
                element = HOST_ELEMENTS.get(about["elem_type"], about["elem_type"])
                layout = ([columns, rows], [columns * array.itemsize], about["block_size"][::-1])
                parameters.append(device.tensor_map(address, element, *layout, about["swizzle"]))
                parameters += [word(rows), word(columns), word(columns, 8), word(1, 8)]
        blocks_across = 3 if self.method == "by_pointers" else 2
        _run(device, kernel, ptx, 2, blocks_across, parameters + [word(m), word(n), word(k)])
        return np.array_equal(device.download(addresses[2], (m, n), TYPES[self.sum]), a @ b.T)


def _attention(name: str, element: str, by_maps: bool, warps: int) -> Case:
    length, width, tile_q = 256, 64, 16 * warps
    types = [f"*{element}"] * 3 + ["*fp32", "i32"]
    constants = [tile_q, 32, width, by_maps]
    kernel = _compile(triton_kernels.attention, types, constants, num_warps=warps, num_stages=3)

    def is_right(device: Device, ptx: str) -> bool:
        q, k, v = (small_integers(seed, length, width) / 2 for seed in range(3))
        out = device.allocate(4 * length * width)
        addresses = [device.upload(array.astype(TYPES[element])) for array in (q, k, v)] + [out]
        parameters = [word(address, 8) for address in addresses] + [word(length)]
        _run(device, kernel, ptx, length // tile_q, 1, parameters)
        shares = np.tril(np.exp((q @ k.T).astype(np.float64)))
        expected = shares @ v / shares.sum(1, keepdims=True)
        # Each share is rounded to the type, and no value exceeds 1.
        bound = float(ml_dtypes.finfo(TYPES[element]).eps)
        return np.abs(device.download(out, q.shape, np.float32) - expected).max() <= bound

    return Case(name, kernel.asm["ptx"], is_right)


def _products() -> Iterator[Product]:
    for method in "by_pointers", "by_host_maps", "by_device_maps":
        for a_by_k, b_by_k in itertools.product([True, False], repeat=2):
            for line in 32, 64, 128:
                yield Product(method, "fp16", a_by_k, b_by_k, line, tile_n=line // 2)
        for element in "bf16", "fp32", "fp8e4nv", "fp8e5", "i8":
            total = "i32" if element == "i8" else "fp32"
            yield Product(method, element, sum=total)
            yield Product(method, element, False, False, 64, sum=total)
        yield Product(method, "fp16", sum="fp16")
        yield Product(method, "fp16", b_by_k=False, stages=1)
        yield Product(method, "bf16", b_by_k=False, line=32, tile_n=256, warps=8)
    for method in "flattened", "specialized":
        yield Product(method, "fp16")
        yield Product(method, "fp8e4nv", tile_n=128)


def cases() -> Iterator[tuple[str, Callable[[], Case]]]:
    for product in _products():
        yield str(product), product.case
    for by_maps, (element, warps) in itertools.product([False, True], [("fp16", 4), ("bf16", 8)]):
        name = f"attention/{'by_device_maps' if by_maps else 'by_pointers'}/{element}"
        yield name, partial(_attention, name, element, by_maps, warps)
