"""An agent that is switched on and off for alternation.py.

It first runs undisturbed, through whole windows of its usual length. That warms it up, and gives what its threads use
in the steady state and what it reports of itself. A stretch is far shorter than a window and leaves out the work at a
window's end, so that is added from there. Between stretches its hooks are detached and its process is stopped.
"""

import contextlib
import random
import signal
import statistics
import time
from collections.abc import Iterator, Sequence
from typing import Any

from comparison import Bench
from loads import pinned
from running_cost import process_seconds
from support.batches import Batch, Batches
from support.control import SocketClient
from support.processes import Process
from support.resources import all_threads_sleep, parser_pid

AGENT_PERIOD_S = 15
STEADY_WINDOWS = 2
# Past the work of attaching, and the first choice of which waits get stacks.
SETTLE_S = (0.25, 0.35)


def reported(batches: Sequence[Batch], name: str) -> float:
    """A time under "cost" in batch.json, as a share of one core."""
    return sum(batch.manifest["cost"][name] for batch in batches) / sum(b.end_ns - b.start_ns for b in batches)


class SwitchedAgent:
    def __init__(
        self, bench: Bench, targets: Sequence[Process], cpus: Sequence[int], *options: object, subcommand: str = "agent"
    ) -> None:
        self._period_s = 1 if bench.quick else AGENT_PERIOD_S
        socket = bench.processes.folder / f"control-{targets[0].pid}"
        selection = ["-p", ",".join(str(target.pid) for target in targets), "--control", f"unix:{socket}"]
        selection += ["--engine", bench.engine]
        self._recorder = bench.quartet.start_recorder(
            *selection, *options, subcommand=subcommand, period=f"{self._period_s}s", prefix=pinned(*cpus)
        )
        self.pid = self._recorder.process.pid
        self._client = SocketClient(socket, self._recorder.process)
        self._stretches_s = self._threads_in_stretches_s = 0.0
        self.steady_batches = Batches()
        self.steady_threads = 0.0  # their share of one core

    def run_steadily(self, windows: int = STEADY_WINDOWS) -> None:
        """Leaves it off."""
        self._recorder.wait_for_batches(1)
        self._wait_until_idle()
        first = len(self._recorder.batches)
        start_s, start_cpu_s = time.monotonic(), process_seconds(self.pid)
        time.sleep(max(0, windows * self._period_s - 0.5))
        self.steady_batches = Batches(self._recorder.wait_for_batches(first + windows)[first:])
        self._wait_until_idle()
        self.steady_threads = (process_seconds(self.pid) - start_cpu_s) / (time.monotonic() - start_s)
        self._switch_off()

    def _wait_until_idle(self) -> None:
        pids = [pid for pid in (self.pid, parser_pid(self.pid), self.pid) if pid]
        self._recorder.process.wait_until(lambda: all(map(all_threads_sleep, pids)), "the agent to be idle")

    def detach(self) -> None:
        self._client.do("detach")
        self._wait_until_idle()

    def close(self) -> None:
        self._recorder.process.signal(signal.SIGCONT)
        self._recorder.process.signal(signal.SIGTERM)
        self._recorder.process.finish()

    def _switch_off(self) -> None:
        self.detach()
        self._recorder.process.signal(signal.SIGSTOP)

    @contextlib.contextmanager
    def on(self) -> Iterator[None]:
        self._recorder.process.signal(signal.SIGCONT)
        self._client.do("enable")
        time.sleep(random.uniform(*SETTLE_S))
        start_s, start_cpu_s = time.monotonic(), process_seconds(self.pid)
        yield
        self._threads_in_stretches_s += process_seconds(self.pid) - start_cpu_s
        self._stretches_s += time.monotonic() - start_s
        self._switch_off()

    @property
    def unseen_threads(self) -> float:
        """The share of one core that its threads use in the steady state beyond what they used in the stretches."""
        return self.steady_threads - self._threads_in_stretches_s / self._stretches_s

    def stop(self) -> None:
        """Prints what it has reported. The stretches count only if it sampled as much in them as in whole windows."""
        self.close()
        short = [batch for batch in self._recorder.batches if batch.seq > self.steady_batches[-1].seq + 1]
        for name, batches in (("whole windows", self.steady_batches), ("the rounds", short)):
            if batches:
                print(f"    in {name}: {_describe(batches)}", flush=True)


def _describe(batches: Sequence[Batch]) -> str:
    seconds = sum(batch.end_ns - batch.start_ns for batch in batches) / 1e9
    kinds = [name.removesuffix(".pb.gz") for name in batches[0].manifest["profiles"]]
    samples = ", ".join(f"{kind} {Batches(batches).counter(kind, 'samples') / seconds:.0f}" for kind in kinds)
    cost: dict[str, Any] | None = batches[-1].manifest.get("cost")
    if not cost:
        return f"samples a second: {samples}"
    shares = ", ".join(f"{name[:-3]} {reported(batches, name):.2%}" for name in cost if name.endswith("_ns"))
    rates = ", ".join(
        f"{name} {statistics.fmean(batch.manifest['cost']['rates'][name] for batch in batches):.3f}"
        for name in cost["rates"]
    )
    return f"samples a second: {samples}; reported, of one core: {shares}; rates: {rates}"
