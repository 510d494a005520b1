"""Profiles real programs under their own load: once beside perf, and once more while gdb stops them."""

import argparse
import contextlib
import os
import signal
import socket
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from against_gdb import Comparison, compare, stop_repeatedly
from against_perf import find_missed_callers, read_stacks, start_perf
from names import find_unstable
from programs import INPUTS, PROGRAMS, Program
from stacks import fault_of
from support.processes import Process, Processes, wait_until
from support.quartet import Quartet, Recorder


@dataclass
class Result:
    samples: int
    faults: Counter[str]
    guesses: int
    whole_by_perf: float
    missed_callers: list[str]
    gdb: Comparison
    unstable: set[str]

    @property
    def whole(self) -> float:
        return 1 - self.faults.total() / self.samples

    @property
    def has_passed(self) -> bool:
        # The two take their own samples, so perf may just have missed the few that are hard.
        as_perf = self.faults.total() <= (1 - self.whole_by_perf) * self.samples + 1
        return self.whole >= 0.995 and as_perf and not (self.missed_callers or self.gdb.wrong or self.unstable)


def cpu_ticks(pid: int) -> dict[int, tuple[int, int]]:
    """For a process and each of its descendants: its own time, and that of the children that it has reaped."""
    with contextlib.suppress(OSError):
        user, system, *reaped = map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15])
        ticks = {pid: (user + system, sum(reaped))}
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                ticks |= cpu_ticks(int(child))
        return ticks
    return {}


def wait_for_cpu(target: Process, seconds: float) -> None:
    wanted = seconds * os.sysconf("SC_CLK_TCK")
    target.wait_until(lambda: sum(map(sum, cpu_ticks(target.pid).values())) >= wanted, "its work")


