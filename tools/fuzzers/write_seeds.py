"""Writes FOLDER/TARGET/seeds and FOLDER/TARGET/dictionary for each libFuzzer target.

Seeds come from the tests. A dictionary is the short strings in the reader's own source, so both
follow the project as it grows.
"""

import hashlib
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MAX_SEED_BYTES = 4096
# A binary file has no parts to take. The longest seed sets libFuzzer's limit on inputs.
MAX_BINARY_SEED_BYTES = 16384
NAME = rb"[\w.-]+"
PIPELINES = [
    b"none",
    b"inline, fixpoint(dce, fixpoint(unroll), none), unroll(max-trips=4, nested=true)",
]


def read(*patterns: str) -> Iterator[bytes]:
    for pattern in patterns:
        yield from (path.read_bytes() for path in sorted(ROOT.glob(pattern)))


def modules() -> Iterator[bytes]:
    """Each module of the tests, and each instruction as a module of its own."""
    for file in read("testdata/**/*.hlo", "testdata/**/*.test"):
        for part in re.split(rb"(?m)^// ?---.*\n", file):
            text = re.sub(rb"(?m)^\s*//.*\n", b"", part)
            if b"RUN:" not in text and b" = " in text:
                yield text
                yield from single_instructions(text)


def single_instructions(text: bytes) -> Iterator[bytes]:
    """Operands become parameters, and callees come along."""
    bodies = {m[1]: m[0] for m in re.finditer(rb"(?ms)^%?([\w.-]+)[^\n]*\{\n.*?^\}\n", text)}
    shapes: dict[bytes, bytes] = {}
    line = rb"(?m)^ +(?:ROOT )?%?([\w.-]+) = (\(.*?\)|\S+) ([\w-]+)\((.*?)\)(,.*)?$"
    for name, shape, opcode, operands, attributes in re.findall(line, text):
        used = [word for word in dict.fromkeys(re.findall(NAME, operands)) if word in shapes]
        lines = [b"%s = %s parameter(%d)" % (word, shapes[word], i) for i, word in enumerate(used)]
        lines.append(b"ROOT %s = %s %s(%s)%s" % (name, shape, opcode, operands, attributes))
        shapes[name] = shape
        callees = (bodies.get(word, b"") for word in dict.fromkeys(re.findall(NAME, attributes)))
        if opcode != b"parameter":
            yield b"".join(callees) + b"ENTRY e {\n" + b"\n".join(lines) + b"\n}\n"


def literals() -> Iterator[bytes]:
    for file in read("testdata/text/*.hlo", "testdata/ops/*.hlo"):
        yield from map(b" ".join, re.findall(rb"= (\S+) constant\((.*)\)\n", file))
    yield b"(f32[] 1, (pred[2] {true, false}, c64[] (1, -2)), token[])"


def stablehlo_programs() -> Iterator[bytes]:
    for file in read("testdata/formats/**/*.mlir", "testdata/formats/*.test"):
        for part in re.split(rb"(?m)^// ?---.*\n", file):
            if b"func.func" in (text := re.sub(rb"(?m)^\s*//.*\n", b"", part)):
                yield text


def data_files(suffix: str) -> list[bytes]:
    with tempfile.TemporaryDirectory() as folder:
        script = ROOT / "testdata/io/Inputs/make_arrays.py"
        subprocess.run([sys.executable, script, folder], check=True)
        return [path.read_bytes() for path in Path(folder).glob("*" + suffix)]


def write(folder: Path, seeds: Iterable[bytes], *sources: str, limit: int = MAX_SEED_BYTES) -> None:
    (folder / "seeds").mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        if len(seed) <= limit:
            (folder / "seeds" / hashlib.sha256(seed).hexdigest()[:16]).write_bytes(seed)
    strings = (s for file in read(*sources) for s in re.findall(rb'"((?:[^"\\\n]|\\.)*)"', file))
    words = {word for string in strings if b"{}" not in string for word in string.split()}
    entries = sorted(word for word in words if re.fullmatch(rb"[^\\/]{2,32}", word))
    (folder / "dictionary").write_bytes(b"".join(b'"%s"\n' % word for word in entries))


def main() -> None:
    out = Path(sys.argv[1])
    types = "lib/ir/element_type.*"
    write(out / "hlo", modules(), "lib/ir/*.def", "lib/text/*parser.cc", "lib/text/spell*", types)
    write(out / "stablehlo_text", stablehlo_programs(), "lib/stablehlo/*.cc")
    binaries = read("testdata/formats/Inputs/*.mlirbc", "testdata/formats/Inputs/*.jaxexport")
    write(
        out / "stablehlo_bytecode", binaries, "lib/stablehlo/*ops.cc", limit=MAX_BINARY_SEED_BYTES
    )
    write(
        out / "hlo_proto",
        read("testdata/formats/Inputs/*.pb"),
        "lib/ir/ops.def",
        limit=MAX_BINARY_SEED_BYTES,
    )
    write(out / "literal", literals(), "lib/text/literal_parser.cc", types)
    write(out / "pipeline", PIPELINES, "lib/compiler/pipeline_syntax.cc")
    write(out / "npy", data_files(".npy"), "lib/io/npy.cc")
    write(out / "npz", data_files(".npz"), "lib/io/np[yz].cc")
    write(out / "safetensors", data_files(".safetensors"), "lib/io/safetensors.cc")


if __name__ == "__main__":
    main()
