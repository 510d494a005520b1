"""PostgreSQL's throughput and p99 latency with all four profiles on, against no profiler.

pgbench runs its usual transaction from four clients. The server does not wait for the disk, which would hide the cost.
See service_cost.py.
"""

import contextlib
import statistics
from collections.abc import Callable, Iterator

from comparison import Bench
from service_cost import Served, compare
from support.postgres import running_postgres
from support.processes import Process

CLIENTS = 4


def run(bench: Bench) -> None:
    bench.require("setpriv")
    processes = bench.processes

    @contextlib.contextmanager
    def service(env: dict[str, object]) -> Iterator[tuple[Process, Callable[[int], Served]]]:
        with running_postgres(processes, env) as server:

            def load(seconds: int) -> Served:
                processes.output(*server.client_command("pgbench", f"--client={CLIENTS}", f"--time={seconds}", "--log"))
                (log,) = processes.folder.glob("pgbench_log.*")
                latencies_ms = [int(line.split()[2]) / 1000 for line in log.read_text().splitlines()]
                log.unlink()
                return Served(len(latencies_ms) / seconds, statistics.quantiles(latencies_ms, n=100)[-1])

            processes.output(*server.client_command("pgbench", "--initialize", f"--scale={CLIENTS}"))
            yield server.process, load

    compare(bench, service, "PostgresMain")
