"""Prints a module with no arguments, whose result is a checksum of each of many integer products.

Their operands take every value of their types.
"""

import math
import random

lines: list[str] = []
checksums: list[str] = []
Dims = tuple[int, ...]


def add(kind: str, dims: Dims, text: str) -> str:
    name = f"v{len(lines)}"
    lines.append(f"  {name} = {kind}[{','.join(map(str, dims))}] {text}")
    return name


def splat(kind: str, dims: Dims, value: int) -> str:
    return add(kind, dims, f"broadcast({add(kind, (), f'constant({value})')}), dimensions={{}}")


def noise(kind: str, dims: Dims) -> str:
    flat = (math.prod(dims),)
    counts = add("u32", flat, "iota(), iota_dimension=0")
    x = add("u32", flat, f"add({counts}, {splat('u32', flat, 1)})")
    x = add("u32", flat, f"multiply({x}, {splat('u32', flat, 2654435761 + 2 * len(lines))})")
    x = add("u32", flat, f"multiply({x}, {x})")
    x = add("u32", flat, f"shift-right-logical({x}, {splat('u32', flat, 13)})")
    x = add(kind, dims, f"reshape({add(kind, flat, f'convert({x})')})")
    return add(kind, dims, f"opt-barrier({x})")  # Or a small one would be folded.


def constant(kind: str, dims: Dims, low: int, high: int) -> str:
    values = ",".join(str(random.randint(low, high)) for _ in range(math.prod(dims)))
    return add(kind, dims, f"reshape({add(kind, (math.prod(dims),), f'constant({{{values}}})')})")


def less(x: str, dims: Dims, zero: int) -> str:
    wide = add("s32", dims, f"convert({x})")
    return add("s32", dims, f"subtract({wide}, {splat('s32', dims, zero)})")


def less_each(x: str, dims: Dims, kind: str, *along: int, op: str = "subtract") -> str:
    """With zero points that are known only at run time."""
    sizes = tuple(dims[dim] for dim in along)
    zeros = add("s32", sizes, f"convert({noise(kind, sizes)})")
    spread = add("s32", dims, f"broadcast({zeros}), dimensions={{{','.join(map(str, along))}}}")
    return add("s32", dims, f"{op}({add('s32', dims, f'convert({x})')}, {spread})")


def codes(kind: str, dims: Dims, zero_kind: str, *along: int) -> str:
    return less_each(noise(kind, dims), dims, zero_kind, *along)


def check(dims: Dims, text: str, kind: str = "s32") -> None:
    result = add("s32", dims, f"convert({add(kind, dims, text)})")
    mixed = add("s32", dims, f"xor({result}, {noise('s32', dims)})")
    axes = ",".join(map(str, range(len(dims))))
    zero = add("s32", (), "constant(0)")
    total = add("s32", (), f"reduce({mixed}, {zero}), dimensions={{{axes}}}, to_apply=sum")
    checksums.append(add("s32", (1,), f"reshape({total})"))


def dot(dims: Dims, x: str, y: str, left: int = 1, right: int = 0, kind: str = "s32") -> None:
    summed = f"lhs_contracting_dims={{{left}}}, rhs_contracting_dims={{{right}}}"
    check(dims, f"dot({x}, {y}), {summed}", kind)


random.seed(1)
# Each pair of signs, with depths that do and do not make whole groups, in each layout.
dot((13, 70), noise("s8", (13, 64)), noise("s8", (64, 70)))
dot((9, 33), noise("u8", (9, 37)), noise("u8", (33, 37)), right=1)
dot((21, 19), noise("u8", (26, 21)), noise("s8", (26, 19)), left=0)
dot((7, 16), noise("s8", (7, 9001)), noise("u8", (9001, 16)))
dot((30, 24), noise("s16", (30, 11)), noise("s16", (11, 24)))
dot((30, 24), noise("s8", (30, 4)), noise("s8", (4, 24)))
dot((30, 24), noise("u8", (30, 3)), noise("u8", (3, 24)), kind="u8")
dot((30, 24), noise("s8", (30, 4)), noise("u8", (4, 24)))
# The one pair whose sum does not fit in 32 bits.
lowest = add("s16", (20, 20), f"and({noise('s16', (20, 20))}, {splat('s16', (20, 20), -32768)})")
dot((20, 20), lowest, lowest)
# Weights that are laid out ahead, and zero points.
dot((11, 128), noise("s8", (11, 272)), constant("s8", (272, 128), -128, 127))
dot((40, 20), less(noise("u8", (40, 24)), (40, 24), 3), constant("s32", (20, 24), -9, 246), right=1)
dot((12, 20), less(noise("u8", (12, 18)), (12, 18), 7), less(noise("u8", (18, 20)), (18, 20), 99))
check(
    (3, 10, 17),
    f"dot({noise('s8', (10, 3, 20))}, {noise('s8', (17, 20, 3))}), lhs_batch_dims={{1}},"
    " rhs_batch_dims={2}, lhs_contracting_dims={2}, rhs_contracting_dims={1}",
)
# Padding stays zero when the input is moved.
check(
    (2, 7, 7, 24),
    f"convolution({noise('s8', (2, 7, 7, 3))}, {constant('s8', (3, 3, 3, 24), -128, 127)}),"
    " window={size=3x3 pad=1_1x1_1}, dim_labels=b01f_01io->b01f",
)
check(
    (1, 20, 6, 5),
    f"convolution({noise('u8', (1, 16, 6, 9))}, {noise('u8', (20, 8, 3, 3))}),"
    " window={size=3x3 stride=1x2 pad=1_1x1_1}, dim_labels=bf01_oi01->bf01, feature_group_count=2",
)
# Zero points for each row, column or matrix, and one that varies along the depth, which must stay.
dot((10, 20), codes("u8", (10, 24), "s32", 0), codes("u8", (24, 20), "u8", 1))
dot(
    (10, 20),
    codes("u8", (10, 24), "u8", 1),
    less_each(noise("s8", (24, 20)), (24, 20), "s8", 1, op="add"),
)
dot(
    (12, 20),
    add("s32", (12, 16), f"reshape({codes('s8', (3, 4, 16), 's8', 0, 1)})"),
    noise("s8", (16, 20)),
)
check(
    (3, 10, 17),
    f"dot({codes('u8', (10, 3, 20), 'u8', 0, 1)}, {codes('s8', (17, 20, 3), 's8', 2)}),"
    " lhs_batch_dims={1}, rhs_batch_dims={2}, lhs_contracting_dims={2}, rhs_contracting_dims={1}",
)
# A difference that wraps is no zero point.
wrapped = add("u8", (10, 24), f"subtract({noise('u8', (10, 24))}, {splat('u8', (10, 24), 9)})")
dot((10, 20), wrapped, noise("s8", (24, 20)))
# Weights with few rows, on the left, and with a depth that makes no whole groups.
dot((1, 40), codes("u8", (1, 33), "u8", 0), constant("s8", (33, 40), -128, 127))
dot((40, 2), constant("u8", (40, 32), 0, 255), noise("s16", (32, 2)))
# Groups of weights that each have a scale are a batch of shallow products.
for weights in (constant("s8", (144, 8, 32), -128, 127), constant("s4", (144, 8, 32), -8, 7)):
    check(
        (8, 6, 144),
        f"dot({noise('s8', (6, 8, 32))}, {weights}), lhs_batch_dims={{1}},"
        " rhs_batch_dims={1}, lhs_contracting_dims={2}, rhs_contracting_dims={2}",
    )
