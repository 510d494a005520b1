"""Stalls that look like idleness. Each has been going on since before the attach."""

import pytest

from support.javas import compile_java
from support.paths import QUARTET, ROOT, workload
from support.summary import ranked, section

pytestmark = pytest.mark.root

WORKLOADS = ROOT / "test/workloads/peers"


def record(quartet, target):
    recorder = quartet.attach(target)
    recorder.wait_for_batches(2)
    waits = recorder.stop().samples("offcpu")
    return recorder, waits.without(waits.labelled(wait="cpu"))


@pytest.mark.tools("java")
def test_the_jobs_of_a_starved_pool_rank_first(quartet, processes, assert_share):
    java = compile_java(processes, "java", WORKLOADS / "Starved.java")
    recorder, waits = record(quartet, processes.start_ready(java, "-cp", ".", "Starved"))
    for thread, idle in (("starved", None), ("spare", "true")):
        own = waits.labelled(thread_name=thread)
        assert_share(thread, own.labelled(idle=idle), own, "off_cpu", 0.99)
    summary = processes.output(QUARTET, "report", "--long", recorder.output)
    assert set(ranked(summary, "Off-CPU")[:2]) == {"Starved.awaitSubtask", "Starved.borrowConnection"}, summary
    assert "in Starved.awaitSubtask" in section(summary, "Longest waits")[1], summary


def test_a_saturated_workers_waits_for_its_children_are_not_idle(quartet, processes, assert_share):
    target = processes.start_ready("/usr/bin/python3", WORKLOADS / "saturated.py")
    waits = record(quartet, target)[1].labelled(pid=target.pid)
    for handler in ("run_child", "read_child"):
        own = waits.under(handler)
        assert_share(handler, own.labelled(idle=None), own, "off_cpu", 0.95)


def test_a_loop_with_200_clients_names_its_slow_peer(quartet, processes, assert_share):
    target = processes.start_ready(workload("event_loop"), 200, 1)
    waits = record(quartet, target)[1].labelled(thread_name="loop")
    replies = waits.labelled(wait="network", peer=f"127.0.0.1:{target.figures['port']}", idle=None)
    assert_share("peer", replies, waits, "off_cpu", 0.9)


@pytest.mark.parametrize(("clients", "is_gap"), [(20, False), (600, True)])
def test_a_loop_is_a_gap_if_it_is_too_large_to_read(quartet, processes, clients, is_gap):
    target = processes.start_ready(workload("event_loop"), clients, 0)
    recorder = record(quartet, target)[0]
    gaps = recorder.batches.coverage(profile="offcpu", pid=target.pid)
    assert any("event loop" in gap["reason"] for gap in gaps) == is_gap
    assert ("event loop" in processes.output(QUARTET, "report", "--long", recorder.output)) == is_gap
