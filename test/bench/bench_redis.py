"""Saturated Redis's throughput and p99 latency under an agent at its defaults, against no profiler.

Each server's client sets random keys from 50 connections, without pipelining. See service_cost.py.
"""

from comparison import Bench
from loads import Meters, pinned, two_cpus
from service_cost import compare, free_port, server_environment, wait_for_port

CONNECTIONS = 50
REQUEST = "*3\r\n$3\r\nSET\r\n$9\r\nkey:#####\r\n$3\r\nxxx\r\n"


def run(bench: Bench) -> None:
    bench.require("redis-server", "taskset")
    servers, load = [], Meters(bench.processes)
    with server_environment(bench) as env:
        for cpu in two_cpus():
            port = free_port()
            command = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""]
            servers.append(bench.processes.start(*pinned(cpu), *command, env=env))
            wait_for_port(servers[-1], port)
            load.start(cpu, "closed_loop", port, CONNECTIONS, REQUEST, "+OK", "\r\n")
        compare(bench, servers, load, "aeMain")
