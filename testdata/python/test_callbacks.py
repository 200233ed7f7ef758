import concurrent.futures

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import io_callback
from jax.experimental.buffer_callback import buffer_callback
from numpy.testing import assert_array_equal


def test_prints_keep_their_order(capsys):
    @jax.jit
    def count(start):
        jax.debug.print("from {}", start, ordered=True)
        jax.lax.fori_loop(start, 4, lambda i, _: jax.debug.print("{}", i, ordered=True), None)

    count(1)
    count(3)
    jax.effects_barrier()
    assert capsys.readouterr().out.split("\n") == ["from 1", "1", "2", "3", "from 3", "3", ""]


def test_a_callback_may_keep_its_arguments():
    kept = []

    def step(x, _):
        io_callback(kept.append, None, x, ordered=True)
        return x + 1, None

    jax.lax.scan(step, jnp.zeros(1024), length=3)
    assert_array_equal(kept, np.arange(3)[:, None] * np.ones(1024))


def test_a_callback_may_call_jax():
    def nest(depth):
        return (
            jax.jit(lambda x: jax.pure_callback(nest(depth - 1), x, x * 2)) if depth else jnp.sqrt
        )

    assert_array_equal(nest(3)(jnp.full(100_000, 2.0)), 4)


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt, SystemExit])
def test_an_exception_stops_the_program_and_not_the_process(error):
    def check(x):
        if x > 0:
            raise error("positive")
        return x

    checked = jax.jit(lambda x: jax.pure_callback(check, x, x))
    with pytest.raises(jax.errors.JaxRuntimeError, match=f"{error.__name__}: positive"):
        checked(1.0)
    assert checked(-1.0) == -1


def test_a_buffer_callback_fills_its_results():
    def double(context, out, x):
        np.asarray(out)[...] = 2 * np.asarray(x)

    x = jnp.arange(3.0)
    assert_array_equal(
        buffer_callback(double, jax.ShapeDtypeStruct(x.shape, x.dtype))(x), [0, 2, 4]
    )


def test_threads_compile_and_run_at_once():
    shared = jnp.ones((128, 128))
    product = jax.jit(lambda x, y: jax.pure_callback(np.negative, x, x @ y), donate_argnums=0)

    def work(number):
        x = jax.jit(lambda x: x * number)(shared)
        for _ in range(10):
            x = product(x, shared / 128)
        return np.asarray(x)

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        for number, x in enumerate(pool.map(work, range(24))):
            assert_array_equal(x, number)


def test_a_signal_that_keeps_a_callback_from_running_is_an_error(python):
    # The handler runs as soon as Python does, which is on the way into the callback.
    program = """
        import jax, jax.numpy as jnp, numpy as np, signal
        def f(x, steps):
            x = jax.lax.fori_loop(0, steps, lambda i, x: jnp.sin(x) + 1, x)
            return jax.pure_callback(np.ones_like, x, x)
        f, x = jax.jit(f), jnp.zeros(4)
        f(x, 1), f(x, 1)
        signal.signal(signal.SIGVTALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.03)
        try:
            print(f(x, 30_000_000))
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            print(error)
    """
    assert "interrupt" in python(program).lower()
