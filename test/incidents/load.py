"""load.py PORT PATH RATE CLIENTS WARM_UP: asks a server on loopback, and prints "ready" after WARM_UP replies."""

import itertools
import socket
import sys
import threading
import time

port, path, rate, clients, warm_up = int(sys.argv[1]), sys.argv[2], float(sys.argv[3]), *map(int, sys.argv[4:])
free_clients = threading.Semaphore(clients)
replies = itertools.count(1)


def ask() -> None:
    try:
        with socket.create_connection(("127.0.0.1", port)) as connection:
            connection.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n".encode())
            reply = connection.makefile("rb").read()
        assert reply[8:13] == b" 200 ", reply[:2000]
        if next(replies) == warm_up:
            print("ready", flush=True)
    finally:
        free_clients.release()


if not warm_up:
    print("ready", flush=True)
while free_clients.acquire():
    threading.Thread(target=ask, daemon=True).start()
    time.sleep(1 / rate)
