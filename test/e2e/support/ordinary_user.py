"""Quartet as a user without privileges, from a folder to which it and its shim were copied."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from support.paths import QUARTET, SHIM, Unavailable, workload
from support.processes import Command, Process, Processes
from support.quartet import Quartet

NOBODY = 65534


def kernel_setting(name: str) -> int:
    """0 for one that this kernel lacks."""
    path = Path("/proc/sys/kernel", name)
    return int(path.read_text()) if path.exists() else 0


class OrdinaryProcesses(Processes):
    """Starts them as `nobody`, unless the tests run without root anyway."""

    def start(self, *command: object, **options: Any) -> Process:
        user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
        return super().start(*command, **user, **options)


class OrdinaryQuartet(Quartet):
    def __init__(self, processes: Processes) -> None:
        super().__init__(processes)
        self.executable = self.copy(QUARTET)
        self.shim = self.copy(SHIM)

    def copy(self, path: Path) -> Path:
        copy = self.processes.folder / path.name
        if not copy.exists():
            shutil.copy(path, copy)
        return copy

    def workload(self, name: str) -> Path:
        return self.copy(workload(name))

    def start(self, *arguments: object, prefix: Command = (), **options: Any) -> Process:
        return self.processes.start(*prefix, self.executable, *arguments, **options)

    def run(self, *arguments: object, prefix: Command = (), **options: Any) -> Process:
        return self.processes.run(*prefix, self.executable, *arguments, **options)


def require_no_yama() -> None:
    if kernel_setting("yama/ptrace_scope"):
        raise Unavailable("Yama hides the stacks of a process that Quartet did not start")


@contextlib.contextmanager
def ordinary_quartet() -> Iterator[OrdinaryQuartet]:
    if kernel_setting("perf_event_paranoid") != 2:
        raise Unavailable("needs kernel.perf_event_paranoid=2")
    # The folders that pytest makes are closed to other users.
    with tempfile.TemporaryDirectory(prefix="quartet-") as folder, OrdinaryProcesses(Path(folder)) as processes:
        if os.geteuid() == 0:
            os.chown(folder, NOBODY, NOBODY)
        yield OrdinaryQuartet(processes)
