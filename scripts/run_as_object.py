#!/usr/bin/env python3
"""Stands in for `hlocc run`, but goes through an object file, a linker and an emulator.

    run_as_object.py run model.hlo --input in.npz --output out.npz --machine=aarch64

So any harness that drives `hlocc run` can test ahead-of-time output.
"""

import argparse
import math
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

# Each driver reads the arguments' bytes from the file `in`, and writes the results' to `out`.
C_DRIVER = r"""
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>
#include "model.h"
#ifdef AS_PROCESS
/* Firmware without its start-up code, for an emulator that gives it a stack but has no board. */
static long long heap[1 << 26], *unused = heap;
#define malloc(bytes) ((void*)((unused += (bytes) / 8 + 1) - ((bytes) / 8 + 1)))
int main(void);
void _start(void) { _exit(main()); }
#endif
#define MOVE_ALL(move, file, data, bytes) \
  for (long done = 0, n; done < bytes; done += n) \
    if ((n = move(file, (char*)data + done, bytes - done)) <= 0) return 100
int main(void) {
  const int in = open("in", O_RDONLY), out = open("out", O_WRONLY | O_CREAT | O_TRUNC, 0644);
  const hlocc_signature* s = model_signature();
  const void** args = malloc(s->argument_count * sizeof *args);
  void** results = malloc(s->result_count * sizeof *results);
  for (int i = 0; i < s->argument_count; ++i) {
    args[i] = malloc(s->arguments[i].shape->bytes);
    MOVE_ALL(read, in, args[i], s->arguments[i].shape->bytes);
  }
  for (int i = 0; i < s->result_count; ++i) results[i] = malloc(s->results[i].shape->bytes);
  const int status = model_call(args, results, malloc(MODEL_SCRATCH_BYTES), MODEL_SCRATCH_BYTES, 0);
  for (int i = 0; i < s->result_count; ++i) {
    MOVE_ALL(write, out, results[i], s->results[i].shape->bytes);
  }
  return status;
}
"""

NODE_DRIVER = r"""
const fs = require('fs');
const libm = {fmod: (a, b) => a % b, round: x => Math.sign(x) * Math.round(Math.abs(x))};
const find = name => libm[name] ?? Math[name];
const env = new Proxy({}, {get: (_, name) => find(name) ?? find(name.replace(/f$/, ''))});
const code = new WebAssembly.Module(fs.readFileSync('model'));
const wasm = new WebAssembly.Instance(code, {env}).exports;
const allocate = bytes => wasm.memory.grow(Math.ceil(bytes / 65536)) * 65536;
const view = (at, bytes) => Buffer.from(wasm.memory.buffer, at, bytes);
const word = at => view(at, 4).readUInt32LE();
function arrays(count, rows) {
  const list = allocate(4 * count);
  return [list, Array.from({length: count}, (_, i) => {
    const bytes = word(word(rows + 12 * i + 4) + 8), at = allocate(bytes);
    view(list + 4 * i, 4).writeUInt32LE(at);
    return [at, bytes];
  })];
}
const s = wasm.model_signature(), scratch = wasm.model_scratch_bytes(1);
const [argList, args] = arrays(word(s + 4), word(s + 16));
const [resultList, results] = arrays(word(s + 8), word(s + 20));
let input = fs.readFileSync('in');
for (const [at, bytes] of args) input = input.subarray(input.copy(view(at, bytes)));
process.exitCode = wasm.model_call(argList, resultList, allocate(scratch), scratch, 0);
fs.writeFileSync('out', Buffer.concat(results.map(([at, bytes]) => view(at, bytes))));
"""


@dataclass(frozen=True)
class Machine:
    flags: str
    link: str
    run: str


EVERY_X86 = "--cpu=x86-64,x86-64-v3,x86-64-v4"
C_FILES = "driver.c model.o -lm -o model"
WASM_LD = shutil.which("wasm-ld-22") or "wasm-ld"
WASM_STACK = "-z stack-size=1048576"
# Firmware reaches the files by semihosting.
FIRMWARE = "-O1 --specs=picolibc.specs --oslib=semihost"
ON_BOARD = "--crt0=semihost -Wl,--defsym=__flash=0,--defsym=__flash_size=4M"
ON_BOARD += ",--defsym=__ram=0x21000000,--defsym=__ram_size=16M,--defsym=__stack_size=256K"
AS_PROCESS = "-DAS_PROCESS -nostartfiles -Wl,--no-relax"
AS_PROCESS += ",--defsym=__flash_size=256M,--defsym=__ram_size=513M"


def on_linux(triple: str, compiler: str, emulator: str, flags: str = "") -> Machine:
    return Machine(
        f"--triple={triple} {flags}", f"{compiler} -static {C_FILES}", f"{emulator} ./model"
    )


