"""Batch folders with known contents, written without Quartet."""

import gzip
import json
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from support.batches import KINDS, SAMPLE_TYPES
from support.protobuf import encode_fields, encode_varint

SECOND_NS = 10**9
PERIOD_TYPES = {
    "cpu": "cpu/nanoseconds",
    "alloc": "space/bytes",
    "lock": "contentions/count",
    "offcpu": "off_cpu/nanoseconds",
}


@dataclass
class Row:
    stack: Sequence[str]  # leaf first
    values: Sequence[int]
    labels: dict[str, str | int]


def encode_profile(kind: str, rows: Sequence[Row], start_ns: int, duration_ns: int) -> bytes:
    """Rows with fewer values than today's give a profile with fewer types, as release 0.1 wrote allocations."""
    types = SAMPLE_TYPES[kind][: len(rows[0].values) if rows else None]
    strings = {"": 0}
    functions: dict[str, int] = {}

    def text(value: str) -> int:
        return strings.setdefault(value, len(strings))

    def value_type(name: str) -> bytes:
        return encode_fields(*((key, text(part)) for key, part in enumerate(name.split("/"), 1)))

    def label(key: str, value: str | int) -> bytes:
        return encode_fields((1, text(key)), (3, value) if isinstance(value, int) else (2, text(value)))

    fields: list[tuple[int, int | bytes]] = [(1, value_type(name)) for name in types]
    for row in rows:
        ids = b"".join(encode_varint(functions.setdefault(name, len(functions) + 1)) for name in row.stack)
        labels = ((3, label(key, value)) for key, value in row.labels.items())
        fields.append((2, encode_fields((1, ids), (2, b"".join(map(encode_varint, row.values))), *labels)))
    fields.append((3, encode_fields((1, 1), (5, text("/bin/made")), (7, 1))))
    for name, number in functions.items():
        fields.append((4, encode_fields((1, number), (2, 1), (3, 4096 + number), (4, encode_fields((1, number))))))
        fields.append((5, encode_fields((1, number), (2, text(name)))))
    fields += [(9, start_ns), (10, duration_ns), (11, value_type(PERIOD_TYPES[kind])), (12, 1)]
    return gzip.compress(encode_fields(*fields, *((6, string.encode()) for string in strings)), 1)


@dataclass
class MadeBatch:
    folder: Path
    seq: int
    start_ns: int
    end_ns: int
    rows: dict[str, list[Row]]

    def by_leaf(self, kind: str, index: int, **labels: str) -> Counter[str]:
        """The totals of one value, for each innermost function."""
        totals: Counter[str] = Counter()
        for row in self.rows[kind]:
            if labels.items() <= row.labels.items():
                totals[row.stack[0]] += row.values[index]
        return +totals


def usual_rows(services: Sequence[str] = ("shop",), stacks: int = 3, labels: dict[str, str] | None = None):
    """Each stack is seen in two threads, and no two values are equal."""
    rows: dict[str, list[Row]] = {kind: [] for kind in KINDS}
    holder = {"holder": "resize", "holder_state": "running", "holder_stack": "main;resize"}
    own_labels = {"cpu": {}, "alloc": {"source": "malloc"}, "lock": {"lock": "table_mutex", **holder}}
    value = 1000
    for kind in KINDS:
        for pid, service in enumerate(services, 100):
            for number in range(stacks):
                for tid in (1, 2):
                    common = {"pid": pid, "tid": tid, "comm": "made", "thread_name": f"worker-{tid}"}
                    own = own_labels.get(kind, {"wait": ("disk", "timer")[number % 2]})
                    value += 6
                    values = range(value, value + len(SAMPLE_TYPES[kind]))
                    all_labels = {**common, "service_name": service, **own, **(labels or {})}
                    rows[kind].append(Row([f"{kind}_leaf_{number}", "serve", "main"], values, all_labels))
    return rows


def write_batch(parent: Path, seq: int, rows: dict[str, list[Row]] | None = None, age_s: float = 120) -> MadeBatch:
    """A window of one second that began `age_s` ago, less a second for each step of `seq`."""
    rows = usual_rows() if rows is None else rows
    start_ns = time.time_ns() + int((seq - age_s) * SECOND_NS)
    folder = parent / f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime(start_ns // SECOND_NS))}-{seq:06}"
    folder.mkdir(parents=True)
    for kind, own in rows.items():
        (folder / f"{kind}.pb.gz").write_bytes(encode_profile(kind, own, start_ns, SECOND_NS))
    manifest = {
        "format_version": 1,
        "seq": seq,
        "start_ns": start_ns,
        "end_ns": start_ns + SECOND_NS,
        "profiles": [f"{kind}.pb.gz" for kind in rows],
        "counters": {},
        "hostname": "node-7",
    }
    (folder / "batch.json").write_text(json.dumps(manifest))
    return MadeBatch(folder, seq, start_ns, start_ns + SECOND_NS, rows)
