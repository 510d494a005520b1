"""A default agent beside a storm of context switches rests its scheduler hooks. What must survive that is checked
against the workloads' own clocks."""

import os
import resource
import signal
import time
from collections import Counter
from types import SimpleNamespace

import pytest

from support.batches import Batches
from support.isolation import PidNamespace, inner_pid, only_child
from support.listening import Listening
from support.paths import workload
from support.resources import children

pytestmark = pytest.mark.root

MS = 1_000_000
RESTING = 0.5
STORM_MS = 8000


def hooked_share(batch):
    return batch.manifest["cost"]["rates"]["scheduler_hooks"]


def start_storm(quartet, *options):
    """In a namespace, since a pass over other tests' thousands of threads would have to be rare."""
    prefix = PidNamespace(quartet.processes).prefix
    storm = quartet.processes.start_ready(*prefix, workload("ping_pong"), "meter")
    agent = quartet.start_recorder(
        "--control", "unix:control", *options, subcommand="agent", period="2s", prefix=prefix
    )
    agent.process.wait_until(lambda: any(hooked_share(batch) < RESTING for batch in agent.batches), "a rest")
    return prefix, storm, agent


def stop(agent):
    os.kill(only_child(agent.process.pid), signal.SIGTERM)
    return agent.finish()


@pytest.fixture(scope="module", params=["bpf", "perf"])
def stormy(request, shared_quartet):
    options = ["--listen", "0", "--engine", request.param]
    prefix, storm, agent = start_storm(shared_quartet, *options)
    deadlocks = shared_quartet.processes.start_ready(*prefix, workload("deadlocks"))
    # Polls of these threads are about 0.3 s apart, and a long wait or run counts only between two of them.
    factor = 4 if request.param == "perf" else 1
    target = shared_quartet.processes.start_ready(*prefix, workload("hurried"), STORM_MS, factor)
    start_ns = time.time_ns()
    target.send()
    target.wait_for_output("done")
    metrics = Listening(agent.process).metrics()
    batches = stop(agent)
    pid = inner_pid(only_child(target.pid))
    for process in (storm, deadlocks, target):
        process.kill()
    waits = batches.samples("offcpu").labelled(pid=pid)
    return SimpleNamespace(
        start_ns=start_ns,
        batches=batches,
        figures=target.figures,
        pid=pid,
        waits=waits,
        metrics=metrics,
        engine=request.param,
    )


def listed(stormy, name, function):
    entries = [entry for batch in stormy.batches for entry in batch.manifest[name] if function in entry["stack"]]
    return max(entries, key=lambda entry: entry["duration_ns"])


def test_batches_and_metrics_give_the_cost_and_the_rates(stormy):
    for batch in stormy.batches[1:-1]:
        cost = batch.manifest["cost"]
        parts = [cost[f"{part}_ns"] for part in ("threads", "bpf", "hooks")]
        assert min(parts) > 0 if stormy.engine == "bpf" else parts[0] > parts[1] == 0
        assert (cost["cpu_ns"], cost["limit"]) == (sum(parts) + cost["child_ns"], 0.01)
        assert hooked_share(batch) < RESTING
        assert any("--max-overhead" in gap["reason"] for gap in batch.manifest["coverage"])
        assert batch.manifest["frequency_hz"] == 19
    has_looks = stormy.engine == "bpf"
    rate = stormy.metrics['quartet_rate_ratio{rate="scheduler_hooks"}']
    assert 0 < rate < RESTING if has_looks else rate == 0
    assert (stormy.metrics['quartet_cost_seconds_total{part="bpf"}'] > 0) == has_looks
    assert stormy.metrics['quartet_cost_seconds_total{part="hooks"}'] > 0


@pytest.mark.parametrize("thread", ["hurried", "stalled", "crunching", "slow"])
def test_a_threads_totals_are_the_kernels(stormy, assert_close, thread):
    waits = stormy.waits.labelled(thread_name=thread).where(lambda sample: sample.labels["tid"] != stormy.pid)
    assert_close("off-CPU", waits.total("off_cpu"), stormy.figures[f"{thread}.off_cpu"], 0.02)
    blocked = waits.where(lambda sample: sample.labels["wait"] != "cpu")
    assert_close("blocked", blocked.total("off_cpu"), stormy.figures[f"{thread}.blocked"], 0.05)
    if thread != "slow":
        # The perf engine estimates those after an exiting thread's last poll.
        limit = 0.02 if stormy.engine == "bpf" else 0.05
        assert_close("switches", waits.total("switches"), stormy.figures[f"{thread}.switches"], limit)


