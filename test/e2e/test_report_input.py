"""What `quartet report` does with untidy and with bad input."""

import bz2
import gzip
import json
import lzma
import os
import pty
import shutil
import struct
import subprocess
import sys
import tarfile
import unicodedata
import zlib

import pytest

from support.made_up import SECOND, encode_profile, thread, write_batch, write_shop
from support.paths import Unavailable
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


def folded_report(quartet, *paths):
    process = quartet.run("report", "--format", "folded", *paths)
    process.finish()
    return parse_folded(process.stdout), process.stderr


def test_counts_are_read_however_printf_wrote_them(quartet, tmp_path):
    counts = {"12.00": 12, "7.000000": 7, "1e+06": 10**6, "1.23457E+06": 1_234_570, "120e-1": 12, "1234.000": 1234}
    counts |= {f"{2**60 + 1}.0": 2**60 + 1}
    (tmp_path / "stacks").write_text("".join(f"f({text}) {text}\n" for text in counts))
    assert folded_report(quartet, "stacks")[0] == {f"f({text})": value for text, value in counts.items()}


def test_a_count_without_a_stack_is_kept(quartet, tmp_path):
    (tmp_path / "stacks").write_text("run (a.py:2);step (a.py:8) 41\n 2\n")
    assert folded_report(quartet, "stacks")[0] == {"run (a.py:2);step (a.py:8)": 41, "[no stack]": 2}


def test_a_folded_comparison_is_refused_but_a_name_may_end_in_a_number(quartet, tmp_path):
    (tmp_path / "before").write_text("main;parse 10\nworker 2 5\n")
    (tmp_path / "after").write_text("worker 2; 7\n")
    assert folded_report(quartet, "before", "after")[0] == {"main;parse": 10, "worker 2": 12}
    (tmp_path / "both").write_text(quartet.run("report", "--format", "folded", "--diff", "before", "after").stdout)
    assert_refused(quartet.run("report", "both"), 1, "both", "two counts", "--diff")


def zstd(data):
    if not shutil.which("zstd"):
        raise Unavailable("needs zstd")
    return subprocess.run(["zstd", "-c"], input=data, capture_output=True, check=True).stdout


def test_zstd_is_unpacked_within_the_same_limits(quartet, tmp_path):
    (tmp_path / "profile").write_bytes(zstd(GOOD_PROFILE))
    assert folded_report(quartet, "profile")[0] == {f"main;f{index}": 1 for index in range(100)}
    (tmp_path / "joined").write_bytes(zstd(b"main;a 1\n" * 50_000) * 2)
    assert folded_report(quartet, "joined")[0] == {"main;a": 100_000}
    for data, cause in [(zstd(GOOD_PROFILE)[:-9], "truncated zstd"), (zstd(bytes(2**20)) * 4096, "bomb")]:
        (tmp_path / "bad").write_bytes(data)
        assert_refused(quartet.run("report", "bad"), 1, cause)


def test_pythons_own_profile_and_an_archive_are_named_for_what_they_are(processes, quartet, tmp_path):
    processes.output(sys.executable, "-c", "import cProfile; cProfile.run('sum(range(9))', 'job.prof')")
    assert_refused(quartet.run("report", "job.prof"), 1, "cProfile")
    with tarfile.open(tmp_path / "shop.tgz", "w:gz") as archive:
        archive.add(write_shop(tmp_path / "shop", 1), "shop")
    assert_refused(quartet.run("report", "shop.tgz"), 1, "tar archive")


def test_each_file_of_a_folder_is_read_or_named(quartet, tmp_path):
    read = {"a.folded.gz": gzip.compress, "B.FOLDED": bytes, "c.collapsed.zst": zstd, "below/d.folded": bytes}
    unread = dict.fromkeys(["notes.txt", ".hidden.folded", "1/2/3/4/5/deep.folded"], bytes)
    for name, pack in (read | unread).items():
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_bytes(pack(f"{name} 1\n".encode()))
    (tmp_path / "in/dead.folded").symlink_to("absent")
    stacks, warnings = folded_report(quartet, "in")
    assert stacks == dict.fromkeys(read, 1)
    assert all(f"in/{name}" in warnings for name in ("notes.txt", ".hidden.folded", "1/2/3/4/5", "dead.folded"))


def test_no_invisible_character_of_a_name_reaches_any_output(quartet, tmp_path):
    hidden = [
        chr(point) for point in range(128, 0x110000) if unicodedata.category(chr(point)) in ("Cc", "Cf", "Zl", "Zp")
    ]
    name = f"start{''.join(hidden)}end-\u05e9\u65e5"
    who = thread(1, "a\u202eb", comm="c\u2066d")
    gap = who | {"profile": "lock", "state": "none", "reason": name, "remedy": "e\u200bf"}
    rows = {"cpu": [([name], [1, SECOND], who)]}
    batch = write_batch(tmp_path, 0, rows, hostname="g\u2028h", coverage=[gap])
    for arguments in (["--format", "text"], ["--format", "folded"], ["--format", "json"], ["--html", "-"]):
        output = quartet.run("report", "--long", *arguments, batch).stdout
        assert "end-\u05e9\u65e5" in output
        assert not set(hidden) & set(output)
    assert "no\ufffd\ufffd\ufffdfile" in quartet.run("report", "no\u202efile").stderr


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
        (b"main 1e-1\n", '"1e-1"'),
        (b"main 1e+19\n", '"1e+19"'),
        (b"12\n", "no stacks"),
        (b"main;parse 10 50\nmain 0 1e+06\n", "two counts"),
        (b"main;parse 33.33 40\nmain 66.67 60\n", "two counts"),
        (b"\x7fELF\x02\x01\x01\x00", "ELF"),
        (struct.pack("<11Q", 0, 3, 0, 10000, 0, 5, 1, 0x401000, 0, 1, 0), "gperftools"),
        (struct.pack("<11I", 0, 3, 0, 10000, 0, 5, 1, 0x401000, 0, 1, 0), "gperftools"),
        (b"PERFILE2" + struct.pack("<Q", 104), "perf.data"),
        (b"FLR\0\0\2\0\1", "JFR"),
        (b'{"$schema": "https://www.speedscope.app/file-format-schema.json"}', "is a speedscope file"),
        (gzip.compress(b'{"nodes":[{"id":1,"callFrame":{}}]}'), "V8"),
        (lzma.compress(GOOD_PROFILE), "xz -dc"),
        (bz2.compress(GOOD_PROFILE), "bzip2 -dc"),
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
    edit_manifest(
        batches / "batch-000000", deadlocks=odd, longest_waits=odd, processes=odd, coverage=odd, counters=odd, labels=1
    )
    assert "CPU: 12.0 s" in quartet.run("report", "--long", batches).stdout


def test_half_written_batches_and_a_merge_beside_them_are_not_counted(quartet, tmp_path):
    batches = write_shop(tmp_path / "batches", 2)
    (batches / "merged.pb.gz").write_bytes((batches / "batch-000000/cpu.pb.gz").read_bytes())
    (batches / "batch-000001").rename(batches / ".batch-000001")
    process = quartet.run("report", "--long", batches)
    assert "CPU: 12.0 s" in process.stdout
    assert "merged.pb.gz: beside batches" in process.stderr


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
