"""A small decoder-only transformer and its training step, for jax_programs.py.

It has rotary positions, causal attention, gated feed-forward layers and tied embeddings, and trains
with dropout, clipped gradients and AdamW. No size is a power of two.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax, nn, random

LAYERS, HEADS, WIDTH, HIDDEN, VOCABULARY = 2, 3, 18, 29, 37
BATCH, LENGTH = 3, 13


def transformer_arguments() -> dict[str, Any]:
    rng = np.random.default_rng(1)

    def matrix(rows: int, columns: int) -> Any:
        return (rng.normal(size=(rows, columns)) / np.sqrt(rows)).astype("f4")

    def layer() -> dict[str, Any]:
        return {
            "scales": rng.uniform(0.5, 1.5, (2, WIDTH)).astype("f4"),
            "qkv": matrix(WIDTH, 3 * WIDTH),
            "mix": matrix(WIDTH, WIDTH),
            "up": matrix(WIDTH, 2 * HIDDEN),
            "down": matrix(HIDDEN, WIDTH),
        }

    def like(tree: Any, low: float, high: float) -> Any:
        return jax.tree.map(lambda w: rng.uniform(low, high, w.shape).astype("f4"), tree)

    weights = {"embedding": matrix(VOCABULARY, WIDTH), "layers": [layer() for _ in range(LAYERS)]}
    return {
        "weights": weights,
        # As in the middle of training. From zeros, Adam's step would be only a gradient's sign.
        "moments": [like(weights, -0.1, 0.1), like(weights, 0.01, 0.1)],
        "step": np.int32(7),
        "tokens": rng.integers(0, VOCABULARY, (BATCH, LENGTH + 1), "i4"),
    }


def normalize(x: Any) -> Any:
    return x * lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6)


def rotate(x: Any) -> Any:
    first, second = jnp.split(x, 2, -1)
    rates = 100 ** -jnp.linspace(0, 1, first.shape[-1], dtype="f4")
    angles = jnp.arange(x.shape[1], dtype="f4")[:, None, None] * rates
    cos, sin = jnp.cos(angles), jnp.sin(angles)
    return jnp.concatenate([first * cos - second * sin, first * sin + second * cos], -1)


def attend(x: Any, layer: Any) -> Any:
    q, k, v = jnp.split((x @ layer["qkv"]).reshape(BATCH, LENGTH, HEADS, -1), 3, -1)
    scores = jnp.einsum("bqhd,bkhd->bhqk", rotate(q), rotate(k)) * q.shape[-1] ** -0.5
    shares = nn.softmax(jnp.where(jnp.tri(LENGTH, dtype=bool), scores, -jnp.inf))
    return jnp.einsum("bhqk,bkhd->bqhd", shares, v).reshape(x.shape) @ layer["mix"]


def loss(weights: Any, tokens: Any, key: Any) -> Any:
    x = weights["embedding"][tokens[:, :-1]]
    x = jnp.where(random.bernoulli(key, np.float32(0.9), x.shape), x / 0.9, 0)
    for layer in weights["layers"]:
        x += attend(normalize(x) * layer["scales"][0], layer)
        x += nn.glu((normalize(x) * layer["scales"][1]) @ layer["up"]) @ layer["down"]
    logs = nn.log_softmax(normalize(x) @ weights["embedding"].T)
    # A sum, since a mean's gradients would be hardly larger than the absolute tolerance.
    return -jnp.take_along_axis(logs, tokens[:, 1:, None], -1).sum()


def training_step(weights: Any, moments: Any, step: Any, tokens: Any, key: Any) -> Any:
    value, gradients = jax.value_and_grad(loss)(weights, tokens, random.fold_in(key, step))
    norm = jnp.sqrt(sum((g * g).sum() for g in jax.tree.leaves(gradients)))
    gradients = jax.tree.map(lambda g: g * jnp.minimum(1, 50 / norm), gradients)
    means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, moments[0], gradients)
    squares = jax.tree.map(lambda s, g: 0.99 * s + 0.01 * g * g, moments[1], gradients)
    time = (step + 1).astype("f4")

    def update(w: Any, mean: Any, square: Any) -> Any:
        direction = mean / (1 - 0.9**time) / (jnp.sqrt(square / (1 - 0.99**time)) + 1e-8)
        return w - 0.1 * (direction + 0.01 * w)

    return value, norm, jax.tree.map(update, weights, means, squares), means, squares, step + 1
