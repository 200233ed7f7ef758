"""Small programs from all over JAX, for check_jax.py.

A parameter's name says which array of `arguments` it gets. A program may use what only some
versions of JAX have. Its results must not depend on a choice that JAX leaves open, such as the sign
of an eigenvector.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy as jsp
import numpy as np
from jax import lax, nn, random
from jax.experimental import sparse

Program = Callable[..., Any]
la = jnp.linalg


def arguments() -> dict[str, Any]:
    normal = np.random.default_rng(0).normal
    a = normal(size=(6, 6)).astype("f4")
    return {
        "x": normal(size=24).astype("f4"),
        "y": normal(size=24).astype("f4"),
        "p": np.linspace(0.02, 0.98, 24, dtype="f4"),  # Increasing, within (0, 1).
        "odd": np.array([2, np.nan, -0.0, np.inf, 0, -1, -np.nan, -np.inf, 2], "f4"),
        "d": normal(size=24),
        "i": np.array([3, 0, 5, 3, 1, 4, 4, 2], "i4"),
        "z": (normal(size=12) + 1j * normal(size=12)).astype("c8"),
        "a": a,
        "b": normal(size=(6, 4)).astype("f4"),
        "s": a @ a.T + 6 * np.eye(6, dtype="f4"),  # Positive definite.
        "image": normal(size=(2, 8, 8, 4)).astype("f4"),
        "kernel": normal(size=(3, 3, 4, 4)).astype("f4"),
        "key": np.array([1, 2], "u4"),
    }


def convolve(image: Any, kernel: Any, **options: Any) -> Any:
    labels = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(image, kernel, (1, 1), "SAME", None, None, labels, **options)


def pool(image: Any) -> Any:
    return lax.reduce_window(image, -np.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")


def loss(a: Any, b: Any) -> Any:
    return -nn.log_softmax(jnp.tanh(a @ b))[:, 0].mean()


def through(x: Any, *types: str) -> list[Any]:
    """The bits of `x` in each of the types, which no optimizer can keep wider."""
    return [lax.bitcast_convert_type(x.astype(name), jnp.uint8) for name in types]


def each(module: Any, names: str, *operands: Any) -> list[Any]:
    return [getattr(module, name)(*operands) for name in names.split()]


SORTS: dict[str, Program] = {
    "sort": lambda odd: (jnp.sort(odd), jnp.sort(odd, descending=True)),
    "sort_types": lambda d, i, z, x: [jnp.sort(v) for v in (d, i, z, x.astype("bfloat16"))],
    "argsort": lambda odd, a: (jnp.argsort(odd), jnp.argsort(a, axis=0)),
    "lexsort": lambda x, y: jnp.lexsort((x, jnp.round(y))),
    "sort_key_val": lambda x, y: lax.sort_key_val(x, y),
    "top_k": lambda x, odd: (lax.top_k(x, 5), lax.top_k(-odd, 4)[1]),
    "approx_max_k": lambda x: lax.approx_max_k(x, 3),
    "partition": lambda x: jnp.partition(x, 5)[5],
    "median": lambda a, odd: (jnp.median(a, axis=1), jnp.nanmedian(odd)),
    "quantile": lambda x, p: jnp.quantile(x, p),
    "argmax": lambda a, odd: (a.argmax(0), a.argmin(1), jnp.nanargmax(odd)),
    "searchsorted": lambda p, x: [
        jnp.searchsorted(p, x, method=method) for method in ("scan", "sort", "compare_all")
    ],
    "unique": lambda i, odd: (jnp.unique(i, size=6, return_counts=True), jnp.unique(odd, size=6)),
    "sets": lambda i: (jnp.isin(i, i[:2]), jnp.nonzero(i > 2, size=5), jnp.bincount(i, length=6)),
    "interp": lambda x, p, y: jnp.interp(x, p, y),
    "histogram": lambda x, p: (jnp.histogram(x, bins=5), jnp.digitize(x, p)),
}

LINEAR_ALGEBRA: dict[str, Program] = {
    "matmul": lambda a, b: (a @ b, jnp.einsum("ij,jk,lk->il", a, b, b), jnp.kron(a, b)),
    "matmul_types": lambda i, z: (i @ i, z @ z.conj(), (i > 2) @ (i > 3)),
    "ragged_dot": lambda a, b: lax.ragged_dot(a, jnp.stack([b, -b]), jnp.array([2, 4], "i4")),
    "cholesky": lambda s, a: (la.cholesky(s), la.cholesky(-s)),
    "solve": lambda s, b: (la.solve(s, b), la.inv(s)),
    "determinant": lambda a: (la.det(a), la.slogdet(a)),
    "lu": lambda a: jsp.linalg.lu(a),
    "qr": lambda b, z: (la.qr(b), la.qr(z.reshape(4, 3), mode="complete")),
    "qr_pivoted": lambda b: jsp.linalg.qr(b, pivoting=True),
    "eigh": lambda s: (la.eigvalsh(s), abs(la.eigh(s)[1])),
    "eig": lambda a: jnp.sort(abs(la.eigvals(a))),
    "svd": lambda b: (la.svdvals(b), abs(la.svd(b, full_matrices=False)[0])),
    "least_squares": lambda b, a: (la.lstsq(b, a)[0], la.pinv(b)),
    "norms": lambda a: [la.norm(a, order) for order in (1, 2, "fro", "nuc")],
    "triangular": lambda s, b: jsp.linalg.solve_triangular(s, b, trans="T", lower=True),
    "tridiagonal": lambda p, b: lax.linalg.tridiagonal_solve(
        p[:6].at[0].set(0), p[:6] + 3, p[6:12].at[5].set(0), b
    ),
    "expm": lambda a: jsp.linalg.expm(a / 4),
    "sqrtm": lambda s: jsp.linalg.sqrtm(s),
    "hessenberg": lambda a: jsp.linalg.hessenberg(a),
    "conjugate_gradients": lambda s, x: jsp.sparse.linalg.cg(s, x[:6])[0],
    "sparse": lambda a, b: sparse.BCOO.fromdense(a * (a > 0), nse=30) @ b,
}

SIGNALS: dict[str, Program] = {
    "fft": lambda z: (jnp.fft.fft(z), jnp.fft.ifft(z, 7)),
    "rfft": lambda d, z: (jnp.fft.rfft(d), jnp.fft.irfft(z)),
    "fft2": lambda a: jnp.fft.fftshift(jnp.fft.fft2(a)),
    "dct": lambda x: jsp.fft.dct(x, norm="ortho"),
    "convolve": lambda x, y, a: (jnp.convolve(x, y), jsp.signal.convolve2d(a, a[:3, :3], "same")),
    "welch": lambda x: jsp.signal.welch(x, nperseg=8),
    "resize": lambda image: jax.image.resize(image, (2, 5, 11, 4), "cubic"),
    "map_coordinates": lambda a, p: jsp.ndimage.map_coordinates(a, [5 * p, 4 * p], order=1),
}

RANDOM: dict[str, Program] = {
    "bits": lambda key: (random.bits(key, (5,), "u1"), random.split(key), random.fold_in(key, 3)),
    "uniform": lambda key: (random.uniform(key, (9,)), random.randint(key, (9,), -5, 90)),
    "normal": lambda key: (random.normal(key, (9,), "f4"), random.truncated_normal(key, -1, 2)),
    "discrete": lambda key, p, a: (random.bernoulli(key, p), random.categorical(key, a)),
    "choice": lambda key, p: random.choice(key, 24, (5,), p=p / p.sum()),
    "permutation": lambda key: random.permutation(key, 20),
    "gamma": lambda key, p: random.gamma(key, p[:4] + 1),
    "poisson": lambda key: random.poisson(key, 4.0, (6,)),
    "rbg": lambda key: random.bits(random.wrap_key_data(jnp.tile(key, 2), impl="rbg"), (6,)),
}

CONTROL_FLOW: dict[str, Program] = {
    "cond": lambda x: lax.cond(x[0] > 0, jnp.sin, jnp.cos, x),
    "switch": lambda i, x: jax.vmap(lambda k: lax.switch(k, [jnp.sin, jnp.abs, jnp.exp], x))(i),
    "while": lambda p: lax.while_loop(lambda v: v.sum() < 99, lambda v: v * 1.5, p),
    "fori": lambda x: lax.fori_loop(1, 24, lambda k, v: v.at[k].add(v[k - 1]), x),
    "scan": lambda a, b: lax.scan(lambda h, v: (jnp.tanh(a @ h + v), h), b[:, 0], a, reverse=True),
    "associative_scan": lambda x: lax.associative_scan(jnp.maximum, x),
    "map": lambda a: lax.map(jnp.cumsum, a, batch_size=4),
    "barrier": lambda x: lax.optimization_barrier(x * 2) + 1,
}

GRADIENTS: dict[str, Program] = {
    "grad": lambda a, b: jax.value_and_grad(loss, (0, 1))(a, b),
    "hessian": lambda a, b: jax.hessian(loss, 1)(a, b),
    "checkpoint": lambda a, b: jax.grad(jax.checkpoint(loss))(a, b),
    "grad_convolution": lambda image, kernel: jax.grad(
        lambda *v: pool(convolve(*v)).mean(), (0, 1)
    )(image, kernel),
    "grad_gather": lambda a, i: jax.grad(lambda v: (v[i] ** 2).sum())(a),
    "grad_sort": lambda x, p: jax.grad(lambda v: jnp.sort(v) @ p)(x),
    "grad_cholesky": lambda s: jax.grad(lambda v: la.cholesky(v).sum())(s),
    "grad_cumprod": lambda p: jax.grad(lambda v: jnp.cumprod(v + 0.5).sum())(p),
    "grad_scan": lambda x: jax.grad(
        lambda v: lax.scan(lambda h, u: (jnp.sin(h + u), None), v[0], v)[0]
    )(x),
}

NETWORKS: dict[str, Program] = {
    "activations": lambda x: each(nn, "relu gelu silu elu selu softplus mish sigmoid glu", x),
    "softmax": lambda a: each(nn, "softmax log_softmax logsumexp standardize", a),
    "one_hot": lambda i: nn.one_hot(i, 6),
    "attention": lambda image: nn.dot_product_attention(image, image, image, is_causal=True),
    "grouped": lambda image, kernel: convolve(image, kernel[:, :, :1], feature_group_count=4),
    "transposed": lambda image, kernel: lax.conv_transpose(image, kernel, (2, 2), "SAME"),
}

ARRAYS: dict[str, Program] = {
    "moves": lambda a: (jnp.roll(a, 2, 1), jnp.rot90(a), jnp.tile(a, 2), jnp.tril(a), a[::-2]),
    "pad": lambda a: [jnp.pad(a, 2, mode) for mode in ("constant", "edge", "reflect", "wrap")],
    "slices": lambda a, i: lax.dynamic_update_slice(a, lax.dynamic_slice(a, i[:2], (2, 2)), i[2:4]),
    "scatter": lambda x, i: each(x.at[i], "add mul min max", x[:8]),
    "segments": lambda x, i: (jax.ops.segment_sum(x[:8], i, 6), jnp.repeat(x[:8], 2)),
    "running": lambda x: each(lax, "cumsum cumprod cummax cummin cumlogsumexp", x),
    "statistics": lambda a: each(jnp, "mean var std ptp prod cov corrcoef any", a),
    "polynomials": lambda x, p: (jnp.polyval(x[:4], p), jnp.vander(p, 3), jnp.gradient(x)),
}

FUNCTIONS: dict[str, Program] = {
    "exponentials": lambda p, d: [each(jnp, "exp expm1 log log1p log10", abs(v)) for v in (p, d)],
    "base_two": lambda p, d, z: [each(jnp, "exp2 log2", v) for v in (p, abs(d), z)],
    "angles": lambda p: each(jnp, "sin cos tan asin acos atan sinh cosh tanh asinh atanh sinc", p),
    "roots": lambda p: each(lax, "sqrt rsqrt cbrt square reciprocal", p),
    "rounding": lambda x: each(jnp, "round floor ceil trunc sign frexp modf", 4 * x),
    "binary": lambda x, y: each(jnp, "atan2 hypot fmod remainder copysign nextafter fmax", x, y),
    "powers": lambda p, x: (p**x, x**3, jnp.ldexp(x, 3), jnp.logaddexp2(p, x)),
    "limits": lambda odd: (each(jnp, "isnan isinf nan_to_num", odd), jnp.signbit(-odd)),
    "complex": lambda z: each(jnp, "abs angle exp log sqrt tanh sign conj asin", z),
    "erf": lambda p: each(jsp.special, "erf erfc erfinv ndtr ndtri log_ndtr logit", p),
    "gamma_functions": lambda p: each(jsp.special, "gammaln digamma gamma i0e i1e", p + 1),
    "incomplete": lambda p: (jsp.special.gammainc(p + 1, p), jsp.special.betainc(p + 1, 2, p)),
    "distributions": lambda x, p: (jsp.stats.norm.logcdf(x), jsp.stats.beta.pdf(p, 2, 3)),
    "gamma_limits": lambda odd, d: [each(lax, "lgamma digamma", v) for v in (odd + 0.5, 9 * d)],
    "fma": lambda x, y, p: (lax.fma(x, y, p), lax.fmuladd(x, y, p)),
    "half_turns": lambda p: each(lax, "sinpi cospi asinpi atanpi exp2m1 log2p1", p),
    "bessel": lambda p: (jsp.special.bessel_jn(p + 1, v=2), jsp.special.zeta(p + 1.5, p + 1)),
}

TYPES: dict[str, Program] = {
    "integers": lambda i: each(jnp, "floor_divide mod gcd power left_shift", i + 1, i[::-1] + 1),
    "bit_counts": lambda i: (lax.population_count(i), lax.clz(i), jnp.packbits(i > 2)),
    "halves": lambda x: through(x, "bfloat16", "float16"),
    "float8": lambda x: through(x, "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz"),
    "float4": lambda x, p: (x.astype("float4_e2m1fn"), p.astype("float8_e8m0fnu")),
    "int4": lambda i: (i.astype("int4"), (i.astype("uint4") * 3).astype("i4")),
    "reduce_precision": lambda x: lax.reduce_precision(x, 5, 3),
    "int8_product": lambda i: lax.dot(i.astype("i1"), i.astype("i1"), preferred_element_type="i4"),
    "precision": lambda a, b: [jnp.dot(a, b, precision=name) for name in ("high", "highest")],
    "algorithm_f32": lambda a, b: jnp.dot(a, b, precision="F32_F32_F32"),
    "algorithm_f64": lambda a, b: jnp.dot(a, b, precision="F64_F64_F64"),
    # XLA 0.10.2 does not round the operands on a CPU, so these need no rounding.
    "algorithm_bf16": lambda a, b: jnp.dot(jnp.round(a), jnp.round(b), precision="BF16_BF16_F32"),
    "algorithm_bf16_x6": lambda a, b: jnp.dot(a, b, precision="BF16_BF16_F32_X6"),
    "accuracy": lambda x: (
        lax.tanh(x, accuracy=lax.Tolerance(ulps=1)),
        lax.exp(x, accuracy=lax.AccuracyMode.HIGHEST),
        lax.exp2(x, accuracy=lax.Tolerance(atol=1e-9, rtol=1e-7)),
    ),
}

PROGRAMS = SORTS | LINEAR_ALGEBRA | SIGNALS | RANDOM | CONTROL_FLOW | GRADIENTS | NETWORKS
PROGRAMS |= ARRAYS | FUNCTIONS | TYPES
