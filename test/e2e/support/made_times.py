"""Writes batches with times, from proto/times.proto and without Quartet."""

import gzip
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from support.batches import KINDS
from support.made_up import FUTEX, MIB, MILLISECOND, SECOND, START_NS, Row, thread, write_batch
from support.protobuf import encode_fields, encode_varint


class Event(NamedTuple):
    start_ms: float
    length_ms: float = 0
    weight_ms: float = 0
    waker: int = 0


TimedRow = tuple[Row, Sequence[Event]]
"""Rows that are given one and the same list share it."""


def _packed(numbers: Iterable[float], scale: int = 1) -> bytes:
    return b"".join(encode_varint(round(number * scale)) for number in numbers)


def _encode_times(rows: Sequence[TimedRow]) -> bytes:
    lists = {id(events): events for _, events in rows if events}
    numbers = [list(lists).index(id(events)) + 1 if events else 0 for _, events in rows]
    steps = [later - earlier for earlier, later in pairwise([0, *numbers])]
    every = [event for events in lists.values() for event in events]
    starts = [b.start_ms - a.start_ms for events in lists.values() for a, b in pairwise([Event(0), *events])]
    columns = [
        _packed(step << 1 ^ step >> 63 for step in steps),
        _packed(map(len, lists.values())),
        bytes(len(lists)),
        bytes(len(lists)),
        _packed(starts, 1000),
        _packed((event.length_ms for event in every), 1000),
        _packed((event.weight_ms or not event.length_ms for event in every), 1000),
        _packed(event.waker for event in every),
    ]
    return encode_fields(*enumerate(columns, 1))


def write_timed_batch(parent: Path, seq: int, profiles: Mapping[str, Sequence[TimedRow]], **manifest: Any) -> Path:
    folder = write_batch(parent, seq, {kind: [row for row, _ in rows] for kind, rows in profiles.items()}, **manifest)
    times = encode_fields(*((KINDS.index(kind) + 1, _encode_times(rows)) for kind, rows in profiles.items()))
    (folder / "times.gz").write_bytes(gzip.compress(times))
    return folder


def _running(function: str, samples_ms: Iterable[float], labels: Mapping[str, str | int]) -> TimedRow:
    events = [Event(ms) for ms in samples_ms]
    return (["main", function], [len(events), len(events) * 10 * MILLISECOND], labels), events


def _waiting(stack: Sequence[str], events: Sequence[Event], labels: Mapping[str, str | int]) -> TimedRow:
    total_ms = sum(event.weight_ms or event.length_ms for event in events)
    count = sum((event.weight_ms or event.length_ms) / event.length_ms for event in events)
    return (["main", *stack], [round(count), round(total_ms * MILLISECOND)], labels), events


def timed_window() -> dict[str, list[TimedRow]]:
    """Ten seconds. In each 100 ms a worker computes for 20 and reads for 80, except that it rebuilds an index from 2 s
    to 2.3 s, and from 5 s to 5.5 s waits for the lock of a reloader, and then 100 ms for a CPU. A poller's short waits
    are drawn, a spare thread sleeps throughout, and a task's waits have no times."""
    worker, reloader, poller = thread(101, "worker"), thread(102, "reloader"), thread(103, "poller")
    usual_ms = [ms for ms in range(0, 10_000, 100) if not (2000 <= ms < 2300 or 5000 <= ms < 5600)]
    locking = ["read_config", "libc`pthread_mutex_lock", *FUTEX]
    pauses = [Event(0, 5000), Event(5500, 4500)]
    polls = [Event(ms + 500, 1, 1000) for ms in range(0, 10_000, 1000)]
    return {
        "cpu": [
            _running("parse", [ms + offset for ms in usual_ms for offset in (5, 15)], worker),
            _running("rebuild_index", range(2005, 2300, 10), worker),
            _running("reload_config", range(5005, 5500, 10), reloader),
        ],
        "alloc": [
            ((["main", "parse"], [91, 91 * MIB, 1, MIB, 0, 0], worker), [Event(ms + 10) for ms in usual_ms]),
            ((["main", "rebuild_index"], [3, 30 * MIB, 0, 0, 0, 0], worker), [Event(2001), Event(2100), Event(2299)]),
        ],
        "lock": [_waiting(locking, [Event(5000, 600)], worker | {"lock": "config_lock"})],
        "offcpu": [
            _waiting(["read_reply"], [Event(ms + 20, 80) for ms in usual_ms], worker | {"wait": "network"}),
            _waiting(locking, [Event(5000, 500, waker=102)], worker | {"wait": "lock"}),
            _waiting(locking, [Event(5500, 100)], worker | {"wait": "cpu"}),
            _waiting(["await_signal"], pauses, reloader | {"wait": "timer"}),
            _waiting(["poll_device"], polls, poller | {"wait": "disk"}),
            ((["main", "await_job"], [0, 10 * SECOND], thread(104, "spare") | {"wait": "condition"}), []),
            ((["main", "await_reply"], [0, 0, 20 * SECOND], {"pid": 100, "comm": "shop", "wait": "network"}), []),
        ],
    }


def write_timed_shop(folder: Path, windows: int = 2) -> Path:
    for seq in range(windows):
        run = thread(101, "worker") | {"start_ns": START_NS + (10 * seq + 2) * SECOND, "duration_ns": 320 * MILLISECOND}
        write_timed_batch(folder, seq, timed_window(), longest_runs=[run | {"stack": ["rebuild_index", "main"]}])
    return folder
