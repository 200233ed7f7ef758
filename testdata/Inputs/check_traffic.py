"""usage: check-traffic FILE --launches N [OPTIONS] [-- FLAGS...]

Runs a module on the simulated GPU, and checks that it moves at most 1.1 times the bytes of its
arguments and results, uses 90% of the sectors that it touches, and has no bank conflicts. It may
also limit the PTX instructions that run for each element of the largest of those arrays. The
module's first line must give its signature.
"""

import argparse
import json
import math
import re
import subprocess
import sys
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("file", type=Path)
    parser.add_argument("--launches", type=int, required=True)
    parser.add_argument("--counter", default="global_bytes_moved")
    parser.add_argument("--times", type=float, default=1.1, help="in place of 1.1")
    parser.add_argument("--efficiency", type=float, default=0.9, help="in place of 90%%")
    parser.add_argument("--instructions", type=float, default=math.inf)
    parser.add_argument("flags", nargs="*")
    args = parser.parse_intermixed_args()

    signature = args.file.read_text().splitlines()[0]
    arrays = [
        (max(int(bits) // 8, 1), math.prod(map(int, sizes.split(","))))
        for bits, sizes in re.findall(r"\b[a-z]+(\d+)\w*\[([\d,]+)\]", signature)
    ]
    least = sum(width * count for width, count in arrays)
    command = ["hlocc", "bench", args.file, "--target=gpu-sim", "--json", "--seconds=0"]
    counters = json.loads(subprocess.check_output(command + args.flags))["counters"]

    ratio = counters[args.counter] / least
    efficiency = counters["global_bytes_used"] / counters["global_bytes_moved"]
    instructions = 32 * counters["instructions"] / max(count for _, count in arrays)
    report = (
        f"{args.file.stem}: {counters['launches']} launches, {ratio:.3f} times the bytes, "
        f"{efficiency:.1%} of each sector, {counters['bank_conflicts']} bank conflicts, "
        f"{instructions:.1f} instructions an element"
    )
    print(report)
    if (
        counters["launches"] > args.launches
        or ratio > args.times
        or efficiency < args.efficiency
        or counters["bank_conflicts"] > 0
        or instructions > args.instructions
    ):
        sys.exit(report)


if __name__ == "__main__":
    main()
