"""Both of Python's pools of processes. One worker of the first is stuck in a job, and the others have none."""

import multiprocessing
import signal
from concurrent.futures import ProcessPoolExecutor


def stuck_job() -> None:
    ours, _theirs = multiprocessing.Pipe()
    ours.recv()


def main() -> None:
    fork = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(3, fork) as executor, fork.Pool(4) as pool:
        executor.submit(int).result()
        pool.apply_async(stuck_job)
        pool.apply(int)
        print("ready", flush=True)
        signal.pause()


main()
