import ctypes
import gc
import pathlib
import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import sparse
from numpy.testing import assert_allclose, assert_array_equal

SCALAR = jax.ShapeDtypeStruct((), jnp.float32)


@pytest.fixture(scope="module", autouse=True)
def handlers(tmp_path_factory):
    path = tmp_path_factory.mktemp("ffi") / "handlers.so"
    source = pathlib.Path(__file__).parent / "Inputs" / "handlers.cc"
    flags = ["-std=c++20", "-w", "-shared", "-fPIC", "-I", jax.ffi.include_dir()]
    subprocess.check_call(["clang++-22", *flags, source, "-o", path])
    library = ctypes.CDLL(path)
    capsule = jax.ffi.pycapsule
    for name in ("Flatten", "BumpFirst", "Recite", "FillLater"):
        jax.ffi.register_ffi_target(f"test-{name}", capsule(library[name]))
    library.CounterId.restype = library.CounterInfo.restype = ctypes.c_void_p
    parts = {"type_id": library.CounterId(), "type_info": library.CounterInfo()}
    jax.ffi.register_ffi_type("counter", {k: capsule(ctypes.c_void_p(v)) for k, v in parts.items()})
    stages = {"instantiate": capsule(library.MakeCounter), "execute": capsule(library.Count)}
    jax.ffi.register_ffi_target("test-Count", stages)
    return library


def test_layouts():
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    flatten = jax.ffi.ffi_call("test-Flatten", x.ravel(), input_layouts=[(1, 0)])
    assert_array_equal(flatten(x), x.T.ravel())
    fold = jax.ffi.ffi_call("test-Flatten", x, output_layouts=(1, 0))
    assert_array_equal(fold(x.ravel()), x.reshape(3, 2).T)


def test_a_result_starts_as_the_operand_that_it_aliases():
    x = jnp.arange(4.0)
    bump = jax.ffi.ffi_call("test-BumpFirst", x, input_output_aliases={0: 0})
    assert_array_equal(jax.jit(lambda x: bump(bump(x)) + x)(x), [2, 2, 4, 6])


def test_attributes_and_errors():
    said = r'INVALID_ARGUMENT: -inf -3 9223372036854775807 1 "é" 1 2 3 4 0.1'
    with pytest.raises(jax.errors.JaxRuntimeError, match=said):
        jax.ffi.ffi_call("test-Recite", SCALAR)(
            real=np.float32("-inf"),
            small=np.int8(-3),
            large=np.uint64(2**63 - 1),
            truth=True,
            text='"é"',
            list=np.array([[1, 2], [3, 4]], np.int32),
            inner={"odd key": np.float64(0.1)},
        )


def test_a_handler_may_finish_on_other_threads():
    fill = jax.pmap(lambda x: jax.ffi.ffi_call("test-FillLater", x)(x))
    assert_array_equal(fill(np.ones((4, 50), np.float32)), np.arange(4)[:, None] * np.ones(50))


def test_each_call_has_a_state_that_lasts_as_long_as_its_program(handlers):
    def count():
        return jax.ffi.ffi_call("test-Count", SCALAR, has_side_effect=True)(start=np.float32(5))

    twice = jax.jit(lambda: jnp.stack([count(), count()]))
    assert_array_equal([twice(), twice()], [[5, 5], [6, 6]])
    assert handlers.CountersAlive() == 2
    del twice
    jax.clear_caches()
    gc.collect()
    assert handlers.CountersAlive() == 0


def test_a_missing_handler_is_named_with_its_line():
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"(?s)for nowhere.*test_ffi.py:\d+"):
        jax.jit(lambda: jax.ffi.ffi_call("nowhere", SCALAR)())()


def test_linear_algebra_needs_no_lapack_of_the_systems():
    a = np.random.default_rng(0).normal(size=(3, 40, 50)).astype(np.float32)
    u, s, vt = jnp.linalg.svd(a, full_matrices=False)
    assert_allclose(u * s[:, None] @ vt, a, atol=1e-4)
    values, vectors = jnp.linalg.eig(a[..., :40])
    assert_allclose(a[..., :40] @ vectors, vectors * values[:, None], atol=1e-4)
    loaded = pathlib.Path("/proc/self/maps").read_text().splitlines()
    assert not [
        line for line in loaded if "/usr/lib/" in line and ("lapack" in line or "blas" in line)
    ]


def test_jaxlibs_own_kernels():
    a = np.triu(np.arange(12, dtype=np.float32).reshape(3, 4))
    b = np.arange(8, dtype=np.float32).reshape(4, 2)
    assert_array_equal(jax.jit(jnp.matmul)(a, b), sparse.BCSR.fromdense(a) @ b)
