import concurrent.futures
import gc
import os
import pathlib
import subprocess

import hlocc
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

ROOT = pathlib.Path(__file__).parents[2]
WEIGHTS = {"w": np.arange(6, dtype=np.float32).reshape(3, 2), "b": np.ones(2, np.float32)}
X = np.arange(12, dtype=np.float32).reshape(4, 3)
Y = X @ WEIGHTS["w"] + 1


def layer(weights, x, unused=0):
    y = x @ weights["w"] + weights["b"]
    return {"y": y, "total": y.sum()}


def test_compile_takes_and_gives_pytrees():
    compiled = hlocc.compile(layer, WEIGHTS, x=jax.ShapeDtypeStruct(X.shape, X.dtype))
    out = compiled(WEIGHTS, x=jnp.asarray(X))
    assert isinstance(out["y"], np.ndarray) and out["total"] == Y.sum()
    assert_array_equal(out["y"], Y)
    for weights, x in [(WEIGHTS, X[:2]), (WEIGHTS, X.astype(np.int32)), ({"w": WEIGHTS["w"]}, X)]:
        with pytest.raises(TypeError):
            compiled(weights, x=x)


def test_compile_beside_xla(python):
    program = """
        import hlocc, jax, jax.numpy as jnp, numpy as np
        def f(key, a):
            jax.debug.print("called")
            return jax.random.split(key)[0], jnp.sort(jnp.linalg.eigvals(a).real)
        arguments = jax.random.key(1), jnp.array([[2.0, 1.0], [0.0, 3.0]])
        key, values = hlocc.compile(f, *arguments)(*arguments)
        print(key == jax.random.split(arguments[0])[0], values, key.device)
    """
    assert python(program, JAX_PLATFORMS="cpu") == "called\nTrue [2. 3.] cpu:0"


def test_a_saved_library_needs_only_numpy(python, tmp_path):
    hlocc.compile(layer, WEIGHTS, X, 0).save(tmp_path / "lib layer.so", "--name=layer")
    assert "int layer(" in (tmp_path / "lib layer.h").read_text()
    program = """
        import os, sys, hlocc, numpy as np
        vars(os).pop("memfd_create", None)  # As under Conda.
        layer = hlocc.load("lib layer.so")
        total, y = layer([1, 1], np.ones((2, 3), "f").T, x=np.ones((4, 3), "f"), unused=5)
        print(*layer.arguments, *layer.results, total, "jax" in sys.modules)
    """
    assert python(program) == "weights_b weights_w x unused result_total result_y 32.0 False"


def test_a_loaded_function_checks_its_arguments(tmp_path):
    x = np.ones((300, 300), np.float32)
    hlocc.compile(lambda x, n: x @ x * n, x, np.int8(1)).save(tmp_path / "square.so")
    square = hlocc.load(tmp_path / "square.so")
    for arguments in [
        (x,),
        (x, 1, 1),
        (x[1:], 1),
        (x.astype(float), 1),
        (x, 1.5),
        (x, np.int32(1)),
    ]:
        with pytest.raises(TypeError):
            square(*arguments)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for n, y in enumerate(pool.map(lambda n: square(x, n), range(20))):
            assert_array_equal(y, 300 * n)


def test_load_sees_a_library_that_was_saved_again(tmp_path):
    loaded = []
    for factor in (2, 3):
        hlocc.compile(lambda x, factor=factor: x * factor, 1.0).save(tmp_path / "scale.so")
        loaded.append(hlocc.load(tmp_path / "scale.so"))
    hlocc.compile(lambda x: x * 4, 1.0).save(tmp_path / "other.so")
    (tmp_path / "scale.so").write_bytes((tmp_path / "other.so").read_bytes())
    loaded.append(hlocc.load(tmp_path / "scale.so"))
    assert [scale(1) for scale in loaded] == [2, 3, 4]
    del loaded[0]
    gc.collect()
    assert hlocc.load(tmp_path / "other.so")(1) == 4


