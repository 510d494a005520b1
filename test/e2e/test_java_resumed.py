"""A virtual thread that has been resumed has all its callers, though the JVM has left most of them in its heap."""

import platform
import re

import pytest

from support.javas import JAVAS, WORKLOADS, compile_java, java_version
from support.task_counts import java_with_virtual_threads

pytestmark = [pytest.mark.root, pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")]

MODES = {
    "compiled": ["-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,Resumed::*"],
    "interpreted-wide": ["-Xint", "-XX:-UseCompressedOops"],
}


@pytest.fixture(scope="module", params=JAVAS)
def java(request, shared_quartet):
    processes = shared_quartet.processes
    path = compile_java(processes, java_with_virtual_threads(processes, request.param), WORKLOADS / "Resumed.java")
    return [path, "-Xmx32m", "-cp", processes.folder]


def has_each_caller_once(sample):
    count = sample.names.count
    return count("Resumed.descend") == 30 * count("Resumed.shallow") + 90 * count("Resumed.deep")


@pytest.mark.parametrize("mode", MODES)
def test_each_caller_is_there_once(quartet, processes, assert_share, java, mode):
    target = processes.start_ready(*java, *MODES[mode], "Resumed")
    recorder = quartet.attach(target, "--engine", "bpf", "--profiles", "cpu", "-F", 499)

    def at_work():
        samples = type(batches := recorder.batches)(batches[1:]).samples("cpu").under("Resumed.work")
        return samples if samples.total("samples") > 100 else None

    samples = recorder.process.wait_until(at_work, "samples")
    target.kill()
    carrier = ["java.lang.VirtualThread.runContinuation", "jdk.internal.vm.Continuation.enterSpecial"]
    entered = samples.under(*carrier, "jdk.internal.vm.Continuation.enter")
    exact = entered.where(has_each_caller_once)
    assert_share("with the exact chain", exact, samples, "samples", 0.97)
    assert exact == entered


@pytest.mark.parametrize(("engine", "flags"), [("perf", []), ("bpf", ["-XX:+UseZGC"])], ids=["perf", "zgc"])
def test_callers_that_cannot_be_read_are_marked_as_missing(quartet, processes, assert_share, java, engine, flags):
    """The perf engine reads none. With ZGC, those are missing that a collection may have moved since their last use."""
    if flags and java_version(processes, java[0]) < 23:
        flags = [*flags, "-XX:+ZGenerational"]
    target = processes.start_ready(*java, *MODES["compiled"], *flags, "Resumed")
    recorder = quartet.attach(target, "--engine", engine, "--profiles", "cpu", "-F", 499)
    recorder.process.wait_until(
        lambda: recorder.batches.samples("cpu").under("Resumed.work").total("samples") > 300, "samples"
    )
    batches = recorder.stop()
    target.kill()
    samples = batches.samples("cpu").under("Resumed.work")
    marked = samples.rooted_at(re.compile(r"^\[(truncated|unwind failed)"))
    exact = samples.under("jdk.internal.vm.Continuation.enter").where(has_each_caller_once)
    assert not samples.without(marked).without(exact)
    assert batches.counter("cpu", "truncated") >= marked.rooted_at("[truncated]").total("samples")
    assert_share("as expected", marked if engine == "perf" else exact, samples, "samples", 0.8)