ARMV7 = ("armv7-linux-gnueabihf", "arm-linux-gnueabihf-gcc")
RISCV64 = ("riscv64-linux-gnu", "riscv64-linux-gnu-gcc")
MACHINES = {
    "host": Machine("", f"cc {C_FILES}", "./model"),
    "versions": Machine(EVERY_X86, f"cc {C_FILES}", "./model"),
    "qemu64": Machine(EVERY_X86, f"cc {C_FILES}", "qemu-x86_64 -cpu qemu64 ./model"),
    "aarch64": on_linux("aarch64-linux-gnu", "aarch64-linux-gnu-gcc", "qemu-aarch64"),
    "armv7": on_linux(*ARMV7, "qemu-arm -cpu cortex-a8"),
    "cortex-a7": on_linux(*ARMV7, "qemu-arm -cpu cortex-a7", "--cpu=cortex-a7"),
    "riscv64": on_linux(*RISCV64, "qemu-riscv64"),
    "riscv64v": on_linux(*RISCV64, "qemu-riscv64 -cpu rv64,v=true,vext_spec=v1.0", "--features=+v"),
    "cortex-m4": Machine(
        "--triple=thumbv7em-none-eabihf",
        f"arm-none-eabi-gcc -mcpu=cortex-m4 -mfloat-abi=hard {FIRMWARE} {ON_BOARD} {C_FILES}",
        "qemu-system-arm -M mps2-an386 -display none -semihosting -kernel model",
    ),
    "riscv32": Machine(
        "--triple=riscv32-unknown-elf",
        f"riscv64-unknown-elf-gcc -march=rv32imac -mabi=ilp32 {FIRMWARE} {AS_PROCESS} {C_FILES}",
        "qemu-riscv32 ./model",
    ),
    "wasm32": Machine(
        "--triple=wasm32",
        f"{WASM_LD} --no-entry --export-all --allow-undefined {WASM_STACK} model.o -o model",
        "node driver.js",
    ),
}


def numpy_type(name: str) -> tuple[str, int]:
    """The letter and the bytes with which NumPy saves the type. Those that it lacks are raw."""
    if name == "pred":
        return "b", 1
    if re.fullmatch(r"[su](8|16|32|64)|f(16|32|64)|c\d+", name):
        return name[0].replace("s", "i"), int(name[1:]) // 8
    return "V", 2 if name == "bf16" else 1


def load_arguments(path: Path) -> bytes:
    """The bytes of each array, which follow a line of text."""
    data = b""
    with zipfile.ZipFile(path) as archive:
        for i in range(len(archive.namelist())):
            description, _, array = archive.read(f"arg{i}.npy")[10:].partition(b"\n")
            if b"'fortran_order': True" in description:
                sys.exit(f"run_as_object.py: error: arg{i} must be in C order")
            data += array
    return data


def save_results(header: str, data: bytes, path: Path) -> None:
    results = re.findall(r"^    \w+\* \w+, +/\* (\w+)\[([^\]]*)\]", header, re.MULTILINE)
    with zipfile.ZipFile(path, "w") as archive:
        for i, (name, dims) in enumerate(results):
            shape = tuple(int(size) for size in re.findall(r"\d+", dims))
            letter, width = numpy_type(name)
            kind = f"{'|' if width == 1 or letter == 'V' else '<'}{letter}{width}"
            text = repr({"descr": kind, "fortran_order": False, "shape": shape}) + "\n"
            start = b"\x93NUMPY\1\0" + len(text).to_bytes(2, "little") + text.encode()
            size = width * math.prod(shape)
            archive.writestr(f"out{i}.npy", start + data[:size])
            data = data[size:]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("command", choices=["run"])
    parser.add_argument("file", type=Path)
    parser.add_argument("--input", type=Path, help="a .npz with the keys arg0, arg1, ...")
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--machine", choices=MACHINES, default="host")
    parser.add_argument("--hlocc", type=Path, default=Path(__file__).parent / "../build/hlocc")
    args, other_flags = parser.parse_known_args()
    machine = MACHINES[args.machine]

    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        (work / "driver.c").write_text(C_DRIVER)
        (work / "driver.js").write_text(NODE_DRIVER)
        (work / "in").write_bytes(load_arguments(args.input) if args.input else b"")
        flags = [*machine.flags.split(), *other_flags]
        try:
            subprocess.run(
                [args.hlocc, "compile", args.file, "-o", work / "model.o", *flags], check=True
            )
            subprocess.run(machine.link.split(), cwd=work, check=True)
            subprocess.run(machine.run.split(), cwd=work, check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            print(f"run_as_object.py: error: {error}", file=sys.stderr)
            return 1
        save_results((work / "model.h").read_text(), (work / "out").read_bytes(), args.output)
    return 0


if __name__ == "__main__":
    sys.exit(main())
