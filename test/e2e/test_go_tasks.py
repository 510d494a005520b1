"""Suspended goroutines, in a stripped program that imports nothing for profiling."""

import json
import re

import pytest

from support.go import go_program
from support.listening import Listening
from support.paths import QUARTET
from support.task_counts import task_gaps

pytestmark = [pytest.mark.root, pytest.mark.tools("go")]

KINDS = {
    "queueForLock": "lock",
    "receiveResult": "condition",
    "awaitHelpers": "condition",
    "backOff": "timer",
    "keepPace": "timer",
    "callBackend": "network",
}


def tasks_of(batches):
    return batches.samples("offcpu").labelled(thread_name="goroutines")


@pytest.mark.parametrize(
    ("engine", "crowd", "mode"), [("bpf", 0, ""), ("perf", 0, ""), ("bpf", 100_000, ""), ("bpf", 100_000, "regulars")]
)
def test_each_functions_waits_agree_with_the_goroutines_clocks(quartet, assert_close, engine, crowd, mode):
    command = [go_program(quartet, "go_tasks"), "waits", 15 if crowd else 4, crowd, mode]
    batches, figures = quartet.record(command, "--engine", engine, period="60s")
    tasks = tasks_of(batches)
    for function, kind in KINDS.items():
        own = tasks.under(f"main.{function}")
        assert_close(function, own.total("task_wait"), figures[function], 0.10)
        # It also waits for a thread, and at times for the collector.
        ranked = own.labelled(wait=kind, idle=None).total("task_wait")
        assert ranked >= 0.95 * own.without(own.labelled(wait="cpu")).total("task_wait"), own.describe("task_wait")
    assert tasks.total("off_cpu") == tasks.total("switches") == 0
    assert tasks.total("task_wait") == batches.samples("offcpu").total("task_wait")
    assert tasks.under("main.receiveResult").labelled(wait_reason="chan receive")
    replies = tasks.under("main.callBackend").labelled(wait="network")
    at_peer = replies.labelled(peer=f"127.0.0.1:{figures['port']}")
    assert_close("with the peer", at_peer.total("task_wait"), replies.total("task_wait"), 0.10)
    assert not [gap for gap in batches.coverage(profile="offcpu") if "descriptors were not all read" in gap["reason"]]
    assert bool(tasks.under("main.takeJobs")) == bool(crowd)
    blocked = tasks.without(tasks.labelled(wait="cpu"))
    for function in "main.takeJobs", "main.readRequest":
        own = blocked.under(function)
        assert own.labelled(idle="true").total("task_wait") >= 0.95 * own.total("task_wait"), function


@pytest.fixture(scope="module")
def service(shared_quartet):
    target = shared_quartet.processes.start_ready(go_program(shared_quartet, "go_tasks"), "service")
    recorder = shared_quartet.attach(target, "--listen", "0")
    recorder.wait_for_batches(5)
    recorder.pulled = {name: Listening(recorder.process).profile(name) for name in ("tasks", "delta_tasks", "block")}
    recorder.stop()
    target.signal(9)
    recorder.ports = target.figures
    return recorder


def test_goroutines_that_are_stuck_rank_and_those_that_wait_for_work_do_not(service):
    batch = service.batches[3]
    tasks = batch.samples("offcpu").labelled(thread_name="goroutines").where(lambda task: task.labels["wait"] != "cpu")
    ranked = tasks.where(lambda task: "idle" not in task.labels)

    def count(samples):
        return round(samples.total("task_wait") / batch.duration_ns, 1)

    assert count(ranked.under("main.readConfig").labelled(wait="lock")) == 12
    assert count(ranked.under("main.awaitNothing").labelled(wait="condition")) == 5
    assert count(ranked.under("main.fetch").labelled(wait="network")) == 15
    assert count(ranked.under("main.borrowConnection").labelled(wait="lock")) == 4
    assert count(tasks.under("main.takeJobs")) == 12
    assert count(tasks.under("main.followClient")) == 1
    assert count(tasks.under("main.selectJobs")) > 3
    assert count(tasks.under("runtime.forcegchelper")) == 1
    others = ranked.not_under(re.compile(r"^main\.(readConfig|awaitNothing|fetch|fetchWith|deliver|borrowConnection)$"))
    # The main goroutine sleeps in a function that it called, which a request might do too.
    assert count(others.not_under("main.service")) < 0.5, others.describe("task_wait")


@pytest.mark.parametrize(("server", "count"), [("web", 15), ("http1", 1), ("http2", 1)])
def test_a_request_whose_reply_another_goroutine_reads_has_its_peer(service, server, count):
    batch = service.batches[3]
    tasks = batch.samples("offcpu").labelled(wait="network", idle=None, peer=f"127.0.0.1:{service.ports[server]}")
    assert round(tasks.under(re.compile(r"^main\.fetch")).total("task_wait") / batch.duration_ns, 1) == count


def test_a_deep_stack_is_whole_up_to_the_limit(service):
    tasks = tasks_of(service.batches)
    assert {task.names.count("main.descend") for task in tasks.under("runtime.goexit", "main.deep")} == {301}
    assert {len(task.names) for task in tasks.rooted_at("[truncated]")} == {513}
    assert not task_gaps(service.batches)


def test_the_report_names_the_lock_and_the_leak(service, processes):
    text = processes.output(QUARTET, "report", "--long", service.output)
    assert re.search(r"main\.readConfig +12 tasks: lock", text), text
    assert re.search(r"Tasks that pile up\n +\+\d+ +main\.deliver", text), text
    (growth,) = json.loads(processes.output(QUARTET, "report", "--format", "json", service.output))["task_growth"]
    assert growth["name"] == "main.deliver"


def test_a_scraper_gets_tasks_apart_from_threads(service):
    assert not service.pulled["block"].samples.labelled(thread_name="goroutines")
    for name in "tasks", "delta_tasks":
        profile = service.pulled[name]
        assert profile.sample_types == ["task_wait/nanoseconds"]
        windows = [batch.samples("offcpu").under("main.readConfig").total("task_wait") for batch in service.batches]
        assert profile.samples.under("main.readConfig").total("task_wait") in windows
