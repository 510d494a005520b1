"""What an agent at its defaults costs a saturated node: the throughput and p99 latency of its servers.

Each of two CPUs has a server and its client pinned to it, so neither CPU is ever idle, and no wake-up goes through the
hypervisor. The agent shares those CPUs and records servers and clients alike, so none of its cost is hidden or thinned.
Without --no-sampler the servers have the allocation sampler, also while the agent is off. See alternation.py and
switched_agent.py.
"""

import contextlib
import shutil
import socket
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from accounting import BpfRunTime
from alternation import alternate, print_estimate
from comparison import Bench
from loads import Meters, Pgbenches, two_cpus
from running_cost import Parts
from support.allocation import with_sampler
from support.batches import KINDS
from support.paths import SHIM
from support.processes import Process
from switched_agent import SwitchedAgent


@contextlib.contextmanager
def server_environment(bench: Bench) -> Iterator[dict[str, object]]:
    """The sampler is where a server that is not root can read it."""
    with tempfile.TemporaryDirectory(prefix="quartet-shim-") as folder:
        Path(folder).chmod(0o755)
        yield with_sampler(shim=Path(shutil.copy(SHIM, folder))) if bench.has_sampler else {}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for_port(server: Process, port: int) -> None:
    def is_listening() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    server.wait_until(is_listening, "its port")


def compare(bench: Bench, servers: Sequence[Process], load: Meters | Pgbenches, busy_function: str) -> None:
    cpus = two_cpus()
    agent = SwitchedAgent(bench, [*servers, *load.running], cpus)
    agent.run_steadily()
    assert agent.steady_batches.samples("cpu").under(busy_function)
    assert all(len(batch.manifest["profiles"]) == len(KINDS) for batch in agent.steady_batches)
    rounds = alternate(bench, load, agent.on)

    unseen = agent.unseen_threads / len(cpus)
    note = f"of {rounds.baseline():.0f} a second, in {len(rounds.served)} rounds; {-unseen:+.4f} is for window ends"
    print_estimate("throughput", rounds.ratio().times(1 - unseen), "at least 0.99", note)
    print_estimate("  no profiler against itself", rounds.control())
    print_estimate("p99 latency", rounds.ratio("p99_ms"), "at most 1.03", f"of {rounds.baseline('p99_ms'):.3g} ms")
    print_estimate("  no profiler against itself", rounds.control("p99_ms"))
    print(f"    the agent's threads in whole windows, by their clocks: {agent.steady_threads:.2%} of one core")
    print("    inside a window, with the kernel timing each BPF program:")
    with BpfRunTime(), agent.on():
        before = Parts.read(agent.pid)
        time.sleep(0.3 if bench.quick else 3)
        Parts.read(agent.pid).print_since(before)
    agent.stop()
