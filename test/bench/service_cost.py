"""What an agent costs a saturated server: its throughput and p99 latency with all four profiles on, and with none.

Each run has a fresh server. The profiled one has the allocation sampler, and an agent at its defaults but for a shorter
period, so that no run is spared a window's end. A second run without a profiler shows the noise. Runs with fewer
profiles show where the cost is, and so does a last one, in no ratio, in which the kernel times the BPF programs.
"""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

from accounting import BpfRunTime
from comparison import Bench, print_ratio
from running_cost import Parts
from support.allocation import with_sampler
from support.batches import KINDS
from support.paths import SHIM
from support.processes import Process

RUN_S = 3


class Served(NamedTuple):
    per_s: float
    p99_ms: float


# Takes the server's environment. Gives the server, and a function that loads it for about that many seconds.
Service = Callable[[dict[str, object]], AbstractContextManager[tuple[Process, Callable[[int], Served]]]]


def compare(bench: Bench, service: Service, busy_function: str) -> None:
    seconds = 1 if bench.quick else RUN_S
    # Past the first window, which reads the symbol tables once for the agent's life.
    warm_up_s = 1 if bench.quick else RUN_S + 1

    def unprofiled() -> Served:
        with service({}) as (_, load):
            load(warm_up_s)
            return load(seconds)

    def profiled(shim: Path, kinds: Sequence[str] = KINDS) -> tuple[Served, Parts, Parts]:
        with service(with_sampler(shim=shim) if "alloc" in kinds else {}) as (server, load):
            socket = bench.processes.folder / "control"
            options = ["-p", server.pid, "--profiles", ",".join(kinds), "--control", f"unix:{socket}"]
            recorder = bench.quartet.start_recorder(*options, subcommand="agent", period=f"{seconds}s")
            recorder.process.wait_until(socket.exists, "the control socket")
            load(warm_up_s)
            before = Parts.read(recorder.process.pid)
            served = load(seconds)
            after = Parts.read(recorder.process.pid)
            batches = recorder.stop()
        assert batches.samples("cpu").under(busy_function)
        assert "alloc" not in kinds or batches.samples("alloc").labelled(source="malloc")
        assert all(len(batch.manifest["profiles"]) == len(kinds) for batch in batches)
        return served, before, after

    # Where a server that is not root can read it.
    with tempfile.TemporaryDirectory(prefix="quartet-shim-") as folder:
        Path(folder).chmod(0o755)
        shim = Path(shutil.copy(SHIM, folder))
        variants = {"none": unprofiled, "all four": lambda: profiled(shim)[0], "noise": unprofiled}
        if not bench.quick:
            variants["cpu and alloc"] = lambda: profiled(shim, ("cpu", "alloc"))[0]
            variants["cpu alone"] = lambda: profiled(shim, ("cpu",))[0]
        results = bench.interleave(variants)
        with BpfRunTime():
            _, before, after = profiled(shim)

    base_rates, base_latencies = map(list, zip(*results.pop("none"), strict=True))
    for name, runs in results.items():
        targets = ("at least 0.99", "at most 1.03") if name == "all four" else ("", "")
        rates, latencies = map(list, zip(*runs, strict=True))
        print_ratio(f"{name}, throughput", rates, base_rates, "a second", targets[0])
        print_ratio(f"{name}, p99 latency", latencies, base_latencies, "ms", targets[1])
    print("    the agent with all four, in shares of one core:")
    after.print_since(before)
