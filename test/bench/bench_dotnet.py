"""An ASP.NET service's top methods against perf's with the runtime's own map; the memory that 50 services take."""

import bisect
import contextlib
import http.client
import itertools
import re
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from comparison import Bench, print_value
from profile_comparison import print_peak_memory, print_top_ten
from support.dotnets import DOTNET_SETTINGS, DOTNETS, compile_csharp
from support.paths import ROOT
from support.processes import Process
from support.samples import Samples


def run(bench: Bench) -> None:
    bench.require("perf")
    command = compile_csharp(bench.processes, DOTNETS[0], ROOT / "test/workloads/dotnet/Service.cs", "AspNetCore")
    against_perf(bench, command)
    services = [bench.processes.start_ready(*command, env=DOTNET_SETTINGS) for _ in range(3 if bench.quick else 50)]
    with clients(services, 0.01):
        print_named(print_peak_memory(bench, f"{len(services)} services", services).samples("cpu"))


@contextlib.contextmanager
def clients(services: Sequence[Process], pause_s: float) -> Iterator[None]:
    connections = [http.client.HTTPConnection("127.0.0.1", service.figures["port"]) for service in services]
    done = threading.Event()

    def ask() -> None:
        for number, connection in enumerate(itertools.cycle(connections)):
            connection.request("GET", f"/search/{number % 10}")
            assert connection.getresponse().read().startswith(b"{")
            if done.wait(pause_s):
                return

    client = threading.Thread(target=ask)
    client.start()
    try:
        yield
    finally:
        done.set()
        client.join()


def print_named(samples: Samples) -> None:
    whole = samples.not_under("[unknown .NET method]").where(lambda sample: not sample.names[-1].startswith("["))
    print_value("whole and named", [100 * whole.total("samples") / samples.total("samples")], "%; target at least 99")


def as_in_source(symbol: str) -> str:
    """From "instance void [Assembly] Name.Space.Type`1[Argument]::Method(parameters)[tier]"."""
    if "dynamicClass::" in symbol:
        return "[dynamic method]"
    if not (found := re.search(r".*\[[\w.]+\] ([^ ]+?)::([^(]+)\(", symbol)):
        return "[.NET stub]"
    kind = re.sub(r"`\d+|\[.*|\+<>c[^+]*", "", found[1])
    name = f"{kind}.{found[2]}".replace("+", ".")
    name = re.sub(r"<([^<>]+)>d__\d+\.MoveNext$", r"\1", name.replace("<Main>$", "Main"))
    return re.sub(r"<([^<>]+)>g__(\w+)\|.*", r"\1.\2", re.sub(r"<([^<>]+)>b__.*", r"\1.<lambda>", name))


def against_perf(bench: Bench, command: list[Path]) -> None:
    """Both watch the same seconds. A sample counts if its innermost frame is managed code that the map lists."""
    service = bench.processes.start_ready(*command, env=DOTNET_SETTINGS | {"DOTNET_PerfMapEnabled": 3})
    data = bench.processes.folder / "perf.data"
    with clients([service], 0):
        bench.quartet.attach(service, "--profiles", "cpu", period="1s" if bench.quick else "10s").stop()
        recorder = bench.quartet.attach(service, "-F", 499, "--profiles", "cpu")
        bench.processes.output(
            "perf", "record", "-F", 503, "-o", data, "-p", service.pid, "sleep", 2 if bench.quick else 20
        )
        samples = recorder.stop().samples("cpu")
    service.kill()
    listing = Path(f"/tmp/perf-{service.pid}.map")
    lines = (line.split(" ", 2) for line in listing.read_text().splitlines()[:-1])
    code = sorted((int(start, 16), int(size, 16), symbol) for start, size, symbol in lines)
    listing.unlink()
    listing.with_name(f"perfinfo-{service.pid}.map").unlink(missing_ok=True)

    print_named(samples)
    ours, theirs = Counter[str](), Counter[str]()
    for word in bench.processes.output("perf", "script", "-i", data, "-F", "ip").split():
        start, size, symbol = code[bisect.bisect(code, (int(word, 16) + 1,)) - 1]
        if start <= int(word, 16) < start + size:
            theirs[as_in_source(symbol)] += 1
    for sample in samples.where(lambda sample: sample.frames[0].mapping == "[dotnet]"):
        ours[sample.names[0]] += sample.values["samples"]
    print_top_ten(ours, theirs)
