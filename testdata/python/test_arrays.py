import gc
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.layout import Format, Layout
from numpy.testing import assert_array_equal

TYPES = """bool int2 int4 int8 int16 int32 int64 uint2 uint4 uint8 uint16 uint32 uint64 float16
    bfloat16 float32 float64 float8_e5m2 float8_e4m3 float8_e4m3fn float8_e4m3b11fnuz float8_e3m4
    float8_e5m2fnuz float8_e4m3fnuz float4_e2m1fn complex64 complex128"""
add_one = jax.jit(lambda x: x + 1, donate_argnums=0)


def aligned(count, offset=0):
    memory = np.zeros(count + 32, np.float32)
    start = -memory.ctypes.data % 64 // 4 + offset
    return memory[start : start + count]


@pytest.mark.parametrize(
    "name",
    TYPES.split(),
)
def test_every_type_goes_through_a_program_and_a_callback(name):
    x = np.array([[1, 0, 1], [0, 0, 1]]).astype(jnp.dtype(name))
    with jax.enable_x64():
        y = jax.jit(lambda x: jax.pure_callback(lambda a: a[::-1], x.T, x.T))(x)
    assert y.dtype == x.dtype
    assert_array_equal(np.asarray(y).astype(complex), x.T[::-1].astype(complex))


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.T,
        lambda x: x.transpose(1, 2, 0),
        lambda x: x[::-1, ::2, 3:],
        lambda x: x[:, :0],
        lambda x: x[1, 2, 3, ...],
        lambda x: np.broadcast_to(x[:, :1], x.shape),
        lambda x: np.rec.fromarrays([x, x.astype(np.int8)])["f0"].view(np.ndarray),
    ],
)
def test_host_arrays_have_any_strides(view):
    x = view(np.arange(3 * 37 * 70, dtype=np.float32).reshape(3, 37, 70))
    assert_array_equal(jax.device_put(x), x)


def test_numpy_and_dlpack_share_memory():
    x = jnp.arange(100.0)
    assert np.asarray(x).ctypes.data == np.from_dlpack(x).ctypes.data == x.unsafe_buffer_pointer()
    host = aligned(100)
    assert jax.device_put(host).unsafe_buffer_pointer() == host.ctypes.data
    host = aligned(100, offset=1)
    assert jnp.from_dlpack(host).unsafe_buffer_pointer() == host.ctypes.data


def test_what_xla_would_copy_is_copied():
    host = aligned(100, offset=4)
    x = jax.device_put(host)
    host[:] = 7
    assert_array_equal(x, 0)


def test_borrowed_memory_is_kept_and_then_given_back():
    host = aligned(100)
    owner = weakref.ref(host.base)
    x = jax.device_put(host)
    del host
    gc.collect()
    assert owner() is not None
    del x
    jnp.ones(1).block_until_ready()
    gc.collect()
    assert owner() is None


def test_a_donated_array_becomes_the_result():
    x = jnp.arange(100.0)
    address = x.unsafe_buffer_pointer()
    y = add_one(x)
    assert x.is_deleted() and y.unsafe_buffer_pointer() == address
    assert_array_equal(y, np.arange(1, 101))
    with pytest.raises((RuntimeError, ValueError), match="deleted"):
        add_one(x)


def test_donation_never_writes_to_what_numpy_sees():
    x = jnp.zeros(100)
    seen = np.asarray(x)
    host = aligned(100)
    assert_array_equal(add_one(x), 1)
    assert_array_equal(add_one(jnp.from_dlpack(host)), 1)
    assert_array_equal(add_one(host), 1)
    assert not seen.any() and not host.any()


@pytest.mark.parametrize("donated", [(0,), (1,), (0, 1)])
def test_a_donated_array_cannot_be_passed_twice(donated):
    x = jnp.ones(4)
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match="donate"):
        jax.jit(lambda a, b: (a + b, a - b), donate_argnums=donated)(x, x)
    assert_array_equal(x, 1)


def test_memory_kinds():
    host = jax.sharding.SingleDeviceSharding(jax.devices()[1], memory_kind="pinned_host")
    x = jax.jit(lambda x: x * 2, out_shardings=host)(np.arange(4))
    assert x.sharding == host
    assert_array_equal(jax.device_put(x, jax.devices()[2]), [0, 2, 4, 6])


def test_layouts():
    x = np.arange(24.0, dtype=np.float32).reshape(2, 3, 4)
    wanted = Format(Layout((2, 0, 1)), jax.sharding.SingleDeviceSharding(jax.devices()[0]))
    y = jax.jit(lambda x: x + 1, out_shardings=wanted)(x)
    assert y.format.layout.major_to_minor == (2, 0, 1)
    assert_array_equal(y, x + 1)
    assert_array_equal(np.from_dlpack(y), x + 1)
    assert_array_equal(y.sum(axis=0), (x + 1).sum(axis=0))


def test_too_large_an_array_is_an_exception():
    with pytest.raises(jax.errors.JaxRuntimeError, match="RESOURCE_EXHAUSTED"):
        jnp.zeros((1 << 25, 1 << 25))
