"""Writes a product for each way to store weights, each layout, and each size that is asked for.

Usage: narrow_weights.py constant|parameter ROWSxDEPTHxCOLUMNS...
"""

import itertools
import sys
from pathlib import Path

GROUP = 32
FLOATS = ("f32", "bf16", "f16", "f8e4m3fn")
SCALED = ("s8", "s4", "u4", "s2", "f4e2m1fn", "channels", "pairs", "blocks")


def module(form: str, depth_first: bool, is_constant: bool, rows: int, k: int, n: int) -> str:
    lines = [f"x = f32[{rows},{k}] parameter(0)"]
    parameters = itertools.count(1)
    axis = 0 if depth_first else 1

    def shape(kind: str, *depth: int) -> str:
        return f"{kind}[{','.join(map(str, (*depth, n) if depth_first else (n, *depth)))}]"

    def stored(name: str, array: str) -> None:
        source = "constant({...})" if is_constant else f"parameter({next(parameters)})"
        lines.append(f"{name} = {array} {source}")

    def splat(array: str, value: int) -> str:
        return f"{array} broadcast({array.split('[')[0]}[] constant({value}))"

    def for_groups(name: str, kind: str, group: int) -> str:
        stored(name, shape(kind, k // group))
        wide = f"{shape('f32', k // group)} convert({name})"
        kept = "0,2" if depth_first else "0,1"
        each = f"{shape('f32', k // group, group)} broadcast({wide}), dimensions={{{kept}}}"
        lines.append(f"each_{name} = {each}")
        return f"{shape('f32', k)} reshape(each_{name})"

    if form in ("pairs", "blocks"):
        # Unpacked by hand. The high nibble of a byte is so many elements after the low one.
        apart = 1 if form == "pairs" else GROUP // 2
        packed = shape("u8", k // 2 // apart, 1, apart)
        stored("w", packed)
        lines += [
            f"low = and(w, {splat(packed, 15)})",
            f"high = shift-right-logical(w, {splat(packed, 4)})",
            f"both = concatenate(low, high), dimensions={{{axis + 1}}}",
            f"signed = {shape('s8', k)} convert({shape('u8', k)} reshape(both))",
            f"codes = subtract(signed, {splat(shape('s8', k), 8)})",
        ]
    else:
        stored("codes", shape("s8" if form == "channels" else form, k))
    weights = f"{shape('f32', k)} convert(codes)"
    if form == "u4":
        weights = f"subtract({weights}, {for_groups('zeros', 'u4', GROUP)})"
    if form in SCALED:
        kind = "f16" if form == "blocks" else "f32"
        scales = for_groups("scales", kind, k if form == "channels" else GROUP)
        weights = f"multiply({weights}, {scales})"
    lines += [
        f"weights = {weights}",
        f"ROOT y = f32[{rows},{n}] dot(x, weights), lhs_contracting_dims={{1}},",
        f"    rhs_contracting_dims={{{axis}}}",
    ]
    return "\n".join(["HloModule product", "ENTRY main {", *lines, "}"])


for form, depth_first, size in itertools.product(FLOATS + SCALED, (True, False), sys.argv[2:]):
    rows, k, n = map(int, size.split("x"))
    text = module(form, depth_first, sys.argv[1] == "constant", rows, k, n)
    Path(f"{form}_{'kn' if depth_first else 'nk'}_{size}.hlo").write_text(text)
