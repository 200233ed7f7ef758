"""Someone else's kernel with a way to judge it, and the errors that are planted in its PTX."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from driver import Array, Device


@dataclass
class Case:
    name: str
    ptx: str
    is_right: Callable[[Device, str], bool]  # Runs that PTX, or a changed copy of it.


def small_integers(seed: int, *shape: int) -> Array:
    """Every type holds these, and sums of their products, exactly."""
    return np.random.default_rng(seed).integers(-2, 3, shape).astype(np.float32)


@dataclass
class PlantedError:
    name: str
    pattern: str
    replacement: str | Callable[[re.Match[str]], str]

    def plant(self, ptx: str) -> str:
        return re.sub(self.pattern, self.replacement, ptx)


def _flip_descriptor(name: str, bits: int) -> PlantedError:
    """In that of B, which is the last 64-bit operand."""
    return PlantedError(
        name,
        r"(wgmma\.mma_async[^;]*)(%rd\d+)([^;]*;)",
        rf"{{ .reg .b64 planted; xor.b64 planted, \2, {bits:#x}; \1planted\3 }}",
    )


def _omit(instruction: str) -> PlantedError:
    return PlantedError(f"no {instruction}", rf"(@!?%?\w+\s+)?{re.escape(instruction)}[^;]*;", "")


def _one_more(match: re.Match[str]) -> str:
    return f"{match[1]}{int(match[2]) + 1}"


PLANTED_ERRORS = [
    _flip_descriptor("a descriptor's address", 2),
    _flip_descriptor("a descriptor's stride", 96 << 32),
    _flip_descriptor("a descriptor's swizzle", 3 << 62),
    PlantedError("a tensor map's swizzle", r"(swizzle_mode[^;]*, )0x3;", r"\g<1>0;"),
    PlantedError(
        "an mbarrier's count",
        r"((?:@%\w+ )?mbarrier\.init[^;]*, )(%?\w+);",
        r"{ .reg .b32 planted; add.u32 planted, \2, 1; \1planted; }",
    ),
    PlantedError(
        "an mbarrier's parity",
        r"(mbarrier\.try_wait\.parity[^;]*\], )(%?\w+)([^;]*;)",
        r"{ .reg .b32 planted; xor.b32 planted, \2, 1; \1planted\3 }",
    ),
    PlantedError("no mbarrier wait", r"mbarrier\.try_wait\S*\s+(\w+),[^;]*;", r"mov.pred \1, 1;"),
    PlantedError("a late wgmma wait", r"(wgmma\.wait_group\.sync\.aligned )([1-9])", _one_more),
    _omit("bar.sync"),
    _omit("wgmma.wait_group"),
    _omit("wgmma.fence"),
    _omit("cp.async.wait_group"),
    _omit("fence.proxy.async"),
    _omit("fence.proxy.tensormap"),
]
