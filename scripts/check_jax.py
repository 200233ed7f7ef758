#!/usr/bin/env python3
"""Checks hlocc against the JAX that runs this script, on the programs of jax_programs.py.

Each program is exported as docs/exporting.md says, run by hlocc, and compared with JAX's results.
What is new in a JAX's text thus shows as a failure. Flags after `--` go to `hlocc run`.
"""

import argparse
import inspect
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np
from jax_programs import PROGRAMS, Program, arguments
from to_hlo import find_in_jaxlib

TIMEOUT_SECONDS = 300


def export(program: Program, stem: Path, optimized: bool) -> None:
    """Writes the text, the inputs and JAX's results."""
    pool = arguments()
    inputs = [pool[name] for name in inspect.signature(program).parameters]
    lowered = jax.jit(program, keep_unused=True).lower(*inputs)
    compiled = lowered.compile()
    if optimized:
        options = find_in_jaxlib("HloPrintOptions")()
        options.print_large_constants = True
        text = compiled.runtime_executable().hlo_modules()[0].to_string(options)
    else:
        text = lowered.as_text("hlo", debug_info=True)
    Path(f"{stem}.hlo").write_text(text)
    np.savez(f"{stem}.in.npz", *inputs)
    np.savez(f"{stem}.out.npz", *jax.tree.leaves(compiled(*inputs)))


def complaint(hlocc: str, stem: Path, flags: list[str]) -> str | None:
    command = [hlocc, "run", f"{stem}.hlo", f"--input={stem}.in.npz", f"--expect={stem}.out.npz"]
    try:
        done = subprocess.run(
            command + flags, capture_output=True, text=True, timeout=TIMEOUT_SECONDS, check=False
        )
    except subprocess.TimeoutExpired:
        return f"no result after {TIMEOUT_SECONDS} s"
    if done.returncode == 0:
        return None
    return f"exit status {done.returncode}\n{done.stdout}{done.stderr}"


def check(args: argparse.Namespace, folder: Path) -> int:
    passed = failed = skipped = 0
    for name, program in PROGRAMS.items():
        if not re.search(args.filter, name):
            continue
        try:
            export(program, folder / name, args.optimized)
        except (AttributeError, NotImplementedError, ValueError, RuntimeError) as error:
            print(f"{name}: skipped, since this JAX cannot run it: {str(error).splitlines()[0]}")
            skipped += 1
            continue
        if problem := complaint(args.hlocc, folder / name, args.flags):
            print(f"{name}: FAILED, {problem.strip()}", flush=True)
        failed += problem is not None
        passed += problem is None
    print(f"JAX {jax.__version__}: {passed} passed, {failed} failed, {skipped} skipped")
    return 1 if failed or not passed else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hlocc", default="build/hlocc", help="default: %(default)s")
    parser.add_argument("--filter", default="", help="a pattern for the names of programs")
    parser.add_argument("--optimized", action="store_true", help="use the text after XLA's passes")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the cases here")
    parser.add_argument("flags", nargs="*", help="for hlocc run")
    args = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", True)
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        return check(args, folder)


if __name__ == "__main__":
    sys.exit(main())
