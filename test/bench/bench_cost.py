"""CPU time and peak memory to profile busy Redis at 99 Hz, against perf with DWARF call graphs.

Both sides include start-up and symbols. Quartet's side includes its BPF programs' run time and its maps. The kernel's
time in copying stacks for perf is charged to Redis and not seen here, which favours perf.
"""

import subprocess

from accounting import BpfRunTime, Cost, timed, wait_and_account
from comparison import Bench, print_ratio, print_value
from support.redis import Redis

MIB = 1 << 20


def run(bench: Bench) -> None:
    bench.require("perf", "time", "redis-server", "redis-benchmark")
    processes = bench.processes
    seconds = 1 if bench.quick else 20
    usage = processes.folder / "usage"
    redis = Redis(processes.folder)
    server = processes.start(*redis.server_command)
    redis.wait_until_listening(server)
    processes.start(*redis.benchmark_command("-q", "-l", "-t", "set,get", "-P", 16, "-r", 100_000))

    def quartet(*arguments: object) -> Cost:
        options = ["-p", server.pid, "-F", 99, "-d", seconds, *arguments]
        recorder = bench.quartet.start_recorder(*options, period="5s", prefix=timed(usage))
        cost = wait_and_account(recorder.process, usage)
        assert recorder.batches.samples("cpu").under("main", "aeMain")
        return cost

    def perf() -> Cost:
        # perf keeps a cache of binaries in the home folder.
        home = {"HOME": processes.folder}
        record = ["perf", "record", "--call-graph", "dwarf", "-F", 99, "-p", server.pid, "--", "sleep", seconds]
        first = wait_and_account(processes.start(*timed(usage), *record, env=home), usage)
        script = processes.start(*timed(usage), "perf", "script", env=home, stdin=subprocess.DEVNULL)
        second = wait_and_account(script, usage)
        assert "aeMain" in script.stdout
        return Cost(first.cpu_s + second.cpu_s, resident_bytes=max(first.memory_bytes, second.memory_bytes))

    with BpfRunTime():
        costs = bench.interleave({"CPU only": lambda: quartet("--profiles", "cpu"), "all four": quartet, "perf": perf})

    baseline = costs.pop("perf")
    for name, runs in costs.items():
        target = "at most 0.5" if name == "CPU only" else ""
        print_ratio(f"{name}, CPU time", [c.cpu_s for c in runs], [c.cpu_s for c in baseline], "s", target)
        print_value("  of which in BPF", [c.bpf_s for c in runs], "s")
        memory, perf_memory = ([c.memory_bytes / MIB for c in side] for side in (runs, baseline))
        print_ratio(f"{name}, peak memory", memory, perf_memory, "MiB", target)
        print_value("  of which in BPF", [c.bpf_bytes / MIB for c in runs], "MiB")
