"""Batches survive kills, damage and a full disk."""

import random
import re
import signal
import time

import pytest

from support.made_batches import write_batch
from support.processes import wait_until


class Spool:
    def __init__(self, quartet, server, tmp_path):
        self.quartet = quartet
        self.server = server
        self.folder = tmp_path / "spool"
        self.is_up = False
        self.arrived = []
        self.arguments = ["upload", "--upload", server.url, "--spool", self.folder]
        server.respond = self.respond

    def respond(self, request):
        if self.is_up:
            self.arrived.append(request.event["seq"])
        return 200 if self.is_up else 503, b""

    def fill(self, *arguments):
        process = self.quartet.run(*self.arguments, *arguments)
        assert process.returncode == 1
        self.server.wait_until_idle()
        return process

    def drain(self):
        self.is_up = True
        return self.quartet.run(*self.arguments)

    @property
    def files(self):
        return sorted(self.folder.glob("*/*"))


@pytest.fixture
def spool(quartet, server, tmp_path):
    return Spool(quartet, server, tmp_path)


def write_batches(tmp_path, count):
    return [write_batch(tmp_path / "in", seq).folder for seq in range(count)]


def test_kills_at_random_points_lose_no_batch_that_was_reported_spooled(spool, quartet, tmp_path, note):
    folders = write_batches(tmp_path, 120)
    chance = random.Random(4)
    spooled = set()
    for run in range(20):
        process = quartet.start(*spool.arguments, *folders[6 * run : 6 * run + 6])
        process.wait_for_output("1/6 spooled")
        time.sleep(chance.random() * 0.002)
        process.signal(signal.SIGKILL)
        process.wait()
        spooled |= {int(seq) for seq in re.findall(r"spooled \S+-(\d{6})\n", process.stderr)}
    spool.server.wait_until_idle()
    spool.drain().finish()
    note(f"{len(spooled)} reported spooled, {len(spool.arrived)} arrived")
    assert spooled <= set(spool.arrived)
    assert spool.arrived == sorted(set(spool.arrived))
    assert not spool.files


def test_damaged_files_are_set_aside_and_counted(spool, tmp_path):
    spool.fill(*write_batches(tmp_path, 5))
    _, flipped, cut, emptied, _ = spool.files
    flipped.write_bytes(flipped.read_bytes()[:-20] + b"?" + flipped.read_bytes()[-19:])
    cut.write_bytes(cut.read_bytes()[:500])
    emptied.write_bytes(b"")
    process = spool.drain()
    assert spool.arrived == [0, 4]
    assert spool.files == [path.with_suffix(".corrupt") for path in (flipped, cut, emptied)]
    assert "3 batches did not reach" in process.stderr
    spool.drain().finish()


@pytest.mark.root
def test_a_full_spool_evicts_the_oldest_and_says_so(spool, quartet, tmp_path):
    spool.fill(*write_batches(tmp_path, 9)[1:])
    process = quartet.run("record", *spool.arguments[1:], "--spool-size", "16k", "--profiles", "lock", "--", "true")
    assert sum(path.stat().st_blocks * 512 for path in spool.files) <= 16 * 1024
    assert "5 batches did not reach" in process.stderr
    spool.drain().finish()
    assert len(spool.arrived) == 4
    assert spool.arrived[0] < 7
    assert spool.arrived[1:] == [7, 8, 0]


def test_upload_evicts_nothing_from_a_spool_that_is_over_its_size(spool, tmp_path):
    *earlier, last = write_batches(tmp_path, 7)
    spool.fill(*earlier)
    assert f"stopped at {last}" in spool.fill("--spool-size", "16k", "--flush-timeout", "10ms", last).stderr
    spool.drain().finish()
    assert spool.arrived == list(range(6))


@pytest.mark.root
@pytest.mark.tools("unshare", "nsenter")
def test_a_full_disk_costs_no_batch_while_the_process_lives(spool, quartet, processes, tmp_path):
    spool.folder.mkdir()
    script = f"mount -t tmpfs -o size=8k none {spool.folder} && echo ready && exec sleep infinity"
    holder = processes.start_ready("unshare", "--mount", "sh", "-c", script)
    inside = ["nsenter", f"--target={holder.pid}", "--mount", "--"]
    process = quartet.start(*spool.arguments, "--flush-timeout", "60s", *write_batches(tmp_path, 4), prefix=inside)
    process.wait_for_output("no space left on device; it waits in memory")

    # Each failure of the oldest is followed by a try of another, which would overtake it if the server came back then.
    def come_back_for_the_oldest(request):
        spool.is_up |= request.event["seq"] == 0
        return spool.respond(request)

    spool.server.respond = come_back_for_the_oldest
    process.finish()
    assert spool.arrived == [0, 1, 2, 3]
    assert processes.output(*inside, "find", spool.folder, "-type", "f") == ""


def test_a_wrong_address_or_credential_leaves_the_spool_whole(spool, server, tmp_path):
    spool.fill(*write_batches(tmp_path, 3))
    server.respond = lambda request: (401, b"")
    spool.fill("--upload-token", "wrong")
    server.respond = spool.respond
    spool.drain().finish()
    assert spool.arrived == [0, 1, 2]


def test_batches_for_an_upload_that_is_gone_are_pointed_out_and_can_be_sent(spool, quartet, server, tmp_path):
    spool.fill(*write_batches(tmp_path, 2))
    stray = spool.files[0].parent
    spool.is_up = True
    process = quartet.run("upload", "--upload", f"{server.url}/new", "--spool", spool.folder)
    assert f"{stray} holds 2 batches" in process.stderr
    assert not spool.arrived
    quartet.run("upload", "--upload", f"{server.url}/new", stray).finish()
    assert spool.arrived == [0, 1]


def test_two_processes_cannot_share_a_spool(spool, quartet, server, tmp_path):
    server.respond = lambda request: (429, b"", {"Retry-After": "60"})
    spool.fill(*write_batches(tmp_path, 1), "--flush-timeout", "0")
    second_started = []
    server.respond = lambda request: wait_until(lambda: second_started, "the second run") and spool.respond(request)
    count = len(server.requests)
    first = quartet.start(*spool.arguments)
    server.wait_for_requests(count + 1)
    assert "another Quartet is using it" in spool.drain().stderr
    second_started.append(True)
    first.finish()
    assert spool.arrived == [0]
