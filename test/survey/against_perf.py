"""perf's DWARF unwinding of the same run."""

import re
import signal

from stacks import WITHOUT_USER_STACK, Place, is_first_frame
from support.processes import Process, Processes

FRAME = re.compile(r"\s+([0-9a-f]+) (.*) \((.*)\)")


def start_perf(processes: Processes, pid: int) -> Process:
    options = ["--no-buildid", "--no-bpf-event", "-e", "cpu-clock", "-F", 199, "--call-graph", "dwarf,32768"]
    return processes.start("perf", "record", *options, "-o", "perf.data", "-p", pid)


def count_whole(processes: Processes, perf: Process) -> tuple[int, int]:
    """Ends the recording. Returns how many of its stacks are whole, and how many there are."""
    perf.signal(signal.SIGINT)
    perf.wait()
    text = processes.run("perf", "script", "--no-inline", "--max-stack", 600, "-F", "ip,sym,dso").stdout
    whole = count = 0
    for block in filter(str.strip, text.split("\n\n")):
        places = [Place(name, path, int(address, 16)) for address, name, path in FRAME.findall(block)]
        user = [place for place in places if place.offset < 1 << 63]
        count += 1
        whole += is_first_frame(user[-1]) if user else any(WITHOUT_USER_STACK.search(place.name) for place in places)
    return whole, count
