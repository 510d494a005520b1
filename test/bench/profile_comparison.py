"""What the subjects of language runtimes print: their top functions beside another profiler's, and memory."""

from collections import Counter
from collections.abc import Sequence

from comparison import Bench, print_value
from support.batches import Batches
from support.node import memory_bytes
from support.processes import Process


def print_top_ten(ours: Counter[str], theirs: Counter[str]) -> None:
    """Both count samples by function."""
    print(f"  {ours.total()} samples against {theirs.total()}")
    top = sorted(dict(ours.most_common(10) + theirs.most_common(10)), key=lambda function: -ours[function])
    shares = {name: (100 * ours[name] / ours.total(), 100 * theirs[name] / theirs.total()) for name in top}
    for function, (our_share, their_share) in shares.items():
        print(f"  {function}: {our_share:.1f}% against {their_share:.1f}%")
    print_value("largest difference", [max(abs(a - b) for a, b in shares.values())], "points; target at most 2")


def print_peak_memory(bench: Bench, what: str, targets: Sequence[Process]) -> Batches:
    """With default settings, but for the period."""
    recorder = bench.quartet.attach(targets)
    recorder.wait_for_batches(2 if bench.quick else 10)
    print_value(f"{what}, peak memory with BPF maps", [memory_bytes(recorder.process.pid) / 2**20], "MiB")
    batches = recorder.stop()
    print_value("times that stacks were given up for it", [batches.counter("profiler", "memory_pressure")], "")
    return batches
