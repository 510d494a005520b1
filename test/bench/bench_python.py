"""Python's top functions against py-spy's on lib2to3, and the memory that 200 Python processes take."""

import re
import signal
from collections import Counter
from pathlib import Path

from comparison import Bench, print_value
from support.paths import Unavailable
from support.pythons import PYTHONS, describe_python
from support.resources import parser_bytes

WORKER = """
import argparse, ast, decimal, json, time
print("ready", flush=True)
while True:
    json.dumps(ast.dump(ast.parse("total = price * count")), indent=1)
    argparse.ArgumentParser().format_help()
    time.sleep(1)
"""


def run(bench: Bench) -> None:
    bench.require()
    many_processes(bench, PYTHONS[0])
    bench.require("py-spy")
    against_py_spy(bench, PYTHONS[0])


def many_processes(bench: Bench, python: str) -> None:
    workers = [bench.processes.start_ready(python, "-c", WORKER) for _ in range(5 if bench.quick else 200)]
    recorder = bench.quartet.attach(workers)
    recorder.wait_for_batches(2 if bench.quick else 10)
    folder = Path(f"/proc/{recorder.process.pid}")
    resident = int(re.findall(r"VmHWM:\s+(\d+)", (folder / "status").read_text())[0]) * 1024
    resident += parser_bytes(recorder.process.pid, is_peak=True)
    maps = {}
    for info in (folder / "fdinfo").iterdir():
        text = info.read_text() if info.exists() else ""
        if "map_type" in text:
            maps[re.findall(r"map_id:\s+(\d+)", text)[0]] = int(re.findall(r"memlock:\s+(\d+)", text)[0])
    waits = recorder.stop().samples("offcpu")
    for worker in workers:
        worker.kill()
    print_value(
        f"{len(workers)} processes, peak memory with BPF maps", [(resident + sum(maps.values())) / 2**20], "MiB"
    )
    named = waits.under("<module>").total("off_cpu") / waits.total("off_cpu")
    print_value("their off-CPU time with Python frames", [100 * named], "%")


def shares(counts: Counter[str]) -> Counter[str]:
    return Counter({function: 100 * count / counts.total() for function, count in counts.items()})


def against_py_spy(bench: Bench, python: str) -> None:
    """Both watch one process for the same seconds. A sample counts for its innermost Python function."""
    if bench.processes.run(python, "-c", "import lib2to3.main").returncode:
        raise Unavailable(f"{python} has no lib2to3")
    build = describe_python(python)
    target = bench.processes.start(python, "-m", "lib2to3", "--no-diffs", build.prefix / f"lib/python3.{build.minor}")
    recorder = bench.quartet.attach(target, "-F", 199, "--profiles", "cpu")
    folded = bench.processes.folder / "py-spy.txt"
    seconds = 2 if bench.quick else 30
    bench.processes.output("py-spy", "record", "-p", target.pid, "-r", 199, "-d", seconds, "-f", "raw", "-o", folded)
    target.signal(signal.SIGKILL)

    ours, theirs = Counter[str](), Counter[str]()
    for batch in recorder.finish()[1:]:
        for sample in batch.samples("cpu"):
            frame = next((frame for frame in sample.frames if frame.mapping == "[python]"), None)
            function = f"{Path(frame.file).name}:{frame.name.rpartition('.')[2]}" if frame else "none"
            ours[function] += sample.values["samples"]
    for name, file, count in re.findall(r"([^;\n]+) \(([^;\n]+):\d+\) (\d+)$", folded.read_text(), re.MULTILINE):
        theirs[f"{Path(file).name}:{name}"] += int(count)

    print(f"  {ours.total()} samples against {theirs.total()}")
    ours, theirs = shares(ours), shares(theirs)
    top = sorted(dict(ours.most_common(10) + theirs.most_common(10)), key=lambda function: -ours[function])
    for function in top:
        print(f"  {function}: {ours[function]:.1f}% against {theirs[function]:.1f}%")
    difference = max(abs(ours[function] - theirs[function]) for function in top)
    print_value("largest difference", [difference], "points; target at most 3")
