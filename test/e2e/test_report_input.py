"""What `quartet report` does with untidy and with bad input."""

import gzip
import json
import os
import pty
import zlib

import pytest

from support.made_up import SECOND, encode_profile, write_shop
from support.summary import parse_folded

FOLDED = "main;parse 3\nmain;naïve sort(int, int) 5\nmain;parse 4\n"
GOOD_PROFILE = encode_profile(["cpu/nanoseconds"], [(["main", f"f{index}"], [1], {}) for index in range(100)])


def assert_refused(process, status, *words):
    assert (process.returncode, process.stdout) == (status, ""), process.stderr
    (line,) = process.stderr.splitlines()
    assert all(str(word) in line for word in words), line


@pytest.mark.parametrize(
    "data",
    [
        FOLDED.encode(),
        FOLDED.replace("\n", "\r\n").encode("utf-8-sig"),
        FOLDED.replace("\n", "\r").encode(),
        FOLDED.replace("\n", " \n\n \t\n").encode(),
        FOLDED.replace(" 3", "\t 3.0").rstrip().encode(),
        f"\n# from perf 6\n{FOLDED}".encode(),
        FOLDED.replace("\n", "\r\n").encode("utf-16"),
        gzip.compress(FOLDED.encode()),
    ],
    ids=["plain", "bom-crlf", "cr", "blank-lines", "tab-no-last-newline", "comment", "utf-16", "gzipped"],
)
def test_folded_stacks_read_the_same_however_they_were_saved(quartet, tmp_path, data):
    (tmp_path / "stacks").write_bytes(data)
    output = quartet.run("report", "--format", "folded", tmp_path / "stacks").stdout
    assert parse_folded(output) == {"main;parse": 7, "main;naïve sort(int, int)": 5}


