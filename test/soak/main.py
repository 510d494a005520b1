"""Runs an agent for a long time amid process churn, an unreliable backend and random commands."""

import argparse
import contextlib
import json
import os
import random
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import checks
from backend import UPLOAD_TIMEOUT_S, Backend
from commands import Commands
from support.batches import load_batches
from support.control import SocketClient
from support.isolation import Cgroup, PidNamespace, only_child
from support.node import memory_bytes
from support.paths import BUILD, ROOT
from support.processes import Processes
from support.quartet import Quartet

LIMIT_BYTES = 128 * checks.MIB
KEPT_BATCHES = 100
# Longer than the longest wait between two tries.
DRAIN_S = 120
SPARE_THREADS = ("quartet-file", "quartet-maps")


class Soak:
    def __init__(
        self, processes: Processes, cgroup: Cgroup, backend: Backend, seed: int, spool: bool, pace: float
    ) -> None:
        self.folder = processes.folder
        self.backend = backend
        self.windows: list[checks.Window] = []
        self.readings: list[checks.Reading] = []
        self.peak_bytes = 0

        prefix = [*PidNamespace(processes).prefix, *cgroup.prefix]
        options = ["--all", "--max-memory", LIMIT_BYTES, "--control", "unix:control", "--kube-log-dir", self.folder]
        options += ["--upload", f"multipart={backend.url}/", "--upload-timeout", f"{UPLOAD_TIMEOUT_S}s"]
        # So small that an outage overflows it.
        options += ["--spool", "spool", "--spool-size", "512KiB"] if spool else []
        self.agent = Quartet(processes).start_recorder(*options, subcommand="agent", prefix=prefix)
        self.client = SocketClient(self.folder / "control", self.agent.process)
        self.pid = only_child(self.agent.process.pid)
        self.commands = Commands(self.client, seed, self.folder)
        environment = {"PYTHONPATH": ROOT / "test" / "e2e", "QUARTET_BUILD_DIR": BUILD}
        churn = [sys.executable, Path(__file__).resolve().with_name("churn.py"), seed, pace]
        self.churn = processes.start_ready(*prefix, *churn, env=environment)
        (self.folder / "latest").mkdir()

    def collect_windows(self) -> None:
        """The folder has every batch, also those that the server never saw."""
        for batch in load_batches(self.agent.output):
            cpu = batch.manifest["counters"].get("cpu", {"samples": 0, "lost": 0})
            self.windows.append(checks.Window(batch.seq, batch.start_ns, batch.end_ns, cpu["samples"] + cpu["lost"]))
            self.log("windows", self.windows[-1])
            batch.folder.rename(self.folder / "latest" / str(batch.seq))
            shutil.rmtree(self.folder / "latest" / str(batch.seq - KEPT_BATCHES), ignore_errors=True)

    def log(self, name: str, entry: object) -> None:
        with (self.folder / f"{name}.log").open("a") as log:
            print(time.time_ns(), entry, file=log)

    def measure(self) -> None:
        names = []
        for task in Path(f"/proc/{self.pid}/task").iterdir():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                names.append((task / "comm").read_text().strip())
        spare = sum(name in SPARE_THREADS for name in names)
        descriptors = len(os.listdir(f"/proc/{self.pid}/fd"))
        self.readings.append(checks.Reading(memory_bytes(self.pid, "VmRSS"), descriptors, len(names) - spare, spare))
        self.peak_bytes = max(self.peak_bytes, memory_bytes(self.pid))
        self.log("readings", self.readings[-1])

    def run(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        next_reading = 0.0
        while time.monotonic() < end:
            for process in (self.agent.process, self.churn):
                assert process.returncode is None, f"{process.command} ended:\n{process.stderr[-2000:]}"
            self.backend.step()
            # Only at first, since a restart frees what the engine may have leaked.
            self.commands.may_restart = end - time.monotonic() > 0.9 * seconds
            self.commands.step()
            if time.monotonic() >= next_reading:
                next_reading = time.monotonic() + 2
                self.collect_windows()
                self.measure()
            time.sleep(0.1)

    def settle(self) -> dict[str, Any]:
        """Pauses, and gives the status once every window has met its fate."""
        self.backend.set_spell("healthy")
        self.commands.do("disable")
        # It waits until the last window is closed.
        self.commands.do("set_rate 97")

        def settled() -> dict[str, Any] | None:
            time.sleep(0.2)
            status = self.client.do("status")
            built = status["batches"] + status["counters"]["profiler"]["windows_dropped"] == status["next_seq"]
            return status if built and not any(sink["queued"] for sink in status["sinks"]) else None

        status = self.agent.process.wait_until(settled, "the queues to empty", DRAIN_S)
        (self.folder / "status.json").write_text(json.dumps(status, indent=1))
        self.collect_windows()
        return status

    def judge(self) -> list[checks.Verdict]:
        status = self.settle()
        sink = next(sink for sink in status["sinks"] if self.backend.url in sink["name"])
        os.kill(self.pid, signal.SIGTERM)
        exit_status = self.agent.process.wait()
        received = self.backend.cpu_samples
        return [
            checks.memory_is_flat(self.readings, self.peak_bytes, LIMIT_BYTES),
            checks.descriptors_are_flat(self.readings),
            checks.windows_tile(self.windows, self.commands.pauses, status["next_seq"]),
            checks.batches_add_up(status, sink, received),
            checks.samples_add_up(status, sink, received, self.windows),
            (exit_status == bool(sink["dropped"]), f"exit status: {exit_status}"),
            *((False, problem) for problem in self.backend.problems[:10]),
        ]

    def describe(self) -> str:
        commands, answers = (
            ", ".join(f"{name} ({count})" for name, count in sorted(counts.items()))
            for counts in (self.commands.counts, self.backend.answers)
        )
        return f"programs: {self.churn.figures['started']}\ncommands: {commands}\nbackend: {answers}"


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=60, help="how long (default: 60)")
    parser.add_argument(
        "--seed", type=int, default=random.randrange(10**6), help="of the programs, faults and commands"
    )
    parser.add_argument("--spool", action="store_true", help="queue in a small spool, not in memory")
    parser.add_argument("--pace", type=float, default=2.5, help="programs to start each second (default: 2.5)")
    arguments = parser.parse_args()
    if not (arguments.minutes > 0 and arguments.pace > 0):
        parser.error("--minutes and --pace must be more than 0")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))

    folder = Path(tempfile.mkdtemp(prefix="quartet-soak-"))
    print(f"{arguments.minutes:g} minutes with seed {arguments.seed}; logs stay in {folder} if it fails", flush=True)
    with contextlib.ExitStack() as stack:
        cgroup = Cgroup.create()
        stack.callback(cgroup.remove)
        backend = stack.enter_context(contextlib.closing(Backend(arguments.seed)))
        soak = Soak(
            stack.enter_context(Processes(folder)), cgroup, backend, arguments.seed, arguments.spool, arguments.pace
        )
        soak.run(arguments.minutes * 60)
        verdicts = soak.judge()
        print(soak.describe())
    for holds, text in verdicts:
        print("ok    " if holds else "FAILED", text)
    if not all(holds for holds, _ in verdicts):
        return 1
    shutil.rmtree(folder)
    return 0


if __name__ == "__main__":
    sys.exit(main())
