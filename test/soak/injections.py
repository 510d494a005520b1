"""Injects into fresh, busy programs, and checks every answer that they give before, during and after."""

import argparse
import contextlib
import hashlib
import os
import signal
import socket
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support.control import Dialogue
from support.injection import Injector, start_restless
from support.isolation import Cgroup
from support.javas import compile_java
from support.paths import ROOT
from support.postgres import Postgres, running_postgres
from support.processes import TIMEOUT_S, Process, Processes
from support.quartet import Quartet

WORKLOADS = ROOT / "test/workloads/inject"
# A target's PID, and a request whose answer is checked.
Target = Iterator[tuple[int, Callable[[], None]]]
NGINX = """daemon off; master_process off; pid nginx.pid; error_log stderr; events {}
http {
    access_log off; keepalive_requests 1000000;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server { listen unix:server.sock; root .; }
}"""
PAGE = os.urandom(300_000)


def connect(server: Process, folder: Path) -> socket.socket:
    client = socket.socket(socket.AF_UNIX)
    server.wait_until(lambda: client.connect_ex(str(folder / "server.sock")) == 0, "its socket")
    client.settimeout(TIMEOUT_S)
    return client


def end(server: Process) -> None:
    server.signal(signal.SIGTERM)
    server.finish()


class Targets:
    def __init__(self, prefix: list[str], postgres: Postgres, classes: Path) -> None:
        self.prefix, self.database, self.classes = prefix, postgres, classes

    @contextlib.contextmanager
    def redis(self, processes: Processes) -> Target:
        server = processes.start(*self.prefix, "redis-server", "--port", 0, "--unixsocket", "server.sock", "--save", "")
        with connect(server, processes.folder) as client, client.makefile("rb") as replies:

            def request() -> None:
                value = os.urandom(10_000).hex().encode()
                client.sendall(b"SET key %s\r\nGET key\r\n" % value * 5)
                expected = b"+OK\r\n$20000\r\n%s\r\n" % value * 5
                assert replies.read(len(expected)) == expected

            yield server.pid, request
        end(server)

    @contextlib.contextmanager
    def nginx(self, processes: Processes) -> Target:
        (processes.folder / "nginx.conf").write_text(NGINX)
        (processes.folder / "page").write_bytes(PAGE)
        server = processes.start(*self.prefix, "nginx", "-e", "stderr", "-p", processes.folder, "-c", "nginx.conf")
        with connect(server, processes.folder) as client, client.makefile("rb") as replies:

            def request() -> None:
                client.sendall(b"GET /page HTTP/1.1\r\nHost: shop\r\n\r\n")
                assert b" 200 " in b"".join(iter(lambda: replies.readline().strip(), b""))
                assert replies.read(len(PAGE)) == PAGE

            yield server.pid, request
        end(server)
        assert not server.stderr

    @contextlib.contextmanager
    def postgres(self, processes: Processes) -> Target:
        client = Dialogue(processes, *self.database.client_command("psql", "-XAt"))
        digest = hashlib.md5("".join(map(str, range(1, 5001))).encode()).hexdigest()

        def request() -> None:
            assert (
                client.ask("select md5(string_agg(n::text, '' order by n)) from generate_series(1, 5000) n;") == digest
            )

        yield int(client.ask("select pg_backend_pid();")), request

    @contextlib.contextmanager
    def answering(self, processes: Processes, *command: object) -> Target:
        program = Dialogue(processes, *self.prefix, *command)

        def request() -> None:
            assert program.ask("2000") == str(sum(len(str(n)) for n in range(2000)))

        yield program.pid, request
        program.process.send("0")
        program.process.finish()

    @contextlib.contextmanager
    def restless(self, processes: Processes, threads: int, deeds: str, libc: str) -> Target:
        program = start_restless(processes, threads, deeds, libc, self.prefix)
        yield program.pid, lambda: time.sleep(0.002)  # it checks itself
        end(program)

    def kinds(self) -> dict[str, tuple[int, Callable[[Processes], contextlib.AbstractContextManager]]]:
        """With each one's number of every thousand."""
        kinds = {
            "Redis": (150, self.redis),
            "PostgreSQL": (150, self.postgres),
            "nginx": (150, self.nginx),
            "CPython": (100, lambda processes: self.answering(processes, "/usr/bin/python3", WORKLOADS / "digits.py")),
            "JVM": (50, lambda processes: self.answering(processes, "java", "-Xmx32m", "-cp", self.classes, "Digits")),
        }
        mixes = [
            (2, "fork"),
            (2, "dlopen allocate"),
            (1, "signal allocate"),
            (1, "compute"),
            (3, "fork dlopen signal thread"),
        ]
        for threads, deeds in mixes:
            for libc in ("", "_musl"):
                kinds[f"{deeds} x{threads}{libc}"] = (
                    40,
                    lambda processes, mix=(threads, deeds, libc): self.restless(processes, *mix),
                )
        return kinds


def inject_under_load(injector: Injector, pid: int, request: Callable[[], None]) -> dict[str, int]:
    is_over = threading.Event()

    def load() -> None:
        while not is_over.is_set():
            request()

    request()
    with ThreadPoolExecutor(1) as pool:
        loaded = pool.submit(load)
        try:
            reply = injector.inject(pid)
        finally:
            is_over.set()
        loaded.result()
    for _ in range(5):
        request()
    return reply


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/soak-injection", description=__doc__)
    parser.add_argument("--count", type=int, default=1000, help="injections in all (default: 1000)")
    parser.add_argument("--only", default="", help="only the kinds whose names have this")
    options = parser.parse_args()
    failures = 0
    with contextlib.ExitStack() as stack:
        cgroup = Cgroup.create()
        stack.callback(cgroup.remove)
        processes = stack.enter_context(Processes(Path(stack.enter_context(tempfile.TemporaryDirectory()))))
        postgres = stack.enter_context(running_postgres(processes))
        cgroup.add(postgres.process.pid)
        compile_java(processes, "java", WORKLOADS / "Digits.java")
        targets = Targets(cgroup.prefix, postgres, processes.folder)
        injector = Injector(Quartet(processes), cgroup)
        for name, (share, start) in targets.kinds().items():
            replies = []
            for _ in range(-(-share * options.count // 1000) if options.only in name else 0):
                try:
                    with tempfile.TemporaryDirectory() as folder, Processes(Path(folder)) as own, start(own) as target:
                        reply = inject_under_load(injector, *target)
                    replies.append(reply)
                except Exception as error:
                    failures += 1
                    print(f"FAILED {name}: {error!r}", flush=True)
            if replies:
                times = [reply["longest_stop_ns"] / 1e6 for reply in replies]
                print(
                    f"{name}: {len(replies)} injected, with at most {max(reply['stops'] for reply in replies)} stops; "
                    f"ms until the answer: median {statistics.median(times):.2f}, most {max(times):.2f}",
                    flush=True,
                )
        injector.recorder.stop()
    print(f"{failures} failures")
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
