"""Whether two runs of a program give its functions the same names."""

import re
from collections import Counter

from support.samples import Samples

ADDRESS = re.compile(r"0x[0-9a-f]{10,}")
NUMBER = re.compile(r"0x[0-9a-f]+|\d+")
# Chance does not keep such a function out of the other run.
COMMON_SHARE = 0.05


def by_place(samples: Samples) -> dict[tuple[str, int], str]:
    frames = (frame for sample in samples for frame in sample.user_frames if not frame.inlined)
    return {(frame.mapping, frame.address): frame.name for frame in frames if frame.mapping.startswith("/")}


def generated_names(samples: Samples) -> Counter[str]:
    names: Counter[str] = Counter()
    for sample in samples:
        generated = (frame.name for frame in sample.user_frames if not frame.mapping.startswith("/"))
        names.update(dict.fromkeys(generated, sample.values["samples"]))
    return names


def find_renumbered(first: Samples, second: Samples) -> set[str]:
    """Generated code has no lasting place. These common names of it come back only with other numbers."""
    one, other = generated_names(first), generated_names(second)
    shapes = {NUMBER.sub("", name) for name in other.keys() - one.keys()}
    least = COMMON_SHARE * first.total("samples")
    return {name for name in one.keys() - other.keys() if one[name] > least and NUMBER.sub("", name) in shapes}


def find_unstable(first: Samples, second: Samples) -> set[str]:
    """The names that hold an address or a counter, and those of places that the other run calls something else."""
    one, other = by_place(first), by_place(second)
    changed = {name for place, name in one.items() if other.get(place, name) != name}
    with_address = {name for sample in first for name in sample.user_names if ADDRESS.search(name)}
    return changed | with_address | find_renumbered(first, second)
