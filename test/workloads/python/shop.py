"""Runs the acts named as arguments, or else on each line of its input. Works on Python 3.8 and later."""

import functools
import gc
import os
import queue
import socket
import sys
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

ROUNDS = 15


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for _ in range(20000):
            pass


def logged(function):
    @functools.wraps(function)
    def wrapper(*arguments):
        return function(*arguments)

    return wrapper


class Basket:
    def __init__(self, seconds):
        self.seconds = seconds
        self.sum = self.total  # calls total

    @property
    def total(self):
        def größe(_):
            spin(self.seconds)  # calls spin

        return sorted(self.items(größe))

    @staticmethod
    def items(measure):
        yield from map(measure, [1])


class Till:
    @logged
    def checkout(self, seconds):
        return Basket(seconds)  # calls Basket


def chain():
    for _ in range(100):
        Till().checkout(0.007)


def compress():
    data = os.urandom(1 << 20)
    end = time.thread_time() + 0.25
    while time.thread_time() < end:
        zlib.compress(data)


def allocate():
    return [b"x" * (1 << 20) for _ in range(100)]


def timed(name, function, *arguments):
    start = time.monotonic_ns()
    function(*arguments)
    os.write(1, f"{name} {time.monotonic_ns() - start}\n".encode())


def take_lock(lock):
    with lock:
        pass


def take_rlock(lock):
    lock.acquire(timeout=60)
    lock.release()


def nap():
    time.sleep(0.02)


def contend():
    for take, lock in [(take_lock, threading.Lock()), (take_rlock, threading.RLock())] * ROUNDS:
        with lock:
            waiter = threading.Thread(target=timed, args=(take.__name__, take, lock))
            waiter.start()
            timed("nap", nap)
        waiter.join()


def run_delay_ns():
    with open("/proc/thread-self/schedstat") as statistics:
        return int(statistics.read().split()[1])


def compete():
    start, cpu, runnable = time.monotonic_ns(), time.thread_time_ns(), run_delay_ns()
    spin(0.2)
    runnable = run_delay_ns() - runnable
    off_cpu = time.monotonic_ns() - start - (time.thread_time_ns() - cpu)
    os.write(1, f"gil_off_cpu {off_cpu}\ngil_runnable {runnable}\n".encode())


def share_gil():
    threads = [threading.Thread(target=compete) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def in_thread():
    """Without the GIL, each thread runs its own copy of the bytecode."""
    thread = threading.Thread(target=Till().checkout, args=(0.2,))
    thread.start()
    thread.join()


def answer_slowly(server):
    with server.accept()[0] as connection:
        while connection.recv(1):
            time.sleep(0.05)
            connection.send(b"!")


def ask(connection):
    connection.send(b"?")
    connection.recv(1)


def call_backend():
    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=answer_slowly, args=(server,)).start()
        with socket.create_connection(server.getsockname()) as connection:
            for _ in range(10):
                timed("ask", ask, connection)


def work_through_collections(done):
    while not done:
        spin(0.001)


def stop_the_world():
    heap, done = [[] for _ in range(500000)], []
    thread = threading.Thread(target=work_through_collections, args=(done,))
    thread.start()
    for _ in range(8):
        time.sleep(0.01)
        timed("collect", gc.collect)
    done.append(heap)
    thread.join()


def await_event():
    threading.Event().wait()


def await_condition():
    condition = threading.Condition()
    with condition:
        condition.wait(3600)


def await_queue():
    queue.Queue().get()


def await_simple_queue():
    queue.SimpleQueue().get()


def await_thread():
    IDLERS[0].join()


def stuck_on_lock():
    lock = threading.Lock()
    lock.acquire()
    lock.acquire()


IDLERS = [
    threading.Thread(target=target, daemon=True)
    for target in (await_event, await_condition, await_queue, await_simple_queue, await_thread, stuck_on_lock)
]


def run_generated(name):
    scope = {"spin": spin}
    exec(f"def made_for_{name}():\n    spin(0.002)", scope)
    scope.pop(f"made_for_{name}")()


def ask_ann():
    run_generated("ann")


def ask_bob():
    run_generated("bob")


def churn():
    """The two generated functions take turns at the same addresses."""
    for _ in range(70):
        ask_ann()
        ask_bob()


def in_child():
    spin(0.2)


def fork():
    pid = os.fork()
    if pid == 0:
        in_child()
        in_child()
        os._exit(0)
    os.waitpid(pid, 0)


def descend(depth):
    return descend(depth - 1) if depth else spin(0.1)


def recurse():
    descend(800)


def main():
    if not sys.argv[1:]:
        for thread in IDLERS:
            thread.start()
        pool = ThreadPoolExecutor(1)
        pool.submit(int).result()
        time.sleep(0.1)
        print("ready", flush=True)
    for act in sys.argv[1:] or sys.stdin:
        globals()[act.strip()]()
        print("finished", act.strip(), flush=True)


main()
