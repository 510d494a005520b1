"""fastcgi_gateway.py PORT FASTCGI_PORT SCRIPT: passes each GET to a FastCGI server, as one browser's session."""

import socket
import struct
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

BEGIN_REQUEST, END_REQUEST, PARAMS, STDIN, STDOUT = 1, 3, 4, 5, 6
RESPONDER = 1
HEADER = struct.Struct(">BBHHBx")
LONG_LENGTH = 1 << 31


def record(kind: int, content: bytes = b"") -> bytes:
    return HEADER.pack(1, kind, 1, len(content), 0) + content


def run_script() -> bytes:
    params = {b"REQUEST_METHOD": b"GET", b"SCRIPT_FILENAME": sys.argv[3].encode(), b"HTTP_COOKIE": b"PHPSESSID=one"}
    pairs = b"".join(
        struct.pack(">II", LONG_LENGTH | len(name), LONG_LENGTH | len(value)) + name + value
        for name, value in params.items()
    )
    begin = record(BEGIN_REQUEST, struct.pack(">H6x", RESPONDER))
    output = b""
    with socket.create_connection(("127.0.0.1", int(sys.argv[2]))) as connection, connection.makefile("rb") as replies:
        connection.sendall(begin + record(PARAMS, pairs) + record(PARAMS) + record(STDIN))
        while True:
            _, kind, _, length, padding = HEADER.unpack(replies.read(HEADER.size))
            content = replies.read(length + padding)[:length]
            if kind == END_REQUEST:
                return output
            if kind == STDOUT:
                output += content


class Gateway(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        output = run_script()
        status = b"502 Bad Gateway" if output.startswith(b"Status:") else b"200 OK"
        self.wfile.write(b"HTTP/1.1 " + status + b"\r\n" + output)


server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Gateway)
print("ready", flush=True)
server.serve_forever()
