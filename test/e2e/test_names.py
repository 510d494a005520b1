"""Different functions have different names, and one function has the same name in every run. Threads have their own."""

import re
from pathlib import Path

import pytest

from support.isolation import inner_pid, only_child
from support.javas import JAVAS, WORKLOADS, compile_java
from support.paths import ROOT, workload
from support.pythons import PYTHONS

pytestmark = pytest.mark.root


@pytest.mark.parametrize("build", ["namesakes", "namesakes_lto"])
def test_cxx_functions_of_one_name_are_told_apart(quartet, build):
    recorder = quartet.start_recorder("--profiles", "cpu", "-F", 997, command=[workload(build)])
    samples = recorder.finish().samples("cpu").under("work")
    callers = {sample.names[sample.names.index("work") + 1] for sample in samples}
    long = {name for name in callers if name.startswith("Holder<PairWithARatherLongName<")}
    assert {name.rpartition("::")[2] for name in long} == {"fill", "drain"}
    assert all(len(name) < 1024 for name in long)
    assert callers - long == {
        "Grid::Grid(int)",
        "Grid::Grid(Grid const&)",
        "Grid::scan()",
        "Grid::scan() const",
        "Grid::clear",
        "(anonymous namespace)::Reader::step",
        "(anonymous namespace)::Sender::step",
        "shop::checkout::{lambda#1}::operator()",
        "shop::checkout::{lambda#2}::operator()",
    }
    folded = quartet.run("report", "--format", "folded", "--function", "Grid::scan", recorder.output).stdout
    assert set(re.findall(r";(Grid::[^;]*);", folded)) == {"Grid::scan()", "Grid::scan() const"}


def test_a_long_go_name_keeps_its_method(quartet):
    batches, _ = quartet.record([workload("go_generic")], "--profiles", "cpu", "-F", 499)
    names = {name for sample in batches.samples("cpu") for name in sample.names if name.startswith("main.(*ledger[")}
    assert {name.rpartition("])")[2] for name in names} == {".credit", ".debit"}
    assert all(len(name) < 1024 for name in names)


def own_names(target):
    """By the ids that the threads have in their own namespace."""
    return {tid: bytes.fromhex(name).decode() for name, tid in target.figures.items()}


def assert_named(recorder, target):
    def recorded_names():
        samples = recorder.fresh_batch().samples("offcpu").where(lambda sample: "tid" in sample.labels)
        names = {
            inner_pid(sample.labels["tid"]): sample.labels["thread_name"] for sample in samples if is_alive(sample)
        }
        return {tid: names.get(tid) for tid in own_names(target)}

    assert recorded_names() == own_names(target)


def is_alive(sample):
    return Path(f"/proc/{sample.labels['tid']}").exists()


@pytest.mark.parametrize("java", JAVAS)
def test_java_threads_have_their_whole_names(quartet, processes, java):
    target = processes.start_ready(compile_java(processes, java, WORKLOADS / "Named.java"), "-Xmx32m", "Named")
    assert len(own_names(target)) == 4
    assert_named(quartet.attach(target), target)


@pytest.mark.parametrize("python", PYTHONS)
def test_python_threads_have_their_names_also_in_a_container(quartet, processes, pid_namespace, python):
    target = processes.start_ready(*pid_namespace.prefix, python, ROOT / "test/workloads/python/named.py")
    recorder = quartet.start_recorder("-p", only_child(target.pid))
    recorder.wait_for_batches(1)
    target.send("latecomer")
    target.wait_until(lambda: len(target.figures) == 4, "the last thread")
    assert_named(recorder, target)


def test_a_python_thread_borrows_stacks_only_from_its_own_pool(quartet, processes):
    target = processes.start_ready(PYTHONS[0], ROOT / "test/workloads/python/two_pools.py")
    recorder = quartet.attach(target)
    target.send()
    target.wait_for_output("done")
    samples = recorder.stop().samples("cpu")
    for pool in ("bill", "mail"):
        working = samples.under(pool, "spin")
        assert len(working.where(lambda sample: not sample.values["samples"])) > 30
        assert {name.partition("-")[0] for name in working.totals_by("thread_name", "cpu")} == {pool}
