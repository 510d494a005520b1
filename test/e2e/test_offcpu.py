"""How long threads were off the CPU, where, and why."""

import os

import pytest

from support.paths import workload
from support.processes import wait_until
from support.resources import all_threads_sleep

pytestmark = pytest.mark.root


@pytest.fixture(scope="module")
def sleeps(shared_quartet):
    return shared_quartet.record([workload("sleep_split"), 40])


def test_no_context_switch_is_missed(sleeps):
    batches, figures = sleeps
    # The profile also has the few before and after main.
    assert figures["switches"] <= batches.samples("offcpu").total("switches") <= figures["switches"] + 50


def test_no_task_gets_a_perf_event_which_would_slow_every_switch_on_the_machine(quartet):
    batches, _ = quartet.record(["sleep", 0.1], "--engine", "bpf", prefix=[workload("forbid_task_events")])
    assert batches.samples("offcpu").labelled(wait="timer")


def test_off_cpu_time_is_charged_to_the_function_that_slept(sleeps, assert_close):
    batches, figures = sleeps
    samples = batches.samples("offcpu")
    for function in ("sleep_long", "sleep_medium", "sleep_short"):
        measured = samples.under("main", function).total("off_cpu")
        assert_close(function, measured, figures[f"{function}.off_cpu"], 0.05, samples.describe("off_cpu"))


@pytest.fixture(scope="module")
def wait_kinds(shared_quartet):
    return shared_quartet.record([workload("wait_kinds"), 30])


@pytest.mark.parametrize(
    ("thread", "kind"),
    [
        ("nanosleep", "timer"),
        ("poll", "poll"),
        ("epoll", "poll"),
        ("recv", "network"),
        ("socket_read", "network"),
        ("condition", "condition"),
        ("mutex", "lock"),
        ("sigwait", "other"),
    ],
)
def test_a_wait_is_labelled_with_its_kind(wait_kinds, assert_close, thread, kind):
    batches, figures = wait_kinds
    samples = batches.samples("offcpu").labelled(thread_name=thread)
    measured = samples.under("wait_rounds").labelled(wait=kind).total("off_cpu")
    assert_close(f"wait={kind}", measured, figures[f"{thread}.blocked"], 0.05, samples.describe("off_cpu"))


def test_each_wait_counts_as_one_switch(wait_kinds):
    batches, _ = wait_kinds
    # A sleep that spans windows is still one sleep.
    assert batches.samples("offcpu").labelled(thread_name="nanosleep", wait="timer").total("switches") == 30


def test_a_read_from_the_disk_is_a_disk_wait(quartet, tmp_path, assert_close):
    batches, figures = quartet.record([workload("disk_reads"), tmp_path / "data", 1500])
    if figures.get("read_directly.blocked", 0) < 200e6:
        pytest.skip(f"reads in {tmp_path} do not wait for a disk")
    samples = batches.samples("offcpu").under("main", "read_directly")
    measured = samples.labelled(wait="disk").total("off_cpu")
    assert_close("wait=disk", measured, figures["read_directly.blocked"], 0.05, samples.describe("off_cpu"))


def test_a_stuck_thread_fills_every_window_and_leaves_no_lump(quartet, processes, note):
    target = processes.start_ready(workload("stuck"))
    wait_until(lambda: all_threads_sleep(target.pid), "the deadlock")
    recorder = quartet.attach(target)
    before_release = recorder.wait_for_batches(2)
    target.send()
    recorder.wait_for_batches(len(before_release) + 2)
    recorder.process.wait_until(lambda: recorder.batches.samples("offcpu").under("after_gate"), "the release")
    batches = recorder.stop()

    errors = []
    for batch in batches:
        waits, locks = batch.samples("offcpu"), batch.samples("lock")
        totals = {
            "sleeper": waits.under("sleeper").labelled(wait="timer").total("off_cpu"),
            "gated": waits.labelled(thread_name="gated").total("off_cpu"),
        }
        for function, lock in (("left_first", "right_mutex"), ("right_first", "left_mutex")):
            totals[function] = waits.under(function, "lock_both").labelled(wait="lock").total("off_cpu")
            totals[lock] = locks.under(function, "lock_both").labelled(lock=lock).total("delay")
        for what, total in totals.items():
            errors.append(total / batch.duration_ns - 1)
            assert abs(errors[-1]) <= 0.02, f"{what} in {batch}:\n{waits.describe('off_cpu')}"
    note(f"worst error in {len(batches)} windows: {max(errors, key=abs):+.3%} (limit 2%)")

    # The stack of a thread that ran in between is not reused.
    assert before_release[-1].samples("lock").labelled(lock="gate_mutex")
    assert not batches[-1].samples("lock").labelled(thread_name="gated")
    assert batches[-1].samples("offcpu").under("gated", "after_gate")


def test_on_and_off_cpu_time_add_up_for_a_thread_that_changes_cpu(quartet, assert_close):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two CPUs")
    batches, figures = quartet.record([workload("scheduling"), 3000, "mover"], "-F", 1999)
    on_cpu = batches.samples("cpu").under("play").total("cpu")
    off_cpu = batches.samples("offcpu").under("play").total("off_cpu")
    assert_close("off-CPU", off_cpu, figures["mover.off_cpu"], 0.05)
    assert_close("on-CPU + off-CPU", on_cpu + off_cpu, figures["mover.wall"], 0.05)


def test_waiting_for_a_cpu_matches_the_schedulers_run_delay(quartet, assert_close):
    batches, figures = quartet.record([workload("scheduling"), 2500, "hog", "hog", "hog", "napper"])
    for role, tolerance in (("hog", 0.05), ("napper", 0.10)):
        samples = batches.samples("offcpu").labelled(thread_name=role).under("play")
        measured = samples.labelled(wait="cpu").total("off_cpu")
        assert_close(role, measured, figures[f"{role}.run_delay"], tolerance, samples.describe("off_cpu"))


def test_a_cpu_quota_shows_as_waiting_for_a_cpu(quartet, make_cgroup, assert_close):
    cgroup = make_cgroup("cpu")
    cgroup.limit_cpu(quota_us=10_000)
    batches, figures = quartet.record([*cgroup.prefix, workload("scheduling"), 2000, "hog"])
    assert figures["hog.cpu"] < figures["hog.wall"] / 5
    samples = batches.samples("offcpu").labelled(thread_name="hog")
    measured = samples.under("play").labelled(wait="cpu").total("off_cpu")
    assert_close("throttled", measured, figures["hog.off_cpu"], 0.05, samples.describe("off_cpu"))
