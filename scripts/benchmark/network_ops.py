"""The layers that networks.py is written in, once for JAX and once for ONNX.

Each is spelt as that framework's users would spell it. So images enter with their channels first,
as ONNX has them, and JAX moves the channels to the end.
"""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from onnx import helper, numpy_helper

EPSILON = 1e-5


class JaxLayers:
    """Without `parameters`, this only collects the weights. With them, it takes one for each."""

    def __init__(self, parameters: Iterator[Any] | None = None) -> None:
        self.weights: list[Any] = []
        self._parameters = parameters

    def _weight(self, array: Any) -> Any:
        self.weights.append(array)
        return (
            jnp.zeros(array.shape, array.dtype)
            if self._parameters is None
            else next(self._parameters)
        )

    def add(self, a: Any, b: Any) -> Any:
        return a + b

    def multiply(self, a: Any, b: Any) -> Any:
        return a * b

    def relu(self, x: Any, most: float | None = None) -> Any:
        return jnp.clip(x, 0, most)

    def gelu(self, x: Any) -> Any:
        return jax.nn.gelu(x, approximate=False)

    def silu(self, x: Any) -> Any:
        return jax.nn.silu(x)

    def reshape(self, x: Any, *shape: int) -> Any:
        return x.reshape(shape)

    def transpose(self, x: Any, *order: int) -> Any:
        return x.transpose(order)

    def concatenate(self, a: Any, b: Any, axis: int) -> Any:
        return jnp.concatenate([a, b], axis)

    def normalize(self, x: Any, gain: Any, bias: Any) -> Any:
        x -= x.mean(-1, keepdims=True)
        x *= jax.lax.rsqrt(jnp.square(x).mean(-1, keepdims=True) + EPSILON)
        return x * self._weight(gain) + self._weight(bias)

    def linear(self, x: Any, matrix: Any, bias: Any) -> Any:
        return x @ self._weight(matrix) + self._weight(bias)

    def integer_product(self, x: Any, matrix: Any) -> Any:
        return jax.lax.dot(x, self._weight(matrix), preferred_element_type=jnp.int32)

    def quantized(self, x: Any, integers: Any, scales: Any, bits: int) -> Any:
        narrow = self._weight(integers.astype(jnp.int4 if bits == 4 else np.int8, copy=False))
        matrix = narrow.astype(jnp.float32) * self._weight(scales)[..., None]
        return x @ matrix.reshape(len(integers), -1).T

    def attend(self, q: Any, k: Any, v: Any, head_size: int, causal_length: int = 0) -> Any:
        scores = q @ k.mT * head_size**-0.5
        if causal_length:
            scores = jnp.where(jnp.tri(causal_length, dtype=bool), scores, -jnp.inf)
        return jax.nn.softmax(scores) @ v

    def image(self, x: Any) -> Any:
        return x.transpose(0, 2, 3, 1)

    def convolve(self, x: Any, kernel: Any, bias: Any, stride: int, groups: int) -> Any:
        y = jax.lax.conv_general_dilated(
            x,
            self._weight(kernel.transpose(2, 3, 1, 0).copy()),
            (stride, stride),
            [(size // 2, size // 2) for size in kernel.shape[2:]],
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
            feature_group_count=groups,
        )
        return y + self._weight(bias)

    def max_pool(self, x: Any) -> Any:
        padding = [(0, 0), (1, 1), (1, 1), (0, 0)]
        return jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), padding)

    def mean_pool(self, x: Any) -> Any:
        return x.mean((1, 2))


class OnnxLayers:
    """A value is its name. A NumPy array among a node's inputs becomes a weight."""

    def __init__(self) -> None:
        self._nodes: list[Any] = []
        self._weights: list[Any] = []

    def model(self, inputs: dict[str, Any], output: str, like: Any) -> bytes:
        def describe(name: str, array: Any) -> Any:
            element = helper.np_dtype_to_tensor_dtype(array.dtype)
            return helper.make_tensor_value_info(name, element, array.shape)

        given = [describe(name, array) for name, array in inputs.items()]
        graph = helper.make_graph(
            self._nodes, "net", given, [describe(output, like)], self._weights
        )
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()

    def _name(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        self._weights.append(numpy_helper.from_array(np.asarray(value), f"w{len(self._weights)}"))
        return self._weights[-1].name

    def _node(self, op: str, *inputs: Any, **attributes: Any) -> str:
        name = f"v{len(self._nodes)}"
        self._nodes.append(helper.make_node(op, map(self._name, inputs), [name], **attributes))
        return name

    def add(self, a: Any, b: Any) -> Any:
        return self._node("Add", a, b)

    def multiply(self, a: Any, b: Any) -> Any:
        return self._node("Mul", a, b)

    def relu(self, x: Any, most: float | None = None) -> Any:
        if most is None:
            return self._node("Relu", x)
        return self._node("Clip", x, np.float32(0), np.float32(most))

    def gelu(self, x: Any) -> Any:
        return self._node("Gelu", x)

    def silu(self, x: Any) -> Any:
        return self.multiply(x, self._node("Sigmoid", x))

    def reshape(self, x: Any, *shape: int) -> Any:
        return self._node("Reshape", x, np.array(shape, np.int64))

    def transpose(self, x: Any, *order: int) -> Any:
        return self._node("Transpose", x, perm=order)

    def concatenate(self, a: Any, b: Any, axis: int) -> Any:
        return self._node("Concat", a, b, axis=axis)

    def normalize(self, x: Any, gain: Any, bias: Any) -> Any:
        return self._node("LayerNormalization", x, gain, bias, epsilon=EPSILON)

    def linear(self, x: Any, matrix: Any, bias: Any) -> Any:
        return self.add(self._node("MatMul", x, matrix), bias)

    def integer_product(self, x: Any, matrix: Any) -> Any:
        return self._node("MatMulInteger", x, matrix)

    def quantized(self, x: Any, integers: Any, scales: Any, bits: int) -> Any:
        outputs, groups, group = integers.shape
        unsigned = (integers.astype(np.int16) + 2 ** (bits - 1)).astype(np.uint8)
        return self._node(
            "MatMulNBits",
            x,
            unsigned[..., ::2] | unsigned[..., 1::2] << 4 if bits == 4 else unsigned,
            scales,
            domain="com.microsoft",
            K=groups * group,
            N=outputs,
            bits=bits,
            block_size=group,
            accuracy_level=4,  # The fastest, which rounds `x` to 8 bits.
        )

    def attend(self, q: Any, k: Any, v: Any, head_size: int, causal_length: int = 0) -> Any:
        scores = self._node("MatMul", q, self.transpose(k, 0, 1, 3, 2))
        scores = self.multiply(scores, np.float32(head_size**-0.5))
        if causal_length:
            visible = np.tri(causal_length, dtype=bool)[None, None]
            scores = self.add(scores, np.where(visible, np.float32(0), np.finfo(np.float32).min))
        return self._node("MatMul", self._node("Softmax", scores), v)

    def image(self, x: Any) -> Any:
        return x

    def convolve(self, x: Any, kernel: Any, bias: Any, stride: int, groups: int) -> Any:
        pads = [size // 2 for size in kernel.shape[2:]] * 2
        return self._node("Conv", x, kernel, bias, strides=[stride] * 2, pads=pads, group=groups)

    def max_pool(self, x: Any) -> Any:
        return self._node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)

    def mean_pool(self, x: Any) -> Any:
        return self._node("Flatten", self._node("GlobalAveragePool", x))


Layers = JaxLayers | OnnxLayers
