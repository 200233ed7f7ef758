import pathlib
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import serialize_executable
from numpy.testing import assert_array_equal

ROOT = pathlib.Path(__file__).parents[2]


def test_flax_diffrax_and_numpyro_give_xlas_results():
    printed = subprocess.check_output(
        [sys.executable, ROOT / "scripts/bench_jax.py", "--check", "400"], text=True
    )
    assert printed.count("agrees with XLA") == 3


def test_unless_it_is_selected_it_changes_nothing(python):
    program = """
        import jax
        jax.numpy.ones(3).block_until_ready()
        print(jax.devices(), "libhlocc" in open("/proc/self/maps").read())
    """
    assert python(program, JAX_PLATFORMS="") == "[CpuDevice(id=0)] False"
    assert python(program, JAX_PLATFORMS="hlocc") == "[HloccDevice(id=0)] True"


def test_it_can_be_selected_in_the_program(python):
    program = """
        import jax, jax.extend.backend
        jax.config.update("jax_platforms", "hlocc")
        jax.config.update("jax_num_cpu_devices", 3)
        assert jax.devices("hlocc") == jax.devices("cpu")
        jax.extend.backend.clear_backends()
        print(jax.devices()[-1], jax.pure_callback(abs, jax.numpy.int32(0), -2))
    """
    assert python(program, JAX_PLATFORMS="") == "HloccDevice(id=2) 2"


def test_the_persistent_cache(python, tmp_path):
    program = """
        import jax, numpy as np
        hits = []
        jax.monitoring.register_event_listener(lambda name, **_: hits.append("cache_hits" in name))
        table = np.arange(10_000, dtype=np.float32)
        f = jax.jit(lambda a: jax.numpy.linalg.eigvals(a).real.max() + (table * a[0, 0]).max())
        print(f(np.eye(2, dtype=np.float32)), sum(hits))
    """
    cache = {
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path / "cache"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    assert python(program, **cache) == "10000.0 0"
    assert python(program, **cache) == "10000.0 1"
    assert python(program, **cache, JAX_PJRT_CLIENT_CREATE_OPTIONS="fp:strict") == "10000.0 0"


def test_a_saved_executable_is_checked():
    compiled = jax.jit(lambda x: x + 1).lower(1.0).compile()
    saved = serialize_executable.serialize(compiled)
    devices = jax.devices()[:1]
    assert serialize_executable.deserialize_and_load(*saved, execution_devices=devices)(2.0) == 3
    damaged = saved[0].replace(b"HloModule", b"HloNodule")
    with pytest.raises(jax.errors.JaxRuntimeError, match="damaged"):
        serialize_executable.deserialize_and_load(damaged, *saved[1:], execution_devices=devices)


def test_text_and_analyses():
    a, b = jnp.ones((64, 32)), jnp.ones((32, 32))
    compiled = (
        jax.jit(lambda a, b: jnp.fft.fft(a @ b * a + a, axis=0).real, donate_argnums=0)
        .lower(a, b)
        .compile()
    )
    assert "plan={kind=fft" in compiled.as_text()
    assert jax.jit(jnp.dot).lower(a, b).compile().cost_analysis()["flops"] == 2 * 64 * 32 * 32
    memory = compiled.memory_analysis()
    assert memory.argument_size_in_bytes == a.nbytes + b.nbytes
    assert memory.output_size_in_bytes == memory.alias_size_in_bytes == a.nbytes
    assert memory.temp_size_in_bytes >= a.nbytes


def test_options(tmp_path):
    def residue(x):
        return x * x - 1

    x = np.float32(1 + 2**-13)
    strict = jax.jit(
        residue, compiler_options={"hlocc_fp": "strict", "xla_cpu_enable_fast_math": True}
    )
    assert strict(x) == x * x - 1
    dumped = jax.jit(
        residue, compiler_options={"hlocc_dump_to": str(tmp_path), "hlocc_optimize": False}
    )
    dumped(x)
    assert list(tmp_path.glob("*jit_residue*after_optimizations.txt"))
    for name, value, message in [
        ("hlocc_fp", "quick", "strict, default or fast"),
        ("hlocc_optimise", True, "did you mean 'optimize'"),
        ("speed", 1, "No such compile option"),
    ]:
        with pytest.raises(jax.errors.JaxRuntimeError, match=message):
            jax.jit(residue, compiler_options={name: value})(x)


def test_what_cannot_be_compiled_is_an_exception_with_its_line():
    accuracy = jax.lax.Tolerance(ulps=0, atol=1e-300)
    with pytest.raises(
        jax.errors.JaxRuntimeError, match=r"(?s)cannot be met.*test_programs.py:\d+"
    ):
        jax.lax.tanh(jnp.ones(3), accuracy=accuracy)
    assert_array_equal(jnp.ones(3) + 1, 2)


def test_memory_does_not_grow():
    printed = subprocess.check_output(
        [sys.executable, ROOT / "scripts/bench_jax.py", "--growth", "20000", "150"], text=True
    )
    growth = [float(line.split()[-4]) for line in printed.splitlines()]
    assert len(growth) == 2 and growth[0] < 8 and growth[1] < 2000, printed
