"""usage: export.py full|small|FOLDER DESTINATION

Writes the project's workloads, or the .hlo files of a folder, in the form that is packed:

NAME.hlo          the module, for hlocc
NAME.stablehlo    the same in portable form, for XLA. Converting takes private functions of JAX,
                  which change often, so it is not left to the GPU machine's JAX
NAME.inputs.hlo   makes the arguments on the device
NAME.sketch.hlo   reduces each result to a few sums with random signs. The norm of the difference of
                  two sketches estimates that of the whole arrays, which so never leave the device
manifest.json     for each name: `tolerance`, hlocc's `flags`, and the `arguments`

A folder's own manifest.json may give a module's `tolerance`, `flags`, and `ranges` with the bounds
of each argument, of which the last holds for the rest.
"""

import json
import math
import re
import sys
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from jax._src.lib import _jax
from jaxlib import _hlo
from models import Array, Random
from workloads import workloads

SUMS = 32


def hlo_of(function: Any, *arguments: Any) -> str:
    shapes = jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype), arguments)
    traced = jax.jit(function, keep_unused=True).trace(*shapes)
    return str(traced.lower(lowering_platforms=("cuda",)).as_text("hlo"))


def random_bits(count: int, seed: int) -> Array:
    bits = jnp.arange(count, dtype="uint32") + jnp.uint32(seed * 0x9E3779B9 % 2**32)
    for factor in [0x7FEB352D, 0x846CA68B]:
        bits = (bits ^ (bits >> 16)) * jnp.uint32(factor)
    return bits ^ (bits >> 16)


def flat_values(argument: Random, seed: int) -> Array:
    bits = random_bits(math.prod(argument.shape), seed)
    if jnp.issubdtype(argument.dtype, jnp.inexact):
        unit = (bits >> 8).astype("float32") * 2.0**-24
        return (argument.low + unit * (argument.high - argument.low)).astype(argument.dtype)
    count = jnp.uint32(max(argument.high - argument.low, 1))
    return ((bits % count).astype("int32") + int(argument.low)).astype(argument.dtype)


def sketch(flat: Array) -> Array:
    values = (flat.real + flat.imag if jnp.iscomplexobj(flat) else flat).astype("float32")
    signed = jnp.where(random_bits(flat.size, 0) & 1, values, -values)
    return jnp.pad(signed, (0, -flat.size % SUMS)).reshape(SUMS, -(-flat.size // SUMS)).sum(1)


def arrays_in(shape: Any) -> list[Random]:
    if shape.is_tuple():
        return [array for element in shape.tuple_shapes() for array in arrays_in(element)]
    return [Random(shape.numpy_dtype().name, tuple(shape.dimensions()))]


def write(path: Path, text: str, ranges: list[Any]) -> list[Any]:
    """Returns the types and dimensions of the arguments."""
    # The same arguments serve every call, so none can be donated.
    text = re.sub(r", (input_output_alias|buffer_donor)=\{ .*? \}", "", text, count=2)
    proto = _hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto()
    code = _jax.mlir.serialize_portable_artifact(_jax.mlir.hlo_to_stablehlo(proto), "1.9.0")
    signature = _hlo.XlaComputation(proto).program_shape()
    arrays = [array for shape in signature.parameter_shapes() for array in arrays_in(shape)]
    arguments = [
        Random(array.dtype, array.shape, *ranges[min(number, len(ranges) - 1)])
        for number, array in enumerate(arrays)
    ]
    results = [Random(a.dtype, (math.prod(a.shape),)) for a in arrays_in(signature.result_shape())]
    with jax.enable_x64(True):
        inputs = hlo_of(lambda: [flat_values(a, seed) for seed, a in enumerate(arguments, 1)])
        sketches = hlo_of(lambda arrays: [sketch(array) for array in arrays], results)
    for suffix, module in {"hlo": text, "inputs.hlo": inputs, "sketch.hlo": sketches}.items():
        Path(f"{path}.{suffix}").write_text(module)
    Path(f"{path}.stablehlo").write_bytes(code)
    return [[argument.dtype, argument.shape] for argument in arguments]


def main(source: str, destination: Path) -> None:
    modules: dict[str, tuple[str, dict[str, Any]]] = {}
    if source in ("full", "small"):
        for w in workloads(source == "small"):
            ranges = [(leaf.low, leaf.high) for leaf in jax.tree.leaves(w.arguments)]
            own = {"tolerance": w.tolerance, "flags": w.flags, "ranges": ranges}
            modules[w.name] = hlo_of(w.function, *w.arguments), own
    else:
        given = Path(source) / "manifest.json"
        known = json.loads(given.read_text()) if given.exists() else {}
        for file in sorted(Path(source).glob("*.hlo")):
            modules[file.stem] = file.read_text(), known.get(file.stem, {})
    manifest = {}
    for name, (text, entry) in modules.items():
        manifest[name] = {
            "tolerance": entry.get("tolerance", 2e-2),
            "flags": entry.get("flags", []),
            "arguments": write(destination / name, text, entry.get("ranges", [(-1, 1)])),
        }
    (destination / "manifest.json").write_text(json.dumps(manifest))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
