"""An asyncio service that counts its own waiting tasks. It takes acts on standard input.

`between FROM_NS TO_NS` prints, for each clock, the mean number of tasks in that time, in thousandths.
"""

import asyncio
import ctypes
import gc
import mmap
import os
import random
import sys
import time
from collections import Counter, defaultdict

CLIENTS = 96
REGULARS = 8
IDLERS = 7
CHILDREN = 3


class Clock:
    def __init__(self):
        self.inside = self.total_ns = self.since_ns = 0

    def add(self, change):
        now_ns = time.monotonic_ns()
        self.total_ns += self.inside * (now_ns - self.since_ns)
        self.since_ns = now_ns
        self.inside += change

    def __enter__(self):
        self.add(1)

    def __exit__(self, *_):
        self.add(-1)


clocks = defaultdict(Clock)
history = []
kept = []


def spawn(coroutine):
    kept.append(asyncio.ensure_future(coroutine))
    return kept[-1]


async def serve_prices(reader, writer):
    while await reader.readline():
        await asyncio.sleep(random.uniform(0.1, 0.2))
        writer.write(b"7\n")


async def fetch_price(reader, writer):
    with clocks["fetch_price"]:
        writer.write(b"price\n")
        await asyncio.wait_for(reader.readline(), 600)


async def back_off():
    with clocks["back_off"]:
        await asyncio.sleep(random.uniform(0.05, 0.25))  # backs off


async def book_seat(lock):
    with clocks["book_seat"]:
        await lock.acquire()


async def run_client(port, lock):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    while True:
        await fetch_price(reader, writer)
        await back_off()
        await book_seat(lock)
        await asyncio.sleep(0.015)
        lock.release()


async def take_job(queue):
    await queue.get()


async def acquire_connection(pool):
    await pool.get()


async def heartbeat():
    while True:
        await asyncio.sleep(600)


async def child():
    await asyncio.Event().wait()


def children():
    return [spawn(child()) for _ in range(CHILDREN)]


async def by_await():
    await spawn(child())


async def by_wait_for():
    await asyncio.wait_for(spawn(child()), 600)


async def by_shield():
    await asyncio.shield(child())


async def by_gather():
    await asyncio.wait_for(asyncio.gather(*children()), 600)


async def by_wait():
    await asyncio.wait(children())


async def by_group():
    async with asyncio.TaskGroup() as group:
        for _ in range(CHILDREN):
            group.create_task(child())


async def by_future():
    await asyncio.wait_for(asyncio.get_running_loop().create_future(), 600)


class Awaitable:
    def __await__(self):
        yield from child().__await__()


async def produce():
    yield await Awaitable()


async def by_generator():
    async for _ in produce():
        pass


async def await_other(pair, index):
    await pair[index]


async def as_python_task():
    await child()


async def crowd_most(event):
    await event.wait()


async def crowd_rest():
    await asyncio.sleep(3600)


async def come_and_go():
    while True:
        for _ in range(10):
            asyncio.ensure_future(brief_request())  # noqa: RUF006 - its timer keeps it
        history.append(read_clocks())
        await asyncio.sleep(0.005)


async def brief_request():
    with clocks["brief_request"]:
        await asyncio.sleep(random.uniform(0.01, 0.05))


async def listen():
    server = await asyncio.start_server(serve_prices, "127.0.0.1", 0, backlog=CLIENTS)
    port = server.sockets[0].getsockname()[1]
    print("port", port)
    return port


async def repeat(step, *arguments):
    while True:
        await step(*arguments)


async def take_seat(lock):
    await book_seat(lock)
    await asyncio.sleep(0.015)
    lock.release()


async def add_regulars():
    """Each keeps to one function, so that a short recording can tell a fault from chance."""
    port, lock = await listen(), asyncio.Lock()
    for _ in range(REGULARS):
        spawn(repeat(fetch_price, *await asyncio.open_connection("127.0.0.1", port)))
        spawn(repeat(back_off))
        spawn(repeat(take_seat, lock))
    spawn(come_and_go())
    await asyncio.sleep(0.1)


async def open_shop():
    port = await listen()
    locks = [asyncio.Lock() for _ in range(CLIENTS // 32)]
    for index in range(CLIENTS):
        spawn(run_client(port, locks[index % len(locks)]))
    spawn(come_and_go())
    await asyncio.sleep(0.3)


async def add_sleepers():
    for _ in range(IDLERS):
        spawn(take_job(asyncio.Queue()))
        spawn(acquire_connection(asyncio.Queue()))
    for parent in (by_await, by_wait_for, by_shield, by_gather, by_wait, by_group, by_future, by_generator):
        spawn(parent())
    spawn(heartbeat())
    pair = []
    pair += [spawn(await_other(pair, 1)), spawn(await_other(pair, 0))]
    kept.append(asyncio.tasks._PyTask(as_python_task()))
    for _ in range(4):
        await asyncio.sleep(0)


async def add_crowd(count):
    event = asyncio.Event()
    kinds = [True] * (count * 3 // 5) + [False] * (count * 2 // 5)
    random.shuffle(kinds)
    for is_most in kinds:
        spawn(crowd_most(event) if is_most else crowd_rest())
    await asyncio.sleep(0)


def pass_for_swapped():
    """Makes guard pages, which pagemap shows as being in swap, of half of those that hold nothing but the crowd."""
    install_guard = 102
    gc.disable()
    counts = Counter(id(task) // mmap.PAGESIZE for task in kept[100:-100])
    most = max(counts.values())
    pages = [page for page, count in counts.items() if count >= most - 1][::2]
    madvise = ctypes.CDLL(None).madvise
    madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
    print(
        "swapped",
        sum(counts[page] for page in pages if madvise(page * mmap.PAGESIZE, mmap.PAGESIZE, install_guard) == 0),
    )


def fork():
    """The child has a copy of every task, and runs none."""
    if pid := os.fork():
        print("child", pid)
    else:
        time.sleep(600)
        os._exit(0)


def read_clocks():
    for clock in clocks.values():
        clock.add(0)
    return time.time_ns(), {name: clock.total_ns for name, clock in clocks.items()}


def print_clocks(*bounds_ns):
    (start_ns, before), (end_ns, after) = (min(history, key=lambda entry: abs(entry[0] - ns)) for ns in bounds_ns)
    for name, total_ns in after.items():
        print(name, (total_ns - before.get(name, 0)) * 1000 // (end_ns - start_ns))


async def obey(ended):
    print("ready", flush=True)
    while words := (await asyncio.to_thread(sys.stdin.readline)).split():
        if words[0] == "shop":
            await open_shop()
        elif words[0] == "sleepers":
            await add_sleepers()
        elif words[0] == "crowd":
            await add_crowd(int(words[1]))
        elif words[0] == "requests":
            spawn(come_and_go())
        elif words[0] == "regulars":
            await add_regulars()
        elif words[0] == "swap":
            pass_for_swapped()
        elif words[0] == "fork":
            fork()
        elif words[0] == "between":
            print_clocks(int(words[1]), int(words[2]))
        print("finished", words[0], flush=True)
    ended.set()


async def main():
    ended = asyncio.Event()
    spawn(obey(ended))
    await ended.wait()
    os._exit(0)


if sys.argv[1:] == ["uvloop"]:
    __import__("uvloop").install()
asyncio.run(main())
