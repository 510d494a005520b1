"""As inject_leak, with small objects. `large` leaks those that Python passes on to malloc; `threads` uses four."""

from __future__ import annotations

import sys
import threading


def leak(kept: list[object], index: int, length: int) -> None:
    kept[index] = b"x" * length


def make_garbage(length: int) -> None:
    for _ in range(10):
        b"y" * length


def work(kept: list[object], length: int) -> None:
    for index in range(len(kept)):
        leak(kept, index, length)
        make_garbage(length)


def main() -> None:
    rounds = []
    print("ready", flush=True)
    for line in sys.stdin:
        how, wanted = line.split()
        length = 4000 if how == "large" else 400
        size = sys.getsizeof(b"x" * length)
        workers = 4 if how == "threads" else 1
        lists: list[list[object]] = [[None] * (int(wanted) // size // workers) for _ in range(workers)]
        rounds.append(lists)
        threads = [threading.Thread(target=work, args=(kept, length)) for kept in lists[1:]]
        for thread in threads:
            thread.start()
        work(lists[0], length)
        for thread in threads:
            thread.join()
        print("leak", sum(map(len, lists)) * size, flush=True)


main()