def test_compile_takes_no_notice_of_a_mesh():
    with jax.set_mesh(jax.make_mesh((2,), ("x",))):
        assert hlocc.compile(lambda x: x + 1, 1)(2) == 3


def test_errors_of_save_and_load(tmp_path):
    noisy = hlocc.compile(lambda x: jax.debug.print("{}", x), 1.0)
    with pytest.raises(RuntimeError, match="no-such-cpu"):
        noisy.save(tmp_path / "noisy.so", "--cpu=no-such-cpu")
    assert not list(tmp_path.iterdir())
    noisy.save(tmp_path / "noisy.so")
    with pytest.raises(RuntimeError, match=r"Python callback at .*test_package.py:\d+"):
        hlocc.load(tmp_path / "noisy.so")(1.0)
    with pytest.raises(ValueError, match="it has noisy"):
        hlocc.load(tmp_path / "noisy.so", "quiet")
    with pytest.raises(OSError, match="noisy.h"):
        hlocc.load(tmp_path / "noisy.h")


def test_the_command_writes_a_library_of_several_functions(tmp_path):
    for name, function in (("up", jnp.exp), ("down", jnp.log)):
        (tmp_path / f"{name}.mlir").write_text(jax.jit(function).lower(X).as_text())
    subprocess.check_call(
        ["hlocc", "compile", "up.mlir", "down.mlir", "-o", "both.so"], cwd=tmp_path
    )
    with pytest.raises(ValueError, match="it has down, up"):
        hlocc.load(tmp_path / "both.so")
    up, down = (hlocc.load(tmp_path / "both.so", name) for name in ("up", "down"))
    assert_allclose(down(up(X)), X, atol=1e-6)


def test_a_library_with_a_weights_file(tmp_path):
    (tmp_path / "shift.mlir").write_text(jax.jit(jnp.add).lower(np.zeros(2000, "f"), 1.0).as_text())
    for name, step in (("own", 1), ("other", 2)):
        np.save(tmp_path / "w.npy", step * np.arange(2000, dtype="f"))
        flags = ["--bind=arg0=w.npy", "-o", f"{name}.so", f"--weights-file={name}.weights"]
        subprocess.check_call(["hlocc", "compile", "shift.mlir", *flags], cwd=tmp_path)
    assert hlocc.load(tmp_path / "own.so", weights=tmp_path / "own.weights")(0.5)[1999] == 1999.5
    with pytest.raises(RuntimeError, match="were not written with its code"):
        hlocc.load(tmp_path / "own.so", weights=tmp_path / "other.weights")(0.5)
    with pytest.raises(OSError, match="not a file that hlocc has packed"):
        hlocc.load(tmp_path / "own.so", weights=tmp_path / "w.npy")


def test_cmake_finds_the_package(tmp_path):
    example = ROOT / "docs/examples/cmake"
    prefix = f"-DCMAKE_PREFIX_PATH={hlocc.__path__[0]}"
    subprocess.check_call(["cmake", "-S", example, "-B", tmp_path, prefix])
    subprocess.check_call(["cmake", "--build", tmp_path])
    (program,) = (
        path for path in tmp_path.iterdir() if path.is_file() and os.access(path, os.X_OK)
    )
    subprocess.check_call([program])


def test_the_wheel_is_small_and_stands_alone():
    (wheel,) = (ROOT / "build/dist").glob("hlocc-*-py3-none-manylinux_2_35_*.whl")
    assert wheel.stat().st_size < 40e6
    needed = subprocess.check_output(["ldd", f"{hlocc.__path__[0]}/bin/hlocc"], text=True)
    system = {
        line.split(".so")[0].strip()
        for line in needed.splitlines()
        if "=> /lib" in line or "=> /usr/lib" in line
    }
    assert system <= {"libc", "libm", "libz", "libstdc++", "libgcc_s"}
