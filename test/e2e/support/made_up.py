"""Writes profiles and batches whose contents a test chooses, so that it knows every right answer."""

import gzip
import json
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from support.batches import SAMPLE_TYPES
from support.protobuf import encode_field, encode_fields, encode_varint
from support.samples import KERNEL_MAPPING

SECOND = 10**9
MILLISECOND = 10**6
MIB = 2**20
START_NS = 1_767_268_800 * SECOND  # 2026-01-01 12:00:00 UTC
MODULES = {
    "kernel": KERNEL_MAPPING,
    "libc": "/usr/lib/libc.so.6",
    "python": "[python]",
    "cpython": "/bin/python3.11",
    "java": "[java]",
    "anon": "[anon]",
    "zlib": "/usr/lib/x86_64-linux-gnu/libz.so.1",
}

Labels = Mapping[str, str | int]
Row = tuple[Sequence[str], Sequence[int], Labels]
"""A stack from its root, its values and its labels. A frame is "name", or "module`name" with a key of MODULES.
A tab and a source file may follow."""


def _message(*values: int | bytes) -> bytes:
    return encode_fields(*enumerate(values, 1))


def _number(table: dict[Any, int], key: Hashable) -> int:
    return table.setdefault(key, len(table))


def encode_time(start_ns: int, duration_ns: int) -> bytes:
    return encode_field(9, start_ns) + encode_field(10, duration_ns)


def encode_profile(sample_types: Sequence[str], rows: Iterable[Row], start_ns: int = 0, duration_ns: int = 0) -> bytes:
    """Plain bytes. Each function lies in service.c unless it names a file, and its frame at line 42."""
    strings: dict[str, int] = {"": 0}
    frames: dict[str, int] = {"": 0}
    modules: dict[str, int] = {"": 0}

    @cache
    def label(key: str, value: str | int) -> bytes:
        text, number = (0, value) if isinstance(value, int) else (_number(strings, value), 0)
        return encode_field(3, _message(_number(strings, key), text, number))

    types = [_message(*(_number(strings, part) for part in name.split("/"))) for name in sample_types]
    parts = [encode_field(1, encoded) for encoded in types]
    for stack, values, labels in rows:
        ids = b"".join(encode_varint(_number(frames, frame)) for frame in reversed(stack))
        numbers = _message(ids, b"".join(map(encode_varint, values)))
        parts.append(encode_field(2, numbers + b"".join(label(*item) for item in labels.items())))
    for frame, frame_id in list(frames.items())[1:]:
        key, _, name = frame.rpartition("`")
        name, file = name.split("\t/") if "\t/" in name else (name, "")
        module = "" if frame.startswith("[") else MODULES.get(key, "/srv/service")
        parts.append(
            encode_field(4, _message(frame_id, _number(modules, module), 0x1000 + frame_id, _message(frame_id, 42)))
        )
        parts.append(
            encode_field(
                5, _message(frame_id, _number(strings, name), 0, _number(strings, f"/{file}" if file else "service.c"))
            )
        )
    for module, module_id in list(modules.items())[1:]:
        parts.append(encode_field(3, _message(module_id, 0x1000, 2**32, 0, _number(strings, module), 0, 1, 1, 1, 1)))
    parts += [encode_field(6, text.encode(errors="surrogateescape")) for text in strings]
    return b"".join([*parts, encode_field(11, types[-1]), encode_time(start_ns, duration_ns) if start_ns else b""])


def write_batch(
    parent: Path,
    seq: int,
    profiles: Mapping[str, Iterable[Row]],
    period_ns: int = 10 * SECOND,
    profiles_listed: Iterable[str] = SAMPLE_TYPES,
    **manifest: Any,
) -> Path:
    """Window number `seq` after START_NS. A profile that is not given is empty. A wait may leave out task_wait."""
    start_ns = START_NS + seq * period_ns
    folder = parent / f"batch-{seq:06}"
    folder.mkdir(parents=True)
    for kind, sample_types in SAMPLE_TYPES.items():
        rows = profiles.get(kind, ())
        if kind == "offcpu":
            rows = [(stack, [*values, 0][: len(sample_types)], labels) for stack, values, labels in rows]
        plain = encode_profile(sample_types, rows, start_ns, period_ns)
        (folder / f"{kind}.pb.gz").write_bytes(gzip.compress(plain, 1))
    facts = {"format_version": 1, "seq": seq, "start_ns": start_ns, "end_ns": start_ns + period_ns, "hostname": "web-1"}
    facts |= {"profiles": [f"{kind}.pb.gz" for kind in profiles_listed], "counters": {}, "coverage": []}
    (folder / "batch.json").write_text(json.dumps(facts | manifest))
    return folder


