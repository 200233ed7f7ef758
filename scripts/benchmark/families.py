"""The families of kernels that the sweep times, and the ways to spell each that mean the same."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from workloads import Array, Function, convolve

Shapes = list[tuple[int, ...]]


@dataclass(frozen=True)
class Program:
    function: Function  # Of f32 arrays in [-1, 1], with one array as its result.
    shapes: Shapes
    work: float


@dataclass(frozen=True)
class Family:
    function: Function
    size: int  # A round one.
    shapes: Callable[[int], Shapes]
    work: Callable[[int], float]
    has_gradient: bool

    def at(self, n: int) -> Program:
        return Program(self.function, self.shapes(n), self.work(n))


FAMILIES: dict[str, Family] = {}


def family(
    size: int,
    shapes: Callable[[int], Shapes],
    work: Callable[[int], float] = float,
    has_gradient: bool = True,
) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        FAMILIES[function.__name__] = Family(function, size, shapes, work, has_gradient)
        return function

    return register


def places(x: Array, count: int) -> Array:
    """Numbers in [-1, 1] as indices below `count`."""
    return ((x + 1) * (0.4999 * count)).astype(jnp.int32)


@family(1 << 20, lambda n: [(n,), (n,)])
def elementwise(x: Array, y: Array) -> Array:
    return jnp.tanh(x) * y + x


@family(1 << 18, lambda n: [(n,)])
def rare_functions(x: Array) -> Array:
    return jnp.arctan2(jnp.arcsin(x / 2), jnp.cosh(x)) + jnp.tan(x) % 4 + jnp.cbrt(x + 2)


@family(1 << 22, lambda n: [(n,)])
def whole_sum(x: Array) -> Array:
    return jnp.sum(x * x)


@family(32, lambda n: [(1 << 15, n)])
def short_row_sums(x: Array) -> Array:
    return jnp.sum(x * x, axis=1)


@family(2048, lambda n: [(n, 1024)])
def column_sums(x: Array) -> Array:
    return jnp.sum(x * x, axis=0)


@family(1024, lambda n: [(2048, n)])
def column_maxima(x: Array) -> Array:
    return jnp.max(x, axis=0)


@family(1 << 21, lambda n: [(n,)], has_gradient=False)
def arg_max(x: Array) -> Array:
    return jnp.argmax(x)


@family(2048, lambda n: [(n, 512)])
def softmax_by_rows(x: Array) -> Array:
    return jax.nn.softmax(x)


@family(512, lambda n: [(2048, n), (n,)])
def layer_norm_by_width(x: Array, gain: Array) -> Array:
    centred = x - jnp.mean(x, axis=-1, keepdims=True)
    return centred * lax.rsqrt(jnp.mean(centred**2, axis=-1, keepdims=True) + 1e-5) * gain


@family(1024, lambda n: [(n, 1024)])
def transpose(x: Array) -> Array:
    return x.T + 1


@family(1 << 20, lambda n: [(n,)])
def running_sum(x: Array) -> Array:
    return jnp.cumsum(x * x)


@family(512, lambda n: [(n, 512), (512, 512)])
def product_by_rows(a: Array, b: Array) -> Array:
    return a @ b


@family(512, lambda n: [(512, 512), (512, n)])
def product_by_columns(a: Array, b: Array) -> Array:
    return a @ b


@family(2048, lambda n: [(256, n), (n, 256)])
def product_by_depth(a: Array, b: Array) -> Array:
    return a @ b


@family(256, lambda n: [(n, 384), (512, 384)])
def multiply_and_sum(a: Array, b: Array) -> Array:
    return jnp.sum(a[:, None] * b, axis=-1)


@family(256, lambda n: [(n, 256), (256, 256)])
def complex_product(a: Array, b: Array) -> Array:
    return jnp.abs(lax.complex(a, a * a) @ lax.complex(b * b, b))


@family(512, lambda n: [(4096, n), (n, 3)])
def few_columns(a: Array, b: Array) -> Array:
    return a @ b


@family(2048, lambda n: [(n,), (n, 1024)])
def vector_times_matrix(v: Array, a: Array) -> Array:
    return v @ a


@family(512, lambda n: [(24, 24, n), (24, 24, n)])
def minor_batch(a: Array, b: Array) -> Array:
    return jnp.einsum("ikb,kjb->ijb", a, b)


@family(512, lambda n: [(4, n, 64)] * 3, lambda n: n * n)
def attention(q: Array, k: Array, v: Array) -> Array:
    return jax.nn.softmax(q @ k.transpose(0, 2, 1) / 8.0) @ v


@family(48, lambda n: [(2, n, 48, 32), (3, 3, 32, 32), (3, 3, 32, 32)])
def convolution_chain(x: Array, first: Array, second: Array) -> Array:
    return convolve(jnp.tanh(convolve(x, first) / 8), second)


@family(48, lambda n: [(2, 32, 48, n), (32, 32, 3, 3)])
def channels_first_convolution(x: Array, w: Array) -> Array:
    return lax.conv(x, w, (1, 1), "SAME")


@family(64, lambda n: [(4, n, 64, 64)])
def pooling(x: Array) -> Array:
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")


@family(1024, lambda n: [(n, 1024)])
def stencil_chain(x: Array) -> Array:
    for _ in range(4):
        p = jnp.pad(x, 1)
        x = x + 0.1 * (p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * x)
    return x


@family(96, lambda n: [(96, 96, n)])
def rolled_stencil(x: Array) -> Array:
    return sum(jnp.roll(x, s, axis) / abs(s) for axis in range(3) for s in (-2, -1, 1, 2))


@family(1 << 14, lambda n: [(8192, 64), (n,)])
def look_up(table: Array, keys: Array) -> Array:
    return table[places(keys, len(table))]


@family(1 << 20, lambda n: [(n,)], has_gradient=False)
def histogram(x: Array) -> Array:
    return jnp.zeros(256, jnp.int32).at[places(x, 256)].add(1)


@family(256, lambda n: [(1 << 13, n), (1 << 13,)])
def segment_sum(rows: Array, keys: Array) -> Array:
    return jax.ops.segment_sum(rows, places(keys, 2048), 2048)


@family(4096, lambda n: [(n, 64)])
def updates_in_loop(x: Array) -> Array:
    def step(i: Array, x: Array) -> Array:
        return lax.cond(x[i, 0] > 0, lambda x: x.at[i].add(x[i - 1] / 2), lambda x: x, x)

    return lax.fori_loop(1, len(x), step, x)


@family(2048, lambda n: [(64, n)], has_gradient=False)
def sort(x: Array) -> Array:
    return jnp.sort(x)


@family(8192, lambda n: [(128, n)], has_gradient=False)
def top_k(x: Array) -> Array:
    return lax.top_k(x, 8)[0]


@family(1024, lambda n: [(n, 256)])
def fft_by_lines(x: Array) -> Array:
    return jnp.abs(jnp.fft.fft(lax.complex(x, x * x)))


def padded(p: Program) -> Program:
    """The first argument lacks the start of its first dimension."""
    first, *others = p.shapes

    def function(x: Array, *rest: Array) -> Array:
        return p.function(jnp.pad(x, [(1, 0)] + [(0, 0)] * (x.ndim - 1)), *rest)

    return replace(p, function=function, shapes=[(first[0] - 1, *first[1:]), *others])


def transposed(p: Program) -> Program:
    """Every array has its dimensions in the other order."""
    shapes = [shape[::-1] for shape in p.shapes]
    return replace(p, function=lambda *xs: p.function(*(x.T for x in xs)).T, shapes=shapes)


def reshaped(p: Program) -> Program:
    """Every array is a single row."""

    def function(*rows: Array) -> Array:
        arrays = (row.reshape(shape) for row, shape in zip(rows, p.shapes, strict=True))
        return p.function(*arrays).reshape(1, -1)

    return replace(p, function=function, shapes=[(1, math.prod(shape)) for shape in p.shapes])


def twice(p: Program, function: Function) -> Program:
    return Program(function, [(2, *shape) for shape in p.shapes], 2 * p.work)


def vmap(p: Program) -> Program:
    return twice(p, jax.vmap(p.function))


def scan(p: Program) -> Program:
    return twice(p, lambda *xs: lax.map(lambda slices: p.function(*slices), xs))


def cond(p: Program) -> Program:
    def function(*xs: Array) -> Array:
        result = jax.eval_shape(p.function, *xs)
        zeros = jnp.zeros(result.shape, result.dtype)
        return lax.cond(xs[0].ravel()[0] < 2, p.function, lambda *_: zeros, *xs)

    return replace(p, function=function)


def grad(p: Program) -> Program:
    """Other work than the function's, and so compared only with itself."""

    def function(*xs: Array) -> Any:
        return jax.grad(lambda xs: jnp.sum(p.function(*xs) ** 2))(xs)

    return replace(p, function=function)


SPELLINGS = [padded, transposed, reshaped, cond]
DOUBLING_SPELLINGS = [vmap, scan]
