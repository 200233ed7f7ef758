"""Small kernels for what Triton and CUTLASS do not show, or the manual does not say. Each gives
bytes, or a fault, that must be the same on the simulator and on a card."""

import itertools
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field

import numpy as np
from driver import Array, Device, DriverError, Launch, word

IMAGE = 32768  # The bytes of shared memory that a probe starts with, and shows.
SIZES = [
    1,
    2,
    4,
    4,
    8,
    8,
    2,
    4,
    8,
    2,
    4,
    4,
    4,
]  # Of a tensor map's elements, by the host's numbers.
SPECIAL_FLOATS = [
    *(0x3F800FFF, 0x3F801000, 0x3F803000, 0xBF801000, 0xBF801001, 0x7F7FFFFF, 0x7F800000),
    *(0xFF800000, 0x7F800001, 0x7FC00000, 0xFFFFFFFF, 0x7FA02000, 0x00000001, 0x00001001),
    *(0x80003000, 0x007FFFFF, 0x80000000, 0x00400000),
]


def _for_each_word(body: str) -> str:
    """In the body, %r1 is a word's address in shared memory and %d0 that in `data`."""
    return f"""{{ shl.b32 %r0, %t, 2;
        MORE: add.u32 %r1, %image, %r0; mad.wide.u32 %d0, %r0, 1, %data; {body}
        add.u32 %r0, %r0, 512; setp.lt.u32 %p0, %r0, {IMAGE}; @%p0 bra MORE; }}"""


