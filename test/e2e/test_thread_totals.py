"""Each thread's CPU time is the kernel's count, and with its waits it fills the window."""

import os
import time
from collections import Counter
from pathlib import Path

import pytest

from support.paths import workload
from support.processes import wait_until
from support.resources import all_threads_sleep

pytestmark = pytest.mark.root


def thread_clocks(process):
    wait_until(lambda: all_threads_sleep(process.pid), "all threads to sleep")
    tasks = Path(f"/proc/{process.pid}/task").iterdir()
    return {int(task.name): int((task / "schedstat").read_text().split()[0]) for task in tasks}


def stolen_ns():
    """What interrupts and the hypervisor have taken of all CPUs."""
    ticks = Path("/proc/stat").read_text().split()[6:9]
    return sum(map(int, ticks)) * 10**9 // os.sysconf("SC_CLK_TCK")


def by_thread(samples, sample_type):
    totals = Counter()
    for sample in samples:
        totals[sample.labels.get("tid")] += sample.values[sample_type]
    return totals


def record_duty_cycles(quartet, arguments, *options):
    """Returns the batches, what each thread's own clock counted, and the workload's figures."""
    target = quartet.processes.start_ready(workload("duty_cycles"), *arguments)
    before = thread_clocks(target)
    recorder = quartet.attach(target, *options)
    target.send()
    target.wait_for_output("done")
    after = thread_clocks(target)
    del after[target.pid]
    return recorder.stop(), {tid: after[tid] - before[tid] for tid in after}, target.figures


def worst_filling(batches, tids):
    """How far running plus waiting is from the window's length, at most."""
    errors = []
    for batch in batches:
        filled = by_thread(batch.samples("cpu"), "cpu") + by_thread(batch.samples("offcpu"), "off_cpu")
        errors += [filled[tid] / batch.duration_ns - 1 for tid in tids]
    return max(errors, key=abs)


LIGHT_AND_BUSY = [2000, 4, 1000, 20_000, 1, 1000, 1000, 1, 50, 150]


@pytest.mark.parametrize(
    ("frequency", "engine", "profiles"),
    [(19, "bpf", "cpu,lock,offcpu"), (99, "bpf", "cpu,lock,offcpu"), (19, "bpf", "cpu"), (19, "perf", "cpu,offcpu")],
)
def test_a_threads_cpu_time_is_that_of_its_own_clock(quartet, note, frequency, engine, profiles):
    options = ["-F", frequency, "--engine", engine, "--profiles", profiles]
    stolen_before = stolen_ns()
    batches, clocks, _ = record_duty_cycles(quartet, LIGHT_AND_BUSY, *options)
    measured = by_thread(batches.samples("cpu"), "cpu")
    errors = [measured[tid] / truth - 1 for tid, truth in clocks.items()]
    note(f"worst thread: {max(errors, key=abs):+.3%} (limit 1%)")
    assert max(map(abs, errors)) <= 0.01, errors
    for batch in batches:
        assert max(by_thread(batch.samples("cpu"), "cpu").values(), default=0) <= batch.duration_ns
    if engine == "bpf" and "offcpu" in profiles:
        error = worst_filling(batches[:-1], clocks)
        note(f"running plus waiting, worst thread and window: {error:+.3%} (limit 0.5%)")
        assert abs(error) <= 0.005
        # That sum would also hold if waits went missing and passed for stolen time.
        waits = batches.samples("offcpu")
        assert waits.under("[stolen]").total("off_cpu") <= stolen_ns() - stolen_before + 0.002 * waits.total("off_cpu")


def test_a_pool_whose_threads_mostly_get_no_sample_is_still_divided_by_function(quartet, assert_close, note):
    batches, clocks, figures = record_duty_cycles(quartet, [5000, 1000, 300, 400_000])
    samples = batches.samples("cpu").labelled(thread_name="pool-a")
    sampled = sum(len(+by_thread(batch.samples("cpu"), "samples")) for batch in batches)
    assert sampled < len(batches) * len(clocks) / 4
    assert_close("the pool", samples.total("cpu"), sum(clocks.values()), 0.01)
    unsampled = samples.under("[unsampled]").total("cpu") / samples.total("cpu")
    note(f"[unsampled]: {unsampled:.2%} (limit 2%)")
    assert unsampled < 0.02
    for function in ("parse", "render"):
        share = figures[function] / sum(clocks.values())
        chance = ((1 - share) / share / samples.total("samples")) ** 0.5
        assert_close(function, samples.under(function).total("cpu"), figures[function], 4 * chance)


