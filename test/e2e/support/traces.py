"""Reads a trace with the schema that Perfetto publishes."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

from support.batches import Batches


@dataclass
class Slice:
    tid: int
    start_ns: int
    state: str
    annotations: dict[str, str]
    length_ns: int = 0
    function: str = ""
    stack: list[str] = field(default_factory=list)  # from the root


class ReadTrace:
    """Fails on a number that no earlier packet has defined, and on slices that overlap or stay open."""

    def __init__(self, path: Path) -> None:
        self.slices: list[Slice] = []
        self.wakes: list[tuple[int, int, int]] = []  # the waker, the woken thread, and the time
        self.tracks: dict[int, Any] = {}
        self._tables: dict[str, dict[int, Any]] = defaultdict(dict)
        self._open: dict[int, list[Slice]] = defaultdict(list)
        self._reached_ns: Counter[int] = Counter()
        self._flows: dict[int, int] = {}
        for packet in Trace.FromString(path.read_bytes()).packet:
            for table, entries in packet.interned_data.ListFields():
                self._tables[table.name] |= {entry.iid: entry for entry in entries}
            if packet.HasField("track_descriptor"):
                self.tracks[packet.track_descriptor.uuid] = packet.track_descriptor
            if packet.HasField("track_event"):
                self._add(packet.track_event, packet.timestamp)
        assert not self._flows
        assert not any(self._open.values())

    def _add(self, event: Any, time_ns: int) -> None:
        tid, opened = self.tracks[event.track_uuid].thread.tid, self._open[event.track_uuid]
        if event.type == TrackEvent.TYPE_INSTANT:
            self._flows |= dict.fromkeys(event.flow_ids, tid)
            self.wakes += [(self._flows.pop(flow), tid, time_ns) for flow in event.terminating_flow_ids]
            return
        assert time_ns >= self._reached_ns[event.track_uuid]
        self._reached_ns[event.track_uuid] = time_ns
        if event.type == TrackEvent.TYPE_SLICE_END:
            opened[-1].length_ns = time_ns - opened[-1].start_ns
            opened.pop()
            return
        tables = self._tables
        name = tables["event_names"][event.name_iid].name
        if not opened:
            self.slices.append(Slice(tid, time_ns, name, {}))
        else:
            frames = [tables["frames"][frame] for frame in tables["callstacks"][event.callstack_iid].frame_ids]
            assert all(frame.mapping_id in tables["mappings"] for frame in frames)
            opened[0].stack = [tables["function_names"][frame.function_name_id].str.decode() for frame in frames]
            opened[0].function = name
        opened.append(opened[0] if opened else self.slices[-1])
        for each in event.debug_annotations:
            value = tables["debug_annotation_string_values"][each.string_value_iid].str.decode()
            opened[0].annotations[tables["debug_annotation_names"][each.name_iid].name] = value

    def state_totals(self) -> Counter[tuple[int, str]]:
        totals: Counter[tuple[int, str]] = Counter()
        for each in self.slices:
            totals[each.tid, each.state] += each.length_ns
        return totals


def profile_totals(batches: Batches) -> Counter[tuple[int, str]]:
    """The same totals by thread and state, from the pprof files."""
    totals: Counter[tuple[int, str]] = Counter()
    for sample in batches.samples("cpu") + batches.samples("offcpu"):
        wait = str(sample.labels.get("wait", "running"))
        if "tid" in sample.labels:
            key = int(sample.labels["tid"]), "runnable" if wait == "cpu" else wait
            totals[key] += sample.values["cpu" if wait == "running" else "off_cpu"]
    return +totals


def worst_difference(totals: Counter[tuple[int, str]], truth: Counter[tuple[int, str]]) -> float:
    """Of any state, as a share of its thread's time."""
    of_thread: Counter[int] = Counter()
    for (tid, _), time_ns in truth.items():
        of_thread[tid] += time_ns
    return max(abs(totals[key] - truth[key]) / of_thread[key[0]] for key in totals | truth)
