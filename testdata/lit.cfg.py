"""Configures lit, which runs the RUN lines of every .hlo and .test file under this folder.

CMake writes the paths into build/testdata/lit.site.cfg.py, so run `lit build/testdata`, or
`lit build/testdata/AREA/NAME.hlo` for one test. Folders named Inputs hold no tests.
"""

import importlib
import os
import platform
import shlex
import shutil
import subprocess
import sys
from typing import Any

import lit.formats

config: Any = globals()["config"]
lit_config: Any = globals()["lit_config"]

config.name = "hlocc"
config.suffixes = [".hlo", ".test"]
config.excludes = ["Inputs"]
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = os.path.join(config.build_dir, "testdata")
config.test_format = lit.formats.ShTest(execute_external=True)
# scripts/test lists the features that may be missing. A test that needs any other then fails.
if (may_lack := os.environ.get("HLOCC_TESTS_MAY_LACK")) is not None:
    sys.path.append(os.path.join(config.test_source_root, "Inputs"))
    sys.dont_write_bytecode = True
    config.test_format = importlib.import_module("strict_skips").StrictSkips(may_lack.split())

config.environment["PATH"] = os.pathsep.join(
    [
        config.build_dir,
        os.path.join(config.test_source_root, "Inputs", "bin"),
        config.llvm_tools_dir,
        os.environ["PATH"],
    ]
)
# Compiled code runs between guard pages. `lit -Dguard=before` puts them on the other side.
config.environment["HLOCC_GUARD"] = lit_config.params.get("guard", "after")
for name, value in {
    "%cc": config.c_compiler,
    "%cxx": config.cxx_compiler,
    "%cmake": config.cmake,
    "%python": sys.executable,
    "%build": config.build_dir,
    "%root": os.path.dirname(config.test_source_root),
}.items():
    config.substitutions.append((name, shlex.quote(value)))
# A program that links code from a build with sanitizers or coverage needs their flags too.
instrumentation = [flag for flag in config.instrumentation.split(";") if flag]
if instrumentation:
    config.available_features.add("instrumented")
sanitized = "-fsanitize" in config.instrumentation
if sanitized:
    config.available_features.add("sanitized")
config.substitutions += [
    ("%instrumentation", shlex.join(instrumentation)),
    # A sanitizer reserves terabytes of addresses.
    ("%limit_memory", "true" if sanitized else "ulimit -v 2000000"),
]
config.environment["LLVM_PROFILE_FILE"] = os.environ.get("LLVM_PROFILE_FILE", os.devnull)
# For programs that use compiled modules: strict C99, and the thread pool.
aot_inputs = os.path.join(config.test_source_root, "aot", "Inputs")
strict = ["-std=c99", "-O1", "-pedantic-errors", "-Wall", "-Wextra", "-Werror"]
runtime = os.path.join(config.build_dir, "libhlocc_runtime.a")
config.substitutions += [
    ("%c99", shlex.join([config.c_compiler, *strict, "-I.", "-I" + aot_inputs])),
    ("%runtime", shlex.join([runtime, *instrumentation])),
]
config.available_features.add(platform.machine())

# Jobs stay on this machine, in shared memory, and end within a minute.
if shutil.which("mpirun") and os.path.exists(os.path.join(config.build_dir, "libhlocc_mpi.so")):
    config.available_features.add("mpi")
    if b"HYDRA" in subprocess.run(["mpirun", "--version"], capture_output=True, check=False).stdout:
        # MPICH's launcher mixes the signals of the ranks that it kills into its exit status.
        config.substitutions.append((r"%job_exits \d+", "not"))
        mpirun = "env MPIEXEC_TIMEOUT=60 UCX_TLS=self,sm mpirun -launcher fork -iface lo"
    else:
        config.substitutions.append(("%job_exits", "exits"))
        mpirun = (
            "mpirun --allow-run-as-root --oversubscribe --timeout 60 --mca btl self,vader"
            " --mca pml ob1 --mca oob_tcp_if_include lo"
        )
    if sanitized:
        # Open MPI leaks from plugins that it has unloaded, which no suppression can name.
        mpirun = "env LSAN_OPTIONS=detect_leaks=0 " + mpirun
    config.substitutions.append(("%mpirun", mpirun))

# A test that needs one of these programs says `REQUIRES: NAME`.
for program in [
    "aarch64-linux-gnu-gcc",
    "arm-linux-gnueabihf-gcc",
    "arm-none-eabi-gcc",
    "dot",
    "dpkg-deb",
    "make",
    "ninja",
    "node",
    "pkg-config",
    "qemu-aarch64",
    "qemu-arm",
    "qemu-riscv32",
    "qemu-riscv64",
    "qemu-system-arm",
    "qemu-x86_64",
    "riscv64-linux-gnu-gcc",
    "riscv64-unknown-elf-gcc",
]:
    if shutil.which(program):
        config.available_features.add(program)

# `REQUIRES: cuda` is for the CUDA Toolkit, whose folder is %cuda.
ptxas = os.path.realpath(shutil.which("ptxas") or "/usr/local/cuda/bin/ptxas")
cuda = os.environ.get("CUDA_HOME") or os.path.dirname(os.path.dirname(ptxas))
if os.path.exists(os.path.join(cuda, "bin", "ptxas")):
    config.available_features.add("cuda")
    config.environment["HLOCC_TESTS_HAVE_CUDA"] = "1"
else:
    lit_config.note("no CUDA Toolkit: check-values skips the GPU runs that need libdevice")
config.environment["CUDA_HOME"] = cuda
config.substitutions.append(("%cuda", shlex.quote(cuda)))

# `%with_driver PROGRAM` gives a program the simulator as its libcuda.so.1. `lit -Dgpu=installed`
# leaves it the machine's own, turns gpu-sim into gpu, and skips what `REQUIRES: simulator`.
if lit_config.params.get("gpu") == "installed":
    on_gpu = os.path.join(config.test_source_root, "Inputs", "on_gpu")
    config.environment["PATH"] = on_gpu + os.pathsep + config.environment["PATH"]
    config.environment["HLOCC_TESTS_PROGRAM"] = os.path.join(config.build_dir, "hlocc")
    config.environment["CUDA_DEVICE_MAX_CONNECTIONS"] = "1"  # A context is then made sooner.
    config.substitutions.append(("%with_driver", "env"))
else:
    config.available_features.add("simulator")
    driver = shlex.quote(os.path.join(config.build_dir, "simulated_driver"))
    config.substitutions.append(("%with_driver", f"env LD_LIBRARY_PATH={driver}"))
