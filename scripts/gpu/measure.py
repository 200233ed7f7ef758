"""usage: measure.py gpu|cpu|none

The process that runs workloads, with XLA on that platform. It answers each line of JSON on standard
input with one on standard output, so that its parent can put a time limit on each.

Both sides read the same device buffers. Each is timed over batches of calls that follow each other
without a wait, so the host's part of a call is hidden behind the device's part of the one before.
The sides take turns, and so see the same clocks and temperatures.
"""

import array
import json
import math
import os
import statistics
import sys
import time
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from device import Device, Program
from kernel_trace import KernelTrace

Run = Callable[[int], None]  # Makes so many calls, and waits for them.


class HloccSide:
    def __init__(self, device: Device, library: Path, arguments: list[int]) -> None:
        self._device, self._program = device, Program(device, library, arguments)

    def run(self, calls: int) -> None:
        for _ in range(calls):
            self._program.start()
        self._device.wait()

    def results(self) -> list[int]:
        return self._program.results


class XlaSide:
    def __init__(self, executable: Any, arguments: list[Any], address_of: Any) -> None:
        self._executable, self._arguments, self._address_of = executable, arguments, address_of
        self._results: list[Any] = []

    def run(self, calls: int) -> None:
        for _ in range(calls):
            self._results = []  # So that each call gets the same memory, and its graphs stay valid.
            self._results = self._executable.execute(self._arguments)
        self._results[-1].block_until_ready()

    def results(self) -> list[int]:
        return [self._address_of(result) for result in self._results]


def seconds_for_each(run: Run, calls: int) -> float:
    start = time.perf_counter()
    run(calls)
    return (time.perf_counter() - start) / calls


class Worker:
    def __init__(self, platform: str) -> None:
        self._device = Device()
        self._executables: dict[str, Any] = {}
        self._xla: Any = None
        if platform != "none":
            from xla import Xla

            self._xla = Xla(platform)

    @cached_property
    def _trace(self) -> KernelTrace:
        """It slows every later launch, so profiles should come after all timings."""
        return KernelTrace()

    def _sides(self, request: Any) -> dict[str, HloccSide | XlaSide]:
        """Warmed up: the second call of each makes its graphs."""
        device, stem, path = self._device, request["libraries"], request["executable"]
        inputs = Program(device, Path(f"{stem}.inputs.so"), [])
        inputs.start()
        device.wait()
        sides: dict[str, HloccSide | XlaSide] = {}
        if request["with_hlocc"]:
            sides["hlocc"] = HloccSide(device, Path(f"{stem}.so"), inputs.results)
        if path is not None:
            if path not in self._executables:
                self._executables[path] = self._xla.load(Path(path))
            places = zip(inputs.results, inputs.result_bytes, request["arguments"], strict=True)
            arguments = [self._xla.borrow(device, at, size, *shape) for at, size, shape in places]
            address_of = partial(self._xla.address_of, device)
            sides["xla"] = XlaSide(self._executables[path], arguments, address_of)
        for side in sides.values():
            side.run(3)
        return sides

    def _sketch(self, stem: str, results: list[int]) -> list[list[float]]:
        program = Program(self._device, Path(f"{stem}.sketch.so"), results)
        program.start()
        places = zip(program.results, program.result_bytes, strict=True)
        return [array.array("f", self._device.read(*place)).tolist() for place in places]

    def _time(self, request: Any) -> dict[str, Any]:
        sides = self._sides(request)
        calls = {
            name: math.ceil(request["batch_seconds"] / seconds_for_each(side.run, 1))
            for name, side in sides.items()
        }
        times: dict[str, list[float]] = {name: [] for name in sides}
        for _ in range(request["batches"]):
            for name, side in sides.items():
                times[name].append(1e6 * seconds_for_each(side.run, calls[name]))
        return {
            name: {
                "us": statistics.median(times[name]),
                "batches_us": times[name],
                "sketch": self._sketch(request["libraries"], side.results()),
            }
            for name, side in sides.items()
        }

    def _profile(self, request: Any) -> dict[str, Any]:
        trace = self._trace
        return {name: trace.profile(side.run, 3) for name, side in self._sides(request).items()}

    def answer(self, request: Any) -> dict[str, Any]:
        if request["task"] == "start":
            return {"jax": self._xla and self._xla.version}
        answer = self._time(request) if request["task"] == "time" else self._profile(request)
        self._device.free_all()
        return answer


def main(platform: str) -> None:
    """An error ends the process, since a kernel's fault leaves its CUDA context useless."""
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Libraries print too.
    worker = Worker(platform)
    for line in sys.stdin:
        print(json.dumps(worker.answer(json.loads(line))), file=answers, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
