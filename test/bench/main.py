"""Runs the benchmarks. Each bench_NAME.py here is one subject: a docstring and a run(bench).

A subject with options of its own has add_options(parser), and run(bench, options).
"""

import argparse
import importlib
import tempfile
from pathlib import Path

from comparison import Bench
from support.paths import Unavailable
from support.processes import Processes
from support.quartet import Quartet


def main() -> None:
    subjects = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))
    description = "Prints ratios as: median [least to most], or as: mean ± the margin of its 95% confidence interval."
    parser = argparse.ArgumentParser(prog="scripts/bench", description=description)
    parser.add_argument("subject", nargs="*", help=f"any of {', '.join(subjects)} (default: all)")
    parser.add_argument("--rounds", type=int, default=5, help="interleaved runs of each variant (default: 5)")
    parser.add_argument("--seconds", type=float, default=120, help="of short alternations in a subject (default: 120)")
    parser.add_argument("--stretch", type=float, default=0.2, help="seconds of each of their stretches (default: 0.2)")
    parser.add_argument("--engine", choices=["auto", "perf"], default="auto", help="of the agent in alternations")
    parser.add_argument("--no-sampler", action="store_true", help="start their servers without the allocation sampler")
    parser.add_argument("--quick", action="store_true", help="very short runs, only to check that the subjects work")
    modules = {name: importlib.import_module(f"bench_{name}") for name in subjects}
    with_options = [module for module in modules.values() if hasattr(module, "add_options")]
    for module in with_options:
        module.add_options(parser)
    arguments = parser.parse_args()
    if unknown := set(arguments.subject) - set(subjects):
        parser.error(f"unknown subject {min(unknown)}; choose from {', '.join(subjects)}")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if arguments.stretch < 0.01:
        parser.error("--stretch must be at least 0.01")
    settings = (arguments.rounds, arguments.quick, arguments.seconds, arguments.stretch, arguments.engine)

    for name in arguments.subject or subjects:
        module = modules[name]
        options = [arguments] if module in with_options else []
        print(f"{name}: {(module.__doc__ or '').splitlines()[0]}", flush=True)
        with tempfile.TemporaryDirectory(prefix="quartet-bench-") as folder, Processes(Path(folder)) as processes:
            try:
                module.run(Bench(processes, Quartet(processes), *settings, not arguments.no_sampler), *options)
            except Unavailable as reason:
                print(f"  skipped: {reason}")


if __name__ == "__main__":
    main()
