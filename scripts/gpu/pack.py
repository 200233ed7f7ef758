"""The archive is the checkout, with these folders added:

build/      hlocc and the simulator, stripped
llvm/       lit and the programs that tests call, with the libraries that only they need
corpora/    each corpus
workloads/  what export.py writes: full/, small/, and own0/ and so on for the user's folders

For the workloads alone it has only this script, hlocc and the simulator, and workloads/.
"""

import argparse
import hashlib
import os
import re
import shutil
import subprocess
import sys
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


def add_checkout(folder: Path, *parts: str) -> None:
    listing = ["ls-files", "-z", "--cached", "--others", "--exclude-standard", *parts]
    for name in output_of("git", "-C", ROOT, *listing).split("\0"):
        if (ROOT / name).is_file():
            copy(ROOT / name, folder / name)


def add_build(build: Path, folder: Path) -> None:
    folder.mkdir()
    for name in ["hlocc", "libhlocc_gpu_sim.so"]:
        output_of("strip", build / name, "-o", folder / name)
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


def exported(source: str, files: list[Path]) -> Path:
    """Exporting takes most of a minute, so it is kept for as long as its files stay the same."""
    script = Path(__file__).with_name("export.py")
    digest = hashlib.sha256(Path(source).name.encode())
    for file in [script, *files]:
        digest.update(file.name.encode() + file.read_bytes())
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cache = Path(os.environ.get("HLOCC_CACHE") or home / "hlocc")
    folder = cache / f"gpu-workloads-{digest.hexdigest()[:12]}"
    if not (folder / "manifest.json").exists():  # It is written last.
        folder.mkdir(parents=True, exist_ok=True)
        command: list[str | Path] = [sys.executable, script, source, folder]
        env = os.environ | {"JAX_PLATFORMS": "cpu"}
        if subprocess.run(command, env=env, check=False).returncode:
            sys.exit(f"could not export the workloads '{source}'; $PYTHON must have JAX")
    return folder


def add_workloads(own: list[Path], folder: Path) -> None:
    sources = [Path(__file__).with_name(name) for name in ["workloads.py", "models.py"]]
    for size in ["full", "small"]:
        shutil.copytree(exported(size, sources), folder / size)
    for number, path in enumerate(own):
        files = sorted([*path.glob("*.hlo"), *path.glob("manifest.json")])
        shutil.copytree(exported(str(path.resolve()), files), folder / f"own{number}")


def pack(options: argparse.Namespace) -> int:
    for path in [options.build / "hlocc", *options.workloads, *options.corpus]:
        if not path.exists():
            sys.exit(f"{path} does not exist")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary) / "gpu_check"
        add_checkout(folder, *(["scripts/gpu*"] if options.only_workloads else []))
        add_build(options.build, folder / "build")
        add_workloads(options.workloads, folder / "workloads")
        if not options.only_workloads:
            add_llvm(options.build, folder / "llvm")
            for number, corpus in enumerate(options.corpus):
                shutil.copytree(corpus, folder / "corpora" / f"{number}_{corpus.resolve().name}")
        archive = Path(temporary) / "archive"
        compressor = "gzip -1" if options.output.suffix == ".gz" else "xz -1 -T0"
        output_of(
            "tar", "-c", "-I", compressor, "--mode=u+w", "-f", archive, "-C", temporary, folder.name
        )
        size = archive.stat().st_size
        if size > MAX_BYTES:
            sys.exit(f"the archive would have {size / 1e6:.0f} MB; give a smaller corpus")
        shutil.move(archive, options.output)
    print(f"{options.output} has {size / 1e6:.1f} MB. On the GPU machine:")
    print(f"  tar xf {options.output.name} && gpu_check/scripts/gpu_check run")
    return 0
