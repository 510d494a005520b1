"""Processes that wait on each of multiprocessing's primitives. Some idle from the start. After a line on the input,
others fight over locks, and print how long they waited."""

import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor

FIGHTERS = 3
ROUNDS = 10


def fight(name, take_and_work, lock, go, results):
    go.wait()
    waited = 0
    for _ in range(ROUNDS):
        waited += take_and_work(lock)
        time.sleep(0.001)
    results.send((name, waited))
    time.sleep(0.3)  # so that its last stacks can be read


def work():
    taken = time.monotonic_ns()
    time.sleep(0.04)
    return taken


def with_lock(lock):
    before = time.monotonic_ns()
    with lock:
        return work() - before


def with_rlock(lock):
    before = time.monotonic_ns()
    with lock:
        return work() - before


def with_condition(condition):
    before = time.monotonic_ns()
    with condition:
        return work() - before


def acquire_lock(lock):
    before = time.monotonic_ns()
    lock.acquire()
    taken = work()
    lock.release()
    return taken - before


def await_queue(queue):
    queue.get()


def await_queue_for_a_while(queue):
    queue.get(timeout=3600)


def await_room(queue):
    queue.put(0)
    queue.put(0)


def await_semaphore(semaphore):
    semaphore.acquire()


def await_event(event):
    event.wait()


def await_condition(condition):
    with condition:
        condition.wait()


def await_barrier(barrier):
    barrier.wait()


def start(function, *arguments):
    process = context.Process(target=function, args=arguments, daemon=True)
    process.start()
    return process


context = multiprocessing.get_context("fork")
if __name__ == "__main__":
    idlers = {
        await_queue: context.Queue(),
        await_queue_for_a_while: context.Queue(),
        await_room: context.Queue(1),
        await_semaphore: context.Semaphore(0),
        await_event: context.Event(),
        await_condition: context.Condition(),
        await_barrier: context.Barrier(3),
    }
    for function, primitive in [*idlers.items()] * 2:
        start(function, primitive)
    with context.Pool(3), ProcessPoolExecutor(3, context) as executor:
        list(executor.map(time.sleep, [0.05] * 3))
        locks = {
            with_lock: context.Lock(),
            with_rlock: context.RLock(),
            with_condition: context.Condition(),
            acquire_lock: context.Lock(),
        }
        go = context.Event()
        results, sender = context.Pipe(duplex=False)
        fighters = [start(fight, way.__name__, way, lock, go, sender) for way, lock in [*locks.items()] * FIGHTERS]
        os.write(1, b"ready\n")
        sys.stdin.readline()
        go.set()
        totals = {}
        for _ in fighters:
            name, waited = results.recv()
            totals[name] = totals.get(name, 0) + waited
        for fighter in fighters:
            fighter.join()
        for name, waited in totals.items():
            print(name, waited, flush=True)
        os.write(1, b"finished\n")
        sys.stdin.readline()
