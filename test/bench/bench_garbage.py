"""A running JVM's allocations against ThreadMXBean, and what probing them costs at 1 GB/s.

Throughput is measured as in bench_buffers.py: two JVMs take turns on one CPU, and each is timed by its own CPU clock.
"""

import os

from comparison import Bench, print_ratio, print_value
from support.garbage import COLLECTORS, GarbageJvms, perform
from support.javas import JAVAS
from support.processes import Process

METHODS = ["makeOrders", "makeRows", "makeBuffers", "makeImages"]
REQUEST_BYTES = 101_600


def compare_bytes(bench: Bench, jvms: GarbageJvms, collector: str) -> None:
    jvm = jvms.start(bench.processes, collector)
    recorder = bench.quartet.attach(jvm)
    perform(jvm, f"mix {200 if bench.quick else 5000}")
    samples = recorder.stop().samples("alloc").labelled(source="java", thread_name="mix")
    jvm.kill()
    total, true_total = samples.total("alloc_space"), jvm.figures["mix"]
    worst = max(
        abs(samples.at(f"Garbage.{method}").total("alloc_space") / total - jvm.figures[method] / true_total)
        for method in METHODS
    )
    print(f"  {collector}: total {total / true_total - 1:+.2%}, worst share {100 * worst:.1f} points; targets 3 and 3")


def request_ns(jvms: list[Process], milliseconds: int) -> list[float]:
    before = [jvm.figures for jvm in jvms]
    turns = [jvm.stdout.count("finished\n") for jvm in jvms]
    for jvm in jvms:
        jvm.send(f"serve {milliseconds}")
    for jvm, turn in zip(jvms, turns, strict=True):
        jvm.wait_until(lambda jvm=jvm, turn=turn: jvm.stdout.count("finished\n") > turn, "its turn's end")
    return [
        (jvm.figures["cpu_ns"] - old.get("cpu_ns", 0)) / (jvm.figures["served"] - old.get("served", 0))
        for jvm, old in zip(jvms, before, strict=True)
    ]


def compare_throughput(bench: Bench, jvms: GarbageJvms, collector: str) -> None:
    """The recorded one changes sides each round, which cancels what their compilers did differently."""
    pair = [jvms.start(bench.processes, collector, "-Xms512m", "-XX:+AlwaysPreTouch") for _ in range(2)]
    for jvm in pair:
        for thread in os.listdir(f"/proc/{jvm.pid}/task"):
            os.sched_setaffinity(int(thread), {max(os.sched_getaffinity(0))})
    steps = 20_000
    for _ in range(4):
        for jvm in pair:
            perform(jvm, f"steps {steps}")
        steps = int(steps * REQUEST_BYTES / request_ns(pair, 400)[0])
    ours, theirs = [], []
    for _ in range(bench.rounds):
        recorder = bench.quartet.attach(pair[0], "--profiles", "alloc")
        times = request_ns(pair, 200 if bench.quick else 10_000)
        recorder.stop()
        ours.append(REQUEST_BYTES / times[0])
        theirs.append(REQUEST_BYTES / times[1])
        pair.reverse()
    for jvm in pair:
        jvm.kill()
    print_ratio(f"{collector}, throughput", ours, theirs, "GB/s", "at least 0.99")
    print_value(f"{collector}, over all rounds", [sum(ours) / sum(theirs)], "of it")


def run(bench: Bench) -> None:
    bench.require()
    for name in JAVAS:
        print(f"  {name}")
        jvms = GarbageJvms(bench.processes, name)
        for collector in COLLECTORS:
            compare_bytes(bench, jvms, collector)
    for collector in ("G1", "Z"):
        compare_throughput(bench, jvms, collector)
