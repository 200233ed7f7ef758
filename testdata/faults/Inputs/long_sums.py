"""usage: long_sums.py TERMS FORM[,FORM...] [FLAG...]

Adds up TERMS equal terms in each form, with `hlocc run` and the flags, and checks every result
against the exact sum under the bound of docs/numerics.md. Equal terms drift the most, since each
addition rounds the same way. `all` is every form but `in_order`, whose reducer is not associative.
"""

import math
import re
import struct
import subprocess
import sys
from collections.abc import Iterator

REDUCTION = 1e-5
RUNNING = PRODUCT = 1e-4
BF16 = 2.0**-8
TERM = struct.unpack("f", struct.pack("f", 0.1))[0]
NARROW_TERM = 0.125
ROWS = "lhs_contracting_dims={0}, rhs_contracting_dims={0}"
ONE_PLACE = (
    "update_window_dims={}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0},"
    " index_vector_dim=1"
)

REDUCERS = """
pair {
  a = f32[] parameter(0)
  i = f32[] parameter(1)
  b = f32[] parameter(2)
  j = f32[] parameter(3)
  ROOT r = (f32[], f32[]) tuple(f32[] add(a, b), f32[] maximum(i, j))
}
hypot {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT r = f32[] sqrt(f32[] add(f32[] multiply(a, a), f32[] multiply(b, b)))
}
not_associative {
  total = f32[] parameter(0)
  x = f32[] parameter(1)
  ROOT r = f32[] add(total, f32[] multiply(x, x))
}
through_f32 {
  a = bf16[] parameter(0)
  b = bf16[] parameter(1)
  ROOT r = bf16[] convert(f32[] add(f32[] convert(a), f32[] convert(b)))
}
hypot_bf16 {
  a = bf16[] parameter(0)
  b = bf16[] parameter(1)
  ROOT r = bf16[] sqrt(bf16[] add(bf16[] multiply(a, a), bf16[] multiply(b, b)))
}
""" + "".join(
    f"add_{t} {{ ROOT r = {t}[] add({t}[] parameter(0), {t}[] parameter(1)) }}\n"
    for t in ["f32", "bf16", "c64"]
)


