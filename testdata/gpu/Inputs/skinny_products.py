"""Writes a module for each way to store weights, each layout, and some numbers of rows."""

import itertools
from pathlib import Path

K, N, GROUP = 1024, 512, 32
APART = {"pairs": 1, "blocks": GROUP // 2, "halves": K // 2, "columns": 1}


def module(form: str, depth_first: bool, rows: int) -> str:
    def shape(kind: str, *depth: int) -> str:
        return f"{kind}[{','.join(map(str, (*depth, N) if depth_first else (N, *depth)))}]"

    def splat(array: str, value: int) -> str:
        return f"{array} broadcast({array.split('[')[0]}[] constant({value}))"

    axis = 0 if depth_first else 1
    stored = shape(form, K)
    lines = [f"whole = {shape('bf16', K)} convert(w)"]
    if form in APART:
        # The high nibble of a byte is so many elements after the low one.
        stored, apart = shape("u8", K // 2), APART[form]
        if form == "columns":
            stored = f"u8[{K},{N // 2}]" if depth_first else f"u8[{N // 2},{K}]"
            apart = 1 if depth_first else K
        elif depth_first:
            apart *= N
        part, both = (f"u8[{K * N // 2 // apart},{n},{apart}]" for n in (1, 2))
        lines = [
            f"low = {part} reshape(and(w, {splat(stored, 15)}))",
            f"high = {part} reshape(shift-right-logical(w, {splat(stored, 4)}))",
            f"both = {both} concatenate(low, high), dimensions={{1}}",
            f"signed = {shape('s8', K)} convert({shape('u8', K)} reshape(both))",
            f"whole = {shape('bf16', K)} convert(subtract(signed, {splat(shape('s8', K), 8)}))",
        ]
    scales = shape("bf16", K // GROUP)
    kept = "0,2" if depth_first else "0,1"
    signature = f"(bf16[{rows},{K}], {stored}, {scales})->f32[{rows},{N}]"
    return "\n".join(
        [
            f"HloModule skinny, entry_computation_layout={{{signature}}}",
            "ENTRY main {",
            f"x = bf16[{rows},{K}] parameter(0)",
            f"w = {stored} parameter(1)",
            f"s = {scales} parameter(2)",
            *lines,
            f"each = {shape('bf16', K // GROUP, GROUP)} broadcast(s), dimensions={{{kept}}}",
            f"weights = multiply(whole, {shape('bf16', K)} reshape(each))",
            f"ROOT y = f32[{rows},{N}] dot(x, weights), lhs_contracting_dims={{1}},",
            f"    rhs_contracting_dims={{{axis}}}",
            "}",
        ]
    )


FORMS = ("bf16", "f8e4m3fn", "s8", "s4", *APART)
for form, depth_first, rows in itertools.product(FORMS, (True, False), (1, 3)):
    name = f"{form}_{'kn' if depth_first else 'nk'}_{rows}.hlo"
    Path(name).write_text(module(form, depth_first, rows))
