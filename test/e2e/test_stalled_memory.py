"""A target whose memory never answers costs the others nothing."""

import pytest

from support.paths import workload

pytestmark = pytest.mark.root


@pytest.mark.parametrize("engine", ["bpf", "perf"])
@pytest.mark.parametrize("place", ["table", "mutex"])
def test_a_small_program_beside_a_stalled_one_loses_nothing(quartet, processes, assert_close, engine, place):
    stalled = processes.start_ready(workload("stalled_memory"), place)
    if "no userfaultfd" in stalled.stdout:
        pytest.skip("the kernel has no userfaultfd")
    shell = processes.start_ready("sh", "-c", 'echo ready; read _; "$0" 500; echo done; read _', workload("cpu_split"))
    recorder = quartet.attach([stalled, shell], "--engine", engine)
    stalled.send()
    stalled.wait_for_output("a reader is stuck")

    # It starts, runs and ends, and its windows are written, while that reader stays stuck.
    shell.send()
    shell.wait_for_output("done")
    recorder.wait_for_batches(len(recorder.batches) + 2)
    batches = recorder.stop()
    assert stalled.returncode is None

    small = batches.samples("cpu").labelled(comm="cpu_split")
    truth = sum(shell.figures[f"burn_{size}.cpu"] for size in ("large", "medium", "small"))
    assert_close("CPU time under its own names", small.under("main").total("cpu"), truth, 0.1, small.describe("cpu"))
    assert batches.counter("cpu", "lost") == 0
    assert batches[-1].counter("profiler", "tracker_timeouts") == 0
    assert {gap["comm"] for gap in batches.coverage() if "did not answer" in gap["reason"]} == {"stalled_memory"}
