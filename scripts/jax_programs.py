"""Small programs from all over JAX, for check_jax.py.

A parameter's name says which array of `arguments` it gets. A program may use what only some
versions of JAX have. Its results must not depend on a choice that JAX leaves open, such as the sign
of an eigenvector. After a change here, write testdata/exported again: see docs/testing.md.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy as jsp
import numpy as np
from jax import lax, nn, random
from jax.experimental import ode, sparse
from jax_transformer import training_step, transformer_arguments

Program = Callable[..., Any]
la = jnp.linalg


def arguments() -> dict[str, Any]:
    rng = np.random.default_rng(0)
    normal = rng.normal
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
        # Sizes that leave a remainder after whole vectors and tiles.
        "m": normal(size=(37, 19)).astype("f4"),
        "n": normal(size=(19, 23)).astype("f4"),
        "t": normal(size=(3, 5, 7)).astype("f4"),
        "line": normal(size=1021).astype("f4"),
        "volume": normal(size=(1, 2, 5, 7, 3)).astype("f4"),
        "ids": rng.integers(0, 19, 41, "i4"),
        "wild": np.array([-1, 36, 37, 5, -38, 99, 0], "i4"),  # As indices of `m`'s rows.
        "bits": rng.integers(0, 2**64, 19, "u8"),
        **transformer_arguments(),
    }


def convolve(image: Any, kernel: Any, **options: Any) -> Any:
    labels = ("NHWC", "HWIO", "NHWC")
    defaults = {"window_strides": (1, 1), "padding": "SAME", "dimension_numbers": labels}
    return lax.conv_general_dilated(image, kernel, **defaults | options)


def pool(image: Any) -> Any:
    return lax.reduce_window(image, -np.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")


def loss(a: Any, b: Any) -> Any:
    return -nn.log_softmax(jnp.tanh(a @ b))[:, 0].mean()


def through(x: Any, *types: str) -> list[Any]:
    """The bits of `x` in each of the types, which no optimizer can keep wider."""
    return [lax.bitcast_convert_type(x.astype(name), jnp.uint8) for name in types]


def each(module: Any, names: str, *operands: Any) -> list[Any]:
    return [getattr(module, name)(*operands) for name in names.split()]


def gradient(function: Program, *operands: Any) -> Any:
    """For all operands, and through a sine, so that each result has a weight of its own."""
    return jax.grad(lambda v: jnp.sin(function(*v)).sum())(operands)


def integer_ops(v: Any) -> list[Any]:
    w = v[::-1]
    arithmetic = each(lax, "add sub mul max min", v, w) + each(lax, "div rem", v, w | 1)
    shifts = each(lax, "shift_left shift_right_logical shift_right_arithmetic", v, w & 15)
    return [jnp.stack([*arithmetic, *shifts, ~v ^ w, -v, jnp.sign(v), lax.clz(v)]), v < w]


def float_ops(v: Any) -> Any:
    w = v[::-1]
    return jnp.stack(each(lax, "add sub mul div max", v, w) + each(lax, "abs floor exp tanh", v))


def lstm(state: Any, v: Any, weights: Any) -> Any:
    hidden, cell = state
    take, keep, give, new = jnp.split(jnp.concatenate([hidden, v]) @ weights, 4)
    cell = nn.sigmoid(keep) * cell + nn.sigmoid(take) * jnp.tanh(new)
    hidden = nn.sigmoid(give) * jnp.tanh(cell)
    return (hidden, cell), hidden


def collatz_steps(start: Any) -> Any:
    def step(state: Any) -> Any:
        value, count = state
        return lax.cond(value % 2 == 0, lambda v: v // 2, lambda v: 3 * v + 1, value), count + 1

    return lax.while_loop(lambda state: state[0] > 1, step, (start, 0))[1]


def laplacian(u: Any) -> Any:
    return sum(jnp.roll(u, shift, axis) for shift in (-1, 1) for axis in (0, 1)) - 4 * u


def compose(first: Any, then: Any) -> Any:
    """Of two maps `v -> scale * v + offset`: associative, but not commutative."""
    return first[0] * then[0], then[0] * first[1] + then[1]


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
    "sort_long": lambda line: jnp.argsort(line).astype("i2"),
    "sort_stable": lambda ids: (jnp.argsort(ids), jnp.argsort(ids, descending=True)),
    "sort_middle": lambda t: jnp.sort(t, axis=1),
    "sort_two_keys": lambda ids, line: lax.sort((ids % 3, ids, line[:41]), num_keys=2),
    "top_k_rows": lambda m, ids: (lax.top_k(m, 3), lax.top_k(ids, 7)),
    "argmax_ties": lambda ids, line: (ids.argmax(), (ids > 9).argmin(), line.argmax()),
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
    "matmul_odd": lambda m, n: (m @ n, m.T @ m),
    "matrix_vector": lambda m, n, line: (m @ n[:, 0], line[:37] @ m, line @ line),
    "matmul_batched": lambda t: (t @ t.mT, jnp.einsum("ibk,jbk->bji", t, t)),
    "einsum": lambda t, a: (jnp.einsum("abc,abd->dc", t, t), jnp.einsum("ii->i", a), a.trace(1)),
    "matrix_power": lambda a, b: (la.matrix_power(a / 2, 5), jnp.cross(b[:, :3], b[:, 1:])),
    "cholesky_solve": lambda m, n: jsp.linalg.solve(m.T @ m, n, assume_a="pos"),
    "cholesky_batched": lambda t: la.cholesky(t @ t.mT + jnp.eye(5, dtype="f4")),
    "solve_batched": lambda t: la.solve(t[..., :5] + 4 * jnp.eye(5, dtype="f4"), t[..., 5:]),
    "solve_double": lambda m: la.solve(m[:19].astype("f8"), m[19]),
    "solve_complex": lambda z: la.inv(z[:9].reshape(3, 3)),
    "cholesky_double": lambda s: la.cholesky(s.astype("f8"), upper=True),
    "qr_odd": lambda m: la.qr(m, mode="r"),
    "eigh_complex": lambda z: la.eigvalsh(z[:9].reshape(3, 3)),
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
    "fft_prime": lambda line: jnp.fft.fft(line[:131]),
    "fft_columns": lambda m: jnp.fft.rfft(m[:, :5], axis=0),
    "rfftn": lambda t: (jnp.fft.rfftn(t), jnp.fft.irfftn(t.astype("c8"), (3, 5, 12))),
    "fft_convolve": lambda line, x: jsp.signal.fftconvolve(line[:77], x),
    "resize_simple": lambda t: [jax.image.resize(t, (3, 8, 4), k) for k in ("nearest", "linear")],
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
    "wide_bits": lambda key: (
        random.bits(key, (3, 7), "u8"),
        random.uniform(key, (5,), "bfloat16"),
    ),
    "tails": lambda key: each(random, "exponential gumbel laplace logistic", key, (7,), "f4"),
    "many_keys": lambda key: jax.vmap(lambda k: random.normal(k, (3,)))(random.split(key, 5)),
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
    "cond_of_trees": lambda a, i: lax.cond(i[0] > 3, lambda: (a, i), lambda: (a.T * 2, i + 1)),
    "switch_clamped": lambda wild, x: lax.map(
        lambda k: lax.switch(k, [jnp.sum, jnp.max, jnp.min], x), wild
    ),
    "while_never": lambda p: lax.while_loop(lambda v: v[0] > 1, lambda v: v / 2, p),
    "while_batched": lambda ids: jax.vmap(collatz_steps)(ids + 1),
    "fori_dynamic": lambda i, x: lax.fori_loop(i[4], i[2], lambda k, v: jnp.roll(v, k) + x, x),
    "fori_swap": lambda x, y: lax.fori_loop(0, 11, lambda _, v: (v[1], v[0] - v[1] / 2), (x, y)),
    "scan_nested": lambda m: lax.scan(
        lambda h, row: lax.scan(lambda g, v: (g / 2 + v, g), h, row), m[0, 0], m[:9]
    ),
    "scan_unrolled": lambda m: lax.scan(lambda h, v: (h / 2 + v, h.max()), m[0], m, unroll=4),
    "recurrence": lambda p, x: lax.associative_scan(compose, (p[:13], x[:13])),
    "stencil": lambda n: lax.fori_loop(0, 12, lambda _, u: u + 0.1 * laplacian(u), n),
    "ode": lambda d: ode.odeint(lambda v, _: -jnp.sin(v), d[:3], jnp.array([0.0, 1.0])),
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
    "jvp": lambda x, y: jax.jvp(lambda v: nn.softmax(v) * la.norm(v), (x,), (y,)),
    "jacobians": lambda x: [f(lambda v: v * v[::-1])(x[:7]) for f in (jax.jacfwd, jax.jacrev)],
    "per_example": lambda t, n: jax.vmap(jax.grad(loss, 1), (0, None))(t, n[:7, :3]),
    "grad_products": lambda t: gradient(lambda u, v: jnp.einsum("bij,bkj->bki", u, v), t, -t),
    "grad_extremes": lambda t: gradient(lambda v: jnp.round(v).max(1) + v.min(1) + v.prod(1), t),
    "grad_moves": lambda t: gradient(lambda v: jnp.pad(v[::-1, 1::2], 1, "reflect").T, t),
    "grad_slice": lambda t, i: gradient(lambda v: lax.dynamic_slice(v, i[:3], (2, 2, 3)), t),
    "grad_scatter": lambda x, i: gradient(lambda v, u: v.at[i].add(u), x, x[:8]),
    "grad_strided": lambda image, kernel: gradient(
        lambda *v: convolve(*v, window_strides=(2, 3)) / 8, image, kernel
    ),
    "grad_depthwise": lambda image, kernel: gradient(
        lambda *v: convolve(*v, feature_group_count=4) / 8, image, kernel[:, :, :1]
    ),
    "grad_overlapping_pool": lambda t: gradient(
        lambda v: lax.reduce_window(v, -np.inf, lax.max, (1, 3, 3), (1, 2, 2), "SAME"), t
    ),
    "grad_average_pool": lambda t: gradient(
        lambda v: lax.reduce_window(v, 0.0, lax.add, (1, 2, 3), (1, 2, 2), "SAME") / 6, t
    ),
    "grad_norm": lambda t: gradient(lambda v: nn.standardize(v, (0, 1)) * v[0, 0], t),
    "grad_solve": lambda s, b: gradient(la.solve, s, b),
    "grad_fft": lambda x: gradient(lambda v: abs(jnp.fft.rfft(v)), x),
    "grad_cond": lambda x: gradient(lambda v: lax.cond(v[0] > 0, jnp.tanh, jnp.exp, v), x),
}

NETWORKS: dict[str, Program] = {
    "activations": lambda x: each(nn, "relu gelu silu elu selu softplus mish sigmoid glu", x),
    "softmax": lambda a: each(nn, "softmax log_softmax logsumexp standardize", a),
    "one_hot": lambda i: nn.one_hot(i, 6),
    "attention": lambda image: nn.dot_product_attention(image, image, image, is_causal=True),
    "grouped": lambda image, kernel: convolve(image, kernel[:, :, :1], feature_group_count=4),
    "transposed": lambda image, kernel: lax.conv_transpose(image, kernel, (2, 2), "SAME"),
    "more_activations": lambda x: each(nn, "relu6 leaky_relu hard_swish celu log_sigmoid", 4 * x),
    "masked_softmax": lambda n: nn.softmax(n, where=n > 1.5),  # Some rows are masked whole.
    "layer_norm": lambda m: nn.standardize(m) * m[0] + m[1],
    "grouped_queries": lambda image: nn.dot_product_attention(
        image, image[:, :, :2], image[:, :, 2:4], local_window_size=(2, 1)
    ),
    "lstm": lambda m, n: lax.scan(lambda h, v: lstm(h, v, n[:, :20]), (m[0, :5],) * 2, m[:, :14]),
    "experts": lambda m, t: jnp.einsum("nd,nkde->ne", m[:, :5], t[lax.top_k(m[:, :3], 2)[1]]),
    "quantized": lambda m, n: m[:3] @ ((n * 30).astype("i1").astype("f4") * n[0] / 30),
    "cache_update": lambda t, i: lax.dynamic_update_index_in_dim(t, -t[:, 0], i[0], 1) @ t[0, 0],
}

WINDOWS: dict[str, Program] = {
    "convolution": lambda image, kernel: convolve(image[:, :7, :5], kernel[..., :3]),
    "strided": lambda image, kernel: convolve(image, kernel, window_strides=(2, 3)),
    "dilated": lambda image, kernel: convolve(image, kernel, rhs_dilation=(2, 3), padding="VALID"),
    "cropped": lambda image, kernel: convolve(image, kernel, padding=((-1, 2), (0, -3))),
    "pointwise": lambda image, kernel: convolve(image[:1], kernel[:1, :1]),
    "two_groups": lambda image, kernel: convolve(
        image[:1], kernel[:, :, :2], feature_group_count=2
    ),
    "batch_groups": lambda image, kernel: convolve(image, kernel, batch_group_count=2),
    "causal": lambda t: lax.conv_general_dilated(t, t[:2, :, :3], (1,), ((2, 0),)),
    "volume": lambda volume: lax.conv(volume, volume[:, :, :2, :3, :2], (1, 2, 1), "SAME"),
    "patches": lambda t: lax.conv_general_dilated_patches(t[None], (2, 3), (2, 2), "VALID"),
    "integer_convolution": lambda ids: lax.conv(ids[None, None], ids[None, None, :5], (2,), "SAME"),
    "max_pool": lambda image: pool(image),
    "sum_pool": lambda m: lax.reduce_window(m, 0.0, lax.add, (5, 3), (3, 2), "SAME"),
    "dilated_pool": lambda n: lax.reduce_window(
        n, np.inf, lax.min, (2, 3), (3, 4), ((1, 0), (2, 2)), (2, 1), (1, 2)
    ),
    "running_axes": lambda t: (t.cumsum(0), lax.cummax(t, 1), lax.cumsum(t, 2, reverse=True)),
    "running_long": lambda line, ids: (line.cumsum()[::7], ids.cumsum()),
}

INDEXING: dict[str, Program] = {
    "take": lambda m, ids: (m[ids[:5]], m[:3, ids], m[ids, ids[::-1]]),
    "take_outside": lambda m, wild: [m.at[wild].get(mode=mode) for mode in ("clip", "fill")],
    "take_along_axis": lambda m, ids: jnp.take_along_axis(m, ids[:37, None], 1),
    "take_mixed": lambda t, ids: (
        t[ids[:4] % 3, 1:4, ids[4:8] % 7],
        t[jnp.ix_(ids[:2] % 3, ids % 5)],
    ),
    "slices_batched": lambda x, ids: jax.vmap(lambda k: lax.dynamic_slice(x, (k,), (9,)))(ids),
    "slices_outside": lambda m, wild: lax.dynamic_slice(m, wild[4:6], (3, 5)),
    "set_rows": lambda n, i: n[:7].at[i[:3]].set(n[7:10], unique_indices=True),
    "set_strided": lambda t: t.at[1:, ::2, -1].set(0).at[0, 1].multiply(3),
    "add_outside": lambda m, wild: [
        m[:, :3].at[wild].add(m[:7, 3:6], mode=mode) for mode in ("clip", "drop")
    ],
    "add_points": lambda ids, line: jnp.zeros((19, 3), "f4").at[ids, ids % 3].add(line[:41]),
    "add_batched": lambda t, i: jax.vmap(lambda v, k: v.at[k].add(v[0]))(t, i[:3]),
    "segment_extremes": lambda m, ids: each(jax.ops, "segment_max segment_min", m, ids[:37], 5),
    "compress": lambda x: (jnp.compress(x > 0, x, size=24), jnp.argwhere(x < -1, size=6)),
    "diagonals": lambda t, x: (jnp.diagonal(t, 1, 1, 2), jnp.diag(x[:5], -1)),
}

ARRAYS: dict[str, Program] = {
    "moves": lambda a: (jnp.roll(a, 2, 1), jnp.rot90(a), jnp.tile(a, 2), jnp.tril(a), a[::-2]),
    "pad": lambda a: [jnp.pad(a, 2, mode) for mode in ("constant", "edge", "reflect", "wrap")],
    "slices": lambda a, i: lax.dynamic_update_slice(a, lax.dynamic_slice(a, i[:2], (2, 2)), i[2:4]),
    "scatter": lambda x, i: each(x.at[i], "add mul min max", x[:8]),
    "segments": lambda x, i: (jax.ops.segment_sum(x[:8], i, 6), jnp.repeat(x[:8], 2)),
    "running": lambda x: each(lax, "cumsum cumprod cummax cummin cumlogsumexp", x),
    "statistics": lambda a: each(jnp, "mean var std ptp prod cov corrcoef any", 3 * a),
    "polynomials": lambda x, p: (jnp.polyval(x[:4], p), jnp.vander(p, 3), jnp.gradient(x)),
    "transposes": lambda m, t: (m.T, t.transpose(2, 0, 1).reshape(5, 21).T),
    "joins": lambda t: (jnp.concatenate([t, -t[:, :2]], 1), jnp.stack(jnp.split(t, 3), -1)),
    "interior_pad": lambda a: lax.pad(a, a[0, 0], ((-1, 2, 1), (3, -2, 2))),
    "grids": lambda x: (jnp.meshgrid(x[:3], x[:5]), jnp.linspace(x[0], x[1], 7), jnp.eye(3, 5, 1)),
    "reductions": lambda t: [t.sum(axes) for axes in (0, 1, 2, (0, 2), None)],
    "reductions_long": lambda line, m: (each(jnp, "sum max std", line), m.mean(0), m.min(1)),
    "reductions_of_nan": lambda odd: each(jnp, "max min sum nanmax nanmin argmax", odd),
    "reductions_of_bits": lambda bits: [
        f.reduce(bits[:3]) for f in (jnp.bitwise_or, jnp.bitwise_and)
    ],
    "empty": lambda a: (a[:0] + 1, a[:, :0].sum(1), a[:, :0] @ a[:0], jnp.append(a[:0], a[0])),
    "selections": lambda x, y: (jnp.select([x > 1, y > 0], [x, y], 7), x.clip(-0.5, abs(y))),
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
    "bessel": lambda p, d: (jsp.special.bessel_jn(abs(d) + 1, v=2), jsp.special.zeta(p + 2, p + 1)),
    "special_values": lambda odd: each(
        jnp, "exp log sqrt tanh sin atan floor sign reciprocal", odd
    ),
    "comparisons": lambda odd: each(lax, "eq ne lt le gt ge max min", odd, odd[::-1]),
    "large_angles": lambda x, d: [each(jnp, "sin cos", v * 2**20) for v in (x, d)],
    "ties": lambda ids: (jnp.round(ids / 2 - 4), lax.round(ids / 2 - 4)),
    "double": lambda d: each(jnp, "tan tanh atan asinh cosh cbrt", d) + [lax.erf(d), abs(d) ** d],
    "entropies": lambda p: each(jsp.special, "xlogy xlog1py rel_entr kl_div", p, p[::-1]),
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
    "signed": lambda bits: [integer_ops(bits.astype(name)) for name in ("i1", "i2", "i4", "i8")],
    "unsigned": lambda bits: [integer_ops(bits.astype(name)) for name in ("u1", "u2", "u4", "u8")],
    "booleans": lambda ids: each(jnp, "logical_and logical_xor maximum less", ids > 9, ids % 2 > 0),
    "bfloat16": lambda x: float_ops(x.astype("bfloat16")),
    "float16": lambda x: float_ops(x.astype("float16")),
    "complex_double": lambda z: float_ops(z.real.astype("f8")) @ jnp.exp(z.astype("c16")) / z[0],
    "rare_float8": lambda x: through(
        x, "float8_e3m4", "float8_e4m3", "float8_e4m3b11fnuz", "float8_e5m2fnuz"
    ),
    "int2": lambda i: [(i.astype(name) + i.astype(name)[::-1]) for name in ("int2", "uint2")],
    "saturation": lambda odd: [(odd * 99).astype(name) for name in ("i1", "u1", "i4", "u8", "?")],
    "from_integers": lambda bits: through(bits, "f4", "f8") + through(bits.astype("i4"), "f4"),
    "views": lambda x, bits: (x.view("u2"), x.view("i8"), bits.view("u1")),
    "narrow_products": lambda m, n: [
        jnp.dot(m[:5].astype(name), n.astype(name), preferred_element_type="f4")
        for name in ("bfloat16", "float16", "float8_e4m3fn")
    ],
    "narrow_sums": lambda m: [m.astype(name).sum(0) for name in ("bfloat16", "float16", "i1")],
}

FAMILIES: dict[str, dict[str, Program]] = {
    "sorts": SORTS,
    "linear_algebra": LINEAR_ALGEBRA,
    "signals": SIGNALS,
    "random": RANDOM,
    "control_flow": CONTROL_FLOW,
    "gradients": GRADIENTS,
    "networks": NETWORKS,
    "windows": WINDOWS,
    "indexing": INDEXING,
    "arrays": ARRAYS,
    "functions": FUNCTIONS,
    "types": TYPES,
    "models": {"transformer_training_step": training_step},
}
