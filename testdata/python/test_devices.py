import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import io_callback
from jax.experimental.custom_partitioning import custom_partitioning
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from numpy.testing import assert_array_equal

X = np.arange(32, dtype=np.float32).reshape(4, 8)
SPECS = [P(), P("x"), P(None, "y"), P("y", "x"), P(("y", "x"))]


def mesh_of(order=(0, 1, 2, 3), kind=AxisType.Auto):
    return Mesh(
        np.array(jax.devices())[list(order)].reshape(2, 2), ("x", "y"), axis_types=(kind,) * 2
    )


def put(spec, mesh=None, x=X):
    return jax.device_put(x, NamedSharding(mesh or mesh_of(), spec))


def assert_shards(array, whole):
    for shard in array.addressable_shards:
        assert_array_equal(shard.data, whole[shard.index])


@pytest.mark.parametrize(("given", "wanted"), list(itertools.product(SPECS, SPECS)))
@pytest.mark.parametrize("manual", [False, True])
def test_from_any_sharding_to_any(given, wanted, manual):
    mesh = mesh_of((2, 0, 3, 1))
    double = lambda x: x * 2  # noqa: E731
    if manual:
        double = jax.shard_map(double, mesh=mesh, in_specs=P("x", "y"), out_specs=P("x", "y"))
    assert_shards(
        jax.jit(double, out_shardings=NamedSharding(mesh, wanted))(put(given, mesh)), X * 2
    )


@pytest.mark.parametrize(
    ("function", "spec"),
    [
        (lambda x: jnp.sin(x) + 1, P("x", "y")),
        (lambda x: x.T, P("y", "x")),
        (lambda x: x.sum(axis=0), P("y")),
        (lambda x: x @ jnp.ones((8, 3)), P("x")),
        (lambda x: x.reshape(2, 2, 8), P("x", None, "y")),
        (lambda x: x[None] + jnp.zeros((3, 1, 1)), P(None, "x", "y")),
        (lambda x: x[:3], P(None, "y")),
        (lambda x: x[:, None] * x[None], P("x", None, "y")),
        (lambda x: jax.lax.fori_loop(0, 3, lambda i, x: x + i, x), P("x", "y")),
        (lambda x: jax.lax.with_sharding_constraint(x, NamedSharding(mesh_of(), P("y"))), P("y")),
    ],
)
def test_results_stay_where_their_operands_are(function, spec):
    y = jax.jit(function)(put(P("x", "y")))
    assert y.sharding.is_equivalent_to(NamedSharding(mesh_of(), spec), y.ndim)
    assert_shards(y, np.asarray(jax.jit(function)(X)))


@pytest.mark.parametrize("spec", SPECS)
@pytest.mark.parametrize("manual", [False, True])
def test_donation_leaves_other_arrays_alone(spec, manual):
    step = lambda x: x + 1  # noqa: E731
    if manual:
        step = jax.shard_map(step, mesh=mesh_of(), in_specs=spec, out_specs=spec)
    x = jax.jit(lambda x: x * 2)(put(spec))
    seen = np.asarray(x.addressable_shards[3].data)
    before = seen.copy()
    step = jax.jit(step, donate_argnums=0)
    y = step(x)
    z = step(y)
    assert y.is_deleted()
    assert_shards(z, X * 2 + 2)
    assert_array_equal(seen, before)


def test_collectives():
    def body(x):
        ring = [(i, (i + 1) % 4) for i in range(4)]
        return jax.lax.psum(x, "i"), jax.lax.ppermute(x, "i", ring), jax.lax.all_gather(x, "i")

    total, rolled, gathered = jax.pmap(body, "i")(X)
    assert_array_equal(total, [X.sum(axis=0)] * 4)
    assert_array_equal(rolled, np.roll(X, 1, axis=0))
    assert_array_equal(gathered, [X] * 4)


def test_a_device_works_on_its_own_block_alone():
    scale = jax.shard_map(
        lambda x: x * 2, mesh=mesh_of(), in_specs=P("x", "y"), out_specs=P("x", "y")
    )
    text = jax.jit(lambda x: scale(scale(x))).lower(put(P("x", "y"))).compile().as_text()
    assert "f32[2,4]" in text and "f32[4,8]" not in text and "collectives" not in text


def test_a_callback_runs_once_outside_shard_map_and_on_each_device_inside():
    calls = []

    def outside(x):
        calls.append("outside")
        return x + np.float32(1)

    def inside(x):
        io_callback(lambda x: calls.append(float(x[0, 0])), None, x)
        return x

    spread = jax.shard_map(inside, mesh=mesh_of(), in_specs=P("x", "y"), out_specs=P("x", "y"))
    y = jax.jit(lambda x: spread(io_callback(outside, X, x)))(put(P("x")))
    assert_shards(y, X + 1)
    assert calls[0] == "outside" and sorted(calls[1:]) == [1, 5, 17, 21]


def test_one_devices_failure_stops_the_others():
    def check(x):
        if x[0] == X[2, 0]:
            raise ValueError("third")
        return x

    with pytest.raises(jax.errors.JaxRuntimeError, match="ValueError: third"):
        jax.pmap(lambda x: jax.lax.psum(jax.pure_callback(check, x, x), "i"), "i")(X)


def test_terms_of_a_sum_go_from_one_program_to_the_next():
    mesh = mesh_of(kind=AxisType.Explicit)
    with jax.set_mesh(mesh):
        a, b = put(P("x", "y"), mesh), put(P("y"), mesh, X.T)
        terms = jax.jit(lambda a, b: jnp.dot(a, b, out_sharding=P("x", None, unreduced={"y"})))(
            a, b
        )
        assert_array_equal(jax.reshard(terms, P()), X @ X.T)


@pytest.mark.parametrize("manual", [False, True])
def test_a_callback_is_outside_its_callers_mesh(manual):
    def add_one(x):
        return jax.pure_callback(lambda a: jnp.add(a, 1), jax.ShapeDtypeStruct(x.shape, x.dtype), x)

    with jax.set_mesh(mesh_of()):
        f = jax.shard_map(add_one, in_specs=P("x"), out_specs=P("x")) if manual else add_one
        assert_shards(jax.jit(f)(put(P("x"))), X + 1)


def test_random_numbers_are_one_array_outside_shard_map_and_each_devices_own_inside():
    def draw():
        return jax.lax.rng_uniform(0.0, 1.0, (8,))

    inside = jax.shard_map(
        draw, mesh=mesh_of(), in_specs=(), out_specs=P(("x", "y")), check_vma=False
    )
    shared, own = jax.jit(lambda: (draw(), inside()))()
    assert_shards(shared, np.asarray(shared))
    assert len(set(own.tolist())) > 24


def test_custom_partitioning_runs_the_function_as_written():
    total = custom_partitioning(lambda x: x.cumsum(axis=0))
    total.def_partition(partition=None, sharding_rule="i j -> i j")
    assert_array_equal(jax.jit(total)(put(P("x", "y"))), X.cumsum(axis=0))


def test_ragged_all_to_all():
    def exchange(x):
        places, ones = jnp.arange(4), jnp.ones(4, int)
        own = jnp.full(4, jax.lax.axis_index("i"))
        return jax.lax.ragged_all_to_all(x, -x, places, ones, own, ones, axis_name="i")

    assert_array_equal(jax.pmap(exchange, "i")(X), np.hstack([X[:, :4].T, -X[:, 4:]]))
