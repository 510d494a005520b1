"""The culprit of a stall: a lock's holder, a deadlock, the application's own locks, the single long wait or run."""

import os
import time

import pytest

from support.paths import workload
from support.redis import Redis

pytestmark = pytest.mark.root


def listed(batches, name):
    return [entry for batch in batches for entry in batch.manifest[name]]


@pytest.mark.parametrize(
    ("mode", "rounds", "holder", "callee"),
    [
        ("sleep", 50, "flush_cache", "talk_to_disk"),
        ("compute", 50, "rebuild_index", "compress_pages"),
        ("brief", 200, "rebuild_index", "rebuild_index"),
    ],
)
def test_the_holder_is_the_function_that_took_the_lock(
    quartet, assert_share, assert_close, mode, rounds, holder, callee
):
    batches, figures = quartet.record([workload("convoy"), mode, rounds])
    waits = batches.samples("lock").under("handle_request")
    assert_close("delay", waits.total("delay"), figures["waited"], 0.07)
    blamed = waits.labelled(holder=holder)
    assert_share(f"held by {holder}", blamed, waits, "delay", 0.9)
    with_stack = blamed.where(lambda sample: callee in sample.labels["holder_stack"].split(";"))
    assert_share(f"with {callee} on the holder's stack", with_stack, blamed, "delay", 0.5)
    if mode == "sleep":
        assert_share("while it waited", blamed.labelled(holder_state="waiting"), blamed, "delay", 0.9)
    else:
        # On a busy machine a holder that computes is often waiting too, for a CPU.
        assert blamed.labelled(holder_state="running")


@pytest.mark.alone
@pytest.mark.tools("taskset")
def test_a_holder_that_only_its_waiters_preempt_is_running(quartet, assert_share):
    # Ahead of whatever else the machine runs, which would preempt it too. Where each session is a group of the
    # scheduler's, a thread's own niceness counts only within that.
    ahead = ["sh", "-c", 'echo -20 2>/dev/null >/proc/self/autogroup; exec nice -n -20 "$@"', "sh"]
    one_cpu = [*ahead, "taskset", "--cpu-list", min(os.sched_getaffinity(0))]
    batches, _ = quartet.record([*one_cpu, workload("convoy"), "compute", 50])
    blamed = batches.samples("lock").labelled(holder="rebuild_index")
    assert_share("while it ran", blamed.labelled(holder_state="running"), blamed, "delay", 0.5)


def test_a_lock_that_records_no_owner_has_its_releaser_for_a_holder(quartet, assert_share):
    batches, _ = quartet.record([workload("rust_locks"), 5], period="1m")
    waits = batches.samples("lock").labelled(thread_name="plain")
    released = waits.labelled(waker_thread="holder", holder_state="waiting")
    assert_share("held by the thread that let go", released, waits, "delay", 0.75)
    assert all(sample.labels["holder"].startswith("rust_locks::contest") for sample in released)


@pytest.fixture(scope="module", params=["on the host", "in a PID namespace"])
def deadlocked(request, shared_quartet):
    prefix = [] if request.param == "on the host" else ["unshare", "--pid", "--kill-child", "--mount-proc"]
    target = shared_quartet.processes.start_ready(*prefix, workload("deadlocks"))
    recorder = shared_quartet.attach(target)
    recorder.wait_for_batches(2)
    batches = recorder.stop()
    target.kill()
    return batches


def test_deadlocks_from_before_the_attach_are_listed_and_nothing_else_is(deadlocked):
    for batch in deadlocked:
        cycles = []
        for deadlock in batch.manifest["deadlocks"]:
            names = {thread["tid"]: thread["thread_name"] for thread in deadlock["threads"]}
            cycles.append({t["thread_name"]: (t["lock"], names[t["holder_tid"]]) for t in deadlock["threads"]})
            assert all(thread["thread_name"] in thread["stack"] for thread in deadlock["threads"])
        assert sorted(cycles, key=len) == [
            {"debit": ("pair_second", "credit"), "credit": ("pair_first", "debit")},
            {
                "rock": ("trio_inheriting", "paper"),
                "paper": ("trio_rwlock", "scissors"),
                "scissors": ("trio_first", "rock"),
            },
        ]
        assert batch.counter("lock", "deadlocked_threads") == 5
    assert deadlocked.samples("lock").labelled(thread_name="contender").total("contentions") > 100


def test_a_wait_from_before_the_attach_gets_its_holder(deadlocked):
    for batch in deadlocked:
        behind = batch.samples("lock").labelled(thread_name="behind")
        assert {(sample.labels["holder"], sample.labels["holder_state"]) for sample in behind} == {("debit", "waiting")}