# Padding holds a zero point that is narrow. Otherwise only the taps inside are corrected for.
kernel = (3, 2, 8, 16)
for image in (codes("u8", (2, 5, 6, 8), "u8"), codes("s8", (2, 5, 6, 8), "s32", 0)):
    check(
        (2, 5, 6, 16),
        f"convolution({image}, {less_each(constant('u8', kernel, 0, 255), kernel, 'u8', 3)}),"
        " window={size=3x2 pad=2_0x-1_2 lhs_dilate=2x1 stride=2x1}, dim_labels=b01f_01io->b01f",
    )
check(
    (20, 1, 6, 5),
    f"convolution({codes('u8', (1, 16, 6, 9), 's32')}, {codes('u8', (20, 8, 3, 3), 'u8', 0)}),"
    " window={size=3x3 stride=1x2 pad=1_1x1_1}, dim_labels=bf01_oi01->fb01, feature_group_count=2",
)
# A depthwise convolution is plain loops, which leave out its input's zero point too.
check(
    (1, 5, 9, 24),
    f"convolution({codes('u8', (1, 5, 9, 24), 'u8')}, {codes('s8', (3, 3, 1, 24), 's8', 3)}),"
    " window={size=3x3 pad=1_1x1_1}, dim_labels=b01f_01io->b01f, feature_group_count=24",
)
# They take several taps at once, in any layout, and for each pair of types.
for image_kind, kernel_kind in ("u8", "s8"), ("s8", "s8"), ("s8", "u8"), ("s16", "u8"):
    check(
        (1, 3, 6, 20),
        f"convolution({noise(image_kind, (1, 6, 7, 20))}, {noise(kernel_kind, (5, 2, 1, 20))}),"
        " window={size=5x2 pad=2_1x1_-1 stride=2x1}, dim_labels=b01f_01io->b01f,"
        " feature_group_count=20",
    )
check(
    (1, 2, 5, 40),
    f"convolution({noise('u8', (1, 2, 5, 40))}, {constant('s8', (2, 1, 3, 3), -128, 127)}),"
    " window={size=3x3 pad=1_1x1_1}, dim_labels=bf01_oi01->bf01, feature_group_count=2",
)
# Weights of a few bits share words, and are unpacked in the tiles of few rows.
for rows, bits, top in (1, "s4", 7), (9, "s2", 1), (50, "u4", 15):
    weights = constant(bits, (96, 78), 0 if bits == "u4" else -top - 1, top)
    dot((rows, 78), noise("u8", (rows, 96)), weights)
# The kernel of each group of features is laid out ahead.
check(
    (1, 5, 4, 48),
    f"convolution({noise('u8', (1, 5, 4, 24))}, {constant('s8', (3, 3, 8, 48), -128, 127)}),"
    " window={size=3x3 pad=1_1x1_1}, dim_labels=b01f_01io->b01f, feature_group_count=3",
)
# A few rows get one more, of ones, to add up weights that are not constants.
dot((6, 65), codes("s8", (6, 256), "s8", 0), codes("s8", (256, 65), "s8", 1))
dot((65, 6), noise("s8", (65, 256)), codes("u8", (6, 256), "u8"), right=1)

print("HloModule integer_products")
print("sum {\n  a = s32[] parameter(0)\n  b = s32[] parameter(1)\n  ROOT s = s32[] add(a, b)\n}")
print("ENTRY main {", *lines, sep="\n")
print(f"  ROOT all = s32[{len(checksums)}] concatenate({', '.join(checksums)}), dimensions={{0}}")
print("}")
