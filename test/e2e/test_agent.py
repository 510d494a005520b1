"""The agent, and how several profilers share a machine."""

import json
import os
import re
import signal
import socket
import uuid
from pathlib import Path

import pytest

from support.control import Phases, SocketClient
from support.isolation import inner_pid, only_child
from support.made_batches import write_batch
from support.paths import workload

pytestmark = pytest.mark.root


def test_an_agent_aligns_windows_bounds_its_folder_and_tells_systemd(quartet, processes):
    target = processes.start_ready(workload("scripted_a"), "wait")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        name = f"quartet-test-{uuid.uuid4().hex}"
        systemd.bind(f"\0{name}")
        systemd.settimeout(90)
        options = ["-p", target.pid, "--keep", 2, "--log-format", "json", "--control", "unix:ctl"]
        agent = quartet.start_recorder(*options, subcommand="agent", env={"NOTIFY_SOCKET": f"@{name}"})
        assert systemd.recv(64) == b"READY=1"
        agent.process.wait_until(lambda: any(agent.output.glob("*-000001")), "two batches")
        whole, partial = agent.stop()
        assert systemd.recv(64) == b"STOPPING=1"
    assert whole.seq >= 1
    assert whole.end_ns % 10**9 == 0
    assert (whole.duration_ns, partial.start_ns) == (10**9, whole.end_ns)
    entries = [json.loads(line) for line in agent.process.stderr.splitlines()]
    assert all(set(entry) == {"time", "level", "message"} for entry in entries)
    assert any(entry["level"] == "info" and "19 Hz" in entry["message"] for entry in entries)


def test_an_agent_warns_of_earlier_batches_that_it_will_remove(quartet, processes, tmp_path):
    target = processes.start_ready(workload("scripted_a"), "wait")
    write_batch(tmp_path / "quartet-profiles", 0)
    agent = ["agent", "-p", target.pid, "--profiles", "cpu", "--control", "unix:ctl", "--duration", "100ms"]
    assert quartet.run(*agent).stderr.count("already holds 1 batch, which --keep 1000 will remove") == 1
    assert "already holds" not in quartet.run(*agent, "--keep", 0).stderr


def test_a_stop_that_cannot_build_the_last_batch_still_counts_the_queued_ones(quartet, processes, server, tmp_path):
    server.respond = lambda request: (503, b"down")
    target = processes.start("sha256sum", "/dev/zero")
    target.signal(signal.SIGSTOP)
    # A debuginfod server that never answers holds up the first batch with frames of a stripped program.
    with socket.create_server(("127.0.0.1", 0)) as silent:
        options = ["-p", target.pid, "--profiles", "cpu", "-F", 999, "--control", "unix:ctl", "--upload", server.url]
        options += ["--debuginfod", f"http://127.0.0.1:{silent.getsockname()[1]}", "--flush-timeout", "0s"]
        agent = quartet.start_recorder(*options, subcommand="agent", period="1h")
        client = SocketClient(tmp_path / "ctl", agent.process)
        client.do("disable")
        agent.wait_for_batches(1)
        client.do("enable")
        target.signal(signal.SIGCONT)
        clock = Path(f"/proc/{target.pid}/schedstat")
        enough_ns = int(clock.read_text().split()[0]) + 100_000_000
        target.wait_until(lambda: int(clock.read_text().split()[0]) > enough_ns, "its work")
        agent.process.signal(signal.SIGTERM)
        agent.process.wait()
    assert agent.process.returncode == 1
    assert re.search(r"the last batch was not built .*, and \d batch(es)? did not reach", agent.process.stderr)


def test_a_node_has_one_agent_until_that_is_killed(quartet, processes, pid_namespace):
    inside = pid_namespace.prefix
    processes.output(*inside, "mount", "-t", "tmpfs", "none", "/run")
    sleeper = processes.start_ready(*inside, workload("scripted_a"), "wait")
    first = quartet.start_recorder("--profiles", "cpu", subcommand="agent", prefix=inside)
    first.process.wait_for_output("ready")
    first_pid = only_child(first.process.pid)
    assert json.loads(quartet.run("ctl", "status", prefix=inside).stdout)["pid"] == inner_pid(first_pid)

    # Two pods on a node share only the PID namespace.
    second = quartet.run("agent", "-o", "refused", prefix=[*inside, "unshare", "--net", "--mount"])
    assert second.returncode == 1
    assert f"PID {inner_pid(first_pid)}" in second.stderr
    assert not (processes.folder / "refused").exists()

    os.kill(first_pid, signal.SIGKILL)
    first.process.wait()
    sleeper_pid = inner_pid(only_child(sleeper.pid))
    third = quartet.start_recorder("-a", "-p", sleeper_pid, subcommand="agent", prefix=inside, period="1h")
    third.process.wait_for_output("ready")
    quartet.run("ctl", "stop", prefix=inside).finish()
    (batch,) = third.finish()
    slept_ns = batch.samples("offcpu").labelled(pid=sleeper_pid).total("off_cpu")
    assert slept_ns == pytest.approx(batch.duration_ns, rel=0.02)


def test_two_runs_on_one_target_are_both_right_and_an_exclusive_one_waits(quartet, processes, tmp_path, assert_close):
    target = Phases(processes, workload("phases"))

    def start(name, *arguments):
        options = ["-p", f"{target.pid},{target.pid}", "-F", 999, "--control", f"unix:{name}", *arguments]
        recorder = quartet.start_recorder(*options, period="1h")
        return recorder, SocketClient(tmp_path / name, recorder.process)

    first, first_client = start("first")
    second, _ = start("second")
    waiting, waiting_client = start("waiting", "--exclusive")
    assert f"skipping phases ({target.pid})" in waiting.process.stderr
    assert waiting_client.do("status")["processes_skipped"] == 1
    shared_ns = target.work("unwanted", 500)
    first_client.do("disable")
    for batches in (second.stop(), first.wait_for_batches(1)):
        assert_close("CPU", batches.samples("cpu").total("cpu"), shared_ns, 0.1, stolen=target.stolen_ns)

    first.process.signal(signal.SIGKILL)
    waiting.process.wait_for_output("taking over")
    alone_ns = target.work("wanted", 500)
    batches = waiting.stop()
    assert not batches.samples("cpu").under("unwanted")
    assert not batches.samples("offcpu").under("unwanted")
    assert_close("CPU after the takeover", batches.samples("cpu").total("cpu"), alone_ns, 0.1, stolen=target.stolen_ns)
