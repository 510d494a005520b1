"""A server that misbehaves in spells, and counts the CPU samples of the batches that it accepts."""

import random
import threading
import time
from collections import Counter

from support.pprof import parse_profile
from support.server import Request, Server

UPLOAD_TIMEOUT_S = 3

# How likely each spell is, and how many seconds it lasts at most.
SPELLS = {
    "healthy": (12, 20),
    "flaky": (3, 15),
    "hang": (1, 8),
    "reset": (1, 6),
    "500": (1, 6),
    "429": (1, 6),
    "413": (1, 3),
    "outage": (1, 40),
}
FAULTS = ["hang", "reset", "500", "429", "413"]


class Backend:
    def __init__(self, seed: int) -> None:
        self.cpu_samples: dict[int, int] = {}  # by seq
        self.answers: Counter[str] = Counter()
        self.problems: list[str] = []
        self._dice = random.Random(f"backend {seed}")
        self._spell = "healthy"
        self._spell_end = 0.0
        self._lock = threading.Lock()
        self._server: Server | None = None
        self._port = 0
        self._listen()
        self.url = f"http://127.0.0.1:{self._port}"

    def _listen(self) -> None:
        self._server = Server(self._port).__enter__()
        self._server.respond = self._respond
        # A client that has timed out breaks the pipe, as it should.
        self._server.handle_error = lambda *_: None  # type: ignore[method-assign]
        self._port = self._server.server_port

    def close(self) -> None:
        if self._server:
            self._server.__exit__()
        self._server = None

    def set_spell(self, spell: str) -> None:
        self._spell = spell
        if spell == "outage":
            self.answers[spell] += 1
            self.close()
        elif not self._server:
            self._listen()

    def step(self) -> None:
        if self._server:
            self._server.requests.clear()
        if time.monotonic() >= self._spell_end:
            (spell,) = self._dice.choices(list(SPELLS), [weight for weight, _ in SPELLS.values()])
            self._spell_end = time.monotonic() + self._dice.uniform(1, SPELLS[spell][1])
            self.set_spell(spell)

    def _accept(self, request: Request) -> None:
        seq = request.event["seq"]
        # Reading every file would cost more than the profiler does.
        wanted = [
            part for part in request.parts if part.name == "cpu.pb.gz" or (seq % 10 == 0 and part.name != "event")
        ]
        profiles = {part.name: parse_profile(part.data) for part in wanted}
        count = profiles["cpu.pb.gz"].samples.total("samples") if "cpu.pb.gz" in profiles else 0
        with self._lock:
            self.answers["again" if seq in self.cpu_samples else "200"] += 1
            if self.cpu_samples.setdefault(seq, count) != count:
                self.problems.append(f"batch {seq} came twice, with different samples")

    def _respond(self, request: Request) -> tuple[int, bytes, dict[str, str]] | None:
        spell = self._spell
        if spell == "flaky":
            spell = self._dice.choice([*FAULTS, *["healthy"] * len(FAULTS)])
        if spell == "healthy":
            try:
                self._accept(request)
            except Exception as error:
                self.problems.append(f"a batch could not be read: {error!r}")
            return 200, b"", {}
        with self._lock:
            self.answers["reset" if spell == "outage" else spell] += 1
        if spell == "hang":
            time.sleep(UPLOAD_TIMEOUT_S + 1)
        return (int(spell), b"not now", {"Retry-After": "1"} if spell == "429" else {}) if spell.isdigit() else None
