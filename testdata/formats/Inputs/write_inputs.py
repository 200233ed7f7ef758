"""Exports the programs of testdata/formats in each form, with XLA's results, beside this file.

Run it with a Python that has JAX and flatbuffers. The tests need neither.
"""

import importlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=4"
jax = importlib.import_module("jax")
jnp = importlib.import_module("jax.numpy")
np = importlib.import_module("numpy")
mlir = importlib.import_module("jaxlib._jax").mlir
lax = jax.lax
HERE = Path(__file__).resolve().parent
MESH = jax.sharding.Mesh(np.array(jax.devices()).reshape(2, 2), ("a", "b"))
P = jax.sharding.PartitionSpec


def arrays(x: Any, i: Any) -> Any:
    image = x.reshape(1, 1, 4, 6)
    return (
        jnp.pad(x.T[::-2], 1) @ jnp.arange(18.0).reshape(6, 3),
        x[i],
        x.at[i].add(1),
        lax.conv(image, image[..., :2, :3], (1, 2), "SAME"),
        jax.grad(lambda y: lax.reduce_window(y, -np.inf, lax.max, (2, 2), (2, 2), "VALID").sum())(
            x
        ),
    )


def control(x: Any, i: Any) -> Any:
    def step(total: Any, row: Any) -> Any:
        return lax.cond(row[0] > 0, lambda: total + row, lambda: total * x[0]), jnp.argmax(row)

    return *lax.scan(step, x[1], x), jnp.sort(x), *lax.top_k(x, 2), jnp.arcsinh(x) * i[0]


def types(x: Any, i: Any) -> Any:
    bits = np.array([1, 0, 0, 1, 1, 0, 1, 0, 0, 0, 1], bool)
    constants = [np.array([1, -2, 3], t) for t in (jnp.int4, jnp.bfloat16, jnp.float8_e4m3fn)]
    return (
        bits ^ (i[0] > 0),
        *(jnp.asarray(c).astype(jnp.float32)[i] for c in constants),
        jnp.fft.rfft(x) * np.array([1j, 2, 3, -4j], np.complex64),
        jnp.linalg.cholesky(x @ x.T + jnp.eye(4)),
    )


def symbolic(x: Any, y: Any) -> Any:
    rows = x.shape[0]
    return jnp.concatenate([x.ravel(), y])[: rows + 1], jnp.cumsum(x, 0) / rows, y[rows // 2 :]


def sharded(x: Any) -> Any:
    def block(y: Any) -> Any:
        return lax.psum(y, "b"), y * lax.axis_index("a") + lax.all_to_all(y, "b", 0, 0, tiled=True)

    specs = (P("a", None), P("b", "a"))
    return jax.shard_map(block, mesh=MESH, in_specs=P("a", "b"), out_specs=specs)(x + 1)


def named(state: Any, unused: Any, key: Any) -> Any:
    step = lax.platform_dependent(cpu=lambda: 0.5, cuda=lambda: 2.0)
    return {"Q": state["Q"] + step, "q": state["q"] * 2}


def callback(x: Any) -> Any:
    jax.debug.print("x is {}", x)
    return lax.cond(x[0] < 0, lambda: jax.pure_callback(np.abs, x, x), lambda: x + 1)


def field(number: int, payload: bytes) -> bytes:
    """A field of a protobuf message that has a length."""
    size, prefix = len(payload), bytes([number << 3 | 2])
    while size >= 0x80:
        size, prefix = size >> 7, prefix + bytes([size & 0x7F | 0x80])
    return prefix + bytes([size]) + payload


def recent(x: Any) -> Any:
    """Ops of JAX 0.12, which also gives a collective's groups as axes of a mesh."""
    gather = jax.shard_map(
        lambda y: lax.all_gather(y, ("b", "a"), tiled=True) + lax.psum(y, "a"),
        mesh=MESH,
        in_specs=P(("a", "b")),
        out_specs=P(("a", "b")),
    )
    return lax.fma(x, x, lax.exp2(x)), lax.log2(x + 2), gather(x)


def write(
    function: Callable[..., Any], arguments: Sequence[Any], forms: str, **export: Any
) -> None:
    jitted = jax.jit(function)
    stem = HERE / function.__name__
    specs = jax.export.symbolic_args_specs(arguments, export.pop("shapes", None))
    lowered = jitted.lower(*arguments)
    is_exported = function not in (callback, recent)
    exported = jax.export.export(jitted, **export)(*specs) if is_exported else None
    text = exported.mlir_module() if exported else lowered.as_text(debug_info=True)
    for form in forms.split():
        data: bytes
        if form == "mlir":
            data = text.encode()
        elif form == "generic.mlir":
            data = lowered.compiler_ir().operation.get_asm(print_generic_op_form=True).encode()
        elif form == "mlirbc":
            data = mlir.serialize_portable_artifact(
                text, "1.27.0" if function is recent else "1.0.0", True
            )
        elif form == "jaxexport" and exported:
            data = bytes(exported.serialize())
        elif form == "pb":
            data = lowered.compiler_ir("hlo").as_serialized_hlo_module_proto()
        else:  # An HloProto around the optimized module.
            module = lowered.compile().runtime_executable().hlo_modules()[0]
            data = field(1, module.as_serialized_hlo_module_proto())
        stem.with_suffix("." + form).write_bytes(data)
    if function not in (callback, named):
        np.savez(stem.with_suffix(".in.npz"), *arguments)
        np.savez(stem.with_suffix(".out.npz"), *jitted(*arguments))


def main() -> None:
    jax.config.update("jax_hlo_source_file_canonicalization_regex", ".*/")
    jax.config.update("jax_traceback_in_locations_limit", 1)
    x = np.sin(np.arange(24, dtype=np.float32) * 1.7).reshape(4, 6)
    i = np.array([2, 0], np.int32)
    write(arrays, (x, i), "generic.mlir mlirbc jaxexport pb")
    write(control, (x, i), "mlir mlirbc jaxexport pb")
    write(types, (x, i), "mlir mlirbc jaxexport pb optimized.pb")
    write(symbolic, (x, x.ravel()[:9]), "mlirbc jaxexport", shapes=("b, 6", "2*b + 1"))
    write(sharded, (x[:, :4].copy(),), "generic.mlir jaxexport")
    state = {"Q": x[0, :2], "q": x[1, :2], "steps": [i[0]]}
    write(named, (state, i, jax.random.key(0)), "jaxexport", platforms=("cuda", "cpu"))
    write(callback, (x[0, :2],), "mlir pb")
    if hasattr(lax, "fma"):
        write(recent, (x,), "mlir mlirbc")


if __name__ == "__main__":
    main()
