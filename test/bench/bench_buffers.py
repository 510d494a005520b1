"""Servers that take a large buffer for each request, recorded with and without the allocation profile."""

import os
import sys

from comparison import Bench, print_ratio, print_value
from support.batches import Batches
from support.paths import ROOT, workload

WITHOUT_ALLOC = ["--profiles", "cpu,lock,offcpu"]
Run = tuple[Batches, dict[str, int]]


def record_both(bench: Bench, command: list[object]) -> tuple[list[Run], list[Run]]:
    results = bench.interleave(
        {
            "with": lambda: bench.quartet.record(command),
            "without": lambda: bench.quartet.record(command, *WITHOUT_ALLOC),
        }
    )
    return results["with"], results["without"]


def compare_server(bench: Bench, name: str, program: list[object], function: str) -> None:
    # On two CPUs, a ping-pong's rate depends mostly on where the scheduler happens to put its ends.
    pinned = ["taskset", "-c", max(os.sched_getaffinity(0)), *program, 200 if bench.quick else 3000]
    ours, theirs = record_both(bench, pinned)
    for what, clock, target in (("throughput", "wall_ns", "at least 0.98"), ("for its own CPU time", "cpu_ns", "")):
        rates = ([figures["requests"] / figures[clock] * 1e9 for _, figures in runs] for runs in (ours, theirs))
        print_ratio(f"{name}, {what}", *rates, "requests a second", target)
    measured = [batches.samples("alloc").under(function).total("alloc_space") / 2**30 for batches, _ in ours]
    print_ratio(f"{name}, bytes", measured, [figures["bytes"] / 2**30 for _, figures in ours], "GiB", "0.97 to 1.03")
    print_value(f"{name}, samples", [batches.counter("alloc", "samples") for batches, _ in ours], "in all")


def run(bench: Bench) -> None:
    bench.require("taskset")
    echo = [sys.executable, ROOT / "test/workloads/thinning/echo.py"]
    compare_server(bench, "asyncio echo", echo, "_SelectorSocketTransport._read_ready")
    compare_server(bench, "1 MiB for each request", [workload("thinning_server")], "answer")
    sides = record_both(bench, [workload("thinning_server"), 0])
    print_ratio("1 MiB malloc and free", *([figures["pair_ns"] for _, figures in runs] for runs in sides), "ns a pair")
