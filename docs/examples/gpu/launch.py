"""usage: launch.py MODEL.ptx ARGUMENT... RESULT...

Runs what `hlocc compile --target=gpu -o MODEL.ptx` wrote, with only the CUDA driver. Each array is
a file of its bytes. A cubin or a fatbin will do as well.
"""

import ctypes
import json
import sys
from ctypes import byref, c_int32, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

MAX_DYNAMIC_SHARED_SIZE_BYTES = 8
driver = ctypes.CDLL("libcuda.so.1")


def cu(name: str, *arguments: Any) -> None:
    if status := getattr(driver, name)(*arguments):
        sys.exit(f"{name} failed with {status}")


class Launcher:
    def __init__(self, code: bytes) -> None:
        context = c_void_p()
        cu("cuInit", 0)
        cu("cuDevicePrimaryCtxRetain", byref(context), 0)
        cu("cuCtxSetCurrent", context)
        self.module = c_void_p()
        cu("cuModuleLoadData", byref(self.module), code)
        self.buffers: dict[str, int] = {}

    def allocate(self, name: str, size: int, contents: bytes = b"") -> None:
        memory = c_uint64()
        cu("cuMemAlloc_v2", byref(memory), c_size_t(max(size, 1)))
        if contents:
            cu("cuMemcpyHtoD_v2", memory, contents, c_size_t(size))
        self.buffers[name] = memory.value

    def address(self, array: Any) -> c_uint64:
        return c_uint64(self.buffers[array["buffer"]] + array.get("offset", 0))

    def read(self, array: Any) -> bytes:
        contents = ctypes.create_string_buffer(array["bytes"])
        cu("cuMemcpyDtoH_v2", contents, self.address(array), c_size_t(array["bytes"]))
        return contents.raw

    def run(self, steps: list[Any]) -> None:
        for step in steps:
            getattr(self, step["op"])(step)

    def launch(self, step: Any) -> None:
        kernel, shared = c_void_p(), step["shared_bytes"]
        cu("cuModuleGetFunction", byref(kernel), self.module, step["kernel"].encode())
        cu("cuFuncSetAttribute", kernel, MAX_DYNAMIC_SHARED_SIZE_BYTES, shared)
        values: list[Any] = [*map(self.address, step["pointers"]), *map(c_int32, step["scalars"])]
        parameters = (c_void_p * len(values))(*map(ctypes.addressof, values))
        cu("cuLaunchKernel", kernel, *step["grid"], *step["block"], shared, None, parameters, None)

    def copy(self, step: Any) -> None:
        source, destination = self.address(step["from"]), self.address(step["to"])
        if source.value != destination.value:
            cu("cuMemcpyDtoD_v2", destination, source, c_size_t(step["to"]["bytes"]))

    def goes_on(self, loop: Any, trips: int) -> bool:
        if "trip_count" in loop:
            return trips < loop["trip_count"]
        self.run(loop["condition"])
        return self.read(loop["flag"]) != b"\0"

    def loop(self, step: Any) -> None:
        buffers = self.buffers
        for pair in step["alternating"]:
            buffers[pair["current"]] = self.address(pair["home"]).value
            buffers[pair["next"]] = self.address(pair["spare"]).value
        trips = 0
        while self.goes_on(step, trips):
            self.run(step["body"])
            for pair in step["alternating"]:
                current, following = pair["current"], pair["next"]
                buffers[current], buffers[following] = buffers[following], buffers[current]
            trips += 1
        for pair in step["alternating"]:
            self.copy({"from": {"buffer": pair["current"]}, "to": pair["home"]})

    def branch(self, step: Any) -> None:
        value = int.from_bytes(self.read(step["selector"]), "little")
        number = int(value == 0) if step["selector"]["bytes"] == 1 else value
        self.run(step["branches"][min(number, len(step["branches"]) - 1)]["steps"])

    def host(self, step: Any) -> None:
        sys.exit(f"this launcher cannot run {step['hlo']}")


def main(code: Path, *files: Path) -> None:
    plan = json.loads(code.with_suffix(".json").read_text())
    if plan["version"] != 1 or len(files) != len(plan["arguments"]) + len(plan["results"]):
        sys.exit("the plan is of another version, or has another number of arrays")
    launcher = Launcher(code.read_bytes())
    launcher.allocate("scratch", plan["scratch_bytes"])
    if plan["constant_bytes"] > 0:
        constants = code.with_suffix(".constants").read_bytes()
        launcher.allocate("constants", len(constants), constants)
    for array, file in zip(plan["arguments"], files, strict=False):
        if file.stat().st_size != array["bytes"]:
            sys.exit(f"{file} must have {array['bytes']} bytes")
        launcher.allocate(array["buffer"], array["bytes"], file.read_bytes())
    for array in plan["results"]:
        launcher.allocate(array["buffer"], array["bytes"])
    launcher.run(plan["steps"])
    for array, file in zip(plan["results"], files[len(plan["arguments"]) :], strict=True):
        file.write_bytes(launcher.read(array))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
