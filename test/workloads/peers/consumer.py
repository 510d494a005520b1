"""consumer.py SOCKET: a worker that takes its jobs from an empty list in Redis."""

import sys

import redis


def take_job(queue: redis.Redis) -> None:
    queue.blpop("jobs", timeout=1)


def main() -> None:
    queue = redis.Redis(unix_socket_path=sys.argv[1])
    queue.ping()
    print("ready", flush=True)
    while True:
        take_job(queue)


main()
