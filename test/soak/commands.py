"""Random control commands, and the pauses that they ask for."""

import random
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from shutil import rmtree

from support.batches import KINDS, Batch
from support.control import SocketClient

MEAN_PAUSE_S = 2
# Quartet's wall clock has a fixed offset, which it corrects only past 1 ms.
CLOCK_SLACK_NS = 5_000_000
VERBS = {
    "status": 6,
    "set_rate": 4,
    "set_period": 4,
    "snapshot": 4,
    "enable": 6,
    "disable": 4,
    "select": 3,
    "unselect": 4,
}
SELECTORS = ["exclude-comm python*", "exclude-comm node_load", "exclude-comm unique-*", "exclude-comm sh"]
RESTART_CHANCE = 1 / 50


@dataclass(frozen=True)
class Span:
    """From when a command was sent until it was answered."""

    start_ns: int
    end_ns: int

    def holds(self, time_ns: int) -> bool:
        return self.start_ns - CLOCK_SLACK_NS <= time_ns <= self.end_ns + CLOCK_SLACK_NS


class Commands:
    def __init__(self, client: SocketClient, seed: int, folder: Path) -> None:
        self.counts: Counter[str] = Counter()
        self.pauses: list[tuple[Span, Span]] = []
        self._client = client
        self._dice = random.Random(f"commands {seed}")
        self._folder = folder
        self._enabled = set(KINDS)
        self._selectors: set[str] = set()
        self._paused_by: Span | None = None
        self._due = 0.0
        self.may_restart = True

    def do(self, line: str) -> None:
        verb, _, argument = line.partition(" ")
        start_ns = time.time_ns()
        reply = self._client.ask(line)
        span = Span(start_ns, time.time_ns())
        with (self._folder / "commands.log").open("a") as log:
            print(span.start_ns, span.end_ns, line, reply, file=log)
        self.counts[verb] += 1
        assert reply["ok"] == (verb != "snapshot" or bool(self._enabled)), f"{line}: {reply}"

        if verb in ("enable", "disable"):
            named = set(argument.split(",") if argument else KINDS)
            self._enabled = self._enabled | named if verb == "enable" else self._enabled - named
        if not self._enabled:
            self._paused_by = self._paused_by or span
        elif self._paused_by or verb == "restart":
            self.pauses.append((self._paused_by or span, span))
            self._paused_by = None

        if verb == "status":
            assert set(reply["enabled_profiles"]) == self._enabled, f"expected {self._enabled}: {reply}"
        if "path" in reply:
            assert Batch(Path(reply["path"])).end_ns == reply["end_ns"]
            rmtree(reply["path"])

    def _choose(self) -> str:
        dice = self._dice
        if self.counts.total() == 10 or (self.may_restart and dice.random() < RESTART_CHANCE):
            return "restart"
        if not self._enabled and dice.random() < 0.5:
            return "enable"
        (verb,) = dice.choices(list(VERBS), list(VERBS.values()))
        if verb in ("enable", "disable") and dice.random() < (0.3 if verb == "enable" else 0.7):
            return f"{verb} {','.join(dice.sample(KINDS, dice.randint(1, 2)))}"
        if verb in ("select", "unselect"):
            selector = dice.choice(sorted(self._selectors) if verb == "unselect" and self._selectors else SELECTORS)
            self._selectors ^= {selector}
            return f"{'select' if selector in self._selectors else 'unselect'} {selector}"
        arguments = {
            "set_rate": dice.choice([19, 49, 99, 199, 499]),
            "set_period": dice.choice(["1s", "1s", "1s", "1100ms", "1500ms"]),
        }
        return f"{verb} {arguments.get(verb, '')}".strip()

    def step(self) -> None:
        while time.monotonic() >= self._due:
            self.do(self._choose())
            is_burst = self._dice.random() < 0.25
            self._due = time.monotonic() + (0 if is_burst else self._dice.expovariate(1 / MEAN_PAUSE_S))
