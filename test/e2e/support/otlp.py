"""Reads OTLP requests with the classes that OpenTelemetry publishes, and asserts what the protocol demands of them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from opentelemetry.proto.collector.profiles.v1development.profiles_service_pb2 import ExportProfilesServiceRequest

from support.batches import KINDS, Batch
from support.samples import Frame

TABLES = ["mapping", "location", "function", "link", "string", "attribute", "stack"]


@dataclass
class OtlpSample:
    frames: list[Frame]  # leaf first
    frame_types: list[str | None]
    build_ids: list[str | None]
    attributes: dict[str, Any]
    link: tuple[str, str] | None  # the trace and the span
    value: int
    time_ns: int | None

    @property
    def names(self) -> list[str]:
        return [frame.name for frame in self.frames]


@dataclass
class OtlpProfile:
    resource: dict[str, Any]
    sample_type: str  # as "cpu/nanoseconds"
    period_type: str
    period: int
    time_ns: int
    duration_ns: int
    id: bytes
    samples: list[OtlpSample] = field(repr=False)

    @property
    def end_ns(self) -> int:
        return self.time_ns + self.duration_ns


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    assert len(dict(pairs)) == len(pairs), f"a key is repeated in {pairs}"
    assert all(key for key, _ in pairs)
    return dict(pairs)


class _Dictionary:
    def __init__(self, message: Any, is_as_sent: bool) -> None:
        self.tables = {name: list(getattr(message, f"{name}_table")) for name in TABLES}
        self.is_as_sent = is_as_sent
        self.used = {name: {0} for name in TABLES}
        self._stacks: dict[int, tuple[Any, ...]] = {}
        for name, entries in self.tables.items() if is_as_sent else ():
            packed = [each.encode() if name == "string" else each.SerializeToString() for each in entries]
            assert packed[0] == b"", f"the first {name} is not empty"
            assert len(set(packed)) == len(packed), f"a {name} is there twice"

    def at(self, table: str, index: int) -> Any:
        assert index >= 0
        self.used[table].add(index)
        return self.tables[table][index]

    def value(self, message: Any) -> Any:
        kind = message.WhichOneof("value")
        if kind == "string_value_strindex" and not self.is_as_sent:
            return self.at("string", message.string_value_strindex)
        if kind == "array_value":
            return [*map(self.value, message.array_value.values)]
        assert kind in ("string_value", "int_value", "bytes_value")
        return getattr(message, kind)

    def key(self, pair: Any) -> str:
        return pair.key if self.is_as_sent else pair.key or self.at("string", pair.key_strindex)

    def value_type(self, message: Any) -> str:
        return f"{self.at('string', message.type_strindex)}/{self.at('string', message.unit_strindex)}"

    def attributes(self, message: Any) -> dict[str, Any]:
        entries = [self.at("attribute", index) for index in message.attribute_indices]
        return _unique([(self.at("string", each.key_strindex), self.value(each.value)) for each in entries])

    def _frames(self, location: Any) -> Iterable[tuple[Frame, str | None, str | None]]:
        mapping = self.at("mapping", location.mapping_index)
        file = self.at("string", mapping.filename_strindex)
        frame_type = self.attributes(location).get("profile.frame.type")
        build_id = self.attributes(mapping).get("process.executable.build_id.gnu")
        for number, line in enumerate(location.lines, 1):
            function = self.at("function", line.function_index)
            indexes = function.name_strindex, function.system_name_strindex, function.filename_strindex
            texts = (self.at("string", index) for index in indexes)
            yield Frame(*texts, line.line, location.address, file, number < len(location.lines)), frame_type, build_id

    def sample(self, message: Any) -> OtlpSample:
        if message.stack_index not in self._stacks:
            locations = self.at("stack", message.stack_index).location_indices
            frames = [frame for index in locations for frame in self._frames(self.at("location", index))]
            self._stacks[message.stack_index] = tuple([frame[part] for frame in frames] for part in range(3))
        link = self.at("link", message.link_index)
        # A Collector leaves out an id of zeros.
        trace_id = link.trace_id if self.is_as_sent else link.trace_id or bytes(16)
        span_id = link.span_id if self.is_as_sent else link.span_id or bytes(8)
        assert not message.link_index or (len(trace_id), len(span_id)) == (16, 8)
        ids = (trace_id.hex(), span_id.hex()) if message.link_index else None
        # Pyroscope refuses more than one.
        (value,) = message.values
        (time_ns,) = message.timestamps_unix_nano or [None]
        return OtlpSample(*self._stacks[message.stack_index], self.attributes(message), ids, value, time_ns)


def parse_request(data: bytes, is_as_sent: bool = True) -> list[OtlpProfile]:
    """A Collector writes the dictionary its own way, and moves inline strings into it."""
    request = ExportProfilesServiceRequest.FromString(data)
    request.DiscardUnknownFields()
    assert not is_as_sent or request.ByteSize() == len(data), "there are fields that the schema lacks"
    dictionary = _Dictionary(request.dictionary, is_as_sent)
    profiles = []
    for group in request.resource_profiles:
        resource = _unique([(dictionary.key(pair), dictionary.value(pair.value)) for pair in group.resource.attributes])
        (scoped,) = group.scope_profiles
        assert scoped.scope.name == "quartet"
        for each in scoped.profiles:
            types = dictionary.value_type(each.sample_type), dictionary.value_type(each.period_type)
            numbers = each.period, each.time_unix_nano, each.duration_nano
            profile = OtlpProfile(resource, *types, *numbers, each.profile_id, [*map(dictionary.sample, each.samples)])
            assert len(profile.id) == 16
            assert profile.period > 0
            assert 0 < len(profile.samples) <= 16_000
            times = [sample.time_ns for sample in profile.samples]
            assert not any(times) or all(time and profile.time_ns <= time < profile.end_ns for time in times)
            profiles.append(profile)
    assert profiles
    for name, entries in dictionary.tables.items() if is_as_sent else ():
        assert len(dictionary.used[name]) == len(entries), f"a {name} is not used"
    return profiles


Totals = Counter[tuple[Any, ...]]
"""By the window's end, sample type, process, thread, and stack with its lines and addresses."""


def received_totals(profiles: Iterable[OtlpProfile]) -> Totals:
    totals: Totals = Counter()
    for profile in profiles:
        for sample in profile.samples:
            owner = profile.resource.get("process.pid"), sample.attributes.get("thread.id")
            totals[(profile.end_ns, profile.sample_type, *owner, *sample.frames)] += sample.value
    return totals


def stored_totals(batches: Iterable[Batch]) -> Totals:
    """Of their pprof files."""
    totals: Totals = Counter()
    for batch in batches:
        for profile in (batch.profile(kind) for kind in KINDS if (batch.folder / f"{kind}.pb.gz").exists()):
            for sample in profile.samples:
                owner = sample.labels.get("pid"), sample.labels.get("tid")
                for sample_type, value in zip(profile.sample_types, sample.values.values(), strict=True):
                    totals[(batch.end_ns, sample_type, *owner, *sample.frames)] += value
    return +totals
