"""Packs all that a GPU machine needs to check hlocc, and there runs the checks against a clock."""

import argparse
import sys
from pathlib import Path

import pack
import run


def add_pack_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", type=Path, default=Path("gpu_check.tar.xz"), help="or a faster .tar.gz")
    add("--build", type=Path, default=pack.ROOT / "build", metavar="DIR", help="where hlocc is")
    for flag, text in {
        "--corpus": "modules to check, or .tar.xz archives of them; repeatable",
        "--workloads": "more .hlo files to time; repeatable",
    }.items():
        add(flag, type=Path, action="append", default=[], metavar="DIR", help=text)
    add("--only-workloads", action="store_true", help="leave out what the other stages need")


def add_run_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--seconds", type=float, default=200, help="for all of it (default: 200)")
    add("--only", choices=run.STAGES, action="append", help="these stages, in this order")
    add("--logs", type=Path, default=Path("gpu_check_logs"), metavar="DIR", help="for the output")
    add("--seed", type=int, default=0, metavar="N", help="the fuzzer's first")
    add("--filter", default="", metavar="RE", help="only the workloads with a match in their name")
    add("--flags", default="", help="more flags for compiling the workloads: --flags='--no-opt'")
    add("--xla-cache", type=Path, metavar="DIR", help="keep XLA's executables here, and reuse them")
    add("--xla-results", type=Path, metavar="JSON", help="reuse XLA's side of this results.json")
    add("--no-xla", action="store_true", help="do not run XLA, even where there is none to reuse")
    add("--simulate", action="store_true", help="with no GPU: small sizes, and XLA on the CPU")


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/gpu_check", description=__doc__)
    commands = parser.add_subparsers(required=True)
    packing = commands.add_parser("pack", help="write the archive, from a built checkout")
    packing.set_defaults(command=pack.pack)
    add_pack_flags(packing)
    running = commands.add_parser("run", help="run the checks, from the unpacked archive")
    running.set_defaults(command=run.run)
    add_run_flags(running)
    options = parser.parse_args()
    return int(options.command(options))


if __name__ == "__main__":
    sys.exit(main())
