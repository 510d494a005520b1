"""A title is written over a process's arguments, so no more of it than a server's role may reach a batch."""

import gzip
import re
import shutil

import pytest

from support.paths import workload

pytestmark = pytest.mark.root


def everything_in(folder):
    files = [path.read_bytes() for path in folder.rglob("*") if path.is_file()]
    return b"".join(gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data for data in files)


def record(quartet, processes, *command, is_early=False, engine="bpf", **env):
    target = processes.start_ready(*command, env={"PASSWORD": "swordfish", **env})
    if is_early:
        target.send()
        target.wait_for_output("titled\n")
    recorder = quartet.attach(target, "--engine", engine)
    target.send()
    target.wait_for_output("titled\n")
    recorder.wait_for_batches(len(recorder.batches) + 1)
    return recorder


@pytest.mark.parametrize(("engine", "is_early"), [("bpf", True), ("bpf", False), ("perf", False)])
def test_no_argument_reaches_a_batch_by_title_or_by_name(quartet, processes, engine, is_early):
    recorder = record(quartet, processes, workload("titled"), "login", "hunter2", is_early=is_early, engine=engine)
    waits = recorder.stop().samples("offcpu")
    assert len(waits.labelled(comm="login", thread_name="login").totals_by("tid", "off_cpu")) == 3
    written = everything_in(recorder.output) + recorder.process.stderr.encode()
    assert b"hunter2" not in written
    assert b"swordfish" not in written


@pytest.mark.parametrize("is_early", [True, False])
@pytest.mark.parametrize("next_title", ["serve now", "server"])
def test_a_thread_does_not_keep_an_earlier_title(quartet, processes, next_title, is_early):
    command = (workload("titled"), "login", "hunter2")
    recorder = record(quartet, processes, *command, is_early=is_early, NEXT_TITLE=next_title)
    waits = recorder.stop().samples("offcpu")
    assert waits.labelled(comm=next_title.split()[0], thread_name="login").totals_by("tid", "off_cpu")
    assert b"hunter2" not in everything_in(recorder.output)


def test_a_tab_ends_a_word_of_a_title(quartet, processes):
    recorder = record(quartet, processes, workload("titled"), "login\thunter2")
    assert recorder.stop().samples("offcpu").labelled(comm="login").totals_by("tid", "off_cpu")
    assert b"hunter2" not in everything_in(recorder.output)


@pytest.mark.parametrize("is_early", [True, False])
def test_a_name_with_spaces_that_is_no_title_stays_whole(quartet, processes, is_early):
    recorder = record(quartet, processes, workload("titled"), "name", "Web Content", is_early=is_early)
    waits = recorder.stop().samples("offcpu")
    assert len(waits.labelled(comm="Web Content", thread_name="Web Content").totals_by("tid", "off_cpu")) == 3


@pytest.mark.parametrize(("executable", "titles"), [("nginx", {"nginx: master process"}), ("deploy", set())])
def test_a_role_is_kept_of_the_server_and_not_of_its_imitator(quartet, processes, tmp_path, executable, titles):
    program = shutil.copy(workload("titled"), tmp_path / executable)
    recorder = record(quartet, processes, program, "nginx: master process nginx env=hunter2", is_early=True)
    listed = [process for batch in recorder.stop() for process in batch.manifest.get("processes", [])]
    assert {process["title"] for process in listed} == titles
    assert b"hunter2" not in everything_in(recorder.output)


def test_a_role_that_is_set_late_is_recorded(quartet, processes, tmp_path):
    program = shutil.copy(workload("titled"), tmp_path / "postgres")
    target = processes.start_ready(program, "postgres: ann payroll [local] idle")
    recorder = quartet.attach(target)
    target.send()

    def titles():
        listed = [process for batch in recorder.batches for process in batch.manifest.get("processes", [])]
        return {process["title"] for process in listed if process["pid"] == target.pid}

    assert recorder.process.wait_until(titles, "the title", 15) == {"postgres: client backend"}


def test_a_process_that_keeps_renaming_itself_stays_selected_with_its_whole_name(node, assert_close):
    node.processes.start_ready(*node.namespace.prefix, workload("titled"), "count")
    node.start_agent("--comm", "worker *")
    batch = node.fresh_batch()
    waits = batch.samples("offcpu")
    assert {re.sub(r"\d+", "N", sample.labels["comm"]) for sample in waits} == {"worker N"}
    filled = waits.total("off_cpu") + batch.samples("cpu").total("cpu")
    assert_close("running plus waiting", filled, batch.duration_ns, 0.005)
