"""A long run of an agent at its defaults on the realistic mix: its memory over time, its cost, and whole stacks.

CPU is the agent's own threads plus its BPF programs, after the first window. To time a program the kernel reads a clock
before and after each run, and about one of those readings is in the figure. Interrupt entry and the kernel's dispatch
to a hook are not. Memory is resident size plus BPF maps and programs.
"""

import argparse
import time
from collections import Counter

from accounting import BpfRunTime
from comparison import Bench
from mix import running_mix
from running_cost import Parts, cost_so_far
from support.batches import KINDS, Batch
from support.isolation import only_child
from whole_stacks import StackTally

MIB = 1 << 20
LIMIT_BYTES = 128 * MIB
READINGS = 12
PLATEAU_GROWTH = 0.02  # of the peak, over the last third of the run


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--minutes", type=float, default=30, help="the length of the subject mix (default: 30)")


def _print_memory(peaks: list[int]) -> None:
    growth = peaks[-1] / peaks[-1 - READINGS // 3] - 1
    verdict = "a plateau" if growth <= PLATEAU_GROWTH else "no plateau"
    side = "inside" if peaks[-1] <= LIMIT_BYTES else "outside"
    print(f"  peak memory: {peaks[-1] / MIB:.1f} MiB, {side} the limit; {growth:+.1%} in the last third: {verdict}")


def _print_batches(batches: list[Batch]) -> None:
    tally = StackTally()
    waited_ns = unsampled_ns = 0
    cpu_ns = 0
    unsampled_cpu_ns: Counter[object] = Counter()
    for batch in batches:
        fresh = Batch(batch.folder)  # so that its profiles are not kept
        tally.add(fresh.samples("cpu"))
        cpu_ns += fresh.samples("cpu").total("cpu")
        for sample in fresh.samples("cpu").under("[unsampled]"):
            unsampled_cpu_ns[sample.labels.get("comm", "?")] += sample.values["cpu"]
        waited_ns += fresh.samples("offcpu").total("off_cpu")
        unsampled_ns += fresh.samples("offcpu").under("[unsampled]").total("off_cpu")
    tally.print()
    print(f"  CPU time that is in the totals but under no stack: {unsampled_cpu_ns.total() / cpu_ns:.2%}; target 2%")
    print(f"    of {', '.join(f'{name} {ns / cpu_ns:.2%}' for name, ns in unsampled_cpu_ns.most_common(8))}")
    print(f"  off-CPU time that is in the totals but under no stack: {unsampled_ns / waited_ns:.2%}")
    losses = {name: count for name, count in batches[-1].manifest["counters"]["profiler"].items() if count}
    for kind in KINDS:
        for name in ("lost", "overflow"):
            if count := sum(batch.counter(kind, name) for batch in batches):
                losses[f"{kind} {name}"] = count
    print(f"  counted as lost or shed in {len(batches)} windows: {losses or 'nothing'}")


def run(bench: Bench, options: argparse.Namespace) -> None:
    period_s = 1 if bench.quick else 15
    # Whole periods, so that each window's end is paid for once.
    seconds = period_s * (3 if bench.quick else max(1, round(options.minutes * 60 / period_s)))
    with running_mix(bench) as mix, BpfRunTime():
        recorder = bench.quartet.start_recorder(
            "--control", "unix:control", subcommand="agent", period=f"{period_s}s", prefix=mix.prefix
        )
        agent = only_child(recorder.process.pid)
        recorder.wait_for_batches(1)
        start_s, first, first_parts = time.monotonic(), cost_so_far(agent), Parts.read(agent)
        peaks = []
        for reading in range(1, READINGS + 1):
            time.sleep(max(0, start_s + seconds * reading / READINGS - time.monotonic()))
            mix.check()
            last, resident = cost_so_far(agent), cost_so_far(agent, "VmRSS").resident_bytes
            peaks.append(max([*peaks, last.memory_bytes]))
            print(
                f"  at {time.monotonic() - start_s:4.0f} s: resident {resident / MIB:.1f} MiB, "
                f"at most {last.resident_bytes / MIB:.1f}; BPF {last.bpf_bytes / MIB:.1f} MiB",
                flush=True,
            )
        elapsed_s = time.monotonic() - start_s
        last_parts = Parts.read(agent)
        mix.print_load()
        recorder.process.kill()

    _print_memory(peaks)
    own, bpf = (last.process_s - first.process_s) / elapsed_s, (last.bpf_s - first.bpf_s) / elapsed_s
    print(f"  cost: {own + bpf:.2%} of a core; target at most 1%, aim 0.5%")
    print(f"    own threads {own:.2%}; BPF {bpf:.2%}, with the timing's own cost")
    last_parts.print_since(first_parts)
    print(f"    before that, to start and to finish the first window: {first.cpu_s:.2f} s")
    _print_batches(recorder.batches)
