"""Prints a module that runs linear algebra in all its variants on random matrices.

usage: matrices.py FAMILY TYPE M N
"""

import itertools
import sys

FAMILY, TYPE = sys.argv[1:3]
M, N = int(sys.argv[3]), int(sys.argv[4])
K = min(M, N)
COMPLEX = TYPE.startswith("c")
REAL = {"c64": "f32", "c128": "f64"}.get(TYPE, TYPE)
BATCH = 2
lines: list[str] = []
results: list[str] = []
parameter_numbers = itertools.count()


def shape(*sizes: int, element: str = TYPE) -> str:
    return f"{element}[{','.join(map(str, (BATCH, *sizes)))}]"


def emit(text: str) -> str:
    lines.append(f"  v{len(lines)} = {text}")
    return f"v{len(lines) - 1}"


def random(*sizes: int) -> str:
    return emit(f"{shape(*sizes)} parameter({next(parameter_numbers)})")


def positive_definite(n: int) -> str:
    """Its diagonal is real and dominates. The two triangles differ, so the wrong one shows."""
    row, column = (emit(f"{shape(n, n, element='s32')} iota(), iota_dimension={d}") for d in (1, 2))
    on_diagonal = emit(f"compare({row}, {column}), direction=EQ")
    ones = emit(f"{shape(n, n)} convert({on_diagonal})")
    size = emit(f"{TYPE}[] convert({emit(f's32[] constant({n + 1})')})")
    sizes = emit(f"{shape(n, n)} broadcast({size}), dimensions={{}}")
    return emit(f"select({on_diagonal}, {ones}, divide({random(n, n)}, {sizes}))")


def lapack(routine: str, operands: list[str], shapes: list[str], **options: str | int) -> str:
    """A call in the form that layout normalization leaves: an m by n matrix is [n, m]."""
    if COMPLEX:
        routine = routine.replace("sy", "he").replace("or", "un")
    prefix = {"f32": "s", "f64": "d", "c64": "c", "c128": "z"}[TYPE]
    config = ", ".join(
        f"{key} = {ord(value) if isinstance(value, str) else value}"
        for key, value in options.items()
    )
    result = shapes[0] if len(shapes) == 1 else f"({', '.join(shapes)})"
    results.append(
        emit(
            f"{result} custom-call({', '.join(operands)}), "
            f'custom_call_target="lapack_{prefix}{routine}_ffi", '
            f"api_version=API_VERSION_TYPED_FFI, backend_config={{{config}}}"
        )
    )
    return results[-1]


INFO = shape(element="s32")
MATRIX, SQUARE = shape(N, M), shape(N, N)


def ops() -> None:
    b, left, right = random(M, N), positive_definite(M), positive_definite(N)
    for lower in ("true", "false"):
        results.append(emit(f"cholesky({left}), lower={lower}"))
        for side, unit, op in itertools.product(
            ("true", "false"), ("true", "false"), ("NO_TRANSPOSE", "TRANSPOSE", "ADJOINT")
        ):
            a = left if side == "true" else right
            options = f"left_side={side}, lower={lower}, unit_diagonal={unit}, transpose_a={op}"
            results.append(emit(f"triangular-solve({a}, {b}), {options}"))
    results.append(emit(f"cholesky(negate({left})), lower=true"))


def built_in() -> None:
    a, left, right = random(N, M), positive_definite(M), positive_definite(N)
    for uplo in "LU":
        lapack("potrf", [right], [SQUARE, INFO], uplo=uplo)
        for side, trans in itertools.product("LR", "NTC"):
            triangle = left if side == "L" else right
            lapack("trsm", [triangle, a], [MATRIX], uplo=uplo, side=side, trans_x=trans, diag="N")
    for matrix in (a, emit(f"subtract({a}, {a})")):
        lapack("getrf", [matrix], [MATRIX, shape(K, element="s32"), INFO])
        qr = lapack("geqrf", [matrix], [MATRIX, shape(K)])
        reflectors, tau = (emit(f"get-tuple-element({qr}), index={i}") for i in (0, 1))
        if M >= N:
            lapack("orgqr", [reflectors, tau], [MATRIX])
        for transpose in (0, 1):
            lapack(
                "ormqr", [reflectors, tau, random(3, M)], [shape(3, M)], left=1, transpose=transpose
            )
            lapack(
                "ormqr", [reflectors, tau, random(M, 3)], [shape(M, 3)], left=0, transpose=transpose
            )
    lapack("gtsv", [random(M), random(M), random(M), a], [shape(M)] * 3 + [MATRIX, INFO])


def eigh_and_svd(a: str, square: str, svd_routines: tuple[str, ...]) -> None:
    for mode, uplo in zip("NV", "UL", strict=True):
        lapack("syevd", [square], [SQUARE, shape(N, element=REAL), INFO], mode=mode, uplo=uplo)
    for routine, mode in itertools.product(svd_routines, "NSA"):
        u, vt = (shape(M, M), SQUARE) if mode == "A" else (shape(K, M), shape(N, K))
        lapack(routine, [a], [MATRIX, shape(K, element=REAL), u, vt, INFO], mode=mode)
        if mode == "A" and M != N and K <= 32:
            # The built-in method completes the longer basis in its own way.
            call = results.pop()
            for index in (1, 3 if M > N else 2, 4):
                results.append(emit(f"get-tuple-element({call}), index={index}"))


def spectra() -> None:
    eigh_and_svd(random(N, M), random(N, N), ("gesdd",))


def system() -> None:
    values = [shape(N)] * (1 if COMPLEX else 2)
    vectors = shape(N, N, element={"f32": "c64", "f64": "c128"}.get(TYPE, TYPE))
    short = max(N - 1, 0)

    def iterative(a: str, square: str) -> None:
        eigh_and_svd(a, square, ("gesdd", "gesvd"))
        for mode in "NV":
            lapack("gees", [square], [SQUARE, SQUARE, *values, INFO, INFO], mode=mode, sort="N")
            shapes = [*values, vectors, vectors, INFO]
            lapack("geev", [square], shapes, compute_left=mode, compute_right="V")

    a, square = random(N, M), random(N, N)
    iterative(a, square)
    iterative(*(emit(f"divide({x}, subtract({x}, {x}))") for x in (a, square)))
    lapack("gehrd", [square], [SQUARE, shape(short), INFO], low=1, high=N)
    pivots = shape(N, element="s32")
    free = emit(f"{pivots} broadcast({emit('s32[] constant(0)')}), dimensions={{}}")
    lapack("geqp3", [a, free], [MATRIX, pivots, shape(K)])
    diagonals = [shape(N, element=REAL), shape(short, element=REAL)]
    lapack("sytrd", [square], [SQUARE, *diagonals, shape(short), INFO], uplo="U")


{"ops": ops, "built-in": built_in, "spectra": spectra, "system": system}[FAMILY]()
print("HloModule matrices\nENTRY main {", *lines, sep="\n")
print(f"  ROOT results = tuple({', '.join(results)})\n}}")
