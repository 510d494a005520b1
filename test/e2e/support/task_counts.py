"""For workloads that count their own suspended tasks, and take acts on standard input."""

import re
from pathlib import Path

from support.batches import Batches
from support.javas import JAVAS, WORKLOADS, compile_java, java_version
from support.paths import ROOT, Unavailable
from support.processes import Command, Process, Processes
from support.pythons import PYTHONS, describe_python
from support.quartet import Recorder
from support.samples import Samples

ASYNCIO_WORKLOAD = ROOT / "test/workloads/python/tasks.py"
CENSUS_WINDOWS = 2
JAVA_WORKLOAD = WORKLOADS / "Tasks.java"


def asyncio_command(python: str = PYTHONS[0]) -> Command:
    if describe_python(python).minor < 11:
        raise Unavailable("tasks are read from Python 3.11")
    return [python, ASYNCIO_WORKLOAD]


def java_with_virtual_threads(processes: Processes, java: str) -> str:
    """If the default JVM is too old, another that is installed will do."""
    others = sorted(map(str, Path("/usr/lib/jvm").glob("*-2[15]-*/bin/java"))) if java == "java" else []
    for candidate in [java, *others]:
        if java_version(processes, candidate) >= 21:
            return candidate
    raise Unavailable("needs Java 21 or later in QUARTET_TEST_JAVAS")


def virtual_threads_command(processes: Processes) -> Command:
    java = compile_java(processes, java_with_virtual_threads(processes, JAVAS[0]), JAVA_WORKLOAD)
    return [java, "--enable-preview", "-Xmx1g", "-cp", processes.folder, "Tasks"]


def perform(target: Process, act: str) -> None:
    finished = f"finished {act.split()[0]}\n"
    before = target.stdout.count(finished)
    target.send(act)
    target.wait_until(lambda: target.stdout.count(finished) > before, finished)


class TaskCounts:
    """The next whole windows of a recording, which this ends. On a busy machine the census of a crowd that has just
    come can take up the first, which then say so in their coverage and are passed over."""

    def __init__(self, recorder: Recorder, windows: int) -> None:
        first = recorder.fresh_batch()
        for _ in range(CENSUS_WINDOWS):
            if task_gaps(Batches([first])):
                first = recorder.fresh_batch()
        recorder.process.wait_until(
            lambda: sum(batch.start_ns >= first.start_ns for batch in recorder.batches) >= windows, f"{windows} batches"
        )
        self.batches = recorder.stop()
        measured = [batch for batch in self.batches if batch.start_ns >= first.start_ns][:windows]
        self.start_ns, self.duration_ns = first.start_ns, sum(batch.duration_ns for batch in measured)
        self.samples = Samples(
            sample for batch in measured for sample in batch.samples("offcpu") if sample.values["task_wait"]
        )

    def of(self, target: Process) -> Samples:
        return self.samples.labelled(pid=target.pid)

    def mean(self, samples: Samples) -> float:
        """The number of tasks."""
        return samples.total("task_wait") / self.duration_ns

    def own_means(self, target: Process) -> dict[str, int]:
        """What the workload has counted in the same time, in thousandths."""
        perform(target, f"between {self.start_ns} {self.start_ns + self.duration_ns}")
        return target.figures


def task_gaps(batches: Batches) -> list[str]:
    """The reasons in the coverage that are about tasks, whether the sampler or a runtime gave them."""
    reasons = (gap["reason"] for gap in batches.coverage(profile="offcpu"))
    return [reason for reason in reasons if re.search(r"\btasks\b|goroutines|virtual threads", reason)]