def _run(device: Device, body: str, image: Array, tensor_map: bytes = bytes(128)) -> Array:
    """Copies `image` to shared memory, runs `body` on 128 threads, and returns what is there."""
    ptx = f""".version 8.4 .target sm_90a .address_size 64
        .extern .shared .align 1024 .b8 image[];
        .visible .entry probe(.param .u64 data, .param .align 64 .b8 map[128]) {{
        .reg .pred %p<2>, %first; .reg .b32 %r<4>, %s<64>, %t, %image;
        .reg .b64 %d<3>, %data, %map;
        mov.u32 %t, %tid.x; setp.eq.u32 %first, %t, 0; mov.u32 %image, image;
        ld.param.u64 %data, [data]; mov.b64 %map, map; cvta.param.u64 %map, %map;
        @%first mbarrier.init.shared.b64 [image+{IMAGE}], 1;
        {_for_each_word("ld.u32 %r2, [%d0]; st.shared.u32 [%r1], %r2;")}
        fence.proxy.async; bar.sync 0; {body} bar.sync 0;
        {_for_each_word("ld.shared.u32 %r2, [%r1]; st.u32 [%d0], %r2;")} }}"""
    data = device.upload(image)
    device.run(ptx, Launch("probe", (1, 1, 1), 128, IMAGE + 8, [word(data, 8), tensor_map]))
    return device.download(data, [IMAGE // 4], np.uint32)


@dataclass
class Product:
    """A wgmma of small integers, wherever its descriptors point."""

    swizzle: int = 1
    transposed: int = 0
    start: int = 0
    element: str = "f16"
    signs: str = "1, 1"

    def __call__(self, device: Device) -> Array:
        random = np.random.default_rng(0)
        image: Array = random.integers(-3, 4, IMAGE // 2).astype(np.float16)
        shape, options = "k16", f", {self.transposed}, {self.transposed}"
        if self.element == "tf32":
            whole = random.integers(1, 8, IMAGE // 4).astype(np.float32).view(np.uint32)
            image = whole | random.integers(0, 1 << 13, IMAGE // 4, np.uint32)
            shape, options = "k8", ""
        descriptor = self.start // 16 | 128 << 16 | 64 << 32 | self.swizzle << 62
        sums = [f"%s{i}" for i in range(64)]
        stores = [f"st.shared.u32 [%r0+{4 * i}], {name};" for i, name in enumerate(sums)]
        body = f"""bfe.u32 %r0, %image, 4, 14; cvt.u64.u32 %d1, %r0; add.u64 %d1, %d1, {descriptor};
            add.u64 %d2, %d1, 512; wgmma.fence.sync.aligned;
            wgmma.mma_async.sync.aligned.m64n128{shape}.f32.{self.element}.{self.element}
                {{{", ".join(sums)}}}, %d1, %d2, 0, {self.signs}{options};
            wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0; bar.sync 0;
            mad.lo.u32 %r0, %t, 256, %image; {" ".join(stores)}"""
        return _run(device, body, image)


@dataclass
class Box:
    """A load or a store of part of an array, whose rows are 512 bytes apart."""

    stores: bool = False
    element: int = 7
    sizes: list[int] = field(default_factory=lambda: [37, 20])
    box: list[int] = field(default_factory=lambda: [32, 8])
    corner: list[int] = field(default_factory=lambda: [0, 0])
    steps: list[int] = field(default_factory=lambda: [1, 1])
    swizzle: int = 0
    fill: int = 0
    start: int = 0

    def __call__(self, device: Device) -> Array:
        image, array = np.random.default_rng(0).integers(0, 1 << 32, (2, IMAGE // 4), np.uint32)
        image[: len(SPECIAL_FLOATS)] = array[-len(SPECIAL_FLOATS) :] = SPECIAL_FLOATS
        array = array[::-1]
        address = device.upload(array)
        layout = (self.sizes, [512], self.box, self.swizzle, self.steps, self.fill)
        tensor_map = device.tensor_map(address, self.element, *layout)
        tile, tensor = f"[image+{self.start}]", f"[%map, {{{self.corner[0]}, {self.corner[1]}}}]"
        if self.stores:
            body = f"""@%first cp.async.bulk.tensor.2d.global.shared::cta.bulk_group
                {tensor}, {tile}; cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"""
            _run(device, body, image, tensor_map)
            return device.download(address, array.shape, array.dtype)
        size = SIZES[self.element] * self.box[0] * -(-self.box[1] // self.steps[1])
        full = f"[image+{IMAGE}]"
        # If the count of bytes is wrong, this gives up rather than hang the card.
        body = f"""@%first mbarrier.arrive.expect_tx.shared.b64 _, {full}, {size};
            @%first cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes
                {tile}, {tensor}, {full}; mov.u32 %r0, 0;
            AGAIN: mbarrier.test_wait.parity.shared.b64 %p0, {full}, 0; add.u32 %r0, %r0, 1;
            setp.lt.and.u32 %p1, %r0, 20000, !%p0; @%p1 bra AGAIN;
            @!%p0 st.u32 [%data], 0; @!%p0 ret;"""
        return _run(device, body, image, tensor_map)


Probe = Callable[[Device], Array]


def _probes() -> Iterator[Probe]:
    for swizzle, transposed, start in itertools.product(range(4), range(2), [0, 32, 384]):
        if start != 32 or not transposed:
            yield Product(swizzle, transposed, start)
    yield Product(element="tf32")
    yield Product(signs="-1, 1")
    for stores in False, True:
        for swizzle in 1, 2, 3:
            yield Box(stores, box=[4 << swizzle, 11], swizzle=swizzle, start=384)
            yield Box(stores, box=[2 << swizzle, 11], swizzle=swizzle)
        for element in 7, 10, 11, 12:
            yield Box(stores, element)
        yield Box(stores, corner=[16, 15])
        yield Box(stores, element=0, corner=[16, 15])
        yield Box(stores, steps=[1, 3])
        yield Box(stores, corner=[-4, -3])
    for element in 6, 7, 8, 9, 11:
        yield Box(element=element, corner=[16, 15], fill=1)
    yield Box(steps=[2, 1])
    yield Box(corner=[1, 0])
    yield Box(start=64)


def _until_fault(library: str, probes: list[Probe]) -> list[Array]:
    """Their outcomes. The last may be the text of a fault, which on a card spoils the process."""
    outcomes = []
    with Device(library) as device:
        for probe in probes:
            try:
                outcomes.append(probe(device))
            except DriverError as error:
                return [*outcomes, str(error)]
    return outcomes


def _outcomes(library: str, probes: list[Probe]) -> list[Array]:
    outcomes: list[Array] = []
    while len(outcomes) < len(probes):
        with ProcessPoolExecutor(1) as child:
            outcomes += child.submit(_until_fault, library, probes[len(outcomes) :]).result()
    return outcomes


def _describe(outcome: Array, places: Array) -> str:
    if isinstance(outcome, str):
        return outcome
    return " ".join(f"{place}:{outcome[place]:08x}" for place in places[:20]) or "no fault"


def compare(simulator: str, driver: str, only: str) -> bool:
    probes = [probe for probe in _probes() if re.search(only, str(probe))]
    both = _outcomes(driver, probes), _outcomes(simulator, probes)
    failures = 0
    for probe, real, simulated in zip(probes, *both, strict=True):
        faults = isinstance(real, str) + isinstance(simulated, str)
        places = [] if faults else np.flatnonzero(real != simulated)
        differs = faults == 1 or len(places) > 0
        print(f"{'DIFFERS' if differs else 'faults' if faults else 'same':8}{probe}")
        if differs:
            print(f"  card:      {_describe(real, places)}")
            print(f"  simulator: {_describe(simulated, places)}")
        failures += differs
    print(f"{len(probes)} probes: {failures} failures")
    return failures == 0 and len(probes) > 0
