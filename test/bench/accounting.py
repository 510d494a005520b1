"""What a profiler costs: its own CPU time and memory, and those of its BPF programs and maps."""

import contextlib
import os
import resource
import struct
import time
from dataclasses import dataclass
from pathlib import Path

from support.paths import Unavailable
from support.processes import Process
from support.resources import bpf_call, parser_bytes

BPF_ENABLE_STATS = 32


class BpfRunTime:
    """Inside a `with` block, the kernel times every BPF program. That slows them a little."""

    def __enter__(self) -> None:
        try:
            self._fd = bpf_call(BPF_ENABLE_STATS, struct.pack("I", 0))
        except OSError as error:
            raise Unavailable(f"cannot time BPF programs: {error.strerror}") from error

    def __exit__(self, *exception: object) -> None:
        os.close(self._fd)


@dataclass
class Cost:
    process_s: float = 0
    bpf_s: float = 0
    resident_bytes: int = 0
    bpf_bytes: int = 0

    @property
    def cpu_s(self) -> float:
        return self.process_s + self.bpf_s

    @property
    def memory_bytes(self) -> int:
        return self.resident_bytes + self.bpf_bytes


def _fields(path: Path) -> dict[str, str]:
    try:
        lines = path.read_text(errors="replace").splitlines()
    except OSError:
        return {}
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def wait_and_account(process: Process, usage_file: Path) -> Cost:
    """Waits for a command that was started after timed(usage_file). BPF figures, and the memory of its
    parser, are read while it lives; the parser's CPU time comes with its own, since it waits for that child."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run_time_ns: dict[str, int] = {}
    bpf_bytes = helper_bytes = 0
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
    while process.returncode is None:
        locked_bytes = {}
        for pid in children.read_text().split():
            with contextlib.suppress(OSError):
                helper_bytes = max(helper_bytes, parser_bytes(int(pid), is_peak=True))
            for fields in map(_fields, _descriptors(pid)):
                if "run_time_ns" in fields:
                    run_time_ns[fields["prog_id"]] = int(fields["run_time_ns"])
                if "memlock" in fields:
                    locked_bytes[fields.get("prog_id"), fields.get("map_id")] = int(fields["memlock"])
        bpf_bytes = max(bpf_bytes, sum(locked_bytes.values()))
        time.sleep(0.1)
    process.finish()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    process_s = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return Cost(
        process_s, sum(run_time_ns.values()) / 1e9, int(usage_file.read_text()) * 1024 + helper_bytes, bpf_bytes
    )


def _descriptors(pid: str) -> list[Path]:
    try:
        return list(Path(f"/proc/{pid}/fdinfo").iterdir())
    except OSError:
        return []


def timed(usage_file: Path) -> list[object]:
    """A prefix for a command. A direct child's peak memory would start at that of this Python process."""
    return ["time", "--format", "%M", "--output", usage_file]


def count_bpf_links(pid: int) -> int:
    """How many BPF programs the process has attached, other than to perf events."""
    return sum("link_type" in _fields(path) for path in _descriptors(str(pid)))