@pytest.fixture(scope="module")
def stalled(shared_quartet):
    return shared_quartet.record([workload("stall")], "--lock-frame", "take_t?rn")


def test_one_long_wait_is_listed_among_thousands_and_waits_for_work_are_not(stalled, assert_close):
    batches, figures = stalled
    waits = listed(batches, "longest_waits")
    (stall,) = (w for w in waits if "rotate_log" in w["stack"] and w["wait"] == "timer" and not w["ongoing"])
    assert_close("length", stall["duration_ns"], figures["stall"], 0.1)
    assert abs(stall["start_ns"] - figures["stall_start"]) < 0.1 * figures["stall"]
    assert not [wait for wait in waits if wait["thread_name"] == "idle" and wait["wait"] != "cpu"]


def test_any_blocking_call_under_a_lock_frame_is_lock_time(stalled, assert_close):
    batches, figures = stalled
    assert_close("delay", batches.samples("lock").under("take_turn").total("delay"), figures["turn"], 0.07)
    assert set(batches.samples("offcpu").under("take_turn", "read").totals_by("wait", "off_cpu")) == {"lock", "cpu"}


@pytest.mark.tools("redis-server", "redis-cli")
def test_one_slow_redis_command_is_listed_with_its_function(quartet, processes, assert_close):
    redis = Redis(processes.folder)
    server = processes.start(*redis.server_command, "--enable-debug-command", "yes")
    redis.wait_until_listening(server)
    processes.output(*redis.client_command("debug", "populate", 700_000))
    recorder = quartet.attach(server)
    processes.start(*redis.client_command("-r", -1, "-i", 0.01, "get", "key:1"))
    time.sleep(0.1)
    processes.output(*redis.client_command("slowlog", "reset"))
    processes.output(*redis.client_command("keys", "*a*b*c*"))
    slowlog = processes.output(*redis.client_command("slowlog", "get", 100)).split()
    recorder.wait_for_batches(len(recorder.batches) + 1)
    runs = listed(recorder.stop(), "longest_runs")
    longest = max(runs, key=lambda run: run["duration_ns"])
    assert "keysCommand" in longest["stack"], runs
    assert_close("length", longest["duration_ns"], int(slowlog[slowlog.index("keys") - 1]) * 1000, 0.1)


@pytest.mark.tools("perl")
@pytest.mark.parametrize("engine", ["bpf", "perf"])
def test_a_run_that_ends_in_an_exit_is_listed_once_as_ended(quartet, engine):
    # The kernel takes several samples' time to free this much, after it has reported the exit.
    script = 'use POSIX; $kept = "x"; $kept x= 4e8; select(undef, undef, undef, 0.01); 1 for 1..5e6; _exit(0)'
    batches, _ = quartet.record(["perl", "-e", script], "--engine", engine, "-F", 999, period="60s")
    runs = listed(batches, "longest_runs")
    assert len({run["start_ns"] for run in runs}) == len(runs), runs
    assert not any(run["ongoing"] for run in runs), runs
    assert "perl_run" in max(runs, key=lambda run: run["start_ns"])["stack"], runs


def test_a_sample_in_the_middle_of_an_exit_does_not_open_the_run_again(quartet):
    # Windows of their own, since each lists only ten runs.
    script = 'for i in $(seq 40); do "$0" sleep 1 work 15 >/dev/null; sleep 0.1; done'
    batches, _ = quartet.record(["sh", "-c", script, workload("scripted_a")], "--engine", "bpf", "-F", 4999)
    for batch in batches:
        runs = [(run["tid"], run["start_ns"]) for run in batch.manifest["longest_runs"]]
        assert len(set(runs)) == len(runs), batch.manifest["longest_runs"]
    assert any(run["comm"] == "scripted_a" and not run["ongoing"] for run in listed(batches, "longest_runs"))


@pytest.mark.parametrize("engine", ["bpf", "perf"])
def test_runs_between_two_samples_are_listed_without_a_stack(quartet, engine):
    command = [workload("scripted_a"), *["sleep", 20, "work", 12] * 5, "sleep", 20]
    batches, _ = quartet.record(command, "--engine", engine, "-F", 1, period="60s")
    runs = [run for run in listed(batches, "longest_runs") if run["duration_ns"] >= 12_000_000]
    assert len(runs) >= 5, runs
    assert ["[unsampled]"] in [run["stack"] for run in runs], runs
