"""A malloc and free pair behind the allocation sampler, against plain glibc."""

from comparison import Bench, print_ratio
from support.allocation import with_sampler
from support.paths import workload

PATTERNS = ["same_block", "mixed_blocks"]


def run(bench: Bench) -> None:
    pairs = 100_000 if bench.quick else 20_000_000
    for live_blocks in (4000,) if bench.quick else (0, 4000, 40_000):
        compare(bench, pairs, live_blocks)


def compare(bench: Bench, pairs: int, live_blocks: int) -> None:
    command = [workload("alloc_pairs"), pairs, live_blocks]

    def alone(env: dict[str, object]) -> dict[str, int]:
        process = bench.processes.run(*command, env=env)
        process.finish()
        return process.figures

    bench.require()
    results = bench.interleave(
        {
            "plain": lambda: alone({}),
            "sampler alone": lambda: alone(with_sampler()),
            "recording": lambda: bench.quartet.record(command, "--profiles", "alloc")[1],
        }
    )
    for pattern in PATTERNS:
        ns = {variant: [figures[pattern] / pairs for figures in runs] for variant, runs in results.items()}
        for variant, target in (("sampler alone", ""), ("recording", "at most 1.25")):
            what = f"{pattern}, {live_blocks} large blocks live, {variant}"
            print_ratio(what, ns[variant], ns["plain"], "ns a pair", target)
