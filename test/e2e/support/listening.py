"""A client for what --listen serves."""

import http.client
import re
import socket

from support.pprof import Profile, parse_profile
from support.processes import TIMEOUT_S, Process


class Listening:
    """The process must have been given `--listen 0`."""

    def __init__(self, process: Process) -> None:
        found = process.wait_until(lambda: re.search(r"at (http://(.*):(\d+))/\n", process.stderr), "listening")
        self.url, self.host, self.port = found[1], found[2], int(found[3])

    def connect(self) -> socket.socket:
        return socket.create_connection((self.host, self.port), TIMEOUT_S)

    def request(self, path: str, method: str = "GET", body: bytes | None = None) -> tuple[int, bytes]:
        connection = http.client.HTTPConnection(self.host, self.port, timeout=TIMEOUT_S)
        try:
            connection.request(method, path, body)
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()

    def get(self, path: str) -> bytes:
        status, body = self.request(path)
        assert status == 200, body
        return body

    def profile(self, name: str) -> Profile:
        return parse_profile(self.get(f"/debug/pprof/{name}"))

    def metrics(self) -> dict[str, float]:
        """By the name with its labels, as they are written."""
        lines = [line.rsplit(" ", 1) for line in self.get("/metrics").decode().splitlines() if line[0] != "#"]
        assert len(lines) == len(dict(lines)), "a series is repeated"
        return {name: float(value) for name, value in lines}

    def metric(self, *words: str) -> float:
        """The sum of the series whose name and labels contain all the words."""
        values = [value for name, value in self.metrics().items() if all(word in name for word in words)]
        assert values, f"no series has {words}"
        return sum(values)
