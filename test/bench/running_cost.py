"""What a profiler that is still running has cost so far."""

import time
from pathlib import Path

from accounting import Cost, _fields


def cost_so_far(pid: int, resident_field: str = "VmHWM") -> Cost:
    """Of a running process, its ended threads included. BPF time grows only inside a BpfRunTime block."""
    held = {(fields.get("prog_id"), fields.get("map_id")): fields for fields in _bpf_objects(pid)}
    process_clock = ~pid << 3 | 2  # as clock_getcpuclockid makes it
    return Cost(
        time.clock_gettime(process_clock),
        sum(seconds for _, seconds in bpf_runs(pid).values()),
        int(_fields(Path(f"/proc/{pid}/status"))[resident_field].split()[0]) * 1024,
        sum(int(fields["memlock"]) for fields in held.values()),
    )


def bpf_runs(pid: int) -> dict[str, tuple[int, float]]:
    """How often each BPF program of a process has run, and for how many seconds, by its id."""
    programs = (fields for fields in _bpf_objects(pid) if "run_time_ns" in fields)
    return {fields["prog_id"]: (int(fields["run_cnt"]), int(fields["run_time_ns"]) / 1e9) for fields in programs}


def _bpf_objects(pid: int) -> list[dict[str, str]]:
    return [fields for fields in map(_fields, Path(f"/proc/{pid}/fdinfo").iterdir()) if "memlock" in fields]
