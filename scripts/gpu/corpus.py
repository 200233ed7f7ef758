"""The stage `corpus`: thousands of modules, a few hundred to a process.

A folder with a manifest.json has cases with known results:

  {"cases": {NAME: {"result_types": ["f32"], "tolerances": ["exact" or {"rtol", "atol"}]}}}

Each has NAME.hlo, NAME.out.npz, and NAME.in.npz if it takes arguments. Any other .hlo file is
compared with the interpreter, on random arguments.
"""

import json
import random
import re
import tarfile
from pathlib import Path
from typing import Any

from stage import HLOCC, ONE_QUEUE, PROCESSES, ROOT, Command, Stage, complaint, in_parallel

MODULES_FOR_A_PROCESS = 100
SECONDS_FOR_A_PROCESS = 60
Cases = dict[Path, Any]  # A module's entry in its manifest, or None.


def find_cases(folder: Path) -> Cases:
    for archive in list(folder.rglob("*.tar.xz")):
        with tarfile.open(archive) as tar:
            tar.extractall(archive.parent, filter="data")
    cases: Cases = dict.fromkeys(sorted(folder.rglob("*.hlo")))
    for manifest in folder.rglob("manifest.json"):
        for name, entry in json.loads(manifest.read_text()).get("cases", {}).items():
            if (manifest.parent / f"{name}.out.npz").exists():
                cases[manifest.parent / f"{name}.hlo"] = entry
    return cases


def numbers_in(array: Any, element_type: str) -> Any:
    """NumPy saves the types that it lacks as raw bytes."""
    import ml_dtypes

    if array.dtype.kind != "V":
        return array
    kind, bits, variant = re.findall(r"([a-z]+)(\d+)(.*)", element_type)[0]
    prefix = {"s": "int", "u": "uint", "f": "float", "bf": "bfloat"}[kind]
    flat = array.reshape(-1)
    if int(bits) < 8:
        flat = flat.view("uint8") & (2 ** int(bits) - 1)
    typed = flat.view(getattr(ml_dtypes, f"{prefix}{bits}_{variant}".rstrip("_")))
    return typed.reshape(array.shape)


def count_wrong(got: Any, want: Any, tolerance: Any) -> int:
    import numpy as np

    if want.dtype.kind in "biu":
        return int(np.count_nonzero(got != want))
    if tolerance == "exact":
        tolerance = {"rtol": 0, "atol": 0, "signed_zeros": True}
    with np.errstate(all="ignore"):
        g, w = (x.astype("complex128") for x in (got, want))
        g, w = (np.stack([x.real, x.imag]) for x in (g, w))
        size = np.hypot(*np.where(np.isfinite(w), w, 0))
        right = np.abs(g - w) <= tolerance["atol"] + tolerance["rtol"] * size
    right |= (g == w) | (np.isnan(g) & np.isnan(w))
    if tolerance.get("signed_zeros"):
        right &= (g != w) | (np.signbit(g) == np.signbit(w))
    return int(np.count_nonzero(~right.all(0)))


def difference(module: Path, entry: Any) -> str | None:
    import numpy as np

    with (
        np.load(module.with_suffix(".got.npz")) as got,
        np.load(module.with_suffix(".out.npz")) as want,
    ):
        if sorted(got) != sorted(want):
            return f"{len(got)} results rather than {len(want)}"
        for number, element_type in enumerate(entry["result_types"]):
            g, w = got[f"out{number}"], want[f"out{number}"]
            if (g.shape, g.dtype) != (w.shape, w.dtype):
                return f"out{number} is {g.dtype}{g.shape} rather than {w.dtype}{w.shape}"
            g, w = numbers_in(g, element_type), numbers_in(w, element_type)
            if wrong := count_wrong(g, w, entry["tolerances"][number]):
                return f"{wrong} of the {w.size} elements of out{number} are wrong"
    return None


def check_batch(stage: Stage, cases: Cases, modules: list[Path]) -> None:
    """A fault spoils the rest of its process. So the first module that gives no result is tried
    alone, and the others without one again together."""
    while modules:
        command: Command = [HLOCC, "run", "--target=gpu", "--input-suffix=.in.npz"]
        command += ["--output-suffix=.got.npz"]
        is_judged = cases[modules[0]] is None
        if is_judged:
            command.append("--reference=interpreter")
        status, text = stage.call([*command, *modules], SECONDS_FOR_A_PROCESS, ONE_QUEUE)
        verdicts = dict(re.findall(r"^(\S+): (ok|results differ.*)", text, re.MULTILINE))
        missing = []
        for module in modules:
            name = str(module.relative_to(ROOT / "corpora").with_suffix(""))
            if is_judged and (verdict := verdicts.get(str(module))):
                stage.record(name, None if verdict == "ok" else verdict)
            elif not is_judged and module.with_suffix(".got.npz").exists():
                stage.record(name, difference(module, cases[module]))
            elif len(modules) == 1 and status is not None:
                stage.record(name, complaint(text))
            else:
                missing.append(module)
        if status is None or not missing:
            return
        check_batch(stage, cases, missing[:1])
        modules = missing[1:]


def check_corpus(stage: Stage) -> None:
    cases = find_cases(ROOT / "corpora")
    if not cases:
        stage.skipped = "none is packed"
    for old in (ROOT / "corpora").rglob("*.got.npz"):
        old.unlink()
    # Any start of a shuffled list is a fair sample.
    modules = random.Random(0).sample(list(cases), len(cases))
    if not stage.report.results["has_lapack"]:
        modules = [m for m in modules if "lapack_" not in m.read_text(errors="replace")]
    stage.planned = len(modules)
    batches = [
        kind[first : first + MODULES_FOR_A_PROCESS]
        for kind in ([m for m in modules if cases[m]], [m for m in modules if not cases[m]])
        for first in range(0, len(kind), MODULES_FOR_A_PROCESS)
    ]
    in_parallel(lambda batch: check_batch(stage, cases, batch), batches, max(PROCESSES // 2, 1))