def thread(tid: int, name: str, pid: int = 100, comm: str = "shop") -> dict[str, str | int]:
    return {"pid": pid, "tid": tid, "comm": comm, "thread_name": name}


CONVOY_WINDOW = 3
FUTEX = ["libc`syscall", "kernel`do_futex", "kernel`futex_wait"]


def shop_window(seq: int) -> dict[str, list[Row]]:
    """Ten seconds of four workers, a poller and 64 idle threads. Each worker runs for 3 s, waits 1 s for a pool and
    reads a socket for the rest, except that in one window 5 s of that goes to a lock. 1 MiB leaks per window."""
    profiles: dict[str, list[Row]] = {kind: [] for kind in SAMPLE_TYPES}
    convoy_s = 5 if seq == CONVOY_WINDOW else 0
    serve = ["libc`start_thread", "serve"]
    for tid in range(101, 105):
        worker = thread(tid, f"worker-{tid - 100}")
        profiles["cpu"] += [
            ([*serve, "checksum"], [200, 2 * SECOND], worker),
            ([*serve, "send_reply", "libc`write", "kernel`tcp_sendmsg"], [75, 750 * MILLISECOND], worker),
            ([*serve, "parse", "parse", "libc`memchr"], [25, 250 * MILLISECOND], worker),
        ]
        malloc = worker | {"source": "malloc"}
        profiles["alloc"] += [
            ([*serve, "render", "zmalloc", "libc`malloc"], [1000, 50 * MIB, 0, 0, 0, 0], malloc),
            ([*serve, "keep_session", "libc`malloc"], [1, MIB // 4, seq + 1, (seq + 1) * MIB // 4, 0, 0], malloc),
            ([*serve, "fill_cache", "libc`malloc"], [0, 0, 10, 5 * MIB, 0, 0], malloc),
        ]
        pool = [*serve, "borrow_connection", "libc`pthread_cond_wait", *FUTEX]
        socket = [*serve, "read_reply", "libc`recv", "kernel`sk_wait_data"]
        profiles["offcpu"] += [
            (pool, [50, SECOND], worker | {"wait": "condition"}),
            (socket, [500, (6 - convoy_s) * SECOND], worker | {"wait": "network"}),
        ]
        if convoy_s:
            lock = [*serve, "read_config", "libc`pthread_mutex_lock", *FUTEX]
            holder = {"holder": "reload_config", "holder_state": "waiting", "lock": "config_lock"}
            holder["holder_stack"] = "main;on_signal;reload_config;nanosleep"
            profiles["lock"].append((lock, [1, convoy_s * SECOND], worker | holder))
            profiles["offcpu"].append((lock, [1, convoy_s * SECOND], worker | {"wait": "lock"}))
    poller = thread(105, "poller") | {"wait": "poll"}
    profiles["offcpu"].append((["poll_clients", "libc`epoll_wait"], [200, 10 * SECOND], poller))
    for tid in range(200, 264):
        spare = thread(tid, "spare") | {"wait": "condition"}
        profiles["offcpu"].append((["wait_for_job", "libc`pthread_cond_wait", *FUTEX], [0, 10 * SECOND], spare))
    return profiles


def write_shop(folder: Path, windows: int = 6, **manifests: Mapping[int, Any]) -> Path:
    """Each keyword is a field of batch.json, with its value for some windows."""
    for seq in range(windows):
        write_batch(folder, seq, shop_window(seq), **{key: of[seq] for key, of in manifests.items() if seq in of})
    return folder


def write_stalled_shop(folder: Path) -> Path:
    """The shop, with a long wait in the convoy's window, a long run in window 1, and a deadlock from window 4."""
    wait = thread(101, "worker-1") | {"title": "shop: checkout", "wait": "lock"}
    wait |= {"start_ns": START_NS + 32_500 * MILLISECOND, "duration_ns": 5 * SECOND}
    wait["stack"] = ["futex_wait", "pthread_mutex_lock", "read_config", "serve"]
    run = thread(102, "worker-2") | {"start_ns": START_NS + 11 * SECOND, "duration_ns": 285 * MILLISECOND}
    run["stack"] = ["list_keys", "serve"]
    cycle = [
        {"pid": 100, "tid": tid, "thread_name": name, "lock": lock, "holder_tid": 601 - tid}
        | {"stack": ["pthread_mutex_lock", name, "main"]}
        for tid, name, lock in [(300, "debit", "ledger_lock"), (301, "credit", "account_lock")]
    ]
    return write_shop(
        folder,
        longest_waits={CONVOY_WINDOW: [wait]},
        longest_runs={1: [run]},
        deadlocks={4: [{"threads": cycle}], 5: [{"threads": cycle[::-1]}]},
    )