def test_running_plus_waiting_fills_each_window(stormy, note):
    errors = []
    for batch in stormy.batches[1:-1]:
        filled = Counter()
        for kind, sample_type in (("cpu", "cpu"), ("offcpu", "off_cpu")):
            filled += batch.samples(kind).labelled(thread_name="answer").totals_by("tid", sample_type)
        (time_ns,) = filled.values()
        errors.append(abs(time_ns / batch.duration_ns - 1))
    note(f"worst window: {max(errors):.3%} (limit 0.5%)")
    assert max(errors) < 0.005


def test_short_waits_keep_their_functions(stormy):
    waits = stormy.waits.labelled(thread_name="hurried", wait="timer")
    assert waits.under("watch").total("off_cpu") > waits.under("nap").total("off_cpu") > 0


def test_one_long_wait_among_thousands_has_its_stack_and_length(stormy, assert_close):
    stall = listed(stormy, "longest_waits", "stall_once")
    limit = 0.25 if stormy.engine == "bpf" else 0.4  # a poll's interval at each end, on a busy machine
    assert_close("length", stall["duration_ns"], stormy.figures["stalled.once"], limit)
    assert_close("total", stormy.waits.under("stall_once").total("off_cpu"), stormy.figures["stalled.once"], limit)


@pytest.mark.parametrize("thread", ["polls_often", "polls_rarely"])
def test_a_thread_whose_waits_time_out_unseen_is_idle(stormy, assert_share, thread):
    """Not in the last second: a process that exits while a window closes takes its waits' deadlines along."""
    earlier = Batches(batch for batch in stormy.batches if batch.end_ns < stormy.start_ns + (STORM_MS - 1000) * MS)
    waits = earlier.samples("offcpu").labelled(thread_name=thread).where(lambda sample: sample.labels["wait"] != "cpu")
    assert_share(thread, waits.labelled(idle="true"), waits, "off_cpu", 0.9)


def test_threads_that_live_between_two_looks_keep_their_kind_and_function(stormy, assert_share):
    """Not in a process's first second, when all its threads are young, and looks have hardly met these."""
    later = Batches(batch for batch in stormy.batches if batch.start_ns > stormy.start_ns + 1000 * MS)
    waits = later.samples("offcpu").labelled(thread_name="brief").where(lambda sample: sample.labels["wait"] != "cpu")
    assert_share("kind", waits.labelled(wait="timer"), waits, "off_cpu", 0.8)
    assert_share("function", waits.under("serve_once"), waits, "off_cpu", 0.5)


def test_a_long_run_is_listed(stormy):
    assert (
        100 * MS < listed(stormy, "longest_runs", "crunch_once")["duration_ns"] < 1.1 * stormy.figures["crunching.once"]
    )


@pytest.mark.tools("taskset", "chrt")
def test_a_sleep_that_ends_just_before_a_look_is_no_long_run(quartet):
    """Each light process runs for 0.2 ms and sleeps for 20. Batch threads preempt nobody, so beside a busy one some are
    always in the run queue."""
    prefix, _, agent = start_storm(quartet)
    load = [*prefix, "taskset", "-c", min(os.sched_getaffinity(0)), "chrt", "--batch", "0", workload("node_load")]
    light = {inner_pid(only_child(quartet.processes.start_ready(*load, "busy", 1).pid)) for _ in range(20)}
    quartet.processes.start_ready(*load, "busy", 100)
    batches = agent.wait_for_batches(len(agent.batches) + 3)
    # A hypervisor can hold up one or two of them.
    runs = [run for batch in batches[-2:] for run in batch.manifest["longest_runs"] if run["pid"] in light]
    assert sum(run["cpu_ns"] > 15 * MS for run in runs) < 4


def test_deadlocks_are_found(stormy):
    assert stormy.batches[-2].counter("lock", "deadlocked_threads") == 5


def test_throttling_is_that_of_cpu_stat(quartet, make_cgroup, assert_close):
    prefix, _, agent = start_storm(quartet)
    cgroup = make_cgroup("cpu")
    cgroup.limit_cpu(quota_us=10_000)
    # The shell only holds the thread back until a pass has met it.
    command = ["sh", "-c", 'sleep 0.5; exec "$@"', "sh", workload("bursts"), 8, 40, 5]
    quartet.processes.run(*prefix, *cgroup.prefix, *command)
    throttled = stop(agent).samples("offcpu").labelled(cause="throttled")
    assert_close("throttled", throttled.total("off_cpu"), cgroup.throttled_ns(), 0.1)


