"""Redis's throughput and p99 latency with all four profiles on, against no profiler.

redis-benchmark sets random keys from 50 connections, without pipelining. See service_cost.py.
"""

import contextlib
import csv
from collections.abc import Callable, Iterator

from comparison import Bench
from service_cost import Served, compare
from support.processes import Process
from support.redis import Redis

# redis-benchmark takes a count, not a time.
REQUESTS_FOR_A_SECOND = 200_000


def run(bench: Bench) -> None:
    bench.require("redis-server", "redis-benchmark")
    processes = bench.processes
    redis = Redis(processes.folder)

    def load(seconds: int) -> Served:
        command = redis.benchmark_command("--csv", "-t", "set", "-r", 100_000, "-n", seconds * REQUESTS_FOR_A_SECOND)
        (row,) = csv.DictReader(processes.output(*command).splitlines())
        return Served(float(row["rps"]), float(row["p99_latency_ms"]))

    @contextlib.contextmanager
    def service(env: dict[str, object]) -> Iterator[tuple[Process, Callable[[int], Served]]]:
        server = processes.start(*redis.server_command, env=env)
        redis.wait_until_listening(server)
        yield server, load
        processes.run(*redis.client_command("shutdown", "nosave"))
        server.finish()

    compare(bench, service, "aeMain")
