"""What the times in a batch cost an agent at its defaults on the realistic mix: bytes, and CPU.

A second Quartet samples the agent. Its CPU for times is all that is under the functions that note, pair, thin and
encode them. Wakers need some of that too, so the figure is an upper bound. Times add nothing to the BPF programs, which
are left out of both sides.
"""

import re
import time

from comparison import Bench, print_ratio
from mix import running_mix
from support.isolation import only_child

WINDOWS = 6
FOR_TIMES = re.compile(r"^(timed_samples_|timeline_|sample_times_|times_)")


def run(bench: Bench) -> None:
    period_s = 1 if bench.quick else 15
    with running_mix(bench) as mix:
        recorder = bench.quartet.start_recorder(
            "--control", "unix:control", subcommand="agent", period=f"{period_s}s", prefix=mix.prefix
        )
        agent = only_child(recorder.process.pid)
        recorder.wait_for_batches(1)
        watcher = bench.quartet.start_recorder("-p", agent, "--profiles", "cpu", "--frequency", 1999, period="1h")
        time.sleep(WINDOWS * period_s)
        samples = watcher.stop().samples("cpu")
        mix.print_load()
        recorder.process.kill()

    folders = [batch.folder for batch in recorder.batches[1:]]
    sizes = [sum(path.stat().st_size for path in folder.iterdir()) / 1024 for folder in folders]
    times = [(folder / "times.gz").stat().st_size / 1024 for folder in folders]
    without = [size - part for size, part in zip(sizes, times, strict=True)]
    print_ratio("a batch with times, against the same without", sizes, without, "KiB", "at most 2")
    all_ms, others_ms = samples.total("cpu") / 1e6, samples.not_under(FOR_TIMES).total("cpu") / 1e6
    assert others_ms < all_ms, "no sample is under those functions; has the agent its symbols?"
    print_ratio("the agent's CPU, against its part that is not for times", [all_ms], [others_ms], "ms", "at most 1.1")
