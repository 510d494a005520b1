"""For workloads that count their own suspended tasks, and take acts on standard input."""

from support.processes import Process
from support.quartet import Recorder
from support.samples import Samples


def perform(target: Process, act: str) -> None:
    finished = f"finished {act.split()[0]}\n"
    before = target.stdout.count(finished)
    target.send(act)
    target.wait_until(lambda: target.stdout.count(finished) > before, finished)


class TaskCounts:
    """The next whole windows of a recording, which this ends."""

    def __init__(self, recorder: Recorder, windows: int) -> None:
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
