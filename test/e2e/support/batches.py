"""Batch folders, as --output writes them."""

import json
from pathlib import Path
from typing import Any

from support.pprof import Profile, read_profile
from support.samples import Samples

SAMPLE_TYPES = {
    "cpu": ["samples/count", "cpu/nanoseconds"],
    "alloc": [
        *("alloc_objects/count", "alloc_space/bytes", "inuse_objects/count", "inuse_space/bytes"),
        *("touched_pages/count", "touched_space/bytes"),
    ],
    "lock": ["contentions/count", "delay/nanoseconds"],
    "offcpu": ["switches/count", "off_cpu/nanoseconds", "task_wait/nanoseconds"],
}
KINDS = list(SAMPLE_TYPES)
PROFILE_FILES = [f"{kind}.pb.gz" for kind in KINDS]


class Batch:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manifest: dict[str, Any] = json.loads((folder / "batch.json").read_text(encoding="utf-8"))
        self.seq: int = self.manifest["seq"]
        self.start_ns: int = self.manifest["start_ns"]
        self.end_ns: int = self.manifest["end_ns"]
        self.duration_ns = self.end_ns - self.start_ns
        self._profiles: dict[str, Profile] = {}

    def profile(self, kind: str) -> Profile:
        if kind not in self._profiles:
            self._profiles[kind] = read_profile(self.folder / f"{kind}.pb.gz")
        return self._profiles[kind]

    def samples(self, kind: str) -> Samples:
        return self.profile(kind).samples

    def counter(self, group: str, name: str) -> int:
        """`group` is a profile's kind, or "profiler"."""
        return self.manifest["counters"][group][name]

    def __repr__(self) -> str:
        return f"<batch {self.folder.name}>"


class Batches(list[Batch]):
    def samples(self, kind: str) -> Samples:
        return Samples(sample for batch in self for sample in batch.samples(kind))

    def counter(self, group: str, name: str) -> int:
        return sum(batch.counter(group, name) for batch in self)

    def coverage(self, **fields: object) -> list[dict[str, Any]]:
        """The entries of all batches' `coverage` that have these fields."""
        return [entry for batch in self for entry in batch.manifest["coverage"] if fields.items() <= entry.items()]


def load_batches(output: Path) -> Batches:
    """The finished batches, oldest first. Safe while Quartet is writing more."""
    folders = (path.parent for path in output.glob("[!.]*/batch.json"))
    return Batches(sorted(map(Batch, folders), key=lambda batch: batch.start_ns))
