#!/usr/bin/env python3
"""Compiles every .hlo file under the folders for GPUs, and assembles the PTX with ptxas.

Prints each module that fails or spills registers. The exit status is 1 if any failed, or with
--no-spills if any spilled.

ptxas takes longer to start than to assemble a small module, so many go into one file under distinct
names. Modules with the same PTX are assembled once, and a batch that fails is halved until the
failure is alone.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

BATCH_BYTES = 1 << 19
# What a module declares outside its functions, but for the dynamic shared memory that all share.
DECLARED = re.compile(
    r"^(?:\.visible |\.weak )?\.(?:entry|func(?: +\([^)]*\))?|(?:global|const|shared)[^\n]*? \.\w+)"
    r" +([A-Za-z_$][\w$]*)",
    re.MULTILINE,
)
SPILLS = re.compile(r"properties for m(\d+)_(\S+)\n.* ([1-9]\d*) bytes spill stores")


@dataclass
class Code:
    """The PTX of some modules, and what ptxas made of it."""

    header: str
    body: str
    modules: list[Path] = field(default_factory=list)
    failure: str = ""
    spills: list[str] = field(default_factory=list)


def run(*command: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)


def renamed(body: str, prefix: str) -> str:
    names = set(DECLARED.findall(body))

    def rename(word: re.Match[str]) -> str:
        return prefix + word[0] if re.sub(r"_param_\d+$", "", word[0]) in names else word[0]

    return re.sub(r"(?<![\w$.%])[A-Za-z_$][\w$]*", rename, body) if names else body


def assemble(ptxas: str, batch: list[Code]) -> None:
    architecture = re.findall(r"\.target (\w+)", batch[0].header)[0]
    text = batch[0].header + "".join(renamed(c.body, f"m{i}_") for i, c in enumerate(batch))
    with tempfile.NamedTemporaryFile("w", suffix=".ptx") as file:
        file.write(text)
        file.flush()
        done = run(ptxas, "-v", f"-arch={architecture}", file.name, "-o", file.name + ".cubin")
        Path(file.name + ".cubin").unlink(missing_ok=True)
    if done.returncode == 0:
        for number, kernel, size in SPILLS.findall(done.stderr):
            batch[int(number)].spills.append(f"{kernel} spills {size} bytes")
    elif len(batch) == 1:
        batch[0].failure = done.stderr.strip() or f"ptxas ended with status {done.returncode}"
    else:
        assemble(ptxas, batch[: len(batch) // 2])
        assemble(ptxas, batch[len(batch) // 2 :])


def batches(codes: list[Code]) -> list[list[Code]]:
    by_header: dict[str, list[list[Code]]] = defaultdict(lambda: [[]])
    for code in codes:
        started = by_header[code.header]
        if sum(len(other.body) for other in started[-1]) > BATCH_BYTES:
            started.append([])
        started[-1].append(code)
    return [batch for started in by_header.values() for batch in started]


def check(options: argparse.Namespace, architecture: str, modules: list[Path]) -> bool:
    flags = ["--target=gpu", f"--gpu-arch={architecture}", "--emit=ptx", *options.flag]
    codes: dict[str, Code] = {}
    refused = []
    with ThreadPoolExecutor(options.jobs) as pool:
        compiled = pool.map(lambda module: run(options.hlocc, "compile", module, *flags), modules)
        for module, done in zip(modules, compiled, strict=True):
            if done.returncode != 0:
                refused.append(Code("", "", [module], done.stderr.strip() or "hlocc crashed"))
                continue
            ptx = re.sub(r"[ \t]*//.*", "", done.stdout)
            header, last_line, body = ptx.partition(".address_size 64\n")
            codes.setdefault(ptx, Code(header + last_line, body)).modules.append(module)
        list(pool.map(partial(assemble, options.ptxas), batches([*codes.values()])))
    failed = spilled = 0
    for code in [*refused, *codes.values()]:
        failed += len(code.modules) * bool(code.failure)
        spilled += len(code.modules) * bool(code.spills)
        for module in code.modules:
            for line in [*code.failure.splitlines()[:2], *code.spills]:
                print(f"{architecture}: {module}: {line}")
    print(f"{architecture}: {len(modules)} modules, {failed} failed, {spilled} with spills")
    return failed == 0 and not (options.no_spills and spilled > 0)


def main() -> int:
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, metavar="FOLDER_OR_FILE")
    parser.add_argument("--hlocc", type=Path, default=Path(__file__).parents[1] / "build" / "hlocc")
    parser.add_argument("--ptxas", default=shutil.which("ptxas") or str(toolkit / "bin" / "ptxas"))
    parser.add_argument("--arch", default="sm_80,sm_90", help="a list (default: sm_80,sm_90)")
    parser.add_argument("--flag", action="append", default=[], help="for hlocc: --flag=--no-opt")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--no-spills", action="store_true", help="count a spill as a failure")
    options = parser.parse_args()
    modules = [m for p in options.paths for m in (sorted(p.rglob("*.hlo")) if p.is_dir() else [p])]
    for program in [options.hlocc, options.ptxas]:
        if shutil.which(program) is None:
            parser.error(f"there is no program {program}")
    if not modules:
        parser.error("there are no .hlo files there")
    results = [check(options, architecture, modules) for architecture in options.arch.split(",")]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
