"""Runs inside the node, and starts short programs of every kind until it is killed. Takes a seed and their rate."""

import contextlib
import itertools
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from support.allocation import with_sampler
from support.paths import workload

MAX_RUNNING = 12

# The functions of each run have new names, so nothing that is remembered of them is used twice.
PYTHON = """
import threading, time
lock = threading.Lock()
def work_{0}():
    for _ in range(10):
        with lock:
            sum(len(str(n)) for n in range(2000))
            time.sleep(0.02)
threads = [threading.Thread(target=work_{0}) for _ in range(3)]
for thread in threads:
    thread.start()
"""


def unique_copy(dice: random.Random, number: int) -> Path:
    path = Path(f"unique-{number}").resolve()
    shutil.copy(workload("no_build_id"), path)
    with path.open("ab") as file:
        file.write(dice.randbytes(16))
    return path


def commands(dice: random.Random, number: int) -> Iterator[list[object]]:
    yield [workload("cpu_split"), dice.randint(1, 60)]
    yield [workload("many_paths"), dice.randint(10, 400)]
    yield [workload("node_load"), "sleepers", dice.randint(2, 30)]
    yield [workload("node_load"), "trickle"]
    yield [workload("glibc_locks"), 1]
    yield [workload("scripted_a"), "load", workload("libplugin_a.so"), "call", 10, "unload", "orphan", "work", 10]
    yield [sys.executable, "-S", "-c", PYTHON.format(number)]
    yield ["sh", "-c", "for i in 1 2 3 4 5 6 7 8; do /bin/true; done"]


def start(dice: random.Random, number: int) -> subprocess.Popen[bytes]:
    is_unique = dice.random() < 0.2
    command = [unique_copy(dice, number), 20] if is_unique else dice.choice(list(commands(dice, number)))
    sampler = with_sampler("64KiB") if dice.random() < 0.5 else {}
    process = subprocess.Popen(
        list(map(str, command)),
        env=os.environ | {name: str(value) for name, value in sampler.items()},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        bufsize=0,
        start_new_session=True,
    )
    if is_unique:
        os.unlink(str(command[0]))
    with contextlib.suppress(BrokenPipeError), process.stdin or contextlib.nullcontext() as stdin:
        stdin.write(b"go\n")
    return process


def main() -> None:
    dice = random.Random(sys.argv[1])
    running: list[subprocess.Popen[bytes]] = []
    print("ready", flush=True)
    for number in itertools.count():
        running.append(start(dice, number))
        print("started 1", flush=True)
        time.sleep(dice.expovariate(float(sys.argv[2])))
        if len(running) > MAX_RUNNING:
            victim = running.pop(dice.randrange(len(running)))
            # It has not been waited for, so its id is still its own.
            os.killpg(victim.pid, signal.SIGKILL)
            status = victim.wait()
            assert status in (0, -signal.SIGKILL), f"{victim.args!r} ended with {status}"


if __name__ == "__main__":
    main()
