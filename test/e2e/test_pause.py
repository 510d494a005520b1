"""A pause keeps out what has already begun, so it must not wait for batches to be built."""

import sys

import pytest

from support.paths import BUILD

pytestmark = pytest.mark.root

HOST = """
import ctypes, sys, threading, time
library = ctypes.CDLL(sys.argv[1])
library.quartet_new.restype = ctypes.c_void_p
quartet = ctypes.c_void_p(library.quartet_new())

def call(function, *arguments):
    start = time.monotonic()
    assert getattr(library, f"quartet_{function}")(quartet, *arguments, None) == 0, function
    took = time.monotonic() - start
    assert took < 5 or function in ("start", "stop"), f"{function} took {took:.1f} s"
    return took

released = threading.Event()
on_batch = ctypes.CFUNCTYPE(None)(lambda: released.wait() and None)
call("set", b"max-memory", b"48MiB")
call("on_batch", on_batch, None)
call("start")
held_up = 0
for count in range(300):
    held_up = held_up + 1 if call("set", b"frequency", b"%d" % (50 + count % 2)) >= 0.1 else 0
    if held_up == 3:
        break
assert held_up == 3, "the queue never filled"
call("disable", b"alloc")
call("disable", None)
released.set()
call("stop")
"""


def test_no_command_waits_long_for_a_stuck_batch_worker_and_no_window_is_dropped(processes):
    processes.output(sys.executable, "-c", HOST, BUILD / "libquartet.so")
