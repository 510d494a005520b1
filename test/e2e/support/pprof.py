"""A strict pprof reader: a dangling id, a missing value or a string that is not UTF-8 raises."""

import gzip
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from support.protobuf import Message, number, numbers, parse, signed
from support.samples import Frame, Sample, Samples


@dataclass(frozen=True)
class Mapping:
    file: str
    build_id: str
    start: int
    limit: int
    offset: int


@dataclass
class Profile:
    sample_types: list[str]  # as "cpu/nanoseconds"
    time_nanos: int
    duration_nanos: int
    period_type: str
    period: int
    default_sample_type: str
    comments: list[str]
    samples: Samples = field(repr=False)
    mappings: list[Mapping] = field(repr=False)
    strings: list[str] = field(repr=False)


def _by_id(encoded: list[bytes]) -> dict[int, Message]:
    messages = {number(message, 1): message for message in map(parse, encoded)}
    if 0 in messages or len(messages) != len(encoded):
        raise ValueError("an id is zero or repeated")
    return messages


def _location_frames(profile: Message, strings: list[str], mappings: dict[int, Mapping]) -> dict[int, list[Frame]]:
    functions = _by_id(profile[5])
    result = {}
    for location_id, location in _by_id(profile[4]).items():
        mapping = mappings[number(location, 2)].file if number(location, 2) else ""
        address = number(location, 3)
        lines = [parse(line) for line in location[4]]
        frames = []
        for index, line in enumerate(lines):
            name, system_name, file = (strings[number(functions[number(line, 1)], key)] for key in (2, 3, 4))
            frames.append(Frame(name, system_name, file, number(line, 2), address, mapping, index < len(lines) - 1))
        result[location_id] = frames or [Frame(hex(address), address=address, mapping=mapping)]
    return result


def parse_profile(data: bytes) -> Profile:
    """Accepts gzipped and plain bytes."""
    profile = parse(gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data)
    strings = [text.decode() for text in profile[6]]
    if strings[:1] != [""]:
        raise ValueError("the string table must start with the empty string")

    def value_type(encoded: bytes) -> str:
        message = parse(encoded)
        return f"{strings[number(message, 1)]}/{strings[number(message, 2)]}"

    @cache
    def label(encoded: bytes) -> tuple[str, str | int]:
        message = parse(encoded)
        text = number(message, 2)
        return strings[number(message, 1)], strings[text] if text else signed(number(message, 3))

    mappings = {
        key: Mapping(strings[number(m, 5)], strings[number(m, 6)], number(m, 2), number(m, 3), number(m, 4))
        for key, m in _by_id(profile[3]).items()
    }
    frames = _location_frames(profile, strings, mappings)
    sample_types = [value_type(encoded) for encoded in profile[1]]
    type_names = [name.rpartition("/")[0] for name in sample_types]
    samples = Samples(
        Sample(
            [frame for location_id in numbers(sample, 1) for frame in frames[location_id]],
            dict(zip(type_names, map(signed, numbers(sample, 2)), strict=True)),
            dict(map(label, sample[3])),
        )
        for sample in map(parse, profile[2])
    )
    return Profile(
        sample_types=sample_types,
        time_nanos=signed(number(profile, 9)),
        duration_nanos=signed(number(profile, 10)),
        period_type=value_type(profile[11][-1]) if profile[11] else "",
        period=signed(number(profile, 12)),
        default_sample_type=strings[number(profile, 14)],
        comments=[strings[index] for index in numbers(profile, 13)],
        samples=samples,
        mappings=list(mappings.values()),
        strings=strings,
    )


def read_profile(path: Path) -> Profile:
    return parse_profile(path.read_bytes())
