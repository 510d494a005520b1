"""How long an injection holds up a thread, by that thread's own clock, and what it finds at the default interval."""

import signal
import statistics

from comparison import Bench
from support.injection import LEAK_PY, Injector, leak_round, start_restless
from support.isolation import Cgroup
from support.paths import workload


def run(bench: Bench) -> None:
    bench.require()
    cgroup = Cgroup.create()
    injector = Injector(bench.quartet, cgroup)
    try:
        print_stops(bench, injector)
        print_leaks(bench, injector)
    finally:
        injector.recorder.stop()
        cgroup.remove()


def print_stops(bench: Bench, injector: Injector) -> None:
    gaps: dict[str, list[float]] = {"inject": [], "status": []}
    for _ in range(2 if bench.quick else 20 * bench.rounds):
        for command, times in gaps.items():
            target = start_restless(bench.processes, 1, "clock", prefix=injector.prefix)
            injector.client.do(f"inject {target.pid}" if command == "inject" else command)
            target.signal(signal.SIGTERM)
            target.finish()
            times.append(target.figures["longest_gap_ns"] / 1e6)
    for name, times in zip(["with an injection", "without (the machine's own noise)"], gaps.values(), strict=True):
        print(
            f"  a spinning thread's longest gap, {name}: "
            f"median {statistics.median(times):.2f} ms, most {max(times):.2f} ms of {len(times)}"
        )


def print_leaks(bench: Bench, injector: Injector) -> None:
    programs = {"C": "inject_leak", "C++": "inject_leak_cpp", "Rust": "inject_leak_rust"}
    commands = {name: [workload(program)] for name, program in programs.items()} | {"Python": ["python3", LEAK_PY]}
    for name, command in commands.items():
        target = bench.processes.start_ready(*injector.prefix, *command)
        injector.inject(target.pid)
        injector.recorder.fresh_batch()
        samples, leaked = leak_round(injector.recorder, target, f"plain {20_000_000 if bench.quick else 500_000_000}")
        own = samples.labelled(pid=target.pid)
        found = own.under("leak").total("inuse_space")
        print(
            f"  {name}: {found / own.total('inuse_space'):.1%} of inuse_space is the leak's, "
            f"which is {found / leaked:.3f} of the truth"
        )
        target.kill()
