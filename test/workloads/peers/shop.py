"""An application for gunicorn. Each request fetches the URL in its query, and prints how long that took."""

import os
import time
from collections.abc import Callable

import requests


def check_stock(url: str) -> None:
    requests.get(url, timeout=60).raise_for_status()


def application(environ: dict, start_response: Callable) -> list[bytes]:
    if url := environ["QUERY_STRING"]:
        start_ns = time.monotonic_ns()
        check_stock(url)
        os.write(1, f"check_stock {time.monotonic_ns() - start_ns}\n".encode())
    start_response("200 OK", [("Content-Length", "0")])
    return []
