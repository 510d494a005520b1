"""Two pools, whose threads each work too briefly to be sure of a sample. They begin after a line of input."""

import sys
import threading
import time
from collections.abc import Callable

THREADS = 150


def spin() -> None:
    end = time.thread_time() + 0.002
    while time.thread_time() < end:
        pass


def bill() -> None:
    spin()


def mail() -> None:
    spin()


def serve(work: Callable[[], None], turn: threading.Event) -> None:
    turn.wait()
    work()
    done.release()
    threading.Event().wait()


done, turns = threading.Semaphore(0), []
for number in range(THREADS):
    for work in (bill, mail):
        turns.append(threading.Event())
        threading.Thread(target=serve, args=(work, turns[-1]), name=f"{work.__name__}-{number}", daemon=True).start()
print("ready", flush=True)
sys.stdin.readline()
for turn in turns:
    turn.set()
    done.acquire()
print("done", flush=True)
sys.stdin.readline()
