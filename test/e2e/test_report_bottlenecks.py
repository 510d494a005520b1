"""The report's chains, from batches whose every value is known."""

import json

import pytest

from support.browser import Browser
from support.made_up import SECOND, thread, write_batch
from support.summary import section

TO_WRITER = "100:writer:network:call_compressor"


def wait(function, seconds, chain, kind="condition", tid=101):
    labels = thread(tid, "request") | {"wait": kind} | ({"wait_chain": chain} if chain else {})
    return (["libc`start_thread", "serve", function, "libc`syscall"], [100, int(seconds * SECOND), 0], labels)


@pytest.fixture
def batches(tmp_path):
    rows = [
        wait("handle_request", 6, f"{TO_WRITER};200:gzip:running:compress_journal < main"),
        wait("handle_request", 2, f"{TO_WRITER};200:gzip:cpu:compress_journal < main"),
        wait("handle_request", 0.75, "100:writer:idle:take_job"),
        wait("handle_request", 0.25, "100:writer:idle:take_job;100:clock:timer:tick"),
        wait("handle_request", 1, ""),
        wait("update_row", 3, "300:postgres:idle:<b>read_command", kind="lock", tid=102),
        *(wait("ask_pool", 0.25, f"{pid}:php-fpm:disk:Cache::load", tid=103) for pid in range(400, 408)),
        *(wait("garbled", 0.1, label, tid=104) for label in ("x", "1:a:b", "x:a:b:c", "1:a:b:c;", "1:a:b:c;" * 9)),
    ]
    write_batch(tmp_path / "batches", 0, {"offcpu": rows})
    return tmp_path / "batches"


SENTENCES = [
    "handle_request waits 80.0% for writer (pid 100), which waited in call_compressor for gzip (pid 200), "
    "which spent that time in compress_journal < main",
    "update_row waits 100% for postgres (pid 300), which was idle in <b>read_command",
    "ask_pool waits 100% for php-fpm (many processes), which waited in Cache::load",
]


def test_the_summary_ranks_the_ends_of_chains(quartet, batches):
    assert section(quartet.run("report", "--long", batches).stdout, "Waits for other threads") == [
        "Waits for other threads: 13.0 s, by where they lead",
        "61.5% 8.00 s compress_journal in gzip (pid 200), running, but 25.0% of it runnable",
        SENTENCES[0],
        "23.1% 3.00 s <b>read_command in postgres (pid 300), idle",
        SENTENCES[1],
        "15.4% 2.00 s Cache::load in php-fpm (many processes), waiting (disk)",
        SENTENCES[2],
    ]


def test_json_has_each_step(quartet, batches):
    first, *others = json.loads(quartet.run("report", "--format", "json", "--idle", batches).stdout)["bottlenecks"]
    end = {"function": "compress_journal", "callers": ["main"], "state": "running", "thread_name": "gzip", "pid": 200}
    writer = {"function": "call_compressor", "callers": [], "state": "network", "thread_name": "writer", "pid": 100}
    times = {"wait_ns": 8 * SECOND, "runnable_ns": 2 * SECOND}
    chain = {"waiter": "handle_request", "waiter_ns": 10 * SECOND, "steps": [writer, end]}
    assert first == end | times | {"chains": [chain | times]}
    assert [other["function"] for other in others] == ["<b>read_command", "Cache::load", "take_job", "tick"]


def test_the_page_has_the_same_chains(quartet, processes, batches):
    quartet.run("report", "--html", "page.html", batches)
    with Browser(processes) as page:
        page.open((processes.folder / "page.html").as_uri())
        assert page.texts(".chain") == SENTENCES
        assert not page.problems
