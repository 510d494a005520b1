"""Servers that take a large buffer for each request, recorded with and without the allocation profile.

A virtual CPU's speed drifts by a tenth within seconds. So the two servers of a round run at once on one CPU, taking
turns as the scheduler gives them, and throughput is requests for each second of a server's own CPU time. Samples are
bounded for each second of real time, so a server that has half a CPU pays twice what one with a whole CPU would.
"""

import os
import sys

from comparison import Bench, print_ratio, print_value
from support.batches import Batches
from support.paths import ROOT, workload

WITHOUT_ALLOC = ["--profiles", "cpu,lock,offcpu"]
Run = tuple[Batches, dict[str, int]]


def record_both(bench: Bench, command: list[object], options: list[str]) -> tuple[list[Run], list[Run]]:
    """The first has these options, and the second no allocation profile."""
    pinned = ["taskset", "-c", max(os.sched_getaffinity(0)), *command]
    runs: tuple[list[Run], list[Run]] = ([], [])
    for round_index in range(bench.rounds):
        sides = list(zip(runs, (options, WITHOUT_ALLOC), strict=True))[:: -1 if round_index % 2 else 1]
        recorders = [(side, bench.quartet.start_recorder(*chosen, command=pinned)) for side, chosen in sides]
        for side, recorder in recorders:
            side.append((recorder.finish(), recorder.process.figures))
    return runs


def throughput(runs: list[Run]) -> list[float]:
    return [figures["requests"] / figures["cpu_ns"] * 1e9 for _, figures in runs]


def compare_server(bench: Bench, name: str, program: list[object], function: str) -> None:
    command = [*program, 200 if bench.quick else 6000]
    ours, theirs = record_both(bench, command, [])
    print_ratio(f"{name}, throughput", throughput(ours), throughput(theirs), "requests a second", "at least 0.98")
    twins = record_both(bench, command, WITHOUT_ALLOC)
    print_ratio(f"{name}, the method's own error", *map(throughput, twins), "requests a second")
    measured = [batches.samples("alloc").under(function).total("alloc_space") / 2**30 for batches, _ in ours]
    print_ratio(f"{name}, bytes", measured, [figures["bytes"] / 2**30 for _, figures in ours], "GiB", "0.97 to 1.03")
    print_value(f"{name}, samples", [batches.counter("alloc", "samples") for batches, _ in ours], "in all")


def run(bench: Bench) -> None:
    bench.require("taskset")
    echo = [sys.executable, ROOT / "test/workloads/thinning/echo.py"]
    compare_server(bench, "asyncio echo", echo, "_SelectorSocketTransport._read_ready")
    compare_server(bench, "1 MiB for each request", [workload("thinning_server")], "answer")
    sides = record_both(bench, [workload("thinning_server"), 0], [])
    print_ratio("1 MiB malloc and free", *([figures["pair_ns"] for _, figures in runs] for runs in sides), "ns a pair")
