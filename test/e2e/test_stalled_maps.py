"""A process whose /proc/PID/maps does not answer. Quartet finds a FIFO there, so the test says when it does."""

import contextlib
import os
import shutil
from pathlib import Path

import pytest

from support.control import Dialogue
from support.paths import workload
from support.processes import wait_until
from support.resources import thread_files

pytestmark = [
    pytest.mark.root,
    pytest.mark.tools("unshare", "setarch"),
    pytest.mark.parametrize("engine", ["bpf", "perf"]),
]


def start_target(processes, program):
    target = Dialogue(processes, "setarch", "--addr-no-randomize", program)
    assert target.read() == "ready"
    return target


class Stall:
    def __init__(self, quartet, engine, *others):
        folder = quartet.processes.folder
        self.target = start_target(quartet.processes, shutil.copy(workload("record_flood"), folder / "stalled"))
        maps = Path(f"/proc/{self.target.pid}/maps")
        self.mappings = maps.read_bytes()
        self.fifo = folder / "maps"
        os.mkfifo(self.fifo)
        prefix = ["unshare", "--mount", "sh", "-c", f'mount --bind {self.fifo} {maps} && exec "$@"', "sh"]
        targets = [each.process for each in (self.target, *others)]
        self.recorder = quartet.attach(targets, "--engine", engine, "--profiles", "cpu", "-F", 499, prefix=prefix)

    def answer(self):
        """With the mappings that it had at the start."""

        def open_for_the_reader():
            with contextlib.suppress(OSError):
                return os.open(self.fifo, os.O_WRONLY | os.O_NONBLOCK)

        fd = wait_until(open_for_the_reader, "a reader")
        os.write(fd, self.mappings)
        os.close(fd)
        wait_until(lambda: "quartet-maps\n" not in thread_files(self.recorder.process.pid, "comm"), "its end")


def test_the_others_lose_nothing_and_it_is_in_coverage(quartet, processes, engine):
    other = start_target(processes, workload("record_flood"))
    stall = Stall(quartet, engine, other)
    stall.target.ask("burn 100")
    other.ask("child 100")
    batches = stall.recorder.stop()
    assert batches.samples("cpu").labelled(comm="record_flood").under("main", "work")
    assert batches.counter("cpu", "lost") == 0
    assert any("lost or late" in gap["reason"] for gap in batches.coverage(pid=stall.target.pid))


def test_a_late_answer_is_still_used(quartet, engine):
    stall = Stall(quartet, engine)
    stall.answer()
    stall.target.ask("burn 100")
    assert stall.recorder.stop().samples("cpu").under("main", "work")


def test_an_answer_from_before_an_exec_is_not_taken_for_the_new_program(quartet, tmp_path, engine):
    stall = Stall(quartet, engine)
    # Another file, at the same address.
    successor = Path(shutil.copy(workload("record_flood"), tmp_path / "successor"))
    assert stall.target.ask(f"exec {successor}") == "ready"
    stall.answer()
    stall.target.ask("burn 100")
    samples = stall.recorder.stop().samples("cpu").under("main", "work")
    files = {frame.mapping for sample in samples for frame in sample.frames if frame.name == "work"}
    assert files == {str(successor)}
