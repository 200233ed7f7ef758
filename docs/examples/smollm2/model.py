"""SmolLM2-135M-Instruct in JAX, for any number of tokens, with a cache of keys and values.

model.py export TYPE DIRECTORY   writes smollm.mlir, weights.npz and vocabulary.bin
model.py check TYPE FILE         checks that JAX gives the answer that `chat` wrote to FILE

TYPE is that of the matrices: int4, int8, bf16 or f32.
"""

import json
import struct
import sys
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
LAYERS, KEY_HEADS, HEAD_SIZE, ROTARY_BASE = 30, 3, 64, 100_000
CONTEXT = 512
CACHE_SHAPE = (LAYERS, 2, KEY_HEADS, CONTEXT, HEAD_SIZE)
EMBEDDING = "model.embed_tokens"  # It also gives the scores of the next token.
TYPES = ("int4", "int8", "bf16", "f32")

Weights = dict[str, Any]


def quantize(matrix: Any, bits: int, group: int) -> tuple[Any, Any]:
    """Integers, and a scale for each group of a row: the one of a few that leaves least error."""
    groups = matrix.reshape(len(matrix), -1, group)
    lowest = -(1 << (bits - 1))
    extreme = np.take_along_axis(groups, np.abs(groups).argmax(-1, keepdims=True), -1)

    def integers(scale: Any) -> Any:
        return np.rint(groups / np.where(scale == 0, 1, scale)).clip(lowest, -lowest - 1)

    scales = np.stack([extreme / (lowest + slack) for slack in (-0.5, 0, 0.5, 1)], dtype=np.float16)
    errors = [
        np.square(integers(scale) * scale - groups).sum(-1, keepdims=True) for scale in scales
    ]
    scale = np.choose(np.argmin(errors, 0), scales)
    return integers(scale).astype(jnp.int4 if bits == 4 else np.int8).reshape(matrix.shape), scale[
        ..., 0
    ]


def load_weights(kind: str) -> Weights:
    weights = {}
    for key, tensor in load_file(hf_hub_download(REPOSITORY, "model.safetensors")).items():
        name = key.removesuffix(".weight")
        if tensor.ndim == 1 or kind == "bf16":
            weights[key] = tensor
        elif kind == "f32":
            weights[key] = tensor.astype(np.float32)
        else:
            # So small a model needs 8 bits for its embedding.
            bits, group = (4, 32) if kind == "int4" and name != EMBEDDING else (8, tensor.shape[1])
            weights[key], weights[f"{name}.scale"] = quantize(
                tensor.astype(np.float32), bits, group
            )
    return weights


def matrix(weights: Weights, name: str, rows: Any = ...) -> Any:
    """In f32. hlocc converts the weights as it reads them, and never stores this array."""
    values = weights[f"{name}.weight"][rows].astype(jnp.float32)
    if f"{name}.scale" not in weights:
        return values
    scale = weights[f"{name}.scale"][rows].astype(jnp.float32)
    return (values.reshape(*scale.shape, -1) * scale[..., None]).reshape(values.shape)


