"""Time added to a context switch, against offcputime from libbpf-tools and against no profiler.

Two threads on one CPU wake each other through pipes. The time is the workload's own.
"""

import shutil
import signal
from collections.abc import Callable

from accounting import has_bpf_link
from comparison import Bench, print_ratio
from support.paths import workload
from support.processes import Process


def run(bench: Bench) -> None:
    bench.require()
    processes, quartet = bench.processes, bench.quartet
    rounds = 5_000 if bench.quick else 400_000

    def measure(start_profiler: Callable[[Process], Process | None]) -> float:
        target = processes.start_ready(workload("ping_pong"), rounds)
        profiler = start_profiler(target)
        target.send()
        target.finish()
        if profiler:
            profiler.signal(signal.SIGINT)
            profiler.finish()
        return target.figures["elapsed_ns"] / target.figures["switches"]

    def unselected(target: Process) -> Process:
        return quartet.attach(processes.start("sleep", "infinity")).process

    def disabled(target: Process) -> Process:
        socket = processes.folder / f"control-{target.pid}"
        options = ["-p", target.pid, "--start-disabled", "--control", f"unix:{socket}"]
        agent = quartet.start_recorder(*options, subcommand="agent").process
        agent.wait_until(socket.exists, "the control socket")
        quartet.run("ctl", "--control", f"unix:{socket}", "ping").finish()
        return agent

    def offcputime(target: Process) -> Process:
        tool = processes.start("offcputime", "-p", target.pid)
        tool.wait_until(lambda: has_bpf_link(tool.pid), "offcputime's attachment")
        return tool

    profilers = {
        "none": lambda target: None,
        "selected": lambda target: quartet.attach(target).process,
        "unselected": unselected,
        "disabled": disabled,
    }
    if shutil.which("offcputime"):
        profilers["offcputime"] = offcputime
    times = bench.interleave({name: lambda start=start: measure(start) for name, start in profilers.items()})

    def added(name: str) -> list[float]:
        return [with_it - without for with_it, without in zip(times[name], times["none"], strict=True)]

    if "offcputime" in times:
        print_ratio("added time against offcputime's", added("selected"), added("offcputime"), "ns", "at most 0.15")
    else:
        print("  against offcputime: skipped: needs offcputime")
    print_ratio("selected process against none", times["selected"], times["none"], "ns")
    print_ratio("unselected process against none", times["unselected"], times["none"], "ns", "at most 1.03")
    print_ratio("disabled agent against none", times["disabled"], times["none"], "ns", "1")
