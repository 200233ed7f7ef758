"""Writes the data files of these tests into a folder, byte by byte, so that none needs NumPy."""

import json
import os
import pickle
import struct
import sys
import zipfile
from pathlib import Path

VALUES = [1.0, 2.0, 3.0, 4.0, 5.0, -6.5]


def npy(
    descr: object, shape: tuple[int, ...], data: bytes, fortran: bool = False, version: int = 1
) -> bytes:
    text = repr({"descr": descr, "fortran_order": fortran, "shape": shape}).encode() + b"\n"
    length = struct.pack("<H" if version == 1 else "<I", len(text))
    return b"\x93NUMPY" + bytes([version, 0]) + length + text + data


def scalar(value: float) -> bytes:
    return npy("<f4", (), struct.pack("<f", value))


def npz(name: str, members: dict[str, bytes], method: int = 0, zip64: bool = False) -> bytes:
    # With a limit of 0, even a small archive gets ZIP64 sizes and a ZIP64 directory.
    vars(zipfile)["ZIP64_LIMIT"] = 0 if zip64 else (1 << 31) - 1
    with zipfile.ZipFile(name, "w", method) as archive:
        for key, data in members.items():
            with archive.open(f"{key}.npy", "w", force_zip64=zip64) as member:
                member.write(data)
    return Path(name).read_bytes()


def safetensors(entries: dict[str, object], data: bytes) -> bytes:
    header = json.dumps({"__metadata__": {"format": "np"}, **entries}).encode()
    return struct.pack("<Q", len(header)) + header + data


def matrix_tensor(dtype: str = "F32", end: int = 24) -> dict[str, object]:
    return {"x": {"dtype": dtype, "shape": [2, 3], "data_offsets": [0, end]}}


def main() -> None:
    os.makedirs(sys.argv[1], exist_ok=True)
    os.chdir(sys.argv[1])
    floats = struct.pack("<6f", *VALUES)
    matrix = npy("<f4", (2, 3), floats)
    stored = npz("stored.npz", {"arg0": matrix})
    npz("deflated.npz", {"x": matrix}, zipfile.ZIP_DEFLATED)
    npz("zip64.npz", {"arr_0": matrix}, zip64=True)
    npz("bzip2.npz", {"x": matrix}, zipfile.ZIP_BZIP2)
    npz("object.npz", {"x": npy("|O", (), pickle.dumps({}))})
    npz("huge.npz", {"x": npy("<f4", (1000000, 1000000), floats)}, zipfile.ZIP_DEFLATED)
    npz("numbers.npz", {"arg2": scalar(3), "arg0": scalar(1), "arg1": scalar(2)})
    npz("names.npz", {"bias": scalar(3), "params/dense/w": scalar(2), "spare": scalar(9)})
    npz("shifted.npz", {f"arg{i}": scalar(i) for i in range(4)})
    narrow = [
        npy("<V2", (2,), b"\xc0\x3f\x00\xc0"),
        npy("|V1", (2,), b"\x3c\xc0"),
        npy("<f1", (2,), b"\x3e\xc0"),
        npy("|V1", (2,), b"\x07\xf8"),
        npy("|b1", (2,), b"\x00\xff"),
        npy(">c8", (1,), struct.pack(">2f", 1, -2)),
        npy("<i8", (), struct.pack("<q", -(2**63))),
        npy("<f2", (0, 3), b"", fortran=True),
    ]
    npz("types.npz", {f"arg{i}": array for i, array in enumerate(narrow)})
    spares = {
        "name": npy("<U3", (), bytes(12)),
        "x": matrix,
        "config": npy("|O", (), pickle.dumps({})),
        "table": npy([("a", "<f4")], (1,), bytes(4)),
        "when": npy("<M8[s]", (), bytes(8)),
    }
    npz("spares.npz", spares)
    with zipfile.ZipFile("spares.npz", "a") as archive:
        archive.writestr("state.pkl", pickle.dumps({}))
    packed: dict[str, object] = {"packed": {"dtype": "F4", "shape": [2], "data_offsets": [24, 25]}}
    index = {"weight_map": {"packed": "1.safetensors", "x": "2.safetensors"}}
    os.mkdir("sharded")
    by_columns = [VALUES[i] for i in (0, 3, 1, 4, 2, 5)]
    files = {
        "v1.npy": matrix,
        "v2.npy": npy("<f4", (2, 3), floats, version=2),
        "v3.npy": npy("<f4", (2, 3), floats, version=3),
        "v4.npy": npy("<f4", (2, 3), floats, version=4),
        "big_endian.npy": npy(">f4", (2, 3), struct.pack(">6f", *VALUES)),
        "fortran.npy": npy("<f4", (2, 3), struct.pack("<6f", *by_columns), fortran=True),
        "f64.npy": npy("<f8", (2, 3), struct.pack("<6d", *VALUES)),
        "transposed.npy": npy("<f4", (3, 2), floats),
        "raw.npy": npy("|V1", (2, 3), bytes(6)),
        "f8.npy": npy("<V1", (), b"\x38"),
        "short.npy": matrix[:-1],
        "twice.npy": matrix + matrix,
        "headless.npy": matrix[:20],
        "overflow.npy": npy("<f4", (2**40, 2**40), b""),
        "strings.npy": npy("<U3", (1,), bytes(12)),
        "structured.npy": npy([("a", "<f4")], (1,), bytes(4)),
        "truncated.npz": stored[:-30],
        "flipped.npz": stored.replace(floats, floats[::-1]),
        "x.safetensors": safetensors(matrix_tensor(), floats),
        "short.safetensors": safetensors(matrix_tensor(), floats[:-1]),
        "long.safetensors": safetensors(matrix_tensor(), b"\r" + floats),
        "range.safetensors": safetensors(matrix_tensor(end=20), floats),
        "f4.safetensors": safetensors(matrix_tensor("F4"), floats),
        "entry.safetensors": safetensors({"x": [1]}, floats),
        "spares.safetensors": safetensors(matrix_tensor() | packed, floats + b"\0"),
        "sharded/model.safetensors.index.json": json.dumps(index).encode(),
        "sharded/1.safetensors": safetensors(packed, bytes(25)),
        "sharded/2.safetensors": safetensors(matrix_tensor(), floats),
        "pickle.pkl": pickle.dumps(VALUES),
        "empty.npy": b"",
        "table.csv": b"1,2,3\n4,5,6\n",
    }
    for name, contents in files.items():
        Path(name).write_bytes(contents)


if __name__ == "__main__":
    main()
