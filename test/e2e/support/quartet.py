"""Runs the quartet executable."""

import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from support.batches import Batch, Batches, load_batches
from support.paths import QUARTET
from support.processes import TIMEOUT_S, Command, Process, Processes


class Recorder:
    """A running `record` or `agent`, and its output folder."""

    def __init__(self, process: Process, output: Path) -> None:
        self.process = process
        self.output = output

    @property
    def batches(self) -> Batches:
        return load_batches(self.output)

    def wait_for_batches(self, count: int) -> Batches:
        self.process.wait_until(lambda: len(self.batches) >= count, f"{count} batches")
        return self.batches

    def fresh_batch(self) -> Batch:
        """The first whose window began after this call. Counting would not do, since batches can lag behind windows."""
        now_ns = time.time_ns()
        return self.process.wait_until(
            lambda: next((batch for batch in self.batches if batch.start_ns > now_ns), None), "a fresh batch"
        )

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Meanwhile the kernel samples on, but nothing is read or loaded, as on a very busy machine."""
        self.process.signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.signal(signal.SIGCONT)

    def finish(self, timeout_s: float = TIMEOUT_S) -> Batches:
        """Waits for it to end by itself, with status 0."""
        self.process.finish(timeout_s)
        batches = self.batches
        assert batches, f"no batch was written:\n{self.process.stderr}"
        return batches

    def stop(self) -> Batches:
        self.process.signal(signal.SIGTERM)
        return self.finish()


class Quartet:
    """In every method, `prefix` is a command that runs Quartet, and other keywords go to Processes.start."""

    def __init__(self, processes: Processes) -> None:
        self.processes = processes
        self._outputs = 0

    def start(self, *arguments: object, prefix: Command = (), **options: Any) -> Process:
        return self.processes.start(*prefix, QUARTET, *arguments, **options)

    def run(self, *arguments: object, prefix: Command = (), **options: Any) -> Process:
        """Runs to the end, with any status."""
        return self.processes.run(*prefix, QUARTET, *arguments, **options)

    def start_recorder(
        self, *arguments: object, command: Command = (), subcommand: str = "record", period: str = "1s", **options: Any
    ) -> Recorder:
        """Records into a new folder, launching `command` if there is one."""
        self._outputs += 1
        output = self.processes.folder / f"batches-{self._outputs}"
        launch = ["--", *command] if command else []
        return Recorder(
            self.start(subcommand, "-o", output, "--period", period, *arguments, *launch, **options), output
        )

    def record(self, command: Command, *arguments: object, **options: Any) -> tuple[Batches, dict[str, int]]:
        """Records a command to its end. Returns the batches, and the figures that the command printed."""
        recorder = self.start_recorder(*arguments, command=command, **options)
        return recorder.finish(), recorder.process.figures

    def attach(self, targets: Process | Sequence[Process], *arguments: object, **options: Any) -> Recorder:
        """Records running processes. Returns after the first batch, so sampling has surely begun."""
        pids = ",".join(str(target.pid) for target in ([targets] if isinstance(targets, Process) else targets))
        recorder = self.start_recorder("-p", pids, *arguments, **options)
        recorder.wait_for_batches(1)
        return recorder
