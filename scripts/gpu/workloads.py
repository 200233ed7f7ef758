"""The programs that are timed on a GPU, the most telling first.

Each takes some 50 microseconds or more on an H100, which is longer than a host takes to start it.
Each also has a small size, for the simulator and the sanitizer, at which most products and
attentions still get the same kinds of kernel.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import models
from jax import lax
from models import BF16, F32, Array, Random, Transformer, weight


@dataclass(frozen=True)
class Workload:
    name: str
    function: Callable[..., Any]
    arguments: tuple[Any, ...]  # Trees of Random.
    tolerance: float = 1e-2  # For the norm of each result's difference, over that of the result.
    flags: tuple[str, ...] = ()  # For hlocc.


Size = Callable[[Any, Any], Any]  # Chooses between a full size and a small one.


def products(size: Size) -> Iterator[Workload]:
    def product(name: str, dtype: str, m: int, k: int, n: int, **options: Any) -> Workload:
        bound = 127 if dtype == "int8" else 1
        operands = tuple(Random(dtype, shape, -bound, bound) for shape in [(m, k), (k, n)])
        return Workload(name, partial(jnp.matmul, **options), operands)

    def by_rows(name: str, dtype: str, result: str) -> Workload:
        """Both operands have the depth last, as 8-bit tensor cores want."""
        side, bound = size(8192, 768), 127 if dtype == "int8" else 1
        function = partial(jnp.einsum, "mk,nk->mn", preferred_element_type=result)
        return Workload(name, function, (Random(dtype, (side, side), -bound, bound),) * 2)

    side, rows, width, hidden = size((4096, 4096, 4096, 14336), (512, 448, 512, 1032))
    yield product("matmul_bf16", BF16, side, side, side)
    yield product("matmul_bf16_llm", BF16, rows, width, hidden)
    yield product("matmul_bf16_few_rows", BF16, size(300, 200), width, hidden)
    yield product("matmul_bf16_odd_width", BF16, rows, size(768, 512), size(50257, 1031))
    yield Workload(
        "matmul_bf16_transposed",
        lambda x, y: x.T @ y,
        (Random(BF16, (2 * rows, width)), Random(BF16, (2 * rows, width))),
    )
    yield Workload(
        "matmul_bf16_bias_gelu",
        lambda x, w, bias: jax.nn.gelu(x @ w + bias),
        (Random(BF16, (2 * rows, width // 4)), weight(width // 4, width), Random(BF16, (width,))),
    )
    yield replace(product("matmul_f16", "float16", 2 * side, side, 2 * side), tolerance=2e-3)
    yield replace(by_rows("matmul_int8", "int8", "int32"), tolerance=0)
    # XLA sums f8 products with the few bits of the tensor cores, which --fp=fast allows too.
    yield replace(by_rows("matmul_f8", "float8_e4m3fn", BF16), flags=FAST)
    exact = product("matmul_f32", F32, side, side, side, precision="highest")
    yield replace(exact, tolerance=1e-5)
    yield replace(product("matmul_tf32", F32, side, side, side), tolerance=2e-3, flags=FAST)


def attentions(size: Size) -> Iterator[Workload]:
    def gradient(q: Array, k: Array, v: Array, cotangent: Array) -> Any:
        return jax.vjp(partial(models.attention, causal=True), q, k, v)[1](cotangent)

    wide = Random(BF16, size((4, 2048, 16, 128), (1, 128, 2, 128)), -2, 2)
    long = Random(BF16, size((2, 4096, 16, 64), (1, 256, 1, 64)), -2, 2)
    yield Workload("attention", models.attention, (wide,) * 3, 2e-2)
    yield Workload("attention_causal", partial(models.attention, causal=True), (long,) * 3, 2e-2)
    yield Workload("attention_gradient", gradient, (wide,) * 4, 3e-2)


def transformers(size: Size) -> Iterator[Workload]:
    small = Transformer(1, 2, 1, 64, 128, 200)
    model = size(Transformer(4, 16, 16, 64, 2816, 32000), small)
    batch, length = size((8, 1024), (1, 64))
    tokens = Random("int32", (batch, length), 0, model.vocabulary)
    yield Workload("transformer_forward", model.forward, (model.weights(), tokens), 5e-2)
    weights = model.weights(F32)
    # Small means, so that the new ones show the gradients.
    means = jax.tree.map(lambda w: replace(w, low=-1e-9, high=1e-9), weights)
    squares = jax.tree.map(lambda w: replace(w, low=1e-6, high=1e-5), weights)
    tokens = replace(tokens, shape=(batch, length + 1))
    yield Workload("transformer_train", model.train, (weights, means, squares, tokens), 0.1)

    model = size(Transformer(4, 32, 8, 128, 14336, 32000), small)
    length = size(2048, 40)
    for suffix, batch, bits in [("", size(16, 3), None), ("_int8", 8, 8), ("_int4", 1, 4)]:
        tokens = Random("int32", (batch,), 0, model.vocabulary)
        positions = Random("int32", (batch,), length // 2, length)
        arguments = (model.weights(bits=bits), model.cache(batch, length), tokens, positions)
        yield Workload(f"transformer_decode{suffix}", model.decode, arguments, 5e-2)


def convolutions(size: Size) -> Iterator[Workload]:
    batch, side, channels = size((64, 56, 128), (8, 23, 64))
    kernel = weight(3, 3, channels, channels)
    yield Workload(
        "conv_nhwc", models.convolve, (Random(BF16, (batch, side, side, channels)), kernel)
    )
    yield Workload(
        "conv_nchw",
        partial(lax.conv, window_strides=(1, 1), padding="SAME"),
        (
            Random(BF16, (batch, channels, side, side)),
            replace(kernel, shape=(channels, channels, 3, 3)),
        ),
    )
    weights = size(models.resnet_weights((3, 4, 6, 3), 64), models.resnet_weights((1, 1), 8))
    images = Random(BF16, size((64, 224, 224, 3), (4, 16, 16, 3)))
    yield Workload("resnet50", models.resnet, (weights, images), 5e-2)
    momenta = jax.tree.map(lambda w: replace(w, low=-1e-6, high=1e-6), weights)
    labels = Random("int32", images.shape[:1], 0, 1000)
    # A rounding flips ReLUs, and so the gradients of the first layers differ by tens of percent.
    yield Workload("resnet50_train", models.train_resnet, (weights, momenta, images, labels), 0.7)


def memory_bound(size: Size) -> Iterator[Workload]:
    def layer_norm(x: Array, gain: Array, bias: Array) -> Array:
        wide = x.astype(F32)
        centred = wide - wide.mean(-1, keepdims=True)
        scale = lax.rsqrt((centred * centred).mean(-1, keepdims=True) + 1e-5)
        return (centred * scale).astype(x.dtype) * gain + bias

    def sort_pairs(keys: Array, values: Array) -> Any:
        return lax.sort((keys, values), num_keys=1)

    rows, width, count = size((16384, 4096, 1 << 24), (24, 520, 9001))
    narrow, row = Random(BF16, (rows, width), -4, 4), Random(BF16, (width,))
    wide = Random(F32, (rows, width))
    yield Workload("softmax_bf16", jax.nn.softmax, (narrow,), 3e-2)
    yield Workload("layer_norm_bf16", layer_norm, (narrow, row, row))
    yield Workload("gelu_bf16", jax.nn.gelu, (narrow,))
    yield Workload("sum_rows", lambda x: x.sum(1), (wide,), 1e-4)
    yield Workload("sum_columns", lambda x: x.sum(0), (wide,), 1e-4)
    yield Workload("transpose_bf16", jnp.transpose, (narrow,), 0)
    yield Workload("cumsum", jnp.cumsum, (Random(F32, (count,), 0, 1),), 1e-4)
    keys = Random(F32, (count,))
    yield Workload("sort", jnp.sort, (keys,), 0)
    yield Workload("sort_pairs", sort_pairs, (keys, Random("int32", (count,), 0, count)), 0)
    logits = Random(F32, size((64, 128256), (2, 5000)))
    yield Workload("top_k", partial(lax.top_k, k=50), (logits,), 0)


def simulations(size: Size) -> Iterator[Workload]:
    def pendulums(angle: Array, speed: Array) -> Any:
        def slope(state: Array) -> Array:
            return jnp.stack([state[1], -jnp.sin(state[0]) - 0.1 * state[1]])

        def step(_: Array, state: Array) -> Array:
            a = slope(state)
            b = slope(state + 0.005 * a)
            c = slope(state + 0.005 * b)
            return state + 0.01 / 6 * (a + 2 * b + 2 * c + slope(state + 0.01 * c))

        return lax.fori_loop(0, size(200, 3), step, jnp.stack([angle, speed]))

    def bodies(place: Array, speed: Array) -> Any:
        def step(_: Array, state: Any) -> Any:
            apart = state[0][None] - state[0][:, None]
            pull = apart * lax.rsqrt((apart * apart).sum(-1, keepdims=True) + 0.1) ** 3
            speed = state[1] + 0.01 * pull.mean(1)
            return state[0] + 0.01 * speed, speed

        return lax.fori_loop(0, size(20, 2), step, (place, speed))

    def heat(field: Array) -> Array:
        def step(_: Array, u: Array) -> Array:
            p = jnp.pad(u, 1)
            return u + 0.1 * (p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * u)

        return lax.fori_loop(0, size(50, 2), step, field)

    many = (Random(F32, (size(1 << 18, 300),)),) * 2
    yield Workload("batched_pendulums", jax.vmap(pendulums), many, 1e-4)
    systems = (Random(F32, size((256, 256, 3), (3, 20, 3))),) * 2
    yield Workload("batched_bodies", jax.vmap(bodies), systems, 1e-4)
    fields = (Random(F32, size((64, 512, 512), (2, 20, 20))),)
    yield Workload("batched_heat", jax.vmap(heat), fields, 1e-4)


FAST = ("--fp=fast",)


def workloads(small: bool) -> list[Workload]:
    """One of each family comes first, so that a run that is cut off has still seen them all."""
    families = [products, attentions, transformers, convolutions, memory_bound, simulations]
    lists = [list(family(lambda full, less: less if small else full)) for family in families]
    ranked = [(rank / len(some), w) for some in lists for rank, w in enumerate(some)]
    return [workload for _, workload in sorted(ranked, key=lambda pair: pair[0])]
