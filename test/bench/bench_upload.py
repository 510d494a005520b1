"""What it costs to send the mix's batches as OTLP over HTTP, against Pyroscope's own route: CPU time and bytes.

CPU time is that of `quartet upload`, less that of a run which sends nothing. The server accepts whatever comes.
"""

import resource
import shutil

from comparison import Bench, print_ratio
from mix import running_mix
from support.server import Server

WINDOWS = 2
COPIES = 10


def _cpu_ms(bench: Bench, *arguments: object) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    bench.quartet.run("upload", *arguments).finish()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime) * 1000


def run(bench: Bench) -> None:
    with running_mix(bench) as mix:
        recorder = bench.quartet.start_recorder(
            subcommand="agent", period="1s" if bench.quick else "15s", prefix=mix.prefix
        )
        batches = recorder.wait_for_batches(1 + WINDOWS)[1 : 1 + WINDOWS]
        recorder.process.kill()
    folder = bench.processes.folder / "copies"
    for copy in range(COPIES):
        for batch in batches:
            shutil.copytree(batch.folder, folder / f"{batch.folder.name}{copy}")
    count = COPIES * WINDOWS

    with Server() as server:

        def send(kind: str) -> tuple[float, float]:
            server.requests.clear()
            upload = ["--upload", f"{kind}={server.url}"]
            cpu_ms = _cpu_ms(bench, *upload, folder) - _cpu_ms(bench, *upload, "--spool", "empty")
            return cpu_ms / count, sum(len(request.body) for request in server.requests) / count / 1024

        runs = bench.interleave({"otlp": lambda: send("otlp"), "pyroscope": lambda: send("pyroscope")})
    for part, (what, unit) in enumerate([("CPU for a batch", "ms"), ("size of a batch", "KiB")]):
        print_ratio(what, *([each[part] for each in runs[kind]] for kind in ("otlp", "pyroscope")), unit)
