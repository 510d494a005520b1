"""A running profiler beside a server that is down, hangs or misbehaves."""

import itertools
import json
import signal
import socket
import threading
import time
from pathlib import Path

import pytest

from support.batches import PROFILE_FILES
from support.listening import Listening
from support.pprof import parse_profile
from support.processes import wait_until
from support.server import Server
from support.stepped_agent import Agent, spool_20_windows_through_kills

pytestmark = pytest.mark.root


@pytest.fixture
def idle(processes):
    return processes.start("sleep", "600")


def test_every_batch_arrives_once_after_20_windows_of_outage_and_a_kill(quartet, idle):
    with socket.socket() as reserved:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        options = ["--upload", f"http://127.0.0.1:{port}", "--spool", "spool"]
        finished = spool_20_windows_through_kills(quartet, idle, *options)
        with Server(port) as server:
            agent = Agent(quartet, idle, *options)
            server.wait_for_requests(20)
            finished += agent.recorder.stop()
    sent = [[part.data for part in request.parts[1:]] for request in server.requests]
    assert sent == [[(batch.folder / name).read_bytes() for name in PROFILE_FILES] for batch in finished]


def test_a_hanging_server_holds_up_neither_windows_nor_other_sinks_nor_the_exit(quartet, idle, server, note):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hanging = f"http://127.0.0.1:{silent.getsockname()[1]}"
        options = ["--upload", hanging, "--upload-timeout", "1000s", "--upload", server.url, "--flush-timeout", "1s"]
        recorder = quartet.start_recorder("-p", idle.pid, *options, "--listen", "0")
        listening = Listening(recorder.process)
        server.wait_for_requests(2)
        assert listening.metric("quartet_sink_queued_batches", hanging) >= 2
        assert listening.request("/healthz")[0] == listening.request("/readyz")[0] == 200
        memory = listening.metric("process_resident_memory_bytes") + listening.metric("quartet_bpf_memory_bytes")
        assert memory < listening.metric("quartet_memory_budget_bytes")
        recorder.process.signal(signal.SIGTERM)
        assert recorder.process.wait() == 1
    batches = recorder.batches
    assert f"{len(batches)} batches did not reach multipart={hanging}" in recorder.process.stderr
    assert [request.event["seq"] for request in server.requests] == [batch.seq for batch in batches]
    assert all(batch.duration_ns == 10**9 for batch in batches[:-1])
    assert all(earlier.end_ns == later.start_ns for earlier, later in itertools.pairwise(batches))
    note(f"{memory / 2**20:.0f} MiB resident and in BPF")


def test_delivery_recovers_by_itself_from_silence_a_reset_and_a_500(quartet, idle, server):
    over = threading.Event()
    script = iter([lambda: over.wait(60) and None, lambda: None, lambda: (500, b"disk on fire")])
    taken = []
    server.respond = lambda request: next(script, lambda: taken.append(request.event["seq"]) or (200, b""))()
    recorder = quartet.attach(idle, "--upload", server.url, "--upload-timeout", "3s")
    wait_until(lambda: len(taken) >= 2, "the recovery")
    over.set()
    batches = recorder.stop()
    assert taken == [batch.seq for batch in batches]
    assert all(batch.duration_ns == 10**9 for batch in batches[:-1])
    assert "takes batches again" in recorder.process.stderr


def test_secrets_stay_out_of_the_status_and_the_metrics(quartet, idle, server, tmp_path):
    server.respond = lambda request: (503, f"bad {request.headers['Authorization']} for {request.path}".encode())
    upload = ["--upload", f"{server.url}/?k=in-the-query", "--upload-token", "in-a-header"]
    agent = Agent(quartet, idle, *upload, "--flush-timeout", "1000s")
    agent.recorder.process.signal(signal.SIGTERM)
    agent.wait_for_metric(1, "quartet_sink_failed_attempts_total")
    metrics = agent.listening.get("/metrics").decode()
    status = agent.control("status")
    assert "HTTP 503: bad Bearer ***" in json.loads(status)["sinks"][1]["last_error"]
    for secret in "in-the-query", "in-a-header":
        assert secret not in metrics + status + agent.recorder.process.stderr


def test_no_descriptor_of_delivery_would_survive_an_exec(quartet, idle, server):
    recorder = quartet.attach(idle, "--upload", server.url, "--spool", "spool", "--listen", "0")
    server.wait_for_requests(1)
    with Listening(recorder.process).connect() as client:
        client.sendall(b"GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n")
        assert client.recv(100).startswith(b"HTTP/1.1 200")
        recorder.process.signal(signal.SIGSTOP)
        wait_until(lambda: ") T " in Path(f"/proc/{recorder.process.pid}/stat").read_text(), "the stop")
        infos = Path(f"/proc/{recorder.process.pid}/fdinfo").iterdir()
        inherited = {info.name for info in infos if not int(info.read_text().split()[3], 8) & 0o2000000}
    assert inherited == {"0", "1", "2"}


@pytest.mark.tools("unshare")
@pytest.mark.parametrize("in_time_namespace", [False, True])
def test_an_idle_target_gets_the_true_start_and_length(quartet, processes, idle, server, in_time_namespace):
    prefix = ["unshare", "--time", "--monotonic=500000", "--boottime=500000", "--fork"] if in_time_namespace else []
    if processes.run(*prefix, "true").returncode:
        pytest.skip("needs time namespaces")
    before_ns = time.time_ns()
    quartet.run("record", "-p", idle.pid, "-d", "300ms", "--upload", server.url, prefix=prefix).finish()
    (request,) = server.requests
    profiles = [parse_profile(part.data) for part in request.parts[1:]]
    ((start_ns, duration_ns),) = {(profile.time_nanos, profile.duration_nanos) for profile in profiles}
    assert duration_ns == 300_000_000
    assert before_ns < start_ns < time.time_ns() - duration_ns
    assert profiles[3].samples.total("off_cpu") == pytest.approx(duration_ns, rel=0.02)


@pytest.mark.tools("unshare")
def test_a_full_output_folder_gets_one_line_and_keeps_nothing_half_written(quartet, idle, tmp_path):
    (tmp_path / "out").mkdir()
    script = 'mount -t tmpfs -o size=8k none out && "$@"; status=$?; ls -A out; exit $status'
    prefix = ["unshare", "--mount", "sh", "-c", script, "sh"]
    process = quartet.run("record", "-p", idle.pid, "-d", "100ms", "-o", "out", "--log-level", "error", prefix=prefix)
    assert (process.returncode, process.stdout) == (1, "")
    assert process.stderr == "quartet: 1 batch did not reach out: cannot write batch 0: no space left on device\n"
