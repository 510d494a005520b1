"""Many threads block, each in a function that is named after its id. A line of input starts as many more."""

import sys
import threading

THREADS = 100


def wait() -> None:
    name = f"waiter_{threading.get_native_id()}"
    scope = {"event": threading.Event()}
    exec(f"def {name}():\n    event.wait()", scope)
    scope[name]()


def start_crowd() -> None:
    for _ in range(THREADS):
        threading.Thread(target=wait, daemon=True).start()
    print("ready", flush=True)


start_crowd()
for _ in sys.stdin:
    start_crowd()
