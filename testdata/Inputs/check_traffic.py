"""usage: check-traffic FILE --launches N [--counter NAME] [-- FLAGS...]

Runs a module of f32 arrays on the simulated GPU, and checks that it moves at most 1.1 times the
bytes of its arguments and results, uses 90% of the sectors that it touches, and has no bank
conflicts. The module's first line must give its signature.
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
    parser.add_argument("flags", nargs="*")
    args = parser.parse_intermixed_args()

    signature = args.file.read_text().splitlines()[0]
    shapes = re.findall(r"f32\[([\d,]+)\]", signature)
    least = sum(4 * math.prod(map(int, shape.split(","))) for shape in shapes)
    command = ["hlocc", "bench", args.file, "--target=gpu-sim", "--json", "--seconds=0"]
    counters = json.loads(subprocess.check_output(command + args.flags))["counters"]

    ratio = counters[args.counter] / least
    efficiency = counters["global_bytes_used"] / counters["global_bytes_moved"]
    report = (
        f"{args.file.stem}: {counters['launches']} launches, {ratio:.3f} times the bytes, "
        f"{efficiency:.1%} of each sector, {counters['bank_conflicts']} bank conflicts"
    )
    print(report)
    if (
        counters["launches"] > args.launches
        or ratio > 1.1
        or efficiency < 0.9
        or counters["bank_conflicts"] > 0
    ):
        sys.exit(report)


if __name__ == "__main__":
    main()
