"""--listen: metrics, health and profiles for scrapers."""

import contextlib
import re
import select
import socket

import pytest

from support.listening import Listening
from support.paths import workload
from support.processes import GO_TIMEOUT_S, TIMEOUT_S, wait_until

pytestmark = pytest.mark.root


@pytest.fixture(scope="module")
def recorder(shared_quartet):
    """Of a process that only sleeps, so that its off-CPU time is any interval's length, and of one that works."""
    processes = shared_quartet.processes
    targets = [processes.start("sleep", "600"), processes.start("sh", "-c", "while :; do sleep 0.05; done")]
    # The URL becomes a label that needs escapes.
    return shared_quartet.attach(targets, "--listen", "0", "--upload", 'http://127.0.0.1:1/a"b\\c')


@pytest.fixture(scope="module")
def listening(recorder):
    return Listening(recorder.process)


def sleeper_ns(recorder, profile, sample_type="off_cpu"):
    pid = int(recorder.process.command[recorder.process.command.index("-p") + 1].split(",")[0])
    return profile.samples.labelled(pid=pid).total(sample_type)


def test_a_bare_port_is_on_loopback_and_healthy(listening):
    assert listening.host == "127.0.0.1"
    assert listening.get("/healthz") == listening.get("/readyz") == b"ok\n"
    assert b"/debug/pprof/offcpu" in listening.get("/debug/pprof/")


@pytest.mark.tools("promtool")
def test_promtool_finds_nothing_to_say(listening, processes, tmp_path):
    (tmp_path / "metrics").write_bytes(listening.get("/metrics"))
    with (tmp_path / "metrics").open() as metrics:
        check = processes.run("promtool", "check", "metrics", stdin=metrics)
    assert (check.returncode, check.stdout + check.stderr) == (0, "")


def test_every_series_is_well_formed(listening):
    for series in listening.metrics():
        assert re.fullmatch(r'[a-z_]+(\{([a-z]+="([^"\\]|\\["\\])*",?)+\})?', series)


def test_counters_agree_with_the_batches(recorder, listening):
    def read_both():
        metrics, batches = listening.metrics(), recorder.batches
        return (metrics, batches) if metrics["quartet_batches_total"] == len(batches) else None

    def agree():
        metrics, batches = wait_until(read_both, "a moment between windows")
        return metrics['quartet_collector_samples_total{profile="offcpu"}'] == batches.counter("offcpu", "samples") > 0

    wait_until(agree, "equal counts")
    assert listening.metric("quartet_sink_batches_total", "delivered") >= 1
    assert listening.metric("quartet_sink_queued_batches", "multipart") >= 1


def test_the_last_window_is_served_as_it_was_written(recorder, listening):
    body = listening.get("/debug/pprof/offcpu")
    wait_until(lambda: any((b.folder / "offcpu.pb.gz").read_bytes() == body for b in recorder.batches), "its batch")


def test_seconds_gives_exactly_that_time_across_the_end_of_a_window(recorder, listening, assert_close):
    profile = listening.profile("offcpu?seconds=1.2")
    assert 1.1e9 < profile.duration_nanos < 10e9
    assert_close("off-CPU time of a sleeper", sleeper_ns(recorder, profile), profile.duration_nanos, 0.02)
    assert all(value >= 0 for sample in profile.samples for value in sample.values.values())


def test_gos_names_count_up_and_the_delta_names_do_not(recorder, listening):
    def read():
        before = listening.metric("quartet_batches_total")
        total, delta = listening.profile("block"), listening.profile("delta_block")
        assert (total.sample_types, total.duration_nanos) == (["contentions/count", "delay/nanoseconds"], 0)
        assert sleeper_ns(recorder, delta, "delay") == pytest.approx(delta.duration_nanos, rel=0.02, abs=1)
        return before, sleeper_ns(recorder, total, "delay")

    batches, first_ns = read()
    wait_until(lambda: listening.metric("quartet_batches_total") >= batches + 2, "two more windows")
    _, later_ns = read()
    windows = (later_ns - first_ns) / 1e9
    assert round(windows) >= 1
    assert windows == pytest.approx(round(windows), rel=0.02)


@pytest.mark.tools("go")
def test_go_tool_pprof_reads_a_url(quartet, processes):
    processes.output("go", "tool", "-n", "pprof", timeout_s=GO_TIMEOUT_S)
    recorder = quartet.start_recorder("--listen", "0", command=[workload("cpu_split"), "60000"], period="100s")
    url = f"{Listening(recorder.process).url}/debug/pprof/profile"
    options = ["-top", "-seconds", "1", "-timeout", int(TIMEOUT_S)]
    top = processes.output("go", "tool", "pprof", *options, url, env={"PPROF_TMPDIR": processes.folder})
    assert "Type: cpu" in top
    assert re.search(r" (9\d\.\d+|100)%\s+main$", top, re.MULTILINE)


@pytest.mark.parametrize(
    ("method", "path", "body", "status"),
    [
        ("GET", "/debug/pprof/goroutine", None, 404),
        ("GET", "/debug/pprof/profile?seconds=-1", None, 400),
        ("GET", "/debug/pprof/profile?seconds=99999", None, 400),
        ("POST", "/metrics", b"x", 405),
        ("GET", "/metrics", b"x", 413),
        ("GET", "/" + "a" * 20_000, None, 414),
    ],
    ids=lambda value: str(value)[:40],
)
def test_bad_requests_are_refused(listening, method, path, body, status):
    # A server that stops reading may reset the connection before its answer is read.
    with contextlib.suppress(ConnectionError):
        assert listening.request(path, method, body)[0] == status
    assert listening.get("/healthz") == b"ok\n"


def test_clients_are_limited_and_those_that_leave_free_their_place(listening):
    def is_served():
        with contextlib.suppress(ConnectionError):
            return listening.request("/debug/pprof/lock?seconds=0.01")[0] == 200

    with contextlib.ExitStack() as clients:
        recordings = [clients.enter_context(listening.connect()) for _ in range(5)]
        for client in recordings:
            client.sendall(b"GET /debug/pprof/cpu?seconds=600 HTTP/1.0\r\n\r\n")
        (refused,), _, _ = select.select(recordings, [], [], TIMEOUT_S)
        assert b" 503 " in refused.recv(100)
        assert listening.get("/healthz") == b"ok\n"
        crowd = [clients.enter_context(listening.connect()) for _ in range(40)]
        assert crowd[-1].recv(1) == b""
    wait_until(is_served, "a free place")


def test_a_waiting_client_does_not_hold_up_the_exit(quartet, processes):
    recorder = quartet.start_recorder("-p", processes.start("sleep", "600").pid, "--listen", "0", "--profiles", "cpu")
    listening = Listening(recorder.process)
    with listening.connect() as client:
        client.sendall(b"GET /debug/pprof/profile?seconds=600 HTTP/1.0\r\n\r\n")
        assert listening.request("/debug/pprof/heap") == (503, b"the alloc profile is not being recorded\n")
        recorder.stop()


def test_a_bad_address_gets_one_line_and_runs_nothing(quartet, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        cases = {taken.getsockname()[1]: "already in use", "a:b": "expected PORT", "70000": "at most 65535"}
        for address, words in cases.items():
            (line,) = quartet.run("record", "--listen", address, "--", "touch", "ran").stderr.splitlines()
            assert words in line
    assert not (tmp_path / "ran").exists()
