"""Makes hlocc JAX's CPU backend, where JAX_PLATFORMS names it.

It registers under the name `cpu`, since JAX looks that up for callbacks and DLPack. The
plug-in knows nothing of Python, so this gives it what needs any: callbacks, and FFI handlers.
"""

from __future__ import annotations

import ctypes
import functools
import os
import re
import threading
import traceback
from collections.abc import Callable
from typing import Any

from hlocc import _native

_Call = ctypes.CFUNCTYPE(
    None, ctypes.py_object, ctypes.c_bool, ctypes.POINTER(_native.Call), ctypes.c_void_p
)
_Parse = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_void_p)
_STAGES = ("instantiate", "prepare", "initialize", "execute")
_lock = threading.RLock()


def _replying(work: Callable[..., bytes]) -> Callable[..., None]:
    """Hands what `work` returns or raises to the plug-in. No exception may pass through C++."""

    def hook(*arguments: Any) -> None:
        try:
            answer, succeeded = work(*arguments[:-1]), True
        except BaseException:
            answer, succeeded = traceback.format_exc().rstrip().encode(errors="replace"), False
        _library().hlocc_pjrt_reply(arguments[-1], succeeded, answer, len(answer))

    return hook


def _as_buffers(arrays: list[Any]) -> list[Any]:
    """The arguments of a `buffer_callback`, with what JAX's ExecutionContext and Buffer have."""
    import jax
    import numpy
    from jax.experimental.buffer_callback import ExecutionStage

    class Context:
        stage = ExecutionStage.EXECUTE

        @property
        def stream(self) -> int:
            raise jax.errors.JaxRuntimeError("XLA FFI GPU context is not available")

    buffer = type("Buffer", (numpy.ndarray,), {"writeable": property(lambda x: x.flags.writeable)})
    return [Context(), *(x.view(buffer) for x in arrays)]


def _call_back(function: Callable[..., Any], fills_results: bool, pointer: Any) -> bytes:
    call = pointer.contents
    operands = [buffer.view() for buffer in call.operands[: call.operand_count]]
    results = [buffer.view() for buffer in call.results[: call.result_count]]
    if not fills_results:
        # The function may keep its arguments, and their memory is soon used for something else.
        operands = [x if x is None else x.copy() for x in operands]
    for operand in operands:
        if operand is not None:
            operand.flags.writeable = False
    if fills_results:
        function(*_as_buffers([*operands, *results]))
    else:
        for result, value in zip(results, function(*operands), strict=True):
            if result is not None:
                result[...] = value
    return b""


def _parse(text: bytes) -> bytes:
    from jaxlib import xla_client

    parser = getattr(xla_client, "hlo", None) or xla_client._xla
    return parser.hlo_module_from_text(text.decode()).as_serialized_hlo_module_proto()


class _Hooks(ctypes.Structure):
    _fields_ = [("call", _Call), ("parse", _Parse)]


_hooks = _Hooks(_Call(_replying(_call_back)), _Parse(_replying(_parse)))


@functools.cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(_native.PLUGIN)
    library.hlocc_pjrt_reply.argtypes = [
        ctypes.c_void_p,
        ctypes.c_bool,
        ctypes.c_char_p,
        ctypes.c_size_t,
    ]
    library.hlocc_pjrt_set_hooks(ctypes.byref(_hooks))
    return library


def _address(capsule: Any) -> ctypes.c_void_p:
    if capsule is None:
        return ctypes.c_void_p()
    name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    own_name = name(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    return ctypes.c_void_p(pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, own_name))


def _register_handler(
    name: str, handler: Any, platform: str = "cpu", api_version: int = 0, traits: int = 0
) -> None:
    # A target of the untyped interface before jax.ffi is an error only if a program calls it.
    if api_version != 1:
        return
    stages = handler if isinstance(handler, dict) else {"execute": handler}
    bundle = (ctypes.c_void_p * len(_STAGES))(*(_address(stages.get(s)) for s in _STAGES))
    _library().hlocc_pjrt_register_handlers(name.encode(), bundle)


def _register_type(name: str, registration: Any) -> None:
    parts = registration if isinstance(registration, dict) else {"type_id": registration}
    _library().hlocc_pjrt_register_type(
        _address(parts["type_id"]), _address(parts.get("type_info"))
    )


def _options() -> dict[str, Any]:
    """Those of JAX_PJRT_CLIENT_CREATE_OPTIONS, and as many devices as XLA would have."""
    import jax

    given = jax.config.jax_pjrt_client_create_options or {}
    if isinstance(given, str):
        given = dict(option.partition(":")[::2] for option in given.split(";") if option)
    flags = os.environ.get("XLA_FLAGS", "")
    forced = re.findall(r"--xla_force_host_platform_device_count=(\d+)", flags)
    devices = jax.config.jax_num_cpu_devices
    return {"devices": devices if devices >= 0 else int(forced[-1]) if forced else 1, **given}


@functools.cache
def _client(options: tuple[tuple[str, Any], ...]) -> Any:
    from jaxlib import cpu_sparse, lapack, xla_client

    if not xla_client.pjrt_plugin_loaded("hlocc"):
        _library()
        xla_client.load_pjrt_plugin_dynamically("hlocc", _native.PLUGIN)
        xla_client.initialize_pjrt_plugin("hlocc")
        # Where XLA is the backend, JAX has given these to it alone.
        for module in (lapack, cpu_sparse):
            for name, handler, api_version in module.registrations()["cpu"]:
                _register_handler(name, handler, api_version=api_version)
    return xla_client.make_c_api_client("hlocc", dict(options))


def client() -> Any:
    """The one client for the options that hold now."""
    with _lock:
        return _client(tuple(sorted(_options().items())))


def _lower_unpartitioned(context: Any, *values: Any, call: Any, **_: Any) -> Any:
    """For `custom_partitioning`: hlocc has whole arrays, so it takes the function as written."""
    from jax.extend.core import jaxpr_as_fun
    from jax.interpreters import mlir

    return mlir.lower_fun(jaxpr_as_fun(call), multiple_results=True)(context, *values)


def initialize() -> None:
    """JAX calls this for every plug-in that is installed, before it makes its first backend."""
    import jax

    if "hlocc" not in (jax.config.jax_platforms or "").split(","):
        return
    from jax._src import custom_partitioning, xla_bridge
    from jax.extend import backend
    from jax.interpreters import mlir
    from jaxlib import xla_client

    backend.register_backend_factory("cpu", client, fail_quietly=False)
    # As `gpu` stands for `cuda`. JAX has no public way to add such a name.
    xla_bridge._alias_to_platforms["hlocc"] = ["cpu"]
    mlir.register_lowering(custom_partitioning.custom_partitioning_p, _lower_unpartitioned, "cpu")
    xla_client.register_custom_call_handler("cpu", _register_handler)
    xla_client.register_custom_type_handler("cpu", _register_type)
