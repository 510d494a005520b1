"""A recording of the workload with three blips, attached while it runs."""

import time

from support.batches import Batches
from support.paths import workload
from support.quartet import Quartet

BLIPS = ["rebuild_index", "await_journal", "retry_quickly"]


def record_blips(quartet: Quartet, *arguments: object) -> tuple[Batches, dict[str, int]]:
    """The blips lie inside one window."""
    target = quartet.processes.start_ready(workload("blips"))
    control = quartet.processes.folder / f"control-{target.pid}"
    recorder = quartet.start_recorder("-p", target.pid, "--control", f"unix:{control}", *arguments, period="60s")
    snapshot = ["ctl", "--control", f"unix:{control}", "snapshot", f"{control}-snapshot"]
    recorder.process.wait_until(lambda: quartet.run(*snapshot).returncode == 0, "the first window")
    target.send()
    target.wait_for_output("done")
    batches = recorder.stop()
    target.kill()
    return batches, target.figures


def time_of_day(ns: int) -> str:
    return f"{time.strftime('%H:%M:%S', time.gmtime(ns // 10**9))}.{ns // 10**6 % 1000:03}"
