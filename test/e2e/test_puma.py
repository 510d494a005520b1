"""Puma, recorded with default settings: first while idle, then while its requests are slow."""

import json
import re
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from support.paths import QUARTET
from support.rubies import WORKLOADS

pytestmark = [pytest.mark.root, pytest.mark.tools("puma")]

CALLS = 5


class SlowHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        time.sleep(0.3)
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n")


@pytest.fixture(scope="module", params=["--workers=0", "--workers=1"])
def puma(request, shared_quartet):
    options = ["-b", "tcp://127.0.0.1:0", "-t", "4:4", "-e", "production", request.param]
    server = shared_quartet.processes.start("puma", *options, WORKLOADS / "config.ru")
    port = server.wait_until(lambda: re.search(r"Listening on http://127.0.0.1:(\d+)", server.stdout), "a port")[1]

    def get(path):
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}/{path}").close()

    get("greet")
    with ThreadingHTTPServer(("127.0.0.1", 0), SlowHandler) as stock, ThreadPoolExecutor(1) as other:
        peer = f"127.0.0.1:{stock.server_port}"
        recorder = shared_quartet.attach(server)
        idle = recorder.wait_for_batches(2)
        for call in range(CALLS):
            other.submit(stock.handle_request)
            get(f"check_stock?http://{peer}/")
            get("back_off")
            holder = other.submit(get, "close_books")
            server.wait_until(lambda: server.stdout.count("holding") > call, "the holder")  # noqa: B023
            get("add_entry")
            holder.result()
    batches = recorder.stop()
    server.kill()
    return SimpleNamespace(figures=server.figures, idle=idle, batches=batches, output=recorder.output, peer=peer)


def test_its_idle_threads_are_idle(puma, assert_share):
    waits = puma.idle.samples("offcpu")
    blocked = waits.without(waits.labelled(wait="cpu"))
    assert blocked.under(re.compile("Puma::ThreadPool#spawn_thread"), "Thread::ConditionVariable#wait")
    assert_share("idle", blocked.labelled(idle="true"), blocked, "off_cpu", 0.99)


def test_its_pool_is_idle_between_slow_requests_too(puma, assert_share):
    waits = puma.batches.samples("offcpu").not_under("Storefront#call")
    blocked = waits.without(waits.labelled(wait="cpu"))
    assert_share("idle", blocked.labelled(idle="true"), blocked, "off_cpu", 0.98)


@pytest.mark.parametrize(("action", "wait"), [("check_stock", "network"), ("back_off", "timer"), ("add_entry", "lock")])
def test_a_slow_request_has_its_cause_and_its_length(puma, assert_share, assert_close, action, wait):
    waits = puma.batches.samples("offcpu").under(f"Storefront#{action}")
    blocked = waits.without(waits.labelled(wait="cpu"))
    peer = puma.peer if wait == "network" else None
    assert_share(wait, blocked.labelled(wait=wait, idle=None, peer=peer), blocked, "off_cpu", 0.9)
    total_ns = waits.total("off_cpu") + puma.batches.samples("cpu").under(f"Storefront#{action}").total("cpu")
    assert_close(action, total_ns, puma.figures[action], 0.03, waits.describe("off_cpu"))


def test_the_holder_of_a_mutex_is_named(puma, assert_share):
    waits = puma.batches.samples("lock").under("Storefront#add_entry", "[Ruby mutex]")
    assert_share("holder", waits.labelled(holder="Storefront#close_books"), waits, "delay", 0.5)


def test_the_report_names_the_applications_methods(puma, processes):
    found = json.loads(processes.output(QUARTET, "report", "--format=json", puma.output))
    waiters = {peer["peer"]: peer["waiters"][0]["name"] for peer in found["peers"]}
    assert waiters == {puma.peer: "block in Storefront#check_stock"}
