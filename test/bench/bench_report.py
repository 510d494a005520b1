"""quartet report: a day of batches against go tool pprof, and the page with 100,000 distinct stacks."""

import gzip
import json
import random
import shutil
from pathlib import Path

from comparison import Bench, print_ratio, print_value
from support.batches import SAMPLE_TYPES
from support.browser import TWO_FRAMES, Browser
from support.made_up import SECOND, START_NS, Row, encode_profile, encode_time, thread, write_batch
from support.paths import QUARTET, Unavailable

PERIOD_NS = 15 * SECOND
DISTINCT_WINDOWS = 97
SAMPLES_PER_WINDOW = {"cpu": 300, "alloc": 150, "lock": 20, "offcpu": 300}
TIMEOUT_S = 3600


def make_stacks(count: int, chance: random.Random) -> list[tuple[str, ...]]:
    """Distinct stacks of 15 to 45 frames over 5,000 functions. Each branches off an earlier one, as real ones do."""
    names = [f"service::module_{index % 97}::function_{index}" for index in range(5000)]
    stacks = [("main",)]
    seen = set(stacks)
    while len(stacks) < count:
        depth = chance.randint(15, 45)
        trunk = chance.choice(stacks)[: chance.randint(1, depth - 1)]
        stack = trunk + tuple(chance.choices(names, k=depth - len(trunk)))
        if stack not in seen:
            seen.add(stack)
            stacks.append(stack)
    return stacks


def make_rows(kind: str, stacks: list[tuple[str, ...]], chance: random.Random) -> list[Row]:
    rows: list[Row] = []
    for _ in range(SAMPLES_PER_WINDOW[kind]):
        # A few stacks are common, and most are rare.
        index = int(len(stacks) * chance.random() ** 3)
        labels = thread(1000 + chance.randrange(16), "worker") | {"service_name": "shop"}
        if kind == "offcpu":
            labels["wait"] = ["cpu", "lock", "condition", "network"][index % 4]
        values = [chance.randint(1, 10**7 if position % 2 else 9) for position in range(len(SAMPLE_TYPES[kind]))]
        rows.append((stacks[index], values, labels))
    return rows


def write_day(folder: Path, count: int) -> None:
    chance = random.Random(1)
    stacks = make_stacks(5000, chance)
    bodies = {
        kind: [
            gzip.compress(encode_profile(types, make_rows(kind, stacks, chance)), 1)
            for _ in range(min(count, DISTINCT_WINDOWS))
        ]
        for kind, types in SAMPLE_TYPES.items()
    }
    for seq in range(count):
        batch = write_batch(folder, seq, {}, PERIOD_NS)
        # Both gzip and protobuf can be joined, so only the time needs encoding again.
        ending = gzip.compress(encode_time(START_NS + seq * PERIOD_NS, PERIOD_NS))
        for kind in SAMPLE_TYPES:
            (batch / f"{kind}.pb.gz").write_bytes(bodies[kind][seq % DISTINCT_WINDOWS] + ending)


def measure(bench: Bench, *command: object, cwd: Path) -> tuple[float, float, float]:
    """Seconds, CPU seconds and peak MiB."""
    usage = bench.processes.folder / "usage"
    bench.processes.output("time", "-f", "%e %U %S %M", "-o", usage, *command, cwd=cwd, timeout_s=TIMEOUT_S)
    elapsed, user, system, peak_kib = map(float, usage.read_text().split())
    return max(elapsed, 0.01), max(user + system, 0.01), peak_kib / 1024


def read_a_day(bench: Bench) -> None:
    count = 20 if bench.quick else 5760
    day = bench.processes.folder / "day"
    write_day(day, count)
    pprof = bench.processes.output("go", "tool", "-n", "pprof", timeout_s=TIMEOUT_S).strip()
    # pprof merges one kind of profile at a time and needs minutes for it, so it gets one round and only the CPU files.
    cpu_files = sorted(path.relative_to(day) for path in day.glob("*/cpu.pb.gz"))
    ours = measure(bench, QUARTET, "report", ".", cwd=day)
    theirs = measure(bench, pprof, "-top", "-symbolize=none", *cpu_files, cwd=day)
    print(f"  {count} whole batches, against go tool pprof on their CPU profiles alone, in one round:")
    for index, (what, unit) in enumerate([("time", "s"), ("CPU", "s"), ("peak memory", "MiB")]):
        print_ratio(what, [ours[index]], [theirs[index]], unit, "below 1")


def time_click(browser: Browser, row: int, x: float) -> float:
    """Milliseconds from a click on the flame graph until the frame after it has been drawn."""
    left, top = browser.flame_point(row, x)
    before = browser.evaluate("location.hash")
    click = f"new MouseEvent('click', {json.dumps({'clientX': left, 'clientY': top})})"
    elapsed_ms = browser.evaluate(f"""(async () => {{
        const start = performance.now();
        document.getElementById("flame").dispatchEvent({click});
        await {TWO_FRAMES};
        return performance.now() - start;
    }})()""")
    assert browser.evaluate("location.hash") != before, "the click did not zoom"
    return elapsed_ms


def open_a_large_page(bench: Bench) -> None:
    count = 2000 if bench.quick else 100_000
    chance = random.Random(2)
    stacks = make_stacks(count, chance)
    folder = bench.processes.folder
    for seq in range(10):
        rows = [(stack, [1, chance.randint(1, 10**7)], thread(1000 + seq, "worker")) for stack in stacks[seq::10]]
        write_batch(folder / "large", seq, {"cpu": rows})
    bench.processes.output(QUARTET, "report", "--type", "cpu", "--html", "large.html", "large")
    print(f"  {count} stacks make a page of {(folder / 'large.html').stat().st_size / 2**20:.1f} MiB")

    paints, zooms = [], []
    with Browser(bench.processes) as browser:
        for _ in range(bench.rounds):
            browser.open((folder / "large.html").as_uri())
            paints.append(browser.evaluate("performance.now()"))
            assert browser.text("#flame-status").startswith("all"), browser.problems
            zooms.append(max(time_click(browser, row, 0.002) for row in (2, 4, 7, 1, 3, 0)))
    print_value("first paint, with the flame graph and its table (target 2000)", paints, "ms")
    print_value("the slowest of six zooms (target 100)", zooms, "ms")


def run(bench: Bench) -> None:
    for command in ("go", "time"):
        if not shutil.which(command):
            raise Unavailable(f"needs {command}")
    open_a_large_page(bench)
    read_a_day(bench)
