"""perf's DWARF unwinding of the same run. The two take their own samples, so they can agree only within chance."""

import math
import os
import re
import signal
from collections import Counter
from dataclasses import dataclass

from stacks import WITHOUT_USER_STACK, Place, is_first_frame, places_of
from support.processes import Process, Processes
from support.samples import Samples

FRAME = re.compile(r"\t *([0-9a-f]+) (.*) \((.*)\)")
# A program has thousands of call sites, and none may fail by chance.
STANDARD_ERRORS = 5


@dataclass
class PerfStacks:
    count: int
    whole: list[list[Place]]  # the user frames, from the leaf


def start_perf(processes: Processes, pid: int, frequency: int) -> Process:
    """Returns once it records. Before that it would miss the mappings of a new process, and all its callers."""
    control = processes.folder / "perf.control"
    control.unlink(missing_ok=True)
    os.mkfifo(control)
    options = ["--no-buildid", "--no-bpf-event", "-e", "cpu-clock", "-F", frequency, "--call-graph", "dwarf,32768"]
    options += ["--delay", -1, "--control", f"fifo:{control}", "-m", "16M", "-o", "perf.data"]
    perf = processes.start("perf", "record", *options, "-p", pid)
    perf.wait_until(lambda: "Events disabled" in perf.stderr, "perf's events")
    control.write_text("enable\n")
    perf.wait_until(lambda: "Events enabled" in perf.stderr, "perf's recording")
    return perf


def reaches_start(last: Place) -> bool:
    """perf often stops in the C library's own start-up code, and has by then every frame of the program."""
    return is_first_frame(last) or last.name.startswith(("__libc_start_", "start_thread"))


def read_stacks(processes: Processes, perf: Process) -> PerfStacks:
    """Ends the recording."""
    perf.signal(signal.SIGINT)
    perf.wait()
    text = processes.run("perf", "script", "--no-inline", "--max-stack", 600, "-F", "tid,ip,sym,dso").stdout
    stacks = PerfStacks(0, [])
    for block in filter(str.strip, text.split("\n\n")):
        places = [Place(name, path, int(address, 16)) for address, name, path in FRAME.findall(block)]
        user = [place for place in places if place.offset < 1 << 63]
        stacks.count += 1
        if reaches_start(user[-1]) if user else any(WITHOUT_USER_STACK.search(place.name) for place in places):
            stacks.whole.append(user)
    assert stacks.count, f"perf took no samples: {perf.stderr}"
    return stacks


def find_missed_callers(ours: Samples, theirs: PerfStacks) -> list[str]:
    """The call sites that are in more of perf's stacks than of Quartet's, as they are if a walk skips a frame."""
    own: Counter[tuple[str, int]] = Counter()
    for sample in ours:
        places = places_of(sample)
        # A runtime's frames replace native ones.
        if any(re.fullmatch(r"\[(python|ruby|php|java|javascript)]", place.path) for place in places):
            return []
        own.update(dict.fromkeys({(place.path, place.offset) for place in places}, sample.values["samples"]))
    total = ours.total("samples")
    missed = []
    for place, count in Counter(place for stack in theirs.whole for place in set(stack[1:])).items():
        found = own[place.path, place.offset] or own[place.path, place.offset - 1]
        pooled = (count + found) / (theirs.count + total)
        error = math.sqrt(pooled * (1 - pooled) * (1 / theirs.count + 1 / total))
        if count / theirs.count - found / total > STANDARD_ERRORS * error:
            missed.append(f"{place.name} at {place.offset:#x}: {count / theirs.count:.1%} against {found / total:.1%}")
    return missed
