"""Lock time needs evidence: idle pools have none, and contention is measured or listed in `coverage`."""

from functools import cache

import pytest

from support.batches import Batches
from support.debug_files import WITHOUT_DEBUG_FILES
from support.paths import Unavailable, workload

pytestmark = pytest.mark.root

ENGINES = ["bpf", "perf"]
BUILDS = ["glibc", "glibc_static", "musl", "musl_static", "openmp", "glib", "tbb", "rust"]
POOLS = [f"pool_{build}{suffix}" for build in BUILDS for suffix in ["", "_stripped"]]
# Nothing names their locks, and these record no owner.
NAMELESS = {"pool_musl_static_stripped", "pool_rust_stripped"}
# Every wait of theirs has a name.
IDENTIFIED = [
    *(f"pool_{build}{suffix}" for build in ["glibc", "musl", "glib"] for suffix in ["", "_stripped"]),
    *["pool_glibc_static", "pool_musl_static", "pool_rust"],
]


@pytest.fixture(scope="module")
def recording_of(shared_quartet):
    """All the pools in one recording; they contend side by side."""

    @cache
    def record(engine):
        names = [name for name in [*POOLS, "futex_lookalikes"] if workload_exists(name)]
        targets = {name: shared_quartet.processes.start_ready(workload(name)) for name in names}
        recorder = shared_quartet.attach(list(targets.values()), "--engine", engine, prefix=WITHOUT_DEBUG_FILES)
        for target in targets.values():
            target.send()
        for target in targets.values():
            target.finish()
        return recorder.finish(), targets

    def find(engine, name):
        workload(name)
        batches, targets = record(engine)
        return batches, targets[name]

    return find


def workload_exists(name):
    try:
        return workload(name)
    except Unavailable:
        return None


def gaps_of(batches, pid):
    return [gap for gap in batches.coverage(profile="lock") if pid in gap.get("pids", [gap["pid"]])]


def unsampled_ns(batch, pid):
    return batch.samples("offcpu").labelled(pid=pid, wait="condition").under("[unsampled]").total("off_cpu")


def check_delay(assert_close, batches, pid, delay, truth):
    """On a busy machine the perf engine misses a wait now and then. It must say so, and have that time off-CPU."""
    waits = batches.samples("offcpu").labelled(pid=pid, thread_name="contender")
    missed = waits.labelled(wait="other").under("[unsampled]").total("off_cpu")
    if batches[0].manifest["engine"] == "perf" and delay < 0.98 * truth:
        assert gaps_of(batches, pid)
        assert delay > truth / 2
        assert delay + missed + waits.labelled(wait="cpu").total("off_cpu") > 0.98 * truth, waits.describe("off_cpu")
    else:
        assert_close("delay", delay, truth, 0.02, waits.describe("off_cpu"))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", POOLS)
def test_an_idle_pool_has_no_lock_time(recording_of, engine, name):
    batches, target = recording_of(engine, name)
    waits = batches.samples("offcpu").labelled(pid=target.pid, thread_name="pool", wait="condition")
    locks = batches.samples("lock").labelled(pid=target.pid, thread_name="pool")
    assert locks.total("delay") <= 0.001 * waits.total("off_cpu"), locks.describe("delay")
    assert waits.total("off_cpu") > 3 * batches[0].duration_ns


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", POOLS)
def test_contention_is_measured_or_in_coverage(recording_of, assert_close, engine, name):
    batches, target = recording_of(engine, name)
    if name in NAMELESS:
        assert gaps_of(batches, target.pid)
        return
    delay = batches.samples("lock").labelled(pid=target.pid, thread_name="contender").total("delay")
    waits = batches.samples("offcpu").labelled(pid=target.pid, thread_name="contender")
    # oneTBB yields before it sleeps, which on a busy machine is a wait for a CPU.
    yielded = waits.under("sched_yield").total("off_cpu")
    check_delay(assert_close, batches, target.pid, delay + yielded, target.figures["contender"])


@pytest.mark.parametrize("name", IDENTIFIED)
def test_a_process_whose_waits_are_all_identified_is_not_in_coverage(recording_of, name):
    batches, target = recording_of("bpf", name)
    # A busy machine may leave no time to read every idle thread's stack, and that is rightly a gap of its own.
    whole = Batches(batch for batch in batches if unsampled_ns(batch, target.pid) < 0.001 * batch.duration_ns)
    waits = whole.samples("offcpu").labelled(pid=target.pid)
    assert waits.labelled(thread_name="pool")
    assert not gaps_of(whole, target.pid), waits.describe("off_cpu", 20)


@pytest.mark.parametrize("engine", ENGINES)
def test_neither_a_futexs_value_nor_an_owner_that_is_no_thread_makes_a_lock(recording_of, engine):
    batches, target = recording_of(engine, "futex_lookalikes")
    assert not batches.samples("lock").labelled(pid=target.pid).totals_by("thread_name", "delay")
    idle = batches.samples("offcpu").labelled(pid=target.pid, wait="condition").totals_by("thread_name", "off_cpu")
    assert set(idle) == {"two", "three", "high_bit", "false_owner"}
    assert gaps_of(batches, target.pid)


def test_a_fight_over_a_semaphore_is_in_coverage(quartet, processes):
    target = processes.start_ready(workload("semaphore_lock"))
    recorder = quartet.attach(target, prefix=WITHOUT_DEBUG_FILES)
    target.send()
    assert any("semaphores" in gap["reason"] for gap in gaps_of(recorder.finish(), target.pid))


@pytest.mark.parametrize("engine", ENGINES)
def test_an_owner_is_known_in_another_pid_namespace(quartet, assert_close, engine):
    command = ["unshare", "--pid", "--fork", "--mount-proc", workload("pool_glibc_static_stripped")]
    recorder = quartet.start_recorder("--engine", engine, command=command)
    recorder.process.wait_for_output("ready\n")
    recorder.process.send()
    batches = recorder.finish()
    waits = batches.samples("lock").labelled(thread_name="contender")
    (pid,) = waits.totals_by("pid", "delay")
    check_delay(assert_close, batches, pid, waits.total("delay"), recorder.process.figures["contender"])
