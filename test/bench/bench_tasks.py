"""Waits of goroutines, asyncio tasks and virtual threads against their own clocks, and the cost of reading them."""

import time
from collections.abc import Callable
from pathlib import Path

from comparison import Bench, print_ratio, print_value
from support.go import go_program
from support.paths import Unavailable
from support.processes import Command, Process
from support.quartet import Recorder
from support.task_counts import asyncio_command, perform, virtual_threads_command

CROWD = 100_000
# What docs/tasks.md promises for `record`.
SHARE_OF_A_CPU = 0.005
AT_THE_START_S = 2 * 0.6

Outcome = tuple[dict[str, float], float]
"""Each function's time as a ratio to its own clock's, and the CPU seconds of the readings."""


def run(bench: Bench) -> None:
    bench.require()
    seconds, crowd = (2, 5000) if bench.quick else (15, CROWD)
    for name, measure in {
        "goroutines": lambda count: in_go(bench, count, seconds),
        "asyncio tasks": lambda count: in_service(bench, asyncio_command(), count, seconds),
        "virtual threads": lambda count: in_service(bench, virtual_threads_command(bench.processes), count, seconds),
    }.items():
        try:
            compare(bench, name, measure, crowd, seconds)
        except Unavailable as reason:
            print(f"  {name} skipped: {reason}")


def compare(bench: Bench, name: str, measure: Callable[[int], Outcome], crowd: int, seconds: int) -> None:
    variants = {f"{name} alone": lambda: measure(0), f"{name} beside {crowd:,} idle ones": lambda: measure(crowd)}
    for what, outcomes in bench.interleave(variants).items():
        errors = [100 * max(abs(ratio - 1) for ratio in ratios.values()) for ratios, _ in outcomes]
        print_value(f"{what}, largest error of a function", errors, "%; target at most 10")
        budget = [AT_THE_START_S + SHARE_OF_A_CPU * seconds] * len(outcomes)
        print_ratio(f"{what}, CPU time against the budget", [cpu_s for _, cpu_s in outcomes], budget, "s", "at most 1")


def reading_cpu_s(recorder: Process) -> float:
    """Waits for the recorder's end."""
    cpu_ns = 0
    while recorder.returncode is None:
        try:
            for thread in Path(f"/proc/{recorder.pid}/task").iterdir():
                if (thread / "comm").read_text() == "quartet-tasks\n":
                    cpu_ns = int((thread / "schedstat").read_text().split()[0])
        except OSError:
            pass
        time.sleep(0.2)
    return cpu_ns / 1e9


def start_recorder(bench: Bench, *arguments: object, command: Command = ()) -> Recorder:
    return bench.quartet.start_recorder(*arguments, command=command, period="60s")


def in_go(bench: Bench, crowd: int, seconds: int) -> Outcome:
    recorder = start_recorder(
        bench, command=[go_program(bench.quartet, "go_tasks"), "waits", seconds, crowd, "scattered"]
    )
    cpu_s = reading_cpu_s(recorder.process)
    tasks = recorder.finish().samples("offcpu")
    clocks = {name: ns for name, ns in recorder.process.figures.items() if name != "port"}
    return {name: tasks.under(f"main.{name}").total("task_wait") / ns for name, ns in clocks.items()}, cpu_s


def in_service(bench: Bench, command: Command, crowd: int, seconds: int) -> Outcome:
    target = bench.processes.start_ready(*command)
    perform(target, f"crowd {crowd}")
    perform(target, "shop")
    # In Java, about half of the requests then share their slots with the crowd.
    perform(target, f"skip {crowd * 3 // 2}")
    recorder = start_recorder(bench, "-p", target.pid, "--duration", f"{seconds}s")
    cpu_s = reading_cpu_s(recorder.process)
    batches = recorder.finish()
    duration_ns = sum(batch.duration_ns for batch in batches)
    perform(target, f"between {batches[0].start_ns} {batches[0].start_ns + duration_ns}")
    target.kill()
    tasks = batches.samples("offcpu")
    ratios = {}
    for name, thousandths in target.figures.items():
        own = tasks.where(lambda task, name=name: any(frame.rpartition(".")[2] == name for frame in task.names))
        if name != "port":
            ratios[name] = 1000 * own.total("task_wait") / duration_ns / thousandths
    return ratios, cpu_s
