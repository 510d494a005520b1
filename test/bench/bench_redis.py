"""Redis's throughput and p99 latency with all four profiles on, against no profiler.

Quartet launches Redis, so the allocation sampler is loaded. A second run without a profiler shows the noise.
"""

import csv
from typing import NamedTuple

from comparison import Bench, print_ratio
from support.redis import Redis


class Service(NamedTuple):
    requests_per_s: float
    p99_ms: float


def run(bench: Bench) -> None:
    bench.require("redis-server", "redis-benchmark")
    processes = bench.processes
    redis = Redis(processes.folder)
    requests = 5_000 if bench.quick else 1_000_000

    def load(count: int) -> Service:
        report = processes.output(*redis.benchmark_command("--csv", "-t", "set", "-r", 100_000, "-n", count))
        (row,) = csv.DictReader(report.splitlines())
        return Service(float(row["rps"]), float(row["p99_latency_ms"]))

    def measure(profiled: bool) -> Service:
        recorder = bench.quartet.start_recorder(command=redis.server_command, period="5s") if profiled else None
        server = recorder.process if recorder else processes.start(*redis.server_command)
        redis.wait_until_listening(server)
        load(requests // 5)
        service = load(requests)
        processes.run(*redis.client_command("shutdown", "nosave"))
        server.finish()
        assert not recorder or recorder.batches.samples("cpu").under("aeMain")
        return service

    results = bench.interleave(
        {"none": lambda: measure(False), "profiled": lambda: measure(True), "noise": lambda: measure(False)}
    )
    base_rates, base_latencies = map(list, zip(*results["none"], strict=True))
    for name, targets in (("profiled", ("at least 0.99", "at most 1.03")), ("noise", ("", ""))):
        rates, latencies = map(list, zip(*results[name], strict=True))
        print_ratio(f"{name}, throughput", rates, base_rates, "requests/s", targets[0])
        print_ratio(f"{name}, p99 latency", latencies, base_latencies, "ms", targets[1])
