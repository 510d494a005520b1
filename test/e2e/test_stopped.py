"""A profiler that is stopped for several periods, as by a debugger or a frozen cgroup, and then continued."""

import itertools
import signal
import time

import pytest

from support.allocation import with_sampler
from support.control import Phases, SocketClient
from support.paths import workload

pytestmark = pytest.mark.root


@pytest.mark.parametrize("engine", ["bpf", "perf"])
def test_its_targets_go_on_and_its_windows_still_cover_all_time(quartet, processes, assert_close, engine):
    worker = Phases(processes, workload("phases"), env=with_sampler())
    sleeper = processes.start_ready(workload("node_load"), "sleepers", 1)
    options = ["--engine", engine, "-F", 499, "--control", "unix:control"]
    recorder = quartet.attach([worker.process, sleeper], *options)
    client = SocketClient(processes.folder / "control", recorder.process)

    recorder.process.signal(signal.SIGSTOP)
    end = time.monotonic() + 3.3
    cpu_ns = rounds = 0
    while time.monotonic() < end:
        cpu_ns += worker.work("wanted", 100)
        rounds += 1
        time.sleep(0.2)
    recorder.process.signal(signal.SIGCONT)
    seq = client.do("status")["next_seq"]
    recorder.wait_for_batches(seq + 2)
    worker.work("unwanted", 100)
    batches = recorder.stop()

    assert [batch.seq for batch in batches] == list(range(len(batches)))
    assert all(before.end_ns == after.start_ns for before, after in itertools.pairwise(batches))
    assert max(batch.duration_ns for batch in batches) > 2e9
    for batch in batches:
        asleep = batch.samples("offcpu").labelled(pid=sleeper.pid).total("off_cpu")
        assert asleep == pytest.approx(batch.duration_ns, rel=0.02, abs=2e7), batch

    cpu = batches.samples("cpu")
    assert cpu.under("main", "unwanted")
    assert cpu.under("[lost]") or not batches.counter("cpu", "lost")
    shown = cpu.not_under("unwanted").total("cpu")
    assert_close("CPU while stopped", shown, cpu_ns, 0.1, cpu.describe("cpu"), worker.stolen_ns)
    waited = batches.samples("offcpu").labelled(pid=worker.pid).total("off_cpu")
    elapsed = batches[-1].end_ns - batches[0].start_ns
    assert_close("on and off the CPU", cpu.total("cpu") + waited, elapsed, 0.05, stolen=worker.stolen_ns)
    allocated = batches.samples("alloc").not_under("unwanted").total("alloc_space")
    assert_close("allocated", allocated, rounds * (8 << 20), 0.05)
