"""`quartet upload`, and how deliveries meet a server's refusals."""

import json
import time

import pytest

from support.made_batches import write_batch


def seqs(server):
    return [request.event["seq"] for request in server.requests]


def test_batches_go_oldest_first_once_each_and_with_progress(quartet, server, tmp_path):
    batches = [write_batch(tmp_path / "in", seq) for seq in range(12)]
    (tmp_path / "in/notes.txt").write_text("not a batch")
    process = quartet.run("upload", "--upload", server.url, "in", batches[3].folder)
    process.finish()
    assert seqs(server) == list(range(12))
    assert f"12/12 sent in/{batches[-1].folder.name}" in process.stderr
    assert f"sent 12 batches to multipart={server.url}" in process.stderr


def test_snapshots_are_sent_only_when_named(quartet, server, tmp_path):
    write_batch(tmp_path / "in", 0)
    write_batch(tmp_path / "in/snapshots", 1)
    quartet.run("upload", "--upload", server.url, "in").finish()
    assert seqs(server) == [0]
    quartet.run("upload", "--upload", server.url, "in/snapshots").finish()
    assert seqs(server) == [0, 1]


@pytest.mark.parametrize("status", [400, 413, 422])
def test_a_refused_batch_is_not_retried_and_blocks_nothing(quartet, server, tmp_path, status):
    server.respond = lambda r: (status, b"no\x1b[2J thank\r\nyou") if r.event["seq"] == 1 else (200, b"")
    for seq in range(3):
        write_batch(tmp_path / "in", seq)
    process = quartet.run("upload", "--upload", server.url, "in")
    assert (process.returncode, seqs(server)) == (1, [0, 1, 2])
    assert f"refused batch 1: HTTP {status}: no\ufffd[2J thank  you" in process.stderr


def test_429_waits_as_long_as_the_server_asks(quartet, server, tmp_path):
    times = []

    def respond(request):
        times.append(time.monotonic())
        return (200, b"") if times[1:] else (429, b"", {"Retry-After": "1"})

    server.respond = respond
    quartet.run("upload", "--upload", server.url, write_batch(tmp_path / "in", 0).folder).finish()
    assert len(times) == 2
    assert times[1] - times[0] >= 1


def test_a_dead_server_stops_the_upload_at_a_named_batch(quartet, server, tmp_path):
    batches = [write_batch(tmp_path / "in", seq) for seq in range(3)]
    server.respond = lambda request: (503, b"down") if request.event["seq"] else (200, b"")
    process = quartet.run("upload", "--upload", server.url, "--flush-timeout", "100ms", "in")
    assert process.returncode == 1
    assert f"stopped at in/{batches[1].folder.name}" in process.stderr
    assert set(seqs(server)) == {0, 1}


def edit_manifest(**changes):
    def edit(folder):
        manifest = folder / "batch.json"
        manifest.write_text(json.dumps(json.loads(manifest.read_text()) | changes))

    return edit


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda folder: (folder / "lock.pb.gz").unlink(), "cannot read lock.pb.gz"),
        (lambda folder: (folder / "cpu.pb.gz").write_bytes((folder / "cpu.pb.gz").read_bytes()[:-9]), "cpu.pb.gz"),
        (lambda folder: (folder / "batch.json").unlink(), "cannot read batch.json"),
        (lambda folder: (folder / "batch.json").write_text("{"), "batch.json: line 1"),
        (edit_manifest(format_version=2), "needs a newer Quartet"),
        (edit_manifest(profiles=["../secret"]), "not a profile"),
        (edit_manifest(end_ns=0), "out of range"),
    ],
)
def test_a_damaged_batch_is_named_and_the_others_are_sent(quartet, server, tmp_path, damage, words):
    batches = [write_batch(tmp_path / "in", seq) for seq in range(3)]
    damage(batches[1].folder)
    process = quartet.run("upload", "--upload", server.url, "in")
    assert (process.returncode, seqs(server)) == (1, [0, 2])
    assert any(batches[1].folder.name in line and words in line for line in process.stderr.splitlines())


def test_bad_usage_gets_one_line(quartet, server, tmp_path):
    (tmp_path / "empty").mkdir()
    batch = write_batch(tmp_path / "in", 0).folder
    for arguments, status, words in [
        ([batch], 2, "--upload"),
        (["--upload", server.url], 2, "name the batches"),
        (["--upload", server.url, batch, "missing"], 1, "no such file"),
        (["--upload", server.url, "empty"], 1, "holds no batch"),
        (["--upload", server.url, "--upload", server.url, batch], 1, "given twice"),
        (["--upload", server.url, "--spool", "/proc/none", batch], 1, "cannot create"),
    ]:
        process = quartet.run("upload", *arguments)
        (line,) = process.stderr.splitlines()
        assert process.returncode == status
        assert words in line
    assert not server.requests