def forms(n: int) -> Iterator[tuple[str, str, float, float]]:
    """Each form's name, its instructions, the value of all its results, and the bound."""

    def terms(dims: str, kind: str = "f32") -> str:
        term = "narrow" if kind == "bf16" else f"{kind}[] convert(term)"
        # The barrier hides from the simplifier that they are copies.
        return f"x = opt-barrier({kind}[{dims}] broadcast({term}))\n"

    def fold(dims: str, along: str, reducer: str, kind: str = "f32") -> str:
        start = f"{kind}[] convert(zero)"
        return (
            terms(dims, kind)
            + f"y = reduce(x, {start}), dimensions={{{along}}}, to_apply={reducer}"
        )

    def running(dims: str, window: str, end: str, reducer: str, kind: str = "f32") -> str:
        return terms(dims, kind) + (
            f"all = reduce-window(x, {kind}[] convert(zero)), window={{{window}}}, "
            f"to_apply={reducer}\ny = slice(all), slice={{{end}}}"
        )

    def scatter(kind: str) -> str:
        return terms(str(n), kind) + (
            f"start = {kind}[1] broadcast({kind}[] convert(zero)), dimensions={{}}\n"
            f"places = s32[{n},1] broadcast(s32[] convert(term)), dimensions={{}}\n"
            f"y = scatter(start, places, x), {ONE_PLACE}, to_apply=add_{kind}"
        )

    total = n * TERM
    squares = n * TERM**2
    forward = f"size={n} pad={n - 1}_0"
    last = f"[{n - 1}:{n}]"
    yield "vector", fold(f"{n}", "0", "add_f32"), total, REDUCTION
    yield "rows", fold(f"5,{n}", "1", "add_f32"), total, REDUCTION
    yield "columns", fold(f"{n},19", "0", "add_f32"), total, REDUCTION
    yield (
        "axes",
        fold(f"{n // 35},2,7,3,5", "0,2,4", "add_f32"),
        n // 35 * 35 * TERM,
        REDUCTION,
    )
    yield "complex", fold(f"{n}", "0", "add_c64", "c64") + "\nz = real(y)", total, REDUCTION
    yield (
        "variadic",
        terms(f"{n},3") + "y = reduce(x, x, zero, zero), dimensions={0}, to_apply=pair\n"
        "z = get-tuple-element(y), index=0",
        total,
        REDUCTION,
    )
    yield (
        "window",
        terms(f"{n + 8}") + f"y = reduce-window(x, zero), window={{size={n}}}, to_apply=add_f32",
        total,
        REDUCTION,
    )
    yield "formula", fold(f"{n},3", "0", "hypot"), math.sqrt(squares), REDUCTION
    yield "in_order", fold(f"{n}", "0", "not_associative"), squares, REDUCTION
    yield "narrow", fold(f"{n}", "0", "through_f32", "bf16"), n * NARROW_TERM, BF16
    yield "scatter", scatter("f32"), total, REDUCTION
    yield "narrow_scatter", scatter("bf16"), n * NARROW_TERM, BF16
    yield "running", running(f"{n}", forward, last, "add_f32"), total, RUNNING
    yield (
        "running_back",
        running(f"{n},3", f"size={n}x1 pad=0_{n - 1}x0_0", "[0:1],[0:3]", "add_f32"),
        total,
        RUNNING,
    )
    yield "running_formula", running(f"{n}", forward, last, "hypot"), math.sqrt(squares), RUNNING
    yield (
        "running_narrow",
        running(f"{n}", forward, last, "hypot_bf16", "bf16"),
        math.sqrt(n) * NARROW_TERM,
        BF16,
    )
    yield (
        "qr",
        terms(f"2,{n}")
        + f'qr = (f32[2,{n}], f32[2]) custom-call(x), custom_call_target="lapack_sgeqrf_ffi"\n'
        "r = get-tuple-element(qr), index=0\ny = slice(r), slice={[0:2],[0:1]}\nz = abs(y)",
        math.sqrt(squares),
        PRODUCT,
    )
    yield "inner", terms(f"{n}") + f"y = dot(x, x), {ROWS}", squares, PRODUCT
    yield "skinny", terms(f"{n},3") + f"y = dot(x, x), {ROWS}", squares, PRODUCT
    yield "gram", terms(f"{n},13") + f"y = dot(x, x), {ROWS}", squares, PRODUCT
    yield (
        "convolution",
        terms(f"7,{n // 5},5")
        + f"y = convolution(x, x), window={{size={n // 5}}}, dim_labels=b0f_o0i->b0f",
        n // 5 * 5 * TERM**2,
        PRODUCT,
    )


def main() -> int:
    count, names, *flags = sys.argv[1:]
    known = {name: (body, exact, bound) for name, body, exact, bound in forms(int(count))}
    failures = 0
    for name in names.replace("all", ",".join(name for name in known if name != "in_order")).split(
        ","
    ):
        body, exact, bound = known[name]
        module = (
            f"HloModule {name}\n{REDUCERS}\nENTRY main {{\nterm = f32[] parameter(0)\n"
            f"narrow = bf16[] parameter(1)\nzero = f32[] constant(0)\n{body}\n}}\n"
        )
        inputs = ["--input", "f32[] 0.1", "--input", f"bf16[] {NARROW_TERM}"]
        command = ["hlocc", "run", "-", "--full", *inputs, *flags]
        output = subprocess.run(
            command, input=module, stdout=subprocess.PIPE, text=True, check=True
        )
        values = re.findall(r"[^\s{},]+", output.stdout.split("]", 1)[1])
        errors = [abs(float(value) / exact - 1) for value in values]
        print(f"{name}: {max(errors):.1e} of {bound:.0e}")
        failures += not all(error < bound for error in errors)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
