"""Networks with the shapes of well-known ones, and random weights, for `scripts/bench --peers`.

Each function here draws the weights and the inputs, and returns those inputs with a forward pass
that takes either set of layers. With `small`, a network is only large enough to try the benchmark.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from network_ops import Layers

GROUP = 32  # So many integer weights share a scale.


@dataclass
class Network:
    forward: Callable[..., Any]  # Of the layers, and then each input.
    inputs: list[Any]
    has_quantized_weights: bool = False


class Draw:
    """Random weights that keep the size of the values from layer to layer."""

    def __init__(self) -> None:
        self._random = np.random.default_rng(0)

    def floats(self, *shape: int, deviation: float = 1) -> Any:
        return self._random.standard_normal(shape, np.float32) * np.float32(deviation)

    def integers(self, bits: int, *shape: int) -> Any:
        return self._random.integers(-(2 ** (bits - 1)), 2 ** (bits - 1), shape, np.int8)

    def norm(self, width: int) -> tuple[Any, Any]:
        return 1 + self.floats(width, deviation=0.1), self.floats(width, deviation=0.1)

    def linear(self, inputs: int, outputs: int) -> tuple[Any, Any]:
        matrix = self.floats(inputs, outputs, deviation=inputs**-0.5)
        return matrix, self.floats(outputs, deviation=0.1)

    def quantized(self, inputs: int, outputs: int, bits: int) -> tuple[Any, Any, int]:
        scales = self.floats(outputs, inputs // GROUP, deviation=inputs**-0.5 / 2 ** (bits - 1))
        return self.integers(bits, outputs, inputs // GROUP, GROUP), scales, bits

    def convolution(
        self, inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1
    ) -> tuple[Any, Any, int, int]:
        """The bias stands for a batch normalization that has been folded into it."""
        deviation = (size * size * inputs / groups / 2) ** -0.5
        kernel = self.floats(outputs, inputs // groups, size, size, deviation=deviation)
        return kernel, self.floats(outputs, deviation=0.1), stride, groups


def encoder(small: bool) -> Network:
    """MiniLM-L6, on 8 texts of 128 tokens."""
    depth, batch, length, heads, size = (1, 2, 8, 2, 32) if small else (6, 8, 128, 12, 32)
    draw, width = Draw(), heads * size
    blocks = [
        (
            [draw.linear(width, width) for _ in range(4)],
            [draw.linear(width, 4 * width), draw.linear(4 * width, width)],
            [draw.norm(width), draw.norm(width)],
        )
        for _ in range(depth)
    ]

    def forward(net: Layers, x: Any) -> Any:
        for (*projections, out), (up, down), norms in blocks:
            q, k, v = (
                net.transpose(
                    net.reshape(net.linear(x, *p), batch, length, heads, size), 0, 2, 1, 3
                )
                for p in projections
            )
            mixed = net.transpose(net.attend(q, k, v, size), 0, 2, 1, 3)
            attended = net.linear(net.reshape(mixed, batch, length, width), *out)
            x = net.normalize(net.add(x, attended), *norms[0])
            fed = net.linear(net.gelu(net.linear(x, *up)), *down)
            x = net.normalize(net.add(x, fed), *norms[1])
        return x

    return Network(forward, [draw.floats(batch, length, width)])


def resnet18(small: bool) -> Network:
    """On one image of 224 by 224."""
    side, widths = (32, [64, 128]) if small else (224, [64, 64, 128, 128, 256, 256, 512, 512])
    draw, blocks = Draw(), []
    stem, head = draw.convolution(3, 64, 7, 2), draw.linear(widths[-1], 1000)
    for before, width in zip([64, *widths], widths, strict=False):
        stride = width // before
        shortcut = draw.convolution(before, width, 1, stride) if stride > 1 else None
        first = draw.convolution(before, width, 3, stride)
        blocks.append((first, draw.convolution(width, width, 3), shortcut))

    def forward(net: Layers, x: Any) -> Any:
        x = net.max_pool(net.relu(net.convolve(net.image(x), *stem)))
        for first, second, shortcut in blocks:
            y = net.convolve(net.relu(net.convolve(x, *first)), *second)
            x = net.relu(net.add(y, net.convolve(x, *shortcut) if shortcut else x))
        return net.linear(net.mean_pool(x), *head)

    return Network(forward, [draw.floats(1, 3, side, side)])


def mobilenet_v2(small: bool) -> Network:
    """On one image of 224 by 224."""
    # Each stage's width, number of blocks and stride.
    stages = [(16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
    side, stages = (32, stages[:2]) if small else (224, stages)
    draw, before = Draw(), 32
    blocks: list[tuple[list[Any], Any, bool]] = []
    stem = draw.convolution(3, before, 3, 2)
    for width, count, stride in stages:
        for i in range(count):
            inner = 6 * before if blocks else before
            activated = [draw.convolution(before, inner, 1)] if blocks else []
            activated.append(draw.convolution(inner, inner, 3, 1 if i else stride, groups=inner))
            blocks.append((activated, draw.convolution(inner, width, 1), i > 0))
            before = width
    last, head = draw.convolution(before, 1280, 1), draw.linear(1280, 1000)

    def forward(net: Layers, x: Any) -> Any:
        x = net.relu(net.convolve(net.image(x), *stem), 6)
        for activated, projection, is_residual in blocks:
            y = x
            for layer in activated:
                y = net.relu(net.convolve(y, *layer), 6)
            y = net.convolve(y, *projection)
            x = net.add(x, y) if is_residual else y
        return net.linear(net.mean_pool(net.relu(net.convolve(x, *last), 6)), *head)

    return Network(forward, [draw.floats(1, 3, side, side)])


def causal_attention(small: bool) -> Network:
    """12 heads of 64 features, over 2,048 positions."""
    heads, length = (2, 48) if small else (12, 2048)
    draw = Draw()

    def forward(net: Layers, q: Any, k: Any, v: Any) -> Any:
        return net.attend(q, k, v, 64, causal_length=length)

    return Network(forward, [draw.floats(1, heads, length, 64) for _ in range(3)])


def int8_product(small: bool) -> Network:
    """512 rows of uint8, times 2,048 by 2,048 of int8."""
    rows, width = (16, 64) if small else (512, 2048)
    draw = Draw()
    # On AVX2, the peers' sums saturate unless the weights keep to 7 bits.
    matrix = draw.integers(7, width, width)

    def forward(net: Layers, x: Any) -> Any:
        return net.integer_product(x, matrix)

    return Network(forward, [draw.integers(8, rows, width).view(np.uint8)])


def decoder(bits: int, small: bool) -> Network:
    """One token through 200 million weights of Llama's form, after 127 that are in the cache."""
    depth, heads, hidden, past = (1, 2, 256, 7) if small else (16, 16, 2816, 127)
    draw, width = Draw(), heads * 64
    blocks = [
        (
            [draw.quantized(width, width, bits) for _ in range(4)],
            [draw.quantized(*sizes, bits) for sizes in [(width, hidden)] * 2 + [(hidden, width)]],
            [draw.norm(width), draw.norm(width)],
        )
        for _ in range(depth)
    ]

    def forward(net: Layers, x: Any, *cache: Any) -> Any:
        for i, ((*projections, out), (gate, up, down), norms) in enumerate(blocks):
            h = net.normalize(x, *norms[0])
            q, k, v = (net.reshape(net.quantized(h, *p), 1, heads, 1, 64) for p in projections)
            k, v = net.concatenate(cache[2 * i], k, 2), net.concatenate(cache[2 * i + 1], v, 2)
            x = net.add(x, net.quantized(net.reshape(net.attend(q, k, v, 64), 1, 1, width), *out))
            h = net.normalize(x, *norms[1])
            gated = net.multiply(net.silu(net.quantized(h, *gate)), net.quantized(h, *up))
            x = net.add(x, net.quantized(gated, *down))
        return x

    cache = [draw.floats(1, heads, past, 64) for _ in range(2 * depth)]
    return Network(forward, [draw.floats(1, 1, width), *cache], has_quantized_weights=True)


NETWORKS: dict[str, Callable[[bool], Network]] = {
    "encoder": encoder,
    "resnet18": resnet18,
    "mobilenet_v2": mobilenet_v2,
    "causal_attention": causal_attention,
    "int8_product": int8_product,
    "decode_int8": functools.partial(decoder, 8),
    "decode_int4": functools.partial(decoder, 4),
}
