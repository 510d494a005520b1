"""Where the built programs are. QUARTET_BUILD_DIR names another build folder."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("QUARTET_BUILD_DIR", ROOT / "build")).resolve()
QUARTET = BUILD / "quartet"
SHIM = BUILD / "libquartet_alloc.so"
WORKLOADS = BUILD / "workloads"


class Unavailable(Exception):
    """This host lacks something. A test or a benchmark that meets this is skipped, with the reason."""


def workload(name: str) -> Path:
    """A program or library of test/workloads, by its file name."""
    path = WORKLOADS / name
    excuse = WORKLOADS / f"{name}.unavailable"
    if excuse.exists():
        raise Unavailable(f"{name} was not built: {excuse.read_text().strip()}")
    if not path.exists():
        raise FileNotFoundError(f"{path} is not built; run: ninja -C {BUILD} workloads")
    return path


def line_with(source: Path, text: str) -> int:
    """The number of the one line that has this text."""
    (number,) = (n for n, line in enumerate(source.read_text(encoding="utf-8").splitlines(), 1) if text in line)
    return number
