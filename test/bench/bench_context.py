"""What an agent costs when each of a service's waits is for a new request, against the same service without ids."""

import time

from accounting import BpfRunTime, Cost
from comparison import Bench, print_ratio
from running_cost import cost_so_far
from support.paths import workload


def run(bench: Bench) -> None:
    bench.require()
    variants = {library: lambda library=library: measure(bench, library) for library in ("descriptor", "silent")}
    with BpfRunTime():
        traced, silent = bench.interleave(variants).values()
    print_ratio("CPU", [cost.cpu_s for cost in traced], [cost.cpu_s for cost in silent], "s")
    print_ratio("memory", *([cost.memory_bytes / 2**20 for cost in side] for side in (traced, silent)), "MiB")


def measure(bench: Bench, library: str) -> Cost:
    """Over the length of one window of a running agent."""
    period_s = 1 if bench.quick else 10
    target = bench.processes.start_ready(workload("turns"), workload(f"libpublisher_{library}.so"), "flood", 10**9)
    target.send()
    agent = bench.quartet.start_recorder("-p", target.pid, subcommand="agent", period=f"{period_s}s")
    agent.process.wait_until(lambda: "ready" in agent.process.stderr, "the recording to begin")
    time.sleep(period_s / 5)
    before = cost_so_far(agent.process.pid)
    time.sleep(period_s)
    after = cost_so_far(agent.process.pid)
    agent.stop()
    target.kill()
    return Cost(after.process_s - before.process_s, after.bpf_s - before.bpf_s, after.resident_bytes, after.bpf_bytes)
