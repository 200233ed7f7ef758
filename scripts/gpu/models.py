"""Whole networks for the workloads: a decoder-only transformer and a ResNet-50.

Each function `*_weights` gives a tree of `Random` in the place of arrays. The ranges keep the
activations near 1, so that two compilers' results stay comparable through all the layers.
"""

import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

Array = Any
BF16, F32 = "bfloat16", "float32"


@dataclass(frozen=True)
class Random:
    """An argument, uniform from `low` up to but without `high`."""

    dtype: str
    shape: tuple[int, ...]
    low: float = -1
    high: float = 1


def weight(*shape: int, dtype: str = BF16, gain: float = 1) -> Random:
    """Keeps the variance of what it multiplies. The last dimension is the result's."""
    bound = gain * math.sqrt(3 / math.prod(shape[:-1]))
    return Random(dtype, shape, -bound, bound)


def attention(q: Array, k: Array, v: Array, causal: bool = False) -> Array:
    """The arrays are [batch, position, head, feature]."""
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k, preferred_element_type=F32) * q.shape[-1] ** -0.5
    if causal:
        scores = jnp.where(jnp.tri(q.shape[1], k.shape[1], dtype=bool), scores, -1e30)
    return jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(scores).astype(v.dtype), v)


def cross_entropy(logits: Array, labels: Array) -> Array:
    logs = jax.nn.log_softmax(logits.astype(F32))
    return -jnp.take_along_axis(logs, labels[..., None], -1).mean()


def rms_norm(x: Array, gain: Array) -> Array:
    wide = x.astype(F32)
    return (wide * lax.rsqrt((wide * wide).mean(-1, keepdims=True) + 1e-6)).astype(x.dtype) * gain


def rotate(x: Array, positions: Array) -> Array:
    first, second = jnp.split(x.astype(F32), 2, -1)
    rates = jnp.exp(jnp.arange(first.shape[-1], dtype=F32) * (-9.2 / first.shape[-1]))
    angles = positions[..., None, None].astype(F32) * rates
    cos, sin = jnp.cos(angles), jnp.sin(angles)
    turned = [first * cos - second * sin, first * sin + second * cos]
    return jnp.concatenate(turned, -1).astype(x.dtype)


def project(x: Array, matrix: Any) -> Array:
    """A quantized matrix is integers and scales: s8 by column, or pairs of 4 bits by group."""
    if not isinstance(matrix, tuple):
        return x @ matrix
    values, scales = matrix
    if values.dtype == jnp.int8:
        return (x @ values.astype(x.dtype)) * scales
    halves = jnp.stack([values & 15, values >> 4], -1).reshape(len(scales), -1, scales.shape[-1])
    return x @ ((halves.astype(x.dtype) - 8) * scales[:, None]).reshape(x.shape[-1], -1)


