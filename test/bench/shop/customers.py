"""Requests at random times, at fixed mean rates. Arguments: the ports of nginx and Redis.

Each second it prints how many of each kind were answered. A request that fails ends the program.
"""

import http.client
import os
import random
import socket
import sys
import threading
import time
from collections.abc import Callable

RATES = {"static": 200, "search": 50, "basket": 50, "page": 50, "redis": 1000}
CONNECTIONS = 4
KEYS = 10_000
STATIC_FILES = 20


def web_request(kind: str) -> Callable[[], None]:
    connection = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))

    def request() -> None:
        key = random.randrange(STATIC_FILES if kind == "static" else KEYS)
        connection.request("GET", f"/{kind}/{key}", headers={"Accept-Encoding": "gzip"})
        response = connection.getresponse()
        assert response.read()
        assert response.status == 200, f"{kind}: {response.status}"

    return request


def redis_request() -> Callable[[], None]:
    stream = socket.create_connection(("127.0.0.1", int(sys.argv[2]))).makefile("rwb")
    commands = ["GET s{0}"] * 6 + ["SETEX s{0} 60 " + "x" * 200] * 2 + ["HINCRBY views {0} 1", "ZINCRBY top 1 {0}"]

    def request() -> None:
        stream.write(f"{random.choice(commands).format(random.randrange(KEYS))}\r\n".encode())
        stream.flush()
        head = stream.readline()
        assert head[:1] in (b"+", b":", b"$"), head
        if head.startswith(b"$") and head != b"$-1\r\n":
            stream.readline()

    return request


def keep_asking(kind: str, answered: list[str]) -> None:
    request = redis_request() if kind == "redis" else web_request(kind)
    due_s = time.monotonic()
    while True:
        # A slow answer delays later requests, but only a backlog of over a second is given up.
        due_s = max(due_s, time.monotonic() - 1) + random.expovariate(RATES[kind] / CONNECTIONS)
        time.sleep(max(0, due_s - time.monotonic()))
        request()
        answered.append(kind)


def fail(failure: threading.ExceptHookArgs) -> None:
    print(repr(failure.exc_value), file=sys.stderr, flush=True)
    os._exit(1)


def main() -> None:
    threading.excepthook = fail
    answered: list[str] = []
    for kind in list(RATES) * CONNECTIONS:
        threading.Thread(target=keep_asking, args=(kind, answered), daemon=True).start()
    while True:
        time.sleep(1)
        latest = answered[:]
        del answered[: len(latest)]
        print("".join(f"{kind} {latest.count(kind)}\n" for kind in RATES), end="", flush=True)


if __name__ == "__main__":
    main()