# Without the scheduler hooks such a process has only its samples, so it takes more of them to keep chance out.
@pytest.mark.parametrize(("profiles", "count"), [("cpu,lock,offcpu", 1200), ("cpu", 3000)])
def test_processes_that_end_before_a_tick_have_their_time(quartet, assert_close, profiles, count):
    recorder = quartet.start_recorder("--profiles", profiles, "-F", 1999, command=[workload("brief_children"), count])
    # On a busy machine each child in turn waits for a CPU.
    samples = recorder.finish(timeout_s=400).samples("cpu")
    figures = recorder.process.figures
    children = samples.without(samples.labelled(pid=figures["parent"]))
    assert_close("children", children.total("cpu"), figures["children"], 0.05, children.describe("cpu"))
    assert {sample.labels["thread_name"] for sample in children if "tid" not in sample.labels} == {"exited threads"}


@pytest.mark.alone
@pytest.mark.parametrize(("count", "mode", "kind"), [(10_000, "idle", "other"), (2000, "locked", "lock")])
def test_threads_that_end_together_keep_their_waits(quartet, processes, note, count, mode, kind):
    """The crowd takes all CPUs for a while as it ends."""
    target = processes.start_ready(workload("crowd"), count, mode)
    tids = thread_clocks(target).keys() - {target.pid}
    recorder = quartet.attach(target)
    time.sleep(0.5)
    target.send()
    target.finish()
    gone_ns = time.time_ns()
    batches = recorder.finish()

    leaving_ns = target.figures["leaving"]
    whole = [batch for batch in batches if batch.end_ns < leaving_ns]
    error = worst_filling(whole, tids)
    note(f"running plus waiting, worst thread and window: {error:+.3%} (limit 0.5%)")
    assert abs(error) <= 0.005
    for batch in batches[len(whole) :]:
        waits = batch.samples("offcpu")
        blocked = by_thread(waits.labelled(wait=kind), "off_cpu")
        filled = by_thread(batch.samples("cpu"), "cpu") + by_thread(waits, "off_cpu")
        assert min(blocked[tid] for tid in tids) >= (leaving_ns - batch.start_ns) * 0.995
        assert max(filled[tid] for tid in tids) <= (min(gone_ns, batch.end_ns) - batch.start_ns) * 1.005


@pytest.mark.alone
@pytest.mark.parametrize(
    ("count", "mode", "frequency", "stall_s"),
    [(1500, "processes", 19, 0), (10_000, "threads", 99, 0), (10_000, "threads", 99, 1)],
)
def test_the_waits_of_a_crowd_that_wakes_once_a_second_are_under_their_functions(
    quartet, processes, note, count, mode, frequency, stall_s
):
    """The crowd takes all CPUs for a while as it starts and ends. A recorder that stalls then loses some samples."""
    target = processes.start_ready(workload("sleepers"), count, mode)
    recorder = quartet.attach(target, "-F", frequency, period="3s")
    target.send()
    if stall_s:
        time.sleep(0.2)
        with recorder.frozen():
            time.sleep(stall_s)
    target.wait_for_output("done")
    waits = recorder.stop().samples("offcpu")
    truth = {function: target.figures[function] for function in ("rest_long", "rest_briefly")}
    errors = [waits.under(function).total("off_cpu") - time_ns for function, time_ns in truth.items()]
    misplaced = max(abs(sum(errors)), *map(abs, errors)) / sum(truth.values())
    note(f"not under the function that waited: {misplaced:.2%} (limit 2%)")
    assert misplaced < 0.02, waits.describe("off_cpu")


@pytest.mark.parametrize("engine", ["bpf", "perf"])
def test_threads_that_are_too_brief_for_a_sample_are_in_coverage(quartet, engine):
    options = ["--engine", engine, "--profiles", "cpu", "--period", "60s"]
    batches, _ = quartet.record(["sh", "-c", "for i in $(seq 400); do /bin/true; done"], *options)
    cpu = batches.samples("cpu")
    unsampled = cpu.under("[unsampled]").total("cpu")
    is_notable = unsampled > max(10 * 1e9 / 99, cpu.total("cpu") / 4)
    assert any("[unsampled]" in gap["reason"] for gap in batches.coverage(profile="cpu")) == is_notable
    assert is_notable == (engine == "perf"), cpu.describe("cpu")
