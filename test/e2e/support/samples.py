"""Samples, and the questions that tests ask about them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

Name = str | re.Pattern[str]
"""A whole function name, or a pattern that is searched for in one."""

KERNEL_MAPPING = "[kernel.kallsyms]"


@dataclass(frozen=True)
class Frame:
    name: str
    system_name: str = ""
    file: str = ""
    line: int = 0
    address: int = 0
    mapping: str = ""
    inlined: bool = False


def _matches(wanted: Name, name: str) -> bool:
    return name == wanted if isinstance(wanted, str) else wanted.search(name) is not None


@dataclass
class Sample:
    frames: list[Frame]  # leaf first
    values: dict[str, int]  # by sample type
    labels: dict[str, str | int]

    @cached_property
    def names(self) -> list[str]:
        return [frame.name for frame in self.frames]

    @cached_property
    def user_frames(self) -> list[Frame]:
        return [frame for frame in self.frames if frame.mapping != KERNEL_MAPPING]

    @cached_property
    def user_names(self) -> list[str]:
        return [frame.name for frame in self.user_frames]

    def has(self, *chain: Name) -> bool:
        """Whether the stack holds these functions in this order, callers first. Others may lie between them."""
        callers_first = reversed(self.names)
        return all(any(_matches(wanted, name) for name in callers_first) for wanted in chain)


class Samples(list[Sample]):
    """For example: samples.under("main", "spin").labelled(thread_name="worker").total("cpu")."""

    def where(self, predicate: Callable[[Sample], object]) -> Samples:
        return Samples(filter(predicate, self))

    def without(self, others: Samples) -> Samples:
        excluded = set(map(id, others))
        return self.where(lambda sample: id(sample) not in excluded)

    def under(self, *chain: Name) -> Samples:
        return self.where(lambda sample: sample.has(*chain))

    def not_under(self, *chain: Name) -> Samples:
        return self.where(lambda sample: not sample.has(*chain))

    def at(self, leaf: Name) -> Samples:
        """Those whose innermost user frame is this function."""
        return self.where(lambda sample: sample.user_names and _matches(leaf, sample.user_names[0]))

    def rooted_at(self, root: Name) -> Samples:
        return self.where(lambda sample: sample.names and _matches(root, sample.names[-1]))

    def labelled(self, **labels: str | int) -> Samples:
        return self.where(lambda sample: all(sample.labels.get(key) == value for key, value in labels.items()))

    def total(self, sample_type: str) -> int:
        return sum(sample.values[sample_type] for sample in self)

    def totals_by(self, label: str, sample_type: str) -> Counter[str | int | None]:
        totals: Counter[str | int | None] = Counter()
        for sample in self:
            totals[sample.labels.get(label)] += sample.values[sample_type]
        return totals

    def describe(self, sample_type: str, limit: int = 12) -> str:
        """The heaviest stacks, for a failure's message."""
        totals: Counter[str] = Counter()
        for sample in self:
            names = sample.user_names[::-1] or sample.names[::-1]
            shown = names if len(names) <= 24 else [*names[:12], f"... {len(names) - 24} more ...", *names[-12:]]
            tags = " ".join(f"{key}={sample.labels[key]}" for key in ("thread_name", "wait") if key in sample.labels)
            totals[f"{';'.join(shown)} ({tags})"] += sample.values[sample_type]
        return "\n".join(f"{value:>14} {stack}" for stack, value in totals.most_common(limit)) or "no samples"

    def __repr__(self) -> str:
        return f"<{len(self)} samples>"
