"""How often `report --fail-above 5` is wrong: on two runs of one program, and with one function 10% dearer."""

from pathlib import Path

from comparison import Bench
from support.paths import QUARTET, workload

PAIRS = 20
ROUNDS = 1200
FREQUENCY_HZ = 999


def record(bench: Bench, name: str, extra_percent: int) -> Path:
    folder = bench.processes.folder / name
    command = [workload("pipeline"), 50 if bench.quick else ROUNDS, extra_percent]
    bench.processes.output(QUARTET, "record", "-F", FREQUENCY_HZ, "--profiles", "cpu", "-o", folder, "--", *command)
    return folder


def run(bench: Bench) -> None:
    pairs = 1 if bench.quick else PAIRS
    failures = {0: 0, 10: 0}
    for pair in range(pairs):
        base = record(bench, f"base-{pair}", 0)
        for extra in failures:
            new = record(bench, f"new-{pair}-{extra}", extra)
            status = bench.processes.run(QUARTET, "report", "--diff", base, "--fail-above", 5, new).returncode
            assert status in (0, 3)
            failures[extra] += status == 3
    print(f"  the same program: the gate failed {failures[0]} of {pairs} times (target at most 1)")
    print(f"  one function 10% dearer: it passed {pairs - failures[10]} of {pairs} times (target at most 1)")
