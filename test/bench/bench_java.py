"""Java's top methods against Flight Recorder's on javac, and the memory that ten JVMs take."""

from collections import Counter
from pathlib import Path

from bench_python import shares
from comparison import Bench, print_value
from support.javas import JAVAS, THREAD_ROOT, WORKLOADS, compile_java
from support.node import memory_bytes
from support.processes import Process
from support.quartet import Recorder


def run(bench: Bench) -> None:
    bench.require()
    for name in JAVAS:
        print(f"  {name}")
        java = compile_java(bench.processes, name, WORKLOADS / "Compiler.java")
        against_flight_recorder(bench, java)
    many_processes(bench, java)


def start_compiler(bench: Bench, java: Path, seconds: int) -> Process:
    folder = bench.processes.folder
    javac_arguments = ["-encoding", "UTF-8", "-d", folder, WORKLOADS / "Shop.java"]
    return bench.processes.start(java, "-Xmx256m", "-cp", folder, "Compiler", seconds, *javac_arguments)


def against_flight_recorder(bench: Bench, java: Path) -> None:
    """Both watch one thread for the same seconds. Flight Recorder sees it only while it runs a Java method."""
    target = start_compiler(bench, java, 2 if bench.quick else 60)
    target.wait_for_output("ready\n", 180)
    recorder = bench.quartet.attach(target, "-F", 499, "--profiles", "cpu", period="5s")
    target.send()
    target.finish(180)
    everything = recorder.finish().samples("cpu").labelled(thread_name="java")
    whole = everything.rooted_at(THREAD_ROOT).not_under("[unknown Java method]")
    print_value("whole and named stacks", [100 * whole.total("cpu") / everything.total("cpu")], "%")

    ours, theirs = Counter[str](), Counter(target.figures)
    for sample in everything.under("Compiler.measured"):
        if sample.frames[0].mapping == "[java]" and sample.frames[0].file:
            ours[sample.names[0]] += sample.values["samples"]
    print(f"  {ours.total()} samples against {theirs.total()}")
    ours, theirs = shares(ours), shares(theirs)
    top = sorted(dict(ours.most_common(10) + theirs.most_common(10)), key=lambda method: -ours[method])
    for method in top:
        print(f"  {method}: {ours[method]:.1f}% against {theirs[method]:.1f}%")
    difference = max(abs(ours[method] - theirs[method]) for method in top)
    print_value("largest difference", [difference], "points; target at most 3")


def peak_mib(recorder: Recorder, batches: int) -> float:
    recorder.wait_for_batches(batches)
    peak_bytes = memory_bytes(recorder.process.pid)
    recorder.stop()
    return peak_bytes / 2**20


def many_processes(bench: Bench, java: Path) -> None:
    """All of them are compiling, so each keeps bringing new methods."""
    batches = 2 if bench.quick else 4
    jvms = [start_compiler(bench, java, 3600)]
    one = peak_mib(bench.quartet.attach(jvms, "-F", 19, period="5s"), batches)
    jvms += [start_compiler(bench, java, 3600) for _ in range(1 if bench.quick else 9)]
    many = peak_mib(bench.quartet.attach(jvms, "-F", 19, period="5s"), batches)
    for jvm in jvms:
        jvm.kill()
    print_value("peak memory with one JVM, BPF maps included", [one], "MiB")
    print_value(f"with {len(jvms)}", [many], "MiB")
