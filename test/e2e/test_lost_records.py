"""The kernel drops records of processes and mappings. Stopping the profiler makes it do so on any machine."""

import contextlib
import shutil
import signal
import time

import pytest

from support.control import Dialogue
from support.ordinary_user import kernel_setting
from support.paths import workload

pytestmark = pytest.mark.root

# Their records are several times the largest buffer.
FLOOD = "maps 14000"


@pytest.fixture
def target(processes):
    dialogue = Dialogue(processes, workload("record_flood"))
    assert dialogue.read() == "ready"
    return dialogue


@contextlib.contextmanager
def stopped(recorder):
    recorder.process.signal(signal.SIGSTOP)
    yield
    recorder.process.signal(signal.SIGCONT)


@pytest.mark.parametrize("engine", ["bpf", "perf"])
def test_a_recording_ends_with_a_process_whose_exit_was_lost(quartet, target, note, engine):
    recorder = quartet.attach(target.process, "--engine", engine)
    with stopped(recorder):
        target.ask(FLOOD)
    target.ask("maps 1")
    recorder.process.wait_until(lambda: recorder.batches.counter("profiler", "process_events_lost"), "the loss")
    with stopped(recorder):
        target.ask(FLOOD)
        target.ask("exit")
        target.process.finish()
    continued_ns = time.time_ns()
    late_s = (recorder.finish()[-1].end_ns - continued_ns) / 1e9
    note(f"it ended {late_s:.2f} s after it could")
    assert late_s < 3


def test_a_program_whose_exec_was_lost_has_its_own_names(quartet, target, tmp_path):
    successor = shutil.copy(workload("record_flood"), tmp_path / "successor")
    recorder = quartet.attach(target.process, "--profiles", "cpu")
    with stopped(recorder):
        target.ask(FLOOD)
        target.ask("threads 2")
        assert target.ask(f"exec {successor}") == "ready"
        target.ask("burn 300")
    recorder.wait_for_batches(len(recorder.batches) + 1)
    samples = recorder.stop().samples("cpu")
    assert samples.under("work").totals_by("service_name", "cpu").keys() == {"successor"}, samples.describe("cpu")


def test_a_flood_of_threads_costs_no_names_of_what_starts_behind_it(quartet, target, tmp_path):
    """The kernel sends records of threads to every buffer that gets those of mappings."""
    successor = shutil.copy(workload("record_flood"), tmp_path / "successor")
    recorder = quartet.attach(target.process, "--profiles", "cpu")
    with stopped(recorder):
        for _ in range(70):
            target.ask("threads 100")
        assert target.ask(f"exec {successor}") == "ready"
        target.ask("burn 300")
    target.ask("threads 1")
    recorder.process.wait_until(lambda: recorder.batches.counter("profiler", "process_events_lost"), "the loss")
    samples = recorder.stop().samples("cpu")
    assert samples.under("work").totals_by("service_name", "cpu").keys() == {"successor"}, samples.describe("cpu")


def test_a_process_that_came_and_went_unreported_is_in_coverage(quartet, target):
    recorder = quartet.attach(target.process, "--profiles", "cpu")
    with stopped(recorder):
        target.ask(FLOOD)
        # A fork's record is smaller than a mapping's, and could still fit.
        target.ask("threads 2")
        target.ask("child 300")
    batches = recorder.stop()
    children = set(batches.samples("cpu").totals_by("pid", "cpu")) - {target.pid}
    gaps = [gap for gap in batches.coverage(profile="cpu") if "lost or late" in gap["reason"]]
    assert len(children) == 1
    assert children <= {pid for gap in gaps for pid in gap.get("pids", [gap["pid"]])}


@pytest.mark.tools("setpriv")
def test_thousands_of_threads_that_start_and_end_together_lose_no_record(quartet, target):
    if kernel_setting("perf_event_paranoid") not in (1, 2):
        pytest.skip("needs kernel.perf_event_paranoid=1 or 2")
    # With the right to them, the whole machine's records would share the buffer for as long as it is stopped.
    own_records_only = ["setpriv", "--bounding-set=-perfmon,-sys_admin"]
    recorder = quartet.attach(target.process, "--profiles", "cpu", "--engine", "perf", prefix=own_records_only)
    with stopped(recorder):
        target.ask("threads 2500")
    target.ask("threads 1")
    target.ask("burn 200")
    batches = recorder.stop()
    assert batches.counter("profiler", "process_events_lost") == 0
    assert batches.samples("cpu").under("main", "work")


def test_a_file_that_cannot_be_read_is_in_coverage_once_a_sample_lies_in_it(quartet, target):
    def gaps(batches):
        return [gap for gap in batches.coverage(pid=target.pid) if "not a usable" in gap["reason"]]

    target.ask("blob 0")
    recorder = quartet.attach(target.process, "--profiles", "cpu")
    assert not gaps(recorder.batches)
    target.ask("blob 200")
    assert gaps(recorder.stop())


def test_mappings_that_do_not_fit_are_in_coverage(quartet, target):
    target.ask("maps 30000")
    batches = quartet.attach(target.process, "--profiles", "cpu", "--max-memory", "48MiB").stop()
    assert batches.counter("profiler", "processes_dropped")
    assert any("mappings did not fit" in gap["reason"] for gap in batches.coverage(pid=target.pid))
