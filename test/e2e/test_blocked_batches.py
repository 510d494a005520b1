"""A server that keeps failing a part of what it is sent holds up nothing else."""

import json

import pytest

from support.made_batches import usual_rows, write_batch
from support.stores import StrictPyroscope

CPU = "process_cpu:cpu:nanoseconds:cpu:nanoseconds"
SERIES_LIMIT = "Maximum active series limit exceeded (5000/5000), reduce the number of active streams"
ANSWERS = [(429, b"slow down"), (403, b"blocked"), (500, b"panic"), (502, b""), (503, b""), None]


def fail_service(server, name, answer):
    store = StrictPyroscope()
    server.respond = lambda request: (
        answer if name.encode() in request.body + request.path.encode() else store.respond(request)
    )
    return store


def assert_arrived(store, batches, service):
    for batch in batches:
        stored = store.by_leaf(CPU, {"service_name": service}, batch.start_ns, batch.end_ns - 10**6)
        assert stored == batch.by_leaf("cpu", 1, service_name=service)


@pytest.mark.parametrize("kind", ["pyroscope", "pyroscope-ingest"])
def test_the_series_limit_costs_only_the_requests_that_meet_it(quartet, server, tmp_path, kind):
    message = f"pushing IngestInput-pprof failed: {SERIES_LIMIT}" if "ingest" in kind else SERIES_LIMIT
    store = fail_service(server, "newcomer", (429, json.dumps({"message": message}).encode()))
    batches = [write_batch(tmp_path / "in", 0, usual_rows(["newcomer", "shop"])), write_batch(tmp_path / "in", 1)]
    process = quartet.run("upload", "--upload", f"{kind}={server.url}", "--flush-timeout", "500ms", "in")
    assert_arrived(store, batches, "shop")
    assert process.returncode == 1
    assert "1 batch did not reach" in process.stderr
    assert "series limit" in process.stderr


@pytest.mark.parametrize("answer", ANSWERS, ids=lambda answer: str(answer and answer[0]))
def test_a_spool_is_sent_past_a_batch_that_fails_which_stays_in_it(quartet, server, tmp_path, answer):
    for seq in range(4):
        write_batch(tmp_path / "in", seq)
    upload = ["upload", "--upload", server.url, "--spool", "spool"]
    server.respond = lambda request: (503, b"down")
    quartet.run(*upload, "in")

    taken = []
    server.respond = lambda request: (
        taken.append(request.event["seq"]) or (200, b"") if request.event["seq"] else answer
    )
    assert "the spool keeps 1 batch" in quartet.run(*upload).stderr
    assert sorted(taken) == [1, 2, 3]

    server.respond = lambda request: taken.append(request.event["seq"]) or (200, b"")
    quartet.run(*upload).finish()
    assert taken[3:] == [0]


def test_upload_goes_past_a_batch_that_fails_and_stops_for_a_server_that_does(quartet, server, tmp_path):
    batches = [write_batch(tmp_path / "in", seq) for seq in range(6)]
    server.respond = lambda request: (200, b"") if request.event["seq"] in (1, 2) else (429, b"no")
    process = quartet.run("upload", "--upload", server.url, "--flush-timeout", "1s", "in")
    assert process.returncode == 1
    assert f"stopped at in/{batches[3].folder.name}" in process.stderr
    assert {request.event["seq"] for request in server.requests} == {0, 1, 2, 3, 4}
    assert "3 batches did not reach" in process.stderr


def test_a_service_that_fails_in_every_batch_holds_up_no_other(quartet, server, tmp_path):
    others = [f"shop-{number}" for number in range(5)]
    batches = [write_batch(tmp_path / "in", seq, usual_rows(["over-quota", *others], stacks=1)) for seq in range(3)]
    store = fail_service(server, "over-quota", (429, b"limit reached for usage group"))
    process = quartet.run("upload", "--upload", f"pyroscope={server.url}", "--flush-timeout", "1s", "in")
    for service in others:
        assert_arrived(store, batches, service)
    assert "3 batches did not reach" in process.stderr
