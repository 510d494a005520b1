"""Threads with names, of which each prints its id and then waits for ever. Each line of input starts one more."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor


def report(started: threading.Event) -> None:
    print(threading.current_thread().name.encode().hex(), threading.get_native_id(), flush=True)
    started.set()
    threading.Event().wait()


def start(name: str) -> None:
    started = threading.Event()
    threading.Thread(target=report, args=(started,), name=name, daemon=True).start()
    started.wait()


start("billing")
start("rechnungsprüfung-für-δ")
pool, pooled = ThreadPoolExecutor(thread_name_prefix="uploads"), threading.Event()
pool.submit(report, pooled)
pooled.wait()
print("ready", flush=True)
for line in sys.stdin:
    start(line.strip())
