"""Packs all that a GPU machine needs to check hlocc, and there runs the checks against a clock."""

import argparse
import sys
from pathlib import Path

import checks
import pack


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/gpu_check", description=__doc__)
    commands = parser.add_subparsers(required=True)

    packing = commands.add_parser("pack", help="write the archive, from a built checkout")
    packing.set_defaults(command=pack.pack)
    packing.add_argument("-o", "--output", type=Path, default=Path("gpu_check.tar.xz"))
    packing.add_argument("--build", type=Path, default=pack.ROOT / "build", metavar="DIR")
    packing.add_argument(
        "--corpus",
        type=Path,
        action="append",
        default=[],
        metavar="DIR",
        help="a folder with a run.py of its own, or else of .hlo files; repeatable",
    )
    packing.add_argument(
        "--workloads",
        type=Path,
        metavar="PATH",
        help="a folder or tar archive of .hlo files to time (default: those of scripts/bench)",
    )

    running = commands.add_parser("run", help="run the checks, from the unpacked archive")
    running.set_defaults(command=checks.run)
    running.add_argument("--seconds", type=float, default=540, help="for all of it (default: 540)")
    running.add_argument("--only", choices=checks.STAGES, action="append", help="repeatable")
    running.add_argument("--filter", default="", metavar="RE", help="only matching workloads")
    running.add_argument("--logs", type=Path, default=Path("gpu_check_logs"), metavar="DIR")
    running.add_argument(
        "--simulate",
        action="store_true",
        help="try this script with no GPU: the simulator is the driver, and XLA runs on the CPU",
    )
    options = parser.parse_args()
    return int(options.command(options))


if __name__ == "__main__":
    sys.exit(main())
