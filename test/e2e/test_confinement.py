"""The one child in which targets' files are parsed. test/unit/parser_test.c tries the calls that it is refused."""

import itertools
import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from support.isolation import inner_pid, only_child
from support.paths import BUILD, QUARTET, SHIM, workload
from support.processes import wait_until
from support.quartet import Recorder
from support.resources import children, open_files, parser_pid, thread_files

FAILURES = ("parser_deaths", "parser_timeouts", "parser_bad_replies")


def fields(status):
    return {name: value.split() for name, _, value in (line.partition(":") for line in status.splitlines())}


def assert_confined(pid):
    statuses = [fields(status) for status in thread_files(pid, "status")]
    assert len(statuses) > 1
    for status in statuses:
        assert [int(status[name][0], 16) for name in ("CapInh", "CapPrm", "CapEff", "CapAmb")] == [0] * 4
        assert (status["NoNewPrivs"], status["Seccomp"]) == (["1"], ["2"])
        assert "0" not in status["Uid"] + status["Gid"]


def has_ended(pid):
    try:
        return fields(Path(f"/proc/{pid}/status").read_text())["State"][0] in "ZX"
    except OSError:
        return True


def was_killed(pid):
    """The signal stays pending until the process is gone, however long that waits for a CPU."""
    try:
        pending = int(fields(Path(f"/proc/{pid}/status").read_text())["ShdPnd"][0], 16)
    except OSError:
        return True
    return bool(pending >> (signal.SIGKILL - 1) & 1) or has_ended(pid)


@pytest.mark.root
@pytest.mark.parametrize(("subcommand", "engine"), [("record", "perf"), ("agent", "bpf")])
def test_the_only_helper_has_no_privileges_and_nothing_of_its_parents(quartet, processes, tmp_path, subcommand, engine):
    target = processes.start_ready(workload("node_load"), "busy", 20)
    with open(tmp_path / "inherited", "w") as inherited:
        recorder = quartet.attach(
            target, "--engine", engine, subcommand=subcommand, env={"SECRET": "hunter2"}, pass_fds=[inherited.fileno()]
        )
    parser = parser_pid(recorder.process.pid)
    assert children(recorder.process.pid) == [parser]
    assert_confined(parser)
    assert fields(Path(f"/proc/{parser}/status").read_text())["Groups"] == []
    assert b"hunter2" not in Path(f"/proc/{parser}/environ").read_bytes()
    # It has a target's file only during a request.
    wait_until(lambda: all(name.startswith("socket:") for name in open_files(parser).values()), "only its lanes")
    batches = recorder.stop()
    assert batches.samples("offcpu").under("main", "serve")
    assert [batches.counter("profiler", name) for name in FAILURES] == [0, 0, 0]
    assert not Path(f"/proc/{parser}").exists()


def test_an_ordinary_users_parser_is_confined_too(user):
    recorder = user.start_recorder(command=[user.workload("node_load"), "busy", 20])
    recorder.process.wait_until(lambda: recorder.batches.samples("cpu").under("main", "serve"), "symbols")
    assert_confined(parser_pid(recorder.process.pid))


@pytest.mark.root
@pytest.mark.tools("setpriv")
def test_it_is_another_user_where_quartets_capabilities_are_ambient(processes):
    capabilities = "+bpf,+perfmon,+sys_admin,+sys_ptrace,+setuid,+setgid,+kill"
    capable = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    capable += [f"--inh-caps={capabilities}", f"--ambient-caps={capabilities}"]
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        output = Path(folder, "batches")
        options = ["--profiles", "cpu", "--period", "1s", "-o", output]
        quartet = processes.start(*capable, shutil.copy(QUARTET, folder), "record", *options, "--", "sleep", 1000)
        Recorder(quartet, output).wait_for_batches(1)
        parser = parser_pid(quartet.pid)
        assert_confined(parser)
        assert fields(Path(f"/proc/{parser}/status").read_text())["Uid"] == ["65533"] * 4
        quartet.signal(signal.SIGTERM)
        quartet.wait()


@pytest.mark.root
def test_it_ends_with_a_parent_that_is_killed_even_if_it_is_stopped(quartet, processes):
    recorder = quartet.attach(processes.start_ready(workload("node_load"), "busy", 2), "--profiles", "cpu")
    parser = parser_pid(recorder.process.pid)
    # It then cannot notice that its lanes have closed.
    os.kill(parser, signal.SIGSTOP)
    recorder.process.signal(signal.SIGKILL)
    recorder.process.wait()
    assert was_killed(parser)
    wait_until(lambda: has_ended(parser), "the parser's end")


def dynamic_loader():
    maps = Path("/proc/self/maps").read_text().split()
    return next(word for word in maps if Path(word).name.startswith("ld-"))


