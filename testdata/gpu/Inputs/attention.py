"""Prints a module of attention, or of its gradient, in the ops that JAX would use."""

import argparse

parser = argparse.ArgumentParser()
parser.add_argument("--type", default="bf16")
parser.add_argument("--scores", default="f32", help="the type of the softmax")
for name, size in dict(batch=1, heads=1, groups=1, queries=67, keys=131, width=32).items():
    parser.add_argument(f"--{name}", type=int, default=size)
parser.add_argument("--least", type=int, help="a query sees keys at least so far before it")
parser.add_argument("--most", type=int, help="and at most so far")
parser.add_argument("--segments", type=int, help="and in its own run of this length, as data says")
parser.add_argument("--fill", default="-inf", help="the score of a hidden key")
parser.add_argument("--additive", action="store_true", help="the mask is added")
parser.add_argument("--bias", action="store_true")
parser.add_argument("--cap", action="store_true")
parser.add_argument("--scale", type=float, default=1)
parser.add_argument("--nan", choices=["k", "v"], help="whose last line is NaN")
parser.add_argument("--infinite", action="store_true", help="that line is infinite instead")
parser.add_argument("--wide", action="store_true", help="weights stay in the softmax's type")
parser.add_argument("--gradient", action="store_true")
parser.add_argument("--weights", action="store_true", help="they are a result too")
parser.add_argument("--direct", action="store_true", help="the operands are parameters")
args = parser.parse_args()

T, S = args.type, args.scores
Q = f"[{args.batch},{args.queries},{args.heads},{args.groups},{args.width}]"
K = f"[{args.batch},{args.keys},{args.heads},{args.width}]"
ROWS = f"[{args.batch},{args.heads},{args.queries},{args.groups}]"
ALL = f"{ROWS[:-1]},{args.keys}]"


def splat(value: object, shape: str = S + ALL) -> str:
    return f"{shape} broadcast({shape.split('[')[0]}[] constant({value}))"


def operand(name: str, shape: str, number: int) -> str:
    """Random floats may be scaled by their uses, so by default these come from integers."""
    if args.direct:
        return f"{name} = {T}{shape} parameter({number})"
    whole = f"{T}{shape} convert(s32{shape} parameter({number}))"
    centered = f"subtract({whole}, {splat(50, T + shape)})"
    return f"{name} = multiply({centered}, {splat(3 / 128, T + shape)})"


def scores(name: str, left: str, right: str) -> str:
    return (
        f"{name} = {S}{ALL} dot({left}, {right}), lhs_batch_dims={{0,2}}, "
        "rhs_batch_dims={0,2}, lhs_contracting_dims={4}, rhs_contracting_dims={3}"
    )


def row_total(name: str, terms: str, initial: str, reducer: str) -> str:
    return (
        f"{name}.row = {S}{ROWS} reduce({terms}, {S}[] constant({initial})), dimensions={{4}}, "
        f"to_apply={reducer}\n{name} = {S}{ALL} broadcast({name}.row), dimensions={{0,1,2,3}}"
    )


def product(name: str, weights: str, values: str) -> str:
    for_queries = values in ("k", "v")
    shape = ROWS[:-1] if for_queries else f"[{args.batch},{args.heads},{args.keys}"
    left, right, order = ("4", "1", "0,2,1,3,4") if for_queries else ("2,3", "1,3", "0,2,1,3")
    if not args.wide:
        weights = f"{T}{ALL} convert({weights})"
    return (
        f"{name}.t = f32{shape},{args.width}] dot({weights}, {values}), "
        f"lhs_batch_dims={{0,1}}, rhs_batch_dims={{0,2}}, lhs_contracting_dims={{{left}}}, "
        f"rhs_contracting_dims={{{right}}}\n{name} = transpose({name}.t), dimensions={{{order}}}"
    )


lines = [operand("q", Q, 0)]
for number, name in enumerate("kv", 1):
    lines.append(operand(name + ".clean" * (args.nan == name), K, number))
    if args.nan == name:
        lines += [
            f"key = s32{K} iota(), iota_dimension=1",
            f"is_last = compare(key, {splat(args.keys - 1, 's32' + K)}), direction=EQ",
            f"poison = {splat('inf' if args.infinite else 'nan', T + K)}",
            f"{name} = select(is_last, poison, {name}.clean)",
        ]
lines += [scores("s", "q", "k"), f"scale = {splat(args.scale * args.width**-0.5)}"]
x = "multiply(s, scale)"
if args.cap:
    x = f"multiply(tanh(divide({x}, {splat(3)})), {splat(3)})"
if args.bias:
    lines += [
        operand("table", f"[{args.heads},{args.queries},{args.keys}]", 3 + args.gradient),
        f"bias = {T}{ALL} broadcast(table), dimensions={{1,2,4}}",
    ]
    x = f"add({x}, {S}{ALL} convert(bias))"

conditions = []
for name, dimension in (("i", 2), ("j", 4)):
    lines.append(f"{name} = s32{ALL} iota(), iota_dimension={dimension}")
for limit, direction in ((args.least, "GE"), (args.most, "LE")):
    if limit is not None:
        conditions.append(f"subtract(i, j), {splat(limit, 's32' + ALL)}), direction={direction}")
if args.segments:
    numbers = ",".join(str(i // args.segments) for i in range(args.keys))
    lines += [
        f"segment = s32[{args.keys}] constant({{{numbers}}})",
        f"own = s32{ALL} broadcast(segment), dimensions={{2}}",
        f"other = s32{ALL} broadcast(segment), dimensions={{4}}",
    ]
    conditions.append("own, other), direction=EQ")
mask = ""
for number, condition in enumerate(conditions):
    lines.append(f"holds.{number} = compare({condition}")
    mask = f"and({mask}, holds.{number})" if mask else f"holds.{number}"
if mask and args.additive:
    x = f"add({x}, select({mask}, {splat(0)}, {splat(args.fill)}))"
elif mask:
    x = f"select({mask}, {x}, {splat(args.fill)})"

lines += [
    f"x = {x}",
    row_total("m", "x", "-inf", "max"),
    "e = exponential(subtract(x, m))",
    row_total("l", "e", "0", "sum"),
    "p = divide(e, l)",
    product("y", "p", "v"),
]
results = ["y", "p"] if args.weights else ["y"]
if args.gradient:
    ds = "multiply(subtract(divide(dp, l), delta), e)"
    if mask and not args.additive:
        ds = f"select({mask}, {ds}, {splat(0)})"
    lines += [
        operand("dy", Q, 3),
        scores("dp", "dy", "v"),
        f"inverse = divide({splat(1)}, multiply(l, l))",
        row_total("delta", "multiply(multiply(dp, inverse), e)", "0", "sum"),
        f"ds = multiply({ds}, scale)",
        product("dq", "ds", "k"),
        product("dk", "ds", "q"),
        product("dv", "p", "dy"),
    ]
    results += ["dq", "dk", "dv"]

print("HloModule attention")
for name, op in (("max", "maximum"), ("sum", "add")):
    print(f"{name} {{ ROOT r = {op}({S}[] parameter(0), {S}[] parameter(1)) }}")
print("ENTRY main {", *lines, f"ROOT all = tuple({', '.join(results)})", "}", sep="\n")