def transform(weights: Weights, tokens: Any, start: Any, cache: Any) -> tuple[Any, Any]:
    """The last layer's rows for `tokens`, which begin at `start`, and the cache with them in it."""
    length = tokens.shape[0]
    positions = start + jnp.arange(length)
    visible = jnp.arange(CONTEXT) <= positions[:, None]
    angles = positions[:, None] * ROTARY_BASE ** (np.arange(0, HEAD_SIZE, 2) / -HEAD_SIZE)
    cos, sin = jnp.cos(angles), jnp.sin(angles)

    def linear(x: Any, name: str) -> Any:
        return x @ matrix(weights, name).T

    def normalize(x: Any, name: str) -> Any:
        x *= jax.lax.rsqrt(jnp.square(x).mean(-1, keepdims=True) + 1e-5)
        return x * weights[f"{name}.weight"].astype(jnp.float32)

    def heads(x: Any, name: str) -> Any:
        return linear(x, name).reshape(length, -1, HEAD_SIZE).swapaxes(0, 1)

    def rotate(x: Any) -> Any:
        a, b = jnp.split(x, 2, -1)
        return jnp.concatenate([a * cos - b * sin, b * cos + a * sin], -1)

    x = matrix(weights, EMBEDDING, tokens)
    for i in range(LAYERS):
        layer = f"model.layers.{i}"
        h = normalize(x, f"{layer}.input_layernorm")
        q, k, v = (heads(h, f"{layer}.self_attn.{part}_proj") for part in "qkv")
        cache = jax.lax.dynamic_update_slice(
            cache, jnp.stack([rotate(k), v])[None], (i, 0, 0, start, 0)
        )
        q = rotate(q).reshape(KEY_HEADS, -1, length, HEAD_SIZE)
        scores = jnp.einsum("hgqd,hkd->hgqk", q, cache[i, 0]) / HEAD_SIZE**0.5
        attention = jax.nn.softmax(jnp.where(visible, scores, -jnp.inf))
        mixed = jnp.einsum("hgqk,hkd->qhgd", attention, cache[i, 1])
        x += linear(mixed.reshape(x.shape), f"{layer}.self_attn.o_proj")
        h = normalize(x, f"{layer}.post_attention_layernorm")
        gated = jax.nn.silu(linear(h, f"{layer}.mlp.gate_proj")) * linear(h, f"{layer}.mlp.up_proj")
        x += linear(gated, f"{layer}.mlp.down_proj")
    return normalize(x, "model.norm"), cache


def likeliest(weights: Weights, x: Any) -> Any:
    return jnp.argmax(x @ matrix(weights, EMBEDDING).T, -1)


def step(weights: Weights, tokens: Any, start: Any, last: Any, cache: Any) -> tuple[Any, Any]:
    """The token that follows tokens[last]. Any after that one are padding."""
    x, cache = transform(weights, tokens, start, cache)
    return likeliest(weights, x[last]), cache


def vocabulary() -> bytes:
    """Each token's length and bytes, in order. The JSON spells unprintable bytes from U+0100 on."""
    printable = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    others = [byte for byte in range(256) if byte not in printable]
    ids = json.loads(Path(hf_hub_download(REPOSITORY, "vocab.json")).read_bytes())
    return b"".join(
        struct.pack("B", len(token))
        + bytes(ord(c) if ord(c) < 256 else others[ord(c) - 256] for c in token)
        for token in sorted(ids, key=ids.get)
    )


def export(kind: str, directory: Path) -> None:
    weights = load_weights(kind)
    length = jax.export.symbolic_shape("length", constraints=[f"length <= {CONTEXT}"])
    tokens, number = (jax.ShapeDtypeStruct(shape, jnp.int32) for shape in (length, ()))
    cache = jax.ShapeDtypeStruct(CACHE_SHAPE, jnp.float32)
    function = jax.jit(step, donate_argnames="cache")
    exported = jax.export.export(function)(weights, tokens, number, number, cache)
    (directory / "smollm.mlir").write_text(exported.mlir_module())
    np.savez(directory / "weights.npz", **weights)
    (directory / "vocabulary.bin").write_bytes(vocabulary())


def check(kind: str, path: Path) -> None:
    """One pass over the whole text shows what JAX would pick after each of its tokens."""
    prompt, answer = ([*map(int, line.split())] for line in path.read_text().splitlines())

    def picks(weights: Weights, tokens: Any) -> Any:
        x, _ = transform(weights, tokens, 0, jnp.zeros(CACHE_SHAPE))
        return likeliest(weights, x[len(prompt) - 1 :])

    wanted = jax.jit(picks)(load_weights(kind), np.array(prompt + answer[:-1])).tolist()
    for i, (got, want) in enumerate(zip(answer, wanted, strict=True)):
        if got != want:
            sys.exit(f"token {i} of the answer is {got}, but JAX picks {want}")
    print(f"JAX picks the same {len(answer)} tokens.")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["export", kind, path] if kind in TYPES:
            export(kind, Path(path))
        case ["check", kind, path] if kind in TYPES:
            check(kind, Path(path))
        case _:
            sys.exit(__doc__)