@pytest.mark.root
def test_quartet_can_be_run_by_the_dynamic_loader_and_outlives_its_own_file(processes, tmp_path):
    libraries = tmp_path / "libraries"
    libraries.mkdir()
    mapped = processes.output("ldd", QUARTET).split()
    library = shutil.copy(next(word for word in mapped if "/libxxhash" in word), libraries)
    program = Path(shutil.copy(QUARTET, tmp_path))
    program.chmod(0o644)
    shutil.copy(SHIM, tmp_path)
    output = tmp_path / "batches"
    loader = [dynamic_loader(), "--library-path", libraries]
    script = 'read line; exec "$0" busy 20'
    options = ["--period", "1s", "-o", output, "--", "sh", "-c", script, workload("node_load")]
    quartet = processes.start(*loader, program, "record", *options)
    recorder = Recorder(quartet, output)
    recorder.wait_for_batches(1)
    program.unlink()
    os.kill(parser_pid(quartet.pid), signal.SIGKILL)
    quartet.send()
    quartet.wait_until(lambda: recorder.batches.samples("cpu").under("main", "serve"), "a new file's symbols")
    parser = parser_pid(quartet.pid)
    assert_confined(parser)
    assert str(library) in Path(f"/proc/{parser}/maps").read_text()
    (target,) = set(children(quartet.pid)) - {parser}
    assert str(tmp_path / SHIM.name) in Path(f"/proc/{target}/maps").read_text()


@pytest.mark.root
def test_signals_that_end_a_recording_leave_it_to_name_the_last_batch(quartet, processes):
    recorder = quartet.attach(processes.start_ready(workload("node_load"), "busy", 20))
    # As a service manager does to a whole cgroup.
    for number in (signal.SIGINT, signal.SIGHUP, signal.SIGTERM):
        os.kill(parser_pid(recorder.process.pid), number)
    parser = parser_pid(recorder.process.pid)
    recorder.wait_for_batches(len(recorder.batches) + 1)
    assert parser_pid(recorder.process.pid) == parser
    assert recorder.stop().counter("profiler", "parser_deaths") == 0


@pytest.mark.root
@pytest.mark.parametrize(("engine", "in_time_namespace"), [("bpf", False), ("perf", False), ("bpf", True)])
def test_it_is_no_target_on_a_whole_node(node, engine, in_time_namespace):
    prefix = ("unshare", "--time", "--monotonic=500000", "--fork") if in_time_namespace else ()
    if node.processes.run(*prefix, "true").returncode:
        pytest.skip("needs time namespaces")
    node.run("service", percent=20)
    node.start_agent("--all", "--engine", engine, prefix=prefix)
    agent = only_child(node.agent.process.pid)
    if in_time_namespace:
        agent = only_child(agent)
    node.agent.wait_for_batches(1)
    first = parser_pid(agent)
    pids = {inner_pid(first)}
    os.kill(first, signal.SIGKILL)
    node.run("newcomer", percent=20)
    node.wait_for_batch(lambda batch: batch.samples("cpu").labelled(comm="newcomer").under("serve"), "symbols")
    pids.add(inner_pid(parser_pid(agent)))
    assert len(pids) == 2
    labels = [sample.labels for kind in ("cpu", "offcpu") for sample in node.agent.batches.samples(kind)]
    assert not [each for each in labels if each.get("pid") in pids]


@pytest.mark.root
def test_a_thousand_failures_lose_no_window_and_are_each_counted(processes, tmp_path):
    program = shutil.copy(workload("node_load"), tmp_path / "newcomer")
    target = processes.start_ready(workload("node_load"), "busy", 5)
    later = processes.start_ready("sh", "-c", 'echo ready; read line; exec "$0" busy 20', program)
    output = tmp_path / "batches"
    quartet = processes.start(
        BUILD / "test/sabotage/quartet_sabotaged",
        "record",
        "-p",
        f"{target.pid},{later.pid}",
        "--period",
        "1s",
        "-o",
        output,
    )
    recorder = Recorder(quartet, output)
    recorder.wait_for_batches(1)
    quartet.send()
    quartet.wait_for_output("sabotaged\n", timeout_s=300)
    later.send()
    quartet.wait_until(
        lambda: recorder.batches[-1].samples("cpu").labelled(pid=later.pid).under("main", "serve"),
        "a new file's symbols",
    )
    batches = recorder.stop()

    done = quartet.figures
    assert (sum(done[name] for name in FAILURES), done["surprises"]) == (1000, 0)
    assert {name: batches[-1].counter("profiler", name) for name in FAILURES} == {name: done[name] for name in FAILURES}
    assert [batch.seq for batch in batches] == list(range(batches[0].seq, batches[0].seq + len(batches)))
    assert all(earlier.end_ns == later.start_ns for earlier, later in itertools.pairwise(batches))
    assert batches.counter("profiler", "windows_dropped") == 0
    assert all(batch.samples("offcpu").labelled(pid=target.pid) for batch in batches)
