"""Saturated PostgreSQL's throughput and p99 latency under an agent at its defaults, against no profiler.

For each server, pgbench runs its usual transaction from four clients. The servers do not wait for the disk, which would
hide the cost. See service_cost.py.
"""

import contextlib

from comparison import Bench
from loads import Pgbenches, pinned, two_cpus
from service_cost import compare, server_environment
from support.postgres import running_postgres

CLIENTS = 4


def run(bench: Bench) -> None:
    bench.require("setpriv", "taskset")
    processes = bench.processes
    load = Pgbenches(processes)
    with server_environment(bench) as env, contextlib.ExitStack() as cleanup:
        servers = {
            cpu: cleanup.enter_context(running_postgres(processes, env, prefix=pinned(cpu))) for cpu in two_cpus()
        }
        for server in servers.values():
            processes.output(*server.client_command("pgbench", "--initialize", f"--scale={CLIENTS}"))
        for cpu, server in servers.items():
            load.start(cpu, server.client_command("pgbench", f"--client={CLIENTS}"))
        compare(bench, [server.process for server in servers.values()], load, "PostgresMain")
