"""The distribution's redis-server on a Unix socket, and load for it."""

import os
import socket
from pathlib import Path

from support.processes import Process


class Redis:
    def __init__(self, folder: Path) -> None:
        # Processes run in `folder`; an absolute path could be too long for a socket.
        self._socket = folder / "redis.sock"
        self.server_command = ["redis-server", "--port", "0", "--unixsocket", self._socket.name, "--save", ""]

    def wait_until_listening(self, server: Process) -> None:
        def accepts() -> bool:
            # The file is there a moment before the server listens on it.
            with socket.socket(socket.AF_UNIX) as probe:
                folder = os.open(self._socket.parent, os.O_PATH)
                try:
                    return probe.connect_ex(f"/proc/self/fd/{folder}/{self._socket.name}") == 0
                finally:
                    os.close(folder)

        server.wait_until(accepts, "Redis's socket")

    def benchmark_command(self, *arguments: object) -> list[object]:
        return ["redis-benchmark", "-s", self._socket.name, *arguments]

    def client_command(self, *arguments: object) -> list[object]:
        return ["redis-cli", "-s", self._socket.name, *arguments]
