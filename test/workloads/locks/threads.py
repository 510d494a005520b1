"""One thread idles in the `get` of the module that the argument names, and two compete for the GIL, until a line comes
on the input."""

import importlib
import sys
import threading


def await_job(queue):
    queue.get()


def compete():
    while True:
        pass


queue = importlib.import_module(sys.argv[1]).SimpleQueue()
for target, arguments in [(await_job, [queue]), (compete, []), (compete, [])]:
    threading.Thread(target=target, args=arguments, daemon=True).start()
print("ready", flush=True)
sys.stdin.readline()
