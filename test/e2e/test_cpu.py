"""How much CPU time is found, and where."""

from collections import Counter
from pathlib import Path

import pytest

from support.paths import workload

pytestmark = pytest.mark.root


@pytest.fixture
def assert_cpu_time(assert_close):
    def check(samples, figures, function):
        __tracebackhide__ = True
        measured = samples.under("_start", "main", function).total("cpu")
        truth = figures.get(function) or figures[f"{function}.cpu"]
        assert_close(function, measured, truth, 0.05, samples.describe("cpu"), stolen=figures[f"{function}.blocked"])

    return check


def test_cpu_time_is_charged_to_the_function_that_used_it(quartet, assert_cpu_time):
    batches, figures = quartet.record([workload("cpu_split"), 5000], "-F", 2999)
    samples = batches.samples("cpu")
    for function in ("burn_large", "burn_medium", "burn_small"):
        assert_cpu_time(samples, figures, function)
    assert samples.total("samples") == pytest.approx(samples.total("cpu") * 2999 / 1e9, rel=0.05)


@pytest.mark.parametrize(("subcommand", "frequency"), [("record", 99), ("agent", 19)])
def test_so_it_is_at_the_default_rates_as_far_as_chance_allows(quartet, processes, assert_close, subcommand, frequency):
    target = processes.start_ready("sh", "-c", 'echo ready; read go; exec "$0" 6500', workload("cpu_split"))
    recorder = quartet.attach(target, subcommand=subcommand)
    target.send()
    batches = recorder.finish()
    assert batches[0].manifest["frequency_hz"] == frequency
    samples = batches.samples("cpu").labelled(comm="cpu_split")
    truths = {function: target.figures[f"{function}.cpu"] for function in ("burn_large", "burn_medium", "burn_small")}
    assert_close("all three", samples.total("cpu"), sum(truths.values()), 0.01)
    for function, truth in truths.items():
        share = truth / sum(truths.values())
        chance = ((1 - share) / share / samples.total("samples")) ** 0.5
        assert_close(function, samples.under("main", function).total("cpu"), truth, 4.5 * chance)


@pytest.mark.alone
@pytest.mark.parametrize("frequency", [1999, 4999])
def test_samples_do_not_keep_step_with_a_steady_sleeper(quartet, assert_close, frequency):
    """Other work on the CPU would break the sleeper's rhythm."""
    batches, figures = quartet.record([workload("scheduling"), 10000, "hog", "fidget"], "-F", frequency)
    measured = batches.samples("cpu").labelled(thread_name="hog").under("play").total("cpu")
    assert_close("hog", measured, figures["hog.cpu"], 0.05, stolen=figures["hog.blocked"])


def path_number(sample):
    turns = [name[-1] for name in sample.names if name.startswith("turn_")]
    assert len(turns) == 16
    return int("".join(turns), 2)


def record_many_paths(quartet, *arguments):
    recorder = quartet.start_recorder(*arguments, command=[workload("many_paths"), 50_000])
    recorder.wait_for_batches(1)
    recorder.process.send()
    return recorder.finish(), recorder.process.figures


def test_cpu_time_is_kept_across_50000_call_paths(quartet, assert_cpu_time):
    batches, figures = record_many_paths(quartet, "--profiles", "cpu", "-F", 4999)
    samples = batches.samples("cpu").under("main", "take_paths")
    assert_cpu_time(samples, figures, "take_paths")
    assert len({path_number(sample) for sample in samples.under("arrive")}) > samples.total("samples") / 2


def test_none_of_50000_stacks_is_replaced_by_another(quartet):
    """Every allocation is sampled, and its size says which path led to it."""
    batches, _ = record_many_paths(quartet, "--profiles", "alloc", "--alloc-interval", 1, "--max-memory", "2048MiB")
    samples = batches.samples("alloc").under("main", "take_paths", "arrive")
    sizes = Counter()
    for sample in samples:
        sizes[path_number(sample)] += sample.values["alloc_space"]
    assert len(sizes) == 50_000, batches[-1].manifest["counters"]
    assert [path for path, size in sizes.items() if size != 1000 + path] == []


def anonymous_memory_kib(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("RssAnon:"))


def test_thousands_of_short_processes_are_named_and_forgotten(quartet, assert_cpu_time, note):
    script = """
        churn() { seq $1 | xargs -P 10 -I {} "$0" work 3 sleep 17; echo "after $1."; read line; }
        churn 600; churn 1500; exec "$1" work 1000
    """
    command = ["sh", "-c", script, workload("scripted_a"), workload("scripted_b")]
    # The batches that are kept for a summary would grow with time.
    recorder = quartet.start_recorder("-F", 997, "--log-level", "warning", command=command)
    memory_kib = []
    for count in (600, 1500):
        recorder.process.wait_for_output(f"after {count}.")
        recorder.wait_for_batches(len(recorder.batches) + 2)
        memory_kib.append(anonymous_memory_kib(recorder.process.pid))
        recorder.process.send()
    samples = recorder.finish().samples("cpu")

    for function in ("work_a", "work_b"):
        assert_cpu_time(samples, recorder.process.figures, function)
    note(f"memory after 600 and 2,100 processes: {memory_kib} KiB")
    assert memory_kib[1] - memory_kib[0] < 3072
