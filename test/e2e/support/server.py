"""A loopback HTTP server that keeps what is posted to it."""

import email.parser
import email.policy
import json
import socket
import ssl
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from email.message import Message
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from support.processes import Processes, wait_until


@dataclass
class Part:
    name: str
    filename: str | None
    content_type: str
    data: bytes = field(repr=False)


@dataclass
class Request:
    path: str
    headers: Message
    body: bytes = field(repr=False)

    @cached_property
    def parts(self) -> list[Part]:
        """The parts of a multipart body in order, as Python's MIME parser reads them."""
        head = f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode()
        message: Any = email.parser.BytesParser(policy=email.policy.HTTP).parsebytes(head + self.body)
        assert message.is_multipart()
        assert not message.defects
        return [
            Part(
                part.get_param("name", header="content-disposition"),
                part.get_filename(),
                part.get_content_type(),
                part.get_payload(decode=True),
            )
            for part in message.iter_parts()
        ]

    @property
    def event(self) -> dict[str, Any]:
        return json.loads(next(part.data for part in self.parts if part.name == "event"))


Responder = Callable[[Request], tuple[int, bytes] | tuple[int, bytes, dict[str, str]] | None]
"""Gives a status, a body and perhaps headers, or None to close the connection unanswered. It may block."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1  # a reply in one packet does not wait for a delayed acknowledgement
    server: "Server"

    def _read_body(self) -> bytes | None:
        if self.headers.get("Transfer-Encoding") != "chunked":
            length = int(self.headers.get("Content-Length", 0))
            body = self.rfile.read(length)
            return body if len(body) == length else None
        chunks = []
        while line := self.rfile.readline():
            length = int(line, 16)
            chunks.append(self.rfile.read(length + 2)[:length])
            if length == 0:
                return b"".join(chunks)
        return None

    def do_POST(self) -> None:
        reply = None
        if (body := self._read_body()) is not None:
            request = Request(self.path, self.headers, body)
            self.server.requests.append(request)
            reply = self.server.respond(request)
        if reply is None:
            self.close_connection = True
            return
        self.send_response(reply[0])
        self.send_header("Content-Length", str(len(reply[1])))
        for name, value in (reply[2] if len(reply) > 2 else {}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply[1])

    def log_message(self, format: str, *args: Any) -> None:
        pass


class Server(ThreadingHTTPServer):
    """Answers 200 until `respond` is replaced. Serves inside a `with` block."""

    request_queue_size = 64

    def __init__(self, port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests: list[Request] = []
        self.respond: Responder = lambda request: (200, b"")
        self._accepted: list[socket.socket] = []

    def process_request(self, request: Any, client_address: Any) -> None:
        self._accepted = [*(each for each in self._accepted if each.fileno() >= 0), request]
        super().process_request(request, client_address)

    def demand_tls(self, folder: Path) -> None:
        """With what make_certificates wrote there."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(folder / "server.pem", folder / "server.key")
        context.load_verify_locations(folder / "client.pem")
        context.verify_mode = ssl.CERT_REQUIRED
        self.socket = context.wrap_socket(self.socket, server_side=True)

    def wait_until_idle(self) -> None:
        """Until it has dealt with all that clients who are gone had sent."""
        # Connections are accepted in order, so once this one is closed all earlier ones have been accepted.
        with socket.create_connection(("127.0.0.1", self.server_port)) as last:
            last.shutdown(socket.SHUT_WR)
            last.recv(1)
        wait_until(lambda: all(each.fileno() < 0 for each in self._accepted), "the server to be idle")

    def wait_for_requests(self, count: int) -> list[Request]:
        wait_until(lambda: len(self.requests) >= count, f"{count} requests")
        return list(self.requests)

    def __enter__(self) -> "Server":
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.shutdown()
        self.server_close()


def make_certificates(processes: Processes) -> Path:
    """Writes server.pem, server.key, client.pem and client.key for 127.0.0.1, and returns their folder."""
    for name in "server", "client":
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{name}.key"]
        subject = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
        processes.output("openssl", "req", "-x509", *key, *subject, "-out", f"{name}.pem")
    return processes.folder
