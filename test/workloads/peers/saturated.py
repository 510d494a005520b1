"""Workers that never get to wait for work. Each is named for what its handler waits for."""

import subprocess
import sys
import threading
from collections.abc import Callable


def run_child() -> None:
    subprocess.run(["sleep", "0.2"], check=True)


def read_child() -> None:
    subprocess.run(["sleep", "0.2"], check=True, capture_output=True)


def dispatch(handler: Callable[[], None]) -> None:
    handler()


def serve(handler: Callable[[], None]) -> None:
    while True:
        dispatch(handler)


for each in (run_child, read_child):
    threading.Thread(target=serve, args=[each], daemon=True).start()
print("ready", flush=True)
sys.stdin.read()
