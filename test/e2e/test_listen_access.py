"""Who may read profiles from --listen, and which types the routes of allocations have."""

import shutil
import sys

import pytest

from support.listening import Listening
from support.pprof import parse_profile

pytestmark = pytest.mark.root

OUTER = "192.0.2.1"
FETCH = """
import http.client, sys
for target in sys.argv[2:]:
    host, path = target.split("/", 1)
    connection = http.client.HTTPConnection(host, int(sys.argv[1]))
    connection.request("GET", "/" + path)
    print(connection.getresponse().status)
"""
TOUCH = """
import mmap, time
print("ready", flush=True)
while True:
    mmap.mmap(-1, 1 << 22).write(b"x" * (1 << 22))
    time.sleep(0.02)
"""


@pytest.fixture
def idle(processes):
    return processes.start("sleep", "600")


@pytest.mark.tools("unshare", "nsenter", "ip")
@pytest.mark.parametrize("has_token", [False, True])
def test_beyond_loopback_only_health_and_metrics_are_open(quartet, processes, idle, tmp_path, has_token):
    (tmp_path / "token").write_text("ses+ame/=\n")
    script = f'{shutil.which("ip")} link set lo up && {shutil.which("ip")} address add {OUTER} dev lo && exec "$@"'
    options = ["-p", idle.pid, "--listen", "0.0.0.0:0", *(["--listen-token-file", "token"] if has_token else [])]
    recorder = quartet.start_recorder(*options, prefix=["unshare", "--net", "sh", "-c", script, "sh"])
    port = Listening(recorder.process).port
    recorder.wait_for_batches(1)
    expected = {
        f"{OUTER}/healthz": 200,
        f"{OUTER}/readyz": 200,
        f"{OUTER}/metrics": 200,
        f"{OUTER}/debug/pprof/cpu": 401 if has_token else 403,
        f"{OUTER}/debug/pprof/heap?seconds=1": 401 if has_token else 403,
        f"{OUTER}/debug/pprof/cpu?token=ses+ame/=": 200 if has_token else 403,
        "127.0.0.1/debug/pprof/cpu": 401 if has_token else 200,
    }
    inside = ["nsenter", "--net", "--target", recorder.process.pid]
    statuses = processes.output(*inside, sys.executable, "-c", FETCH, port, *expected).split()
    assert dict(zip(expected, map(int, statuses), strict=True)) == expected


def test_the_token_is_exact_rotates_and_fails_closed(quartet, idle, tmp_path):
    token = tmp_path / "token"
    token.write_bytes(b"\xef\xbb\xbfsesame\r\n")
    recorder = quartet.attach(idle, "--listen", "0", "--listen-token-file", token)
    listening = Listening(recorder.process)

    def status(authorization):
        with listening.connect() as client:
            client.sendall(f"GET /debug/pprof/cpu HTTP/1.0\r\nAuthorization: {authorization}\r\n\r\n".encode())
            return int(client.recv(100).split()[1])

    assert [status(f"Bearer {word}") for word in ("sesame", "sesam", "sesames", "Sesame", "")] == [200, *[401] * 4]
    token.write_text("barley")
    assert (status("Bearer sesame"), status("bearer barley")) == (401, 200)
    token.write_text("")
    assert status("Bearer ") == 503
    assert "sesame" not in recorder.process.stderr
    assert "it is empty" in quartet.run("record", "-p", idle.pid, "--listen", "0", "--listen-token-file", token).stderr


def test_touched_pages_have_routes_apart_from_those_with_gos_names(quartet, processes):
    recorder = quartet.attach(processes.start_ready(sys.executable, "-c", TOUCH), "--listen", "0")
    listening = Listening(recorder.process)
    recorder.wait_for_batches(2)
    for name in "allocs", "heap", "delta_heap":
        profile = listening.profile(name)
        assert [name.split("_")[0] for name in profile.sample_types] == ["alloc", "alloc", "inuse", "inuse"]
        assert not profile.samples
    for name in "touched", "delta_touched":
        profile = parse_profile(listening.get(f"/debug/pprof/{name}"))
        assert profile.sample_types == ["touched_pages/count", "touched_space/bytes"]
        total = profile.samples.total("touched_space")
        windows = [
            batch.samples("alloc").total("touched_space")
            for batch in recorder.wait_for_batches(len(recorder.batches) + 1)
        ]
        assert total > 0
        assert total in windows
