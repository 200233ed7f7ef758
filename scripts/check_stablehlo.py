#!/usr/bin/env python3
"""Runs the self-checking programs of a checkout of openxla/stablehlo under `hlocc run`.

Arguments after -- go to hlocc. Exits with 1 if any program crashes, or if over 2% fail.
"""

import argparse
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

FOLDERS = ("stablehlo/testdata", "stablehlo/tests/interpret")
LEAST_SHARE = 0.98
TIMEOUT_SECONDS = 120


def programs(checkout: Path) -> Iterator[tuple[str, str]]:
    """Each part of each file, with a name. Blank lines before it keep its line numbers."""
    for folder in FOLDERS:
        for path in sorted((checkout / folder).glob("*.mlir")):
            line = 1
            for part in re.split(r"(?m)^// -----", path.read_text(encoding="utf-8")):
                if re.search(r"(?m)^\s*func\.func", part):
                    yield f"{path.parent.name}/{path.name}:{line}", "\n" * (line - 1) + part
                line += part.count("\n")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--hlocc", default="build/hlocc")
    parser.add_argument("--filter", default="", help="only programs whose names match this")
    own = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    args = parser.parse_args(sys.argv[1:own])
    command = [args.hlocc, "run", "-", "--timeout", str(TIMEOUT_SECONDS), *sys.argv[own + 1 :]]
    chosen = {name: text for name, text in programs(args.checkout) if re.search(args.filter, name)}
    if not chosen:
        parser.error("no program is selected")

    def run(text: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(command, input=text, capture_output=True, text=True, check=False)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        runs = dict(zip(chosen, pool.map(run, chosen.values()), strict=True))
    failed = {name: done for name, done in runs.items() if done.returncode != 0}
    for name, done in failed.items():
        errors = [line for line in done.stderr.splitlines() if "error" in line]
        print(f"{name}: {errors[0] if errors else f'exit status {done.returncode}'}")
    crashes = sum(done.returncode != 1 for done in failed.values())
    share = 1 - len(failed) / len(runs)
    print(f"{len(runs) - len(failed)} of {len(runs)} pass ({share:.2%}), and {crashes} crash")
    return int(crashes > 0 or share < LEAST_SHARE)


if __name__ == "__main__":
    sys.exit(main())