@dataclass(frozen=True)
class Transformer:
    layers: int
    heads: int
    key_heads: int
    head_size: int
    hidden: int
    vocabulary: int

    def weights(self, dtype: str = BF16, bits: int | None = None) -> Any:
        def matrix(rows: int, columns: int) -> Any:
            if bits is None:
                return weight(rows, columns, dtype=dtype)
            step = math.sqrt(3 / rows) / 2 ** (bits - 1)
            if bits == 8:
                scales = Random(dtype, (columns,), step / 2, step)
                return Random("int8", (rows, columns), -127, 128), scales
            scales = Random(dtype, (max(rows // 128, 1), columns), step / 2, step)
            return Random("uint8", (rows, columns // 2), 0, 256), scales

        width = self.heads * self.head_size
        gain = Random(dtype, (width,), 0.5, 1.5)
        layer = {
            "gains": [gain, gain],
            "qkv": matrix(width, width + 2 * self.key_heads * self.head_size),
            "mix": matrix(width, width),
            "up": matrix(width, 2 * self.hidden),
            "down": matrix(self.hidden, width),
        }
        return {
            "embedding": Random(dtype, (self.vocabulary, width)),
            "layers": [layer] * self.layers,
            "gain": gain,
            "head": matrix(width, self.vocabulary),
        }

    def logits(self, weights: Any, tokens: Array, positions: Array, attend: Any) -> Array:
        x = weights["embedding"][tokens]
        for number, layer in enumerate(weights["layers"]):
            qkv = project(rms_norm(x, layer["gains"][0]), layer["qkv"])
            qkv = qkv.reshape(*tokens.shape, -1, self.head_size)
            q, k, v = jnp.split(qkv, [self.heads, self.heads + self.key_heads], -2)
            mixed = attend(number, rotate(q, positions), rotate(k, positions), v)
            x += project(mixed.reshape(x.shape), layer["mix"])
            gate, up = jnp.split(project(rms_norm(x, layer["gains"][1]), layer["up"]), 2, -1)
            x += project(jax.nn.silu(gate) * up, layer["down"])
        return project(rms_norm(x, weights["gain"]), weights["head"])

    def forward(self, weights: Any, tokens: Array) -> Array:
        def attend(_: int, q: Array, k: Array, v: Array) -> Array:
            k, v = (jnp.repeat(x, self.heads // self.key_heads, 2) for x in (k, v))
            return attention(q, k, v, causal=True)

        return self.logits(weights, tokens, jnp.arange(tokens.shape[1]), attend)

    def train(self, weights: Any, means: Any, squares: Any, tokens: Array) -> Any:
        """One step of AdamW on f32 weights, which computes in bf16."""

        def loss(weights: Any) -> Array:
            narrow = jax.tree.map(lambda w: w.astype(BF16), weights)
            return cross_entropy(self.forward(narrow, tokens[:, :-1]), tokens[:, 1:])

        def update(w: Array, mean: Array, square: Array) -> Array:
            return w - 1e-4 * (mean / (jnp.sqrt(square) + 1e-8) + 0.01 * w)

        value, gradients = jax.value_and_grad(loss)(weights)
        means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, means, gradients)
        squares = jax.tree.map(lambda s, g: 0.99 * s + 0.01 * g * g, squares, gradients)
        return value, jax.tree.map(update, weights, means, squares), means, squares

    def cache(self, batch: int, length: int) -> Any:
        return [[Random(BF16, (batch, self.key_heads, length, self.head_size))] * 2] * self.layers

    def decode(self, weights: Any, cache: Any, tokens: Array, positions: Array) -> Any:
        """The logits for one more token of each sequence, and the rows to add to the cache."""
        rows = []

        def attend(number: int, q: Array, k: Array, v: Array) -> Array:
            rows.append((k, v))
            keys, values = cache[number]
            q = q.reshape(len(q), self.key_heads, -1, self.head_size)
            old = jnp.einsum("bhgd,bhkd->bhgk", q, keys, preferred_element_type=F32)
            new = jnp.einsum("bhgd,bhd->bhg", q, k, preferred_element_type=F32)[..., None]
            old = jnp.where(jnp.arange(keys.shape[2]) < positions[:, None, None, None], old, -1e30)
            scores = jnp.concatenate([old, new], -1) * self.head_size**-0.5
            shares = jax.nn.softmax(scores).astype(v.dtype)
            cached = jnp.einsum("bhgk,bhkd->bhgd", shares[..., :-1], values)
            return cached + shares[..., -1:] * v[:, :, None]

        return self.logits(weights, tokens, positions, attend), rows


def convolve(x: Array, w: Array, stride: int = 1) -> Array:
    labels = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(x, w, (stride, stride), "SAME", dimension_numbers=labels)


def resnet_weights(blocks: tuple[int, ...], width: int) -> Any:
    def unit(size: int, inputs: int, outputs: int, gain: float = 1) -> Any:
        return (
            weight(size, size, inputs, outputs, gain=1.4),
            Random(F32, (outputs,), 0.8 * gain, 1.2 * gain),
            Random(F32, (outputs,), -0.1, 0.1),
        )

    stages, inputs = [], width
    for number, count in enumerate(blocks):
        inner, stage = width << number, []
        for block in range(count):
            units = [unit(1, inputs, inner), unit(3, inner, inner), unit(1, inner, 4 * inner, 0.2)]
            stage.append(units + [unit(1, inputs, 4 * inner)] * (block == 0))
            inputs = 4 * inner
        stages.append(stage)
    return {"stem": unit(7, 3, width), "stages": stages, "head": weight(inputs, 1000)}


def resnet(weights: Any, images: Array, training: bool = False) -> Array:
    """Outside training, each batch norm's statistics are folded into its scale and bias."""

    def apply(x: Array, unit: Any, stride: int = 1) -> Array:
        x = convolve(x, unit[0], stride).astype(F32)
        if training:
            mean, square = x.mean((0, 1, 2)), (x * x).mean((0, 1, 2))
            x = (x - mean) * lax.rsqrt(square - mean * mean + 1e-5)
        return (x * unit[1] + unit[2]).astype(BF16)

    x = jax.nn.relu(apply(images, weights["stem"], 2))
    x = lax.reduce_window(x, -math.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
    for number, stage in enumerate(weights["stages"]):
        for units in stage:
            is_first = len(units) == 4
            stride = 2 if is_first and number > 0 else 1
            y = jax.nn.relu(apply(jax.nn.relu(apply(x, units[0])), units[1], stride))
            x = jax.nn.relu(apply(y, units[2]) + (apply(x, units[3], stride) if is_first else x))
    return x.mean((1, 2)) @ weights["head"]


def train_resnet(weights: Any, momenta: Any, images: Array, labels: Array) -> Any:
    def loss(weights: Any) -> Array:
        return cross_entropy(resnet(weights, images, training=True), labels)

    value, gradients = jax.value_and_grad(loss)(weights)
    momenta = jax.tree.map(lambda m, g: 0.9 * m + g, momenta, gradients)
    return value, jax.tree.map(lambda w, m: w - 0.01 * m, weights, momenta), momenta