@pytest.mark.parametrize("engine", ["bpf", "perf"])
def test_only_a_limit_that_was_asked_for_lowers_the_frequency(quartet, engine):
    target = quartet.processes.start("sh", "-c", "while :; do :; done")
    options = ["-F", 2000, "--profiles", "cpu", "--engine", engine]
    plain = quartet.attach(target, *options, "--control", "unix:plain", subcommand="agent")
    limited = quartet.attach(
        target, *options, "--max-overhead", "0.1%", "--control", "unix:limited", subcommand="agent"
    )
    assert limited.wait_for_batches(3)[2].manifest["frequency_hz"] < 500
    assert {batch.manifest["frequency_hz"] for batch in plain.stop()} == {2000}


def test_record_reports_its_cost_and_lowers_nothing(quartet):
    storm = quartet.processes.start_ready(workload("ping_pong"), "meter")
    for batch in quartet.attach(storm).stop():
        assert "limit" not in batch.manifest["cost"]
        assert set(batch.manifest["cost"]["rates"].values()) == {1}


def test_the_perf_engine_keeps_the_kinds_of_waits_with_a_tenth_of_its_snapshots(quartet, assert_close):
    target = quartet.processes.start_ready(workload("four_ways"), 500)
    options = ["--engine", "perf", "--profiles", "lock,offcpu", "--max-overhead", "0.01%", "--control", "unix:control"]
    agent = quartet.attach(target, *options, "-F", 99, subcommand="agent")
    target.send()
    target.wait_for_output("nap")
    batches = agent.stop()
    assert min(batch.manifest["cost"]["rates"]["wait_stacks"] for batch in batches) == 0.1
    waits = batches.samples("offcpu").labelled(thread_name="worker")
    assert_close("the lock", waits.labelled(wait="lock").total("off_cpu"), target.figures["contend"], 0.35)
    assert_close("the naps", waits.labelled(wait="timer").total("off_cpu"), target.figures["nap"], 0.35)


@pytest.mark.parametrize("has_descriptors", [True, False], ids=["that ends", "that cannot end"])
def test_the_perf_engine_keeps_to_its_named_targets_through_a_rest(quartet, note, has_descriptors):
    """A rest takes the whole node's events. The storm ends, so that the records come back."""
    prefix = PidNamespace(quartet.processes).prefix
    storm = quartet.processes.start_ready(*prefix, workload("ping_pong"), "meter")
    target = quartet.processes.start_ready(*prefix, workload("node_load"), "busy", 30)
    quartet.processes.start(*prefix, "sh", "-c", "while :; do sleep 0.05; /bin/true; done")
    stranger = quartet.processes.start_ready(*prefix, workload("node_load"), "busy", 30)
    crowd = quartet.processes.start_ready(*prefix, workload("node_load"), "sleepers", 40)
    pids = [inner_pid(only_child(process.pid)) for process in (storm, target, crowd)]
    options = ["-p", ",".join(map(str, pids)), "--engine", "perf", "--control", "unix:control"]
    agent = quartet.start_recorder(*options, subcommand="agent", prefix=prefix)
    agent.process.wait_until(lambda: sum(hooked_share(batch) == 0 for batch in agent.batches) >= 2, "a rest")
    if not has_descriptors:
        own_pid = only_child(agent.process.pid)
        limit = len(os.listdir(f"/proc/{own_pid}/fd")) + 60
        resource.prlimit(own_pid, resource.RLIMIT_NOFILE, (limit, limit))
    for pid in {only_child(storm.pid), *children(only_child(storm.pid))}:
        os.kill(pid, signal.SIGSTOP)
    if has_descriptors:
        agent.process.wait_until(lambda: [hooked_share(batch) for batch in agent.batches[-2:]] == [1, 1], "the records")
    else:
        agent.process.wait_until(lambda: "threads stay polled" in agent.process.stderr, "the warning")
        assert hooked_share(agent.wait_for_batches(len(agent.batches) + 3)[-1]) < RESTING
    batches = stop(agent)

    assert {sample.labels["comm"] for sample in batches.samples("cpu") + batches.samples("offcpu")} == {
        "ping_pong",
        "node_load",
    }
    assert inner_pid(only_child(stranger.pid)) not in batches.samples("cpu").totals_by("pid", "samples")
    errors = []
    for batch in batches[1:-1]:
        cpu, waits = (batch.samples(kind).labelled(pid=pids[1]) for kind in ("cpu", "offcpu"))
        errors.append(abs((cpu.total("cpu") + waits.total("off_cpu")) / batch.duration_ns - 1))
    # While the events change, nothing is recorded for as long as Quartet takes to open them.
    steady = sorted(errors)[-3]
    note(f"running plus waiting: {steady:.3%} (limit 1%), and {max(errors):.3%} at a change")
    assert steady < 0.01
