"""Runs inside gdb: stops the attached process again and again, and prints each thread's frames as a line of JSON."""

import contextlib
import json
import os
import random
import signal
import threading
import time
from pathlib import Path

import gdb

# Quartet is sure to take the stack of a wait that is this long.
STOPPED_S = 0.012


def frames_of(thread: gdb.InferiorThread, maps: list[list[str]]) -> list[tuple[str, str, int]]:
    thread.switch()
    frames, frame = [], gdb.newest_frame()
    with contextlib.suppress(gdb.error):
        while frame and len(frames) < 600:
            if frame.type() not in (gdb.INLINE_FRAME, gdb.TAILCALL_FRAME):
                frames.append((frame.name() or "", *place_of(frame.pc(), maps)))
            frame = frame.older()
    return frames


def place_of(pc: int, maps: list[list[str]]) -> tuple[str, int]:
    for fields in maps:
        start, limit = (int(number, 16) for number in fields[0].split("-"))
        if start <= pc < limit and len(fields) > 5:
            return fields[5], pc - start + int(fields[2], 16)
    return "", pc


def main() -> None:
    process = gdb.selected_inferior()
    for command in ["set backtrace past-main", "handle all nostop noprint pass", "handle SIGSTOP stop nopass"]:
        gdb.execute(command, to_string=True)
    for _ in range(int(os.environ["STOPS"]) + 1):
        if not process.pid:
            return
        lines = Path(f"/proc/{process.pid}/maps").read_text().splitlines()
        maps = [fields for fields in map(str.split, lines) if "x" in fields[1]]
        for thread in process.threads():
            print("stack", json.dumps(frames_of(thread, maps)))
        time.sleep(STOPPED_S)
        threading.Timer(random.uniform(0.004, 0.012), os.kill, (process.pid, signal.SIGSTOP)).start()
        gdb.execute("continue", to_string=True)
    for thread in process.threads():
        print("stack", json.dumps(frames_of(thread, maps)))


main()
