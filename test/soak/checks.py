"""What must hold at the end. Each check gives whether it does, and a line with its figures."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from statistics import median
from typing import Any

from commands import Span

Verdict = tuple[bool, str]
MIB = 1 << 20
MAX_GROWTH_BYTES = 2 * MIB
MAX_DESCRIPTOR_GROWTH = 12


@dataclass(frozen=True)
class Window:
    seq: int
    start_ns: int
    end_ns: int
    cpu_samples: int


@dataclass(frozen=True)
class Reading:
    memory_bytes: int
    descriptors: int
    threads: int
    spare_threads: int


def _early_and_late(values: list[int], summary: Callable[[list[int]], float] = median) -> tuple[float, float]:
    """Of the second and the last quarter. In the first, caches fill."""
    quarter = max(len(values) // 4, 1)
    return summary(values[quarter : 2 * quarter] or values), summary(values[-quarter:])


def memory_is_flat(readings: list[Reading], peak_bytes: int, limit_bytes: int) -> Verdict:
    early, late = _early_and_late([reading.memory_bytes for reading in readings])
    text = f"memory: {early / MIB:.1f} MiB early, {late / MIB:.1f} late, {peak_bytes / MIB:.1f} at the peak"
    return late - early <= MAX_GROWTH_BYTES and peak_bytes <= limit_bytes, text


def descriptors_are_flat(readings: list[Reading]) -> Verdict:
    early, late = _early_and_late([reading.descriptors for reading in readings])
    threads = _early_and_late([reading.threads for reading in readings])
    # One lingers for two seconds after each job, so their median goes by chance. One that is stuck raises the least.
    spare = _early_and_late([reading.spare_threads for reading in readings], min)
    text = f"descriptors: {early:.0f} early, {late:.0f} late; threads: {threads[0]:.0f} and {threads[1]:.0f}"
    text += f"; spare threads, at the least: {spare[0]} and {spare[1]}"
    return late - early <= MAX_DESCRIPTOR_GROWTH and threads[1] <= threads[0] and spare[1] <= spare[0], text


def windows_tile(windows: list[Window], pauses: list[tuple[Span, Span]], next_seq: int) -> Verdict:
    windows = sorted(windows, key=lambda window: window.seq)
    missing = sorted(set(range(next_seq)) - {window.seq for window in windows})
    gaps = [(before, after) for before, after in pairwise(windows) if before.end_ns != after.start_ns]
    unasked = [
        after.seq
        for before, after in gaps
        if before.end_ns > after.start_ns
        or not any(began.holds(before.end_ns) and ended.holds(after.start_ns) for began, ended in pauses)
    ]
    text = f"windows: {len(windows)} of {next_seq}, with {len(gaps)} pauses"
    text += f"; missing: {missing[:10]}" if missing else ""
    text += f"; a gap or overlap that nobody asked for before: {unasked[:10]}" if unasked else ""
    return len(windows) == next_seq and not missing and not unasked, text


def batches_add_up(status: dict[str, Any], sink: dict[str, Any], received: dict[int, int]) -> Verdict:
    text = f"batches: {status['batches']} built, {len(received)} received, {sink['dropped']} counted as dropped"
    return status["batches"] == len(received) + sink["dropped"] and sink["delivered"] == len(received), text


def samples_add_up(
    status: dict[str, Any], sink: dict[str, Any], received: dict[int, int], windows: list[Window]
) -> Verdict:
    counters = status["counters"]
    taken = counters["cpu"]["samples"] + counters["cpu"]["lost"]
    dropped = sink["dropped_cpu_samples"] + counters["profiler"]["cpu_samples_dropped"]
    delivered = sum(received.values())
    unlike = [window.seq for window in windows if received.get(window.seq, window.cpu_samples) != window.cpu_samples]
    text = f"CPU samples: {taken} taken, {delivered} received, {dropped} counted as dropped"
    text += f"; unlike their batch.json: {unlike[:10]}" if unlike else ""
    return 0 < taken == delivered + dropped and not unlike, text