def bomb():
    packer = zlib.compressobj(9, wbits=31)
    first = packer.compress(bytes(2**20)) + packer.flush(zlib.Z_FULL_FLUSH)
    block = packer.compress(bytes(2**20)) + packer.flush(zlib.Z_FULL_FLUSH)
    return first + block * 8191


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"\n \n", "no stacks"),
        (b"main 1\nmain;work\n", "line 2"),
        (b"main 1.5\n", '"1.5"'),
        (b"main 1.000\n", '"1.000"'),
        (b"main -1\n", '"-1"'),
        (b"main 99999999999999999999\n", "whole number"),
        (b"a 4000000000000000000\nb 4000000000000000000\n", "too large"),
        (b"heap_v2/524288\n", "pprof -proto"),
        (b"\x7fELF\x02\x01\x01\x00", "corrupt"),
        (GOOD_PROFILE[: len(GOOD_PROFILE) // 2], "truncated"),
        (gzip.compress(GOOD_PROFILE)[:-9], "truncated gzip"),
        (gzip.compress(GOOD_PROFILE)[:-8] + bytes(8), "corrupt gzip"),
        (bomb(), "bomb"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_one_line_that_names_it(quartet, tmp_path, data, cause):
    (tmp_path / "bad").write_bytes(data)
    assert_refused(
        quartet.run("report", "--html", tmp_path / "page.html", tmp_path / "bad"), 1, tmp_path / "bad", cause
    )
    assert not list(tmp_path.glob("page*"))


def test_an_oversized_file_is_refused_unread(quartet, tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(2**36)
    assert_refused(quartet.run("report", tmp_path / "huge"), 1, "huge", "limit of 256 MiB")


def edit_manifest(batch, **fields):
    (batch / "batch.json").write_text(json.dumps(json.loads((batch / "batch.json").read_text()) | fields))


def replace_by_pipe(path):
    path.unlink()
    os.mkfifo(path)


DAMAGES = {
    "newer": (lambda batch: edit_manifest(batch, format_version=2), "batch.json: format_version 2 is newer"),
    "not-json": (lambda batch: (batch / "batch.json").write_text('{"seq":'), "batch.json: line 1"),
    "outside": (lambda batch: edit_manifest(batch, profiles=["../cpu.pb.gz"]), "batch.json: profiles"),
    "backwards": (lambda batch: edit_manifest(batch, end_ns=1), "batch.json: start_ns"),
    "cut": (lambda batch: os.truncate(batch / "offcpu.pb.gz", 40), "offcpu.pb.gz: truncated"),
    "missing": (lambda batch: (batch / "lock.pb.gz").unlink(), "lock.pb.gz: cannot open"),
    "pipe": (lambda batch: replace_by_pipe(batch / "lock.pb.gz"), "lock.pb.gz: not a regular file"),
}


@pytest.mark.parametrize(("damage", "cause"), DAMAGES.values(), ids=DAMAGES)
def test_a_bad_batch_is_an_error_alone_and_skipped_whole_among_others(quartet, tmp_path, damage, cause):
    bad = write_shop(tmp_path / "batches", 3) / "batch-000001"
    damage(bad)
    assert_refused(quartet.run("report", bad), 1, f"{bad}/{cause}")
    among_others = quartet.run("report", "--format", "json", tmp_path / "batches")
    among_others.finish()
    assert f"skipped {bad}/{cause}" in among_others.stderr
    report = json.loads(among_others.stdout)
    assert (report["windows"], report["skipped"], report["duration_ns"]) == (2, 1, 20 * SECOND)
    assert {entry["type"]: entry["total"] for entry in report["types"]}["cpu"] == 24 * SECOND


@pytest.mark.parametrize("seq", [0, 1])
@pytest.mark.parametrize(
    ("unit", "value", "cause"),
    [("seconds", 1, "counts delay in seconds"), ("nanoseconds", 2**62, "the values of delay are too large")],
)
def test_a_batch_that_cannot_be_added_is_skipped_whole(quartet, tmp_path, seq, unit, value, cause):
    bad = write_shop(tmp_path / "batches", 3) / f"batch-{seq:06}"
    profile = encode_profile(["contentions/count", f"delay/{unit}"], [(["main"], [1, value], {})])
    (bad / "lock.pb.gz").write_bytes(gzip.compress(profile))
    process = quartet.run("report", "--format", "json", tmp_path / "batches")
    process.finish()
    assert f"skipped {bad}: {cause}" in process.stderr
    report = json.loads(process.stdout)
    assert (report["windows"], report["skipped"]) == (2, 1)
    assert {entry["type"]: entry["total"] for entry in report["types"]}["cpu"] == 24 * SECOND


def test_malformed_lists_in_a_manifest_are_passed_over(quartet, tmp_path):
    batches = write_shop(tmp_path / "batches", 1)
    odd = [None, 3, {}, {"threads": []}, {"threads": [7]}, {"duration_ns": 2**62, "start_ns": 2**62, "stack": [1]}]
    edit_manifest(batches / "batch-000000", deadlocks=odd, longest_waits=odd, processes=odd, counters=odd, labels=1)
    assert "CPU: 12.0 s" in quartet.run("report", batches).stdout


def test_half_written_batches_and_a_merge_beside_them_are_not_counted(quartet, tmp_path):
    batches = write_shop(tmp_path / "batches", 2)
    (batches / "merged.pb.gz").write_bytes((batches / "batch-000000/cpu.pb.gz").read_bytes())
    (batches / "batch-000001").rename(batches / ".batch-000001")
    assert "CPU: 12.0 s" in quartet.run("report", batches).stdout


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["--format", "xml"], 2, "text"),
        (["--from", "noon"], 2, "--from noon"),
        (["--to", "2026-02-30"], 2, "--to 2026-02-30"),
        (["--label", "wait"], 2, "KEY=GLOB"),
        (["--html", "x", "--format", "json"], 2, "--html"),
        (["--type", "wall"], 1, "no sample type wall; it has samples, cpu"),
        (["--from", "1h", "--to", "2h"], 1, "10.0 s long"),
        (["--from", "5s", "--to", "2s"], 1, "later"),
        (["--html", "absent/page.html"], 1, "absent/page.html"),
        (["--html", "/dev/full"], 1, "no space"),
        (["--diff", "absent"], 1, "absent: cannot open"),
        (["empty"], 1, "empty: holds no batches"),
        (["milliseconds"], 1, "cannot be added"),
    ],
    ids=str,
)
def test_a_bad_request_gets_one_line(quartet, tmp_path, arguments, status, cause):
    (tmp_path / "empty").mkdir()
    (tmp_path / "milliseconds").write_bytes(encode_profile(["cpu/milliseconds"], []))
    assert_refused(quartet.run("report", *arguments, write_shop(tmp_path / "batches", 1)), status, cause)


def test_a_slow_read_shows_a_progress_bar_on_a_terminal_and_erases_it(processes, quartet, tmp_path):
    batches = write_shop(tmp_path / "batches", 2)
    os.mkfifo(tmp_path / "slow")
    terminal, its_end = pty.openpty()
    process = quartet.start("report", tmp_path / "slow", batches, stderr=its_end, env={"TERM": "xterm"})
    processes.run("sh", "-c", "(sleep 0.15; echo main 1) >slow")
    process.finish()
    os.close(its_end)
    shown = os.read(terminal, 4096).decode()
    os.close(terminal)
    assert "reading [" in shown
    assert "0 of 3" in shown
    assert shown.endswith("\r\x1b[K")
