"""Kernels for Triton to compile. `a_by_k` says that k is the minor axis of A, and so for B."""

# mypy: allow-untyped-decorators

import triton
import triton.language as tl


@triton.jit
def by_pointers(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    tile_m: tl.constexpr,
    tile_n: tl.constexpr,
    tile_k: tl.constexpr,
    a_by_k: tl.constexpr,
    b_by_k: tl.constexpr,
) -> None:
    rows = (tl.program_id(0) * tile_m + tl.arange(0, tile_m))[:, None]
    columns = (tl.program_id(1) * tile_n + tl.arange(0, tile_n))[None, :]
    total = tl.zeros((tile_m, tile_n), c.dtype.element_ty)
    for start in range(0, k, tile_k):
        depth = start + tl.arange(0, tile_k)
        across, down = depth[None, :], depth[:, None]
        in_a = rows * k + across if a_by_k else across * m + rows
        in_b = columns * k + down if b_by_k else down * n + columns
        left = tl.load(a + in_a, (rows < m) & (across < k), 0.0)
        right = tl.load(b + in_b, (columns < n) & (down < k), 0.0)
        total = tl.dot(left, right, total, out_dtype=total.dtype)
    tl.store(c + rows * n + columns, total, (rows < m) & (columns < n))


@triton.jit
def by_host_maps(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    tile_m: tl.constexpr,
    tile_n: tl.constexpr,
    tile_k: tl.constexpr,
    a_by_k: tl.constexpr,
    b_by_k: tl.constexpr,
) -> None:
    """Persistent: a block takes every so many tiles of its row."""
    row = tl.program_id(0) * tile_m
    for column in range(tl.program_id(1) * tile_n, n, tl.num_programs(1) * tile_n):
        total = tl.zeros((tile_m, tile_n), c.dtype)
        for start in range(0, k, tile_k):
            left = a.load([row, start]) if a_by_k else a.load([start, row]).T
            right = b.load([column, start]).T if b_by_k else b.load([start, column])
            total = tl.dot(left, right, total, out_dtype=total.dtype)
        c.store([row, column], total)


@triton.jit
def describe(
    data: tl.tensor,
    outer: tl.tensor,
    inner: tl.tensor,
    box_outer: tl.constexpr,
    box_inner: tl.constexpr,
) -> tl.tensor:
    return tl.make_tensor_descriptor(data, [outer, inner], [inner, 1], [box_outer, box_inner])


@triton.jit
def by_device_maps(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    tile_m: tl.constexpr,
    tile_n: tl.constexpr,
    tile_k: tl.constexpr,
    a_by_k: tl.constexpr,
    b_by_k: tl.constexpr,
) -> None:
    left = describe(a, m, k, tile_m, tile_k) if a_by_k else describe(a, k, m, tile_k, tile_m)
    right = describe(b, n, k, tile_n, tile_k) if b_by_k else describe(b, k, n, tile_k, tile_n)
    result = describe(c, m, n, tile_m, tile_n)
    by_host_maps(left, right, result, m, n, k, tile_m, tile_n, tile_k, a_by_k, b_by_k)


@triton.jit
def persistent(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    tile_m: tl.constexpr,
    tile_n: tl.constexpr,
    tile_k: tl.constexpr,
    specialized: tl.constexpr,
) -> None:
    """Triton makes its loops one, or else gives their loads to a warp group of their own."""
    left, right = describe(a, m, k, tile_m, tile_k), describe(b, n, k, tile_n, tile_k)
    result = describe(c, m, n, tile_m, tile_n)
    row, tiles = tl.program_id(0) * tile_m, tl.cdiv(n, tile_n)
    for tile in tl.range(
        tl.program_id(1), tiles, 2, flatten=not specialized, warp_specialize=specialized
    ):
        total = tl.zeros((tile_m, tile_n), tl.float32)
        for step in range(tl.cdiv(k, tile_k)):
            start = step * tile_k
            total = tl.dot(left.load([row, start]), right.load([tile * tile_n, start]).T, total)
        result.store([row, tile * tile_n], total)


@triton.jit
def attention(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    out: tl.tensor,
    length: tl.tensor,
    tile_q: tl.constexpr,
    tile_k: tl.constexpr,
    width: tl.constexpr,
    by_maps: tl.constexpr,
) -> None:
    """Causal, with a running softmax. `length` is a multiple of the tiles."""
    first = tl.program_id(0) * tile_q
    rows, features = (first + tl.arange(0, tile_q))[:, None], tl.arange(0, width)[None, :]
    if by_maps:
        queries = describe(q, length, width, tile_q, width).load([first, 0])
        k_map = describe(k, length, width, tile_k, width)
        v_map = describe(v, length, width, tile_k, width)
    else:
        queries = tl.load(q + rows * width + features)
    peak = tl.full((tile_q, 1), -1e30, tl.float32)
    weight = tl.zeros((tile_q, 1), tl.float32)
    total = tl.zeros((tile_q, width), tl.float32)
    for start in range(0, first + tile_q, tile_k):
        positions = start + tl.arange(0, tile_k)
        if by_maps:
            keys, values = k_map.load([start, 0]), v_map.load([start, 0])
        else:
            place = positions[:, None] * width + features
            keys, values = tl.load(k + place), tl.load(v + place)
        scores = tl.where(positions[None, :] <= rows, tl.dot(queries, keys.T), -1e30)
        higher = tl.maximum(peak, tl.max(scores, 1, keep_dims=True))
        shares, decay = tl.exp(scores - higher), tl.exp(peak - higher)
        weight = weight * decay + tl.sum(shares, 1, keep_dims=True)
        total = tl.dot(shares.to(values.dtype), values, total * decay)
        peak = higher
    tl.store(out + rows * width + features, total / weight)
