#!/usr/bin/env python3
"""Checks hlocc against the JAX that runs this script, on the programs of jax_programs.py.

Each program is exported as docs/exporting.md says, run by hlocc, and compared with JAX's results.
What is new in a JAX's text thus shows as a failure. Flags after `--` go to `hlocc run`.

The cases are FAMILY/NAME.hlo, with JAX's results in FAMILY/NAME.npz. All of them take their inputs
from arguments.npz, by name. `--write` makes those of testdata/exported.
"""

import argparse
import inspect
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax_programs import FAMILIES, Program, arguments
from to_hlo import find_in_jaxlib

TIMEOUT_SECONDS = 300
ARGUMENTS = "arguments.npz"


def save_arguments(pool: dict[str, Any], path: Path) -> None:
    leaves = jax.tree_util.tree_leaves_with_path(pool)
    np.savez(path, **{keys[0].key + jax.tree_util.keystr(keys[1:]): leaf for keys, leaf in leaves})


def export(program: Program, pool: dict[str, Any], module: Path, args: argparse.Namespace) -> None:
    """Writes the text, and JAX's results beside it."""
    inputs = [pool[name] for name in inspect.signature(program).parameters]
    lowered = jax.jit(program, keep_unused=True).lower(*inputs)
    compiled = lowered.compile()
    results = jax.tree.leaves(compiled(*inputs))
    if args.optimized:
        options = find_in_jaxlib("HloPrintOptions")()
        options.print_large_constants = True
        text = compiled.runtime_executable().hlo_modules()[0].to_string(options)
    else:
        text = lowered.as_text("hlo", debug_info=not args.write)
    module.parent.mkdir(exist_ok=True)
    module.write_text(text.rstrip() + "\n")
    np.savez_compressed(module.with_suffix(".npz"), *results)


def export_all(folder: Path, args: argparse.Namespace) -> Iterator[Path]:
    """Yields the module of each chosen program that this JAX can run."""
    pool = arguments()
    folder.mkdir(parents=True, exist_ok=True)
    save_arguments(pool, folder / ARGUMENTS)
    for family, programs in FAMILIES.items():
        for name, program in programs.items():
            if not re.search(args.filter, f"{family}/{name}"):
                continue
            module = folder / family / f"{name}.hlo"
            try:
                export(program, pool, module, args)
            except (AttributeError, NotImplementedError, ValueError, RuntimeError) as error:
                reason = str(error).splitlines()[0]
                print(f"{family}/{name}: skipped, since this JAX cannot run it: {reason}")
                continue
            yield module


def complaint(hlocc: str, module: Path, flags: list[str]) -> str | None:
    data = [f"--input={module.parents[1] / ARGUMENTS}", f"--expect={module.with_suffix('.npz')}"]
    command = [hlocc, "run", str(module), *data, *flags]
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS, check=False
        )
    except subprocess.TimeoutExpired:
        return f"no result after {TIMEOUT_SECONDS} s"
    if done.returncode == 0:
        return None
    return f"exit status {done.returncode}\n{done.stdout}{done.stderr}"


def check(folder: Path, args: argparse.Namespace) -> int:
    passed = failed = 0
    for module in export_all(folder, args):
        if problem := complaint(args.hlocc, module, args.flags):
            print(f"{module.parent.name}/{module.stem}: FAILED, {problem.strip()}", flush=True)
        failed += problem is not None
        passed += problem is None
    print(f"JAX {jax.__version__}: {passed} passed, {failed} failed")
    return 1 if failed or not passed else 0


def write(folder: Path, args: argparse.Namespace) -> int:
    written = list(export_all(folder, args))
    print(f"JAX {jax.__version__}: {len(written)} written")
    return 0 if written else 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hlocc", default="build/hlocc", help="default: %(default)s")
    parser.add_argument("--filter", default="", help="a pattern for FAMILY/NAME")
    parser.add_argument("--optimized", action="store_true", help="use the text after XLA's passes")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the cases here")
    parser.add_argument(
        "--write", type=Path, metavar="FOLDER", help="only write the cases, with no source lines"
    )
    parser.add_argument("flags", nargs="*", help="for hlocc run")
    args = parser.parse_args()
    if args.write and (args.optimized or args.keep or args.flags):
        parser.error("--write goes only with --filter")
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", True)
    if args.write:
        return write(args.write, args)
    with tempfile.TemporaryDirectory() as scratch:
        return check(args.keep or Path(scratch), args)


if __name__ == "__main__":
    sys.exit(main())
