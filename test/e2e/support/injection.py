"""What the tests of --inject share."""

import platform
from pathlib import Path
from typing import Any

from support.control import SocketClient
from support.isolation import Cgroup
from support.paths import workload
from support.processes import Command, Process, Processes
from support.quartet import Quartet, Recorder
from support.samples import Samples

LEAK_PY = Path(__file__).parents[2] / "workloads/inject/leak.py"
ALLOC_ONLY = ["--profiles", "alloc"]
INJECTS = platform.machine() == "x86_64"


def samplers_in(pid: int) -> int:
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    return sum("r-xp" in line and "/memfd:libquartet_alloc.so" in line for line in lines)


def wait_until_blocked(process: Process) -> None:
    process.wait_until(lambda: Path(f"/proc/{process.pid}/stat").read_text().rpartition(") ")[2][0] == "S", "its wait")


def start_restless(
    processes: Processes, threads: int, deeds: str, libc: str = "", prefix: Command = (), **options: Any
) -> Process:
    """`libc` is "" or "_musl"."""
    library = workload(f"inject_plugin{libc}.so")
    return processes.start_ready(
        *prefix, workload(f"inject_restless{libc}"), threads, library, *deeds.split(), **options
    )


def leak_round(recorder: Recorder, target: Process, line: str) -> tuple[Samples, int]:
    """Returns the samples of a window that began after the round, and all that the target has leaked."""
    before = target.figures.get("leak", 0)
    target.send(line)
    target.wait_until(lambda: target.figures.get("leak", 0) > before, "the leak")
    return recorder.fresh_batch().samples("alloc"), target.figures["leak"]


class Injector:
    """An agent that injects on request into whatever is in a cgroup. Put `prefix` before a command."""

    def __init__(self, quartet: Quartet, cgroup: Cgroup, *arguments: object, **options: Any) -> None:
        socket = quartet.processes.folder / "inject.sock"
        choice = ["--inject", "--inject-only", "requested", "--cgroup", cgroup.path, "--control", f"unix:{socket.name}"]
        self.recorder = quartet.start_recorder(*choice, *ALLOC_ONLY, *arguments, subcommand="agent", **options)
        self.client = SocketClient(socket, self.recorder.process)
        self.prefix = cgroup.prefix

    def ask(self, pid: int) -> dict[str, Any]:
        return self.client.ask(f"inject {pid}")

    def inject(self, pid: int) -> dict[str, Any]:
        reply = self.client.do(f"inject {pid}")
        assert samplers_in(pid) == 1
        return reply
