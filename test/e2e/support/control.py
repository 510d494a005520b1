"""Clients of the control channel, and of programs that answer each line of their input."""

import json
import os
import select
import socket
import subprocess
from pathlib import Path
from typing import Any

from support.processes import TIMEOUT_S, Process, Processes


class SocketClient:
    def __init__(self, path: Path, server: Process) -> None:
        server.wait_until(path.exists, "the control socket")
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(TIMEOUT_S)
        # The path itself could be too long for an address.
        handle = os.open(path, os.O_PATH)
        self.socket.connect(f"/proc/self/fd/{handle}")
        os.close(handle)
        self._replies = self.socket.makefile("rb")

    def ask(self, line: str) -> dict[str, Any]:
        self.socket.sendall(f"{line}\n".encode())
        return json.loads(self._replies.readline())

    def do(self, line: str) -> dict[str, Any]:
        """A command that must succeed."""
        reply = self.ask(line)
        assert reply["ok"] is True, reply
        return reply


class PerfClient:
    """Speaks as perf-record(1) describes under --control, and knows nothing of Quartet."""

    def __init__(self, control_fd: int, ack_fd: int) -> None:
        self._control_fd = control_fd
        self._ack_fd = ack_fd

    def do(self, command: str, ending: bytes = b"\n") -> None:
        os.write(self._control_fd, command.encode() + ending)
        assert select.select([self._ack_fd], [], [], TIMEOUT_S)[0], f"{command} was not acknowledged"
        assert os.read(self._ack_fd, 64) == b"ack\n\0"


class Dialogue:
    def __init__(self, processes: Processes, *command: object, **options: Any) -> None:
        self.process = processes.start(*command, stdout=subprocess.PIPE, bufsize=0, **options)
        self.pid = self.process.pid

    def read(self, timeout_s: float = TIMEOUT_S) -> str:
        output = self.process.popen.stdout
        assert output
        assert select.select([output], [], [], timeout_s)[0], "no answer"
        line = output.readline().decode()
        assert line, f"it ended with {self.process.wait()}:\n{self.process.stderr}"
        return line.strip()

    def ask(self, line: str, timeout_s: float = TIMEOUT_S) -> str:
        self.process.send(line)
        return self.read(timeout_s)


class Phases(Dialogue):
    """The workload of that name."""

    def __init__(self, processes: Processes, *command: object, **options: Any) -> None:
        super().__init__(processes, *command, **options)
        assert self.read() == "ready"
        self.stolen_ns = 0

    def work(self, function: str, cpu_ms: int) -> int:
        """Returns the CPU time that it took, by its own clock."""
        cpu_ns, stolen_ns = map(int, self.ask(f"{function} {cpu_ms}").split()[1:])
        self.stolen_ns += stolen_ns
        return cpu_ns
