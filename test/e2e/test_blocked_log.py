"""Whoever is to take Quartet's messages does not, and profiling goes on and ends all the same."""

import contextlib
import fcntl
import os
import pty
import re
import select
import sys
import termios
import time

import pytest

from support.control import Dialogue
from support.paths import BUILD, workload

pytestmark = pytest.mark.root

FILES = 3000


@pytest.fixture
def full_pipe():
    reader, writer = os.pipe()
    os.write(writer, b"\n" * fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ))
    yield reader, writer
    os.close(reader)
    os.close(writer)


@pytest.fixture
def target(processes):
    dialogue = Dialogue(processes, workload("record_flood"))
    assert dialogue.read() == "ready"
    return dialogue


@pytest.mark.parametrize("subcommand", ["record", "agent"])
def test_a_full_pipe_stops_neither_the_windows_nor_the_exit(quartet, target, full_pipe, subcommand):
    options = ["--log-level", "debug"]
    recorder = quartet.attach(target.process, *options, subcommand=subcommand, stderr=full_pipe[1])
    target.ask("files 10")
    target.ask("burn 300")
    assert os.get_blocking(full_pipe[1])
    assert recorder.stop().samples("cpu").under("main", "work")


def test_each_message_is_written_or_counted_once_the_pipe_is_read(quartet, target, full_pipe):
    recorder = quartet.attach(target.process, "--log-level", "debug", stderr=full_pipe[1])
    # In parts, so that none is lost before it could cause a message.
    for done in range(1000, FILES + 1, 1000):
        target.ask("files 1000")
        recorder.process.wait_until(
            lambda n=done: recorder.batches[-1].counter("profiler", "files_malformed") >= n, "them"
        )

    text = ""
    while not (notice := re.search(r"(\d+) messages were dropped", text)):
        assert select.select([full_pipe[0]], [], [], 30)[0], text[-500:]
        text += os.read(full_pipe[0], 1 << 16).decode()
    written = text.count("no symbols or unwind data for /memfd:blob")
    assert 0 < written < FILES
    # A file is read again, and told of again, after reports of mappings were lost.
    readings = recorder.wait_for_batches(len(recorder.batches) + 2)[-1].counter("profiler", "files_malformed")
    assert FILES <= written + int(notice[1]) < readings + 20


def test_a_slow_reader_gets_the_summary(quartet, target, full_pipe):
    recorder = quartet.attach(target.process, "-d", "1s", stderr=full_pipe[1])
    recorder.wait_for_batches(1)
    time.sleep(3)  # longer than a stop by a signal waits
    text = ""
    while "For all the figures" not in text:
        assert select.select([full_pipe[0]], [], [], 10)[0], text[-500:]
        text += os.read(full_pipe[0], 1 << 16).decode()


def test_a_stopped_terminal_stops_neither_the_windows_nor_the_exit(quartet, target):
    with contextlib.ExitStack() as stack:
        for fd in (ends := pty.openpty()):
            stack.callback(os.close, fd)
        recorder = quartet.attach(target.process, stderr=ends[1], env={"TERM": "xterm"})
        shown = b""
        while b"\r\033[K" not in shown:
            shown += os.read(ends[0], 4096)
        termios.tcflow(ends[1], termios.TCOOFF)
        recorder.wait_for_batches(len(recorder.batches) + 2)
        recorder.stop()


HOST = """
import ctypes, sys, threading
library = ctypes.CDLL(sys.argv[1])
library.quartet_new.restype = ctypes.c_void_p
quartet = ctypes.c_void_p(library.quartet_new())
entered, released, batches = threading.Event(), threading.Event(), threading.Semaphore(0)
callback = ctypes.CFUNCTYPE(None)
on_log, on_batch = callback(lambda: entered.set() or released.wait() and None), callback(batches.release)
for name, value in [("pid", sys.argv[2]), ("period", "1s"), ("log-level", "debug")]:
    assert library.quartet_set(quartet, name.encode(), value.encode(), None) == 0
assert library.quartet_on_log(quartet, on_log, None, None) == 0
assert library.quartet_on_batch(quartet, on_batch, None, None) == 0
assert library.quartet_start(quartet, None) == 0
assert entered.wait(30) and batches.acquire(timeout=30) and batches.acquire(timeout=30)
released.set()
assert library.quartet_stop(quartet, None) == 0
"""


def test_a_log_callback_that_blocks_stops_no_window(processes, target):
    target.ask("files 1")
    processes.output(sys.executable, "-c", HOST, BUILD / "libquartet.so", target.pid)
