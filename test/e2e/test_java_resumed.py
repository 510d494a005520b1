"""A virtual thread that has been resumed has all its callers, though the JVM has left most of them in its heap."""

import platform

import pytest

from support.javas import JAVAS, WORKLOADS, compile_java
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
    exact = entered.where(
        lambda sample: (
            sample.names.count("Resumed.descend")
            == 30 * sample.names.count("Resumed.shallow") + 90 * sample.names.count("Resumed.deep")
        )
    )
    assert_share("with the exact chain", exact, samples, "samples", 0.97)
    assert exact == entered
