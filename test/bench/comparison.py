"""Interleaved runs, and ratios with their spread."""

import os
import shutil
import statistics
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from support.paths import Unavailable
from support.processes import Processes
from support.quartet import Quartet

T = TypeVar("T")


@dataclass
class Bench:
    """What a subject's run() receives. With `quick`, a subject does only enough work to show that it runs."""

    processes: Processes
    quartet: Quartet
    rounds: int
    quick: bool
    seconds: float  # these two are for alternation.py
    stretch_s: float
    engine: str = "auto"  # these two are for switched_agent.py and service_cost.py
    has_sampler: bool = True

    def require(self, *commands: str) -> None:
        """Skips the subject without root or one of these commands."""
        if os.geteuid() != 0:
            raise Unavailable("needs root")
        for command in commands:
            if not shutil.which(command):
                raise Unavailable(f"needs {command}")

    def interleave(self, variants: Mapping[str, Callable[[], T]]) -> dict[str, list[T]]:
        """Runs each variant once a round. The order rotates, so that drift favours none."""
        names = list(variants)
        results: dict[str, list[T]] = {name: [] for name in names}
        for round_index in range(self.rounds):
            first = round_index % len(names)
            for name in names[first:] + names[:first]:
                results[name].append(variants[name]())
        return results


def _spread(values: list[float]) -> str:
    return f"{statistics.median(values):.4g} [{min(values):.4g} to {max(values):.4g}]"


def print_value(what: str, values: list[float], unit: str) -> None:
    print(f"  {what}: {_spread(values)} {unit}", flush=True)


def print_ratio(what: str, subject: list[float], baseline: list[float], unit: str, target: str = "") -> None:
    """The median and range of each round's own ratio, then the medians of both sides."""
    ratios = [ours / theirs for ours, theirs in zip(subject, baseline, strict=True)]
    sides = f"{statistics.median(subject):.4g} against {statistics.median(baseline):.4g} {unit}"
    print(f"  {what}: ratio {_spread(ratios)} ({sides}){f'; target {target}' if target else ''}", flush=True)
