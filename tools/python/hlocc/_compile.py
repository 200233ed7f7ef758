"""Compiles one JAX function with hlocc, whatever JAX's backend is."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Callable
from typing import Any

from hlocc import _native


class Compiled:
    """A function for arguments of one structure, shape and type. `compile` makes one."""

    def __init__(self, lowered: Any, device: Any) -> None:
        self._lowered = lowered
        self._device = device
        self._executable = lowered.compile()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Runs it on all cores, and returns its results as read-only NumPy arrays.

        Raises TypeError if the arguments are not like those that it was compiled for.
        """
        import jax
        import numpy

        def is_key(x: Any) -> bool:
            return isinstance(x, jax.Array) and jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key)

        # Arrays go from one backend to another through NumPy, which shares their memory.
        def moved(x: Any, device: Any) -> Any:
            if not is_key(x):
                return numpy.asarray(x) if isinstance(x, jax.Array) else x
            data = jax.device_put(numpy.asarray(jax.random.key_data(x)), device)
            return jax.random.wrap_key_data(data, impl=jax.random.key_impl(x))

        with jax.set_mesh(None):
            args, kwargs = jax.tree.map(lambda x: moved(x, self._device), (args, kwargs))
            return jax.tree.map(lambda x: moved(x, None), self._executable(*args, **kwargs))

    def save(self, path: str | os.PathLike[str], *flags: str) -> None:
        """Writes an object or a library, as the suffix says, and its header beside it.

        `flags` are those of `hlocc compile`. Raises RuntimeError with hlocc's message if it fails.
        """
        done = subprocess.run(
            [_native.PROGRAM, "compile", "-", "-o", os.path.abspath(path), *flags],
            input=self._lowered.as_text(debug_info=True),
            stderr=subprocess.PIPE,
            encoding="utf-8",
            check=False,
        )
        if done.returncode != 0:
            raise RuntimeError(done.stderr.rstrip())
        sys.stderr.write(done.stderr)


def compile(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Compiled:
    """Compiles `function` for arguments like these: pytrees of arrays or jax.ShapeDtypeStruct."""
    import jax

    from hlocc import _plugin

    device = _plugin.client().devices()[0]
    sharding = jax.sharding.SingleDeviceSharding(device)
    shapes = jax.eval_shape(lambda *a, **k: (a, k), *args, **kwargs)
    args, kwargs = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, weak_type=x.weak_type, sharding=sharding),
        shapes,
    )
    jitted = jax.jit(function, keep_unused=True, out_shardings=sharding)
    with jax.set_mesh(None):
        return Compiled(jitted.lower(*args, **kwargs), device)
