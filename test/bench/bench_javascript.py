"""TypeScript's compiler against Node's own --cpu-prof, and the memory that 50 Node services take."""

import json
import re
import time
from collections import Counter
from pathlib import Path

from comparison import Bench, print_value
from running_cost import cost_so_far
from support.node import memory_bytes
from support.nodejs import NODES
from support.paths import ROOT, Unavailable
from support.samples import Sample
from whole_stacks import StackTally

PACKAGES = ROOT / "node_modules"
SERVICE = """
const http = require("node:http"), util = require("node:util");
const server = http.createServer((request, response) => response.end(util.inspect(request.headers)));
server.listen(0, "127.0.0.1", () => {
  setInterval(() => http.get({ host: "127.0.0.1", port: server.address().port }, (reply) => reply.resume()), 200);
  console.log("ready");
});
"""

# V8 shows no callers of its collector, and has stopped by the time that it writes its profile.
UNSEEN_BY_V8 = re.compile("Heap::CollectGarbage|node::profiler::")

Function = tuple[str, str]


def run(bench: Bench) -> None:
    bench.require(*NODES)
    if not (PACKAGES / "typescript").exists():
        raise Unavailable("needs TypeScript and ESLint, which scripts/lint installs")
    for node in NODES:
        print(f"  Node {bench.processes.output(node, '--version').strip()}")
        compile_eslint(bench, node)
    many_processes(bench, NODES[0])


def many_processes(bench: Bench, node: str) -> None:
    services = [bench.processes.start_ready(node, "-e", SERVICE) for _ in range(3 if bench.quick else 50)]
    recorder = bench.quartet.attach(services, period="3s")
    pid = recorder.process.pid
    start_s, start_cpu_s = time.monotonic(), cost_so_far(pid).process_s
    recorder.wait_for_batches(2 if bench.quick else 5)
    share = (cost_so_far(pid).process_s - start_cpu_s) / (time.monotonic() - start_s)
    print_value(f"{len(services)} services, peak memory with BPF maps", [memory_bytes(pid) / 2**20], "MiB")
    print_value("Quartet's own threads", [100 * share], "% of a core")
    tally = StackTally()
    tally.add(recorder.stop().samples("cpu"))
    tally.print()


def shares(counts: Counter[Function]) -> dict[Function, float]:
    return {function: 100 * count / counts.total() for function, count in counts.items()}


def function_of(name: str, file: str, first_line: int) -> Function:
    return Path(file).name, name or f"(anonymous {Path(file).name}:{first_line})"


def innermost_by_v8(path: Path) -> Counter[Function]:
    """A sample counts for its innermost function that has a script."""
    profile = json.loads(path.read_text())
    nodes = {node["id"]: node for node in profile["nodes"]}
    parents = {child: node["id"] for node in nodes.values() for child in node.get("children", [])}
    counts = Counter[Function]()
    for number in profile["samples"]:
        while number and not nodes[number]["callFrame"]["url"]:
            number = parents.get(number)
        if number:
            frame = nodes[number]["callFrame"]
            counts[function_of(frame["functionName"], frame["url"], frame["lineNumber"] + 1)] += 1
    return counts


def innermost(sample: Sample) -> Function | None:
    frame = next((frame for frame in sample.frames if frame.mapping == "[javascript]" and frame.file), None)
    return function_of(frame.name, frame.file, 0) if frame and not sample.has(UNSEEN_BY_V8) else None


def compile_eslint(bench: Bench, node: str) -> None:
    """First with no flag, and then with both profilers in one run."""
    sources = PACKAGES / "eslint/lib" / ("options.js" if bench.quick else "api.js")
    compiler = [PACKAGES / "typescript/bin/tsc", "--allowJs", "--checkJs", "--noEmit", "--maxNodeModuleJsDepth", 9]

    def record(*flags: object) -> list[Sample]:
        command = [node, *flags, *compiler, sources]
        recorder = bench.quartet.start_recorder("-F", 499, "--profiles", "cpu", command=command, period="60s")
        recorder.process.wait(300)  # the compiler finds faults, and says so in its status
        return recorder.batches.samples("cpu")

    tally = StackTally()
    tally.add(record())
    tally.print()

    ours = Counter[Function]()
    for sample in record("--cpu-prof", "--cpu-prof-name", "tsc.cpuprofile", "--cpu-prof-dir", bench.processes.folder):
        if function := innermost(sample):
            ours[function] += sample.values["samples"]
    theirs = innermost_by_v8(bench.processes.folder / "tsc.cpuprofile")
    print(f"  {ours.total()} samples against {theirs.total()}")
    top = dict(ours.most_common(10) + theirs.most_common(10))
    pairs = {function: (shares(ours).get(function, 0), shares(theirs).get(function, 0)) for function in top}
    for (file, name), (our_share, their_share) in pairs.items():
        print(f"    {name} in {file}: {our_share:.1f}% against {their_share:.1f}%")
    print_value("largest difference", [max(abs(a - b) for a, b in pairs.values())], "points; target at most 2")
