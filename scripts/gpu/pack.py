"""The archive is the checkout, with these folders added:

build/      hlocc and the simulator, stripped
llvm/       lit and the programs that tests call, with the libraries that only they need
corpora/    each corpus
workloads/  each workload as HLO and as portable StableHLO, and manifest.json
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MAX_BYTES = 48_000_000
TEST_TOOLS = ["FileCheck", "count", "not", "split-file"]


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def copy(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, destination)


def add_checkout(folder: Path) -> None:
    for name in output_of("git", "-C", ROOT, "ls-files", "-z").split("\0"):
        if (ROOT / name).is_file():
            copy(ROOT / name, folder / name)


def add_build(build: Path, folder: Path) -> None:
    for name in ["hlocc", "libhlocc_gpu_sim.so"]:
        copy(build / name, folder / name)
        output_of("strip", folder / name)
    copy(build / "libhlocc_runtime.a", folder / "libhlocc_runtime.a")
    shutil.copytree(build / "simulated_driver", folder / "simulated_driver", symlinks=True)


def add_llvm(build: Path, folder: Path) -> None:
    settings = (build / "testdata" / "lit.site.cfg.py").read_text()
    tools = Path(re.findall(r'llvm_tools_dir = r"(.*)"', settings)[0])
    for name in TEST_TOOLS:
        copy(tools / name, folder / name)
        needed = output_of("ldd", tools / name)
        for library in re.findall(r"=> (\S*/lib(?:z3|zstd)\.so\S*)", needed):
            copy(Path(library), folder / "lib" / Path(library).name)
    places = [tools.parent / "utils" / "lit", *map(Path, sys.path)]
    lit = next((p / "lit" for p in places if (p / "lit" / "main.py").exists()), None)
    if lit is None:
        sys.exit(f"lit's Python package is not beside {tools}")
    shutil.copytree(lit, folder / "python" / "lit", ignore=shutil.ignore_patterns("__pycache__"))


def add_workloads(source: Path | None, folder: Path) -> None:
    folder.mkdir()
    if source is not None and source.is_dir():
        for file in [*source.glob("*.hlo"), *source.glob("manifest.json")]:
            copy(file, folder / file.name)
    elif source is not None:
        output_of("tar", "-xf", source, "-C", folder)
    script = Path(__file__).with_name("workloads.py")
    command: list[str | Path] = [sys.executable, script, "export", folder]
    if subprocess.run(command, env=os.environ | {"JAX_PLATFORMS": "cpu"}, check=False).returncode:
        sys.exit("the workloads could not be exported; $PYTHON must have JAX")


def pack(options: argparse.Namespace) -> int:
    for path in [options.build / "hlocc", options.workloads or ROOT, *options.corpus]:
        if not path.exists():
            sys.exit(f"{path} does not exist")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary) / "gpu_check"
        add_checkout(folder)
        add_build(options.build, folder / "build")
        add_llvm(options.build, folder / "llvm")
        for number, corpus in enumerate(options.corpus):
            shutil.copytree(corpus, folder / "corpora" / f"{number}_{corpus.resolve().name}")
        add_workloads(options.workloads, folder / "workloads")
        archive = Path(temporary) / "archive"
        with tarfile.open(archive, "w:xz", preset=2) as tar:
            tar.add(folder, folder.name)
        size = archive.stat().st_size
        if size > MAX_BYTES:
            sys.exit(f"the archive would have {size / 1e6:.0f} MB; give a smaller corpus")
        shutil.move(archive, options.output)
    print(f"{options.output} has {size / 1e6:.1f} MB. On the GPU machine:")
    print(f"  tar xf {options.output.name} && gpu_check/scripts/gpu_check run")
    return 0