@contextlib.contextmanager
def recorded(quartet: Quartet, program: Program, *options: object) -> Iterator[tuple[Process, Recorder]]:
    """The program starts once it is sent a line."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    processes = quartet.processes
    target = processes.start("bash", "-c", "read -r; " + program.command.replace("PORT", port))
    control = processes.folder / "control"
    recorder = quartet.start_recorder("-p", target.pid, "--control", "unix:control", *options, period="60s")
    recorder.process.wait_until(control.exists, "the control socket")
    quartet.run("ctl", "--control", "unix:control", "ping")
    load = f"while sleep 0.05; do {program.client.replace('PORT', port)}; done >/dev/null 2>&1"
    client = processes.start("bash", "-c", load) if program.client else None
    try:
        yield target, recorder
    finally:
        if client:
            client.kill()
        with contextlib.suppress(ProcessLookupError):
            os.killpg(target.pid, signal.SIGTERM)
            os.killpg(target.pid, signal.SIGCONT)
        with contextlib.suppress(AssertionError, TimeoutError):
            wait_until(lambda: target.returncode is not None, "its end", 2)
        target.kill()
        recorder.process.kill()
        control.unlink(missing_ok=True)


def survey(quartet: Quartet, program: Program, options: argparse.Namespace) -> Result:
    processes = quartet.processes
    with recorded(quartet, program, "--profiles", "cpu", "-F", options.frequency) as (target, recorder):
        perf = start_perf(processes, target.pid, options.frequency)
        target.send()
        wait_for_cpu(target, options.seconds)
        perf.signal(signal.SIGINT)
        batches = recorder.stop()
    by_perf = read_stacks(processes, perf)
    samples = batches.samples("cpu").where(lambda sample: sample.values["samples"])

    comparison, unstable, stopped = Comparison(), set(), []
    if options.stops or program.has_fibers:
        with recorded(quartet, program, "--profiles", "cpu,offcpu", "-F", 499) as (target, recorder):
            target.send()
            wait_for_cpu(target, 0.05)
            ticks = cpu_ticks(target.pid)
            stopped = stop_repeatedly(processes, max(ticks, key=lambda pid: ticks[pid][0]), options.stops or 40)
            again = recorder.stop()
        comparison = compare(again.samples("offcpu"), stopped)
        unstable = find_unstable(samples, again.samples("cpu"))

    # Where gdb finds a zero for a return address.
    ends = (stack[-2] for stack in stopped if program.has_fibers and len(stack) > 1 and not stack[-1].offset)
    fiber_entries = {(place.path, place.offset) for place in ends}
    faults: Counter[str] = Counter()
    for sample in samples:
        if fault := fault_of(sample, fiber_entries):
            faults[fault] += sample.values["samples"]
            if options.verbose:
                print(f"    {sample.values['samples']} {' < '.join(sample.user_names)}")
    return Result(
        samples=samples.total("samples"),
        faults=faults,
        guesses=batches.counter("cpu", "unwind_guesses"),
        whole_by_perf=len(by_perf.whole) / by_perf.count,
        missed_callers=find_missed_callers(samples, by_perf),
        gdb=comparison,
        unstable=unstable,
    )


def print_result(name: str, result: Result) -> None:
    print(
        f"{name:14} {result.samples:7} {result.whole:8.2%} {result.whole_by_perf:8.2%}"
        f" {result.guesses / result.samples:8.1%} {result.gdb.agreed:7} {result.gdb.beyond_gdb:7}"
        f"  {'' if result.has_passed else 'FAILED'}"
    )
    for fault, count in result.faults.most_common(5):
        print(f"    not whole: {count}, {fault}")
    for caller in result.missed_callers[:5]:
        print(f"    more often in perf's stacks: {caller}")
    for stack in result.gdb.wrong:
        print(f"    not as gdb: {stack}")
    for unstable in sorted(result.unstable)[:5]:
        print(f"    not the same in each run: {unstable}")
    sys.stdout.flush()


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/survey", description=__doc__)
    parser.add_argument("program", nargs="*", help=f"any of {', '.join(PROGRAMS)} (default: all)")
    parser.add_argument("--seconds", type=float, default=1, help="of CPU time for each program (default: 1)")
    parser.add_argument("--frequency", type=int, default=997, help="samples a second (default: 997)")
    parser.add_argument("--stops", type=int, default=40, help="by gdb in each program; 0 for one run (default: 40)")
    parser.add_argument("--verbose", action="store_true", help="print each stack that is not whole")
    options = parser.parse_args()
    if unknown := set(options.program) - set(PROGRAMS):
        parser.error(f"unknown program {min(unknown)}")

    results = []
    with tempfile.TemporaryDirectory(prefix="quartet-survey-") as folder, Processes(Path(folder)) as processes:
        processes.output("bash", "-ec", INPUTS)
        quartet = Quartet(processes)
        print(f"{'program':14} samples    whole  by perf  guessed  as gdb  beyond it")
        for name in options.program or PROGRAMS:
            try:
                results.append(survey(quartet, PROGRAMS[name], options))
                print_result(name, results[-1])
            except AssertionError as error:
                print(f"{name:14} FAILED to run: {str(error)[-600:]}", flush=True)
    samples, faults = sum(r.samples for r in results), sum(r.faults.total() for r in results)
    whole = 1 - faults / max(samples, 1)
    agreed, beyond = sum(r.gdb.agreed for r in results), sum(r.gdb.beyond_gdb for r in results)
    print(f"{len(results)} programs: {whole:.3%} of {samples} samples whole")
    print(
        f"distinct stacks at stops: {agreed} as gdb's, {sum(len(r.gdb.wrong) for r in results)} not, {beyond} beyond it"
    )
    ran_all = len(results) == len(options.program or PROGRAMS)
    has_enough_stops = options.program or not options.stops or agreed >= 1000
    return not (ran_all and has_enough_stops and whole >= 0.999 and all(result.has_passed for result in results))


if __name__ == "__main__":
    sys.exit(main())
