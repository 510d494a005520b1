"""gdb stops a program at random moments. Each stop is a wait, so Quartet takes a stack of the same registers."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from stacks import Place, is_first_frame, places_of
from support.processes import Processes
from support.samples import Samples


@dataclass
class Comparison:
    """Of distinct stacks."""

    agreed: int = 0
    beyond_gdb: int = 0  # its own stack was not whole
    wrong: list[str] = field(default_factory=list)


def stop_repeatedly(processes: Processes, pid: int, stops: int) -> list[list[Place]]:
    settings = ["-iex", "set debuginfod enabled off", "-iex", "set auto-load off", "-iex", "set debug-file-directory"]
    script = Path(__file__).with_name("gdb_stops.py")
    run = processes.run("gdb", "-nx", "-batch", *settings, "-p", pid, "-x", script, env={"STOPS": stops})
    lines = (line.removeprefix("stack ") for line in run.stdout.splitlines() if line.startswith("stack "))
    return [[Place(*frame) for frame in json.loads(line)] for line in lines]


def is_within(ours: list[Place], theirs: list[Place]) -> bool:
    """Quartet gives a caller as the address before its return address. A runtime's frames replace native ones."""
    remaining = iter(theirs)
    native = (place for place in ours if place.path.startswith("/"))
    return all(
        any(it.path == place.path and it.offset - place.offset in (0, 1) for it in remaining) for place in native
    )


def compare(waits: Samples, stopped: list[list[Place]]) -> Comparison:
    by_leaf = defaultdict(list)
    for stack in filter(None, stopped):
        by_leaf[stack[0].path, stack[0].offset].append(stack)
    comparison = Comparison()
    # gdb goes on by itself from a new thread and from its breakpoints in the dynamic linker, and prints no stack.
    stops = waits.under("ptrace_stop").not_under(re.compile("^ptrace_(do_)?notify|^kernel_clone"))
    stops = stops.where(lambda sample: sample.user_frames and "/ld-linux" not in sample.user_frames[0].mapping)
    for ours in {tuple(places_of(sample)) for sample in stops}:
        candidates = by_leaf[ours[0].path, ours[0].offset]
        whole = [stack for stack in candidates if is_first_frame(stack[-1])]
        if any(is_within(list(ours), stack) for stack in whole):
            comparison.agreed += 1
        elif len(whole) < len(candidates):
            comparison.beyond_gdb += 1
        elif whole:
            comparison.wrong.append(" < ".join(place.name for place in ours))
    return comparison
