"""Time added to a context switch, against offcputime from libbpf-tools and against no profiler.

Two threads on one CPU wake each other through pipes. The time is the workload's own, over all that it does. A machine's
speed drifts, so each profiler is compared with the same threads just before it started and just after it ended.
"""

import contextlib
import shutil
import signal
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

from accounting import count_bpf_links
from comparison import Bench, print_ratio, print_value
from empty_hooks import empty_hooks
from support.paths import workload
from support.processes import Process

SCHEDULER_HOOKS = ("sched_switch", "sched_waking", "sched_exit_tp")
# Forks and moves between cgroups are followed during a pause too.
LINKS_IN_A_PAUSE = 2
# The kernel takes a hook away only after its descriptor is closed.
SETTLE_S = 0.2


@contextlib.contextmanager
def _running(profiler: Process) -> Iterator[None]:
    yield
    profiler.signal(signal.SIGINT)
    profiler.finish()


def run(bench: Bench) -> None:
    bench.require()
    processes, quartet = bench.processes, bench.quartet
    target = processes.start_ready(workload("ping_pong"), 2_000 if bench.quick else 100_000)
    idle = processes.start("sleep", "infinity")

    def switch_ns() -> float:
        time.sleep(SETTLE_S)
        lines = target.stdout.count("\n")
        target.send()
        target.wait_until(lambda: target.stdout.count("\n") > lines, "a measurement")
        return float(target.stdout.split()[-1])

    def measure(profiler: Callable[[], AbstractContextManager[None]]) -> tuple[float, float]:
        before = switch_ns()
        with profiler():
            during = switch_ns()
        return during, statistics.mean((before, switch_ns()))

    def disabled() -> AbstractContextManager[None]:
        socket = processes.folder / "control"
        options = ["-p", target.pid, "--start-disabled", "--control", f"unix:{socket}"]
        agent = quartet.start_recorder(*options, subcommand="agent").process
        agent.wait_until(socket.exists, "the control socket")
        quartet.run("ctl", "--control", f"unix:{socket}", "ping").finish()
        agent.wait_until(lambda: count_bpf_links(agent.pid) <= LINKS_IN_A_PAUSE, "the end of the pause's first seconds")
        return _running(agent)

    def offcputime() -> AbstractContextManager[None]:
        tool = processes.start("offcputime", "-p", target.pid)
        tool.wait_until(lambda: count_bpf_links(tool.pid), "offcputime's attachment")
        return _running(tool)

    profilers: dict[str, Callable[[], AbstractContextManager[None]]] = {
        "selected process": lambda: _running(quartet.attach(target).process),
        "unselected process": lambda: _running(quartet.attach(idle).process),
        "disabled agent": disabled,
        "empty programs on the same hooks": lambda: empty_hooks(SCHEDULER_HOOKS),
        "an empty program on sched_switch alone": lambda: empty_hooks(SCHEDULER_HOOKS[:1]),
        "nothing, for the noise": contextlib.nullcontext,
    }
    if shutil.which("offcputime"):
        profilers["offcputime"] = offcputime
    times = bench.interleave({name: lambda start=start: measure(start) for name, start in profilers.items()})
    added = {name: [during - without for during, without in pairs] for name, pairs in times.items()}

    if times.pop("offcputime", None):
        print_ratio(
            "added time against offcputime's", added["selected process"], added["offcputime"], "ns", "at most 0.15"
        )
    else:
        print("  against offcputime: skipped: needs offcputime")
    targets = {"unselected process": "at most 1.03", "disabled agent": "1"}
    for name, pairs in times.items():
        during, without = map(list, zip(*pairs, strict=True))
        print_ratio(f"{name}, against no profiler", during, without, "ns", targets.get(name, ""))
        print_value("  added", added[name], "ns")
