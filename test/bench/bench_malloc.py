"""A malloc and free pair behind the allocation sampler, against plain glibc in the same process."""

from comparison import Bench, print_ratio
from support.allocation import with_sampler
from support.injection import INJECTS, samplers_in
from support.paths import workload

PATTERNS = ["same_block", "mixed_blocks"]
TARGETS = {"recording": "at most 1.25", "injected and recording": "at most 1.25"}


def run(bench: Bench) -> None:
    bench.require()
    pairs = 100_000 if bench.quick else 10_000_000
    for live_blocks in (4000,) if bench.quick else (4000, 40_000):
        compare(bench, pairs, live_blocks)


def compare(bench: Bench, pairs: int, live_blocks: int) -> None:
    command = [workload("alloc_pairs"), pairs, live_blocks]

    def alone(env: dict[str, object]) -> dict[str, int]:
        process = bench.processes.run(*command, env=env)
        process.finish()
        return process.figures

    def injected() -> dict[str, int]:
        process = bench.processes.start_ready(*command, "wait")
        recorder = bench.quartet.attach(process, "--inject")
        assert samplers_in(process.pid), recorder.process.stderr
        process.send()
        recorder.finish()
        return process.figures

    results = bench.interleave(
        {
            "no sampler (the method's own error)": lambda: alone({}),
            "sampler alone": lambda: alone(with_sampler()),
            "recording": lambda: bench.quartet.record(command)[1],
        }
        | ({"injected and recording": injected} if INJECTS else {})
    )
    for pattern in PATTERNS:
        for variant, runs in results.items():
            usual, plain = ([figures[name] / pairs for figures in runs] for name in (pattern, f"{pattern}.plain"))
            what = f"{pattern}, about {live_blocks} live samples, {variant}"
            print_ratio(what, usual, plain, "ns a pair", TARGETS.get(variant, ""))
