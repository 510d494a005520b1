"""quartet report on one hour and on ten of a made-up node that starts 65 processes a second."""

import gzip
import random
import shutil
from pathlib import Path

from bench_report import PERIOD_NS, make_stacks, measure
from comparison import Bench, print_ratio, print_value
from support.batches import SAMPLE_TYPES
from support.browser import Browser
from support.made_up import MILLISECOND, SECOND, START_NS, Row, encode_profile, encode_time, thread, write_batch
from support.paths import QUARTET, Unavailable
from support.protobuf import encode_varint

PROCESSES = 65 * PERIOD_NS // SECOND
LONG_PROCESSES = 10
SAMPLES_OF_A_LONG_ONE = 40
# Encoding millions of samples would take an hour, so each window is one template with other bytes in two places: the
# top of its PIDs, and two frames of its compilers' stacks. Every window thus has new processes and new stacks.
PID_MARK = 0x1F_7F7D
MARKED_FRAMES = (1000, 1001)


def make_templates() -> dict[str, bytes]:
    chance = random.Random(1)
    stacks = make_stacks(300, chance)
    passes = [f"pass_{index}" for index in range(1, 1500)]
    # Locations are numbered as they come, from the leaf.
    rows: dict[str, list[Row]] = {kind: [] for kind in SAMPLE_TYPES}
    rows["cpu"].append((passes[::-1], [0, 0], {}))
    marked = [passes[number - 1] for number in reversed(MARKED_FRAMES)]
    for index in range(PROCESSES):
        pid = PID_MARK << 14 | index
        is_long = index < LONG_PROCESSES
        name = "cc1" if is_long else chance.choice(["sh", "sed", "gcc", "as", "ld", "make", "rm", "cc1"])
        who = thread(pid, name, pid, name)
        for _ in range(SAMPLES_OF_A_LONG_ONE * is_long):
            rows["cpu"].append(([*chance.choice(stacks), *marked, chance.choice(passes)], [1, 52 * MILLISECOND], who))
        rows["cpu"].append((chance.choice(stacks), [index % 5 == 0, chance.randint(1, 15 * MILLISECOND)], who))
        rows["alloc"].append((chance.choice(stacks), [0, 0, 0, 0, 128, 2**19], who | {"source": "pagefault"}))
        for labels in {"wait": "cpu"}, {"wait": "other", "wait_chain": f"{index}:cc1:running:pass_1"}:
            rows["offcpu"].append((chance.choice(stacks[:20]), [2, chance.randint(1, 10**7), 0], who | labels))
    return {kind: encode_profile(types, rows[kind]) for kind, types in SAMPLE_TYPES.items()}


def write_node(folder: Path, windows: range, templates: dict[str, bytes]) -> None:
    for seq in windows:
        batch = write_batch(folder, seq, {}, PERIOD_NS, has_idle_labels=True)
        frames = (128 + seq % 1000, 128 + seq // 1000)
        for kind, template in templates.items():
            plain = template.replace(encode_varint(PID_MARK), encode_varint(2**14 + seq))
            if kind == "cpu":
                plain = plain.replace(*(b"".join(map(encode_varint, pair)) for pair in (MARKED_FRAMES, frames)))
            plain += encode_time(START_NS + seq * PERIOD_NS, PERIOD_NS)
            (batch / f"{kind}.pb.gz").write_bytes(gzip.compress(plain, 1))


def run(bench: Bench) -> None:
    if not shutil.which("time"):
        raise Unavailable("needs time")
    folder = bench.processes.folder
    templates = make_templates()
    hour = 2 if bench.quick else 3600 * SECOND // PERIOD_NS
    seconds = []
    for title, windows in ("one hour", range(hour)), ("ten hours", range(hour, 10 * hour)):
        write_node(folder / "node", windows, templates)
        _, cpu_s, summary_mib = measure(bench, QUARTET, "report", "node", cwd=folder)
        _, _, page_mib = measure(bench, QUARTET, "report", "--html", "node.html", "node", cwd=folder)
        seconds.append(cpu_s)
        print_value(f"{title}: the summary's peak memory (target 200)", [summary_mib], "MiB")
        print_value(f"{title}: the page's peak memory (target 200)", [page_mib], "MiB")
        print_value(f"{title}: the page (target 30)", [(folder / "node.html").stat().st_size / 1e6], "MB")
        for form, target in ("json", " (target 200)"), ("folded", ""), ("pprof", ""):
            _, _, mib = measure(bench, QUARTET, "report", "--format", form, "node", cwd=folder)
            print_value(f"{title}: the peak memory of {form}{target}", [mib], "MiB")
        with Browser(bench.processes) as browser:
            paints = []
            for _ in range(bench.rounds):
                browser.open((folder / "node.html").as_uri())
                paints.append(browser.evaluate("performance.now()"))
                assert browser.texts(".budget"), browser.problems
            print_value(f"{title}: first paint (target 2000)", paints, "ms")
    print_ratio("CPU time of ten hours against one", seconds[1:], seconds[:1], "s", "at most 10")
