"""usage: shuffles.py COUNT ROWS[,ROWS...] [--fused | --huge]

Prints a module that takes a vector through COUNT transposes, each as a matrix of the next number of
rows. The vector's length is the product of those numbers. With --fused the chain comes in one
fusion. With --huge the vector is an iota too large to store, and the module compares a few elements
of the result with those that Python works out.
"""

import math
import sys


def main() -> None:
    count = int(sys.argv[1])
    factors = [int(word) for word in sys.argv[2].split(",")]
    size = math.prod(factors)
    rows = [factors[i * i % 7 % len(factors)] for i in range(count)]
    chain = "".join(
        f"a{i} = s64[{m},{size // m}] reshape(x{i})\n"
        f"b{i} = transpose(a{i}), dimensions={{1,0}}\n"
        f"x{i + 1} = s64[{size}] reshape(b{i})\n"
        for i, m in enumerate(rows)
    )
    parameter = f"x0 = s64[{size}] parameter(0)\n"
    print("HloModule shuffles")
    if "--fused" in sys.argv:
        print(f"chain {{\n{parameter}{chain}}}")
        print(f"ENTRY main {{\n{parameter}y = fusion(x0), kind=kLoop, calls=chain\n}}")
    elif "--huge" in sys.argv:
        stride = size // 19
        sources = list(range(5, size, stride))
        for m in reversed(rows):
            sources = [p % m * (size // m) + p // m for p in sources]
        print(f"ENTRY main {{\nx0 = s64[{size}] iota(), iota_dimension=0\n{chain}")
        print(f"got = slice(x{count}), slice={{[5:{size}:{stride}]}}")
        print(f"wanted = s64[{len(sources)}] constant({{{', '.join(map(str, sources))}}})")
        print("same = compare(got, wanted), direction=EQ\n}")
    else:
        print(f"ENTRY main {{\n{parameter}{chain}}}")


if __name__ == "__main__":
    main()
