"""Child processes whose output is kept, and which end with the test that started them."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
Command = Sequence[object]

# Only a hang should reach it, however busy the machine is.
TIMEOUT_S = 90.0
# Go builds pprof when it is first used.
GO_TIMEOUT_S = 600


def wait_until(condition: Callable[[], T | None], what: str, timeout_s: float = TIMEOUT_S) -> T:
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout_s:g} s for {what}")
        time.sleep(0.01)
    return value


class Process:
    """Leads a session of its own. Standard input is a pipe; the other streams go to files, so they never fill up."""

    def __init__(self, command: Command, log_stem: Path, env: Mapping[str, object] | None = None, **popen: Any) -> None:
        self.command = [part if isinstance(part, bytes) else str(part) for part in command]
        self._stdout = log_stem.with_suffix(".stdout")
        self._stderr = log_stem.with_suffix(".stderr")
        # The caller's settings must not send a test's profiles or requests anywhere.
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("QUARTET_", "DEBUGINFOD_", "DD_", "OTEL_")) and not name.lower().endswith("_proxy")
        }
        with self._stdout.open("wb") as stdout, self._stderr.open("wb") as stderr:
            self.popen = subprocess.Popen(
                self.command,
                env=inherited | {name: str(value) for name, value in (env or {}).items()},
                start_new_session=True,
                **{"stdin": subprocess.PIPE, "stdout": stdout, "stderr": stderr, "cwd": log_stem.parent, **popen},
            )
        self.pid = self.popen.pid

    @property
    def stdout(self) -> str:
        return self._stdout.read_text(encoding="utf-8", errors="surrogateescape")

    @property
    def stderr(self) -> str:
        return self._stderr.read_text(encoding="utf-8", errors="surrogateescape")

    @property
    def returncode(self) -> int | None:
        """None while it runs; minus the signal's number if one ended it."""
        return self.popen.poll()

    @property
    def figures(self) -> dict[str, int]:
        """The "NAME NUMBER" lines that a workload printed. Numbers with one name are added up."""
        figures: dict[str, int] = {}
        for line in self.stdout.splitlines():
            name, _, value = line.rpartition(" ")
            if name and value.lstrip("-").isdigit():
                figures[name] = figures.get(name, 0) + int(value)
        return figures

    def send(self, line: str = "") -> None:
        assert self.popen.stdin
        self.popen.stdin.write(f"{line}\n".encode())
        self.popen.stdin.flush()

    def signal(self, number: int) -> None:
        self.popen.send_signal(number)

    def wait(self, timeout_s: float = TIMEOUT_S) -> int:
        return self.popen.wait(timeout_s)

    def finish(self, timeout_s: float = TIMEOUT_S) -> None:
        """Waits for it to end, which must be with status 0."""
        status = self.wait(timeout_s)
        assert status == 0, f"{self.command} ended with {status}:\n{self.stderr}"

    def wait_until(self, condition: Callable[[], T | None], what: str, timeout_s: float = TIMEOUT_S) -> T:
        """Like the function, but fails at once if this process ends first."""

        def check() -> T | None:
            status = self.returncode
            value = condition()
            assert value or status is None, f"{self.command} ended with {status} before {what}:\n{self.stderr}"
            return value

        return wait_until(check, what, timeout_s)

    def wait_for_output(self, text: str, timeout_s: float = TIMEOUT_S) -> None:
        self.wait_until(lambda: text in self.stdout or text in self.stderr, f"the output {text!r}", timeout_s)

    def kill(self) -> None:
        """Ends it and its process group."""
        id_was_reused = self.returncode is not None and Path(f"/proc/{self.pid}").exists()
        if not id_was_reused:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
        self.popen.wait()
        if self.popen.stdin:
            with contextlib.suppress(BrokenPipeError):
                self.popen.stdin.close()


class Processes:
    """Starts processes in `folder`, and kills what is left of them on exit."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._started: list[Process] = []

    def start(self, *command: object, **options: Any) -> Process:
        """`env` adds to the environment; other options go to Popen."""
        self._started.append(Process(command, self.folder / f"process-{len(self._started)}", **options))
        return self._started[-1]

    def start_ready(self, *command: object, **options: Any) -> Process:
        """Starts a workload and waits for its "ready"."""
        process = self.start(*command, **options)
        process.wait_for_output("ready\n")
        return process

    def run(self, *command: object, timeout_s: float = TIMEOUT_S, **options: Any) -> Process:
        """Runs to the end, with any status."""
        process = self.start(*command, **{"stdin": subprocess.DEVNULL, **options})
        process.wait(timeout_s)
        return process

    def output(self, *command: object, **options: Any) -> str:
        """The standard output of a command that must succeed."""
        process = self.run(*command, **options)
        process.finish()
        return process.stdout

    def __enter__(self) -> "Processes":
        return self

    def __exit__(self, *exception: object) -> None:
        for process in reversed(self._started):
            process.kill()
